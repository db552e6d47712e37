"""Choosing how to keep the rows that judge a rule apart from those that chose it.

The choice is the evaluation's basis:

    held out          enough rows are fresh, so the rule is judged on those
    successive folds  too few are, so the decision is rerun (see `evaluation.folds`)
    all rows          the decision has no features and picks one action, so nothing need be held out
    in sample         too few are fresh, and there is no decision to rerun
"""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayesdecide.data.choices import read_choice
from bayesdecide.data.features import level_name
from bayesdecide.data.trial import Trial
from bayesdecide.decision.results.bayes import BayesDecision
from bayesdecide.decision.results.empirical import EmpiricalDecision
from bayesdecide.errors import InputError
from bayesdecide.evaluation.folds import (
    HeldOut,
    RerunnableDecision,
    decided_for,
    lists_its_units,
    on_successive_folds,
)
from bayesdecide.messages.diagnostics import Diagnostic
from bayesdecide.messages.text import count, native
from bayesdecide.offpolicy.logs import Logs

# Fewer fresh rows than this would give an interval that is of little use.
LEAST_FRESH = 50


@dataclass(frozen=True, eq=False, kw_only=True)
class Holdout:
    """The rows that judge a rule with its choices for them, and how they were kept apart.

    `sole_action` is the action that a decision gives everyone, if it chose that from these very rows.
    """

    held: HeldOut
    basis: str
    sole_action: Hashable | None = None
    notes: tuple[Diagnostic, ...] = ()


def hold_out(
    policy: Any,
    decision: RerunnableDecision | None,
    logs: Logs,
    *,
    seen: np.ndarray,
    clusters: str | None,
    progress: bool,
) -> Holdout:
    """Find the rows that can judge a policy, given those that it has `seen`."""
    n_fresh = np.count_nonzero(~seen)
    has_enough = n_fresh >= min(LEAST_FRESH, len(seen))
    # A rerun is judged on two thirds of the rows, so it is preferred to a much smaller fresh part.
    if decision is not None and not (has_enough and n_fresh >= len(seen) / 3):
        return _by_rerunning(decision, logs, clusters=clusters, progress=progress)

    n_seen = count(int(seen.sum()), "row")
    if has_enough:
        basis = "held out"
        rows = np.flatnonzero(~seen)
        note = Diagnostic("rows_left_out", f"{n_seen} helped to choose the rule, and are left out.")
    else:
        basis = "in sample"
        rows = np.arange(len(seen))
        message = f"{n_seen} helped to choose the rule, and too few others are left."
        note = Diagnostic("in_sample", message)
    return Holdout(
        held=_choices_on_rows(policy, decision, logs, rows),
        basis=basis,
        notes=(note,) if seen.any() else (),
    )


def clusters_spoken_for(
    decision: RerunnableDecision | None, logs: Logs, requested: str | None
) -> str | None:
    """Settle whether the check is for "known" clusters or "new" ones, if there are clusters."""
    if requested not in (None, "known", "new"):
        raise InputError(f"clusters must be 'known' or 'new', not {requested!r}.")
    sample = logs.sample
    if sample.clusters is None:
        if requested is not None:
            raise InputError("clusters= needs a fit or logs that name a cluster=.")
        return None
    if not sample.within_clusters:
        if requested == "known":
            raise InputError(
                "Whole clusters were assigned, so no rows show what another action does in a known "
                "cluster. Use clusters='new'."
            )
        return "new"
    if requested is not None:
        return requested
    # What holds for new clusters is the safer claim, so one stranger among the units settles it.
    if decision is not None and _has_only_fitted_clusters(decision, logs.cluster):
        return "known"
    return "new"


def _has_only_fitted_clusters(decision: RerunnableDecision, cluster: Hashable) -> bool:
    trial: Trial | None
    if isinstance(decision, EmpiricalDecision):
        trial = decision.evidence.sample.trial
    else:
        trial = decision.evidence.trial
    if trial is None or cluster not in trial.table or cluster not in decision.units:
        return False
    fitted = {level_name(value) for value in trial.table[cluster].unique()}
    decided = {level_name(value) for value in decision.units[cluster].unique()}
    return decided <= fitted


def _by_rerunning(
    decision: RerunnableDecision, logs: Logs, *, clusters: str | None, progress: bool
) -> Holdout:
    """Judge a decision on the rows that it was learned from."""
    action = _sole_action(decision, logs)
    could_target = logs.sample.trial.covariates or clusters
    if action is None or could_target:
        split_clusters = clusters == "known"
        held = on_successive_folds(decision, logs, split_clusters=split_clusters, progress=progress)
        return Holdout(held=held, basis="successive folds", sole_action=action)
    name = "bayes" if isinstance(decision, BayesDecision) else "rule"
    choice = read_choice(action, logs.sample.units, logs.actions)
    held = HeldOut(np.arange(len(logs.sample)), {name: choice})
    return Holdout(held=held, basis="all rows", sole_action=action)


def _sole_action(decision: RerunnableDecision, logs: Logs) -> Hashable | None:
    """Return the action that a decision gives all its units and all the logged rows, or else None."""
    if logs.continuous or decision.criterion.randomize or decision.actions.nunique() > 1:
        return None
    action = native(decision.actions.iloc[0])
    if decision.units.equals(logs.sample.trial.table):
        return action
    policy = decision.policy
    if lists_its_units(policy) or (policy.predict(logs.sample.units) != action).any():
        return None
    return action


def _choices_on_rows(
    policy: Any, decision: RerunnableDecision | None, logs: Logs, rows: np.ndarray
) -> HeldOut:
    """Return a fixed policy's choices for some rows, and for a Bayes decision its comparators' too."""
    remade = None
    if isinstance(decision, BayesDecision):
        remade = decided_for(decision, logs, rows, decision.evidence)
        if lists_its_units(policy):  # it has no actions of its own for these rows
            return remade
    units = logs.sample.units
    if len(rows) < len(units):
        units = units.iloc[rows]
    choice = read_choice(policy, units, logs.actions, logs.continuous)
    if remade is None:
        return HeldOut(rows, {"rule": choice})
    return replace(remade, choices=remade.choices | {"bayes": choice})
