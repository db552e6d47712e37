"""The shape of an outcome that takes only a few values, such as a rating or a price.

Each action has a reference distribution over those values, which is tilted exponentially to each unit's
mean (Rathouz and Gao 2009). That is the least change which gives the mean, and it keeps the values.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.special import softmax

from bayesdecide.data.trial import Trial
from bayesdecide.distributions import Distribution
from bayesdecide.distributions.mixtures import Discrete
from bayesdecide.models.base import Samples
from bayesdecide.models.families.base import groups_of
from bayesdecide.models.noise.residuals import Fitted
from bayesdecide.models.noise.shape import ShapeReplay

_MOST_VALUES = 21
_ROWS_PER_VALUE = 10
_ARRAY = "noise_log_reference"  # (draw, group, value)
_MEANS = np.linspace(
    0, 1, 65
)  # at which chances are tabulated, from the least value to the greatest
_TILTS = np.sinh(np.linspace(-7, 7, 141))
_STEPS = 40
_PRIOR_ROWS = 0.5  # shared by all values, so that none is impossible under any action


@dataclass(frozen=True, eq=False)
class AtomShape:
    """The values that the outcome takes, in order."""

    values: np.ndarray

    @classmethod
    def learn(cls, y: np.ndarray) -> AtomShape | None:
        """Return the shape, or None if the outcome takes too many values."""
        values = np.unique(y)
        return cls(values) if len(values) <= min(_MOST_VALUES, len(y) / _ROWS_PER_VALUE) else None

    def draw(self, trial: Trial, fitted: Fitted, rng: np.random.Generator) -> Samples:
        """Return a draw of each group's reference distribution for each draw of the mean."""
        group, groups = groups_of(trial)
        value = np.searchsorted(self.values, trial.y)
        cell = np.rint(self._place(fitted.means)).astype(int)
        drawn = np.empty((fitted.levels.shape[1], groups, len(self.values)))
        for index in range(groups):
            weight = trial.weight * (group == index)
            observed = np.bincount(value, weight, len(self.values)) + _PRIOR_ROWS / len(self.values)
            rows_by_mean = np.bincount(cell, weight, len(_MEANS))
            # Iterative proportional fitting takes out the spread that the units' own means explain.
            log_reference = np.log(observed)
            for _ in range(_STEPS):
                expected = rows_by_mean @ self._table(log_reference[None])[0]
                log_reference += np.log((observed + 0.1) / (expected + 0.1))
            # The Bayesian bootstrap, to first order.
            rows = rng.standard_gamma(observed, drawn[:, index].shape)
            drawn[:, index] = log_reference + np.log(rows / observed + 1e-12)
        return {_ARRAY: drawn}

    def predictor(self, samples: Samples) -> ShapeReplay | None:
        """Return what turns means into distributions, or None for draws that have no shape."""
        if _ARRAY not in samples:
            return None
        table_of = cache(lambda group: self._table(samples[_ARRAY][:, group]))
        return lambda mean, x, group: self._distribution(table_of(group), mean)

    def _distribution(self, table: np.ndarray, mean: np.ndarray) -> Distribution:
        place = self._place(mean)
        below = np.minimum(place.astype(np.intp), len(_MEANS) - 2)
        draw = np.arange(len(mean))[:, None]
        chances = table[draw, below]
        chances += (place - below)[..., None] * (table[draw, below + 1] - chances)
        return Discrete(self.values, np.moveaxis(chances, 2, 0))

    def _place(self, mean: np.ndarray) -> np.ndarray:
        return np.clip((mean - self.values[0]) / np.ptp(self.values), 0, 1) * (len(_MEANS) - 1)

    def _table(self, log_reference: np.ndarray) -> np.ndarray:
        """Return the (draw, mean, value) chances. Interpolating them in the mean keeps the mean exact."""
        scaled = (self.values - self.values[0]) / np.ptp(self.values)
        tilted = softmax(log_reference[:, None] + np.outer(_TILTS, scaled), axis=2)
        table = np.empty((len(tilted), len(_MEANS), len(scaled)))
        for out, chances in zip(table, tilted, strict=True):
            place = np.interp(_MEANS, chances @ scaled, np.arange(len(_TILTS)))
            below = np.minimum(place.astype(int), len(_TILTS) - 2)
            out[:] = chances[below] + (place - below)[:, None] * (
                chances[below + 1] - chances[below]
            )
        return table
