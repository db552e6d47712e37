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
    GREY,
    INK,
    Kinds,
    band,
    colour_of,
    intervals,
    legend,
)
from bayesdecide.reporting.words import rule_names, shown_rules


def _gain(decision: BayesDecision, ax: Axes) -> None:
    if decision.evidence.continuous:
        ax.hist(decision.actions, decision.evidence.actions, color=COLOURS[0], edgecolor="white")
        ax.set(xlabel="Dose chosen", ylabel="Units")
        return
    actions, risk = decision.evidence.actions, decision.risk.to_numpy()
    baseline, chosen = actions.index(decision.baseline), decision.actions
    others = np.delete(risk, baseline, axis=1).min(axis=1) if len(actions) > 1 else risk[:, 0]
    own = decision.to_frame()["gain"].to_numpy()
    gain = np.where(own != 0, own, risk[:, baseline] - others)
    # A few extreme units would squeeze the rest into one bar, so they join the outer bars.
    low, high = np.quantile(gain, [0.002, 0.998])
    step = (max(high, 0) - min(low, 0)) / 40 or 1.0
    edges = step * np.arange(np.floor(min(low, 0) / step), np.floor(max(high, 0) / step) + 2)
    given = decision.counts[decision.counts > 0].nlargest(len(COLOURS)).index.tolist()
    given = [action for action in actions if action in given]
    colours = [colour_of(action, actions) for action in given]
    groups = [np.clip(gain, low, high)[(chosen == action).to_numpy()] for action in given]
    ax.hist(groups, edges.tolist(), stacked=True, color=colours, edgecolor="white", linewidth=0.4)
    ax.axvline(0, color=INK, linewidth=1)
    legend(ax, [Patch(color=colour) for colour in colours], given, title="Action")
    ax.set_xlabel(
        f"Expected gain from the best alternative to {decision.baseline!r}", parse_math=False
    )
    ax.set_ylabel("Units")
    ax.yaxis.set_major_locator(MaxNLocator(5, integer=True))


def _regret(decision: BayesDecision, ax: Axes) -> None:
    table = shown_rules(decision).iloc[1:]
    low, high = [table.get(name, table["excess"]) for name in ("excess_low", "excess_high")]
    intervals(ax, rule_names(decision, table), table["excess"], low, high, [INK] * len(table))
    ax.axvline(0, color=INK, linewidth=0.8, linestyle=":")
    ax.set_xlabel("Extra loss per unit, against the recommended rule")


def _downside(decision: BayesDecision, ax: Axes) -> None:
    gains = decision.gain_draws
    step = np.ptp(gains) / 36 or 1.0
    edges = step * np.arange(np.floor(gains.min() / step), np.floor(gains.max() / step) + 2)
    ax.hist(
        [gains[gains < 0], gains[gains >= 0]],
        edges.tolist(),
        stacked=True,
        color=[INK, GREY],
        edgecolor="white",
        linewidth=0.4,
    )
    ax.axvline(0, color=INK, linewidth=0.8, linestyle=":")
    ax.set(xlabel="Gain per unit over the baseline (dark: a loss)", ylabel="Draws", yticks=[])


def _level(name: str, decision: LevelDecision, ax: Axes) -> None:
    table = decision.to_frame()
    band(ax, table.index, table[name], table[f"{name}_low"], table[f"{name}_high"])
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
