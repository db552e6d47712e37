"""Each row's chance of being complete, by its action and its features.

Rows that lack an outcome or an action are one more selection. If that selection depends only on what
was recorded, complete rows weighted by one over this chance stand for all (Robins, Rotnitzky and Zhao 1994).
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit, logit

from bayesdecide.data.features import encode
from bayesdecide.data.tables import is_missing, numbers, sampling_weights
from bayesdecide.data.trial import Trial
from bayesdecide.identification.confounders import Confounders

_MOST_ROWS = 200_000
_PRIOR_VARIANCE = (
    2.0  # of a coefficient, in log odds: weak, but a level with no dropout stays finite
)
_LEAST_CHANCE = 0.01  # so that no row stands for more than a hundred
_DOSE_BANDS = 4


@dataclass(frozen=True, eq=False)
class Dropout:
    """Logistic regressions on the confounders: of having an action, and then of having an outcome.

    Attributes
    ----------
    confounders : Confounders
    has_action : (column,) array
    has_outcome : (group, column) array
        A group is an action, or a band of doses.
    dose_borders : array
        Between those bands. Empty for labelled actions.
    """

    confounders: Confounders
    has_action: np.ndarray
    has_outcome: np.ndarray
    dose_borders: np.ndarray

    @classmethod
    def of(cls, trial: Trial, confounders: Confounders | None = None) -> Dropout | None:
        """Learn the chances from a trial's whole table, or return None if every row is complete."""
        roles = trial.roles
        if len(trial.y) == len(trial.table):
            return None
        weight = sampling_weights(roles.weights, trial.table)
        rows = np.flatnonzero(weight > 0)
        if len(rows) == len(trial.y):
            return None
        if len(rows) > _MOST_ROWS:
            rows = np.sort(np.random.default_rng(0).choice(rows, _MOST_ROWS, replace=False))
        table = trial.table.iloc[rows]
        weight = weight[rows] / weight[rows].mean()
        confounders = confounders or Confounders.of(trial)
        matrix = confounders(encode(trial.features, table))
        assigned = ~is_missing(table[roles.action])
        measured = ~np.isnan(numbers(table[roles.outcome]))
        if roles.continuous:
            borders = np.unique(np.quantile(trial.dose, np.arange(1, _DOSE_BANDS) / _DOSE_BANDS))
            group = np.searchsorted(borders, numbers(table[roles.action]))
            groups = len(borders) + 1
        else:
            borders = np.empty(0)
            group = pd.Index(trial.actions).get_indexer(table[roles.action])
            groups = len(trial.actions)
        members = [np.flatnonzero(assigned & (group == index)) for index in range(groups)]
        return cls(
            confounders=confounders,
            has_action=_logistic(matrix, assigned, weight),
            has_outcome=np.array([_logistic(matrix[m], measured[m], weight[m]) for m in members]),
            dose_borders=borders,
        )

    def chances(self, x: np.ndarray) -> np.ndarray:
        """Return the (group, unit) chances that encoded units would be complete."""
        matrix = self.confounders(x)
        chances = expit(matrix @ self.has_action) * expit(matrix @ self.has_outcome.T).T
        return np.maximum(chances, _LEAST_CHANCE)

    def chance_of(self, trial: Trial) -> np.ndarray:
        """Return the chance that each of a trial's complete rows had, under its own action."""
        continuous = trial.roles.continuous
        group = np.searchsorted(self.dose_borders, trial.dose) if continuous else trial.arm
        matrix = self.confounders(trial.x).tocoo()
        terms = matrix.data * self.has_outcome[group[matrix.row], matrix.col]
        log_odds = np.bincount(matrix.row, terms, len(group))
        return np.maximum(expit(matrix @ self.has_action) * expit(log_odds), _LEAST_CHANCE)


def _logistic(matrix: sparse.csr_array, happened: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Return the coefficients of a weakly penalised regression, whose first column is the constant."""
    coefficients = np.zeros(matrix.shape[1])
    if happened.all() or not happened.any():
        coefficients[0] = logit(1 - 1e-12 if happened.all() else _LEAST_CHANCE)
        return coefficients
    from sklearn.linear_model import LogisticRegression

    model = LogisticRegression(alpha=1 / _PRIOR_VARIANCE, solver="newton-cg", tol=1e-7)
    model.fit(matrix, happened, sample_weight=weight)
    coefficients += model.coef_[0]
    coefficients[0] += model.intercept_[0]
    return coefficients
