"""Solving with the covariance of the data: directly, or iteratively where rows are many."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np
from scipy import linalg
from scipy.sparse.linalg import LinearOperator, cg

from bayesdecide.errors import InputError
from bayesdecide.models.gp.inputs import tiles_of
from bayesdecide.runtime.parallel import in_parallel

# The most points for an exact Cholesky factor, whose time grows with their cube.
MOST_DIRECT = 6000
# Inducing points beyond that. More would give a closer spread, in a time that grows with their square.
INDUCING = 1000
_JITTER = 1e-11  # of the largest variance, so that rounding cannot make a matrix indefinite
_CG_TOLERANCE = 1e-5  # a tighter one would take more iterations
_CG_MOST_ITERATIONS = 1000  # past which the kernel is refused as ill-conditioned
_DIAGONAL_BLOCK = 64  # only a block's diagonal is used, so larger blocks would waste more
_STRIP_ROWS = 512  # taller strips would make fewer calls, and hold more of the upper triangle

type Covariance = Callable[[np.ndarray, np.ndarray], np.ndarray]


class Solver(ABC):
    """The covariance K of an outcome y: a kernel plus independent noise.

    Attributes
    ----------
    half_log_determinant : float
        Of K.
    quadratic_form : float
        y' K⁻¹ y.
    """

    half_log_determinant: float
    quadratic_form: float

    @abstractmethod
    def outcome_weights(self) -> np.ndarray:
        """Return K⁻¹ y: the weight of each point's kernel function in the posterior mean."""

    @abstractmethod
    def simulated_weights(self, simulated: np.ndarray) -> np.ndarray:
        """Return such weights for each column of simulated outcomes. They give the posterior's spread."""


def solver_for(
    covariance: Covariance, points: np.ndarray, noise: np.ndarray, y: np.ndarray
) -> Solver:
    """Factor the covariance of `y`: the kernel plus independent noise with these variances."""
    if len(points) > MOST_DIRECT:
        return _InducingPointSolver(covariance, points, noise, y)
    return _CholeskySolver(covariance, points, noise, y)


class _CholeskySolver(Solver):
    """The exact solution (Rasmussen and Williams 2006, algorithm 2.1)."""

    def __init__(
        self, covariance: Covariance, points: np.ndarray, noise: np.ndarray, y: np.ndarray
    ) -> None:
        self._y = y
        self._root = _cholesky(covariance(points, points), noise)
        whitened = _lower_solve(self._root, y)
        self.half_log_determinant = np.log(self._root.diagonal()).sum()
        self.quadratic_form = whitened @ whitened

    def outcome_weights(self) -> np.ndarray:
        return _cholesky_solve(self._root, self._y)

    def simulated_weights(self, simulated: np.ndarray) -> np.ndarray:
        return _cholesky_solve(self._root, simulated)


class _InducingPointSolver(Solver):
    """Approximates the kernel through inducing points, as FITC does (Snelson and Ghahramani 2006).

    That gives the likelihood and the spread. It then preconditions conjugate gradients, which give
    the mean under the true kernel.
    """

    def __init__(
        self, covariance: Covariance, points: np.ndarray, noise: np.ndarray, y: np.ndarray
    ) -> None:
        self._covariance = covariance
        self._points = points
        self._noise = noise
        self._y = y
        self._inducing = np.linspace(0, len(points) - 1, INDUCING).astype(int)
        inducing_points = points[self._inducing]
        self._inducing_root = _cholesky(covariance(inducing_points, inducing_points), 0.0)
        basis = _lower_solve(self._inducing_root, covariance(points, inducing_points).T)
        # The variance that the inducing points leave unexplained counts as more noise.
        explained = np.einsum("ij,ij->j", basis, basis)
        unexplained = np.maximum(self._prior_variances() - explained, 0)
        self._whitening = (noise + unexplained) ** -0.5
        basis *= self._whitening
        self._basis = basis
        self._inner_root = _cholesky(basis @ basis.T, 1.0)
        self.half_log_determinant = (
            np.log(self._inner_root.diagonal()).sum() - np.log(self._whitening).sum()
        )
        self.quadratic_form = y @ self._approximate_solve(y)

    def outcome_weights(self) -> np.ndarray:
        shape = (len(self._y), len(self._y))
        matrix = LinearOperator(shape, self._exact_product(), dtype=float)
        preconditioner = LinearOperator(shape, self._approximate_solve, dtype=float)
        weights, failed = cg(
            matrix, self._y, rtol=_CG_TOLERANCE, maxiter=_CG_MOST_ITERATIONS, M=preconditioner
        )
        if failed:
            raise InputError(
                "This kernel is too ill-conditioned for so many rows. Lower its variances."
            )
        return weights

    def simulated_weights(self, simulated: np.ndarray) -> np.ndarray:
        weights = np.zeros(simulated.shape)
        coefficients = self._basis_coefficients(simulated)
        weights[self._inducing] = _lower_solve(self._inducing_root, coefficients, transposed=True)
        return weights

    def _prior_variances(self) -> np.ndarray:
        blocks = [self._points[rows] for rows in tiles_of(len(self._points), _DIAGONAL_BLOCK)]
        return np.concatenate([self._covariance(block, block).diagonal() for block in blocks])

    def _basis_coefficients(self, data: np.ndarray) -> np.ndarray:
        """Return the ridge regression of a vector, or of each column, on the basis."""
        whitened = (self._whitening * data.T).T
        return _cholesky_solve(self._inner_root, self._basis @ whitened)

    def _approximate_solve(self, vector: np.ndarray) -> np.ndarray:
        """Apply the inverse of the approximate covariance, by the Woodbury identity."""
        fitted = self._basis_coefficients(vector) @ self._basis
        return self._whitening * (self._whitening * vector - fitted)

    def _exact_product(self) -> Callable[[np.ndarray], np.ndarray]:
        """Return multiplication by the true covariance, of which only the lower triangle is built."""

        def strip_of(rows: slice) -> np.ndarray:
            return self._covariance(self._points[rows], self._points[: rows.stop])

        strip_rows = tiles_of(len(self._points), _STRIP_ROWS)
        strips = list(in_parallel(strip_of, strip_rows))

        def times(vector: np.ndarray) -> np.ndarray:
            product = self._noise * vector
            for rows, strip in zip(strip_rows, strips, strict=True):
                product[rows] += strip @ vector[: rows.stop]
                product[: rows.start] += vector[rows] @ strip[:, : rows.start]
            return product

        return times


def _cholesky(matrix: np.ndarray, added_diagonal: np.ndarray | float) -> np.ndarray:
    """Return the lower factor of a symmetric matrix plus a diagonal, in the matrix's own memory."""
    matrix[np.diag_indices(len(matrix))] += added_diagonal + _JITTER * matrix.diagonal().max()
    return linalg.cholesky(matrix.T, lower=True, overwrite_a=True, check_finite=False)


def _cholesky_solve(root: np.ndarray, right: np.ndarray) -> np.ndarray:
    return linalg.cho_solve((root, True), right, check_finite=False)


def _lower_solve(root: np.ndarray, right: np.ndarray, *, transposed: bool = False) -> np.ndarray:
    trans = "T" if transposed else "N"
    return linalg.solve_triangular(root, right, trans=trans, lower=True, check_finite=False)
