"""Deciding for new rows from a saved fit."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import bayesdecide as bd
from bayesdecide.cli.inputs import units_reader
from bayesdecide.cli.outputs import write_results
from bayesdecide.cli.searching import columns_searched, search_arguments
from bayesdecide.cli.settings import ReportSettings, SearchSettings
from bayesdecide.cli.table_files import read_cells
from bayesdecide.cli.values import action_of, columns_among, costs_of, loss_of, split_amount
from bayesdecide.errors import InputError
from bayesdecide.models.ensembles import JointPosterior
from bayesdecide.models.posterior import Posterior


def apply_fit(
    posterior: Posterior | JointPosterior,
    units: Path,
    *,
    out: Path,
    decimal: str | None,
    search: SearchSettings,
    value: float | None,
    costs: Sequence[str],
    risk_aversion: float | None,
    baseline: str | None,
) -> None:
    """Decide for the rows of a file or of a folder, and write the results."""
    if value is None or isinstance(posterior, JointPosterior):
        raise InputError("A saved fit must be of one outcome, and needs --value, with any --cost.")
    trial = posterior.trial
    cost_pairs = [split_amount(text) for text in costs]
    reader = units_reader(trial, [*columns_searched(search), *columns_among(cost_pairs)], decimal)
    loss = loss_of(value, risk_aversion, costs_of(cost_pairs, trial))
    features = [feature.name for feature in trial.covariates]
    arguments = search_arguments(search, features, partial(action_of, trial=trial))
    baseline_action = action_of(baseline, trial) if baseline else baseline

    if not units.is_dir():
        cells = read_cells(units, reader.needed)
        decision = bd.decide(
            posterior, loss, reader.read(cells), baseline=baseline_action, **arguments
        )
        write_results(decision, cells=cells, out=out, report=ReportSettings(checks=False))
        return

    constraints = arguments.pop("constraints")
    if any(arguments.values()):
        raise InputError(
            "A rule, --cvar and --time-limit need all units at once. Find a rule on one file, and apply its "
            "rule.json to the folder."
        )
    from bayesdecide.cli.folders import open_folder, write_actions

    actions = bd.partitioned.decide(
        posterior,
        loss,
        open_folder(units, reader),
        constraints=constraints,
        baseline=baseline_action,
    )
    write_actions(actions, out)
