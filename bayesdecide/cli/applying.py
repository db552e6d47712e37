"""The command that applies a saved rule or fit to new rows. A rule needs none of a fit's libraries."""

from collections.abc import Iterable
from dataclasses import astuple
from pathlib import Path
from typing import Any

import click

import bayesdecide as bd
from bayesdecide.cli.scheduler import connected, require_folder_for
from bayesdecide.cli.settings import SearchSettings
from bayesdecide.cli.table_files import read_cells
from bayesdecide.errors import InputError
from bayesdecide.policies.base import ReadablePolicy
from bayesdecide.policies.forms import columns_of, features_of
from bayesdecide.runtime.atomic_writing import replacing
from bayesdecide.storage.tables.column_reader import ColumnReader
from bayesdecide.storage.tables.spreadsheets import beside, write_csv

_UNSET: tuple[object, ...] = (None, (), [])  # the values of options that were not given


def run_apply(
    *,
    saved: Path,
    units: Path,
    out: Path,
    decimal: str | None,
    dask: str | None,
    search: SearchSettings,
    **loss_options: Any,
) -> None:
    """Write each row's action. `loss_options` are the value, costs, risk aversion and baseline."""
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
            _refuse_options_for_a_fit([*loss_options.values(), *astuple(search)])
            _apply_rule(loaded, units, out=out, decimal=decimal)
        else:
            from bayesdecide.cli.applying_fit import apply_fit

            apply_fit(loaded, units, out=out, decimal=decimal, search=search, **loss_options)


def _refuse_options_for_a_fit(values: Iterable[object]) -> None:
    if any(value not in _UNSET for value in values):
        raise InputError(
            "A saved rule is applied as it is: leave out the options for values, costs, "
            "rules and limits."
        )


def _apply_rule(policy: ReadablePolicy, units: Path, *, out: Path, decimal: str | None) -> None:
    reader = ColumnReader(
        needed=columns_of(policy.form),
        optional=[name for constraint in policy.constraints for name in constraint.columns],
        labels=policy.categories,
        numbers=[
            str(feature.name) for feature in features_of(policy.form) if feature.kind == "number"
        ],
        decimal=decimal,
    )
    if units.is_dir():
        from bayesdecide.cli.folders import open_folder, write_actions

        actions = bd.partitioned.apply(policy, open_folder(units, reader))
        write_actions(actions, out, heading=f"{policy}\n")
        return
    cells = read_cells(units, reader.needed)
    result = policy.apply(reader.read(cells))
    with replacing(out / "actions.csv") as temporary:
        write_csv(beside(cells, result.to_frame()), temporary)
    click.echo(f"{policy}\n{result}\n\nWrote actions.csv in {out}")
