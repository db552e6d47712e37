"""Lists of subtrees, held as arrays of their costs and uses. A tree is spelled out only when it is wanted."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bayesdecide.solvers.clock import OutOfTimeError
from bayesdecide.solvers.searches.trees.compiled import kernel
from bayesdecide.solvers.searches.trees.rank_table import Cut

MAX_SUBTREES = 2**22  # in one list, which bounds the memory

type Shape = int | tuple[Cut, Shape, Shape]  # an action, or a cut and what is on its two sides


class Subtrees(NamedTuple):
    """Subtrees of one set of rows.

    Attributes
    ----------
    values : (subtree, 1 + limit)
        Each one's priced cost, and then its uses.
    shape_of
        Takes a position in the list.
    """

    values: np.ndarray
    shape_of: Callable[[int], Shape]

    @classmethod
    def leaves(cls, values: np.ndarray) -> Subtrees:
        """Return one leaf for each action."""
        return cls(values, lambda action: action)

    @property
    def priced_costs(self) -> np.ndarray:
        """Each one's cost with its uses charged."""
        return self.values[:, 0]

    @property
    def uses(self) -> np.ndarray:
        """Each one's (subtree, limit) uses."""
        return self.values[:, 1:]

    def take(self, positions: np.ndarray) -> Subtrees:
        """Return some of them."""
        shape_of = self.shape_of  # so that the closure does not keep the values alive
        return Subtrees(self.values[positions], lambda index: shape_of(int(positions[index])))


def paired(left: Subtrees, right: Subtrees, cut: Cut, cutoff: float) -> Subtrees:
    """Return every tree with one subtree on each side of a cut whose priced cost is under a cutoff."""
    right = right.take(np.argsort(right.priced_costs, kind="stable"))
    n_partners = np.searchsorted(right.priced_costs, cutoff - left.priced_costs)
    _require_room(n_partners.sum())
    on_left = np.repeat(np.arange(len(n_partners)), n_partners)
    on_right = np.arange(len(on_left)) - np.repeat(n_partners.cumsum() - n_partners, n_partners)
    left_shape, right_shape = left.shape_of, right.shape_of

    def shape_of(index: int) -> Shape:
        return cut, left_shape(int(on_left[index])), right_shape(int(on_right[index]))

    return Subtrees(left.values[on_left] + right.values[on_right], shape_of)


def concatenated(parts: list[Subtrees]) -> Subtrees:
    """Return several lists as one."""
    starts = np.cumsum([0, *(len(part.values) for part in parts)])
    _require_room(starts[-1])
    shapes = [part.shape_of for part in parts]

    def shape_of(index: int) -> Shape:
        part = int(np.searchsorted(starts, index, "right")) - 1
        return shapes[part](int(index - starts[part]))

    return Subtrees(np.concatenate([part.values for part in parts]), shape_of)


@kernel
def best_pair(
    left: np.ndarray, right: np.ndarray, bounds: np.ndarray, cutoff: float
) -> tuple[int, int]:
    """Return the two rows of (cost, uses...) with the least total under a cutoff and within bounds.

    Both lists are sorted by cost. The result is (-1, -1) if there are none.
    """
    n_limits = len(bounds)
    least_use_so_far = np.empty((n_limits, len(right)))
    for limit in range(n_limits):
        least_use = np.inf
        for on_right in range(len(right)):
            least_use = min(least_use, right[on_right, 1 + limit])
            least_use_so_far[limit, on_right] = least_use

    best = (-1, -1)
    for on_left in range(len(left)):
        # A binary search for each limit skips to the first partner that could fit.
        start = 0
        for limit in range(n_limits):
            end = len(right)
            while start < end:
                middle = (start + end) // 2
                if left[on_left, 1 + limit] + least_use_so_far[limit, middle] <= bounds[limit]:
                    end = middle
                else:
                    start = middle + 1
        for on_right in range(start, len(right)):
            cost = left[on_left, 0] + right[on_right, 0]
            if cost >= cutoff:
                break
            fits = True
            for limit in range(n_limits):
                fits &= left[on_left, 1 + limit] + right[on_right, 1 + limit] <= bounds[limit]
            if fits:
                best = (on_left, on_right)
                cutoff = cost
    return best


def _require_room(n_subtrees: int) -> None:
    if n_subtrees >= MAX_SUBTREES:
        raise OutOfTimeError  # the search ends with the gap that it has reached
