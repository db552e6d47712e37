"""The finite-class bound on the regret of the rule with the best scores (Viviano 2025).

For K rules, n units whose scores have the range B, and a dependency graph with χ colours, the regret is at
most ``B sqrt(2 χ log(2K / η) / n)`` plus the optimality gap, with probability 1 - η.
"""

import math
from dataclasses import dataclass

from bayesdecide.errors import InputError
from bayesdecide.messages.text import number, percent


@dataclass(frozen=True)
class Guarantee:
    """A bound that is valid but loose. Prefer the interval from `evaluate`.

    Parameters
    ----------
    rules : int
        How many rules the class holds.
    spread : float
        The range of one unit's doubly robust score.
    colours : int
        The number of groups of mutually independent units, such as `NetworkLogs.colours`.
    units : float
        Their number, or with weights their effective number.
    gap : float
        The optimality gap of the search for the rule.
    failure : float
        The probability that the bound does not hold.

    References
    ----------
    Viviano (2025). Policy targeting under network interference.

    Examples
    --------
    >>> import bayesdecide as bd
    >>> bound = bd.networks.Guarantee(rules=100, spread=3, colours=5, units=1000)
    >>> round(bound.regret, 2)
    0.86
    >>> bound.units_for(0.5)
    2986
    """

    rules: int
    spread: float
    colours: int
    units: float
    gap: float = 0.0
    failure: float = 0.05

    def __post_init__(self) -> None:
        if not (
            min(self.rules, self.colours, self.units) >= 1
            and min(self.spread, self.gap) >= 0
            and 0 < self.failure < 1
        ):
            raise InputError(
                "A guarantee needs counts from 1 up, a spread and a gap from 0 up, and a failure "
                "between 0 and 1."
            )

    @property
    def regret(self) -> float:
        """The most by which the chosen rule falls short of the best in its class, per unit."""
        return math.sqrt(self._squared_regret_of_one_unit / self.units) + self.gap

    def units_for(self, regret: float) -> int:
        """Return how many units would bring the bound down to this, with the same dependence."""
        if not regret > self.gap:
            raise InputError(f"The regret must be above the optimiser's gap of {number(self.gap)}.")
        return math.ceil(self._squared_regret_of_one_unit / (regret - self.gap) ** 2)

    def __str__(self) -> str:
        return (
            f"With a chance of {percent(1 - self.failure)}, the regret is at most "
            f"{number(self.regret)} per unit."
        )

    @property
    def _squared_regret_of_one_unit(self) -> float:
        log_union = math.log(2 * self.rules) - math.log(self.failure)
        return 2 * self.colours * self.spread**2 * log_union
