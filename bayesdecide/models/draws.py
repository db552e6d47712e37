"""A model with draws of its parameters, which together predict for any units."""

from collections.abc import Hashable, Sequence
from copy import copy
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesdecide.data.features import encode
from bayesdecide.data.rounding import dose_grid
from bayesdecide.data.tables import as_frame
from bayesdecide.data.trial import Trial
from bayesdecide.distributions import Distribution
from bayesdecide.errors import InputError
from bayesdecide.evidence.base import Evidence, PlugIn, Response
from bayesdecide.identification.support import LackOfOverlap, Support
from bayesdecide.messages.diagnostics import Diagnostic
from bayesdecide.models.base import Model, Predictor, Samples, draw_count
from bayesdecide.models.convergence import Convergence
from bayesdecide.models.effect_prior import EffectPrior
from bayesdecide.models.plugin import EstimatorPlugIn, RegressionPlugIn
from bayesdecide.runtime.parallel import runs, single_threaded_blas

DOSE_GRID_SIZE = 33  # each dose on the grid costs one more prediction for every unit
_MEAN_TILE_UNITS = 4096  # with a single averaged draw, many more units fit in the cache


class ModelDraws(Evidence):
    """Parameter draws as evidence for `decide`. `Posterior` adds what users call, and refitting."""

    trial: Trial

    def __init__(
        self,
        model: Model,
        samples: Samples,
        *,
        chains: int,
        convergence: Convergence,
        diagnostics: Sequence[Diagnostic],
        sampler: str,
        seed: int,
        effect_priors: Sequence[EffectPrior] = (),
    ) -> None:
        self.effect_priors = tuple(effect_priors)
        self.model = model
        self.trial = model.trial
        self.samples = samples
        self.convergence = convergence
        self.sampler = sampler
        self.seed = seed
        self.actions = model.trial.actions
        self.diagnostics = tuple(diagnostics)
        self.chains = chains
        self.draws = draw_count(samples) // chains
        self.binary = model.family.name == "bernoulli"
        self.continuous = model.trial.roles.continuous
        if self.continuous:
            dose = model.trial.dose
            self.actions = dose_grid(dose.min(), dose.max(), DOSE_GRID_SIZE)

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the cached properties, when copied or sent to another process."""
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    def at_doses(self, doses: Sequence[float]) -> Self:
        """Return the same posterior with these doses as its actions. They must lie among those tried."""
        if not self.continuous:
            raise InputError(
                "The actions are labels. Fit with continuous=True to treat them as doses."
            )
        low, high = self.trial.dose.min(), self.trial.dose.max()
        if len(doses) == 0 or min(doses) < low or max(doses) > high:
            raise InputError(f"The doses must lie among those tried, from {low:g} to {high:g}.")
        other = super().at_doses(sorted(set(doses)))
        self._share_cached(other, "_predictor", "_support", "_regression")
        return other

    def with_draws(self, positions: np.ndarray) -> Self:
        """Return a copy made of a (chain, draw) array of positions among all the draws."""
        samples = {name: values[positions.ravel()] for name, values in self.samples.items()}
        return self.with_samples(samples, chains=len(positions))

    def with_samples(self, samples: Samples, chains: int) -> Self:
        """Return a copy that holds other draws of the same parameters."""
        other = copy(self)
        other.samples = samples
        other.chains = chains
        other.draws = draw_count(samples) // chains
        self._share_cached(other, "_support", "_regression")
        return other

    def thinned(self, count: int) -> Self:
        total = self.chains * self.draws
        positions = np.linspace(0, total - 1, min(count, total)).astype(int)
        return self.with_draws(positions[None])

    @property
    def knows_parameters(self) -> bool:
        return self.model.knows_parameters

    def read_units(self, units: Any) -> tuple[pd.DataFrame, np.ndarray]:
        frame = self.trial.table if units is None else as_frame(units, "units")
        return frame, encode(self.trial.features, frame)

    def respond(self, encoded: np.ndarray) -> Response:
        return self._predictor(encoded)

    def mean_forecast(self, encoded: np.ndarray) -> list[Distribution]:
        if self._mean_predictor is None:
            return super().mean_forecast(encoded)
        response = self._mean_predictor(encoded)
        return [response(action).averaged() for action in self.actions]

    def mean_tiles(self, units: int) -> list[slice]:
        if self._mean_predictor is None:
            return self.tiles(units)
        return runs(units, _MEAN_TILE_UNITS)

    def average_outcome(self, encoded: np.ndarray, weight: np.ndarray) -> np.ndarray:
        average = self.model.average(self._predictor, encoded, weight, self.actions)
        if average is None:
            return super().average_outcome(encoded, weight)
        return average

    def average_outcomes(self, *actions: Any) -> list[np.ndarray]:
        """Return draws of the mean outcome over the fitted rows under each of some actions."""
        source = self if set(actions) <= set(self.actions) else self.at_doses(actions)
        return [source._average_outcome[:, source.actions.index(action)] for action in actions]

    def lacks_of_overlap(
        self, encoded: np.ndarray, actions: Sequence[Hashable]
    ) -> list[LackOfOverlap]:
        return self._support.lacks_of_overlap(encoded, actions)

    def plug_in(self, estimator: Any) -> PlugIn:
        if estimator is None:
            return self._regression
        return EstimatorPlugIn(self.trial, self.model.family, estimator)

    @cached_property
    def _predictor(self) -> Predictor:
        return self.model.predictor(self.samples, self.seed)

    @cached_property
    def _mean_predictor(self) -> Predictor | None:
        mean_draw = self.model.averaged(self.samples)
        return None if mean_draw is None else self.model.predictor(mean_draw)

    @cached_property
    def _support(self) -> Support:
        return Support.of(self.trial)

    @cached_property
    def _regression(self) -> PlugIn:
        with single_threaded_blas():
            return RegressionPlugIn(self.trial, self.model.family)

    @cached_property
    def _average_outcome(self) -> np.ndarray:
        """The (draw, action) mean over the fitted rows, weighted for those that dropped out."""
        return self.average_outcome(self.trial.x, self.model.population_weight)

    def _share_cached(self, other: ModelDraws, *names: str) -> None:
        """Give a copy those of the named cached properties that have been computed."""
        vars(other).update({name: vars(self)[name] for name in names if name in vars(self)})
