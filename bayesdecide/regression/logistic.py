"""Logistic regression with a fixed normal prior on every coefficient but the intercept.

Unlike `glm.Regression`, this takes several classes or a sparse matrix, and forms no dense covariance.
"""

from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

if TYPE_CHECKING:
    from sklearn.linear_model import LogisticRegression

_TOLERANCE = 1e-7  # tighter than scikit-learn's default, as rare levels barely move the gradient


def logistic_model(prior_variance: float, **solver_options: str | float) -> "LogisticRegression":
    """Return an unfitted model whose coefficients have this prior variance, in log odds."""
    from sklearn.linear_model import LogisticRegression

    return LogisticRegression(alpha=1 / prior_variance, **solver_options)


def logistic_coefficients(
    matrix: sparse.csr_array, happened: np.ndarray, weight: np.ndarray, prior_variance: float
) -> np.ndarray:
    """Regress an event that varies on a matrix whose first column is the constant."""
    model = logistic_model(prior_variance, solver="newton-cg", tol=_TOLERANCE)
    model.fit(matrix, happened, sample_weight=weight)
    coefficients = model.coef_[0].copy()
    coefficients[0] += model.intercept_[0]
    return coefficients
