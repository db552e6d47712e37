"""Refusing a stray quote, which makes one cell of the rows after it and so loses them.

A quoted cell may rightly hold several lines, as an address does. What gives a stray quote away is
that those lines are rows themselves: they have enough cells, with numbers in the columns of numbers.
"""

import csv
import re
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

from bayesdecide.errors import InputError

_NUMBER_OR_BLANK = re.compile(r'[\s"]*[-+\d.,]*[\s"]*')
_ROWS_SEEN = 200  # enough to show which columns hold numbers, without parsing every line twice


def refuse_stray_quotes(
    lines: Sequence[str], path: Path, *, delimiter: str, width: int, first_row: int
) -> None:
    """Refuse a quote that is never closed, or that closes only after swallowing rows."""
    numeric = _numeric_columns(lines[first_row:], delimiter, width)
    records = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    while records.line_num < len(lines):
        start = records.line_num
        is_malformed = False
        try:
            next(records)
        except csv.Error:  # the quote is never closed, or is closed in the middle of a cell
            is_malformed = True
        if records.line_num == start + 1:  # a record on one line has swallowed nothing
            continue
        if is_malformed or _are_rows(lines[start : records.line_num], delimiter, width, numeric):
            raise InputError(
                f"A quote opens in row {start + 1} of {path}, and makes one cell of the rows after "
                'it. Close the quote or remove it. Inside quotes, write a quote mark as "".'
            )


def _numeric_columns(lines: Sequence[str], delimiter: str, width: int) -> list[int]:
    # Each line is read alone, so that a stray quote spoils no other.
    rows = (next(csv.reader([line], delimiter=delimiter), []) for line in islice(lines, _ROWS_SEEN))
    columns = zip(*(row for row in rows if len(row) == width), strict=True)
    return [position for position, cells in enumerate(columns) if _holds_numbers(cells)]


def _holds_numbers(cells: Sequence[str]) -> bool:
    n_numbers = sum(bool(_NUMBER_OR_BLANK.fullmatch(cell)) for cell in cells)
    return any(cells) and n_numbers >= len(cells) / 2


def _are_rows(lines: Sequence[str], delimiter: str, width: int, numeric: Sequence[int]) -> bool:
    """Tell whether most of a record's lines are rows of their own."""
    rows = [line.split(delimiter) for line in lines if line.strip()]
    if len(rows) == 2 and not numeric:
        return False  # two lines of words are as likely an address
    return sum(_is_row(cells, width, numeric) for cells in rows) > len(rows) / 2


def _is_row(cells: Sequence[str], width: int, numeric: Sequence[int]) -> bool:
    # A delimiter inside a note shifts the later cells, so they are also counted from the end.
    return len(cells) >= width and all(
        _NUMBER_OR_BLANK.fullmatch(cells[position])
        or _NUMBER_OR_BLANK.fullmatch(cells[position - width])
        for position in numeric
    )
