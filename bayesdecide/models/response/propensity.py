"""Scores that predict the logged action, which become features of the response.

A prior that shrinks many weak confounders toward zero hands their joint effect to the action
(Hahn, Murray and Carvalho 2020). With the score as a feature, one coefficient can take it back.
Pooled clusters are such confounders too, so a cluster's own mix of actions is another score.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from bayesdecide.data.features import Feature
from bayesdecide.data.trial import Trial
from bayesdecide.models.families.counts import Bernoulli
from bayesdecide.models.families.symmetric import Normal
from bayesdecide.models.regression import Regression
from bayesdecide.regression.regressors import Regressors

_MOST_ROWS = 20_000
_MOST_SCORES = 3
_LEVEL = 1e-3


@dataclass(frozen=True, eq=False)
class PropensityFeatures:
    """(regressor, score) weights, and the (cluster, score) mixes with a last row for new clusters."""

    regressors: Regressors
    cluster: int | None
    weights: np.ndarray
    mixes: np.ndarray

    @property
    def features(self) -> list[Feature]:
        """A name for each score."""
        count = self.weights.shape[1] + self.mixes.shape[1]
        return [Feature(f"propensity score {index + 1}", "number") for index in range(count)]

    def append_to(self, x: np.ndarray) -> np.ndarray:
        """Return encoded units with their scores as further columns."""
        columns = [self.regressors(x) @ self.weights] if self.weights.size else []
        if self.mixes.size:
            columns.append(self.mixes[np.maximum(x[:, self.cluster], -1).astype(int)])
        return np.column_stack([x, *columns]) if columns else x


def learn_scores(trial: Trial) -> PropensityFeatures:
    """Fit the scores. There are none if the action looks randomly assigned."""
    regressors = Regressors(trial)
    cluster = trial.position("cluster")
    sample = trial.sample(_MOST_ROWS)
    matrix, targets = regressors(sample.x), _targets(sample)
    centred = targets - targets.mean(axis=0)
    solution, _, rank, _ = np.linalg.lstsq(matrix.T @ matrix, matrix.T @ centred, rcond=1e-10)
    weights = []
    for index in _predictable(((matrix @ solution) ** 2).sum(axis=0), targets, int(rank) - 1):
        family = (Normal if trial.roles.continuous else Bernoulli).learn(targets[:, index])
        y, extras = family.standardise(targets[:, index]), {"log_noise": 0.0}
        weights.append(Regression(family, matrix, y, np.ones(len(y)), extras).ridge().coefficients)
    mixes = np.empty((0, 0)) if cluster is None else _cluster_mixes(trial, cluster)
    return PropensityFeatures(
        regressors, cluster, np.reshape(weights, (len(weights), matrix.shape[1])).T, mixes
    )


def _targets(trial: Trial) -> np.ndarray:
    if trial.roles.continuous:
        return trial.dose[:, None]
    return 1.0 * (trial.arm[:, None] == np.arange(len(trial.actions) == 2, len(trial.actions)))


def _predictable(explained: np.ndarray, targets: np.ndarray, df: int) -> np.ndarray:
    """Return the few targets whose explained sum of squares is furthest beyond chance."""
    statistic = explained / np.maximum(targets.var(axis=0), 1e-300)
    clear = (df > 1) & (chdtrc(max(df, 1), statistic) * len(statistic) < _LEVEL)
    return np.argsort(-statistic)[: min(_MOST_SCORES, clear.sum())]


def _cluster_mixes(trial: Trial, position: int) -> np.ndarray:
    cluster, targets = trial.x[:, position].astype(int), _targets(trial)
    count = len(trial.features[position].levels)
    sizes = np.bincount(cluster, minlength=count)[:, None]
    centred = targets - targets.mean(axis=0)
    means = np.column_stack([np.bincount(cluster, each, count) for each in centred.T]) / np.maximum(
        sizes, 1
    )
    between = (sizes * means**2).sum(axis=0)
    # Where whole clusters were assigned, the mix is the action itself.
    between *= between < 0.8 * (centred**2).sum(axis=0)
    chosen = _predictable(between, targets, count - 1)
    return np.vstack([means[:, chosen], np.zeros((1, len(chosen)))])
