"""Ridge regression by least squares (Hoerl and Kennard 1970).

One eigendecomposition gives the fit under every penalty, so this is quick enough to repeat for each
fold and action. Unlike `glm.Regression.ridge`, it shrinks every column, the intercept too.
"""

from collections.abc import Sequence

import numpy as np

_PENALTIES = np.logspace(-2, 7, 19)  # in rows: from next to no shrinkage to nearly total
_COST_PER_DF = 1.2  # above one, since plain generalised cross-validation tends to shrink too little


def ridge(problems: Sequence[tuple[np.ndarray, np.ndarray, np.ndarray]]) -> np.ndarray:
    """Return the (problem, column) coefficients of several regressions that share one penalty.

    Each problem is a matrix, its outcomes and their weights. The penalty is chosen by generalised
    cross-validation (Golub, Heath and Wahba 1979).
    """
    residual_squares = np.zeros(len(_PENALTIES))
    model_df = np.zeros(len(_PENALTIES))
    n_rows = 0
    solutions = []
    for matrix, y, weight in problems:
        eigenvalues, eigenvectors = np.linalg.eigh(matrix.T @ (weight[:, None] * matrix))
        eigenvalues = np.maximum(eigenvalues, 0)
        moments = eigenvectors.T @ (matrix.T @ (weight * y))
        inverse = 1 / (eigenvalues + _PENALTIES[:, None])
        explained_squares = (inverse * (2 - eigenvalues * inverse)) @ moments**2
        residual_squares += weight @ y**2 - explained_squares
        model_df += inverse @ eigenvalues
        n_rows += len(y)
        solutions.append((eigenvectors, inverse * moments))
    residual_df_share = np.maximum(1 - _COST_PER_DF * model_df / n_rows, 1e-9)
    best = np.argmin((residual_squares + 1e-12) / residual_df_share**2)
    return np.array([eigenvectors @ by_penalty[best] for eigenvectors, by_penalty in solutions])


def ridge_by_group(
    matrix: np.ndarray, y: np.ndarray, weight: np.ndarray, *, group: np.ndarray, n_groups: int
) -> np.ndarray:
    """Return (group, column) coefficients, each shrunk toward those that all groups share.

    The first column must be the constant. The groups' intercepts get a penalty apart from the slopes'.
    """
    shared = ridge([(matrix, y, weight)])[0]
    residual = y - matrix @ shared
    group_ends = np.bincount(group, minlength=n_groups).cumsum()
    rows_by_group = np.split(np.argsort(group, kind="stable"), group_ends[:-1])
    intercepts = ridge([(matrix[rows, :1], residual[rows], weight[rows]) for rows in rows_by_group])
    residual = residual - intercepts[group, 0]
    departures = ridge([(matrix[rows], residual[rows], weight[rows]) for rows in rows_by_group])
    coefficients = shared + departures
    coefficients[:, 0] += intercepts[:, 0]
    return coefficients
