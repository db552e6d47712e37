"""From evidence and a loss to a decision."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from bayesdecide.constraints.base import Population, as_constraints, constraints_for
from bayesdecide.constraints.standard import with_costs
from bayesdecide.criteria.bounds import Bounds
from bayesdecide.criteria.standard import Bayes, Criterion, as_criterion
from bayesdecide.data.ownership import owned
from bayesdecide.data.tables import as_frame, sampling_weights
from bayesdecide.decision.bayes.carry_out import carry_out
from bayesdecide.decision.bayes.problem import Request
from bayesdecide.decision.bounded import decide_within
from bayesdecide.decision.networked import NetworkRequest, decide_on_network
from bayesdecide.decision.recipe import Recipe
from bayesdecide.decision.welfare import maximise_welfare
from bayesdecide.errors import InputError
from bayesdecide.evidence.base import Evidence
from bayesdecide.evidence.scenarios import Scenarios
from bayesdecide.losses.base import AppliedLoss, Loss, LossFunction, as_loss
from bayesdecide.models.posterior import Posterior
from bayesdecide.networks import NetworkLogs, NetworkPosterior
from bayesdecide.networks.network import EXPOSURE
from bayesdecide.offpolicy.logs import LEARNERS, Logs, checked_estimator
from bayesdecide.offpolicy.scores import applied_to
from bayesdecide.rules.classes import Tree, Unrestricted
from bayesdecide.solvers.driver import SolverOptions
from bayesdecide.solvers.search_problem import SearchProblem, settled_rule


def decide(
    evidence: Any,
    loss: Loss | LossFunction,
    units: Any = None,
    *,
    rule: Any = None,
    constraints: Any = (),
    criterion: Any = None,
    randomize: bool = False,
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
    evidence : Posterior, Draws, Estimate, Logs, Bounds, or dict of posteriors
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
    criterion : Criterion, optional
        From `bayesdecide.criteria`. By default, the expected loss.
    randomize : bool
        The same as the criterion's own option: whether units may get actions by lot.
    baseline : label, optional
        The status quo. By default the cheapest action, and among those the first in sorted order,
        which the decision reports as a guess.
    plug_in : estimator or Draws, optional
        Replaces the regression behind the plug-in rule. An estimator has ``fit`` and ``predict``,
        as in scikit-learn, and is fitted once per action.
    weights : str or Series, optional
        How many people each unit stands for, in the gain and the regret. By default the fit's
        sampling weights, if the units have that column.
    extrapolate : bool
        Whether an action may be chosen where the data do not support it. If not, the
        decision's `cost_of_caution` says what gain that gives up.
    estimator : {"dr", "ipw", "direct"}, optional
        For logs. By default their own.
    time_limit, progress
        As in `solve`. The limit is for each search, and the rivals in the regret table have their own.

    Returns
    -------
    Decision
        Or an `EmpiricalDecision` for logs, a `BoundsDecision` for bounds, or a `NetworkDecision`.

    Raises
    ------
    InputError
        If the units or the loss do not suit the evidence, or the risk does not exist.
    """
    loss, criterion = as_loss(loss), as_criterion(criterion, randomize)
    if estimator is not None and not isinstance(evidence, Logs):
        raise InputError("estimator= is for Logs. Other evidence needs none.")
    if isinstance(evidence, NetworkPosterior | NetworkLogs):
        if criterion != Bayes():
            raise InputError("On a network only the expected loss is minimised, and never by lot.")
        return decide_on_network(
            NetworkRequest(
                evidence,
                loss,
                units,
                rule,
                as_constraints(constraints),
                baseline,
                weights,
                bool(extrapolate),
                plug_in,
                SolverOptions(time_limit, progress, True),
            )
        )
    require_no_network(evidence)
    if isinstance(evidence, Logs):
        criterion.require("logs", "Logs")
        if plug_in is not None or weights is not None:
            raise InputError(
                "Logs bring their own weights, and have no plug-in rule: leave those out."
            )
        options = (
            rule,
            as_constraints(constraints),
            estimator,
            bool(extrapolate),
            time_limit,
            criterion,
        )
        return maximise_welfare(_recipe(evidence, loss, units, baseline, *options), progress)
    if isinstance(evidence, Bounds):
        criterion.require("bounds", "Bounds")
        frame, ends = evidence.read_units(units)
        loss = owned(loss, frame)
        applied = AppliedLoss(loss, evidence.actions, frame)
        population = Population(
            frame,
            evidence.actions,
            sampling_weights(weights, frame),
            evidence.actions.index(applied.baseline(baseline)),
        )
        rule = settled_rule(rule, evidence.features or frame.columns.tolist())
        search_problem = SearchProblem.of(
            rule, with_costs(constraints_for(constraints, frame), loss.cost), population
        )
        notes = (*evidence.diagnostics, *applied.baseline_diagnostics(baseline))
        return decide_within(
            ends,
            applied,
            search_problem,
            criterion,
            SolverOptions(time_limit, progress, True),
            notes,
        )
    evidence = _suited(evidence, criterion)
    frame = (
        evidence.read_units(None)[0] if units is None else as_frame(units, "units").copy(deep=False)
    )
    if evidence.continuous and baseline is not None:
        evidence = _including(evidence, baseline)
    loss, weights = owned((loss, weights), frame, evidence.trial)
    applied = AppliedLoss.to(evidence, loss, frame)
    weights = fitted_weights(evidence, frame) if weights is None else weights
    features = (
        [f.name for f in evidence.trial.described] if evidence.trial else frame.columns.tolist()
    )
    request = Request(
        evidence=evidence,
        loss=loss,
        units=frame,
        baseline=applied.baseline(baseline),
        weights=weights,
        extrapolate=bool(extrapolate),
        plug_in=plug_in,
        rule=settled_rule(rule, features),
        constraints=constraints_for(constraints, frame, evidence.trial),
        time_limit=time_limit,
        criterion=criterion,
        diagnostics=applied.baseline_diagnostics(baseline),
    )
    return carry_out(request, progress)


def _suited(evidence: Any, criterion: Criterion) -> Evidence:
    """Return evidence as a distribution or as scenarios, whichever the criterion takes."""
    if isinstance(evidence, Mapping | list | tuple):
        evidence = Scenarios(evidence)
    if not isinstance(evidence, Evidence):
        raise InputError(
            f"decide needs the result of fit, Draws, Logs or Bounds, not {type(evidence).__name__}. "
            "Wrap draws from another sampler in bayesdecide.Draws."
        )
    if "scenarios" in criterion.suits and (scenarios := evidence.scenarios()):
        return scenarios
    if evidence.is_distribution:
        criterion.require(
            "draws",
            "one posterior, whose worst draw is only a matter of chance"
            if "scenarios" in criterion.suits
            else "draws",
        )
    else:
        criterion.require("scenarios", "several priors with no weights between them")
    return evidence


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
    trial = logs.sample.trial
    frame = None if units is None else as_frame(units, "units").copy(deep=False)
    loss = owned(loss, trial.table, trial)
    constraints = constraints_for(constraints, trial.table if frame is None else frame, trial)
    applied = applied_to(logs.sample, loss, logs.actions)
    recipe = Recipe(
        logs,
        loss,
        frame,
        applied.baseline(baseline),
        rule,
        constraints,
        checked_estimator(estimator or logs.estimator, LEARNERS),
        *rest,
    )
    return replace(recipe, diagnostics=applied.baseline_diagnostics(baseline))


def require_no_network(evidence: Any) -> None:
    """Refuse a network's response on its own, which would ignore spillovers."""
    if isinstance(evidence, Posterior) and any(f.name == EXPOSURE for f in evidence.trial.features):
        raise InputError(
            "This fit had a network. Decide from networks.NetworkPosterior(fit, network), which "
            "counts spillovers."
        )


def fitted_weights(evidence: Evidence, frame: pd.DataFrame) -> str | None:
    """Return the name of the fit's sampling weights, if these units have that column."""
    name = evidence.trial and evidence.trial.roles.weights
    return name if name and name in frame.columns else None


def _including(evidence: Evidence, dose: Any) -> Evidence:
    """Put a baseline dose on the grid."""
    grid = np.array(evidence.actions)
    tried = grid if evidence.trial is None else evidence.trial.dose  # the grid's ends are rounded
    if not isinstance(dose, Real) or not tried.min() <= float(dose) <= tried.max():
        raise InputError(
            f"The baseline must be a dose from {tried.min():g} to {tried.max():g}, not {dose!r}."
        )
    apart = np.abs(grid - float(dose)) > 1e-6 * np.ptp(grid)
    return evidence.at_doses(sorted([*grid[apart], float(dose)]))
