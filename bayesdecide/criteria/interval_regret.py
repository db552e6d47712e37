"""The worst regret within bounds on the losses, and the choices that minimise it (Manski 2007)."""

from collections.abc import Callable

import numpy as np

from bayesdecide.evidence.objectives import WorstCase


class IntervalRegret(WorstCase):
    """The worst regret against any rule of the class, if the losses are known only within bounds.

    The adversary names a comparator rule. It puts the losses of that rule's actions at their lower
    bounds, and those of the other actions at their upper bounds.

    Parameters
    ----------
    low, high : array
        The (action, unit) bounds on the weighted losses.
    best : callable
        Gives the class's best choice for a weighted table, and that search's optimality gap.
    """

    def __init__(
        self,
        low: np.ndarray,
        high: np.ndarray,
        best: Callable[[np.ndarray], tuple[np.ndarray, float]],
    ) -> None:
        self._low = low
        self._high = high
        self._best = best

    def exposure(self, choice: np.ndarray) -> np.ndarray:
        """Return each unit's worst regret against each action."""
        highest_loss = (choice * self._high).sum(axis=0)
        # Where the choice agrees with the comparator, it too gets the lower bound.
        saving_from_agreement = choice * (self._high - self._low)
        return (highest_loss - self._low - saving_from_agreement).ravel()

    def worst(self, exposure: np.ndarray) -> np.ndarray:
        comparator, gap = self._best(-exposure.reshape(self._low.shape))
        self.error = max(self.error, gap)
        return comparator.ravel()

    def table(self, weights: np.ndarray) -> tuple[np.ndarray, float]:
        comparator = weights.reshape(self._low.shape)
        losses = comparator.sum(axis=0) * self._high - comparator * (self._high - self._low)
        comparator_loss = float(weights @ self._low.ravel())
        return losses, -comparator_loss


def unit_regrets(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Return the (action, unit) worst regret of each action, for units that are decided alone."""
    if len(low) == 1:
        return 0 * low
    lowest, second_lowest = np.sort(low, axis=0)[:2]
    lowest_of_others = np.where(low == lowest, second_lowest, lowest)
    return np.maximum(high - lowest_of_others, 0)


def minimax_regret_probabilities(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Return the (action, unit) probabilities of least worst regret, for units that are decided alone.

    With probabilities p, the regret against action a is ``p @ high - (low[a] + p[a] * width[a])``,
    where the width is ``high - low``. So the worst regret is ``p @ high - t``, for the least value t
    of the bracket. To reach a threshold t, each action needs a probability of ``(t - low) / width``,
    and the safest action, whose upper bound is least, takes the rest.

    The regret is then convex in t, with kinks at the lower bounds. The best t is the first at which
    the probabilities run out, or the regret starts to rise, or the safest upper bound is reached.
    For two actions this is the rule of Manski (2007).
    """
    width = high - low
    inverse_width = np.divide(1, width, out=np.zeros(low.shape), where=width > 0)
    least_high = high.min(axis=0)
    order = np.argsort(low, axis=0)

    def in_order(values: np.ndarray) -> np.ndarray:
        return np.take_along_axis(values, order, axis=0)

    # If the first k actions are in use, their probabilities sum to t * slope - intercept.
    slope = in_order(inverse_width).cumsum(axis=0)
    intercept = in_order(inverse_width * low).cumsum(axis=0)
    sums_to_one = np.divide(1 + intercept, slope, out=np.full(low.shape, np.inf), where=slope > 0)
    runs_out_at = sums_to_one.min(axis=0)

    # Past each kink, the derivative of p @ high in t. The regret rises where that exceeds one.
    derivative = in_order(inverse_width * (high - least_high)).cumsum(axis=0)
    rises_at = np.where(derivative > 1, in_order(low), np.inf).min(axis=0)

    threshold = np.min([runs_out_at, rises_at, least_high], axis=0)
    probabilities = inverse_width * np.maximum(threshold - low, 0)
    safest = high.argmin(axis=0)
    probabilities[safest, np.arange(low.shape[1])] += 1 - probabilities.sum(axis=0)
    return probabilities.clip(0, 1)
