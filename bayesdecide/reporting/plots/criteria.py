"""Plots of worst cases."""

import numpy as np
from matplotlib.axes import Axes

from bayesdecide.decision.criteria_comparison import CriteriaComparison
from bayesdecide.decision.results.bounds import BoundsDecision
from bayesdecide.evaluation.confounding import ConfoundingBounds
from bayesdecide.messages.text import number
from bayesdecide.reporting.plots.style import (
    COLOURS,
    DOTTED,
    Kinds,
    first_highlighted,
    intervals,
    legend,
    name_rows,
    short,
)
from bayesdecide.reporting.words import evaluated_name

_ROUNDING = 1e-9  # values this close, relative to their size, get the same shade
_SHADE_OF_BEST = 1e-4  # a choice that is no further behind is called best
_DARKEST = 1.6  # beyond any shade, so that text stays legible on the worst cell


def _comparison(comparison: CriteriaComparison, ax: Axes) -> None:
    """Draw how far each criterion's choice is behind the best one, under each criterion."""
    values = comparison.values
    behind = (values - values.min()).to_numpy()
    least_range = _ROUNDING * np.abs(values).max().to_numpy() + 1e-300  # never zero
    shade = behind / np.maximum(behind.max(axis=0), least_range)
    ax.imshow(shade, cmap="Oranges", vmin=0, vmax=_DARKEST, aspect="auto")
    for (row, column), value in np.ndenumerate(behind):
        text = f"+{number(value)}" if shade[row, column] > _SHADE_OF_BEST else "best"
        ax.text(column, row, text, ha="center", va="center", size=9)
    name_rows(ax, values.index.tolist())
    criteria = [short(name).replace(", ", ",\n") for name in values]
    ax.set_xticks(range(len(values)), criteria, parse_math=False, size=9)
    ax.set(xlabel="Judged by (loss beyond the best choice)", ylabel="Chosen by")


def _ranges(decision: BoundsDecision, ax: Axes) -> None:
    table = decision.regret
    low = table["gain_low"]
    high = table["gain_high"]
    names = [evaluated_name(name) for name in table.index]
    intervals(
        ax, names, (low + high) / 2, low=low, high=high, colours=first_highlighted(len(table))
    )
    ax.axvline(0, **DOTTED)
    ax.set_xlabel("Range of the gain per unit over the baseline")


def _confounding(bounds: ConfoundingBounds, ax: Axes) -> None:
    table = bounds.to_frame().sort_index()
    areas = [
        ax.fill_between(
            table.index,
            table[f"{name}_low"],
            table[f"{name}_high"],
            color=COLOURS[0],
            alpha=alpha,
            linewidth=0,
        )
        for name, alpha in (("gain", 0.5), ("interval", 0.18))
    ]
    ax.axhline(0, **DOTTED)
    legend(ax, areas, ["Bounds", "With sampling error"], loc="upper left")
    ax.set(
        xlabel="Γ: the most that the unseen changes the odds of an action", ylabel="Gain per unit"
    )


KINDS: Kinds = {
    CriteriaComparison: {"values": _comparison},
    BoundsDecision: {"gain": _ranges},
    ConfoundingBounds: {"gain": _confounding},
}
