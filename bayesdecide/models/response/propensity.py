"""Propensity scores, which become features of the response.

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
from bayesdecide.regression.glm import Regression
from bayesdecide.regression.regressors import Regressors

_MAX_ROWS = 20_000  # a score is only a feature, so more rows would buy little for their time
_MAX_SCORES = 3  # of each kind, since every score is one more feature for the sampler
_SIGNIFICANCE = 1e-3  # strict, so that a randomised trial seldom gets a score
_SINGULAR = 1e-10  # smaller relative singular values come from columns that repeat others
# Clusters that explain this share of the action's variance were assigned nearly whole.
_ASSIGNED_WHOLE = 0.8


@dataclass(frozen=True, eq=False)
class PropensityFeatures:
    """Turns encoded units into their propensity scores.

    Attributes
    ----------
    regressors : Regressors
    cluster : int or None
        The cluster's position among the encoded columns.
    weights : (regressor, score) array
        The coefficients of each score that rests on the features. It is a linear predictor.
    mixes : (cluster, score) array
        Each cluster's mean action, less the overall mean. A last row of zeros serves new clusters.
    """

    regressors: Regressors
    cluster: int | None
    weights: np.ndarray
    mixes: np.ndarray

    @property
    def features(self) -> list[Feature]:
        """A name for each score."""
        n_scores = self.weights.shape[1] + self.mixes.shape[1]
        return [Feature(f"propensity score {index + 1}", "number") for index in range(n_scores)]

    def append_to(self, x: np.ndarray) -> np.ndarray:
        """Return encoded units with their scores as further columns."""
        scores = []
        if self.weights.size:
            scores.append(self.regressors(x) @ self.weights)
        if self.mixes.size:
            cluster = np.maximum(x[:, self.cluster], -1).astype(int)  # new ones are negative
            scores.append(self.mixes[cluster])
        return np.column_stack([x, *scores]) if scores else x


def fit_propensity_features(trial: Trial) -> PropensityFeatures:
    """Fit the scores. There are none if the action looks randomly assigned."""
    regressors = Regressors(trial)
    cluster = trial.position("cluster")
    return PropensityFeatures(
        regressors=regressors,
        cluster=cluster,
        weights=_score_coefficients(trial.sample(_MAX_ROWS), regressors),
        mixes=np.empty((0, 0)) if cluster is None else _cluster_mixes(trial, cluster),
    )


def _score_coefficients(trial: Trial, regressors: Regressors) -> np.ndarray:
    """Fit a ridge regression of each target that least squares shows to depend on the features."""
    matrix = regressors(trial.x)
    targets = _targets(trial)
    centred = targets - targets.mean(axis=0)
    solution, _, rank, _ = np.linalg.lstsq(matrix.T @ matrix, matrix.T @ centred, rcond=_SINGULAR)
    explained = ((matrix @ solution) ** 2).sum(axis=0)
    family_class = Normal if trial.roles.continuous else Bernoulli
    coefficients = []
    for index in _predictable(explained, targets, df=int(rank) - 1):
        family = family_class.learn(targets[:, index])
        regression = Regression(
            likelihood=family,
            matrix=matrix,
            y=family.standardise(targets[:, index]),
            weight=np.ones(len(matrix)),
            extras={"log_noise": 0.0},
        )
        coefficients.append(regression.ridge().coefficients)
    return np.reshape(coefficients, (len(coefficients), matrix.shape[1])).T


def _cluster_mixes(trial: Trial, position: int) -> np.ndarray:
    """Return the clusters' means of each target that clearly differs between them."""
    cluster = trial.x[:, position].astype(int)
    n_clusters = len(trial.features[position].levels)
    sizes = np.bincount(cluster, minlength=n_clusters)[:, None]
    targets = _targets(trial)
    centred = targets - targets.mean(axis=0)
    totals = np.column_stack([np.bincount(cluster, target, n_clusters) for target in centred.T])
    means = totals / np.maximum(sizes, 1)
    explained = (sizes * means**2).sum(axis=0)
    # Where whole clusters were assigned, the mix is the action itself.
    explained[explained >= _ASSIGNED_WHOLE * (centred**2).sum(axis=0)] = 0
    chosen = _predictable(explained, targets, df=n_clusters - 1)
    return np.vstack([means[:, chosen], np.zeros((1, len(chosen)))])


def _targets(trial: Trial) -> np.ndarray:
    """Return the (row, target) values to predict: the dose, or an indicator of each action."""
    if trial.roles.continuous:
        return trial.dose[:, None]
    n_actions = len(trial.actions)
    first = 1 if n_actions == 2 else 0  # of two actions, either one's indicator says it all
    return (trial.arm[:, None] == np.arange(first, n_actions)).astype(float)


def _predictable(explained: np.ndarray, targets: np.ndarray, df: int) -> np.ndarray:
    """Return the few targets whose explained sum of squares is furthest beyond chance.

    Each has a chi-squared test, with Bonferroni's correction.
    """
    if df <= 1:
        return np.empty(0, dtype=int)
    statistic = explained / np.maximum(targets.var(axis=0), 1e-300)
    is_significant = chdtrc(df, statistic) * len(statistic) < _SIGNIFICANCE
    return np.argsort(-statistic)[: min(_MAX_SCORES, is_significant.sum())]
