"""Pareto-smoothed importance sampling (Vehtari et al. 2024), and whether it can be trusted."""

from typing import NamedTuple

import numpy as np
import xarray as xr
from scipy import special

HIGH_K = 0.7  # the Pareto shape above which that paper calls the weights unreliable
_LEAST_EFFECTIVE_DRAWS = 100  # with fewer, a mean's error is over a tenth of the posterior's spread
_NEARLY_EQUAL = 0.9  # weights that are worth this share of their draws need no smoothing


class Weights(NamedTuple):
    """Weights that sum to one, and the Pareto shape of their tail, which is NaN if they have none."""

    values: np.ndarray
    k: float

    @property
    def effective(self) -> float:
        """How many equally weighted draws they are worth."""
        return float(1 / (self.values @ self.values))

    @property
    def reliable(self) -> bool:
        """Whether the tail is light, and the weight is spread. Bounded weights can fail the second."""
        has_heavy_tail = self.k >= HIGH_K
        is_spread = self.effective >= min(_LEAST_EFFECTIVE_DRAWS, len(self.values) / 2)
        return is_spread and not has_heavy_tail


def tail_length(n_draws: int) -> int:
    """Return about how many of the largest weights the Pareto distribution is fitted to."""
    return int(3 * np.sqrt(n_draws))


def smoothed(log_ratio: np.ndarray) -> Weights:
    """Return weights in proportion to the exponential of each draw's log ratio."""
    n_draws = len(log_ratio)
    if not np.isfinite(log_ratio).all():
        return Weights(np.full(n_draws, 1 / n_draws), k=np.inf)
    raw = Weights(special.softmax(log_ratio), k=np.nan)
    # The shape ignores the tail's size, so it is noise for weights that hardly differ or that repeat.
    tail = np.sort(log_ratio)[-tail_length(n_draws) - 1 :]
    tail_repeats = len(np.unique(tail.round(8))) < len(tail) / 2
    if raw.effective > _NEARLY_EQUAL * n_draws or tail_repeats:
        return raw
    import arviz_stats  # noqa: F401 (it adds the azstats accessor)

    # psislw negates its input, because it was written to leave a row out.
    with np.errstate(all="ignore"):
        log_weights, k = xr.DataArray(-log_ratio, dims="draw").azstats.psislw(dim="draw")
    return Weights(
        special.softmax(log_weights.to_numpy()),
        k=float(np.nan_to_num(k, nan=np.inf, posinf=np.inf)),
    )


def resampled(weights: np.ndarray, chains: int, draws: int) -> np.ndarray:
    """Return (chain, draw) positions by systematic resampling, which keeps the draws in order."""
    points = (np.arange(chains * draws) + 0.5) / (chains * draws)
    positions = np.searchsorted(weights.cumsum(), points).clip(max=len(weights) - 1)
    return positions.reshape(chains, -1)
