"""Units depend on each other if one random draw reaches both, as when they share a neighbour."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee

from bayesdecide.networks.kernels import dependent_sums, greedy_colours
from bayesdecide.offpolicy.sample import MeanEstimate

_FOLDS = (5, 20, 80, 320)


class Dependence:
    """`sources` marks, for each unit, the draws that decide its state."""

    def __init__(self, sources: sparse.csr_array) -> None:
        self._sources, self._users = sources, sparse.csr_array(sources.T)
        self._arrays = [
            part.astype(np.int64)
            for own in (sources, self._users)
            for part in (own.indptr, own.indices)
        ]

    @cached_property
    def colours(self) -> int:
        """The number of groups of mutually independent units that a greedy colouring needs."""
        crowding = self._sources @ self._users.sum(axis=1)
        return int(greedy_colours(*self._arrays, np.argsort(-crowding, kind="stable")).max()) + 1

    @cached_property
    def order(self) -> np.ndarray:
        """The units in an order that keeps dependent ones near each other."""
        both = sparse.block_array([[None, self._sources], [self._users, None]], format="csr")
        order = reverse_cuthill_mckee(both, symmetric_mode=True)
        return order[order < self._sources.shape[0]]

    def touched_by(self, units: np.ndarray) -> np.ndarray:
        """Tell which units depend on any of these."""
        touched = np.zeros(self._sources.shape[0], bool)
        touched[self._users[np.unique(self._sources[units].indices)].indices] = True
        return touched

    def folds(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield each fold, and the units independent of it. Folds shrink until enough of those are left."""
        for count in _FOLDS:
            folds = np.array_split(self.order, min(count, len(self.order)))
            if (
                np.mean([self.touched_by(fold).mean() for fold in folds[:: max(1, count // 5)]])
                < 0.6
            ):
                break
        return ((fold, ~self.touched_by(fold)) for fold in folds)

    def estimates(self, values: np.ndarray, weight: np.ndarray) -> list[MeanEstimate]:
        """Return the weighted mean of each row of values, with an error from all dependent pairs."""
        share = weight / weight.sum()
        means = values @ share
        pulls = np.ascontiguousarray(np.vstack([share * (values - means[:, None]), share]).T)
        *variances, tied = (pulls * dependent_sums(*self._arrays, pulls)).sum(axis=0)
        # Centring takes out the share of pairs that are dependent. A sum over pairs can also come out too
        # small, or negative, by chance, so it is never taken below that for independent units.
        variances = np.maximum(variances, (pulls[:, :-1] ** 2).sum(axis=0)) / max(1 - tied, 1e-12)
        df = int(1 / tied + 1e-9) - 1
        return [
            MeanEstimate(float(m), float(np.sqrt(v)), max(df, 0))
            for m, v in zip(means, variances, strict=True)
        ]
