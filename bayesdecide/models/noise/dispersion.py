"""The noise's size, from the moments of a pilot fit's residuals.

A quasi-likelihood takes a row's variance for ``dispersion * V(mean)``, and weighs it by one over the
dispersion. Each action's dispersion is scaled so that these variances add up to its squared residuals.
The posterior variance of the action's mean outcome is then the sandwich estimate, as in Welch's interval,
whatever the noise's shape and even if the dispersion's pattern over the features is wrong.
"""

from dataclasses import dataclass, replace

import numpy as np

from bayesdecide.core.trial import Trial
from bayesdecide.models.families.base import Family, groups_of
from bayesdecide.models.families.counts import Poisson
from bayesdecide.models.families.quasi import QuasiPoisson
from bayesdecide.models.noise.outliers import Outliers, winsorise
from bayesdecide.models.noise.residuals import PilotFit, residuals_of
from bayesdecide.models.noise.stepwise import Stepwise, fit_stepwise
from bayesdecide.models.regression import Regression

MOST_ROWS = 30_000  # for choosing terms; every row counts toward the sizes
_STEEP = 4.0  # the ratio of the largest variance to the smallest
_LEAST_RELATIVE = 0.05  # so that no row outweighs more than twenty usual ones
_CAPPED_ROWS = 8  # a pattern must rest on more than a few wild rows
_NORMAL_SCATTER = 2.0  # the variance of a squared standard normal
_POOLED_ROWS = 2.0  # each action borrows this many rows' worth from all


@dataclass(frozen=True, eq=False)
class Dispersion:
    """A pattern over the features, and a size for each group of rows.

    Attributes
    ----------
    pattern : Stepwise
        The logarithm of the dispersion, relative to the group's mean.
    is_steep : bool
        Whether the pattern weighs the rows. A gentle one would cost more precision than it gains.
    sizes : (group,) array
    outliers : Outliers
    """

    pattern: Stepwise
    is_steep: bool
    sizes: np.ndarray
    outliers: Outliers

    def relative(self, x: np.ndarray, group: np.ndarray | int) -> np.ndarray:
        """Return the pattern as it is used for weights."""
        return _relative(self.pattern.predict(x, group), self.is_steep)

    def working_trial(self, trial: Trial, family: Family) -> Trial:
        """Return a trial with the weights and the outcomes that the likelihood sees."""
        group, _ = groups_of(trial)
        relative = self.relative(trial.x, group)
        return replace(
            trial,
            y=self.outliers.working_outcomes(trial, family, relative),
            weight=trial.weight / (self.sizes[group] * relative),
        )


def learn_dispersion(trial: Trial, family: Family, pilot: PilotFit) -> Dispersion:
    """Learn the dispersion of a quasi-likelihood family."""
    group, groups = groups_of(trial)
    residuals = residuals_of(family, trial, pilot.means)
    squares = residuals.values**2

    def totals(values: np.ndarray | float) -> np.ndarray:
        return np.bincount(group, trial.weight * values, groups) + 1e-300

    usual = totals(squares) / totals(residuals.variance) + 1e-12
    pattern = _pattern(trial, squares / (residuals.variance * usual[group]), residuals.variance)
    log_pattern = pattern.predict(trial.x, group)
    is_steep = bool(np.ptp(log_pattern) > np.log(_STEEP))
    relative = _relative(log_pattern, is_steep)
    # Sampling weights enter a sandwich's filling twice.
    observed = totals(trial.weight * squares) + _POOLED_ROWS * squares.mean()
    modelled = totals(relative * residuals.variance) + _POOLED_ROWS * residuals.variance.mean()
    # An action may have been lucky, so each is allowed one more rare event, of the size that the tails show.
    event = np.sqrt(max(squares @ squares / (squares.sum() + 1e-300) - 3 * squares.mean(), 0))
    sizes = (observed + event**2) / (modelled + (0 if family.additive else event)) + 1e-8
    if not family.additive:
        # An estimated variance calls for Student's interval, which this factor approximates.
        sizes *= 1 + 2.5 / (totals(1) + _POOLED_ROWS)
        if not isinstance(family, QuasiPoisson) or family.is_count:
            sizes = np.maximum(sizes, 1)  # counts that vary less than chance have been lucky
    winsorised = winsorise(trial.y, family, pilot.means, sizes[group] * relative)
    outliers = Outliers.of(trial, family, np.where(pilot.explained, trial.y, winsorised), relative)
    if family.additive:
        # The sampler draws the noise's overall size from what it sees, so only the rest is set here.
        working = replace(trial, y=outliers.working_outcomes(trial, family, relative))
        left = residuals_of(family, working, pilot.means).values
        sampled = totals(left**2 / relative) / totals(1 / relative) + 1e-8
        sizes = np.maximum(sizes / sampled, totals(1 / relative) / totals(1))
    return Dispersion(pattern, is_steep, sizes.astype(np.float32).astype(float), outliers)


def _pattern(trial: Trial, ratios: np.ndarray, variance: np.ndarray) -> Stepwise:
    """Regress squared residuals, as ratios to their group's usual size, on the features."""
    group, groups = groups_of(trial)
    rows = slice(None, None, 1 + len(group) // MOST_ROWS)
    x, group, ratios = trial.x[rows], group[rows], ratios[rows]
    members = [np.flatnonzero(group == index) for index in np.unique(group)]
    # Where V(mean) is tiny, one event would make a huge ratio and say little.
    reliability = np.minimum(variance[rows] / np.median(variance), 1)

    def problem(matrix: np.ndarray, log_fitted: np.ndarray) -> Regression:
        fitted = np.exp(log_fitted)
        capped, weight = np.empty((2, len(ratios)))
        for own in members:
            scale = np.maximum(fitted[own], _LEAST_RELATIVE * fitted[own].mean())
            cap = np.sort(ratios[own] / scale)[-min(_CAPPED_ROWS, 1 + len(own) // 20)]
            capped[own] = np.minimum(ratios[own], cap * scale)
            scatter = np.mean(reliability[own] * ((capped[own] - fitted[own]) / scale) ** 2)
            # A Poisson likelihood keeps the mean of any shape. These weights make it efficient too.
            weight[own] = reliability[own] / (scale * max(scatter, _NORMAL_SCATTER))
        return Regression(Poisson(centre=0.0, spread=1.0, unit=1.0), matrix, capped, weight, {})

    pattern = fit_stepwise(trial.features, x, group, groups, problem)
    # Scaled to average one, the pattern leaves each group's size to say how noisy it is overall.
    totals = np.bincount(group, variance[rows] * np.exp(pattern.predict(x, group)), groups)
    means = (totals + 1e-12) / (np.bincount(group, variance[rows], groups) + 1e-12)
    shift = np.pad(np.log(means).round(5), (0, len(pattern.terms)))
    return replace(pattern, coefficients=pattern.coefficients - shift)


def _relative(log_pattern: np.ndarray, is_steep: bool) -> np.ndarray:
    return np.maximum(np.exp(log_pattern * is_steep), _LEAST_RELATIVE)
