"""The worst-case objective: the largest of a family of tables, as an adversary picks them.

The loss is bilinear, as in a zero-sum game (Wald 1950). A choice of actions has an *exposure*: a
vector that is affine in the choice, such as its total loss in each draw. The adversary answers with
weights, and the choice loses the inner product of the two. For fixed weights that loss is an (action,
unit) table, which any solver can minimise. All values are totals over the units.
"""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np

from bayesdecide.errors import InputError

# A worst case holds all its draws in memory at once. This many take about 2 GB.
_MAX_CELLS = 2**28
_BYTES_PER_CELL = 8


class WorstCase(ABC):
    """An adversary, who answers a choice with the weights under which it loses most.

    Attributes
    ----------
    caps : array or None
        Set if the adversary may pick any weights that sum to one and stay under these caps. A solver
        can use that form directly.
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
    """The worst mixture of some draws' total losses, in which no draw weighs more than its cap.

    Caps of one give the worst draw. Caps of the draws' probabilities divided by a share give the mean
    of that worst share, which is the dual form of the conditional value at risk (Rockafellar and
    Uryasev 2000).

    Parameters
    ----------
    differences : array
        The (action, unit, draw) weighted losses less the first action's, which is left out.
    base : array
        Each draw's total loss if every unit gets the first action.
    caps : array
        The most weight that each draw may get.
    """

    caps: np.ndarray

    def __init__(self, differences: np.ndarray, base: np.ndarray, caps: np.ndarray) -> None:
        self._differences = differences
        self.base = base
        self.caps = np.minimum(caps, 1)

    @classmethod
    def of(cls, losses: np.ndarray, caps: np.ndarray) -> Tail:
        """Take (action, draw, unit) weighted losses."""
        differences = np.ascontiguousarray((losses[1:] - losses[0]).swapaxes(1, 2))
        return cls(differences=differences, base=losses[0].sum(axis=1), caps=caps)

    def with_caps(self, caps: np.ndarray) -> Tail:
        """Return the same draws with other caps."""
        return Tail(differences=self._differences, base=self.base, caps=caps)

    def less(self, amounts: np.ndarray | float, caps: np.ndarray | None = None) -> Tail:
        """Return the same draws with an amount taken off each one's total, and perhaps other caps."""
        if caps is None:
            caps = self.caps
        return Tail(differences=self._differences, base=self.base - amounts, caps=caps)

    def beside(self, other: Tail) -> Tail:
        """Return the draws of both."""
        return Tail(
            differences=np.concatenate([self._differences, other._differences], axis=2),
            base=np.append(self.base, other.base),
            caps=np.append(self.caps, other.caps),
        )

    def exposure(self, choice: np.ndarray) -> np.ndarray:
        """Return each draw's total loss under (action, unit) probabilities."""
        probabilities = np.broadcast_to(choice[1:], self._differences.shape[:2])
        return self.base + probabilities.ravel() @ self._matrix

    def worst(self, exposure: np.ndarray) -> np.ndarray:
        """Fill the draws to their caps, from the worst down, until the weights sum to one."""
        worst_first = np.argsort(-exposure, kind="stable")
        cumulative_weight = np.minimum(self.caps[worst_first].cumsum(), 1)
        weights = np.empty(len(exposure))
        weights[worst_first] = np.diff(cumulative_weight, prepend=0)
        return weights

    def table(self, weights: np.ndarray) -> tuple[np.ndarray, float]:
        differences = (self._matrix @ weights).reshape(self._differences.shape[:2])
        with_first_action = np.pad(differences, ((1, 0), (0, 0)))
        return with_first_action, float(self.base @ weights)

    @cached_property
    def _matrix(self) -> np.ndarray:
        """The differences, with a row for each pair of an action and a unit."""
        return self._differences.reshape(-1, len(self.base))


def require_room(n_actions: int, n_draws: int, n_units: int) -> None:
    """Refuse draws that are too many to hold in memory, as a worst case must."""
    n_cells = (n_actions - 1) * n_draws * n_units
    if n_cells > _MAX_CELLS:
        raise InputError(
            f"A worst case over {n_draws:,} draws, {n_units:,} units and {n_actions:,} actions "
            f"would need {_BYTES_PER_CELL * n_cells / 1e9:.1f} GB, and the limit is "
            f"{_BYTES_PER_CELL * _MAX_CELLS / 1e9:.1f} GB. Use fewer draws, as in "
            "posterior.thinned(200), or learn a readable rule on a sample of the units."
        )
