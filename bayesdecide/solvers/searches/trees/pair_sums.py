"""Trees of depth two and three on features with few values.

Let Z say which of all the possible tests each row passes. For each action, Z' diag(cost) Z holds the cost
of every pair of tests, from which every tree of depth two follows by subtraction, as in MurTree
(Demirović et al. 2022). It is built from sums by pairs of levels, so the rows are read once. Features
with few levels are packed into groups, whose levels are their combinations, to make the pairs few.
"""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from bayesdecide.solvers.clock import Clock
from bayesdecide.solvers.searches.ranked_features import Ordering, RankedFeature
from bayesdecide.solvers.searches.trees.compiled import kernel
from bayesdecide.solvers.searches.trees.cost_table import CostTable

_MAX_GROUP_LEVELS = 32  # larger groups make fewer passes over the rows, but larger tables of sums
_ROWS_PER_JOB = 16_384  # fixed, so that the order of the sums does not depend on the cores
_MAX_CELLS = 2**24  # floats in the sums, which is 128 MB
_MAX_EXPONENT = 30  # of a feature's count of subsets, past which there are far too many anyway

# Rough seconds, for each quantity, which decide between this method and sweeps.
_SECONDS_PER_ADDITION = 4e-10  # of one row to one pair of groups
_SECONDS_PER_PRODUCT = 6e-11  # within a matrix product
_SECONDS_PER_LEVEL_PAIR = 3e-9
_SECONDS_PER_TEST_PAIR = 1.5e-9
_SECONDS_PER_CALL = 1e-5


class PairSums:
    """The tests of some orderings. `tests` lists each one's ordering and its last rank on the left."""

    def __init__(self, orderings: Sequence[Ordering]) -> None:
        self.tests: list[tuple[int, int]] = []
        self._passes: dict[RankedFeature, np.ndarray] = {}  # (level, test)
        for column, numbered in groupby(enumerate(orderings), lambda pair: pair[1].column):
            tests = _distinct_tests(dict(numbered))
            self.tests += tests
            self._passes[column] = np.array(list(tests.values()), float).T

        groups = _packed(list(self._passes))
        n_rows = len(orderings[0].column.level)
        self._starts = np.cumsum([0, *map(_combinations, groups)])
        self._codes = np.empty((len(groups), n_rows), np.uint16)  # each row's level in each group
        # Z has a row for each level of each group. Every row passes its last test, which gives totals.
        self._z = np.zeros((self._starts[-1], len(self.tests) + 1))
        self._z[: self._starts[1], -1] = 1
        first_test = 0
        for index, group in enumerate(groups):
            shape = [column.levels for column in group]
            member_levels = np.indices(shape).reshape(len(shape), -1)
            z = self._z[self._starts[index] : self._starts[index + 1]]
            codes = np.zeros(1, np.int32)
            for column, levels in zip(group, member_levels, strict=True):
                passes = self._passes[column]
                z[:, first_test : first_test + passes.shape[1]] = passes[levels]
                first_test += passes.shape[1]
                codes = codes * column.levels + column.level
            self._codes[index] = codes

    def tree_costs(
        self, rows: np.ndarray, depth: int, costs: CostTable, clock: Clock
    ) -> np.ndarray:
        """Return the cost of the best tree that starts with each test."""
        # Costs are taken against the first action's, which saves one quantity.
        table = costs.table[:, 1 : costs.n_actions + len(costs.minimums)].copy()
        table[:, : costs.n_actions - 1] -= costs.table[:, :1]
        first_action_cost = costs.table[:, 0].take(rows).sum()
        seconds = _SECONDS_PER_ADDITION * len(rows) * len(self._codes) ** 2 * table.shape[1]

        def sums_of(subset: np.ndarray) -> np.ndarray:
            n_jobs = 1 + len(subset) // _ROWS_PER_JOB
            step = len(subset) // n_jobs + 1
            jobs = [subset[start : start + step] for start in range(0, len(subset) + 1, step)]
            first, *rest = clock.map(
                lambda job: _sum_by_level_pairs(self._codes, self._starts, job, table),
                jobs,
                seconds,
            )
            return self._z.T @ sum(rest, first) @ self._z

        def depth_two_costs(sums: np.ndarray) -> np.ndarray:
            return _depth_two_costs(sums, costs.n_actions, costs.minimums, costs.penalty)

        all_sums = sums_of(rows)
        if depth == 2:
            return first_action_cost + depth_two_costs(all_sums)[:-1]

        def depth_three_costs(column: RankedFeature) -> list[float]:
            level = column.level.take(rows)
            passes = self._passes[column]
            # The side with the commonest level follows by subtraction, so its rows are never read.
            commonest = np.bincount(level).argmax()
            others = [other for other in range(column.levels) if other != commonest]
            by_level = np.array([sums_of(rows.compress(level == other)) for other in others])
            is_opposite = np.abs(passes[others] - passes[commonest]).T
            return [
                sum(depth_two_costs(sums).min() for sums in (side, all_sums - side))
                for side in np.tensordot(is_opposite, by_level, 1)
            ]

        by_column = clock.map(depth_three_costs, self._passes, seconds * len(self._passes))
        return first_action_cost + np.concatenate(by_column)


class PairSumSizes(NamedTuple):
    """The sizes on which the time of `PairSums.tree_costs` depends.

    `n_levels` is over all groups, and `widest` is the most tests or levels of any one feature.
    """

    n_features: int
    n_groups: int
    n_levels: int
    n_tests: int
    widest: int

    @classmethod
    def of(cls, orderings: Sequence[Ordering]) -> PairSumSizes:
        """Count without building anything."""
        n_orderings = Counter(ordering.column for ordering in orderings)
        n_tests = [
            min(count * (column.levels - 1), 2 ** min(column.levels - 1, _MAX_EXPONENT))
            for column, count in n_orderings.items()
        ]
        groups = _packed(list(n_orderings))
        return cls(
            n_features=len(n_orderings),
            n_groups=len(groups),
            n_levels=sum(map(_combinations, groups)),
            n_tests=sum(n_tests),
            widest=max(*n_tests, *(column.levels for column in n_orderings)),
        )

    def seconds(self, n_rows: int, depth: int, n_quantities: int) -> float:
        """Return a rough time, which is infinite at other depths or if the sums would be too large."""
        n_features, n_groups, n_levels, n_tests, widest = self
        if depth not in (2, 3):
            return np.inf
        if max(n_tests, n_levels) ** 2 * n_quantities * widest ** (depth - 2) > _MAX_CELLS:
            return np.inf
        adding = _SECONDS_PER_ADDITION * n_rows * n_groups**2
        multiplying = (
            _SECONDS_PER_PRODUCT * n_levels * n_tests * (n_levels + n_tests)
            + _SECONDS_PER_LEVEL_PAIR * n_levels**2
            + 2 * _SECONDS_PER_CALL
        )
        choosing = _SECONDS_PER_TEST_PAIR * n_tests**2 + _SECONDS_PER_CALL
        if depth == 2:
            return n_quantities * (adding + multiplying + choosing)
        n_subsets = min(n_levels, n_tests)
        return n_quantities * (
            n_features * adding + n_subsets * multiplying + 2 * n_tests * choosing
        )


def _distinct_tests(orderings: dict[int, Ordering]) -> dict[tuple[int, int], np.ndarray]:
    """Return which levels pass each cut of one feature's orderings, without repeats or complements."""
    tests = {}
    partitions = set()
    for index, (column, level_ranks) in orderings.items():
        ranks = np.arange(column.levels) if level_ranks is None else level_ranks
        for rank in range(column.levels - 1):
            passes = ranks <= rank
            partition = (passes != passes[-1]).tobytes()
            if partition not in partitions:
                partitions.add(partition)
                tests[index, rank] = passes
    return tests


def _packed(columns: Sequence[RankedFeature]) -> list[list[RankedFeature]]:
    groups: list[list[RankedFeature]] = []
    for column in columns:
        if groups and _combinations(groups[-1]) * column.levels <= _MAX_GROUP_LEVELS:
            groups[-1].append(column)
        else:
            groups.append([column])
    return groups


def _combinations(group: list[RankedFeature]) -> int:
    return math.prod(column.levels for column in group)


@kernel
def _sum_by_level_pairs(
    codes: np.ndarray, starts: np.ndarray, rows: np.ndarray, table: np.ndarray
) -> np.ndarray:
    """Return the (quantity, level, level) sums of some rows. `starts` is where each group's levels begin."""
    n_groups = len(codes)
    n_quantities = table.shape[1]
    # The rows are gathered first, so that the many passes read memory in order.
    row_codes = np.empty((n_groups, len(rows)), np.uint16)
    for group in range(n_groups):
        for index, row in enumerate(rows):
            row_codes[group, index] = codes[group, row]
    row_values = np.empty((n_quantities, len(rows)))
    for index, row in enumerate(rows):
        for quantity in range(n_quantities):
            row_values[quantity, index] = table[row, quantity]

    sums = np.zeros((n_quantities, starts[-1], starts[-1]))
    for quantity in range(n_quantities):
        values = row_values[quantity]
        for one in range(n_groups):
            for other in range(one + 1):
                first = row_codes[one]
                second = row_codes[other]
                width = np.uint32(starts[other + 1] - starts[other])
                cells = np.zeros((starts[one + 1] - starts[one]) * np.intp(width))
                for index in range(len(rows)):
                    cells[np.uint32(first[index] * width + second[index])] += values[index]
                for cell in range(len(cells)):
                    down = starts[one] + cell // width
                    across = starts[other] + cell % width
                    sums[quantity, down, across] = sums[quantity, across, down] = cells[cell]
    return sums


@kernel
def _depth_two_costs(
    sums: np.ndarray, n_actions: int, minimums: np.ndarray, penalty: float
) -> np.ndarray:
    """Return the cost of the best tree of depth two that starts with each test, and last of one leaf.

    `sums` is (quantity, test, test), and every row passes the last test. Its quantities are each later
    action's cost less the first action's, and then the counts.
    """
    n_tests = sums.shape[1]
    last = n_tests - 1
    first_count = n_actions - 1
    tree_costs = np.zeros(n_tests)
    # On one side of the first test, the best leaf for those who pass each second test, or fail it.
    if_passed = np.empty(n_tests)
    if_failed = np.empty(n_tests)
    for first in range(n_tests):
        for side in range(1 if first == last else 2):
            # A side's sums are those of the rows that pass the first test, or everyone's less those.
            sign, of_everyone = (1.0, 0.0) if side == 0 else (-1.0, 1.0)
            for second in range(n_tests):
                if_passed[second] = if_failed[second] = 0.0
            for quantity in range(len(sums)):
                with_first = sums[quantity, first]
                everyone = sums[quantity, last]
                whole_side = sign * with_first[last] + of_everyone * everyone[last]
                is_count = quantity >= first_count
                # Counts are whole numbers but for rounding.
                too_few = minimums[quantity - first_count] - 0.5 if is_count else 0.0
                for second in range(n_tests):
                    passed = sign * with_first[second] + of_everyone * everyone[second]
                    failed = whole_side - passed
                    if is_count:
                        if_passed[second] = np.inf if passed < too_few else if_passed[second]
                        if_failed[second] = np.inf if failed < too_few else if_failed[second]
                    else:
                        if_passed[second] = min(if_passed[second], passed)
                        if_failed[second] = min(if_failed[second], failed)
            best = if_passed[last] + penalty
            if first != last:
                for second in range(last):
                    best = min(best, if_passed[second] + if_failed[second] + 2 * penalty)
            tree_costs[first] += best
    return tree_costs
