"""The best tree within limits.

Charge each use its price. A tree within the limits costs at least its priced cost less the worth of the
limits, so only trees whose priced cost is near the least can beat the best one known. They are listed
branch by branch, and the best pair of branches that fits is taken. The list starts short and widens
until it has held every such tree, and each round raises the proven floor.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from bayesdecide.policies.forms import Form
from bayesdecide.solvers.clock import OutOfTimeError
from bayesdecide.solvers.search_state import SearchState
from bayesdecide.solvers.searches.trees.splits import Cut, Splitter
from bayesdecide.solvers.searches.trees.tallies import best_pair, list_stumps

_MOST_OPTIONS = 2**22
_WIDENING = 3.0
Plan = Any  # an action, or a cut and the plans on its two sides


class Options(NamedTuple):
    """Subtrees of some rows: their (priced cost, uses...), and a function from a position to its plan."""

    values: np.ndarray
    plan: Callable[[int], Plan]

    def take(self, chosen: np.ndarray) -> Options:
        """Return some of them."""
        plan = self.plan
        return Options(self.values[chosen], lambda index: plan(int(chosen[index])))


class Frontiers:
    """`splitter` has the priced costs. A tree costs those plus `offset`, less the price of what it uses."""

    def __init__(
        self,
        splitter: Splitter,
        search_state: SearchState,
        prices: np.ndarray,
        offset: float,
        propose: Callable[[Form], Any],
    ) -> None:
        self._splitter, self._goal, self._prices, self._propose = (
            splitter,
            search_state,
            prices,
            propose,
        )
        self._offset, self._shift = offset, offset - prices @ search_state.bounds
        self._table = np.ascontiguousarray(
            np.hstack(
                [
                    splitter.terms.table,
                    search_state.usage.reshape(-1, search_state.usage.shape[2]).T,
                ]
            )
        )
        self._thriftiest = search_state.usage.min(axis=1)
        self._least_use = self._thriftiest.sum(axis=1)
        self._rows = np.arange(len(self._table))

    def search(self, depth: int, proving: bool) -> None:
        """Offer the goal the best tree of a depth. If `proving`, raise its floor along the way."""
        search_state, terms = self._goal, self._splitter.terms
        least = self._splitter.least(self._rows, depth)
        worst = (
            terms.table[:, : terms.actions].max(axis=1).sum() + terms.penalty * 2**depth + 1e-300
        )
        needed = min(search_state.ceiling - self._shift, 1.001 * worst + terms.tolerance)
        width = (needed - least) / _WIDENING**6
        while least < search_state.ceiling - self._shift:
            self._round(
                depth,
                lambda reach=least + width: min(reach, search_state.ceiling - self._shift),  # type: ignore[misc]
            )
            if least + width >= needed:
                break
            if proving:
                search_state.floor = max(
                    search_state.floor, min(search_state.value, least + width + self._shift)
                )
            width *= _WIDENING
        if proving:
            search_state.floor = search_state.value

    def _round(self, depth: int, ceiling: Callable[[], float]) -> None:
        search_state, rows = self._goal, self._rows
        if depth == 1:
            self._offer(
                self._options(rows, 1, ceiling()),
                Options(np.zeros((1, 1 + len(search_state.bounds))), int),
                None,
            )
            return
        for cut, known in self._splitter.near(rows, depth, ceiling):
            if sides := self._sides(rows, cut, known, depth, ceiling()):
                self._offer(*sides, cut)
            if ceiling() + self._shift <= search_state.floor:
                return
            self._splitter.clock.show(
                "Closing the gap", min(1.0, ceiling() / (search_state.ceiling - self._shift))
            )

    def _offer(self, left: Options, right: Options, cut: Cut | None) -> None:
        left, right = (
            side.take(np.argsort(self._own_cost(side), kind="stable")) for side in (left, right)
        )
        tables = [
            np.column_stack([self._own_cost(side), side.values[:, 1:]]) for side in (left, right)
        ]
        one, other = best_pair(*tables, self._goal.bounds, self._goal.ceiling - self._offset)
        if one >= 0:
            self._propose(
                self._form(
                    left.plan(one) if cut is None else (cut, left.plan(one), right.plan(other)),
                    self._rows,
                )
            )

    def _sides(
        self, rows: np.ndarray, cut: Cut, known: np.ndarray | None, depth: int, ceiling: float
    ) -> tuple[Options, Options] | None:
        left, right = self._splitter.ranks.sides(rows, cut)
        if not (len(left) and len(right)):
            return None
        least = self._splitter.least(left, depth - 1) if known is None else known[0].min()
        second = self._options(
            right, depth - 1, ceiling - least, None if known is None else known[1]
        )
        if len(second.values) == 0:
            return None
        return self._options(
            left,
            depth - 1,
            ceiling - second.values[:, 0].min(),
            None if known is None else known[0],
        ), second

    def _options(
        self, rows: np.ndarray, depth: int, ceiling: float, by_view: np.ndarray | None = None
    ) -> Options:
        """List the subtrees of some rows whose priced cost is under a ceiling, given each view's least."""
        splitter, terms = self._splitter, self._splitter.terms
        splitter.clock.check()
        uses = (np.ones(len(rows)) @ self._table.take(rows, axis=0))[
            terms.table.shape[1] :
        ].reshape(-1, terms.actions)
        found = [Options(np.column_stack([splitter.leaf(rows), uses.T + self._goal.per_leaf]), int)]
        if depth == 1:
            ranks, room = splitter.ranks, ceiling - 2 * terms.penalty
            views = (
                np.arange(len(ranks.rank))
                if by_view is None
                else np.flatnonzero(by_view < ceiling + terms.tolerance)
            )
            stumps = list_stumps(
                ranks.rank,
                ranks.levels,
                views,
                rows,
                self._table,
                terms.actions,
                terms.need,
                room,
                0.0,
                min(_MOST_OPTIONS, 2 + len(rows) * len(views) * terms.actions**2),
            )
            stumps[:, 4:] += 2 * np.append(terms.penalty, self._goal.per_leaf)
            plans = stumps[:, :4].astype(int)
            found.append(
                Options(
                    stumps[:, 4:], lambda i: (Cut(*plans[i, :2].tolist()), *plans[i, 2:].tolist())
                )
            )
        for cut, known in splitter.near(rows, depth, lambda: ceiling) if depth > 1 else ():
            if sides := self._sides(rows, cut, known, depth, ceiling):
                found.append(self._worth_keeping(_paired(*sides, cut, ceiling), rows, ceiling))
        return self._worth_keeping(_joined(found), rows, ceiling)

    def _worth_keeping(self, options: Options, rows: np.ndarray, ceiling: float) -> Options:
        """Drop what cannot fit; and under one limit, what both costs and uses more than another."""
        room = self._goal.bounds - self._least_use + self._thriftiest.take(rows, axis=1).sum(axis=1)
        room += 1e-9 * np.abs(room)
        options = options.take(
            np.flatnonzero(
                (options.values[:, 0] < ceiling) & (options.values[:, 1:] <= room).all(axis=1)
            )
        )
        if len(room) > 1:
            return options
        order = np.argsort(self._own_cost(options), kind="stable")
        use = options.values[order, 1]
        return options.take(order[use < np.minimum.accumulate(np.append(np.inf, use))[:-1]])

    def _own_cost(self, options: Options) -> np.ndarray:
        return options.values[:, 0] - options.values[:, 1:] @ self._prices

    def _form(self, plan: Plan, rows: np.ndarray) -> Form:
        if isinstance(plan, int):
            return plan
        cut, on_left, on_right = plan
        left, right = self._splitter.ranks.sides(rows, cut)
        column = self._splitter.ranks.views[cut.view].column
        return column.split(left, right, self._form(on_left, left), self._form(on_right, right))


def _paired(left: Options, right: Options, cut: Cut, ceiling: float) -> Options:
    right = right.take(np.argsort(right.values[:, 0], kind="stable"))
    counts = np.searchsorted(right.values[:, 0], ceiling - left.values[:, 0])
    _require_room(counts.sum())
    one, plans = np.repeat(np.arange(len(counts)), counts), (left.plan, right.plan)
    other = np.arange(len(one)) - np.repeat(counts.cumsum() - counts, counts)
    return Options(
        left.values[one] + right.values[other],
        lambda i: (cut, plans[0](int(one[i])), plans[1](int(other[i]))),
    )


def _joined(parts: list[Options]) -> Options:
    starts = np.cumsum([0, *(len(part.values) for part in parts)])
    plans = [part.plan for part in parts]
    _require_room(starts[-1])

    def plan(index: int) -> Plan:
        part = int(np.searchsorted(starts, index, "right")) - 1
        return plans[part](int(index - starts[part]))

    return Options(np.concatenate([part.values for part in parts]), plan)


def _require_room(options: int) -> None:
    if options >= _MOST_OPTIONS:
        raise OutOfTimeError  # the search ends with the gap that it has reached
