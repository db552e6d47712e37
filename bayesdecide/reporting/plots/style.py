"""Colours, and the marks that many plots share. Users' labels are never read as mathtext."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator

from bayesdecide.data.actions import sort_labels
from bayesdecide.messages.text import number

# By a result's type: the function that draws each kind of plot, with the default first.
type Kinds = dict[type, dict[str, Callable[..., None]]]
type Values = np.ndarray | pd.Series | pd.Index

# Okabe and Ito's colours, which readers with any common colour blindness can tell apart.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442", "#000000")
INK = "#333333"
GREY = "#B8BFC6"
VERMILION = COLOURS[5]

DOTTED: dict[str, Any] = {"color": INK, "linewidth": 0.8, "linestyle": ":"}  # a line of reference
# Legends that cover no data.
ABOVE: dict[str, Any] = {
    "loc": "lower right",
    "bbox_to_anchor": (1, 1),
    "ncols": 2,
    "borderaxespad": 0,
}
BESIDE: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1)}

_LEAST_RELATIVE_RANGE = 0.05  # on a narrower axis, ticks of three digits would look alike


def colour_at(index: int) -> str:
    """Return the colour of a series by its number. The colours repeat."""
    return COLOURS[index % len(COLOURS)]


def colour_of(action: Hashable, actions: Sequence[Hashable]) -> str:
    """Return an action's colour, which is the same in every plot and page."""
    return colour_at(sort_labels(actions).index(action))


def first_highlighted(n_rows: int) -> list[str]:
    """Return colours that set the first row, the chosen rule's, apart from the others."""
    return [COLOURS[0]] + [INK] * (n_rows - 1)


def commonest_actions(counts: pd.Series) -> list[Hashable]:
    """Return the actions in use, in their own order, but no more than there are colours."""
    commonest = counts[counts > 0].nlargest(len(COLOURS)).index.tolist()
    return [action for action in counts.index.tolist() if action in commonest]


def band(ax: Axes, x: Values, middle: Values, *, low: Values, high: Values) -> None:
    """Draw a curve inside its interval."""
    ax.fill_between(x, low, high, color=COLOURS[0], alpha=0.2, linewidth=0)
    ax.plot(x, middle, color=COLOURS[0])


def intervals(
    ax: Axes, names: list[str], middle: Values, *, low: Values, high: Values, colours: list[str]
) -> None:
    """Draw a point and an interval in each named row."""
    rows = np.arange(len(names))
    ax.hlines(rows, low, high, colors=colours, linewidth=2, alpha=0.6)
    ax.scatter(middle, rows, c=colours, zorder=3)
    name_rows(ax, names)


def name_rows(ax: Axes, names: Sequence[Hashable]) -> None:
    """Label the vertical axis with a name for each row, from the top."""
    ax.set_yticks(np.arange(len(names)), [short(name) for name in names], parse_math=False)
    ax.set_ylim(len(names) - 0.5, -0.5)


def short(name: Hashable, most: int = 44) -> str:
    """Cut a label that would crowd out the plot."""
    text = str(name)
    return text if len(text) <= most else text[: most - 1] + "…"


def legend(ax: Axes, handles: Sequence[Any], names: Sequence[Hashable], **options: Any) -> None:
    """Add a legend. Names are set afterwards, as matplotlib drops those that start with "_"."""
    drawn = ax.legend(handles, ["" for _ in names], frameon=False, **options)
    for text, name in zip(drawn.get_texts(), names, strict=True):
        text.set(text=short(name), parse_math=False)


def tidy(ax: Axes) -> None:
    """Remove the box, and write numbers as the text does."""
    ax.spines[["top", "right"]].set_visible(False)
    for axis, (low, high) in ((ax.xaxis, ax.get_xlim()), (ax.yaxis, ax.get_ylim())):
        if axis.isDefault_majloc and axis.get_scale() == "linear":
            axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 2.5, 5, 10]))
        is_wide = high - low > _LEAST_RELATIVE_RANGE * max(abs(low), abs(high))
        if axis.isDefault_majfmt and is_wide:
            axis.set_major_formatter(FuncFormatter(lambda value, _: number(round(value, 14))))
