"""Bayes actions from a fit, for a table in partitions.

Each worker computes its partitions' risks (`risks`). If limits tie the partitions together, they are
solved as one (`allocating`). Only totals come back, and the actions stay with the workers (`results`).
"""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from operator import attrgetter
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesdecide.constraints.base import Constraint, as_constraints
from bayesdecide.constraints.standard import with_costs
from bayesdecide.constraints.tails import TailLimit
from bayesdecide.data.actions import sort_labels
from bayesdecide.data.groups import representative_rows, require_matches
from bayesdecide.data.trial import Trial
from bayesdecide.decision.bayes.misfit import misfit_of
from bayesdecide.decision.bayes.problem import population_of
from bayesdecide.decision.problems.draws import fitted_weights, require_no_network
from bayesdecide.decision.spec import DecisionSpec
from bayesdecide.errors import InputError
from bayesdecide.evidence.base import Evidence
from bayesdecide.losses.base import AppliedLoss, Loss, LossFunction, as_loss, guessed_baseline
from bayesdecide.messages.diagnostics import Diagnostic
from bayesdecide.messages.text import count
from bayesdecide.models.ensembles import JointPosterior
from bayesdecide.models.posterior import Posterior
from bayesdecide.partitioned.allocating import allocate, final_actions
from bayesdecide.partitioned.limits import WholeLimits
from bayesdecide.partitioned.results import PartitionedDecision
from bayesdecide.partitioned.risks import (
    PartitionTotals,
    gain_draws,
    risks_of,
    totals_of,
    unit_results,
)
from bayesdecide.partitioned.row_wise import require_columns
from bayesdecide.partitioned.tables import Partitions, Table
from bayesdecide.partitioned.tasks import (
    Parts,
    computed,
    for_each_partition,
    opaque,
    persisted,
    summed,
)
from bayesdecide.rules.classes import Unrestricted
from bayesdecide.solvers.search_problem import SearchProblem


def decide(
    posterior: Posterior | JointPosterior,
    loss: Loss | LossFunction,
    units: Table,
    *,
    constraints: Constraint | Sequence[Constraint] = (),
    baseline: Hashable = None,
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
        Its ``to_frame()`` adds ``action``, ``gain`` and ``supported`` to the table. The actions stay
        with the workers, so it is not a `Decision`, and cannot be evaluated, reported or studied.

    Raises
    ------
    InputError
        If any partition does not suit the fit or the loss, or the limits cannot be kept.

    References
    ----------
    Dantzig, G. B. and Wolfe, P. (1960). Decomposition principle for linear programs. *Operations
    Research* 8.

    Balas, E. and Zemel, E. (1980). An algorithm for large zero-one knapsack problems. *Operations
    Research* 28.

    Examples
    --------
    >>> import dask.dataframe as dd
    >>> import bayesdecide as bd
    >>> trial = bd.datasets.supported_work()
    >>> roles = {"outcome": "earnings", "action": "arm", "features": ["age"]}
    >>> posterior = bd.fit(trial, **roles, family="normal", progress=False)
    >>> people = dd.from_pandas(trial, npartitions=4)
    >>> loss = bd.losses.NetBenefit(1, cost={"training": 100})
    >>> places = bd.constraints.Capacity("training", count=100)
    >>> decision = bd.partitioned.decide(posterior, loss, people, constraints=places)
    >>> decision.counts.to_dict()  # one limit holds over all four partitions
    {'none': 345, 'training': 100}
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
    _require_matches(constraints, table, posterior.trial)
    first_unit = table.first_row()
    baseline, baseline_diagnostics = _baseline_of(
        baseline, posterior, loss, table, first_unit=first_unit
    )
    if weights is None:
        weights = fitted_weights(posterior, first_unit)
    spec: DecisionSpec[Evidence] = DecisionSpec(
        evidence=posterior, loss=loss, baseline=baseline, extrapolate=bool(extrapolate)
    )
    whole_limits = WholeLimits.of(
        constraints,
        table,
        weights=weights,
        population_of=partial(population_of, spec),
        is_strict=True,
    )

    risks = persisted(for_each_partition(partial(risks_of, spec, whole_limits), table.units))
    solution = _solve(spec, whole_limits, risks, sizes=table.sizes, first_unit=first_unit)
    results = persisted(for_each_partition(unit_results, risks, solution.chosen))
    by_partition = for_each_partition(
        partial(totals_of, spec, whole_limits), table.units, risks, results
    )
    totals = PartitionTotals(*summed(by_partition))

    limits = whole_limits.readings(totals.limit_uses).assign(price=solution.prices)
    if not limits["kept"].all():
        raise RuntimeError(f"The actions break a limit, which is a fault in bayesdecide:\n{limits}")
    needs_only_the_mean = loss.linear or posterior.binary
    misfit = () if needs_only_the_mean else misfit_of(posterior, loss)
    unsupported = [
        Diagnostic("unsupported", f"{count(n_units, 'unit')}: {reason}.")
        for reason, n_units in totals.unsupported_counts.items()
    ]
    return PartitionedDecision(
        counts=pd.Series(totals.action_counts, pd.Index(posterior.actions, name="action")),
        limits=limits,
        diagnostics=(*posterior.diagnostics, *baseline_diagnostics, *misfit, *unsupported),
        baseline=baseline,
        gain=float(totals.gain / table.n_rows),
        status="bounded" if solution.gap else "optimal",
        gap=solution.gap,
        _labels=posterior.actions,
        _table=table,
        _results=results,
        _gain_draws=partial(gain_draws, spec, whole_limits.weights),
    )


class _Solution(NamedTuple):
    """Each partition's actions, each constraint's price, and the optimality gap per unit."""

    chosen: Parts
    prices: np.ndarray
    gap: float


def _solve(
    spec: DecisionSpec[Evidence],
    whole_limits: WholeLimits,
    risks: Parts,
    *,
    sizes: np.ndarray,
    first_unit: pd.DataFrame,
) -> _Solution:
    """Decide each unit alone, or all together if they share limits."""
    n_constraints = len(whole_limits.constraints)
    if not whole_limits.limits:
        chosen = for_each_partition(attrgetter("bayes_actions"), risks)
        return _Solution(chosen=chosen, prices=np.zeros(n_constraints), gap=0.0)

    placeholder = population_of(spec, first_unit, np.ones(1))
    search_problem = replace(
        SearchProblem.of(Unrestricted(), (), placeholder),
        constraints=whole_limits.constraints,
        owners=whole_limits.owners,
        bounds=whole_limits.bounds,
    )
    states = for_each_partition(attrgetter("search_state"), risks)
    joint = allocate(states, search_problem, sizes)
    return _Solution(
        chosen=for_each_partition(
            partial(final_actions, joint.relaxation), states, opaque(joint.cores)
        ),
        prices=np.bincount(whole_limits.owners, joint.relaxation.prices, n_constraints),
        gap=joint.gap,
    )


def _require_matches(
    constraints: Sequence[Constraint], table: Partitions, trial: Trial | None
) -> None:
    """Refuse a group's value that no partition has, as `decide` does in memory."""
    groups = [getattr(constraint, "group", None) for constraint in constraints]
    if any(isinstance(group, Mapping) for group in groups):
        samples = computed(for_each_partition(partial(representative_rows, groups), table.units))
        require_matches(groups, samples if trial is None else [*samples, trial.table])


def _baseline_of(
    stated: Hashable, evidence: Evidence, loss: Loss, table: Partitions, *, first_unit: pd.DataFrame
) -> tuple[Hashable, tuple[Diagnostic, ...]]:
    """Return the baseline as stated, or else the cheapest action, with a warning if that is a guess."""
    applied_loss = AppliedLoss.to(evidence, loss, first_unit)
    if stated is not None:
        return applied_loss.baseline(stated), ()
    mean_costs = _mean_costs(evidence, loss, table)
    cheapest = min(mean_costs, key=mean_costs.__getitem__)
    return applied_loss.baseline(cheapest), guessed_baseline(mean_costs)


def _mean_costs(evidence: Evidence, loss: Loss, table: Partitions) -> dict[Hashable, float]:
    """Return each action's mean cost over the whole table, in sorted order."""
    # Taken out first, so that the draws are not sent to the workers with `costs_in`.
    actions = evidence.actions
    outcomes = evidence.outcomes
    continuous = evidence.continuous
    sorted_actions = sort_labels(actions)

    def costs_in(units: pd.DataFrame) -> list[float]:
        applied_loss = AppliedLoss(loss, actions, units, outcomes, continuous)
        return [applied_loss.mean_cost(action) for action in sorted_actions]

    means = np.average(
        computed(for_each_partition(costs_in, table.units)), axis=0, weights=table.sizes
    )
    return dict(zip(sorted_actions, means.tolist(), strict=True))
