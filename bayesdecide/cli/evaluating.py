"""The command that checks a rule, or a whole procedure, against logs."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

import bayesdecide as bd
from bayesdecide.cli.analysis import Analysis
from bayesdecide.cli.outputs import refuse_overwriting, write_results
from bayesdecide.cli.scheduler import connected, require_folder_for
from bayesdecide.cli.settings import Settings
from bayesdecide.cli.values import AmountPair, by_action, columns_among, loss_of, split_amount
from bayesdecide.errors import InputError
from bayesdecide.evaluation.result import Evaluation
from bayesdecide.offpolicy.logs import LEARNING_ESTIMATORS
from bayesdecide.policies.base import ReadablePolicy
from bayesdecide.policies.forms import columns_of
from bayesdecide.storage.tables.cells import same_label
from bayesdecide.storage.tables.column_reader import ColumnReader


@dataclass(frozen=True)
class _Propensities:
    """The values of --propensity: one for each action, one for the logged action, or none."""

    pairs: Sequence[AmountPair] = ()
    of_logged_action: float | str | None = None

    @classmethod
    def parse(cls, texts: Sequence[str]) -> _Propensities:
        pairs = [split_amount(text) for text in texts if "=" in text]
        if len(texts) > max(1, len(pairs)):
            raise InputError("--propensity takes one column, or LABEL=CHANCE once for each action.")
        if pairs or not texts:
            return cls(pairs=pairs)
        _, amount = split_amount(f"all={texts[0]}")
        return cls(of_logged_action=amount or None)

    @property
    def columns(self) -> list[str]:
        if isinstance(self.of_logged_action, str):
            return [self.of_logged_action]
        return columns_among(self.pairs)

    def argument(
        self, actions: Sequence[Hashable]
    ) -> dict[Hashable, float | str] | float | str | None:
        """Return the propensity as `Logs` takes it."""
        if self.pairs:
            return by_action(self.pairs, actions, "--propensity")
        return self.of_logged_action


def run_evaluate(
    settings: Settings,
    *,
    policy: Path | None,
    propensities: Sequence[str],
    estimator: str,
    empirical: bool,
    dask: str | None,
) -> None:
    """Evaluate a saved rule; or decide, and rerun that on successive folds."""
    refuse_overwriting([policy], settings.out, ["evaluation"])
    require_folder_for(dask, settings.trial)
    rule = None
    if policy is not None:
        rule = _load_rule(policy, settings, empirical=empirical)
        categories = [name for name in rule.categories if name in settings.features]
        settings = replace(settings, categorical=[*settings.categorical, *categories])
    stated = _Propensities.parse(propensities)

    if rule is not None and settings.trial.is_dir():
        with connected(dask):
            evaluation = _evaluate_on_folder(rule, settings, stated, estimator)
        write_results(
            rule,
            cells=pd.DataFrame(),
            out=settings.out,
            report=settings.report,
            studies={"evaluation": evaluation},
        )
    else:
        _run_on_file(rule, settings, stated, estimator=estimator, empirical=empirical)


def _load_rule(path: Path, settings: Settings, *, empirical: bool) -> ReadablePolicy:
    rule = bd.load(path)
    if not isinstance(rule, ReadablePolicy):
        raise InputError("--policy takes a rule.json. To check a fit's decisions, leave it out.")
    if empirical or settings.rule or settings.units or settings.model:
        raise InputError(
            "With a saved --policy there is nothing to learn or decide: leave those options out."
        )
    return rule


def _run_on_file(
    rule: ReadablePolicy | None,
    settings: Settings,
    propensities: _Propensities,
    *,
    estimator: str,
    empirical: bool,
) -> None:
    analysis = Analysis(
        settings,
        unit_columns=[] if rule is None else _columns_read_by(rule),
        studies=["evaluation"],
        log_columns=propensities.columns,
    )
    logs = bd.Logs(
        analysis.data,
        propensity=propensities.argument(analysis.trial.actions),
        continuous=analysis.trial.roles.continuous,
        estimator=estimator if estimator in LEARNING_ESTIMATORS else "dr",
        **_logs_arguments(settings),
    )
    evaluated: ReadablePolicy | bd.Decision
    if rule is not None:
        evaluated = rule
    elif empirical:
        evaluated = analysis.decide_from_logs(logs)
    else:
        evaluated = analysis.decide()
    evaluation = bd.evaluate(
        evaluated,
        logs,
        analysis.loss,
        baseline=analysis.baseline if settings.baseline else None,
        estimator=estimator,
    )
    write_results(
        evaluated,
        cells=analysis.cells,
        out=settings.out,
        report=settings.report,
        studies={"evaluation": evaluation},
    )


def _evaluate_on_folder(
    rule: ReadablePolicy, settings: Settings, propensities: _Propensities, estimator: str
) -> Evaluation:
    from bayesdecide.cli.folders import open_folder
    from bayesdecide.partitioned.writing import refuse_inside

    propensity = propensities.argument(rule.labels)
    refuse_inside(settings.out, source=settings.trial)
    cost_pairs = [split_amount(text) for text in settings.costs]
    costs = by_action(cost_pairs, rule.labels, "--cost")
    needed = [
        settings.outcome,
        settings.action,
        *settings.features,
        *(name for name in (settings.cluster, settings.weights) if name is not None),
        *_columns_read_by(rule),
        *propensities.columns,
        *columns_among(cost_pairs),
    ]
    labels = {**rule.categories, settings.action: rule.labels}
    reader = ColumnReader(needed=needed, labels=labels, decimal=settings.decimal)
    return bd.partitioned.evaluate(
        rule,
        open_folder(settings.trial, reader),
        loss_of(settings.value, settings.risk_aversion, costs),
        baseline=None if settings.baseline is None else same_label(settings.baseline, rule.labels),
        propensity=propensity,
        estimator=estimator,
        **_logs_arguments(settings),
    )


def _logs_arguments(settings: Settings) -> dict[str, Any]:
    return {
        "outcome": settings.outcome,
        "action": settings.action,
        "features": settings.features,
        "cluster": settings.cluster,
        "weights": settings.weights,
        "seed": settings.seed,
    }


def _columns_read_by(rule: ReadablePolicy) -> list[str]:
    """Return the columns that a rule and its limits need."""
    limited = [name for constraint in rule.constraints for name in constraint.columns]
    return [*columns_of(rule.form), *limited]
