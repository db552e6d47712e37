"""Plots of what logs say."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from bayesdecide.decision.results.empirical import EmpiricalDecision
from bayesdecide.errors import InputError
from bayesdecide.evaluation.logs_result import LogsEvaluation
from bayesdecide.offpolicy.balance import Balance
from bayesdecide.offpolicy.overlap import Overlap
from bayesdecide.offpolicy.replay import Replay
from bayesdecide.offpolicy.targeting import Targeting
from bayesdecide.reporting.plots.rules import draw_policy
from bayesdecide.reporting.plots.style import (
    ABOVE,
    COLOURS,
    GREY,
    INK,
    Kinds,
    band,
    intervals,
    legend,
    name_rows,
)
from bayesdecide.reporting.words import action_name, evaluated_name


def _gains(evaluation: LogsEvaluation, ax: Axes) -> None:
    table = evaluation.to_frame()
    low = table["gain_low"].where(np.isfinite(table["gain_low"]), table["gain"])
    high = table["gain_high"].where(np.isfinite(table["gain_high"]), table["gain"])
    colours = [COLOURS[0], *[INK] * (len(table) - 1)]
    intervals(ax, [evaluated_name(name) for name in table.index], table["gain"], low, high, colours)
    ax.axvline(0, color=INK, linewidth=0.8, linestyle=":")
    if "claimed" in table:
        marks = ax.scatter(
            table["claimed"], np.arange(len(table)), marker="x", color=COLOURS[5], zorder=4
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
    band(ax, table.index, table["gain"], table["gain_low"], table["gain_high"])
    chance = ax.plot([0, 1], [0, table["gain"].iloc[-1]], color=INK, linewidth=1, linestyle=":")
    legend(ax, [ax.lines[-2], *chance], ["In order of priority", "At random"])
    ax.set(xlabel="Share treated", ylabel="Gain per unit")
    ax.xaxis.set_major_formatter(PercentFormatter(1))


def _lift(curve: Targeting, ax: Axes) -> None:
    table = curve.to_frame()
    band(ax, table.index, table["lift"], table["lift_low"], table["lift_high"])
    ax.axhline(0, color=INK, linewidth=0.8, linestyle=":")
    ax.set(xlabel="Share treated", ylabel="Their gain beyond the average unit's")
    ax.xaxis.set_major_formatter(PercentFormatter(1))


def _support(overlap: Overlap, ax: Axes) -> None:
    table = (
        overlap.to_frame().sort_values(["thin", "share"], ascending=False, kind="stable").head(12)
    )
    rows = np.arange(len(table))
    bars = [
        ax.barh(rows + shift, table[name], 0.38, color=colour)
        for name, shift, colour in (
            ("share", -0.2, COLOURS[0]),
            ("thin", -0.2, COLOURS[5]),
            ("share_logged", 0.2, GREY),
        )
    ]
    name_rows(ax, [action_name(action) for action in table.index])
    legend(
        ax,
        bars,
        ["By the rule", "Where the logs are too thin", "In the logs"],
        **ABOVE | {"ncols": 3},
    )
    ax.set(xlabel="Share of units", xlim=(0, 1.05 * table.max().max()))
    ax.xaxis.set_major_formatter(PercentFormatter(1))


def _balance(balance: Balance, ax: Axes) -> None:
    table = balance.to_frame().nlargest(15, "before")
    marks = [
        ax.scatter(table[name], np.arange(len(table)), color=c)
        for name, c in (("before", GREY), ("after", COLOURS[0]))
    ]
    ax.axvline(0.1, color=INK, linewidth=0.8, linestyle=":")
    name_rows(ax, table.index.tolist())
    legend(ax, marks, ["As logged", "Weighted"])
    ax.set(xlabel="Gap between the actions' groups, in standard deviations", xlim=(0, None))


def _learning(replay: Replay, ax: Axes) -> None:
    ax.plot(-replay.to_frame()["loss"].expanding().mean().to_numpy(), color=COLOURS[0])
    ax.set(xlabel="Rounds played", ylabel="Mean value so far")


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
    Replay: {"value": _learning},
}
