"""Trees of depth two and three on features with few values.

Let Z say which of all the possible tests each row passes. For each action, Z' diag(cost) Z holds the cost
of every pair of tests, from which every tree of depth two follows by subtraction. It is built from sums
by pairs of levels, so the rows are read once; small features are packed together to make the pairs few.
"""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from bayesdecide.solvers.clock import Clock
from bayesdecide.solvers.searches.ranked_features import RankedFeature, View
from bayesdecide.solvers.searches.trees.sweeps import Terms
from bayesdecide.solvers.searches.trees.tallies import add_pairs, by_first_test

_PACKED_LEVELS = 32
_CHUNK = 16_384
_MOST_CELLS = 2**24


class Grams:
    """The tests of some views. `tests` lists each one's view and its last rank on the left."""

    def __init__(self, views: Sequence[View]) -> None:
        self.tests: list[tuple[int, int]] = []
        self._passes: dict[RankedFeature, np.ndarray] = {}  # (level, test)
        for column, own in groupby(enumerate(views), lambda each: each[1].column):
            seen: dict[bytes, tuple[int, int, np.ndarray]] = {}
            for index, view in own:
                ranks = np.arange(column.levels) if view.ranks is None else view.ranks
                for cut in range(column.levels - 1):
                    seen.setdefault(
                        ((ranks <= cut) ^ (ranks[-1] <= cut)).tobytes(), (index, cut, ranks <= cut)
                    )
            self.tests += [(index, cut) for index, cut, _ in seen.values()]
            self._passes[column] = np.array([passes for *_, passes in seen.values()], float).T
        groups = _packed(list(self._passes))
        self._starts = np.cumsum([0, *(np.prod([c.levels for c in group]) for group in groups)])
        self._codes = np.empty((len(groups), len(views[0].column.level)), np.uint16)
        # The last test is one that every row passes, which gives the totals.
        self._z, test = np.zeros((self._starts[-1], len(self.tests) + 1)), 0
        self._z[: self._starts[1], -1] = 1
        for index, group in enumerate(groups):
            shape, code = [column.levels for column in group], np.zeros(1, np.int32)
            for column, level in zip(group, np.indices(shape).reshape(len(shape), -1), strict=True):
                code, passes = code * column.levels + column.level, self._passes[column]
                self._z[
                    self._starts[index] : self._starts[index + 1], test : test + passes.shape[1]
                ] = passes[level]
                test += passes.shape[1]
            self._codes[index] = code

    def costs(self, rows: np.ndarray, depth: int, terms: Terms, clock: Clock) -> np.ndarray:
        """Return the cost of the best tree that starts with each test."""
        # Costs are taken against the first action's, which saves a channel.
        table = terms.table[:, 1 : terms.actions + len(terms.need)].copy()
        table[:, : terms.actions - 1] -= terms.table[:, :1]
        offset = terms.table[:, 0].take(rows).sum()
        each = 4e-10 * len(rows) * len(self._codes) ** 2 * table.shape[1]

        def gram(own: np.ndarray) -> np.ndarray:
            step = len(own) // (1 + len(own) // _CHUNK) + 1
            runs = [own[start : start + step] for start in range(0, len(own) + 1, step)]
            sums = clock.map(
                lambda run: add_pairs(self._codes, self._starts, run, table), runs, each
            )
            return self._z.T @ sum(sums[1:], sums[0]) @ self._z

        whole, leaves = gram(rows), (terms.actions, terms.need, terms.penalty)
        if depth == 2:
            return offset + by_first_test(whole, *leaves)[:-1]

        def by_column(column: RankedFeature) -> np.ndarray:
            level, passes = column.level.take(rows), self._passes[column]
            commonest = np.bincount(level).argmax()  # its sums follow by subtraction
            others = [own for own in range(column.levels) if own != commonest]
            parts = np.array([gram(rows.compress(level == own)) for own in others])
            side = np.tensordot(np.abs(passes[others] - passes[commonest]).T, parts, 1)
            return np.array(
                [sum(by_first_test(g, *leaves).min() for g in (own, whole - own)) for own in side]
            )

        return offset + np.concatenate(clock.map(by_column, self._passes, each * len(self._passes)))


class GramCost(NamedTuple):
    """The sizes on which the time of `Grams.costs` depends."""

    columns: int
    groups: int
    levels: int
    tests: int
    widest: int

    @classmethod
    def of(cls, views: Sequence[View]) -> GramCost:
        """Count without building anything."""
        orders = Counter(view.column for view in views)
        tests = [min(n * (c.levels - 1), 2 ** min(c.levels - 1, 30)) for c, n in orders.items()]
        sizes = [math.prod(column.levels for column in group) for group in _packed(list(orders))]
        return cls(
            len(orders),
            len(sizes),
            sum(sizes),
            sum(tests),
            max(*tests, *(c.levels for c in orders)),
        )

    def seconds(self, rows: int, depth: int, channels: int) -> float:
        """Return a rough time, which is infinite if the arrays would be too large."""
        columns, groups, levels, tests, widest = self
        if (
            depth not in (2, 3)
            or max(tests, levels) ** 2 * channels * widest ** (depth - 2) > _MOST_CELLS
        ):
            return np.inf
        scatter, choose = 4e-10 * rows * groups**2, 1.5e-9 * tests**2 + 1e-5
        product = 6e-11 * levels * tests * (levels + tests) + 3e-9 * levels**2 + 2e-5
        if depth == 2:
            return channels * (scatter + product + choose)
        return channels * (columns * scatter + min(levels, tests) * product + 2 * tests * choose)


def _packed(columns: Sequence[RankedFeature]) -> list[list[RankedFeature]]:
    groups: list[list[RankedFeature]] = []
    size = np.inf
    for column in columns:
        if size * column.levels > _PACKED_LEVELS:
            groups.append([])
            size = 1
        groups[-1].append(column)
        size *= column.levels
    return groups
