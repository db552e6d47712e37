"""Where the data cannot speak: units unlike the fitted ones, and actions never tried on them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from bayesdecide.data.features import Feature
from bayesdecide.data.trial import Trial
from bayesdecide.identification.regions import Region, empty_regions
from bayesdecide.messages.text import count, number

_FAR = 0.25  # beyond the fitted range by this share of its width
_FEW_ROWS = 5


class LackOfOverlap(NamedTuple):
    """Units for which the data say nothing on some actions, or on any if `actions` is None."""

    description: str
    units: np.ndarray
    actions: np.ndarray | None


@dataclass(frozen=True, eq=False)
class Support:
    """What the fitted rows cover. Doses are judged in a few bands, which `borders` separate."""

    features: tuple[Feature, ...]
    names: tuple[str, ...]
    borders: np.ndarray | None
    counts: np.ndarray
    low: np.ndarray
    high: np.ndarray
    had_missing: np.ndarray
    never_taken: tuple[tuple[int, Region], ...]

    @classmethod
    def of(
        cls,
        trial: Trial,
        rows: Any = slice(None),
        clusters: np.ndarray | None = None,
        cleared: Any = (),
    ) -> Support:
        """Survey a trial. Regions are looked for among some rows, for actions not `cleared`."""
        features, group, borders = trial.described, trial.arm, None
        x, names = trial.x[:, : len(features)], tuple(map(repr, trial.actions))
        if trial.roles.continuous:
            dose = trial.dose
            borders = np.unique(np.quantile(dose, [0.25, 0.5, 0.75], method="lower"))
            borders = borders[borders < dose.max()]
            group, ends = np.searchsorted(borders, dose), [dose.min(), *borders, dose.max()]
            names = tuple(f"a dose from {number(a)} to {number(b)}" for a, b in pairwise(ends))
        if (position := trial.position("cluster")) is not None:
            clusters = trial.x[:, position].astype(int)
        counts = np.bincount(group, minlength=len(names))
        rows = _independent(np.arange(len(group))[rows], trial, clusters)
        sampled = np.asfortranarray(x[rows])
        never_taken = tuple(
            (action, region)
            for action in range(len(names))
            if action not in cleared
            for region in empty_regions(features, sampled, group[rows] == action)
        )
        low, high = np.fmin.reduce(x, axis=0), np.fmax.reduce(x, axis=0)
        return cls(
            features, names, borders, counts, low, high, np.isnan(x).any(axis=0), never_taken
        )

    def gaps(self, x: np.ndarray, actions: Sequence[Any]) -> list[LackOfOverlap]:
        """List the gaps that hold at least one of these encoded units."""
        return [gap for gap in self._strangers(x) if gap.units.any()] + self.untried(x, actions)

    def untried(self, x: np.ndarray, actions: Sequence[Any]) -> list[LackOfOverlap]:
        """List only those about actions that were not tried."""
        group = (
            np.arange(len(actions))
            if self.borders is None
            else np.searchsorted(self.borders, actions)
        )
        return [gap for gap in self._untried(x, group) if gap.units.any()]

    def _strangers(self, x: np.ndarray) -> Iterator[LackOfOverlap]:
        for index, feature in enumerate(self.features):
            values, low, high = x[:, index], self.low[index], self.high[index]
            if not self.had_missing[index]:
                message = f"{feature.name} is missing, which it never was in the fit"
                yield LackOfOverlap(message, np.isnan(values), None)
            if np.isnan(low):
                yield LackOfOverlap(
                    f"{feature.name} was always missing in the fit", ~np.isnan(values), None
                )
            elif feature.kind == "category":
                message = f"{feature.name} has a level that the fit never saw"
                yield LackOfOverlap(message, values == len(feature.levels), None)
            else:
                margin = _FAR * (high - low) + 1e-6 * abs(high) * (high == low)
                fitted = f"{feature.show(low)} to {feature.show(high)}"
                far = (values < low - margin) | (values > high + margin)
                yield LackOfOverlap(
                    f"{feature.name} is far outside its fitted range of {fitted}", far, None
                )

    def _untried(self, x: np.ndarray, group: np.ndarray) -> Iterator[LackOfOverlap]:
        for action in np.flatnonzero(self.counts < min(_FEW_ROWS, self.counts.mean() / 2)).tolist():
            message = f"{self.names[action]} has only {count(self.counts[action], 'row')}"
            yield LackOfOverlap(message, np.ones(len(x), dtype=bool), group == action)
        for action, region in self.never_taken:
            message = f"{self.names[action]} was never taken where {region.show(self.features)}"
            yield LackOfOverlap(message, region.holds(x), group == action)


def _independent(rows: np.ndarray, trial: Trial, clusters: np.ndarray | None) -> np.ndarray:
    """Keep one row per cluster where whole clusters were assigned, and otherwise all."""
    if clusters is not None:
        pairs, first = np.unique(
            clusters[rows] * len(trial.actions) + trial.arm[rows], return_index=True
        )
        if len(pairs) < 1.2 * len(np.unique(clusters[rows])):
            return rows[first]
    return rows


def supported_actions(gaps: Sequence[LackOfOverlap], units: int, actions: int) -> np.ndarray:
    """Return the (action, unit) table of which choices the data support."""
    supported = np.ones((actions, units), dtype=bool)
    for gap in gaps:
        supported[slice(None) if gap.actions is None else gap.actions] &= ~gap.units
    return supported
