"""What a search minimises, and the best that it has found. Also what every search can do."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayesdecide.policies.forms import Form, leaves
from bayesdecide.solvers.clock import Clock


class Candidate(NamedTuple):
    """A rule with its actions, its total cost and its use of each limit."""

    form: Form | None
    chosen: np.ndarray
    value: float
    use: np.ndarray


def scales_of(ranges: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Return what to divide each limit by, so that a program's numbers are near one."""
    return np.maximum(ranges, 1e-12 * np.abs(bounds) + 1e-300)


class SearchState:
    """Minimise the sum of an (action, unit) table, plus a penalty for each leaf, within linear limits.

    Each unit's least cost is taken off, so costs are never negative: a set of units then costs at
    least as much as any part of it, on which all the searches' bounds rest. Infinite costs bar actions.

    Attributes
    ----------
    usage : (limit, action, unit)
    bounds : (limit,)
        With room for rounding.
    per_leaf : (limit,)
        What each leaf uses.
    limit : float
        No rule that costs this much is wanted.
    offset : float
        What was taken off.
    best : Candidate or None
    floor : float
        A proven lower bound on the best value.
    thorough : bool
        Whether a slow proof is wanted, or only a good rule.
    """

    def __init__(
        self,
        cost: np.ndarray,
        usage: np.ndarray | None = None,
        bounds: np.ndarray | None = None,
        penalty: float = 0.0,
        thorough: bool = True,
        per_leaf: np.ndarray | None = None,
    ) -> None:
        least = cost.min(axis=0)
        self.cost = cost - least
        self.offset = least.sum()
        self.penalty = penalty
        self.thorough = thorough
        self.usage = np.empty((0, *cost.shape)) if usage is None else usage
        self.bounds = np.empty(0) if bounds is None else bounds
        self.size = (
            float(np.sum(self.cost, where=np.isfinite(self.cost))) / max(1, len(cost) - 1) + penalty
        )
        self.tolerance = 1e-12 * self.size + 4e-16 * float(np.abs(least).sum())
        self.per_leaf = np.zeros(len(self.bounds)) if per_leaf is None else per_leaf
        self.best: Candidate | None = None
        self.floor, self.limit = 0.0, np.inf

    @property
    def value(self) -> float:
        """The best value so far."""
        return self.limit if self.best is None else self.best.value

    @property
    def ceiling(self) -> float:
        """What a rule must come under to be better by more than rounding."""
        return self.value - self.tolerance

    @property
    def proven(self) -> bool:
        """Whether nothing can be better."""
        return self.floor >= self.ceiling - self.tolerance

    def scored(self, form: Form | None, chosen: np.ndarray) -> Candidate:
        """Return a rule with its cost and its uses."""
        cells = chosen * len(chosen) + np.arange(len(chosen))
        count = 1 if form is None else sum(1 for _ in leaves(form))
        value = float(self.cost.take(cells).sum()) + self.penalty * count
        use = np.array([own.take(cells).sum() for own in self.usage]) + count * self.per_leaf
        return Candidate(form, chosen, value, use)

    def offer(self, form: Form | None, chosen: np.ndarray) -> Candidate:
        """Score a rule, and keep it if it is within the limits and the best so far."""
        found = self.scored(form, chosen)
        if found.value < self.ceiling and (found.use <= self.bounds).all():
            self.best = found
        return found

    @property
    def ranges(self) -> np.ndarray:
        """How far each limit's use can vary."""
        return np.ptp(self.usage, axis=1).sum(axis=1)

    def priced(self, prices: np.ndarray, own_cost: bool = True) -> SearchState:
        """Return the goal without limits in which each use is charged its price instead."""
        cost = self.cost.copy() if own_cost else np.where(np.isfinite(self.cost), 0, np.inf)
        for index in np.flatnonzero(prices):
            cost += prices[index] * self.usage[index]
        return SearchState(
            cost, penalty=self.penalty * own_cost + prices @ self.per_leaf, thorough=False
        )


@dataclass(frozen=True)
class Pricing:
    """The limits' prices, and the mix of rules that is best if one may randomise between rules."""

    prices: np.ndarray
    mix: list[tuple[float, Candidate]]


class Search(ABC):
    """One rule class on some units.

    Attributes
    ----------
    exhaustive : bool
        False if only a part of the class is searched, so that nothing can be proven.
    slack : float
        Prices are refined until their own gap is this share of that of the best single rule.
    """

    exhaustive: bool = True
    slack: float = 0.01

    @abstractmethod
    def seconds(self, actions: int) -> float:
        """Return a rough time for `minimise`."""

    @abstractmethod
    def minimise(self, search_state: SearchState, clock: Clock) -> None:
        """Offer the goal its best rule, when it has no limits, and raise its floor."""

    @abstractmethod
    def minimise_within(self, search_state: SearchState, pricing: Pricing, clock: Clock) -> None:
        """Do the same within its limits. A floor of infinity proves that no rule keeps them."""
