"""A decision on a network, whose gains count spillovers."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from bayesdecide.decision.bayes.summary import INTERVAL
from bayesdecide.decision.bayes.weighted_risk import as_probabilities
from bayesdecide.decision.results.base import Decision
from bayesdecide.errors import InputError
from bayesdecide.messages.diagnostics import Diagnostic
from bayesdecide.messages.text import count, number
from bayesdecide.networks.coupled import CoupledLoss
from bayesdecide.networks.graph import Graph
from bayesdecide.networks.guarantee import Guarantee
from bayesdecide.networks.logs import NetworkLogs
from bayesdecide.networks.posterior import PosteriorLosses
from bayesdecide.networks.search import solve_change, solve_coupled
from bayesdecide.policies.limit_use import limit_lines, readings
from bayesdecide.solvers.driver import SolverOptions
from bayesdecide.solvers.search_problem import SearchProblem


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class NetworkDecision(Decision):
    """The `Decision` on a network. Nonlinear spillovers leave its limits no price.

    Attributes
    ----------
    treated : numpy.ndarray
        One for each unit that gets the action that spills over, and zero for the others.
    """

    treated: np.ndarray
    _diagnostics: tuple[Diagnostic, ...]
    _search_problem: SearchProblem
    _total_loss: CoupledLoss
    _posterior_losses: PosteriorLosses | None  # None for logs

    @property
    def units(self) -> pd.DataFrame:
        return self._search_problem.population.units

    @property
    def graph(self) -> Graph:
        """The network over the units."""
        return self._total_loss.graph

    @property
    def probabilities(self) -> pd.DataFrame:
        return self._by_action(as_probabilities(self.treated, actions=2))

    @property
    def gain(self) -> float:
        """The gain over the baseline for everyone. For logs it is in-sample, and so flatters the rule."""
        return self._risk(self._status_quo) - self._risk(self.treated)

    @cached_property
    def interval(self) -> tuple[float, float] | None:
        if self._posterior_losses is None:
            return None
        weight = self._search_problem.population.weight
        baseline_draws = self._posterior_losses.totals(self._status_quo, weight)
        gain_draws = baseline_draws - self._posterior_losses.totals(self.treated, weight)
        low, high = np.quantile(gain_draws, INTERVAL) + self.gain - np.mean(gain_draws)
        return float(low), float(high)

    @property
    def regret(self) -> pd.DataFrame:
        """Each rule's ``risk``, its ``excess`` over this one's, and whether it is ``feasible``."""
        return self._regret.copy()

    @property
    def diagnostics(self) -> tuple[Diagnostic, ...]:
        return self._diagnostics

    @property
    def headline(self) -> str:
        gain = (
            f"Counting spillovers, the gain over {self.baseline!r} is {number(self.gain)} per unit"
        )
        if self.interval is None:
            return f"{gain} on the rows that chose the rule, which flatters it."
        low, high = map(number, self.interval)
        excess = max(self._risk(self._ignoring_spillovers) - self._risk(self.treated), 0)
        return f"{gain} (95% interval {low} to {high}). Ignoring them would lose {number(excess)}."

    def guarantee(self, rules: int, spread: float, failure: float = 0.05) -> Guarantee:
        """Return the finite-class bound, for a class of so many rules and scores with this range."""
        logs = self.evidence
        if not isinstance(logs, NetworkLogs):
            raise InputError("The finite-class bound is for a rule chosen from NetworkLogs.")
        effective_units = logs.weight.sum() ** 2 / (logs.weight @ logs.weight)
        return Guarantee(rules, spread, logs.colours, effective_units, self.policy.gap, failure)

    def value_of(self, other: Decision) -> float:
        return self._risk(self._choice_of(other).argmax(axis=0))

    def to_frame(self) -> pd.DataFrame:
        """Return a row per unit: its ``action``, ``degree`` and ``exposure``.

        From a posterior there is also ``gain``: what treating it adds to everyone's total, given the others.
        """
        exposure = self.graph.exposure[self.graph.cells(self.treated)]
        table = self.actions.to_frame().assign(degree=self.graph.degree, exposure=exposure)
        if self._posterior_losses is not None:
            table["gain"] = -self._total_loss.marginals(self.treated)
        return table

    def __repr__(self) -> str:
        lines = [
            f"Decision for {count(len(self.treated), 'unit')} on a network",
            str(self.policy),
            self.headline,
            self.policy.status_in_words,
            *limit_lines(self.limits.drop(columns="price")),
            "",
            self._regret.rename_axis(None).to_string(float_format=number),
        ]
        return self._with_diagnostics(lines)

    @property
    def _status_quo(self) -> np.ndarray:
        return np.full(len(self.treated), self._search_problem.population.baseline)

    @cached_property
    def _ignoring_spillovers(self) -> np.ndarray:
        """The best assignment by direct effects alone, at the exposures that the data had."""
        assert self._posterior_losses is not None
        if_untreated, if_treated = self._total_loss.cost[:, self._posterior_losses.typical]
        options = SolverOptions(self.spec.time_limit)
        return solve_change(self._search_problem, if_treated - if_untreated, options).chosen

    @cached_property
    def _regret(self) -> pd.DataFrame:
        population = self._search_problem.population
        if self._posterior_losses is None:
            assignments = {"rule": self.treated}
        else:
            assignments = {
                "bayes": self.treated,
                "plug_in": self._plug_in_assignment(self._posterior_losses),
                "ignoring_spillovers": self._ignoring_spillovers,
            }
        for position, action in enumerate(population.actions):
            name = f"always {action}" if action in assignments else action
            assignments[name] = np.full(len(self.treated), position)
        risks = np.array([self._risk(treated) for treated in assignments.values()])
        feasible = [self._keeps_limits(treated) for treated in assignments.values()]
        return pd.DataFrame(
            {"risk": risks, "excess": risks - risks[0], "feasible": feasible},
            index=pd.Index(list(assignments), name="rule", dtype=object),
        )

    def _plug_in_assignment(self, posterior_losses: PosteriorLosses) -> np.ndarray:
        weight = self._search_problem.population.weight[self.graph.owner]
        believed_loss = CoupledLoss(
            self.graph, posterior_losses.plug_in_risk(self.spec.plug_in) * weight
        )
        options = SolverOptions(self.spec.time_limit)
        return solve_coupled(self._search_problem, believed_loss, options).chosen

    def _keeps_limits(self, treated: np.ndarray) -> bool:
        problem = self._search_problem
        use = readings(
            problem.constraints, as_probabilities(treated, actions=2), problem.population
        )
        return bool(use["kept"].all())

    def _risk(self, treated: np.ndarray) -> float:
        return self._total_loss.value(treated) / len(treated)
