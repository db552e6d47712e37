"""Writing CSV files that are safe to open in a spreadsheet."""

from pathlib import Path

import pandas as pd

_FORMULA = r"\s*[=+\-@]|[\t\r]"
_NUMBER = r"\s*[+-]?[\d.,]*([eE][+-]?\d+)?\s*"


def beside(cells: pd.DataFrame, results: pd.DataFrame) -> pd.DataFrame:
    """Put results after the user's own columns, of which those with the same name get a suffix."""
    return pd.concat(
        [cells.rename(columns=lambda name: f"{name}_input" if name in results else name), results],
        axis=1,
    )


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Write a table, with an apostrophe before any text that would run as a formula."""
    safe = pd.concat([_inert(table.iloc[:, i]) for i in range(table.shape[1])], axis=1)
    safe.to_csv(path, index=False, header=_inert(table.columns.to_series()).tolist())


def _inert(cells: pd.Series) -> pd.Series:
    if pd.api.types.is_numeric_dtype(cells):
        return cells
    text = cells.astype("string")
    runs = text.str.match(f"(?:{_FORMULA})") & ~text.str.fullmatch(_NUMBER)
    return text.mask(runs.fillna(False), "'" + text)
