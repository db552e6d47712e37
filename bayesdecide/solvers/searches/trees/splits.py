"""The best first split of some rows, by whichever method is quickest for them."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayesdecide.solvers.clock import Clock
from bayesdecide.solvers.searches.bisection import Bisection, Tried
from bayesdecide.solvers.searches.ranked_features import View
from bayesdecide.solvers.searches.trees import sweeps
from bayesdecide.solvers.searches.trees.grams import GramCost, Grams
from bayesdecide.solvers.searches.trees.sweeps import BY_ORDER, BY_SUBSET, ONLY_FIRST, Rows, Terms
from bayesdecide.solvers.searches.trees.tallies import list_stumps, sort_rows

_NONE = np.empty((0, 0, 0))
_WAVE = 4  # roots searched side by side; fixed, so that the result does not depend on the cores
_ALL_PASSES = 2**30


class Cut(NamedTuple):
    """The rows on the left are those of a view with at most this rank."""

    view: int
    rank: int


# With the (side, view) costs of the next split, if they are known.
Near = tuple[Cut, np.ndarray | None]


class Ranks:
    """Views as arrays. With `subsets`, a last split of a category needs only one of its orders."""

    def __init__(self, views: Sequence[View], subsets: bool) -> None:
        self.views, self.rank = views, np.array([view.rank for view in views])
        self.levels = np.array([view.column.levels for view in views])
        first = [
            index == 0 or view.column is not views[index - 1].column
            for index, view in enumerate(views)
        ]
        by_subset = [subsets and view.column.is_category for view in views]
        self.roles = np.where(by_subset, np.where(first, BY_SUBSET, ONLY_FIRST), BY_ORDER)
        self.gram_cost = GramCost.of(views)

    @cached_property
    def order(self) -> np.ndarray:
        """Each view's rows in order."""
        return sort_rows(self.rank, self.levels)

    @cached_property
    def grams(self) -> Grams:
        """The views' tests."""
        return Grams(self.views)

    def sides(self, rows: np.ndarray, cut: Cut) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows on each side of a cut."""
        left = self.rank[cut.view].take(rows) <= cut.rank
        return rows.compress(left), rows.compress(~left)


class Splitter:
    """Finds first splits for one table of costs. All costs include the leaves' penalties."""

    def __init__(self, ranks: Ranks, terms: Terms, clock: Clock) -> None:
        self.ranks, self.terms, self.clock = ranks, terms, clock

    def leaf(self, rows: np.ndarray) -> np.ndarray:
        """Return each action's cost as a single leaf, which is infinite if the rows are too few."""
        sums, actions = np.ones(len(rows)) @ self.terms.table.take(rows, axis=0), self.terms.actions
        enough = (sums[actions : actions + len(self.terms.need)] >= self.terms.need).all()
        return sums[:actions] + (self.terms.penalty if enough else np.inf)

    def least(self, rows: np.ndarray, depth: int) -> float:
        """Return the cost of the best tree."""
        value = float(self.leaf(rows).min())
        found = (
            self.improvements(rows, depth, value - self.terms.tolerance)
            if depth and value < np.inf
            else ()
        )
        return min((cost for cost, _ in found), default=value)

    def improvements(
        self,
        rows: np.ndarray,
        depth: int,
        ceiling: float,
        report: Callable[[float, float], None] | None = None,
    ) -> Iterator[tuple[float, Cut]]:
        """Yield ever cheaper first splits under a ceiling. `report` hears the share done and a floor."""
        if ceiling <= 2 * self.terms.penalty:
            return
        if depth == 1:
            yield from self._stump(rows, ceiling)
        elif self._by_grams(len(rows), depth):
            costs = self.ranks.grams.costs(rows, depth, self.terms, self.clock)
            if costs.min() < ceiling:
                best = int(np.argmax(costs <= costs.min() + self.terms.tolerance))
                yield float(costs[best]), Cut(*self.ranks.grams.tests[best])
        elif depth == 2:
            yield from self._swept(rows, ceiling, report)
        else:
            search, cuts = self._bisection(rows, depth, lambda: ceiling)
            for view, index, tried in search:
                if tried.value < ceiling:
                    ceiling = tried.value - self.terms.tolerance
                    yield tried.value, Cut(view, cuts[view][index])
                if report:
                    report(search.done, search.floor)

    def near(self, rows: np.ndarray, depth: int, ceiling: Callable[[], float]) -> Iterator[Near]:
        """Yield every first split, at a depth of two or more, that allows a cost under a ceiling."""
        if self._by_grams(len(rows), depth):
            costs = self.ranks.grams.costs(rows, depth, self.terms, self.clock)
            tests = self.ranks.grams.tests
            yield from (
                (Cut(*tests[t]), None) for t in costs.argsort(kind="stable") if costs[t] < ceiling()
            )
        elif depth == 2:
            own, views = self._select(rows), len(self.ranks.rank)
            for root in range(views):
                found = np.zeros((len(rows), 2, views))
                found[:, 0, 0] = np.nan
                sweeps.search(
                    own,
                    self.terms,
                    np.array([root]),
                    ceiling(),
                    _ALL_PASSES,
                    found,
                    self.clock.flag,
                )
                self.clock.check()
                positions = np.flatnonzero(~np.isnan(found[:, 0, 0]))
                totals = found[positions].min(axis=2).sum(axis=1)
                for index in totals.argsort(kind="stable"):
                    if totals[index] < ceiling():
                        yield self._cut(own, root, positions[index]), found[positions[index]]
        else:
            search, cuts = self._bisection(rows, depth, ceiling)
            for view, index, tried in search:
                if tried.value < ceiling():
                    yield Cut(view, cuts[view][index]), None

    def seconds(self, rows: int, depth: int) -> float:
        """Return a rough time for finding the best tree."""
        return min(self._sweep_seconds(rows, depth), self._gram_seconds(rows, depth))

    def _by_grams(self, rows: int, depth: int) -> bool:
        return self._gram_seconds(rows, depth) < self._sweep_seconds(rows, depth)

    def _gram_seconds(self, rows: int, depth: int) -> float:
        return self.ranks.gram_cost.seconds(
            rows, depth, self.terms.actions - 1 + len(self.terms.need)
        )

    def _sweep_seconds(self, rows: int, depth: int) -> float:
        views, actions = len(self.ranks.levels), self.terms.actions
        if depth < 2:
            return 2e-9 * rows * views * actions
        tried = np.minimum(self.ranks.levels - 1, 2 * rows**0.5)
        if depth > 2:
            return 2 * float(tried.sum()) * self.seconds(rows // 2, depth - 1)
        row = min(1.1e-9 * actions * (actions - 1), 8e-9 + 2.5e-9 * actions) * (
            1 + 3 * len(self.terms.need)
        )
        seconds = np.count_nonzero(self.ranks.roles != ONLY_FIRST) * (rows * row + 1e-7)
        return float(np.ceil(tried / sweeps.CUTS).sum()) * seconds + 2e-5

    def _stump(self, rows: np.ndarray, ceiling: float) -> Iterator[tuple[float, Cut]]:
        terms, ranks = self.terms, self.ranks
        ceiling -= 2 * terms.penalty
        for view, rank, _, _, cost in list_stumps(
            ranks.rank,
            ranks.levels,
            np.arange(len(ranks.rank)),
            rows,
            terms.table,
            terms.actions,
            terms.need,
            ceiling,
            terms.tolerance,
            1,
        ):
            yield cost + 2 * terms.penalty, Cut(int(view), int(rank))

    def _swept(
        self, rows: np.ndarray, ceiling: float, report: Callable[[float, float], None] | None
    ) -> Iterator[tuple[float, Cut]]:
        own, seconds = self._select(rows), self._sweep_seconds(len(rows), 2)

        def sweep(roots: list[int], passes: int = _ALL_PASSES) -> tuple[float, int, int, float]:
            return sweeps.search(
                own, self.terms, np.array(roots), ceiling, passes, _NONE, self.clock.flag
            )

        roots = list(range(len(own.order)))
        if seconds < 2e-3:
            waves = [[roots]]
        else:  # one pass over every root finds the promising ones, whose costs then rule out the others
            glances = self.clock.map(lambda root: sweep([root], 1), roots, seconds / 4)
            roots.sort(key=lambda root: glances[root][0])
            value, root, position, _ = glances[roots[0]]
            if root >= 0:
                ceiling = value - self.terms.tolerance
                yield value, self._cut(own, root, position)
            waiting = [[root] for root in roots if glances[root][3] < ceiling]
            waves = [waiting[start : start + _WAVE] for start in range(0, len(waiting), _WAVE)]
        for index, wave in enumerate(waves):
            for value, root, position, _ in self.clock.map(
                sweep, wave, seconds * len(wave) / len(roots)
            ):
                if root >= 0 and value < ceiling:
                    ceiling = value - self.terms.tolerance
                    yield value, self._cut(own, root, position)
            if report:
                report((index + 1) / len(waves), 0.0)

    def _bisection(
        self, rows: np.ndarray, depth: int, ceiling: Callable[[], float]
    ) -> tuple[Bisection, list[list[int]]]:
        cuts = [np.unique(rank[rows])[:-1].tolist() for rank in self.ranks.rank]
        free = self._without_minimums

        def attempt(view: int, index: int) -> Tried:
            sides = self.ranks.sides(rows, Cut(view, cuts[view][index]))
            left, right = (free.least(side, depth - 1) for side in sides)
            if free is self or left + right >= ceiling():
                return Tried(left, right, left + right)
            return Tried(left, right, sum(self.least(side, depth - 1) for side in sides))

        each = 2 * self.seconds(len(rows) // 2, depth - 1)
        return Bisection(list(map(len, cuts)), attempt, ceiling, self.clock, each), cuts

    @cached_property
    def _without_minimums(self) -> Splitter:
        """More rows can make a minimum easier to meet, so only costs without any give bounds."""
        if len(self.terms.need) == 0:
            return self
        table = np.ascontiguousarray(self.terms.table[:, : self.terms.actions])
        return Splitter(self.ranks, self.terms._replace(table=table, need=np.empty(0)), self.clock)

    def _select(self, rows: np.ndarray) -> Rows:
        return Rows(*sweeps.select(self.ranks.order, self.ranks.rank, rows))

    def _cut(self, rows: Rows, view: int, position: int) -> Cut:
        return Cut(view, int(self.ranks.rank[view, rows.order[view, position - 1]]))
