"""Reading the files that a command names."""

import runpy
import traceback
from typing import Any

import pandas as pd

from bayesdecide.cli.request import Request
from bayesdecide.cli.table_files import read_cells
from bayesdecide.data.actions import looks_like_a_dose
from bayesdecide.data.trial import Trial
from bayesdecide.errors import InputError
from bayesdecide.storage.tables.headers import respelled
from bayesdecide.storage.tables.reading import Reading


def read_data(request: Request, more: list[str]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the trial's cells as written, and the columns that are used with their types."""
    if stray := set(request.categorical) - set(request.features):
        raise InputError(f"--categorical names {sorted(stray)}, which --features does not.")
    design = [name for name in (request.cluster, request.weights, request.trials) if name]
    named = [request.outcome, request.action, *request.features, *design, *more]
    cells = read_cells(request.trial, named)
    labels = dict.fromkeys([*request.categorical, *filter(None, [request.cluster])], ())
    numbers = [name for name in (request.outcome, request.weights, request.trials) if name]
    numbers += [request.action] * bool(request.continuous)
    # A model file may use columns that the command does not name.
    others = list(respelled(cells, named).columns) if request.model else []
    data = Reading(named, others, labels, request.decimal, numbers)(cells)
    if (
        not (request.continuous or looks_like_a_dose(data[request.action]))
        or request.continuous is False
    ):
        as_labels = Reading([request.action], (), {request.action: ()}, request.decimal)
        data[request.action] = as_labels(cells)[request.action]
    return cells, data.astype(dict.fromkeys(request.categorical, "category"))


def units_reading(trial: Trial, more: list[str], decimal: str | None) -> Reading:
    """Return how to read units as the trial's columns were read."""
    needed = [str(f.name) for f in trial.features if f.kind != "cluster"]
    clusters = [str(f.name) for f in trial.features if f.kind == "cluster"]
    levels = {str(f.name): f.levels for f in trial.features if f.levels}
    numbers = [str(f.name) for f in trial.features if f.kind in ("number", "trials")]
    return Reading(
        [*needed, *more],
        [*clusters, *filter(None, [trial.roles.weights])],
        levels,
        decimal,
        numbers,
    )


def build_model(request: Request, data: pd.DataFrame) -> Any:
    """Run the user's model file."""
    try:
        build = runpy.run_path(str(request.model))["build"]
        return build(data, request.outcome, request.action, request.features)
    except Exception as error:  # the file is the user's, so any failure in it is their mistake
        frames = [
            f for f in traceback.extract_tb(error.__traceback__) if f.filename == str(request.model)
        ]
        where = f" at line {frames[-1].lineno}" if frames else ""
        raise InputError(
            f"{request.model} failed{where}: {type(error).__name__}: {error}. It must define "
            "build(data, outcome, action, features), which returns a PyMC model."
        ) from error
