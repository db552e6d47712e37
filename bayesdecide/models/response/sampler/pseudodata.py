"""The two passes over the rows that the auxiliary gradient sampler adds to a sweep.

Its module has the mathematics: `response` is f there, `gradient` g, `weight` w and `step_precision` k.
"""

import numpy as np
from numpy.random import Generator

from bayesdecide.models.response.sampler.compiled import kernel


@kernel
def draw_pseudodata(
    rng: Generator,
    response: np.ndarray,
    gradient: np.ndarray,
    weight: np.ndarray,
    step_precision: float,
    out: np.ndarray,
) -> None:
    """Draw each row's pseudo-data around a damped Newton step from its response."""
    for i in range(len(out)):
        out[i] = rng.standard_normal()
    for i in range(len(out)):
        variance = 1 / ((1 + step_precision) * weight[i])
        noise = out[i] * np.sqrt(variance * step_precision / (1 + step_precision))
        out[i] = response[i] + gradient[i] * variance + noise


@kernel
def log_density_ratio(
    pseudodata: np.ndarray,
    response: np.ndarray,
    gradient: np.ndarray,
    weight: np.ndarray,
    step_precision: float,
) -> float:
    """Return the log ratio of the pseudo-data's true density to the one that the sweep assumes."""
    precision_ratio = (1 + step_precision) / step_precision
    total = 0.0
    for i in range(len(pseudodata)):
        assumed_precision = (1 + step_precision) * weight[i]
        assumed_error = pseudodata[i] - response[i]
        true_error = assumed_error - gradient[i] / assumed_precision
        total += assumed_precision * (assumed_error**2 - precision_ratio * true_error**2)
    return total / 2
