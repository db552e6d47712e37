"""Reading a table's file for a command, and saying what was left out of it."""

from collections.abc import Sequence
from pathlib import Path

import click
import pandas as pd

from bayesdecide.storage.tables.files import read_table


def read_cells(path: Path, named: Sequence[str]) -> pd.DataFrame:
    """Return a file's cells as they were written."""
    cells, left_out = read_table(path, named)
    for note in left_out:
        click.echo(f"! {path.name}: {note}")
    return cells
