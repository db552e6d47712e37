"""Distributions made of others: several outcomes at once, blends, and draws from several models."""

from abc import abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from bayesdecide.distributions.base import Array, Certain, Distribution
from bayesdecide.distributions.quadrature import LEAST_LEVEL, Function, sobol_normals
from bayesdecide.errors import InputError

_JOINT_POINTS = 128  # for each draw. More would cost time; a power of two keeps them balanced.


@dataclass(frozen=True, eq=False)
class Joint(Distribution):
    """Several outcomes, whose noise is linked by a normal copula with Cholesky factor `root`.

    A function of it takes a dict of outcomes. `mean` is the first outcome's, for its shape.
    """

    name = "joint"
    parts: Mapping[Hashable, Distribution]
    root: np.ndarray

    @property
    def mean(self) -> np.ndarray:  # type: ignore[override]
        return next(iter(self.parts.values())).mean

    def from_normal(self, z: np.ndarray) -> Any:
        """Return each outcome at (outcome, ...) independent standard normal values."""
        linked = np.tensordot(self.root, z, 1)
        pairs = zip(self.parts.items(), linked, strict=True)
        return {name: part.from_normal(z_of_part) for (name, part), z_of_part in pairs}

    def expect(self, function: Callable[[Any], np.ndarray]) -> np.ndarray:
        is_certain = all(isinstance(part, Certain) for part in self.parts.values())
        n_points = 1 if is_certain else _JOINT_POINTS
        points = sobol_normals(n_points, len(self.parts), len(self.mean))
        return np.asarray(sum(function(self.from_normal(z)) for z in points)) / len(points)

    def averaged(self) -> Distribution:
        return Joint({name: part.averaged() for name, part in self.parts.items()}, self.root)


@dataclass(frozen=True, eq=False)
class WeightedSum(Distribution):
    """The sum of several outcomes, each times its value."""

    name = "summed"
    joint: Joint
    values: Mapping[Hashable, Array]

    @cached_property
    def mean(self) -> np.ndarray:  # type: ignore[override]
        return self._total({name: part.mean for name, part in self.joint.parts.items()})

    def from_normal(self, z: np.ndarray) -> np.ndarray:
        return self._total(self.joint.from_normal(z))

    def expect(self, function: Function) -> np.ndarray:
        return self.joint.expect(lambda outcomes: function(self._total(outcomes)))

    def log_mean_exp(self, rate: Array) -> np.ndarray:
        by_outcome = [
            self.joint.parts[name].log_mean_exp(rate * value) for name, value in self.values.items()
        ]
        # Quadrature would give a number even where one outcome's own moment does not exist.
        return np.where(np.isposinf(by_outcome).any(axis=0), np.inf, super().log_mean_exp(rate))

    def limits(self) -> tuple[Array, Array]:
        least: Array = 0
        greatest: Array = 0
        for name, value in self.values.items():
            # An outcome with no value adds nothing, even if it is unbounded.
            ends = [value * np.where(value == 0, 0, end) for end in self.joint.parts[name].limits()]
            least = least + np.minimum(*ends)
            greatest = greatest + np.maximum(*ends)
        return least, greatest

    def _total(self, outcomes: Mapping[Hashable, np.ndarray]) -> np.ndarray:
        return np.asarray(sum(value * outcomes[name] for name, value in self.values.items()))


@dataclass(frozen=True, eq=False)
class _Combination(Distribution):
    """Asks each part the same question, and joins the answers."""

    parts: Sequence[Distribution]

    @abstractmethod
    def _join(self, ask: Callable[[Distribution], Array]) -> np.ndarray:
        """Combine the parts' answers to a question whose answer is a mean."""

    @property
    def name(self) -> str:  # type: ignore[override]
        return " or ".join(dict.fromkeys(part.name for part in self.parts))

    @cached_property
    def mean(self) -> np.ndarray:  # type: ignore[override]
        return self._join(lambda part: part.mean)

    def expect(self, function: Function) -> np.ndarray:
        return self._join(lambda part: part.expect(function))

    def variance(self) -> Array:
        return self._join(lambda part: part.variance() + part.mean**2) - self.mean**2

    def probability_below(self, point: Array) -> np.ndarray:
        return self._join(lambda part: part.probability_below(point))

    def shortfall(self, point: Array) -> np.ndarray:
        return self._join(lambda part: part.shortfall(point))

    def limits(self) -> tuple[Array, Array]:
        lows, highs = zip(*(part.limits() for part in self.parts), strict=True)
        return min(map(np.min, lows)), max(map(np.max, highs))

    def reaches_zero(self, power: float) -> bool:
        return any(part.reaches_zero(power) for part in self.parts)


class Blend(_Combination):
    """Any one of the parts, with equal probabilities: an outcome over the values of its mediators."""

    def _join(self, ask: Callable[[Distribution], Array]) -> np.ndarray:
        return np.asarray(sum(ask(part) for part in self.parts)) / len(self.parts)

    def from_normal(self, z: np.ndarray) -> np.ndarray:
        """Return draws, not quantiles: z picks a part, and its remainder a value."""
        position = np.clip(special.ndtr(z), LEAST_LEVEL, 1 - LEAST_LEVEL) * len(self.parts)
        z_within = special.ndtri(np.maximum(position % 1, LEAST_LEVEL))
        outcome = np.zeros(self.mean.shape)
        for index, part in enumerate(self.parts):
            np.copyto(outcome, part.from_normal(z_within), where=position.astype(int) == index)
        return outcome

    def log_mean_exp(self, rate: Array) -> np.ndarray:
        return _log_of_mean([part.log_mean_exp(rate) for part in self.parts])


@dataclass(frozen=True, eq=False)
class Concatenated(_Combination):
    """All the parts' draws, rearranged by `order`."""

    order: np.ndarray

    def _join(self, ask: Callable[[Distribution], Array]) -> np.ndarray:
        answers = [np.broadcast_to(ask(part), part.mean.shape) for part in self.parts]
        return np.concatenate(answers)[self.order]

    def from_normal(self, z: np.ndarray) -> np.ndarray:
        ends = np.cumsum([len(part.mean) for part in self.parts])
        z_by_part = iter(np.split(z[np.argsort(self.order)], ends))
        return self._join(lambda part: part.from_normal(next(z_by_part)))

    def log_mean_exp(self, rate: Array) -> np.ndarray:
        return self._join(lambda part: part.log_mean_exp(rate))


class Pooled(_Combination):
    """One row for each part: its distribution over all its own draws."""

    def _join(self, ask: Callable[[Distribution], Array]) -> np.ndarray:
        return np.array(
            [np.broadcast_to(ask(part), part.mean.shape).mean(axis=0) for part in self.parts]
        )

    def from_normal(self, z: np.ndarray) -> np.ndarray:
        raise InputError("Several priors give no predictive draws. Ask one of them.")

    def log_mean_exp(self, rate: Array) -> np.ndarray:
        by_part = [np.broadcast_to(part.log_mean_exp(rate), part.mean.shape) for part in self.parts]
        return np.array([_log_of_mean(by_draw) for by_draw in by_part])


def _log_of_mean(logarithms: np.ndarray | list[np.ndarray]) -> np.ndarray:
    """Return the logarithm of a mean over the first axis, from the logarithms of its terms."""
    return np.logaddexp.reduce(logarithms) - np.log(len(logarithms))
