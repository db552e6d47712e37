"""Telling a table's units from the rows that only lay it out: blanks, subheaders and totals.

A row is left out only on evidence that it is no unit, and each such row is reported.
"""

import re

import numpy as np
import pandas as pd

from bayesdecide.data.tables import is_missing
from bayesdecide.errors import InputError
from bayesdecide.messages.text import count, folded, listing
from bayesdecide.storage.tables.numerals import DECIMAL_MARKS, NO_NUMBER, read_numbers, tidy
from bayesdecide.storage.tables.totals import totals_rows

_DASHES = re.compile(r"[-=_–—:+ ]+")
_BRACKETED = re.compile(r"[(\[]\D.*[)\]]|[(\[]\d+ ?[-–/] ?\d+[)\]]")  # "(kg)" or "[0-10]"
_MEASURE = (
    r"[%$€£¥#]|°[cf]?|[kmcdµμun]?(g|l|m|s|mol)[2²3³]?|lbs?|oz|in|ft|mi|mmhg|bpm|iu|kcal|kwh|h|d|y"
    r"|(yr|year|month|week|day|hr|hour|min|minute|sec|second|point|unit|count|dollar|euro|pound)s?"
    r"|usd|eur|gbp|chf|jpy|percent|score|number|n|0/1|yes/no"
)
_UNIT = re.compile(rf"(in )?({_MEASURE})(( ?/ ?| per | )({_MEASURE}))*")
# "12k" and ">89" are numbers of a kind, and "unknown" is a missing one.
_PERSONS_ENTRY = re.compile(r"[^a-z]*\d.*|unknown|missing|refused|declined|not .*|#.*[!?]")
_ROWS_SEEN = 200  # enough to show what a column holds, without parsing all of it
_NUMERIC_SHARE = 0.9  # a column of numbers may have a few typos


def without_layout(table: pd.DataFrame, *, is_sheet: bool) -> tuple[pd.DataFrame, list[str]]:
    """Return a table's units, and a sentence for each kind of row that is left out.

    Only a sheet or a text file has a layout. In other formats an empty row is a unit with no values.
    """
    if not is_sheet:
        return _without_totals(table, is_sheet=False)
    table, blank_notes = _without_blanks(table)
    table, subheader_notes = _without_subheaders(table)
    table, totals_notes = _without_totals(table, is_sheet=True)
    return table, [*blank_notes, *subheader_notes, *totals_notes]


def _without_subheaders(table: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    notes = []
    while len(table) > 1:
        kind = _kind_of_subheader(table)
        if kind is None:
            break
        notes.append(f"Row {table.index[0]} holds {kind}, and is left out.")
        table = table.iloc[1:]
    return table, notes


def _without_totals(table: pd.DataFrame, *, is_sheet: bool) -> tuple[pd.DataFrame, list[str]]:
    positions = totals_rows(table, is_sheet=is_sheet)
    if len(positions) == 0:
        return table, []
    totals = table.index[positions]
    if len(totals) == 1:
        notes = [f"Row {totals[0]} holds totals, and is left out."]
    else:
        notes = [f"Rows {listing(totals, 5)} hold totals, and are left out."]
    footnotes = _footnotes(table, after=positions[-1])
    if len(footnotes):
        notes.append(f"Left out as notes under the totals: {_rows(footnotes)}.")
    return table.drop(index=[*totals, *footnotes]), notes


def _rows(labels: pd.Index) -> str:
    return f"{count(len(labels), 'row')} ({listing(labels, 5)})"


def _without_blanks(table: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """Drop blank rows, and blank columns that have no name. Blank rows at the end need no note."""
    missing = np.array([is_missing(values) for _, values in table.items()])  # (column, row)
    unnamed = (table.columns == "") & missing.all(axis=1)
    blank = np.asarray(missing.all(axis=0))
    trailing = np.logical_and.accumulate(blank[::-1])[::-1]
    inside = table.index[blank & ~trailing]
    notes = [f"Left out as blank: {_rows(inside)}."] if len(inside) else []
    kept_rows = ~blank if blank.any() else slice(None)  # a slice copies nothing
    return table.loc[kept_rows, ~unnamed], notes


def _footnotes(table: pd.DataFrame, after: int) -> pd.Index:
    """Return the rows under the last totals, if each has nothing but its first cell."""
    below = table.iloc[after + 1 :]
    are_notes = all(is_missing(values).all() for _, values in below.iloc[:, 1:].items())
    return below.index if are_notes else below.index[:0]


def _kind_of_subheader(table: pd.DataFrame) -> str | None:
    """Name what the first row holds, if it cannot be a unit."""
    first = table.iloc[0]
    below = table.iloc[1:_ROWS_SEEN]
    names = [folded(name) for name in table.columns]
    cells = {column: folded(first.iloc[column]) for column in np.flatnonzero(~is_missing(first))}
    cells = {column: cell for column, cell in cells.items() if not _DASHES.fullmatch(cell)}
    if not cells:
        return "only dashes"
    if len(cells) > 1 and all(cell == names[column] for column, cell in cells.items()):
        return "the header again"

    # Each of these is a set of the positions of columns.
    over_numbers = {column for column in cells if _holds_numbers(below.iloc[:, column])}
    over_text = cells.keys() - over_numbers
    words_over_numbers = {column for column in over_numbers if cells[column] not in NO_NUMBER}
    describing = {
        column for column, cell in cells.items() if _describes_column(cell, names[column])
    }

    if not words_over_numbers:
        return None
    if any(_PERSONS_ENTRY.fullmatch(cells[column]) for column in words_over_numbers - describing):
        return None
    if any(cells[column] in set(map(folded, below.iloc[:, column])) for column in over_text):
        return None  # a level that other units have
    if len(describing) > 1 or (words_over_numbers | over_text) <= describing:
        return "units of measurement"
    if len(words_over_numbers) > 1:
        words = first.iloc[sorted(words_over_numbers)]
        raise InputError(
            f"Row {table.index[0]} has the words {listing(words, 3)} over "
            "columns of numbers. If it describes the columns, remove it. If it is a unit, leave "
            "those cells empty."
        )
    return None


def _describes_column(cell: str, name: str) -> bool:
    repeats_name = bool(name) and f" {name} " in f" {cell} "
    return repeats_name or bool(_BRACKETED.fullmatch(cell) or _UNIT.fullmatch(cell))


def _holds_numbers(cells: pd.Series) -> bool:
    is_filler = cells.astype(str).str.fullmatch(_DASHES.pattern).fillna(True)
    text = tidy(cells[~is_filler]).dropna()
    if len(text) == 0:
        return False
    return any(read_numbers(text, mark).notna().mean() > _NUMERIC_SHARE for mark in DECIMAL_MARKS)
