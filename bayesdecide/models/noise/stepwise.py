"""Small generalised linear regressions on a few simple functions of the features, chosen stepwise.

Each group of rows (an action, or all doses) has its own intercept. A term is a broken line in one
feature, which covers lines, hinges, steps and levels, and it applies to one group or to all.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bayesdecide.data.features import Feature
from bayesdecide.regression.glm import Regression

ALL_GROUPS = -1
_MOST_TERMS = 10
_FEWEST_ROWS = 25  # that a term must set apart
_MOST_LEVELS = 50
_STEP_QUANTILES = np.arange(1, 20) / 20
_SHORTLIST = 6  # a score statistic ranks strong terms poorly, so the best few are fitted
_EVIDENCE = 3.0  # in log-likelihood, beyond the log of the number of candidates
_PRIOR_PRECISION = 0.1  # of a coefficient on the link's scale; it only keeps estimates finite

# Given a matrix and each row's current linear predictor, the regression to fit next.
Problem = Callable[[np.ndarray, np.ndarray], Regression]


@dataclass(frozen=True, eq=False)
class Stepwise:
    """A fitted regression.

    Attributes
    ----------
    terms : (term, 9) array
        The group, the feature's position, three knots, the heights at them, and that if it is missing.
    coefficients : (group + term,) array
    covariance : (group + term, group + term) array
    """

    terms: np.ndarray
    coefficients: np.ndarray
    covariance: np.ndarray

    @classmethod
    def constant(cls, groups: int) -> Stepwise:
        """Return the regression with no terms, and intercepts of zero."""
        return cls(terms=np.empty((0, 9)), coefficients=np.zeros(groups), covariance=np.eye(groups))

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
        return (
            self.coefficients[group] + self._terms_at(x, group) @ self.coefficients[self.groups :]
        )

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Return (draw, coefficient) values from the normal approximation to the posterior."""
        return rng.multivariate_normal(self.coefficients, self.covariance, count, method="cholesky")

    def _terms_at(self, x: np.ndarray, group: np.ndarray) -> np.ndarray:
        values = np.empty((len(x), len(self.terms)))
        for column, term in zip(values.T, self.terms, strict=True):
            column[:] = _broken_line(term[1:], x) * ((term[0] == ALL_GROUPS) | (group == term[0]))
        return values


def fit_stepwise(
    features: Sequence[Feature], x: np.ndarray, group: np.ndarray, groups: int, problem: Problem
) -> Stepwise:
    """Add the best term for as long as that clearly raises the likelihood."""
    shapes = np.reshape(list(_candidates(features, x)), (-1, 8))
    values = np.array([_broken_line(shape, x) for shape in shapes], np.float32).reshape(-1, len(x))
    needed = np.log(max(1, len(shapes)) * (groups + 1)) + _EVIDENCE
    fitted = Stepwise.constant(groups)
    while True:
        for _ in range(3):  # a problem's weights may depend on the fit
            regression = problem(fitted.matrix(x, group), fitted.predict(x, group))
            fitted, height = _maximised(fitted, regression)
        if len(fitted.terms) == _MOST_TERMS or len(shapes) == 0:
            return fitted
        _, gradient, information = regression.evaluate(fitted.predict(x, group))
        statistics = _score_statistics(values, group, groups, gradient, information)
        tried = []
        for index in np.argsort(-statistics, axis=None, kind="stable")[:_SHORTLIST]:
            owner, shape = np.unravel_index(index, statistics.shape)
            if statistics[owner, shape] > needed:
                larger = fitted.with_term(np.append(owner + ALL_GROUPS, shapes[shape]))
                tried.append(
                    _maximised(larger, replace(regression, matrix=larger.matrix(x, group)))
                )
        best, best_height = max(tried, key=lambda pair: pair[1], default=(fitted, height))
        if best_height - height < needed:
            return fitted
        fitted = best


def _maximised(start: Stepwise, regression: Regression) -> tuple[Stepwise, float]:
    """Return the penalised estimate, and its log-likelihood."""
    penalty = np.full(len(start.coefficients), _PRIOR_PRECISION)
    estimate = regression.maximise(penalty, start.coefficients)
    height = regression.evaluate(regression.matrix @ estimate.coefficients)[0]
    return Stepwise(start.terms, estimate.coefficients.round(5), estimate.covariance), height


def _score_statistics(
    values: np.ndarray,
    group: np.ndarray,
    groups: int,
    gradient: np.ndarray,
    information: np.ndarray,
) -> np.ndarray:
    """Return each candidate's statistic for all groups together, and beneath that for each alone."""
    scores, variances = np.zeros((2, groups + 1, len(values)))
    for index in np.unique(group):
        rows = np.flatnonzero(group == index)
        weight = information[rows] + 1e-300
        centred = values[:, rows] - (values[:, rows] @ weight / weight.sum())[:, None]
        scores[index + 1] = centred @ gradient[rows]
        variances[index + 1] = centred**2 @ weight
    scores[0] = scores.sum(axis=0)
    variances[0] = variances.sum(axis=0)
    return scores**2 / (variances + 1)


def _broken_line(shape: np.ndarray, x: np.ndarray) -> np.ndarray:
    values = x[:, int(shape[0])]
    return np.where(np.isnan(values), shape[7], np.interp(values, shape[1:4], shape[4:7]))


def _candidates(features: Sequence[Feature], x: np.ndarray) -> Iterator[list[float]]:
    """Yield the terms that may be chosen, without their groups."""
    for position, feature in enumerate(features):
        present = np.sort(x[~np.isnan(x[:, position]), position])
        if len(present) < _FEWEST_ROWS:
            continue
        if len(x) - len(present) >= _FEWEST_ROWS:
            yield [position, 0, 1, 2, 0, 0, 0, 1]
        if feature.levels:
            levels, counts = np.unique(present, return_counts=True)
            for index in np.argsort(-counts, kind="stable")[:_MOST_LEVELS]:
                if _FEWEST_ROWS <= counts[index] <= len(x) - _FEWEST_ROWS:
                    yield [position, *(levels[index] + [-0.5, 0, 0.5]), 0, 1, 0, 0]
            continue
        # Lines stop short of the extremes, so that no unit's noise is extrapolated.
        low, middle, high = np.quantile(present, [0.005, 0.5, 0.995])
        if low < middle < high:
            ends = np.array([low - middle, high - middle]) / present.clip(low, high).std()
            for left, right in ((1, 1), (-1, 1), (0, 1), (1, 0)):
                yield [position, low, middle, high, left * ends[0], 0, right * ends[1], 0]
        for cut in np.unique(np.quantile(present, _STEP_QUANTILES, method="lower")):
            below = np.searchsorted(present, cut, "right")
            if _FEWEST_ROWS <= below <= len(present) - _FEWEST_ROWS:
                yield [position, cut, (cut + present[below]) / 2, present[below], 0, 0.5, 1, 0]
