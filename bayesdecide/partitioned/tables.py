"""A table in partitions, each of which gives the same rows in the same order on every pass.

That is what lets a result from one pass be set beside its row in another. A Dask DataFrame is computed
once and stored, and a file is refused if it has changed.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import compress
from os import PathLike
from pathlib import Path

import dask.dataframe
import numpy as np
import pandas as pd

from bayesdecide.data.tables import per_row, sampling_weights
from bayesdecide.errors import InputError
from bayesdecide.partitioned.parquet_folders import ParquetFolder
from bayesdecide.partitioned.snapshots import snapshot
from bayesdecide.partitioned.tasks import Parts, Stored, computed, for_each_partition

type Table = dask.dataframe.DataFrame | str | PathLike[str] | Partitions


@dataclass(frozen=True, eq=False, kw_only=True)
class Partitions:
    """The partitions that have rows. `reading` turns one as it was given into the units to work on."""

    source: ParquetFolder | Stored
    sizes: np.ndarray
    reading: Callable[[pd.DataFrame], pd.DataFrame] | None = None

    @classmethod
    def of(cls, table: Table) -> Partitions:
        """Open a user's table."""
        if isinstance(table, Partitions):
            return table
        if isinstance(table, str | PathLike):
            folder = ParquetFolder.open(table)
            return cls(source=folder, sizes=np.array(folder.sizes))
        if not isinstance(table, dask.dataframe.DataFrame):
            raise InputError(
                "The table must be a Dask DataFrame or a folder of Parquet files, not "
                f"{type(table).__name__}. A table in memory needs no partitions."
            )
        parts, sizes = snapshot(table)
        if not any(sizes):
            raise InputError("The table has no rows.")
        return cls(source=Stored(compress(parts, sizes)), sizes=np.array([n for n in sizes if n]))

    def read_by(self, reading: Callable[[pd.DataFrame], pd.DataFrame]) -> Partitions:
        """Return the table with another way of reading its units."""
        return replace(self, reading=reading)

    @property
    def n_rows(self) -> int:
        """The number of rows in all."""
        return int(self.sizes.sum())

    @property
    def folder(self) -> Path | None:
        """Where the table lies, if that is a local folder."""
        return self.source.local_path if isinstance(self.source, ParquetFolder) else None

    @property
    def originals(self) -> Parts:
        """The partitions in the types that they came in: Arrow tables or DataFrames."""
        return self.source.tables() if isinstance(self.source, ParquetFolder) else self.source

    @property
    def frames(self) -> Parts:
        """The partitions as DataFrames, with all their columns."""
        return self.source.frames() if isinstance(self.source, ParquetFolder) else self.source

    @property
    def units(self) -> Parts:
        """The partitions as the work sees them."""
        return (
            self.frames if self.reading is None else for_each_partition(self.reading, self.frames)
        )

    def first_row(self) -> pd.DataFrame:
        """Return one unit, on which a request can be checked before the work starts."""
        return computed(for_each_partition(lambda part: part.head(1).copy(), self.units[:1]))[0]


def raw_weights(weights: str | None, units: pd.DataFrame) -> np.ndarray:
    """Return a partition's weights as given, since only the whole table can scale them."""
    if weights is None:
        return np.ones(len(units))
    weight = per_row(weights, units, "weight")
    if weight.any():  # one partition may well have no weight at all
        sampling_weights(weights, units)  # refuses negative ones
    return weight
