"""The noise's size, from the moments of a pilot fit's residuals.

A quasi-likelihood takes a row's variance for ``dispersion * V(mean)``, and weights the row by one over
the dispersion. Each action's dispersion is scaled so that these variances add up to its squared
residuals. The posterior variance of an average effect is then the sandwich estimate (White 1980; in a
trial, that of Welch's interval), whatever the noise's shape and even if the dispersion's pattern over
the features is wrong.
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

MAX_STEPWISE_ROWS = 30_000  # bounds the time to choose terms; every row counts toward the sizes
_STEEP_RATIO = 4.0  # of the largest variance to the smallest, beyond which weighting by it pays
_MIN_RELATIVE = 0.05  # so that no row outweighs more than twenty usual ones
_POOLED_ROWS = 2.0  # each action borrows this many rows' worth from all

# A pattern must rest on more than a few outliers, so each group's largest squared residuals are capped:
# this many, but at most about one row in so many.
_MAX_CAPPED_ROWS = 8
_ROWS_PER_CAPPED_ROW = 20
# A group whose capped squares average less than this share of the usual says nothing of the pattern.
# A few outliers or the other groups hold nearly all the noise, and the rest is the pilot's error.
_MIN_RETAINED = 0.15
_VARIANCE_OF_NORMAL_SQUARE = 2.0


@dataclass(frozen=True, eq=False)
class Dispersion:
    """A pattern over the features, and a size for each group of rows.

    Attributes
    ----------
    pattern : Stepwise
        The logarithm of the dispersion, relative to the group's mean.
    floors : (group,) array
        The least that the relative dispersion may be when it weights rows.
    is_steep : bool
        Whether the pattern weights the rows. A gentle one would cost more precision than it gains.
    sizes : (group,) array
        The dispersion of a row whose relative dispersion is one.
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
        """Return each unit's dispersion relative to its group's size, as it is used for weights."""
        if not self.is_steep:
            return np.ones(len(x))
        return np.maximum(np.exp(self.pattern.predict(x, group)), self.floors[group])

    def weighted(self, trial: Trial) -> Trial:
        """Return a trial with the weights that the likelihood gives its rows."""
        group, _ = groups_of(trial)
        divisor = self.scales[group] * self.relative(trial.x, group)
        return replace(trial, weight=trial.weight / divisor)

    def unseen_variance(self, trial: Trial) -> np.ndarray:
        """Return `unseen` for each row."""
        group, _ = groups_of(trial)
        return self.unseen[group] * self.relative(trial.x, group)


def learn_dispersion(
    trial: Trial, family: Family, pilot: PilotFit, by_features: bool = True
) -> Dispersion:
    """Learn the dispersion of a quasi-likelihood family, by action and perhaps by features."""
    group, n_groups = groups_of(trial)
    residuals = residuals_of(family, trial, pilot.means)
    pattern = _fit_pattern(trial, residuals) if by_features else Stepwise.constant(n_groups)
    floors = _relative_lower_bounds(trial, family, residuals)
    relative = np.maximum(np.exp(pattern.predict(trial.x, group)), floors[group])
    is_steep = bool(relative.max() > _STEEP_RATIO * relative.min())
    if not is_steep:
        relative = np.ones(len(group))

    # An action's mean counts its rows alike. An adjusted effect, or a slope in the dose, does not.
    sizes = np.maximum(
        _sandwich_sizes(trial, family, residuals, relative, influence=np.ones(len(group))),
        _sandwich_sizes(trial, family, residuals, relative, influence=pilot.influence),
    )

    winsorised = winsorise(trial.y, family, pilot.means, sizes[group] * relative)
    winsorised = np.where(pilot.explained, trial.y, winsorised)
    if family.additive:
        seen_residuals = residuals_of(family, replace(trial, y=winsorised), pilot.means).values
        scales = _group_means(trial, 1 / relative)
        unseen = np.maximum(sizes - _group_means(trial, seen_residuals**2 / relative), 0)
    else:
        scales = sizes
        unseen = np.zeros(n_groups)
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
    group, n_groups = groups_of(trial)

    def group_sums(values: np.ndarray) -> np.ndarray:
        return np.bincount(group, values, n_groups)

    squares = residuals.values**2
    share = trial.weight * influence / _group_means(trial, influence)[group]
    # Sampling weights enter the middle of a sandwich twice.
    observed = group_sums(share * trial.weight * squares)
    modelled = group_sums(share * relative * residuals.variance)

    # Each group also gets one rare event that it may have missed, and a few rows like everyone's.
    n_rows = np.bincount(group, minlength=n_groups)
    event = _missed_events(squares, n_rows)
    event_share = group_sums(share**2) / (group_sums(share) + 1e-300)
    observed += _POOLED_ROWS * squares.mean() + event_share * event**2
    modelled += _POOLED_ROWS * residuals.variance.mean()
    if family.additive:
        return observed / modelled + 1e-8

    # Under a link the event would have raised the mean too. No sampler draws these sizes, so they
    # also take the factor by which Student's 95% interval is wider than the normal one.
    student_factor = (stdtrit(n_rows + _POOLED_ROWS, 0.975) / ndtri(0.975)) ** 2
    sizes = student_factor * observed / (modelled + event_share * event) + 1e-8
    if isinstance(family, QuasiPoisson) and not family.is_count:
        return sizes
    return np.maximum(sizes, 1)  # counts that vary less than independent events have been lucky


def _group_means(trial: Trial, values: np.ndarray) -> np.ndarray:
    """Return each group's weighted mean, which is one if it has no rows."""
    group, n_groups = groups_of(trial)
    totals = np.bincount(group, trial.weight * values, n_groups)
    return (totals + 1e-300) / (np.bincount(group, trial.weight, n_groups) + 1e-300)


def _missed_events(squares: np.ndarray, group_rows: np.ndarray) -> np.ndarray:
    """Return the size of a rare event that each group may have been too lucky to show.

    That is the residual which a group of its size meets about once. Where events are rarer still, it is
    a typical one of them. What normal noise would reach anyway does not count.
    """
    effective_events = squares.sum() ** 2 / (squares @ squares + 1e-300)
    rank = np.minimum(len(squares) / np.maximum(group_rows, 1), effective_events / 2)
    reached = np.sort(squares)[-np.maximum(rank.astype(int), 1)]
    if_normal = 2 * np.log(len(squares) / np.maximum(rank, 1)) * squares.mean()
    return np.sqrt(np.maximum(reached - if_normal, 0))


def _fit_pattern(trial: Trial, residuals: Residuals) -> Stepwise:
    """Regress squared residuals, as ratios to their group's usual size, on the features."""
    ratios = _squared_ratios(trial, residuals)
    rows, multiplicity = _informative_rows(ratios)
    group, n_groups = groups_of(trial)
    group = group[rows]
    x = trial.x[rows]
    ratios = ratios[rows]
    variance = residuals.variance[rows]
    rows_by_group = [np.flatnonzero(group == index) for index in np.unique(group)]
    # Where V(mean) is tiny, one event would make a huge ratio and say little.
    reliability = multiplicity * np.minimum(variance / np.median(residuals.variance), 1)

    def build_regression(matrix: np.ndarray, log_fitted: np.ndarray) -> Regression:
        fitted = np.exp(log_fitted)
        capped, weight = np.empty((2, len(ratios)))
        for members in rows_by_group:
            capped[members], weight[members] = _capped_and_weighted(
                ratios[members], fitted[members], reliability[members], multiplicity[members]
            )
        return Regression(Poisson(centre=0.0, spread=1.0, unit=1.0), matrix, capped, weight, {})

    pattern = fit_stepwise(trial.features, x, group, n_groups, build_regression=build_regression)

    # Scaled to average one, the pattern leaves each group's size to say how noisy it is overall.
    exposure = multiplicity * variance
    totals = np.bincount(group, exposure * np.exp(pattern.predict(x, group)), n_groups)
    means = (totals + 1e-12) / (np.bincount(group, exposure, n_groups) + 1e-12)
    coefficients = pattern.coefficients.copy()
    coefficients[:n_groups] -= np.log(means).round(5)
    return replace(pattern, coefficients=coefficients)


def _squared_ratios(trial: Trial, residuals: Residuals) -> np.ndarray:
    """Return each squared residual over what its group's usual dispersion predicts."""
    group, _ = groups_of(trial)
    squares = residuals.values**2
    pooled = squares.sum() / residuals.variance.sum() + 1e-12
    usual = np.maximum(_usual_dispersions(trial, residuals), _MIN_RELATIVE * pooled)
    return squares / (residuals.variance * usual[group])


def _usual_dispersions(trial: Trial, residuals: Residuals) -> np.ndarray:
    return _group_means(trial, residuals.values**2) / _group_means(trial, residuals.variance)


def _capped_and_weighted(
    ratios: np.ndarray, fitted: np.ndarray, reliability: np.ndarray, multiplicity: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return one group's ratios with the largest capped, and their weights in a Poisson regression.

    A Poisson likelihood keeps the mean of any shape. These weights make it efficient too.
    """
    scale = np.maximum(fitted, _MIN_RELATIVE * fitted.mean())
    n_capped = min(_MAX_CAPPED_ROWS, 1 + len(ratios) // _ROWS_PER_CAPPED_ROW)
    cap = np.sort(ratios / scale)[-n_capped]
    capped = np.minimum(ratios, cap * scale)
    deviations = (capped - fitted) / scale
    variance = reliability @ deviations**2 / multiplicity.sum()
    if np.average(capped, weights=multiplicity) > _MIN_RETAINED:
        return capped, reliability / (scale * max(variance, _VARIANCE_OF_NORMAL_SQUARE))
    return capped, np.zeros(len(ratios))


def _informative_rows(ratios: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return all the largest ratios' rows and a sample of the rest, with how many rows each stands for.

    Where events are rare they hold all the information, and a plain sample would lose most of them.
    """
    stride = 1 + len(ratios) // MAX_STEPWISE_ROWS
    large_share = MAX_STEPWISE_ROWS / (4 * len(ratios))  # a quarter as many again as the sample
    is_large = ratios > np.quantile(ratios, max(1 - large_share, 0))
    rows = np.flatnonzero(is_large | (np.arange(len(ratios)) % stride == 0))
    return rows, np.where(is_large[rows], 1.0, stride)


def _relative_lower_bounds(trial: Trial, family: Family, residuals: Residuals) -> np.ndarray:
    """Return each group's least relative dispersion.

    Where most outcomes are zero, a region that saw few events looks quiet. But its dispersion is about
    the size of an event, however rare they are.
    """
    _, n_groups = groups_of(trial)
    if not isinstance(family, QuasiPoisson):
        return np.full(n_groups, _MIN_RELATIVE)
    typical_event = np.median(trial.y[trial.y > 0]) / family.unit
    from_events = typical_event * np.mean(trial.y == 0)
    usual = _usual_dispersions(trial, residuals)
    return coarse(np.clip(from_events / (usual + 1e-300), _MIN_RELATIVE, 1))
