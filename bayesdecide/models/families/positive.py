"""Families for money and other skewed amounts that cannot be negative."""

from dataclasses import dataclass, replace
from types import ModuleType
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np
from scipy.special import gammaln

from bayesdecide import distributions
from bayesdecide.models.families.base import (
    Extra,
    Family,
    Likelihood,
    Split,
    Values,
    bounded_exp,
    ceiling_for,
    rounded,
)
from bayesdecide.models.families.counts import Bernoulli
from bayesdecide.models.families.symmetric import Normal

if TYPE_CHECKING:
    from pytensor.tensor import TensorVariable

# The priors scale with the log outcome's standard deviation. Above one they would allow absurd ratios,
# and near zero no effect at all.
_SPREAD_RANGE = (0.01, 1)
# A tiny outcome has almost no observed information, and the sampler needs a positive weight for it.
_MIN_INFORMATION_RATIO = 0.1  # of the expected information


@dataclass(frozen=True)
class Gamma(Likelihood):
    """A gamma outcome with a log link for the mean itself, which stays consistent if the shape is wrong.

    The mean is ``size * exp(spread * response)``, up to `ceiling`. The standardised outcome is
    ``log(y / size)``.
    """

    name = "gamma"
    description = "gamma (positive and skewed)"
    holds = "only numbers above zero"
    responses = ("log_mean",)
    extras = (Extra("log_shape", 0.5),)

    size: float
    spread: float
    ceiling: float = np.inf

    @staticmethod
    def cannot_hold(y: np.ndarray) -> np.ndarray:
        return y <= 0

    @classmethod
    def learn(cls, y: np.ndarray) -> Self:
        spread = np.clip(np.log(y).std(), *_SPREAD_RANGE)
        return cls(
            size=float(y.mean()),
            spread=float(spread.round(6)),  # so that a change of units gives the same chains
            ceiling=ceiling_for(y),
        )

    def standardise(self, y: np.ndarray) -> np.ndarray:
        return rounded(np.log(y / self.size))

    def evaluate(self, y: np.ndarray, values: Values) -> tuple[np.ndarray, ...]:
        shape = np.exp(values["log_shape"])
        log_ratio = y - self.spread * values["log_mean"]
        ratio = bounded_exp(log_ratio)
        log_density = shape * (log_ratio - ratio)
        gradient = self.spread * shape * (ratio - 1)
        return log_density, gradient

    def information(self, y: np.ndarray, values: Values) -> tuple[np.ndarray, ...]:
        ratio = bounded_exp(y - self.spread * values["log_mean"])
        expected_information = self.spread**2 * np.exp(values["log_shape"])
        return (expected_information * np.maximum(ratio, _MIN_INFORMATION_RATIO),)

    def constant(self, y: np.ndarray, values: Values) -> np.ndarray | float:
        shape = np.exp(values["log_shape"])
        return shape * values["log_shape"] - gammaln(shape)

    def observe(self, pm: ModuleType, name: str, y: np.ndarray, values: Values) -> "TensorVariable":
        rate = pm.math.exp(values["log_shape"] - self.spread * values["log_mean"])
        return pm.Gamma(name, pm.math.exp(values["log_shape"]), rate, observed=np.exp(y))

    def distribution(self, values: Values) -> distributions.Distribution:
        mean = self.size * bounded_exp(self.spread * values["log_mean"])
        return distributions.Gamma(np.minimum(mean, self.ceiling), np.exp(values["log_shape"]))


@dataclass(frozen=True)
class LogNormal(Normal):
    """The normal family for the outcome's logarithm."""

    name = "lognormal"
    description = "log-normal (positive and skewed)"
    holds = Gamma.holds
    responses = ("log_median",)
    additive = False
    cannot_hold = staticmethod(Gamma.cannot_hold)

    ceiling: float = np.inf

    @classmethod
    def learn(cls, y: np.ndarray) -> Self:
        return replace(super().learn(np.log(y)), ceiling=ceiling_for(y))

    def standardise(self, y: np.ndarray) -> np.ndarray:
        return super().standardise(np.log(y))

    def distribution(self, values: Values) -> distributions.Distribution:
        log_sd = self.spread * np.exp(values["log_noise"])
        mean = np.exp(self.centre) * bounded_exp(self.spread * values["log_median"] + log_sd**2 / 2)
        return distributions.LogNormal(np.minimum(mean, self.ceiling), log_sd)


@dataclass(frozen=True)
class Hurdle(Family):
    """A two-part model (Cragg 1971): one response for whether the outcome is positive, one for how much."""

    name = "hurdle"
    description = "hurdle (zero, or a gamma amount)"
    holds = "only numbers from zero up"
    amount_family: ClassVar[type[Likelihood]] = Gamma

    occurs: Bernoulli
    amount: Likelihood

    @staticmethod
    def cannot_hold(y: np.ndarray) -> np.ndarray:
        return y < 0

    @classmethod
    def learn(cls, y: np.ndarray) -> Self:
        is_positive = y > 0
        return cls(
            occurs=Bernoulli.learn(is_positive.astype(float)),
            amount=cls.amount_family.learn(y[is_positive]),
        )

    def split(self, y: np.ndarray) -> Split:
        is_positive = y > 0
        rows = np.flatnonzero(is_positive)
        return [
            *self.occurs.split(is_positive.astype(float)),
            (self.amount, rows, self.amount.standardise(y[rows])),
        ]

    def distribution(self, values: Values) -> distributions.Distribution:
        p_positive = self.occurs.probability(values)
        return distributions.Mixture(p_positive, 0.0, self.amount.distribution(values))


@dataclass(frozen=True)
class HurdleLogNormal(Hurdle):
    """A hurdle whose amounts are log-normal."""

    name = "hurdle_lognormal"
    description = "hurdle (zero, or a log-normal amount)"
    amount_family = LogNormal
