"""A fitted model: its draws, and what they say about any units."""

from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesdecide.core.diagnostics import Diagnostic
from bayesdecide.core.distributions import Distribution
from bayesdecide.core.errors import InputError
from bayesdecide.core.evidence import Evidence, PlugIn
from bayesdecide.core.features import encode
from bayesdecide.core.labels import labelled
from bayesdecide.core.noise import keyed_scores, unit_keys
from bayesdecide.core.parallel import in_parallel, single_threaded_blas
from bayesdecide.core.support import Gap, Support
from bayesdecide.core.tables import as_frame
from bayesdecide.core.text import count, listing, number
from bayesdecide.models.convergence import Convergence
from bayesdecide.models.model import ResponseModel, Samples
from bayesdecide.models.plugin import EstimatorPlugIn, RegressionPlugIn
from bayesdecide.models.priors import Priors
from bayesdecide.models.variables import variables_of

if TYPE_CHECKING:
    import pymc

_MOST_BYTES = 4e9


class Posterior(Evidence):
    """The result of `fit`. It keeps parameter draws, and replays them on any units.

    Attributes
    ----------
    actions : tuple
        The user's labels, sorted.
    convergence : Convergence
        ESS and R-hat of the units' effects.
    diagnostics : tuple of Diagnostic
        Findings about the data and the sampling.
    """

    def __init__(
        self, model: ResponseModel, samples: Samples, *, chains: int, convergence: Convergence,
        diagnostics: Sequence[Diagnostic], sampler: str, seed: int,
    ) -> None:  # fmt: skip
        self.model, self.samples, self.convergence = model, samples, convergence
        self.sampler, self.seed = sampler, seed
        self.actions, self.diagnostics = model.trial.actions, tuple(diagnostics)
        self.chains, self.draws = chains, len(next(iter(samples.values()))) // chains
        self.binary = model.family.name == "bernoulli"
        self._replay = model.replay(samples)

    @property
    def outcome(self) -> Hashable:
        """The name of the outcome."""
        return self.model.trial.outcome

    @property
    def family(self) -> str:
        """The name of the outcome's family."""
        return self.model.family.name

    @property
    def priors(self) -> Priors:
        """The priors that were used. Change them with ``replace`` and fit again."""
        return self.model.priors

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
        """Return each action's rows and mean outcome over the fitted units, with a 95% interval."""
        low, high = np.quantile(self._average_outcome, [0.025, 0.975], axis=0)
        columns = {"rows": self.model.trial.counts, "mean": self._average_outcome.mean(axis=0)}
        return pd.DataFrame(columns | {"low": low, "high": high}, pd.Index(self.actions, name="action"))

    def to_pymc(self) -> "pymc.Model":
        """Return the model that was sampled as a PyMC model of the standardised outcome."""
        return self.model.to_pymc()

    def to_datatree(self) -> xr.DataTree:
        """Return the draws in the form that ArviZ takes.

        ``average_outcome`` is in the user's units. The other variables are on the standardised
        scale, and have the same names in `to_pymc`.
        """
        model, trial = self.model, self.model.trial
        found = {"average_outcome": (("action",), self._average_outcome)}
        coords: dict[str, Any] = {"action": [str(action) for action in self.actions]}
        for response in model.layouts:
            for variable in variables_of(model, response):
                if variable.labels:
                    values = self.samples[variable.name][:, variable.sampled]
                    found[variable.name] = ((variable.dimension,), values)
                    coords[variable.dimension] = variable.labels
        posterior = {name: (("chain", "draw", *dims), v) for name, (dims, v) in found.items()}
        for extra in (extra for part in model.parts for extra in part.likelihood.extras):
            values = self.samples[extra.name]
            if np.ptp(values) > 0:
                shared = values.shape[1] == 1
                dims = ("chain", "draw") if shared else ("chain", "draw", "action")
                posterior[extra.name] = (dims, values[:, 0] if shared else values)
        coords |= {"chain": np.arange(self.chains), "draw": np.arange(self.draws)}
        shape, order = (self.chains, self.draws), np.argsort(trial.rows)
        variables = {k: (dims, v.reshape(shape + v.shape[1:])) for k, (dims, v) in posterior.items()}
        observed = xr.Dataset({"outcome": ("row", trial.y[order])}, {"row": trial.rows[order]})
        return xr.DataTree.from_dict(
            {"posterior": xr.Dataset(variables, coords), "observed_data": observed}
        )

    def __repr__(self) -> str:
        trial, table = self.model.trial, self.to_frame()
        features = listing(feature.name for feature in trial.features) or "none"
        lines = [
            f"Posterior for {trial.outcome!r}: {self.model.family.description}",
            f"{count(len(trial.y), 'row')}; features: {features}",
            f"{self.chains} chains of {self.draws:,} draws; units' effects: {self.convergence}",
            "Mean outcome if everyone had the action (95% interval):",
            *(
                f"  {action!r}: {number(row.mean)} ({number(row.low)} to {number(row.high)})"
                for action, row in zip(self.actions, table.itertuples(), strict=True)
            ),
        ]
        return "\n".join([*lines, *(f"! {note}" for note in self.diagnostics)])

    def read_units(self, units: Any) -> tuple[pd.DataFrame, np.ndarray]:
        frame = self.model.trial.table if units is None else as_frame(units, "units")
        return frame, encode(self.model.trial.features, frame)

    def forecast(self, encoded: np.ndarray) -> Sequence[Distribution]:
        return self._replay.forecast(encoded)

    def gaps(self, encoded: np.ndarray) -> list[Gap]:
        return self._support.gaps(encoded)

    def plug_in(self, estimator: Any) -> PlugIn:
        if estimator is None:
            return self._regression
        return EstimatorPlugIn(self.model.trial, self.model.family, estimator)

    @cached_property
    def _support(self) -> Support:
        return Support.of(self.model.trial)

    @cached_property
    def _regression(self) -> PlugIn:
        with single_threaded_blas():
            return RegressionPlugIn(self.model.trial, self.model.family)

    @cached_property
    def _average_outcome(self) -> np.ndarray:
        """The (draw, action) mean over the fitted rows."""
        x = self.model.trial.x

        def total(tile: slice) -> np.ndarray:
            return np.column_stack([outcome.mean.sum(axis=1) for outcome in self.forecast(x[tile])])

        return sum(in_parallel(total, self.tiles(len(x)))) / np.float64(len(x))

    def _gather(
        self, frame: pd.DataFrame, encoded: np.ndarray, name: str,
        values_of: Callable[[Distribution, slice], np.ndarray],
    ) -> xr.DataArray:  # fmt: skip
        shape = (len(self.actions), self.chains * self.draws, len(frame))
        if 8 * np.prod(shape, dtype=float) > _MOST_BYTES:
            raise InputError(
                f"Draws for {len(frame):,} units would take {8 * np.prod(shape) / 1e9:.1f} GB, and the "
                f"limit is {_MOST_BYTES / 1e9:.0f} GB. Ask for fewer units at a time; decide has no limit."
            )
        result = np.empty(shape)

        def fill(tile: slice) -> None:
            for out, outcome in zip(result, self.forecast(encoded[tile]), strict=True):
                out[:, tile] = values_of(outcome, tile)

        list(in_parallel(fill, self.tiles(len(frame))))
        values = np.moveaxis(result.reshape(shape[0], self.chains, self.draws, -1), 0, -1)
        return labelled(values, frame.index, self.actions, name)
