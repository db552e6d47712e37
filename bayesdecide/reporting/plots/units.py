"""Plots over the units' features: who gets what, their risks, and how they respond."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis

from bayesdecide.data.features import Feature, recognise
from bayesdecide.data.tables import column
from bayesdecide.decision.results.bayes import BayesDecision
from bayesdecide.errors import InputError
from bayesdecide.messages.text import listing
from bayesdecide.models.posterior import Posterior
from bayesdecide.reporting.plots.style import (
    BESIDE,
    COLOURS,
    GREY,
    INK,
    colour_of,
    commonest_actions,
    legend,
    short,
)
from bayesdecide.reporting.words import DOSE_STRIDE

# More would be slower to draw, and look much the same.
_MOST_POINTS = 4000
_MOST_ROWS_AVERAGED = 300
_GRID_LEVELS = np.linspace(0.01, 0.99, 25)  # the quantiles of a feature that a curve passes through
_JITTER = 0.3  # less than half the distance between whole numbers
_MOST_TICKS = 12

type Names = Hashable | list[Hashable]


class _Coordinate(NamedTuple):
    """A feature, and its encoded values for the units that are plotted."""

    feature: Feature
    values: np.ndarray


def response(posterior: Posterior, ax: Axes, by: Hashable = None) -> None:
    """Draw each action's mean outcome as one feature is set to each of its values, with 95% bands.

    This is a partial dependence plot (Friedman 2001).
    """
    trial = posterior.trial.sample(_MOST_ROWS_AVERAGED)
    names = [feature.name for feature in trial.covariates]
    if not names or (by is not None and by not in names):
        raise InputError(
            f"by= takes one of the fitted features: {listing(names) or 'there are none'}."
        )
    position = 0 if by is None else names.index(by)
    feature = trial.features[position]
    grid = np.unique(np.nanquantile(posterior.trial.x[:, position], _GRID_LEVELS, method="nearest"))
    encoded = trial.x.copy()
    means = []
    for value in grid:
        encoded[:, position] = value
        means.append(posterior.average_outcome(encoded, trial.weight))

    stride = DOSE_STRIDE if posterior.continuous else 1
    actions = posterior.actions[::stride][: len(COLOURS)]
    lines = []
    for index, action in enumerate(actions):
        draws = np.array(means)[..., posterior.actions.index(action)]  # (grid point, draw)
        colour = colour_of(action, actions)
        low, high = np.quantile(draws, [0.025, 0.975], axis=1)
        if feature.kind == "category":
            dodged = grid + 0.05 * index
            ax.vlines(dodged, low, high, color=colour, alpha=0.6)
            lines += ax.plot(dodged, draws.mean(axis=1), "o", color=colour)
        else:
            ax.fill_between(grid, low, high, color=colour, alpha=0.18, linewidth=0)
            lines += ax.plot(grid, draws.mean(axis=1), color=colour)
    legend(ax, lines, actions)
    _name_axis(ax.xaxis, feature, grid)
    ax.set_ylabel(f"Mean {posterior.outcome}", parse_math=False)


def risk(decision: BayesDecision, ax: Axes, by: Names = None) -> None:
    """Draw each unit's risk under each action, against the baseline's."""
    [(feature, x)] = _coordinates(decision, by, most=1)
    actions = decision.evidence.actions
    risks = decision.risk.to_numpy()[_plotted_rows(decision)]
    baseline_risk = risks[:, actions.index(decision.baseline)]
    commonest = decision.counts.nlargest(len(COLOURS)).index.tolist()
    shown = [action for action in commonest if action != decision.baseline]
    marks = []
    for action in shown:
        y = risks[:, actions.index(action)] - baseline_risk
        marks.append(ax.scatter(x, y, s=8, c=colour_of(action, actions), alpha=0.6, linewidths=0))
    ax.axhline(0, color=colour_of(decision.baseline, actions))
    legend(ax, marks, shown, markerscale=2)
    _name_axis(ax.xaxis, feature, x)
    ax.set_ylabel(f"Risk less that of {decision.baseline!r}", parse_math=False)


def allocation(decision: BayesDecision, ax: Axes, by: Names = None) -> None:
    """Draw who gets what, over two features."""
    actions = decision.evidence.actions
    chosen = decision.summary.choices["bayes"]
    groups = {
        action: (chosen == actions.index(action), colour_of(action, actions))
        for action in commonest_actions(decision.counts)
    }
    _scatter(decision, ax, by, groups)


def support(decision: BayesDecision, ax: Axes, by: Names = None) -> None:
    """Draw for whom the data support every action."""
    supported = decision.to_frame()["supported"].to_numpy()
    groups: dict[Hashable, tuple[np.ndarray, str]] = {
        "Supported": (supported, GREY),
        "Not for every action": (~supported, INK),
    }
    _scatter(decision, ax, by, groups)


def _scatter(
    decision: BayesDecision, ax: Axes, by: Names, groups: dict[Hashable, tuple[np.ndarray, str]]
) -> None:
    """Draw each named group's members in its colour: over two features, or one and the gain."""
    rows = _plotted_rows(decision)
    coordinates = _coordinates(decision, by, most=2)
    x = coordinates[0].values
    has_two_features = len(coordinates) > 1
    y = coordinates[1].values if has_two_features else decision.to_frame()["gain"].to_numpy()[rows]
    marks = [
        ax.scatter(x[members[rows]], y[members[rows]], s=12, c=colour, alpha=0.75, linewidths=0)
        for members, colour in groups.values()
    ]
    legend(ax, marks, list(groups), **BESIDE, markerscale=1.6)
    ax.set_ylabel("Gain")
    for axis, (feature, values) in zip((ax.xaxis, ax.yaxis), coordinates, strict=False):
        _name_axis(axis, feature, values)


def _plotted_rows(decision: BayesDecision) -> slice:
    return slice(None, None, 1 + len(decision.units) // _MOST_POINTS)


def _coordinates(decision: BayesDecision, by: Names, most: int) -> list[_Coordinate]:
    """Return the named features, or by default those that say most about the actions' risks."""
    rows = _plotted_rows(decision)
    units = decision.units.iloc[rows]
    features = [recognise(column(units, name, "plotted")) for name in _names(decision, by)]
    coordinates = [
        _Coordinate(feature, feature.encode(units[feature.name])) for feature in features
    ]
    if by is None:
        risks = decision.risk.to_numpy()[rows]
        contrasts = pd.DataFrame(risks - risks.mean(axis=1, keepdims=True))
        coordinates.sort(key=lambda coordinate: -_explained_variance(contrasts, coordinate.values))
    rng = np.random.default_rng(0)
    return [_Coordinate(feature, _jittered(values, rng)) for feature, values in coordinates[:most]]


def _names(decision: BayesDecision, by: Names) -> list[Hashable]:
    if by is None:
        trial = decision.evidence.trial
        names = [feature.name for feature in trial.covariates] if trial else []
    else:
        names = by if isinstance(by, list) else [by]
    if not names:
        raise InputError("Name the columns to plot over, as in by='age'.")
    return names


def _explained_variance(contrasts: pd.DataFrame, values: np.ndarray) -> float:
    """Return the contrasts' variance between a feature's deciles, with missing values as one more group."""
    deciles = pd.Series(values).rank(pct=True).fillna(-1).round(1)
    return contrasts.groupby(deciles).transform("mean").var().sum()


def _jittered(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Spread out whole numbers, as units with equal values would hide each other."""
    jitter = rng.uniform(-_JITTER, _JITTER, len(values))
    has_fractions = np.any(np.nan_to_num(values) % 1)
    return values if has_fractions else values + jitter


def _name_axis(axis: Axis, feature: Feature, values: np.ndarray) -> None:
    """Label an axis with a feature's name, and unless it is a number, write its ticks as its values."""
    axis.set_label_text(short(feature.name), parse_math=False)
    if feature.kind == "number":
        return
    n_levels = len(feature.levels)
    ticks: list[float]
    if n_levels:
        ticks = list(range(0, n_levels, 1 + n_levels // _MOST_TICKS))
    else:
        ticks = np.linspace(np.nanmin(values), np.nanmax(values), 4).tolist()
    axis.set_ticks(ticks, [short(feature.show(tick), 14) for tick in ticks], parse_math=False)
