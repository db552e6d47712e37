"""Actions from a fit or from a rule, a partition at a time."""

from collections import Counter
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesdecide.constraints.base import Scope, as_constraints
from bayesdecide.constraints.standard import Eligible, with_costs
from bayesdecide.constraints.tails import TailLimit
from bayesdecide.core.actions import sort_labels
from bayesdecide.core.diagnostics import Diagnostic
from bayesdecide.core.errors import InputError
from bayesdecide.core.evidence import ALL
from bayesdecide.core.groups import members
from bayesdecide.core.parallel import in_parallel
from bayesdecide.core.text import count
from bayesdecide.decision.decide import fitted_weights, require_no_network
from bayesdecide.decision.misfit import misfit_of
from bayesdecide.decision.outlook import Outlook, as_probabilities
from bayesdecide.decision.problem import Problem, Request
from bayesdecide.losses.base import AppliedLoss, as_loss, guessed_baseline
from bayesdecide.models.ensembles import JointPosterior
from bayesdecide.models.posterior import Posterior
from bayesdecide.partitioned.allocating import Changed, Plan, allocate
from bayesdecide.partitioned.limits import WholeLimits
from bayesdecide.partitioned.results import PartitionedActions, PartitionedDecision
from bayesdecide.partitioned.tables import Partitions, computed, each, kept, summed
from bayesdecide.rules.classes import Unrestricted
from bayesdecide.solvers.goal import Goal
from bayesdecide.solvers.policy import Policy, ReadablePolicy
from bayesdecide.solvers.task import Task, eligibility, open_to


class _Scored(NamedTuple):
    """What a worker keeps of a partition. `gain` is (action, unit), and `gaps` counts units by reason."""

    goal: Goal
    gain: np.ndarray
    chosen: np.ndarray
    supported: np.ndarray
    gaps: Counter[str]


def decide(
    posterior: Any,
    loss: Any,
    units: Any,
    *,
    constraints: Any = (),
    baseline: Any = None,
    weights: str | None = None,
    extrapolate: bool = False,
) -> PartitionedDecision:
    """Choose each unit's Bayes action, within limits on the whole table.

    Parameters
    ----------
    posterior : Posterior
        A dose is chosen from the grid in its `actions`.
    loss, baseline, weights, extrapolate
        As in `bayesdecide.decide`.
    units : Dask DataFrame or path
    constraints : list of Constraint, optional
        Any but `Downside` and `Overspend`.

    Returns
    -------
    PartitionedDecision
        Its ``to_frame()`` adds ``action``, ``gain`` and ``supported`` to the table.

    Raises
    ------
    InputError
        If any partition does not suit the fit or the loss, or the limits cannot be kept.
    """
    if not isinstance(posterior, Posterior | JointPosterior):
        raise InputError(
            f"partitioned.decide takes the result of fit, not {type(posterior).__name__}. For a rule, "
            "use partitioned.apply."
        )
    require_no_network(posterior)
    loss, table = as_loss(loss), Partitions.of(units)
    constraints = with_costs(as_constraints(constraints), loss.cost)
    if any(isinstance(own, TailLimit) for own in constraints):
        raise InputError(
            "A limit on the worst draws needs all units at once. Use a sample in memory."
        )
    first = table.first_row()
    applied, actions = AppliedLoss.to(posterior, loss, first), posterior.actions
    guesses: tuple[Diagnostic, ...] = ()
    if baseline is None:
        mean_costs = _mean_costs(applied, posterior, table)
        baseline = min(mean_costs, key=mean_costs.__getitem__)
        guesses = guessed_baseline(mean_costs)
    baseline = applied.baseline(baseline)
    request = Request(posterior, loss, None, baseline, extrapolate=bool(extrapolate))
    weights = fitted_weights(posterior, first) if weights is None else weights
    whole = WholeLimits.of(constraints, table, weights, request.scope)
    scored, plan = kept(each(partial(_score, request, whole), table.units)), None
    if whole.limits:
        task = Task.of(Unrestricted(), (), request.scope(first, np.ones(1)))
        task = replace(
            task, constraints=whole.constraints, owners=whole.owners, bounds=whole.bounds
        )
        plan, changes = allocate(each(lambda own: own.goal, scored), task, int(table.sizes.sum()))
        chosen = kept(each(partial(_within_limits, plan), scored, changes))
    else:
        chosen = each(lambda own: own.chosen, scored)
    counts, gain, measured, gaps = summed(
        each(partial(_summary, request, whole), table.units, scored, chosen)
    )
    limits = whole.readings(measured)
    limits["price"] = np.bincount(whole.owners, plan.prices, len(limits)) if plan else 0.0
    if not limits["kept"].all():
        raise RuntimeError(f"The actions break a limit, which is a fault in bayesdecide:\n{limits}")

    def gain_draws() -> np.ndarray:
        parts = computed(each(partial(_gain_draws, request, whole), table.units, chosen))
        return np.sum(parts, axis=0) / table.sizes.sum()

    findings = () if loss.linear or posterior.binary else misfit_of(posterior, loss)
    notes = [Diagnostic("unsupported", f"{count(n, 'unit')}: {why}.") for why, n in gaps.items()]
    return PartitionedDecision(
        pd.Series(counts, pd.Index(actions, name="action")),
        limits,
        (*posterior.diagnostics, *guesses, *findings, *notes),
        table,
        each(partial(_results, actions), table.units, scored, chosen),
        baseline,
        float(gain / table.sizes.sum()),
        plan.status if plan else "optimal",
        plan.gap if plan else 0.0,
        gain_draws,
    )


def apply(policy: Policy, units: Any, *, weights: str | None = None) -> PartitionedActions:
    """Give each unit a readable rule's action, and measure the rule's limits on the whole table.

    A rule is fixed, so it may break on new units a limit that it kept on its own, and the result says
    so. To hold a limit on these units, use `decide`.

    Parameters
    ----------
    policy : Policy
    units : Dask DataFrame or path
    weights : str, optional

    Returns
    -------
    PartitionedActions
        Its ``to_frame()`` adds ``action`` and ``supported`` to the table.
    """
    if not isinstance(policy, ReadablePolicy):
        raise InputError(
            "partitioned.apply takes a readable rule. For a fit, use partitioned.decide."
        )
    table = Partitions.of(units)
    # These units may lack a limit's columns or its group, and its use is then unknown.
    limits = policy.apply(table.first_row()).limits
    known = limits["limit"].notna().to_numpy(copy=True)
    for index, constraint in enumerate(policy.constraints):
        if (
            known[index]
            and (group := getattr(constraint, "group", None))
            and not isinstance(constraint, Eligible)
        ):
            known[index] = any(computed(each(partial(_has_any, group), table.units)))
    limits.loc[~known] = [np.nan, np.nan, pd.NA]
    whole = WholeLimits.of(list(compress(policy.constraints, known)), table, weights, policy._scope)
    bare = replace(policy, constraints=(), _actions=None, _learned_from=None)
    results = kept(each(lambda part: bare.apply(part).to_frame(), table.units))

    def summary(part: pd.DataFrame, own: pd.DataFrame) -> tuple[Any, ...]:
        choice = as_probabilities(bare._positions(own["action"]), len(bare.labels))
        measured = whole.measure(choice, bare._scope(part, whole.weight(part)))
        return choice.sum(axis=1).astype(int), measured, int((~own["supported"]).sum())

    counts, measured, strange = summed(each(summary, table.units, results))
    limits.loc[known] = whole.readings(measured)
    note = f"Unlike any that the rule was learned from: {count(strange, 'unit')}."
    return PartitionedActions(
        pd.Series(counts, pd.Index(policy.labels, name="action")),
        limits,
        (Diagnostic("unsupported", note),) * bool(strange),
        table,
        results,
    )


def _has_any(group: Any, units: pd.DataFrame) -> bool:
    return bool(members(group, units).any())


def _mean_costs(applied: AppliedLoss, posterior: Any, table: Partitions) -> dict[Any, float]:
    """Return each action's mean cost over the whole table, in sorted order."""
    actions, loss = sort_labels(applied.actions), applied.loss
    design = posterior.actions, posterior.outcomes, posterior.continuous

    def costs(part: pd.DataFrame) -> list[float]:
        on_part = AppliedLoss(loss, design[0], part, *design[1:])
        return [on_part.mean_cost(action) for action in actions]

    means = np.average(computed(each(costs, table.units)), axis=0, weights=table.sizes)
    return dict(zip(actions, means.tolist(), strict=True))


def _problem(request: Request, whole: WholeLimits, units: pd.DataFrame) -> tuple[Problem, Scope]:
    problem = replace(request, units=units).problem()
    scope = request.scope(units, whole.weight(units))
    allowed = open_to(problem.allowed, eligibility(whole.constraints, scope))
    return replace(problem, allowed=allowed), scope


def _score(request: Request, whole: WholeLimits, units: pd.DataFrame) -> _Scored:
    problem, scope = _problem(request, whole, units)
    risk = Outlook.of(problem).risk
    usage = np.array([limit.table(scope) for limit in whole.limits]).reshape(-1, *risk.shape)
    return _Scored(
        Goal(np.where(problem.allowed, risk * scope.weight, np.inf), usage, whole.bounds),
        risk[problem.baseline] - risk,
        problem.choose(risk, ALL).astype(np.uint8),
        np.asarray(problem.supported.all(axis=0)),
        Counter({gap.description: int(gap.units.sum()) for gap in problem.gaps}),
    )


def _within_limits(plan: Plan, scored: _Scored, changes: Changed) -> np.ndarray:
    chosen = plan.start(scored.goal).astype(np.uint8)
    chosen[changes[0]] = changes[1]
    return chosen


def _summary(
    request: Request, whole: WholeLimits, units: pd.DataFrame, scored: _Scored, chosen: np.ndarray
) -> tuple[Any, ...]:
    choice = as_probabilities(chosen, len(scored.gain))
    scope = request.scope(units, whole.weight(units))
    gain = (choice * scored.gain).sum(axis=0) @ scope.weight
    return (
        np.bincount(chosen, minlength=len(choice)),
        gain,
        whole.measure(choice, scope),
        scored.gaps,
    )


def _results(
    actions: tuple[Any, ...], units: pd.DataFrame, scored: _Scored, chosen: np.ndarray
) -> pd.DataFrame:
    columns = {
        "action": pd.Index(actions).take(chosen).array,
        "gain": scored.gain[chosen, np.arange(len(chosen))],
        "supported": scored.supported,
    }
    return pd.DataFrame(columns, units.index)


def _gain_draws(
    request: Request, whole: WholeLimits, units: pd.DataFrame, chosen: np.ndarray
) -> np.ndarray:
    problem, scope = _problem(request, whole, units)
    moved, evidence = np.flatnonzero(chosen != problem.baseline), problem.evidence

    def gains(tile: slice) -> np.ndarray:
        own = moved[tile]
        losses = problem.losses(own)
        return scope.weight[own] @ (
            losses[problem.baseline].T - losses[chosen[own], :, np.arange(len(own))]
        )

    return sum(
        in_parallel(gains, evidence.tiles(len(moved))), np.zeros(evidence.chains * evidence.draws)
    )
