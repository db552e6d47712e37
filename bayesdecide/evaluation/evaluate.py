"""From a policy and logs to a held-out estimate and a verdict."""

from dataclasses import replace
from typing import Any, Literal, TypedDict, Unpack, overload

import numpy as np
import pandas as pd

from bayesdecide.data.choices import Choice, read_choice
from bayesdecide.data.ownership import owned
from bayesdecide.data.tables import per_row
from bayesdecide.data.training_rows import TrainingRows
from bayesdecide.data.trial import trusted_tables
from bayesdecide.decision.results.base import Decision
from bayesdecide.decision.results.bayes import BayesDecision
from bayesdecide.decision.results.empirical import EmpiricalDecision
from bayesdecide.decision.results.network import NetworkDecision
from bayesdecide.errors import InputError
from bayesdecide.evaluation.comparison import Comparison
from bayesdecide.evaluation.folds import (
    HeldOut,
    clusters_spoken_for,
    decided_for,
    lists_its_units,
    on_successive_folds,
    sole_action,
)
from bayesdecide.evaluation.logs_result import LogsEvaluation
from bayesdecide.evaluation.network import NetworkEvaluation, evaluate_on_network
from bayesdecide.evaluation.result import Evaluation
from bayesdecide.losses.base import Loss, LossFunction, as_loss
from bayesdecide.messages.diagnostics import Diagnostic
from bayesdecide.messages.text import count, listing
from bayesdecide.networks.logs import NetworkLogs
from bayesdecide.offpolicy.estimators import terms_of
from bayesdecide.offpolicy.logs import Logs, checked_estimator
from bayesdecide.offpolicy.scores import Scores
from bayesdecide.offpolicy.targeting import Targeting, targeting_of

_LEAST_FRESH = 50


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
        Whether rerunning a decision shows a progress bar.

    Returns
    -------
    Evaluation

    Examples
    --------
    >>> import bayesdecide as bd
    >>> trial = bd.datasets.supported_work()
    >>> logs = bd.Logs(trial, outcome="earnings", action="arm", features=["age", "school"])
    >>> result = bd.evaluate("training", logs, bd.losses.NetBenefit(1, cost={"training": 1500}))
    >>> result.baseline, result.verdict
    ('none', 'experiment')
    """
    if isinstance(policy, NetworkDecision) or isinstance(logs, NetworkLogs):
        if clusters is not None:
            raise InputError("On a network, the design says which units are held out together.")
        return evaluate_on_network(policy, logs, loss, baseline, estimator)
    decision = policy if isinstance(policy, BayesDecision | EmpiricalDecision) else None
    if isinstance(policy, Decision):
        loss = policy.loss if loss is None else loss
        policy = policy.policy
        if logs is None and decision is None:
            raise InputError("This decision has no rows of its own to hold out. Pass logs.")
    if decision is not None:
        logs = logs or logs_of(decision)
    if not isinstance(logs, Logs) or loss is None:
        raise InputError(
            "evaluate takes a policy, bayesdecide.Logs and a loss; or a decision alone."
        )
    loss = owned(as_loss(loss), logs.sample.trial.table, logs.sample.trial)
    estimator = checked_estimator(estimator or logs.estimator)
    spoken_for = clusters_spoken_for(decision, logs, clusters)
    seen = seen_by(policy, logs, loss, whole_clusters=spoken_for == "new")
    fresh = np.count_nonzero(~seen)
    enough = fresh >= min(_LEAST_FRESH, len(seen)) and (decision is None or fresh >= len(seen) / 3)
    action, notes = None, []
    if decision is not None and not enough:
        action = sole_action(decision, logs)
        if action is not None and not (logs.sample.trial.described or spoken_for):
            basis = "all rows"
            name = "bayes" if isinstance(decision, BayesDecision) else "rule"
            choice = read_choice(action, logs.sample.units, logs.actions)
            held = HeldOut(np.arange(len(seen)), {name: choice})
        else:
            basis = "successive folds"
            held = on_successive_folds(
                decision, logs, split_clusters=spoken_for == "known", progress=progress
            )
    else:
        basis = "held out" if enough else "in sample"
        rows = np.flatnonzero(~seen) if enough else np.arange(len(seen))
        held = _on_rows(policy, decision, logs, rows)
        if seen.any():
            ending = "are left out." if enough else "too few others are left."
            message = f"{count(int(seen.sum()), 'row')} helped to choose the rule, and {ending}"
            notes.append(Diagnostic("rows_left_out" if enough else "in_sample", message))
    if decision is not None and baseline is None:
        notes += [note for note in decision.diagnostics if note.code == "guessed_baseline"]
    comparison = Comparison(
        scores=Scores(logs, loss, estimator),
        held=held,
        policy=policy,
        baseline=baseline,
        basis=basis,
        notes=tuple(notes),
        decision=decision,
        sole_action=action,
        claims=None if decision is None or loss is not decision.loss else decision.regret["risk"],
        clusters=spoken_for,
    )
    return comparison.evaluation()


def _on_rows(
    policy: Any, decision: BayesDecision | EmpiricalDecision | None, logs: Logs, rows: np.ndarray
) -> HeldOut:
    """Return a fixed policy's choices for some rows, and for a Bayes decision its rivals' too."""
    rivals = None
    if isinstance(decision, BayesDecision):
        rivals = decided_for(decision, logs, rows, decision.evidence)
        if lists_its_units(policy):  # so it is made again for these
            return rivals
    units = logs.sample.units if len(rows) == len(logs.sample) else logs.sample.units.iloc[rows]
    choice = read_choice(policy, units, logs.actions, logs.continuous)
    if rivals is None:
        return HeldOut(rows, {"rule": choice})
    return replace(rivals, choices=rivals.choices | {"bayes": choice})


def targeting_curve(
    priority: Any, logs: Logs, loss: Any, *, action: Any = None, baseline: Any = None
) -> Targeting:
    """Find whether the units that a score ranks first really gain more from an action.

    The score must not have been learned from these rows. For a Bayes decision's own ranking, held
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
    """
    if not isinstance(logs, Logs):
        raise InputError(f"targeting_curve takes bayesdecide.Logs, not {type(logs).__name__}.")
    scores, units = Scores(logs, as_loss(loss), logs.estimator), logs.sample.units
    ranks = per_row(priority(units) if callable(priority) else priority, units, "priority")
    baseline = scores.loss.baseline(None) if baseline is None else baseline
    others = [each for each in logs.actions if each != baseline]
    if action is None and len(others) > 1:
        raise InputError(f"Say with action= which of {listing(others)} those treated get.")
    choices = [
        read_choice(each, units, logs.actions, logs.continuous)
        for each in (baseline, others[0] if action is None else action)
    ]
    base, treated = (terms_of(scores, own).paired for own in scores.weigh(choices))
    return replace(targeting_of(logs.sample, ranks, base - treated), diagnostics=logs.diagnostics)


def logs_of(decision: BayesDecision | EmpiricalDecision, **options: Any) -> Logs:
    """Return the rows that a decision was learned from, as logs."""
    if isinstance(decision, EmpiricalDecision):
        return decision.evidence
    trial = decision.evidence.trial
    if trial is None or decision.evidence.outcomes:
        raise InputError(
            "This decision has no table of one outcome to hold out from. Pass logs, and a loss "
            "of their outcome."
        )
    roles, cluster = trial.roles, trial.position("cluster")
    features = [feature.name for feature in trial.features if feature.kind != "cluster"]
    options |= {
        "cluster": None if cluster is None else trial.features[cluster].name,
        "weights": roles.weights,
    }
    with trusted_tables():  # the fit has checked these rows
        return Logs(
            trial.table,
            outcome=roles.outcome,
            action=roles.action,
            features=features,
            continuous=roles.continuous,
            **options,
        )


def seen_by(policy: Any, logs: Logs, loss: Any, *, whole_clusters: bool = True) -> np.ndarray:
    """Tell which rows helped to choose a policy, or if asked share a cluster with one that did."""
    source = getattr(policy, "_learned_from", None)
    sample = logs.sample
    roles = logs.sample.trial.roles
    if source is None:
        return np.zeros(len(sample), bool)
    seen = source.seen(sample.units, (roles.outcome, roles.action))
    if isinstance(source, TrainingRows) and source.losses is not None and seen.any():
        seen = seen & _echoes(source, policy.labels, logs, loss)
    if sample.clusters is None or not whole_clusters:
        return seen
    return np.isin(sample.clusters, sample.clusters[seen])


def _echoes(source: TrainingRows, labels: tuple[Any, ...], logs: Logs, loss: Any) -> bool:
    """Tell whether a solved table holds these rows' own noise, as scores do and true risks do not."""
    assert source.losses is not None
    if logs.continuous or set(labels) != set(logs.actions):
        return False
    position = source.positions(logs.sample.units)
    rows = np.flatnonzero(position >= 0)
    table = source.losses[np.ix_(pd.Index(labels).get_indexer(logs.actions), position[rows])]
    own = Choice(len(labels), logs.sample.trial.arm[rows]).mean_of(table) - table.mean(axis=0)
    noise = Scores(logs, loss, "dr").residual[rows]
    return bool(
        own.std()
        and noise.std()
        and abs(np.corrcoef(own, noise)[0, 1]) > max(0.25, 4 / len(rows) ** 0.5)
    )
