"""A folder of Parquet files as one table. Every file in it is read, or refused by name.

The rows stay in Arrow's types until they are written again, and pandas gets only a copy to compute with.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from os import PathLike, fspath
from pathlib import Path, PurePosixPath

import pandas as pd
import pyarrow as pa
from fsspec import AbstractFileSystem
from fsspec.core import url_to_fs
from fsspec.implementations.local import LocalFileSystem

from bayesdecide.errors import InputError
from bayesdecide.partitioned import hive
from bayesdecide.partitioned.parquet_files import UNNAMED_INDEX, ParquetFile, Run
from bayesdecide.partitioned.schemas import common_schema, conformed, index_columns
from bayesdecide.partitioned.tasks import Parts, computed, for_each_partition, opaque

# What Hadoop, Spark, Dask, Git and desktops leave beside the data. None of it holds rows.
_MARKER = re.compile(
    r"_SUCCESS|_(common_)?metadata|_(started|committed)_\w+|.*\.crc|.*_\$folder\$"
    r"|\.(git)?keep|\.gitignore|\.DS_Store|\._.*|Thumbs\.db|desktop\.ini"
)


@dataclass(frozen=True, eq=False)
class _Piece:
    """A partition: a run of a file's rows, and the keys in the folders above the file."""

    file: ParquetFile
    run: Run
    keys: Mapping[str, str | None]

    def read(self, schema: pa.Schema) -> pa.Table:
        table = self.file.read(self.run)
        for name, text in self.keys.items():
            key = hive.key_column(text, kind=schema.field(name).type, n_rows=len(table))
            table = table.append_column(name, key)
        return conformed(table, schema, self.file.path)


@dataclass(frozen=True, eq=False, kw_only=True)
class ParquetFolder:
    """The files that have rows.

    Attributes
    ----------
    local_path : pathlib.Path or None
        None for a folder in remote storage.
    with_nulls : frozenset of str
        The columns that may have a missing value in some file.
    """

    local_path: Path | None
    pieces: Sequence[_Piece]
    schema: pa.Schema
    with_nulls: frozenset[str]

    @classmethod
    def open(cls, path: str | PathLike[str]) -> ParquetFolder:
        """List the files, and settle the columns from their footers."""
        filesystem, root = _located(fspath(path))
        paths = _data_files(filesystem, root, within=()) if filesystem.isdir(root) else [root]
        opened = computed(for_each_partition(partial(ParquetFile.open, filesystem), paths))
        files = [file for file in opened if file.runs]
        if not files:
            raise InputError(f"{path} has no rows in Parquet files.")
        keys = [_keys_of(file, root) for file in files]
        with_nulls = {
            name
            for file, file_keys in zip(files, keys, strict=True)
            for name in (*file.written_schema.names, *file_keys)
            if name not in file.without_nulls and file_keys.get(name) is None
        }
        return cls(
            local_path=Path(root).resolve() if isinstance(filesystem, LocalFileSystem) else None,
            pieces=[
                _Piece(file, run, file_keys)
                for file, file_keys in zip(files, keys, strict=True)
                for run in file.runs
            ],
            schema=_schema_of(files, keys),
            with_nulls=frozenset(with_nulls),
        )

    @property
    def sizes(self) -> list[int]:
        """Each partition's number of rows."""
        return [piece.run.n_rows for piece in self.pieces]

    def tables(self) -> Parts:
        """Return each partition as a delayed Arrow table."""
        return for_each_partition(partial(_Piece.read, schema=self.schema), opaque(self.pieces))

    def frames(self) -> Parts:
        """Return each partition as a delayed DataFrame. Rows without labels are numbered throughout."""
        first_rows = pd.Series([0, *self.sizes[:-1]]).cumsum().tolist()
        return for_each_partition(partial(_as_frame, self.with_nulls), self.tables(), first_rows)


def _located(path: str) -> tuple[AbstractFileSystem, str]:
    if "://" in path:
        filesystem, root = url_to_fs(path)
    else:  # a full path, since workers have their own directories
        filesystem = LocalFileSystem()
        root = Path(path).absolute().as_posix()
    if not filesystem.exists(root):
        raise InputError(f"There is no folder {path}.")
    return filesystem, root.rstrip("/")


def _data_files(filesystem: AbstractFileSystem, folder: str, within: tuple[Path, ...]) -> list[str]:
    """List the files under a folder, with part.2 before part.10. `within` are the folders above."""
    if isinstance(filesystem, LocalFileSystem):
        if Path(folder).resolve() in within:
            raise InputError(f"{folder} is a link to a folder above it. Remove the link.")
        within = (*within, Path(folder).resolve())
    entries = {entry["name"].rstrip("/"): entry for entry in filesystem.ls(folder, detail=True)}
    entries.pop(folder, None)  # some object stores list a folder in itself
    paths = []
    for path in sorted(entries, key=_in_natural_order):
        name = PurePosixPath(path).name
        if entries[path]["type"] != "file" and filesystem.isdir(path):
            inside = _data_files(filesystem, path, within)
        else:
            inside = [] if _MARKER.fullmatch(name) else [path]
        # Such as _temporary or _delta_log, beside which the files are not simply the table.
        if inside and name.startswith(("_", ".")) and "=" not in name:
            raise InputError(
                f"{path} is named as writers name unfinished files and their own records, so it may "
                "or may not be part of the table. Rename it if it is, and otherwise move it away."
            )
        paths += inside
    return paths


def _in_natural_order(path: str) -> list[str | int]:
    parts = re.split(r"(\d+)", path)
    return [int(part) if position % 2 else part for position, part in enumerate(parts)]


def _keys_of(file: ParquetFile, root: str) -> dict[str, str | None]:
    """Return a file's Hive keys. Some writers store them in the file too, with their types."""
    keys = hive.keys_of(file.path.removeprefix(root))
    return {name: text for name, text in keys.items() if name not in file.written_schema.names}


def _schema_of(files: Sequence[ParquetFile], keys: Sequence[Mapping[str, str | None]]) -> pa.Schema:
    key_types = {
        name: hive.key_type(
            texts=(file_keys.get(name) for file_keys in keys),
            recorded=hive.recorded_type(files[0].written_schema, name),
        )
        for name in set().union(*keys)
    }
    everywhere = set.intersection(*(set(file.written_schema.names) for file in files))
    schemas = {}
    for file, file_keys in zip(files, keys, strict=True):
        schema = file.schema
        # pandas stores leftover row numbers for just those tables that were filtered.
        fields = [f for f in schema if f.name in everywhere or not UNNAMED_INDEX.fullmatch(f.name)]
        fields += [pa.field(name, key_types[name]) for name in file_keys]
        schemas[file.path] = pa.schema(fields, schema.metadata)
    return common_schema(schemas)


def _as_frame(with_nulls: frozenset[str], table: pa.Table, first_row: int) -> pd.DataFrame:
    """Convert as pandas does, except where that would turn whole numbers into floats."""
    frame = table.to_pandas(types_mapper=_kept_as_arrow, use_threads=False)
    for name in with_nulls.intersection(frame.columns):
        kind = table.schema.field(name).type
        is_nullable = isinstance(frame[name].dtype, pd.api.extensions.ExtensionDtype)
        if not is_nullable and (pa.types.is_integer(kind) or pa.types.is_boolean(kind)):
            nullable = pd.Series([], dtype=kind.to_pandas_dtype()).convert_dtypes().dtype
            frame[name] = nullable.__from_arrow__(table[name])
    if not index_columns(table.schema):
        frame.index = pd.RangeIndex(first_row, first_row + len(frame))
    elif frame.index.name == "__null_dask_index__":
        frame.index.name = None
    return frame


def _kept_as_arrow(kind: pa.DataType) -> pd.ArrowDtype | None:
    """Keep the types that pandas' own would not hold whole."""
    return pd.ArrowDtype(kind) if pa.types.is_nested(kind) or kind == pa.time64("ns") else None
