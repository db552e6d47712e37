"""Writing a command's results."""

import json
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click
import pandas as pd

import bayesdecide as bd
from bayesdecide.core.errors import InputError
from bayesdecide.core.files import replacing
from bayesdecide.reporting.summary import summarise_decision
from bayesdecide.storage.spreadsheets import write_csv

_ALWAYS = ("actions.csv", "summary.json", "report.html", "fit.nc")


def refuse_overwriting(
    inputs: Sequence[Path | None], out: Path, studies: Sequence[str] = ()
) -> None:
    """Refuse to write the results over a file that is read."""
    for given in inputs:
        for output in (out / name for name in (*_ALWAYS, *(f"{name}.csv" for name in studies))):
            if given and output.exists() and output.samefile(given):
                raise InputError(f"The results would overwrite {given}. Choose another --out.")


def write_results(
    decision: "bd.Decision", cells: pd.DataFrame, out: Path, studies: Mapping[str, Any]
) -> None:
    """Write a decision and its studies, and print them."""
    results = decision.to_frame()
    given = cells.rename(columns=lambda name: f"{name}_input" if name in results else name)
    summary = summarise_decision(decision) | {
        name: study.headline for name, study in studies.items()
    }
    names = [*_ALWAYS, *(f"{name}.csv" for name in studies)]
    # All are complete before any is renamed, so a failure leaves an earlier run whole.
    with ExitStack() as stack:
        actions, totals, report, fit, *more = (
            stack.enter_context(replacing(out / n)) for n in names
        )
        write_csv(pd.concat([given, results], axis=1), actions)
        totals.write_text(
            json.dumps(summary, indent=2, ensure_ascii=False) + "\n", encoding="utf-8"
        )
        bd.report(decision, report, studies=studies.values())
        bd.save(decision.evidence, fit)
        for path, study in zip(more, studies.values(), strict=True):
            write_csv(study.to_frame().reset_index(), path)
    click.echo("\n\n".join(map(str, [decision, *studies.values()])))
    click.echo(f"\nWrote {', '.join(names)} in {out}")
