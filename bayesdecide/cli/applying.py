"""The command that applies a saved rule or fit to new rows. A rule needs none of a fit's libraries."""

from pathlib import Path
from typing import Any

import click

import bayesdecide as bd
from bayesdecide.cli.cluster import connected, require_folder_for
from bayesdecide.cli.request import Searching
from bayesdecide.cli.table_files import read_cells
from bayesdecide.errors import InputError
from bayesdecide.policies.base import ReadablePolicy
from bayesdecide.policies.forms import columns_of, features_of
from bayesdecide.runtime.atomic_writing import replacing
from bayesdecide.storage.tables.reading import Reading
from bayesdecide.storage.tables.spreadsheets import beside, write_csv


def run_apply(
    saved: Path,
    units: Path,
    out: Path,
    decimal: str | None,
    dask: str | None,
    searching: Searching,
    **utility: Any,
) -> None:
    """Write each row's action."""
    for output in (out / "actions.csv", out / "actions", out):
        if output.exists() and output.samefile(units):
            raise InputError(f"The results would overwrite or join {units}. Choose another --out.")
    require_folder_for(dask, units)
    if units.is_dir():
        from bayesdecide.cli.folders import check_destination

        check_destination(out, source=units)
    loaded = bd.load(saved)
    with connected(dask):
        if isinstance(loaded, ReadablePolicy):
            if any(
                own not in (None, (), []) for own in (*utility.values(), *vars(searching).values())
            ):
                raise InputError(
                    "A saved rule is applied as it is: leave out the options for values, costs, "
                    "rules and limits."
                )
            _apply_rule(loaded, units, out, decimal)
        else:
            from bayesdecide.cli.runs import apply_fit

            apply_fit(loaded, units, out, decimal, searching, **utility)


def _apply_rule(policy: ReadablePolicy, units: Path, out: Path, decimal: str | None) -> None:
    limited = [name for each in policy.constraints for name in each.columns]
    numbers = [
        str(feature.name) for feature in features_of(policy.form) if feature.kind == "number"
    ]
    reading = Reading(columns_of(policy.form), limited, policy.categories, decimal, numbers)
    if units.is_dir():
        from bayesdecide.cli.folders import opened, write_actions

        write_actions(bd.partitioned.apply(policy, opened(units, reading)), out, f"{policy}\n")
        return
    cells = read_cells(units, reading.needed)
    result = policy.apply(reading(cells))
    with replacing(out / "actions.csv") as temporary:
        write_csv(beside(cells, result.to_frame()), temporary)
    click.echo(f"{policy}\n{result}\n\nWrote actions.csv in {out}")
