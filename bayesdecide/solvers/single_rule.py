"""The best single rule against adversaries, once the best mixture is known.

This is a cutting-plane method (Kelley 1960). The adversaries' best responses to the rules tried so far
are tables. A rule is sought that beats the incumbent on all of them, and the responses to it join the
tables. When there is no such rule, the incumbent is optimal.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bayesdecide.policies.forms import Form
from bayesdecide.solvers.clock import Clock
from bayesdecide.solvers.minimax import MinimaxSolver
from bayesdecide.solvers.minimax_master import NEGLIGIBLE, OBJECTIVE
from bayesdecide.solvers.search_state import SearchState
from bayesdecide.solvers.searches.core_problem import CoreProblem
from bayesdecide.solvers.searches.unrestricted import closest, margins

_MIN_IMPROVEMENT = 100 * NEGLIGIBLE  # as a share of the losses' range; well clear of rounding

# A small problem is given the effort that a proof takes. A large one gets only a brief try at a
# better rule, since a proof is out of reach.
_FEW_UNITS = 200  # the most that are small, for a readable rule
_CORE_SIZE = 40  # the most close calls that are small, for an unrestricted rule
_ROUNDS_IF_SMALL = 300
_ROUNDS_IF_LARGE = 10
_NODES_IF_SMALL = 9000
_NODES_IF_LARGE = 300
_SECONDS_IF_LARGE = 3.0


class _Plane(NamedTuple):
    """A rule's worst case for an adversary is at least its total in the table, plus the constant."""

    adversary: int
    table: np.ndarray
    constant: float

    @property
    def is_objective(self) -> bool:
        return self.adversary == OBJECTIVE


def best_unrestricted(solver: MinimaxSolver, clock: Clock) -> None:
    """Give the closest calls to an integer program that minimises the objective's highest plane."""
    linear = solver.linear_part
    relaxed, dual_bound = solver.priced(solver.master.best_duals)
    start = _likeliest_actions(solver) if solver.master.mix else relaxed.cost.argmin(axis=0)
    planes = [_best_dual_plane(solver), *_offer(solver, None, start)]

    margin = margins(relaxed.cost, start)
    gap = solver.value - dual_bound
    unsettled = np.flatnonzero(margin < gap)
    is_small = len(unsettled) <= _CORE_SIZE
    core = unsettled if is_small else closest(margin, unsettled, _CORE_SIZE)
    core_problem = CoreProblem.of(relaxed.cost < gap, start, core)
    bound_outside_core = dual_bound + np.delete(margin, core).min(initial=np.inf)

    units = np.arange(len(start))
    for _ in range(_ROUNDS_IF_SMALL if is_small else _ROUNDS_IF_LARGE):
        clock.check()
        tables = np.array([*linear.usage, *(plane.table for plane in planes)])
        bounds = np.append(linear.bounds, [-plane.constant for plane in planes])
        is_objective = [False] * len(linear.bounds) + [plane.is_objective for plane in planes]
        chosen, bound_in_core = core_problem.solve(
            tables=tables,
            room=bounds - tables[:, start, units].sum(axis=1),
            is_objective=np.array(is_objective),
            clock=clock,
            max_nodes=_NODES_IF_SMALL if is_small else _NODES_IF_LARGE,
        )
        solver.raise_lower_bound(min(bound_in_core, bound_outside_core, solver.value))
        if chosen is None:
            return
        planes += _offer(solver, None, chosen)
        if bound_in_core >= solver.value - _MIN_IMPROVEMENT * solver.size:
            return


def best_readable(
    solver: MinimaxSolver, minimise: Callable[[SearchState], None], clock: Clock
) -> None:
    """Search the class again and again, with each plane as a limit. `minimise` searches under limits."""
    objective = _best_dual_plane(solver)
    planes = [] if solver.best is None else _offer(solver, solver.best.form, solver.best.chosen)
    # With no rule in hand, even a large problem must go on until it has one.
    is_brief = objective.table.shape[1] > _FEW_UNITS and solver.best is not None
    if is_brief:
        clock.open_ended(_SECONDS_IF_LARGE)
    for _ in range(_ROUNDS_IF_LARGE if is_brief else _ROUNDS_IF_SMALL):
        state = _state_under(planes, objective, solver)
        minimise(state)
        if state.best is None:
            if state.proven:
                solver.lower_bound = solver.value
            return
        bound = state.lower_bound + state.offset + objective.constant + solver.linear_part.offset
        solver.raise_lower_bound(min(solver.value, bound))
        planes += _offer(solver, state.best.form, state.best.chosen)
        clock.show("Closing the gap", 0.0)


def _state_under(planes: list[_Plane], objective: _Plane, solver: MinimaxSolver) -> SearchState:
    """Pose the search for a rule that keeps the limits and beats the incumbent on every plane."""
    linear = solver.linear_part
    target = solver.value - _MIN_IMPROVEMENT * solver.size - linear.offset
    usage = list(linear.usage)
    bounds = list(linear.bounds)
    per_leaf = [0.0] * len(bounds)
    for plane in planes:
        if not plane.is_objective:
            usage.append(plane.table)
            bounds.append(-plane.constant)
            per_leaf.append(0.0)
        elif np.isfinite(target):
            usage.append(plane.table + linear.cost)
            bounds.append(target - plane.constant)
            per_leaf.append(linear.penalty)
    state = SearchState(
        cost=objective.table + linear.cost,
        usage=np.array(usage).reshape(-1, *objective.table.shape),
        bounds=np.array(bounds),
        penalty=linear.penalty,
        per_leaf=np.array(per_leaf),
    )
    state.value_to_beat = target - objective.constant - state.offset
    return state


def _offer(solver: MinimaxSolver, form: Form | None, chosen: np.ndarray) -> list[_Plane]:
    """Offer a rule, and return the planes of the adversaries' best responses to it."""
    _, responses = solver.offer(form, chosen)
    return [
        _Plane(adversary, *solver.table(adversary, weights))
        for adversary, weights in enumerate(responses)
    ]


def _best_dual_plane(solver: MinimaxSolver) -> _Plane:
    weights = solver.master.best_duals.weights[OBJECTIVE]
    return _Plane(OBJECTIVE, *solver.table(OBJECTIVE, weights))


def _likeliest_actions(solver: MinimaxSolver) -> np.ndarray:
    actions = np.arange(len(solver.linear_part.cost))[:, None]
    probabilities = sum(share * (rule.chosen == actions) for share, rule in solver.master.mix)
    return np.argmax(probabilities, axis=0)
