"""Reading a folder of Parquet files, and writing its actions as another."""

import re
import shutil
import tempfile
from pathlib import Path

import click

from bayesdecide.core.errors import InputError
from bayesdecide.partitioned.results import PartitionedActions
from bayesdecide.partitioned.tables import Partitions
from bayesdecide.storage.reading import Reading


def opened(folder: Path, reading: Reading) -> Partitions:
    """Open a folder by its full path, since workers have their own directories."""
    return Partitions.of(folder.absolute(), reading)


def write_actions(result: PartitionedActions, out: Path, lead: str = "") -> None:
    """Write a file for each partition. An earlier run's are replaced only once all are complete."""
    target = out.absolute() / "actions"
    if target.exists() and not all(
        re.fullmatch(r"part\.\d+\.parquet", own.name) for own in target.iterdir()
    ):
        raise InputError(f"{target} holds other files than earlier actions. Choose another --out.")
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out.absolute(), prefix=".actions.") as temporary:
        result.to_parquet(Path(temporary, "new"))
        shutil.rmtree(target, ignore_errors=True)
        Path(temporary, "new").rename(target)
    click.echo(f"{lead}{result}\n\nWrote the folder actions in {out}")
