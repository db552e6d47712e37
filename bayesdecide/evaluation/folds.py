"""Holding a whole procedure out: learn on the earlier folds, and choose for the next.

In ordinary cross-validation each fold helps to choose the other folds' rules, and intervals are too
narrow near no effect. Here a fold's rule is settled before the fold is seen, so its errors are not.
"""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from rich.console import Console
from rich.progress import track

from bayesdecide.data.choices import Choice, read_choice
from bayesdecide.data.features import level_name
from bayesdecide.decision.problems.draws import DrawsProblem, fitted_weights
from bayesdecide.decision.problems.logs import LogsProblem, for_logged_rows
from bayesdecide.decision.results.bayes import BayesDecision
from bayesdecide.decision.results.empirical import EmpiricalDecision
from bayesdecide.errors import InputError
from bayesdecide.evidence.base import Evidence
from bayesdecide.messages.diagnostics import Diagnostic
from bayesdecide.messages.text import native
from bayesdecide.offpolicy.logs import Logs
from bayesdecide.policies.base import ListedPolicy

# The first third only teaches, since a rule from less would be poor.
_ENDS = np.linspace(1 / 3, 1, 5)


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
    decision: BayesDecision | EmpiricalDecision, logs: Logs, *, split_clusters: bool, progress: bool
) -> HeldOut:
    """Rerun a decision as it was specified for each of four folds, of rows or of whole clusters."""
    lot = logs.sample.row_lot if split_clusters else logs.sample.lot
    parts = []
    for start, end in _with_progress(list(itertools.pairwise(_ENDS)), shown=progress):
        learned, held = np.flatnonzero(lot < start), np.flatnonzero((lot >= start) & (lot < end))
        if len(held) == 0:
            continue
        if len(np.unique(logs.sample.trial.arm[learned])) < (
            2 if logs.continuous else np.count_nonzero(logs.sample.trial.counts)
        ):
            raise InputError(
                "There are too few rows or clusters to hold some out: a third of them lacks an action."
            )
        if isinstance(decision, EmpiricalDecision):
            spec = replace(decision.spec, evidence=logs, units=decision.units)
            policy = LogsProblem(for_logged_rows(spec, learned)).decide().policy
            choice = read_choice(
                policy, logs.sample.units.iloc[held], logs.actions, logs.continuous
            )
            choice = (
                Choice(choice.actions, None, choice.table()) if spec.criterion.randomize else choice
            )
            parts.append(HeldOut(held, {"rule": choice}))
        else:
            parts.append(
                decided_for(
                    decision,
                    logs,
                    held,
                    decision.evidence.refit(logs.sample.units.iloc[learned], brief=True),
                )
            )
    order = np.argsort(np.concatenate([part.rows for part in parts]))

    def joined(arrays: list[Any]) -> Any:
        return None if arrays[0] is None else np.concatenate(arrays, axis=-1)[..., order]

    choices = {
        name: Choice(
            len(logs.actions),
            *(
                joined([getattr(p.choices[name], k) for p in parts])
                for k in ("position", "probabilities")
            ),
        )
        for name in parts[0].choices
    }
    rows, priority, targeted = (
        joined([getattr(p, name) for p in parts]) for name in ("rows", "priority", "targeted")
    )
    return HeldOut(
        rows,
        choices,
        priority,
        targeted,
        tuple(dict.fromkeys(n for p in parts for n in p.diagnostics)),
    )


def _with_progress[Step](steps: list[Step], *, shown: bool) -> Iterable[Step]:
    """Show a bar on standard error, if that is a terminal."""
    console = Console(stderr=True)
    if not (shown and console.is_terminal):
        return steps
    return track(steps, "Holding out", console=console, transient=True)


def sole_action(decision: BayesDecision | EmpiricalDecision, logs: Logs) -> Any:
    """Return the action that a decision gives all its units and all the logged rows, or else None."""
    if logs.continuous or decision.criterion.randomize or decision.actions.nunique() > 1:
        return None
    action = native(decision.actions.iloc[0])
    units, policy = logs.sample.units, decision.policy
    if not decision.units.equals(logs.sample.trial.table) and (
        lists_its_units(policy) or (policy.predict(units) != action).any()
    ):
        return None
    return action


def lists_its_units(policy: Any) -> bool:
    """Tell whether a policy only lists the actions of the units that it was found for."""
    return isinstance(policy, ListedPolicy) or getattr(policy, "rules", None) == ()


def clusters_spoken_for(
    decision: BayesDecision | EmpiricalDecision | None, logs: Logs, given: str | None
) -> str | None:
    """Settle whether the check is for "known" clusters or "new" ones, if there are clusters."""
    if given not in (None, "known", "new"):
        raise InputError(f"clusters must be 'known' or 'new', not {given!r}.")
    sample = logs.sample
    if sample.clusters is None:
        if given is not None:
            raise InputError("clusters= needs a fit or logs that name a cluster=.")
        return None
    if not sample.within_clusters:
        if given == "known":
            raise InputError(
                "Whole clusters were assigned, so no rows show what another action does in a known "
                "cluster. Use clusters='new'."
            )
        return "new"
    if given is not None:
        return given
    if decision is None:
        return "new"
    trial = (
        decision.evidence.sample.trial
        if isinstance(decision, EmpiricalDecision)
        else decision.evidence.trial
    )
    if trial is None or any(logs.cluster not in table for table in (trial.table, decision.units)):
        return "new"
    fitted, decided = (
        {level_name(value) for value in table[logs.cluster].unique()}
        for table in (trial.table, decision.units)
    )
    # What holds for new clusters is the safer claim, so one stranger among the units settles it.
    return "known" if decided <= fitted else "new"


def decided_for(decision: BayesDecision, logs: Logs, rows: np.ndarray, evidence: Any) -> HeldOut:
    """Decide for some logged rows from other evidence, which never reads their outcomes."""
    spec, units = decision.spec, logs.sample.units.iloc[rows]
    if evidence.continuous:
        evidence = Evidence.at_doses(evidence, spec.evidence.actions)
    spec = replace(
        spec.for_share(len(rows) / len(decision.units)),
        evidence=evidence,
        units=units,
        weights=fitted_weights(evidence, units),
    )
    again = DrawsProblem(spec).decide()
    problem, summary = again.problem, again.summary

    def choice(chosen: np.ndarray, dose: np.ndarray | None = None) -> Choice:
        labels = problem.label(chosen, dose)
        labels = labels.clip(logs.actions[0], logs.actions[-1]) if logs.continuous else labels
        return read_choice(labels, units, logs.actions, logs.continuous)

    choices = {"bayes": choice(summary.choices["bayes"], summary.dose)}
    if spec.criterion.randomize and not logs.continuous:
        choices["bayes"] = read_choice(again.probabilities, units, logs.actions)
    choices |= {
        name: choice(summary.choices[name]) for name in ("plug_in",) if name in summary.choices
    }
    gains = summary.risk[problem.baseline] - summary.risk
    gains[problem.baseline] = -np.inf
    notes = [
        Diagnostic(
            "fold_not_converged",
            "The fit to some folds has not converged, so the procedure may look worse than it is.",
        )
    ]
    # A brief run has few effective draws by design, so only chains that disagree count.
    unsettled = hasattr(evidence, "convergence") and evidence.convergence.rhat > 1.2
    return HeldOut(
        rows,
        choices,
        gains.max(axis=0),
        choice(gains.argmax(axis=0)).position,
        tuple(notes * unsettled),
    )
