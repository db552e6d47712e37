"""Turning cells as people type them into numbers and labels, or saying why that is ambiguous."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayesdecide.data.dates import looks_like_dates
from bayesdecide.data.features import ZERO_PADDED
from bayesdecide.data.tables import column, label_key, require_single_values, rows_at_fault
from bayesdecide.errors import InputError
from bayesdecide.messages.text import folded

NO_NUMBER = {"", "na", "n/a", "nan", "null", "none", "#n/a", ".", "-", "–", "—", "?"}
_SPREADSHEET_ERRORS = (
    "#DIV/0!",
    "#VALUE!",
    "#REF!",
    "#NAME?",
    "#NUM!",
    "#NULL!",
    "#SPILL!",
    "#CALC!",
)
_WORDS_SEEN = 200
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
    numeric, stored = {}, {}
    for name in values:
        if name in result:
            continue
        cells = result[name] = _by_own_type(column(table, name, "named"))
        if isinstance(cells.dtype, pd.StringDtype) or pd.api.types.is_object_dtype(cells):
            text = tidy(cells)
            if looks_numeric(text):
                # Cells that a workbook stores as numbers have no decimal mark to misread.
                stored[name] = _stored_numbers(cells)
                numeric[name] = text.mask(stored[name].notna())
            else:
                result[name] = _labels(cells.mask(_stands_for_nothing(text)), ())
    readings = {
        name: {mark: read_numbers(text, mark) for mark in _STYLES} for name, text in numeric.items()
    }
    decimal = decimal or _decimal_mark(readings, numeric, table.attrs.get("delimiter"))
    for name, text in numeric.items():
        parsed = readings[name][decimal].fillna(stored[name])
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


def _stands_for_nothing(text: pd.Series) -> pd.Series:
    """Tell which cells, such as "NA", are gaps among dates or truth values. Elsewhere they are labels."""
    words = text.dropna().unique()
    is_typed = set(map(folded, words)) <= {"true", "false"} or looks_like_dates(words[:_WORDS_SEEN])
    return text.isna() & is_typed


def _stored_numbers(cells: pd.Series) -> pd.Series:
    if cells.dtype != object:
        return pd.Series(np.nan, cells.index)
    return cells.where([isinstance(cell, int | float) for cell in cells]).astype(float)


def _by_own_type(cells: pd.Series) -> pd.Series:
    """Give a column of typed cells, such as decimals or dates, the type that they share."""
    require_single_values(cells)
    if cells.dtype != object:
        return cells
    inferred = pd.api.types.infer_dtype(cells)
    if inferred in ("decimal", "mixed-integer-float"):
        return cells.astype(float)
    if inferred in ("date", "datetime"):
        return pd.to_datetime(cells)
    return cells.convert_dtypes() if inferred not in ("string", "empty") else cells


def _labels(cells: pd.Series, known: Iterable[Any]) -> pd.Series:
    """Give each label one spelling: a known one, or else its commonest."""
    cells = _by_own_type(cells)
    if pd.api.types.is_numeric_dtype(cells) or pd.api.types.is_datetime64_any_dtype(cells):
        return cells
    cells = cells.astype(object)
    # An error means that a formula failed, and not that the unit has some level or none.
    if (failed := cells.isin(_SPREADSHEET_ERRORS)).any():
        raise InputError(
            f"Column {cells.name!r} has a spreadsheet's error in {rows_at_fault(cells, failed)}. "
            "Correct those cells or leave them empty."
        )
    known = list(known)
    exactly = {str(label): label for label in known}
    by_value = {label_key(label): label for label in known}
    commonest: dict[str, str] = {}
    mapping = {}
    for cell in cells.value_counts().index:
        # A space after the delimiter makes a CSV reader keep the quotes.
        text = re.sub(r'^ +"(.*)"\s*$', r"\1", str(cell))
        own = commonest.setdefault(folded(text), " ".join(text.split()))
        mapping[cell] = exactly.get(text.strip(), by_value.get(label_key(text), own))
    mapping = {cell: label for cell, label in mapping.items() if label != ""}
    if all(re.fullmatch(r"-?(0|[1-9]\d{0,14})(\.0*)?", str(label)) for label in mapping.values()):
        return cells.map({cell: int(float(label)) for cell, label in mapping.items()}).astype(
            "Int64"
        )
    return cells.map(mapping)


def tidy(cells: pd.Series) -> pd.Series:
    """Strip what dresses a number, and blank the words that stand for no number."""
    text = cells.astype("string[pyarrow]").str.replace("[\u00a0\u202f]", " ", regex=True)
    text = text.str.replace("[$€£¥]", "", regex=True).str.replace("−", "-").str.replace("’", "'")
    text = text.str.strip().str.replace(r"^\((.*)\)$", r"-\1", regex=True)
    return text.mask(text.str.lower().isin(NO_NUMBER))


def looks_numeric(text: pd.Series) -> bool:
    """Tell whether tidy text is a column of numbers, perhaps with typos that must be reported."""
    present = text.dropna()
    if present.str.match(ZERO_PADDED.pattern).any():
        return False
    either = "|".join(pattern for pattern, _ in _STYLES.values())
    return len(present) == 0 or present.str.fullmatch(f"(?:{either})").mean() >= 0.2


def read_numbers(text: pd.Series, mark: str) -> pd.Series:
    """Read tidy text by a decimal mark, with NaN for what is no number."""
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
