"""The master problem of a worst case: the adversaries' best weights against the rules seen so far.

The linear program is written from the adversaries' side, so each rule is one of its rows and the best
mixture of rules is its dual solution. It maximises v, subject to v being at most each rule's loss under
the weights and prices. Its variables are, in order:

- v;
- the price of each linear limit;
- the objective's weights themselves, if they are any that sum to one and stay under caps;
- an amount of each best response that an adversary has given to a mixture.

Its first row makes the objective's weights sum to one. Losses and uses are scaled to range over one.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import highspy
import numpy as np

from bayesdecide.evidence.objectives import WorstCase
from bayesdecide.policies.forms import Form
from bayesdecide.solvers.column_generation import Master
from bayesdecide.solvers.highs import FEASIBILITY_TOLERANCE, new_linear_highs

OBJECTIVE = 0  # the objective's position among the adversaries; the others are limits on tails
# A change in loss, as a share of its range, that may be only the program's rounding.
NEGLIGIBLE = 1e-9
_MAX_PRICE = 1e5  # keeps the program bounded while no mixture keeps the limits
_MAX_RESPONSES = 8  # between two searches of the class: a response is cheaper than a search
# The share of the way back to the best duals so far, which calms their swings (Wentges 1997).
_SMOOTHING = 0.7


class Column(NamedTuple):
    """A rule as the master sees it.

    Attributes
    ----------
    exposures
        The rule's exposure to each adversary.
    fixed_cost
        The part of its cost that no adversary touches.
    excess : (limit,)
        By how much it exceeds each linear limit.
    """

    form: Form | None
    chosen: np.ndarray
    exposures: list[np.ndarray]
    fixed_cost: float
    excess: np.ndarray


class MinimaxDuals(NamedTuple):
    """Each adversary's weights, and the linear limits' prices. A tail limit's weights sum to its price."""

    weights: list[np.ndarray]
    prices: np.ndarray

    def toward(self, target: MinimaxDuals, share: float) -> MinimaxDuals:
        """Move a share of the way to other duals."""
        pairs = zip(self.weights, target.weights, strict=True)
        return MinimaxDuals(
            weights=[start + share * (end - start) for start, end in pairs],
            prices=self.prices + share * (target.prices - self.prices),
        )


@dataclass(frozen=True, eq=False)
class Adversaries:
    """The objective and then the limits on tails, whose worst cases must stay at or below zero.

    Attributes
    ----------
    sizes : (adversary,)
        The range of each one's losses.
    limit_scales : (limit,)
        The range of each linear limit's use.
    """

    members: Sequence[WorstCase]
    sizes: np.ndarray
    limit_scales: np.ndarray

    def evaluate(self, column: Column, slack: float = 0.0) -> tuple[float, list[np.ndarray]]:
        """Return a rule's worst case, or infinity if it breaks a limit, and each one's best response."""
        pairs = zip(self.members, column.exposures, strict=True)
        responses = [adversary.worst(exposure) for adversary, exposure in pairs]
        worst_cases = np.array(
            [
                weights @ exposure
                for weights, exposure in zip(responses, column.exposures, strict=True)
            ]
        )
        keeps_linear_limits = (column.excess <= slack * self.limit_scales).all()
        # The master ignores a response that gains a negligible amount, so this must allow for more.
        keeps_tail_limits = (worst_cases[1:] <= 10 * NEGLIGIBLE * self.sizes[1:]).all()
        if keeps_linear_limits and keeps_tail_limits:
            return worst_cases[OBJECTIVE] + column.fixed_cost, responses
        return np.inf, responses


class MinimaxMaster(Master[MinimaxDuals, Column]):
    """Generates the adversaries' responses as it goes. `mix` is the best mixture so far."""

    def __init__(self, adversaries: Adversaries, duals: MinimaxDuals) -> None:
        super().__init__(duals)
        self.mix: list[tuple[float, Column]] = []
        self._adversaries = adversaries
        self._size = adversaries.sizes[OBJECTIVE]
        self._caps = adversaries.members[OBJECTIVE].caps
        self._columns: list[Column] = []
        self._responses: list[tuple[int, np.ndarray]] = []  # an adversary, and its weights
        self._origin = 0.0  # taken off the objective's losses, to keep the program's numbers small
        self._last_solution: np.ndarray | None = None

        caps = np.empty(0) if self._caps is None else self._caps
        n_limits = len(adversaries.limit_scales)
        upper = np.concatenate([[np.inf], np.full(n_limits, _MAX_PRICE), caps])
        lower = np.append(-np.inf, np.zeros(len(upper) - 1))
        self._first_weight = 1 + n_limits
        self._first_response = len(upper)
        self._highs = new_linear_highs()
        self._highs.addVars(len(upper), lower, upper)
        self._highs.changeColCost(0, -1.0)
        capped_weights = np.arange(self._first_weight, self._first_response, dtype=np.int32)
        self._highs.addRow(1.0, 1.0, len(caps), capped_weights, np.ones(len(caps)))

    def update(self, column: Column) -> bool:
        progressed = self.add_column(column)
        for _ in range(_MAX_RESPONSES):
            mix, self.duals = self._solve()
            if not self._respond_to(mix):
                break
            progressed = True
        return progressed

    def smoothed_duals(self) -> MinimaxDuals:
        if np.isfinite(self.value):
            return self.duals.toward(self.best_duals, _SMOOTHING)
        return self.duals

    def offer(self, mix: list[tuple[float, Column]], value: float) -> None:
        """Keep a mixture if its worst case is the best so far."""
        if value < self.value:
            self.mix = mix
            self.value = value

    def add_column(self, column: Column) -> bool:
        """Add a rule, and tell whether it beats the others under the last duals."""
        if not np.isfinite(column.fixed_cost):
            return False
        if not self._columns:
            self._add_first_column(column)
            return True
        row = self._add_row(column)
        if self._last_solution is None:
            return True
        activity = row[: len(self._last_solution)] @ self._last_solution
        return bool(activity > column.fixed_cost / self._size + NEGLIGIBLE)

    def _add_first_column(self, column: Column) -> None:
        weights = self.best_duals.weights[OBJECTIVE]
        exposure = column.exposures[OBJECTIVE]
        self._origin = float(weights @ exposure)
        self._add_row(column)
        if self._caps is None:
            self._add_response(OBJECTIVE, weights, exposure)

    def _add_row(self, column: Column) -> np.ndarray:
        """Require that v is at most a rule's loss, and return that row's coefficients."""
        if self._caps is None:
            by_weight = np.empty(0)
        else:
            by_weight = (column.exposures[OBJECTIVE] - self._origin) / self._size
        by_price = column.excess / self._adversaries.limit_scales
        by_response = [self._scaled_loss(column, *response) for response in self._responses]
        row = -np.concatenate([[-1], by_price, by_weight, by_response])
        variables = np.arange(len(row), dtype=np.int32)
        self._highs.addRow(-np.inf, column.fixed_cost / self._size, len(row), variables, row)
        self._columns.append(column)
        return row

    def _respond_to(self, mix: list[tuple[float, Column]]) -> bool:
        """Evaluate a mixture, and add the first best response to it that the program lacks, if any."""
        mean = _mean_column(mix)
        value, responses = self._adversaries.evaluate(mean, slack=FEASIBILITY_TOLERANCE)
        self.offer(mix, value)
        for adversary, weights in enumerate(responses):
            if self._add_response(adversary, weights, mean.exposures[adversary]):
                return True
        return False

    def _add_response(self, adversary: int, weights: np.ndarray, exposure: np.ndarray) -> bool:
        """Add a response, unless those already there do as well against this exposure."""
        is_objective = adversary == OBJECTIVE
        if is_objective and self._caps is not None:
            return False  # all its weights are variables already
        known_losses = [known @ exposure for owner, known in self._responses if owner == adversary]
        if not is_objective:
            known_losses.append(0.0)  # a limit can always have a price of zero
        to_beat = max(known_losses, default=-np.inf)
        if weights @ exposure <= to_beat + NEGLIGIBLE * self._adversaries.sizes[adversary]:
            return False

        self._responses.append((adversary, weights))
        losses = [self._scaled_loss(column, adversary, weights) for column in self._columns]
        entries = np.array([is_objective, *(-loss for loss in losses)], float)
        rows = np.arange(len(entries), dtype=np.int32)
        self._highs.addCol(0.0, 0.0, _MAX_PRICE, len(entries), rows, entries)
        return True

    def _scaled_loss(self, column: Column, adversary: int, weights: np.ndarray) -> float:
        origin = self._origin if adversary == OBJECTIVE else 0.0
        loss = float(weights @ column.exposures[adversary] - origin)
        return loss / self._adversaries.sizes[adversary]

    def _solve(self) -> tuple[list[tuple[float, Column]], MinimaxDuals]:
        """Return the best mixture of the rules, and the best duals against them."""
        self._highs.run()
        if self._highs.getModelStatus() != highspy.HighsModelStatus.kOptimal:
            self._highs.clearSolver()  # a stale basis can stall it
            self._highs.run()
        solution = self._highs.getSolution()
        self._last_solution = np.array(solution.col_value)
        shares = np.maximum(-np.array(solution.row_dual[1:]), 0)
        parts = zip(shares, self._columns, strict=True)
        mix = [(share / shares.sum(), column) for share, column in parts if share > 0]
        return mix, self._duals_of(self._last_solution)

    def _duals_of(self, x: np.ndarray) -> MinimaxDuals:
        """Undo the program's scaling."""
        weights = [0 * previous for previous in self.best_duals.weights]
        if self._caps is not None:
            weights[OBJECTIVE] = x[self._first_weight : self._first_response].clip(0, self._caps)
        amounts = x[self._first_response :]
        for amount, (adversary, response) in zip(amounts, self._responses, strict=True):
            if amount > 0:
                multiplier = amount * self._size / self._adversaries.sizes[adversary]
                weights[adversary] = weights[adversary] + multiplier * response
        prices = x[1 : self._first_weight].clip(0) * self._size / self._adversaries.limit_scales
        return MinimaxDuals(weights=weights, prices=prices)


def _mean_column(mix: list[tuple[float, Column]]) -> Column:
    """Return a mixture's exposures, cost and excess. It has no actions of its own."""
    shares = np.array([share for share, _ in mix])
    columns = [column for _, column in mix]
    by_adversary = zip(*(column.exposures for column in columns), strict=True)
    return Column(
        form=None,
        chosen=np.empty(0, int),
        exposures=[shares @ np.array(exposures) for exposures in by_adversary],
        fixed_cost=shares @ [column.fixed_cost for column in columns],
        excess=shares @ np.array([column.excess for column in columns]),
    )
