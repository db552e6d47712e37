"""Predictions for each row from a model that never saw it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from bayesdecide.data.amounts import Units
from bayesdecide.offpolicy.sample import Sample
from bayesdecide.runtime.parallel import in_parallel

_MOST_KEPT = 2**24
_WORTH_THREADS = 20_000
Model = Callable[[Sample, np.ndarray], np.ndarray]  # gives the (action, row) table of some rows


class CrossFit:
    """One model for each fold of a sample. Small tables are kept."""

    def __init__(self, sample: Sample, models: list[Model]) -> None:
        self._sample, self.models = sample, models
        self._kept: np.ndarray | None = None
        if len(sample) * sample.logged.actions <= _MOST_KEPT:
            self._kept = np.hstack(list(_each(sample)(self, sample.tiles())))

    @classmethod
    def fitted(cls, sample: Sample, fit: Callable[[np.ndarray], Model]) -> CrossFit:
        """Fit each fold's model to rows from the others."""
        return cls(sample, list(_each(sample)(fit, sample.training())))

    def __call__(self, units: Units) -> np.ndarray:
        """Return the (action, row) table of some rows."""
        if self._kept is not None:
            return self._kept[:, units]
        rows = np.arange(*units.indices(len(self._sample))) if isinstance(units, slice) else units
        fold, table = self._sample.fold[rows], np.empty((len(rows), self._sample.logged.actions))
        for index, model in enumerate(self.models):
            if len(own := np.flatnonzero(fold == index)):
                table[own] = model(self._sample, rows[own]).T
        return table.T


def _each(sample: Sample) -> Any:
    """Small fits are mostly Python, so threads would only take turns."""
    return in_parallel if len(sample) > _WORTH_THREADS else map
