"""The noise's size, from the moments of a pilot fit's residuals.

A quasi-likelihood takes a row's variance for ``dispersion * V(mean)``, and weighs it by one over the
dispersion. Each action's dispersion is scaled so that these variances add up to its squared residuals.
The posterior variance of the action's mean outcome is then the sandwich estimate, as in Welch's interval,
whatever the noise's shape and even if the dispersion's pattern over the features is wrong.
"""

from dataclasses import dataclass

import numpy as np

from bayesdecide.core.trial import Trial
from bayesdecide.models.families.base import Family, groups_of
from bayesdecide.models.families.counts import Poisson
from bayesdecide.models.families.quasi import QuasiPoisson
from bayesdecide.models.noise.residuals import Residuals
from bayesdecide.models.noise.stepwise import Stepwise, fit_stepwise
from bayesdecide.models.regression import Regression

MOST_ROWS = 30_000  # for choosing terms; every row counts toward the sizes
_LEAST_RELATIVE = 0.05  # so that no row outweighs more than twenty usual ones
_CAPPED_ROWS = 8  # a pattern must rest on more than a few wild rows
_POOLED_EVENTS = 2.0  # an action with few events borrows this many, of the size seen in all


@dataclass(frozen=True, eq=False)
class Dispersion:
    """A pattern over the features, and a size for each group of rows.

    Attributes
    ----------
    pattern : Stepwise
        The logarithm of the dispersion, relative to the group's mean.
    sizes : (group,) array
    """

    pattern: Stepwise
    sizes: np.ndarray

    @property
    def varies(self) -> bool:
        """Whether the dispersion depends on the features."""
        return len(self.pattern.terms) > 0

    def relative(self, x: np.ndarray, group: np.ndarray | int) -> np.ndarray:
        """Return the pattern as it is used for weights."""
        return _floored(self.pattern.predict(x, group))

    def __call__(self, x: np.ndarray, group: np.ndarray | int) -> np.ndarray:
        """Return the dispersion of encoded units."""
        return self.sizes[group] * self.relative(x, group)


def learn_dispersion(trial: Trial, family: Family, residuals: Residuals) -> Dispersion:
    """Learn the dispersion of a quasi-likelihood family."""
    group, groups = groups_of(trial)
    squares = residuals.values**2

    def totals(values: np.ndarray | float) -> np.ndarray:
        return np.bincount(group, trial.weight * values, groups) + 1e-300

    pooled = totals(squares).sum() / totals(residuals.variance).sum()
    usual = totals(squares) / totals(residuals.variance) + 1e-6 * pooled
    pattern = _pattern(trial, squares / (residuals.variance * usual[group]), residuals.variance)
    relative = _floored(pattern.predict(trial.x, group))
    seen = totals(trial.weight * squares)  # sampling weights enter a sandwich's filling twice
    modelled = totals(relative * residuals.variance)
    if family.additive:
        # Each action is allowed one more rare event than it had, of the size that the tails show.
        event = max(squares @ squares / squares.sum() - 3 * squares.mean(), 0)
        # The sampler draws the noise's overall size. Rows count for less where that is too hopeful.
        sampled = totals(squares / relative) / totals(1 / relative) + 1e-6 * pooled
        sizes = np.maximum((seen + event) / modelled / sampled, totals(1 / relative) / totals(1))
    else:
        sizes = (seen + _POOLED_EVENTS * pooled**2) / (modelled + _POOLED_EVENTS * pooled)
        # An estimated variance calls for Student's interval, which this factor approximates.
        sizes *= 1 + 2.5 / np.maximum(totals(1) - 1, 1)
        if not isinstance(family, QuasiPoisson) or family.is_count:
            sizes = np.maximum(sizes, 1)  # counts that vary less than chance have been lucky
    return Dispersion(pattern, sizes.astype(np.float32).astype(float))


def _pattern(trial: Trial, ratios: np.ndarray, variance: np.ndarray) -> Stepwise:
    """Regress squared residuals, as ratios to their group's usual size, on the features."""
    group, groups = groups_of(trial)
    rows = slice(None, None, 1 + len(group) // MOST_ROWS)
    ratios = ratios[rows]
    # Where V(mean) is tiny, one event would make a huge ratio and say little.
    reliability = np.minimum(variance[rows] / np.median(variance), 1)

    def problem(matrix: np.ndarray, log_fitted: np.ndarray) -> Regression:
        fitted = _floored(log_fitted)
        cap = np.sort(ratios / fitted)[-min(_CAPPED_ROWS, len(ratios))]
        capped = np.minimum(ratios, cap * fitted)
        # A Poisson likelihood keeps the mean of any shape. These weights make it efficient too.
        scatter = np.mean(reliability * (capped / fitted - 1) ** 2)
        weight = reliability / (fitted * max(scatter, 1.0))
        return Regression(Poisson(centre=0.0, spread=1.0, unit=1.0), matrix, capped, weight, {})

    return fit_stepwise(trial.features, trial.x[rows], group[rows], groups, problem)


def _floored(log_relative: np.ndarray) -> np.ndarray:
    return np.maximum(np.exp(log_relative), _LEAST_RELATIVE)
