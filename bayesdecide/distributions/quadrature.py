"""The mean of any function of a continuous outcome, for every draw and unit.

The outcome is written as a function of a standard normal score, and the score is integrated by
the trapezoid rule. That rule is exact to many digits for smooth functions. For kinks and jumps,
each draw shifts the nodes by a different fraction of a step, so the errors cancel over draws.
All units and actions share the shifts, so no noise separates one action from another. What
error is left in single draws is removed by regression, since the truth is smooth in the parameters.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from bayesdecide.distributions.surrogate import FEWEST_DRAWS, Exact
from bayesdecide.errors import InputError

Function = Callable[[np.ndarray], np.ndarray]

_REACH = 7  # scores beyond this have a probability near 1e-12
_HALVINGS = 5
_GOLDEN = (np.sqrt(5) - 1) / 2


def integrate(function: Function, quantile: Function, draws: int, family: str) -> Exact:
    """Return the (draw, unit) mean of a function of the outcome, and its error, from its quantiles."""
    shift = (0.5 + _GOLDEN * np.arange(draws)[:, None]) % 1

    def weighted(offset: float) -> Any:
        scores = np.arange(-_REACH, _REACH)[:, None, None] + (shift + offset) % 1
        weights = np.exp(-(scores**2) / 2)
        weights /= weights.sum(axis=0)
        if draws >= FEWEST_DRAWS:
            return [w * function(quantile(score)) for score, w in zip(scores, weights, strict=True)]
        # With few draws the calls cost more than the arithmetic, so one takes all the nodes.
        outcomes = np.concatenate(list(map(quantile, scores)))
        return weights * function(outcomes).reshape(len(scores), draws, -1)

    parts = weighted(0.0)
    mean, sizes = sum(parts[1:], parts[0]), np.array([np.abs(part).mean(axis=0) for part in parts])
    size = sizes.sum(axis=0)
    # A loss that is nil wherever the outcome is likely, such as a distant threshold, is just small.
    rests_on_the_ends = (sizes[0] + sizes[-1] > 0.02 * size) & sizes[3:-3].any(axis=0)
    if not np.isfinite(size).all() or rests_on_the_ends.any():
        raise InputError(
            f"The expected loss does not exist under the {family} family, or it rests on outcomes "
            "seven standard deviations out. Bound the loss, or fit a family with lighter tails."
        )
    result, unsettled = mean.copy(), np.ones(mean.shape[1], dtype=bool)
    errors = np.zeros(len(unsettled))
    # Fewer draws cancel less of a jump's error, so they get finer steps.
    for level in range(_HALVINGS + 2 * (draws < FEWEST_DRAWS)):
        offsets = (np.arange(2**level) + 0.5) / 2**level
        change = (sum(sum(weighted(offset)) for offset in offsets) / len(offsets) - mean) / 2
        mean = mean + change
        error = np.sqrt((change**2).mean(axis=0))
        # Each unit stops on its own account, so its result does not depend on the others.
        result[:, unsettled], errors[unsettled] = mean[:, unsettled], error[unsettled]
        unsettled &= error > 0.003 * mean.std(axis=0) + 1e-7 * size
        if level >= 2 and draws >= FEWEST_DRAWS and unsettled.any():
            smooth = _smoothed(mean, quantile)
            fits = unsettled & ((smooth - mean).std(axis=0) < 1.5 * error)
            result[:, fits] = smooth[:, fits]
            unsettled &= ~fits
        if not unsettled.any():
            break
    # A jump settles slowly, so its last change understates its error.
    return result, errors * (1 + unsettled)


def _smoothed(values: np.ndarray, quantile: Function) -> np.ndarray:
    """Regress each unit's values on its draws' centres and spreads, which determine the truth."""
    low, high = (quantile(np.full((len(values), 1), score)) for score in (-1.0, 1.0))
    centre, spread = (
        (
            (each - each.mean(axis=0))
            / (each.std(axis=0) + 1e-9 * np.abs(each).max(axis=0) + 1e-300)
        ).T
        for each in (high + low, high - low)
    )
    powers = [centre**power for power in range(5)]
    basis = np.stack([*powers, *(spread * power for power in powers[:3]), spread**2], axis=1)
    gram = basis @ basis.swapaxes(1, 2) + 1e-9 * np.eye(basis.shape[1])
    weights = np.linalg.solve(gram, basis @ values.T[..., None])
    return (weights.swapaxes(1, 2) @ basis)[:, 0].T


@lru_cache(maxsize=8)
def spread_scores(points: int, dimensions: int, draws: int) -> np.ndarray:
    """Return evenly spread (point, dimension, draw, 1) normal scores, for several variables at once.

    Draws take consecutive runs of a Sobol sequence, so each run is balanced and so is the whole.
    """
    from scipy import special, stats

    size = int(np.ceil(np.log2(points * draws)))
    uniform = stats.qmc.Sobol(dimensions, seed=0).random_base2(size)[: points * draws]
    scores = special.ndtri(np.clip(uniform, 1e-12, 1 - 1e-12)).reshape(draws, points, dimensions)
    return np.ascontiguousarray(scores.transpose(1, 2, 0))[..., None]
