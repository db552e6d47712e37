"""A costly mean for every draw, from a few anchors.

A mean over the noise is smooth in the distribution's parameters, even if the loss has kinks or jumps,
and a unit's draws of those parameters lie in a small box. So the mean is worked out at points spread
through that box, and a polynomial carries it to the draws. Where the polynomial misses the anchors,
that unit's draws are worked out one by one.
"""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import product
from typing import Any

import numpy as np

from bayesdecide.errors import InputError

Parameters = Sequence[np.ndarray]  # each broadcasts to (draw, unit), and the first is a location
Exact = tuple[np.ndarray, np.ndarray | float]  # (draw, unit) values, and each unit's error in them

FEWEST_DRAWS = 200
# In the location, and how many of those one in another parameter costs.
_DEGREES = ((7, 2.2), (11, 2.7))
_TOLERANCE = (
    0.005  # of a unit's spread over the draws, whose own Monte Carlo error is ten times that
)
_STRIDES = np.sqrt([5.0, 2.0]) % 1  # irrational, so that the anchors never line up


def through_anchors(parameters: Parameters, exact: Callable[[Parameters], Exact]) -> np.ndarray:
    """Return what `exact` would. Each unit takes the first polynomial that fits it."""
    ends = [(own.min(axis=0), own.max(axis=0)) for own in parameters]
    boxes = [((high + low) / 2, (high - low) / 2) for low, high in ends]
    places = [
        (own - c) / np.where(h > 0, h, 1) for own, (c, h) in zip(parameters, boxes, strict=True)
    ]
    result: Any = None
    poor = np.ones(parameters[0].shape[1], bool)
    for degree in _DEGREES:
        points, powers, design, solver = _design(len(parameters), *degree)
        try:
            values, error = exact(
                [c + h * own[:, None] for (c, h), own in zip(boxes, points, strict=True)]
            )
        except InputError:  # a corner of the box may lie where no draw does
            break
        centre = values.mean(axis=0)
        weights = solver @ (values - centre)
        missed = np.sqrt(np.mean((design @ weights + centre - values) ** 2, axis=0))
        weights[0] += centre
        found = _polynomial(places, powers, weights)
        result = found if result is None else np.where(poor, found, result)
        poor &= ~(
            missed <= _TOLERANCE * found[::8].std(axis=0) + 1.5 * error + 1e-12 * np.abs(centre)
        )
        if not poor.any():
            return result
    return np.where(poor, exact(parameters)[0], 0 if result is None else result)


@cache
def _design(size: int, degree: int, cost: float) -> tuple[np.ndarray, ...]:
    """Return the (parameter, anchor) points, the (term, parameter) powers, and the fit's two matrices."""
    every = product(range(degree + 1), repeat=size)
    powers = np.array([own for own in every if own[0] + cost * sum(own[1:]) <= degree])
    index = np.arange(int(2.5 * len(powers))) + 0.5
    points = np.cos(np.pi * np.array([index / len(index), *(np.outer(_STRIDES, index) % 1)])[:size])
    design = np.prod(points.T[:, None] ** powers, axis=2)
    return points, powers, design, np.linalg.pinv(design)


def _polynomial(places: Parameters, powers: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Evaluate each unit's polynomial by Horner's rule in the location."""
    location, *others = places
    result, shared = np.zeros(location.shape), all(own.shape[1] == 1 for own in others)
    shape = (len(location), 1) if shared else location.shape
    factors = {
        rest: np.prod(
            [
                np.ones(shape),
                *(np.broadcast_to(own**k, shape) for own, k in zip(others, rest, strict=True)),
            ],
            axis=0,
        )
        for rest in set(map(tuple, powers[:, 1:].tolist()))
    }
    for power in range(powers.max(), -1, -1):
        terms = np.flatnonzero(powers[:, 0] == power)
        own = [factors[tuple(powers[term, 1:].tolist())] for term in terms]
        result *= location
        if shared:
            result += np.hstack(own) @ weights[terms]
        else:
            result += sum(factor * weights[term] for factor, term in zip(own, terms, strict=True))
    return result
