"""Sums over partitions from which any contrast's mean and jackknife error follow, as in `Sample`."""

from typing import NamedTuple

import numpy as np

from bayesdecide.offpolicy.sample import MeanEstimate


class Moments(NamedTuple):
    """Weighted sums of some terms, and of the products of what leaving out a row or a cluster moves.

    The last term is one for every row, so its sum is the total weight.
    """

    sums: np.ndarray
    products: np.ndarray
    size: int

    @classmethod
    def of(cls, total_weight: float, weighted: np.ndarray) -> Moments:
        """Take (row or cluster, term) weighted sums."""
        pulls = weighted / (total_weight - weighted[:, -1:])
        return cls(weighted.sum(axis=0), pulls.T @ pulls, len(weighted))

    def estimate(self, contrast: np.ndarray) -> MeanEstimate:
        """Return the mean of a combination of the terms."""
        mean = float(contrast @ self.sums / self.sums[-1])
        centred = np.append(contrast[:-1], contrast[-1] - mean)
        variance = centred @ self.products @ centred
        if variance <= 1e-13 * (
            centred**2 @ np.diag(self.products)
        ):  # rounding, between equal rules
            variance = 0.0
        return MeanEstimate(
            mean, float(np.sqrt(variance * (self.size - 1) / self.size)), self.size - 1
        )
