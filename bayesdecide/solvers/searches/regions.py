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
class Offer:
    """One action against the baseline.

    Attributes
    ----------
    change : (1 + limit, unit)
        What being inside adds to the cost and to each use.
    room : (1 + limit,)
        The cost of the baseline for everyone, and what that leaves of each limit.
    priced : (2, unit)
        The cost outside and inside with the limits' prices charged, less the smaller of the two.
    shift : float
        A region within the limits costs at least its priced cost plus this.
    """

    action: int
    change: np.ndarray
    room: np.ndarray
    priced: np.ndarray
    shift: float

    def values(self, sums: np.ndarray) -> np.ndarray:
        """Return the cost of regions from their (1 + limit, region) sums; infinity if over a limit."""
        return np.where(
            (sums[1:] <= self.room[1:, None]).all(axis=0), self.room[0] + sums[0], np.inf
        )


class RegionSearch(Search):
    """Tries each action in turn. The limits are checked for each region, and their prices only prune."""

    def __init__(self, columns: Sequence[RankedFeature], cells: Cells, baseline: int) -> None:
        self.columns, self.cells, self.baseline = columns, cells, baseline

    @abstractmethod
    def place(self, search_state: SearchState, offer: Offer, clock: Clock) -> float:
        """Offer the goal the best region for one action, and return a lower bound on its cost."""

    def propose(self, search_state: SearchState, form: Form) -> float:
        """Offer a rule, and return its cost."""
        return search_state.offer(form, assign(form, self.cells)).value

    def minimise(self, search_state: SearchState, clock: Clock) -> None:
        self.minimise_within(search_state, Pricing(np.empty(0), []), clock)

    def minimise_within(self, search_state: SearchState, pricing: Pricing, clock: Clock) -> None:
        self.propose(search_state, self.baseline)
        tables = np.concatenate([search_state.cost[None], search_state.usage])
        prices = np.append(1, pricing.prices)
        floors = []
        for action in (
            action for action in range(len(search_state.cost)) if action != self.baseline
        ):
            own = tables[:, [self.baseline, action]]
            priced, totals = np.tensordot(prices, own, 1), own[:, 0].sum(axis=1)
            shift = priced.min(axis=0).sum() - pricing.prices @ search_state.bounds
            room = np.append(totals[0], search_state.bounds - totals[1:])
            offer = Offer(action, own[:, 1] - own[:, 0], room, priced - priced.min(axis=0), shift)
            floors.append(self.place(search_state, offer, clock))
        search_state.floor = max(search_state.floor, min([search_state.value, *floors]))
