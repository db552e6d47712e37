"""Deciding when the outcomes are known only to lie within bounds."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from bayesdecide.criteria.bounds import IntervalRegret, unit_lotteries, unit_regrets
from bayesdecide.criteria.standard import Criterion, MinimaxRegret
from bayesdecide.decision.ruled import Ruled
from bayesdecide.distributions import Certain
from bayesdecide.errors import InputError
from bayesdecide.evidence.base import ALL
from bayesdecide.losses.base import AppliedLoss
from bayesdecide.messages.diagnostics import Diagnostic
from bayesdecide.messages.text import count, number
from bayesdecide.policies.base import Policy
from bayesdecide.policies.limit_use import limit_lines
from bayesdecide.rules.classes import Unrestricted
from bayesdecide.solvers.driver import Solution, SolverOptions, solve_problem
from bayesdecide.solvers.search_problem import SearchProblem
from bayesdecide.solvers.solve import policy_of

_MOST_CONSTANTS = 12


@dataclass(frozen=True, eq=False, repr=False)
class BoundsDecision(Ruled):
    """The result of `decide` for bounds. Amounts are means per unit, in the loss's units.

    Attributes
    ----------
    policy : Policy
    criterion : Criterion
    """

    policy: Policy
    criterion: Criterion
    diagnostics: tuple[Diagnostic, ...]
    _task: SearchProblem
    _ends: np.ndarray  # (end, action, unit) losses
    _choice: np.ndarray
    _regret_of: Callable[[np.ndarray], float]

    @property
    def probabilities(self) -> pd.DataFrame:
        """Each unit's chance of each action."""
        return pd.DataFrame(
            self._choice.T,
            self.actions.index,
            pd.Index(self.policy.labels, name="action"),
            copy=True,
        )

    @property
    def interval(self) -> tuple[float, float]:
        """The least and the greatest gain over the baseline for everyone."""
        low, high = self._gains(self._choice) @ self._task.population.weight / len(self.actions)
        return float(low), float(high)

    @property
    def regret(self) -> pd.DataFrame:
        """The worst ``risk`` and ``regret``, and the range of the gain, for the rule and for each action."""
        return self._table.copy()

    @property
    def headline(self) -> str:
        """The finding in a sentence or two."""
        own = self._table["regret" if isinstance(self.criterion, MinimaxRegret) else "risk"]
        (low, high) = self.interval
        return (
            f"The {self.criterion.measure} is {number(own.iloc[0])} per unit. "
            "Within the bounds, the gain over "
            f"{self.baseline!r} runs from {number(low)} to {number(high)}."
        )

    def value(self, choice: np.ndarray) -> float:
        """Return the value by this decision's criterion of any (action, unit) probabilities."""
        return (
            self._regret_of(choice)
            if isinstance(self.criterion, MinimaxRegret)
            else self._worst_risk(choice)
        )

    def to_frame(self) -> pd.DataFrame:
        """Return a row per unit: its ``action``, and the range of its gain."""
        low, high = self._gains(self._choice)
        return self.actions.to_frame().assign(gain_low=low, gain_high=high)

    def __repr__(self) -> str:
        lines = [
            f"Decision for {count(len(self.actions), 'unit')} within bounds",
            str(self.policy),
            self.headline,
        ]
        lines += [
            self.policy.standing,
            *limit_lines(self.limits),
            "",
            self._table.rename_axis(None).to_string(float_format=number),
        ]
        return "\n".join([*lines, *(f"! {note}" for note in self.diagnostics)])

    @cached_property
    def _table(self) -> pd.DataFrame:
        labels, weight = self.policy.labels, self._task.population.weight
        always = np.broadcast_to(np.eye(len(labels))[..., None], (len(labels), *self._choice.shape))
        choices = {"rule": self._choice} | {
            f"always {a}" if a == "rule" else a: c
            for a, c in zip(labels[:_MOST_CONSTANTS], always, strict=False)
        }
        rows = [
            (self._worst_risk(c), self._regret_of(c), *self._gains(c) @ weight / len(weight))
            for c in choices.values()
        ]
        return pd.DataFrame(
            rows,
            pd.Index(list(choices), name="rule", dtype=object),
            ["risk", "regret", "gain_low", "gain_high"],
        )

    def _worst_risk(self, choice: np.ndarray) -> float:
        return float(np.mean((choice * self._ends[1]).sum(axis=0) * self._task.population.weight))

    def _gains(self, choice: np.ndarray) -> np.ndarray:
        change = (np.arange(len(choice)) == self._task.population.baseline)[:, None] - choice
        return np.sort(change * self._ends, axis=0).sum(axis=1)


def decide_within(
    ends: np.ndarray,
    loss: AppliedLoss,
    search_problem: SearchProblem,
    criterion: Criterion,
    solver_options: SolverOptions,
    notes: tuple[Diagnostic, ...],
) -> BoundsDecision:
    """Decide from (end, action, unit) bounds on the expected outcomes."""
    if not loss.loss.linear:
        raise InputError(
            "Bounds on the expected outcome serve only a linear loss such as NetBenefit. For "
            "another, bound the loss itself."
        )
    losses = np.sort(
        loss.table([Certain(own) for own in ends.swapaxes(0, 1)], ALL).swapaxes(0, 1), axis=0
    )
    (low, high), weight, search_problem = (
        losses,
        search_problem.population.weight,
        replace(search_problem, contested=True),
    )
    alone = isinstance(search_problem.rule, Unrestricted) and len(search_problem.bounds) == 0

    def rival(weighted: np.ndarray) -> tuple[np.ndarray, float]:
        found = solve_problem(
            search_problem,
            np.divide(weighted, weight, out=np.zeros(low.shape), where=weight > 0),
            SolverOptions(solver_options.time_limit),
        )
        return found.probabilities(len(low)), found.gap

    adversary = IntervalRegret(low * weight, high * weight, rival)
    # An action that a unit may not get is neither chosen nor regretted.
    barred = [
        np.where(search_problem.eligible, own, high.max() + np.ptp(losses) + 1) for own in losses
    ]
    if not isinstance(criterion, MinimaxRegret):
        solution = solve_problem(search_problem, high, solver_options, criterion.randomize)
    elif not alone:
        solution = solve_problem(search_problem, adversary, solver_options, criterion.randomize)
    elif criterion.randomize:
        chances = unit_lotteries(*barred)
        solution = Solution(
            [(1.0, None, chances.argmax(axis=0))], "optimal", 0.0, np.empty(0), None, chances
        )
    else:
        solution = solve_problem(search_problem, unit_regrets(*barred), solver_options)
    choice = solution.probabilities(len(low))
    policy = policy_of(search_problem, solution, high)
    return BoundsDecision(
        policy,
        criterion,
        notes,
        search_problem,
        losses,
        choice,
        lambda own: adversary.value(own) / len(weight),
    )
