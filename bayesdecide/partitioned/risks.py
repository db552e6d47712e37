"""What a worker computes from a fit for one partition: its units' risks, and then their gains."""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesdecide.decision.bayes.problem import BayesProblem, population_of
from bayesdecide.decision.bayes.weighted_risk import WeightedRisk, as_probabilities
from bayesdecide.decision.spec import DecisionSpec
from bayesdecide.evidence.base import ALL, Evidence
from bayesdecide.partitioned.limits import Weights, WholeLimits
from bayesdecide.runtime.parallel import in_parallel
from bayesdecide.solvers.search_problem import eligibility, open_to
from bayesdecide.solvers.search_state import SearchState


class PartitionRisks(NamedTuple):
    """What a worker keeps of a partition, so that the posterior predicts for it only once.

    Attributes
    ----------
    search_state : SearchState
        The weighted risks, and each action's use of the limits.
    gain : (action, unit)
        The expected gain over the baseline.
    bayes_actions : (unit,)
        The position of each unit's action if no limit is shared.
    supported : (unit,)
        Whether the data support every action.
    unsupported_counts : Counter
        The number of units that lack overlap, by reason.
    """

    search_state: SearchState
    gain: np.ndarray
    bayes_actions: np.ndarray
    supported: np.ndarray
    unsupported_counts: Counter[str]


class PartitionTotals(NamedTuple):
    """Sums over a partition's units once they have their actions. These add up over partitions."""

    action_counts: np.ndarray
    gain: float
    limit_uses: np.ndarray
    unsupported_counts: Counter[str]


def risks_of(
    spec: DecisionSpec[Evidence], whole_limits: WholeLimits, units: pd.DataFrame
) -> PartitionRisks:
    """Compute the posterior expected loss of every action for a partition's units."""
    problem = BayesProblem.of(replace(spec, units=units))
    population = population_of(spec, units, whole_limits.weights.of(units))
    allowed = open_to(problem.allowed, eligibility(whole_limits.constraints, population))
    problem = replace(problem, allowed=allowed)
    risk = WeightedRisk.of(problem).risk
    cost = np.where(allowed, risk * population.weight, np.inf)
    usage = np.array([limit.table(population) for limit in whole_limits.limits])
    return PartitionRisks(
        search_state=SearchState(cost, usage.reshape(-1, *risk.shape), whole_limits.bounds),
        gain=risk[problem.baseline] - risk,
        bayes_actions=problem.choose(risk, ALL).astype(np.uint8),
        supported=np.asarray(problem.supported.all(axis=0)),
        unsupported_counts=Counter(
            {lack.description: int(lack.units.sum()) for lack in problem.lacks_of_overlap}
        ),
    )


def unit_results(risks: PartitionRisks, chosen: np.ndarray) -> pd.DataFrame:
    """Return the columns that are added to a partition, with each action as its position."""
    gain = risks.gain[chosen, np.arange(len(chosen))]
    return pd.DataFrame({"action": chosen, "gain": gain, "supported": risks.supported})


def totals_of(
    spec: DecisionSpec[Evidence],
    whole_limits: WholeLimits,
    units: pd.DataFrame,
    risks: PartitionRisks,
    results: pd.DataFrame,
) -> PartitionTotals:
    """Add up a partition's `unit_results`, and measure its use of the limits afresh."""
    chosen = results["action"].to_numpy()
    n_actions = len(risks.gain)
    population = population_of(spec, units, whole_limits.weights.of(units))
    (limit_uses,) = whole_limits.measure([as_probabilities(chosen, n_actions)], population)
    return PartitionTotals(
        action_counts=np.bincount(chosen, minlength=n_actions),
        gain=results["gain"].to_numpy() @ population.weight,
        limit_uses=limit_uses,
        unsupported_counts=risks.unsupported_counts,
    )


def gain_draws(
    spec: DecisionSpec[Evidence], weights: Weights, units: pd.DataFrame, results: pd.DataFrame
) -> np.ndarray:
    """Return a partition's total weighted gain under each draw."""
    problem = BayesProblem.of(replace(spec, units=units))
    evidence = problem.evidence
    weight = weights.of(units)
    chosen = results["action"].to_numpy()
    moved = np.flatnonzero(chosen != problem.baseline)  # the others gain nothing under any draw

    def gain_in(tile: slice) -> np.ndarray:
        rows = moved[tile]
        losses = problem.losses(rows)  # (action, draw, unit)
        baseline_loss = losses[problem.baseline].T
        chosen_loss = losses[chosen[rows], :, np.arange(len(rows))]
        return weight[rows] @ (baseline_loss - chosen_loss)

    no_gain = np.zeros(evidence.chains * evidence.draws)
    return sum(in_parallel(gain_in, evidence.tiles(len(moved))), no_gain)
