"""The mean of any function of a continuous outcome, for every draw and unit.

The outcome is written as a function of a standard normal score, and the score is integrated by
the trapezoid rule. That rule is exact to many digits for smooth functions. For kinks and jumps,
each draw shifts the nodes by a different fraction of a step, so the errors cancel over draws.
All units and actions share the shifts, so no noise separates one action from another.
"""

from collections.abc import Callable

import numpy as np

from bayesdecide.core.errors import InputError

_REACH = 7  # scores beyond this have a probability near 1e-12
_HALVINGS = 4
_GOLDEN = (np.sqrt(5) - 1) / 2


def integrate(at_score: Callable[[np.ndarray], np.ndarray], draws: int, family: str) -> np.ndarray:
    """Integrate a (draw, unit) function of a (draw, 1) score against the standard normal."""
    shift = (0.5 + _GOLDEN * np.arange(draws)[:, None]) % 1

    def weighted(offset: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        scores = np.arange(-_REACH, _REACH)[:, None, None] + (shift + offset) % 1
        weights = np.exp(-(scores**2) / 2)
        weights /= weights.sum(axis=0)
        parts = (weight * at_score(score) for score, weight in zip(scores, weights, strict=True))
        total = next(parts)
        edge, size = np.abs(total), np.abs(total)
        for part in parts:
            total += part
            size += np.abs(part)
        return total, edge + np.abs(part), size

    mean, edge, size = weighted(0.0)
    # One draw in the tail is enough to doubt, but it must matter beside the other draws.
    if not np.isfinite(mean).all() or (edge.sum(axis=0) > 0.02 * size.sum(axis=0)).any():
        raise InputError(
            f"The expected loss does not exist under the {family} family, or it rests on outcomes "
            "seven standard deviations out. Bound the loss, or fit a family with lighter tails."
        )
    unsettled = np.ones(mean.shape[1], dtype=bool)
    for level in range(_HALVINGS if draws > 1 else _HALVINGS + 2):
        offsets = (np.arange(2**level) + 0.5) / 2**level
        change = (sum(weighted(offset)[0] for offset in offsets) / len(offsets) - mean) / 2
        # Each unit stops on its own account, so its result does not depend on the others.
        mean += change * unsettled
        tolerance = 0.05 * mean.std(axis=0) + 1e-7 * size.mean(axis=0)
        unsettled &= np.sqrt((change**2).mean(axis=0)) > tolerance
        if not unsettled.any():
            break
    return mean
