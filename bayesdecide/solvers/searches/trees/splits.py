"""The best first split of some rows, by whichever method is quickest for them."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayesdecide.solvers.clock import Clock
from bayesdecide.solvers.searches.bisection import Bisection, CutResult
from bayesdecide.solvers.searches.trees.cost_table import CostTable
from bayesdecide.solvers.searches.trees.rank_table import Cut, RankTable
from bayesdecide.solvers.searches.trees.stumps import COST, ORDERING, RANK, list_stumps
from bayesdecide.solvers.searches.trees.sweeps import CUTS_PER_PASS, ROOT_ONLY, SortedRows, sweep

type Report = Callable[[float, float], None]  # hears the share that is done, and a lower bound

_ROOTS_PER_BATCH = 4  # swept side by side; fixed, so that the result does not depend on the cores
_MIN_SCREENED_SECONDS = 2e-3  # a shorter sweep takes every root in one call, without screening them
_SCREENING_SHARE = 0.25  # roughly, of a sweep's time
_ALL_PASSES = 2**30
_NO_OUTPUT = np.empty((0, 0, 0))

# Rough seconds, which decide between sweeps and pair sums, and whether a search is too long to start.
_STUMP_SECONDS_PER_COST = 2e-9
_ROW_SECONDS_PER_ACTION_PAIR = 1.1e-9  # for `by_action_pairs`
_ROW_SECONDS = 8e-9  # for `by_actions`, with the next
_ROW_SECONDS_PER_ACTION = 2.5e-9
_SLOWDOWN_PER_MINIMUM = 3
_SECONDS_PER_PASS = 1e-7
_SECONDS_PER_SWEEP = 2e-5
_CUTS_TRIED_PER_ROOT = 2  # times the square root of the rows; the bounds rule out the rest


class PromisingCut(NamedTuple):
    """A first split, with the (side, ordering) costs of the best stumps below it if they are known."""

    cut: Cut
    stump_costs: np.ndarray | None = None


class _Swept(NamedTuple):
    """What `sweep` returns."""

    value: float
    root: int
    position: int
    untried_bound: float


class Splitter:
    """Finds first splits for one table of costs. All costs include the leaves' penalties."""

    def __init__(self, rank_table: RankTable, costs: CostTable, clock: Clock) -> None:
        self.rank_table = rank_table
        self.costs = costs
        self.clock = clock

    def leaf_costs(self, rows: np.ndarray) -> np.ndarray:
        """Return each action's cost as a single leaf, which is infinite if the rows are too few."""
        table, n_actions, minimums, penalty, _ = self.costs
        sums = np.ones(len(rows)) @ table.take(rows, axis=0)
        meets_minimums = (sums[n_actions:] >= minimums).all()
        return sums[:n_actions] + (penalty if meets_minimums else np.inf)

    def best_cost(self, rows: np.ndarray, depth: int) -> float:
        """Return the cost of the best tree."""
        leaf_cost = float(self.leaf_costs(rows).min())
        if depth == 0 or leaf_cost == np.inf:
            return leaf_cost
        better = self.improvements(rows, depth, leaf_cost - self.costs.tolerance)
        return min((cost for cost, _ in better), default=leaf_cost)

    def improvements(
        self, rows: np.ndarray, depth: int, cutoff: float, report: Report | None = None
    ) -> Iterator[tuple[float, Cut]]:
        """Yield ever cheaper first splits under a cutoff, each with the cost of its best tree."""
        if cutoff <= 2 * self.costs.penalty:
            return
        if depth == 1:
            yield from self._improve_by_stumps(rows, cutoff)
        elif self._prefers_pair_sums(len(rows), depth):
            yield from self._improve_by_pair_sums(rows, depth, cutoff)
        elif depth == 2:
            yield from self._improve_by_sweeps(rows, cutoff, report)
        else:
            yield from self._improve_by_bisection(rows, depth, cutoff, report)

    def promising_cuts(
        self, rows: np.ndarray, depth: int, cutoff: Callable[[], float]
    ) -> Iterator[PromisingCut]:
        """Yield every first split, at a depth of two or more, that allows a cost under a cutoff."""
        if self._prefers_pair_sums(len(rows), depth):
            pair_sums = self.rank_table.pair_sums
            tree_costs = pair_sums.tree_costs(rows, depth, self.costs, self.clock)
            for test in tree_costs.argsort(kind="stable"):
                if tree_costs[test] < cutoff():
                    yield PromisingCut(Cut(*pair_sums.tests[test]))
        elif depth == 2:
            sorted_rows = self.rank_table.sorted(rows)
            for root in range(len(self.rank_table)):
                yield from self._promising_cuts_of_root(sorted_rows, root, cutoff)
        else:
            bisection, cut_ranks = self._bisection(rows, depth, cutoff)
            for ordering, index, result in bisection:
                if result.value < cutoff():
                    yield PromisingCut(Cut(ordering, cut_ranks[ordering][index]))

    def seconds(self, n_rows: int, depth: int) -> float:
        """Return a rough time for finding the best tree."""
        return min(self._sweep_seconds(n_rows, depth), self._pair_sum_seconds(n_rows, depth))

    def _improve_by_stumps(self, rows: np.ndarray, cutoff: float) -> Iterator[tuple[float, Cut]]:
        penalties = 2 * self.costs.penalty
        best = list_stumps(
            ranks=self.rank_table.ranks,
            n_levels=self.rank_table.n_levels,
            orderings=np.arange(len(self.rank_table)),
            rows=rows,
            costs=self.costs,
            cutoff=cutoff - penalties,
            capacity=1,
        )
        for stump in best:
            yield stump[COST] + penalties, Cut(int(stump[ORDERING]), int(stump[RANK]))

    def _improve_by_pair_sums(
        self, rows: np.ndarray, depth: int, cutoff: float
    ) -> Iterator[tuple[float, Cut]]:
        pair_sums = self.rank_table.pair_sums
        tree_costs = pair_sums.tree_costs(rows, depth, self.costs, self.clock)
        if tree_costs.min() < cutoff:
            first_best = int(np.argmax(tree_costs <= tree_costs.min() + self.costs.tolerance))
            yield float(tree_costs[first_best]), Cut(*pair_sums.tests[first_best])

    def _improve_by_sweeps(
        self, rows: np.ndarray, cutoff: float, report: Report | None
    ) -> Iterator[tuple[float, Cut]]:
        sorted_rows = self.rank_table.sorted(rows)
        seconds = self._sweep_seconds(len(rows), 2)

        def sweep_roots(roots: list[int], max_passes: int = _ALL_PASSES) -> _Swept:
            return self._sweep(
                sorted_rows, roots, cutoff, max_passes=max_passes
            )  # the latest cutoff

        roots = list(range(len(self.rank_table)))
        if seconds < _MIN_SCREENED_SECONDS:
            batches = [[roots]]
        else:
            # One pass over every root finds the promising ones, whose costs then rule out the others.
            screened = self.clock.map(
                lambda root: sweep_roots([root], max_passes=1), roots, _SCREENING_SHARE * seconds
            )
            roots.sort(key=lambda root: screened[root].value)
            best = screened[roots[0]]
            if best.root >= 0:
                cutoff = best.value - self.costs.tolerance
                yield best.value, self.rank_table.cut_at(sorted_rows, best.root, best.position)
            jobs = [[root] for root in roots if screened[root].untried_bound < cutoff]
            starts = range(0, len(jobs), _ROOTS_PER_BATCH)
            batches = [jobs[start : start + _ROOTS_PER_BATCH] for start in starts]

        for n_done, batch in enumerate(batches, start=1):
            for best in self.clock.map(sweep_roots, batch, seconds * len(batch) / len(roots)):
                if best.root >= 0 and best.value < cutoff:
                    cutoff = best.value - self.costs.tolerance
                    yield best.value, self.rank_table.cut_at(sorted_rows, best.root, best.position)
            if report:
                report(n_done / len(batches), 0.0)

    def _improve_by_bisection(
        self, rows: np.ndarray, depth: int, cutoff: float, report: Report | None
    ) -> Iterator[tuple[float, Cut]]:
        bisection, cut_ranks = self._bisection(rows, depth, lambda: cutoff)  # the latest cutoff
        for ordering, index, result in bisection:
            if result.value < cutoff:
                cutoff = result.value - self.costs.tolerance
                yield result.value, Cut(ordering, cut_ranks[ordering][index])
            if report:
                report(bisection.done, bisection.lower_bound)

    def _promising_cuts_of_root(
        self, rows: SortedRows, root: int, cutoff: Callable[[], float]
    ) -> Iterator[PromisingCut]:
        n_orderings, n_rows = rows.order.shape
        stump_costs = np.zeros((n_rows, 2, n_orderings))
        stump_costs[:, 0, 0] = np.nan  # marks the positions that the sweep leaves out
        self._sweep(rows, [root], cutoff(), stumps_out=stump_costs)
        self.clock.check()
        positions = np.flatnonzero(~np.isnan(stump_costs[:, 0, 0]))
        tree_costs = stump_costs[positions].min(axis=2).sum(axis=1)
        for index in tree_costs.argsort(kind="stable"):
            if tree_costs[index] < cutoff():
                position = positions[index]
                yield PromisingCut(
                    self.rank_table.cut_at(rows, root, position), stump_costs[position]
                )

    def _sweep(
        self,
        rows: SortedRows,
        roots: list[int],
        cutoff: float,
        *,
        max_passes: int = _ALL_PASSES,
        stumps_out: np.ndarray = _NO_OUTPUT,
    ) -> _Swept:
        result = sweep(
            rows=rows,
            costs=self.costs,
            roots=np.array(roots),
            cutoff=cutoff,
            max_passes=max_passes,
            stumps_out=stumps_out,
            stop=self.clock.flag,
        )
        return _Swept(*result)

    def _bisection(
        self, rows: np.ndarray, depth: int, cutoff: Callable[[], float]
    ) -> tuple[Bisection[None], list[list[int]]]:
        """Return a search of the first splits, and the rank of each of its cuts of each ordering."""
        cut_ranks = [np.unique(ranks[rows])[:-1].tolist() for ranks in self.rank_table.ranks]
        relaxed = self._without_minimums

        def try_cut(ordering: int, index: int) -> CutResult[None]:
            sides = self.rank_table.sides(rows, Cut(ordering, cut_ranks[ordering][index]))
            left, right = (relaxed.best_cost(side, depth - 1) for side in sides)
            value = left + right
            if relaxed is not self and value < cutoff():
                value = sum(self.best_cost(side, depth - 1) for side in sides)
            return CutResult(left_bound=left, right_bound=right, value=value)

        bisection = Bisection(
            n_cuts=[len(ranks) for ranks in cut_ranks],
            try_cut=try_cut,
            cutoff=cutoff,
            clock=self.clock,
            seconds_per_cut=2 * self.seconds(len(rows) // 2, depth - 1),
        )
        return bisection, cut_ranks

    @cached_property
    def _without_minimums(self) -> Splitter:
        """More rows can make a minimum easier to meet, so only costs without any give bounds."""
        if len(self.costs.minimums) == 0:
            return self
        return Splitter(self.rank_table, self.costs.without_minimums(), self.clock)

    def _prefers_pair_sums(self, n_rows: int, depth: int) -> bool:
        return self._pair_sum_seconds(n_rows, depth) < self._sweep_seconds(n_rows, depth)

    def _pair_sum_seconds(self, n_rows: int, depth: int) -> float:
        n_quantities = self.costs.n_actions - 1 + len(self.costs.minimums)
        return self.rank_table.pair_sum_sizes.seconds(n_rows, depth, n_quantities)

    def _sweep_seconds(self, n_rows: int, depth: int) -> float:
        """Return a rough time without pair sums at the first split."""
        n_actions = self.costs.n_actions
        if depth < 2:
            return _STUMP_SECONDS_PER_COST * n_rows * len(self.rank_table) * n_actions
        cuts_tried = np.minimum(self.rank_table.n_levels - 1, _CUTS_TRIED_PER_ROOT * n_rows**0.5)
        if depth > 2:
            return 2 * float(cuts_tried.sum()) * self.seconds(n_rows // 2, depth - 1)
        per_row = min(
            _ROW_SECONDS_PER_ACTION_PAIR * n_actions * (n_actions - 1),
            _ROW_SECONDS + _ROW_SECONDS_PER_ACTION * n_actions,
        )
        per_row *= 1 + _SLOWDOWN_PER_MINIMUM * len(self.costs.minimums)
        n_second_orderings = np.count_nonzero(self.rank_table.roles != ROOT_ONLY)
        per_pass = n_second_orderings * (n_rows * per_row + _SECONDS_PER_PASS)
        n_passes = float(np.ceil(cuts_tried / CUTS_PER_PASS).sum())
        return n_passes * per_pass + _SECONDS_PER_SWEEP
