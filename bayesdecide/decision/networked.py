"""Deciding on a network, from a posterior or from an experiment's scores."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesdecide.constraints.base import Constraint, Population, constraints_for
from bayesdecide.constraints.standard import with_costs
from bayesdecide.data.actions import baseline_among
from bayesdecide.data.ownership import owned
from bayesdecide.data.tables import as_frame, sampling_weights
from bayesdecide.data.training_rows import TrainingRows
from bayesdecide.decision.bayes.caution import caution_diagnostic
from bayesdecide.decision.ruled import Ruled
from bayesdecide.errors import InputError
from bayesdecide.identification.support import supported_actions
from bayesdecide.losses.base import AppliedLoss, Loss
from bayesdecide.messages.diagnostics import Diagnostic
from bayesdecide.messages.text import count, number
from bayesdecide.networks.coupled import Coupled
from bayesdecide.networks.graph import Graph
from bayesdecide.networks.guarantee import Guarantee
from bayesdecide.networks.logs import NetworkLogs
from bayesdecide.networks.network import DEGREE, EXPOSURE
from bayesdecide.networks.posterior import NetworkPosterior, Prospects
from bayesdecide.networks.scores import score_table
from bayesdecide.networks.search import solve_change, solve_coupled
from bayesdecide.policies.base import Policy
from bayesdecide.policies.limit_use import limit_lines, readings
from bayesdecide.rules.classes import Tree, Unrestricted
from bayesdecide.solvers.driver import SolverOptions
from bayesdecide.solvers.search_problem import SearchProblem, settled_rule
from bayesdecide.solvers.solve import policy_of


@dataclass(frozen=True, eq=False)
class NetworkRequest:
    """The arguments of `decide`."""

    evidence: NetworkPosterior | NetworkLogs
    loss: Loss
    units: Any
    rule: Any
    constraints: tuple[Constraint, ...]
    baseline: Any
    weights: Any
    extrapolate: bool
    plug_in: Any
    solver_options: SolverOptions


@dataclass(frozen=True, eq=False, repr=False)
class NetworkDecision(Ruled):
    """The result of `decide` on a network. Amounts are means per unit, and count spillovers.

    Attributes
    ----------
    policy : Policy
    diagnostics : tuple of Diagnostic
    cost_of_caution : float
        How much more `gain` is expected if unsupported actions may be chosen too.
    """

    policy: Policy
    diagnostics: tuple[Diagnostic, ...]
    cost_of_caution: float
    _request: NetworkRequest
    _task: SearchProblem
    _problem: Coupled
    _treated: np.ndarray
    _prospects: Prospects | None

    @property
    def graph(self) -> Graph:
        """The network over the units."""
        return self._problem.graph

    @property
    def gain(self) -> float:
        """The gain over the baseline for everyone. For logs it is in-sample, and so flatters the rule."""
        return self._risk(self._everyone(self._task.population.baseline)) - self._risk(
            self._treated
        )

    @cached_property
    def interval(self) -> tuple[float, float]:
        """The gain's 95% posterior interval."""
        if self._prospects is None:
            raise InputError(
                "A rule's score on the logs that chose it has no interval. Use evaluate(decision)."
            )
        population = self._task.population
        base, own = (
            self._prospects.totals(t, population.weight)
            for t in (self._everyone(population.baseline), self._treated)
        )
        low, high = np.quantile(base - own, [0.025, 0.975]) + self.gain - np.mean(base - own)
        return float(low), float(high)

    @property
    def regret(self) -> pd.DataFrame:
        """Each rule's ``risk``, its ``excess`` over this one's, and whether it is ``feasible``."""
        return self._regret.copy()

    @property
    def headline(self) -> str:
        """The finding in a sentence or two."""
        text = (
            f"Counting spillovers, the gain over {self.baseline!r} is {number(self.gain)} per unit"
        )
        if self._prospects is None:
            return f"{text} on the rows that chose the rule, which flatters it."
        low, high = map(number, self.interval)
        excess = self._risk(self._ignoring) - self._risk(self._treated)
        return f"{text} (95% interval {low} to {high}). Ignoring them would lose {number(max(excess, 0))}."

    def guarantee(self, rules: int, spread: float, failure: float = 0.05) -> Guarantee:
        """Return the finite-class bound, for a class of so many rules and scores with this range."""
        logs = self._request.evidence
        if not isinstance(logs, NetworkLogs):
            raise InputError("The finite-class bound is for a rule chosen from NetworkLogs.")
        return Guarantee(
            rules,
            spread,
            logs.colours,
            logs.weight.sum() ** 2 / (logs.weight @ logs.weight),
            self.policy.gap,
            failure,
        )

    def to_frame(self) -> pd.DataFrame:
        """Return a row per unit: its ``action``, ``degree`` and ``exposure``.

        From a posterior there is also ``gain``: what treating it adds to everyone's total, given the others.
        """
        graph = self.graph
        table = self.actions.to_frame().assign(
            degree=graph.degree, exposure=graph.exposure[graph.cells(self._treated)]
        )
        return (
            table
            if self._prospects is None
            else table.assign(gain=-self._problem.marginals(self._treated))
        )

    def __repr__(self) -> str:
        lines = [
            f"Decision for {count(len(self._treated), 'unit')} on a network",
            str(self.policy),
            self.headline,
            self.policy.standing,
            *limit_lines(self.limits.drop(columns="price")),
            "",
            self._regret.rename_axis(None).to_string(float_format=number),
        ]
        return "\n".join([*lines, *(f"! {note}" for note in self.diagnostics)])

    @cached_property
    def _ignoring(self) -> np.ndarray:
        """The best assignment by own effects alone, at the exposures that the data had."""
        assert self._prospects is not None
        untreated, treated = self._problem.cost[:, self._prospects.typical]
        return solve_change(
            self._task, treated - untreated, SolverOptions(self._request.solver_options.time_limit)
        ).chosen

    @cached_property
    def _regret(self) -> pd.DataFrame:
        population, request = self._task.population, self._request
        rules = {"rule" if self._prospects is None else "bayes": self._treated}
        if self._prospects is not None:
            taken = Coupled(
                self.graph,
                self._prospects.plug_in_risk(request.plug_in) * population.weight[self.graph.owner],
            )
            rules["plug_in"] = solve_coupled(
                self._task, taken, SolverOptions(request.solver_options.time_limit)
            ).chosen
            rules["ignoring_spillovers"] = self._ignoring
        rules |= {
            f"always {a}" if a in rules else a: self._everyone(i)
            for i, a in enumerate(population.actions)
        }
        risks = np.array([self._risk(own) for own in rules.values()])
        kept = [keeps(self._task.constraints, own, population) for own in rules.values()]
        return pd.DataFrame(
            {"risk": risks, "excess": risks - risks[0], "feasible": kept},
            pd.Index(list(rules), name="rule", dtype=object),
        )

    def _everyone(self, action: int) -> np.ndarray:
        return np.full(len(self._treated), action)

    def _risk(self, treated: np.ndarray) -> float:
        return self._problem.value(treated) / len(treated)


def keeps(constraints: tuple[Constraint, ...], treated: np.ndarray, population: Population) -> bool:
    """Tell whether an assignment is within the limits."""
    return bool(readings(constraints, np.array([1.0 - treated, treated]), population)["kept"].all())


def _checked_against_units(request: NetworkRequest) -> NetworkRequest:
    evidence = request.evidence
    trial = evidence.trial if isinstance(evidence, NetworkLogs) else evidence.response.trial
    units = trial.table if request.units is None else as_frame(request.units, "units")
    return replace(
        request,
        loss=owned(request.loss, units, trial),
        constraints=constraints_for(request.constraints, units, trial),
    )


def decide_on_network(request: NetworkRequest) -> NetworkDecision:
    """Find the rule with the least loss for everyone together."""
    request = _checked_against_units(request)
    evidence, rule, prospects, supported = request.evidence, request.rule, None, None
    notes = list(evidence.diagnostics)
    if isinstance(evidence, NetworkLogs):
        if isinstance(rule, Unrestricted) or any(
            own is not None for own in (request.units, request.weights, request.plug_in)
        ):
            raise InputError(
                "Logs on a network need a rule class, such as rules.Tree(depth=2), and bring "
                "their own units and "
                "weights. To decide unit by unit, or for another network, use fit with network=."
            )
        trial = evidence.trial
        units = evidence.units
        graph = evidence.graph
        weight = evidence.weight
        rule = rule or Tree()
        risk = score_table(evidence, AppliedLoss(request.loss, evidence.actions, units))
    else:
        prospects = Prospects(evidence, request.loss, request.units, request.extrapolate)
        trial = evidence.response.trial
        units = prospects.units
        graph = prospects.graph
        risk = prospects.risk()
        gaps = prospects.gaps()
        fitted = trial.roles.weights if trial.roles.weights in units.columns else None
        weight = sampling_weights(fitted if request.weights is None else request.weights, units)
        supported = (
            None
            if request.extrapolate
            else supported_actions([g for g in gaps if g.actions is not None], len(units), 2)
        )
        notes += [
            Diagnostic(
                "unsupported", f"For {count(int(gap.units.sum()), 'unit')}, {gap.description}."
            )
            for gap in gaps
        ]
    baseline = baseline_among(evidence.actions, request.baseline)
    if prospects is not None:
        units = units.assign(**{DEGREE: graph.degree})
    # A rule cannot ask about the exposure, which it is about to change.
    names = [f.name for f in trial.described if f.name not in (EXPOSURE, DEGREE)]
    population = evidence.population if isinstance(evidence, NetworkLogs) else weight
    population = Population(units, evidence.actions, population, baseline)
    search_problem = SearchProblem.of(
        settled_rule(rule, names),
        with_costs(request.constraints, request.loss.cost),
        population,
        supported,
    )
    problem = Coupled(graph, risk * weight[graph.owner])
    solution = solve_coupled(search_problem, problem, request.solver_options)
    cost_of_caution = 0.0
    if supported is not None and not supported.all():
        unguarded = replace(search_problem, supported=np.ones(supported.shape, bool))
        bolder = solve_coupled(unguarded, problem, SolverOptions(request.solver_options.time_limit))
        saving = problem.value(solution.chosen) - problem.value(bolder.chosen)
        cost_of_caution = max(0.0, saving / len(units))
        notes.append(caution_diagnostic(cost_of_caution))
    if prospects is not None and (
        beyond := int(prospects.beyond[graph.cells(solution.chosen)].sum())
    ):
        treatment = (
            "extrapolated" if request.extrapolate else "taken to be the nearest that was seen"
        )
        notes.append(
            Diagnostic(
                "exposure_range",
                f"The exposure of {count(beyond, 'unit')} is outside the fitted range, and is {treatment}.",
            )
        )
    policy = replace(
        policy_of(search_problem, solution, None),
        _learned_from=TrainingRows.of(trial),
        _risk=problem.value(solution.chosen) / len(units),
    )
    return NetworkDecision(
        policy=policy,
        diagnostics=tuple(notes),
        cost_of_caution=cost_of_caution,
        _request=request,
        _task=search_problem,
        _problem=problem,
        _treated=solution.chosen,
        _prospects=prospects,
    )
