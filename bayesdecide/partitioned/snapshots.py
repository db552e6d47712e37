"""Computing a Dask DataFrame once, so that every later pass sees the same rows in the same places.

Dask promises no order after a shuffle, and a repartition then cuts that order in other places. Two
computations of one partition may therefore not even hold the same rows.
"""

import pickle
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import dask
import pandas as pd
from dask.base import get_scheduler, tokenize

from bayesdecide.errors import InputError
from bayesdecide.partitioned.tasks import Parts, computed, for_each_partition, persisted


def snapshot(table: dask.dataframe.DataFrame) -> tuple[Parts, list[int]]:
    """Return a table's partitions as they came out this once, and their numbers of rows."""
    partitions = table.to_delayed()
    client = getattr(get_scheduler(), "__self__", None)
    has_cluster = hasattr(client, "scheduler")
    return _with_workers(partitions) if has_cluster else _on_disk(partitions)


def _with_workers(partitions: Parts) -> tuple[Parts, list[int]]:
    """Leave the rows with a cluster's workers, which spill to disk by themselves."""
    checksummed = persisted(for_each_partition(_with_checksum, partitions))
    sizes, checksums = zip(
        *computed(for_each_partition(_size_and_checksum, checksummed)), strict=True
    )
    return for_each_partition(_verified, checksummed, checksums), list(sizes)


def _with_checksum(rows: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    return rows, tokenize(rows, ensure_deterministic=False)


def _size_and_checksum(checksummed: tuple[pd.DataFrame, str]) -> tuple[int, str]:
    rows, checksum = checksummed
    return len(rows), checksum


def _verified(checksummed: tuple[pd.DataFrame, str], expected: str) -> pd.DataFrame:
    """A cluster silently recomputes what a lost worker held."""
    rows, checksum = checksummed
    if checksum != expected:
        raise InputError(
            "A worker was lost, and its partition of the Dask DataFrame came out differently when it "
            "was computed again. Run the call again, or write the table to Parquet files and pass "
            "their folder."
        )
    return rows


class _SpillFolder:
    """A private temporary folder, which lasts as long as any of this process's tasks refers to it."""

    def __init__(self) -> None:
        parent = dask.config.get("temporary-directory", None)
        self._owner = tempfile.TemporaryDirectory(prefix="bayesdecide-", dir=parent)
        self.path = Path(self._owner.name).absolute()

    def __getstate__(self) -> dict[str, Any]:
        return {"path": self.path}  # a copy in another process must not remove the folder


def _on_disk(partitions: Parts) -> tuple[Parts, list[int]]:
    """Without a cluster, memory may hold only a few partitions at a time."""
    folder = _SpillFolder()
    numbers = range(len(partitions))
    sizes = computed(for_each_partition(partial(_spill, folder), numbers, partitions))
    return for_each_partition(partial(_reload, folder), numbers), sizes


def _spill(folder: _SpillFolder, number: int, rows: pd.DataFrame) -> int:
    # Only a pickle keeps every pandas type. These files are never read by another session.
    with (folder.path / str(number)).open("wb") as file:
        pickle.dump(rows, file, protocol=pickle.HIGHEST_PROTOCOL)
    return len(rows)


def _reload(folder: _SpillFolder, number: int) -> pd.DataFrame:
    with (folder.path / str(number)).open("rb") as file:
        return pickle.load(file)
