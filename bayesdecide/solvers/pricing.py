"""Prices for limits, by column generation (Dantzig and Wolfe 1960).

A small linear program finds the best mix of the rules seen so far, and its duals are prices. The class
is searched for the best rule at those prices, which is added, until none helps. Any prices prove a
lower bound. The mix is the best randomised rule; it takes `Search.minimise_within` to find the best
single one, which may be none of those in the mix.
"""

import numpy as np

from bayesdecide.solvers.clock import Clock
from bayesdecide.solvers.goal import Candidate, Goal, Pricing, Search
from bayesdecide.solvers.programs import Program, Solved, entries_of, solve_linear

_ROUNDS = 100


def find_prices(search: Search, goal: Goal, seen: list[Candidate], clock: Clock) -> Pricing:
    """Return the prices, and raise the goal's floor: to infinity if no mix keeps the limits.

    In that case the prices above zero mark the limits that conflict.
    """
    scale = np.maximum(np.ptp(goal.usage, axis=1).sum(axis=1), 1e-12 * np.abs(goal.bounds) + 1e-300)
    seen = [each for each in seen if np.isfinite(each.value)]
    prices = best_prices = np.zeros(len(scale))
    mix, feasible, best_floor = [], True, -np.inf
    for round_ in range(_ROUNDS * len(scale)):
        priced = goal.priced(prices, own_cost=feasible)
        try:
            search.minimise(priced, clock)
        finally:
            found = priced.best and goal.offer(priced.best.form, priced.best.chosen)
        assert found is not None
        shift = priced.offset - prices @ goal.bounds
        if not feasible and priced.floor + shift > 1e-9:
            goal.floor = np.inf
            return Pricing(prices, [])
        if feasible:
            goal.floor = max(goal.floor, priced.floor + shift)
            if priced.value + shift > best_floor:
                best_floor, best_prices = priced.value + shift, prices
        known = any(found.value == each.value and (found.use == each.use).all() for each in seen)
        if (known and round_) or (goal.proven and not (round_ and goal.best)):
            break
        seen.append(found._replace(chosen=found.chosen.astype(np.min_scalar_type(len(goal.cost)))))
        feasible, solved = _best_mix(goal, seen, scale)
        prices = np.maximum(-solved.duals[:-1], 0) / scale * ((goal.size or 1) if feasible else 1)
        if feasible and solved.x is not None:
            mix = [
                (share, each) for share, each in zip(solved.x, seen, strict=True) if share > 1e-12
            ]
            open_gap = sum(share * each.value for share, each in mix) - best_floor
            if open_gap <= max(
                goal.tolerance, search.slack * min(goal.value - best_floor, goal.size)
            ):
                break
    return Pricing(best_prices, mix)


def _best_mix(goal: Goal, seen: list[Candidate], scale: np.ndarray) -> tuple[bool, Solved]:
    """Return whether any mix keeps the limits, and the cheapest or else the one that comes nearest."""
    over = (np.array([each.use for each in seen]) - goal.bounds).T / scale[:, None]
    limits, rules = over.shape
    matrix = np.block([[over, -np.eye(limits)], [np.ones((1, rules)), np.zeros((1, limits))]])
    low, high = np.append(np.full(limits, -np.inf), 1), np.append(np.zeros(limits), 1)

    def solved(cost: np.ndarray) -> Solved:
        rows, columns, values = entries_of(matrix[:, : len(cost)])
        ends = np.zeros(len(cost)), np.full(len(cost), np.inf)
        return solve_linear(Program(cost, (rows, columns, values), low, high, *ends))

    cheapest = solved(np.array([each.value for each in seen]) / (goal.size or 1))
    if cheapest.x is not None:
        return True, cheapest
    return False, solved(np.append(np.zeros(rules), np.ones(limits)))
