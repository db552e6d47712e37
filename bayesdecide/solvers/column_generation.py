"""Prices for limits, by column generation (Dantzig and Wolfe 1960).

A small linear program finds the best mix of the rules seen so far, and its duals are prices. The class
is searched for the best rule at those prices, which is added, until none helps. Any prices prove a
lower bound. The mix is the best randomised rule; it takes `Search.minimise_within` to find the best
single one, which may be none of those in the mix.
"""

from typing import Any

import numpy as np

from bayesdecide.solvers.clock import Clock
from bayesdecide.solvers.highs import Program, Solved, entries_of, solve_linear
from bayesdecide.solvers.search_state import Candidate, Pricing, Search, SearchState, scales_of

MOST_ROUNDS = 100


def find_prices(
    search: Search, search_state: SearchState, seen: list[Candidate], clock: Clock
) -> Pricing:
    """Return the prices, and raise the goal's floor: to infinity if no mix keeps the limits.

    In that case the prices above zero mark the limits that conflict.
    """
    scale = scales_of(search_state.ranges, search_state.bounds)
    seen = [each for each in seen if np.isfinite(each.value)]
    prices = best_prices = np.zeros(len(scale))
    mix, feasible, best_floor = [], True, -np.inf
    for round_ in range(MOST_ROUNDS * len(scale)):
        priced = search_state.priced(prices, own_cost=feasible)
        try:
            search.minimise(priced, clock)
        finally:
            found = priced.best and search_state.offer(priced.best.form, priced.best.chosen)
        assert found is not None
        shift = priced.offset - prices @ search_state.bounds
        if not feasible and priced.floor + shift > 1e-9:
            search_state.floor = np.inf
            return Pricing(prices, [])
        if feasible:
            search_state.floor = max(search_state.floor, priced.floor + shift)
            if priced.value + shift > best_floor:
                best_floor, best_prices = priced.value + shift, prices
        known = any(found.value == each.value and (found.use == each.use).all() for each in seen)
        if (known and round_) or (search_state.proven and not (round_ and search_state.best)):
            break
        seen.append(
            found._replace(chosen=found.chosen.astype(np.min_scalar_type(len(search_state.cost))))
        )
        shares, prices = best_mix(seen, search_state.bounds, scale, search_state.size)
        if feasible := shares is not None:
            mix = [(share, each) for share, each in zip(shares, seen, strict=True) if share > 1e-12]
            open_gap = sum(share * each.value for share, each in mix) - best_floor
            if open_gap <= max(
                search_state.tolerance,
                search.slack * min(search_state.value - best_floor, search_state.size),
            ):
                break
    return Pricing(best_prices, mix)


def best_mix(
    seen: list[Candidate], bounds: np.ndarray, scale: np.ndarray, size: float
) -> tuple[Any, np.ndarray]:
    """Return the shares of the cheapest mix that keeps the limits, and their prices.

    If there is none the shares are None, and the prices lead toward one. `scale` and `size` are the
    ranges of the uses and of the cost.
    """
    over = (np.array([each.use for each in seen]) - bounds).T / scale[:, None]
    limits, rules = over.shape
    matrix = np.block([[over, -np.eye(limits)], [np.ones((1, rules)), np.zeros((1, limits))]])
    low, high = np.append(np.full(limits, -np.inf), 1), np.append(np.zeros(limits), 1)

    def solved(cost: np.ndarray) -> Solved:
        rows, columns, values = entries_of(matrix[:, : len(cost)])
        ends = np.zeros(len(cost)), np.full(len(cost), np.inf)
        return solve_linear(Program(cost, (rows, columns, values), low, high, *ends))

    found, size = solved(np.array([each.value for each in seen]) / (size or 1)), size or 1
    if (shares := found.x) is None:
        found, size = solved(np.append(np.zeros(rules), np.ones(limits))), 1
    return shares, np.maximum(-found.duals[:-1], 0) / scale * size
