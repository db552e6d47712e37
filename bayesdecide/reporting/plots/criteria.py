"""Plots of worst cases."""

import numpy as np
from matplotlib.axes import Axes

from bayesdecide.decision.criteria_comparison import CriteriaComparison
from bayesdecide.decision.results.bounds import BoundsDecision
from bayesdecide.evaluation.confounding import ConfoundingBounds
from bayesdecide.messages.text import number
from bayesdecide.reporting.plots.style import (
    COLOURS,
    INK,
    Kinds,
    intervals,
    legend,
    name_rows,
    short,
)
from bayesdecide.reporting.words import evaluated_name


def _contrast(contrast: CriteriaComparison, ax: Axes) -> None:
    values = contrast.values
    behind = (values - values.min()).to_numpy()
    shade = behind / np.maximum(behind.max(axis=0), 1e-9 * np.abs(values).max().to_numpy() + 1e-300)
    ax.imshow(shade, cmap="Oranges", vmin=0, vmax=1.6, aspect="auto")
    for (row, column), value in np.ndenumerate(behind):
        ax.text(
            column,
            row,
            f"+{number(value)}" if shade[row, column] > 1e-4 else "best",
            ha="center",
            va="center",
            size=9,
        )
    name_rows(ax, values.index.tolist())
    ax.set_xticks(
        range(len(values)),
        [short(name).replace(", ", ",\n") for name in values],
        parse_math=False,
        size=9,
    )
    ax.set(xlabel="Judged by (loss beyond the best choice)", ylabel="Chosen by")


def _ranges(decision: BoundsDecision, ax: Axes) -> None:
    table = decision.regret
    low = table["gain_low"]
    high = table["gain_high"]
    names = [evaluated_name(name) for name in table.index]
    intervals(ax, names, (low + high) / 2, low, high, [COLOURS[0], *[INK] * (len(table) - 1)])
    ax.axvline(0, color=INK, linewidth=0.8, linestyle=":")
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
    ax.axhline(0, color=INK, linewidth=0.8, linestyle=":")
    legend(ax, areas, ["Bounds", "With sampling error"], loc="upper left")
    ax.set(
        xlabel="Γ: the most that the unseen changes the odds of an action", ylabel="Gain per unit"
    )


KINDS: Kinds = {
    CriteriaComparison: {"values": _contrast},
    BoundsDecision: {"gain": _ranges},
    ConfoundingBounds: {"gain": _confounding},
}
