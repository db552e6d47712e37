"""Generalised linear regression by maximum likelihood, or with a ridge chosen by cross-validation."""

from dataclasses import dataclass, replace

import numpy as np

from bayesdecide.models.families.base import Likelihood, Values

_RIDGES = 10.0 ** np.arange(2, -4.1, -0.5)  # relative to one column's information
_FLAT = 0.05  # the precision that keeps an intercept finite when its rows never vary


@dataclass(frozen=True, eq=False)
class Regression:
    """Rows to regress. The first `free` columns are intercepts, which no ridge shrinks."""

    likelihood: Likelihood
    matrix: np.ndarray
    y: np.ndarray
    weight: np.ndarray
    extras: Values
    offset: np.ndarray | float = 0.0
    free: int = 1

    def evaluate(self, response: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """Return the log-likelihood, and its slope and curvature in each row's response."""
        values = {self.likelihood.responses[0]: response, **self.extras}
        density, slope = self.likelihood.evaluate(self.y, values)
        (curvature,) = self.likelihood.curvature(self.y, values)
        return self.weight @ density, self.weight * slope, self.weight * curvature

    def maximise(self, penalty: np.ndarray, start: np.ndarray | None = None) -> RegressionFit:
        """Run Newton's method, halving any step that goes downhill."""
        matrix = self.matrix
        coefficients = np.zeros(matrix.shape[1]) if start is None else start
        height, slope, curvature = self.evaluate(self.offset + matrix @ coefficients)
        for _ in range(40):
            information = (matrix.T * curvature) @ matrix + np.diag(penalty)
            covariance = np.linalg.pinv(information, rcond=1e-11, hermitian=True)
            gradient = matrix.T @ slope - penalty * coefficients
            step = covariance @ gradient
            if gradient @ step < 1e-7:
                return RegressionFit(coefficients, covariance, True)
            for _ in range(30):
                moved = coefficients + step
                found = self.evaluate(self.offset + matrix @ moved)
                if found[0] - penalty @ moved**2 / 2 >= height - penalty @ coefficients**2 / 2:
                    break
                step /= 2
            coefficients, (height, slope, curvature) = moved, found
        return RegressionFit(coefficients, covariance, False)

    def maximum_likelihood(self, start: np.ndarray | None = None) -> RegressionFit:
        """Fit with no penalty. Outcomes that a line separates have no maximum."""
        estimate = self.maximise(np.zeros(self.matrix.shape[1]), start)
        bounded = self.likelihood.conjugate or np.diag(estimate.covariance).max() < 1e3
        rows, columns = self.matrix.shape
        covariance = estimate.covariance * rows / max(1, rows - columns)
        return replace(estimate, covariance=covariance, exists=estimate.exists and bounded)

    def ridge(self) -> RegressionFit:
        """Fit with the ridge that predicts best when each row is left out in turn."""
        matrix, shrunk = self.matrix, np.arange(self.matrix.shape[1]) >= self.free
        scale = max(self.evaluate(self.offset + np.zeros(len(matrix)))[2].sum(), 1.0)
        scored: list[tuple[float, RegressionFit]] = []
        for ridge in _RIDGES:
            start = scored[-1][1].coefficients if scored else None
            estimate = self.maximise(np.where(shrunk, ridge * scale, _FLAT), start)
            response = self.offset + matrix @ estimate.coefficients
            _, slope, curvature = self.evaluate(response)
            # One Newton step from the full fit gives each left-out prediction, exactly if normal.
            variance = estimate.variance(matrix)
            left_out = response - variance * slope / np.maximum(1 - variance * curvature, 1e-6)
            scored.append((self.evaluate(left_out)[0], estimate))
        return max(scored, key=lambda pair: pair[0])[1]


@dataclass(frozen=True, eq=False)
class RegressionFit:
    """Coefficients and their covariance."""

    coefficients: np.ndarray
    covariance: np.ndarray
    exists: bool

    def variance(self, matrix: np.ndarray) -> np.ndarray:
        """Return the variance of each row's fitted response."""
        return np.maximum(np.einsum("ij,ij->i", matrix @ self.covariance, matrix), 0)
