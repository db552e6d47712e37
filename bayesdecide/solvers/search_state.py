"""What a search minimises and the best rule that it has found, and the interface of every search."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayesdecide.policies.forms import Form, leaves
from bayesdecide.solvers.clock import Clock

TINY = 1e-300  # added to a scale that may be zero, so that it can be divided by
ROUNDING = 1e-12  # the relative error allowed for in a sum over units
_SUBTRACTION_ERROR = 4e-16  # about two machine epsilons, lost in taking off each unit's least cost


class Candidate(NamedTuple):
    """A rule with each unit's action, its total cost and its use of each limit.

    An unrestricted rule has no form.
    """

    form: Form | None
    chosen: np.ndarray
    value: float
    use: np.ndarray


def scales_of(ranges: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Return what to divide each limit by, so that a program's numbers are near one."""
    return np.maximum(ranges, ROUNDING * np.abs(bounds) + TINY)


def count_leaves(form: Form | None) -> int:
    """Return how many leaves are charged a penalty. An unrestricted rule counts as one."""
    return 1 if form is None else sum(1 for _ in leaves(form))


class SearchState:
    """Minimise the sum of an (action, unit) table, plus a penalty for each leaf, within linear limits.

    Each unit's least cost is taken off, so costs are never negative. A set of units then costs at
    least as much as any part of it, on which all the searches' bounds rest. Infinite costs bar actions.

    Attributes
    ----------
    cost : (action, unit)
    offset : float
        The total that was taken off the costs.
    usage : (limit, action, unit)
    bounds : (limit,)
        With room for rounding.
    per_leaf : (limit,)
        What each leaf uses.
    size : float
        The scale of the costs: the total over units of the mean cost of their other actions.
    tolerance : float
        Totals that differ by less than this are tied.
    thorough : bool
        Whether a slow proof is wanted, or only a good rule.
    best : Candidate or None
        The incumbent: the best rule within the limits so far.
    value_to_beat : float
        No rule that costs this much is wanted, even as the first.
    lower_bound : float
        A proven bound on the best value. It is infinite if no rule keeps the limits.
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
        least_cost = cost.min(axis=0)
        self.cost = cost - least_cost
        self.offset = least_cost.sum()
        self.penalty = penalty
        self.thorough = thorough
        self.usage = np.empty((0, *cost.shape)) if usage is None else usage
        self.bounds = np.empty(0) if bounds is None else bounds
        self.per_leaf = np.zeros(len(self.bounds)) if per_leaf is None else per_leaf

        total_cost = float(np.sum(self.cost, where=np.isfinite(self.cost)))
        self.size = total_cost / max(1, len(cost) - 1) + penalty
        self.tolerance = ROUNDING * self.size + _SUBTRACTION_ERROR * float(np.abs(least_cost).sum())

        self.best: Candidate | None = None
        self.value_to_beat = np.inf
        self.lower_bound = 0.0

    @property
    def value(self) -> float:
        """The best value so far."""
        return self.value_to_beat if self.best is None else self.best.value

    @property
    def cutoff(self) -> float:
        """What a rule must come under to be better by more than rounding."""
        return self.value - self.tolerance

    @property
    def proven(self) -> bool:
        """Whether nothing can be better."""
        return self.lower_bound >= self.cutoff - self.tolerance

    @property
    def ranges(self) -> np.ndarray:
        """How far each limit's use can vary."""
        return np.ptp(self.usage, axis=1).sum(axis=1)

    def raise_lower_bound(self, bound: float) -> None:
        """Record a proven bound, unless a higher one is known."""
        self.lower_bound = max(self.lower_bound, bound)

    def evaluate(self, form: Form | None, chosen: np.ndarray) -> Candidate:
        """Return a rule with its cost and its uses."""
        cells = chosen * len(chosen) + np.arange(len(chosen))
        n_leaves = count_leaves(form)
        value = float(self.cost.take(cells).sum()) + self.penalty * n_leaves
        use = np.array([table.take(cells).sum() for table in self.usage]) + n_leaves * self.per_leaf
        return Candidate(form=form, chosen=chosen, value=value, use=use)

    def is_feasible(self, candidate: Candidate) -> bool:
        """Tell whether a rule keeps every limit."""
        return bool((candidate.use <= self.bounds).all())

    def offer(self, form: Form | None, chosen: np.ndarray) -> Candidate:
        """Evaluate a rule, and keep it if it is within the limits and the best so far."""
        candidate = self.evaluate(form, chosen)
        if candidate.value < self.cutoff and self.is_feasible(candidate):
            self.best = candidate
        return candidate

    def priced(self, prices: np.ndarray, with_losses: bool = True) -> SearchState:
        """Return the Lagrangian relaxation, in which each use is charged its price and is not limited.

        Without `with_losses` only the prices are charged, though barred actions stay barred.
        """
        if with_losses:
            cost = self.cost.copy()
            penalty = self.penalty
        else:
            cost = np.where(np.isfinite(self.cost), 0, np.inf)
            penalty = 0.0
        for limit in np.flatnonzero(prices):
            cost += prices[limit] * self.usage[limit]
        return SearchState(cost, penalty=penalty + prices @ self.per_leaf, thorough=False)


@dataclass(frozen=True)
class Pricing:
    """The limits' prices, and the shares of rules that are best if one may randomise between rules."""

    prices: np.ndarray
    mix: list[tuple[float, Candidate]]


class Search(ABC):
    """One rule class on some units.

    Attributes
    ----------
    exhaustive : bool
        False if only a part of the class is searched, so that nothing can be proven.
    pricing_tolerance : float
        Prices are refined until the mixture's gap is this share of the best single rule's. Closer
        prices prune more, but each round of pricing is a whole search.
    """

    exhaustive: bool = True
    pricing_tolerance: float = 0.01

    @abstractmethod
    def seconds(self, actions: int) -> float:
        """Return a rough time for `minimise`."""

    @abstractmethod
    def minimise(self, state: SearchState, clock: Clock) -> None:
        """Offer a state that has no limits its best rule, and raise its lower bound."""

    @abstractmethod
    def minimise_within(self, state: SearchState, pricing: Pricing, clock: Clock) -> None:
        """Do the same within limits. An infinite lower bound proves that no rule keeps them."""
