"""Where the data cannot speak: units unlike the fitted ones, and actions never tried on them."""

from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from bayesdecide.data.features import Feature
from bayesdecide.data.trial import Trial
from bayesdecide.identification.regions import Region, empty_regions
from bayesdecide.messages.text import count, number

_FAR = 0.25  # of the fitted range's width: new units often lie a little beyond it, and are let pass
_ROUNDING = 1e-6  # the relative margin around a number that never varied
_FEW_ROWS = 5  # an action with fewer has no support, unless the other actions have few rows too
_DOSE_QUANTILES = (0.25, 0.5, 0.75)  # finer bands would hold too few rows to show an empty region
_ACTIONS_PER_CLUSTER = 1.2  # below this mean, whole clusters were assigned, with a few slips


class LackOfOverlap(NamedTuple):
    """Units for which the data say nothing on some actions, or on any if `actions` is None."""

    description: str
    units: np.ndarray
    actions: np.ndarray | None


@dataclass(frozen=True, eq=False)
class Support:
    """What the fitted rows cover. A group is an action, or a band of doses.

    Attributes
    ----------
    features : tuple of Feature
    group_names : tuple of str
    dose_borders : array or None
        Between the bands, if the action is a dose.
    group_sizes : (group,) array
    low, high, had_missing : (feature,) array
        Each feature's range, and whether it was ever missing.
    never_taken : tuple
        Pairs of a group and a region in which it has no row.
    """

    features: tuple[Feature, ...]
    group_names: tuple[str, ...]
    dose_borders: np.ndarray | None
    group_sizes: np.ndarray
    low: np.ndarray
    high: np.ndarray
    had_missing: np.ndarray
    never_taken: tuple[tuple[int, Region], ...]

    @classmethod
    def of(
        cls,
        trial: Trial,
        rows: slice = slice(None),
        clusters: np.ndarray | None = None,
        always_possible: Container[int] = (),
    ) -> Support:
        """Survey a trial.

        Empty regions are looked for among `rows`, for all actions but those known to have been
        `always_possible`.
        """
        features = trial.covariates
        x = trial.x[:, : len(features)]
        if trial.roles.continuous:
            dose_borders, group_names = _dose_bands(trial.dose)
            group = np.searchsorted(dose_borders, trial.dose)
        else:
            dose_borders = None
            group_names = tuple(repr(action) for action in trial.actions)
            group = trial.arm
        cluster_position = trial.position("cluster")
        if cluster_position is not None:
            clusters = trial.x[:, cluster_position].astype(int)
        searched = _independent_rows(np.arange(len(group))[rows], trial, clusters)
        searched_x = np.asfortranarray(x[searched])
        never_taken = tuple(
            (index, region)
            for index in range(len(group_names))
            if index not in always_possible
            for region in empty_regions(features, searched_x, group[searched] == index)
        )
        return cls(
            features=features,
            group_names=group_names,
            dose_borders=dose_borders,
            group_sizes=np.bincount(group, minlength=len(group_names)),
            low=np.fmin.reduce(x, axis=0),
            high=np.fmax.reduce(x, axis=0),
            had_missing=np.isnan(x).any(axis=0),
            never_taken=never_taken,
        )

    def lacks_of_overlap(self, x: np.ndarray, actions: Sequence[Any]) -> list[LackOfOverlap]:
        """List every lack of overlap that holds at least one of these encoded units."""
        unfamiliar = [lack for lack in self._unfamiliar_units(x) if lack.units.any()]
        return unfamiliar + self.untried(x, actions)

    def untried(self, x: np.ndarray, actions: Sequence[Any]) -> list[LackOfOverlap]:
        """List only those about actions that were not tried."""
        if self.dose_borders is None:
            group = np.arange(len(actions))
        else:
            group = np.searchsorted(self.dose_borders, actions)
        return [lack for lack in self._untried_actions(x, group) if lack.units.any()]

    def _unfamiliar_units(self, x: np.ndarray) -> Iterator[LackOfOverlap]:
        for index, feature in enumerate(self.features):
            values = x[:, index]
            low = self.low[index]
            high = self.high[index]
            if not self.had_missing[index]:
                message = f"{feature.name} is missing, which it never was in the fit"
                yield LackOfOverlap(message, units=np.isnan(values), actions=None)
            if np.isnan(low):
                message = f"{feature.name} was always missing in the fit"
                unfamiliar = ~np.isnan(values)
            elif feature.kind == "category":
                message = f"{feature.name} has a level that the fit never saw"
                unfamiliar = values == len(feature.levels)
            else:
                fitted_range = f"{feature.show(low)} to {feature.show(high)}"
                message = f"{feature.name} is far outside its fitted range of {fitted_range}"
                margin = _FAR * (high - low) if high > low else _ROUNDING * abs(high)
                unfamiliar = (values < low - margin) | (values > high + margin)
            yield LackOfOverlap(message, units=unfamiliar, actions=None)

    def _untried_actions(self, x: np.ndarray, group: np.ndarray) -> Iterator[LackOfOverlap]:
        """`group` holds the group of each action that is asked about."""
        sizes = self.group_sizes
        for index in np.flatnonzero(sizes < min(_FEW_ROWS, sizes.mean() / 2)).tolist():
            message = f"{self.group_names[index]} has only {count(sizes[index], 'row')}"
            yield LackOfOverlap(message, units=np.ones(len(x), dtype=bool), actions=group == index)
        for index, region in self.never_taken:
            where = region.show(self.features)
            message = f"{self.group_names[index]} was never taken where {where}"
            yield LackOfOverlap(message, units=region.holds(x), actions=group == index)


def supported_actions(lacks: Sequence[LackOfOverlap], units: int, actions: int) -> np.ndarray:
    """Return which choices the data support, as a table of so many actions by so many units."""
    supported = np.ones((actions, units), dtype=bool)
    for lack in lacks:
        affected = slice(None) if lack.actions is None else lack.actions
        supported[affected] &= ~lack.units
    return supported


def _dose_bands(dose: np.ndarray) -> tuple[np.ndarray, tuple[str, ...]]:
    """Return the borders between a few bands of doses, and each band's name."""
    borders = np.unique(np.quantile(dose, _DOSE_QUANTILES, method="lower"))
    borders = borders[borders < dose.max()]
    bands = pairwise([dose.min(), *borders, dose.max()])
    return borders, tuple(f"a dose from {number(low)} to {number(high)}" for low, high in bands)


def _independent_rows(rows: np.ndarray, trial: Trial, clusters: np.ndarray | None) -> np.ndarray:
    """Keep one row per cluster where whole clusters were assigned, and otherwise all."""
    if clusters is None:
        return rows
    cells = clusters[rows] * len(trial.actions) + trial.arm[rows]
    _, first_in_cell = np.unique(cells, return_index=True)
    n_clusters = len(np.unique(clusters[rows]))
    if len(first_in_cell) < _ACTIONS_PER_CLUSTER * n_clusters:
        return rows[first_in_cell]
    return rows
