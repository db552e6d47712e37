"""The best actions for all partitions together, within limits that they share.

This is the multiple-choice knapsack problem of `solvers.searches.unrestricted`, with the table of costs
left on the workers. It is solved in two steps.

1. Column generation (Dantzig and Wolfe 1960) solves the linear relaxation. A column gives every unit its
   cheapest action at some prices, so its cost and its use of the limits are sums over the partitions.
   The best mixture of columns is rounded to one action for each unit.
2. The units whose best two actions are nearest in priced cost form the *core* (Balas and Zemel 1980).
   They are gathered and solved together as an integer program, while the rest keep their actions.
"""

from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesdecide.errors import InputError
from bayesdecide.partitioned.tasks import Parts, computed, for_each_partition
from bayesdecide.solvers.column_generation import (
    MOST_ROUNDS,
    LinearDuals,
    LinearMaster,
    generate_columns,
)
from bayesdecide.solvers.driver import SolverOptions, failure, solve_weighted
from bayesdecide.solvers.search_problem import SearchProblem
from bayesdecide.solvers.search_state import ROUNDING, Candidate, Pricing, SearchState, scales_of
from bayesdecide.solvers.searches.unrestricted import cheapest, closest, margins, rounded

# A larger core proves more, but must fit in one process. Every partition sends some units, since each
# rounds the mixture by itself and may leave an excess to repair.
_CORE_SIZE = 100_000
_LEAST_CORE_PER_PARTITION = 200

# If no choice within the core keeps the limits, a larger core is tried, at the cost of another pass.
_CORE_GROWTH = 8
_CORE_ATTEMPTS = 3

_PROOF_OF_EXCESS = 1e-9  # a scaled excess over the limits that is too large to be rounding
_SUBTRACTION_ROOM = 1e-13  # relative; for rounding, where the other units' use is taken off a bound


@dataclass(frozen=True, eq=False, kw_only=True)
class Relaxation:
    """The solution of the linear relaxation, in a form small enough to send to every worker.

    Attributes
    ----------
    mixture : list of (share, LinearDuals)
        Each column is known by the duals that gave it, from which a worker can make it again.
    prices : (limit,)
        Those that prove `lower_bound`, a bound on the total cost.
    baseline : int
        The action to which ties go.
    """

    mixture: list[tuple[float, LinearDuals]]
    prices: np.ndarray
    lower_bound: float
    baseline: int

    def rounded_actions(self, state: SearchState) -> np.ndarray:
        """Round the mixture to one action for each of a partition's units."""
        columns = []
        for share, duals in self.mixture:
            column, _ = _cheapest_at(self.baseline, duals, state)
            columns.append((share, column))
        return rounded(Pricing(self.prices, columns), state.cost)


class CoreActions(NamedTuple):
    """The positions of a partition's units in the core, and the actions that they finally get."""

    units: np.ndarray
    chosen: np.ndarray


@dataclass(frozen=True, eq=False, kw_only=True)
class JointSolution:
    """Every unit gets its action from the rounded relaxation, unless it is in its partition's core.

    `gap` is the optimality gap per unit.
    """

    relaxation: Relaxation
    cores: list[CoreActions]
    gap: float


def allocate(states: Parts, search_problem: SearchProblem, sizes: np.ndarray) -> JointSolution:
    """Solve all partitions as one, given the `SearchState` and the number of units of each.

    `search_problem` has the constraints and their bounds on the whole table. Its units play no part.
    """
    relaxation = _solve_relaxation(states, search_problem)
    n_units = int(sizes.sum())
    # In proportion, so that a table that can be gathered whole is solved exactly as in memory.
    core_sizes = np.ceil(_CORE_SIZE / n_units * sizes).astype(int)
    core_sizes = np.maximum(core_sizes, _LEAST_CORE_PER_PARTITION)

    for _ in range(_CORE_ATTEMPTS - 1):
        try:
            return _solve_core(states, search_problem, relaxation, core_sizes, n_units=n_units)
        except InputError:
            if (core_sizes >= sizes).all():
                raise
        core_sizes *= _CORE_GROWTH
    return _solve_core(states, search_problem, relaxation, core_sizes, n_units=n_units)


def final_actions(relaxation: Relaxation, state: SearchState, core: CoreActions) -> np.ndarray:
    """Return the position of each unit's action in one partition."""
    chosen = relaxation.rounded_actions(state).astype(np.uint8)
    chosen[core.units] = core.chosen
    return chosen


def _solve_relaxation(states: Parts, search_problem: SearchProblem) -> Relaxation:
    """Generate columns, at one pass over the partitions for each."""
    cost_scales, ranges = zip(
        *computed(for_each_partition(attrgetter("size", "ranges"), states)), strict=True
    )
    cost_scale = sum(cost_scales)
    limit_scales = scales_of(np.sum(ranges, axis=0), search_problem.bounds)
    bounds = search_problem.bounds + ROUNDING * limit_scales
    baseline = search_problem.population.baseline
    master = LinearMaster([], bounds, limit_scales, cost_scale)
    duals_by_column: dict[int, LinearDuals] = {}  # by identity, as a column cannot be hashed

    def price(duals: LinearDuals) -> tuple[Candidate, float]:
        totals = np.sum(
            computed(for_each_partition(partial(_column_totals, baseline, duals), states)), axis=0
        )
        priced_cost, cost, *use = totals
        dual_value = priced_cost - duals.prices @ bounds
        if not duals.feasible and dual_value > _PROOF_OF_EXCESS:
            conflicting = search_problem.owners[duals.prices > 0]
            raise InputError(failure(search_problem, True, conflicting))
        # The column's actions stay with the workers.
        column = Candidate(form=None, chosen=np.empty(0), value=cost, use=np.array(use))
        duals_by_column[id(column)] = duals
        return column, dual_value if duals.feasible else -np.inf

    generate_columns(
        master,
        price,
        tolerance=lambda: ROUNDING * cost_scale,
        max_rounds=MOST_ROUNDS * len(bounds),
    )
    return Relaxation(
        mixture=[(share, duals_by_column[id(column)]) for share, column in master.mix],
        prices=master.best_duals.prices,
        lower_bound=master.dual_value,
        baseline=baseline,
    )


def _cheapest_at(baseline: int, duals: LinearDuals, state: SearchState) -> tuple[Candidate, float]:
    """Return a partition's cheapest actions at some prices, and their total cost with those prices."""
    priced = state.priced(duals.prices, duals.feasible)
    return state.evaluate(None, cheapest(priced, baseline)), priced.offset


def _column_totals(baseline: int, duals: LinearDuals, state: SearchState) -> np.ndarray:
    """Return a partition's part in a column's priced cost, its cost, and its use of each limit."""
    column, priced_cost = _cheapest_at(baseline, duals, state)
    return np.array([priced_cost, column.value, *column.use])


class _CorePart(NamedTuple):
    """A partition's units in the core, with their tables, and totals over its other, fixed, units.

    A unit's margin is the priced cost of moving it to its best other action.
    """

    units: np.ndarray
    cost: np.ndarray
    usage: np.ndarray
    fixed_cost: float
    fixed_use: np.ndarray
    least_fixed_margin: float


def _solve_core(
    states: Parts,
    search_problem: SearchProblem,
    relaxation: Relaxation,
    core_sizes: np.ndarray,
    *,
    n_units: int,
) -> JointSolution:
    """Gather so many units from each partition and solve for them, or raise if they break the limits."""
    parts: list[_CorePart] = computed(
        for_each_partition(partial(_core_part, relaxation), core_sizes.tolist(), states)
    )
    cost = np.hstack([part.cost for part in parts])
    core_size = cost.shape[1]
    core_problem = _core_problem(search_problem, parts, cost)
    solution = solve_weighted(core_problem, np.nan_to_num(cost, posinf=0), SolverOptions())

    # A better choice either changes only the core, or pays the margin of a fixed unit.
    core_cost = cost[solution.chosen, np.arange(core_size)].sum()
    total_cost = sum(part.fixed_cost for part in parts) + core_cost
    least_margin = min(part.least_fixed_margin for part in parts)
    gap_outside_core = total_cost - relaxation.lower_bound - least_margin
    gap = max(0.0, solution.gap * core_size)
    if gap_outside_core > ROUNDING * total_cost:
        gap = max(gap, gap_outside_core)

    ends = np.cumsum([len(part.units) for part in parts])
    chosen_by_part = np.split(solution.chosen, ends[:-1])
    cores = [
        CoreActions(part.units, chosen) for part, chosen in zip(parts, chosen_by_part, strict=True)
    ]
    return JointSolution(relaxation=relaxation, cores=cores, gap=float(gap / n_units))


def _core_part(relaxation: Relaxation, core_size: int, state: SearchState) -> _CorePart:
    chosen = relaxation.rounded_actions(state)
    margin = margins(state.priced(relaxation.prices).cost, chosen)
    all_units = np.arange(len(chosen))
    core = closest(margin, all_units, core_size)
    fixed = np.delete(all_units, core)
    return _CorePart(
        units=core,
        cost=state.cost[:, core],
        usage=state.usage[..., core],
        fixed_cost=state.cost[chosen[fixed], fixed].sum(),
        fixed_use=state.usage[:, chosen[fixed], fixed].sum(axis=1),
        least_fixed_margin=margin[fixed].min(initial=np.inf),
    )


def _core_problem(
    search_problem: SearchProblem, parts: list[_CorePart], cost: np.ndarray
) -> SearchProblem:
    """State the problem for the core alone, within what the fixed units leave of each limit."""
    core_size = cost.shape[1]
    fixed_use = np.sum([part.fixed_use for part in parts], axis=0)
    population = replace(
        search_problem.population,
        units=pd.DataFrame(index=range(core_size)),
        weight=np.ones(core_size),
    )
    return replace(
        search_problem,
        population=population,
        usage=np.concatenate([part.usage for part in parts], axis=2),
        bounds=search_problem.bounds - fixed_use + _SUBTRACTION_ROOM * np.abs(fixed_use),
        supported=np.isfinite(cost),
        eligible=np.ones(cost.shape, bool),
    )
