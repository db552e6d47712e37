"""Searching the class of trees: shallow ones first, so that a tie goes to the simpler tree."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from bayesdecide.errors import InputError
from bayesdecide.policies.forms import Form, Split, assign
from bayesdecide.policies.questions import Cells
from bayesdecide.rules.classes import Tree
from bayesdecide.solvers.clock import Clock
from bayesdecide.solvers.search_state import Pricing, Search, SearchState
from bayesdecide.solvers.searches.ranked_features import RankedFeature, orderings_of
from bayesdecide.solvers.searches.trees.cost_table import CostTable
from bayesdecide.solvers.searches.trees.frontiers import FrontierSearch
from bayesdecide.solvers.searches.trees.rank_table import Cut, RankTable
from bayesdecide.solvers.searches.trees.splits import Splitter

# A category with more orderings than these gets only the likely ones, and the search is a heuristic.
_MAX_RANKS = 3e7  # rows times orderings, which bounds the memory
_MAX_ORDERINGS_BY_DEPTH = (
    2000,
    2000,
    2000,
    126,
    10,
)  # those of 14, 10 and 6 levels; they bound the time
_ORDERINGS_OF_A_NUMBER = 2  # with its missing values last and first, which are always both tried

_QUICK_SECONDS = 0.2  # a search this short does not offer trees along the way


class TreeSearch(Search):
    """The trees of a rule's depth. The other arguments are as in a `SearchProblem`."""

    def __init__(
        self,
        *,
        rule: Tree,
        columns: Sequence[RankedFeature],
        cells: Cells,
        baseline: int,
        logged: np.ndarray | None,
        counted: np.ndarray | None,
        limited: bool,
    ) -> None:
        assert not isinstance(rule.depth, Sequence)
        self._columns = [column for column in columns if column.levels > 1]
        self._cells = cells
        self._baseline = baseline
        self._depth = rule.depth if self._columns else 0
        self._rows = np.arange(len(cells.units))
        row_counts = np.ones(len(self._rows)) if counted is None else counted.astype(float)
        self._counts, self._minimums = _counts_and_minimums(rule, logged, row_counts)
        self._rank_table: RankTable | None = None

        # With nothing to tie them together, each level of a category takes its own side of a last split.
        self._free_subsets = not limited and len(self._minimums) == 0
        self._max_orderings = _max_orderings(self._depth, self._free_subsets, len(self._rows))
        self._large_categories = [
            column for column in self._columns if column.n_orderings > self._max_orderings
        ]
        needs_no_orderings = self._depth <= 1 and self._free_subsets
        is_binned = rule.bins is not None and any(
            column.levels < len(np.unique(column.x)) for column in self._columns
        )
        self.exhaustive = not is_binned and (needs_no_orderings or not self._large_categories)

    def seconds(self, actions: int) -> float:
        if self._depth == 0:
            return 0.0
        stand_in = SearchState(np.eye(actions, 1) + np.zeros(len(self._rows)))
        rank_table = self._rank_table
        splitter = self._splitter(stand_in, Clock(limit=None, progress=False))
        if self._large_categories:  # their likely orderings must come from the real costs
            self._rank_table = rank_table
        return splitter.seconds(len(self._rows), self._depth)

    def minimise(self, state: SearchState, clock: Clock) -> None:
        self._propose(state, self._cheapest(state.cost.sum(axis=1), state.tolerance))
        if self._depth and len(state.cost) > 1:
            splitter = self._splitter(state, clock)
            self._propose(state, self._best_tree(splitter, self._rows, 1))
            for depth in range(2, self._depth + 1):
                self._deepen(state, splitter, depth)
        state.lower_bound = state.value

    def minimise_within(self, state: SearchState, pricing: Pricing, clock: Clock) -> None:
        if self._depth == 0:  # every constant rule has been offered
            state.lower_bound = state.value
            return
        relaxed = state.priced(pricing.prices)
        frontier_search = FrontierSearch(
            splitter=self._splitter(relaxed, clock),
            state=state,
            prices=pricing.prices,
            offset=relaxed.offset,
            propose=lambda form: self._propose(state, form),
        )
        for depth in range(1, self._depth + 1):
            frontier_search.search(depth, proving=depth == self._depth)

    def _deepen(self, state: SearchState, splitter: Splitter, depth: int) -> None:
        """Offer the best tree of a depth from two up, or the best so far if time runs out."""

        def report(done: float, lower_bound: float) -> None:
            if depth == self._depth:
                state.lower_bound = min(lower_bound, state.value)
            splitter.clock.show(f"Searching trees of depth {depth}", done)

        is_slow = depth > 2 and splitter.seconds(len(self._rows), depth) >= _QUICK_SECONDS
        if is_slow:
            self._regrow_branches(state, splitter, depth)
            for _, cut in splitter.improvements(self._rows, depth, state.cutoff, report):
                self._propose(state, self._tree_from(splitter, self._rows, cut, depth))
            return

        best_cut = None
        try:
            for _, cut in splitter.improvements(self._rows, depth, state.cutoff, report):
                best_cut = cut
        finally:
            if best_cut is not None:  # growing its branches is brief, so it may overrun the limit
                with Clock(limit=None, progress=False) as no_limit:
                    unhurried = Splitter(splitter.rank_table, splitter.costs, no_limit)
                    self._propose(state, self._tree_from(unhurried, self._rows, best_cut, depth))

    def _regrow_branches(self, state: SearchState, splitter: Splitter, depth: int) -> None:
        """Keep the best tree's first split and deepen its branches, for a good cutoff to start from."""
        assert state.best is not None
        if isinstance(state.best.form, Split):
            question = state.best.form.question
            holds = question.holds(self._cells)
            if_yes = self._best_tree(splitter, self._rows[holds], depth - 1)
            if_no = self._best_tree(splitter, self._rows[~holds], depth - 1)
            self._propose(state, Split(question, if_yes, if_no))

    def _best_tree(self, splitter: Splitter, rows: np.ndarray, max_depth: int) -> Form:
        """Return the best tree of some rows."""
        tolerance = splitter.costs.tolerance
        leaf_costs = splitter.leaf_costs(rows)
        value = float(leaf_costs.min())
        # The best is a finished form, unless there is a cut whose branches have yet to be grown.
        form: Form = self._cheapest(leaf_costs, tolerance)
        cut_and_depth = None
        for depth in range(1, max_depth + 1):
            for cost, cut in splitter.improvements(rows, depth, value - tolerance):
                value = cost
                cut_and_depth = cut, depth
            if depth == 1 and self._free_subsets:
                for column in self._large_categories:
                    cost, stump = _best_subset_stump(column, splitter.costs, rows)
                    if cost < value - tolerance:
                        value = cost
                        form = stump
                        cut_and_depth = None
        if cut_and_depth is None:
            return form
        return self._tree_from(splitter, rows, *cut_and_depth)

    def _tree_from(self, splitter: Splitter, rows: np.ndarray, cut: Cut, depth: int) -> Form:
        """Return the best tree that starts with a cut."""
        sides = splitter.rank_table.sides(rows, cut)
        on_left, on_right = (self._best_tree(splitter, side, depth - 1) for side in sides)
        return splitter.rank_table.form(cut, sides, on_left, on_right)

    def _splitter(self, state: SearchState, clock: Clock) -> Splitter:
        if self._rank_table is None:
            orderings = orderings_of(self._columns, self._max_orderings, state.cost)
            self._rank_table = RankTable(orderings, self._free_subsets)
        costs = CostTable(
            table=np.ascontiguousarray(np.vstack([state.cost, self._counts]).T),
            n_actions=len(state.cost),
            minimums=self._minimums,
            penalty=float(state.penalty),
            tolerance=state.tolerance,
        )
        return Splitter(self._rank_table, costs, clock)

    def _cheapest(self, costs: np.ndarray, tolerance: float) -> int:
        if costs[self._baseline] <= costs.min() + tolerance:
            return self._baseline
        return int(costs.argmin())

    def _propose(self, state: SearchState, form: Form) -> None:
        state.offer(form, assign(form, self._cells))


def _max_orderings(depth: int, free_subsets: bool, n_rows: int) -> int:
    """Return the most orderings of one feature that a search can afford to try."""
    if depth == 1 and free_subsets:
        return _ORDERINGS_OF_A_NUMBER
    if not free_subsets:
        depth += 1  # the last split must try every ordering too
    affordable = _MAX_ORDERINGS_BY_DEPTH[min(depth, len(_MAX_ORDERINGS_BY_DEPTH) - 1)]
    return max(_ORDERINGS_OF_A_NUMBER, int(min(affordable, _MAX_RANKS / n_rows)))


def _best_subset_stump(
    column: RankedFeature, costs: CostTable, rows: np.ndarray
) -> tuple[float, Form]:
    """Return the best stump on a category, and its cost: each level takes the cheaper of two actions."""
    level = column.level[rows]
    sums = np.array([np.bincount(level, by_row, column.levels) for by_row in costs.table[rows].T])
    cost, on_left, on_right = min(
        (np.minimum(sums[one], sums[other]).sum(), one, other)
        for one, other in combinations(range(len(sums)), 2)
    )
    is_left = (sums[on_left] < sums[on_right])[level]
    stump = column.split(rows[is_left], rows[~is_left], on_left, on_right)
    return cost + 2 * costs.penalty, stump


def _counts_and_minimums(
    rule: Tree, logged: np.ndarray | None, row_counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return (count, row) indicators, and how many of each a leaf needs. The first is for its size."""
    if rule.min_leaf == 1 and rule.min_per_action == 0:
        return np.empty((0, len(row_counts))), np.empty(0)
    counts = row_counts[None]
    minimums = [rule.min_leaf]
    if rule.min_per_action:
        if logged is None:
            raise InputError(
                "min_per_action needs each unit's logged action: pass logged=, or decide for the fitted rows."
            )
        counts = np.vstack([counts, logged])
        minimums += [rule.min_per_action] * len(logged)
    totals = counts.sum(axis=1)
    if (totals < minimums).any():
        available = f"{int(totals[0]):,} units"
        if rule.min_per_action:
            available += f", and {int(totals[1:].min()):,} of the rarest action"
        raise InputError(
            f"No leaf can have min_leaf={rule.min_leaf} and min_per_action={rule.min_per_action}: "
            f"there are {available}."
        )
    return counts, np.array(minimums, float)
