"""Actions from a fit, a partition at a time."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesdecide.constraints.base import Constraint, as_constraints
from bayesdecide.constraints.standard import with_costs
from bayesdecide.constraints.tails import TailLimit
from bayesdecide.data.actions import sort_labels
from bayesdecide.data.groups import require_matches, telling_rows
from bayesdecide.decision.bayes.misfit import misfit_of
from bayesdecide.decision.bayes.problem import BayesProblem, population_of
from bayesdecide.decision.bayes.weighted_risk import WeightedRisk, as_probabilities
from bayesdecide.decision.problems.draws import fitted_weights, require_no_network
from bayesdecide.decision.spec import DecisionSpec
from bayesdecide.errors import InputError
from bayesdecide.evidence.base import ALL
from bayesdecide.losses.base import AppliedLoss, as_loss, guessed_baseline
from bayesdecide.messages.diagnostics import Diagnostic
from bayesdecide.messages.text import count
from bayesdecide.models.ensembles import JointPosterior
from bayesdecide.models.posterior import Posterior
from bayesdecide.partitioned.allocating import Changed, Plan, allocate
from bayesdecide.partitioned.limits import Weights, WholeLimits
from bayesdecide.partitioned.results import PartitionedDecision
from bayesdecide.partitioned.row_wise import require_columns
from bayesdecide.partitioned.tables import Partitions, Table
from bayesdecide.partitioned.tasks import computed, each, kept, summed
from bayesdecide.rules.classes import Unrestricted
from bayesdecide.runtime.parallel import in_parallel
from bayesdecide.solvers.search_problem import SearchProblem, eligibility, open_to
from bayesdecide.solvers.search_state import SearchState


class _Scored(NamedTuple):
    """What a worker keeps of a partition. `gain` is (action, unit), and `gaps` counts units by reason."""

    search_state: SearchState
    gain: np.ndarray
    chosen: np.ndarray
    supported: np.ndarray
    gaps: Counter[str]


def decide(
    posterior: Any,
    loss: Any,
    units: Table,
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

    Examples
    --------
    >>> import dask.dataframe as dd
    >>> import bayesdecide as bd
    >>> trial = bd.datasets.supported_work()
    >>> fit = bd.fit(trial, outcome="earnings", action="arm", features=["age"])  # doctest: +SKIP
    >>> people = dd.from_pandas(trial, npartitions=4)
    >>> loss = bd.losses.NetBenefit(1, cost={"training": 774})
    >>> places = bd.constraints.Capacity("training", count=100)
    >>> bd.partitioned.decide(fit, loss, people, constraints=places)  # doctest: +SKIP
    """
    if not isinstance(posterior, Posterior | JointPosterior):
        raise InputError(
            f"partitioned.decide takes the result of fit, not {type(posterior).__name__}. For a rule, "
            "use partitioned.apply."
        )
    require_no_network(posterior)
    loss = as_loss(loss)
    constraints = with_costs(as_constraints(constraints), loss.cost)
    require_columns(loss=loss, constraints=constraints, weights=weights)
    if any(isinstance(constraint, TailLimit) for constraint in constraints):
        raise InputError(
            "A limit on the worst draws needs all units at once. Use a sample in memory."
        )
    table = Partitions.of(units)
    _require_matches(constraints, table, posterior)
    first = table.first_row()
    applied, actions = AppliedLoss.to(posterior, loss, first), posterior.actions
    guesses: tuple[Diagnostic, ...] = ()
    if baseline is None:
        mean_costs = _mean_costs(applied, posterior, table)
        baseline = min(mean_costs, key=mean_costs.__getitem__)
        guesses = guessed_baseline(mean_costs)
    baseline = applied.baseline(baseline)
    spec = DecisionSpec(
        evidence=posterior, loss=loss, baseline=baseline, extrapolate=bool(extrapolate)
    )
    weights = fitted_weights(posterior, first) if weights is None else weights
    whole = WholeLimits.of(
        constraints, table, weights=weights, scope_of=partial(population_of, spec), is_strict=True
    )
    scored = kept(each(partial(_score, spec, whole), table.units))
    plan = None
    if whole.limits:
        search_problem = SearchProblem.of(
            Unrestricted(), (), population_of(spec, first, np.ones(1))
        )
        search_problem = replace(
            search_problem, constraints=whole.constraints, owners=whole.owners, bounds=whole.bounds
        )
        plan, changes = allocate(
            each(attrgetter("search_state"), scored), search_problem, table.sizes
        )
        chosen = each(partial(_within_limits, plan), scored, changes)
    else:
        chosen = each(attrgetter("chosen"), scored)
    results = kept(each(_results, scored, chosen))
    counts, gain, measured, gaps = summed(
        each(partial(_summary, spec, whole), table.units, scored, results)
    )
    limits = whole.readings(measured)
    limits["price"] = np.bincount(whole.owners, plan.prices, len(limits)) if plan else 0.0
    if not limits["kept"].all():
        raise RuntimeError(f"The actions break a limit, which is a fault in bayesdecide:\n{limits}")
    findings = () if loss.linear or posterior.binary else misfit_of(posterior, loss)
    notes = [Diagnostic("unsupported", f"{count(n, 'unit')}: {why}.") for why, n in gaps.items()]
    return PartitionedDecision(
        counts=pd.Series(counts, pd.Index(actions, name="action")),
        limits=limits,
        diagnostics=(*posterior.diagnostics, *guesses, *findings, *notes),
        baseline=baseline,
        gain=float(gain / table.n_rows),
        status=plan.status if plan else "optimal",
        gap=plan.gap if plan else 0.0,
        _labels=actions,
        _table=table,
        _results=results,
        _gain_draws=partial(_gain_draws, spec, whole.weights),
    )


def _require_matches(constraints: Sequence[Constraint], table: Partitions, posterior: Any) -> None:
    """Refuse a group's value that no partition has, as `decide` does in memory."""
    groups = [getattr(constraint, "group", None) for constraint in constraints]
    if any(isinstance(group, Mapping) for group in groups):
        samples = computed(each(partial(telling_rows, groups), table.units))
        require_matches(groups, [*samples, posterior.trial.table])


def _mean_costs(applied: AppliedLoss, posterior: Any, table: Partitions) -> dict[Any, float]:
    """Return each action's mean cost over the whole table, in sorted order."""
    actions, loss = sort_labels(applied.actions), applied.loss
    design = posterior.actions, posterior.outcomes, posterior.continuous

    def costs(part: pd.DataFrame) -> list[float]:
        on_part = AppliedLoss(loss, design[0], part, *design[1:])
        return [on_part.mean_cost(action) for action in actions]

    means = np.average(computed(each(costs, table.units)), axis=0, weights=table.sizes)
    return dict(zip(actions, means.tolist(), strict=True))


def _score(spec: DecisionSpec, whole: WholeLimits, units: pd.DataFrame) -> _Scored:
    problem = BayesProblem.of(replace(spec, units=units))
    population = population_of(spec, units, whole.weights.of(units))
    allowed = open_to(problem.allowed, eligibility(whole.constraints, population))
    problem = replace(problem, allowed=allowed)
    risk = WeightedRisk.of(problem).risk
    usage = np.array([limit.table(population) for limit in whole.limits]).reshape(-1, *risk.shape)
    return _Scored(
        SearchState(
            np.where(problem.allowed, risk * population.weight, np.inf), usage, whole.bounds
        ),
        risk[problem.baseline] - risk,
        problem.choose(risk, ALL).astype(np.uint8),
        np.asarray(problem.supported.all(axis=0)),
        Counter({gap.description: int(gap.units.sum()) for gap in problem.gaps}),
    )


def _within_limits(plan: Plan, scored: _Scored, changes: Changed) -> np.ndarray:
    chosen = plan.start(scored.search_state).astype(np.uint8)
    chosen[changes[0]] = changes[1]
    return chosen


def _results(scored: _Scored, chosen: np.ndarray) -> pd.DataFrame:
    gain = scored.gain[chosen, np.arange(len(chosen))]
    return pd.DataFrame({"action": chosen, "gain": gain, "supported": scored.supported})


def _summary(
    spec: DecisionSpec,
    whole: WholeLimits,
    units: pd.DataFrame,
    scored: _Scored,
    results: pd.DataFrame,
) -> tuple[Any, ...]:
    chosen = results["action"].to_numpy()
    choice = as_probabilities(chosen, len(scored.gain))
    population = population_of(spec, units, whole.weights.of(units))
    (measured,) = whole.measure([choice], population)
    counts = np.bincount(chosen, minlength=len(choice))
    return counts, results["gain"].to_numpy() @ population.weight, measured, scored.gaps


def _gain_draws(
    spec: DecisionSpec, weights: Weights, units: pd.DataFrame, results: pd.DataFrame
) -> np.ndarray:
    """Return a partition's total weighted gain under each draw."""
    problem = BayesProblem.of(replace(spec, units=units))
    evidence = problem.evidence
    weight = weights.of(units)
    chosen = results["action"].to_numpy()
    moved = np.flatnonzero(chosen != problem.baseline)

    def gains(tile: slice) -> np.ndarray:
        rows = moved[tile]
        losses = problem.losses(rows)
        return weight[rows] @ (
            losses[problem.baseline].T - losses[chosen[rows], :, np.arange(len(rows))]
        )

    return sum(
        in_parallel(gains, evidence.tiles(len(moved))), np.zeros(evidence.chains * evidence.draws)
    )
