"""Turning cells as people type them into numbers and labels, or saying why that is ambiguous."""

import re
from collections.abc import Iterable, Mapping
from itertools import product
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from bayesdecide.core.errors import InputError
from bayesdecide.core.features import ZERO_PADDED
from bayesdecide.core.tables import column, rows_at_fault
from bayesdecide.core.text import folded

_NO_NUMBER = {"", "na", "n/a", "nan", "null", "none", "#n/a", ".", "-", "–", "—", "?"}
_TOTAL = re.compile(r"(grand )?(total|sum)s?:?")
_GROUPED = r"[+-]?([1-9]\d{{0,2}}([{0} ']\d{{2,3}})*[{0} ']\d{{3}}|\d*)([{1}]\d*)?([eE][+-]?\d+)?"
# By decimal mark: the pattern of a number, and the marks that group its digits.
_STYLES = {".": (_GROUPED.format(",", "."), "[, ']"), ",": (_GROUPED.format(".", ","), "[. ']")}


def typed(
    table: pd.DataFrame,
    values: Iterable[str],
    labels: Mapping[str, Iterable[Any]],
    decimal: str | None = None,
) -> pd.DataFrame:
    """Return the named columns, with text that spells numbers turned into numbers.

    Parameters
    ----------
    values : names
        Columns that hold numbers if they look so, and labels otherwise.
    labels : mapping
        Columns that hold labels, each with any spellings that are already settled.
    decimal : {".", ","}, optional
        By default, the mark that the file's numbers show.
    """
    result = {name: _labels(column(table, name, "named"), known) for name, known in labels.items()}
    numeric = {}
    for name in values:
        if name in result:
            continue
        cells = result[name] = column(table, name, "named")
        if pd.api.types.is_object_dtype(cells) or pd.api.types.is_string_dtype(cells.dtype):
            text = _tidy(cells)
            if _looks_numeric(text):
                numeric[name] = text
            else:
                result[name] = _labels(cells, ())
    readings = {
        name: {mark: _read(text, mark) for mark in _STYLES} for name, text in numeric.items()
    }
    decimal = decimal or _decimal_mark(readings, numeric, table.attrs.get("delimiter"))
    for name, text in numeric.items():
        # Cells that a workbook stores as numbers have no decimal mark to misread.
        stored = (
            pd.to_numeric(table[name].where([not isinstance(cell, str) for cell in table[name]]))
            if table[name].dtype == object
            else np.nan
        )
        parsed = readings[name][decimal].mask(pd.notna(stored) & text.notna(), stored)
        unread = parsed.isna() & text.notna()
        # What cannot be read stays text, so that the check for stray text can quote it.
        result[name] = parsed.astype(object).mask(unread, table[name]) if unread.any() else parsed
    return pd.DataFrame(result, index=table.index)


def same_label(text: str, labels: Iterable[Any]) -> Any:
    """Return the label that some typed text means, or the text if it means none."""
    for label in labels:
        equal = not isinstance(label, str) and pd.to_numeric(text, errors="coerce") == label
        if equal or folded(label) == folded(text):
            return label
    return text


def ends_in_totals(table: pd.DataFrame) -> bool:
    """Tell whether the last row is named as a total, and holds some column's sum."""
    if len(table) < 2 or not any(_TOTAL.fullmatch(folded(cell)) for cell in table.iloc[-1]):
        return False
    summable = [i for i, cell in enumerate(table.iloc[-1]) if isinstance(cell, str | Real)]
    for position, mark in product(summable, _STYLES):
        numbers = _read(_tidy(table.iloc[:, position]), mark).to_numpy()
        above, last = np.nan_to_num(numbers[:-1]), numbers[-1]
        # One value that is merely repeated, such as a rare flag, is no sum.
        if last and np.count_nonzero(above) > 1 and np.isclose(above.sum(), last, rtol=1e-3):
            return True
    return False


def _labels(cells: pd.Series, known: Iterable[Any]) -> pd.Series:
    """Give each label one spelling: a known one, or else its commonest."""
    if pd.api.types.is_numeric_dtype(cells) or pd.api.types.is_datetime64_any_dtype(cells):
        return cells
    cells = cells.astype(object)
    spelling = {folded(label): label for label in known}
    counts = cells.value_counts()
    mapping = {
        cell: spelling.setdefault(folded(cell), " ".join(str(cell).split()))
        for cell in counts.index
    }
    mapping = {cell: label for cell, label in mapping.items() if label != ""}
    if all(re.fullmatch(r"-?(0|[1-9]\d{0,14})(\.0*)?", str(label)) for label in mapping.values()):
        return cells.map({cell: int(float(label)) for cell, label in mapping.items()}).astype(
            "Int64"
        )
    return cells.map(mapping)


def _tidy(cells: pd.Series) -> pd.Series:
    """Strip what dresses a number, and blank the words that stand for no number."""
    text = cells.astype("string[pyarrow]").str.replace("[\u00a0\u202f]", " ", regex=True)
    text = text.str.replace("[$€£¥]", "", regex=True).str.replace("−", "-").str.replace("’", "'")
    text = text.str.strip().str.replace(r"^\((.*)\)$", r"-\1", regex=True)
    return text.mask(text.str.lower().isin(_NO_NUMBER))


def _looks_numeric(text: pd.Series) -> bool:
    present = text.dropna()
    if present.str.match(ZERO_PADDED.pattern).any():
        return False
    either = "|".join(pattern for pattern, _ in _STYLES.values())
    return len(present) == 0 or present.str.fullmatch(f"(?:{either})").mean() >= 0.2


def _read(text: pd.Series, mark: str) -> pd.Series:
    pattern, grouping = _STYLES[mark]
    valid = (text.str.fullmatch(pattern) & text.str.contains(r"^[+-]?[.,]?\d")).fillna(False)
    digits = text.where(valid).str.replace(grouping, "", regex=True).str.replace(",", ".")
    return digits.str.lstrip("+").astype("float64[pyarrow]").astype(float)


def _decimal_mark(
    readings: Mapping[str, Mapping[str, pd.Series]], texts: Mapping[str, pd.Series], delimiter: Any
) -> str:
    """Return the mark under which more cells are numbers. If none tells, 1.234 is ambiguous."""
    votes = {mark: sum(both[mark].count() for both in readings.values()) for mark in _STYLES}
    if votes["."] != votes[","] or delimiter == ",":
        return max(votes, key=lambda mark: votes[mark])
    for name, both in readings.items():
        differ = (both["."] - both[","]).abs() > 0
        if differ.any():
            raise InputError(
                f"Column {name!r} could have a decimal mark or a thousands separator in "
                f"{rows_at_fault(texts[name], differ)}. Say which with --decimal . or --decimal ,"
            )
    return "."
