"""From a policy and logs to a held-out estimate and a verdict."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any, Literal, TypedDict, Unpack, overload

from bayesdecide.data.choices import read_choice
from bayesdecide.data.ownership import mark_owners
from bayesdecide.data.tables import per_row
from bayesdecide.data.trial import trusted_tables
from bayesdecide.decision.results.base import Decision
from bayesdecide.decision.results.bayes import BayesDecision
from bayesdecide.decision.results.empirical import EmpiricalDecision
from bayesdecide.decision.results.in_partitions import refuse_partitioned
from bayesdecide.decision.results.network import NetworkDecision
from bayesdecide.errors import InputError
from bayesdecide.evaluation.evaluator import LogsEvaluator
from bayesdecide.evaluation.folds import RerunnableDecision
from bayesdecide.evaluation.holdout import clusters_spoken_for, hold_out
from bayesdecide.evaluation.leakage import seen_by
from bayesdecide.evaluation.logs_result import LogsEvaluation
from bayesdecide.evaluation.network import NetworkEvaluation, evaluate_on_network
from bayesdecide.evaluation.result import Evaluation
from bayesdecide.losses.base import Loss, LossFunction, as_loss
from bayesdecide.messages.diagnostics import Diagnostic
from bayesdecide.messages.text import listing
from bayesdecide.networks.logs import NetworkLogs
from bayesdecide.offpolicy.estimators import terms_of
from bayesdecide.offpolicy.logs import Logs, checked_estimator
from bayesdecide.offpolicy.scores import Scores
from bayesdecide.offpolicy.targeting import Targeting, targeting_of


class EvaluateOptions(TypedDict, total=False):
    """The keyword arguments of `evaluate`, so that its overloads need not repeat them."""

    baseline: Any
    clusters: Literal["known", "new"] | None
    estimator: str | None
    progress: bool


@overload
def evaluate(
    policy: Any,
    logs: NetworkLogs,
    loss: Loss | LossFunction | None = None,
    **options: Unpack[EvaluateOptions],
) -> NetworkEvaluation: ...


@overload
def evaluate(
    policy: Any,
    logs: Logs,
    loss: Loss | LossFunction | None = None,
    **options: Unpack[EvaluateOptions],
) -> LogsEvaluation: ...


@overload
def evaluate(
    policy: BayesDecision | EmpiricalDecision,
    logs: None = None,
    loss: Loss | LossFunction | None = None,
    **options: Unpack[EvaluateOptions],
) -> LogsEvaluation: ...


@overload
def evaluate(
    policy: Decision,
    logs: None = None,
    loss: Loss | LossFunction | None = None,
    **options: Unpack[EvaluateOptions],
) -> Evaluation: ...


def evaluate(
    policy: Any,
    logs: Logs | NetworkLogs | None = None,
    loss: Loss | LossFunction | None = None,
    *,
    baseline: Any = None,
    clusters: Literal["known", "new"] | None = None,
    estimator: str | None = None,
    progress: bool = True,
) -> Evaluation:
    """Estimate what a policy would have earned on rows that did not choose it, and give a verdict.

    The verdict is against the status quo. Whether targeting beats the best simple rule is a second
    result, ``over_simple_rule``.

    Parameters
    ----------
    policy
        A `Policy`, an action, a Series of actions, probabilities by action as a dict or a DataFrame,
        or a function from the table to one of those. Rows that a `Policy` was learned from are
        recognised and left out. Given a decision and the rows that it was learned from, its whole
        procedure is rerun on successive folds.
    logs : Logs or NetworkLogs, optional
        For a decision, by default its own rows, with estimated propensities unless it had logs.
    loss : Loss or callable, optional
        For a decision, by default its own.
    baseline : optional
        An action, any other policy, or "logged" for the actions that were taken. By default the
        decision's or the policy's own baseline, or else the cheapest action.
    clusters : {"known", "new"}, optional
        Whom the check speaks for: new units in the clusters that the rule was learned from, or new
        clusters. By default "known" for a decision whose units are all in those clusters, unless whole
        clusters were assigned, and otherwise "new".
    estimator : str, optional
        By default that of the logs.
    progress : bool
        Whether rerunning a decision shows a progress bar, on standard error if that is a terminal.

    Returns
    -------
    Evaluation

    References
    ----------
    Dudík, Langford and Li (2011). Doubly robust policy evaluation and learning.

    Aronow and Samii (2017). Estimating average causal effects under general interference.

    Examples
    --------
    >>> import bayesdecide as bd
    >>> trial = bd.datasets.supported_work()
    >>> logs = bd.Logs(trial, outcome="earnings", action="arm", features=["age", "school"])
    >>> result = bd.evaluate("training", logs, bd.losses.NetBenefit(1, cost={"training": 1500}))
    >>> result.baseline, result.verdict
    ('none', 'experiment')
    """
    refuse_partitioned(policy, baseline)
    if isinstance(policy, NetworkDecision) or isinstance(logs, NetworkLogs):
        if clusters is not None:
            raise InputError("On a network, the design says which units are held out together.")
        return evaluate_on_network(policy, logs, loss, baseline=baseline, estimator=estimator)

    decision = policy if isinstance(policy, BayesDecision | EmpiricalDecision) else None
    policy, logs, loss = _resolve_inputs(policy, logs, loss)
    estimator = checked_estimator(estimator or logs.estimator)
    spoken_for = clusters_spoken_for(decision, logs, clusters)
    seen = seen_by(policy, logs, loss, whole_clusters=spoken_for == "new")
    holdout = hold_out(policy, decision, logs, seen=seen, clusters=spoken_for, progress=progress)

    claims = None
    if decision is not None and loss is decision.loss:  # or its risks would not be comparable
        claims = decision.regret["risk"]
    evaluator = LogsEvaluator(
        scores=Scores(logs, loss, estimator),
        held=holdout.held,
        policy=policy,
        baseline=baseline,
        basis=holdout.basis,
        notes=(*holdout.notes, *_baseline_notes(decision, baseline)),
        decision=decision,
        sole_action=holdout.sole_action,
        claims=claims,
        clusters=spoken_for,
    )
    return evaluator.evaluation()


def _resolve_inputs(
    policy: Any, logs: Logs | None, loss: Loss | LossFunction | None
) -> tuple[Any, Logs, Loss]:
    """Return the policy, the logs and the loss, taking from a decision whichever were not passed."""
    if isinstance(policy, Decision):
        decision = policy
        policy = decision.policy
        if loss is None:
            loss = decision.loss
        if logs is None:
            logs = logs_of(decision)
    if not isinstance(logs, Logs) or loss is None:
        raise InputError(
            "evaluate takes a policy, bayesdecide.Logs and a loss; or a decision alone."
        )
    trial = logs.sample.trial
    return policy, logs, mark_owners(as_loss(loss), trial.table, trial)


def _baseline_notes(decision: RerunnableDecision | None, baseline: Any) -> list[Diagnostic]:
    """Repeat a decision's warning that its baseline was guessed, if that baseline is used."""
    if decision is None or baseline is not None:
        return []
    return [note for note in decision.diagnostics if note.code == "guessed_baseline"]


def targeting_curve(
    priority: Any,
    logs: Logs,
    loss: Loss | LossFunction,
    *,
    action: Any = None,
    baseline: Hashable | None = None,
) -> Targeting:
    """Find whether the units that a priority ranks first really gain more from an action.

    The priority must not have been learned from these rows. For a Bayes decision's own ranking, held
    out, use ``evaluate(decision).targeting``.

    Parameters
    ----------
    priority : str, Series or function of the table
        Higher is treated first.
    logs : Logs
    loss : Loss or callable
    action : label or policy, optional
        What those treated get. By default the only action other than the baseline.
    baseline : label, optional
        By default the cheapest action.

    Returns
    -------
    Targeting

    References
    ----------
    Yadlowsky, Fleming, Shah, Brunskill and Wager (2025). Evaluating treatment prioritization rules via
    rank-weighted average treatment effects.

    Examples
    --------
    >>> import bayesdecide as bd
    >>> trial = bd.datasets.supported_work()
    >>> logs = bd.Logs(trial, outcome="earnings", action="arm", features=["age", "school"])
    >>> curve = bd.targeting_curve("school", logs, bd.losses.NetBenefit(1, cost={"training": 1500}))
    >>> len(curve.to_frame()) > 1
    True
    """
    if not isinstance(logs, Logs):
        raise InputError(f"targeting_curve takes bayesdecide.Logs, not {type(logs).__name__}.")
    scores = Scores(logs, as_loss(loss), logs.estimator)
    units = logs.sample.units
    if callable(priority):
        priority = priority(units)
    priorities = per_row(priority, units, "priority")
    if baseline is None:
        baseline = scores.loss.baseline(None)
    if action is None:
        others = [label for label in logs.actions if label != baseline]
        if len(others) > 1:
            raise InputError(f"Say with action= which of {listing(others)} those treated get.")
        action = others[0]

    choices = [
        read_choice(rule, units, logs.actions, logs.continuous) for rule in (baseline, action)
    ]
    if_untreated, if_treated = (terms_of(scores, parts).paired for parts in scores.weigh(choices))
    curve = targeting_of(logs.sample, priorities, if_untreated - if_treated)
    return replace(curve, diagnostics=logs.diagnostics)


def logs_of(decision: Decision) -> Logs:
    """Return the rows that a decision was learned from, as logs."""
    if isinstance(decision, EmpiricalDecision):
        return decision.evidence
    if not isinstance(decision, BayesDecision):
        raise InputError("This decision has no rows of its own to hold out. Pass logs.")
    trial = decision.evidence.trial
    if trial is None or decision.evidence.outcomes:
        raise InputError(
            "This decision has no table of one outcome to hold out from. Pass logs, and a loss "
            "of their outcome."
        )
    cluster_position = trial.position("cluster")
    with trusted_tables():  # the fit has checked these rows
        return Logs(
            trial.table,
            outcome=trial.roles.outcome,
            action=trial.roles.action,
            features=[feature.name for feature in trial.features if feature.kind != "cluster"],
            continuous=trial.roles.continuous,
            cluster=None if cluster_position is None else trial.features[cluster_position].name,
            weights=trial.roles.weights,
        )
