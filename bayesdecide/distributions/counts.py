"""Distributions of counts, whose means are sums."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import ClassVar

import numpy as np
from scipy import special

from bayesdecide.distributions.base import TINY, Array, Distribution
from bayesdecide.distributions.quadrature import Function
from bayesdecide.distributions.surrogate import Integral
from bayesdecide.errors import InputError

NEGLIGIBLE = 1e-13  # the probability at which a sum over the upper tail stops
_MOST_COUNT = 20_000  # a sum takes one pass over all draws and units for each count
_FEW_COUNTS = 100  # past this mean, searching for a quantile beats summing
_MOST_IN_LAST_TERM = 1e-3  # with more of a sum in its last term, the sum may not converge
_POISSON_EXCESS = 1e-30  # gives the Poisson limit to every digit, without a case of its own
# Further out, rounding could keep the probabilities from ever adding up to the level.
_HIGHEST_Z = 6


@dataclass(frozen=True, eq=False)
class Count(Distribution):
    """Whole multiples of `unit`, with variance ``m + excess * m ** 2`` for a mean count m.

    A positive `excess` is negative binomial, zero is Poisson, and minus one over a number of
    trials is binomial. One recursion gives the probabilities of all three (Panjer 1981).

    Examples
    --------
    >>> import numpy as np
    >>> from bayesdecide.distributions import Count
    >>> Count(mean=np.array([[4.0]]), excess=np.array([[0.5]])).variance()
    array([[12.]])
    """

    name = "count"
    surrogate_fields: ClassVar = {"mean": True, "excess": False}
    mean: np.ndarray
    excess: np.ndarray
    unit: float = 1.0

    def from_normal(self, z: np.ndarray) -> np.ndarray:
        level = special.ndtr(z) + np.zeros(self.mean.shape)
        if self.mean.max() > _FEW_COUNTS * self.unit:
            return self.unit * self._quantile_by_search(level)
        return _quantile_by_sum(self.atoms(), level)

    def _quantile_by_search(self, level: np.ndarray) -> np.ndarray:
        from scipy import stats

        mean = self.mean / self.unit
        size = 1 / np.abs(self._excess()).clip(1e-9)
        if (self.excess < 0).all():
            return stats.binom.ppf(level, size.round(), mean / size)
        return stats.nbinom.ppf(level, size, size / (size + mean))

    def _integrated(self, function: Function) -> Integral:
        total = np.zeros(self.mean.shape)
        size = np.zeros(self.mean.shape)
        for value, probability in self.atoms():
            term = probability * function(np.broadcast_to(value, total.shape))
            total += term
            size += np.abs(term)
        if (np.abs(term).sum(axis=0) > _MOST_IN_LAST_TERM * size.sum(axis=0) + 1e-12).any():
            raise InputError(
                "The expected loss does not exist under a count family, or it rests on counts far "
                "beyond any that are likely. Bound the loss."
            )
        return total, 0

    def variance(self) -> Array:
        return self.mean * self.unit + self.excess * self.mean**2

    def log_mean_exp(self, rate: Array) -> np.ndarray:
        with np.errstate(divide="ignore", over="ignore"):
            growth = self.mean / self.unit * np.expm1(rate * self.unit)
            excess = self._excess()
            return -np.log1p(np.maximum(-excess * growth, -1)) / excess

    def limits(self) -> tuple[Array, Array]:
        return 0.0, np.where(self.excess < 0, np.round(-self.unit / self._excess()), np.inf)

    def log_density(self, outcome: np.ndarray) -> np.ndarray:
        count = np.round(outcome / self.unit)
        density = np.full(self.mean.shape, -np.inf)
        needed = itertools.islice(self.log_probabilities(), max(0, int(count.max()) + 1))
        for value, log_probability in enumerate(needed):
            np.copyto(density, log_probability, where=count == value)
        return density

    def has_mass(self, outcome: np.ndarray) -> np.ndarray:
        return np.ones(outcome.shape, dtype=bool)

    def _excess(self) -> np.ndarray:
        excess = np.where(self.excess == 0, _POISSON_EXCESS, self.excess)
        return np.broadcast_to(excess, self.mean.shape)

    def log_probabilities(self) -> Iterator[np.ndarray]:
        """Yield the (draw, unit) log probability of each count from zero upward, without end."""
        mean = self.mean / self.unit
        excess = self._excess()
        overdispersion = np.maximum(excess * mean, -1 + 1e-15)
        log_probability = -np.log1p(overdispersion) / excess
        log_odds = np.log(mean + TINY) - np.log1p(overdispersion)
        for count in itertools.count():
            yield log_probability
            step = np.log(np.maximum(1 + self.excess * count, TINY) / (count + 1))
            log_probability = log_probability + log_odds + step

    def atoms(self) -> Iterator[tuple[Array, np.ndarray]]:
        """Yield each outcome from the least upward, with its (draw, unit) probability."""
        highest_mean = self.mean.max() / self.unit
        _, greatest = self.limits()
        if highest_mean > _MOST_COUNT:
            raise InputError(
                f"Some expected counts exceed {_MOST_COUNT:,}, too many to sum over. Use a linear "
                "loss, or the gamma family; and check for units far outside the fitted range."
            )
        for count, log_probability in enumerate(self.log_probabilities()):
            probability = np.exp(log_probability)
            yield np.minimum(count * self.unit, greatest), probability
            if count >= highest_mean and probability.max() < NEGLIGIBLE:
                return


@dataclass(frozen=True, eq=False)
class BetaBinomial(Distribution):
    """Successes in some trials, at a probability drawn from a beta whose parameters sum to `size`.

    Examples
    --------
    >>> import numpy as np
    >>> from bayesdecide.distributions import BetaBinomial
    >>> one = np.ones((1, 1))
    >>> BetaBinomial(mean=2 * one, trials=4 * one, size=2 * one).probability_below(1).round(3)
    array([[0.2]])
    """

    name = "beta-binomial"
    surrogate_fields: ClassVar = {"mean": True, "size": True}
    mean: np.ndarray
    trials: np.ndarray
    size: np.ndarray

    def from_normal(self, z: np.ndarray) -> np.ndarray:
        return _quantile_by_sum(self.atoms(), special.ndtr(z) + np.zeros(self.mean.shape))

    def expect(self, function: Function) -> np.ndarray:
        if len(np.atleast_2d(self.trials)) > 1:  # a mediator's draws, which the surrogate lacks
            return self._integrated(function)[0]
        return super().expect(function)

    def _integrated(self, function: Function) -> Integral:
        terms = (
            probability * function(np.broadcast_to(value, self.mean.shape))
            for value, probability in self.atoms()
        )
        return np.asarray(sum(terms)), 0

    def variance(self) -> Array:
        binomial = self.mean * (1 - self.mean / self.trials)
        return binomial * (self.size + self.trials) / (self.size + 1)

    def log_mean_exp(self, rate: Array) -> np.ndarray:
        with np.errstate(divide="ignore"):
            terms = (np.log(probability) + rate * value for value, probability in self.atoms())
            return reduce(np.logaddexp, terms)

    def log_density(self, outcome: np.ndarray) -> np.ndarray:
        a, b = self._shapes()
        failures = self.trials - outcome
        log_ways = -(np.log1p(self.trials) + special.betaln(outcome + 1, failures + 1))
        return special.betaln(outcome + a, failures + b) - special.betaln(a, b) + log_ways

    def has_mass(self, outcome: np.ndarray) -> np.ndarray:
        return np.ones(outcome.shape, dtype=bool)

    def limits(self) -> tuple[Array, Array]:
        return 0.0, self.trials

    def _shapes(self) -> tuple[np.ndarray, np.ndarray]:
        probability = (self.mean / self.trials).clip(1e-12, 1 - 1e-12)
        return self.size * probability, self.size * (1 - probability)

    def atoms(self) -> Iterator[tuple[Array, np.ndarray]]:
        """Yield each outcome from the least upward, with its (draw, unit) probability."""
        a, b = self._shapes()
        trials = self.trials
        if trials.max() > _MOST_COUNT:
            raise InputError(
                f"Some units have over {_MOST_COUNT:,} trials, too many to sum over. Use a linear loss."
            )
        log_probability = self.log_density(np.zeros(1))
        for count in range(int(trials.max()) + 1):
            yield np.minimum(count, trials), np.exp(log_probability)
            left = np.maximum(trials - count, TINY)
            ratio = left * (count + a) / ((count + 1) * (np.maximum(left - 1, 0) + b))
            log_probability = log_probability + np.log(ratio + TINY)


def quantile_of_counts(chances: np.ndarray, parts: Sequence[Count], z: np.ndarray) -> np.ndarray:
    """Return the quantiles of a mixture of counts, whose (part, draw, unit) weights are `chances`."""
    remaining = special.ndtr(np.minimum(z, _HIGHEST_Z)) + np.zeros(parts[0].mean.shape)
    quantiles = np.zeros(remaining.shape)
    by_count = zip(*(part.log_probabilities() for part in parts), strict=True)
    for log_probabilities in itertools.islice(by_count, _MOST_COUNT):
        remaining -= (chances * np.exp(log_probabilities)).sum(axis=0)
        is_beyond = remaining > 0
        if not is_beyond.any():
            break
        quantiles += is_beyond
    return parts[0].unit * quantiles


def _quantile_by_sum(atoms: Iterator[tuple[Array, np.ndarray]], level: np.ndarray) -> np.ndarray:
    """Return the outcomes at which the probabilities of rising atoms add up to a level."""
    quantiles = np.zeros(level.shape)
    remaining = level
    for value, probability in atoms:
        np.copyto(quantiles, value, where=remaining > 0)
        remaining = remaining - probability
    return quantiles
