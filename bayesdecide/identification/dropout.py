"""Each row's probability of being complete, by its action and its features.

Rows that lack an outcome or an action are one more selection. If that selection depends only on what
was recorded, complete rows weighted by one over this probability stand for all (Robins, Rotnitzky and
Zhao 1994).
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
from bayesdecide.regression.logistic import logistic_coefficients

_MAX_ROWS = 200_000  # a larger table is sampled, which trades a little precision for time
# Of a coefficient, in log odds: weak, but a level with no dropout stays finite.
_PRIOR_VARIANCE = 2.0
_MIN_PROBABILITY = 0.01  # so that no row stands for more than a hundred
_NEARLY_CERTAIN = 1 - 1e-12  # stands in for one, whose log odds are infinite
_DOSE_BANDS = 4  # more would follow the dose more closely, with fewer rows for each regression


@dataclass(frozen=True, eq=False)
class Dropout:
    """Logistic regressions on the confounders: of having an action, and then of having an outcome.

    Attributes
    ----------
    confounders : Confounders
    has_action : (column,) array
        The coefficients of the first regression.
    has_outcome : (group, column) array
        Those of the second. A group is an action, or a band of doses.
    dose_borders : array
        Between those bands. Empty for labelled actions.
    """

    confounders: Confounders
    has_action: np.ndarray
    has_outcome: np.ndarray
    dose_borders: np.ndarray

    @classmethod
    def of(cls, trial: Trial, confounders: Confounders | None = None) -> Dropout | None:
        """Fit the regressions to a trial's whole table, or return None if every row is complete."""
        roles = trial.roles
        if len(trial.y) == len(trial.table):
            return None
        weight = sampling_weights(roles.weights, trial.table)
        rows = np.flatnonzero(weight > 0)
        if len(rows) == len(trial.y):
            return None
        if len(rows) > _MAX_ROWS:
            rows = np.sort(np.random.default_rng(0).choice(rows, _MAX_ROWS, replace=False))
        table = trial.table.iloc[rows]
        weight = weight[rows] / weight[rows].mean()
        confounders = confounders or Confounders.of(trial)
        matrix = confounders(encode(trial.features, table))
        is_assigned = ~is_missing(table[roles.action])
        is_measured = ~np.isnan(numbers(table[roles.outcome]))
        if roles.continuous:
            borders = np.unique(np.quantile(trial.dose, np.arange(1, _DOSE_BANDS) / _DOSE_BANDS))
            group = np.searchsorted(borders, numbers(table[roles.action]))
            n_groups = len(borders) + 1
        else:
            borders = np.empty(0)
            group = pd.Index(trial.actions).get_indexer(table[roles.action])
            n_groups = len(trial.actions)
        has_outcome = []
        for index in range(n_groups):
            members = np.flatnonzero(is_assigned & (group == index))
            has_outcome.append(_logistic(matrix[members], is_measured[members], weight[members]))
        return cls(
            confounders=confounders,
            has_action=_logistic(matrix, is_assigned, weight),
            has_outcome=np.array(has_outcome),
            dose_borders=borders,
        )

    def completion_probabilities(self, x: np.ndarray) -> np.ndarray:
        """Return the (group, unit) probabilities that encoded units would be complete."""
        matrix = self.confounders(x)
        p_complete = expit(matrix @ self.has_action) * expit(matrix @ self.has_outcome.T).T
        return np.maximum(p_complete, _MIN_PROBABILITY)

    def probability_of(self, trial: Trial) -> np.ndarray:
        """Return the probability that each of a trial's complete rows had, under its own action."""
        continuous = trial.roles.continuous
        group = np.searchsorted(self.dose_borders, trial.dose) if continuous else trial.arm
        matrix = self.confounders(trial.x).tocoo()
        terms = matrix.data * self.has_outcome[group[matrix.row], matrix.col]
        outcome_log_odds = np.bincount(matrix.row, terms, len(group))
        p_complete = expit(matrix @ self.has_action) * expit(outcome_log_odds)
        return np.maximum(p_complete, _MIN_PROBABILITY)


def _logistic(matrix: sparse.csr_array, happened: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Return the coefficients of an event. One that never varies gets only an intercept."""
    if happened.any() and not happened.all():
        return logistic_coefficients(matrix, happened, weight, _PRIOR_VARIANCE)
    coefficients = np.zeros(matrix.shape[1])
    coefficients[0] = logit(_NEARLY_CERTAIN if happened.all() else _MIN_PROBABILITY)
    return coefficients
