"""The command that checks a rule, or a whole procedure, against logs."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import bayesdecide as bd
from bayesdecide.cli.outputs import refuse_overwriting, write_results
from bayesdecide.cli.request import Request
from bayesdecide.cli.runs import Job
from bayesdecide.cli.values import action_of, split_cost
from bayesdecide.core.errors import InputError
from bayesdecide.decision.empirical import LEARNERS
from bayesdecide.rules.forms import columns_of
from bayesdecide.solvers.policy import ReadablePolicy


def run_evaluate(
    request: Request,
    policy: Path | None,
    propensities: Sequence[str],
    estimator: str,
    empirical: bool,
) -> None:
    """Score a saved rule; or decide, and rerun that on successive folds."""
    refuse_overwriting([policy], request.out, ["evaluation"])
    saved, columns = policy and bd.load(policy), list[str]()
    if isinstance(saved, ReadablePolicy):
        if empirical or request.rule or request.units or request.model:
            raise InputError(
                "With a saved --policy there is nothing to learn or decide: leave those options out."
            )
        columns, request = _as_the_rule_reads(saved, request)
    elif saved is not None:
        raise InputError("--policy takes a rule.json. To check a fit's decisions, leave it out.")
    by_action = [split_cost(text) for text in propensities if "=" in text]
    if len(propensities) > max(1, len(by_action)):
        raise InputError("--propensity takes one column, or LABEL=CHANCE once for each action.")
    given: Any = by_action or (propensities and split_cost(f"all={propensities[0]}")[1]) or None
    named = [
        each for each in ([value for _, value in by_action] or [given]) if isinstance(each, str)
    ]
    job = Job(request, columns, ["evaluation"], logged=named)
    if by_action:
        given = {action_of(label, job.trial): value for label, value in by_action}
    roles = {
        name: getattr(request, name)
        for name in ("outcome", "action", "features", "cluster", "weights", "seed")
    }
    learner = estimator if estimator in LEARNERS else "dr"
    logs = bd.Logs(
        job.data,
        propensity=given,
        continuous=job.trial.roles.continuous,
        estimator=learner,
        **roles,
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


def _as_the_rule_reads(policy: ReadablePolicy, request: Request) -> tuple[list[str], Request]:
    """Return the columns that a rule and its limits need, and the request with its categories marked."""
    limited = [name for each in policy.constraints for name in each.columns]
    categories = [name for name in policy.categories if name in request.features]
    return [*columns_of(policy.form), *limited], replace(
        request, categorical=[*request.categorical, *categories]
    )
