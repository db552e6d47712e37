"""A fitted model as the user sees it: predictions, summaries, checks and exports.

The imports inside methods keep the samplers and SciPy's root finder out of start-up.
"""

import math
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from bayesdecide.data.labels import labelled
from bayesdecide.data.trial import assemble_trial
from bayesdecide.distributions import Distribution
from bayesdecide.errors import InputError
from bayesdecide.messages.display import NotebookDisplay
from bayesdecide.messages.text import count, listing, number
from bayesdecide.models.base import Model, Run, Variables
from bayesdecide.models.checks import PredictiveCheck, check_predictions, log_likelihood
from bayesdecide.models.draws import DOSE_GRID_SIZE, ModelDraws
from bayesdecide.models.effect_prior import EffectPrior
from bayesdecide.models.priors import Priors
from bayesdecide.runtime.parallel import in_parallel
from bayesdecide.runtime.unit_random import keyed_normals, unit_keys

if TYPE_CHECKING:
    import pymc

    from bayesdecide.models.sampling import Sampler

_MOST_BYTES = 4e9  # a larger array of draws is refused, sooner than exhaust the memory
_PRIOR_CHECK_DRAWS = 200  # more would steady the tails of the prior check, and take longer
_BRIEF_DRAWS = 200  # for each chain of a brief refit, which gives up precision for time


class Posterior(NotebookDisplay, ModelDraws):
    """The result of `fit`. It keeps parameter draws, and predicts from them for any units.

    Attributes
    ----------
    actions : tuple
        The user's labels, sorted; for a dose, a grid over the doses tried.
    convergence : Convergence
        ESS and R-hat of the units' effects.
    effect_priors : tuple of EffectPrior
    diagnostics : tuple of Diagnostic
        Findings about the data and the sampling.

    Examples
    --------
    >>> import bayesdecide as bd
    >>> trial = bd.datasets.supported_work()
    >>> posterior = bd.fit(
    ...     trial, outcome="earnings", action="arm", features=["age"], family="normal", progress=False
    ... )
    >>> posterior.to_frame()["rows"].to_dict()
    {'none': 260, 'training': 185}
    >>> dict(posterior.expected_outcome(trial.head(3)).sizes)
    {'chain': 2, 'draw': 500, 'unit': 3, 'action': 2}
    """

    @classmethod
    def sampled(
        cls,
        model: Model,
        run: Run,
        effect_priors: Sequence[EffectPrior] = (),
        sampler: "Sampler | None" = None,
    ) -> Self:
        """Sample a model, under any priors on its average effects, by default with its usual sampler."""
        from bayesdecide.models.sampling import sample_model

        if effect_priors:
            from bayesdecide.models.reweighting.beliefs import oversampled, with_effect_priors

            unweighted = cls.sampled(model, oversampled(model, run), sampler=sampler)
            return with_effect_priors(unweighted, effect_priors, run.draws)
        samples, convergence, diagnostics = sample_model(model, run, sampler)
        return cls(
            model,
            samples,
            chains=run.chains,
            convergence=convergence,
            diagnostics=[*model.trial.diagnostics, *diagnostics, *convergence.diagnostics()],
            sampler=model.sampler if sampler is None else sampler.name,
            seed=run.seed,
        )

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
        """Return draws of each unit's outcome under each action, noise included.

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
            return outcome.from_normal(keyed_normals(keys[tile], self.chains * self.draws))

        return self._gather(frame, encoded, "predictive", draw)

    def to_frame(self) -> pd.DataFrame:
        """Return each action's mean outcome over the fitted units, with a 95% interval."""
        low, high = np.quantile(self._average_outcome, [0.025, 0.975], axis=0)
        columns = {"mean": self._average_outcome.mean(axis=0), "low": low, "high": high}
        if not self.continuous:
            columns = {"rows": self.trial.counts} | columns
        return pd.DataFrame(columns, index=pd.Index(self.actions, name="action"))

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

        source = before_data(self, _PRIOR_CHECK_DRAWS) if prior else self
        return check_predictions(self.trial, source.respond, prior=prior, seed=self.seed)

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
        trial = self.trial
        parameters, labels = self.model.variables(self.samples)
        variables = {"average_outcome": (("action",), self._average_outcome), **parameters}
        action_labels = {"action": list(map(str, self.actions))}
        table_order = np.argsort(trial.rows)
        row_labels = {"row": trial.rows[table_order]}
        groups = {
            "posterior": self._dataset(variables, action_labels | labels),
            "observed_data": xr.Dataset({"outcome": ("row", trial.y[table_order])}, row_labels),
        }
        if pointwise:
            n_rows = len(table_order)
            _require_room(self.chains * self.draws * n_rows, n_rows)
            log_density, _ = log_likelihood(trial, self._predictor)
            by_row = (("row",), log_density[:, table_order])
            groups["log_likelihood"] = self._dataset({"outcome": by_row}, row_labels)
        return xr.DataTree.from_dict(groups)

    def __repr__(self) -> str:
        features = listing(feature.name for feature in self.trial.covariates) or "none"
        lines = [
            f"Posterior for {self.outcome!r}: {self.model.description}",
            f"{count(len(self.trial.y), 'row')}; features: {features}",
            *(f"Prior: {effect_prior}" for effect_prior in self.effect_priors),
            f"{self.chains} chains of {self.draws:,} draws; units' effects: {self.convergence}",
            "Mean outcome if everyone had the action (95% interval):",
            *self._mean_outcome_lines(),
            *(f"! {diagnostic}" for diagnostic in self.diagnostics),
        ]
        return "\n".join(lines)

    def refit(self, table: pd.DataFrame, brief: bool = False) -> Self:
        from bayesdecide.models.sampling import rebuilt

        trial = assemble_trial(table, self.trial.roles, self.trial.features, ())
        run = rerun_of(self)
        if brief and self.sampler == "gibbs" and not self.effect_priors:
            run = run._replace(chains=2, draws=_BRIEF_DRAWS, patience=0)
        return self.sampled(rebuilt(self.model, trial), run, self.effect_priors)

    def _mean_outcome_lines(self) -> list[str]:
        """Return a line for each action, or for five doses spread over the grid."""
        if self.continuous:
            table = self.at_doses(self.actions[:: DOSE_GRID_SIZE // 4]).to_frame()
            names = [number(dose) for dose in table.index.tolist()]
        else:
            table = self.to_frame()
            names = [repr(action) for action in table.index.tolist()]
        return [
            f"  {name}: {number(row.mean)} ({number(row.low)} to {number(row.high)})"
            for name, row in zip(names, table.itertuples(), strict=True)
        ]

    def _dataset(self, variables: Variables, labels: dict[str, Any]) -> xr.Dataset:
        """Return variables with their first axis split into chain and draw."""
        by_chain = {
            name: (
                ("chain", "draw", *dimensions),
                draws.reshape(self.chains, self.draws, *draws.shape[1:]),
            )
            for name, (dimensions, draws) in variables.items()
        }
        index = {"chain": np.arange(self.chains), "draw": np.arange(self.draws)}
        return xr.Dataset(by_chain, index | labels)

    def _gather(
        self,
        frame: pd.DataFrame,
        encoded: np.ndarray,
        name: str,
        values_of: Callable[[Distribution, slice], np.ndarray],
    ) -> xr.DataArray:
        """Collect each tile's (draw, unit) values under each action into one labelled array."""
        shape = (len(self.actions), self.chains * self.draws, len(frame))
        _require_room(math.prod(shape), len(frame))
        by_action = np.empty(shape)

        def fill(tile: slice) -> None:
            for values, outcome in zip(by_action, self.forecast(encoded[tile]), strict=True):
                values[:, tile] = values_of(outcome, tile)

        list(in_parallel(fill, self.tiles(len(frame))))
        by_chain = by_action.reshape(len(self.actions), self.chains, self.draws, -1)
        return labelled(np.moveaxis(by_chain, 0, -1), frame.index, self.actions, name)


def rerun_of(posterior: Posterior) -> Run:
    """Return a run with as many draws as a posterior has, and no fewer than by default.

    Another seed keeps the two fits' Monte Carlo errors apart.
    """
    default = Run()
    chains = max(default.chains, posterior.chains)
    draws = max(default.draws, posterior.chains * posterior.draws // chains)
    return Run(chains=chains, draws=draws, seed=posterior.seed + 1)


def _require_room(n_values: int, n_units: int) -> None:
    n_bytes = 8 * n_values
    if n_bytes > _MOST_BYTES:
        raise InputError(
            f"Draws for {n_units:,} units would take {n_bytes / 1e9:.1f} GB, and the limit is "
            f"{_MOST_BYTES / 1e9:.0f} GB. Ask for fewer units at a time; decide has no limit."
        )
