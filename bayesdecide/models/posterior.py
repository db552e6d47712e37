"""A fitted model: its draws, and what they say about any units."""

import math
from collections.abc import Callable, Hashable, Sequence
from contextlib import nullcontext
from copy import copy
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesdecide.data.features import encode
from bayesdecide.data.labels import labelled
from bayesdecide.data.rounding import dose_grid
from bayesdecide.data.tables import as_frame
from bayesdecide.data.trial import Trial, assemble_trial
from bayesdecide.distributions import Distribution
from bayesdecide.errors import InputError
from bayesdecide.evidence.base import Evidence, PlugIn, Response
from bayesdecide.identification.support import LackOfOverlap, Support
from bayesdecide.messages.diagnostics import Diagnostic
from bayesdecide.messages.display import Shown
from bayesdecide.messages.text import count, listing, number
from bayesdecide.models.base import Model, Predictor, Run, Samples
from bayesdecide.models.checks import PredictiveCheck, check_predictions, log_likelihood
from bayesdecide.models.convergence import Convergence
from bayesdecide.models.effect_prior import EffectPrior
from bayesdecide.models.plugin import EstimatorPlugIn, RegressionPlugIn
from bayesdecide.models.priors import Priors
from bayesdecide.runtime.parallel import in_parallel, runs, single_threaded_blas
from bayesdecide.runtime.unit_random import keyed_scores, unit_keys

if TYPE_CHECKING:
    import pymc

_MOST_BYTES = 4e9
_DOSE_GRID, _MEAN_TILE = 33, 4096


class Posterior(Shown, Evidence):
    """The result of `fit`. It keeps parameter draws, and replays them on any units.

    Attributes
    ----------
    actions : tuple
        The user's labels, sorted; for a dose, a grid over the doses tried.
    convergence : Convergence
        ESS and R-hat of the units' effects.
    effect_priors : tuple of EffectPrior
    diagnostics : tuple of Diagnostic
        Findings about the data and the sampling.
    """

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
        self.model, self.trial, self.samples = model, model.trial, samples
        self.convergence, self.sampler, self.seed = convergence, sampler, seed
        self.actions, self.diagnostics = model.trial.actions, tuple(diagnostics)
        self.chains, self.draws = chains, len(next(iter(samples.values()))) // chains
        self.binary = model.family.name == "bernoulli"
        self.continuous = model.trial.roles.continuous
        if self.continuous:
            dose = model.trial.dose
            self.actions = dose_grid(dose.min(), dose.max(), _DOSE_GRID)

    @classmethod
    def sampled(cls, model: Model, run: Run) -> Posterior:
        """Sample a model."""
        # A kernel's one large factorisation gains from BLAS's threads, where chains have their own.
        with nullcontext() if model.sampler == "exact" else single_threaded_blas():
            samples, convergence, notes = model.sample(run)
        return cls(
            model,
            samples,
            chains=run.chains,
            convergence=convergence,
            diagnostics=[*model.trial.diagnostics, *notes, *convergence.diagnostics()],
            sampler="nuts" if run.nuts else model.sampler,
            seed=run.seed,
        )

    def __getstate__(self) -> dict[str, Any]:
        """Leave out what is worked out on demand, when sent to another process."""
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    @property
    def outcome(self) -> Hashable:
        """The name of the outcome."""
        return self.trial.roles.outcome

    @property
    def family(self) -> str:
        """The name of the outcome's family."""
        return self.model.family.name

    @property
    def priors(self) -> Priors | None:
        """The built-in model's priors. Change them with ``replace`` and fit again."""
        return getattr(self.model, "priors", None)

    def at_doses(self, doses: Sequence[float]) -> Posterior:
        """Return the same posterior with these doses as its actions. They must lie among those tried."""
        if not self.continuous:
            raise InputError(
                "The actions are labels. Fit with continuous=True to treat them as doses."
            )
        low, high = self.trial.dose.min(), self.trial.dose.max()
        if len(doses) == 0 or min(doses) < low or max(doses) > high:
            raise InputError(f"The doses must lie among those tried, from {low:g} to {high:g}.")
        return self._lend(
            super().at_doses(sorted(set(doses))), "_predictor", "_support", "_regression"
        )

    def expected_outcome(self, units: Any = None) -> xr.DataArray:
        """Return draws of each unit's mean outcome under each action.

        Parameters
        ----------
        units : DataFrame, optional
            Rows with the fitted features. By default, the fitted table.

        Returns
        -------
        xarray.DataArray
            With dimensions (chain, draw, unit, action).
        """
        frame, encoded = self.read_units(units)
        return self._gather(frame, encoded, "expected_outcome", lambda outcome, tile: outcome.mean)

    def predictive(self, units: Any = None, *, seed: int | None = None) -> xr.DataArray:
        """Return draws of each unit's outcome under each action, with its own noise.

        A unit's noise depends on its index label and not on the other rows. All actions share it,
        which steadies comparisons; it does not make one person's effect knowable.

        Parameters
        ----------
        units : DataFrame, optional
            Rows with the fitted features. By default, the fitted table.
        seed : int, optional
            By default, the fit's.

        Returns
        -------
        xarray.DataArray
            With dimensions (chain, draw, unit, action).
        """
        frame, encoded = self.read_units(units)
        keys = unit_keys(frame.index, self.seed if seed is None else seed)

        def draw(outcome: Distribution, tile: slice) -> np.ndarray:
            return outcome.at_score(keyed_scores(keys[tile], self.chains * self.draws))

        return self._gather(frame, encoded, "predictive", draw)

    def to_frame(self) -> pd.DataFrame:
        """Return each action's mean outcome over the fitted units, with a 95% interval."""
        low, high = np.quantile(self._average_outcome, [0.025, 0.975], axis=0)
        columns = {"mean": self._average_outcome.mean(axis=0), "low": low, "high": high}
        rows = {} if self.continuous else {"rows": self.trial.counts}
        return pd.DataFrame(rows | columns, pd.Index(self.actions, name="action"))

    def check(self, prior: bool = False) -> PredictiveCheck:
        """Compare the fitted outcomes with replicates of them from the model.

        Parameters
        ----------
        prior : bool
            Whether to draw the replicates from the prior instead of the posterior.

        Returns
        -------
        PredictiveCheck
        """
        from bayesdecide.models.reweighting.beliefs import before_data

        source = before_data(self, 200) if prior else self
        return check_predictions(self.trial, source.respond, prior, self.seed)

    def to_pymc(self) -> "pymc.Model":
        """Return the model that was sampled. A built-in one is of the standardised outcome."""
        if self.effect_priors:
            raise InputError(
                "A prior on the average effect is not a part of the PyMC model. Fit without "
                "effect_prior to export the rest."
            )
        return self.model.to_pymc()

    def to_datatree(self, pointwise: bool = False) -> xr.DataTree:
        """Return the draws in the form that ArviZ takes.

        ``average_outcome`` is in the user's units. The other variables have the same names and
        scales in `to_pymc`.

        Parameters
        ----------
        pointwise : bool
            Whether to add each row's log-likelihood, which LOO needs.

        Returns
        -------
        xarray.DataTree
        """
        trial, (found, labels) = self.trial, self.model.variables(self.samples)
        found = {"average_outcome": (("action",), self._average_outcome)} | found
        index = {"chain": np.arange(self.chains), "draw": np.arange(self.draws)}
        order, shape = np.argsort(trial.rows), (self.chains, self.draws)

        def dataset(variables: dict[str, Any], coords: dict[str, Any]) -> xr.Dataset:
            shaped = {
                k: ((*index, *dims), v.reshape(shape + v.shape[1:]))
                for k, (dims, v) in variables.items()
            }
            return xr.Dataset(shaped, index | coords)

        groups = {
            "posterior": dataset(found, {"action": list(map(str, self.actions))} | labels),
            "observed_data": xr.Dataset(
                {"outcome": ("row", trial.y[order])}, {"row": trial.rows[order]}
            ),
        }
        if pointwise:
            _require_room(self.chains * self.draws * len(order), len(order))
            values = log_likelihood(trial, self._predictor)[0][:, order]
            groups["log_likelihood"] = dataset(
                {"outcome": (("row",), values)}, {"row": trial.rows[order]}
            )
        return xr.DataTree.from_dict(groups)

    def __repr__(self) -> str:
        table = (
            self.at_doses(self.actions[:: _DOSE_GRID // 4]) if self.continuous else self
        ).to_frame()
        features = listing(feature.name for feature in self.trial.described) or "none"
        name = number if self.continuous else repr
        lines = [
            f"Posterior for {self.outcome!r}: {self.model.description}",
            f"{count(len(self.trial.y), 'row')}; features: {features}",
            *(f"Prior: {belief}" for belief in self.effect_priors),
            f"{self.chains} chains of {self.draws:,} draws; units' effects: {self.convergence}",
            "Mean outcome if everyone had the action (95% interval):",
            *(
                f"  {name(action)}: {number(row.mean)} ({number(row.low)} to {number(row.high)})"
                for action, row in zip(table.index.tolist(), table.itertuples(), strict=True)
            ),
        ]
        return "\n".join([*lines, *(f"! {note}" for note in self.diagnostics)])

    def with_draws(self, chosen: np.ndarray) -> Posterior:
        """Return the posterior made of a (chain, draw) array of positions among all the draws."""
        samples = {name: values[chosen.ravel()] for name, values in self.samples.items()}
        return self.with_samples(samples, len(chosen))

    def with_samples(self, samples: Samples, chains: int) -> Posterior:
        """Return a copy that holds other draws of the same parameters."""
        other = copy(self)
        other.samples, other.chains = samples, chains
        other.draws = len(next(iter(samples.values()))) // chains
        return self._lend(other, "_support", "_regression")

    def refit(self, table: pd.DataFrame, brief: bool = False) -> Posterior:
        from bayesdecide.models.reweighting.variants import refitted

        return refitted(
            self, assemble_trial(table, self.trial.roles, self.trial.features, ()), brief
        )

    def thinned(self, count: int) -> Posterior:
        total = self.chains * self.draws
        return self.with_draws(np.linspace(0, total - 1, min(count, total)).astype(int)[None])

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
        return self.tiles(units) if self._mean_predictor is None else runs(units, _MEAN_TILE)

    def average_outcome(self, encoded: np.ndarray, weight: np.ndarray) -> np.ndarray:
        quick = self.model.average(self._predictor, encoded, weight, self.actions)
        return super().average_outcome(encoded, weight) if quick is None else quick

    def average_outcomes(self, *actions: Any) -> list[np.ndarray]:
        """Return draws of the mean outcome over the fitted rows under each of some actions."""
        source = self if set(actions) <= set(self.actions) else self.at_doses(actions)
        return [source._average_outcome[:, source.actions.index(action)] for action in actions]

    def gaps(self, encoded: np.ndarray, actions: Sequence[Any]) -> list[LackOfOverlap]:
        return self._support.gaps(encoded, actions)

    def plug_in(self, estimator: Any) -> PlugIn:
        if estimator is None:
            return self._regression
        return EstimatorPlugIn(self.trial, self.model.family, estimator)

    @cached_property
    def _predictor(self) -> Predictor:
        return self.model.predictor(self.samples, self.seed)

    @cached_property
    def _mean_predictor(self) -> Predictor | None:
        one = self.model.averaged(self.samples)
        return None if one is None else self.model.predictor(one)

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

    def _lend(self, other: Posterior, *names: str) -> Posterior:
        """Give a copy what has been worked out already and holds for it too."""
        vars(other).update({name: vars(self)[name] for name in names if name in vars(self)})
        return other

    def _gather(
        self,
        frame: pd.DataFrame,
        encoded: np.ndarray,
        name: str,
        values_of: Callable[[Distribution, slice], np.ndarray],
    ) -> xr.DataArray:
        shape = (len(self.actions), self.chains * self.draws, len(frame))
        _require_room(math.prod(shape), len(frame))
        result = np.empty(shape)

        def fill(tile: slice) -> None:
            for out, outcome in zip(result, self.forecast(encoded[tile]), strict=True):
                out[:, tile] = values_of(outcome, tile)

        list(in_parallel(fill, self.tiles(len(frame))))
        values = np.moveaxis(result.reshape(shape[0], self.chains, self.draws, -1), 0, -1)
        return labelled(values, frame.index, self.actions, name)


def _require_room(values: int, units: int) -> None:
    if 8 * values > _MOST_BYTES:
        raise InputError(
            f"Draws for {units:,} units would take {8 * values / 1e9:.1f} GB, and the limit is "
            f"{_MOST_BYTES / 1e9:.0f} GB. Ask for fewer units at a time; decide has no limit."
        )
