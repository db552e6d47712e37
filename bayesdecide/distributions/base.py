"""What a loss may ask of an outcome, and the distributions that need no formula of their own."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from scipy import special

from bayesdecide.distributions.quadrature import Function, integrate
from bayesdecide.distributions.surrogate import FEWEST_DRAWS, Integral, Parameters, by_surrogate
from bayesdecide.errors import InputError

Array = np.ndarray | float
TINY = 1e-300  # stands in for zero under a logarithm or a division


class Distribution(ABC):
    """An outcome's distribution for each draw and unit.

    A subclass needs only a mean and `from_normal`. The other answers then come by quadrature, and it
    overrides those for which it has a formula.

    Attributes
    ----------
    name : str
        The family's name in messages.
    mean : (draw, unit) array
    surrogate_fields : dict
        The fields that differ by draw, with a location first, and for each whether the polynomial
        surrogate takes its logarithm. If there are none, every draw is worked out.

    Examples
    --------
    >>> import numpy as np
    >>> from bayesdecide.distributions import Distribution, Normal
    >>> outcome = Normal(mean=np.array([[1.0, 2.0]]), deviation=np.ones((1, 1)))
    >>> isinstance(outcome, Distribution)
    True
    >>> outcome.expect(np.square).round(3)
    array([[2., 5.]])
    """

    name: ClassVar[str]
    surrogate_fields: ClassVar[dict[str, bool]] = {}
    mean: np.ndarray

    @abstractmethod
    def from_normal(self, z: np.ndarray) -> np.ndarray:
        """Return the outcome that goes with a standard normal value `z`, as a rule its quantile."""

    def expect(self, function: Function) -> np.ndarray:
        """Return the mean of any function of the outcome. It may be given any number of rows."""
        return self._by_surrogate(lambda outcome: outcome._integrated(function))

    def _integrated(self, function: Function) -> Integral:
        return integrate(function, self.from_normal, len(self.mean), self.name)

    def _by_surrogate(self, exact: Callable[[Self], Integral]) -> np.ndarray:
        """Return the values of a costly function of the distribution, by a polynomial in its fields."""
        if not self.surrogate_fields or len(self.mean) < FEWEST_DRAWS:
            return exact(self)[0]
        draws = []
        for name, is_logged in self.surrogate_fields.items():
            field = np.atleast_2d(getattr(self, name))
            draws.append(np.log(np.maximum(field, TINY)) if is_logged else field)

        def exact_at(parameters: Parameters) -> Integral:
            if parameters is draws:
                return exact(self)
            fields = {}
            for name, values in zip(self.surrogate_fields, parameters, strict=True):
                fields[name] = np.exp(values) if self.surrogate_fields[name] else values
            return exact(replace(self, **fields))  # type: ignore[type-var]

        return by_surrogate(draws, exact_at)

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
        centred = self.expect(lambda outcome: np.exp(rate * (outcome - centre)))
        return rate * centre + np.log(centred)

    def probability_below(self, point: Array) -> np.ndarray:
        """Return the probability that the outcome is less than `point`."""
        return self.expect(lambda outcome: 1.0 * (outcome < point))

    def probability_above(self, point: Array) -> np.ndarray:
        """Return the probability that the outcome is more than `point`."""
        return 1 - self.probability_below(np.nextafter(point, np.inf))

    def shortfall(self, point: Array) -> np.ndarray:
        """Return the mean of ``max(point - outcome, 0)``."""
        return self.expect(lambda outcome: np.maximum(point - outcome, 0))

    def log_density(self, outcome: np.ndarray) -> np.ndarray:
        """Return the log density of each unit's outcome, or the log probability where `has_mass`."""
        raise InputError(
            f"The likelihood of {self.name} outcomes is not known, so they cannot be scored."
        )

    def has_mass(self, outcome: np.ndarray) -> np.ndarray:
        """Tell which outcomes have a probability of their own instead of a density."""
        return np.zeros(outcome.shape, dtype=bool)

    def limits(self) -> tuple[Array, Array]:
        """Return the least and the greatest outcome."""
        return -np.inf, np.inf

    def reaches_zero(self, power: float) -> bool:
        """Tell whether an outcome bounded by zero comes too near it to average ``y ** power``."""
        return True


@dataclass(frozen=True, eq=False)
class Certain(Distribution):
    """An outcome with no noise: one predictive draw, or a forecast taken as certain.

    Examples
    --------
    >>> import numpy as np
    >>> from bayesdecide.distributions import Certain
    >>> Certain(np.array([[1.0, 4.0]])).shortfall(3)
    array([[2., 0.]])
    """

    name = "drawn"
    mean: np.ndarray

    def from_normal(self, z: np.ndarray) -> np.ndarray:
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
    `from_normal` gives draws but not quantiles.

    Examples
    --------
    >>> import numpy as np
    >>> from bayesdecide.distributions import Certain, Mixture
    >>> binary = Mixture(chance=np.array([[0.25]]), low=0.0, high=Certain(np.ones((1, 1))))
    >>> binary.variance()
    array([[0.1875]])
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

    def from_normal(self, z: np.ndarray) -> np.ndarray:
        upper_tail = special.ndtr(-z) / np.maximum(self.chance, TINY)
        z_within = -special.ndtri(np.clip(upper_tail, 1e-15, 1 - 1e-15))
        return np.where(upper_tail < 1, self.high.from_normal(z_within), self.low)

    def expect(self, function: Function) -> np.ndarray:
        at_low = function(np.full(self.chance.shape, self.low))
        return self._blend(at_low, self.high.expect(function))

    def variance(self) -> Array:
        between = (1 - self.chance) * (self.high.mean - self.low) ** 2
        return self.chance * (self.high.variance() + between)

    def log_mean_exp(self, rate: Array) -> np.ndarray:
        with np.errstate(divide="ignore"):
            at_low = np.log1p(-self.chance) + rate * self.low
            return np.logaddexp(at_low, np.log(self.chance) + self.high.log_mean_exp(rate))

    def probability_below(self, point: Array) -> np.ndarray:
        return self._blend(1.0 * (self.low < point), self.high.probability_below(point))

    def shortfall(self, point: Array) -> np.ndarray:
        return self._blend(np.maximum(point - self.low, 0), self.high.shortfall(point))

    def log_density(self, outcome: np.ndarray) -> np.ndarray:
        is_low = outcome == self.low
        log_low = np.log1p(-np.minimum(self.chance, 1 - 1e-16))
        # `high` may have no density at `low`, so it is asked about another value there.
        log_high = self.high.log_density(np.where(is_low, self.low + 1, outcome))
        return np.where(is_low, log_low, np.log(self.chance) + log_high)

    def has_mass(self, outcome: np.ndarray) -> np.ndarray:
        return (outcome == self.low) | self.high.has_mass(outcome)

    def limits(self) -> tuple[Array, Array]:
        least, greatest = self.high.limits()
        return np.minimum(self.low, least), greatest

    def _blend(self, at_low: Array, at_high: Array) -> np.ndarray:
        return at_low + self.chance * (at_high - at_low)
