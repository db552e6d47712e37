"""Units depend on each other if one random draw reaches both, as when they share a neighbour."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee

from bayesdecide.networks.kernels import dependent_sums, greedy_colours
from bayesdecide.offpolicy.sample import MeanEstimate

# Smaller folds leave more units that are independent of each, but need more regressions.
_FOLD_COUNTS = (5, 20, 80, 320)
_MOST_TOUCHED = (
    0.6  # the share of the units that may depend on a fold, and so be lost to its regression
)
_FOLDS_CHECKED = 5  # to estimate that share
_ROUNDING = 1e-9
_TINY = 1e-12  # stands in for zero in a division


class Dependence:
    """The dependency graph of the units. Row i of `sources` marks the draws that decide unit i's state."""

    def __init__(self, sources: sparse.csr_array) -> None:
        self._sources = sources
        self._users = sparse.csr_array(sources.T)  # the units that each draw reaches
        self._kernel_arguments = [
            part.astype(np.int64)
            for part in (sources.indptr, sources.indices, self._users.indptr, self._users.indices)
        ]

    @cached_property
    def colours(self) -> int:
        """The number of groups of mutually independent units that a greedy colouring needs."""
        crowding = self._sources @ self._users.sum(axis=1)
        most_crowded_first = np.argsort(-crowding, kind="stable")
        return int(greedy_colours(*self._kernel_arguments, most_crowded_first).max()) + 1

    @cached_property
    def order(self) -> np.ndarray:
        """The units in an order that keeps dependent ones near each other (Cuthill and McKee 1969)."""
        bipartite = sparse.block_array([[None, self._sources], [self._users, None]], format="csr")
        order = reverse_cuthill_mckee(bipartite, symmetric_mode=True)
        return order[order < self._sources.shape[0]]

    def touched_by(self, units: np.ndarray) -> np.ndarray:
        """Tell which units depend on any of these."""
        touched = np.zeros(self._sources.shape[0], bool)
        touched[self._users[np.unique(self._sources[units].indices)].indices] = True
        return touched

    def folds(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield each fold, and the units independent of it. Folds shrink until enough of those are left."""
        for n_folds in _FOLD_COUNTS:
            folds = np.array_split(self.order, min(n_folds, len(self.order)))
            checked = folds[:: max(1, n_folds // _FOLDS_CHECKED)]
            if np.mean([self.touched_by(fold).mean() for fold in checked]) < _MOST_TOUCHED:
                break
        return ((fold, ~self.touched_by(fold)) for fold in folds)

    def estimates(self, values: np.ndarray, weight: np.ndarray) -> list[MeanEstimate]:
        """Return the weighted mean of each row of values, with an error from all dependent pairs."""
        share = weight / weight.sum()
        means = values @ share
        influences = share * (values - means[:, None])
        # With the shares as a last column, the same pass gives the share of pairs that are dependent.
        columns = np.ascontiguousarray(np.vstack([influences, share]).T)
        pair_sums = (columns * dependent_sums(*self._kernel_arguments, columns)).sum(axis=0)
        dependent_share = pair_sums[-1]

        # A sum over pairs can come out too small, or negative, by chance, so it is never taken below that
        # for independent units. Centring takes out the dependent share, which is then put back.
        if_independent = (columns[:, :-1] ** 2).sum(axis=0)
        variances = np.maximum(pair_sums[:-1], if_independent) / max(1 - dependent_share, _TINY)
        df = max(int(1 / dependent_share + _ROUNDING) - 1, 0)
        return [
            MeanEstimate(float(mean), float(np.sqrt(variance)), df)
            for mean, variance in zip(means, variances, strict=True)
        ]
