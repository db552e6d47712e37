"""Any action for any unit. Under limits this is a knapsack problem with several choices per item.

At the right prices nearly every unit simply takes its cheapest action. The few for which that is a
close call go to an integer program. A unit whose second-best action costs more than the remaining gap
cannot change in any better solution, so a small program often proves the optimum.
"""

import numpy as np

from bayesdecide.solvers.clock import Clock
from bayesdecide.solvers.goal import Goal, Pricing, Search
from bayesdecide.solvers.programs import Program, entries_of, joined, solve_integer

_CORE = 60  # the close calls in the first program
_LARGEST_CORE = 1000  # past this, a proof is not worth its time unless no solution is known
_NODES = 500
_CLOSE_ENOUGH = 1e-6  # of the table's size; such a gap is stated, and not closed


class UnrestrictedSearch(Search):
    """Ties go to the baseline."""

    slack = 0.0

    def __init__(self, baseline: int) -> None:
        self._baseline = baseline

    def seconds(self, actions: int) -> float:
        return 0.0

    def minimise(self, goal: Goal, clock: Clock) -> None:
        chosen = np.full(goal.cost.shape[1], self._baseline)
        moved = goal.cost[self._baseline] > goal.tolerance / len(chosen)
        for action in reversed(range(len(goal.cost))):
            chosen[moved & (goal.cost[action] == 0)] = action
        goal.floor = goal.offer(None, chosen).value

    def minimise_within(self, goal: Goal, pricing: Pricing, clock: Clock) -> None:
        priced = goal.priced(pricing.prices)
        floor, start = priced.offset - pricing.prices @ goal.bounds, _rounded(pricing, priced.cost)
        goal.offer(None, start)
        for _, rule in pricing.mix:
            goal.offer(None, rule.chosen.astype(np.intp))
        others = priced.cost.copy()
        others[start, np.arange(len(start))] = np.inf
        margin, size = others.min(axis=0), _CORE * len(goal.bounds)
        while not goal.proven:
            clock.check()
            open_units = np.flatnonzero(margin < goal.ceiling - floor)
            whole = len(open_units) <= size
            core = open_units if whole else _closest(margin, open_units, size)
            small = len(start) <= _LARGEST_CORE
            proof = _solve_core(
                goal, priced.cost, floor, start, core, clock, 20 * _NODES if small else _NODES
            )
            rest = np.delete(margin, core).min(initial=np.inf)
            goal.floor = max(goal.floor, min(proof, floor + rest, goal.value))
            enough = size >= _LARGEST_CORE or (
                not small and goal.value - goal.floor < _CLOSE_ENOUGH * goal.size
            )
            if whole or (enough and goal.best is not None):
                return
            size *= 4


def _rounded(pricing: Pricing, priced: np.ndarray) -> np.ndarray:
    """Deal the units on which the mixed rules differ out to those rules, in their shares."""
    if not pricing.mix:
        return priced.argmin(axis=0)
    shares, rules = zip(*((share, rule.chosen) for share, rule in pricing.mix), strict=True)
    table, chosen = np.array(rules), rules[0].astype(np.intp)
    split = np.flatnonzero(np.ptp(table, axis=0))
    _, kind, counts = np.unique(table[:, split], axis=1, return_inverse=True, return_counts=True)
    order = np.argsort(kind.ravel(), kind="stable")
    place = (np.arange(len(split)) - np.repeat(counts.cumsum() - counts, counts) + 0.5) / np.repeat(
        counts, counts
    )
    rule = np.searchsorted(np.cumsum(shares)[:-1], place)
    chosen[split[order]] = table[rule, split[order]]
    return chosen


def _closest(margin: np.ndarray, units: np.ndarray, count: int) -> np.ndarray:
    """Return the closest calls. Ties are sampled, so that units can move in every direction."""
    units = np.random.default_rng(0).permutation(units)
    return np.sort(units[np.argsort(margin[units], kind="stable")[:count]])


def _solve_core(
    goal: Goal,
    priced: np.ndarray,
    floor: float,
    start: np.ndarray,
    core: np.ndarray,
    clock: Clock,
    nodes: int,
) -> float:
    """Offer the best solution that changes only some units, and return a lower bound on all such."""
    own = np.arange(len(priced))[:, None] == start[core]
    action, unit = np.nonzero((priced[:, core] < goal.ceiling - floor) & ~own)
    if len(unit) == 0:
        return np.inf
    base, rows = goal.offer(None, start), core[unit]
    cost = goal.cost[action, rows] - goal.cost[start[rows], rows]
    usage = goal.usage[:, action, rows] - goal.usage[:, start[rows], rows]
    unit_cost, scale = np.abs(cost).max() or 1.0, np.abs(usage).max(axis=1) + 1e-300
    once = (unit + len(usage), np.arange(len(unit)), np.ones(len(unit)))
    high = np.append(np.clip((goal.bounds - base.use) / scale, -1e9, 1e9), np.ones(len(core)))
    proof = np.inf
    for shrink in (0.0, 1e-7):  # the solver's own tolerance may overstep a limit
        program = Program(
            cost / unit_cost,
            joined(entries_of(usage / scale[:, None]), once),
            np.full(len(high), -np.inf),
            high - shrink * (np.arange(len(high)) < len(usage)),
            np.zeros(len(unit)),
            np.ones(len(unit)),
        )
        solved = solve_integer(program, np.ones(len(unit), bool), clock, mip_max_nodes=nodes)
        proof = min(proof, base.value + (solved.floor + 1e-9) * unit_cost)
        if solved.x is None:
            break
        chosen, taken = start.copy(), solved.x > 0.5
        chosen[rows[taken]] = action[taken]
        if (goal.offer(None, chosen).use <= goal.bounds).all():
            break
    return proof
