"""Where the data cannot speak: units unlike the fitted ones, and actions never tried on them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bayesdecide.core.features import Feature
from bayesdecide.core.regions import Region, empty_regions
from bayesdecide.core.text import count
from bayesdecide.core.trial import Trial

_FAR = 0.25  # beyond the fitted range by this share of its width
_FEW_ROWS = 5


class Gap(NamedTuple):
    """Units for which the data say nothing on one action, or on any if `action` is None."""

    description: str
    units: np.ndarray
    action: int | None


@dataclass(frozen=True, eq=False)
class Support:
    """What the fitted rows cover."""

    features: tuple[Feature, ...]
    actions: tuple[Any, ...]
    counts: np.ndarray
    low: np.ndarray
    high: np.ndarray
    had_missing: np.ndarray
    never_taken: tuple[tuple[int, Region], ...]

    @classmethod
    def of(cls, trial: Trial) -> "Support":
        """Survey a trial."""
        x, counts = trial.x, trial.counts
        never_taken = tuple(
            (action, region)
            for action in range(len(counts))
            for region in empty_regions(trial.features, x, trial.arm == action)
        )
        low, high = np.fmin.reduce(x, axis=0), np.fmax.reduce(x, axis=0)
        missing = np.isnan(x).any(axis=0)
        return cls(trial.features, trial.actions, counts, low, high, missing, never_taken)

    def gaps(self, x: np.ndarray) -> list[Gap]:
        """List the gaps that hold at least one of these encoded units."""
        return [gap for gap in (*self._strangers(x), *self._untried(x)) if gap.units.any()]

    def _strangers(self, x: np.ndarray) -> Iterator[Gap]:
        for index, feature in enumerate(self.features):
            values, low, high = x[:, index], self.low[index], self.high[index]
            if not self.had_missing[index]:
                message = f"{feature.name} is missing, which it never was in the fit"
                yield Gap(message, np.isnan(values), None)
            if np.isnan(low):
                yield Gap(f"{feature.name} was always missing in the fit", ~np.isnan(values), None)
            elif feature.kind == "category":
                message = f"{feature.name} has a level that the fit never saw"
                yield Gap(message, values == len(feature.levels), None)
            else:
                margin = _FAR * (high - low) + 1e-6 * abs(high) * (high == low)
                fitted = f"{feature.show(low)} to {feature.show(high)}"
                far = (values < low - margin) | (values > high + margin)
                yield Gap(f"{feature.name} is far outside its fitted range of {fitted}", far, None)

    def _untried(self, x: np.ndarray) -> Iterator[Gap]:
        for action in np.flatnonzero(self.counts < min(_FEW_ROWS, self.counts.mean() / 2)):
            message = f"{self.actions[action]!r} has only {count(self.counts[action], 'row')}"
            yield Gap(message, np.ones(len(x), dtype=bool), int(action))
        for action, region in self.never_taken:
            message = f"{self.actions[action]!r} was never taken where {region.show(self.features)}"
            yield Gap(message, region.holds(x), action)


def supported_actions(gaps: Sequence[Gap], units: int, actions: int) -> np.ndarray:
    """Return the (action, unit) table of which choices the data support."""
    supported = np.ones((actions, units), dtype=bool)
    for gap in gaps:
        supported[slice(None) if gap.action is None else gap.action] &= ~gap.units
    return supported
