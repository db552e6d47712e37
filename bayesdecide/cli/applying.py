"""The command that applies a saved rule or fit to new rows. A rule needs none of a fit's libraries."""

from pathlib import Path
from typing import Any

import click

import bayesdecide as bd
from bayesdecide.cli.request import Searching
from bayesdecide.core.errors import InputError
from bayesdecide.core.files import replacing
from bayesdecide.rules.forms import columns_of
from bayesdecide.solvers.policy import ReadablePolicy
from bayesdecide.storage.cells import typed
from bayesdecide.storage.spreadsheets import beside, write_csv
from bayesdecide.storage.tables import read_table


def run_apply(
    saved: Path, units: Path, out: Path, decimal: str | None, searching: Searching, **utility: Any
) -> None:
    """Write each row's action."""
    if (out / "actions.csv").exists() and (out / "actions.csv").samefile(units):
        raise InputError(f"The results would overwrite {units}. Choose another --out.")
    loaded = bd.load(saved)
    if not isinstance(loaded, ReadablePolicy):
        from bayesdecide.cli.runs import apply_fit

        apply_fit(loaded, units, out, decimal, searching, **utility)
        return
    if any(own not in (None, (), []) for own in (*utility.values(), *vars(searching).values())):
        raise InputError(
            "A saved rule is applied as it is: leave out the options for values, costs, rules and limits."
        )
    needed, limited = (
        columns_of(loaded.form),
        [name for each in loaded.constraints for name in each.columns],
    )
    cells = read_table(units, needed, limited)
    result = loaded.apply(
        typed(
            cells,
            [*needed, *(name for name in limited if name in cells)],
            loaded.categories,
            decimal,
        )
    )
    out.mkdir(parents=True, exist_ok=True)
    with replacing(out / "actions.csv") as temporary:
        write_csv(beside(cells, result.to_frame()), temporary)
    click.echo(f"{loaded}\n{result}\n\nWrote actions.csv in {out}")
