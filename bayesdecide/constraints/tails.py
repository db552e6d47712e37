"""Limits on what is uncertain. Each holds the mean of the worst draws, which also bounds their chance."""

from abc import abstractmethod
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np

from bayesdecide.constraints.base import Constraint, Limit, Population, Reading
from bayesdecide.constraints.standard import require_one
from bayesdecide.errors import InputError
from bayesdecide.evidence.objectives import Tail
from bayesdecide.messages.text import exact, percent


class TailLimit(Constraint):
    """A constraint that an adversary's worst value is at most zero."""

    level: float

    @abstractmethod
    def amounts(self, population: Population) -> tuple[Tail, float, float]:
        """Return the draws of the total, its limit, and how much of it makes one unit as it is shown."""

    def limits(self, population: Population) -> list[Limit]:
        return []

    def adversary(self, population: Population) -> Tail:
        """Return the excess over the limit."""
        draws, limit, scale = self.amounts(population)
        return draws.less(limit * scale, draws.caps / (1 - self.level))

    def read(self, choice: np.ndarray, population: Population) -> Reading:
        draws, limit, scale = self.amounts(population)
        totals = np.sort(draws.exposure(choice))[::-1] / scale
        weights = np.clip((1 - self.level) * len(totals) - np.arange(len(totals)), 0, 1)
        use = np.average(totals, weights=weights)
        return Reading(
            use,
            limit,
            use
            - limit
            - 1e-7 * np.ptp(draws.table(draws.caps)[0], axis=0).sum() / scale
            - 1e-6 * np.abs(totals).max(),
        )

    def _draws(self, population: Population, outcome: Any, weighted: bool) -> Tail:
        if population.draws is None:
            raise InputError(
                f"{type(self).__name__} needs draws, so decide from a posterior, Draws or an Estimate."
            )
        return population.draws(
            outcome,
            population.units,
            population.weight if weighted else np.ones(len(population.units)),
        )


@dataclass(frozen=True, eq=False)
class Downside(TailLimit):
    """In the worst draws, the rule loses at most so much more per unit than the baseline for everyone.

    So the chance of losing more than that is at most ``1 - level``.

    Parameters
    ----------
    level : float, default 0.9
        The worst ``1 - level`` of the draws are averaged.
    at_most : float, default 0
    """

    level: float = 0.9
    at_most: float = 0.0

    def __post_init__(self) -> None:
        require_one(self, level=(0, 0.9999))
        require_one(self, at_most=(-np.inf, np.inf))

    def __str__(self) -> str:
        return (
            f"the worst {percent(1 - self.level)} of draws lose at most {exact(self.at_most)} per "
            "unit against the baseline"
        )

    def amounts(self, population: Population) -> tuple[Tail, float, float]:
        draws = self._draws(population, None, True)
        baseline = 1.0 * (np.arange(len(population.actions)) == population.baseline)[:, None]
        return draws.less(draws.exposure(baseline)), self.at_most, len(population.units)


@dataclass(frozen=True, eq=False)
class Overspend(TailLimit):
    """In the worst draws, an uncertain cost stays within a budget.

    So the chance that its expected amount is over the budget is at most ``1 - level``.

    Parameters
    ----------
    cost : str, Posterior or Draws
        One of the outcomes that were fitted together, or evidence of its own. Predictive draws also
        bring in each unit's own noise.
    total, per_unit : float
        One of the two.
    level : float, default 0.9
    """

    cost: Any
    _: KW_ONLY
    total: float | None = None
    per_unit: float | None = None
    level: float = 0.9

    def __post_init__(self) -> None:
        require_one(self, level=(0, 0.9999))
        require_one(self, total=(-np.inf, np.inf), per_unit=(-np.inf, np.inf))

    def __str__(self) -> str:
        amount = (
            f"{exact(self.per_unit or 0)} per unit"
            if self.total is None
            else f"{exact(self.total)} in all"
        )
        return f"the worst {percent(1 - self.level)} of draws cost at most {amount}"

    def amounts(self, population: Population) -> tuple[Tail, float, float]:
        if self.total is None:
            return (
                self._draws(population, self.cost, True),
                self.per_unit or 0,
                len(population.units),
            )
        return self._draws(population, self.cost, False), self.total, 1

    def scaled(self, share: float) -> Constraint:
        return self if self.total is None else replace(self, total=self.total * share)
