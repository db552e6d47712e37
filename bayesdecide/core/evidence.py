"""What `decide` needs from any source of draws."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesdecide.core.diagnostics import Diagnostic
from bayesdecide.core.distributions import Distribution
from bayesdecide.core.support import Gap

_TILE_CELLS = 2**19


class Evidence(ABC):
    """Draws of each unit's outcome distribution under each action.

    Attributes
    ----------
    actions : tuple
        The user's labels.
    chains, draws : int
        The number of chains, and of draws in each. Forecasts list them chain by chain.
    binary : bool
        Whether the outcome takes two values, which makes every loss linear in it.
    """

    actions: tuple[Any, ...]
    chains: int
    draws: int
    diagnostics: tuple[Diagnostic, ...] = ()
    binary: bool = False

    @abstractmethod
    def read_units(self, units: Any) -> tuple[pd.DataFrame, np.ndarray]:
        """Return the units (the evidence's own if None), and an array with a row for each."""

    @abstractmethod
    def forecast(self, encoded: np.ndarray) -> Sequence[Distribution]:
        """Return each action's (draw, unit) distribution for some rows of that array."""

    def for_loss(self, linear: bool) -> "Evidence":
        """Return the evidence that suits a loss, or refuse the loss."""
        return self

    @property
    def knows_parameters(self) -> bool:
        """Whether a draw is a state of the world. Predictive draws also hold the noise."""
        return True

    def gaps(self, encoded: np.ndarray) -> list[Gap]:
        """List where the data do not support a choice for these units."""
        return []

    def plug_in(self, estimator: Any) -> "PlugIn | None":
        """Return a point estimate from the same data, if there are data."""
        return None

    def tiles(self, units: int) -> list[slice]:
        """Cut the units into runs whose draws fit in the processor's cache."""
        width = max(1, _TILE_CELLS // (self.chains * self.draws * len(self.actions)))
        return [slice(start, min(start + width, units)) for start in range(0, units, width)]


class PlugIn(ABC):
    """A point estimate that is taken as true."""

    description: str

    @abstractmethod
    def forecast(self, encoded: np.ndarray) -> Sequence[Distribution]:
        """Return each action's distribution under the estimate."""

    def perturbed(self, encoded: np.ndarray) -> list[Sequence[Distribution]]:
        """Return pairs of forecasts, a standard error up and down in each independent part."""
        return []
