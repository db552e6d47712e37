"""Sums over partitions from which any contrast's mean and jackknife error follow, as in `Sample`.

Let row or cluster i have weight w_i and weighted terms t_i, and let W be the total weight. Leaving it out
moves the mean m of a contrast c by ``-(c·t_i - m w_i) / (W - w_i)``. The jackknife variance (Tukey 1958)
is here (n - 1) / n times the sum of the squares of those moves. That sum is a quadratic form in c and m,
so its matrix can be added up in one pass, before either is known.
"""

from dataclasses import dataclass

import numpy as np

from bayesdecide.offpolicy.sample import MeanEstimate

# Between equal rules the variance cancels, and this share of its terms' size is only rounding.
_CANCELLATION_ERROR = 1e-13


@dataclass(frozen=True, eq=False, kw_only=True)
class Moments:
    """The weighted sums of some terms, the matrix of that quadratic form, and the number of rows or clusters.

    The last term is one for every row, so its sum is the total weight.
    """

    sums: np.ndarray
    products: np.ndarray
    size: int

    @classmethod
    def of(cls, total_weight: float, weighted: np.ndarray) -> Moments:
        """Take (row or cluster, term) weighted sums."""
        weight_of_the_rest = total_weight - weighted[:, -1:]
        scaled = weighted / weight_of_the_rest
        return cls(sums=weighted.sum(axis=0), products=scaled.T @ scaled, size=len(weighted))

    def __add__(self, other: Moments) -> Moments:
        return Moments(
            sums=self.sums + other.sums,
            products=self.products + other.products,
            size=self.size + other.size,
        )

    def estimate(self, contrast: np.ndarray) -> MeanEstimate:
        """Return the mean of a combination of the terms, with its standard error."""
        mean = float(contrast @ self.sums / self.sums[-1])
        centred = np.append(contrast[:-1], contrast[-1] - mean)
        sum_of_squares = centred @ self.products @ centred
        if sum_of_squares <= _CANCELLATION_ERROR * (centred**2 @ np.diag(self.products)):
            sum_of_squares = 0.0
        df = self.size - 1
        return MeanEstimate(mean, float(np.sqrt(sum_of_squares * df / self.size)), df)
