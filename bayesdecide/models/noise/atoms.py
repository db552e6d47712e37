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
from bayesdecide.models.noise.shape import ShapePredictor

_MAX_VALUES = 21  # enough for a scale from 0 to 20; every loss costs a term for each value
_MIN_ROWS_PER_VALUE = 10  # with fewer, the values may be few only because the rows are
_REFERENCE_KEY = "noise_log_reference"  # of the (draw, group, value) array in the samples

# The tilted distributions are tabulated at these means, from the least value (0) to the greatest (1),
# by interpolating between these tilts. Finer grids are closer to the exact tilt, and slower.
_MEAN_GRID = np.linspace(0, 1, 65)
_TILTS = np.sinh(np.linspace(-7, 7, 141))

_PRIOR_ROWS = 0.5  # shared by all values, so that none is impossible under any action
_FITTING_STEPS = 40  # each costs one table, whatever the number of rows
_DAMPING_ROWS = 0.1  # shortens the steps for a value that is hardly ever seen


@dataclass(frozen=True, eq=False)
class AtomShape:
    """The values that the outcome takes, in order."""

    values: np.ndarray

    @classmethod
    def learn(cls, y: np.ndarray) -> AtomShape | None:
        """Return the shape, or None if the outcome takes too many values."""
        values = np.unique(y)
        if len(values) > min(_MAX_VALUES, len(y) / _MIN_ROWS_PER_VALUE):
            return None
        return cls(values)

    def draw(self, trial: Trial, fitted: Fitted, rng: np.random.Generator) -> Samples:
        """Return a draw of each group's reference distribution for each draw of the mean."""
        group, n_groups = groups_of(trial)
        n_draws = fitted.levels.shape[1]
        n_values = len(self.values)
        value_index = np.searchsorted(self.values, trial.y)
        mean_index = np.rint(self._grid_position(fitted.means)).astype(int)
        draws = np.empty((n_draws, n_groups, n_values))
        for index in range(n_groups):
            weight = np.where(group == index, trial.weight, 0.0)
            observed = np.bincount(value_index, weight, n_values) + _PRIOR_ROWS / n_values
            rows_by_mean = np.bincount(mean_index, weight, len(_MEAN_GRID))
            log_reference = self._fit_reference(observed, rows_by_mean)
            # The Bayesian bootstrap (Rubin 1981), to first order.
            resampled = rng.standard_gamma(observed, (n_draws, n_values))
            draws[:, index] = log_reference + np.log(resampled / observed + 1e-12)
        return {_REFERENCE_KEY: draws}

    def predictor(self, samples: Samples) -> ShapePredictor | None:
        """Return what turns means into distributions, or None for draws that have no shape."""
        if _REFERENCE_KEY not in samples:
            return None

        @cache
        def table_of(group: int) -> np.ndarray:
            return self._tilted_table(samples[_REFERENCE_KEY][:, group])

        return lambda mean, x, group: self._distribution(table_of(group), mean)

    def _fit_reference(self, observed: np.ndarray, rows_by_mean: np.ndarray) -> np.ndarray:
        """Return the log reference whose tilts to the rows' means give the observed counts of the values.

        This iterative proportional fitting takes out the variation that the units' means explain.
        """
        log_reference = np.log(observed)
        for _ in range(_FITTING_STEPS):
            expected = rows_by_mean @ self._tilted_table(log_reference[None])[0]
            log_reference += np.log((observed + _DAMPING_ROWS) / (expected + _DAMPING_ROWS))
        return log_reference

    def _distribution(self, table: np.ndarray, mean: np.ndarray) -> Distribution:
        """Interpolate a table at some (draw, unit) means. Linear interpolation keeps the mean exact."""
        position = self._grid_position(mean)
        below = np.minimum(position.astype(np.intp), len(_MEAN_GRID) - 2)
        draw = np.arange(len(mean))[:, None]
        probabilities = table[draw, below]
        probabilities += (position - below)[..., None] * (table[draw, below + 1] - probabilities)
        return Discrete(self.values, np.moveaxis(probabilities, 2, 0))

    def _grid_position(self, mean: np.ndarray) -> np.ndarray:
        """Return fractional indices into the grid of means."""
        scaled = (mean - self.values[0]) / np.ptp(self.values)
        return np.clip(scaled, 0, 1) * (len(_MEAN_GRID) - 1)

    def _tilted_table(self, log_reference: np.ndarray) -> np.ndarray:
        """Return the (draw, mean, value) probabilities of (draw, value) references."""
        scaled_values = (self.values - self.values[0]) / np.ptp(self.values)
        tilted = softmax(log_reference[:, None] + np.outer(_TILTS, scaled_values), axis=2)
        table = np.empty((len(tilted), len(_MEAN_GRID), len(scaled_values)))
        for draw, by_tilt in enumerate(tilted):
            position = np.interp(_MEAN_GRID, by_tilt @ scaled_values, np.arange(len(_TILTS)))
            below = np.minimum(position.astype(int), len(_TILTS) - 2)
            fraction = (position - below)[:, None]
            table[draw] = by_tilt[below] + fraction * (by_tilt[below + 1] - by_tilt[below])
        return table
