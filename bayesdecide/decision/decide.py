"""From evidence and a loss to a decision."""

from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from bayesdecide.constraints.base import as_constraints
from bayesdecide.core.actions import sort_labels
from bayesdecide.core.diagnostics import Diagnostic
from bayesdecide.core.errors import InputError
from bayesdecide.core.evidence import Evidence
from bayesdecide.core.provenance import Provenance
from bayesdecide.core.tables import as_frame
from bayesdecide.core.text import listing
from bayesdecide.decision.empirical import LEARNERS, Recipe, maximise_welfare
from bayesdecide.decision.misfit import misfit_of
from bayesdecide.decision.outlook import Outlook
from bayesdecide.decision.policy import BayesPolicy, PricedPolicy
from bayesdecide.decision.problem import Problem, Request
from bayesdecide.decision.result import Decision
from bayesdecide.decision.rivals import risk_at_the_mean, rival_choices
from bayesdecide.decision.tally import tally
from bayesdecide.losses.base import AppliedLoss, Loss, LossFunction, as_loss
from bayesdecide.offpolicy.logs import Logs, checked_estimator
from bayesdecide.rules.classes import Tree, Unrestricted
from bayesdecide.solvers.solve import policy_of
from bayesdecide.solvers.task import Task, settled_rule


def decide(
    evidence: Any,
    loss: Loss | LossFunction,
    units: Any = None,
    *,
    rule: Any = None,
    constraints: Any = (),
    baseline: Any = None,
    plug_in: Any = None,
    weights: Any = None,
    extrapolate: bool = False,
    estimator: str | None = None,
    time_limit: float | None = None,
    progress: bool = True,
) -> Any:
    """Choose each unit's Bayes action: the one with the least posterior expected loss.

    Parameters
    ----------
    evidence : Posterior, Draws or Logs
        The result of `fit`, or draws from any other sampler. With logs, the rule with the best scores
        on them is found instead, which by default is a tree of depth two.
    loss : Loss or callable
        One of `bayesdecide.losses`, or a function ``loss(outcome, action, units)`` of a
        (draw, unit) array, one action's label, and the units' columns as arrays.
    units : DataFrame, optional
        Whom to decide for. By default, the rows of the fitted table.
    rule : Rule, optional
        From `bayesdecide.rules`. By default any unit may get any action.
    constraints : list of Constraint, optional
        From `bayesdecide.constraints`.
    baseline : label, optional
        The status quo. By default the cheapest action, and among those the first in sorted order.
    plug_in : estimator or Draws, optional
        Replaces the regression behind the plug-in rule. An estimator has ``fit`` and ``predict``,
        as in scikit-learn, and is fitted once per action.
    weights : str or Series, optional
        How many people each unit stands for, in the gain and the regret. By default the fit's
        sampling weights, if the units have that column.
    extrapolate : bool
        Whether an action may be chosen where the data do not support it.
    estimator : {"dr", "ipw", "direct"}, optional
        For logs. By default their own.
    time_limit, progress
        As in `solve`. The limit is for each search, and the rivals in the regret table have their own.

    Returns
    -------
    Decision
        Or an `EmpiricalDecision` for logs.

    Raises
    ------
    InputError
        If the units or the loss do not suit the evidence, or the risk does not exist.
    """
    if isinstance(evidence, Logs):
        if plug_in is not None or weights is not None:
            raise InputError(
                "Logs bring their own weights, and have no plug-in rule: leave those out."
            )
        options = rule, as_constraints(constraints), estimator, bool(extrapolate), time_limit
        return maximise_welfare(
            _recipe(evidence, as_loss(loss), units, baseline, *options), progress
        )
    if estimator is not None:
        raise InputError("estimator= is for Logs. A posterior needs none.")
    if not isinstance(evidence, Evidence):
        raise InputError(
            f"decide needs the result of fit, Draws or Logs, not {type(evidence).__name__}. "
            "Wrap draws from another sampler in bayesdecide.Draws."
        )
    loss = as_loss(loss)
    frame = (
        evidence.read_units(None)[0] if units is None else as_frame(units, "units").copy(deep=False)
    )
    if evidence.continuous and baseline is not None:
        evidence = _including(evidence, baseline)
    baseline = choose_baseline(baseline, AppliedLoss.to(evidence, loss, frame))
    weights = fitted_weights(evidence, frame) if weights is None else weights
    features = (
        [f.name for f in evidence.trial.described] if evidence.trial else frame.columns.tolist()
    )
    searched = settled_rule(rule, features), as_constraints(constraints), time_limit
    return carry_out(
        Request(evidence, loss, frame, baseline, weights, bool(extrapolate), plug_in, *searched),
        progress,
    )


def _recipe(
    logs: Logs,
    loss: Loss,
    units: Any,
    baseline: Any,
    rule: Any,
    constraints: Any,
    estimator: str | None,
    *rest: Any,
) -> Recipe:
    if isinstance(rule, Unrestricted):
        raise InputError(
            "One row's score is mostly noise, so logs need a rule class, such as rules.Tree(depth=2). To "
            "decide unit by unit, fit a model."
        )
    rule = settled_rule(
        Tree() if rule is None else rule, [f.name for f in logs.sample.trial.described]
    )
    if logs.continuous and isinstance(baseline, Real):
        baseline = min(logs.actions, key=lambda dose: abs(dose - baseline))
    baseline = choose_baseline(
        baseline, AppliedLoss(loss, logs.actions, logs.sample.units, (), logs.continuous)
    )
    frame = None if units is None else as_frame(units, "units").copy(deep=False)
    return Recipe(
        logs,
        loss,
        frame,
        baseline,
        rule,
        constraints,
        checked_estimator(estimator or logs.estimator, LEARNERS),
        *rest,
    )


def carry_out(request: Request, progress: bool = False) -> Decision:
    """Make the decision that a request specifies."""
    problem = request.problem()
    problem.solve(slice(0, 1))  # a faulty loss is reported for the posterior, not for a rival
    findings = () if problem.is_linear else misfit_of(problem.evidence, request.loss)
    learned = None if problem.evidence.trial is None else Provenance.of(problem.evidence.trial)
    if problem.task is not None:
        found = _searched(problem, problem.task, findings, progress)
        return replace(found, policy=replace(found.policy, _learned_from=learned))
    rivals, description = rival_choices(problem, request.plug_in, problem.best)
    policy = BayesPolicy(
        labels=problem.evidence.actions,
        baseline=request.baseline,
        _request=request,
        _learned_from=learned,
    )
    return Decision(policy, description, problem, tally(problem, rivals), findings)


def _searched(
    problem: Problem, task: Task, findings: tuple[Diagnostic, ...], progress: bool
) -> Decision:
    """Search the class for the Bayes risks and for each rival's, and then score them all."""
    request, risk = problem.request, Outlook.of(problem).risk
    solution = task.solve(risk, request.time_limit, progress, keep_on_interrupt=True)
    limit = solution.cut_short or request.time_limit  # a rival gets as long as the Bayes rule had

    def best(table: np.ndarray, own: Task = task) -> np.ndarray:
        return own.solve(table, limit and max(limit, 1.0), progress).chosen

    given, description = rival_choices(problem, request.plug_in, best)
    given["bayes"] = solution.chosen
    given["plug_in_mean"] = (
        solution.chosen if problem.is_linear else best(risk_at_the_mean(problem))
    )
    if solution.form is not None:
        given["unrestricted"] = best(
            risk, replace(task, rule=Unrestricted(), supported=_also(task, solution.chosen))
        )
    priced = {
        "_request": request,
        "_solved": problem,
        "_solved_risk": risk,
        "_prices": solution.prices,
    }
    policy = policy_of(task, solution, risk, PricedPolicy, **priced)
    charges = np.tensordot(solution.prices, task.usage, 1) / np.maximum(problem.weight, 1e-12)
    return Decision(policy, description, problem, tally(problem, given, charges), findings)


def _also(task: Task, chosen: np.ndarray) -> np.ndarray:
    """Open to the unrestricted rule whatever a readable one had to use."""
    return task.supported | (chosen == np.arange(len(task.supported))[:, None])


def choose_baseline(given: Any, loss: AppliedLoss) -> Any:
    """Return the given action as the evidence labels it, or else the cheapest."""
    actions = list(loss.actions)
    if given is None:
        return min(sort_labels(actions), key=loss.mean_cost)
    if given not in actions:
        raise InputError(
            f"The baseline {given!r} is not one of the actions {listing(actions, 30)}."
        )
    return actions[actions.index(given)]


def fitted_weights(evidence: Evidence, frame: pd.DataFrame) -> str | None:
    """Return the name of the fit's sampling weights, if these units have that column."""
    name = evidence.trial and evidence.trial.roles.weights
    return name if name and name in frame.columns else None


def _including(evidence: Evidence, dose: Any) -> Evidence:
    """Put a baseline dose on the grid."""
    grid = np.array(evidence.actions)
    if not isinstance(dose, Real) or not grid[0] <= float(dose) <= grid[-1]:
        raise InputError(
            f"The baseline must be a dose from {grid[0]:g} to {grid[-1]:g}, not {dose!r}."
        )
    apart = np.abs(grid - float(dose)) > 1e-6 * np.ptp(grid)
    return evidence.at_doses(sorted([*grid[apart], float(dose)]))
