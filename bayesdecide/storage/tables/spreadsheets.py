"""Writing CSV files that are safe to open in a spreadsheet."""

import json
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow
from pyarrow import compute

from bayesdecide.data.tables import names_for_inputs

# A spreadsheet runs a cell that starts like this, unless it is a number with a sign.
_FORMULA = r"^([\s\p{Z}\v\x1c-\x1f\x85]*[=+\-@]|[\t\r])"
_NUMBER = r"^\s*[+-]?[\d.,]*([eE][+-]?\d+)?\s*$"


def beside(cells: pd.DataFrame, results: pd.DataFrame) -> pd.DataFrame:
    """Put results after the user's columns, of which those with the same name get a suffix."""
    renamed = names_for_inputs(list(cells.columns), results.columns)
    return pd.concat([cells.rename(columns=renamed), results], axis=1)


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Write a table, with an apostrophe before any text that would run as a formula."""
    columns = [_escape_formulas(cells) for _, cells in table.items()]
    header = _escape_formulas(table.columns.to_series()).tolist()
    pd.concat(columns, axis=1).to_csv(path, index=False, header=header)


def _in_full(cell: object) -> object:
    """Return as whole text the cells that would print cut short, or in Python's own notation."""
    match cell:
        case bytes():
            return cell.hex()
        case Decimal():
            return format(cell, "f")
        case list() | dict() | np.ndarray():
            return json.dumps(cell, ensure_ascii=False, default=_in_json)
    return cell


def _in_json(part: object) -> object:
    return part.tolist() if isinstance(part, np.ndarray) else str(_in_full(part))


def _escape_formulas(cells: pd.Series) -> pd.Series:
    if pd.api.types.is_numeric_dtype(cells):
        return cells
    if cells.dtype == object:
        cells = pd.Series(list(map(_in_full, cells)), cells.index, dtype=object)
    text = cells.astype("string[pyarrow]")
    arrow = pyarrow.array(text)
    starts_as_formula = compute.match_substring_regex(arrow, _FORMULA)
    is_number = compute.match_substring_regex(arrow, _NUMBER)
    is_formula = compute.and_not(starts_as_formula, is_number)
    is_formula = is_formula.fill_null(False).to_numpy(zero_copy_only=False)
    return text.mask(is_formula, "'" + text) if is_formula.any() else text
