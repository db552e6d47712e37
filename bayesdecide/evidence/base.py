"""What `decide` needs from any source of draws."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from copy import copy
from typing import Any, Protocol, Self

import numpy as np
import pandas as pd

from bayesdecide.data.amounts import Units as Units
from bayesdecide.data.trial import Trial
from bayesdecide.distributions import Distribution
from bayesdecide.errors import InputError
from bayesdecide.identification.support import LackOfOverlap
from bayesdecide.messages.diagnostics import Diagnostic
from bayesdecide.runtime.parallel import in_parallel, runs

# A tile is a run of units that are predicted together. Smaller tiles fit the processor's cache,
# and larger ones spread Python's overhead. This is a tile's size in (action, draw, unit) cells.
_TILE_CELLS = 2**19
# With many actions such a tile would hold very few units, so only this many actions are counted,
# until the tile has grown by the factor below.
_MAX_COUNTED_ACTIONS = 4
_MAX_TILE_GROWTH = 8

ALL = slice(None)


class Response(Protocol):
    """The draws of a tile of units' outcomes, as a function of the action."""

    def __call__(self, action: Any, units: Units = ALL) -> Distribution:
        """Return the (draw, unit) distribution under an action, for some of the tile's units."""


class Evidence(ABC):
    """Draws of each unit's outcome distribution under each action.

    Attributes
    ----------
    actions : tuple
        The user's labels, or a grid of doses.
    chains, draws : int
        The number of chains, and of draws in each. Forecasts list them chain by chain.
    diagnostics : tuple of Diagnostic
        What a decision from these draws should warn of.
    binary : bool
        Whether the outcome takes two values, which makes every loss linear in it.
    continuous : bool
        Whether any dose between the first and the last of `actions` may be chosen.
    is_distribution : bool
        Whether the draws are equally likely, and not scenarios with no weights between them.
    outcomes : tuple
        The outcomes' names, if there are several.
    trial : Trial or None
        The data behind the draws.
    """

    actions: tuple[Any, ...]
    chains: int
    draws: int
    diagnostics: tuple[Diagnostic, ...] = ()
    binary: bool = False
    continuous: bool = False
    is_distribution: bool = True
    outcomes: tuple[Hashable, ...] = ()
    trial: Trial | None = None

    @abstractmethod
    def read_units(self, units: Any) -> tuple[pd.DataFrame, np.ndarray]:
        """Return the units (the evidence's own if None), and their encoding: an array with a row each."""

    @abstractmethod
    def respond(self, encoded: np.ndarray) -> Response:
        """Return the response of some rows of the units' encoding."""

    def forecast(self, encoded: np.ndarray) -> list[Distribution]:
        """Return each action's distribution."""
        response = self.respond(encoded)
        return [response(action) for action in self.actions]

    def mean_forecast(self, encoded: np.ndarray) -> list[Distribution]:
        """Return each action's mean over all the draws, taken as certain."""
        return [outcome.averaged() for outcome in self.forecast(encoded)]

    def mean_tiles(self, n_units: int) -> list[slice]:
        """Cut the units into runs for `mean_forecast`."""
        return self.tiles(n_units)

    def average_outcome(self, encoded: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """Return the (draw, action) weighted mean of the units' expected outcomes."""

        def total(tile: slice) -> np.ndarray:
            outcomes = self.forecast(encoded[tile])
            return np.column_stack([outcome.mean @ weight[tile] for outcome in outcomes])

        return sum(in_parallel(total, self.tiles(len(encoded)))) / weight.sum()

    def for_loss(self, linear: bool) -> Evidence:
        """Return the evidence that suits a loss, or refuse the loss."""
        return self

    def thinned(self, count: int) -> Evidence:
        """Return about this many of the draws, for checks that need no more."""
        return self

    def scenarios(self) -> Evidence | None:
        """Return the evidence as scenarios for a worst case, if its draws are not merely random."""
        return None if self.is_distribution else self

    def refit(self, table: pd.DataFrame, brief: bool = False) -> Evidence:
        """Return the same model fitted to another table with the same columns.

        A brief run suits a rule that is then evaluated on held-out rows, where its Monte Carlo error
        only counts against it.
        """
        raise InputError(
            f"{type(self).__name__} cannot be fitted again to a part of the rows. Evaluate its policy on "
            "rows that it has not seen."
        )

    def at_doses(self, doses: Sequence[float]) -> Self:
        """Return the same evidence with another grid of doses."""
        other = copy(self)
        other.actions = tuple(float(dose) for dose in doses)
        return other

    @property
    def knows_parameters(self) -> bool:
        """Whether a draw is a state of the world. Predictive draws also hold the noise."""
        return True

    def lacks_of_overlap(self, encoded: np.ndarray, actions: Sequence[Any]) -> list[LackOfOverlap]:
        """List where the data lack overlap, and so say nothing of these actions for these units."""
        return []

    def plug_in(self, estimator: Any) -> PlugIn | None:
        """Return a point estimate from the same data, if there are data."""
        return None

    def tiles(self, n_units: int) -> list[slice]:
        """Cut the units into runs whose draws fit in the processor's cache."""
        n_actions = len(self.actions)
        units_for_one_action = _TILE_CELLS // (self.chains * self.draws)
        usual_width = units_for_one_action // min(n_actions, _MAX_COUNTED_ACTIONS)
        max_width = _MAX_TILE_GROWTH * units_for_one_action // n_actions
        return runs(n_units, min(usual_width, max_width))


class PlugIn(ABC):
    """A point estimate that is taken as true."""

    description: str

    @abstractmethod
    def forecast(self, encoded: np.ndarray, actions: Sequence[Any]) -> Sequence[Distribution]:
        """Return each action's distribution under the estimate."""

    def perturbed(
        self, encoded: np.ndarray, actions: Sequence[Any], baseline: int
    ) -> list[Sequence[Distribution]]:
        """Return pairs of forecasts, a standard error up and down in each independent part.

        The errors of two actions add in squares to that of their difference from the baseline.
        """
        return []
