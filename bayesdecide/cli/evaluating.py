"""The command that checks a rule, or a whole procedure, against logs."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

import bayesdecide as bd
from bayesdecide.cli.cluster import connected, require_folder_for
from bayesdecide.cli.outputs import refuse_overwriting, write_results
from bayesdecide.cli.request import Request
from bayesdecide.cli.runs import Job
from bayesdecide.cli.values import by_action, loss_of, split_cost
from bayesdecide.errors import InputError
from bayesdecide.offpolicy.logs import LEARNERS
from bayesdecide.policies.base import ReadablePolicy
from bayesdecide.policies.forms import columns_of
from bayesdecide.storage.tables.cells import same_label
from bayesdecide.storage.tables.reading import Reading


def run_evaluate(
    request: Request,
    policy: Path | None,
    propensities: Sequence[str],
    estimator: str,
    empirical: bool,
    dask: str | None,
) -> None:
    """Score a saved rule; or decide, and rerun that on successive folds."""
    refuse_overwriting([policy], request.out, ["evaluation"])
    require_folder_for(dask, request.trial)
    saved, columns = policy and bd.load(policy), list[str]()
    if isinstance(saved, ReadablePolicy):
        if empirical or request.rule or request.units or request.model:
            raise InputError(
                "With a saved --policy there is nothing to learn or decide: leave those options out."
            )
        columns, request = _as_the_rule_reads(saved, request)
    elif saved is not None:
        raise InputError("--policy takes a rule.json. To check a fit's decisions, leave it out.")
    pairs = [split_cost(text) for text in propensities if "=" in text]
    if len(propensities) > max(1, len(pairs)):
        raise InputError("--propensity takes one column, or LABEL=CHANCE once for each action.")
    given: Any = pairs or (propensities and split_cost(f"all={propensities[0]}")[1]) or None
    named = [each for each in ([value for _, value in pairs] or [given]) if isinstance(each, str)]
    if saved and request.trial.is_dir():
        with connected(dask):
            given = by_action(pairs, saved.labels, "--propensity") if pairs else given
            result = _on_folder(
                saved, request, [*columns, *named], propensity=given, estimator=estimator
            )
        write_results(saved, pd.DataFrame(), request.out, {"evaluation": result}, request.telling)
        return
    job = Job(request, columns, ["evaluation"], logged=named)
    if pairs:
        given = by_action(pairs, job.trial.actions, "--propensity")

    learner = estimator if estimator in LEARNERS else "dr"
    logs = bd.Logs(
        job.data,
        propensity=given,
        continuous=job.trial.roles.continuous,
        estimator=learner,
        **_roles(request),
    )
    judged = saved or job.decide(logs if empirical else None)
    result = bd.evaluate(
        judged,
        logs,
        job.loss,
        baseline=job.baseline if request.baseline else None,
        estimator=estimator,
    )
    write_results(judged, job.cells, request.out, {"evaluation": result}, request.telling)


def _roles(request: Request) -> dict[str, Any]:
    return {
        name: getattr(request, name)
        for name in ("outcome", "action", "features", "cluster", "weights", "seed")
    }


def _on_folder(policy: ReadablePolicy, request: Request, columns: list[str], **options: Any) -> Any:
    from bayesdecide.cli.folders import opened
    from bayesdecide.partitioned.writing import refuse_inside

    refuse_inside(request.out, source=request.trial)
    costs = by_action(list(map(split_cost, request.costs)), policy.labels, "--cost")
    named = [
        request.outcome,
        request.action,
        *request.features,
        request.cluster,
        request.weights,
        *columns,
        *costs.values(),
    ]
    labels = {**policy.categories, request.action: policy.labels}
    reading = Reading(
        [name for name in named if isinstance(name, str)], (), labels, request.decimal
    )
    return bd.partitioned.evaluate(
        policy,
        opened(request.trial, reading),
        loss_of(request.value, request.risk_aversion, costs),
        baseline=request.baseline and same_label(request.baseline, policy.labels),
        **_roles(request),
        **options,
    )


def _as_the_rule_reads(policy: ReadablePolicy, request: Request) -> tuple[list[str], Request]:
    """Return the columns that a rule and its limits need, and the request with its categories marked."""
    limited = [name for each in policy.constraints for name in each.columns]
    categories = [name for name in policy.categories if name in request.features]
    return [*columns_of(policy.form), *limited], replace(
        request, categorical=[*request.categorical, *categories]
    )
