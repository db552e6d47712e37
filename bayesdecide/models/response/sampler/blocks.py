"""Gibbs updates of the basis coefficients and of all scales, from the Gram matrix alone.

A scale is updated in two parameterisations, as in the interweaving of Yu and Meng (2011). The
*centred* update holds its coefficients fixed, and mixes well when the data pin them down. The
*non-centred* update rescales them with it, and mixes well when the data do not. An effect's scale
sometimes gets a third update, from `collapsed.py`.

Both are conjugate once the half-t prior is written as a mixture: of inverse gammas for the centred
update (Wand, Ormerod, Padoan and Frühwirth 2011), and of half-normals for the non-centred one.
"""

import numpy as np
from numpy.random import Generator

from bayesdecide.models.response.function import BLOCK_DF, POOL_DF, Layout
from bayesdecide.models.response.sampler.collapsed import collapsed_update
from bayesdecide.models.response.sampler.compiled import inner
from bayesdecide.models.response.sampler.gram import (
    gradient,
    gram_row_times,
    information,
    refresh_residual_product,
    refresh_residual_products,
    set_coefficient,
)
from bayesdecide.models.response.sampler.state import Parameters, SufficientStatistics

# The collapsed update is the dearest of the three, so only effects get it, since decisions rest on
# them, and only this share of the time.
_COLLAPSED_PROBABILITY = 0.5
_NO_REFRESH = np.int64(0)  # as `n_live`, says that the residual products are already current


@inner
def _draw_gamma(rng: Generator, shape: float, rate: float) -> float:
    return rng.standard_gamma(shape) / rate


@inner
def _draw_coefficient(
    rng: Generator,
    stats: SufficientStatistics,
    function: int,
    column: int,
    old: float,
    prior_sd: float,
) -> float:
    """Draw one coefficient given all the others."""
    likelihood_precision = information(stats, function, column)
    variance = 1 / (likelihood_precision + 1 / prior_sd**2)
    mean = variance * (gradient(stats, function, column) + likelihood_precision * old)
    return mean + np.sqrt(variance) * rng.standard_normal()


@inner
def _draw_centred_scale(
    rng: Generator, scale: float, prior_scale: float, df: float, count: int, squares: float
) -> float:
    """Update a half-t scale given the sum of squares of `count` normal values that it scales."""
    auxiliary = _draw_gamma(rng, (df + 1) / 2, df / scale**2 + 1 / prior_scale**2)
    precision = _draw_gamma(rng, (df + count) / 2, df * auxiliary + squares / 2)
    return 1 / np.sqrt(precision)


@inner
def _draw_relative_precision(rng: Generator, scale: float, prior_scale: float, df: float) -> float:
    """Draw the precision under which a half-t scale is half-normal, times the scale squared."""
    squared = (scale / prior_scale) ** 2
    return squared * _draw_gamma(rng, (df + 1) / 2, (df + squared) / 2)


@inner
def _rescale(
    rng: Generator,
    stats: SufficientStatistics,
    coefficient: np.ndarray,
    functions: tuple[int, int],
    columns: tuple[int, int],
    prior_precision: float,
    n_live: int,
) -> float:
    """Make the non-centred update: multiply a rectangle of coefficients by one random ratio.

    The ratio's absolute value is returned, and the caller must multiply the scales by it. Unless
    `n_live` is `_NO_REFRESH` the residual products are refreshed on the way, which reads the Gram
    matrix only once.
    """
    first, last = columns
    actions = range(stats.action_range[functions[0], 0], stats.action_range[functions[1] - 1, 1])
    direction = stats.scratch[0]  # what these coefficients add to each action's
    gram_direction = stats.scratch[1]

    # The log-likelihood is quadratic in the ratio. Find its derivatives where the ratio is one.
    ratio_information = 0.0
    ratio_gradient = 0.0
    for action in actions:
        for column in range(first, last):
            direction[action, column] = 0
        for function in range(functions[0], functions[1]):
            code = stats.codes[action, function]
            if code != 0:
                for column in range(first, last):
                    direction[action, column] += code * coefficient[function, column]
        for column in range(first, last):
            if n_live != _NO_REFRESH:
                refresh_residual_product(stats, action, column, n_live)
            gram_direction[action, column] = gram_row_times(
                stats, action, column, direction[action], first=first, last=last
            )
            weight = stats.precision[action] * direction[action, column]
            ratio_information += weight * gram_direction[action, column]
            ratio_gradient += weight * stats.residual_products[action, column]

    variance = 1 / (max(ratio_information, 0.0) + prior_precision)
    mean = variance * (ratio_gradient + ratio_information)
    ratio = mean + np.sqrt(variance) * rng.standard_normal()

    for function in range(functions[0], functions[1]):
        for column in range(first, last):
            coefficient[function, column] *= ratio
    for action in actions:
        for column in range(first, last):
            stats.action_coefficient[action, column] += (ratio - 1) * direction[action, column]
            stats.residual_products[action, column] -= (ratio - 1) * gram_direction[action, column]
    return abs(ratio)


@inner
def update_block(
    rng: Generator,
    layout: Layout,
    stats: SufficientStatistics,
    state: Parameters,
    block: int,
    backward: bool,
    n_live: int,
) -> None:
    """In each function, update a block's coefficients and then its scale; or do it all in reverse."""
    first = layout.starts[block]
    last = layout.starts[block + 1]
    coefficient = state.coefficient
    # A function has a step for each coefficient, and then three for the scale.
    centred_step = last - first
    collapsed_step = centred_step + 1
    steps_per_function = centred_step + 3
    n_steps = len(layout.shape) * steps_per_function

    refresh_residual_products(stats, first, last, n_live)
    for count in range(n_steps):
        position = n_steps - 1 - count if backward else count
        function, step = divmod(position, steps_per_function)
        if layout.shape[function, first] == 0:  # the prior removes the block
            continue
        scale = state.scale[function, block]
        pool = layout.pool[function, block]
        if step < centred_step:
            column = first + step
            old = coefficient[function, column]
            prior_sd = scale * layout.shape[function, column]
            new = _draw_coefficient(rng, stats, function, column, old=old, prior_sd=prior_sd)
            set_coefficient(stats, coefficient, function, column, new=new, first=first, last=last)
        elif pool < 0:  # the scale is fixed
            continue
        elif step == centred_step:
            squares = 0.0
            for column in range(first, last):
                squares += (coefficient[function, column] / layout.shape[function, column]) ** 2
            state.scale[function, block] = _draw_centred_scale(
                rng, scale, state.pool_scale[pool], df=BLOCK_DF, count=last - first, squares=squares
            )
        elif step == collapsed_step:
            is_effect = function > 0
            if is_effect and rng.random() < _COLLAPSED_PROBABILITY:
                collapsed_update(rng, layout, stats, state, function=function, block=block)
        else:
            prior_precision = _draw_relative_precision(rng, scale, state.pool_scale[pool], BLOCK_DF)
            state.scale[function, block] *= _rescale(
                rng,
                stats,
                coefficient,
                functions=(function, function + 1),
                columns=(first, last),
                prior_precision=prior_precision,
                n_live=_NO_REFRESH,
            )


@inner
def update_pool(
    rng: Generator,
    layout: Layout,
    stats: SufficientStatistics,
    state: Parameters,
    pool: int,
    n_live: int,
) -> None:
    """Give a pool's scale the non-centred update or the centred one, as a coin decides."""
    bounds = layout.pool_bounds[pool]
    block_scales = state.scale[bounds[0] : bounds[1], bounds[2] : bounds[3]]
    if block_scales.size == 0:
        return
    n_functions, n_blocks = block_scales.shape
    scale = state.pool_scale[pool]
    prior_scale = layout.pool_size[pool]
    if rng.random() < 0.5:
        prior_precision = _draw_relative_precision(rng, scale, prior_scale, POOL_DF)
        ratio = _rescale(
            rng,
            stats,
            state.coefficient,
            functions=(bounds[0], bounds[1]),
            columns=(layout.starts[bounds[2]], layout.starts[bounds[3]]),
            prior_precision=prior_precision,
            n_live=n_live,
        )
        state.pool_scale[pool] *= ratio
        for function in range(n_functions):
            for block in range(n_blocks):
                block_scales[function, block] *= ratio
    else:
        # Given their mixing precisions, the blocks' scales are half-normal values that the pool scales.
        squares = 0.0
        for function in range(n_functions):
            for block in range(n_blocks):
                block_scale = block_scales[function, block]
                squares += _draw_relative_precision(rng, block_scale, scale, BLOCK_DF)
        state.pool_scale[pool] = _draw_centred_scale(
            rng, scale, prior_scale, df=POOL_DF, count=block_scales.size, squares=squares * scale**2
        )


@inner
def update_term_scales(rng: Generator, layout: Layout, state: Parameters) -> None:
    """Draw the standard deviation of each function's product terms, given their coefficients."""
    if layout.term_df == np.inf:  # the prior fixes them
        return
    basis_width = layout.starts[-1]
    for function in range(len(state.term_scale)):
        df = layout.term_df
        squares = layout.term_df * layout.term_size[function] ** 2
        for slot in range(len(state.owner)):
            if state.owner[slot] == function:
                df += 1
                squares += state.coefficient[function, basis_width + slot] ** 2
        state.term_scale[function] = _draw_gamma(rng, df / 2, squares / 2) ** -0.5
