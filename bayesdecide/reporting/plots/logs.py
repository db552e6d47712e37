"""Plots of what logs say."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from bayesdecide.decision.results.empirical import EmpiricalDecision
from bayesdecide.errors import InputError
from bayesdecide.evaluation.logs_result import LogsEvaluation
from bayesdecide.offpolicy.balance import Balance
from bayesdecide.offpolicy.overlap import Overlap
from bayesdecide.offpolicy.targeting import Targeting
from bayesdecide.reporting.plots.rules import draw_policy
from bayesdecide.reporting.plots.style import (
    ABOVE,
    COLOURS,
    DOTTED,
    GREY,
    INK,
    VERMILION,
    Kinds,
    band,
    first_highlighted,
    intervals,
    legend,
    name_rows,
)
from bayesdecide.reporting.words import action_name, evaluated_name

# More rows would crowd the plot.
_MOST_ACTIONS = 12
_MOST_FEATURES = 15
_BALANCED = 0.1  # the customary limit on a standardised mean difference


def _gains(evaluation: LogsEvaluation, ax: Axes) -> None:
    table = evaluation.to_frame()
    low = table["gain_low"].where(np.isfinite(table["gain_low"]), table["gain"])
    high = table["gain_high"].where(np.isfinite(table["gain_high"]), table["gain"])
    names = [evaluated_name(name) for name in table.index]
    intervals(ax, names, table["gain"], low=low, high=high, colours=first_highlighted(len(table)))
    ax.axvline(0, **DOTTED)
    if "claimed" in table:
        marks = ax.scatter(
            table["claimed"], np.arange(len(table)), marker="x", color=VERMILION, zorder=4
        )
        legend(ax, [marks], ["What was claimed"], **ABOVE)
    ax.set_xlabel(f"Gain per unit over the baseline ({evaluation.basis})")


def _qini(curve: Targeting | None, ax: Axes) -> None:
    if curve is None:
        raise InputError(
            "Only the evaluation of a Bayes decision has a ranking. See targeting_curve."
        )
    table = curve.to_frame()
    table.loc[0.0] = 0.0
    table = table.sort_index()
    band(ax, table.index, table["gain"], low=table["gain_low"], high=table["gain_high"])
    by_priority = ax.lines[-1]
    at_random = ax.plot([0, 1], [0, table["gain"].iloc[-1]], color=INK, linewidth=1, linestyle=":")
    legend(ax, [by_priority, *at_random], ["In order of priority", "At random"])
    ax.set(xlabel="Share treated", ylabel="Gain per unit")
    ax.xaxis.set_major_formatter(PercentFormatter(1))


def _lift(curve: Targeting, ax: Axes) -> None:
    table = curve.to_frame()
    band(ax, table.index, table["lift"], low=table["lift_low"], high=table["lift_high"])
    ax.axhline(0, **DOTTED)
    ax.set(xlabel="Share treated", ylabel="Their gain beyond the average unit's")
    ax.xaxis.set_major_formatter(PercentFormatter(1))


def _support(overlap: Overlap, ax: Axes) -> None:
    table = overlap.to_frame().sort_values(["thin", "share"], ascending=False, kind="stable")
    table = table.head(_MOST_ACTIONS)
    rows = np.arange(len(table))
    bars = [
        ax.barh(rows + shift, table[name], 0.38, color=colour)
        for name, shift, colour in (
            ("share", -0.2, COLOURS[0]),
            ("thin", -0.2, VERMILION),
            ("share_logged", 0.2, GREY),
        )
    ]
    name_rows(ax, [action_name(action) for action in table.index])
    names = ["By the rule", "Where the logs are too thin", "In the logs"]
    legend(ax, bars, names, **ABOVE | {"ncols": len(names)})
    ax.set(xlabel="Share of units", xlim=(0, 1.05 * table.max().max()))
    ax.xaxis.set_major_formatter(PercentFormatter(1))


def _balance(balance: Balance, ax: Axes) -> None:
    table = balance.to_frame().nlargest(_MOST_FEATURES, "before")
    marks = [
        ax.scatter(table[name], np.arange(len(table)), color=colour)
        for name, colour in (("before", GREY), ("after", COLOURS[0]))
    ]
    ax.axvline(_BALANCED, **DOTTED)
    name_rows(ax, table.index.tolist())
    legend(ax, marks, ["As logged", "Weighted"])
    ax.set(xlabel="Gap between the actions' groups, in standard deviations", xlim=(0, None))


KINDS: Kinds = {
    LogsEvaluation: {
        "gain": _gains,
        "support": lambda result, ax: _support(result.support, ax),
        "qini": lambda result, ax: _qini(result.targeting, ax),
    },
    EmpiricalDecision: {"rule": lambda result, ax: draw_policy(result.policy, ax)},
    Targeting: {"qini": _qini, "lift": _lift},
    Overlap: {"support": _support},
    Balance: {"balance": _balance},
}
