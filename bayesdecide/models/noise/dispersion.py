"""The noise's size, from the moments of a pilot fit's residuals.

A quasi-likelihood takes a row's variance for ``dispersion * V(mean)``, and weighs it by one over the
dispersion. Each action's dispersion is scaled so that these variances add up to its squared residuals.
The posterior variance of an average effect is then the sandwich estimate (in a trial, that of Welch's
interval), whatever the noise's shape and even if the dispersion's pattern over the features is wrong.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri, stdtrit

from bayesdecide.data.trial import Trial
from bayesdecide.models.families.base import Family, groups_of
from bayesdecide.models.families.counts import Poisson
from bayesdecide.models.families.quasi import QuasiPoisson
from bayesdecide.models.noise.outliers import Outliers, winsorise
from bayesdecide.models.noise.residuals import PilotFit, Residuals, coarse, residuals_of
from bayesdecide.models.noise.stepwise import Stepwise, fit_stepwise
from bayesdecide.regression.glm import Regression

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
    floors : (group,) array
        The least that the pattern may be when it weighs rows.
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
    floors: np.ndarray
    is_steep: bool
    sizes: np.ndarray
    scales: np.ndarray
    unseen: np.ndarray
    outliers: Outliers

    def relative(self, x: np.ndarray, group: np.ndarray | int) -> np.ndarray:
        """Return the pattern as it is used for weights."""
        if not self.is_steep:
            return np.ones(len(x))
        return np.maximum(np.exp(self.pattern.predict(x, group)), self.floors[group])

    def weighted(self, trial: Trial) -> Trial:
        """Return a trial with the weights that the likelihood gives its rows."""
        group, _ = groups_of(trial)
        return replace(
            trial, weight=trial.weight / (self.scales[group] * self.relative(trial.x, group))
        )

    def unseen_variance(self, trial: Trial) -> np.ndarray:
        """Return `unseen` for each row."""
        group, _ = groups_of(trial)
        return self.unseen[group] * self.relative(trial.x, group)


def learn_dispersion(
    trial: Trial, family: Family, pilot: PilotFit, by_features: bool = True
) -> Dispersion:
    """Learn the dispersion of a quasi-likelihood family, by action and perhaps by features."""
    group, groups = groups_of(trial)
    residuals = residuals_of(family, trial, pilot.means)
    pattern = _pattern(trial, residuals) if by_features else Stepwise.constant(groups)
    floors = _floors(trial, family, residuals)
    relative = np.maximum(np.exp(pattern.predict(trial.x, group)), floors[group])
    is_steep = bool(relative.max() > _STEEP * relative.min())
    if not is_steep:
        relative = np.ones(len(group))
    # An action's own mean counts its rows alike. An adjusted effect, or a slope in the dose, does not.
    sizes = np.maximum(
        _sandwich_sizes(trial, family, residuals, relative, influence=np.ones(len(group))),
        _sandwich_sizes(trial, family, residuals, relative, influence=pilot.influence),
    )
    winsorised = winsorise(trial.y, family, pilot.means, sizes[group] * relative)
    winsorised = np.where(pilot.explained, trial.y, winsorised)
    scales = sizes
    unseen = np.zeros(groups)
    if family.additive:
        visible = residuals_of(family, replace(trial, y=winsorised), pilot.means).values
        scales = _group_means(trial, 1 / relative)
        unseen = np.maximum(sizes - _group_means(trial, visible**2 / relative), 0)
    return Dispersion(
        pattern=pattern,
        floors=floors,
        is_steep=is_steep,
        sizes=coarse(sizes),
        scales=coarse(scales),
        unseen=coarse(unseen),
        outliers=Outliers.of(trial, winsorised),
    )


def _sandwich_sizes(
    trial: Trial, family: Family, residuals: Residuals, relative: np.ndarray, influence: np.ndarray
) -> np.ndarray:
    """Return the sizes that give the right variance to a sum over rows with these squared influences."""
    group, groups = groups_of(trial)
    squares = residuals.values**2
    share = trial.weight * influence / _group_means(trial, influence)[group]
    # Sampling weights enter a sandwich's filling twice.
    observed = np.bincount(group, share * trial.weight * squares, groups)
    modelled = np.bincount(group, share * relative * residuals.variance, groups)
    rows = np.bincount(group, minlength=groups)
    event = _missed_events(squares, rows)
    event_share = np.bincount(group, share**2, groups) / (
        np.bincount(group, share, groups) + 1e-300
    )
    observed += _POOLED_ROWS * squares.mean() + event_share * event**2
    modelled += _POOLED_ROWS * residuals.variance.mean()
    if family.additive:
        return observed / modelled + 1e-8
    # Under a link the event would have raised the mean too. No sampler draws these sizes, so they
    # also take the factor by which Student's interval is wider than the normal one.
    student = (stdtrit(rows + _POOLED_ROWS, 0.975) / ndtri(0.975)) ** 2
    sizes = student * observed / (modelled + event_share * event) + 1e-8
    is_amount = isinstance(family, QuasiPoisson) and not family.is_count
    return sizes if is_amount else np.maximum(sizes, 1)  # counts that vary less have been lucky


def _group_means(trial: Trial, values: np.ndarray) -> np.ndarray:
    group, groups = groups_of(trial)
    totals = np.bincount(group, trial.weight * values, groups)
    return (totals + 1e-300) / (np.bincount(group, trial.weight, groups) + 1e-300)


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


def _pattern(trial: Trial, residuals: Residuals) -> Stepwise:
    """Regress squared residuals, as ratios to their group's usual size, on the features."""
    group, groups = groups_of(trial)
    squares, variance = residuals.values**2, residuals.variance
    pooled = squares.sum() / variance.sum() + 1e-12
    usual = _group_means(trial, squares) / _group_means(trial, variance)
    ratios = squares / (variance * np.maximum(usual, _LEAST_RELATIVE * pooled)[group])
    rows, stands_for = _informative_rows(ratios)
    x, group, ratios = trial.x[rows], group[rows], ratios[rows]
    members = [np.flatnonzero(group == index) for index in np.unique(group)]
    # Where V(mean) is tiny, one event would make a huge ratio and say little.
    reliability = stands_for * np.minimum(variance[rows] / np.median(variance), 1)

    def problem(matrix: np.ndarray, log_fitted: np.ndarray) -> Regression:
        fitted = np.exp(log_fitted)
        capped, weight = np.empty((2, len(ratios)))
        for member in members:
            scale = np.maximum(fitted[member], _LEAST_RELATIVE * fitted[member].mean())
            cap = np.sort(ratios[member] / scale)[-min(_CAPPED_ROWS, 1 + len(member) // 20)]
            capped[member] = np.minimum(ratios[member], cap * scale)
            deviations = (capped[member] - fitted[member]) / scale
            scatter = reliability[member] @ deviations**2 / stands_for[member].sum()
            # A Poisson likelihood keeps the mean of any shape. These weights make it efficient too.
            weight[member] = reliability[member] / (scale * max(scatter, _NORMAL_SCATTER))
            # If a few wild rows or the other groups hold nearly all the noise, the rest is the pilot's error.
            weight[member] *= (
                np.average(capped[member], weights=stands_for[member]) > _LEAST_RETAINED
            )
        return Regression(Poisson(centre=0.0, spread=1.0, unit=1.0), matrix, capped, weight, {})

    pattern = fit_stepwise(trial.features, x, group, groups, problem)
    # Scaled to average one, the pattern leaves each group's size to say how noisy it is overall.
    exposure = stands_for * variance[rows]
    totals = np.bincount(group, exposure * np.exp(pattern.predict(x, group)), groups)
    means = (totals + 1e-12) / (np.bincount(group, exposure, groups) + 1e-12)
    shift = np.pad(np.log(means).round(5), (0, len(pattern.terms)))
    return replace(pattern, coefficients=pattern.coefficients - shift)


def _informative_rows(ratios: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return all the largest ratios and a sample of the rest, with how many rows each stands for.

    Where events are rare they hold all the information, and a plain sample would lose most of them.
    """
    stride = 1 + len(ratios) // MOST_ROWS
    is_large = ratios > np.quantile(ratios, max(1 - MOST_ROWS / (4 * len(ratios)), 0))
    rows = np.flatnonzero(is_large | (np.arange(len(ratios)) % stride == 0))
    return rows, np.where(is_large[rows], 1.0, stride)


def _floors(trial: Trial, family: Family, residuals: Residuals) -> np.ndarray:
    """Return each group's least relative dispersion.

    Where most outcomes are zero, a region that saw few events looks quiet. But its dispersion is about
    the size of an event, however rare they are.
    """
    least = np.full(groups_of(trial)[1], _LEAST_RELATIVE)
    if not isinstance(family, QuasiPoisson):
        return least
    event = np.median(trial.y[trial.y > 0]) / family.unit * np.mean(trial.y == 0)
    usual = _group_means(trial, residuals.values**2) / _group_means(trial, residuals.variance)
    return coarse(np.clip(event / (usual + 1e-300), least, 1))
