"""What a posterior needs from its model, whichever kind that is."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from bayesdecide.data.trial import Trial
from bayesdecide.evidence.base import Response
from bayesdecide.messages.diagnostics import Diagnostic
from bayesdecide.models.families.base import Family

if TYPE_CHECKING:
    import pymc

    from bayesdecide.models.convergence import Convergence

Samples = Mapping[str, np.ndarray]  # draws by name, chain after chain on the first axis
Predictor = Callable[[np.ndarray], Response]
Variables = dict[str, tuple[tuple[str, ...], np.ndarray]]


class Run(NamedTuple):
    """How to sample. The fields are as in `fit`."""

    chains: int = 2
    draws: int = 500
    patience: int = 3
    seed: int = 0
    progress: bool = False
    nuts: bool = False


class Setting(NamedTuple):
    """A number in a prior, and the factor by which a sweep moves it each way (one: not at all)."""

    value: float
    step: float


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
    sampler: ClassVar[str]

    @property
    def description(self) -> str:
        """The outcome's distribution in words."""
        return self.family.description

    @property
    def population_weight(self) -> np.ndarray:
        """The weights by which the complete rows stand for every row of the table."""
        return self.trial.weight

    @abstractmethod
    def predictor(self, samples: Samples, seed: int = 0) -> Predictor:
        """Return a function from encoded units to their response. A draw is the same in every call."""

    def average(
        self, predictor: Any, x: np.ndarray, weight: np.ndarray, actions: Sequence[Any]
    ) -> np.ndarray | None:
        """Return the (draw, action) mean over units, if there is a quicker way than unit by unit."""
        return None

    def averaged(self, samples: Samples) -> Samples | None:
        """Return one draw whose expected outcomes are the mean of all, if the model has such a draw."""
        return None

    @abstractmethod
    def sample(self, run: Run) -> "tuple[Samples, Convergence, list[Diagnostic]]":
        """Draw from the posterior."""

    @abstractmethod
    def settings(self) -> dict[str, Setting]:
        """Return the numbers in the prior that a study may change, by name."""

    @abstractmethod
    def changed(self, settings: Mapping[str, float]) -> Model:
        """Return the model with some of those changed. "likelihood" is a power to raise it to."""

    @abstractmethod
    def log_ratio(self, other: Any, samples: Samples) -> np.ndarray | None:
        """Return each draw's log density under a changed model less that under this one.

        The result is None if the two do not have the same parameters.
        """

    @abstractmethod
    def on(self, trial: Trial) -> Model:
        """Return the same model of another trial."""

    @abstractmethod
    def variables(self, samples: Samples) -> tuple[Variables, dict[str, Any]]:
        """Return the draws that ArviZ should show, each with its own dimensions, and their labels."""

    @abstractmethod
    def prior_samples(self, count: int, seed: int) -> Samples:
        """Draw the parameters from the prior."""

    @abstractmethod
    def to_pymc(self) -> "pymc.Model":
        """Return the same model, priors and data as a PyMC model."""
