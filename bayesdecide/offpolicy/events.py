"""An allowance for rare events that a small group of rows happened not to show.

An arm with no events has a sample variance of zero, but an unknown rate. As in Wilson's (1927)
interval, the variance must be the one at the interval's end, where the arm would have had more events.
An estimate is a sum of residuals r times their influence u, and one more event of size s adds ``u s`` to
it and ``(u s)²`` to its variance. The size is read from all rows together, through their cumulants κ:

    skew = Σu³ / Σu² × κ₃ / κ₂
        how fast the variance grows with the true mean
    pseudo_event_variance = 2 Σu⁴ / Σu² × κ₄ / κ₂
        the variance of two pseudo-events (Agresti and Caffo 2000)

For rare events κ₃ / κ₂ is s and κ₄ / κ₂ is s². For normal noise both are zero, and nothing changes. Both
terms shrink faster than the ordinary error, so an arm with many events is judged by its own variance.
"""

from typing import NamedTuple

import numpy as np

from bayesdecide.offpolicy.sample import MeanEstimate

_PSEUDO_EVENTS = 2  # one for each side of a comparison
_ROUNDING = 1e-12  # a variance below this share of the mean square is only rounding error


def power_sums(values: np.ndarray) -> np.ndarray:
    """Return the sums of the powers from zero to four, which add up over partitions."""
    squares = values * values
    return np.array([len(values), values.sum(), squares.sum(), squares @ values, squares @ squares])


class RareEvents(NamedTuple):
    """The typical size of a rare event among some residuals, with its sign, and its typical square."""

    size: float
    square: float

    @classmethod
    def of(cls, by_row: np.ndarray, by_cluster: np.ndarray | None = None) -> RareEvents:
        """Read the `power_sums` of the rows' residuals, and of their totals in each assigned cluster.

        An event that strikes a whole cluster is larger than any one row shows.
        """
        candidates = [cls._of(sums) for sums in (by_row, by_cluster) if sums is not None]
        return max(candidates, key=lambda events: events.square)

    @classmethod
    def _of(cls, sums: np.ndarray) -> RareEvents:
        _, mean, second, third, fourth = sums / sums[0]
        variance = second - mean**2
        if variance <= _ROUNDING * second:
            return cls(size=0.0, square=0.0)
        third_cumulant = third - 3 * mean * second + 2 * mean**3
        fourth_central = fourth - 4 * mean * third + 6 * mean**2 * second - 3 * mean**4
        fourth_cumulant = fourth_central - 3 * variance**2
        return cls(size=third_cumulant / variance, square=max(fourth_cumulant / variance, 0.0))

    def allow_for(self, estimate: MeanEstimate, influence_sums: np.ndarray) -> MeanEstimate:
        """Add the allowance, given the `power_sums` of each residual's influence on the estimate."""
        second, third, fourth = influence_sums[2:]
        if second == 0:
            return estimate
        return estimate._replace(
            skew=float(self.size * third / second),
            pseudo_event_variance=float(_PSEUDO_EVENTS * self.square * fourth / second),
        )
