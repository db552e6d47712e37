"""Cross-fitting: predictions for each row from a model that never saw it (Chernozhukov et al. 2018)."""

from collections.abc import Callable, Iterable

import numpy as np

from bayesdecide.data.amounts import Units
from bayesdecide.offpolicy.sample import Sample
from bayesdecide.runtime.parallel import in_parallel

type Model = Callable[[Sample, np.ndarray], np.ndarray]  # gives some rows' (action, row) table

_MAX_CACHED_CELLS = 2**24  # 128 MB: a larger table is predicted afresh each time
_ROWS_FOR_THREADS = 20_000  # smaller fits are mostly Python, so threads would only take turns


class CrossFit:
    """One model for each fold of a sample. Small tables of predictions are cached."""

    def __init__(self, sample: Sample, models: list[Model]) -> None:
        self.models = models
        self._sample = sample
        self._cached: np.ndarray | None = None
        if len(sample) * sample.logged.actions <= _MAX_CACHED_CELLS:
            self._cached = np.hstack(_map(self._predict, sample.tiles(), len(sample)))

    @classmethod
    def fitted(cls, sample: Sample, fit: Callable[[np.ndarray], Model]) -> CrossFit:
        """Fit each fold's model to rows from the others."""
        return cls(sample, _map(fit, sample.training_rows(), len(sample)))

    def __call__(self, units: Units) -> np.ndarray:
        """Return the (action, row) table of some rows."""
        return self._predict(units) if self._cached is None else self._cached[:, units]

    def _predict(self, units: Units) -> np.ndarray:
        sample = self._sample
        rows = np.arange(*units.indices(len(sample))) if isinstance(units, slice) else units
        fold = sample.fold[rows]
        table = np.empty((len(rows), sample.logged.actions))
        for index, model in enumerate(self.models):
            in_fold = np.flatnonzero(fold == index)
            if len(in_fold):
                table[in_fold] = model(sample, rows[in_fold]).T
        return table.T


def _map[Job, Result](
    work: Callable[[Job], Result], jobs: Iterable[Job], n_rows: int
) -> list[Result]:
    if n_rows > _ROWS_FOR_THREADS:
        return list(in_parallel(work, jobs))
    return [work(job) for job in jobs]
