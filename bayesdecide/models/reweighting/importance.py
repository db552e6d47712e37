"""Pareto-smoothed importance weights, and whether they can be trusted."""

from typing import NamedTuple

import numpy as np
import xarray as xr
from scipy import special

HIGH_K = 0.7
_LEAST_DRAWS, _EVEN = 100, 0.9


class Weights(NamedTuple):
    """Weights that sum to one, and the Pareto shape of their tail if they have one."""

    values: np.ndarray
    k: float

    @property
    def effective(self) -> float:
        """How many equally weighted draws they are worth."""
        return float(1 / (self.values @ self.values))

    @property
    def reliable(self) -> bool:
        """Whether the tail is light, and the weight is spread. Bounded weights can fail the second."""
        return not self.k >= HIGH_K and self.effective >= min(_LEAST_DRAWS, len(self.values) / 2)


def smoothed(log_ratio: np.ndarray) -> Weights:
    """Return weights in proportion to the exponential of each draw's log ratio."""
    if not np.isfinite(log_ratio).all():
        return Weights(np.full(len(log_ratio), 1 / len(log_ratio)), np.inf)
    tail = np.sort(log_ratio)[-int(3 * np.sqrt(len(log_ratio))) - 1 :]
    raw = Weights(special.softmax(log_ratio), np.nan)
    # The shape ignores the tail's size, so it is noise for weights that hardly differ or that repeat.
    if raw.effective > _EVEN * len(log_ratio) or len(np.unique(tail.round(8))) < len(tail) / 2:
        return raw
    import arviz_stats  # noqa: F401 (it adds the azstats accessor)

    # psislw negates its input, because it was written to leave a row out.
    with np.errstate(all="ignore"):
        log_weights, k = xr.DataArray(-log_ratio, dims="draw").azstats.psislw(dim="draw")
    return Weights(
        special.softmax(log_weights.to_numpy()), float(np.nan_to_num(k, nan=np.inf, posinf=np.inf))
    )


def resampled(weights: np.ndarray, chains: int, draws: int) -> np.ndarray:
    """Return (chain, draw) positions, spread evenly over the weights and so still in order."""
    points = (np.arange(chains * draws) + 0.5) / (chains * draws)
    return np.searchsorted(weights.cumsum(), points).clip(max=len(weights) - 1).reshape(chains, -1)
