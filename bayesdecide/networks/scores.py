"""Doubly robust scores on a network (Aronow and Samii 2017; Viviano 2025).

For each unit and state, ``a + 1{match} (L - a) / e`` is a loss that is right on average. Here L is the loss
that was seen, e the probability of the state's action and exposure, and a an adjustment that is independent
of the unit's own state.
"""

import numpy as np

from bayesdecide.distributions import Certain
from bayesdecide.losses.base import AppliedLoss
from bayesdecide.networks.logs import NetworkLogs
from bayesdecide.regression.ridge import ridge

# The adjustment only lowers the variance, so its regression is kept quick, and is a mere mean if few
# units are left to fit it.
_MOST_TRAINED = 5000
_LEAST_TRAINED = 20
_MOST_STANDARD_EXPOSURE = 4  # a line is not followed further, so that hubs get no wild adjustment
# The regression has all three basis functions of the exposure, and the first two times the action.
_N_MAIN = 3
_N_INTERACTED = 2


def score_table(logs: NetworkLogs, loss: AppliedLoss) -> np.ndarray:
    """Return the (2, cell) scores."""
    return scores_and_residuals(logs, loss)[0]


def scores_and_residuals(logs: NetworkLogs, loss: AppliedLoss) -> tuple[np.ndarray, np.ndarray]:
    """Return those, and the adjustment's error for each unit that has an outcome."""
    graph = logs.graph
    seen = _seen_losses(logs, loss)
    if loss.loss.linear:  # only the outcome is modelled, so that known costs stay exact
        outcomes = [Certain(by_cell[None]) for by_cell in _adjustment(logs, logs.y)]
        table = loss.table(outcomes, graph.owner)[:, 0]
    else:
        table = _adjustment(logs, seen)
    residual = seen - table[logs.treated, logs.cells]
    correction = np.divide(residual, logs.propensity, out=np.zeros(len(seen)), where=logs.known)
    matching_cells = np.flatnonzero(graph.same_exposure(logs.cells))
    units = graph.owner[matching_cells]
    table[logs.treated[units], matching_cells] += correction[units]
    return table, residual[logs.known]


def _seen_losses(logs: NetworkLogs, loss: AppliedLoss) -> np.ndarray:
    """Return each unit's loss, or zero if it has no outcome."""
    seen = np.zeros(len(logs.units))
    for position, action in enumerate(logs.actions):
        units = np.flatnonzero(logs.known & (logs.treated == position))
        if len(units):
            seen[units] = loss.expected(Certain(logs.y[None, units]), action, units)[0]
    return seen


def _adjustment(logs: NetworkLogs, target: np.ndarray) -> np.ndarray:
    """Predict each unit's target in every state, by a regression on units that are independent of it."""
    graph = logs.graph
    if logs.adjustment is not None:
        return np.full((2, len(graph.owner)), float(logs.adjustment))
    basis = _exposure_basis(logs)
    centred_action = logs.treated - 0.5
    logged_basis = basis[:, logs.cells]
    terms = np.vstack([logged_basis, centred_action * logged_basis[:_N_INTERACTED]]).T
    slopes = _cross_fitted_slopes(logs, terms, target)
    shared = sum(slopes[graph.owner, k] * basis[k] for k in range(_N_MAIN))
    effect = sum(slopes[graph.owner, _N_MAIN + k] * basis[k] for k in range(_N_INTERACTED))
    return shared + np.array([[-0.5], [0.5]]) * effect


def _exposure_basis(logs: NetworkLogs) -> np.ndarray:
    """Return a constant, a line and a saturating curve in each cell's standardised exposure."""
    graph = logs.graph
    # The scale comes from the design, so that no unit's own draw reaches its adjustment.
    p_cell = logs.state_probabilities.sum(axis=0) / len(graph)
    centred = graph.exposure - p_cell @ graph.exposure
    standardised = centred / (np.sqrt(p_cell @ centred**2) or 1)
    line = standardised.clip(-_MOST_STANDARD_EXPOSURE, _MOST_STANDARD_EXPOSURE)
    return np.array([np.ones(len(line)), line, np.tanh(standardised)])


def _cross_fitted_slopes(logs: NetworkLogs, terms: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Return each unit's coefficients of the (unit, term) matrix, which vary with its features."""
    regressors = logs.regressors
    n_units, n_terms = terms.shape
    slopes = np.zeros((n_units, n_terms))
    shuffled = np.random.default_rng(0).permutation(n_units)
    for fold, independent in logs.dependence.folds():
        is_usable = independent & logs.known
        rows = shuffled[is_usable[shuffled]][:_MOST_TRAINED]
        if len(rows) == 0:
            continue
        mean = target[rows].mean()
        spread = target[rows].std()
        slopes[fold, 0] = mean
        if len(rows) >= _LEAST_TRAINED and spread:
            design = (terms[rows, :, None] * regressors[rows, None]).reshape(len(rows), -1)
            coefficients = ridge([(design, (target[rows] - mean) / spread, np.ones(len(rows)))])[0]
            slopes[fold] += spread * regressors[fold] @ coefficients.reshape(n_terms, -1).T
    return slopes
