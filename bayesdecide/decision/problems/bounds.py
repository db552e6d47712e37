"""Deciding when the expected outcomes are known only to lie within bounds (Manski 2007)."""

from dataclasses import replace

import numpy as np

from bayesdecide.constraints.base import Population, constraints_for
from bayesdecide.constraints.standard import with_costs
from bayesdecide.criteria.bounds import Bounds
from bayesdecide.criteria.interval_regret import (
    IntervalRegret,
    minimax_regret_probabilities,
    unit_regrets,
)
from bayesdecide.criteria.standard import MinimaxRegret
from bayesdecide.data.ownership import mark_owners
from bayesdecide.data.tables import sampling_weights
from bayesdecide.data.training_rows import TrainingRows
from bayesdecide.decision.problems.base import Problem, formulate, require_no_estimator
from bayesdecide.decision.results.bounds import BoundsDecision
from bayesdecide.decision.spec import DecisionSpec
from bayesdecide.distributions import Certain
from bayesdecide.errors import InputError
from bayesdecide.evidence.base import ALL
from bayesdecide.losses.base import AppliedLoss
from bayesdecide.rules.classes import Unrestricted
from bayesdecide.solvers.driver import Solution, SolverOptions, solve_problem
from bayesdecide.solvers.search_problem import SearchProblem, checked_rule
from bayesdecide.solvers.solve import policy_of


@formulate.register(Bounds)
def _formulate(bounds: Bounds, spec: DecisionSpec) -> BoundsProblem:
    require_no_estimator(spec)
    spec.criterion.require("bounds", "Bounds")
    if not spec.loss.linear:
        raise InputError(
            "Bounds on the expected outcome serve only a linear loss such as NetBenefit. For "
            "another, bound the loss itself."
        )
    units, outcome_bounds = bounds.read_units(spec.units)
    applied_loss = AppliedLoss(mark_owners(spec.loss, units), bounds.actions, units)
    with_defaults = replace(
        spec,
        loss=applied_loss.loss,
        units=units,
        weights=mark_owners(spec.weights, units),
        baseline=applied_loss.baseline(spec.baseline),
        rule=checked_rule(spec.rule, bounds.features or units.columns.tolist()),
        constraints=constraints_for(spec.constraints, units),
        diagnostics=applied_loss.baseline_diagnostics(spec.baseline),
    )
    outcomes = [Certain(ends) for ends in outcome_bounds.swapaxes(0, 1)]
    # A loss that falls as the outcome rises swaps the two ends.
    loss_bounds = np.sort(applied_loss.table(outcomes, ALL).swapaxes(0, 1), axis=0)
    return BoundsProblem(with_defaults, loss_bounds)


class BoundsProblem(Problem[Solution, BoundsDecision]):
    """Minimise the worst loss or the worst regret, within (end, action, unit) bounds on the losses."""

    def __init__(self, spec: DecisionSpec[Bounds], loss_bounds: np.ndarray) -> None:
        assert spec.units is not None
        self.spec = spec
        self._loss_bounds = loss_bounds
        actions = spec.evidence.actions
        weight = sampling_weights(spec.weights, spec.units)
        population = Population(spec.units, actions, weight, actions.index(spec.baseline))
        constraints = with_costs(spec.constraints, spec.loss.cost)
        search_problem = SearchProblem.of(spec.rule_class, constraints, population)
        self._search_problem = replace(search_problem, has_adversary=True)
        lowest, highest = loss_bounds
        self._regret = IntervalRegret(lowest * weight, highest * weight, self._best_in_hindsight)

    def solve(self, options: SolverOptions) -> Solution:
        search_problem = self._search_problem
        randomize = self.spec.criterion.randomize
        highest = self._loss_bounds[1]
        if not isinstance(self.spec.criterion, MinimaxRegret):
            return solve_problem(search_problem, highest, options, randomize)
        if not isinstance(search_problem.rule, Unrestricted) or len(search_problem.bounds):
            return solve_problem(search_problem, self._regret, options, randomize)

        # Each unit stands alone. An action that it may not get is neither chosen nor regretted.
        prohibitive = highest.max() + np.ptp(self._loss_bounds) + 1
        lowest, highest = np.where(search_problem.eligible, self._loss_bounds, prohibitive)
        if not randomize:
            return solve_problem(search_problem, unit_regrets(lowest, highest), options)
        probabilities = minimax_regret_probabilities(lowest, highest)
        return Solution(
            mix=[(1.0, None, probabilities.argmax(axis=0))],
            status="optimal",
            gap=0.0,
            prices=np.empty(0),
            stopped_after=None,
            unit_probabilities=probabilities,
        )

    def summarise(self, solution: Solution, options: SolverOptions) -> BoundsDecision:
        highest = self._loss_bounds[1]
        policy = policy_of(self._search_problem, solution, highest)
        # Bounds that name no rows show it in their midpoints if they hold some rows' noise.
        training_rows = self.spec.evidence.training_rows or TrainingRows(
            self._search_problem.population.units,
            getattr(self.spec.rule, "features", ()),
            losses=self._loss_bounds.mean(axis=0),
        )
        return BoundsDecision(
            spec=self.spec,
            policy=replace(policy, _learned_from=training_rows),
            _population=self._search_problem.population,
            _loss_bounds=self._loss_bounds,
            _choice=solution.probabilities(len(highest)),
            _regret=self._regret,
        )

    def _best_in_hindsight(self, weighted_losses: np.ndarray) -> tuple[np.ndarray, float]:
        """Return the best choice in the class if these losses were the truth, and its optimality gap."""
        weight = self._search_problem.population.weight
        losses = np.divide(
            weighted_losses, weight, out=np.zeros(weighted_losses.shape), where=weight > 0
        )
        solution = solve_problem(self._search_problem, losses, SolverOptions(self.spec.time_limit))
        return solution.probabilities(len(losses)), solution.gap
