"""Telling a table's units from the rows that only lay it out: blanks, dashes, units and totals."""

import re
from itertools import product
from numbers import Real

import numpy as np
import pandas as pd

from bayesdecide.core.tables import is_missing
from bayesdecide.core.text import count, folded, listing
from bayesdecide.storage.cells import NO_NUMBER, read_numbers, tidy

_TOTAL = re.compile(r"(grand )?(total|sum)s?:?")
_DASHES = re.compile(r"[-=_–—:+ ]+")
_BRACKETED = re.compile(r"[(\[]\D.*[)\]]")
# "12k" is a mistyped number and "unknown" is a missing one, but "kg/m2" and "(0-10)" are units.
_NO_UNIT = re.compile(r"[-+−$€£¥(]*\s?[.,]?\d([^-/=]|e-)*|unknown|missing|refused|not .*|#.*[!?]")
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
    if _ends_in_totals(table):
        notes.append(f"Row {table.index[-1]} holds totals, and is left out.")
        table = table.iloc[:-1]
    return table, notes


def _without_blanks(table: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    missing = np.array([is_missing(values) for _, values in table.items()])
    unnamed = (table.columns == "") & missing.all(axis=1)
    blank = np.asarray(missing.all(axis=0))
    trailing = np.logical_and.accumulate(blank[::-1])[::-1]
    inside = table.index[blank & ~trailing]
    note = f"Left out as blank: {count(len(inside), 'row')} ({listing(inside, 5)})."
    return table.loc[~blank if blank.any() else slice(None), ~unnamed], [note] * bool(len(inside))


def _kind_of_subheader(table: pd.DataFrame) -> str | None:
    """Name what the first row holds, if it cannot be a unit."""
    first, below = table.iloc[0], table.iloc[1:_ROWS_SEEN]
    blank = is_missing(first)
    cells = {i: folded(cell) for i, cell in enumerate(first) if not blank[i]}
    dashes = {i for i, cell in cells.items() if _DASHES.fullmatch(cell)}
    if len(dashes) == len(cells):
        return "only dashes"
    over_numbers = {i for i in cells.keys() - dashes if _holds_numbers(below.iloc[:, i])}
    units = {cells[i] for i in over_numbers} - NO_NUMBER
    if not units or any(map(_NO_UNIT.fullmatch, units)):
        return None
    # Other words could be a person's, so they must be new, and two columns of numbers must agree.
    others = [i for i in cells.keys() - dashes - over_numbers if not _BRACKETED.fullmatch(cells[i])]
    if any(cells[i] in set(map(folded, below.iloc[:, i])) for i in others):
        return None
    return "units of measurement" if not others or len(units) > 1 else None


def _holds_numbers(cells: pd.Series) -> bool:
    text = tidy(cells[~cells.astype(str).str.fullmatch(_DASHES.pattern).fillna(True)]).dropna()
    return len(text) > 0 and any(read_numbers(text, mark).notna().mean() > 0.9 for mark in ".,")


def _ends_in_totals(table: pd.DataFrame) -> bool:
    """Tell whether the last row is named as a total, and holds some column's sum."""
    if len(table) < 2 or not any(_TOTAL.fullmatch(folded(cell)) for cell in table.iloc[-1]):
        return False
    summable = [i for i, cell in enumerate(table.iloc[-1]) if isinstance(cell, str | Real)]
    for position, mark in product(summable, ".,"):
        numbers = read_numbers(tidy(table.iloc[:, position]), mark).to_numpy()
        above, last = np.nan_to_num(numbers[:-1]), numbers[-1]
        # One value that is merely repeated, such as a rare flag, is no sum.
        if last and np.count_nonzero(above) > 1 and np.isclose(above.sum(), last, rtol=1e-3):
            return True
    return False
