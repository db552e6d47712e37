"""Prices for linear limits on a table of losses, by column generation.

Any prices prove a lower bound. The master's mixture is the best randomised rule. It takes
`Search.minimise_within` to find the best single rule, which may be none of those in the mixture.
"""

import numpy as np

from bayesdecide.solvers.clock import Clock
from bayesdecide.solvers.column_generation import (
    MOST_ROUNDS,
    LinearDuals,
    LinearMaster,
    generate_columns,
)
from bayesdecide.solvers.search_state import Candidate, Pricing, Search, SearchState, scales_of

_INFEASIBLE = 1e-9  # a priced excess above this, on a scale of one, is more than rounding


def find_prices(
    search: Search, state: SearchState, first_rules: list[Candidate], clock: Clock
) -> Pricing:
    """Return the prices, and raise the state's lower bound: to infinity if no mixture keeps the limits.

    In that case the prices above zero mark the limits that conflict.
    """
    scale = scales_of(state.ranges, state.bounds)
    master = LinearMaster(first_rules, state.bounds, scale, state.size)
    compact_type = np.min_scalar_type(len(state.cost))  # every column's actions are kept

    def price(duals: LinearDuals) -> tuple[Candidate | None, float]:
        relaxed = state.priced(duals.prices, duals.feasible)
        rule = _best_rule(search, relaxed, state, clock)
        constant = relaxed.offset - duals.prices @ state.bounds
        if duals.feasible:
            state.raise_lower_bound(relaxed.lower_bound + constant)
            dual_value = relaxed.value + constant
        elif relaxed.lower_bound + constant > _INFEASIBLE:
            # Every rule exceeds the limits at these prices, so every mixture does (Farkas's lemma).
            state.lower_bound = np.inf
            return None, np.inf
        else:
            dual_value = -np.inf

        # Once a limit has bound, the prices of a proven rule are still refined, as they are reported.
        prices_are_wanted = master.has_been_solved and state.best is not None
        if state.proven and not prices_are_wanted:
            return None, dual_value
        return rule._replace(chosen=rule.chosen.astype(compact_type)), dual_value

    def tolerance() -> float:
        single_rule_gap = min(state.value - master.dual_value, state.size)
        return max(state.tolerance, search.pricing_tolerance * single_rule_gap)

    generate_columns(master, price, tolerance=tolerance, max_rounds=MOST_ROUNDS * len(scale))
    return Pricing(prices=master.best_duals.prices, mix=master.mix)


def _best_rule(search: Search, relaxed: SearchState, state: SearchState, clock: Clock) -> Candidate:
    """Solve a relaxation, and offer its best rule to the state even if time runs out."""
    try:
        search.minimise(relaxed, clock)
    finally:
        if relaxed.best is not None:
            rule = state.offer(relaxed.best.form, relaxed.best.chosen)
    return rule
