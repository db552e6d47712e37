"""The core of a knapsack problem (Balas and Zemel 1980): an integer program over its closest calls."""

from typing import NamedTuple

import numpy as np

from bayesdecide.solvers.clock import Clock
from bayesdecide.solvers.highs import (
    INTEGER_TOLERANCE,
    MAX_SCALED_BOUND,
    Program,
    entries_of,
    joined,
    solve_integer,
)
from bayesdecide.solvers.search_state import TINY


class CoreProblem(NamedTuple):
    """The ways in which some units may leave their actions in `start`, at most one each.

    Each change gives one `unit` one `action`.
    """

    start: np.ndarray
    action: np.ndarray
    unit: np.ndarray

    @classmethod
    def of(cls, allowed: np.ndarray, start: np.ndarray, core: np.ndarray) -> CoreProblem:
        """List the other allowed actions of the units in the core."""
        is_change = np.arange(len(allowed))[:, None] != start[core]
        action, position = np.nonzero(allowed[:, core] & is_change)
        return cls(start=start, action=action, unit=core[position])

    def solve(
        self,
        *,
        tables: np.ndarray,
        room: np.ndarray,
        is_objective: np.ndarray,
        clock: Clock,
        max_nodes: int,
        safety_margin: float = 0.0,
    ) -> tuple[np.ndarray | None, float]:
        """Minimise the most by which the changes to any objective's total exceed its room.

        The other (action, unit) tables are limits, whose changes must stay within their room, less a
        safety margin. Return the actions, if any were found, and a lower bound on that excess.
        """
        excess_at_start = (-room[is_objective]).max()
        n_changes = len(self.unit)
        if n_changes == 0:
            is_feasible = (room[~is_objective] >= 0).all()
            return (self.start, excess_at_start) if is_feasible else (None, np.inf)

        added = tables[:, self.action, self.unit] - tables[:, self.start[self.unit], self.unit]
        largest_change = np.abs(added).max(axis=1)
        objective_scale = largest_change[is_objective].max() or 1.0
        scale = np.where(is_objective, objective_scale, largest_change + TINY)
        scaled_room = np.where(is_objective, room + excess_at_start, room) / scale
        scaled_room = np.clip(scaled_room, -MAX_SCALED_BOUND, MAX_SCALED_BOUND)
        scaled_room[~is_objective] -= safety_margin

        program = self._program(added / scale[:, None], scaled_room, is_objective)
        is_binary = np.arange(n_changes + 1) < n_changes
        solved = solve_integer(program, is_binary, clock, mip_max_nodes=max_nodes)
        bound = excess_at_start + (solved.lower_bound + INTEGER_TOLERANCE) * objective_scale
        if solved.x is None:
            return None, bound
        taken = solved.x[:-1] > 0.5
        chosen = self.start.copy()
        chosen[self.unit[taken]] = self.action[taken]
        return chosen, bound

    def _program(self, added: np.ndarray, room: np.ndarray, is_objective: np.ndarray) -> Program:
        """Give each change a binary variable, and put the objectives' excess last."""
        n_tables, n_changes = added.shape
        distinct_units, unit_row = np.unique(self.unit, return_inverse=True)
        within_room = entries_of(np.column_stack([added, np.where(is_objective, -1.0, 0.0)]))
        one_change_each = (n_tables + unit_row, np.arange(n_changes), np.ones(n_changes))
        high = np.append(room, np.ones(len(distinct_units)))
        return Program(
            cost=np.append(np.zeros(n_changes), 1),
            entries=joined(within_room, one_change_each),
            low=np.full(len(high), -np.inf),
            high=high,
            least=np.append(np.zeros(n_changes), -np.inf),
            most=np.append(np.ones(n_changes), np.inf),
        )
