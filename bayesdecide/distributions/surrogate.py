"""A polynomial surrogate for an expectation that is costly to work out at every draw.

An expectation over the noise is smooth in the distribution's parameters, even if the loss has kinks or
jumps, and a unit's draws of those parameters lie in a small box. So the expectation is worked out at
design points spread through that box, and a least-squares polynomial carries it to the draws. Where
the polynomial misses the design points, that unit's draws are worked out one by one.
"""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np

from bayesdecide.errors import InputError

# Each broadcasts to (draw, unit). The first is a location, and the expectation varies most with it.
type Parameters = Sequence[np.ndarray]
# The (draw, unit) values, and each unit's error in them.
type Integral = tuple[np.ndarray, np.ndarray | float]

FEWEST_DRAWS = 200  # with fewer, the design points would save little over the draws themselves
# A share of a unit's spread over the draws, whose own Monte Carlo error is ten times that.
_TOLERANCE = 0.005
_INTEGRATION_ERRORS = 1.5  # no fit comes closer than the error in its values, so allow this many
_ROUNDING = 1e-12  # relative to the values, for a unit whose draws all agree
_SPREAD_STRIDE = 8  # a tolerance needs only a rough spread, so every eighth draw serves
_POINTS_PER_TERM = 2.5  # the points beyond one for each term are what reveal a poor fit
_STRIDES = np.sqrt([5.0, 2.0]) % 1  # irrational, so that the design points never line up


class _Degree(NamedTuple):
    """A polynomial's degree in the location, and how much of it a power of another parameter uses."""

    in_location: int
    cost_of_others: float


_DEGREES = (_Degree(7, 2.2), _Degree(11, 2.7))  # the cheaper one is tried first


class _Design(NamedTuple):
    """Where to evaluate in a box from -1 to 1, and how to fit a polynomial to the values."""

    points: np.ndarray  # (parameter, point)
    powers: np.ndarray  # (term, parameter)
    matrix: np.ndarray  # (point, term)
    pseudoinverse: np.ndarray  # (term, point)


class _Interval(NamedTuple):
    """The range of each unit's draws of one parameter."""

    centre: np.ndarray
    half_width: np.ndarray

    @classmethod
    def around(cls, draws: np.ndarray) -> _Interval:
        low = draws.min(axis=0)
        high = draws.max(axis=0)
        return cls(centre=(high + low) / 2, half_width=(high - low) / 2)

    def standardised(self, draws: np.ndarray) -> np.ndarray:
        return (draws - self.centre) / np.where(self.half_width > 0, self.half_width, 1)

    def at(self, points: np.ndarray) -> np.ndarray:
        return self.centre + self.half_width * points[:, None]


def by_surrogate(parameters: Parameters, exact: Callable[[Parameters], Integral]) -> np.ndarray:
    """Return the values that `exact` would. Each unit takes the first polynomial that fits it."""
    box = [_Interval.around(draws) for draws in parameters]
    standardised = [side.standardised(draws) for side, draws in zip(box, parameters, strict=True)]
    result: np.ndarray | None = None
    is_poor = np.ones(parameters[0].shape[1], bool)
    for degree in _DEGREES:
        design = _design(len(parameters), degree)
        points = [side.at(along) for side, along in zip(box, design.points, strict=True)]
        try:
            values, error = exact(points)
        except InputError:  # a corner of the box may lie where no draw does
            break
        centre = values.mean(axis=0)
        coefficients = design.pseudoinverse @ (values - centre)
        misfit = np.sqrt(np.mean((design.matrix @ coefficients + centre - values) ** 2, axis=0))
        coefficients[0] += centre
        at_draws = _polynomial(standardised, design.powers, coefficients)
        result = at_draws if result is None else np.where(is_poor, at_draws, result)
        spread = at_draws[::_SPREAD_STRIDE].std(axis=0)
        allowed = _TOLERANCE * spread + _INTEGRATION_ERRORS * error + _ROUNDING * np.abs(centre)
        is_poor &= ~(misfit <= allowed)
        if not is_poor.any():
            return result
    values, _ = exact(parameters)
    return np.where(is_poor, values, 0 if result is None else result)


@cache
def _design(n_parameters: int, degree: _Degree) -> _Design:
    """Return Chebyshev nodes in the location, paired with evenly spread values of the others."""
    powers = np.array(
        [
            term
            for term in product(range(degree.in_location + 1), repeat=n_parameters)
            if term[0] + degree.cost_of_others * sum(term[1:]) <= degree.in_location
        ]
    )
    index = np.arange(int(_POINTS_PER_TERM * len(powers))) + 0.5
    uniform = np.array([index / len(index), *(np.outer(_STRIDES, index) % 1)])
    points = np.cos(np.pi * uniform[:n_parameters])
    matrix = np.prod(points.T[:, None] ** powers, axis=2)
    return _Design(
        points=points, powers=powers, matrix=matrix, pseudoinverse=np.linalg.pinv(matrix)
    )


def _polynomial(parameters: Parameters, powers: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    """Evaluate each unit's polynomial by Horner's rule in the location."""
    location, *others = parameters
    # Where all units share the other parameters, one matrix product sums the terms.
    is_shared = all(values.shape[1] == 1 for values in others)
    shape = (len(location), 1) if is_shared else location.shape
    other_powers = [tuple(term) for term in powers[:, 1:].tolist()]
    monomials = {term: _monomial(others, term, shape) for term in set(other_powers)}
    result = np.zeros(location.shape)
    for power in range(powers.max(), -1, -1):
        terms = np.flatnonzero(powers[:, 0] == power)
        factors = [monomials[other_powers[term]] for term in terms]
        result *= location
        if is_shared:
            result += np.hstack(factors) @ coefficients[terms]
        else:
            pairs = zip(factors, terms, strict=True)
            result += sum(factor * coefficients[term] for factor, term in pairs)
    return result


def _monomial(parameters: Parameters, powers: Sequence[int], shape: tuple[int, ...]) -> np.ndarray:
    pairs = zip(parameters, powers, strict=True)
    factors = [np.broadcast_to(values**power, shape) for values, power in pairs]
    return np.prod([np.ones(shape), *factors], axis=0)
