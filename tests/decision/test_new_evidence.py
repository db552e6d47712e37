"""A worked example of a new kind of evidence, in one file: forecasts that are taken as certain."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest

import bayesdecide as bd
from bayesdecide.constraints.base import Population
from bayesdecide.constraints.standard import with_costs
from bayesdecide.decision.problems.base import Problem, formulate, require_no_estimator
from bayesdecide.distributions import Certain
from bayesdecide.evidence.base import ALL
from bayesdecide.losses.base import AppliedLoss
from bayesdecide.solvers.driver import solve_problem
from bayesdecide.solvers.search_problem import SearchProblem, checked_rule
from bayesdecide.solvers.to_policy import policy_of


@dataclass(frozen=True, eq=False)
class Forecasts:
    outcomes: pd.DataFrame  # a column for each action
    units: pd.DataFrame


@formulate.register(Forecasts)
def _formulate(forecasts, spec):
    require_no_estimator(spec)
    loss = AppliedLoss(spec.loss, tuple(forecasts.outcomes), forecasts.units)
    spec = replace(
        spec,
        units=forecasts.units,
        rule=checked_rule(spec.rule, list(forecasts.units)),
        baseline=loss.baseline(spec.baseline),
    )
    one_draw = [Certain(values[None]) for values in forecasts.outcomes.to_numpy().T]
    return ForecastProblem(spec, loss.table(one_draw, ALL)[:, 0])


class ForecastProblem(Problem):
    def __init__(self, spec, losses):
        self.spec = spec
        self.losses = losses
        actions = tuple(spec.evidence.outcomes)
        weight = np.ones(len(spec.units))
        population = Population(spec.units, actions, weight, actions.index(spec.baseline))
        constraints = with_costs(spec.constraints, spec.loss.cost)
        self.search_problem = SearchProblem.of(spec.rule_class, constraints, population)

    def solve(self, options):
        return solve_problem(self.search_problem, self.losses, options)

    def summarise(self, solution, options):
        policy = policy_of(self.search_problem, solution, self.losses)
        losses = pd.DataFrame(self.losses.T, self.spec.units.index, list(policy.labels))
        return ForecastDecision(spec=self.spec, policy=policy, losses=losses)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ForecastDecision(bd.Decision):
    losses: pd.DataFrame
    diagnostics = ()
    headline = "The forecasts are taken as certain."

    @property
    def units(self):
        return self.spec.units

    @property
    def regret(self):
        return pd.DataFrame({"risk": {"rule": self.value_of(self), **self.losses.mean()}})

    def to_frame(self):
        return self.actions.to_frame()

    def value_of(self, other):
        return float((other.probabilities * self.losses).sum(axis=1).mean())


def test_new_evidence_gets_rules_and_limits_with_no_change_to_the_package():
    outcomes = pd.DataFrame({"no": 0.0, "yes": [0.5, 2.0, 3.0, 4.0]})
    decision = bd.decide(
        Forecasts(outcomes, pd.DataFrame({"x": [1, 2, 3, 4]})),
        bd.losses.NetBenefit(1, cost={"yes": 1}),
        rule=bd.rules.Threshold(),
        constraints=bd.constraints.Capacity("yes", count=2),
    )
    assert decision.actions.tolist() == ["no", "no", "yes", "yes"]
    assert decision.regret.loc["rule", "risk"] == pytest.approx(-(2 + 3) / 4)


def test_evidence_of_no_known_kind_is_refused():
    with pytest.raises(bd.InputError, match="not set"):
        bd.decide(set(), bd.losses.NetBenefit(1))
