"""For each unit and state, a loss that is right on average: ``a + 1{match} (L - a) / e``."""

import numpy as np

from bayesdecide.distributions import Certain
from bayesdecide.losses.base import AppliedLoss
from bayesdecide.networks.logs import NetworkLogs
from bayesdecide.offpolicy.learners import ridge

_MOST_TRAINED, _LEAST_TRAINED = 5000, 20


def score_table(logs: NetworkLogs, loss: AppliedLoss) -> np.ndarray:
    """Return the (2, cell) scores."""
    return scores_and_residuals(logs, loss)[0]


def scores_and_residuals(logs: NetworkLogs, loss: AppliedLoss) -> tuple[np.ndarray, np.ndarray]:
    """Return those, and the adjustment's error for each unit that has an outcome."""
    graph, seen = logs.graph, np.zeros(len(logs.units))
    for own, action in enumerate(logs.actions):
        if len(units := np.flatnonzero(logs.known & (logs.treated == own))):
            seen[units] = loss.expected(Certain(logs.y[None, units]), action, units)[0]
    # Under a linear loss only the outcome is modelled, so that known costs stay exact.
    table = _adjustment(logs, logs.y if loss.loss.linear else seen)
    if loss.loss.linear:
        table = loss.table([Certain(own[None]) for own in table], graph.owner)[:, 0]
    residual = seen - table[logs.treated, logs.cells]
    correction = np.divide(residual, logs.own_chance, out=np.zeros(len(seen)), where=logs.known)
    matched = np.flatnonzero(graph.like(logs.cells))
    table[logs.treated[graph.owner[matched]], matched] += correction[graph.owner[matched]]
    return table, residual[logs.known]


def _adjustment(logs: NetworkLogs, target: np.ndarray) -> np.ndarray:
    """Predict each unit's target in every state, by a regression on units that are independent of it."""
    graph, matrix = logs.graph, logs.regressors
    if logs.adjustment is not None:
        return np.full((2, len(graph.owner)), float(logs.adjustment))
    # The scale comes from the design, so that no unit's own draw reaches its adjustment.
    usual = logs.chances.sum(axis=0) / len(graph)
    centre = usual @ graph.exposure
    exposure = (graph.exposure - centre) / (np.sqrt(usual @ (graph.exposure - centre) ** 2) or 1)
    shapes = np.array([np.ones(len(exposure)), exposure.clip(-4, 4), np.tanh(exposure)])
    own, felt = logs.treated - 0.5, shapes[:, logs.cells]
    terms, slopes = np.vstack([felt, own * felt[:2]]).T, np.zeros((len(graph), 5))
    lot = np.random.default_rng(0).permutation(len(graph))
    for fold, apart in logs.dependence.folds():
        rows = lot[(apart & logs.known)[lot]][:_MOST_TRAINED]
        if len(rows):
            slopes[fold, 0] = mean = target[rows].mean()
        if len(rows) >= _LEAST_TRAINED and (spread := target[rows].std()):
            design = (terms[rows, :, None] * matrix[rows, None]).reshape(len(rows), -1)
            fitted = ridge([(design, (target[rows] - mean) / spread, np.ones(len(rows)))])[0]
            slopes[fold] += spread * matrix[fold] @ fitted.reshape(5, -1).T
    shared = sum(slopes[graph.owner, k] * shapes[k] for k in range(3))
    effect = sum(slopes[graph.owner, 3 + k] * shapes[k] for k in range(2))
    return shared + np.array([[-0.5], [0.5]]) * effect
