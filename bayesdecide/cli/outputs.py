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
from bayesdecide.solvers.policy import ReadablePolicy
from bayesdecide.storage.spreadsheets import write_csv

_ALWAYS = ("actions.csv", "summary.json", "report.html", "fit.nc")
_RULES = ("rule.json", "rule.sql")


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
    policy, tables = decision.policy, [f"{name}.csv" for name in studies]
    rules = (
        dict(zip(_RULES, (policy.to_json(), policy.to_sql()), strict=True))
        if isinstance(policy, ReadablePolicy)
        else {}
    )
    names = [*_ALWAYS, *tables, *rules]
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
        for path, study in zip(more, studies.values(), strict=False):
            write_csv(study.to_frame().reset_index(), path)
        for path, text in zip(more[len(tables) :], rules.values(), strict=True):
            path.write_text(text + "\n", encoding="utf-8")
    click.echo("\n\n".join(map(str, [decision, *studies.values()])))
    click.echo(f"\nWrote {', '.join(names)} in {out}")
    if stale := [name for name in _RULES if name not in rules and (out / name).exists()]:
        click.echo(f"! Left from an earlier run, and not this decision's: {', '.join(stale)}")
