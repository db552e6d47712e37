"""Finding the best place to cut without trying them all.

Costs are never negative, so the best cost of the rows on the left of a cut can only rise as the cut
moves right, and that of the rows on its right can only fall. Between two cuts that have been tried,
none can cost less than the left of the first plus the right of the second.
"""

import heapq
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from bayesdecide.solvers.clock import Clock

_BATCH = 8  # cuts tried side by side; fixed, so that the result does not depend on the cores


class Tried(NamedTuple):
    """Lower bounds on each side of a cut, a total that was reached there, and how."""

    left: float
    right: float
    value: float
    detail: Any = None


class Bisection:
    """Tries the cuts of several lines, in the interval with the lowest bound first.

    `attempt` takes a line and a cut. `ceiling` is asked afresh each time, as the best so far falls.
    """

    def __init__(
        self,
        cuts: Sequence[int],
        attempt: Callable[[int, int], Tried],
        ceiling: Callable[[], float],
        clock: Clock,
        seconds: float,
    ) -> None:
        self._attempt, self._ceiling, self._clock, self._seconds = attempt, ceiling, clock, seconds
        self._open: list[Any] = [
            (0.0, line, 0, count - 1, 0.0, 0.0) for line, count in enumerate(cuts) if count
        ]
        self._total = max(1, sum(cuts))
        self.floor = 0.0

    @property
    def done(self) -> float:
        """The share of the cuts that have been tried or ruled out."""
        ceiling = self._ceiling()
        return (
            1
            - sum(high - low + 1 for bound, _, low, high, *_ in self._open if bound < ceiling)
            / self._total
        )

    def __iter__(self) -> Iterator[tuple[int, int, Tried]]:
        while self._open and self._open[0][0] < self._ceiling():
            self.floor, batch = self._open[0][0], list[Any]()
            while self._open and len(batch) < _BATCH and self._open[0][0] < self._ceiling():
                batch.append(heapq.heappop(self._open))
            jobs = [(line, (low + high) // 2) for _, line, low, high, *_ in batch]
            results = self._clock.map(
                lambda job: self._attempt(*job), jobs, self._seconds * len(jobs)
            )
            for (_, line, low, high, left, right), (_, cut), tried in zip(
                batch, jobs, results, strict=True
            ):
                for part in ((low, cut - 1, left, tried.right), (cut + 1, high, tried.left, right)):
                    if part[0] <= part[1]:
                        heapq.heappush(self._open, (part[2] + part[3], line, *part))
                yield line, cut, tried
