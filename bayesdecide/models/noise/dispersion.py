"""The noise's size, from the moments of a pilot fit's residuals.

A quasi-likelihood takes a row's variance for ``dispersion * V(mean)``, and weighs it by one over the
dispersion. Each action's dispersion is scaled so that these variances add up to its squared residuals.
The posterior variance of the action's mean outcome is then the sandwich estimate, as in Welch's interval,
whatever the noise's shape and even if the dispersion's pattern over the features is wrong.
"""

from dataclasses import dataclass, replace

import numpy as np

from bayesdecide.core.trial import Trial
from bayesdecide.models.families.base import Family, Part, groups_of, parts_of
from bayesdecide.models.families.counts import Poisson
from bayesdecide.models.families.quasi import QuasiPoisson
from bayesdecide.models.noise.outliers import Outliers, winsorise
from bayesdecide.models.noise.residuals import PilotFit, coarse, residuals_of
from bayesdecide.models.noise.stepwise import Stepwise, fit_stepwise
from bayesdecide.models.regression import Regression

MOST_ROWS = 30_000  # for choosing terms; every row counts toward the sizes
_STEEP = 4.0  # the ratio of the largest variance to the smallest
_LEAST_RELATIVE = 0.05  # so that no row outweighs more than twenty usual ones
_CAPPED_ROWS = 8  # a pattern must rest on more than a few wild rows
_LEAST_RETAINED = 0.15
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
    scales : (group,) array
        What the likelihood divides the rows' weights by. That is the size, except under the quasi-normal
        family, whose sampler draws the size and needs weights that average one.
    unseen : (group,) array
        The variance that such a sampler must add to what it sees, for winsorised rows and rare events.
    outliers : Outliers
    """

    pattern: Stepwise
    is_steep: bool
    sizes: np.ndarray
    scales: np.ndarray
    unseen: np.ndarray
    outliers: Outliers

    def relative(self, x: np.ndarray, group: np.ndarray | int) -> np.ndarray:
        """Return the pattern as it is used for weights."""
        return _relative(self.pattern.predict(x, group), self.is_steep)

    def parts(self, trial: Trial, family: Family) -> list[Part]:
        """Return the likelihood, with the weights and the outcomes that it sees."""
        group, _ = groups_of(trial)
        relative = self.relative(trial.x, group)
        y = self.outliers.working_outcomes(trial, family, relative)
        weight = trial.weight / (self.scales[group] * relative)
        (part,) = parts_of(family, replace(trial, y=y, weight=weight))
        unseen = {"unseen_variance": self.unseen[group] * relative} if family.additive else {}
        return [replace(part, known={**part.known, **unseen})]


def learn_dispersion(
    trial: Trial, family: Family, pilot: PilotFit, by_features: bool = True
) -> Dispersion:
    """Learn the dispersion of a quasi-likelihood family, by action and perhaps by features."""
    group, groups = groups_of(trial)
    residuals, variance = residuals_of(family, trial, pilot.means)
    squares = residuals**2

    def totals(values: np.ndarray | float) -> np.ndarray:
        return np.bincount(group, trial.weight * values, groups) + 1e-300

    pattern = Stepwise.constant(groups)
    if by_features:
        pooled = squares.sum() / variance.sum() + 1e-12
        usual = np.maximum(totals(squares) / totals(variance), _LEAST_RELATIVE * pooled)
        pattern = _pattern(trial, squares / (variance * usual[group]), variance)
    log_pattern = pattern.predict(trial.x, group)
    is_steep = bool(np.ptp(log_pattern) > np.log(_STEEP))
    relative = _relative(log_pattern, is_steep)
    # Sampling weights enter a sandwich's filling twice.
    observed = totals(trial.weight * squares) + _POOLED_ROWS * squares.mean()
    modelled = totals(relative * variance) + _POOLED_ROWS * variance.mean()
    event = _missed_events(squares, np.bincount(group, minlength=groups))
    sizes = (observed + event**2) / (modelled + (0 if family.additive else event)) + 1e-8
    if not family.additive:
        # An estimated variance calls for Student's interval, which this factor approximates.
        sizes *= 1 + 2.5 / (totals(1) + _POOLED_ROWS)
        if not isinstance(family, QuasiPoisson) or family.is_count:
            sizes = np.maximum(sizes, 1)  # counts that vary less than chance have been lucky
    winsorised = winsorise(trial.y, family, pilot.means, sizes[group] * relative)
    outliers = Outliers.of(trial, family, np.where(pilot.explained, trial.y, winsorised), relative)
    scales = sizes
    unseen = np.zeros(groups)
    if family.additive:
        working = replace(trial, y=outliers.working_outcomes(trial, family, relative))
        visible = residuals_of(family, working, pilot.means).values
        scales = totals(1 / relative) / totals(1)
        unseen = np.maximum(sizes - totals(visible**2 / relative) / totals(1), 0)
    return Dispersion(
        pattern=pattern,
        is_steep=is_steep,
        sizes=coarse(sizes),
        scales=coarse(scales),
        unseen=coarse(unseen),
        outliers=outliers,
    )


def _missed_events(squares: np.ndarray, group_rows: np.ndarray) -> np.ndarray:
    """Return the size of a rare event that each group may have been too lucky to show.

    That is the residual which a group of its size meets about once. Where events are rarer still, it is
    a typical one of them. What normal noise would reach anyway does not count.
    """
    effective_events = squares.sum() ** 2 / (squares @ squares + 1e-300)
    rank = np.minimum(len(squares) / np.maximum(group_rows, 1), effective_events / 2)
    reached = np.sort(squares)[-np.maximum(rank.astype(int), 1)]
    by_chance = 2 * np.log(len(squares) / np.maximum(rank, 1)) * squares.mean()
    return np.sqrt(np.maximum(reached - by_chance, 0))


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
            # If a few wild rows or the other groups hold nearly all the noise, the rest is the pilot's error.
            weight[own] *= capped[own].mean() > _LEAST_RETAINED
        return Regression(Poisson(centre=0.0, spread=1.0, unit=1.0), matrix, capped, weight, {})

    pattern = fit_stepwise(trial.features, x, group, groups, problem)
    # Scaled to average one, the pattern leaves each group's size to say how noisy it is overall.
    totals = np.bincount(group, variance[rows] * np.exp(pattern.predict(x, group)), groups)
    means = (totals + 1e-12) / (np.bincount(group, variance[rows], groups) + 1e-12)
    shift = np.pad(np.log(means).round(5), (0, len(pattern.terms)))
    return replace(pattern, coefficients=pattern.coefficients - shift)


def _relative(log_pattern: np.ndarray, is_steep: bool) -> np.ndarray:
    return np.maximum(np.exp(log_pattern * is_steep), _LEAST_RELATIVE)
