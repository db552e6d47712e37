"""Small generalised linear regressions on a few simple functions of the features, by forward selection.

Each group of rows (an action, or all doses) has an intercept. A term is a piecewise linear *curve* in
one feature, which covers lines, hinges, steps and levels, and it applies to one group or to all.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bayesdecide.data.features import Feature
from bayesdecide.regression.glm import Regression

# A term is a row of numbers: its group, and then its curve. These are the positions within a curve.
_FEATURE = 0
_KNOTS = slice(1, 4)
_HEIGHTS = slice(4, 7)
_IF_MISSING = 7
_CURVE_LENGTH = 8
_ALL_GROUPS = -1

# More terms and more candidates would follow the data more closely, at a cost in time.
_MAX_TERMS = 10
_MAX_LEVELS = 50  # the commonest of a category
_STEP_QUANTILES = np.arange(1, 20) / 20
_LINE_QUANTILES = [
    0.005,
    0.5,
    0.995,
]  # short of the extremes, so that no unit's noise is extrapolated
_MIN_ROWS = 25  # that a term must set apart

_SHORTLIST = 6  # Rao's test statistic ranks strong terms poorly, so the best few are fitted
_MIN_GAIN = 3.0  # in log-likelihood, beyond the log of the number of candidates
_PRIOR_PRECISION = 0.1  # of a coefficient on the link's scale; it only keeps estimates finite
_REWEIGHTINGS = 3  # a regression's weights may depend on its fit, so each fit is repeated

# Given a matrix and each row's current linear predictor, the regression to fit next.
type RegressionBuilder = Callable[[np.ndarray, np.ndarray], Regression]


@dataclass(frozen=True, eq=False)
class Stepwise:
    """A fitted regression.

    Attributes
    ----------
    terms : (term, 9) array
        The group or -1 for all, the feature's position, three knots, the heights at them, and the
        height where the feature is missing.
    coefficients : (group + term,) array
    covariance : (group + term, group + term) array
    """

    terms: np.ndarray
    coefficients: np.ndarray
    covariance: np.ndarray

    @classmethod
    def constant(cls, groups: int) -> Stepwise:
        """Return the regression with no terms, and intercepts of zero."""
        return cls(
            terms=np.empty((0, 1 + _CURVE_LENGTH)),
            coefficients=np.zeros(groups),
            covariance=np.eye(groups),
        )

    @property
    def groups(self) -> int:
        """The number of intercepts."""
        return len(self.coefficients) - len(self.terms)

    def with_term(self, term: np.ndarray) -> Stepwise:
        """Return the regression with one more term, whose coefficient is zero until it is fitted."""
        terms = np.vstack([self.terms, term])
        return replace(self, terms=terms, coefficients=np.append(self.coefficients, 0.0))

    def matrix(self, x: np.ndarray, group: np.ndarray | int) -> np.ndarray:
        """Return the (unit, coefficient) columns of encoded units in their groups, or all in one."""
        group = np.broadcast_to(group, len(x))
        return np.hstack([group[:, None] == np.arange(self.groups), self._terms_at(x, group)])

    def predict(self, x: np.ndarray, group: np.ndarray | int) -> np.ndarray:
        """Return the linear predictor."""
        group = np.broadcast_to(group, len(x))
        intercept = self.coefficients[group]
        return intercept + self._terms_at(x, group) @ self.coefficients[self.groups :]

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Return (draw, coefficient) values from the normal approximation to the posterior."""
        return rng.multivariate_normal(self.coefficients, self.covariance, count, method="cholesky")

    def _terms_at(self, x: np.ndarray, group: np.ndarray) -> np.ndarray:
        values = np.empty((len(x), len(self.terms)))
        for index, term in enumerate(self.terms):
            applies = (term[0] == _ALL_GROUPS) | (group == term[0])
            values[:, index] = np.where(applies, _curve_at(term[1:], x), 0.0)
        return values


def fit_stepwise(
    features: Sequence[Feature],
    x: np.ndarray,
    group: np.ndarray,
    n_groups: int,
    build_regression: RegressionBuilder,
) -> Stepwise:
    """Add the best term for as long as that clearly raises the likelihood."""
    curves = np.reshape(list(_candidate_curves(features, x)), (-1, _CURVE_LENGTH))
    values = np.array([_curve_at(curve, x) for curve in curves], np.float32).reshape(-1, len(x))
    n_candidates = max(1, len(curves)) * (n_groups + 1)
    threshold = np.log(n_candidates) + _MIN_GAIN
    fitted = Stepwise.constant(n_groups)
    while True:
        for _ in range(_REWEIGHTINGS):
            regression = build_regression(fitted.matrix(x, group), fitted.predict(x, group))
            fitted, log_likelihood = _maximised(fitted, regression)
        if len(fitted.terms) == _MAX_TERMS or len(curves) == 0:
            return fitted

        _, gradient, information = regression.evaluate(fitted.predict(x, group))
        statistics = _rao_statistics(
            values, group, n_groups, gradient=gradient, information=information
        )
        extensions = []
        for term in _shortlist(curves, statistics, threshold):
            extended = fitted.with_term(term)
            extended_regression = replace(regression, matrix=extended.matrix(x, group))
            extensions.append(_maximised(extended, extended_regression))
        if not extensions:
            return fitted
        best, best_log_likelihood = max(extensions, key=lambda extension: extension[1])
        if best_log_likelihood - log_likelihood < threshold:
            return fitted
        fitted = best


def _shortlist(
    curves: np.ndarray, statistics: np.ndarray, threshold: float
) -> Iterator[np.ndarray]:
    """Yield the few terms with the largest statistics, if those pass the threshold."""
    for flat_index in np.argsort(-statistics, axis=None, kind="stable")[:_SHORTLIST]:
        row, curve = np.unravel_index(flat_index, statistics.shape)
        if statistics[row, curve] > threshold:
            group = _ALL_GROUPS if row == 0 else row - 1
            yield np.append(group, curves[curve])


def _maximised(start: Stepwise, regression: Regression) -> tuple[Stepwise, float]:
    """Return the penalised estimate, and its log-likelihood."""
    penalty = np.full(len(start.coefficients), _PRIOR_PRECISION)
    estimate = regression.maximise(penalty, start.coefficients)
    log_likelihood = regression.evaluate(regression.matrix @ estimate.coefficients)[0]
    fitted = Stepwise(
        terms=start.terms,
        coefficients=estimate.coefficients.round(
            5
        ),  # so that a change of units gives the same chains
        covariance=estimate.covariance,
    )
    return fitted, log_likelihood


def _rao_statistics(
    values: np.ndarray,
    group: np.ndarray,
    n_groups: int,
    gradient: np.ndarray,
    information: np.ndarray,
) -> np.ndarray:
    """Return Rao's (1948) statistic for adding each curve: to all groups in row 0, then to each alone."""
    gradients, variances = np.zeros((2, n_groups + 1, len(values)))
    for index in np.unique(group):
        rows = np.flatnonzero(group == index)
        weight = information[rows] + 1e-300
        centred = values[:, rows] - (values[:, rows] @ weight / weight.sum())[:, None]
        gradients[index + 1] = centred @ gradient[rows]
        variances[index + 1] = centred**2 @ weight
    gradients[0] = gradients.sum(axis=0)
    variances[0] = variances.sum(axis=0)
    return gradients**2 / (variances + 1)


def _curve(
    feature: int, knots: Sequence[float], heights: Sequence[float], if_missing: float = 0
) -> list[float]:
    return [feature, *knots, *heights, if_missing]


def _curve_at(curve: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Evaluate a curve for encoded units. It is flat beyond its outer knots."""
    values = x[:, int(curve[_FEATURE])]
    heights = np.interp(values, curve[_KNOTS], curve[_HEIGHTS])
    return np.where(np.isnan(values), curve[_IF_MISSING], heights)


def _candidate_curves(features: Sequence[Feature], x: np.ndarray) -> Iterator[list[float]]:
    for position, feature in enumerate(features):
        present = np.sort(x[~np.isnan(x[:, position]), position])
        if len(present) < _MIN_ROWS:
            continue
        if len(x) - len(present) >= _MIN_ROWS:
            yield _curve(position, knots=(0, 1, 2), heights=(0, 0, 0), if_missing=1)
        if feature.levels:
            yield from _level_indicators(position, present, n_rows=len(x))
        else:
            yield from _lines(position, present)
            yield from _steps(position, present)


def _level_indicators(feature: int, present: np.ndarray, n_rows: int) -> Iterator[list[float]]:
    levels, counts = np.unique(present, return_counts=True)
    for index in np.argsort(-counts, kind="stable")[:_MAX_LEVELS]:
        if _MIN_ROWS <= counts[index] <= n_rows - _MIN_ROWS:
            level = levels[index]
            yield _curve(feature, knots=(level - 0.5, level, level + 0.5), heights=(0, 1, 0))


def _lines(feature: int, present: np.ndarray) -> Iterator[list[float]]:
    """Yield a line, a V and two hinges, which bend at the median, with slopes per standard deviation."""
    low, median, high = np.quantile(present, _LINE_QUANTILES)
    if not low < median < high:
        return
    sd = present.clip(low, high).std()
    low_height = (low - median) / sd
    high_height = (high - median) / sd
    for left_slope, right_slope in ((1, 1), (-1, 1), (0, 1), (1, 0)):
        heights = (left_slope * low_height, 0, right_slope * high_height)
        yield _curve(feature, knots=(low, median, high), heights=heights)


def _steps(feature: int, present: np.ndarray) -> Iterator[list[float]]:
    """Yield steps that rise between one of the sorted values and the next."""
    for cut in np.unique(np.quantile(present, _STEP_QUANTILES, method="lower")):
        n_below = np.searchsorted(present, cut, "right")
        if _MIN_ROWS <= n_below <= len(present) - _MIN_ROWS:
            above = present[n_below]
            yield _curve(feature, knots=(cut, (cut + above) / 2, above), heights=(0, 0.5, 1))
