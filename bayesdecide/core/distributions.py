"""An outcome's distribution given the parameters, for a tile of draws and units.

Losses ask these for what they need (a mean, a tail, a moment), in closed form where one exists.
Every array broadcasts to (draw, unit).
"""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, ClassVar

import numpy as np
from scipy import special

from bayesdecide.core.anchors import FEWEST_DRAWS, Exact, Parameters, through_anchors
from bayesdecide.core.errors import InputError
from bayesdecide.core.quadrature import Function, integrate

Array = np.ndarray | float
_FEW_COUNTS, _MOST_COUNT = 100, 20_000
_ROOT_2_PI = np.sqrt(2 * np.pi)


class Distribution(ABC):
    """What a loss may ask of an outcome."""

    name: ClassVar[str]
    varying: ClassVar[dict[str, bool]] = {}  # the fields that draws vary, and whether in logarithms
    mean: np.ndarray

    @abstractmethod
    def at_score(self, score: np.ndarray) -> np.ndarray:
        """Return the quantile at which a standard normal variable is `score`."""

    def expect(self, function: Function) -> np.ndarray:
        """Return the mean of any function of the outcome."""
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

    def averaged(self) -> "Distribution":
        """Return the mean over all draws, taken as certain."""
        return Certain(self.mean.mean(axis=0, keepdims=True))

    def variance(self) -> Array:
        """Return the variance."""
        return self.expect(lambda outcome: (outcome - self.mean) ** 2)

    def log_mean_exp(self, rate: Array) -> np.ndarray:
        """Return ``log E exp(rate * outcome)``, which is infinite where it does not exist."""
        spread = self.expect(lambda outcome: np.exp(rate * (outcome - self.mean)))
        return rate * self.mean + np.log(spread)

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

    def log_density(self, outcome: np.ndarray) -> np.ndarray:
        return np.where(outcome == self.mean, 0.0, -np.inf)

    def has_mass(self, outcome: np.ndarray) -> np.ndarray:
        return np.ones(outcome.shape, dtype=bool)

    def limits(self) -> tuple[Array, Array]:
        return self.mean, self.mean


@dataclass(frozen=True, eq=False)
class Normal(Distribution):
    """Normal noise."""

    name = "normal"
    varying: ClassVar = {"mean": False, "deviation": True}
    mean: np.ndarray
    deviation: np.ndarray

    def at_score(self, score: np.ndarray) -> np.ndarray:
        return self.mean + self.deviation * score

    def variance(self) -> Array:
        return self.deviation**2

    def log_density(self, outcome: np.ndarray) -> np.ndarray:
        return -(((outcome - self.mean) / self.deviation) ** 2) / 2 - np.log(
            self.deviation * _ROOT_2_PI
        )

    def log_mean_exp(self, rate: Array) -> np.ndarray:
        return rate * self.mean + (rate * self.deviation) ** 2 / 2

    def chance_below(self, point: Array) -> np.ndarray:
        return special.ndtr((point - self.mean) / self.deviation)

    def shortfall(self, point: Array) -> np.ndarray:
        score = (point - self.mean) / self.deviation
        density = np.exp(-(score**2) / 2) / _ROOT_2_PI
        return self.deviation * (score * special.ndtr(score) + density)


@dataclass(frozen=True, eq=False)
class StudentT(Distribution):
    """Symmetric noise with heavy tails."""

    name = "Student-t"
    varying: ClassVar = {"mean": False, "scale": True, "df": True}
    mean: np.ndarray
    scale: np.ndarray
    df: np.ndarray

    def at_score(self, score: np.ndarray) -> np.ndarray:
        return self.mean + self.scale * _standard_quantile(special.stdtrit, self.df, score)

    def variance(self) -> Array:
        return np.where(
            self.df > 2, self.scale**2 * self.df / np.maximum(self.df - 2, 1e-12), np.inf
        )

    def log_density(self, outcome: np.ndarray) -> np.ndarray:
        tail = (self.df + 1) / 2 * np.log1p(((outcome - self.mean) / self.scale) ** 2 / self.df)
        return -tail - np.log(self.scale * np.sqrt(self.df)) - special.betaln(0.5, self.df / 2)

    def log_mean_exp(self, rate: Array) -> np.ndarray:
        return np.where(rate == 0, 0 * self.mean, np.inf)

    def chance_below(self, point: Array) -> np.ndarray:
        return self._anchored(
            lambda own: (special.stdtr(own.df, (point - own.mean) / own.scale), 0)
        )

    def shortfall(self, point: Array) -> np.ndarray:
        return self._anchored(lambda own: (own._shortfall(point), 0))

    def _shortfall(self, point: Array) -> np.ndarray:
        t, df = (point - self.mean) / self.scale, self.df
        density = self.scale * np.exp(self.log_density(np.asarray(point)))
        return self.scale * (t * special.stdtr(df, t) + (df + t**2) / (df - 1) * density)


@dataclass(frozen=True, eq=False)
class Gamma(Distribution):
    """A positive outcome whose spread is proportional to its mean."""

    name = "gamma"
    varying: ClassVar = {"mean": True, "shape": True}
    mean: np.ndarray
    shape: np.ndarray

    def at_score(self, score: np.ndarray) -> np.ndarray:
        return self.mean * (_standard_quantile(special.gammaincinv, self.shape, score) / self.shape)

    def variance(self) -> Array:
        return self.mean**2 / self.shape

    def log_density(self, outcome: np.ndarray) -> np.ndarray:
        scaled = self.shape * outcome / self.mean
        return self.shape * np.log(scaled) - scaled - special.gammaln(self.shape) - np.log(outcome)

    def log_mean_exp(self, rate: Array) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return -self.shape * np.log1p(np.maximum(-rate * self.mean / self.shape, -1))

    def chance_below(self, point: Array) -> np.ndarray:
        return self._anchored(lambda own: (own._below(point, 0), 0))

    def shortfall(self, point: Array) -> np.ndarray:
        def exact(own: Gamma) -> Exact:
            return point * own._below(point, 0) - own.mean * own._below(point, 1), 0

        return self._anchored(exact)

    def _below(self, point: Array, power: int) -> np.ndarray:
        """Return the share of the mean of a power of the outcome that comes from below a point."""
        return special.gammainc(self.shape + power, np.maximum(point, 0) * self.shape / self.mean)

    def limits(self) -> tuple[Array, Array]:
        return 0.0, np.inf

    def reaches_zero(self, power: float) -> bool:
        return bool((self.shape + power <= 0).any())


@dataclass(frozen=True, eq=False)
class LogNormal(Distribution):
    """A positive outcome whose logarithm is normal with standard deviation `deviation`."""

    name = "log-normal"
    varying: ClassVar = {"mean": True, "deviation": True}
    mean: np.ndarray
    deviation: np.ndarray

    def at_score(self, score: np.ndarray) -> np.ndarray:
        return self.mean * np.exp(self.deviation * (score - self.deviation / 2))

    def variance(self) -> Array:
        return self.mean**2 * np.expm1(self.deviation**2)

    def log_density(self, outcome: np.ndarray) -> np.ndarray:
        return -(self._score(outcome) ** 2) / 2 - np.log(outcome * self.deviation * _ROOT_2_PI)

    def log_mean_exp(self, rate: Array) -> np.ndarray:
        if np.any(np.asarray(rate) > 0):
            return np.full(self.mean.shape, np.inf)
        return np.log(self.expect(lambda outcome: np.exp(rate * outcome)))

    def chance_below(self, point: Array) -> np.ndarray:
        return special.ndtr(self._score(point))

    def shortfall(self, point: Array) -> np.ndarray:
        score = self._score(point)
        return point * special.ndtr(score) - self.mean * special.ndtr(score - self.deviation)

    def limits(self) -> tuple[Array, Array]:
        return 0.0, np.inf

    def reaches_zero(self, power: float) -> bool:
        return False

    def _score(self, point: Array) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log(np.maximum(point, 0) / self.mean) / self.deviation + self.deviation / 2


@dataclass(frozen=True, eq=False)
class Mixture(Distribution):
    """The value `low`, or with probability `chance` an outcome from `high`, which is greater.

    A binary outcome has a certain `high`; a hurdle has a `low` of zero.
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
        return self.low, self.high.limits()[1]

    def _blend(self, at_low: Array, at_high: Array) -> np.ndarray:
        return at_low + self.chance * (at_high - at_low)


@dataclass(frozen=True, eq=False)
class Count(Distribution):
    """Whole multiples of `unit`, with variance ``m + excess * m ** 2`` for a mean count m.

    A positive `excess` is negative binomial, zero is Poisson, and minus one over a number of
    trials is binomial. One recursion gives the probabilities of all three.
    """

    name = "count"
    varying: ClassVar = {"mean": True, "excess": False}
    mean: np.ndarray
    excess: np.ndarray
    unit: float = 1.0

    def at_score(self, score: np.ndarray) -> np.ndarray:
        remaining = special.ndtr(score) + np.zeros(self.mean.shape)
        if self.mean.max() > _FEW_COUNTS * self.unit:  # past this, searching beats summing
            from scipy import stats

            mean, size = self.mean / self.unit, 1 / np.abs(self._excess()).clip(1e-9)
            if (self.excess < 0).all():
                return self.unit * stats.binom.ppf(remaining, size.round(), mean / size)
            return self.unit * stats.nbinom.ppf(remaining, size, size / (size + mean))
        counts = np.zeros(self.mean.shape)
        for value, chance in self._atoms():
            np.copyto(counts, value, where=remaining > 0)
            remaining -= chance
        return counts

    def _integrated(self, function: Function) -> Exact:
        total, size = np.zeros((2, *self.mean.shape))
        for value, chance in self._atoms():
            part = chance * function(np.broadcast_to(value, total.shape))
            total += part
            size += np.abs(part)
        if (np.abs(part).sum(axis=0) > 1e-3 * size.sum(axis=0) + 1e-12).any():
            raise InputError(
                "The expected loss does not exist under a count family, or it rests on counts far "
                "beyond any that are likely. Bound the loss."
            )
        return total, 0

    def variance(self) -> Array:
        return self.mean * self.unit + self.excess * self.mean**2

    def log_mean_exp(self, rate: Array) -> np.ndarray:
        with np.errstate(divide="ignore", over="ignore"):
            growth, excess = self.mean / self.unit * np.expm1(rate * self.unit), self._excess()
            return -np.log1p(np.maximum(-excess * growth, -1)) / excess

    def limits(self) -> tuple[Array, Array]:
        return 0.0, np.where(self.excess < 0, np.round(-self.unit / self._excess()), np.inf)

    def log_density(self, outcome: np.ndarray) -> np.ndarray:
        count, density = np.round(outcome / self.unit), np.full(self.mean.shape, -np.inf)
        for value, log_chance in zip(
            range(int(count.max()) + 1), self._log_chances(), strict=False
        ):
            np.copyto(density, log_chance, where=count == value)
        return density

    def has_mass(self, outcome: np.ndarray) -> np.ndarray:
        return np.ones(outcome.shape, dtype=bool)

    def _excess(self) -> np.ndarray:
        # The Poisson limit, to every digit, without a case of its own.
        return np.broadcast_to(np.where(self.excess == 0, 1e-30, self.excess), self.mean.shape)

    def _log_chances(self) -> Iterator[np.ndarray]:
        mean, excess = self.mean / self.unit, self._excess()
        room = np.maximum(excess * mean, -1 + 1e-15)
        log_chance, log_odds = -np.log1p(room) / excess, np.log(mean + 1e-300) - np.log1p(room)
        for count in itertools.count():
            yield log_chance
            step = np.log(np.maximum(1 + self.excess * count, 1e-300) / (count + 1))
            log_chance = log_chance + log_odds + step

    def _atoms(self) -> Iterator[tuple[Array, np.ndarray]]:
        last, most = self.mean.max() / self.unit, self.limits()[1]
        if last > _MOST_COUNT:
            raise InputError(
                f"Some expected counts exceed {_MOST_COUNT:,}, too many to sum over. Use a linear "
                "loss, or the gamma family; and check for units far outside the fitted range."
            )
        for count, log_chance in enumerate(self._log_chances()):
            chance = np.exp(log_chance)
            yield np.minimum(count * self.unit, most), chance
            if count >= last and chance.max() < 1e-13:
                return


def _standard_quantile(inverse: Any, parameter: np.ndarray, score: np.ndarray) -> np.ndarray:
    """Apply a slow inverse distribution function, remembering it for scores that tiles share."""
    if score.shape == parameter.shape and score.shape[1] == 1:
        return _remembered(inverse, parameter.astype(float).tobytes(), score.tobytes())
    return inverse(parameter, special.ndtr(score))


@lru_cache(maxsize=1024)
def _remembered(inverse: Any, parameter: bytes, score: bytes) -> np.ndarray:
    return inverse(np.frombuffer(parameter), special.ndtr(np.frombuffer(score)))[:, None]
