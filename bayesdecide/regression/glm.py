"""Generalised linear models, by maximum likelihood or with a ridge chosen by cross-validation.

A row's *response* is its linear predictor, ``offset + matrix @ coefficients``. The fit is Newton's
method, which for these models is iteratively reweighted least squares (Nelder and Wedderburn 1972).
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

type Parameters = Mapping[str, np.ndarray | float]

# Penalties relative to one column's information. The strongest comes first, and starts the next fit.
_RIDGE_PENALTIES = 10.0 ** np.arange(2, -4.1, -0.5)
_INTERCEPT_PRECISION = 0.05  # weak, but keeps an intercept finite when its rows never vary
_MAX_NEWTON_STEPS = 40  # a fit that needs more is taken to have no maximum
_MAX_HALVINGS = 30  # by then a step is a billionth of its first length
_TOLERANCE = 1e-7  # of the squared Newton decrement, which is about twice the log-likelihood left
_SINGULAR = 1e-11  # smaller relative eigenvalues come from columns that repeat others
_SEPARATED_VARIANCE = 1e3  # a coefficient this uncertain is on its way to infinity
_LEVERAGE_MARGIN = 1e-6  # keeps a left-out prediction finite where a row's leverage is one


class GlmFamily(Protocol):
    """What a regression needs from a family that has one response."""

    @property
    def responses(self) -> tuple[str, ...]:
        """The response's name among the parameters, as the only entry."""

    @property
    def conjugate(self) -> bool:
        """Whether the noise is normal, so that the likelihood always has a maximum."""

    def evaluate(self, y: np.ndarray, values: Parameters, /) -> tuple[np.ndarray, ...]:
        """Return each row's log density, and its gradient in the response."""

    def information(self, y: np.ndarray, values: Parameters, /) -> tuple[np.ndarray, ...]:
        """Return each row's information about the response, as the only entry."""


@dataclass(frozen=True, eq=False)
class RegressionFit:
    """Coefficients, their covariance, and whether the maximum that they estimate exists."""

    coefficients: np.ndarray
    covariance: np.ndarray
    exists: bool

    def variance(self, matrix: np.ndarray) -> np.ndarray:
        """Return the variance of each row's fitted response."""
        return np.maximum(np.einsum("ij,ij->i", matrix @ self.covariance, matrix), 0)


@dataclass(frozen=True, eq=False)
class Regression:
    """A generalised linear model with its data.

    Attributes
    ----------
    likelihood : GlmFamily
    matrix : (row, column) array
    y, weight : (row,) array
    extras : mapping
        The family's other parameters by name, which are held fixed.
    offset : (row,) array or float
    n_intercepts : int
        So many leading columns are intercepts, which no ridge shrinks.
    """

    likelihood: GlmFamily
    matrix: np.ndarray
    y: np.ndarray
    weight: np.ndarray
    extras: Parameters
    offset: np.ndarray | float = 0.0
    n_intercepts: int = 1

    def evaluate(self, response: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """Return the log-likelihood, and its gradient and information in each row's response."""
        values = {self.likelihood.responses[0]: response, **self.extras}
        log_density, gradient = self.likelihood.evaluate(self.y, values)
        (information,) = self.likelihood.information(self.y, values)
        return self.weight @ log_density, self.weight * gradient, self.weight * information

    def maximise(self, penalty: np.ndarray, start: np.ndarray | None = None) -> RegressionFit:
        """Run Newton's method, halving any step that goes downhill.

        `penalty` holds each coefficient's precision under a normal prior around zero.
        """
        matrix = self.matrix
        coefficients = np.zeros(matrix.shape[1]) if start is None else start
        log_likelihood, row_gradient, row_information = self.evaluate(self._response(coefficients))
        for _ in range(_MAX_NEWTON_STEPS):
            information = (matrix.T * row_information) @ matrix + np.diag(penalty)
            covariance = np.linalg.pinv(information, rcond=_SINGULAR, hermitian=True)
            gradient = matrix.T @ row_gradient - penalty * coefficients
            step = covariance @ gradient
            if gradient @ step < _TOLERANCE:
                return RegressionFit(coefficients, covariance, exists=True)
            objective = log_likelihood - penalty @ coefficients**2 / 2
            for _ in range(_MAX_HALVINGS):
                moved = coefficients + step
                log_likelihood, row_gradient, row_information = self.evaluate(self._response(moved))
                if log_likelihood - penalty @ moved**2 / 2 >= objective:
                    break
                step /= 2
            coefficients = moved
        return RegressionFit(coefficients, covariance, exists=False)

    def maximum_likelihood(self, start: np.ndarray | None = None) -> RegressionFit:
        """Fit with no penalty. Separated outcomes have no maximum (Albert and Anderson 1984)."""
        n_rows, n_columns = self.matrix.shape
        fit = self.maximise(np.zeros(n_columns), start)
        is_finite = self.likelihood.conjugate or np.diag(fit.covariance).max() < _SEPARATED_VARIANCE
        covariance = fit.covariance * n_rows / max(1, n_rows - n_columns)
        return replace(fit, covariance=covariance, exists=fit.exists and is_finite)

    def ridge(self) -> RegressionFit:
        """Fit with the ridge penalty that predicts best when each row is left out in turn."""
        n_rows, n_columns = self.matrix.shape
        is_shrunk = np.arange(n_columns) >= self.n_intercepts
        _, _, row_information = self.evaluate(self.offset + np.zeros(n_rows))
        column_information = max(row_information.sum(), 1.0)
        fits: list[RegressionFit] = []
        for relative_penalty in _RIDGE_PENALTIES:
            precision = relative_penalty * column_information
            start = fits[-1].coefficients if fits else None
            fits.append(self.maximise(np.where(is_shrunk, precision, _INTERCEPT_PRECISION), start))
        return max(fits, key=self._leave_one_out_log_likelihood)

    def _leave_one_out_log_likelihood(self, fit: RegressionFit) -> float:
        """Leave each row out by one Newton step (Rad and Maleki 2020), which is exact if normal."""
        response = self._response(fit.coefficients)
        _, gradient, information = self.evaluate(response)
        variance = fit.variance(self.matrix)
        leverage = variance * information
        left_out = response - variance * gradient / np.maximum(1 - leverage, _LEVERAGE_MARGIN)
        return self.evaluate(left_out)[0]

    def _response(self, coefficients: np.ndarray) -> np.ndarray:
        return self.offset + self.matrix @ coefficients
