"""The best actions for all partitions together, within limits that they share.

The partitions stay with the workers. Prices are found as in `solvers.pricing`, with each round's answer
added up over partitions. Each then sends its closest calls, which are solved together as one table.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesdecide.errors import InputError
from bayesdecide.partitioned.tasks import Parts, computed, each
from bayesdecide.solvers.column_generation import (
    MOST_ROUNDS,
    LinearDuals,
    LinearMaster,
    generate_columns,
)
from bayesdecide.solvers.driver import SolverOptions, failure, solve_weighted
from bayesdecide.solvers.search_problem import SearchProblem
from bayesdecide.solvers.search_state import Candidate, Pricing, SearchState, scales_of
from bayesdecide.solvers.searches.unrestricted import cheapest, closest, margins, rounded

_GATHERED, _FEWEST_EACH = 100_000, 200  # closest calls, in all and from one partition
_WIDENINGS = 3
Changed = tuple[np.ndarray, np.ndarray]  # a partition's closest calls, and their final actions


class Charge(NamedTuple):
    """Prices, and whether the losses count beside them. They do not while no mix keeps the limits."""

    prices: np.ndarray
    own_cost: bool


@dataclass(frozen=True, eq=False)
class Plan:
    """The mix of charges to deal out, and the prices that prove it."""

    mix: list[tuple[float, Charge]]
    prices: np.ndarray
    baseline: int
    status: str = "optimal"
    gap: float = 0.0

    def start(self, search_state: SearchState) -> np.ndarray:
        """Return a partition's actions before any changes."""
        mix = [
            (share, _answer(self.baseline, charge, search_state)[0]) for share, charge in self.mix
        ]
        return rounded(Pricing(self.prices, mix), search_state.cost)


class _Calls(NamedTuple):
    """A partition's closest calls, the cost and the uses of the rest, and the rest's least margin."""

    units: np.ndarray
    cost: np.ndarray
    usage: np.ndarray
    value: float
    use: np.ndarray
    margin: float


def allocate(
    goals: Parts, search_problem: SearchProblem, sizes: np.ndarray
) -> tuple[Plan, list[Changed]]:
    """Solve all partitions as one. `search_problem` has the constraints, and no units."""
    plan, floor = _priced(goals, search_problem)
    units = int(sizes.sum())
    # In proportion, so that a table that can be gathered whole is solved exactly as in memory.
    counts = np.maximum(np.ceil(_GATHERED / units * sizes).astype(int), _FEWEST_EACH)
    for attempt in reversed(range(_WIDENINGS)):
        calls: list[_Calls] = computed(each(partial(_closest_calls, plan), counts.tolist(), goals))
        cost = np.hstack([own.cost for own in calls])
        try:
            found = solve_weighted(
                _core(search_problem, calls, cost), np.nan_to_num(cost, posinf=0), SolverOptions()
            )
            break
        except InputError:
            if attempt == 0 or cost.shape[1] == units:
                raise
            counts *= 8
    value = sum(own.value for own in calls) + cost[found.chosen, np.arange(cost.shape[1])].sum()
    # A better choice either changes only the gathered units, or pays the margin of another.
    beyond = value - floor - min(own.margin for own in calls)
    gap = max(0.0, found.gap * cost.shape[1], beyond if beyond > 1e-12 * value else 0.0)
    chosen = np.split(found.chosen, np.cumsum([len(own.units) for own in calls])[:-1])
    changes = [(own.units, new) for own, new in zip(calls, chosen, strict=True)]
    return replace(plan, status="bounded" if gap else "optimal", gap=float(gap / units)), changes


def _priced(goals: Parts, search_problem: SearchProblem) -> tuple[Plan, float]:
    """Return the best mix, and the lower bound that its prices prove."""
    sizes, ranges = zip(
        *computed(each(lambda search_state: (search_state.size, search_state.ranges), goals)),
        strict=True,
    )
    size, bounds, baseline = sum(sizes), search_problem.bounds, search_problem.population.baseline
    scale = scales_of(np.sum(ranges, axis=0), bounds)
    bounds = bounds + 1e-12 * scale
    master = LinearMaster([], bounds, scale, size)
    charges: dict[int, Charge] = {}  # by the identity of the column that each gave

    def price(duals: LinearDuals) -> tuple[Candidate, float]:
        charge = Charge(*duals)
        totals = np.sum(computed(each(partial(_totals, baseline, charge), goals)), axis=0)
        bound = totals[0] - duals.prices @ bounds
        if not duals.feasible and bound > 1e-9:
            raise InputError(failure(search_problem, True, search_problem.owners[duals.prices > 0]))
        column = Candidate(None, np.empty(0), totals[1], totals[2:])
        charges[id(column)] = charge
        return column, bound if duals.feasible else -np.inf

    generate_columns(
        master, price, tolerance=lambda: 1e-12 * size, max_rounds=MOST_ROUNDS * len(bounds)
    )
    mix = [(share, charges[id(column)]) for share, column in master.mix]
    return Plan(mix, master.best_duals.prices, baseline), master.dual_value


def _answer(baseline: int, charge: Charge, search_state: SearchState) -> tuple[Candidate, float]:
    priced = search_state.priced(*charge)
    return search_state.scored(None, cheapest(priced, baseline)), priced.offset


def _totals(baseline: int, charge: Charge, search_state: SearchState) -> np.ndarray:
    found, least = _answer(baseline, charge, search_state)
    return np.array([least, found.value, *found.use])


def _closest_calls(plan: Plan, count: int, search_state: SearchState) -> _Calls:
    start = plan.start(search_state)
    margin, everyone = margins(search_state.priced(plan.prices).cost, start), np.arange(len(start))
    core = closest(margin, everyone, count)
    rest = np.delete(everyone, core)
    return _Calls(
        core,
        search_state.cost[:, core],
        search_state.usage[..., core],
        search_state.cost[start[rest], rest].sum(),
        search_state.usage[:, start[rest], rest].sum(axis=1),
        margin[rest].min(initial=np.inf),
    )


def _core(search_problem: SearchProblem, calls: list[_Calls], cost: np.ndarray) -> SearchProblem:
    count, others = cost.shape[1], np.sum([own.use for own in calls], axis=0)
    return replace(
        search_problem,
        population=replace(
            search_problem.population, units=pd.DataFrame(index=range(count)), weight=np.ones(count)
        ),
        usage=np.concatenate([own.usage for own in calls], axis=2),
        bounds=search_problem.bounds - others + 1e-13 * np.abs(others),
        supported=np.isfinite(cost),
        eligible=np.ones(cost.shape, bool),
    )
