"""What a loss may ask of an outcome, and the distributions that need no formula of their own."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from scipy import special

from bayesdecide.distributions.quadrature import Function, integrate
from bayesdecide.distributions.surrogate import FEWEST_DRAWS, Exact, Parameters, through_anchors
from bayesdecide.errors import InputError

Array = np.ndarray | float


class Distribution(ABC):
    """What a loss may ask of an outcome."""

    name: ClassVar[str]
    varying: ClassVar[dict[str, bool]] = {}  # the fields that draws vary, and whether in logarithms
    mean: np.ndarray

    @abstractmethod
    def at_score(self, score: np.ndarray) -> np.ndarray:
        """Return the quantile at which a standard normal variable is `score`."""

    def expect(self, function: Function) -> np.ndarray:
        """Return the mean of any function of the outcome. It may be given any number of rows."""
        return self._anchored(lambda own: own._integrated(function))

    def _integrated(self, function: Function) -> Exact:
        return integrate(function, self.at_score, len(self.mean), self.name)

    def _anchored(self, ask: Callable[[Any], Exact]) -> np.ndarray:
        """Answer a costly question through `core.anchors`, in the parameters that `varying` names."""
        names, logged = list(self.varying), list(self.varying.values())
        if not names or len(self.mean) < FEWEST_DRAWS:
            return ask(self)[0]
        given = [np.atleast_2d(getattr(self, name)) for name in names]
        given = [
            np.log(np.maximum(own, 1e-300)) if log else own
            for own, log in zip(given, logged, strict=True)
        ]

        def exact(values: Parameters) -> Exact:
            if values is given:
                return ask(self)
            changes = {
                n: np.exp(v) if log else v for n, v, log in zip(names, values, logged, strict=True)
            }
            return ask(replace(self, **changes))  # type: ignore[type-var]

        return through_anchors(given, exact)

    def averaged(self) -> Distribution:
        """Return the mean over all draws, taken as certain."""
        return Certain(self.mean.mean(axis=0, keepdims=True))

    def variance(self) -> Array:
        """Return the variance."""
        centre = self.mean.mean(axis=0)
        return self.expect(lambda outcome: (outcome - centre) ** 2) - (self.mean - centre) ** 2

    def log_mean_exp(self, rate: Array) -> np.ndarray:
        """Return ``log E exp(rate * outcome)``, which is infinite where it does not exist."""
        centre = self.mean.mean(axis=0)
        return rate * centre + np.log(
            self.expect(lambda outcome: np.exp(rate * (outcome - centre)))
        )

    def chance_below(self, point: Array) -> np.ndarray:
        """Return the chance that the outcome is less than `point`."""
        return self.expect(lambda outcome: 1.0 * (outcome < point))

    def chance_above(self, point: Array) -> np.ndarray:
        """Return the chance that the outcome is more than `point`."""
        return 1 - self.chance_below(np.nextafter(point, np.inf))

    def shortfall(self, point: Array) -> np.ndarray:
        """Return the mean of ``max(point - outcome, 0)``."""
        return self.expect(lambda outcome: np.maximum(point - outcome, 0))

    def log_density(self, outcome: np.ndarray) -> np.ndarray:
        """Return the log density of each unit's outcome, or the log chance where `has_mass`."""
        raise InputError(
            f"The likelihood of {self.name} outcomes is not known, so they cannot be scored."
        )

    def has_mass(self, outcome: np.ndarray) -> np.ndarray:
        """Tell which outcomes have a chance of their own instead of a density."""
        return np.zeros(outcome.shape, dtype=bool)

    def limits(self) -> tuple[Array, Array]:
        """Return the least and the greatest outcome."""
        return -np.inf, np.inf

    def reaches_zero(self, power: float) -> bool:
        """Tell whether an outcome bounded by zero comes too near it to average ``y ** power``."""
        return True


@dataclass(frozen=True, eq=False)
class Certain(Distribution):
    """An outcome with no noise: one predictive draw, or a forecast taken as certain."""

    name = "drawn"
    mean: np.ndarray

    def at_score(self, score: np.ndarray) -> np.ndarray:
        return self.mean

    def expect(self, function: Function) -> np.ndarray:
        return function(self.mean)

    def log_mean_exp(self, rate: Array) -> np.ndarray:
        return rate * self.mean

    def log_density(self, outcome: np.ndarray) -> np.ndarray:
        return np.where(outcome == self.mean, 0.0, -np.inf)

    def has_mass(self, outcome: np.ndarray) -> np.ndarray:
        return np.ones(outcome.shape, dtype=bool)

    def limits(self) -> tuple[Array, Array]:
        return self.mean, self.mean


@dataclass(frozen=True, eq=False)
class Mixture(Distribution):
    """The value `low`, or with probability `chance` an outcome from `high`.

    A binary outcome has a certain `high`; a hurdle has a `low` of zero. If `high` can be the lesser,
    `at_score` gives draws but not quantiles.
    """

    chance: np.ndarray
    low: float
    high: Distribution

    @property
    def name(self) -> str:  # type: ignore[override]
        return "binary" if isinstance(self.high, Certain) else f"hurdle {self.high.name}"

    @cached_property
    def mean(self) -> np.ndarray:  # type: ignore[override]
        return self._blend(self.low, self.high.mean)

    def at_score(self, score: np.ndarray) -> np.ndarray:
        beyond = special.ndtr(-score) / np.maximum(self.chance, 1e-300)
        within = -special.ndtri(np.clip(beyond, 1e-15, 1 - 1e-15))
        return np.where(beyond < 1, self.high.at_score(within), self.low)

    def expect(self, function: Function) -> np.ndarray:
        return self._blend(
            function(np.full(self.chance.shape, self.low)), self.high.expect(function)
        )

    def variance(self) -> Array:
        apart = (1 - self.chance) * (self.high.mean - self.low) ** 2
        return self.chance * (self.high.variance() + apart)

    def log_mean_exp(self, rate: Array) -> np.ndarray:
        with np.errstate(divide="ignore"):
            at_low = np.log1p(-self.chance) + rate * self.low
            return np.logaddexp(at_low, np.log(self.chance) + self.high.log_mean_exp(rate))

    def chance_below(self, point: Array) -> np.ndarray:
        return self._blend(1.0 * (self.low < point), self.high.chance_below(point))

    def shortfall(self, point: Array) -> np.ndarray:
        return self._blend(np.maximum(point - self.low, 0), self.high.shortfall(point))

    def log_density(self, outcome: np.ndarray) -> np.ndarray:
        at_low = outcome == self.low
        high = self.high.log_density(np.where(at_low, self.low + 1, outcome))
        return np.where(
            at_low, np.log1p(-np.minimum(self.chance, 1 - 1e-16)), np.log(self.chance) + high
        )

    def has_mass(self, outcome: np.ndarray) -> np.ndarray:
        return (outcome == self.low) | self.high.has_mass(outcome)

    def limits(self) -> tuple[Array, Array]:
        least, greatest = self.high.limits()
        return np.minimum(self.low, least), greatest

    def _blend(self, at_low: Array, at_high: Array) -> np.ndarray:
        return at_low + self.chance * (at_high - at_low)
