"""Families with additive, symmetric noise."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import betaln

from bayesdecide import distributions
from bayesdecide.models.families.base import Extra, Family, Likelihood, Values, bounded_exp, rounded


@dataclass(frozen=True)
class Normal(Likelihood):
    """Normal noise whose size may differ by action. Its sampler needs no pass over the rows."""

    name = "normal"
    description = "normal"
    responses: ClassVar[tuple[str, ...]] = ("mean",)
    extras: ClassVar[tuple[Extra, ...]] = (Extra("log_noise", -0.5),)
    conjugate = True
    additive: ClassVar[bool] = True

    centre: float
    spread: float

    @classmethod
    def learn(cls, y: np.ndarray) -> Self:
        return cls(float(y.mean()), float(y.std()) or 1.0)

    def standardise(self, y: np.ndarray) -> np.ndarray:
        return rounded((y - self.centre) / self.spread)

    def evaluate(self, y: np.ndarray, values: Values) -> tuple[np.ndarray, ...]:
        residual = y - values[self.responses[0]]
        slope = residual * bounded_exp(-2 * values["log_noise"])
        return -slope * residual / 2 - values["log_noise"], slope

    def curvature(self, y: np.ndarray, values: Values) -> tuple[np.ndarray, ...]:
        return (bounded_exp(-2 * values["log_noise"]) + 0 * y,)

    def observe(self, pm: Any, name: str, y: np.ndarray, values: Values) -> Any:
        return pm.Normal(
            name, values[self.responses[0]], pm.math.exp(values["log_noise"]), observed=y
        )

    def distribution(self, values: Values) -> distributions.Distribution:
        mean = self.centre + self.spread * values["mean"]
        return distributions.Normal(mean, self.spread * bounded_exp(values["log_noise"]))


@dataclass(frozen=True)
class Heteroscedastic(Normal):
    """Normal noise whose logarithm is a second response, so it depends on the features."""

    name = "heteroscedastic"
    description = "normal, with noise that depends on the features"
    responses = ("mean", "log_noise")
    extras = ()
    conjugate = False

    def evaluate(self, y: np.ndarray, values: Values) -> tuple[np.ndarray, ...]:
        density, slope = super().evaluate(y, values)
        return density, slope, slope * (y - values["mean"]) - 1

    def curvature(self, y: np.ndarray, values: Values) -> tuple[np.ndarray, ...]:
        (precision,) = super().curvature(y, values)
        return precision, np.maximum(2 * precision * (y - values["mean"]) ** 2, 0.2)

    def for_plug_in(self) -> Family:
        return Normal(self.centre, self.spread)


@dataclass(frozen=True)
class StudentT(Likelihood):
    """Heavy-tailed noise. The degrees of freedom are two plus a positive number."""

    name = "student_t"
    description = "Student-t (symmetric, with heavy tails)"
    responses = ("mean",)
    extras = (Extra("log_noise", -0.5), Extra("log_extra_df", 1.0, by_action=False))
    additive = True

    centre: float
    spread: float

    @classmethod
    def learn(cls, y: np.ndarray) -> Self:
        # One wild outcome must not set the scale of every prior.
        tame = np.clip(y, *np.quantile(y, [0.01, 0.99]))
        return cls(float(tame.mean()), float(tame.std() or y.std()))

    def standardise(self, y: np.ndarray) -> np.ndarray:
        return rounded((y - self.centre) / self.spread)

    def evaluate(self, y: np.ndarray, values: Values) -> tuple[np.ndarray, ...]:
        df, width, residual = self._pieces(y, values)
        squared = residual**2
        return -(df + 1) / 2 * np.log1p(squared / width), (df + 1) * residual / (width + squared)

    def curvature(self, y: np.ndarray, values: Values) -> tuple[np.ndarray, ...]:
        df, width, residual = self._pieces(y, values)
        total = width + residual**2
        return ((df + 1) / total * np.maximum(np.abs(2 * width / total - 1), 0.3),)

    def constant(self, y: np.ndarray, values: Values) -> np.ndarray | float:
        df = 2 + np.exp(values["log_extra_df"])
        return -betaln(0.5, df / 2) - np.log(df) / 2 - values["log_noise"]

    def observe(self, pm: Any, name: str, y: np.ndarray, values: Values) -> Any:
        df, scale = 2 + pm.math.exp(values["log_extra_df"]), pm.math.exp(values["log_noise"])
        return pm.StudentT(name, nu=df, mu=values["mean"], sigma=scale, observed=y)

    def distribution(self, values: Values) -> distributions.Distribution:
        return distributions.StudentT(
            self.centre + self.spread * values["mean"],
            self.spread * np.exp(values["log_noise"]),
            2 + np.exp(values["log_extra_df"]),
        )

    def _pieces(self, y: np.ndarray, values: Values) -> tuple[np.ndarray, ...]:
        df = 2 + np.exp(values["log_extra_df"])
        return df, df * np.exp(2 * values["log_noise"]), y - values["mean"]
