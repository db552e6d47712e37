"""The columns that a command needs, read alike from a file and from a folder's partitions."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from bayesdecide.storage.tables.cells import typed
from bayesdecide.storage.tables.headers import respelled
from bayesdecide.storage.tables.typed_files import with_codes


@dataclass(frozen=True, eq=False)
class Reading:
    """Which columns to read, and how.

    `labels` are the columns that hold labels, each with the spellings that are already settled.
    `numbers` are those that are known to hold numbers, even where a file gives them labels too.
    """

    needed: Sequence[str]
    optional: Sequence[str]
    labels: Mapping[str, Iterable[Any]]
    decimal: str | None
    numbers: Sequence[str] = ()

    def __call__(self, cells: pd.DataFrame) -> pd.DataFrame:
        """Return the columns that are used, with their types."""
        numbered = [name for name, known in self.labels.items() if _are_numerals(known)]
        cells = with_codes(cells, [*self.numbers, *numbered])
        cells = respelled(cells, [*self.needed, *self.optional])
        names = [*self.needed, *(name for name in self.optional if name in cells)]
        return typed(
            cells, names, {k: v for k, v in self.labels.items() if k in names}, self.decimal
        )


def _are_numerals(labels: Iterable[Any]) -> bool:
    values = pd.to_numeric(pd.Series(list(labels), dtype=object), errors="coerce")
    return len(values) > 0 and bool(values.notna().all())
