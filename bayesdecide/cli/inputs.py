"""Reading the files that a command names."""

import runpy
import traceback
from collections.abc import Sequence
from typing import Any

import pandas as pd

from bayesdecide.cli.settings import Settings
from bayesdecide.cli.table_files import read_cells
from bayesdecide.data.actions import looks_like_a_dose
from bayesdecide.data.trial import Trial
from bayesdecide.errors import InputError
from bayesdecide.storage.tables.column_reader import ColumnReader
from bayesdecide.storage.tables.headers import respelled


def read_data(
    settings: Settings, extra_columns: Sequence[str]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the trial's cells as written, and the columns that are used with their types."""
    stray = set(settings.categorical) - set(settings.features)
    if stray:
        raise InputError(f"--categorical names {sorted(stray)}, which --features does not.")
    design = _stated(settings.cluster, settings.weights, settings.trials)
    needed = [settings.outcome, settings.action, *settings.features, *design, *extra_columns]
    cells = read_cells(settings.trial, needed)

    numbers = _stated(settings.outcome, settings.weights, settings.trials)
    if settings.continuous:
        numbers.append(settings.action)
    reader = ColumnReader(
        needed=needed,
        # A model file may use columns that the command does not name.
        optional=list(respelled(cells, needed).columns) if settings.model else [],
        labels=dict.fromkeys([*settings.categorical, *_stated(settings.cluster)], ()),
        numbers=numbers,
        decimal=settings.decimal,
    )
    data = reader.read(cells)

    is_dose = settings.continuous
    if is_dose is None:
        is_dose = looks_like_a_dose(data[settings.action])
    if not is_dose:
        as_labels = ColumnReader(
            needed=[settings.action], labels={settings.action: ()}, decimal=settings.decimal
        )
        data[settings.action] = as_labels.read(cells)[settings.action]
    return cells, data.astype(dict.fromkeys(settings.categorical, "category"))


def units_reader(trial: Trial, extra_columns: Sequence[str], decimal: str | None) -> ColumnReader:
    """Return a reader that reads units as the trial's columns were read."""
    features = {str(feature.name): feature for feature in trial.features}
    clusters = [name for name, feature in features.items() if feature.kind == "cluster"]
    needed = [name for name in features if name not in clusters]
    return ColumnReader(
        needed=[*needed, *extra_columns],
        optional=[*clusters, *_stated(trial.roles.weights)],
        labels={name: feature.levels for name, feature in features.items() if feature.levels},
        numbers=[
            name for name, feature in features.items() if feature.kind in ("number", "trials")
        ],
        decimal=decimal,
    )


def build_model(settings: Settings, data: pd.DataFrame) -> Any:
    """Run the user's model file, and return whatever its ``build`` gives."""
    try:
        build = runpy.run_path(str(settings.model))["build"]
        return build(data, settings.outcome, settings.action, settings.features)
    except Exception as error:  # the file is the user's, so any failure in it is their mistake
        frames = [
            frame
            for frame in traceback.extract_tb(error.__traceback__)
            if frame.filename == str(settings.model)
        ]
        where = f" at line {frames[-1].lineno}" if frames else ""
        raise InputError(
            f"{settings.model} failed{where}: {type(error).__name__}: {error}. It must define "
            "build(data, outcome, action, features), which returns a PyMC model."
        ) from error


def _stated(*names: str | None) -> list[str]:
    return [name for name in names if name]
