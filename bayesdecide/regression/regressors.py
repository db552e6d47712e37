"""The design matrix of an ordinary regression on a trial's features."""

import numpy as np

from bayesdecide.data.calendar import Calendar
from bayesdecide.data.trial import Trial

MOST_LEVELS = 100  # of a category: each takes a dense column, so the rarer ones are pooled


class Regressors:
    """An intercept, each standardised number, and indicators of missing values, levels and the calendar.

    The matrix is dense, so it holds only a category's commonest levels. That suits prediction.
    Adjustment for confounding must not rest on it, and takes every level from
    `identification.confounders`.
    """

    def __init__(self, trial: Trial) -> None:
        # Features are known by their position among the encoded columns.
        self._mean_and_sd: dict[int, tuple[float, float]] = {}
        self._levels: dict[int, np.ndarray] = {}
        self._sometimes_missing: list[int] = []
        self.pools_levels = False
        for position, feature in enumerate(trial.covariates):
            values = trial.x[:, position]
            present = values[~np.isnan(values)]
            if 0 < len(present) < len(values):
                self._sometimes_missing.append(position)
            if len(present) == 0 or np.ptp(present) == 0:
                continue
            if feature.kind == "category":
                by_size = np.argsort(-np.bincount(present.astype(int)), kind="stable")
                self._levels[position] = by_size[1:MOST_LEVELS]  # the commonest is the reference
                self.pools_levels |= len(by_size) > MOST_LEVELS
            else:
                self._mean_and_sd[position] = (present.mean(), present.std())
        self._calendar = Calendar.of(trial.covariates, trial.x)
        self._calendar_levels = [
            np.unique(levels[~np.isnan(levels)])[1:] for levels in self._calendar.columns(trial.x)
        ]

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """Return the (unit, column) matrix. Its first column is the constant."""
        columns = [np.ones(len(x))]
        for position, (mean, sd) in self._mean_and_sd.items():
            columns.append(np.nan_to_num((x[:, position] - mean) / sd))
        for position in self._sometimes_missing:
            columns.append(np.isnan(x[:, position]))
        for position, levels in self._levels.items():
            columns.append(x[:, [position]] == levels)
        for values, levels in zip(self._calendar.columns(x), self._calendar_levels, strict=True):
            columns.append(values[:, None] == levels)
        return np.column_stack(columns)
