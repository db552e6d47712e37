"""A total loss in which each unit's part depends on its neighbours' actions."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayesdecide.networks.graph import Graph


class Slopes(NamedTuple):
    """How each unit's loss moves with its own treatment, and with one more treated neighbour."""

    own: np.ndarray
    near: np.ndarray


class Coupled:
    """`cost` is the (2, cell) table of weighted losses. Assignments are zero or one for each unit."""

    def __init__(self, graph: Graph, cost: np.ndarray) -> None:
        self.graph, self.cost = graph, cost
        low, high = (each.reduceat(cost, graph.start, axis=1) for each in (np.minimum, np.maximum))
        self.size = float((high.max(axis=0) - low.min(axis=0)).sum()) or 1.0
        self.least = float(low.min(axis=0).sum())

    def value(self, treated: np.ndarray) -> float:
        """Return the total."""
        return float(self.cost[treated, self.graph.cells(treated)].sum())

    def marginals(self, treated: np.ndarray) -> np.ndarray:
        """Return the exact change in the total from treating each unit, while the others stay as they are."""
        cells, reached = self.graph.cells(treated), self.graph.links.T
        up, down = self._steps(treated, cells)
        return (
            self.cost[1, cells]
            - self.cost[0, cells]
            + np.where(treated, reached @ down, reached @ up)
        )

    def slopes(self, treated: np.ndarray) -> Slopes:
        """Return the slopes at an assignment."""
        graph, cells = self.graph, self.graph.cells(treated)
        sides = 1.0 * (cells > graph.start) + (cells < graph.start + graph.degree)
        return Slopes(
            self.cost[1, cells] - self.cost[0, cells],
            sum(self._steps(treated, cells)) / np.maximum(sides, 1),
        )

    def table(self, slopes: Slopes) -> np.ndarray:
        """Return the change from treating each unit, if losses were planes with these slopes."""
        return slopes.own + self.graph.links.T @ slopes.near

    def under(self, slopes: Slopes) -> tuple[float, np.ndarray, np.ndarray]:
        """Lower each unit's plane until it is under its losses.

        Return the sum of the planes' heights, and the own action and the count at which each one touches.
        """
        graph, rest = self.graph, self._less(slopes)
        lower = rest.min(axis=0)
        heights = np.minimum.reduceat(lower, graph.start)
        cells = np.maximum.reduceat(
            np.where(lower == heights[graph.owner], np.arange(len(lower)), 0), graph.start
        )
        return float(heights.sum()), rest[:, cells].argmin(axis=0), cells - graph.start

    @cached_property
    def linear(self) -> Slopes | None:
        """The slopes, if every unit's losses are a plane. Then the problem is a table."""
        slopes = self.slopes(np.zeros(len(self.graph), int))
        rest = self._less(slopes)
        return (
            slopes
            if np.abs(rest - rest[0, self.graph.start][self.graph.owner]).sum() < 1e-10 * self.size
            else None
        )

    def _less(self, slopes: Slopes) -> np.ndarray:
        rest = self.cost - slopes.near[self.graph.owner] * self.graph.count
        rest[1] -= slopes.own[self.graph.owner]
        return rest

    def _steps(self, treated: np.ndarray, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        graph, here = self.graph, self.cost[treated, cells]
        above = np.minimum(cells + 1, graph.start + graph.degree)
        below = np.maximum(cells - 1, graph.start)
        return self.cost[treated, above] - here, here - self.cost[treated, below]
