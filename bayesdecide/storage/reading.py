"""The columns that a command needs, read alike from a file and from a folder's partitions."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from bayesdecide.storage.cells import typed
from bayesdecide.storage.tables import read_table, respelled


@dataclass(frozen=True, eq=False)
class Reading:
    """`labels` are the columns that hold labels, each with the spellings that are already settled."""

    needed: Sequence[str]
    optional: Sequence[str]
    labels: Mapping[str, Iterable[Any]]
    decimal: str | None

    def file(self, path: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return a file's cells as written, and the columns that are used with their types."""
        cells = read_table(path, self.needed, self.optional)
        return cells, self(cells)

    def __call__(self, cells: pd.DataFrame) -> pd.DataFrame:
        cells = respelled(cells, [*self.needed, *self.optional])
        names = [*self.needed, *(name for name in self.optional if name in cells)]
        return typed(
            cells, names, {k: v for k, v in self.labels.items() if k in names}, self.decimal
        )
