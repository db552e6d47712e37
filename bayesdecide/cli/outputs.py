"""Writing a command's results."""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import click
import pandas as pd

import bayesdecide as bd
from bayesdecide.cli.request import Telling
from bayesdecide.errors import InputError
from bayesdecide.evaluation.logs_result import LogsEvaluation
from bayesdecide.messages.text import folded
from bayesdecide.policies.base import Policy, ReadablePolicy
from bayesdecide.policies.column_types import ColumnType
from bayesdecide.reporting.checks import run_checks
from bayesdecide.reporting.summary import (
    summarise_decision,
    summarise_empirical,
    summarise_evaluation,
)
from bayesdecide.runtime.atomic_writing import replacing
from bayesdecide.storage.tables.headers import respelled
from bayesdecide.storage.tables.spreadsheets import beside, write_csv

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
    decision: Any, cells: pd.DataFrame, out: Path, studies: Mapping[str, Any], telling: Telling
) -> None:
    """Write a decision, or only a policy, and its studies; and print them."""
    summary: dict[str, Any] = {}
    writers: dict[str, Callable[[Path], Any]] = {}
    if not isinstance(decision, Policy):
        policy = decision.policy
        writers["actions.csv"] = partial(write_csv, beside(cells, decision.to_frame()))
        if isinstance(decision, bd.BayesDecision):
            summary = summarise_decision(decision)
            writers["fit.nc"] = partial(bd.save, decision.evidence)
        else:
            summary = summarise_empirical(decision)
        if isinstance(policy, ReadablePolicy):
            policy = _with_spellings(policy, cells)
            writers["rule.json"] = partial(bd.save, policy)
            try:
                writers["rule.sql"] = _text(policy.to_sql())
            except InputError as error:  # the other results are sound, and took long to get
                click.echo(f"! There is no rule.sql. {error}")
    for name, study in studies.items():
        summary[name] = (
            summarise_evaluation(study) if isinstance(study, LogsEvaluation) else study.headline
        )
        writers[f"{name}.csv"] = partial(write_csv, study.to_frame().reset_index())
    shown = list(studies.values())
    if isinstance(decision, bd.BayesDecision):
        checked: Any = run_checks(decision, shown, telling.checks)
        first = next(iter(checked.results), None)
        if "evaluation" not in summary and isinstance(first, LogsEvaluation):
            summary["evaluation"] = summarise_evaluation(first)
            shown.append(first.headline)
    else:
        checked = shown
    writers["summary.json"] = _text(json.dumps(summary, indent=2, ensure_ascii=False))
    options: dict[str, Any] = asdict(telling) | {"by": telling.by or None}
    writers["report.html"] = partial(bd.report, decision, studies=checked, **options)
    # All are complete before any is renamed, so a failure leaves an earlier run whole.
    with ExitStack() as stack:
        for name, write in writers.items():
            write(stack.enter_context(replacing(out / name)))
    click.echo("\n\n".join(map(str, [decision, *shown])))
    click.echo(f"\nWrote {', '.join(writers)} in {out}")
    stale = [name for name in (*_ALWAYS, *_RULES) if name not in writers and (out / name).exists()]
    if stale and not isinstance(decision, Policy):
        click.echo(f"! Left from an earlier run, and not this decision's: {', '.join(stale)}")


def _with_spellings(policy: ReadablePolicy, cells: pd.DataFrame) -> ReadablePolicy:
    """Tell a rule the other ways in which a file spelled its levels, so that its SQL finds them."""
    cells = respelled(cells, list(policy.categories))

    def with_spellings(column: ColumnType) -> ColumnType:
        if column.stored != "text" or column.name not in policy.categories:
            return column
        levels = {folded(level): level for level in policy.categories[column.name]}
        read_as = {cell: levels.get(folded(cell)) for cell in cells[column.name].dropna().unique()}
        others = [
            (str(cell), level) for cell, level in read_as.items() if level not in (None, cell)
        ]
        return replace(column, spellings=(*column.spellings, *others))

    return replace(policy, column_types=tuple(map(with_spellings, policy.column_types)))


def _text(text: str) -> Callable[[Path], Any]:
    return lambda path: path.write_text(text + "\n", encoding="utf-8")
