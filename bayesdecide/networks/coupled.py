"""A total loss in which each unit's part depends on its neighbours' actions."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayesdecide.networks.graph import Graph

_ROUNDING = 1e-10  # relative to the range of the total; a smaller departure from a plane is ignored


class Slopes(NamedTuple):
    """How each unit's loss moves with its own treatment, and with one more treated neighbour."""

    direct: np.ndarray
    spillover: np.ndarray


class Minorant(NamedTuple):
    """A plane under each unit's losses: the sum of the intercepts, and the states where they touch."""

    intercept: float
    action: np.ndarray
    n_treated_neighbours: np.ndarray


class CoupledLoss:
    """The total loss of an assignment, which is zero or one for each unit.

    Attributes
    ----------
    cost : (2, cell)
        The weighted loss in each state.
    size : float
        The sum of the ranges of the units' losses, which sets the scale of tolerances.
    least : float
        The sum of their minima, which is a lower bound on the total.
    """

    def __init__(self, graph: Graph, cost: np.ndarray) -> None:
        self.graph = graph
        self.cost = cost
        lowest = np.minimum.reduceat(cost, graph.start, axis=1).min(axis=0)
        highest = np.maximum.reduceat(cost, graph.start, axis=1).max(axis=0)
        self.size = float((highest - lowest).sum()) or 1.0
        self.least = float(lowest.sum())

    def value(self, treated: np.ndarray) -> float:
        """Return the total."""
        return float(self.cost[treated, self.graph.cells(treated)].sum())

    def marginals(self, treated: np.ndarray) -> np.ndarray:
        """Return the exact change in the total from treating each unit, while the others stay as they are."""
        cells = self.graph.cells(treated)
        reached = self.graph.links.T
        step_up, step_down = self._steps(treated, cells)
        direct = self.cost[1, cells] - self.cost[0, cells]
        return direct + np.where(treated, reached @ step_down, reached @ step_up)

    def slopes(self, treated: np.ndarray) -> Slopes:
        """Return the slopes at an assignment, by central differences where the count can move both ways."""
        graph = self.graph
        cells = graph.cells(treated)
        step_up, step_down = self._steps(treated, cells)
        n_steps = (cells > graph.start).astype(float) + (cells < graph.start + graph.degree)
        return Slopes(
            direct=self.cost[1, cells] - self.cost[0, cells],
            spillover=(step_up + step_down) / np.maximum(n_steps, 1),
        )

    def table(self, slopes: Slopes) -> np.ndarray:
        """Return the change from treating each unit, if losses were planes with these slopes."""
        return slopes.direct + self.graph.links.T @ slopes.spillover

    def minorant(self, slopes: Slopes) -> Minorant:
        """Lower each unit's plane with these slopes until it is under all the unit's losses."""
        graph = self.graph
        remainder = self._remainder(slopes)
        by_cell = remainder.min(axis=0)
        intercepts = np.minimum.reduceat(by_cell, graph.start)
        touching = np.where(by_cell == intercepts[graph.owner], np.arange(len(by_cell)), 0)
        cells = np.maximum.reduceat(touching, graph.start)
        return Minorant(
            intercept=float(intercepts.sum()),
            action=remainder[:, cells].argmin(axis=0),
            n_treated_neighbours=cells - graph.start,
        )

    @cached_property
    def linear(self) -> Slopes | None:
        """The slopes, if every unit's losses are a plane. Then the problem is a table."""
        graph = self.graph
        slopes = self.slopes(np.zeros(len(graph), int))
        remainder = self._remainder(slopes)
        departure = np.abs(remainder - remainder[0, graph.start][graph.owner]).sum()
        return slopes if departure < _ROUNDING * self.size else None

    def _remainder(self, slopes: Slopes) -> np.ndarray:
        """Return the losses less planes through the origin."""
        remainder = self.cost - slopes.spillover[self.graph.owner] * self.graph.count
        remainder[1] -= slopes.direct[self.graph.owner]
        return remainder

    def _steps(self, treated: np.ndarray, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the rise in each unit's loss to the next count, and that from the count before."""
        graph = self.graph
        current = self.cost[treated, cells]
        above = np.minimum(cells + 1, graph.start + graph.degree)
        below = np.maximum(cells - 1, graph.start)
        return self.cost[treated, above] - current, current - self.cost[treated, below]
