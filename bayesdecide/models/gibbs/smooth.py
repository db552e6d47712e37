"""Updates of the basis coefficients and their scales, from the Gram matrix alone.

A scale is updated twice: given its coefficients, which mixes well when the data pin them down, and
together with them (a *stretch*), which mixes well when they do not (Yu and Meng 2011). Writing a
half-t as a half-normal with a gamma-distributed precision makes both updates conjugate.
"""

import numpy as np
from numpy.random import Generator

from bayesdecide.models.gibbs.compiled import inner
from bayesdecide.models.gibbs.rows import dot
from bayesdecide.models.gibbs.state import Moments, Parameters
from bayesdecide.models.priors import FEATURE_DF, SHARED_DF
from bayesdecide.models.response import Layout


@inner
def gamma(rng: Generator, shape: float, rate: float) -> float:
    """Draw from a gamma distribution."""
    return rng.standard_gamma(shape) / rate


@inner
def information(moments: Moments, function: int, column: int, other: int, its: int) -> float:
    """Return the likelihood's precision between two coefficients."""
    codes, total = moments.codes, 0.0
    for action in range(len(codes)):
        weight = moments.precision[action] * codes[action, function] * codes[action, other]
        total += weight * moments.gram[action, column, its]
    return total


@inner
def pull(moments: Moments, function: int, column: int) -> float:
    """Return the slope of the log-likelihood in one coefficient."""
    total = 0.0
    for action in range(len(moments.codes)):
        weight = moments.precision[action] * moments.codes[action, function]
        total += weight * moments.score[action, column]
    return total


@inner
def assign(
    moments: Moments, coefficient: np.ndarray, function: int, column: int, value: float, live: int
) -> None:
    """Set one coefficient, and update the first `live` columns' scores to match."""
    change = value - coefficient[function, column]
    coefficient[function, column] = value
    gram, score = moments.gram, moments.score
    for action in range(len(score)):
        weight = change * moments.codes[action, function]
        for other in range(live):
            score[action, other] -= weight * gram[action, column, other]


@inner
def draw_coefficient(
    rng: Generator, moments: Moments, coefficient: np.ndarray, function: int, column: int,
    deviation: float, live: int,
) -> None:  # fmt: skip
    """Draw one coefficient given all the others and its prior standard deviation."""
    known = information(moments, function, column, function, column)
    variance = 1 / (known + 1 / deviation**2)
    mean = variance * (pull(moments, function, column) + known * coefficient[function, column])
    value = mean + np.sqrt(variance) * rng.standard_normal()
    assign(moments, coefficient, function, column, value, live)


@inner
def _scale_given_squares(
    rng: Generator, scale: float, size: float, df: float, count: int, squares: float
) -> float:
    """Update a half-t scale given the sum of squares of `count` normal values that it scales."""
    mixing = gamma(rng, (df + 1) / 2, df / scale**2 + 1 / size**2)
    return 1 / np.sqrt(gamma(rng, (df + count) / 2, df * mixing + squares / 2))


@inner
def _mixing_precision(rng: Generator, scale: float, size: float, df: float) -> float:
    """Draw the precision under which a half-t scale is half-normal, times the scale squared."""
    squared = (scale / size) ** 2
    return squared * gamma(rng, (df + 1) / 2, (df + squared) / 2)


@inner
def _stretch(
    rng: Generator, moments: Moments, coefficient: np.ndarray, functions: tuple[int, int],
    columns: tuple[int, int], prior_precision: float, live: int, work: np.ndarray,
) -> float:  # fmt: skip
    """Multiply a rectangle of coefficients by one random ratio, and return its size."""
    gram, score = moments.gram, moments.score
    curvature = slope = 0.0
    for action in range(len(score)):
        image, direction = work[0, action], work[1, action]
        for other in range(live):
            image[other] = direction[other] = 0
        for column in range(columns[0], columns[1]):
            weight = 0.0
            for function in range(functions[0], functions[1]):
                weight += moments.codes[action, function] * coefficient[function, column]
            direction[column] = weight
            for other in range(live):
                image[other] += weight * gram[action, column, other]
        curvature += moments.precision[action] * dot(direction, image, live)
        slope += moments.precision[action] * dot(direction, score[action], live)
    variance = 1 / (max(curvature, 0.0) + prior_precision)
    ratio = variance * (slope + curvature) + np.sqrt(variance) * rng.standard_normal()
    for function in range(functions[0], functions[1]):
        for column in range(columns[0], columns[1]):
            coefficient[function, column] *= ratio
    for action in range(len(score)):
        for other in range(live):
            score[action, other] -= (ratio - 1) * work[0, action, other]
    return abs(ratio)


@inner
def update_block(
    rng: Generator, layout: Layout, moments: Moments, now: Parameters, function: int, block: int,
    backward: bool, live: int, work: np.ndarray,
) -> None:  # fmt: skip
    """Update a block's coefficients one by one and then its scale, or in the reverse order."""
    first, last = layout.starts[block], layout.starts[block + 1]
    shape, coefficient, pool = layout.shape, now.coefficient, layout.pool[function, block]
    if shape[function, first] == 0:
        return
    steps = last - first + (2 if pool >= 0 else 0)
    for step in range(steps):
        column = first + (steps - 1 - step if backward else step)
        scale = now.scale[function, block]
        if column < last:
            deviation = scale * shape[function, column]
            draw_coefficient(rng, moments, coefficient, function, column, deviation, live)
        elif column == last:
            squares = 0.0
            for member in range(first, last):
                squares += (coefficient[function, member] / shape[function, member]) ** 2
            now.scale[function, block] = _scale_given_squares(
                rng, scale, now.pool_scale[pool], FEATURE_DF, last - first, squares
            )
        else:
            prior = _mixing_precision(rng, scale, now.pool_scale[pool], FEATURE_DF)
            now.scale[function, block] *= _stretch(
                rng, moments, coefficient, (function, function + 1), (first, last), prior, live, work
            )


@inner
def update_pool(
    rng: Generator, layout: Layout, moments: Moments, now: Parameters, pool: int, backward: bool,
    live: int, work: np.ndarray,
) -> None:  # fmt: skip
    """Update a pool's scale given its blocks' scales, and then with them, or in reverse."""
    # A pool is a rectangle: consecutive blocks of the baseline, or of all the effects.
    functions = (0, 1) if pool < 2 else (1, len(layout.pool))
    first, last = layout.pool.shape[1], 0
    for block in range(layout.pool.shape[1] if functions[1] > functions[0] else 0):
        if layout.pool[functions[0], block] == pool:
            first, last = min(first, block), block + 1
    if last == 0:
        return
    size = layout.pool_size[pool]
    for step in range(2):
        shared = now.pool_scale[pool]
        if (step == 0) == backward:
            prior = _mixing_precision(rng, shared, size, SHARED_DF)
            columns = (layout.starts[first], layout.starts[last])
            ratio = _stretch(rng, moments, now.coefficient, functions, columns, prior, live, work)
            now.pool_scale[pool] *= ratio
            for function in range(functions[0], functions[1]):
                for block in range(first, last):
                    now.scale[function, block] *= ratio
        else:
            squares, count = 0.0, (last - first) * (functions[1] - functions[0])
            for function in range(functions[0], functions[1]):
                for block in range(first, last):
                    scale = now.scale[function, block]
                    squares += _mixing_precision(rng, scale, shared, FEATURE_DF) * shared**2
            now.pool_scale[pool] = _scale_given_squares(rng, shared, size, SHARED_DF, count, squares)
