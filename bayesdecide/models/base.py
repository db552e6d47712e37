"""What a posterior needs from its model, whichever kind that is."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from bayesdecide.data.trial import Trial
from bayesdecide.evidence.base import Response
from bayesdecide.models.families.base import Family

if TYPE_CHECKING:
    import pymc

Samples = Mapping[str, np.ndarray]  # draws by name, chain after chain on the first axis
Predictor = Callable[[np.ndarray], Response]  # from encoded units to their response
Variables = dict[str, tuple[tuple[str, ...], np.ndarray]]  # by name, dimensions and draws


def draw_count(samples: Samples) -> int:
    """Return the number of draws, in all chains together."""
    return len(next(iter(samples.values())))


class Run(NamedTuple):
    """How to sample. The fields are as in `fit`."""

    chains: int = 2
    draws: int = 500
    patience: int = 3
    seed: int = 0
    progress: bool = False


class Setting(NamedTuple):
    """A number in a prior, and the factor by which a sensitivity study moves it each way.

    A `step` of one leaves the number out of the study.
    """

    value: float
    step: float


class Model(ABC):
    """A causal model of one trial.

    How a model is sampled, and how it is built again for another trial, is in `models.sampling`.

    Attributes
    ----------
    trial : Trial
    family : Family
        The plug-in regression's family, which is the model's if it has one.
    knows_parameters : bool
        Whether a draw fixes each unit's outcome distribution, with no simulated noise in it.
    sampler : str
        The name of the model's usual sampler.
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
        self, predictor: Predictor, x: np.ndarray, weight: np.ndarray, actions: Sequence[Hashable]
    ) -> np.ndarray | None:
        """Return the (draw, action) mean over units, if there is a quicker way than unit by unit."""
        return None

    def averaged(self, samples: Samples) -> Samples | None:
        """Return one draw whose expected outcomes are the mean of all, if the model has such a draw."""
        return None

    @abstractmethod
    def settings(self) -> dict[str, Setting]:
        """Return the numbers in the prior that a study may change, by name."""

    @abstractmethod
    def changed(self, settings: Mapping[str, float]) -> Model:
        """Return the model with some settings changed. "likelihood" is a power to raise that to."""

    @abstractmethod
    def log_ratio(self, other: Model, samples: Samples) -> np.ndarray | None:
        """Return each draw's log density under a changed model less that under this one.

        The result is None if the two do not have the same parameters.
        """

    @abstractmethod
    def variables(self, samples: Samples) -> tuple[Variables, dict[str, Any]]:
        """Return the draws that ArviZ should show, and the labels along their dimensions."""

    @abstractmethod
    def prior_samples(self, count: int, seed: int) -> Samples:
        """Draw the parameters from the prior."""

    @abstractmethod
    def to_pymc(self) -> "pymc.Model":
        """Return the same model, priors and data as a PyMC model."""
