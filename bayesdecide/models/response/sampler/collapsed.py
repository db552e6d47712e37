"""A collapsed update of a block's scale: its coefficients are integrated out (Liu 1994).

A feature whose evidence is doubtful has two likely scales, one tiny and one large, and the small
steps of `blocks.py` seldom cross between them. This update proposes a scale and coefficients as if
the block's columns were orthogonal, which they nearly are. A Metropolis-Hastings test then corrects
for the cross terms that the proposal left out.
"""

import numpy as np
from numpy.random import Generator

from bayesdecide.models.response.function import BLOCK_DF, Layout
from bayesdecide.models.response.sampler.compiled import inner
from bayesdecide.models.response.sampler.gram import (
    cross_information,
    gradient,
    information,
    is_level,
    set_coefficient,
)
from bayesdecide.models.response.sampler.state import Parameters, SufficientStatistics

# The proposal is a random walk in the scale's logarithm. Its steps are wide, to reach the other mode,
# so many are refused and it takes several.
_WALK_STEPS = 4
_WALK_SD = 3.0
_NEAR_OVERFLOW = 1e100


@inner
def _log_marginal(
    scale: float,
    pool_scale: float,
    shape: np.ndarray,
    diagonal: np.ndarray,
    gradient_at_zero: np.ndarray,
) -> float:
    """Return the log posterior of a scale's logarithm, if the block's columns were orthogonal.

    `diagonal` is that of the block's information matrix.
    """
    total = 0.0
    # Logarithms are slow, so the prior and the determinant wait in a product.
    product = (1 + (scale / pool_scale) ** 2 / BLOCK_DF) ** (BLOCK_DF + 1) / scale**2
    for i in range(len(diagonal)):
        prior_variance = (scale * shape[i]) ** 2
        precision_ratio = 1 + prior_variance * diagonal[i]  # the posterior's over the prior's
        total += prior_variance * gradient_at_zero[i] ** 2 / precision_ratio
        product *= precision_ratio
        if product > _NEAR_OVERFLOW:
            total -= np.log(product)
            product = 1.0
    return (total - np.log(product)) / 2


@inner
def _cross_terms(
    stats: SufficientStatistics, function: int, first: int, i: int, values: np.ndarray
) -> float:
    """Return row i of a block's information matrix, without its diagonal, times some coefficients."""
    if is_level(stats, first):  # a category's levels are exactly orthogonal
        return 0.0
    total = 0.0
    for j in range(len(values)):
        if j != i:
            total += values[j] * cross_information(
                stats, function, first + i, other_function=function, other_column=first + j
            )
    return total


@inner
def collapsed_update(
    rng: Generator,
    layout: Layout,
    stats: SufficientStatistics,
    state: Parameters,
    function: int,
    block: int,
) -> None:
    """Update a block's scale and coefficients together, and keep its residual products current."""
    first = layout.starts[block]
    last = layout.starts[block + 1]
    old = state.coefficient[function, first:last]
    shape = layout.shape[function, first:last]
    pool_scale = state.pool_scale[layout.pool[function, block]]

    # Approximate the block's log-likelihood by a quadratic with no cross terms.
    diagonal = stats.scratch[0, 0, first:last]
    gradient_at_zero = stats.scratch[1, 0, first:last]
    log_ratio = 0.0
    for i in range(len(old)):
        diagonal[i] = information(stats, function, first + i)
        cross = _cross_terms(stats, function, first, i=i, values=old)
        gradient_at_zero[i] = gradient(stats, function, first + i) + diagonal[i] * old[i] + cross
        log_ratio += old[i] * cross / 2

    # Propose a scale by a few Metropolis steps under that approximation.
    scale = state.scale[function, block]
    log_density = _log_marginal(scale, pool_scale, shape, diagonal, gradient_at_zero)
    for _ in range(_WALK_STEPS):
        candidate = scale * np.exp(_WALK_SD * rng.standard_normal())
        candidate_density = _log_marginal(candidate, pool_scale, shape, diagonal, gradient_at_zero)
        if log_density - candidate_density < rng.standard_exponential():
            scale = candidate
            log_density = candidate_density
    if scale == state.scale[function, block]:
        return

    # Propose coefficients given the scale, and test the two together.
    new = gradient_at_zero  # each entry is overwritten once it has been read
    for i in range(len(new)):
        variance = 1 / (diagonal[i] + (scale * shape[i]) ** -2)
        new[i] = variance * gradient_at_zero[i] + np.sqrt(variance) * rng.standard_normal()
    for i in range(len(new)):
        log_ratio -= new[i] * _cross_terms(stats, function, first, i=i, values=new) / 2
    if -log_ratio < rng.standard_exponential():
        state.scale[function, block] = scale
        for i in range(len(new)):
            set_coefficient(
                stats, state.coefficient, function, first + i, new=new[i], first=first, last=last
            )
