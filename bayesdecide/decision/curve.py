"""What each budget would gain, if it were spent in the best way.

This is the Qini curve for several actions, of Sverdrup, Wu, Athey and Wager (2025).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayesdecide.constraints.standard import Budget
from bayesdecide.data.actions import baseline_among
from bayesdecide.data.amounts import table_of
from bayesdecide.decision.bayes.problem import BayesProblem
from bayesdecide.decision.bayes.summary import INTERVAL
from bayesdecide.decision.results.base import Decision
from bayesdecide.decision.results.bayes import BayesDecision
from bayesdecide.decision.results.in_partitions import refuse_partitioned
from bayesdecide.errors import InputError
from bayesdecide.messages.diagnostics import Diagnostic
from bayesdecide.messages.display import NotebookDisplay
from bayesdecide.messages.text import number
from bayesdecide.runtime.parallel import in_parallel
from bayesdecide.solvers.path import Path, path_of
from bayesdecide.solvers.solve import read_losses

_POINTS = 101  # budgets in the table, each of which costs a row of draws
_ROWS_PRINTED = 6
_COLUMNS_PRINTED = 9


@dataclass(frozen=True, eq=False, repr=False)
class GainCurve(NotebookDisplay):
    """The result of `gain_curve`. Spending and gains are per unit, and gains are over the baseline."""

    _spend: np.ndarray
    _gain: np.ndarray
    _table: pd.DataFrame
    diagnostics: tuple[Diagnostic, ...] = ()

    def to_frame(self) -> pd.DataFrame:
        """Return a row for each of about a hundred budgets.

        The columns are the ``gain``, its 95% interval ``gain_low`` to ``gain_high`` if there are draws,
        the ``price`` that one more unit of money would gain, and each action's ``share``.
        """
        return self._table.copy()

    def at(self, per_unit: Any) -> Any:
        """Return the gain of one budget or of several. The last unit served may be served in part."""
        return np.interp(per_unit, self._spend, self._gain, left=np.nan)[()]

    @property
    def headline(self) -> str:
        """The finding in a sentence."""
        if len(self._spend) == 1:
            return "No spending is expected to gain anything."
        half = (self._spend[0] + self._spend[-1]) / 2
        return (
            f"Spending {number(half)} per unit would gain {number(self.at(half))}. The most is "
            f"{number(self._gain[-1])}, for {number(self._spend[-1])} per unit."
        )

    def __repr__(self) -> str:
        rows = np.unique(np.linspace(0, len(self._table) - 1, _ROWS_PRINTED).astype(int))
        excerpt = self._table.iloc[rows, :_COLUMNS_PRINTED]
        table = excerpt.rename(index=number).to_string(float_format=number)
        return f"Gain against budget\n{self.headline}\n\n{table}"


def gain_curve(
    source: Decision | pd.DataFrame, cost: Any = None, *, baseline: Any = None
) -> GainCurve:
    """Find the best gain for every budget at once, with any number of actions.

    Any unit may get any action that is open to it: a decision's rule class and other limits are left out.

    Parameters
    ----------
    source : Decision or DataFrame
        A decision, or a table of losses with a column per action.
    cost : amount, optional
        What the budget pays for, as in `constraints.Budget`. By default the decision's budget's cost,
        or else its loss's, or else one for every action but the baseline.
    baseline : label, optional
        For a table. By default the first action in sorted order.

    Returns
    -------
    GainCurve

    Examples
    --------
    >>> import pandas as pd
    >>> import bayesdecide as bd
    >>> losses = pd.DataFrame({"no": 0.0, "yes": [-4.0, -2.0, 1.0, 3.0]})
    >>> float(bd.gain_curve(losses).at(0.25))  # enough for the first of four units
    1.0
    """
    refuse_partitioned(source)
    if isinstance(source, Decision) and not isinstance(source, BayesDecision):
        raise InputError(
            "gain_curve needs each unit's own risks, so it takes a decision from a posterior or a "
            "table of losses. For logs, use targeting_curve."
        )
    problem = None
    if isinstance(source, BayesDecision):
        problem = source.problem
        actions = problem.evidence.actions
        risk = source.summary.risk
        units = source.units
        status_quo = problem.baseline
        allowed = problem.allowed
        weight = problem.weight / len(units)
        cost = _cost_for(source, cost)
    else:
        actions, risk, units = read_losses(source, None)
        status_quo = baseline_among(actions, baseline)
        allowed = np.ones(risk.shape, bool)
        weight = np.ones(len(units)) / len(units)
    if cost is None:
        cost = {action: 1.0 for action in actions if action != actions[status_quo]}
    costs = table_of("cost", Budget(total=0, cost=cost).cost, actions, units)

    # The path starts at each unit's cheapest action, and takes upgrades in order of value for money.
    path = path_of(risk, costs, allowed, status_quo)
    unit = np.arange(len(units))
    first_spend = costs[path.start, unit] @ weight
    first_gain = (risk[status_quo] - risk[path.start, unit]) @ weight
    spend = np.cumsum(np.append(first_spend, path.spend * weight[path.unit]))
    gain = np.cumsum(np.append(first_gain, path.gain * weight[path.unit]))

    points = _evenly_spaced_steps(spend)
    uptake = _uptake(path, points, weight, len(actions))
    table = pd.DataFrame({"gain": gain[points]}, pd.Index(spend[points], name="spend"))
    if problem is not None and problem.evidence.knows_parameters:
        draws = _gain_draws(problem, uptake)
        table["gain_low"], table["gain_high"] = np.quantile(draws, INTERVAL, axis=1)
    table["price"] = np.append(path.gain / path.spend, 0)[points]
    for action, taken_up in zip(actions, uptake, strict=True):
        table[f"share {action}"] = taken_up.sum(axis=1).cumsum().clip(0, 1).round(12)
    return GainCurve(_spend=spend, _gain=gain, _table=table)


def _cost_for(decision: Decision, stated: Any) -> Any:
    """Return the first cost that there is: the stated one, a budget's, or the loss's."""
    budgets = [limit for limit in decision.spec.constraints if isinstance(limit, Budget)]
    costs: list[Any] = [stated, *(budget.cost for budget in budgets), decision.loss.cost]
    return next(
        (cost for cost in costs if callable(cost) or (cost is not None and len(cost))), None
    )


def _evenly_spaced_steps(spend: np.ndarray) -> np.ndarray:
    if len(spend) <= _POINTS:
        return np.arange(len(spend))
    budgets = np.linspace(spend[0], spend[-1], _POINTS)
    return np.unique(np.searchsorted(spend, budgets).clip(max=len(spend) - 1))


def _uptake(
    path: Path, points: np.ndarray, weight: np.ndarray, n_actions: int
) -> list[sparse.csc_array]:
    """Return, for each action, the (point, unit) weight that takes it up since the point before."""
    n_units = len(weight)
    n_steps = len(path.unit)
    point_of_step = np.searchsorted(points, np.arange(1, n_steps + 1))
    # Every unit takes up its first action. Each step then takes up one action and gives up another.
    point = np.concatenate([np.zeros(n_units, int), point_of_step, point_of_step])
    unit = np.concatenate([np.arange(n_units), path.unit, path.unit])
    action = np.concatenate([path.start, path.after, path.before])
    amount = weight[unit] * np.repeat([1, 1, -1], [n_units, n_steps, n_steps])
    return [
        sparse.csc_array((amount[entries], (point[entries], unit[entries])), (len(points), n_units))
        for entries in (action == position for position in range(n_actions))
    ]


def _gain_draws(problem: BayesProblem, uptake: Sequence[sparse.csc_array]) -> np.ndarray:
    """Return the (point, draw) gains of the path's choices."""

    def increments(tile: slice) -> np.ndarray:
        losses = problem.losses(tile)
        gains = losses[problem.baseline] - losses
        by_action = [
            taken_up[:, tile] @ gain.T for taken_up, gain in zip(uptake, gains, strict=True)
        ]
        return np.sum(by_action, axis=0)

    tiles = problem.evidence.tiles(len(problem.encoded))
    return np.cumsum(sum(in_parallel(increments, tiles)), axis=0)
