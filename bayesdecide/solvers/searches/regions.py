"""What quadrants and linear rules share: one action inside a region, and the baseline outside it."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bayesdecide.policies.forms import Form, assign
from bayesdecide.policies.questions import Cells
from bayesdecide.solvers.clock import Clock
from bayesdecide.solvers.search_state import Pricing, Search, SearchState
from bayesdecide.solvers.searches.ranked_features import RankedFeature


@dataclass(frozen=True, eq=False)
class RegionCosts:
    """The costs and uses of giving one action inside a region.

    Attributes
    ----------
    change : (1 + limit, unit)
        What being inside adds to the cost and to each use.
    baseline_cost : float
        The cost of the baseline for everyone.
    room : (limit,)
        What that leaves of each limit.
    priced : (2, unit)
        The cost outside and inside with the limits' prices charged, less the smaller of the two.
    dual_bound : float
        A region within the limits costs at least its priced cost plus this.
    """

    action: int
    change: np.ndarray
    baseline_cost: float
    room: np.ndarray
    priced: np.ndarray
    dual_bound: float

    def values(self, sums: np.ndarray) -> np.ndarray:
        """Return the cost of regions from their (1 + limit, region) sums; infinity if over a limit."""
        fits = (sums[1:] <= self.room[:, None]).all(axis=0)
        return np.where(fits, self.baseline_cost + sums[0], np.inf)


class RegionSearch(Search):
    """Tries each action in turn. The limits are checked for each region, and their prices only prune."""

    def __init__(self, columns: Sequence[RankedFeature], cells: Cells, baseline: int) -> None:
        self.columns = columns
        self.cells = cells
        self.baseline = baseline

    @abstractmethod
    def place(self, state: SearchState, costs: RegionCosts, clock: Clock) -> float:
        """Offer the state the best region for one action.

        Return a lower bound on the cost of any better region, which is infinite if there is none.
        """

    def propose(self, state: SearchState, form: Form) -> float:
        """Offer a rule, and return its cost."""
        return state.offer(form, assign(form, self.cells)).value

    def minimise(self, state: SearchState, clock: Clock) -> None:
        self.minimise_within(state, Pricing(prices=np.empty(0), mix=[]), clock)

    def minimise_within(self, state: SearchState, pricing: Pricing, clock: Clock) -> None:
        self.propose(state, self.baseline)
        lower_bounds = [
            self.place(state, self._costs_of(action, state, pricing.prices), clock)
            for action in range(len(state.cost))
            if action != self.baseline
        ]
        state.raise_lower_bound(min([state.value, *lower_bounds]))

    def _costs_of(self, action: int, state: SearchState, prices: np.ndarray) -> RegionCosts:
        tables = np.concatenate([state.cost[None], state.usage])[:, [self.baseline, action]]
        outside, inside = tables[:, 0], tables[:, 1]
        baseline_totals = outside.sum(axis=1)
        priced = np.tensordot(np.append(1, prices), tables, 1)
        least_priced = priced.min(axis=0)
        return RegionCosts(
            action=action,
            change=inside - outside,
            baseline_cost=baseline_totals[0],
            room=state.bounds - baseline_totals[1:],
            priced=priced - least_priced,
            dual_bound=least_priced.sum() - prices @ state.bounds,
        )
