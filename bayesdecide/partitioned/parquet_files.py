"""One Parquet file: what its footer says, and reading a run of its rows."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from fsspec import AbstractFileSystem

from bayesdecide.errors import InputError
from bayesdecide.partitioned.schemas import pandas_notes, with_notes

_PARTITION_BYTES = 256_000_000  # unpacked; a larger file is cut between its row groups
UNNAMED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")


class Run(NamedTuple):
    """Consecutive row groups of a file."""

    row_groups: range
    first_row: int
    n_rows: int


@dataclass(frozen=True, eq=False, kw_only=True)
class ParquetFile:
    """A file as it was when its footer was read.

    Attributes
    ----------
    written_schema : pyarrow.Schema
    without_nulls : frozenset of str
        The columns whose statistics show that no value is missing.
    version : tuple
        Changes when the file is written again.
    """

    filesystem: AbstractFileSystem
    path: str
    written_schema: pa.Schema
    runs: tuple[Run, ...]
    without_nulls: frozenset[str]
    version: tuple[Any, ...]

    @classmethod
    def open(cls, filesystem: AbstractFileSystem, path: str) -> ParquetFile:
        """Read a footer, or refuse the file by name. Its suffix plays no part."""
        with _reading(filesystem, path) as reader:
            return cls(
                filesystem=filesystem,
                path=path,
                written_schema=reader.schema_arrow,
                runs=tuple(_runs(reader.metadata)),
                without_nulls=_without_nulls(reader.metadata),
                version=_version(filesystem, path),
            )

    @property
    def schema(self) -> pa.Schema:
        """The columns that `read` gives."""
        schema = self.written_schema
        notes = pandas_notes(schema)
        if (numbering := self._numbering) is not None:
            name = numbering["name"]
            note = {"pandas_type": "int64", "numpy_type": "int64", "metadata": None}
            notes["columns"].append(note | {"name": name, "field_name": name})
            notes["index_columns"] = [name]
            schema = schema.append(pa.field(name, pa.int64()))
        return with_notes(schema, notes)

    def read(self, run: Run) -> pa.Table:
        """Return some rows, which are the same each time."""
        with _reading(self.filesystem, self.path) as reader:
            if _version(self.filesystem, self.path) != self.version:
                raise InputError(
                    f"{self.path} has changed since its rows were first read, so the results may "
                    "belong to other rows. Run the call again."
                )
            table = reader.read_row_groups(run.row_groups, use_threads=False)
        if (numbering := self._numbering) is not None:
            positions = run.first_row + np.arange(run.n_rows)
            labels = numbering["start"] + numbering["step"] * positions
            table = table.append_column(numbering["name"], pa.array(labels, pa.int64()))
        return table

    @property
    def _numbering(self) -> Mapping[str, Any] | None:
        """A named index that counts in equal steps, of which pandas stores only the ends."""
        n_rows = sum(run.n_rows for run in self.runs)
        for index in pandas_notes(self.written_schema)["index_columns"]:
            if (
                isinstance(index, Mapping)
                and isinstance(index["name"], str)
                and index["name"] not in self.written_schema.names
                and not UNNAMED_INDEX.fullmatch(index["name"])
                and len(range(index["start"], index["stop"], index["step"])) == n_rows
            ):
                return index
        return None


@contextmanager
def _reading(filesystem: AbstractFileSystem, path: str) -> Iterator[pq.ParquetFile]:
    try:
        with filesystem.open(path, "rb") as stream:
            yield pq.ParquetFile(stream)
    except (OSError, pa.ArrowException) as error:
        raise InputError(
            f"{path} cannot be read as a Parquet file: {str(error).rstrip('. ')}. Restore it, or move "
            "it out of the folder."
        ) from error


def _version(filesystem: AbstractFileSystem, path: str) -> tuple[Any, ...]:
    about = filesystem.info(path)
    return tuple(about.get(name) for name in ("size", "mtime", "ETag", "etag", "LastModified"))


def _runs(footer: pq.FileMetaData) -> Iterator[Run]:
    first_group = first_row = n_rows = n_bytes = 0
    for index in range(footer.num_row_groups):
        n_rows += footer.row_group(index).num_rows
        n_bytes += footer.row_group(index).total_byte_size
        if n_rows and (n_bytes >= _PARTITION_BYTES or index == footer.num_row_groups - 1):
            yield Run(range(first_group, index + 1), first_row=first_row, n_rows=n_rows)
            first_group = index + 1
            first_row += n_rows
            n_rows = n_bytes = 0


def _without_nulls(footer: pq.FileMetaData) -> frozenset[str]:
    groups = [footer.row_group(index) for index in range(footer.num_row_groups)]

    def is_full(position: int) -> bool:
        statistics = (group.column(position).statistics for group in groups)
        return all(known is not None and known.null_count == 0 for known in statistics)

    positions = range(footer.num_columns)
    return frozenset(footer.schema.column(i).path for i in positions if is_full(i))
