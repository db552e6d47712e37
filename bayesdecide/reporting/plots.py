"""Matplotlib plots of results."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, MaxNLocator

from bayesdecide.core.errors import InputError
from bayesdecide.core.text import number
from bayesdecide.decision.level import LevelDecision
from bayesdecide.decision.result import Decision
from bayesdecide.models.checks import PredictiveCheck
from bayesdecide.models.posterior import Posterior
from bayesdecide.reporting.words import rule_names, shown_rules

# Okabe and Ito's colours, which readers with any common colour blindness can tell apart.
_COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442", "#000000")
_INK = "#333333"


def plot(result: Any, kind: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Plot a decision or a posterior.

    Parameters
    ----------
    result : Decision, Posterior, LevelDecision or PredictiveCheck
    kind : str, optional
        For a decision, "gain" (the default) shows what leaving the baseline would gain for each
        unit (or, for doses, how many get each), and "regret" what simpler rules would lose. For a
        level, "welfare" (the default) or "outcome". The other results have one plot each.
    ax : matplotlib.axes.Axes, optional
        By default, a new figure's.

    Returns
    -------
    matplotlib.axes.Axes
    """
    kinds = _KINDS.get(type(result))
    if kinds is None:
        raise InputError(
            f"plot takes a decision, a posterior or a check, not {type(result).__name__}."
        )
    if kind is not None and kind not in kinds:
        raise InputError(f"There is no plot {kind!r} of this result. Choose from {list(kinds)}.")
    if ax is None:
        from matplotlib import pyplot

        _, ax = pyplot.subplots(figsize=(7, 3.6), layout="constrained")
    kinds[kind or next(iter(kinds))](result, ax)
    ax.spines[["top", "right"]].set_visible(False)
    ax.xaxis.set_major_locator(MaxNLocator(6))
    low, high = ax.get_xlim()
    if high - low > 0.05 * max(abs(low), abs(high)):  # else three digits would not tell ticks apart
        ax.xaxis.set_major_formatter(FuncFormatter(lambda value, _: number(value)))
    return ax


def colour_of(action: Any, actions: Sequence[Any]) -> str:
    """Return an action's colour, which is the same in every plot and page."""
    return _COLOURS[list(actions).index(action) % len(_COLOURS)]


def _gain(decision: Decision, ax: Axes) -> None:
    if decision.policy.evidence.continuous:
        ax.hist(
            decision.actions, decision.policy.evidence.actions, color=_COLOURS[0], edgecolor="white"
        )
        ax.set(xlabel="Dose chosen", ylabel="Units")
        return
    actions, risk = decision.policy.evidence.actions, decision.risk.to_numpy()
    baseline, chosen = actions.index(decision.baseline), decision.actions
    others = np.delete(risk, baseline, axis=1).min(axis=1) if len(actions) > 1 else risk[:, 0]
    own = decision.to_frame()["gain"].to_numpy()
    gain = np.where(own != 0, own, risk[:, baseline] - others)
    # A few extreme units would squeeze the rest into one bar, so they join the outer bars.
    low, high = np.quantile(gain, [0.002, 0.998])
    step = (max(high, 0) - min(low, 0)) / 40 or 1.0
    edges = step * np.arange(np.floor(min(low, 0) / step), np.floor(max(high, 0) / step) + 2)
    given = decision.counts[decision.counts > 0].nlargest(len(_COLOURS)).index.tolist()
    given = [action for action in actions if action in given]
    colours = [colour_of(action, actions) for action in given]
    groups = [np.clip(gain, low, high)[(chosen == action).to_numpy()] for action in given]
    ax.hist(groups, edges.tolist(), stacked=True, color=colours, edgecolor="white", linewidth=0.4)
    ax.axvline(0, color=_INK, linewidth=1)
    legend = ax.legend(
        [Patch(color=colour) for colour in colours],
        ["" for _ in given],
        title="Action",
        frameon=False,
    )
    for text, action in zip(legend.get_texts(), given, strict=True):
        text.set(text=str(action), parse_math=False)
    ax.set_xlabel(
        f"Expected gain from the best alternative to {decision.baseline!r}", parse_math=False
    )
    ax.set_ylabel("Units")
    ax.yaxis.set_major_locator(MaxNLocator(5, integer=True))


def _regret(decision: Decision, ax: Axes) -> None:
    table = shown_rules(decision).iloc[1:]
    low, high = [table.get(name, table["excess"]) for name in ("excess_low", "excess_high")]
    _intervals(ax, rule_names(decision, table), table["excess"], low, high, [_INK] * len(table))
    ax.axvline(0, color=_INK, linewidth=0.8, linestyle=":")
    ax.set_xlabel("Extra loss per unit, against the Bayes rule")


def _outcome(posterior: Posterior, ax: Axes) -> None:
    table, actions = posterior.to_frame(), posterior.actions
    if posterior.continuous:
        _band(ax, table.index, table["mean"], table["low"], table["high"])
        ax.set_xlabel(str(posterior.trial.roles.action), parse_math=False)
        ax.set_ylabel(f"Mean {posterior.outcome}", parse_math=False)
        return
    colours = [colour_of(action, actions) for action in actions]
    _intervals(ax, list(map(str, actions)), table["mean"], table["low"], table["high"], colours)
    ax.set_xlabel(f"Mean {posterior.outcome} if everyone had the action", parse_math=False)


def _level(name: str, decision: LevelDecision, ax: Axes) -> None:
    table = decision.to_frame()
    _band(ax, table.index, table[name], table[f"{name}_low"], table[f"{name}_high"])
    ax.axvline(decision.level, color=_INK, linewidth=1, linestyle=":")
    ax.set(xlabel="Level for everyone (dotted: the best)", ylabel=f"Expected {name}")


def _check(check: PredictiveCheck, ax: Axes) -> None:
    levels = np.linspace(0.005, 0.995, 199)
    low, high = np.quantile(np.quantile(check.replicated, levels, axis=1), [0.025, 0.975], axis=1)
    ax.fill_betweenx(
        levels, low, high, color=_COLOURS[0], alpha=0.3, linewidth=0, label="95% of replicates"
    )
    ax.plot(np.quantile(check.observed, levels), levels, color=_INK, label="Observed")
    ax.set(xlabel="Outcome", ylabel="Share of rows below")
    ax.legend(frameon=False)


def _band(ax: Axes, x: Any, middle: Any, low: Any, high: Any) -> None:
    ax.fill_between(x, low, high, color=_COLOURS[0], alpha=0.2, linewidth=0)
    ax.plot(x, middle, color=_COLOURS[0])


def _intervals(
    ax: Axes, names: list[str], middle: Any, low: Any, high: Any, colours: list[str]
) -> None:
    rows = np.arange(len(names))
    ax.hlines(rows, low, high, colors=colours, linewidth=2, alpha=0.6)
    ax.scatter(middle, rows, c=colours, zorder=3)
    ax.set_yticks(rows, [n if len(n) <= 36 else n[:35] + "…" for n in names], parse_math=False)
    ax.set_ylim(len(names) - 0.5, -0.5)


_KINDS: dict[type, dict[str, Callable[[Any, Axes], None]]] = {
    Decision: {"gain": _gain, "regret": _regret},
    LevelDecision: {name: partial(_level, name) for name in ("welfare", "outcome")},
    PredictiveCheck: {"check": _check},
    Posterior: {"outcome": _outcome},
}
