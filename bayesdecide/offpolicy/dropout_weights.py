"""Weights by which the complete rows stand for all rows.

One over a fitted probability of being complete gets the mix of units only roughly right, since its model is
shrunk. Where the effect differs between units, an error in the mix is an error in the gain, and no model
of the outcome corrects it. So the weights are then raked (Deville and Särndal 1992): multiplied by
``exp(Xλ)`` until the complete rows have the whole table's total of each confounder.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from bayesdecide.data.features import encode
from bayesdecide.data.tables import sampling_weights
from bayesdecide.data.trial import Trial
from bayesdecide.identification.dropout import Dropout
from bayesdecide.runtime.parallel import runs

_PENALTY = 1.0  # in rows: a total is missed by λ times this, so only the smallest levels feel it
_TILE_CELLS = 2**21  # larger tiles take more memory, and fewer calls
_TOLERANCE = 1e-12  # tight, so that the totals are met as closely as the penalty allows


@dataclass(frozen=True, eq=False)
class DropoutWeights:
    """The model of dropout, and the raking coefficients λ of its confounders."""

    model: Dropout
    raking: np.ndarray

    @classmethod
    def of(cls, trial: Trial) -> DropoutWeights | None:
        """Learn the weights from a trial's whole table, or return None if every row is complete."""
        model = Dropout.of(trial)
        if model is None:
            return None
        everyone = model.confounders(encode(trial.features, trial.table))
        weight = sampling_weights(trial.roles.weights, trial.table)
        complete = everyone[trial.rows]
        # No weights can stand for a level that has no complete row.
        is_empty_column = complete.sum(axis=0) == 0
        is_unrepresented = everyone @ is_empty_column > 0
        totals = everyone.T @ np.where(is_unrepresented, 0, weight)
        starting_weight = weight[trial.rows] / _p_complete(model, trial)
        return cls(model=model, raking=_raking_coefficients(complete, starting_weight, totals))

    def __call__(self, trial: Trial) -> np.ndarray:
        """Return how many rows each of a trial's complete rows stands for."""
        return np.exp(self.model.confounders(trial.x) @ self.raking) / _p_complete(
            self.model, trial
        )


def _p_complete(model: Dropout, trial: Trial) -> np.ndarray:
    """Return each row's probability of being complete. Tiles keep the matrices small."""
    rows = np.arange(len(trial.y))
    tiles = runs(len(rows), _TILE_CELLS // len(trial.actions))
    return np.concatenate([model.probability_of(trial.subset(rows[tile])) for tile in tiles])


def _raking_coefficients(
    matrix: sparse.csr_array, weight: np.ndarray, totals: np.ndarray
) -> np.ndarray:
    """Return the λ at which the columns, weighted by ``weight exp(Xλ)``, have these totals."""
    from scipy.optimize import minimize

    scale = np.sqrt(matrix.T @ weight + _PENALTY)  # gives the Hessian a unit diagonal, roughly

    def dual(scaled: np.ndarray) -> tuple[float, np.ndarray]:
        coefficients = scaled / scale
        raked = weight * np.exp(matrix @ coefficients)
        penalty = _PENALTY * coefficients @ coefficients / 2
        gradient = matrix.T @ raked - totals + _PENALTY * coefficients
        return (raked - weight).sum() - totals @ coefficients + penalty, gradient / scale

    solution = minimize(dual, np.zeros(len(totals)), jac=True, method="L-BFGS-B", tol=_TOLERANCE)
    return solution.x / scale
