"""One response function of features and action, and the numbers that define its prior.

The response of a unit with features x to action a is

    f_0(x) + sum over k >= 1 of codes[a, k] * f_k(x),

where f_0 is the baseline, which all actions share, and the others are effects. Each is a weighted
sum of the basis plus a few product terms. A basis coefficient is normal with standard deviation
``shape * scale``. Its block's scale is half-Cauchy around the scale of a *pool* of blocks (all the
baseline's slopes, say), and that is half-t around the size in the user's prior. This is the
horseshoe (Carvalho, Polson and Scott 2010): most features are shrunk to nothing, and a few are
left alone.

The fast sampler and the PyMC model both read their priors from here, and from nowhere else.
"""

from itertools import product
from typing import NamedTuple

import numpy as np

from bayesdecide.models.priors import FunctionPrior, Priors
from bayesdecide.models.response.basis import KINDS, Basis, Block
from bayesdecide.models.response.coding import Coding

# Slots for product terms; each takes a row and a column of the sampler's Gram matrix.
MAX_TERMS = 48
# Degrees of freedom. With fewer, a scale strays further from the one above it.
BLOCK_DF = 1.0  # the horseshoe's half-Cauchy
POOL_DF = 3.0
TERM_DF = 8.0
POOLS = tuple(product(("baseline", "effect"), KINDS))
_LEAST_TERM_SIZE = 1e-12  # stands for zero, which could not be divided by


class Layout(NamedTuple):
    """The prior as arrays.

    Attributes
    ----------
    codes : (action, function)
    starts : (block + 1,)
        Where each block's coefficients start.
    shape : (function, coefficient)
        Zero for a coefficient that the prior removes.
    pool : (function, block)
        The index in `POOLS`, or -1 where the scale is fixed at one.
    pool_bounds : (pool, 4)
        The range of functions and the range of blocks that each pool fills.
    pool_size : (pool,)
    term_probability : (function,)
        The probability that each of the `MAX_TERMS` slots holds a term of this function.
    term_size, term_df
        A function's terms have normal coefficients, whose variance is scaled inverse chi-squared.
    """

    codes: np.ndarray
    starts: np.ndarray
    shape: np.ndarray
    pool: np.ndarray
    pool_bounds: np.ndarray
    pool_size: np.ndarray
    term_probability: np.ndarray
    term_size: np.ndarray
    term_df: float


def lay_out(priors: Priors, basis: Basis, coding: Coding) -> Layout:
    """Turn a user's priors into arrays."""
    roles = ["baseline"] + ["effect"] * (coding.codes.shape[1] - 1)
    shape, pool = _shapes_and_pools(priors, basis, coding, roles)
    pool_size = np.array([getattr(getattr(priors, role), kind) for role, kind in POOLS], float)
    term_size = np.array([getattr(priors, role).interaction_size for role in roles], float)
    has_features = any(block.kind == "linear" for block in basis.blocks)
    term_rate = np.where((term_size > 0) & has_features, _term_rates(priors, coding), 0.0)
    return Layout(
        codes=coding.codes,
        starts=basis.starts,
        shape=shape,
        pool=pool,
        pool_bounds=_pool_bounds(pool),
        pool_size=pool_size,
        term_probability=term_rate / MAX_TERMS,
        term_size=np.maximum(term_size, _LEAST_TERM_SIZE),
        term_df=TERM_DF if priors.learn_scales else np.inf,
    )


def used_pools(layout: Layout) -> np.ndarray:
    """Mark those of `POOLS` that hold any block."""
    return np.isin(np.arange(len(POOLS)), layout.pool)


def _shapes_and_pools(
    priors: Priors, basis: Basis, coding: Coding, roles: list[str]
) -> tuple[np.ndarray, np.ndarray]:
    """Return a layout's `shape` and `pool`. A block's size goes into its pool, or else its shape."""
    shape = np.zeros((len(roles), basis.starts[-1]))
    pool = np.full((len(roles), len(basis.blocks)), -1)
    for (function, role), (index, block) in product(enumerate(roles), enumerate(basis.blocks)):
        prior = getattr(priors, role)
        size = getattr(prior, block.kind)
        columns = slice(basis.starts[index], basis.starts[index + 1])
        if block.name == "adjustment":
            if _adjusts(function, block, basis, prior):
                shape[function, columns] = size
            continue
        if block.kind != "level" and function > coding.varying:
            continue
        has_learned_scale = block.kind != "level" or (function > 0 and coding.pools_levels)
        if priors.learn_scales and has_learned_scale and size > 0:
            pool[function, index] = POOLS.index((role, block.kind))
            shape[function, columns] = _relative_sizes(block, prior)
        else:
            shape[function, columns] = size * _relative_sizes(block, prior)
    return shape, pool


def _relative_sizes(block: Block, prior: FunctionPrior) -> np.ndarray:
    """Return the sizes of a block's coefficients, which among curves fall with their frequency."""
    if block.kind != "curve":
        return np.ones(block.size)
    sizes = np.arange(1.0, block.size + 1) ** -prior.smoothness
    return sizes / np.linalg.norm(sizes)


def _pool_bounds(pool: np.ndarray) -> np.ndarray:
    bounds = np.zeros((len(POOLS), 4), np.int64)
    for index in np.unique(pool[pool >= 0]):
        functions, blocks = np.nonzero(pool == index)
        bounds[index] = functions.min(), functions.max() + 1, blocks.min(), blocks.max() + 1
    return bounds


def _term_rates(priors: Priors, coding: Coding) -> np.ndarray:
    """Return each function's rate of product terms.

    A few effects divide the prior's rate between them. Many get more in all, up to four times as much.
    """
    rates = np.zeros(coding.codes.shape[1])
    rates[0] = priors.baseline.interactions
    divisor = min(coding.varying, 2 + coding.varying / 4)
    rates[1 : coding.varying + 1] = priors.effect.interactions / divisor
    return rates


def _adjusts(function: int, block: Block, basis: Basis, prior: FunctionPrior) -> bool:
    """Tell whether an adjustment enters a function. An effect that may not vary takes none."""
    return (block.feature, function) in basis.adjustments and (function == 0 or prior.linear > 0)
