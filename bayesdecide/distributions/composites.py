"""Distributions made of others: several outcomes at once, blends, and draws from several models."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from bayesdecide.distributions import Array, Certain, Distribution
from bayesdecide.distributions.quadrature import Function, spread_scores
from bayesdecide.errors import InputError

_JOINT_POINTS = 128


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

    def at_score(self, score: np.ndarray) -> Any:
        """Return each outcome at (outcome, ...) independent scores."""
        linked = np.tensordot(self.root, score, 1)
        return {k: v.at_score(own) for (k, v), own in zip(self.parts.items(), linked, strict=True)}

    def expect(self, function: Callable[[Any], np.ndarray]) -> np.ndarray:
        certain = all(isinstance(part, Certain) for part in self.parts.values())
        points = spread_scores(1 if certain else _JOINT_POINTS, len(self.parts), len(self.mean))
        return np.asarray(sum(function(self.at_score(score)) for score in points)) / len(points)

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

    def at_score(self, score: np.ndarray) -> np.ndarray:
        return self._total(self.joint.at_score(score))

    def expect(self, function: Function) -> np.ndarray:
        return self.joint.expect(lambda outcomes: function(self._total(outcomes)))

    def log_mean_exp(self, rate: Array) -> np.ndarray:
        parts = [self.joint.parts[name].log_mean_exp(rate * v) for name, v in self.values.items()]
        # Quadrature would give a number even where one outcome's own moment does not exist.
        return np.where(np.isposinf(parts).any(axis=0), np.inf, super().log_mean_exp(rate))

    def limits(self) -> tuple[Array, Array]:
        ends = [
            np.broadcast_arrays(
                *(v * np.where(v == 0, 0, end) for end in self.joint.parts[k].limits())
            )
            for k, v in self.values.items()
        ]
        return sum(np.minimum(*pair) for pair in ends), sum(np.maximum(*pair) for pair in ends)

    def _total(self, outcomes: Mapping[Hashable, np.ndarray]) -> np.ndarray:
        return np.asarray(sum(value * outcomes[name] for name, value in self.values.items()))


@dataclass(frozen=True, eq=False)
class _Several(Distribution):
    """Asks each part the same question, and joins the answers."""

    parts: Sequence[Distribution]

    def _join(self, ask: Callable[[Distribution], Array]) -> np.ndarray:
        raise NotImplementedError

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

    def chance_below(self, point: Array) -> np.ndarray:
        return self._join(lambda part: part.chance_below(point))

    def shortfall(self, point: Array) -> np.ndarray:
        return self._join(lambda part: part.shortfall(point))

    def limits(self) -> tuple[Array, Array]:
        lows, highs = zip(*(part.limits() for part in self.parts), strict=True)
        return min(map(np.min, lows)), max(map(np.max, highs))

    def reaches_zero(self, power: float) -> bool:
        return any(part.reaches_zero(power) for part in self.parts)


class Blend(_Several):
    """Any one of the parts, with equal chances: an outcome over the values of its mediators."""

    def _join(self, ask: Callable[[Distribution], Array]) -> np.ndarray:
        return np.asarray(sum(ask(part) for part in self.parts)) / len(self.parts)

    def at_score(self, score: np.ndarray) -> np.ndarray:
        """Return draws, not quantiles: a score picks a part, and its remainder a value."""
        position = np.clip(special.ndtr(score), 1e-12, 1 - 1e-12) * len(self.parts)
        within, result = special.ndtri(np.maximum(position % 1, 1e-12)), np.zeros(self.mean.shape)
        for index, part in enumerate(self.parts):
            np.copyto(result, part.at_score(within), where=position.astype(int) == index)
        return result

    def log_mean_exp(self, rate: Array) -> np.ndarray:
        each = [part.log_mean_exp(rate) for part in self.parts]
        return np.logaddexp.reduce(each) - np.log(len(each))


@dataclass(frozen=True, eq=False)
class Concatenated(_Several):
    """All the parts' draws, rearranged by `order`."""

    order: np.ndarray

    def _join(self, ask: Callable[[Distribution], Array]) -> np.ndarray:
        answers = [np.broadcast_to(ask(part), part.mean.shape) for part in self.parts]
        return np.concatenate(answers)[self.order]

    def at_score(self, score: np.ndarray) -> np.ndarray:
        ends = np.cumsum([len(part.mean) for part in self.parts])
        scores = iter(np.split(score[np.argsort(self.order)], ends))
        return self._join(lambda part: part.at_score(next(scores)))

    def log_mean_exp(self, rate: Array) -> np.ndarray:
        return self._join(lambda part: part.log_mean_exp(rate))


class Pooled(_Several):
    """One row for each part: its distribution over all its own draws."""

    def _join(self, ask: Callable[[Distribution], Array]) -> np.ndarray:
        return np.array(
            [np.broadcast_to(ask(part), part.mean.shape).mean(axis=0) for part in self.parts]
        )

    def at_score(self, score: np.ndarray) -> np.ndarray:
        raise InputError("Several priors give no predictive draws. Ask one of them.")

    def log_mean_exp(self, rate: Array) -> np.ndarray:
        each = [np.broadcast_to(part.log_mean_exp(rate), part.mean.shape) for part in self.parts]
        return np.array([np.logaddexp.reduce(own) - np.log(len(own)) for own in each])
