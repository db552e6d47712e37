"""The best randomised rule against adversaries, for every criterion, class and limit.

This is column generation in which both sides' strategies are generated, as in the double oracle
algorithm (McMahan, Gordon and Blum 2003). The class is searched for the best response to the
adversaries' weights, which proves a lower bound and adds a rule. The adversaries are asked for their
best response to the mixture of rules, which gives an upper bound and adds weights.
"""

from collections.abc import Callable, Sequence

import numpy as np

from bayesdecide.evidence.objectives import WorstCase
from bayesdecide.policies.forms import Form
from bayesdecide.solvers.clock import Clock
from bayesdecide.solvers.column_generation import generate_columns
from bayesdecide.solvers.minimax_master import (
    NEGLIGIBLE,
    OBJECTIVE,
    Adversaries,
    Column,
    MinimaxDuals,
    MinimaxMaster,
)
from bayesdecide.solvers.search_state import Search, SearchState, count_leaves, scales_of

_MAX_ROUNDS = 400  # after these the gap that is left is reported


def response_to_uniform(adversary: WorstCase, shape: tuple[int, ...]) -> np.ndarray:
    """Return an adversary's best response to giving every action the same probability."""
    return adversary.worst(adversary.exposure(np.full(shape, 1 / shape[0])))


def loss_range(adversary: WorstCase, weights: np.ndarray) -> float:
    """Return how far the total loss under some weights can vary."""
    table, _ = adversary.table(weights)
    return np.ptp(table, axis=0).sum()


class MinimaxSolver:
    """Rules against adversaries, of which the first is the objective and the others are limits.

    Parameters
    ----------
    linear_part
        The linear limits, and the costs that no adversary touches.
    received : (action, unit)
        The action that a unit really gets when a rule names one, which eligibility may change.

    Attributes
    ----------
    size : float
        The range of the objective.
    best, value
        The best single rule that keeps the limits, and its worst case.
    master
        Has the same for mixtures of rules.
    lower_bound : float
        A proven bound on both, until `single_rule` raises it for single rules alone.
    """

    def __init__(
        self,
        adversaries: Sequence[WorstCase],
        linear_part: SearchState,
        received: np.ndarray,
        search: Search,
    ) -> None:
        self.linear_part = linear_part
        self._received = received
        self._search = search
        self.best: Column | None = None
        self.value = np.inf
        self.lower_bound = -np.inf

        responses = [response_to_uniform(adversary, received.shape) for adversary in adversaries]
        pairs = zip(adversaries, responses, strict=True)
        self._adversaries = Adversaries(
            members=adversaries,
            sizes=np.array([loss_range(adversary, weights) or 1.0 for adversary, weights in pairs]),
            limit_scales=scales_of(linear_part.ranges, linear_part.bounds),
        )
        self.size = self._adversaries.sizes[OBJECTIVE]
        unpriced_limits = MinimaxDuals(
            weights=[responses[OBJECTIVE], *(0 * weights for weights in responses[1:])],
            prices=np.zeros(len(linear_part.bounds)),
        )
        self.master = MinimaxMaster(self._adversaries, unpriced_limits)

    def solve(self, first: Sequence[Column], clock: Clock, tolerance: Callable[[], float]) -> None:
        """Narrow the gap of the best mixture to a tolerance, starting from some rules."""

        def price(duals: MinimaxDuals) -> tuple[Column, float]:
            relaxed, constant = self.priced(duals)
            self._search.minimise(relaxed, clock)
            assert relaxed.best is not None
            self.raise_lower_bound(relaxed.lower_bound + constant)
            column, _ = self.offer(relaxed.best.form, relaxed.best.chosen)
            return column, relaxed.value + constant

        for column in first:
            self.master.add_column(column)
        generate_columns(
            self.master,
            price,
            tolerance=tolerance,
            max_rounds=_MAX_ROUNDS,
            report=lambda done: clock.show("Answering the worst case", done),
        )

    def offer(self, form: Form | None, chosen: np.ndarray) -> tuple[Column, list[np.ndarray]]:
        """Evaluate a rule and keep it if it is the best. Also return each adversary's best response."""
        column = self._column_of(form, chosen)
        value, responses = self._adversaries.evaluate(column)
        if value < self.value - NEGLIGIBLE * self.size:
            self.best = column
            self.value = value
        self.master.offer([(1.0, column)], value)
        return column, responses

    def raise_lower_bound(self, bound: float) -> None:
        """Record a proven bound, unless a higher one is known."""
        self.lower_bound = max(self.lower_bound, bound)

    def table(self, adversary: int, weights: np.ndarray) -> tuple[np.ndarray, float]:
        """Return the table of an adversary's weights, by the action that a rule names, and its constant."""
        table, constant = self._adversaries.members[adversary].table(weights)
        return np.take_along_axis(table, self._received, 0), constant

    def priced(self, duals: MinimaxDuals) -> tuple[SearchState, float]:
        """Return the Lagrangian relaxation at some duals, and a constant.

        The worst case of a rule within the limits is at least its relaxed value plus the constant.
        """
        linear = self.linear_part
        cost = linear.cost + np.tensordot(duals.prices, linear.usage, 1)
        constant = linear.offset - duals.prices @ linear.bounds
        for adversary, weights in enumerate(duals.weights):
            if weights.any():
                table, table_constant = self.table(adversary, weights)
                cost = cost + table
                constant = constant + table_constant
        relaxed = SearchState(cost, penalty=linear.penalty, thorough=False)
        return relaxed, constant + relaxed.offset

    def _column_of(self, form: Form | None, chosen: np.ndarray) -> Column:
        linear = self.linear_part
        units = np.arange(len(chosen))
        actions = np.arange(len(self._received))
        choice = (self._received[chosen, units] == actions[:, None]).astype(float)
        table_cost = linear.offset + linear.cost[chosen, units].sum()
        return Column(
            form=form,
            chosen=chosen,
            exposures=[adversary.exposure(choice) for adversary in self._adversaries.members],
            fixed_cost=table_cost + linear.penalty * count_leaves(form),
            excess=linear.usage[:, chosen, units].sum(axis=1) - linear.bounds,
        )
