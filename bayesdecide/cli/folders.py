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
from bayesdecide.partitioned.tasks import computed, each
from bayesdecide.partitioned.writing import refuse_inside
from bayesdecide.storage.tables.reading import Reading

_PART = re.compile(r"part\.\d+\.parquet")


def opened(folder: Path, reading: Reading) -> Partitions:
    """Open a folder, so that its cells are read as those of one file would be."""
    table = Partitions.of(folder)
    return table.read_by(partial(_read, _with_settled_labels(reading, table)))


def check_destination(out: Path, source: Path) -> None:
    """Refuse, before any work, a place where the actions would join the input or replace other files."""
    target = out / "actions"
    refuse_inside(target, source=source)
    if source.resolve().is_relative_to(target.resolve()):
        raise InputError(f"The results would overwrite {source}. Choose another --out.")
    _require_replaceable(target)


def write_actions(result: PartitionedActions, out: Path, lead: str = "") -> None:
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
    click.echo(f"{lead}{result}\n\nWrote the folder actions in {out}")


def _require_replaceable(target: Path) -> None:
    if target.exists() and not (
        target.is_dir() and all(_PART.fullmatch(path.name) for path in target.iterdir())
    ):
        raise InputError(f"{target} holds other files than earlier actions. Choose another --out.")


def _read(reading: Reading, cells: pd.DataFrame) -> pd.DataFrame:
    """A command knows no index: what pandas stored as one is a column like any other."""
    named = [name for name in cells.index.names if name is not None and name not in cells]
    return reading(cells.reset_index(named) if named else cells)


def _with_settled_labels(reading: Reading, table: Partitions) -> Reading:
    """Give each label its commonest spelling in the whole table.

    Left alone, each partition would choose its own, and "East" and "east" would be two groups.
    """
    units = table.read_by(partial(_read, reading)).units
    (text_columns,) = computed(each(_text_columns, units[:1]))
    unsettled = [name for name in text_columns if not list(reading.labels.get(name, ()))]
    if not unsettled:
        return reading
    counted = computed(each(partial(_label_counts, unsettled), units))
    labels = dict(reading.labels)
    for name in unsettled:
        counts = Counter[str]()
        for part in counted:
            counts.update(part[name])
        spellings = defaultdict[str, list[str]](list)
        for label in sorted(counts):
            spellings[folded(label)].append(label)
        if disputed := [variants for variants in spellings.values() if len(variants) > 1]:
            labels[name] = [max(variants, key=counts.__getitem__) for variants in disputed]
    return replace(reading, labels=labels)


def _text_columns(units: pd.DataFrame) -> list[str]:
    return [name for name in units if pd.api.types.infer_dtype(units[name]) == "string"]


def _label_counts(names: Sequence[str], units: pd.DataFrame) -> dict[str, dict[str, int]]:
    return {name: units[name].dropna().astype(str).value_counts().to_dict() for name in names}
