"""Updates of the basis coefficients and of all scales, from the Gram matrix alone.

A scale is updated twice: given its coefficients, which mixes well when the data pin them down, and
together with them (a *stretch*), which mixes well when they do not (Yu and Meng 2011). Writing a
half-t as a half-normal with a gamma-distributed precision makes both updates conjugate. An effect's
scale sometimes gets a third, from `leaps.py`.
"""

import numpy as np
from numpy.random import Generator

from bayesdecide.models.response.function import BLOCK_DF, POOL_DF, Layout
from bayesdecide.models.response.sampler.compiled import inner
from bayesdecide.models.response.sampler.gram import (
    information,
    pull,
    refresh,
    refresh_score,
    row_times,
    set_coefficient,
)
from bayesdecide.models.response.sampler.leaps import leap
from bayesdecide.models.response.sampler.state import Moments, Parameters

_LEAP_CHANCE = 0.5  # for effects only, since decisions rest on them


@inner
def _gamma(rng: Generator, shape: float, rate: float) -> float:
    return rng.standard_gamma(shape) / rate


@inner
def _draw_coefficient(
    rng: Generator,
    moments: Moments,
    coefficient: np.ndarray,
    function: int,
    column: int,
    deviation: float,
    first: int,
    last: int,
) -> None:
    """Draw one coefficient given all the others, and keep its block's scores fresh."""
    known = information(moments, function, column, function, column)
    old = coefficient[function, column]
    variance = 1 / (known + 1 / deviation**2)
    mean = variance * (pull(moments, function, column) + known * old)
    new = mean + np.sqrt(variance) * rng.standard_normal()
    set_coefficient(moments, coefficient, function, column, new, first, last)


@inner
def _scale_given_squares(
    rng: Generator, scale: float, size: float, df: float, count: int, squares: float
) -> float:
    """Update a half-t scale given the sum of squares of `count` normal values that it scales."""
    mixing = _gamma(rng, (df + 1) / 2, df / scale**2 + 1 / size**2)
    return 1 / np.sqrt(_gamma(rng, (df + count) / 2, df * mixing + squares / 2))


@inner
def _relative_precision(rng: Generator, scale: float, size: float, df: float) -> float:
    """Draw the precision under which a half-t scale is half-normal, times the scale squared."""
    squared = (scale / size) ** 2
    return squared * _gamma(rng, (df + 1) / 2, (df + squared) / 2)


@inner
def _stretch(
    rng: Generator,
    moments: Moments,
    coefficient: np.ndarray,
    functions: tuple[int, int],
    first: int,
    last: int,
    prior_precision: float,
    live: int,
) -> float:
    """Multiply some functions' coefficients in a range by one random ratio, and return its size.

    Unless `live` is zero the scores are refreshed on the way, which reads the Gram matrix only once.
    """
    actions = range(moments.span[functions[0], 0], moments.span[functions[1] - 1, 1])
    direction, image = moments.work[0], moments.work[1]
    curvature = slope = 0.0
    for action in actions:
        for column in range(first, last):
            direction[action, column] = 0
        for function in range(functions[0], functions[1]):
            code = moments.codes[action, function]
            for column in range(first, last if code else first):
                direction[action, column] += code * coefficient[function, column]
        for column in range(first, last):
            if live:
                refresh_score(moments, action, column, live)
            image[action, column] = row_times(
                moments, action, column, direction[action], first, last
            )
            weight = moments.precision[action] * direction[action, column]
            curvature += weight * image[action, column]
            slope += weight * moments.score[action, column]
    variance = 1 / (max(curvature, 0.0) + prior_precision)
    ratio = variance * (slope + curvature) + np.sqrt(variance) * rng.standard_normal()
    for function in range(functions[0], functions[1]):
        for column in range(first, last):
            coefficient[function, column] *= ratio
    for action in actions:
        for column in range(first, last):
            moments.combined[action, column] += (ratio - 1) * direction[action, column]
            moments.score[action, column] -= (ratio - 1) * image[action, column]
    return abs(ratio)


@inner
def update_block(
    rng: Generator,
    layout: Layout,
    moments: Moments,
    now: Parameters,
    block: int,
    backward: bool,
    live: int,
) -> None:
    """In each function, update a block's coefficients and then its scale; or all in reverse."""
    first, last = layout.starts[block], layout.starts[block + 1]
    shape, coefficient, steps = layout.shape, now.coefficient, last - first + 3
    refresh(moments, first, last, live)
    for count in range(len(shape) * steps):
        function, step = divmod(len(shape) * steps - 1 - count if backward else count, steps)
        column, scale, pool = first + step, now.scale[function, block], layout.pool[function, block]
        if shape[function, first] == 0 or (column >= last and pool < 0):
            continue
        if column < last:
            deviation = scale * shape[function, column]
            _draw_coefficient(rng, moments, coefficient, function, column, deviation, first, last)
        elif column == last:
            squares = 0.0
            for member in range(first, last):
                squares += (coefficient[function, member] / shape[function, member]) ** 2
            now.scale[function, block] = _scale_given_squares(
                rng, scale, now.pool_scale[pool], BLOCK_DF, last - first, squares
            )
        elif column == last + 1:
            if function and rng.random() < _LEAP_CHANCE:
                leap(rng, layout, moments, now, function, block)
        else:
            prior = _relative_precision(rng, scale, now.pool_scale[pool], BLOCK_DF)
            own = (function, function + 1)
            now.scale[function, block] *= _stretch(
                rng, moments, coefficient, own, first, last, prior, np.int64(0)
            )


@inner
def update_pool(
    rng: Generator, layout: Layout, moments: Moments, now: Parameters, pool: int, live: int
) -> None:
    """Update a pool's scale given its blocks' scales or, at random, together with them."""
    bounds, size, shared = layout.pool_bounds[pool], layout.pool_size[pool], now.pool_scale[pool]
    members = now.scale[bounds[0] : bounds[1], bounds[2] : bounds[3]]
    if members.size == 0:
        return
    if rng.random() < 0.5:
        first, last = layout.starts[bounds[2]], layout.starts[bounds[3]]
        prior = _relative_precision(rng, shared, size, POOL_DF)
        ratio = _stretch(
            rng, moments, now.coefficient, (bounds[0], bounds[1]), first, last, prior, live
        )
        now.pool_scale[pool] *= ratio
        for function in range(members.shape[0]):
            for block in range(members.shape[1]):
                members[function, block] *= ratio
    else:
        squares = 0.0
        for function in range(members.shape[0]):
            for block in range(members.shape[1]):
                squares += _relative_precision(rng, members[function, block], shared, BLOCK_DF)
        now.pool_scale[pool] = _scale_given_squares(
            rng, shared, size, POOL_DF, members.size, squares * shared**2
        )


@inner
def update_term_scales(rng: Generator, layout: Layout, now: Parameters) -> None:
    """Draw the standard deviation of each function's product terms, given their coefficients."""
    width = layout.starts[-1]
    for function in range(len(now.term_scale) if layout.term_df < np.inf else 0):
        count, squares = layout.term_df, layout.term_df * layout.term_size[function] ** 2
        for slot in range(len(now.owner)):
            if now.owner[slot] == function:
                count, squares = count + 1, squares + now.coefficient[function, width + slot] ** 2
        now.term_scale[function] = _gamma(rng, count / 2, squares / 2) ** -0.5
