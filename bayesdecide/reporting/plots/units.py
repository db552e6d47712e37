"""Plots over the units' features: who gets what, their risks, and how they respond."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bayesdecide.data.features import Feature, recognise
from bayesdecide.data.tables import column
from bayesdecide.decision.results.bayes import BayesDecision
from bayesdecide.errors import InputError
from bayesdecide.messages.text import listing
from bayesdecide.models.posterior import Posterior
from bayesdecide.reporting.plots.style import COLOURS, GREY, INK, colour_of, legend, short

_MOST_POINTS, _MOST_AVERAGED, _GRID = 4000, 300, 25


def response(posterior: Posterior, ax: Axes, by: Hashable | None = None) -> None:
    """Draw each action's mean outcome as one feature is set to each of its values, with 95% bands."""
    trial = posterior.trial.sample(_MOST_AVERAGED)
    actions = posterior.actions[:: 8 if posterior.continuous else 1][: len(COLOURS)]
    names = [feature.name for feature in trial.described]
    if not names or (by is not None and by not in names):
        raise InputError(
            f"by= takes one of the fitted features: {listing(names) or 'there are none'}."
        )
    index = 0 if by is None else names.index(by)
    grid = np.unique(
        np.nanquantile(
            posterior.trial.x[:, index], np.linspace(0.01, 0.99, _GRID), method="nearest"
        )
    )
    draws, x, lines = [], trial.x.copy(), list[Any]()
    for value in grid:
        x[:, index] = value
        draws.append(posterior.average_outcome(x, trial.weight))
    for action in actions:
        own = np.array(draws)[..., posterior.actions.index(action)]
        colour = colour_of(action, actions)
        low, high = np.quantile(own, [0.025, 0.975], axis=1)
        if trial.features[index].kind == "category":
            ax.vlines(at := grid + 0.05 * len(lines), low, high, color=colour, alpha=0.6)
            lines += ax.plot(at, own.mean(axis=1), "o", color=colour)
        else:
            ax.fill_between(grid, low, high, color=colour, alpha=0.18, linewidth=0)
            lines += ax.plot(grid, own.mean(axis=1), color=colour)
    legend(ax, lines, actions)
    _name_axis(ax.xaxis, trial.features[index], grid)
    ax.set_ylabel(f"Mean {posterior.outcome}", parse_math=False)


def risk(decision: BayesDecision, ax: Axes, by: Hashable | None = None) -> None:
    """Draw each unit's risk under each action, against the baseline's."""
    rows, [(feature, x)] = _points(decision, by, 1)
    actions, risks = decision.evidence.actions, decision.risk.to_numpy()[rows]
    shown = [
        a for a in decision.counts.nlargest(len(COLOURS)).index.tolist() if a != decision.baseline
    ]
    marks = [
        ax.scatter(
            x,
            risks[:, actions.index(a)] - risks[:, actions.index(decision.baseline)],
            8,
            colour_of(a, actions),
            alpha=0.6,
            linewidths=0,
        )
        for a in shown
    ]
    ax.axhline(0, color=colour_of(decision.baseline, actions))
    legend(ax, marks, shown, markerscale=2)
    _name_axis(ax.xaxis, feature, x)
    ax.set_ylabel(f"Risk less that of {decision.baseline!r}", parse_math=False)


def allocation(decision: BayesDecision, ax: Axes, by: Any = None) -> None:
    """Draw who gets what, over two features."""
    actions = decision.evidence.actions
    given = np.array(actions, object)[decision.summary.choices["bayes"]]
    shown = decision.counts[decision.counts > 0].nlargest(len(COLOURS)).index.tolist()
    _scatter(
        decision, ax, by, {a: (given == a, colour_of(a, actions)) for a in actions if a in shown}
    )


def support(decision: BayesDecision, ax: Axes, by: Any = None) -> None:
    """Draw for whom the data support every action."""
    supported = decision.to_frame()["supported"].to_numpy()
    _scatter(
        decision,
        ax,
        by,
        {"Supported": (supported, GREY), "Not for every action": (~supported, INK)},
    )


def _scatter(
    decision: BayesDecision, ax: Axes, by: Any, groups: dict[Any, tuple[np.ndarray, str]]
) -> None:
    rows, axes = _points(decision, by, 2)
    x, y = axes[0][1], axes[1][1] if len(axes) > 1 else decision.to_frame()["gain"].to_numpy()[rows]
    marks = [
        ax.scatter(x[own[rows]], y[own[rows]], 12, colour, alpha=0.75, linewidths=0)
        for own, colour in groups.values()
    ]
    legend(ax, marks, list(groups), loc="upper left", bbox_to_anchor=(1, 1), markerscale=1.6)
    ax.set_ylabel("Gain")
    for axis, (feature, values) in zip((ax.xaxis, ax.yaxis), axes, strict=False):
        _name_axis(axis, feature, values)


def _points(
    decision: BayesDecision, by: Any, most: int
) -> tuple[slice, list[tuple[Feature, np.ndarray]]]:
    """Return some units' values of the named features, or of those that go most with the gain."""
    rows = slice(None, None, 1 + len(decision.units) // _MOST_POINTS)
    trial = decision.evidence.trial
    units, risks = decision.units.iloc[rows], decision.risk.to_numpy()[rows]
    names = (
        [f.name for f in trial.described]
        if by is None and trial
        else []
        if by is None
        else by
        if isinstance(by, list)
        else [by]
    )
    if not names:
        raise InputError("Name the columns to plot over, as in by='age'.")
    features = [recognise(column(units, name, "plotted")) for name in names]
    found = [(feature, feature.encode(units[feature.name])) for feature in features]
    if by is None:
        centred = pd.DataFrame(risks - risks.mean(axis=1, keepdims=True))
        found.sort(
            key=lambda pair: (
                -centred.groupby(pd.Series(pair[1]).rank(pct=True).fillna(-1).round(1))
                .transform("mean")
                .var()
                .sum()
            )
        )
    # Units with equal whole values would hide each other.
    rng = np.random.default_rng(0)
    return rows, [
        (f, v + rng.uniform(-0.3, 0.3, len(v)) * (not np.any(np.nan_to_num(v) % 1)))
        for f, v in found[:most]
    ]


def _name_axis(axis: Any, feature: Feature, values: np.ndarray) -> None:
    axis.set_label_text(short(feature.name), parse_math=False)
    if feature.kind != "number":
        ticks = (
            np.arange(len(feature.levels))[:: 1 + len(feature.levels) // 12]
            if feature.levels
            else np.linspace(np.nanmin(values), np.nanmax(values), 4)
        )
        axis.set_ticks(ticks, [short(feature.show(tick), 14) for tick in ticks], parse_math=False)
