"""Distributions of counts, whose means are sums."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import ClassVar

import numpy as np
from scipy import special

from bayesdecide.distributions.base import Array, Distribution
from bayesdecide.distributions.quadrature import Function
from bayesdecide.distributions.surrogate import Exact
from bayesdecide.errors import InputError

NEGLIGIBLE = 1e-13  # the probability at which a sum over the upper tail stops
_FEW_COUNTS, _MOST_COUNT = 100, 20_000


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
        return _quantile_of(self.atoms(), remaining)

    def _integrated(self, function: Function) -> Exact:
        total, size = np.zeros((2, *self.mean.shape))
        for value, chance in self.atoms():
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
            range(int(count.max()) + 1), self.log_probabilities(), strict=False
        ):
            np.copyto(density, log_chance, where=count == value)
        return density

    def has_mass(self, outcome: np.ndarray) -> np.ndarray:
        return np.ones(outcome.shape, dtype=bool)

    def _excess(self) -> np.ndarray:
        # The Poisson limit, to every digit, without a case of its own.
        return np.broadcast_to(np.where(self.excess == 0, 1e-30, self.excess), self.mean.shape)

    def log_probabilities(self) -> Iterator[np.ndarray]:
        """Yield the (draw, unit) log probability of each count from zero upward, without end."""
        mean, excess = self.mean / self.unit, self._excess()
        room = np.maximum(excess * mean, -1 + 1e-15)
        log_chance, log_odds = -np.log1p(room) / excess, np.log(mean + 1e-300) - np.log1p(room)
        for count in itertools.count():
            yield log_chance
            step = np.log(np.maximum(1 + self.excess * count, 1e-300) / (count + 1))
            log_chance = log_chance + log_odds + step

    def atoms(self) -> Iterator[tuple[Array, np.ndarray]]:
        """Yield each outcome from the least upward, with its (draw, unit) probability."""
        last, most = self.mean.max() / self.unit, self.limits()[1]
        if last > _MOST_COUNT:
            raise InputError(
                f"Some expected counts exceed {_MOST_COUNT:,}, too many to sum over. Use a linear "
                "loss, or the gamma family; and check for units far outside the fitted range."
            )
        for count, log_chance in enumerate(self.log_probabilities()):
            chance = np.exp(log_chance)
            yield np.minimum(count * self.unit, most), chance
            if count >= last and chance.max() < NEGLIGIBLE:
                return


@dataclass(frozen=True, eq=False)
class BetaBinomial(Distribution):
    """Successes in some trials, at a chance drawn from a beta whose parameters sum to `size`."""

    name = "beta-binomial"
    varying: ClassVar = {"mean": True, "size": True}
    mean: np.ndarray
    trials: np.ndarray
    size: np.ndarray

    def at_score(self, score: np.ndarray) -> np.ndarray:
        return _quantile_of(self.atoms(), special.ndtr(score) + np.zeros(self.mean.shape))

    def expect(self, function: Function) -> np.ndarray:
        if len(np.atleast_2d(self.trials)) > 1:  # a mediator's draws, which the surrogate lacks
            return self._integrated(function)[0]
        return super().expect(function)

    def _integrated(self, function: Function) -> Exact:
        shape = self.mean.shape
        return np.asarray(
            sum(chance * function(np.broadcast_to(value, shape)) for value, chance in self.atoms())
        ), 0

    def variance(self) -> Array:
        return (
            self.mean * (1 - self.mean / self.trials) * (self.size + self.trials) / (self.size + 1)
        )

    def log_mean_exp(self, rate: Array) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return reduce(
                np.logaddexp, (np.log(chance) + rate * value for value, chance in self.atoms())
            )

    def log_density(self, outcome: np.ndarray) -> np.ndarray:
        (a, b), failures = self._shapes(), self.trials - outcome
        ways = np.log1p(self.trials) + special.betaln(outcome + 1, failures + 1)
        return special.betaln(outcome + a, failures + b) - special.betaln(a, b) - ways

    def has_mass(self, outcome: np.ndarray) -> np.ndarray:
        return np.ones(outcome.shape, dtype=bool)

    def limits(self) -> tuple[Array, Array]:
        return 0.0, self.trials

    def _shapes(self) -> tuple[np.ndarray, np.ndarray]:
        chance = (self.mean / self.trials).clip(1e-12, 1 - 1e-12)
        return self.size * chance, self.size * (1 - chance)

    def atoms(self) -> Iterator[tuple[Array, np.ndarray]]:
        """Yield each outcome from the least upward, with its (draw, unit) probability."""
        (a, b), trials = self._shapes(), self.trials
        if trials.max() > _MOST_COUNT:
            raise InputError(
                f"Some units have over {_MOST_COUNT:,} trials, too many to sum over. Use a linear loss."
            )
        log_chance = self.log_density(np.zeros(1))
        for count in range(int(trials.max()) + 1):
            yield np.minimum(count, trials), np.exp(log_chance)
            left = np.maximum(trials - count, 1e-300)
            log_chance = log_chance + np.log(
                left * (count + a) / ((count + 1) * (np.maximum(left - 1, 0) + b)) + 1e-300
            )


def quantile_of_counts(
    chances: np.ndarray, parts: Sequence[Count], score: np.ndarray
) -> np.ndarray:
    """Return the quantiles of a mixture of counts with (part, draw, unit) chances."""
    remaining = special.ndtr(np.minimum(score, 6)) + np.zeros(parts[0].mean.shape)
    values = np.zeros(remaining.shape)
    for logs in itertools.islice(
        zip(*(p.log_probabilities() for p in parts), strict=True), _MOST_COUNT
    ):
        remaining -= (chances * np.exp(logs)).sum(axis=0)
        if not (beyond := remaining > 0).any():
            break
        values += beyond
    return parts[0].unit * values


def _quantile_of(atoms: Iterator[tuple[Array, np.ndarray]], remaining: np.ndarray) -> np.ndarray:
    """Return the values at which rising atoms use up some probabilities."""
    values = np.zeros(remaining.shape)
    for value, chance in atoms:
        np.copyto(values, value, where=remaining > 0)
        remaining = remaining - chance
    return values
