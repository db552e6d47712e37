"""A response's product terms, as they are kept among the draws."""

from typing import NamedTuple

import numpy as np

from bayesdecide.models.base import Samples


class TermDraws(NamedTuple):
    """Each draw's product terms, one to a slot.

    Attributes
    ----------
    owner : (draw, slot)
        The function that a term is added to, or -1 in an empty slot.
    factors : (draw, slot, 3)
        The positions in the dictionary of the factors that it multiplies.
    coefficient : (draw, slot)
    """

    owner: np.ndarray
    factors: np.ndarray
    coefficient: np.ndarray

    @classmethod
    def of(cls, samples: Samples, response: str) -> TermDraws | None:
        """Return a response's terms, or None if its prior allows none."""
        if f"{response}_term_owner" not in samples:
            return None
        return cls(
            owner=samples[f"{response}_term_owner"],
            factors=samples[f"{response}_term_factors"],
            coefficient=samples[f"{response}_term_coefficient"],
        )

    def as_samples(self, response: str) -> dict[str, np.ndarray]:
        """Return the arrays under the names that `of` reads."""
        return {
            f"{response}_term_owner": self.owner,
            f"{response}_term_factors": self.factors,
            f"{response}_term_coefficient": self.coefficient,
        }

    def trimmed(self) -> TermDraws:
        """Drop the slots that no draw fills. Every draw's terms must be in its first slots."""
        n_slots = max(1, int((self.owner >= 0).sum(axis=1).max()))
        return TermDraws(*(np.ascontiguousarray(array[:, :n_slots]) for array in self))

    def averaged(self) -> TermDraws:
        """Return one draw with every distinct term, and its mean coefficient over all the draws."""
        filled = self.owner >= 0
        terms = np.column_stack([self.owner[filled], np.sort(self.factors[filled])])
        distinct, position = np.unique(terms, axis=0, return_inverse=True)
        totals = np.bincount(position.ravel(), self.coefficient[filled], len(distinct))
        return TermDraws(
            owner=distinct[None, :, 0].copy(),
            factors=distinct[None, :, 1:].copy(),
            coefficient=totals[None] / len(self.owner),
        )
