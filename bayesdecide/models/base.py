"""What a posterior needs from its model, whichever kind that is."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesdecide.core.evidence import Response
from bayesdecide.core.trial import Trial
from bayesdecide.models.families.base import Family

if TYPE_CHECKING:
    import pymc

Samples = Mapping[str, np.ndarray]  # draws by name, chain after chain on the first axis
Replay = Callable[[np.ndarray], Response]
Variables = dict[str, tuple[tuple[str, ...], np.ndarray]]


class Model(ABC):
    """A causal model of one trial.

    Attributes
    ----------
    trial : Trial
    family : Family
        The plug-in regression's family, which is the model's own where it has one.
    """

    trial: Trial
    family: Family
    knows_parameters: bool = True

    @property
    def description(self) -> str:
        """The outcome's distribution in words."""
        return self.family.description

    @abstractmethod
    def replay(self, samples: Samples, seed: int = 0) -> Replay:
        """Return a function from encoded units to their response. A draw is the same in every call."""

    @abstractmethod
    def variables(self, samples: Samples) -> tuple[Variables, dict[str, Any]]:
        """Return the draws that ArviZ should show, each with its own dimensions, and their labels."""

    @abstractmethod
    def prior_samples(self, count: int, seed: int) -> Samples:
        """Draw the parameters from the prior."""

    @abstractmethod
    def to_pymc(self) -> "pymc.Model":
        """Return the same model, priors and data as a PyMC model."""
