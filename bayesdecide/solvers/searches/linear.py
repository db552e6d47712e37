"""The best linear eligibility score.

Two columns are searched exactly. With more, the score so far and one column at a time are searched
exactly until none helps, and an integer program then looks for a better score or a proof.
"""

from collections.abc import Sequence
from itertools import cycle

import numpy as np

from bayesdecide.data.features import Feature
from bayesdecide.data.rounding import roundest
from bayesdecide.errors import InputError
from bayesdecide.policies.forms import Form, Split
from bayesdecide.policies.questions import Cells, Missing, OneOf, Question, Score
from bayesdecide.solvers.clock import Clock
from bayesdecide.solvers.highs import Program, entries_of, joined, solve_integer
from bayesdecide.solvers.search_state import SearchState
from bayesdecide.solvers.searches.half_planes import better_half_planes
from bayesdecide.solvers.searches.ranked_features import RankedFeature
from bayesdecide.solvers.searches.regions import Offer, RegionSearch

_MARGIN = (
    1e-6  # the program sees only scores that part the units by this share of the features' ranges
)
_MOST_POINTS = 5000  # past this the program cannot even bound the cost in the time allowed


class LinearSearch(RegionSearch):
    """Each number is a term, and so is each level of a category but its first."""

    def __init__(self, columns: Sequence[RankedFeature], cells: Cells, baseline: int) -> None:
        super().__init__(columns, cells, baseline)
        self._terms = [term for column in columns for term in _terms(column)]
        self._gaps = [c.feature for c in columns if c.has_missing and c.feature in self._terms]
        self._x = np.zeros((len(cells.units), max(2, len(self._terms))))
        for out, term in zip(self._x.T, self._terms, strict=False):
            out[:] = cells[term] if isinstance(term, Feature) else term.holds(cells)
        self._known = ~np.isnan(self._x).any(axis=1)
        self._x[~self._known] = np.nan

    def seconds(self, actions: int) -> float:
        return (
            2e-6
            * (actions - 1)
            * len(self._x) ** 1.5
            * (1 if self._x.shape[1] == 2 else 3 * len(self._terms))
        )

    def place(self, search_state: SearchState, offer: Offer, clock: Clock) -> float:
        if not self._known.any():
            return np.inf
        size = self._x.shape[1]
        if size == 2:
            return self._improve(search_state, offer, np.eye(2), search_state.ceiling, clock)[2]
        weights, value, idle = np.eye(size)[0], np.inf, 0
        for column in cycle([*range(1, size), 0]):
            basis = np.array([weights, np.eye(size)[column]])
            better, reached, _ = self._improve(
                search_state, offer, basis, value - search_state.tolerance, clock
            )
            weights, value, idle = (
                (weights, value, idle + 1) if better is None else (better, reached, 0)
            )
            if idle == size:
                break
        return self._prove(search_state, offer, clock) if search_state.thorough else offer.shift

    def _improve(
        self,
        search_state: SearchState,
        offer: Offer,
        basis: np.ndarray,
        ceiling: float,
        clock: Clock,
    ) -> tuple[np.ndarray | None, float, float]:
        """Search the mixes of two scores. Return the best under a ceiling, its cost, and a floor."""
        best, value, floor, x = None, ceiling, np.inf, self._x @ basis.T
        if len(self._terms) > 2:  # sums that differ only by rounding are one point
            step = 2.0 ** np.floor(np.log2(1e-9 * np.nanmax(np.abs(x), axis=0) + 1e-300))
            x = np.round(x / step) * step
        for value, normal, inside in better_half_planes(
            x, offer, ceiling, search_state.tolerance, clock
        ):
            best = normal @ basis
            if (
                value < search_state.ceiling
                and self.propose(search_state, self._form(best, inside, offer))
                > value + search_state.tolerance
            ):
                floor = value  # rounding kept the rule from reaching it
        return best, value, floor

    def _form(self, weights: np.ndarray, inside: np.ndarray, offer: Offer) -> Form:
        """Return the rule for a set of units, with as few digits in its weights as still pick them out."""
        x, inside = self._x[self._known, : len(self._terms)], inside[self._known]
        form: Form = offer.action
        weights = weights[: len(self._terms)]
        if not inside.any():
            return self.baseline
        if not inside.all():
            reach = np.abs(weights) * np.ptp(x, axis=0)
            weights = weights / np.abs(weights[reach > 1e-3 * reach.max()]).min()
            for digits in range(1, 18):
                short = np.array([float(f"{w:.{digits}g}") for w in weights]) * (
                    reach > reach.max() * 0.1**digits
                )
                low, high = (x[~inside] @ short).max(), (x[inside] @ short).min()
                if high - low > (margin := 1e-12 * (np.abs(x) @ np.abs(short)).max()):
                    break
            if (
                high - low <= margin
            ):  # rounding alone parted two units, so the threshold goes above both
                high = (x @ short)[x @ short > low + margin].min(initial=low + 1e6 * margin)
            used = np.flatnonzero(short)
            score = Score(
                tuple(self._terms[i] for i in used),
                tuple(short[used].tolist()),
                roundest(float(low), float(high)),
            )
            form = Split(score, offer.action, self.baseline)
        for feature in self._gaps:
            form = Split(Missing(feature), self.baseline, form)
        return form

    def _prove(self, search_state: SearchState, offer: Offer, clock: Clock) -> float:
        """Give each distinct point a variable that is one inside, tied to the sign of its score."""
        points, point = np.unique(self._x[self._known], axis=0, return_inverse=True)
        if len(points) > _MOST_POINTS or offer.shift >= search_state.ceiling:
            return offer.shift
        clock.open_ended()
        spread = np.ptp(points, axis=0) + (np.ptp(points, axis=0) == 0)
        z = np.column_stack([(points - np.median(points, axis=0)) / spread, np.ones(len(points))])
        change = np.array([np.bincount(point.ravel(), row[self._known]) for row in offer.change])
        scale = np.abs(change).max(axis=1) + 1e-300
        reach = np.abs(z).sum(axis=1) + _MARGIN
        (count, size) = z.shape
        each = np.arange(count)
        program = Program(
            np.append(change[0] / scale[0], np.zeros(size)),
            joined(
                entries_of(z, 0, count),
                (each, each, -reach),
                entries_of((change / scale[:, None])[1:], count),
            ),
            np.append(_MARGIN - reach, np.full(len(change) - 1, -np.inf)),
            np.append(np.full(count, -_MARGIN), np.clip((offer.room / scale)[1:], -1e9, 1e9)),
            np.append(np.zeros(count), -np.ones(size)),
            np.ones(count + size),
        )
        solved = solve_integer(program, np.arange(count + size) < count, clock)
        if solved.x is not None:
            inside = np.zeros(len(self._x), bool)
            inside[self._known] = solved.x[point.ravel()] > 0.5
            self.propose(search_state, self._form(solved.x[count:-1] / spread, inside, offer))
        return max(offer.shift, offer.room[0] + (solved.floor + 1e-7) * scale[0])


def _terms(column: RankedFeature) -> list[Feature | Question]:
    feature = column.feature
    if feature.kind == "date":
        raise InputError(
            f"A linear rule cannot weigh the date {feature.name!r}. Turn it into a number."
        )
    if feature.kind == "category":
        levels: list[Feature | Question] = [
            OneOf(feature, False if column.has_missing else None, (level,))
            for level in feature.levels[1:]
        ]
        return levels + [Missing(feature)] * column.has_missing
    return [column.is_true()] if column.is_flag else [feature]
