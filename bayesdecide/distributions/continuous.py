"""Distributions with a density."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import ClassVar

import numpy as np
from scipy import special

from bayesdecide.distributions.base import Array, Distribution
from bayesdecide.distributions.surrogate import Integral

_ROOT_2_PI = np.sqrt(2 * np.pi)


@dataclass(frozen=True, eq=False)
class Normal(Distribution):
    """Normal noise with standard deviation `deviation`.

    Examples
    --------
    >>> import numpy as np
    >>> from bayesdecide.distributions import Normal
    >>> Normal(mean=np.array([[3.0]]), deviation=np.array([[2.0]])).probability_below(3)
    array([[0.5]])
    """

    name = "normal"
    surrogate_fields: ClassVar = {"mean": False, "deviation": True}
    mean: np.ndarray
    deviation: np.ndarray

    def from_normal(self, z: np.ndarray) -> np.ndarray:
        return self.mean + self.deviation * z

    def variance(self) -> Array:
        return self.deviation**2

    def log_density(self, outcome: np.ndarray) -> np.ndarray:
        z = (outcome - self.mean) / self.deviation
        return -(z**2) / 2 - np.log(self.deviation * _ROOT_2_PI)

    def log_mean_exp(self, rate: Array) -> np.ndarray:
        return rate * self.mean + (rate * self.deviation) ** 2 / 2

    def probability_below(self, point: Array) -> np.ndarray:
        return special.ndtr((point - self.mean) / self.deviation)

    def shortfall(self, point: Array) -> np.ndarray:
        z = (point - self.mean) / self.deviation
        density = np.exp(-(z**2) / 2) / _ROOT_2_PI
        return self.deviation * (z * special.ndtr(z) + density)


@dataclass(frozen=True, eq=False)
class StudentT(Distribution):
    """Symmetric noise with heavy tails, and `df` degrees of freedom.

    Examples
    --------
    >>> import numpy as np
    >>> from bayesdecide.distributions import StudentT
    >>> StudentT(mean=np.zeros((1, 1)), scale=np.ones((1, 1)), df=np.array([[4.0]])).variance()
    array([[2.]])
    """

    name = "Student-t"
    surrogate_fields: ClassVar = {"mean": False, "scale": True, "df": True}
    mean: np.ndarray
    scale: np.ndarray
    df: np.ndarray

    def from_normal(self, z: np.ndarray) -> np.ndarray:
        return self.mean + self.scale * _standard_quantile(special.stdtrit, self.df, z)

    def variance(self) -> Array:
        where_finite = self.scale**2 * self.df / np.maximum(self.df - 2, 1e-12)
        return np.where(self.df > 2, where_finite, np.inf)

    def log_density(self, outcome: np.ndarray) -> np.ndarray:
        tail = (self.df + 1) / 2 * np.log1p(((outcome - self.mean) / self.scale) ** 2 / self.df)
        return -tail - np.log(self.scale * np.sqrt(self.df)) - special.betaln(0.5, self.df / 2)

    def log_mean_exp(self, rate: Array) -> np.ndarray:
        return np.where(rate == 0, 0 * self.mean, np.inf)

    def probability_below(self, point: Array) -> np.ndarray:
        return self._by_surrogate(lambda outcome: (outcome._distribution_function(point), 0))

    def shortfall(self, point: Array) -> np.ndarray:
        return self._by_surrogate(lambda outcome: (outcome._shortfall(point), 0))

    def _distribution_function(self, point: Array) -> np.ndarray:
        return special.stdtr(self.df, (point - self.mean) / self.scale)

    def _shortfall(self, point: Array) -> np.ndarray:
        t = (point - self.mean) / self.scale
        df = self.df
        density = self.scale * np.exp(self.log_density(np.asarray(point)))
        return self.scale * (t * special.stdtr(df, t) + (df + t**2) / (df - 1) * density)


@dataclass(frozen=True, eq=False)
class Gamma(Distribution):
    """A positive outcome whose spread is proportional to its mean.

    Examples
    --------
    >>> import numpy as np
    >>> from bayesdecide.distributions import Gamma
    >>> Gamma(mean=np.array([[6.0]]), shape=np.array([[4.0]])).variance()
    array([[9.]])
    """

    name = "gamma"
    surrogate_fields: ClassVar = {"mean": True, "shape": True}
    mean: np.ndarray
    shape: np.ndarray

    def from_normal(self, z: np.ndarray) -> np.ndarray:
        return self.mean * (_standard_quantile(special.gammaincinv, self.shape, z) / self.shape)

    def variance(self) -> Array:
        return self.mean**2 / self.shape

    def log_density(self, outcome: np.ndarray) -> np.ndarray:
        scaled = self.shape * outcome / self.mean
        return self.shape * np.log(scaled) - scaled - special.gammaln(self.shape) - np.log(outcome)

    def log_mean_exp(self, rate: Array) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return -self.shape * np.log1p(np.maximum(-rate * self.mean / self.shape, -1))

    def probability_below(self, point: Array) -> np.ndarray:
        return self._by_surrogate(lambda outcome: (outcome._share_below(point, power=0), 0))

    def shortfall(self, point: Array) -> np.ndarray:
        def exact(outcome: Gamma) -> Integral:
            probability = outcome._share_below(point, power=0)
            return point * probability - outcome.mean * outcome._share_below(point, power=1), 0

        return self._by_surrogate(exact)

    def _share_below(self, point: Array, power: int) -> np.ndarray:
        """Return the share of the mean of a power of the outcome that comes from below a point."""
        return special.gammainc(self.shape + power, np.maximum(point, 0) * self.shape / self.mean)

    def limits(self) -> tuple[Array, Array]:
        return 0.0, np.inf

    def reaches_zero(self, power: float) -> bool:
        return bool((self.shape + power <= 0).any())


@dataclass(frozen=True, eq=False)
class LogNormal(Distribution):
    """A positive outcome whose logarithm is normal with standard deviation `deviation`.

    Examples
    --------
    >>> import numpy as np
    >>> from bayesdecide.distributions import LogNormal
    >>> LogNormal(mean=np.ones((1, 1)), deviation=np.ones((1, 1))).probability_below(1).round(2)
    array([[0.69]])
    """

    name = "log-normal"
    surrogate_fields: ClassVar = {"mean": True, "deviation": True}
    mean: np.ndarray
    deviation: np.ndarray

    def from_normal(self, z: np.ndarray) -> np.ndarray:
        return self.mean * np.exp(self.deviation * (z - self.deviation / 2))

    def variance(self) -> Array:
        return self.mean**2 * np.expm1(self.deviation**2)

    def log_density(self, outcome: np.ndarray) -> np.ndarray:
        return -(self._z_of(outcome) ** 2) / 2 - np.log(outcome * self.deviation * _ROOT_2_PI)

    def log_mean_exp(self, rate: Array) -> np.ndarray:
        if np.any(np.asarray(rate) > 0):
            return np.full(self.mean.shape, np.inf)
        return np.log(self.expect(lambda outcome: np.exp(rate * outcome)))

    def probability_below(self, point: Array) -> np.ndarray:
        return special.ndtr(self._z_of(point))

    def shortfall(self, point: Array) -> np.ndarray:
        z = self._z_of(point)
        return point * special.ndtr(z) - self.mean * special.ndtr(z - self.deviation)

    def limits(self) -> tuple[Array, Array]:
        return 0.0, np.inf

    def reaches_zero(self, power: float) -> bool:
        return False

    def _z_of(self, point: Array) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log(np.maximum(point, 0) / self.mean) / self.deviation + self.deviation / 2


@dataclass(frozen=True, eq=False)
class Weibull(Distribution):
    """A time to an event, whose hazard rises with time if `shape` is over one."""

    name = "Weibull"
    surrogate_fields: ClassVar = {"scale": True, "shape": True}
    scale: np.ndarray
    shape: np.ndarray

    @cached_property
    def mean(self) -> np.ndarray:  # type: ignore[override]
        return self.scale * special.gamma(1 + 1 / self.shape)

    def from_normal(self, z: np.ndarray) -> np.ndarray:
        return self.scale * (-special.log_ndtr(-z)) ** (1 / self.shape)

    def log_density(self, outcome: np.ndarray) -> np.ndarray:
        log_hazard = np.log(self.shape / self.scale) + special.xlogy(
            self.shape - 1, outcome / self.scale
        )
        return log_hazard - self._cumulative_hazard(outcome)

    def probability_below(self, point: Array) -> np.ndarray:
        return -np.expm1(-self._cumulative_hazard(point))

    def shortfall(self, point: Array) -> np.ndarray:
        share_below = special.gammainc(1 + 1 / self.shape, self._cumulative_hazard(point))
        return point * self.probability_below(point) - self.mean * share_below

    def limits(self) -> tuple[Array, Array]:
        return 0.0, np.inf

    def reaches_zero(self, power: float) -> bool:
        return bool((self.shape + power <= 0).any())

    def _cumulative_hazard(self, point: Array) -> np.ndarray:
        return (np.maximum(point, 0) / self.scale) ** self.shape


@dataclass(frozen=True, eq=False)
class Beta(Distribution):
    """A proportion, from a beta distribution whose two parameters sum to `size`."""

    name = "beta"
    surrogate_fields: ClassVar = {"mean": True, "size": True}
    mean: np.ndarray
    size: np.ndarray

    def from_normal(self, z: np.ndarray) -> np.ndarray:
        return special.betaincinv(*self._shapes(), special.ndtr(z))

    def variance(self) -> Array:
        return self.mean * (1 - self.mean) / (self.size + 1)

    def log_density(self, outcome: np.ndarray) -> np.ndarray:
        a, b = self._shapes()
        return (
            special.xlogy(a - 1, outcome) + special.xlog1py(b - 1, -outcome) - special.betaln(a, b)
        )

    def probability_below(self, point: Array) -> np.ndarray:
        return special.betainc(*self._shapes(), np.clip(point, 0, 1))

    def shortfall(self, point: Array) -> np.ndarray:
        a, b = self._shapes()
        share_below = special.betainc(a + 1, b, np.clip(point, 0, 1))
        return point * self.probability_below(point) - self.mean * share_below

    def limits(self) -> tuple[Array, Array]:
        return 0.0, 1.0

    def reaches_zero(self, power: float) -> bool:
        return bool((self.mean * self.size + power <= 0).any())

    def _shapes(self) -> tuple[np.ndarray, np.ndarray]:
        return self.size * self.mean, self.size * (1 - self.mean)


def _standard_quantile(inverse: np.ufunc, parameter: np.ndarray, z: np.ndarray) -> np.ndarray:
    """Apply a slow inverse distribution function, remembering it for the values of z that tiles share."""
    if z.shape == parameter.shape and z.shape[1] == 1:
        return _remembered(inverse, parameter.astype(float).tobytes(), z.tobytes())
    return inverse(parameter, special.ndtr(z))


@lru_cache(maxsize=1024)
def _remembered(inverse: np.ufunc, parameter: bytes, z: bytes) -> np.ndarray:
    return inverse(np.frombuffer(parameter), special.ndtr(np.frombuffer(z)))[:, None]
