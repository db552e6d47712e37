"""The worst-case objective: the largest of a family of tables, as an adversary picks them.

A choice has an *exposure*, a vector that is linear in it apart from a constant. The adversary answers
with weights, and the choice loses their product. For fixed weights that loss is a table, which any
solver can minimise. All values are totals over the units.
"""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np

from bayesdecide.errors import InputError

MOST_CELLS = 2**28


class WorstCase(ABC):
    """An adversary.

    Attributes
    ----------
    caps : array or None
        If its weights are any that sum to one and stay under these, which a solver can use directly.
    error : float
        The most by which any of its answers so far may have fallen short of the worst.
    """

    caps: np.ndarray | None = None
    error: float = 0.0

    @abstractmethod
    def exposure(self, choice: np.ndarray) -> np.ndarray:
        """Return the exposure of (action, unit) probabilities."""

    @abstractmethod
    def worst(self, exposure: np.ndarray) -> np.ndarray:
        """Return the weights under which an exposure loses most."""

    @abstractmethod
    def table(self, weights: np.ndarray) -> tuple[np.ndarray, float]:
        """Return the (action, unit) table and the constant that weights, or sums of them, come to."""

    def value(self, choice: np.ndarray) -> float:
        """Return a choice's worst loss."""
        exposure = self.exposure(choice)
        return float(self.worst(exposure) @ exposure)


class Tail(WorstCase):
    """The worst mix of some draws' total losses, in which no draw weighs more than its cap.

    Caps of one give the worst draw, and caps of the draws' chances over a share give the mean of that
    worst share. `gaps` are (action, unit, draw) weighted losses less the first action's, which is
    left out. `base` is each draw's total under that action.
    """

    caps: np.ndarray

    def __init__(self, gaps: np.ndarray, base: np.ndarray, caps: np.ndarray) -> None:
        self._gaps, self.base, self.caps = gaps, base, np.minimum(caps, 1)

    @classmethod
    def of(cls, losses: np.ndarray, caps: np.ndarray) -> Tail:
        """Take (action, draw, unit) weighted losses."""
        return cls(
            np.ascontiguousarray((losses[1:] - losses[0]).swapaxes(1, 2)),
            losses[0].sum(axis=1),
            caps,
        )

    def less(self, amounts: np.ndarray | float, caps: np.ndarray | None = None) -> Tail:
        """Return the same draws with an amount taken off each one's total, and perhaps other caps."""
        return Tail(self._gaps, self.base - amounts, self.caps if caps is None else caps)

    def beside(self, other: Tail) -> Tail:
        """Return the draws of both."""
        gaps = np.concatenate([self._gaps, other._gaps], axis=2)
        return Tail(gaps, np.append(self.base, other.base), np.append(self.caps, other.caps))

    def exposure(self, choice: np.ndarray) -> np.ndarray:
        return self.base + np.broadcast_to(choice[1:], self._gaps.shape[:2]).ravel() @ self._flat

    def worst(self, exposure: np.ndarray) -> np.ndarray:
        order, weights = np.argsort(-exposure, kind="stable"), np.empty(len(exposure))
        weights[order] = np.diff(np.minimum(self.caps[order].cumsum(), 1), prepend=0)
        return weights

    def table(self, weights: np.ndarray) -> tuple[np.ndarray, float]:
        gaps = (self._flat @ weights).reshape(self._gaps.shape[:2])
        return np.pad(gaps, ((1, 0), (0, 0))), float(self.base @ weights)

    @cached_property
    def _flat(self) -> np.ndarray:
        return self._gaps.reshape(-1, len(self.base))


def require_room(actions: int, draws: int, units: int) -> None:
    """Refuse draws that are too many to hold, as a worst case must."""
    if (cells := (actions - 1) * draws * units) > MOST_CELLS:
        raise InputError(
            f"A worst case over {draws:,} draws, {units:,} units and {actions:,} actions would need "
            f"{8 * cells / 1e9:.1f} GB, and the limit is {8 * MOST_CELLS / 1e9:.1f} "
            "GB. Use fewer draws, as in "
            "posterior.thinned(200), or learn a readable rule on a sample of the units."
        )
