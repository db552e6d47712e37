"""One response function of features and action, and the numbers that define its prior.

The response of a unit with features x to action a is

    f_0(x) + sum over k >= 1 of codes[a, k] * f_k(x),

where f_0 is the baseline and the others are effects. Each is a weighted sum of the basis plus a
few product terms. A basis coefficient is normal with standard deviation ``shape * scale``; its
block's scale is half-Cauchy around a scale shared by a *pool* of blocks (all the baseline's slopes,
say), which is half-t around the size in the user's prior.

The fast sampler and the PyMC model both read their priors from `Layout`, and nowhere else.
"""

from typing import NamedTuple

import numpy as np

from bayesdecide.models.basis import CONSTANT, CURVE, LINEAR, Basis
from bayesdecide.models.priors import Priors

MAX_TERMS = 48
POOLS = ("baseline curve", "baseline linear", "effect curve", "effect linear")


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
    pool_size : (pool,)
    term_chance, term_size : (function,)
        The chance that each of the `MAX_TERMS` slots holds a term of this function, and the
        standard deviation of its coefficient.
    """

    codes: np.ndarray
    starts: np.ndarray
    shape: np.ndarray
    pool: np.ndarray
    pool_size: np.ndarray
    term_chance: np.ndarray
    term_size: np.ndarray


def lay_out(priors: Priors, basis: Basis, counts: np.ndarray) -> Layout:
    """Turn a user's priors into arrays, for a basis and the rows under each action."""
    codes = _codes(counts / counts.sum())
    effects = codes.shape[1] - 1
    functions = [priors.baseline] + [priors.effect] * effects
    shape = np.zeros((len(functions), basis.starts[-1]))
    pool = np.full((len(functions), len(basis.blocks)), -1)
    for function, prior in enumerate(functions):
        sizes = {CONSTANT: prior.level, CURVE: prior.curve, LINEAR: prior.linear}
        for index, (block, start) in enumerate(zip(basis.blocks, basis.starts, strict=False)):
            profile = np.ones(block.size)
            if block.kind == CURVE:
                profile = np.arange(1.0, block.size + 1) ** -prior.smoothness
                profile /= np.linalg.norm(profile)
            if priors.learn_scales and block.kind != CONSTANT and sizes[block.kind] > 0:
                pool[function, index] = 2 * (function > 0) + (block.kind == LINEAR)
            else:
                profile *= sizes[block.kind]
            shape[function, start : start + block.size] = profile
    pool_size = [size for p in (priors.baseline, priors.effect) for size in (p.curve, p.linear)]
    term_size = np.array([prior.interaction_size for prior in functions], dtype=float)
    expected = np.array([priors.baseline.interactions] + [priors.effect.interactions] * effects)
    expected = expected / np.where(np.arange(len(functions)) > 0, max(1, effects / 3), 1)
    possible = (term_size > 0) & (len(basis.blocks) > 1)
    return Layout(
        codes, basis.starts, shape, pool, np.array(pool_size, dtype=float),
        expected * possible / MAX_TERMS, term_size,
    )  # fmt: skip


def _codes(shares: np.ndarray) -> np.ndarray:
    """Code the actions so that no label is special and any two differ by one effect's prior.

    Centring on the logged shares makes the baseline and the effects uncorrelated in a trial.
    """
    centred = np.eye(len(shares)) - shares
    effects = centred[:, 1:] if len(shares) == 2 else centred / np.sqrt(2)
    return np.column_stack([np.ones(len(shares)), effects])
