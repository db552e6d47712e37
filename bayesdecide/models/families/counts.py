"""Families for outcomes that take two values or count something."""

from dataclasses import dataclass
from types import ModuleType
from typing import TYPE_CHECKING, Self

import numpy as np
from scipy.special import digamma, gammaln

from bayesdecide import distributions
from bayesdecide.models.families.base import Extra, Likelihood, Values, bounded_exp, ceiling_for

if TYPE_CHECKING:
    from pytensor.tensor import TensorVariable

_MAX_LOG_ODDS = 300  # short of overflow
_MIN_PROBABILITY = 1e-12  # keeps a beta distribution's parameters positive
_WHOLE_TOLERANCE = 1e-6  # a count that was scaled and stored is whole only up to rounding
# If more than this share of the positive outcomes are whole, the fractions among them are mistakes,
# and not counts of some smaller unit.
_MOSTLY_WHOLE = 0.9


@dataclass(frozen=True)
class Bernoulli(Likelihood):
    """An outcome that is `low` or `high`. The log odds of `high` are ``centre + response``."""

    name = "bernoulli"
    description = "binary"
    holds = "only two values, such as 0 and 1"
    responses = ("log_odds",)

    centre: float
    low: float = 0.0
    high: float = 1.0

    @staticmethod
    def cannot_hold(y: np.ndarray) -> np.ndarray:
        values, counts = np.unique(y, return_counts=True)
        if {0, 1} <= set(values[:1000]):  # the lowest values only, since a set of all would be slow
            return ~np.isin(y, (0, 1))
        two_commonest = values[np.argsort(-counts)[:2]]
        return ~np.isin(y, two_commonest)

    @classmethod
    def learn(cls, y: np.ndarray) -> Self:
        n_high = (y == y.max()).sum()
        return cls(
            centre=_empirical_logit(n_high, len(y) - n_high),
            low=float(y.min()),
            high=float(y.max()),
        )

    def standardise(self, y: np.ndarray) -> np.ndarray:
        return (y == self.high).astype(float)

    def evaluate(self, y: np.ndarray, values: Values) -> tuple[np.ndarray, ...]:
        log_odds = np.minimum(self.centre + values["log_odds"], _MAX_LOG_ODDS)
        normaliser = 1 + np.exp(log_odds)
        log_density = y * log_odds - np.log(normaliser)
        gradient = y - 1 + 1 / normaliser
        return log_density, gradient

    def information(self, y: np.ndarray, values: Values) -> tuple[np.ndarray, ...]:
        probability = self.probability(values)
        return (probability * (1 - probability),)

    def observe(self, pm: ModuleType, name: str, y: np.ndarray, values: Values) -> "TensorVariable":
        return pm.Bernoulli(name, logit_p=self.centre + values["log_odds"], observed=y.astype(int))

    def probability(self, values: Values) -> np.ndarray:
        """Return the probability of the high value."""
        return 1 / (1 + bounded_exp(-self.centre - values["log_odds"]))

    def distribution(self, values: Values) -> distributions.Distribution:
        return self.with_probability(self.probability(values))

    def with_probability(self, probability: np.ndarray) -> distributions.Distribution:
        """Return the distribution with this (draw, unit) probability of the high value."""
        high = distributions.Certain(np.broadcast_to(self.high, probability.shape))
        return distributions.Mixture(probability, self.low, high)


@dataclass(frozen=True)
class Binomial(Bernoulli):
    """Successes out of each unit's known number of trials, with a logistic link."""

    name = "binomial"
    description = "binomial (successes out of a known number of trials)"
    holds = "only whole numbers from zero to the row's trials"
    has_trials = True

    @classmethod
    def learn_out_of(cls, y: np.ndarray, trials: np.ndarray) -> Self:
        """Set the constants from the successes and their trials."""
        return cls(centre=_empirical_logit(y.sum(), (trials - y).sum()))

    def standardise(self, y: np.ndarray) -> np.ndarray:
        return y

    def evaluate(self, y: np.ndarray, values: Values) -> tuple[np.ndarray, ...]:
        trials = values["trials"]
        log_density, gradient = super().evaluate(y / trials, values)
        return trials * log_density, trials * gradient

    def information(self, y: np.ndarray, values: Values) -> tuple[np.ndarray, ...]:
        return (values["trials"] * super().information(y, values)[0],)

    def observe(self, pm: ModuleType, name: str, y: np.ndarray, values: Values) -> "TensorVariable":
        log_odds = self.centre + values["log_odds"]
        trials = values["trials"].astype(int)
        return pm.Binomial(name, trials, logit_p=log_odds, observed=y.astype(int))

    def distribution(self, values: Values) -> distributions.Distribution:
        trials = values["trials"]
        excess = -1 / trials  # the variance is mean + excess * mean ** 2
        return distributions.Count(trials * self.probability(values), excess)


@dataclass(frozen=True)
class BetaBinomial(Binomial):
    """Successes out of trials, where each unit's probability varies around what its features predict."""

    name = "beta_binomial"
    description = "beta-binomial (successes out of trials, with chances that vary between units)"
    extras = (Extra("log_concentration", 2.5),)

    def evaluate(self, y: np.ndarray, values: Values) -> tuple[np.ndarray, ...]:
        trials = values["trials"]
        failures = trials - y
        concentration = np.exp(values["log_concentration"])
        probability = self.probability(values).clip(_MIN_PROBABILITY, 1 - _MIN_PROBABILITY)
        a = concentration * probability
        b = concentration * (1 - probability)
        log_density = gammaln(y + a) - gammaln(a) + gammaln(failures + b) - gammaln(b)
        log_density = log_density + gammaln(concentration) - gammaln(trials + concentration)
        gradient_in_a = digamma(y + a) - digamma(a) - digamma(failures + b) + digamma(b)
        return log_density, gradient_in_a * a * (1 - probability)

    def information(self, y: np.ndarray, values: Values) -> tuple[np.ndarray, ...]:
        variance_inflation = 1 + (values["trials"] - 1) / (1 + np.exp(values["log_concentration"]))
        return (super().information(y, values)[0] / variance_inflation,)

    def observe(self, pm: ModuleType, name: str, y: np.ndarray, values: Values) -> "TensorVariable":
        concentration = pm.math.exp(values["log_concentration"])
        probability = pm.math.sigmoid(self.centre + values["log_odds"])
        trials = values["trials"].astype(int)
        return pm.BetaBinomial(
            name,
            n=trials,
            alpha=concentration * probability,
            beta=concentration * (1 - probability),
            observed=y.astype(int),
        )

    def distribution(self, values: Values) -> distributions.Distribution:
        trials = values["trials"]
        concentration = np.exp(values["log_concentration"])
        return distributions.BetaBinomial(trials * self.probability(values), trials, concentration)


def _empirical_logit(successes: float, failures: float) -> float:
    """Return the observed log odds, with a half added to each count so that they are finite."""
    return float(np.log((successes + 0.5) / (failures + 0.5)))


def counting_unit(y: np.ndarray) -> float | None:
    """Return the size that every outcome is a whole multiple of, if there is one."""
    if (y < 0).any():
        return None
    spacing = float(np.diff(np.unique(np.append(y, 0))).min())
    for unit in (spacing, 1.0):
        is_fine_enough = unit <= spacing * (1 + 1e-9)
        if is_fine_enough and np.abs(y / unit - np.round(y / unit)).max() < _WHOLE_TOLERANCE:
            return unit
    return None


@dataclass(frozen=True)
class Poisson(Likelihood):
    """Counts of `unit`, with a log link.

    The mean is ``unit * exp(centre + spread * response)``, up to `ceiling`. `spread` is the coefficient
    of variation, but at most one, so that the priors allow no absurd ratios.
    """

    name = "poisson"
    description = "Poisson counts"
    holds = "only whole numbers from zero up"
    responses = ("log_mean",)

    centre: float
    spread: float
    unit: float
    ceiling: float = np.inf

    @staticmethod
    def cannot_hold(y: np.ndarray) -> np.ndarray:
        is_whole = y % 1 == 0
        has_other_unit = counting_unit(y) and not np.mean(is_whole[y > 0]) > _MOSTLY_WHOLE
        if has_other_unit:
            return y < 0
        return (y < 0) | ~is_whole

    @classmethod
    def learn(cls, y: np.ndarray) -> Self:
        unit = counting_unit(y) or 1.0
        counts = np.round(y / unit)
        return cls(
            centre=float(np.log(counts.mean())),
            spread=min(1.0, float(counts.std() / counts.mean())),
            unit=unit,
            ceiling=ceiling_for(y),
        )

    def standardise(self, y: np.ndarray) -> np.ndarray:
        return np.round(y / self.unit)

    def evaluate(self, y: np.ndarray, values: Values) -> tuple[np.ndarray, ...]:
        log_mean = self._log_mean(values)
        mean = bounded_exp(log_mean)
        log_density = y * log_mean - mean
        gradient = self.spread * (y - mean)
        return log_density, gradient

    def information(self, y: np.ndarray, values: Values) -> tuple[np.ndarray, ...]:
        return (self.spread**2 * bounded_exp(self._log_mean(values)),)

    def observe(self, pm: ModuleType, name: str, y: np.ndarray, values: Values) -> "TensorVariable":
        return pm.Poisson(name, pm.math.exp(self._log_mean(values)), observed=y.astype(int))

    def distribution(self, values: Values) -> distributions.Distribution:
        mean = np.minimum(self.unit * bounded_exp(self._log_mean(values)), self.ceiling)
        return distributions.Count(mean, self._excess(values), self.unit)

    def _excess(self, values: Values) -> np.ndarray:
        """Return the variance beyond the mean, over the squared mean."""
        return np.zeros((1, 1))

    def _log_mean(self, values: Values) -> np.ndarray:
        return self.centre + self.spread * values["log_mean"]


@dataclass(frozen=True)
class NegativeBinomial(Poisson):
    """Counts with variance ``mean + excess * mean ** 2``."""

    name = "negative_binomial"
    description = "negative binomial counts"
    extras = (Extra("log_excess", -1.0),)
    discrete = True

    def evaluate(self, y: np.ndarray, values: Values) -> tuple[np.ndarray, ...]:
        excess = self._excess(values)
        log_mean = self._log_mean(values)
        mean = bounded_exp(log_mean)
        log_density = y * log_mean - (y + 1 / excess) * np.log1p(excess * mean)
        gradient = self.spread * (y - mean) / (1 + excess * mean)
        return log_density, gradient

    def information(self, y: np.ndarray, values: Values) -> tuple[np.ndarray, ...]:
        excess = self._excess(values)
        mean = bounded_exp(self._log_mean(values))
        return (self.spread**2 * mean * (1 + excess * y) / (1 + excess * mean) ** 2,)

    def constant(self, y: np.ndarray, values: Values) -> np.ndarray | float:
        size = np.exp(-values["log_excess"])
        return gammaln(y + size) - gammaln(size) + y * values["log_excess"]

    def observe(self, pm: ModuleType, name: str, y: np.ndarray, values: Values) -> "TensorVariable":
        mean = pm.math.exp(self._log_mean(values))
        size = pm.math.exp(-values["log_excess"])
        return pm.NegativeBinomial(name, mu=mean, alpha=size, observed=y.astype(int))

    def _excess(self, values: Values) -> np.ndarray:
        return np.exp(values["log_excess"])
