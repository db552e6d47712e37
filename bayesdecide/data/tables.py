"""Finding the columns of a user's table, and turning them into numbers or saying why not."""

import re
from collections.abc import Collection, Hashable, Sequence
from datetime import timedelta
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayesdecide.data.ownership import require_owner
from bayesdecide.errors import InputError
from bayesdecide.messages.text import count, folded, listing

_TRUTH_VALUES = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_CELLS_PEEKED = 20  # a column of lists shows it at once, and testing every cell is slow
_NUMERAL = re.compile(r"[+-]?(0|[1-9]\d*)(\.\d+)?(e[+-]\d+)?")  # "007" is a code, and not 7


def as_frame(table: Any, role: str) -> pd.DataFrame:
    """Return a pandas, polars or Arrow table as a pandas one that has rows."""
    frame = table.to_pandas() if hasattr(table, "to_pandas") else table
    if hasattr(frame, "npartitions"):
        raise InputError(f"For {role} in a Dask DataFrame, use bayesdecide.partitioned.")
    if not isinstance(frame, pd.DataFrame):
        raise InputError(
            f"The {role} must be a pandas, polars or Arrow table, not {type(table).__name__}."
        )
    if len(frame) == 0:
        raise InputError(f"The table of {role} has no rows.")
    return frame


def column(frame: pd.DataFrame, name: Hashable, role: str) -> pd.Series:
    """Return the one column with this name."""
    if not isinstance(name, Hashable) or name not in frame.columns:
        raise InputError(
            f"The {role} column {name!r} is not in the table. "
            f"Its columns are {listing(frame.columns, 30)}."
        )
    values = frame[name]
    if isinstance(values, pd.DataFrame):
        raise InputError(
            f"The table has several columns named {name!r}. Rename or drop the extras."
        )
    return values


def rows_at_fault(values: pd.Series, faulty: ArrayLike) -> str:
    """Name the first rows of a column where `faulty` holds, with what they contain."""
    at_fault = values[np.asarray(faulty, dtype=bool)]
    examples = (f"row {label}: {listing([value])}" for label, value in at_fault.iloc[:3].items())
    return f"{count(len(at_fault), 'row')} ({'; '.join(examples)})"


def names_for_inputs(inputs: Sequence[Any], results: Collection[str]) -> dict[Any, str]:
    """Give a free name to each of the user's columns that is called like a result."""
    names = {}
    for name in inputs:
        if name in results:
            names[name] = f"{name}_input"
            while names[name] in inputs:
                names[name] += "_input"
    return names


def is_missing(values: pd.Series) -> np.ndarray:
    """Tell which cells are empty, counting blank text as empty."""
    if pd.api.types.is_numeric_dtype(values):
        return values.isna().to_numpy()
    if isinstance(values.dtype, pd.StringDtype):
        return (values.isna() | values.str.strip().eq("")).to_numpy(bool)
    try:
        codes, distinct = pd.factorize(values)
    except TypeError:  # cells that hold lists or records, as a Parquet file's may
        return values.isna().to_numpy()
    blank = [isinstance(value, str) and not value.strip() for value in distinct]
    return np.array([*blank, True])[codes]  # an empty cell has the code -1


def is_duration(values: pd.Series) -> bool:
    """Tell whether a column holds lengths of time, in NumPy's, Arrow's or Python's type."""
    return values.dtype.kind == "m" or (
        values.dtype == object and pd.api.types.infer_dtype(values) == "timedelta"
    )


def is_single_precision(values: pd.Series) -> bool:
    """Tell whether a column holds floats of fewer than 64 bits."""
    return str(values.dtype).lower().startswith(("float32", "float16", "float["))


def require_single_values(values: pd.Series) -> None:
    """Refuse a column of lists or records, which Parquet and polars allow."""
    if values.dtype.kind == "O" and not isinstance(values.dtype, pd.CategoricalDtype):
        first = values.head(_CELLS_PEEKED).dropna()
        if not all(isinstance(cell, Hashable) for cell in first):
            raise InputError(
                f"Column {values.name!r} holds lists or records, but one value for each unit is needed."
            )


def label_key(label: object) -> Hashable:
    """Return what all spellings of a label share: "East " is "east", and True is 1, "1.0" and "yes"."""
    if isinstance(label, np.datetime64 | np.timedelta64 | timedelta):
        label = pd.Index([label])[0]  # in pandas' type, so that all print alike
    text = folded(label)
    if _NUMERAL.fullmatch(text):
        return Decimal(text)
    return _TRUTH_VALUES.get(text, text.removesuffix(" 00:00:00"))


def parse_numbers(values: pd.Series) -> np.ndarray:
    """Read a column of any type as floats, with NaN wherever a cell is no number."""
    if pd.api.types.is_numeric_dtype(values):
        return values.to_numpy(dtype=float, na_value=np.nan)
    if is_duration(values):
        days = pd.to_timedelta(values.to_numpy()) / pd.Timedelta(days=1)
        return days.to_numpy(dtype=float, na_value=np.nan)
    codes, distinct = pd.factorize(values)
    words = pd.Series(np.asarray(distinct, dtype=object)).astype(str).str.strip().str.lower()
    parsed = pd.to_numeric(words, errors="coerce").fillna(words.map(_TRUTH_VALUES))
    return np.append(parsed.to_numpy(dtype=float, na_value=np.nan), np.nan)[codes]


def numbers(values: pd.Series, remedy: str = "") -> np.ndarray:
    """Return a column as finite floats, with NaN for empty cells."""
    parsed = parse_numbers(values)
    if np.isfinite(parsed).all():
        return parsed
    is_text = np.isnan(parsed) & ~is_missing(values)
    if is_text.any():
        raise InputError(
            f"Column {values.name!r} should hold numbers but has text in "
            f"{rows_at_fault(values, is_text)}. Correct those cells or leave them empty.{remedy}"
        )
    if np.isinf(parsed).any():
        raise InputError(
            f"Column {values.name!r} is infinite in {rows_at_fault(values, np.isinf(parsed))}. "
            "Correct those cells or leave them empty."
        )
    return parsed


def align(source: pd.Index, target: pd.Index, role: str) -> np.ndarray:
    """Return the position in `source` of each label in `target`. Rows are never paired by position."""
    if source.equals(target):
        return np.arange(len(target))
    if not source.is_unique:
        raise InputError(
            f"{role} cannot be matched to the units: the labels "
            f"{listing(source[source.duplicated()], 3)} repeat. Give every row its own label."
        )
    positions = source.get_indexer(target)
    if (positions < 0).any():
        raise InputError(
            f"{role} must cover every unit by its index label, but the units "
            f"{listing(target[positions < 0], 5)} have no entry."
        )
    return positions


def per_row(source: object, frame: pd.DataFrame, role: str) -> np.ndarray:
    """Return a number for every row, from a column's name or from a Series matched by label."""
    if isinstance(source, pd.Series):
        require_owner(source, frame, role)
        series = source.iloc[align(source.index, frame.index, f"The {role}")].rename(role)
    elif isinstance(source, str):
        series = column(frame, source, role)
    else:
        raise InputError(
            f"The {role} must be a column's name or a Series on the table's index, not "
            f"{type(source).__name__}: values without labels could be paired with the wrong rows."
        )
    values = numbers(series)
    if np.isnan(values).any():
        raise InputError(
            f"The {role} {series.name!r} is missing in {rows_at_fault(series, np.isnan(values))}. "
            "Fill those cells, or leave those rows out."
        )
    return values


def sampling_weights(source: str | pd.Series | None, frame: pd.DataFrame) -> np.ndarray:
    """Return each row's weight, from a column's name or a Series, scaled to a mean of one."""
    if source is None:
        return np.ones(len(frame))
    weights = per_row(source, frame, "weight")
    if (weights < 0).any() or not weights.any():
        where = rows_at_fault(pd.Series(weights, frame.index), weights <= 0)
        raise InputError(
            f"Weights must be positive, or zero for some rows, but are not in {where}."
        )
    return weights / weights.mean()
