"""What a tree search minimises, in a form that compiled code can read."""

from typing import NamedTuple

import numpy as np


class CostTable(NamedTuple):
    """The rows' costs, and what a leaf costs and must hold.

    Attributes
    ----------
    table : (row, quantity)
        The quantities are each action's cost, and then a count for each of the minimums.
    minimums : (count,)
        The least total of each count in a leaf. If there are any, the first is for the leaf's size.
    penalty : float
        The cost of a leaf.
    tolerance : float
        Totals that differ by less than this are tied.
    """

    table: np.ndarray
    n_actions: int
    minimums: np.ndarray
    penalty: float
    tolerance: float

    def without_minimums(self) -> CostTable:
        """Return the same costs, with leaves of any size."""
        table = np.ascontiguousarray(self.table[:, : self.n_actions])
        return self._replace(table=table, minimums=np.empty(0))
