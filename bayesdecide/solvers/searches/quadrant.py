"""The best quadrant: bisect the first feature's threshold, and try every one of the second's."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bayesdecide.policies.forms import Form
from bayesdecide.policies.questions import Cells
from bayesdecide.solvers.clock import Clock
from bayesdecide.solvers.search_state import SearchState
from bayesdecide.solvers.searches.bisection import Bisection, CutResult
from bayesdecide.solvers.searches.ranked_features import RankedFeature, orderings_of
from bayesdecide.solvers.searches.regions import RegionCosts, RegionSearch

_MAX_ORDERINGS = 126  # those of a category of ten levels; the time grows with their square

# Rough costs of one row in one ordering: in a search's time, and in one cut's.
_SEARCH_SECONDS_PER_ROW = 1e-8
_CUT_SECONDS_PER_ROW = 2e-8
_OVERHEAD_IN_ROWS = 5000  # the fixed cost of a cut


class _Test(NamedTuple):
    """Passes the lowest ranks of an ordering, or the highest: one more of them than `cut`."""

    ordering: int
    from_top: bool
    cut: int


class QuadrantSearch(RegionSearch):
    """A threshold may also let everyone pass."""

    def __init__(self, columns: Sequence[RankedFeature], cells: Cells, baseline: int) -> None:
        super().__init__(columns, cells, baseline)
        self.exhaustive = all(column.n_orderings <= _MAX_ORDERINGS for column in columns)

    def seconds(self, actions: int) -> float:
        n_rows = len(self.cells.units)
        n_orderings = sum(min(column.n_orderings, _MAX_ORDERINGS) for column in self.columns)
        per_row = _SEARCH_SECONDS_PER_ROW * (actions - 1) * n_orderings**2
        return per_row * (n_rows + _OVERHEAD_IN_ROWS) * n_rows**0.5

    def place(self, state: SearchState, costs: RegionCosts, clock: Clock) -> float:
        quadrants = _Quadrants(self.columns, costs, state.tolerance)
        axes = quadrants.first_axes()
        bisection = Bisection(
            n_cuts=[quadrants.orderings[ordering].column.levels for ordering, _ in axes],
            try_cut=lambda axis, cut: quadrants.best_with(_Test(*axes[axis], cut)),
            cutoff=lambda: state.cutoff - costs.dual_bound,
            clock=clock,
            seconds_per_cut=_CUT_SECONDS_PER_ROW * len(self.cells.units) * len(quadrants.orderings),
        )
        for axis, cut, result in bisection:
            if result.value < state.cutoff:
                first = _Test(*axes[axis], cut)
                self.propose(state, quadrants.form(first, result.detail, self.baseline))
            clock.show("Searching quadrants", bisection.done)
        return np.inf


class _Quadrants:
    """The quadrants for one action. The feature with fewer levels is tested first."""

    def __init__(
        self, columns: Sequence[RankedFeature], costs: RegionCosts, tolerance: float
    ) -> None:
        by_levels = sorted(columns, key=lambda column: column.levels)
        self.orderings = orderings_of(by_levels, _MAX_ORDERINGS, costs.priced)
        self._ranks = [ordering.row_ranks for ordering in self.orderings]
        self._costs = costs
        self._tolerance = tolerance
        self._has_one_feature = len(columns) == 1
        # What being inside adds to the priced cost, to the cost, and to each use.
        self._changes = np.vstack([costs.priced[1] - costs.priced[0], costs.change])
        self._partners = [self._later_orderings(first) for first in range(len(self.orderings))]

    def first_axes(self) -> list[tuple[int, bool]]:
        """Return each ordering that can be tested first, from the bottom and from the top."""
        return [
            (ordering, from_top)
            for ordering, partners in enumerate(self._partners)
            for from_top in (False, True)
            if partners or self._has_one_feature
        ]

    def best_with(self, first: _Test) -> CutResult[_Test]:
        """Find the best second test for a first. The result has none if the first is best alone."""
        costs = self._costs
        passes = self._passes(first)
        changes = self._changes[:, passes]
        totals = changes.sum(axis=1, keepdims=True)
        least_priced_change = min(0.0, totals[0, 0])
        best_value = float(costs.values(totals[1:])[0])
        best_second = None
        for ordering in self._partners[first.ordering]:
            ranks = self._ranks[ordering][passes]
            n_levels = self.orderings[ordering].column.levels
            by_rank = np.array([np.bincount(ranks, row, n_levels) for row in changes])
            for from_top in (False, True):
                running = (by_rank[:, ::-1] if from_top else by_rank).cumsum(axis=1)
                least_priced_change = min(least_priced_change, running[0].min())
                values = costs.values(running[1:])
                if values.min() < best_value - self._tolerance:
                    best_value = float(values.min())
                    best_second = _Test(ordering, from_top, int(values.argmin()))
        cost_of_failing = float(costs.priced[0] @ ~passes)
        return CutResult(
            left_bound=costs.priced[0].sum() - cost_of_failing + least_priced_change,
            right_bound=cost_of_failing,
            value=best_value,
            detail=best_second,
        )

    def form(self, first: _Test, second: _Test | None, baseline: int) -> Form:
        """Return the rule that gives the action to those who pass both tests."""

        def asking(test: _Test, among: np.ndarray | bool, if_passed: Form) -> Form:
            passes = self._passes(test)
            sides = np.flatnonzero(among & passes), np.flatnonzero(among & ~passes)
            return self.orderings[test.ordering].column.split(*sides, if_passed, baseline)

        inner: Form = self._costs.action
        if second is not None:
            inner = asking(second, among=self._passes(first), if_passed=inner)
        return asking(first, among=True, if_passed=inner)

    def _later_orderings(self, first: int) -> list[int]:
        column = self.orderings[first].column
        later = range(first, len(self.orderings))
        return [second for second in later if self.orderings[second].column is not column]

    def _passes(self, test: _Test) -> np.ndarray:
        ranks = self._ranks[test.ordering]
        if test.from_top:
            return ranks >= self.orderings[test.ordering].column.levels - 1 - test.cut
        return ranks <= test.cut
