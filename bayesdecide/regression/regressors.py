"""The plain columns of an ordinary regression."""

import numpy as np

from bayesdecide.data.calendar import Calendar
from bayesdecide.data.trial import Trial

MOST_LEVELS = 100


class Regressors:
    """An intercept, each standardised number, and indicators of missing values, levels and the calendar.

    The matrix is dense, so it holds only a category's commonest levels. That suits prediction.
    Adjustment for confounding must not rest on it, and takes every level from `core.confounders`.
    """

    def __init__(self, trial: Trial) -> None:
        self._numbers: list[tuple[int, float, float]] = []
        self._levels: list[tuple[int, np.ndarray]] = []
        self._gaps: list[int] = []
        self.pools_levels = False
        for index, (feature, values) in enumerate(zip(trial.described, trial.x.T, strict=False)):
            known = values[~np.isnan(values)]
            if 0 < len(known) < len(values):
                self._gaps.append(index)
            if len(known) == 0 or np.ptp(known) == 0:
                continue
            if feature.kind == "category":
                by_size = np.argsort(-np.bincount(known.astype(int)), kind="stable")
                self._levels.append((index, by_size[1:MOST_LEVELS]))
                self.pools_levels |= len(by_size) > MOST_LEVELS
            else:
                self._numbers.append((index, known.mean(), known.std()))
        self._calendar = Calendar.of(trial.described, trial.x)
        self._calendar_levels = [
            np.unique(levels[~np.isnan(levels)])[1:] for levels in self._calendar.columns(trial.x)
        ]

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """Return the (unit, column) matrix."""
        cycles = zip(self._calendar.columns(x), self._calendar_levels, strict=True)
        return np.column_stack(
            [
                np.ones(len(x)),
                *(np.nan_to_num((x[:, i] - mean) / spread) for i, mean, spread in self._numbers),
                *(np.isnan(x[:, index]) for index in self._gaps),
                *(x[:, [index]] == levels for index, levels in self._levels),
                *(values[:, None] == levels for values, levels in cycles),
            ]
        )
