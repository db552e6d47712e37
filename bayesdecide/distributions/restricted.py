"""Distributions that are confined between two limits, by censoring or by truncation."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from bayesdecide.distributions.base import Array, Distribution
from bayesdecide.distributions.counts import NEGLIGIBLE, Count
from bayesdecide.distributions.quadrature import Function, integrate


@dataclass(frozen=True, eq=False)
class Censored(Distribution):
    """A `latent` outcome as it is recorded: clipped at (draw or 1, unit or 1) limits.

    Its mean follows from the latent outcome's shortfalls, since clipping ``y`` gives
    ``upper - max(upper - y, 0) + max(lower - y, 0)``.
    """

    latent: Distribution
    lower: np.ndarray
    upper: np.ndarray

    @property
    def name(self) -> str:  # type: ignore[override]
        return f"censored {self.latent.name}"

    @cached_property
    def mean(self) -> np.ndarray:  # type: ignore[override]
        if self._limits_vary_by_draw:
            return self.expect(lambda outcome: outcome)
        has_upper = np.isfinite(self.upper)
        capped = np.where(has_upper, self.upper - self._shortfall(self.upper), self.latent.mean)
        return capped + self._shortfall(self.lower)

    def from_normal(self, z: np.ndarray) -> np.ndarray:
        return self._clip(self.latent.from_normal(z))

    def expect(self, function: Function) -> np.ndarray:
        if (
            self._limits_vary_by_draw
        ):  # the latent outcome may be asked at other points than the draws
            return integrate(function, self.from_normal, len(self.latent.mean), self.name)[0]
        return self.latent.expect(lambda outcome: function(self._clip(outcome)))

    def probability_below(self, point: Array) -> np.ndarray:
        between = self.latent.probability_below(point)
        return np.where(point <= self.lower, 0.0, np.where(point > self.upper, 1.0, between))

    def limits(self) -> tuple[Array, Array]:
        least, greatest = self.latent.limits()
        return self._clip(least), self._clip(greatest)

    @property
    def _limits_vary_by_draw(self) -> bool:
        return max(len(self.lower), len(self.upper)) > 1

    def _clip(self, outcome: Array) -> np.ndarray:
        return np.clip(outcome, self.lower, self.upper)

    def _shortfall(self, limit: np.ndarray) -> Array:
        """Return the latent outcome's mean shortfall from a limit, or zero where there is no limit."""
        is_finite = np.isfinite(limit)
        if not is_finite.any():
            return 0.0
        return np.where(is_finite, self.latent.shortfall(np.where(is_finite, limit, 0.0)), 0.0)


class _PartialSums(NamedTuple):
    """The probability of the counts up to some limit, and the part of the mean that they give."""

    probability: np.ndarray
    moment: np.ndarray


@dataclass(frozen=True, eq=False)
class TruncatedCount(Distribution):
    """A count with a unit of one, given that it lies from `lower` to `upper`, both included."""

    name = "truncated count"
    count: Count
    lower: np.ndarray
    upper: np.ndarray

    @cached_property
    def mean(self) -> np.ndarray:  # type: ignore[override]
        return (self._up_to_upper.moment - self._below_lower.moment) / self._probability_inside

    def from_normal(self, z: np.ndarray) -> np.ndarray:
        level = self._below_lower.probability + self._probability_inside * special.ndtr(z)
        return np.clip(
            self.count.from_normal(special.ndtri(level.clip(0, 1))), self.lower, self.upper
        )

    def expect(self, function: Function) -> np.ndarray:
        total = np.zeros(self.mean.shape)
        for value, probability in self.count.atoms():
            outcome = np.clip(np.broadcast_to(value, total.shape), self.lower, self.upper)
            total += np.where(outcome == value, probability * function(outcome), 0.0)
        return total / self._probability_inside

    def log_density(self, outcome: np.ndarray) -> np.ndarray:
        is_inside = (self.lower <= outcome) & (outcome <= self.upper)
        inside = self.count.log_density(outcome) - np.log(self._probability_inside)
        return np.where(is_inside, inside, -np.inf)

    def has_mass(self, outcome: np.ndarray) -> np.ndarray:
        return self.count.has_mass(outcome)

    def limits(self) -> tuple[Array, Array]:
        return np.maximum(self.lower, 0), np.minimum(self.upper, self.count.limits()[1])

    @cached_property
    def _probability_inside(self) -> np.ndarray:
        return self._up_to_upper.probability - self._below_lower.probability

    @cached_property
    def _below_lower(self) -> _PartialSums:
        return self._sums_up_to(np.ceil(self.lower) - 1)

    @cached_property
    def _up_to_upper(self) -> _PartialSums:
        return self._sums_up_to(self.upper)

    def _sums_up_to(self, last: np.ndarray) -> _PartialSums:
        is_unlimited = np.isposinf(last)
        probability = np.zeros(self.count.mean.shape)
        moment = np.zeros(self.count.mean.shape)
        greatest = last[~is_unlimited].max(initial=-1)
        for value, log_probability in enumerate(self.count.log_probabilities()):
            mass = np.exp(log_probability)
            is_exhausted = not (value <= self.count.mean.max() or mass.max() >= NEGLIGIBLE)
            if value > greatest or is_exhausted:
                break
            included = np.where(value <= last, mass, 0.0)
            probability += included
            moment += value * included
        return _PartialSums(
            probability=np.where(is_unlimited, 1.0, probability),
            moment=np.where(is_unlimited, self.count.mean, moment),
        )
