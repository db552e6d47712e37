"""Families for money and other skewed amounts that cannot be negative."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import gammaln

from bayesdecide import distributions
from bayesdecide.models.families.base import (
    Extra,
    Family,
    Likelihood,
    Values,
    bounded_exp,
    ceiling_for,
    rounded,
)
from bayesdecide.models.families.counts import Bernoulli
from bayesdecide.models.families.symmetric import Normal


@dataclass(frozen=True)
class Gamma(Likelihood):
    """A log link for the mean itself, which stays consistent when the shape is wrong."""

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
        return cls(
            float(y.mean()), float(np.clip(np.log(y).std(), 0.01, 1).round(6)), ceiling_for(y)
        )

    def standardise(self, y: np.ndarray) -> np.ndarray:
        return rounded(np.log(y / self.size))

    def evaluate(self, y: np.ndarray, values: Values) -> tuple[np.ndarray, ...]:
        shape, log_ratio = np.exp(values["log_shape"]), y - self.spread * values["log_mean"]
        ratio = bounded_exp(log_ratio)
        return shape * (log_ratio - ratio), self.spread * shape * (ratio - 1)

    def curvature(self, y: np.ndarray, values: Values) -> tuple[np.ndarray, ...]:
        ratio = bounded_exp(y - self.spread * values["log_mean"])
        return (self.spread**2 * np.exp(values["log_shape"]) * np.maximum(ratio, 0.1),)

    def constant(self, y: np.ndarray, values: Values) -> np.ndarray | float:
        shape = np.exp(values["log_shape"])
        return shape * values["log_shape"] - gammaln(shape)

    def observe(self, pm: Any, name: str, y: np.ndarray, values: Values) -> Any:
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
        deviation = self.spread * np.exp(values["log_noise"])
        relative = bounded_exp(self.spread * values["log_median"] + deviation**2 / 2)
        return distributions.LogNormal(
            np.minimum(np.exp(self.centre) * relative, self.ceiling), deviation
        )


@dataclass(frozen=True)
class Hurdle(Family):
    """A binary response for whether the outcome is above zero, and another for how far."""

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
        return cls(Bernoulli.learn(1.0 * (y > 0)), cls.amount_family.learn(y[y > 0]))

    def split(self, y: np.ndarray) -> list[tuple[Likelihood, np.ndarray | slice, np.ndarray]]:
        rows = np.flatnonzero(y > 0)
        return [
            *self.occurs.split(1.0 * (y > 0)),
            (self.amount, rows, self.amount.standardise(y[rows])),
        ]

    def distribution(self, values: Values) -> distributions.Distribution:
        return distributions.Mixture(
            self.occurs.chance(values), 0.0, self.amount.distribution(values)
        )


@dataclass(frozen=True)
class HurdleLogNormal(Hurdle):
    """A hurdle whose amounts are log-normal."""

    name = "hurdle_lognormal"
    description = "hurdle (zero, or a log-normal amount)"
    amount_family = LogNormal
