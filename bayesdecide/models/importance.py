"""Pareto-smoothed importance weights, and whether they can be trusted."""

from typing import NamedTuple

import numpy as np
import xarray as xr
from scipy import special

HIGH_K = 0.7
_LEAST_DRAWS = 100


class Weights(NamedTuple):
    """Weights that sum to one, and the Pareto shape of their tail."""

    values: np.ndarray
    k: float

    @property
    def effective(self) -> float:
        """How many equally weighted draws they are worth."""
        return float(1 / (self.values @ self.values))

    @property
    def reliable(self) -> bool:
        """Whether the tail is light, and the weight is spread. Bounded weights can fail the second."""
        return self.k < HIGH_K and self.effective >= min(_LEAST_DRAWS, len(self.values) / 2)


def smoothed(log_ratio: np.ndarray) -> Weights:
    """Return weights in proportion to the exponential of each draw's log ratio."""
    import arviz_stats  # noqa: F401 (it adds the azstats accessor)

    if not np.isfinite(log_ratio).all():
        return Weights(np.full(len(log_ratio), 1 / len(log_ratio)), np.inf)
    tail = np.sort(log_ratio)[-int(3 * np.sqrt(len(log_ratio))) - 1 :]
    if len(np.unique(tail.round(8))) < len(tail) / 2:
        # A few repeated values have no shape to fit, so only the effective number judges them.
        return Weights(special.softmax(log_ratio), 0.0)
    # psislw negates its input, because it was written to leave a row out.
    with np.errstate(all="ignore"):
        log_weights, k = xr.DataArray(-log_ratio, dims="draw").azstats.psislw(dim="draw")
    return Weights(special.softmax(log_weights.to_numpy()), float(k))


def resampled(weights: np.ndarray, chains: int, draws: int) -> np.ndarray:
    """Return (chain, draw) positions, spread evenly over the weights and so still in order."""
    points = (np.arange(chains * draws) + 0.5) / (chains * draws)
    return np.searchsorted(weights.cumsum(), points).clip(max=len(weights) - 1).reshape(chains, -1)
