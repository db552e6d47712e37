"""Finding a file's header, and matching its names to those that the user typed."""

from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from bayesdecide.errors import InputError
from bayesdecide.messages.text import folded, listing

HEADER_WITHIN = 50  # rows


def plain(text: Any) -> str:
    """Return a header as `folded` does, with underscores as spaces."""
    return folded(str(text).replace("_", " "))


def respelled(table: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """Spell the headers as in `names`, where they differ only as people vary them."""
    spelling = {plain(name): name for name in names if name not in table.columns}
    return table.set_axis([spelling.get(plain(name), str(name)) for name in table.columns], axis=1)


def header_row(rows: Iterable[Iterable[Any]], named: Sequence[str], path: Path) -> int:
    """Return the position of the first row that holds all the names."""
    closest: tuple[int, list[Any]] = (-1, [])
    for position, row in enumerate(islice(rows, HEADER_WITHIN)):
        cells = list(row)
        found = {plain(cell) for cell in cells}
        held = sum(plain(name) in found for name in named)
        if held == len(named) and any(found):
            return position
        if held > closest[0] and any(found):
            closest = (held, cells)
    if closest[0] < 0:
        raise InputError(f"{path} is empty.")
    absent = [name for name in named if plain(name) not in map(plain, closest[1])]
    raise InputError(
        f"{path} has no column {listing(absent)}. Its header seems to be {listing(closest[1], 30)}."
    )
