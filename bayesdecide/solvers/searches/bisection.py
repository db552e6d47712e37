"""Finding the best place to cut without trying them all, by best-first branch and bound.

Costs are never negative, so the best cost of the rows on the left of a cut can only rise as the cut
moves right, and that of the rows on its right can only fall. Between two cuts that have been tried,
none can cost less than the left of the first plus the right of the second.
"""

import heapq
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from bayesdecide.solvers.clock import Clock

_BATCH = 8  # cuts tried side by side; fixed, so that the result does not depend on the cores


class CutResult[Detail](NamedTuple):
    """Lower bounds on each side of a cut, a total that was reached there, and how."""

    left_bound: float
    right_bound: float
    value: float
    detail: Detail | None = None


class _Interval(NamedTuple):
    """Untried cuts of one axis, from `first` to `last` inclusive. Intervals sort by their bound."""

    bound: float
    axis: int
    first: int
    last: int
    left_bound: float
    right_bound: float

    @property
    def middle(self) -> int:
        return (self.first + self.last) // 2


class Bisection[Detail]:
    """Tries the cuts of several axes, in the interval with the lowest bound first.

    Iterating yields each axis and cut that was tried, with its result.

    Parameters
    ----------
    n_cuts
        How many each axis has.
    try_cut
        Takes an axis and a cut.
    cutoff
        Is asked afresh each time, as the best so far falls.
    """

    def __init__(
        self,
        *,
        n_cuts: Sequence[int],
        try_cut: Callable[[int, int], CutResult[Detail]],
        cutoff: Callable[[], float],
        clock: Clock,
        seconds_per_cut: float,
    ) -> None:
        self._try_cut = try_cut
        self._cutoff = cutoff
        self._clock = clock
        self._seconds_per_cut = seconds_per_cut
        self._total_cuts = max(1, sum(n_cuts))
        self.lower_bound = 0.0
        self._heap: list[_Interval] = []
        for axis, count in enumerate(n_cuts):
            self._push(axis, 0, count - 1, left_bound=0.0, right_bound=0.0)

    @property
    def done(self) -> float:
        """The share of the cuts that have been tried or ruled out."""
        cutoff = self._cutoff()
        promising = (interval for interval in self._heap if interval.bound < cutoff)
        n_left = sum(interval.last - interval.first + 1 for interval in promising)
        return 1 - n_left / self._total_cuts

    def __iter__(self) -> Iterator[tuple[int, int, CutResult[Detail]]]:
        while self._is_promising():
            self.lower_bound = self._heap[0].bound
            batch: list[_Interval] = []
            while len(batch) < _BATCH and self._is_promising():
                batch.append(heapq.heappop(self._heap))
            results = self._clock.map(self._try_middle, batch, self._seconds_per_cut * len(batch))
            for interval, result in zip(batch, results, strict=True):
                axis, cut = interval.axis, interval.middle
                self._push(axis, interval.first, cut - 1, interval.left_bound, result.right_bound)
                self._push(axis, cut + 1, interval.last, result.left_bound, interval.right_bound)
                yield axis, cut, result

    def _is_promising(self) -> bool:
        return bool(self._heap) and self._heap[0].bound < self._cutoff()

    def _try_middle(self, interval: _Interval) -> CutResult[Detail]:
        return self._try_cut(interval.axis, interval.middle)

    def _push(
        self, axis: int, first: int, last: int, left_bound: float, right_bound: float
    ) -> None:
        if first <= last:
            interval = _Interval(
                bound=left_bound + right_bound,
                axis=axis,
                first=first,
                last=last,
                left_bound=left_bound,
                right_bound=right_bound,
            )
            heapq.heappush(self._heap, interval)
