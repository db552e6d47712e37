"""Families for outcomes that take two values or count something."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import digamma, gammaln

from bayesdecide import distributions
from bayesdecide.models.families.base import Extra, Likelihood, Values, bounded_exp, ceiling_for


@dataclass(frozen=True)
class Bernoulli(Likelihood):
    """An outcome that is `low` or `high`, with a logistic link."""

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
        usual = (0, 1) if {0, 1} <= set(values[:1000]) else values[np.argsort(-counts)[:2]]
        return ~np.isin(y, usual)

    @classmethod
    def learn(cls, y: np.ndarray) -> Self:
        high = (y == y.max()).sum()
        return cls(
            float(np.log((high + 0.5) / (len(y) - high + 0.5))), float(y.min()), float(y.max())
        )

    def standardise(self, y: np.ndarray) -> np.ndarray:
        return 1.0 * (y == self.high)

    def evaluate(self, y: np.ndarray, values: Values) -> tuple[np.ndarray, ...]:
        log_odds = np.minimum(self.centre + values["log_odds"], 300)
        both = 1 + np.exp(log_odds)
        return y * log_odds - np.log(both), y - 1 + 1 / both

    def curvature(self, y: np.ndarray, values: Values) -> tuple[np.ndarray, ...]:
        chance = self.chance(values)
        return (chance * (1 - chance),)

    def observe(self, pm: Any, name: str, y: np.ndarray, values: Values) -> Any:
        return pm.Bernoulli(name, logit_p=self.centre + values["log_odds"], observed=y.astype(int))

    def chance(self, values: Values) -> np.ndarray:
        """Return the chance of the high value."""
        return 1 / (1 + bounded_exp(-self.centre - values["log_odds"]))

    def distribution(self, values: Values) -> distributions.Distribution:
        return self.with_chance(self.chance(values))

    def with_chance(self, chance: np.ndarray) -> distributions.Distribution:
        """Return the distribution with this (draw, unit) chance of the high value."""
        high = distributions.Certain(np.broadcast_to(self.high, chance.shape))
        return distributions.Mixture(chance, self.low, high)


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
        return cls(centre=float(np.log((y.sum() + 0.5) / ((trials - y).sum() + 0.5))))

    def standardise(self, y: np.ndarray) -> np.ndarray:
        return y

    def evaluate(self, y: np.ndarray, values: Values) -> tuple[np.ndarray, ...]:
        return tuple(
            values["trials"] * each for each in super().evaluate(y / values["trials"], values)
        )

    def curvature(self, y: np.ndarray, values: Values) -> tuple[np.ndarray, ...]:
        return (values["trials"] * super().curvature(y, values)[0],)

    def observe(self, pm: Any, name: str, y: np.ndarray, values: Values) -> Any:
        log_odds, trials = self.centre + values["log_odds"], values["trials"].astype(int)
        return pm.Binomial(name, trials, logit_p=log_odds, observed=y.astype(int))

    def distribution(self, values: Values) -> distributions.Distribution:
        return distributions.Count(values["trials"] * self.chance(values), -1 / values["trials"])


@dataclass(frozen=True)
class BetaBinomial(Binomial):
    """The same, where each unit's own chance varies around what its features predict."""

    name = "beta_binomial"
    description = "beta-binomial (successes out of trials, with chances that vary between units)"
    extras = (Extra("log_concentration", 2.5),)

    def evaluate(self, y: np.ndarray, values: Values) -> tuple[np.ndarray, ...]:
        size, failures = np.exp(values["log_concentration"]), values["trials"] - y
        chance = self.chance(values).clip(1e-12, 1 - 1e-12)
        a, b = size * chance, size * (1 - chance)
        density = gammaln(y + a) - gammaln(a) + gammaln(failures + b) - gammaln(b)
        slope = digamma(y + a) - digamma(a) - digamma(failures + b) + digamma(b)
        return density + gammaln(size) - gammaln(values["trials"] + size), slope * a * (1 - chance)

    def curvature(self, y: np.ndarray, values: Values) -> tuple[np.ndarray, ...]:
        spread = 1 + (values["trials"] - 1) / (1 + np.exp(values["log_concentration"]))
        return (super().curvature(y, values)[0] / spread,)

    def observe(self, pm: Any, name: str, y: np.ndarray, values: Values) -> Any:
        size = pm.math.exp(values["log_concentration"])
        chance = pm.math.sigmoid(self.centre + values["log_odds"])
        trials = values["trials"].astype(int)
        return pm.BetaBinomial(
            name, n=trials, alpha=size * chance, beta=size * (1 - chance), observed=y.astype(int)
        )

    def distribution(self, values: Values) -> distributions.Distribution:
        trials, size = values["trials"], np.exp(values["log_concentration"])
        return distributions.BetaBinomial(trials * self.chance(values), trials, size)


def counting_unit(y: np.ndarray) -> float | None:
    """Return the size that every outcome is a whole multiple of, if there is one."""
    if (y < 0).any():
        return None
    gap = float(np.diff(np.unique(np.append(y, 0))).min())
    for unit in (gap, 1.0):
        if unit <= gap * (1 + 1e-9) and np.abs(y / unit - np.round(y / unit)).max() < 1e-6:
            return unit
    return None


@dataclass(frozen=True)
class Poisson(Likelihood):
    """Counts of `unit`, with a log link."""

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
        whole = y % 1 == 0
        # Counts in another unit are fine, but a few fractions among whole numbers are mistakes.
        return y < 0 if counting_unit(y) and not np.mean(whole[y > 0]) > 0.9 else (y < 0) | ~whole

    @classmethod
    def learn(cls, y: np.ndarray) -> Self:
        unit = counting_unit(y) or 1.0
        counts = np.round(y / unit)
        return cls(
            float(np.log(counts.mean())),
            min(1.0, float(counts.std() / counts.mean())),
            unit,
            ceiling_for(y),
        )

    def standardise(self, y: np.ndarray) -> np.ndarray:
        return np.round(y / self.unit)

    def evaluate(self, y: np.ndarray, values: Values) -> tuple[np.ndarray, ...]:
        log_mean = self._log_mean(values)
        mean = bounded_exp(log_mean)
        return y * log_mean - mean, self.spread * (y - mean)

    def curvature(self, y: np.ndarray, values: Values) -> tuple[np.ndarray, ...]:
        return (self.spread**2 * bounded_exp(self._log_mean(values)),)

    def observe(self, pm: Any, name: str, y: np.ndarray, values: Values) -> Any:
        return pm.Poisson(name, pm.math.exp(self._log_mean(values)), observed=y.astype(int))

    def distribution(self, values: Values) -> distributions.Distribution:
        excess = np.exp(values["log_excess"]) if self.extras else np.zeros((1, 1))
        return distributions.Count(
            np.minimum(self.unit * bounded_exp(self._log_mean(values)), self.ceiling),
            excess,
            self.unit,
        )

    def _log_mean(self, values: Values) -> Any:
        return self.centre + self.spread * values["log_mean"]


@dataclass(frozen=True)
class NegativeBinomial(Poisson):
    """Counts with variance ``mean + excess * mean ** 2``."""

    name = "negative_binomial"
    description = "negative binomial counts"
    extras = (Extra("log_excess", -1.0),)
    discrete = True

    def evaluate(self, y: np.ndarray, values: Values) -> tuple[np.ndarray, ...]:
        log_mean, excess = self._log_mean(values), np.exp(values["log_excess"])
        mean = bounded_exp(log_mean)
        density = y * log_mean - (y + 1 / excess) * np.log1p(excess * mean)
        return density, self.spread * (y - mean) / (1 + excess * mean)

    def curvature(self, y: np.ndarray, values: Values) -> tuple[np.ndarray, ...]:
        mean, excess = bounded_exp(self._log_mean(values)), np.exp(values["log_excess"])
        return (self.spread**2 * mean * (1 + excess * y) / (1 + excess * mean) ** 2,)

    def constant(self, y: np.ndarray, values: Values) -> np.ndarray | float:
        size = np.exp(-values["log_excess"])
        return gammaln(y + size) - gammaln(size) + y * values["log_excess"]

    def observe(self, pm: Any, name: str, y: np.ndarray, values: Values) -> Any:
        mean, size = pm.math.exp(self._log_mean(values)), pm.math.exp(-values["log_excess"])
        return pm.NegativeBinomial(name, mu=mean, alpha=size, observed=y.astype(int))
