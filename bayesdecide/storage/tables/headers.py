"""Finding a file's header, and matching its names to those that the user typed."""

from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path

import pandas as pd

from bayesdecide.errors import InputError
from bayesdecide.messages.text import folded, listing

HEADER_WITHIN = 50  # rows: room for a title and notes, without searching a whole file for a typo


def header_key(text: object) -> str:
    """Return a header as `folded` does, with underscores as spaces."""
    return folded(str(text).replace("_", " "))


def respelled(table: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """Spell the headers as in `names`, where they differ only as people vary them."""
    spelling = {header_key(name): name for name in names if name not in table.columns}
    return table.set_axis(
        [spelling.get(header_key(name), str(name)) for name in table.columns], axis=1
    )


def header_row(rows: Iterable[Iterable[object]], named: Sequence[str], path: Path) -> int:
    """Return the position of the first row that holds all the names."""
    closest_row: list[object] = []
    most_matches = -1
    for position, row in enumerate(islice(rows, HEADER_WITHIN)):
        cells = list(row)
        keys = {header_key(cell) for cell in cells}
        if not any(keys):
            continue
        n_matches = sum(header_key(name) in keys for name in named)
        if n_matches == len(named):
            return position
        if n_matches > most_matches:
            closest_row = cells
            most_matches = n_matches
    if not closest_row:
        raise InputError(f"{path} is empty.")
    absent = [name for name in named if header_key(name) not in map(header_key, closest_row)]
    raise InputError(
        f"{path} has no column {listing(absent)}. Its header seems to be {listing(closest_row, 30)}."
    )
