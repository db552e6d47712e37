"""Limits on an uncertain total, through its conditional value at risk (Rockafellar and Uryasev 2000).

Each bounds the mean of the worst draws of the total. That mean is convex in the actions' probabilities,
and it is at least the quantile, so the limit also bounds the probability of a total beyond it.
"""

from abc import abstractmethod
from collections.abc import Hashable
from dataclasses import KW_ONLY, dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bayesdecide.constraints.base import (
    ANY_NUMBER,
    Constraint,
    Limit,
    Measurement,
    Population,
    require_one,
)
from bayesdecide.errors import InputError
from bayesdecide.evidence.objectives import Tail
from bayesdecide.messages.text import exact, percent

if TYPE_CHECKING:
    from bayesdecide.evidence.base import Evidence

_LEVELS = (0, 0.9999)  # a level of one would leave no draws to average
# The solvers meet these limits only to a tolerance, so a small excess does not count as a violation.
# One part is relative to how far the choice of actions can move the total, and one to its size.
_RANGE_TOLERANCE = 1e-7
_SIZE_TOLERANCE = 1e-6


class LimitedTotal(NamedTuple):
    """The draws of a total over units, and the limit on that total divided by `scale`."""

    draws: Tail
    limit: float
    scale: float


class TailLimit(Constraint):
    """A limit on the mean of the worst ``1 - level`` of a total's draws.

    It has no linear limits. The solvers instead keep its adversary's worst value at or below zero.
    """

    level: float

    @abstractmethod
    def limited_total(self, population: Population) -> LimitedTotal:
        """Return what is limited."""

    def limits(self, population: Population) -> list[Limit]:
        return []

    def adversary(self, population: Population) -> Tail:
        """Return the adversary whose value is the excess over the limit."""
        draws, limit, scale = self.limited_total(population)
        return draws.less(limit * scale, caps=draws.caps / (1 - self.level))

    def read(self, choice: np.ndarray, population: Population) -> Measurement:
        draws, limit, scale = self.limited_total(population)
        worst_first = np.sort(draws.exposure(choice))[::-1] / scale
        n_draws = len(worst_first)
        # The draw at the edge of the tail counts in part.
        part_in_tail = np.clip((1 - self.level) * n_draws - np.arange(n_draws), 0, 1)
        use = np.average(worst_first, weights=part_in_tail)

        mean_table, _ = draws.table(draws.caps)
        range_tolerance = _RANGE_TOLERANCE * np.ptp(mean_table, axis=0).sum() / scale
        size_tolerance = _SIZE_TOLERANCE * np.abs(worst_first).max()
        over = use - limit - range_tolerance - size_tolerance
        return Measurement(use=use, limit=limit, over=over)

    def _draws(
        self, population: Population, outcome: "Hashable | Evidence", *, weighted: bool
    ) -> Tail:
        """Return the draws of an outcome's total, or of the loss's if the outcome is None."""
        if population.draws is None:
            raise InputError(
                f"{type(self).__name__} needs draws, so decide from a posterior, Draws or an Estimate."
            )
        weight = population.weight if weighted else np.ones(len(population.units))
        return population.draws(outcome, population.units, weight)


@dataclass(frozen=True, eq=False)
class Downside(TailLimit):
    """In the worst draws, the rule loses at most so much more per unit than the baseline for everyone.

    So the probability of losing more than that is at most ``1 - level``.

    Parameters
    ----------
    level : float, default 0.9
        The worst ``1 - level`` of the draws are averaged.
    at_most : float, default 0
        The most by which their mean loss per unit may exceed the baseline's.

    References
    ----------
    Rockafellar and Uryasev (2000). Optimization of conditional value-at-risk. *Journal of Risk*.

    Examples
    --------
    The bold action is best on average, but it does harm in its worst tenth of draws.

    >>> import bayesdecide as bd
    >>> effects = bd.Estimate({"none": 0, "mild": 1, "bold": 2}, {"mild": 0.1, "bold": 4})
    >>> loss = bd.losses.NetBenefit(value=1)
    >>> no_harm = bd.constraints.Downside(level=0.9, at_most=0)
    >>> bd.decide(effects, loss, baseline="none", constraints=no_harm).actions.tolist()
    ['mild']
    """

    level: float = 0.9
    at_most: float = 0.0

    def __post_init__(self) -> None:
        require_one(self, level=_LEVELS)
        require_one(self, at_most=ANY_NUMBER)

    def __str__(self) -> str:
        return (
            f"the worst {percent(1 - self.level)} of draws lose at most {exact(self.at_most)} per "
            "unit against the baseline"
        )

    def limited_total(self, population: Population) -> LimitedTotal:
        losses = self._draws(population, outcome=None, weighted=True)
        baseline_for_all = np.zeros((len(population.actions), 1))
        baseline_for_all[population.baseline] = 1
        excess_losses = losses.less(losses.exposure(baseline_for_all))
        return LimitedTotal(draws=excess_losses, limit=self.at_most, scale=len(population.units))


@dataclass(frozen=True, eq=False)
class Overspend(TailLimit):
    """In the worst draws, an uncertain cost stays within a budget.

    So the probability that its expected amount is over the budget is at most ``1 - level``.

    Parameters
    ----------
    cost : str, Posterior or Draws
        One of the outcomes that were fitted together, or evidence of its own. Predictive draws also
        bring in each unit's own noise.
    total, per_unit : float
        The budget in all, or on average for a unit. Give one of the two.
    level : float, default 0.9
        The costliest ``1 - level`` of the draws are averaged.

    References
    ----------
    Rockafellar and Uryasev (2000). Optimization of conditional value-at-risk. *Journal of Risk*.

    Examples
    --------
    The bold action's cost is within the budget on average, but not in its worst tenth of draws.

    >>> import bayesdecide as bd
    >>> effects = bd.Estimate({"none": 0, "mild": 1, "bold": 2}, {"mild": 0.1, "bold": 0.1})
    >>> costs = bd.Estimate({"none": 0, "mild": 50, "bold": 90}, {"mild": 5**2, "bold": 20**2})
    >>> loss = bd.losses.NetBenefit(value=1)
    >>> budget = bd.constraints.Overspend(costs, per_unit=100)
    >>> bd.decide(effects, loss, baseline="none", constraints=budget).actions.tolist()
    ['mild']
    """

    cost: "Hashable | Evidence"
    _: KW_ONLY
    total: float | None = None
    per_unit: float | None = None
    level: float = 0.9

    def __post_init__(self) -> None:
        require_one(self, level=_LEVELS)
        require_one(self, total=ANY_NUMBER, per_unit=ANY_NUMBER)

    def __str__(self) -> str:
        if self.total is None:
            amount = f"{exact(self.per_unit or 0)} per unit"
        else:
            amount = f"{exact(self.total)} in all"
        return f"the worst {percent(1 - self.level)} of draws cost at most {amount}"

    def limited_total(self, population: Population) -> LimitedTotal:
        costs = self._draws(population, self.cost, weighted=self.total is None)
        if self.total is None:
            return LimitedTotal(draws=costs, limit=self.per_unit or 0, scale=len(population.units))
        return LimitedTotal(draws=costs, limit=self.total, scale=1)

    def scaled(self, share: float) -> Constraint:
        if self.total is None:
            return self
        return replace(self, total=self.total * share)
