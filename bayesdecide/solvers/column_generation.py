"""Column generation (Dantzig and Wolfe 1960): the best mixture of rules, without listing the class.

Each rule is a column of a linear program. The *master problem* finds the best mixture of the columns
seen so far, which is an upper bound. The *pricing problem* searches the class for the best rule at the
master's duals, which gives a Lagrangian lower bound and a new column. `generate_columns` alternates
them until the bounds meet.

`LinearMaster` is the master for a table of losses under linear limits. That for a worst case is
`minimax_master.MinimaxMaster`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from bayesdecide.solvers.highs import Program, Solved, entries_of, solve_linear
from bayesdecide.solvers.search_state import Candidate

MOST_ROUNDS = 100  # for each limit; it only guards against cycling, as the bounds hold at any round
_NEGLIGIBLE_SHARE = 1e-12  # of a mixture; less is the linear program's rounding


class Master[Duals, Column](ABC):
    """A restricted master problem, and the best bounds so far. They survive an interrupted search.

    Attributes
    ----------
    duals
        Those of the last solution, or the ones to start from.
    value : float
        That of the best mixture, which is infinite while none keeps the limits.
    best_duals, dual_value
        The duals that gave the highest Lagrangian value, and that value.
    """

    def __init__(self, duals: Duals) -> None:
        self.duals = duals
        self.value = np.inf
        self.best_duals = duals
        self.dual_value = -np.inf

    @abstractmethod
    def update(self, column: Column) -> bool:
        """Add a column and solve again. Tell whether the program gained anything new."""

    def smoothed_duals(self) -> Duals:
        """Return the duals to price next. By default they are not smoothed."""
        return self.duals


def generate_columns[Duals, Column](
    master: Master[Duals, Column],
    price: Callable[[Duals], tuple[Column | None, float]],
    *,
    tolerance: Callable[[], float],
    max_rounds: int,
    report: Callable[[float], None] | None = None,
) -> None:
    """Add columns to a master problem until its value is within a tolerance of the dual value.

    Parameters
    ----------
    price
        Takes duals, and returns the best column at them and the Lagrangian value. The column is None
        if the pricing has settled the problem by itself.
    tolerance
        Returns the gap that is small enough, which may change as better rules are found.
    report
        Hears the share of the rounds that have been used.
    """
    duals = master.duals
    duals_are_exact = False  # whether they solve the master, and so can prove it optimal
    for round_number in range(max_rounds):
        column, dual_value = price(duals)
        if dual_value > master.dual_value:
            master.best_duals = duals
            master.dual_value = dual_value
        if column is None:
            return

        progressed = master.update(column)
        if master.value - master.dual_value <= tolerance():
            return
        if duals_are_exact and not progressed:
            return

        # Smoothed duals can miss a column that would help, so after a miss the exact ones are tried.
        duals = master.smoothed_duals() if progressed else master.duals
        duals_are_exact = duals is master.duals
        if report:
            report(round_number / max_rounds)


class LinearDuals(NamedTuple):
    """The limits' prices, and whether any mixture keeps the limits yet.

    Until one does, the prices are those of the least total excess (phase one of the simplex method),
    and the losses do not count beside them.
    """

    prices: np.ndarray
    feasible: bool


class LinearMaster(Master[LinearDuals, Candidate]):
    """The cheapest mixture of some rules that keeps linear limits.

    `scale` and `size` are the ranges of the uses and of the cost. `mix` is the last mixture that kept
    the limits, as shares of `columns`.
    """

    def __init__(
        self, columns: Sequence[Candidate], bounds: np.ndarray, scale: np.ndarray, size: float
    ) -> None:
        super().__init__(LinearDuals(prices=np.zeros(len(bounds)), feasible=True))
        self.columns = [column for column in columns if np.isfinite(column.value)]
        self.mix: list[tuple[float, Candidate]] = []
        self.has_been_solved = False
        self._bounds = bounds
        self._scale = scale
        self._size = size

    def update(self, column: Candidate) -> bool:
        if self.has_been_solved and self._holds(column):
            return False
        self.columns.append(column)
        shares, prices = best_mix(self.columns, self._bounds, self._scale, self._size)
        self.has_been_solved = True
        self.duals = LinearDuals(prices=prices, feasible=shares is not None)
        if shares is None:
            self.value = np.inf
        else:
            parts = zip(shares, self.columns, strict=True)
            self.mix = [(share, rule) for share, rule in parts if share > _NEGLIGIBLE_SHARE]
            self.value = sum(share * rule.value for share, rule in self.mix)
        return True

    def _holds(self, column: Candidate) -> bool:
        return any(
            column.value == known.value and (column.use == known.use).all()
            for known in self.columns
        )


def best_mix(
    seen: list[Candidate], bounds: np.ndarray, scale: np.ndarray, size: float
) -> tuple[np.ndarray | None, np.ndarray]:
    """Return the shares of the cheapest mixture that keeps the limits, and the limits' prices.

    If there is none the shares are None, and the prices lead toward one. `scale` and `size` are the
    ranges of the uses and of the cost.
    """
    excess = (np.array([rule.use for rule in seen]) - bounds).T / scale[:, None]
    n_limits, n_rules = excess.shape
    # The rows are the limits, and the shares' sum. After the shares comes a slack for each limit.
    matrix = np.block(
        [[excess, -np.eye(n_limits)], [np.ones((1, n_rules)), np.zeros((1, n_limits))]]
    )

    def minimise(cost: np.ndarray) -> Solved:
        program = Program(
            cost=cost,
            entries=entries_of(matrix[:, : len(cost)]),
            low=np.append(np.full(n_limits, -np.inf), 1),
            high=np.append(np.zeros(n_limits), 1),
            least=np.zeros(len(cost)),
            most=np.full(len(cost), np.inf),
        )
        return solve_linear(program)

    def prices_of(solved: Solved) -> np.ndarray:
        return np.maximum(-solved.duals[:-1], 0) / scale

    size = size or 1
    cheapest = minimise(np.array([rule.value for rule in seen]) / size)
    if cheapest.x is not None:
        return cheapest.x, prices_of(cheapest) * size
    least_excess = minimise(np.append(np.zeros(n_rules), np.ones(n_limits)))
    return None, prices_of(least_excess)
