"""Families with additive, symmetric noise."""

from dataclasses import dataclass
from types import ModuleType
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np
from scipy.special import betaln

from bayesdecide import distributions
from bayesdecide.models.families.base import Extra, Family, Likelihood, Values, bounded_exp, rounded

if TYPE_CHECKING:
    from pytensor.tensor import TensorVariable

# A row's observed information can be zero or negative, and the sampler needs a positive weight for it.
# These bounds change only how well the chain mixes.
_MIN_LOG_NOISE_INFORMATION = 0.2  # its expectation is 2
_MIN_STUDENT_RATIO = 0.3  # of the row's weight in iteratively reweighted least squares

# A Student-t outcome is winsorised here to standardise it, or one wild row would scale every prior.
_WINSORISING_QUANTILES = [0.01, 0.99]


@dataclass(frozen=True)
class Normal(Likelihood):
    """Normal noise whose size may differ by action. Its sampler needs no pass over the rows.

    The outcome's mean is ``centre + spread * response``.
    """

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
        return cls(centre=float(y.mean()), spread=float(y.std()) or 1.0)

    def standardise(self, y: np.ndarray) -> np.ndarray:
        return rounded((y - self.centre) / self.spread)

    def evaluate(self, y: np.ndarray, values: Values) -> tuple[np.ndarray, ...]:
        residual = y - values[self.responses[0]]
        gradient = residual * bounded_exp(-2 * values["log_noise"])
        log_density = -gradient * residual / 2 - values["log_noise"]
        return log_density, gradient

    def information(self, y: np.ndarray, values: Values) -> tuple[np.ndarray, ...]:
        precision = bounded_exp(-2 * values["log_noise"])
        return (precision * np.ones_like(y),)

    def observe(self, pm: ModuleType, name: str, y: np.ndarray, values: Values) -> "TensorVariable":
        sd = pm.math.exp(values["log_noise"])
        return pm.Normal(name, values[self.responses[0]], sd, observed=y)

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
        log_density, mean_gradient = super().evaluate(y, values)
        log_noise_gradient = mean_gradient * (y - values["mean"]) - 1
        return log_density, mean_gradient, log_noise_gradient

    def information(self, y: np.ndarray, values: Values) -> tuple[np.ndarray, ...]:
        (precision,) = super().information(y, values)
        log_noise_information = 2 * precision * (y - values["mean"]) ** 2
        return precision, np.maximum(log_noise_information, _MIN_LOG_NOISE_INFORMATION)

    def for_plug_in(self) -> Family:
        return Normal(self.centre, self.spread)


@dataclass(frozen=True)
class StudentT(Likelihood):
    """Heavy-tailed noise. The degrees of freedom are two plus a positive number, so it has a variance."""

    name = "student_t"
    description = "Student-t (symmetric, with heavy tails)"
    responses = ("mean",)
    extras = (Extra("log_noise", -0.5), Extra("log_extra_df", 1.0, by_action=False))
    additive = True

    centre: float
    spread: float

    @classmethod
    def learn(cls, y: np.ndarray) -> Self:
        winsorised = np.clip(y, *np.quantile(y, _WINSORISING_QUANTILES))
        return cls(centre=float(winsorised.mean()), spread=float(winsorised.std() or y.std()))

    def standardise(self, y: np.ndarray) -> np.ndarray:
        return rounded((y - self.centre) / self.spread)

    def evaluate(self, y: np.ndarray, values: Values) -> tuple[np.ndarray, ...]:
        df = self._df(values)
        df_scale_squared = df * np.exp(2 * values["log_noise"])
        residual = y - values["mean"]
        squared = residual**2
        log_density = -(df + 1) / 2 * np.log1p(squared / df_scale_squared)
        gradient = (df + 1) * residual / (df_scale_squared + squared)
        return log_density, gradient

    def information(self, y: np.ndarray, values: Values) -> tuple[np.ndarray, ...]:
        df = self._df(values)
        df_scale_squared = df * np.exp(2 * values["log_noise"])
        total = df_scale_squared + (y - values["mean"]) ** 2
        least_squares_weight = (df + 1) / total
        ratio = np.abs(2 * df_scale_squared / total - 1)
        return (least_squares_weight * np.maximum(ratio, _MIN_STUDENT_RATIO),)

    def constant(self, y: np.ndarray, values: Values) -> np.ndarray | float:
        df = self._df(values)
        return -betaln(0.5, df / 2) - np.log(df) / 2 - values["log_noise"]

    def observe(self, pm: ModuleType, name: str, y: np.ndarray, values: Values) -> "TensorVariable":
        df = 2 + pm.math.exp(values["log_extra_df"])
        scale = pm.math.exp(values["log_noise"])
        return pm.StudentT(name, nu=df, mu=values["mean"], sigma=scale, observed=y)

    def distribution(self, values: Values) -> distributions.Distribution:
        return distributions.StudentT(
            self.centre + self.spread * values["mean"],
            self.spread * np.exp(values["log_noise"]),
            self._df(values),
        )

    @staticmethod
    def _df(values: Values) -> np.ndarray:
        return 2 + np.exp(values["log_extra_df"])
