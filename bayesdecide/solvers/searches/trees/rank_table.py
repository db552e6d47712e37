"""The orderings of a tree's features, as arrays that are built once and serve every table of costs."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayesdecide.policies.forms import Form
from bayesdecide.solvers.searches.ranked_features import Ordering
from bayesdecide.solvers.searches.trees.compiled import kernel
from bayesdecide.solvers.searches.trees.pair_sums import PairSums, PairSumSizes
from bayesdecide.solvers.searches.trees.sweeps import BY_SUBSET, IN_ORDER, ROOT_ONLY, SortedRows

type Sides = tuple[np.ndarray, np.ndarray]  # the rows on the left, and those on the right


class Cut(NamedTuple):
    """The rows on the left are those with at most this rank in an ordering."""

    ordering: int
    rank: int


class RankTable:
    """Each row's rank in each ordering.

    With `free_subsets`, each level of a category may choose its side of a last split by itself, so that
    such a split needs only one of the category's orderings.

    Attributes
    ----------
    ranks : (ordering, row)
    n_levels, roles : (ordering,)
    """

    def __init__(self, orderings: Sequence[Ordering], free_subsets: bool) -> None:
        self._orderings = orderings
        self.ranks = np.array([ordering.row_ranks for ordering in orderings])
        self.n_levels = np.array([ordering.column.levels for ordering in orderings])
        self.roles = np.full(len(orderings), IN_ORDER)
        for index, (column, _) in enumerate(orderings):
            if free_subsets and column.splits_by_subset:
                is_first = index == 0 or column is not orderings[index - 1].column
                self.roles[index] = BY_SUBSET if is_first else ROOT_ONLY
        self.pair_sum_sizes = PairSumSizes.of(orderings)

    def __len__(self) -> int:
        return len(self._orderings)

    @cached_property
    def pair_sums(self) -> PairSums:
        """The orderings' tests."""
        return PairSums(self._orderings)

    def sides(self, rows: np.ndarray, cut: Cut) -> Sides:
        """Return the rows on each side of a cut."""
        is_left = self.ranks[cut.ordering].take(rows) <= cut.rank
        return rows.compress(is_left), rows.compress(~is_left)

    def form(self, cut: Cut, sides: Sides, on_left: Form, on_right: Form) -> Form:
        """Return the rule that makes a cut, and gives each side its own rule."""
        return self._orderings[cut.ordering].column.split(*sides, on_left, on_right)

    def sorted(self, rows: np.ndarray) -> SortedRows:
        """Return some rows in each ordering."""
        order, is_last = _select(self._order, self.ranks, rows)
        return SortedRows(order=order, is_last=is_last, roles=self.roles)

    def cut_at(self, rows: SortedRows, ordering: int, position: int) -> Cut:
        """Return the cut that has this many of the rows on its left."""
        last_on_left = rows.order[ordering, position - 1]
        return Cut(ordering, int(self.ranks[ordering, last_on_left]))

    @cached_property
    def _order(self) -> np.ndarray:
        return _counting_sort(self.ranks, self.n_levels)


@kernel
def _counting_sort(ranks: np.ndarray, n_levels: np.ndarray) -> np.ndarray:
    """Return each ordering's rows in order of rank."""
    order = np.empty(ranks.shape, np.int32)
    for ordering in range(len(ranks)):
        starts = np.zeros(n_levels[ordering] + 1, np.int32)
        for rank in ranks[ordering]:
            starts[rank + 1] += 1
        for rank in range(n_levels[ordering]):
            starts[rank + 1] += starts[rank]
        for row, rank in enumerate(ranks[ordering]):
            order[ordering, starts[rank]] = row
            starts[rank] += 1
    return order


@kernel
def _select(
    full_order: np.ndarray, ranks: np.ndarray, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Filter the order of all rows down to some of them, and mark the last of each run of ties."""
    is_selected = np.zeros(full_order.shape[1], np.uint8)
    for row in rows:
        is_selected[row] = 1
    order = np.empty((len(full_order), len(rows)), np.int32)
    is_last = np.ones((len(full_order), len(rows)), np.bool_)
    for ordering in range(len(full_order)):
        count = 0
        for row in full_order[ordering]:
            if count < len(rows):
                order[ordering, count] = row  # overwritten unless selected, which saves a branch
                count += int(is_selected[row])
        for position in range(len(rows) - 1):
            rank = ranks[ordering, order[ordering, position]]
            is_last[ordering, position] = rank != ranks[ordering, order[ordering, position + 1]]
    return order, is_last
