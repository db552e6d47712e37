"""Making the decision that a request specifies."""

from dataclasses import replace

import numpy as np

from bayesdecide.data.training_rows import TrainingRows
from bayesdecide.decision.bayes.caution import gain_given_up, is_restricted
from bayesdecide.decision.bayes.comparators import risk_at_the_mean, rival_choices
from bayesdecide.decision.bayes.misfit import misfit_of
from bayesdecide.decision.bayes.policy import BayesPolicy, PricedPolicy
from bayesdecide.decision.bayes.problem import Problem, Request
from bayesdecide.decision.bayes.result import Decision
from bayesdecide.decision.bayes.summary import tally
from bayesdecide.decision.bayes.weighted_risk import WeightedRisk, as_probabilities
from bayesdecide.errors import InputError
from bayesdecide.evidence.objectives import Tail
from bayesdecide.messages.diagnostics import Diagnostic
from bayesdecide.policies.base import ListedPolicy
from bayesdecide.rules.classes import Unrestricted
from bayesdecide.solvers.driver import SolverOptions, solve_problem
from bayesdecide.solvers.search_problem import SearchProblem
from bayesdecide.solvers.solve import policy_of


def carry_out(request: Request, progress: bool = False) -> Decision:
    """Make the decision that a request specifies."""
    problem = request.problem()
    problem.solve(slice(0, 1))  # a faulty loss is reported for the posterior, not for a rival
    findings = () if problem.is_linear else misfit_of(problem.evidence, request.loss)
    findings = (*request.diagnostics, *findings)
    learned = None if problem.evidence.trial is None else TrainingRows.of(problem.evidence.trial)
    if problem.search_problem is not None:
        found = _searched(problem, problem.search_problem, findings, progress)
        return replace(found, policy=replace(found.policy, _learned_from=learned))
    rivals, description = rival_choices(
        problem, request.plug_in, lambda risk: problem.choose(risk, slice(None))
    )
    policy = BayesPolicy(
        labels=problem.evidence.actions,
        baseline=request.baseline,
        _request=request,
        _learned_from=learned,
    )
    tallied = tally(problem, rivals)
    cost_of_caution = 0.0
    if is_restricted(problem):
        choice = as_probabilities(tallied.choices["bayes"], len(tallied.risk))
        cost_of_caution = gain_given_up(problem, risk=tallied.risk, choice=choice, time_limit=None)
    return Decision(
        policy=policy,
        plug_in=description,
        cost_of_caution=cost_of_caution,
        _problem=problem,
        _tally=tallied,
        _findings=findings,
    )


def _searched(
    problem: Problem,
    search_problem: SearchProblem,
    findings: tuple[Diagnostic, ...],
    progress: bool,
) -> Decision:
    """Search the class by the criterion and for each rival's risks, and then score them all."""
    request, weighted_risk, actions = (
        problem.request,
        WeightedRisk.of(problem),
        len(problem.allowed),
    )
    risk, objective = weighted_risk.risk, weighted_risk.objective
    solution = solve_problem(
        search_problem,
        objective,
        SolverOptions(request.time_limit, progress, True),
        request.criterion.randomize,
    )
    limit = solution.cut_short or request.time_limit  # a rival gets as long as the chosen rule had
    lottery = solution.probabilities(actions) if solution.randomised else None

    def best(table: np.ndarray | Tail, own: SearchProblem = search_problem) -> np.ndarray:
        solver_options = SolverOptions(limit and max(limit, 1.0), progress)
        try:
            return solve_problem(own, table, solver_options).chosen
        except (
            InputError
        ):  # only a lottery may be able to keep the limits, and the table then says so
            return np.full(len(problem.weight), problem.baseline)

    # Prices settle a new unit's action only where the objective and every limit are sums over units.
    priced = {
        "_request": request,
        "_solved": problem,
        "_solved_risk": risk,
        "_prices": solution.prices,
    }
    by_price = objective is risk and problem.reweighable
    policy = policy_of(
        search_problem, solution, risk, PricedPolicy if by_price else ListedPolicy, **priced
    )
    given, description = rival_choices(problem, request.plug_in, best)
    given["bayes"] = policy._positions(policy.actions)
    by_mean = given["bayes"] if objective is risk and lottery is None else best(risk)
    given["plug_in_mean"] = by_mean if problem.is_linear else best(risk_at_the_mean(problem))
    if solution.form is not None:
        # Whatever the rule had to use.
        supported = search_problem.supported | (solution.probabilities(actions) > 0)
        given["unrestricted"] = best(
            objective, replace(search_problem, rule=Unrestricted(), supported=supported)
        )
    judge = None
    if isinstance(objective, Tail):
        given["expected_loss"] = by_mean
        judge = Tail(
            np.empty((0, 0, 0)), objective.exposure(solution.probabilities(actions)), objective.caps
        )
    charges = np.tensordot(
        solution.prices[: len(search_problem.usage)], search_problem.usage, 1
    ) / np.maximum(problem.weight, 1e-12)
    cost_of_caution = 0.0
    if is_restricted(problem):
        cost_of_caution = gain_given_up(
            problem,
            risk=risk,
            choice=solution.probabilities(actions),
            time_limit=limit and max(limit, 1.0),
        )
    return Decision(
        policy=policy,
        plug_in=description,
        cost_of_caution=cost_of_caution,
        _problem=problem,
        _tally=tally(problem, given, charges, lottery),
        _findings=findings,
        _lottery=lottery,
        _judge=judge,
    )
