"""Holding a whole procedure out: learn on the earlier folds, and choose for the next.

In ordinary cross-validation each fold helps to choose the other folds' rules, and intervals are too
narrow near no effect. Here a fold's rule is settled before the fold is seen, so its errors are not.
"""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayesdecide.data.choices import Choice, read_choice
from bayesdecide.decision.problems.draws import DrawsProblem, fitted_weights
from bayesdecide.decision.problems.logs import LogsProblem, for_logged_rows
from bayesdecide.decision.results.bayes import BayesDecision
from bayesdecide.decision.results.empirical import EmpiricalDecision
from bayesdecide.errors import InputError
from bayesdecide.evidence.base import Evidence
from bayesdecide.messages.diagnostics import Diagnostic
from bayesdecide.messages.progress import progress_bar
from bayesdecide.offpolicy.logs import Logs
from bayesdecide.policies.base import ListedPolicy

type RerunnableDecision = BayesDecision | EmpiricalDecision

# The rows are put in a random order. The first third only teaches, since a rule from less would be poor,
# and the rest is cut into four folds.
_FOLD_EDGES = np.linspace(1 / 3, 1, 5)
# A brief refit has few effective draws by design, so only chains that clearly disagree are reported.
_MOST_RHAT = 1.2


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Some of the logged rows, and each rule's choices for them. The first is the one being judged.

    `targeted` is the best action other than the baseline, and `priority` its predicted gain.
    """

    rows: np.ndarray
    choices: dict[str, Choice]
    priority: np.ndarray | None = None
    targeted: np.ndarray | None = None
    diagnostics: tuple[Diagnostic, ...] = ()


def on_successive_folds(
    decision: RerunnableDecision, logs: Logs, *, split_clusters: bool, progress: bool
) -> HeldOut:
    """Rerun a decision as it was specified for each of four folds, of rows or of whole clusters."""
    rank = logs.sample.row_random_rank if split_clusters else logs.sample.random_rank
    folds = []
    for start, end in _with_progress(list(itertools.pairwise(_FOLD_EDGES)), shown=progress):
        earlier = np.flatnonzero(rank < start)
        rows = np.flatnonzero((rank >= start) & (rank < end))
        if len(rows) == 0:
            continue
        _require_every_action(logs, earlier)
        if isinstance(decision, EmpiricalDecision):
            folds.append(_relearned_for(decision, logs, rows, earlier))
        else:
            evidence = decision.evidence.refit(logs.sample.units.iloc[earlier], brief=True)
            folds.append(decided_for(decision, logs, rows, evidence))
    return _in_order_of_rows(folds)


def decided_for(
    decision: BayesDecision, logs: Logs, rows: np.ndarray, evidence: Evidence
) -> HeldOut:
    """Decide for some logged rows from other evidence, which never reads their outcomes."""
    units = logs.sample.units.iloc[rows]
    if evidence.continuous:
        evidence = Evidence.at_doses(evidence, decision.spec.evidence.actions)
    spec = replace(
        decision.spec.for_share(len(rows) / len(decision.units)),
        evidence=evidence,
        units=units,
        weights=fitted_weights(evidence, units),
    )
    rerun = DrawsProblem(spec).decide()
    problem = rerun.problem
    summary = rerun.summary

    def as_choice(chosen: np.ndarray, dose: np.ndarray | None = None) -> Choice:
        labels = problem.label(chosen, dose)
        if logs.continuous:
            labels = labels.clip(logs.actions[0], logs.actions[-1])
        return read_choice(labels, units, logs.actions, logs.continuous)

    choices = {"bayes": as_choice(summary.choices["bayes"], summary.dose)}
    if spec.criterion.randomize and not logs.continuous:
        choices["bayes"] = read_choice(rerun.probabilities, units, logs.actions)
    if "plug_in" in summary.choices:
        choices["plug_in"] = as_choice(summary.choices["plug_in"])
    gains = summary.risk[problem.baseline] - summary.risk
    gains[problem.baseline] = -np.inf
    return HeldOut(
        rows=rows,
        choices=choices,
        priority=gains.max(axis=0),
        targeted=as_choice(gains.argmax(axis=0)).position,
        diagnostics=_convergence_notes(evidence),
    )


def lists_its_units(policy: Any) -> bool:
    """Tell whether a policy only lists the actions of the units that it was found for."""
    return isinstance(policy, ListedPolicy) or getattr(policy, "rules", None) == ()


def _relearned_for(
    decision: EmpiricalDecision, logs: Logs, rows: np.ndarray, earlier: np.ndarray
) -> HeldOut:
    """Learn a rule from the `earlier` rows, and return its choices for `rows`."""
    spec = replace(decision.spec, evidence=logs, units=decision.units)
    policy = LogsProblem(for_logged_rows(spec, earlier)).decide().policy
    choice = read_choice(policy, logs.sample.units.iloc[rows], logs.actions, logs.continuous)
    if spec.criterion.randomize:  # some folds may not randomise, and all must have one form
        choice = Choice(choice.actions, probabilities=choice.table())
    return HeldOut(rows, {"rule": choice})


def _require_every_action(logs: Logs, rows: np.ndarray) -> None:
    trial = logs.sample.trial
    n_needed = 2 if logs.continuous else np.count_nonzero(trial.counts)
    if len(np.unique(trial.arm[rows])) < n_needed:
        raise InputError(
            "There are too few rows or clusters to hold some out: a third of them lacks an action."
        )


def _convergence_notes(evidence: Evidence) -> tuple[Diagnostic, ...]:
    if not (hasattr(evidence, "convergence") and evidence.convergence.rhat > _MOST_RHAT):
        return ()
    message = "The fit to some folds has not converged, so the procedure may look worse than it is."
    return (Diagnostic("fold_not_converged", message),)


def _in_order_of_rows(folds: list[HeldOut]) -> HeldOut:
    """Join the folds, with their rows in the order of the logs."""
    rows = np.concatenate([fold.rows for fold in folds])
    order = np.argsort(rows)

    def joined(arrays: list[Any]) -> np.ndarray | None:
        if arrays[0] is None:
            return None
        return np.concatenate(arrays, axis=-1)[..., order]

    choices = {
        name: Choice(
            first.actions,
            position=joined([fold.choices[name].position for fold in folds]),
            probabilities=joined([fold.choices[name].probabilities for fold in folds]),
        )
        for name, first in folds[0].choices.items()
    }
    return HeldOut(
        rows=rows[order],
        choices=choices,
        priority=joined([fold.priority for fold in folds]),
        targeted=joined([fold.targeted for fold in folds]),
        diagnostics=tuple(dict.fromkeys(note for fold in folds for note in fold.diagnostics)),
    )


def _with_progress[Step](steps: list[Step], *, shown: bool) -> Iterable[Step]:
    with progress_bar(shown=shown) as bar:
        yield from bar.track(steps, description="Holding out")
