"""Writing a command's results."""

import json
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import click
import pandas as pd

import bayesdecide as bd
from bayesdecide.cli.settings import ReportSettings
from bayesdecide.decision.results.bayes import BayesDecision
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

_DECISION_FILES = ("actions.csv", "summary.json", "report.html", "fit.nc")
_RULE_FILES = ("rule.json", "rule.sql")

type _Writers = dict[str, Callable[[Path], object]]  # by the name of the file that each writes


def refuse_overwriting(
    inputs: Sequence[Path | None], out: Path, studies: Sequence[str] = ()
) -> None:
    """Refuse to write the results over a file that is read."""
    names = [*_DECISION_FILES, *(f"{study}.csv" for study in studies)]
    existing = [out / name for name in names if (out / name).exists()]
    for path in inputs:
        if path is not None and any(output.samefile(path) for output in existing):
            raise InputError(f"The results would overwrite {path}. Choose another --out.")


def write_results(
    decision: Any,
    *,
    cells: pd.DataFrame,
    out: Path,
    report: ReportSettings,
    studies: Mapping[str, Any] | None = None,
) -> None:
    """Write a decision, or only a policy, and its studies; and print them.

    The actions are written beside the units' `cells`, and each study to a CSV file of its name.
    """
    studies = studies or {}
    is_policy = isinstance(decision, Policy)
    summary = {} if is_policy else _summary_of(decision)
    writers = {} if is_policy else _decision_writers(decision, cells)
    for name, study in studies.items():
        summary[name] = (
            summarise_evaluation(study) if isinstance(study, LogsEvaluation) else study.headline
        )
        writers[f"{name}.csv"] = partial(write_csv, study.to_frame().reset_index())

    printed = [decision, *studies.values()]
    reported: Any = list(studies.values())
    if isinstance(decision, BayesDecision):
        reported = run_checks(decision, reported, report.checks)
        first_check = next(iter(reported.results), None)
        if "evaluation" not in summary and isinstance(first_check, LogsEvaluation):
            summary["evaluation"] = summarise_evaluation(first_check)
            printed.append(first_check.headline)
    writers["summary.json"] = _text_writer(json.dumps(summary, indent=2, ensure_ascii=False))
    writers["report.html"] = partial(
        bd.report,
        decision,
        studies=reported,
        checks=report.checks,
        by=report.by or None,
        stands_for=report.stands_for,
        manipulable=report.manipulable,
        origin=report.origin,
    )

    _write_all(writers, out)
    click.echo("\n\n".join(map(str, printed)))
    click.echo(f"\nWrote {', '.join(writers)} in {out}")
    if not is_policy:
        _warn_of_stale_files(writers, out)


def _summary_of(decision: Any) -> dict[str, Any]:
    if isinstance(decision, BayesDecision):
        return summarise_decision(decision)
    return summarise_empirical(decision)


def _decision_writers(decision: Any, cells: pd.DataFrame) -> _Writers:
    """Return writers of the actions, and of the fit and the rule where there are any."""
    writers: _Writers = {"actions.csv": partial(write_csv, beside(cells, decision.to_frame()))}
    if isinstance(decision, BayesDecision):
        writers["fit.nc"] = partial(bd.save, decision.evidence)
    if isinstance(decision.policy, ReadablePolicy):
        rule = _with_spellings(decision.policy, cells)
        writers["rule.json"] = partial(bd.save, rule)
        try:
            writers["rule.sql"] = _text_writer(rule.to_sql())
        except InputError as error:  # the other results are sound, and took long to get
            click.echo(f"! There is no rule.sql. {error}")
    return writers


def _write_all(writers: _Writers, out: Path) -> None:
    """Complete every file before renaming any, so that a failure leaves an earlier run whole."""
    with ExitStack() as stack:
        for name, write in writers.items():
            write(stack.enter_context(replacing(out / name)))


def _warn_of_stale_files(written: Collection[str], out: Path) -> None:
    names = (*_DECISION_FILES, *_RULE_FILES)
    stale = [name for name in names if name not in written and (out / name).exists()]
    if stale:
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


def _text_writer(text: str) -> Callable[[Path], object]:
    return lambda path: path.write_text(text + "\n", encoding="utf-8")
