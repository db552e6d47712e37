"""The best tree within limits, from frontiers of subtrees' cost against their use.

Charge each use its price. A tree within the limits costs at least its priced cost less the worth of the
limits, so only trees whose priced cost is near the least can beat the best one known. They are listed
branch by branch, and the best pair of branches that fits is taken. The list starts short and widens
until it has held every such tree, and each round raises the proven lower bound.
"""

from collections.abc import Callable

import numpy as np

from bayesdecide.policies.forms import Form
from bayesdecide.solvers.search_state import TINY, SearchState
from bayesdecide.solvers.searches.trees.rank_table import Cut
from bayesdecide.solvers.searches.trees.splits import PromisingCut, Splitter
from bayesdecide.solvers.searches.trees.stumps import COST, list_stumps
from bayesdecide.solvers.searches.trees.subtrees import (
    MAX_SUBTREES,
    Shape,
    Subtrees,
    best_pair,
    concatenated,
    paired,
)

# Narrow rounds are cheap, and any tree that they find shortens the lists of the wide ones.
_WIDENING = 3.0
_N_WIDENINGS = 6

_ABOVE_WORST = 1.001  # times the highest priced cost, so that even that tree is listed
_ROOM_TOLERANCE = 1e-9  # relative; a subtree is not dropped for what may be rounding


class FrontierSearch:
    """Searches a state's trees within its limits.

    Parameters
    ----------
    splitter
        Has the priced costs. A tree costs those plus `offset`, less the price of what it uses.
    propose
        Offers the state a tree.
    """

    def __init__(
        self,
        *,
        splitter: Splitter,
        state: SearchState,
        prices: np.ndarray,
        offset: float,
        propose: Callable[[Form], None],
    ) -> None:
        self._splitter = splitter
        self._state = state
        self._prices = prices
        self._offset = offset
        self._propose = propose
        self._dual_constant = offset - prices @ state.bounds
        n_rows = state.usage.shape[2]
        self._rows = np.arange(n_rows)
        table = np.hstack([splitter.costs.table, state.usage.reshape(-1, n_rows).T])
        # No tolerance, since every stump under a cutoff is wanted.
        self._costs_and_uses = splitter.costs._replace(
            table=np.ascontiguousarray(table), tolerance=0.0
        )
        self._least_use_by_row = state.usage.min(axis=1)
        self._least_use = self._least_use_by_row.sum(axis=1)

    @property
    def _priced_cutoff(self) -> float:
        """The priced cost that a tree must come under, if it is to beat the best one known."""
        return self._state.cutoff - self._dual_constant

    def search(self, depth: int, proving: bool) -> None:
        """Offer the state the best tree of a depth. If `proving`, raise its lower bound along the way."""
        state = self._state
        table, n_actions, _, penalty, tolerance = self._splitter.costs
        least = self._splitter.best_cost(self._rows, depth)
        worst = table[:, :n_actions].max(axis=1).sum() + penalty * 2**depth + TINY
        last_reach = min(self._priced_cutoff, _ABOVE_WORST * worst + tolerance)
        width = (last_reach - least) / _WIDENING**_N_WIDENINGS
        while least < self._priced_cutoff:
            reach = least + width
            self._search_under(reach, depth)
            if reach >= last_reach:
                break
            if proving:
                state.raise_lower_bound(min(state.value, reach + self._dual_constant))
            width *= _WIDENING
        if proving:
            state.lower_bound = state.value

    def _search_under(self, reach: float, depth: int) -> None:
        """Offer the best tree within the limits, among those whose priced cost is under `reach`."""

        def cutoff() -> float:
            return min(reach, self._priced_cutoff)

        if depth == 1:
            nothing = Subtrees.leaves(np.zeros((1, 1 + len(self._state.bounds))))
            shapes = self._best_pair(self._subtrees(self._rows, 1, cutoff()), nothing)
            if shapes is not None:
                self._propose(self._form(shapes[0], self._rows))
            return
        for promising in self._splitter.promising_cuts(self._rows, depth, cutoff):
            branches = self._branches(self._rows, promising, depth, cutoff())
            shapes = None if branches is None else self._best_pair(*branches)
            if shapes is not None:
                self._propose(self._form((promising.cut, *shapes), self._rows))
            if cutoff() + self._dual_constant <= self._state.lower_bound:
                return
            self._splitter.clock.show("Closing the gap", min(1.0, cutoff() / self._priced_cutoff))

    def _best_pair(self, left: Subtrees, right: Subtrees) -> tuple[Shape, Shape] | None:
        """Return the cheapest pair that keeps the limits, if it beats the best tree known."""
        left, right = (side.take(self._by_cost(side)) for side in (left, right))
        tables = [
            np.column_stack([self._unpriced_costs(side), side.uses]) for side in (left, right)
        ]
        on_left, on_right = best_pair(
            *tables, self._state.bounds, self._state.cutoff - self._offset
        )
        if on_left < 0:
            return None
        return left.shape_of(on_left), right.shape_of(on_right)

    def _branches(
        self, rows: np.ndarray, promising: PromisingCut, depth: int, cutoff: float
    ) -> tuple[Subtrees, Subtrees] | None:
        """List the subtrees on each side of a cut that could be part of a tree under a cutoff."""
        left_rows, right_rows = self._splitter.rank_table.sides(rows, promising.cut)
        if not (len(left_rows) and len(right_rows)):
            return None
        if promising.stump_costs is None:
            left_stumps = right_stumps = None
            least_left = self._splitter.best_cost(left_rows, depth - 1)
        else:
            left_stumps, right_stumps = promising.stump_costs
            least_left = left_stumps.min()
        right = self._subtrees(right_rows, depth - 1, cutoff - least_left, right_stumps)
        if len(right.values) == 0:
            return None
        left = self._subtrees(left_rows, depth - 1, cutoff - right.priced_costs.min(), left_stumps)
        return left, right

    def _subtrees(
        self, rows: np.ndarray, depth: int, cutoff: float, stump_costs: np.ndarray | None = None
    ) -> Subtrees:
        """List the subtrees of some rows whose priced cost is under a cutoff.

        `stump_costs` is the least for each ordering, if that is known.
        """
        self._splitter.clock.check()
        parts = [self._leaves(rows)]
        if depth == 1:
            parts.append(self._stumps(rows, cutoff, stump_costs))
        elif depth > 1:
            for promising in self._splitter.promising_cuts(rows, depth, lambda: cutoff):
                branches = self._branches(rows, promising, depth, cutoff)
                if branches is not None:
                    trees = paired(*branches, promising.cut, cutoff)
                    parts.append(self._frontier(trees, rows, cutoff))
        return self._frontier(concatenated(parts), rows, cutoff)

    def _leaves(self, rows: np.ndarray) -> Subtrees:
        costs = self._splitter.costs
        sums = np.ones(len(rows)) @ self._costs_and_uses.table.take(rows, axis=0)
        uses = sums[costs.table.shape[1] :].reshape(-1, costs.n_actions).T + self._state.per_leaf
        return Subtrees.leaves(np.column_stack([self._splitter.leaf_costs(rows), uses]))

    def _stumps(self, rows: np.ndarray, cutoff: float, stump_costs: np.ndarray | None) -> Subtrees:
        rank_table = self._splitter.rank_table
        costs = self._splitter.costs
        if stump_costs is None:
            orderings = np.arange(len(rank_table))
        else:
            orderings = np.flatnonzero(stump_costs < cutoff + costs.tolerance)
        n_possible = len(rows) * len(orderings) * costs.n_actions**2
        stumps = list_stumps(
            ranks=rank_table.ranks,
            n_levels=rank_table.n_levels,
            orderings=orderings,
            rows=rows,
            costs=self._costs_and_uses,
            cutoff=cutoff - 2 * costs.penalty,
            capacity=min(MAX_SUBTREES, 2 + n_possible),  # never one, which would mean only the best
        )
        stumps[:, COST:] += 2 * np.append(costs.penalty, self._state.per_leaf)
        shapes = stumps[:, :COST].astype(int)

        def shape_of(index: int) -> Shape:
            ordering, rank, left_action, right_action = shapes[index].tolist()
            return Cut(ordering, rank), left_action, right_action

        return Subtrees(stumps[:, COST:], shape_of)

    def _frontier(self, subtrees: Subtrees, rows: np.ndarray, cutoff: float) -> Subtrees:
        """Drop what cannot fit; and under one limit, what both costs and uses more than another."""
        # The other rows will use at least their least.
        least_use_here = self._least_use_by_row.take(rows, axis=1).sum(axis=1)
        room = self._state.bounds - self._least_use + least_use_here
        room += _ROOM_TOLERANCE * np.abs(room)
        could_fit = (subtrees.priced_costs < cutoff) & (subtrees.uses <= room).all(axis=1)
        subtrees = subtrees.take(np.flatnonzero(could_fit))
        if len(room) > 1:
            return subtrees
        by_cost = self._by_cost(subtrees)
        use = subtrees.uses[by_cost, 0]
        least_use_of_cheaper = np.minimum.accumulate(np.append(np.inf, use))[:-1]
        return subtrees.take(by_cost[use < least_use_of_cheaper])

    def _unpriced_costs(self, subtrees: Subtrees) -> np.ndarray:
        return subtrees.priced_costs - subtrees.uses @ self._prices

    def _by_cost(self, subtrees: Subtrees) -> np.ndarray:
        return np.argsort(self._unpriced_costs(subtrees), kind="stable")

    def _form(self, shape: Shape, rows: np.ndarray) -> Form:
        if isinstance(shape, int):
            return shape
        cut, on_left, on_right = shape
        rank_table = self._splitter.rank_table
        left, right = rank_table.sides(rows, cut)
        return rank_table.form(
            cut, (left, right), self._form(on_left, left), self._form(on_right, right)
        )
