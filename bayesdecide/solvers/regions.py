"""What quadrants and linear rules share: one action inside a region, and the baseline outside it."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bayesdecide.rules.forms import Form, assign
from bayesdecide.rules.questions import Cells
from bayesdecide.solvers.clock import Clock
from bayesdecide.solvers.columns import Column
from bayesdecide.solvers.goal import Goal, Pricing, Search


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

    def __init__(self, columns: Sequence[Column], cells: Cells, baseline: int) -> None:
        self.columns, self.cells, self.baseline = columns, cells, baseline

    @abstractmethod
    def place(self, goal: Goal, offer: Offer, clock: Clock) -> float:
        """Offer the goal the best region for one action, and return a lower bound on its cost."""

    def propose(self, goal: Goal, form: Form) -> float:
        """Offer a rule, and return its cost."""
        return goal.offer(form, assign(form, self.cells)).value

    def minimise(self, goal: Goal, clock: Clock) -> None:
        self.minimise_within(goal, Pricing(np.empty(0), []), clock)

    def minimise_within(self, goal: Goal, pricing: Pricing, clock: Clock) -> None:
        self.propose(goal, self.baseline)
        tables = np.concatenate([goal.cost[None], goal.usage])
        prices = np.append(1, pricing.prices)
        floors = []
        for action in (action for action in range(len(goal.cost)) if action != self.baseline):
            own = tables[:, [self.baseline, action]]
            priced, totals = np.tensordot(prices, own, 1), own[:, 0].sum(axis=1)
            shift = priced.min(axis=0).sum() - pricing.prices @ goal.bounds
            room = np.append(totals[0], goal.bounds - totals[1:])
            offer = Offer(action, own[:, 1] - own[:, 0], room, priced - priced.min(axis=0), shift)
            floors.append(self.place(goal, offer, clock))
        goal.floor = max(goal.floor, min([goal.value, *floors]))
