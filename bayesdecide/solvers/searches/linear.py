"""The best linear eligibility rule, which compares a weighted sum of terms with a threshold.

Two terms are searched exactly. With more, the sum so far and one term at a time are searched exactly
until none helps, and an integer program then looks for a better sum or a proof.
"""

from collections.abc import Sequence
from itertools import cycle
from typing import NamedTuple

import numpy as np

from bayesdecide.data.features import Feature
from bayesdecide.data.rounding import roundest
from bayesdecide.errors import InputError
from bayesdecide.policies.forms import Form, Split
from bayesdecide.policies.questions import Cells, LinearIndex, Missing, OneOf, Question
from bayesdecide.solvers.clock import Clock
from bayesdecide.solvers.search_state import ROUNDING, TINY, SearchState
from bayesdecide.solvers.searches.half_planes import better_half_planes
from bayesdecide.solvers.searches.half_spaces import best_half_space
from bayesdecide.solvers.searches.ranked_features import RankedFeature
from bayesdecide.solvers.searches.regions import RegionCosts, RegionSearch

_MAX_POINTS = 5000  # past this the program cannot even bound the cost in the time allowed
_SAME_SUM = 1e-9  # sums within this share of the largest differ only by rounding, and are one point
# A share of the widest term's range. The least weight of any wider term is scaled to one.
_MINOR_TERM = 1e-3
_MAX_DIGITS = 17  # enough to write any float exactly
_CLEARANCE = 1e6  # times the rounding error: the farthest that a threshold is moved to clear a tie

# For a rough time: a search of a plane takes this times rows^1.5, and each term joins a few of them.
_PLANE_SECONDS = 2e-6
_PLANES_PER_TERM = 3


class _PlaneResult(NamedTuple):
    """The best weights under a cutoff, if any, and their cost.

    `missed_value` is the cost of a half-plane that its written rule failed to reach, or else infinite.
    """

    weights: np.ndarray | None
    value: float
    missed_value: float


class LinearSearch(RegionSearch):
    """Each number is a term, and so is each level of a category but its first."""

    def __init__(self, columns: Sequence[RankedFeature], cells: Cells, baseline: int) -> None:
        super().__init__(columns, cells, baseline)
        self._terms = [term for column in columns for term in _terms(column)]
        self._numbers_with_missing = [
            column.feature
            for column in columns
            if column.has_missing and column.feature in self._terms
        ]
        # A lone term is paired with zeros, so that it is searched as a plane.
        self._x = np.zeros((len(cells.units), max(2, len(self._terms))))
        for position, term in enumerate(self._terms):
            self._x[:, position] = cells[term] if isinstance(term, Feature) else term.holds(cells)
        self._known = ~np.isnan(self._x).any(axis=1)
        self._x[~self._known] = np.nan

    def seconds(self, actions: int) -> float:
        n_rows, n_terms = self._x.shape
        n_planes = 1 if n_terms == 2 else _PLANES_PER_TERM * n_terms
        return _PLANE_SECONDS * (actions - 1) * n_rows**1.5 * n_planes

    def place(self, state: SearchState, costs: RegionCosts, clock: Clock) -> float:
        if not self._known.any():
            return np.inf
        if self._x.shape[1] == 2:
            result = self._search_plane(state, costs, np.eye(2), cutoff=state.cutoff, clock=clock)
            return result.missed_value
        self._descend(state, costs, clock)
        return self._solve_exactly(state, costs, clock) if state.thorough else costs.dual_bound

    def _descend(self, state: SearchState, costs: RegionCosts, clock: Clock) -> None:
        """Improve the weights by coordinate descent, until a whole cycle of terms gains nothing."""
        n_terms = self._x.shape[1]
        single_terms = np.eye(n_terms)
        weights = single_terms[0]
        value = np.inf
        n_failures = 0
        for term in cycle([*range(1, n_terms), 0]):
            basis = np.array([weights, single_terms[term]])
            cutoff = value - state.tolerance
            result = self._search_plane(state, costs, basis, cutoff=cutoff, clock=clock)
            if result.weights is None:
                n_failures += 1
                if n_failures == n_terms:
                    return
            else:
                weights = result.weights
                value = result.value
                n_failures = 0

    def _search_plane(
        self,
        state: SearchState,
        costs: RegionCosts,
        basis: np.ndarray,
        *,
        cutoff: float,
        clock: Clock,
    ) -> _PlaneResult:
        """Search every combination of two vectors of weights, and offer the state the better ones."""
        x = self._x @ basis.T
        if len(self._terms) > 2:
            step = 2.0 ** np.floor(np.log2(_SAME_SUM * np.nanmax(np.abs(x), axis=0) + TINY))
            x = np.round(x / step) * step
        weights = None
        value = cutoff
        missed_value = np.inf
        half_planes = better_half_planes(
            x, costs, cutoff=cutoff, tolerance=state.tolerance, clock=clock
        )
        for value, normal, inside in half_planes:
            weights = normal @ basis
            if value < state.cutoff:
                reached = self.propose(
                    state, self._form(weights, inside[self._known], costs.action)
                )
                if reached > value + state.tolerance:
                    missed_value = value
        return _PlaneResult(weights=weights, value=value, missed_value=missed_value)

    def _solve_exactly(self, state: SearchState, costs: RegionCosts, clock: Clock) -> float:
        """Offer the integer program's rule, and return a lower bound."""
        points, point_of_unit = np.unique(self._x[self._known], axis=0, return_inverse=True)
        if len(points) > _MAX_POINTS or costs.dual_bound >= state.cutoff:
            return costs.dual_bound
        clock.open_ended()
        point_of_unit = point_of_unit.ravel()
        change = np.array([np.bincount(point_of_unit, row[self._known]) for row in costs.change])
        best, bound = best_half_space(points, change, costs, clock)
        if best is not None:
            self.propose(state, self._form(best.weights, best.inside[point_of_unit], costs.action))
        return max(costs.dual_bound, bound)

    def _form(self, weights: np.ndarray, inside: np.ndarray, action: int) -> Form:
        """Return the rule that picks out some of the units that have no missing number."""
        if not inside.any():
            return self.baseline
        form: Form = action
        if not inside.all():
            n_terms = len(self._terms)
            x = self._x[self._known, :n_terms]
            weights, threshold = _shortest_separator(x, weights[:n_terms], inside)
            used = np.flatnonzero(weights)
            terms = tuple(self._terms[position] for position in used)
            question = LinearIndex(terms, tuple(weights[used].tolist()), threshold)
            form = Split(question, action, self.baseline)
        for feature in self._numbers_with_missing:
            form = Split(Missing(feature), self.baseline, form)
        return form


def _shortest_separator(
    x: np.ndarray, weights: np.ndarray, inside: np.ndarray
) -> tuple[np.ndarray, float]:
    """Return weights with as few digits as still pick out the rows inside, and a round threshold."""
    term_range = np.abs(weights) * np.ptp(x, axis=0)
    is_major = term_range > _MINOR_TERM * term_range.max()
    weights = weights / np.abs(weights[is_major]).min()
    for digits in range(1, _MAX_DIGITS + 1):
        rounded = np.array([float(f"{weight:.{digits}g}") for weight in weights])
        rounded[term_range <= term_range.max() * 0.1**digits] = 0.0
        highest_outside = (x[~inside] @ rounded).max()
        lowest_inside = (x[inside] @ rounded).min()
        error = ROUNDING * (np.abs(x) @ np.abs(rounded)).max()
        if lowest_inside - highest_outside > error:
            break
    else:
        # Rounding alone parted two units, so the threshold goes above both.
        sums = x @ rounded
        clearly_above = sums[sums > highest_outside + error]
        lowest_inside = clearly_above.min(initial=highest_outside + _CLEARANCE * error)
    return rounded, roundest(float(highest_outside), float(lowest_inside))


def _terms(column: RankedFeature) -> list[Feature | Question]:
    feature = column.feature
    if feature.kind == "date":
        raise InputError(
            f"A linear rule cannot weigh the date {feature.name!r}. Turn it into a number."
        )
    if feature.kind != "category":
        return [column.flag_question(True)] if column.is_flag else [feature]
    if_missing = False if column.has_missing else None
    terms: list[Feature | Question] = [
        OneOf(feature, if_missing, (level,)) for level in feature.levels[1:]
    ]
    if column.has_missing:
        terms.append(Missing(feature))
    return terms
