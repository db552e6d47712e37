"""Plots of decisions."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from bayesdecide.decision.level import LevelDecision
from bayesdecide.decision.results.bayes import BayesDecision
from bayesdecide.reporting.plots import units
from bayesdecide.reporting.plots.rules import draw_policy
from bayesdecide.reporting.plots.style import (
    COLOURS,
    DOTTED,
    GREY,
    INK,
    Kinds,
    band,
    colour_of,
    commonest_actions,
    intervals,
    legend,
)
from bayesdecide.reporting.words import rule_names, shown_rules

# About so many bars. More would show finer shapes, and more noise.
_UNIT_BARS = 40
_DRAW_BARS = 36
_CLIPPED_AT = (0.002, 0.998)  # a few extreme units would squeeze the rest into one bar


def _edges(low: float, high: float, n_bars: int) -> list[float]:
    """Return the edges of a histogram that covers a range, with zero on an edge."""
    width = (high - low) / n_bars or 1.0
    return (width * np.arange(np.floor(low / width), np.floor(high / width) + 2)).tolist()


def _gain_from_leaving_baseline(decision: BayesDecision) -> np.ndarray:
    """Return each unit's gain, or if it keeps the baseline, that of its best other action."""
    actions = decision.evidence.actions
    risk = decision.risk.to_numpy()
    baseline = actions.index(decision.baseline)
    others = np.delete(risk, baseline, axis=1) if len(actions) > 1 else risk
    gain = decision.to_frame()["gain"].to_numpy()
    return np.where(gain != 0, gain, risk[:, baseline] - others.min(axis=1))


def _gain(decision: BayesDecision, ax: Axes) -> None:
    """Draw a histogram of the units' gains by action, or of their doses."""
    actions = decision.evidence.actions
    chosen = decision.actions
    if decision.evidence.continuous:
        ax.hist(chosen, actions, color=COLOURS[0], edgecolor="white")
        ax.set(xlabel="Dose chosen", ylabel="Units")
        return
    gain = _gain_from_leaving_baseline(decision)
    low, high = np.quantile(gain, _CLIPPED_AT)
    clipped = np.clip(gain, low, high)
    edges = _edges(min(low, 0), max(high, 0), _UNIT_BARS)
    shown = commonest_actions(decision.counts)
    colours = [colour_of(action, actions) for action in shown]
    groups = [clipped[(chosen == action).to_numpy()] for action in shown]
    ax.hist(groups, edges, stacked=True, color=colours, edgecolor="white", linewidth=0.4)
    ax.axvline(0, color=INK, linewidth=1)
    legend(ax, [Patch(color=colour) for colour in colours], shown, title="Action")
    ax.set_xlabel(
        f"Expected gain from the best alternative to {decision.baseline!r}", parse_math=False
    )
    ax.set_ylabel("Units")
    ax.yaxis.set_major_locator(MaxNLocator(5, integer=True))


def _regret(decision: BayesDecision, ax: Axes) -> None:
    table = shown_rules(decision).iloc[1:]
    excess = table["excess"]
    intervals(
        ax,
        rule_names(decision, table),
        excess,
        low=table.get("excess_low", excess),
        high=table.get("excess_high", excess),
        colours=[INK] * len(table),
    )
    ax.axvline(0, **DOTTED)
    ax.set_xlabel("Extra loss per unit, against the recommended rule")


def _downside(decision: BayesDecision, ax: Axes) -> None:
    gains = decision.gain_draws
    ax.hist(
        [gains[gains < 0], gains[gains >= 0]],
        _edges(gains.min(), gains.max(), _DRAW_BARS),
        stacked=True,
        color=[INK, GREY],
        edgecolor="white",
        linewidth=0.4,
    )
    ax.axvline(0, **DOTTED)
    ax.set(xlabel="Gain per unit over the baseline (dark: a loss)", ylabel="Draws", yticks=[])


def _level(name: str, decision: LevelDecision, ax: Axes) -> None:
    table = decision.to_frame()
    band(ax, table.index, table[name], low=table[f"{name}_low"], high=table[f"{name}_high"])
    ax.axvline(decision.level, color=INK, linewidth=1, linestyle=":")
    ax.set(xlabel="Level for everyone (dotted: the best)", ylabel=f"Expected {name}")


KINDS: Kinds = {
    BayesDecision: {
        "gain": _gain,
        "regret": _regret,
        "downside": _downside,
        "risk": units.risk,
        "map": units.allocation,
        "support": units.support,
        "rule": lambda decision, ax: draw_policy(decision.policy, ax),
    },
    LevelDecision: {name: partial(_level, name) for name in ("welfare", "outcome")},
}
