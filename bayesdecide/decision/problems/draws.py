"""Deciding from draws: a posterior, draws from another sampler, an estimate, or scenarios.

With no rule class, no constraint and the expected loss as the criterion, each unit gets its action of
least risk, and one pass over the draws finds and summarises those actions. Otherwise a first pass finds
the risks, a solver searches the class, and a second pass summarises the rule that it chose.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from bayesdecide.constraints.base import constraints_for
from bayesdecide.criteria.standard import Criterion
from bayesdecide.data.ownership import mark_owners
from bayesdecide.data.training_rows import TrainingRows
from bayesdecide.decision.bayes.caution import gain_given_up, is_restricted
from bayesdecide.decision.bayes.comparators import comparator_choices, risk_at_the_mean
from bayesdecide.decision.bayes.misfit import misfit_of
from bayesdecide.decision.bayes.policy import BayesPolicy, PricedPolicy
from bayesdecide.decision.bayes.problem import BayesProblem
from bayesdecide.decision.bayes.summary import summarise_posterior
from bayesdecide.decision.bayes.weighted_risk import WeightedRisk, as_probabilities
from bayesdecide.decision.problems.base import Problem, formulate, require_no_estimator
from bayesdecide.decision.results.bayes import BayesDecision
from bayesdecide.decision.spec import DecisionSpec
from bayesdecide.errors import InputError
from bayesdecide.evidence.base import ALL, Evidence
from bayesdecide.evidence.objectives import Tail
from bayesdecide.evidence.scenarios import Scenarios
from bayesdecide.losses.base import AppliedLoss
from bayesdecide.models.posterior import Posterior
from bayesdecide.networks.network import EXPOSURE
from bayesdecide.policies.base import ListedPolicy, Policy
from bayesdecide.rules.classes import Unrestricted
from bayesdecide.solvers.driver import Solution, SolverOptions, solve_problem
from bayesdecide.solvers.search_problem import SearchProblem, checked_rule
from bayesdecide.solvers.solve import policy_of

_LEAST_SECONDS = 1.0  # for a comparator's search, however soon the chosen rule's was stopped
_SAME_DOSE = 1e-6  # as a share of the doses' range
_LEAST_WEIGHT = 1e-12  # so that a unit of no weight causes no division by zero


@formulate.register(Evidence | Mapping | list | tuple)
def _formulate(source: Any, spec: DecisionSpec) -> DrawsProblem:
    require_no_estimator(spec)
    require_no_network(source)
    evidence = source if isinstance(source, Evidence) else Scenarios(source)
    evidence = _in_the_form_for(spec.criterion, evidence)
    units = evidence.read_units(None)[0] if spec.units is None else spec.units
    if evidence.continuous and spec.baseline is not None:
        evidence = _with_dose_on_grid(evidence, spec.baseline)

    trial = evidence.trial  # the fitted table, randomised or not; bare draws have none
    # A Series of costs or weights is tied to its table, so that it never serves another's units.
    loss, weights = mark_owners((spec.loss, spec.weights), units, trial)
    applied_loss = AppliedLoss.to(evidence, loss, units)
    features = [feature.name for feature in trial.covariates] if trial else units.columns.tolist()
    return DrawsProblem(
        replace(
            spec,
            evidence=evidence,
            loss=loss,
            units=units,
            baseline=applied_loss.baseline(spec.baseline),
            weights=fitted_weights(evidence, units) if weights is None else weights,
            rule=checked_rule(spec.rule, features),
            constraints=constraints_for(spec.constraints, units, trial),
            diagnostics=applied_loss.baseline_diagnostics(spec.baseline),
        )
    )


class DrawsProblem(Problem[Solution | None, BayesDecision]):
    """Minimise the posterior risk. Where each unit can be decided alone, there is nothing to search."""

    def __init__(self, spec: DecisionSpec[Evidence]) -> None:
        self.spec = spec
        problem = BayesProblem.of(spec)
        self._problem = problem
        # One unit first, so that a faulty loss is reported for the posterior and not for a comparator.
        problem.solve_tile(slice(0, 1))
        # A nonlinear loss depends on the outcome's whole distribution, so the fit of that is checked.
        misfit = () if problem.is_linear else misfit_of(problem.evidence, spec.loss)
        self._findings = (*spec.diagnostics, *misfit)

    def solve(self, options: SolverOptions) -> Solution | None:
        search_problem = self._problem.search_problem
        if search_problem is None:
            return None  # `summarise` finds the Bayes actions in its pass over the draws
        objective = self._weighted_risk.objective
        return solve_problem(search_problem, objective, options, self.spec.criterion.randomize)

    def summarise(self, solution: Solution | None, options: SolverOptions) -> BayesDecision:
        if solution is None:
            return self._unit_by_unit()
        return self._after_search(solution, options)

    @cached_property
    def _weighted_risk(self) -> WeightedRisk:
        return WeightedRisk.of(self._problem)

    def _unit_by_unit(self) -> BayesDecision:
        """Find the Bayes actions and their regret together, in one pass over the draws."""
        problem = self._problem
        comparators, plug_in_description = comparator_choices(
            problem, self.spec.plug_in, best=lambda risk: problem.choose(risk, ALL)
        )
        summary = summarise_posterior(problem, comparators)
        cost_of_caution = 0.0
        if is_restricted(problem):
            probabilities = as_probabilities(summary.choices["bayes"], len(summary.risk))
            cost_of_caution = gain_given_up(
                problem, risk=summary.risk, choice=probabilities, time_limit=None
            )
        policy = BayesPolicy(
            labels=problem.evidence.actions,
            baseline=self.spec.baseline,
            _spec=self.spec,
            _learned_from=self._training_rows(summary.risk),
        )
        return BayesDecision(
            spec=self.spec,
            policy=policy,
            plug_in=plug_in_description,
            cost_of_caution=cost_of_caution,
            problem=problem,
            summary=summary,
            _findings=self._findings,
        )

    def _after_search(self, solution: Solution, options: SolverOptions) -> BayesDecision:
        """Search the same class for each comparator's risks, and then total every rule's losses."""
        problem = self._problem
        search_problem = problem.search_problem
        assert search_problem is not None
        risk = self._weighted_risk.risk
        objective = self._weighted_risk.objective
        minimises_risk = objective is risk  # and not a worst case over the draws
        n_actions = len(risk)
        probabilities = solution.probabilities(n_actions)
        lottery = probabilities if solution.randomised else None
        seconds = _seconds_for_comparators(solution, options)

        def best(minimised: np.ndarray | Tail, among: SearchProblem = search_problem) -> np.ndarray:
            comparator_options = SolverOptions(time_limit=seconds, progress=options.progress)
            try:
                return solve_problem(among, minimised, comparator_options).chosen
            except InputError:
                # Only a lottery may be able to keep the limits, and the regret table then says so.
                return np.full(len(problem.weight), problem.baseline)

        policy = self._policy(search_problem, solution)
        choices, plug_in_description = comparator_choices(problem, self.spec.plug_in, best)
        choices["bayes"] = policy._positions(policy.actions)
        least_mean_loss = choices["bayes"] if minimises_risk and lottery is None else best(risk)
        choices["plug_in_mean"] = (
            least_mean_loss if problem.is_linear else best(risk_at_the_mean(problem))
        )
        is_readable = solution.form is not None  # such as a tree, and not a list of actions
        if is_readable:
            # The unrestricted comparator may use whatever unsupported actions this rule had to.
            supported = search_problem.supported | (probabilities > 0)
            unrestricted = replace(search_problem, rule=Unrestricted(), supported=supported)
            choices["unrestricted"] = best(objective, unrestricted)

        adversary = None
        if isinstance(objective, Tail):
            choices["expected_loss"] = least_mean_loss
            # The chosen rule's losses are kept, and the table of all draws is let go.
            adversary = Tail(
                differences=np.empty((0, 0, 0)),
                base=objective.exposure(probabilities),
                caps=objective.caps,
            )
        cost_of_caution = 0.0
        if is_restricted(problem):
            cost_of_caution = gain_given_up(
                problem, risk=risk, choice=probabilities, time_limit=seconds
            )
        charges = _charges(search_problem, solution.prices, problem.weight)
        return BayesDecision(
            spec=self.spec,
            policy=policy,
            plug_in=plug_in_description,
            cost_of_caution=cost_of_caution,
            problem=problem,
            summary=summarise_posterior(problem, choices, charges, lottery),
            _findings=self._findings,
            _lottery=lottery,
            _adversary=adversary,
        )

    def _policy(self, search_problem: SearchProblem, solution: Solution) -> Policy:
        risk = self._weighted_risk.risk
        # Prices settle a new unit's action only if the objective and every limit are sums over units.
        minimises_risk = self._weighted_risk.objective is risk
        prices_suffice = minimises_risk and self._problem.reweighable
        policy = policy_of(
            search_problem,
            solution,
            risk,
            PricedPolicy if prices_suffice else ListedPolicy,
            _spec=self.spec,
            _solved=self._problem,
            _solved_risk=risk,
            _prices=solution.prices,
        )
        return replace(policy, _learned_from=self._training_rows(risk))

    def _training_rows(self, risk: np.ndarray) -> TrainingRows:
        """Return what lets `evaluate` recognise the rows that chose the rule."""
        trial = self._problem.evidence.trial
        if trial is not None:
            return TrainingRows.of(trial)
        # Bare draws name no rows, but their risks show it if they hold some rows' noise.
        features = getattr(self.spec.rule, "features", ())
        return TrainingRows(self._problem.loss.units, features, losses=risk)


def _seconds_for_comparators(solution: Solution, options: SolverOptions) -> float | None:
    """Return the time limit for a comparator's search, which is as long as the chosen rule's had."""
    seconds = solution.stopped_after or options.time_limit
    return seconds and max(seconds, _LEAST_SECONDS)


def _charges(search_problem: SearchProblem, prices: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Return the (action, unit) Lagrangian penalties: each limit's use times its shadow price.

    They are in the units of the risk. The prices of any limits on tails come last, and are left out.
    """
    usage = search_problem.usage
    weighted_charges = np.tensordot(prices[: len(usage)], usage, axes=1)
    return weighted_charges / np.maximum(weight, _LEAST_WEIGHT)


def require_no_network(evidence: Any) -> None:
    """Refuse a network's response on its own, which would ignore spillovers."""
    if not isinstance(evidence, Posterior):
        return
    if any(feature.name == EXPOSURE for feature in evidence.trial.features):
        raise InputError(
            "This fit had a network. Decide from networks.NetworkPosterior(fit, network), which "
            "counts spillovers."
        )


def fitted_weights(evidence: Evidence, units: pd.DataFrame) -> str | None:
    """Return the name of the fit's sampling weights, if these units have that column."""
    name = evidence.trial and evidence.trial.roles.weights
    return name if name and name in units.columns else None


def _in_the_form_for(criterion: Criterion, evidence: Evidence) -> Evidence:
    """Return evidence as a distribution or as scenarios, whichever the criterion takes."""
    takes_scenarios = "scenarios" in criterion.suits
    if takes_scenarios and (scenarios := evidence.scenarios()):
        return scenarios
    if not evidence.is_distribution:
        criterion.require("scenarios", "several priors with no weights between them")
    elif takes_scenarios:
        criterion.require("draws", "one posterior, whose worst draw is only a matter of chance")
    else:
        criterion.require("draws", "draws")
    return evidence


def _with_dose_on_grid(evidence: Evidence, dose: Any) -> Evidence:
    """Add the baseline dose to the grid of doses."""
    grid = np.array(evidence.actions)
    tried = grid if evidence.trial is None else evidence.trial.dose  # the grid's ends are rounded
    if not isinstance(dose, Real) or not tried.min() <= float(dose) <= tried.max():
        raise InputError(
            f"The baseline must be a dose from {tried.min():g} to {tried.max():g}, not {dose!r}."
        )
    is_other = np.abs(grid - float(dose)) > _SAME_DOSE * np.ptp(grid)
    return evidence.at_doses(sorted([*grid[is_other], float(dose)]))
