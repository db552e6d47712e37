"""What each budget would gain, if it were spent in the best way."""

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
from bayesdecide.errors import InputError
from bayesdecide.messages.diagnostics import Diagnostic
from bayesdecide.messages.display import Shown
from bayesdecide.messages.text import number
from bayesdecide.runtime.parallel import in_parallel
from bayesdecide.solvers.path import Path, path_of
from bayesdecide.solvers.solve import read_losses

_POINTS = 101


@dataclass(frozen=True, eq=False, repr=False)
class GainCurve(Shown):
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
        shown = self._table.iloc[np.unique(np.linspace(0, len(self._table) - 1, 6).astype(int)), :9]
        return (
            "Gain against "
            f"budget\n{self.headline}\n\n{shown.rename(index=number).to_string(float_format=number)}"
        )


def gain_curve(source: Any, cost: Any = None, *, baseline: Any = None) -> GainCurve:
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
    """
    if isinstance(source, Decision) and not isinstance(source, BayesDecision):
        raise InputError(
            "gain_curve needs each unit's own risks, so it takes a decision from a posterior or a "
            "table of losses. For logs, use targeting_curve."
        )
    problem = source.problem if isinstance(source, BayesDecision) else None
    if problem is None:
        actions, risk, units = read_losses(source, None)
        first = baseline_among(actions, baseline)
        allowed, weight = np.ones(risk.shape, bool), np.ones(len(units))
    else:
        actions, risk, units = problem.evidence.actions, source.summary.risk, problem.loss.units
        first = problem.baseline
        allowed = problem.allowed
        weight = problem.weight
        spec = problem.spec
        given: tuple[Any, ...] = (
            cost,
            *(each.cost for each in spec.constraints if isinstance(each, Budget)),
            spec.loss.cost,
        )
        cost = next(
            (each for each in given if callable(each) or (each is not None and len(each))), None
        )
    cost = (
        {a: 1.0 for a in actions if a != actions[first]}
        if cost is None
        else Budget(total=0, cost=cost).cost
    )
    costs = table_of("cost", cost, actions, units)
    path = path_of(risk, costs, allowed, first)
    each = np.arange(len(units))
    weight = weight / len(units)
    spend = np.cumsum(np.append(costs[path.start, each] @ weight, path.spend * weight[path.unit]))
    gain = np.cumsum(
        np.append((risk[first] - risk[path.start, each]) @ weight, path.gain * weight[path.unit])
    )
    points = np.arange(len(spend))
    if len(spend) > _POINTS:
        points = np.unique(
            np.searchsorted(spend, np.linspace(spend[0], spend[-1], _POINTS)).clip(max=points[-1])
        )
    moves = _moves(path, points, weight, len(actions))
    table = pd.DataFrame({"gain": gain[points]}, pd.Index(spend[points], name="spend"))
    if problem is not None and problem.evidence.knows_parameters:
        table["gain_low"], table["gain_high"] = np.quantile(
            _gain_draws(problem, moves), INTERVAL, axis=1
        )
    table["price"] = np.append(path.gain / path.spend, 0)[points]
    shares = np.array([part.sum(axis=1) for part in moves]).cumsum(axis=1).clip(0, 1).round(12)
    return GainCurve(
        spend, gain, table.assign(**{f"share {a}": s for a, s in zip(actions, shares, strict=True)})
    )


def _moves(
    path: Path, points: np.ndarray, weight: np.ndarray, actions: int
) -> Sequence[sparse.csc_array]:
    """Return, for each action, the (point, unit) weight that takes it up since the point before."""
    at, units = np.searchsorted(points, np.arange(1, len(path.unit) + 1)), np.arange(len(weight))
    point, unit = np.concatenate([0 * units, at, at]), np.concatenate([units, path.unit, path.unit])
    action = np.concatenate([path.start, path.after, path.before])
    amount = weight[unit] * np.repeat([1, 1, -1], [len(units), len(at), len(at)])
    shape = len(points), len(units)
    return [
        sparse.csc_array((amount[own], (point[own], unit[own])), shape)
        for own in (action == a for a in range(actions))
    ]


def _gain_draws(problem: BayesProblem, moves: Sequence[sparse.csc_array]) -> np.ndarray:
    """Return the (point, draw) gains of the path's own choices."""

    def added(tile: slice) -> np.ndarray:
        losses = problem.losses(tile)
        gains = losses[problem.baseline] - losses
        return np.sum(
            [own[:, tile] @ gain.T for own, gain in zip(moves, gains, strict=True)], axis=0
        )

    return np.cumsum(sum(in_parallel(added, problem.evidence.tiles(len(problem.encoded)))), axis=0)
