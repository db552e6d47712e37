"""Fitting and deciding, as the commands do it."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
import numpy as np
import pandas as pd

import bayesdecide as bd
from bayesdecide.cli.inputs import build_model, read_data, units_reading
from bayesdecide.cli.outputs import refuse_overwriting, write_results
from bayesdecide.cli.request import Request, Searching, Telling
from bayesdecide.cli.searching import columns_of, options_of, rule_of
from bayesdecide.cli.table_files import read_cells
from bayesdecide.cli.values import action_of, costs_of, effect_prior, loss_of, priors_of, split_cost
from bayesdecide.constraints.standard import with_costs
from bayesdecide.data.features import encode
from bayesdecide.data.trial import read_trial
from bayesdecide.errors import InputError
from bayesdecide.losses.base import AppliedLoss
from bayesdecide.messages.text import listing

_DEMO_COST = 1500


def run_demo(out: Path, seed: int) -> None:
    """Decide on the National Supported Work trial."""
    click.echo(
        "The National Supported Work trial (LaLonde 1986; Dehejia and Wahba 1999), from the\n"
        f"causaldata package. Who should get job training, if a place cost ${_DEMO_COST:,}?\n"
    )
    out.mkdir(parents=True, exist_ok=True)
    trial = bd.datasets.supported_work()
    features = ["age", "school", "degree", "married", "earnings_1974", "earnings_1975"]
    posterior = bd.fit(trial, outcome="earnings", action="arm", features=features, seed=seed)
    loss = bd.losses.NetBenefit(value=1.0, cost={"training": _DEMO_COST})
    telling = Telling(
        stands_for="the trainees' lasting prospects",
        manipulable=["earnings_1974", "earnings_1975"],
        origin=f"bayesdecide demo --seed {seed}",
    )
    write_results(bd.decide(posterior, loss), trial, out, {}, telling)


def run_decide(request: Request) -> None:
    """Decide on a user's files, and write the results."""
    job = Job(request)
    write_results(job.decide(), job.cells, request.out, {}, request.telling)


def apply_fit(
    fit: Any,
    path: Path,
    out: Path,
    decimal: str | None,
    searching: Searching,
    *,
    value: float | None,
    costs: Sequence[str],
    risk_aversion: float | None,
    baseline: str | None,
) -> None:
    """Decide for new rows from a saved fit."""
    if value is None or fit.outcomes:
        raise InputError("A saved fit must be of one outcome, and needs --value, with any --cost.")
    trial, priced = fit.trial, [split_cost(text) for text in costs]
    named = [*columns_of(searching), *(cost for _, cost in priced if isinstance(cost, str))]
    reading = units_reading(trial, named, decimal)
    loss = loss_of(value, risk_aversion, costs_of(priced, trial))
    options = options_of(
        searching, [f.name for f in trial.described], lambda label: action_of(label, trial)
    )
    options["baseline"] = baseline and action_of(baseline, trial)
    if not path.is_dir():
        cells = read_cells(path, reading.needed)
        units = reading(cells)
        write_results(bd.decide(fit, loss, units, **options), cells, out, {}, Telling(checks=False))
        return
    shared = {name: options.pop(name) for name in ("constraints", "baseline")}
    if any(options.values()):
        raise InputError(
            "A rule, --cvar and --time-limit need all units at once. Find a rule on one file, and apply its "
            "rule.json to the folder."
        )
    from bayesdecide.cli.folders import opened, write_actions

    write_actions(bd.partitioned.decide(fit, loss, opened(path, reading), **shared), out)


class Job:
    """A request with its files read. Whatever can be checked is checked here, before the fit starts.

    `columns` are others that the units must have, `logged` others that the trial must have, and
    `studies` name the tables to be written.
    """

    def __init__(
        self,
        request: Request,
        columns: Sequence[str] = (),
        studies: Sequence[str] = (),
        logged: Sequence[str] | None = None,
    ) -> None:
        refuse_overwriting([request.trial, request.units], request.out, studies)
        self._request, costs = request, [split_cost(text) for text in request.costs]
        rule_of(request, request.features)
        self._priors = priors_of(request.set_priors)
        more = [
            *columns,
            *columns_of(request),
            *request.telling.by,
            *request.telling.manipulable,
            *(cost for _, cost in costs if isinstance(cost, str)),
        ]
        self.cells, self.data = read_data(
            request, [*(logged or ()), *(more if logged is not None or not request.units else ())]
        )
        self._roles = {n: getattr(request, n) for n in ("outcome", "action", "continuous")}
        self._design = {n: getattr(request, n) for n in ("cluster", "weights", "trials")}
        # Logs may have more actions and clusters than a fit could take.
        for_logs = {"weights": request.weights, "for_logs": True, "copies_within": request.cluster}
        design = self._design if logged is None else for_logs
        self.trial = read_trial(self.data, features=request.features, **self._roles, **design)
        stated = {action_of(label, self.trial) for label in request.actions}
        if stated and stated != set(self.trial.actions):
            raise InputError(
                f"The actions were stated as {listing(request.actions)}, but the file has "
                f"{listing(self.trial.actions)}."
            )
        self.units = self.data
        if request.units:
            reading = units_reading(self.trial, more, request.decimal)
            self.cells = read_cells(request.units, reading.needed)
            self.units = reading(self.cells)
            encode(self.trial.features, self.units)
        self.loss = loss_of(request.value, request.risk_aversion, costs_of(costs, self.trial))
        self.baseline = action_of(request.baseline, self.trial) if request.baseline else None
        # The decision settles the baseline again, so that it can say if it was a guess.
        self._stated_baseline = self.baseline
        if not self.trial.roles.continuous:
            applied = AppliedLoss(self.loss, self.trial.actions, self.units)
            self.baseline = applied.baseline(self.baseline)
        self._search = options_of(
            request, request.features, lambda label: action_of(label, self.trial)
        )
        if self._search["constraints"] and not self.trial.roles.continuous:
            # Limits that conflict do so whatever the losses.
            nothing = pd.DataFrame(0.0, self.units.index, list(self.trial.actions))
            limits = with_costs(self._search["constraints"], self.loss.cost)
            bd.solve(
                nothing,
                self.units,
                constraints=limits,
                baseline=self.baseline,
                weights=request.weights if request.weights in self.units else None,
            )
        self._beliefs = [
            effect_prior(text, "--effect-prior", self.trial, self.baseline)
            for text in request.effect_priors
        ]
        if request.model and (
            request.family or self._priors or self._beliefs or any(self._design.values())
        ):
            raise InputError(
                "With --model, the file sets the family, priors, clusters, weights and trials."
            )
        request.out.mkdir(parents=True, exist_ok=True)

    def decide(self, logs: bd.Logs | None = None) -> Any:
        """Fit and decide, or learn from logs."""
        options: dict[str, Any] = self._search | {
            "baseline": self._stated_baseline,
            "extrapolate": self._request.extrapolate,
        }
        if logs is not None:
            return bd.decide(
                logs, self.loss, self.units if self._request.units else None, **options
            )
        with warnings.catch_warnings(
            action="ignore", category=bd.ConvergenceWarning
        ):  # printed later
            return bd.decide(self._fit(), self.loss, self.units, **options)

    def _fit(self) -> bd.Posterior:
        request = self._request
        if request.model:
            data = self.data.iloc[np.sort(self.trial.rows)]
            return bd.from_pymc(build_model(request, data), data, seed=request.seed, **self._roles)
        return bd.fit(
            self.data,
            features=request.features,
            family=request.family,
            priors=self._priors,
            effect_prior=self._beliefs,
            seed=request.seed,
            **self._roles,
            **self._design,
        )
