"""Solving with the covariance of the data: directly, or iteratively where rows are many."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.sparse.linalg import LinearOperator, cg

from bayesdecide.errors import InputError
from bayesdecide.runtime.parallel import in_parallel

MOST_DIRECT, INDUCING = 6000, 1000
Covariance = Callable[[np.ndarray, np.ndarray], np.ndarray]


class Solver(NamedTuple):
    """Half the log determinant, the outcome's quadratic form, and the weights of kernel functions.

    `mean` gives the weights for the outcome, and `spread` those for columns of simulated data.
    """

    half_log_determinant: float
    quadratic: float
    mean: Callable[[], np.ndarray]
    spread: Callable[[np.ndarray], np.ndarray]


def solver_for(
    covariance: Covariance, points: np.ndarray, noise: np.ndarray, y: np.ndarray
) -> Solver:
    """Factor the covariance of `y`: the kernel plus independent noise with these variances."""
    if len(points) > MOST_DIRECT:
        return _iterative(covariance, points, noise, y)
    root = _cholesky(covariance(points, points), noise)
    whitened = _lower_solve(root, y)

    def solve(data: np.ndarray) -> np.ndarray:
        return linalg.cho_solve((root, True), data, check_finite=False)

    return Solver(np.log(root.diagonal()).sum(), whitened @ whitened, lambda: solve(y), solve)


def _iterative(
    covariance: Covariance, points: np.ndarray, noise: np.ndarray, y: np.ndarray
) -> Solver:
    """Approximate the kernel through inducing points (Snelson and Ghahramani 2006).

    That gives the likelihood and the spread. It then preconditions conjugate gradients, which give
    the mean under the true kernel.
    """
    chosen = np.linspace(0, len(points) - 1, INDUCING).astype(int)
    root = _cholesky(covariance(points[chosen], points[chosen]), 0.0)
    basis = _lower_solve(root, covariance(points, points[chosen]).T)
    blocks = [slice(start, start + 64) for start in range(0, len(points), 64)]
    own = np.concatenate([covariance(points[block], points[block]).diagonal() for block in blocks])
    scale = (noise + np.maximum(own - np.einsum("ij,ij->j", basis, basis), 0)) ** -0.5
    basis *= scale
    inner = _cholesky(basis @ basis.T, 1.0)

    def project(data: np.ndarray) -> np.ndarray:
        return linalg.cho_solve((inner, True), basis @ (scale * data.T).T, check_finite=False)

    def inverse(vector: np.ndarray) -> np.ndarray:
        return scale * (scale * vector - project(vector) @ basis)

    def spread(data: np.ndarray) -> np.ndarray:
        weights = np.zeros(data.shape)
        weights[chosen] = _lower_solve(root, project(data), "T")
        return weights

    def mean() -> np.ndarray:
        # Only the lower triangle is built, in strips.
        strips = [slice(start, start + 512) for start in range(0, len(points), 512)]
        lower = list(
            in_parallel(lambda rows: covariance(points[rows], points[: rows.stop]), strips)
        )

        def times(vector: np.ndarray) -> np.ndarray:
            total = noise * vector
            for rows, strip in zip(strips, lower, strict=True):
                total[rows] += strip @ vector[: rows.stop]
                total[: rows.start] += vector[rows] @ strip[:, : rows.start]
            return total

        matrix, guess = (
            LinearOperator((len(y), len(y)), each, dtype=float) for each in (times, inverse)
        )
        weights, failed = cg(matrix, y, rtol=1e-5, maxiter=1000, M=guess)
        if failed:
            raise InputError(
                "This kernel is too ill-conditioned for so many rows. Lower its variances."
            )
        return weights

    return Solver(
        np.log(inner.diagonal()).sum() - np.log(scale).sum(), y @ inverse(y), mean, spread
    )


def _cholesky(matrix: np.ndarray, added: np.ndarray | float) -> np.ndarray:
    matrix[np.diag_indices(len(matrix))] += added + 1e-11 * matrix.diagonal().max()
    return linalg.cholesky(matrix.T, lower=True, overwrite_a=True, check_finite=False)


def _lower_solve(root: np.ndarray, right: np.ndarray, trans: str = "N") -> np.ndarray:
    return linalg.solve_triangular(root, right, trans=trans, lower=True, check_finite=False)
