"""Letting a block's scale leap, with its coefficients integrated out.

A feature whose evidence is doubtful has two likely scales, one tiny and one large, and the small
steps of `smooth.py` seldom cross between them. A leap first treats the block's columns as
uncorrelated, which they nearly are, and is then accepted or refused for what that left out.
"""

import numpy as np
from numpy.random import Generator

from bayesdecide.models.response.function import BLOCK_DF, Layout
from bayesdecide.models.response.sampler.compiled import inner
from bayesdecide.models.response.sampler.gram import information, pull, set_coefficient
from bayesdecide.models.response.sampler.state import Moments, Parameters

_TRIES, _REACH = 4, 3.0  # steps in the scale's logarithm, and their standard deviation


@inner
def _log_density(
    scale: float, size: float, shape: np.ndarray, known: np.ndarray, slope: np.ndarray
) -> float:
    """Return the log density of a scale's logarithm, if the block's columns were uncorrelated."""
    total, product = 0.0, (1 + (scale / size) ** 2 / BLOCK_DF) ** (BLOCK_DF + 1) / scale**2
    for i in range(len(known)):
        variance = (scale * shape[i]) ** 2
        signal = 1 + variance * known[i]
        total, product = total + variance * slope[i] ** 2 / signal, product * signal
        if product > 1e100:  # logarithms are slow, so they wait until an overflow nears
            total, product = total - np.log(product), 1.0
    return (total - np.log(product)) / 2


@inner
def _from_others(moments: Moments, function: int, first: int, i: int, values: np.ndarray) -> float:
    """Return what the block's other coefficients take from the slope in its i-th."""
    total = 0.0
    for j in range(0 if moments.siblings[first, 1] else len(values)):
        if j != i:
            total += values[j] * information(moments, function, first + i, function, first + j)
    return total


@inner
def leap(
    rng: Generator, layout: Layout, moments: Moments, now: Parameters, function: int, block: int
) -> None:
    """Update a block's scale and coefficients together, and keep its scores fresh."""
    first, last = layout.starts[block], layout.starts[block + 1]
    old, shape = now.coefficient[function, first:last], layout.shape[function, first:last]
    known, slope = moments.work[0, 0, first:last], moments.work[1, 0, first:last]
    size, scale = now.pool_scale[layout.pool[function, block]], now.scale[function, block]
    log_ratio = 0.0
    for i in range(len(old)):
        known[i] = information(moments, function, first + i, function, first + i)
        others = _from_others(moments, function, first, i, old)
        slope[i] = pull(moments, function, first + i) + known[i] * old[i] + others
        log_ratio += old[i] * others / 2
    density = _log_density(scale, size, shape, known, slope)
    for _ in range(_TRIES):
        tried = scale * np.exp(_REACH * rng.standard_normal())
        its = _log_density(tried, size, shape, known, slope)
        if density - its < rng.standard_exponential():
            scale, density = tried, its
    if scale == now.scale[function, block]:
        return
    new = slope
    for i in range(len(new)):
        variance = 1 / (known[i] + (scale * shape[i]) ** -2)
        new[i] = variance * slope[i] + np.sqrt(variance) * rng.standard_normal()
    for i in range(len(new)):
        log_ratio -= new[i] * _from_others(moments, function, first, i, new) / 2
    if -log_ratio < rng.standard_exponential():
        now.scale[function, block] = scale
        for i in range(len(new)):
            set_coefficient(moments, now.coefficient, function, first + i, new[i], first, last)
