"""Any action for any unit. Under limits this is a multiple-choice knapsack problem.

At the right prices nearly every unit simply takes its cheapest action. The few for which that is a
close call are the *core*, which goes to an integer program. A unit whose second-best action costs more
than the remaining gap cannot change in any better solution, so a small core often proves the optimum.
"""

import numpy as np

from bayesdecide.solvers.clock import Clock
from bayesdecide.solvers.search_state import Pricing, Search, SearchState
from bayesdecide.solvers.searches.core_problem import CoreProblem

_FIRST_CORE_PER_LIMIT = 60  # a small core is solved quickly, and narrows the gap for the next
_CORE_GROWTH = 4
_LARGEST_CORE = 1000  # past this, a proof is not worth its time unless no solution is known

# Branch-and-bound nodes for one core. A table no larger than the largest core gets more, since it
# can be proven whole.
_NODES_IF_SMALL = 10_000
_NODES_IF_LARGE = 500

_CLOSE_ENOUGH = 1e-6  # of a large table's size; such a gap is stated, and not closed
_SAFETY_MARGIN = 1e-7  # taken off the scaled limits if HiGHS's own tolerance oversteps one


class UnrestrictedSearch(Search):
    """Ties go to the baseline."""

    pricing_tolerance = 0.0  # a round of pricing is only one pass over the table

    def __init__(self, baseline: int) -> None:
        self._baseline = baseline

    def seconds(self, actions: int) -> float:
        return 0.0

    def minimise(self, state: SearchState, clock: Clock) -> None:
        state.lower_bound = state.offer(None, cheapest(state, self._baseline)).value

    def minimise_within(self, state: SearchState, pricing: Pricing, clock: Clock) -> None:
        relaxed = state.priced(pricing.prices)
        dual_bound = relaxed.offset - pricing.prices @ state.bounds
        start = rounded(pricing, relaxed.cost)
        state.offer(None, start)
        for _, rule in pricing.mix:
            state.offer(None, rule.chosen.astype(np.intp))

        margin = margins(relaxed.cost, start)
        is_small = len(start) <= _LARGEST_CORE
        max_nodes = _NODES_IF_SMALL if is_small else _NODES_IF_LARGE
        core_size = _FIRST_CORE_PER_LIMIT * len(state.bounds)
        while not state.proven:
            clock.check()
            gap = state.cutoff - dual_bound
            unsettled = np.flatnonzero(margin < gap)
            all_fit = len(unsettled) <= core_size
            core = unsettled if all_fit else closest(margin, unsettled, core_size)
            core_problem = CoreProblem.of(relaxed.cost < gap, start, core)
            bound_in_core = _solve_core(state, core_problem, clock, max_nodes)
            bound_outside_core = dual_bound + np.delete(margin, core).min(initial=np.inf)
            state.raise_lower_bound(min(bound_in_core, bound_outside_core, state.value))

            is_close = not is_small and state.value - state.lower_bound < _CLOSE_ENOUGH * state.size
            may_stop = core_size >= _LARGEST_CORE or is_close
            if all_fit or (may_stop and state.best is not None):
                return
            core_size *= _CORE_GROWTH


def cheapest(search_state: SearchState, baseline: int) -> np.ndarray:
    """Return each unit's cheapest action. Ties go to the baseline, and then to the first."""
    n_actions, n_units = search_state.cost.shape
    chosen = np.full(n_units, baseline)
    leaves_baseline = search_state.cost[baseline] > search_state.tolerance / n_units
    for action in reversed(range(n_actions)):
        chosen[leaves_baseline & (search_state.cost[action] == 0)] = action
    return chosen


def margins(priced: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Return the priced cost of each unit's best other action."""
    others = priced.copy()
    others[chosen, np.arange(len(chosen))] = np.inf
    return others.min(axis=0)


def rounded(pricing: Pricing, priced: np.ndarray) -> np.ndarray:
    """Deal the units on which the mixed rules differ out to those rules, in their shares."""
    if not pricing.mix:
        return priced.argmin(axis=0)
    shares = [share for share, _ in pricing.mix]
    by_rule = np.array([rule.chosen for _, rule in pricing.mix])
    disputed = np.flatnonzero(np.ptp(by_rule, axis=0))

    # Units with the same pattern of actions are spread evenly over (0, 1), which the shares divide.
    _, pattern, counts = np.unique(
        by_rule[:, disputed], axis=1, return_inverse=True, return_counts=True
    )
    disputed = disputed[np.argsort(pattern.ravel(), kind="stable")]
    rank_in_pattern = np.arange(len(disputed)) - np.repeat(counts.cumsum() - counts, counts)
    quantile = (rank_in_pattern + 0.5) / np.repeat(counts, counts)
    rule_of_unit = np.searchsorted(np.cumsum(shares)[:-1], quantile)

    chosen = by_rule[0].astype(np.intp)
    chosen[disputed] = by_rule[rule_of_unit, disputed]
    return chosen


def closest(margin: np.ndarray, units: np.ndarray, count: int) -> np.ndarray:
    """Return the closest calls. Ties are sampled, so that units can move in every direction."""
    units = np.random.default_rng(0).permutation(units)
    return np.sort(units[np.argsort(margin[units], kind="stable")[:count]])


def _solve_core(state: SearchState, core: CoreProblem, clock: Clock, max_nodes: int) -> float:
    """Offer the best solution that changes only the core, and return a lower bound on all such."""
    start = state.offer(None, core.start)
    tables = np.concatenate([state.cost[None], state.usage])
    room = np.append(-start.value, state.bounds - start.use)
    lower_bound = np.inf
    for safety_margin in (0.0, _SAFETY_MARGIN):
        chosen, bound = core.solve(
            tables=tables,
            room=room,
            is_objective=np.arange(len(room)) == 0,
            clock=clock,
            max_nodes=max_nodes,
            safety_margin=safety_margin,
        )
        lower_bound = min(lower_bound, bound)
        if chosen is None or state.is_feasible(state.offer(None, chosen)):
            break
    return lower_bound
