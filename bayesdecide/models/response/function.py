"""One response function of features and action, and the numbers that define its prior.

The response of a unit with features x to action a is

    f_0(x) + sum over k >= 1 of codes[a, k] * f_k(x),

where f_0 is the baseline, which all actions share, and the others are effects. Each is a weighted
sum of the basis plus a few product terms. A basis coefficient is normal with standard deviation
``shape * scale``. Its block's scale is half-Cauchy around the scale of a *pool* of blocks (all the
baseline's slopes, say), and that is half-t around the size in the user's prior. This is the
horseshoe: most features are shrunk to nothing, and a few are left alone.

The fast sampler and the PyMC model both read their priors from here, and from nowhere else.
"""

from itertools import product
from typing import NamedTuple

import numpy as np

from bayesdecide.models.priors import FunctionPrior, Priors
from bayesdecide.models.response.basis import KINDS, Basis, Block
from bayesdecide.models.response.coding import Coding

MAX_TERMS = 48
BLOCK_DF, POOL_DF, TERM_DF = 1.0, 3.0, 8.0
POOLS = tuple(product(("baseline", "effect"), KINDS))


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
    term_chance : (function,)
        The chance that each of the `MAX_TERMS` slots holds a term of this function.
    term_size, term_df
        A function's terms have normal coefficients, whose variance is scaled inverse chi-squared.
    """

    codes: np.ndarray
    starts: np.ndarray
    shape: np.ndarray
    pool: np.ndarray
    pool_bounds: np.ndarray
    pool_size: np.ndarray
    term_chance: np.ndarray
    term_size: np.ndarray
    term_df: float


def lay_out(priors: Priors, basis: Basis, coding: Coding) -> Layout:
    """Turn a user's priors into arrays."""
    roles = ["baseline"] + ["effect"] * (coding.codes.shape[1] - 1)
    shape = np.zeros((len(roles), basis.starts[-1]))
    pool = np.full((len(roles), len(basis.blocks)), -1)
    for (function, role), (index, block) in product(enumerate(roles), enumerate(basis.blocks)):
        prior = getattr(priors, role)
        size, profile = getattr(prior, block.kind), np.ones(block.size)
        if block.kind == "curve":
            profile = np.arange(1.0, block.size + 1) ** -prior.smoothness
            profile /= np.linalg.norm(profile)
        if block.name == "adjustment":
            shape[function, basis.starts[index]] = size * _adjusts(function, block, basis, prior)
            continue
        if function and block.kind != "level":
            size *= function <= coding.varying
        learned = block.kind != "level" or (function > 0 and coding.pools_levels)
        if priors.learn_scales and learned and size > 0:
            pool[function, index], size = POOLS.index((role, block.kind)), 1.0
        shape[function, basis.starts[index] : basis.starts[index + 1]] = size * profile
    bounds = np.zeros((len(POOLS), 4), np.int64)
    for index in np.unique(pool[pool >= 0]):
        functions, blocks = np.nonzero(pool == index)
        bounds[index] = functions.min(), functions.max() + 1, blocks.min(), blocks.max() + 1
    term_size = np.array([getattr(priors, role).interaction_size for role in roles], dtype=float)
    expected = np.zeros(len(roles))
    expected[0] = priors.baseline.interactions
    expected[1 : coding.varying + 1] = priors.effect.interactions / min(
        coding.varying, 2 + coding.varying / 4
    )
    expected *= (term_size > 0) & any(block.kind == "linear" for block in basis.blocks)
    return Layout(
        coding.codes,
        basis.starts,
        shape,
        pool,
        bounds,
        np.array([getattr(getattr(priors, role), kind) for role, kind in POOLS], dtype=float),
        expected / MAX_TERMS,
        np.maximum(term_size, 1e-12),
        TERM_DF if priors.learn_scales else np.inf,
    )


def _adjusts(function: int, block: Block, basis: Basis, prior: FunctionPrior) -> bool:
    """Tell whether an adjustment enters a function. An effect that may not vary takes none."""
    return (block.feature, function) in basis.adjustments and (function == 0 or prior.linear > 0)
