"""A trial's table inside a saved fit."""

import io
import json
from typing import Any

import numpy as np
import pandas as pd

from bayesdecide.data.trial import Trial


def table_to_bytes(trial: Trial) -> np.ndarray:
    """Write the index and the used columns as Parquet, by position since names may be anything."""
    index = trial.table.index
    columns = [pd.Series(index.get_level_values(level)) for level in range(index.nlevels)]
    columns += [trial.table[name].reset_index(drop=True) for name in trial.columns]
    stored = {}
    for position, values in enumerate(columns):
        if pd.api.types.infer_dtype(values.astype(object)).startswith(("mixed", "interval")):
            stored[f"{position} json"] = values.astype(object).map(_as_json, na_action="ignore")
        else:
            stored[f"{position}"] = values
    return np.frombuffer(pd.DataFrame(stored).to_parquet(), np.uint8)


def _as_json(value: Any) -> str:
    return json.dumps(value, default=lambda v: v.item() if isinstance(v, np.generic) else str(v))


def table_from_bytes(stored: np.ndarray, index_names: list[Any], names: list[Any]) -> pd.DataFrame:
    """Undo `table_to_bytes`."""
    table = pd.read_parquet(io.BytesIO(stored.tobytes()))
    for name in table.columns[table.columns.str.endswith("json")]:
        table[name] = table[name].astype(object).map(json.loads, na_action="ignore")
    table = table.set_index(list(table.columns[: len(index_names)])).rename_axis(index_names)
    return table.set_axis(names, axis=1)
