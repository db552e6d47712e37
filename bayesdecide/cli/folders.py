"""Reading a folder of Parquet files, and writing its actions as another."""

import re
import shutil
import uuid
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import click
import pandas as pd

from bayesdecide.errors import InputError
from bayesdecide.messages.text import folded
from bayesdecide.partitioned.results import PartitionedActions
from bayesdecide.partitioned.tables import Partitions
from bayesdecide.partitioned.tasks import computed, for_each_partition
from bayesdecide.partitioned.writing import refuse_inside
from bayesdecide.storage.tables.column_reader import ColumnReader

_PART = re.compile(r"part\.\d+\.parquet")


def open_folder(folder: Path, reader: ColumnReader) -> Partitions:
    """Open a folder, so that its cells are read as those of one file would be."""
    table = Partitions.of(folder)
    return table.read_by(partial(_read, _with_settled_labels(reader, table)))


def check_destination(out: Path, source: Path) -> None:
    """Refuse, before any work, a place where the actions would join the input or replace other files."""
    target = out / "actions"
    refuse_inside(target, source=source)
    if source.resolve().is_relative_to(target.resolve()):
        raise InputError(f"The results would overwrite {source}. Choose another --out.")
    _require_replaceable(target)


def write_actions(result: PartitionedActions, out: Path, heading: str = "") -> None:
    """Write a file for each partition. An earlier run's are removed only once these are in place."""
    target = (out / "actions").resolve()
    new = target.with_name(f".actions.{uuid.uuid4().hex[:8]}.new")
    earlier = new.with_suffix(".old")
    try:
        result.to_parquet(new)
        _require_replaceable(target)
        if target.exists():
            shutil.copymode(target, new)
            target.rename(earlier)
        new.rename(target)
    except BaseException:
        if earlier.exists() and not target.exists():
            earlier.rename(target)
        shutil.rmtree(new, ignore_errors=True)
        raise
    shutil.rmtree(earlier, ignore_errors=True)
    click.echo(f"{heading}{result}\n\nWrote the folder actions in {out}")


def _require_replaceable(target: Path) -> None:
    if not target.exists():
        return
    holds_only_parts = target.is_dir() and all(
        _PART.fullmatch(path.name) for path in target.iterdir()
    )
    if not holds_only_parts:
        raise InputError(f"{target} holds other files than earlier actions. Choose another --out.")


def _read(reader: ColumnReader, cells: pd.DataFrame) -> pd.DataFrame:
    """Read a partition. To a command, what pandas stored as an index is a column like any other."""
    named = [name for name in cells.index.names if name is not None and name not in cells]
    return reader.read(cells.reset_index(named) if named else cells)


def _with_settled_labels(reader: ColumnReader, table: Partitions) -> ColumnReader:
    """Give each label its commonest spelling in the whole table.

    Left alone, each partition would choose its own, and "East" and "east" would be two groups.
    """
    units = table.read_by(partial(_read, reader)).units
    (text_columns,) = computed(for_each_partition(_text_columns, units[:1]))
    unsettled = [name for name in text_columns if not list(reader.labels.get(name, ()))]
    if not unsettled:
        return reader
    counts_by_partition = computed(for_each_partition(partial(_label_counts, unsettled), units))
    labels = dict(reader.labels)
    for name in unsettled:
        counts = Counter[str]()
        for partition_counts in counts_by_partition:
            counts.update(partition_counts[name])
        commonest = _commonest_spellings(counts)
        if commonest:
            labels[name] = commonest
    return replace(reader, labels=labels)


def _commonest_spellings(counts: Counter[str]) -> list[str]:
    """Return the commonest spelling of each label that has several."""
    spellings = defaultdict[str, list[str]](list)
    for label in sorted(counts):
        spellings[folded(label)].append(label)
    return [
        max(variants, key=counts.__getitem__)
        for variants in spellings.values()
        if len(variants) > 1
    ]


def _text_columns(units: pd.DataFrame) -> list[str]:
    return [name for name in units if pd.api.types.infer_dtype(units[name]) == "string"]


def _label_counts(names: Sequence[str], units: pd.DataFrame) -> dict[str, dict[str, int]]:
    return {name: units[name].dropna().astype(str).value_counts().to_dict() for name in names}
