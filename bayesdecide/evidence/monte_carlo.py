"""The Monte Carlo error of a mean over draws, by batch means (Geyer 1992).

Successive draws are correlated, but the means of long batches of them are nearly independent.
"""

import numpy as np

N_BATCHES = 32  # more would be too short to be independent, and fewer would give a noisy error


def batch_means(values: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the weighted means of (draw, unit) values, and each batch's part in their error.

    The root of the parts' sum of squares is the standard error.
    """
    mean = weights @ values
    in_batch = batch_membership(len(weights), N_BATCHES)
    return mean, (in_batch * weights) @ (values - mean)


def batch_membership(n_draws: int, n_batches: int) -> np.ndarray:
    """Return the (batch, draw) table of which draws form each batch."""
    n_batches = min(n_batches, n_draws)
    return np.arange(n_draws) * n_batches // n_draws == np.arange(n_batches)[:, None]
