"""The two passes over the rows that a tethered sweep adds. `tether.py` has the mathematics."""

import numpy as np
from numpy.random import Generator

from bayesdecide.models.response.sampler.compiled import kernel


@kernel
def draw_pseudodata(
    rng: Generator,
    response: np.ndarray,
    slope: np.ndarray,
    weight: np.ndarray,
    tension: float,
    out: np.ndarray,
) -> None:
    """Draw each row's pseudo-data around a Newton step from its response."""
    for i in range(len(out)):
        out[i] = rng.standard_normal()
    for i in range(len(out)):
        variance = 1 / ((1 + tension) * weight[i])
        noise = out[i] * np.sqrt(variance * tension / (1 + tension))
        out[i] = response[i] + slope[i] * variance + noise


@kernel
def mismatch(
    data: np.ndarray, response: np.ndarray, slope: np.ndarray, weight: np.ndarray, tension: float
) -> float:
    """Return the log ratio of the pseudo-data's true density to the one that the sweep assumes."""
    total, tightness = 0.0, (1 + tension) / tension
    for i in range(len(data)):
        precision, gap = (1 + tension) * weight[i], data[i] - response[i]
        total += precision * (gap**2 - tightness * (gap - slope[i] / precision) ** 2)
    return total / 2
