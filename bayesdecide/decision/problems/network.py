"""Deciding on a network, where a unit's loss also depends on its neighbours' actions.

The evidence is a posterior, or an experiment's scores (Viviano 2025).
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from bayesdecide.constraints.base import Population, constraints_for
from bayesdecide.constraints.standard import with_costs
from bayesdecide.criteria.standard import Bayes
from bayesdecide.data.actions import baseline_among
from bayesdecide.data.ownership import mark_owners
from bayesdecide.data.tables import sampling_weights
from bayesdecide.data.training_rows import TrainingRows
from bayesdecide.data.trial import Trial
from bayesdecide.decision.bayes.caution import caution_diagnostic
from bayesdecide.decision.problems.base import Problem, formulate, require_no_estimator
from bayesdecide.decision.results.network import NetworkDecision
from bayesdecide.decision.spec import DecisionSpec
from bayesdecide.errors import InputError
from bayesdecide.identification.support import supported_actions
from bayesdecide.losses.base import AppliedLoss
from bayesdecide.messages.diagnostics import Diagnostic
from bayesdecide.messages.text import count
from bayesdecide.networks.coupled import CoupledLoss
from bayesdecide.networks.logs import NetworkLogs
from bayesdecide.networks.network import DEGREE, EXPOSURE
from bayesdecide.networks.posterior import NetworkPosterior, PosteriorLosses
from bayesdecide.networks.scores import score_table
from bayesdecide.networks.search import solve_coupled
from bayesdecide.rules.classes import Tree, Unrestricted
from bayesdecide.solvers.driver import Solution, SolverOptions
from bayesdecide.solvers.search_problem import SearchProblem, checked_rule
from bayesdecide.solvers.solve import policy_of

type NetworkEvidence = NetworkPosterior | NetworkLogs


@formulate.register(NetworkPosterior | NetworkLogs)
def _formulate(evidence: NetworkEvidence, spec: DecisionSpec) -> NetworkProblem:
    require_no_estimator(spec)
    if spec.criterion != Bayes():
        raise InputError("On a network only the expected loss is minimised, and never by lot.")
    rule = spec.rule
    if isinstance(evidence, NetworkLogs):
        for_posteriors = (spec.units, spec.weights, spec.plug_in)
        if isinstance(rule, Unrestricted) or any(option is not None for option in for_posteriors):
            raise InputError(
                "Logs on a network need a rule class, such as rules.Tree(depth=2), and bring "
                "their own units and weights. To decide unit by unit, or for another network, use "
                "fit with network=."
            )
        rule = rule or Tree()
    trial = _trial_of(evidence)
    units = trial.table if spec.units is None else spec.units
    # A rule cannot ask about the exposure, which it is about to change.
    features = [f.name for f in trial.covariates if f.name not in (EXPOSURE, DEGREE)]
    return NetworkProblem(
        replace(
            spec,
            loss=mark_owners(spec.loss, units, trial),
            weights=mark_owners(spec.weights, units, trial),
            constraints=constraints_for(spec.constraints, units, trial),
            baseline=evidence.actions[baseline_among(evidence.actions, spec.baseline)],
            rule=checked_rule(rule, features),
        )
    )


class NetworkProblem(Problem[Solution, NetworkDecision]):
    """Minimise the loss of everyone together."""

    def __init__(self, spec: DecisionSpec[NetworkEvidence]) -> None:
        self.spec = spec
        self._diagnostics = list(spec.evidence.diagnostics)
        self._posterior_losses: PosteriorLosses | None = None
        if isinstance(spec.evidence, NetworkLogs):
            self._set_up_from_logs(spec.evidence)
        else:
            self._set_up_from_posterior(spec.evidence)

    def solve(self, options: SolverOptions) -> Solution:
        return solve_coupled(self._search_problem, self._total_loss, options)

    def summarise(self, solution: Solution, options: SolverOptions) -> NetworkDecision:
        diagnostics = list(self._diagnostics)
        cost_of_caution = 0.0
        if not self._search_problem.supported.all():
            cost_of_caution = self._cost_of_caution(solution)
            diagnostics.append(caution_diagnostic(cost_of_caution))
        diagnostics += self._exposures_out_of_range(solution)
        policy = replace(
            policy_of(self._search_problem, solution, None),
            _learned_from=TrainingRows.of(_trial_of(self.spec.evidence)),
            _risk=self._total_loss.value(solution.chosen) / len(solution.chosen),
        )
        return NetworkDecision(
            spec=self.spec,
            policy=policy,
            cost_of_caution=cost_of_caution,
            treated=solution.chosen,
            _diagnostics=tuple(diagnostics),
            _search_problem=self._search_problem,
            _total_loss=self._total_loss,
            _posterior_losses=self._posterior_losses,
        )

    def _set_up_from_logs(self, logs: NetworkLogs) -> None:
        scores = score_table(logs, AppliedLoss(self.spec.loss, logs.actions, logs.units))
        self._total_loss = CoupledLoss(logs.graph, scores * logs.weight[logs.graph.owner])
        self._search_problem = self._search_among(logs.units, logs.population, supported=None)

    def _set_up_from_posterior(self, posterior: NetworkPosterior) -> None:
        spec = self.spec
        self._posterior_losses = posterior_losses = PosteriorLosses(
            posterior, spec.loss, spec.units, spec.extrapolate
        )
        units = posterior_losses.units
        graph = posterior_losses.graph
        weights = spec.weights
        if weights is None and posterior.response.trial.roles.weights in units.columns:
            weights = posterior.response.trial.roles.weights
        weight = sampling_weights(weights, units)
        self._total_loss = CoupledLoss(graph, posterior_losses.risk() * weight[graph.owner])

        lacks_of_overlap = posterior_losses.lacks_of_overlap()
        for lack in lacks_of_overlap:
            message = f"For {count(int(lack.units.sum()), 'unit')}, {lack.description}."
            self._diagnostics.append(Diagnostic("unsupported", message))
        supported = None
        if not spec.extrapolate:
            untried = [lack for lack in lacks_of_overlap if lack.actions is not None]
            supported = supported_actions(untried, len(units), len(posterior.actions))
        with_degree = units.assign(**{DEGREE: graph.degree})
        self._search_problem = self._search_among(with_degree, weight, supported=supported)

    def _search_among(
        self, units: pd.DataFrame, weight: np.ndarray, *, supported: np.ndarray | None
    ) -> SearchProblem:
        spec = self.spec
        actions = spec.evidence.actions
        population = Population(units, actions, weight, actions.index(spec.baseline))
        constraints = with_costs(spec.constraints, spec.loss.cost)
        return SearchProblem.of(
            spec.rule_class,
            constraints,
            population,
            supported,
            features=_trial_of(spec.evidence).features,
        )

    def _cost_of_caution(self, cautious: Solution) -> float:
        everything = np.ones(self._search_problem.supported.shape, bool)
        extrapolating = replace(self._search_problem, supported=everything)
        bolder = solve_coupled(extrapolating, self._total_loss, SolverOptions(self.spec.time_limit))
        saving = self._total_loss.value(cautious.chosen) - self._total_loss.value(bolder.chosen)
        return max(0.0, saving / len(cautious.chosen))

    def _exposures_out_of_range(self, solution: Solution) -> list[Diagnostic]:
        if self._posterior_losses is None:
            return []
        n_beyond = int(
            self._posterior_losses.beyond[self._posterior_losses.graph.cells(solution.chosen)].sum()
        )
        if not n_beyond:
            return []
        handling = (
            "extrapolated" if self.spec.extrapolate else "taken to be the nearest that was seen"
        )
        message = f"The exposure of {count(n_beyond, 'unit')} is outside the fitted range, and is {handling}."
        return [Diagnostic("exposure_range", message)]


def _trial_of(evidence: NetworkEvidence) -> Trial:
    return evidence.trial if isinstance(evidence, NetworkLogs) else evidence.response.trial
