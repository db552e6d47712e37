"""Turning cells as people type them into numbers and labels, or saying why that is ambiguous."""

import re
from collections.abc import Hashable, Iterable, Mapping

import numpy as np
import pandas as pd

from bayesdecide.data.dates import looks_like_dates
from bayesdecide.data.tables import column, label_key, require_single_values, rows_at_fault
from bayesdecide.errors import InputError
from bayesdecide.messages.text import folded
from bayesdecide.storage.tables.numerals import looks_numeric, read_number_columns, tidy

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
_WORDS_SEEN = 200  # enough to tell dates from labels, without matching every cell
_WHOLE_NUMBER = re.compile(r"-?(0|[1-9]\d{0,14})(\.0*)?")  # a float holds 15 digits exactly


def typed(
    table: pd.DataFrame,
    values: Iterable[str],
    labels: Mapping[str, Iterable[Hashable]],
    decimal: str | None = None,
) -> pd.DataFrame:
    """Return the named columns, with text that spells numbers turned into numbers.

    Parameters
    ----------
    values : iterable of str
        Columns that hold numbers if they look so, and labels otherwise.
    labels : mapping
        Columns that hold labels, each with any spellings that are already settled.
    decimal : {".", ","}, optional
        By default, the mark that the file's numbers show.
    """
    columns = {name: _labels(column(table, name, "named"), known) for name, known in labels.items()}
    numeric_text = {}
    stored_numbers = {}
    for name in values:
        if name in columns:
            continue
        cells = _with_shared_type(column(table, name, "named"))
        columns[name] = cells
        if not (isinstance(cells.dtype, pd.StringDtype) or pd.api.types.is_object_dtype(cells)):
            continue
        text = tidy(cells)
        if looks_numeric(text):
            # Cells that a workbook stores as numbers have no decimal mark to misread.
            stored_numbers[name] = _stored_numbers(cells)
            numeric_text[name] = text.mask(stored_numbers[name].notna())
        else:
            columns[name] = _labels(cells.mask(_stands_for_nothing(text)), known=())

    parsed = read_number_columns(
        numeric_text, decimal=decimal, delimiter=table.attrs.get("delimiter")
    )
    for name, text in numeric_text.items():
        numbers = parsed[name].fillna(stored_numbers[name])
        is_unread = numbers.isna() & text.notna()
        if is_unread.any():
            # What cannot be read stays text, so that the check for stray text can quote it.
            numbers = numbers.astype(object).mask(is_unread, table[name])
        columns[name] = numbers
    return pd.DataFrame(columns, index=table.index)


def same_label(text: str, labels: Iterable[Hashable]) -> Hashable:
    """Return the label that some typed text means, or the text if it means none."""
    for label in labels:
        is_same_number = (
            not isinstance(label, str) and pd.to_numeric(text, errors="coerce") == label
        )
        if is_same_number or folded(label) == folded(text):
            return label
    return text


def _stands_for_nothing(text: pd.Series) -> pd.Series:
    """Tell which cells, such as "NA", are missing dates or truth values. Elsewhere they are labels."""
    words = text.dropna().unique()
    has_no_labels = set(map(folded, words)) <= {"true", "false"} or looks_like_dates(
        words[:_WORDS_SEEN]
    )
    return text.isna() & has_no_labels


def _stored_numbers(cells: pd.Series) -> pd.Series:
    if cells.dtype != object:
        return pd.Series(np.nan, cells.index)
    return cells.where([isinstance(cell, int | float) for cell in cells]).astype(float)


def _with_shared_type(cells: pd.Series) -> pd.Series:
    """Give a column of typed cells, such as decimals or dates, the type that they share."""
    require_single_values(cells)
    if cells.dtype != object:
        return cells
    inferred = pd.api.types.infer_dtype(cells)
    if inferred in ("decimal", "mixed-integer-float"):
        return cells.astype(float)
    if inferred in ("date", "datetime"):
        return pd.to_datetime(cells)
    if inferred in ("string", "empty"):
        return cells
    return cells.convert_dtypes()


def _labels(cells: pd.Series, known: Iterable[Hashable]) -> pd.Series:
    """Give each label one spelling: a known one, or else its commonest."""
    cells = _with_shared_type(cells)
    if pd.api.types.is_numeric_dtype(cells) or pd.api.types.is_datetime64_any_dtype(cells):
        return cells
    cells = cells.astype(object)
    # An error means that a formula failed, and not that the unit has some level or none.
    failed = cells.isin(_SPREADSHEET_ERRORS)
    if failed.any():
        raise InputError(
            f"Column {cells.name!r} has a spreadsheet's error in {rows_at_fault(cells, failed)}. "
            "Correct those cells or leave them empty."
        )
    label_of = _settled_spellings(cells, list(known))
    if all(_WHOLE_NUMBER.fullmatch(str(label)) for label in label_of.values()):
        number_of = {cell: int(float(str(label))) for cell, label in label_of.items()}
        return cells.map(number_of).astype("Int64")
    return cells.map(label_of)


def _settled_spellings(cells: pd.Series, known: list[Hashable]) -> dict[Hashable, Hashable]:
    """Return the label of each distinct cell that is not blank."""
    known_by_text = {str(label): label for label in known}
    known_by_key = {label_key(label): label for label in known}
    commonest: dict[str, str] = {}
    label_of = {}
    for cell in cells.value_counts().index:  # the commonest first
        # A space after the delimiter makes a CSV reader keep the quotes.
        text = re.sub(r'^ +"(.*)"\s*$', r"\1", str(cell))
        spelling = commonest.setdefault(folded(text), " ".join(text.split()))
        label = known_by_text.get(text.strip(), known_by_key.get(label_key(text), spelling))
        if label != "":
            label_of[cell] = label
    return label_of
