"""Reading and checking a command's files, and then fitting and deciding."""

import warnings
from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import bayesdecide as bd
from bayesdecide.cli.inputs import build_model, read_data, units_reader
from bayesdecide.cli.outputs import refuse_overwriting
from bayesdecide.cli.searching import columns_searched, rule_of, search_arguments
from bayesdecide.cli.settings import Settings
from bayesdecide.cli.table_files import read_cells
from bayesdecide.cli.values import (
    action_of,
    columns_among,
    costs_of,
    effect_prior,
    loss_of,
    priors_of,
    split_amount,
)
from bayesdecide.constraints.standard import with_costs
from bayesdecide.data.features import encode
from bayesdecide.data.trial import Trial, read_trial
from bayesdecide.errors import InputError
from bayesdecide.losses.base import AppliedLoss
from bayesdecide.messages.text import listing


class Analysis:
    """A command's settings with its files read. All that can be checked before the fit is checked here.

    Parameters
    ----------
    settings : Settings
    unit_columns : sequence of str
        Columns that the units must have, besides those that the settings name.
    studies : sequence of str
        The names of the tables that will be written beside the decision.
    log_columns : sequence of str, optional
        If given, the trial is also used as logs, and must have these columns and all that the units have.

    Attributes
    ----------
    data, units : pandas.DataFrame
        The columns that are used, with their types: of the trial, and of those to decide for.
    cells : pandas.DataFrame
        The units as their file has them, to be written beside their actions.
    trial : Trial
    loss : Loss
    baseline : label or None
        The stated baseline or else the default one, which for a dose is left as None.
    """

    def __init__(
        self,
        settings: Settings,
        *,
        unit_columns: Sequence[str] = (),
        studies: Sequence[str] = (),
        log_columns: Sequence[str] | None = None,
    ) -> None:
        self._settings = settings
        refuse_overwriting([settings.trial, settings.units], settings.out, studies)
        # Mistakes in the options are reported before any file is read.
        costs = [split_amount(text) for text in settings.costs]
        rule_of(settings, settings.features)
        self._priors = priors_of(settings.set_priors)

        unit_columns = [
            *unit_columns,
            *columns_searched(settings),
            *settings.report.by,
            *settings.report.manipulable,
            *columns_among(costs),
        ]
        is_logs = log_columns is not None
        trial_columns = list(log_columns or ())
        if is_logs or not settings.units:
            trial_columns += unit_columns
        self.cells, self.data = read_data(settings, trial_columns)
        self.trial = self._read_trial(is_logs=is_logs)
        self._require_stated_actions()
        self.units = self.data
        if settings.units:
            reader = units_reader(self.trial, unit_columns, settings.decimal)
            if settings.model:  # it may read any column, and checks those that could mislead it
                roles = (settings.outcome, settings.action)
                others = [name for name in self.data.columns if name not in roles]
                reader = replace(reader, optional=[*reader.optional, *others])
            self.cells = read_cells(settings.units, reader.needed)
            self.units = reader.read(self.cells)
            encode(self.trial.features, self.units)  # refuses a cell that the fit could not read

        self.loss = loss_of(settings.value, settings.risk_aversion, costs_of(costs, self.trial))
        # The decision settles the baseline again, so that it can say if it was a guess.
        self._stated_baseline = (
            action_of(settings.baseline, self.trial) if settings.baseline else None
        )
        self.baseline = self._settled_baseline()
        self._search = search_arguments(
            settings, settings.features, partial(action_of, trial=self.trial)
        )
        self._require_feasible_constraints()
        self._effect_priors = [
            effect_prior(text, "--effect-prior", self.trial, self.baseline)
            for text in settings.effect_priors
        ]
        self._refuse_options_beside_model()
        settings.out.mkdir(parents=True, exist_ok=True)

    def decide(self) -> bd.Decision:
        """Fit the trial, and decide for the units."""
        # The decision's diagnostics say the same, and are printed with it.
        with warnings.catch_warnings(action="ignore", category=bd.ConvergenceWarning):
            return bd.decide(self._fit(), self.loss, self.units, **self._decide_arguments())

    def decide_from_logs(self, logs: bd.Logs) -> bd.Decision:
        """Learn a rule from logs, with no Bayesian model."""
        units = self.units if self._settings.units else None
        return bd.decide(logs, self.loss, units, **self._decide_arguments())

    def _decide_arguments(self) -> dict[str, Any]:
        return self._search | {
            "baseline": self._stated_baseline,
            "extrapolate": self._settings.extrapolate,
        }

    def _fit(self) -> bd.Posterior:
        settings = self._settings
        if settings.model:
            complete_rows = self.data.iloc[np.sort(self.trial.rows)]
            return bd.from_pymc(
                build_model(settings, complete_rows),
                complete_rows,
                outcome=settings.outcome,
                action=settings.action,
                continuous=settings.continuous,
                seed=settings.seed,
            )
        return bd.fit(
            self.data,
            outcome=settings.outcome,
            action=settings.action,
            features=settings.features,
            continuous=settings.continuous,
            cluster=settings.cluster,
            weights=settings.weights,
            trials=settings.trials,
            family=settings.family,
            priors=self._priors,
            effect_prior=self._effect_priors,
            seed=settings.seed,
        )

    def _read_trial(self, *, is_logs: bool) -> Trial:
        settings = self._settings
        read = partial(
            read_trial,
            self.data,
            outcome=settings.outcome,
            action=settings.action,
            features=settings.features,
            continuous=settings.continuous,
            weights=settings.weights,
        )
        if is_logs:  # logs may have more actions and clusters than a fit could take
            return read(for_logs=True, copies_within=settings.cluster)
        return read(cluster=settings.cluster, trials=settings.trials)

    def _settled_baseline(self) -> Hashable | None:
        if self.trial.roles.continuous:
            return self._stated_baseline
        return AppliedLoss(self.loss, self.trial.actions, self.units).baseline(
            self._stated_baseline
        )

    def _require_stated_actions(self) -> None:
        stated = {action_of(label, self.trial) for label in self._settings.actions}
        if stated and stated != set(self.trial.actions):
            raise InputError(
                f"The actions were stated as {listing(self._settings.actions)}, but the file has "
                f"{listing(self.trial.actions)}."
            )

    def _require_feasible_constraints(self) -> None:
        """Solve with no losses at all, since limits that conflict do so whatever the losses."""
        constraints = self._search["constraints"]
        if not constraints or self.trial.roles.continuous:
            return
        weights = self._settings.weights
        bd.solve(
            pd.DataFrame(0.0, index=self.units.index, columns=list(self.trial.actions)),
            self.units,
            constraints=with_costs(constraints, self.loss.cost),
            baseline=self.baseline,
            weights=weights if weights in self.units else None,
        )

    def _refuse_options_beside_model(self) -> None:
        settings = self._settings
        options_of_built_in_model = (
            settings.family,
            self._priors,
            self._effect_priors,
            settings.cluster,
            settings.weights,
            settings.trials,
        )
        if settings.model and any(options_of_built_in_model):
            raise InputError(
                "With --model, the file sets the family, priors, clusters, weights and trials."
            )
