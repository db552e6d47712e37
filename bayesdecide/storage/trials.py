"""A fit's trial as plain data, and back. Its table is a Parquet file held as an array of bytes."""

import io
import json
from collections.abc import Hashable

import numpy as np
import pandas as pd

from bayesdecide.data.features import Feature
from bayesdecide.data.trial import Roles, Trial, assemble_trial
from bayesdecide.storage.plain import Groups, Record

_NOT_IN_PARQUET = ("mixed", "interval")  # columns of these inferred types are written cell by cell


def trial_to_record(trial: Trial) -> tuple[Record, Groups]:
    """Return what goes into JSON, and the arrays by group."""
    record = {
        "roles": _roles_to_record(trial.roles),
        "features": [_feature_to_record(feature) for feature in trial.features],
        "columns": trial.columns,
        "index_names": trial.table.index.names,
    }
    return record, {"table": {"parquet": _table_to_bytes(trial)}}


def trial_from_record(record: Record, groups: Groups) -> Trial:
    """Undo `trial_to_record`."""
    features = [_feature_from_record(feature) for feature in record["features"]]
    table = _table_from_bytes(groups["table"]["parquet"], record["index_names"], record["columns"])
    return assemble_trial(table, _roles_from_record(record["roles"]), features, ())


def _roles_to_record(roles: Roles) -> Record:
    return {
        "outcome": roles.outcome,
        "action": roles.action,
        "weights": roles.weights,
        "continuous": roles.continuous,
    }


def _roles_from_record(record: Record) -> Roles:
    return Roles(
        outcome=record["outcome"],
        action=record["action"],
        weights=record["weights"],
        continuous=record["continuous"],
    )


def _feature_to_record(feature: Feature) -> Record:
    return {
        "name": feature.name,
        "kind": feature.kind,
        "levels": feature.levels,
        "time_zone": feature.time_zone,
        "date_order": feature.date_order,
    }


def _feature_from_record(record: Record) -> Feature:
    return Feature(
        name=record["name"],
        kind=record["kind"],
        levels=tuple(record["levels"]),
        time_zone=record.get("time_zone", "UTC"),
        date_order=record.get("date_order"),
    )


def _table_to_bytes(trial: Trial) -> np.ndarray:
    """Write the index and the used columns as Parquet, by position since names may be anything."""
    index = trial.table.index
    columns = [pd.Series(index.get_level_values(level)) for level in range(index.nlevels)]
    columns += [trial.table[name].reset_index(drop=True) for name in trial.columns]
    stored = {}
    for position, values in enumerate(columns):
        cells = values.astype(object)
        if pd.api.types.infer_dtype(cells).startswith(_NOT_IN_PARQUET):
            stored[f"{position} json"] = cells.map(_cell_to_json, na_action="ignore")
        else:
            stored[f"{position}"] = values
    return np.frombuffer(pd.DataFrame(stored).to_parquet(), np.uint8)


def _cell_to_json(cell: object) -> str:
    def simplified(value: object) -> object:
        return value.item() if isinstance(value, np.generic) else str(value)

    return json.dumps(cell, default=simplified)


def _table_from_bytes(
    stored: np.ndarray, index_names: list[Hashable], column_names: list[Hashable]
) -> pd.DataFrame:
    table = pd.read_parquet(io.BytesIO(stored.tobytes()))
    for name in table.columns[table.columns.str.endswith("json")]:
        table[name] = table[name].astype(object).map(json.loads, na_action="ignore")
    index_columns = list(table.columns[: len(index_names)])
    table = table.set_index(index_columns).rename_axis(index_names)
    return table.set_axis(column_names, axis=1)
