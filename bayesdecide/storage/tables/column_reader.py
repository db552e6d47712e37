"""The columns that a command needs, read alike from a file and from a folder's partitions."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from bayesdecide.storage.tables.cells import typed
from bayesdecide.storage.tables.headers import respelled
from bayesdecide.storage.tables.typed_files import with_codes


@dataclass(frozen=True, eq=False, kw_only=True)
class ColumnReader:
    """Which columns to read, and how.

    Attributes
    ----------
    needed, optional : sequence of str
        The columns that a table must have, and those that are read if it has them.
    labels : mapping
        The columns that hold labels, each with the spellings that are already settled.
    numbers : sequence of str
        The columns that are known to hold numbers, even where a Stata file gives them labels too.
    decimal : {".", ","}, optional
        By default, the mark that the table's numbers show.
    """

    needed: Sequence[str]
    optional: Sequence[str] = ()
    labels: Mapping[str, Iterable[Hashable]]
    numbers: Sequence[str] = ()
    decimal: str | None

    def read(self, cells: pd.DataFrame) -> pd.DataFrame:
        """Return the columns that are used, with their types."""
        with_numeric_labels = [name for name, known in self.labels.items() if _are_numerals(known)]
        cells = with_codes(cells, [*self.numbers, *with_numeric_labels])
        cells = respelled(cells, [*self.needed, *self.optional])
        names = [*self.needed, *(name for name in self.optional if name in cells)]
        labels = {name: known for name, known in self.labels.items() if name in names}
        return typed(cells, names, labels, self.decimal)


def _are_numerals(labels: Iterable[Hashable]) -> bool:
    values = pd.to_numeric(pd.Series(list(labels), dtype=object), errors="coerce")
    return len(values) > 0 and bool(values.notna().all())
