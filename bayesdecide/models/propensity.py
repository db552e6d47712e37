"""Scores that predict the logged action, which become features of the response.

A prior that shrinks many weak confounders toward zero hands their joint effect to the action
(Hahn, Murray and Carvalho 2020). With the score as a feature, one coefficient can take it back.
"""

import numpy as np
from scipy.special import chdtrc

from bayesdecide.core.trial import Trial
from bayesdecide.models.families.counts import Bernoulli
from bayesdecide.models.regression import Regression
from bayesdecide.models.regressors import Regressors

_MOST_ROWS = 20_000
_MOST_SCORES = 3
_LEVEL = 1e-3


def propensity_scores(trial: Trial, regressors: Regressors) -> np.ndarray:
    """Return the (regressor, score) weights, with no scores if assignment looks random."""
    stride = 1 + len(trial.y) // _MOST_ROWS
    matrix, arm = regressors(trial.x[::stride]), trial.arm[::stride]
    actions = [action for action in np.unique(arm) if len(trial.actions) > 2 or action]
    targets = 1.0 * (arm[:, None] == np.array(actions))
    centred = targets - targets.mean(axis=0)
    solution, _, rank, _ = np.linalg.lstsq(matrix.T @ matrix, matrix.T @ centred, rcond=1e-10)
    statistic = ((matrix @ solution) ** 2).sum(axis=0) / np.maximum(centred.var(axis=0), 1e-12)
    predictable = (rank > 2) & (chdtrc(max(rank - 1, 1), statistic) * len(actions) < _LEVEL)
    weights = []
    for index in np.argsort(-statistic)[: min(_MOST_SCORES, predictable.sum())]:
        taken = targets[:, index]
        regression = Regression(Bernoulli.learn(taken), matrix, taken, np.ones(len(taken)), {})
        weights.append(regression.ridge().coefficients)
    return np.reshape(weights, (len(weights), matrix.shape[1])).T
