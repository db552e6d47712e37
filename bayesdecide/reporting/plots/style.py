"""Colours, and the marks that many plots share. Users' labels are never read as mathtext."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator

from bayesdecide.data.actions import sort_labels
from bayesdecide.messages.text import number

Kinds = dict[type, dict[str, Callable[..., None]]]  # by result, with the default first

# Okabe and Ito's colours, which readers with any common colour blindness can tell apart.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442", "#000000")
INK, GREY = "#333333", "#B8BFC6"


def colour_of(action: Any, actions: Sequence[Any]) -> str:
    """Return an action's colour, which is the same in every plot and page."""
    return COLOURS[sort_labels(actions).index(action) % len(COLOURS)]


def band(ax: Axes, x: Any, middle: Any, low: Any, high: Any) -> None:
    """Draw a curve inside its interval."""
    ax.fill_between(x, low, high, color=COLOURS[0], alpha=0.2, linewidth=0)
    ax.plot(x, middle, color=COLOURS[0])


def intervals(
    ax: Axes, names: list[str], middle: Any, low: Any, high: Any, colours: list[str]
) -> None:
    """Draw a point and an interval in each named row."""
    rows = np.arange(len(names))
    ax.hlines(rows, low, high, colors=colours, linewidth=2, alpha=0.6)
    ax.scatter(middle, rows, c=colours, zorder=3)
    name_rows(ax, names)


def name_rows(ax: Axes, names: Sequence[Any]) -> None:
    """Label the vertical axis with a name for each row, from the top."""
    ax.set_yticks(np.arange(len(names)), [short(name) for name in names], parse_math=False)
    ax.set_ylim(len(names) - 0.5, -0.5)


def short(name: Any, most: int = 44) -> str:
    """Cut a label that would crowd out the plot."""
    text = str(name)
    return text if len(text) <= most else text[: most - 1] + "…"


def legend(ax: Axes, handles: Sequence[Any], names: Sequence[Any], **options: Any) -> None:
    """Add a legend. Names are set afterwards, as matplotlib drops those that start with "_"."""
    drawn = ax.legend(handles, ["" for _ in names], frameon=False, **options)
    for text, name in zip(drawn.get_texts(), names, strict=True):
        text.set(text=short(name), parse_math=False)


ABOVE: dict[str, Any] = {
    "loc": "lower right",
    "bbox_to_anchor": (1, 1),
    "ncols": 2,
    "borderaxespad": 0,
}


def tidy(ax: Axes) -> None:
    """Remove the box, and write numbers as the text does."""
    ax.spines[["top", "right"]].set_visible(False)
    for axis, (low, high) in ((ax.xaxis, ax.get_xlim()), (ax.yaxis, ax.get_ylim())):
        if axis.isDefault_majloc and axis.get_scale() == "linear":
            axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 2.5, 5, 10]))
        wide = high - low > 0.05 * max(abs(low), abs(high))  # else three digits would look alike
        if axis.isDefault_majfmt and wide:
            axis.set_major_formatter(FuncFormatter(lambda value, _: number(round(value, 14))))
