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
from bayesdecide.solvers.searches.ranked_features import RankedFeature, views_of
from bayesdecide.solvers.searches.trees.frontiers import Frontiers
from bayesdecide.solvers.searches.trees.splits import Cut, Ranks, Splitter
from bayesdecide.solvers.searches.trees.sweeps import Terms

_MOST_RANKS = 3e7  # rows times orders of one category
_MOST_ORDERS = (2000, 2000, 2000, 126, 10)  # by depth: categories of 14, 10 and 6 levels


class TreeSearch(Search):
    """`logged` has a column per action, with a one where the row was logged under it."""

    def __init__(
        self,
        rule: Tree,
        columns: Sequence[RankedFeature],
        cells: Cells,
        baseline: int,
        logged: np.ndarray | None,
        counted: np.ndarray | None,
        limited: bool,
    ) -> None:
        self._columns = [c for c in columns if c.levels > 1]
        self._cells = cells
        self._baseline = baseline
        self._depth, self._rows = rule.depth * bool(self._columns), np.arange(len(cells.units))
        self._counts, self._need = _minimums(
            rule, logged, np.ones(len(self._rows)) if counted is None else 1.0 * counted
        )
        self._subsets = not limited and len(self._need) == 0
        most = _MOST_ORDERS[min(self._depth + (not self._subsets), 4) if self._depth > 1 else 0]
        self._most = max(2, int(min(most, _MOST_RANKS / len(self._rows))))
        if self._depth == 1 and self._subsets:
            self._most = 2
        self._guessed = [column for column in self._columns if column.order_count > self._most]
        binned = rule.bins is not None and any(
            c.levels < len(np.unique(c.x)) for c in self._columns
        )
        self.exhaustive = not binned and (not self._guessed or (self._depth <= 1 and self._subsets))
        self._ranks: Ranks | None = None

    def seconds(self, actions: int) -> float:
        if self._depth == 0:
            return 0.0
        guess = SearchState(np.eye(actions, 1) + np.zeros(len(self._rows)))
        ranks = self._ranks
        seconds = self._splitter(guess, Clock(None, False)).seconds(len(self._rows), self._depth)
        self._ranks = ranks if self._guessed else self._ranks
        return seconds

    def minimise(self, search_state: SearchState, clock: Clock) -> None:
        self._propose(
            search_state, self._cheapest(search_state.cost.sum(axis=1), search_state.tolerance)
        )
        if self._depth and len(search_state.cost) > 1:
            splitter = self._splitter(search_state, clock)
            for depth in range(1, self._depth + 1):
                self._deepen(search_state, splitter, depth)
        search_state.floor = search_state.value

    def minimise_within(self, search_state: SearchState, pricing: Pricing, clock: Clock) -> None:
        if self._depth == 0:  # every constant rule has been offered
            search_state.floor = search_state.value
            return
        priced = search_state.priced(pricing.prices)
        splitter = self._splitter(priced, clock)
        frontiers = Frontiers(
            splitter,
            search_state,
            pricing.prices,
            priced.offset,
            lambda form: self._propose(search_state, form),
        )
        for depth in range(1, self._depth + 1):
            frontiers.search(depth, proving=depth == self._depth)

    def _deepen(self, search_state: SearchState, splitter: Splitter, depth: int) -> None:
        """Offer the best tree of a depth, and better ones on the way to it in case time runs out."""

        def report(done: float, floor: float) -> None:
            if depth == self._depth:
                search_state.floor = min(floor, search_state.value)
            splitter.clock.show(f"Searching trees of depth {depth}", done)

        if depth == 1:
            self._propose(search_state, self._grow(splitter, self._rows, 1))
            return
        assert search_state.best is not None
        quick, last = splitter.seconds(len(self._rows), depth) < 0.2, None
        if depth > 2 and not quick and isinstance(first := search_state.best.form, Split):
            holds = first.question.holds(self._cells)
            sides = (self._grow(splitter, self._rows[side], depth - 1) for side in (holds, ~holds))
            self._propose(search_state, Split(first.question, *sides))
        try:
            for _, last in splitter.improvements(self._rows, depth, search_state.ceiling, report):
                if not quick and depth > 2:
                    self._propose(search_state, self._split(splitter, self._rows, last, depth))
        finally:
            if last and (quick or depth == 2):  # this is brief, so it may overrun the limit
                unhurried = Splitter(splitter.ranks, splitter.terms, Clock(None, False))
                with unhurried.clock:
                    self._propose(search_state, self._split(unhurried, self._rows, last, depth))

    def _grow(self, splitter: Splitter, rows: np.ndarray, depth: int) -> Form:
        """Return the best tree of some rows."""
        costs, tolerance = splitter.leaf(rows), splitter.terms.tolerance
        value, best = float(costs.min()), None
        form: Form = self._cheapest(costs, tolerance)
        for own in range(1, depth + 1):
            for cost, cut in splitter.improvements(rows, own, value - tolerance):
                value, best = cost, (cut, own)
            if own == 1 and self._guessed and self._subsets:
                for cost, stump in self._by_subset(splitter, rows):
                    if cost < value - tolerance:
                        value, form, best = cost, stump, None
        return form if best is None else self._split(splitter, rows, *best)

    def _split(self, splitter: Splitter, rows: np.ndarray, cut: Cut, depth: int) -> Form:
        sides = splitter.ranks.sides(rows, cut)
        forms = [self._grow(splitter, side, depth - 1) for side in sides]
        return splitter.ranks.views[cut.view].column.split(*sides, *forms)

    def _by_subset(self, splitter: Splitter, rows: np.ndarray) -> list[tuple[float, Form]]:
        """Return the best single split of each category whose orders are not all listed."""
        found, terms = [], splitter.terms
        for column in self._guessed:
            level = column.level[rows]
            sums = np.array(
                [np.bincount(level, cost, column.levels) for cost in terms.table[rows].T]
            )
            cost, one, other = min(
                (np.minimum(sums[a], sums[b]).sum(), a, b)
                for a, b in combinations(range(len(sums)), 2)
            )
            left = (sums[one] < sums[other])[level]
            found.append(
                (cost + 2 * terms.penalty, column.split(rows[left], rows[~left], one, other))
            )
        return found

    def _splitter(self, search_state: SearchState, clock: Clock) -> Splitter:
        if self._ranks is None:
            self._ranks = Ranks(
                views_of(self._columns, self._most, search_state.cost), self._subsets
            )
        table = np.ascontiguousarray(np.vstack([search_state.cost, self._counts]).T)
        terms = Terms(
            table,
            len(search_state.cost),
            self._need,
            float(search_state.penalty),
            search_state.tolerance,
            self._ranks.roles,
        )
        return Splitter(self._ranks, terms, clock)

    def _cheapest(self, costs: np.ndarray, tolerance: float) -> int:
        return (
            self._baseline
            if costs[self._baseline] <= costs.min() + tolerance
            else int(costs.argmin())
        )

    def _propose(self, search_state: SearchState, form: Form) -> None:
        search_state.offer(form, assign(form, self._cells))


def _minimums(
    rule: Tree, logged: np.ndarray | None, counted: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return (count, row) indicators, and how many of each a leaf needs. The first is for its size."""
    if rule.min_leaf == 1 and rule.min_per_action == 0:
        return np.empty((0, len(counted))), np.empty(0)
    counts, need, rows = counted[None], [rule.min_leaf], int(counted.sum())
    if rule.min_per_action:
        if logged is None:
            raise InputError(
                "min_per_action needs each unit's logged action: pass logged=, or decide for the fitted rows."
            )
        counts, need = np.vstack([counts, logged]), need + [rule.min_per_action] * len(logged)
    if (counts.sum(axis=1) < need).any():
        raise InputError(
            f"No leaf can have min_leaf={rule.min_leaf} and min_per_action={rule.min_per_action}: there are "
            f"{rows:,} units"
            + (
                f", and {int(counts[1:].sum(axis=1).min()):,} of the rarest action."
                if rule.min_per_action
                else "."
            )
        )
    return counts, np.array(need, float)
