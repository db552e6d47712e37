"""Writing CSV files that are safe to open in a spreadsheet."""

import json
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow
from pyarrow import compute

from bayesdecide.data.tables import names_for_inputs

_FORMULA = r"^([\s\p{Z}\v\x1c-\x1f\x85]*[=+\-@]|[\t\r])"
_NUMBER = r"^\s*[+-]?[\d.,]*([eE][+-]?\d+)?\s*$"


def beside(cells: pd.DataFrame, results: pd.DataFrame) -> pd.DataFrame:
    """Put results after the user's own columns, of which those with the same name get a suffix."""
    renamed = names_for_inputs(list(cells.columns), results.columns)
    return pd.concat([cells.rename(columns=renamed), results], axis=1)


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Write a table, with an apostrophe before any text that would run as a formula."""
    safe = pd.concat([_inert(table.iloc[:, i]) for i in range(table.shape[1])], axis=1)
    safe.to_csv(path, index=False, header=_inert(table.columns.to_series()).tolist())


def _written(cell: Any) -> Any:
    """Return as whole text the cells that would print cut short, or in Python's own notation."""
    match cell:
        case bytes():
            return cell.hex()
        case Decimal():
            return format(cell, "f")
        case list() | dict() | np.ndarray():
            return json.dumps(cell, ensure_ascii=False, default=_in_json)
    return cell


def _in_json(part: Any) -> Any:
    return part.tolist() if isinstance(part, np.ndarray) else str(_written(part))


def _inert(cells: pd.Series) -> pd.Series:
    if pd.api.types.is_numeric_dtype(cells):
        return cells
    if cells.dtype == object:
        cells = pd.Series(list(map(_written, cells)), cells.index, dtype=object)
    text = cells.astype("string[pyarrow]")
    arrow = pyarrow.array(text)
    runs = compute.and_not(
        *(compute.match_substring_regex(arrow, own) for own in (_FORMULA, _NUMBER))
    )
    runs = runs.fill_null(False).to_numpy(zero_copy_only=False)
    return text.mask(runs, "'" + text) if runs.any() else text
