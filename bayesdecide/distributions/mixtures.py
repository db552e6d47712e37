"""Finite mixtures, which give an outcome the shape of its own residuals around a modelled mean."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
from scipy import special

from bayesdecide.distributions.base import TINY, Array, Distribution
from bayesdecide.distributions.quadrature import LEAST_LEVEL, Function

_REACH = 7.0  # values of z beyond this have a probability near 1e-12
_STEP = 0.025  # between tabulated values of z: the table's size against its interpolation error
_TABULATED_Z = np.arange(-_REACH, _REACH + _STEP / 2, _STEP)
_COMPONENT_Z = np.linspace(-_REACH, _REACH, 57)  # a quarter of a standard deviation apart


@dataclass(frozen=True, eq=False)
class FiniteMixture(Distribution):
    """One of several components, chosen at random.

    Attributes
    ----------
    chances : (component, draw, unit) array
        The components' weights. The last axis may have one entry for all units.
    components : sequence of Distribution
    quantile : callable
        The mixture's `from_normal`, which has no formula.
    """

    chances: np.ndarray
    components: Sequence[Distribution]
    quantile: Function

    @property
    def name(self) -> str:  # type: ignore[override]
        family = self.components[-1].name
        return f"{family} mixture" if len(self.components) > 1 else family

    @cached_property
    def mean(self) -> np.ndarray:  # type: ignore[override]
        return self._average(lambda component: component.mean)

    def from_normal(self, z: np.ndarray) -> np.ndarray:
        return self.quantile(z)

    def expect(self, function: Function) -> np.ndarray:
        return self._average(lambda component: component.expect(function))

    def variance(self) -> Array:
        return self._average(lambda part: part.variance() + (part.mean - self.mean) ** 2)

    def log_mean_exp(self, rate: Array) -> np.ndarray:
        return self._log_average(lambda component: component.log_mean_exp(rate))

    def probability_below(self, point: Array) -> np.ndarray:
        return self._average(lambda component: component.probability_below(point))

    def shortfall(self, point: Array) -> np.ndarray:
        return self._average(lambda component: component.shortfall(point))

    def log_density(self, outcome: np.ndarray) -> np.ndarray:
        return self._log_average(lambda component: component.log_density(outcome))

    def has_mass(self, outcome: np.ndarray) -> np.ndarray:
        return np.any([component.has_mass(outcome) for component in self.components], axis=0)

    def limits(self) -> tuple[Array, Array]:
        lows, highs = zip(*(component.limits() for component in self.components), strict=True)
        return reduce(np.minimum, lows), reduce(np.maximum, highs)

    def reaches_zero(self, power: float) -> bool:
        return any(component.reaches_zero(power) for component in self.components)

    def _average(self, ask: Callable[[Distribution], Array]) -> np.ndarray:
        pairs = zip(self.chances, self.components, strict=True)
        return np.asarray(sum(weight * ask(component) for weight, component in pairs))

    def _log_average(self, ask: Callable[[Distribution], Array]) -> np.ndarray:
        pairs = zip(np.log(self.chances), self.components, strict=True)
        return np.logaddexp.reduce([log_weight + ask(component) for log_weight, component in pairs])


def by_composition(probabilities: np.ndarray, components: Sequence[Distribution]) -> FiniteMixture:
    """Return a mixture whose `from_normal` gives draws, not quantiles.

    The value of z picks a component by the (component, draw, unit) probabilities, and its remainder a value.
    """

    def draw(z: np.ndarray) -> np.ndarray:
        remaining = special.ndtr(z) + np.zeros(probabilities.shape[1:])
        outcome = np.zeros(remaining.shape)
        for probability, component in zip(probabilities, components, strict=True):
            level = np.clip(remaining / np.maximum(probability, TINY), LEAST_LEVEL, 1 - LEAST_LEVEL)
            np.copyto(outcome, component.from_normal(special.ndtri(level)), where=remaining >= 0)
            remaining = remaining - probability
        return outcome

    return FiniteMixture(probabilities, components, quantile=draw)


@dataclass(frozen=True, eq=False)
class Discrete(Distribution):
    """One of a few rising `values`, whose (value, draw, unit) probabilities are `chances`."""

    name = "discrete"
    values: np.ndarray
    chances: np.ndarray

    @cached_property
    def mean(self) -> np.ndarray:  # type: ignore[override]
        return np.tensordot(self.values, self.chances, 1)

    def from_normal(self, z: np.ndarray) -> np.ndarray:
        passed = self.chances[:-1].cumsum(axis=0) < special.ndtr(z)
        return self.values[passed.sum(axis=0)]

    def expect(self, function: Function) -> np.ndarray:
        pairs = zip(self.values, self.chances, strict=True)
        terms = (weight * function(np.full(weight.shape, value)) for value, weight in pairs)
        return np.asarray(sum(terms))

    def log_mean_exp(self, rate: Array) -> np.ndarray:
        return special.logsumexp(rate * self.values[:, None, None], axis=0, b=self.chances)

    def log_density(self, outcome: np.ndarray) -> np.ndarray:
        return np.log(self.expect(lambda value: 1.0 * (value == outcome)) + TINY)

    def has_mass(self, outcome: np.ndarray) -> np.ndarray:
        return np.ones(outcome.shape, dtype=bool)

    def limits(self) -> tuple[Array, Array]:
        return self.values[0], self.values[-1]


@dataclass(frozen=True, eq=False)
class Quantiles:
    """The quantile function of a continuous mixture of one unit, as a table for each draw.

    `chances` holds the (draw, component) weights. Each component lays the draws out as if they were units.
    """

    chances: np.ndarray
    components: Sequence[Distribution]

    def __call__(self, z: np.ndarray) -> np.ndarray:
        """Return the quantiles at (draw, any) standard normal values."""
        position = (np.clip(z, -_REACH, _REACH - 1e-9) + _REACH) / _STEP
        below = position.astype(np.intp)
        draw = np.arange(len(self.chances))[:, None]
        lower = self._table[draw, below]
        return lower + (position - below) * (self._table[draw, below + 1] - lower)

    @cached_property
    def _table(self) -> np.ndarray:
        # The components' own quantiles put points wherever the mixture has any mass.
        points = np.vstack([part.from_normal(_COMPONENT_Z[:, None]) for part in self.components])
        points.sort(axis=0)
        pairs = zip(self.chances.T, self.components, strict=True)
        below = sum(weight * component.probability_below(points) for weight, component in pairs)
        z = special.ndtri(np.clip(below, 1e-14, 1 - 1e-14))
        return np.array(
            [np.interp(_TABULATED_Z, *draw) for draw in zip(z.T, points.T, strict=True)]
        )


@dataclass(frozen=True, eq=False)
class Deferred(Distribution):
    """A known mean, and a shape that is worked out only if a loss asks for more than the mean."""

    mean: np.ndarray
    build: Callable[[], Distribution]

    @cached_property
    def _shaped(self) -> Distribution:
        return self.build()

    @property
    def name(self) -> str:  # type: ignore[override]
        return self._shaped.name

    def from_normal(self, z: np.ndarray) -> np.ndarray:
        return self._shaped.from_normal(z)

    def expect(self, function: Function) -> np.ndarray:
        return self._shaped.expect(function)

    def variance(self) -> Array:
        return self._shaped.variance()

    def log_mean_exp(self, rate: Array) -> np.ndarray:
        return self._shaped.log_mean_exp(rate)

    def probability_below(self, point: Array) -> np.ndarray:
        return self._shaped.probability_below(point)

    def shortfall(self, point: Array) -> np.ndarray:
        return self._shaped.shortfall(point)

    def log_density(self, outcome: np.ndarray) -> np.ndarray:
        return self._shaped.log_density(outcome)

    def has_mass(self, outcome: np.ndarray) -> np.ndarray:
        return self._shaped.has_mass(outcome)

    def limits(self) -> tuple[Array, Array]:
        return self._shaped.limits()

    def reaches_zero(self, power: float) -> bool:
        return self._shaped.reaches_zero(power)
