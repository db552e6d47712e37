"""Telling a table's units from the rows that only lay it out: blanks, dashes, units and totals.

A row is left out only on evidence that it is no unit, and each such row is reported.
"""

import re

import numpy as np
import pandas as pd

from bayesdecide.data.tables import is_missing
from bayesdecide.errors import InputError
from bayesdecide.messages.text import count, folded, listing
from bayesdecide.storage.tables.cells import NO_NUMBER, read_numbers, tidy
from bayesdecide.storage.tables.totals import totals_rows

_DASHES = re.compile(r"[-=_–—:+ ]+")
_BRACKETED = re.compile(r"[(\[]\D.*[)\]]|[(\[]\d+ ?[-–/] ?\d+[)\]]")
_MEASURE = (
    r"[%$€£¥#]|°[cf]?|[kmcdµμun]?(g|l|m|s|mol)[2²3³]?|lbs?|oz|in|ft|mi|mmhg|bpm|iu|kcal|kwh|h|d|y"
    r"|(yr|year|month|week|day|hr|hour|min|minute|sec|second|point|unit|count|dollar|euro|pound)s?"
    r"|usd|eur|gbp|chf|jpy|percent|score|number|n|0/1|yes/no"
)
_UNIT = re.compile(rf"(in )?({_MEASURE})(( ?/ ?| per | )({_MEASURE}))*")
# "12k" and ">89" are numbers of a kind, and "unknown" is a missing one.
_PERSONS_ENTRY = re.compile(r"[^a-z]*\d.*|unknown|missing|refused|declined|not .*|#.*[!?]")
_ROWS_SEEN = 200


def without_layout(table: pd.DataFrame, *, is_sheet: bool) -> tuple[pd.DataFrame, list[str]]:
    """Return a table's units, and a sentence for each kind of row that is left out.

    Only a sheet or a text file has a layout. In other formats an empty row is a unit with no values.
    """
    notes: list[str] = []
    if is_sheet:
        table, notes = _without_blanks(table)
    while is_sheet and len(table) > 1 and (kind := _kind_of_subheader(table)):
        notes.append(f"Row {table.index[0]} holds {kind}, and is left out.")
        table = table.iloc[1:]
    totals = totals_rows(table, is_sheet=is_sheet)
    if len(totals) == 1:
        notes.append(f"Row {table.index[totals[0]]} holds totals, and is left out.")
    elif len(totals):
        notes.append(f"Rows {listing(table.index[totals], 5)} hold totals, and are left out.")
    footnotes = _footnotes(table, after=totals[-1]) if len(totals) else pd.Index([])
    if len(footnotes):
        notes.append(f"Left out as notes under the totals: {_rows(footnotes)}.")
    if len(totals):
        table = table.drop(index=[*table.index[totals], *footnotes])
    return table, notes


def _rows(labels: pd.Index) -> str:
    return f"{count(len(labels), 'row')} ({listing(labels, 5)})"


def _without_blanks(table: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    missing = np.array([is_missing(values) for _, values in table.items()])
    unnamed = (table.columns == "") & missing.all(axis=1)
    blank = np.asarray(missing.all(axis=0))
    trailing = np.logical_and.accumulate(blank[::-1])[::-1]
    inside = table.index[blank & ~trailing]
    notes = [f"Left out as blank: {_rows(inside)}."] if len(inside) else []
    return table.loc[~blank if blank.any() else slice(None), ~unnamed], notes


def _footnotes(table: pd.DataFrame, after: int) -> pd.Index:
    """Return the rows under the last totals, if each has nothing but its first cell."""
    below = table.iloc[after + 1 :]
    are_notes = all(is_missing(values).all() for _, values in below.iloc[:, 1:].items())
    return below.index if are_notes else below.index[:0]


def _kind_of_subheader(table: pd.DataFrame) -> str | None:
    """Name what the first row holds, if it cannot be a unit."""
    first, below = table.iloc[0], table.iloc[1:_ROWS_SEEN]
    names = [folded(name) for name in table.columns]
    cells = {i: folded(first.iloc[i]) for i in np.flatnonzero(~is_missing(first))}
    cells = {i: cell for i, cell in cells.items() if not _DASHES.fullmatch(cell)}
    if not cells:
        return "only dashes"
    if len(cells) > 1 and all(cell == names[i] for i, cell in cells.items()):
        return "the header again"

    over_numbers = {i for i in cells if _holds_numbers(below.iloc[:, i])}
    words = {i for i in over_numbers if cells[i] not in NO_NUMBER}
    describing = {i for i, cell in cells.items() if _describes_column(cell, names[i])}
    if not words or any(_PERSONS_ENTRY.fullmatch(cells[i]) for i in words - describing):
        return None
    if any(cells[i] in set(map(folded, below.iloc[:, i])) for i in cells.keys() - over_numbers):
        return None  # a level that other units have
    others = cells.keys() - over_numbers - describing
    if len(describing) > 1 or (words <= describing and not others):
        return "units of measurement"
    if len(words) > 1:
        raise InputError(
            f"Row {table.index[0]} has the words {listing(first.iloc[sorted(words)], 3)} over "
            "columns of numbers. If it describes the columns, remove it. If it is a unit, leave "
            "those cells empty."
        )
    return None


def _describes_column(cell: str, name: str) -> bool:
    repeats_name = bool(name) and f" {name} " in f" {cell} "
    return repeats_name or bool(_BRACKETED.fullmatch(cell) or _UNIT.fullmatch(cell))


def _holds_numbers(cells: pd.Series) -> bool:
    text = tidy(cells[~cells.astype(str).str.fullmatch(_DASHES.pattern).fillna(True)]).dropna()
    return len(text) > 0 and any(read_numbers(text, mark).notna().mean() > 0.9 for mark in ".,")
