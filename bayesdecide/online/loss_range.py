"""The stated range of the losses, on which the bounds of exponential weights rest."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bayesdecide.errors import InputError


@dataclass(frozen=True)
class LossRange:
    """The least and the greatest possible loss."""

    low: float
    high: float

    @classmethod
    def checked(cls, ends: tuple[float, float]) -> Self:
        """Read a user's range, or refuse it."""
        if np.shape(ends) != (2,) or not -np.inf < ends[0] < ends[1] < np.inf:
            raise InputError(
                f"loss_range must be the least and the greatest loss, such as (0, 1), not {ends!r}."
            )
        return cls(low=float(ends[0]), high=float(ends[1]))

    @property
    def width(self) -> float:
        """The greatest loss less the least."""
        return self.high - self.low

    def scaled(self, losses: np.ndarray) -> np.ndarray:
        """Map losses to the range from 0 to 1, or refuse those outside their stated range."""
        if not ((losses >= self.low) & (losses <= self.high)).all():
            raise InputError(
                f"Losses must lie in loss_range, from {self.low:g} to {self.high:g}, but these run "
                f"from {losses.min():g} to {losses.max():g}. Nothing was learned from them."
            )
        return (losses - self.low) / self.width

    def __str__(self) -> str:
        return f"({self.low}, {self.high})"
