"""How treatment was assigned, and so each unit's probability of each state.

These are the generalised probabilities of exposure of Aronow and Samii (2017).
"""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayesdecide.data.tables import column, per_row, rows_at_fault
from bayesdecide.errors import InputError
from bayesdecide.networks.graph import Graph
from bayesdecide.networks.kernels import count_probabilities

_LEAST_SIMULATIONS = 100  # with fewer, many possible states would never be drawn


class Design(ABC):
    """The base of all designs."""

    @abstractmethod
    def probabilities(self, graph: Graph, units: pd.DataFrame) -> np.ndarray:
        """Return the (2, cell) probabilities of the states."""

    def sources(self, graph: Graph, units: pd.DataFrame) -> sparse.csr_array:
        """Return, for each unit, the random draws that decide its state."""
        return graph.reach


@dataclass(frozen=True, eq=False)
class Independent(Design):
    """Each unit was treated by its own coin. The exposures' probabilities are exact.

    Parameters
    ----------
    chance : float, str or Series
        One for all, or each unit's own.

    Examples
    --------
    >>> import bayesdecide as bd
    >>> import pandas as pd
    >>> pair = bd.networks.Network(pd.DataFrame({"one": ["a"], "other": ["b"]}))
    >>> units = pd.DataFrame({"site": [1, 1, 2]}, index=["a", "b", "c"])
    >>> probabilities = pair.probabilities(units, bd.networks.Independent(0.3))
    >>> round(float(probabilities["a", 1, 1]), 2)  # that it and its neighbour are both treated
    0.09
    """

    chance: float | Hashable | pd.Series

    def probabilities(self, graph: Graph, units: pd.DataFrame) -> np.ndarray:
        chance = read_probabilities(self.chance, units, "chance of treatment")
        return independent_probabilities(graph, p_treated=chance, p_exposing=chance)


@dataclass(frozen=True)
class Complete(Design):
    """A fixed number of units was drawn for treatment. The probabilities are exact, and hypergeometric.

    Parameters
    ----------
    count : int
        How many were treated.

    Examples
    --------
    >>> import bayesdecide as bd
    >>> import pandas as pd
    >>> pair = bd.networks.Network(pd.DataFrame({"one": ["a"], "other": ["b"]}))
    >>> units = pd.DataFrame({"site": [1, 1, 2]}, index=["a", "b", "c"])
    >>> probabilities = pair.probabilities(units, bd.networks.Complete(2))
    >>> round(float(probabilities["a", 1, 1]), 2)  # that it and its neighbour are both treated
    0.33
    """

    count: int

    def probabilities(self, graph: Graph, units: pd.DataFrame) -> np.ndarray:
        from scipy import stats  # slow to import, and every decision loads this module

        size = len(graph)
        if not (isinstance(self.count, Integral) and 0 < self.count < size):
            raise InputError(
                f"The count treated must be a whole number from 1 to {size - 1:,}, not {self.count!r}."
            )
        # The law is slow to evaluate, and few pairs of degree and count are distinct.
        keys, pair_of_cell = np.unique(
            graph.degree[graph.owner] * size + graph.count, return_inverse=True
        )
        degree, n_treated_neighbours = np.divmod(keys, size)
        # The first row is for a unit that is not treated, and the second for one that is.
        n_others_treated = [[self.count], [self.count - 1]]
        p_count = stats.hypergeom.pmf(n_treated_neighbours, size - 1, n_others_treated, degree)
        n_with_action = np.array([[size - self.count], [self.count]])
        return p_count[:, pair_of_cell] * n_with_action / size


@dataclass(frozen=True)
class Clustered(Design):
    """Whole clusters were treated, each by its own coin. The probabilities are simulated.

    Parameters
    ----------
    by : str
        The column of clusters.
    chance : float
        Each cluster's probability of treatment.
    simulations : int
        How many assignments are drawn. Rare exposures need more.
    seed : int

    Examples
    --------
    >>> import bayesdecide as bd
    >>> import pandas as pd
    >>> pair = bd.networks.Network(pd.DataFrame({"one": ["a"], "other": ["b"]}))
    >>> units = pd.DataFrame({"site": [1, 1, 2]}, index=["a", "b", "c"])
    >>> probabilities = pair.probabilities(units, bd.networks.Clustered("site", 0.3))
    >>> round(float(probabilities["a", 1, 1]), 1)  # that it and its neighbour are both treated
    0.3
    """

    by: Hashable
    chance: float
    simulations: int = 4000
    seed: int = 0

    def probabilities(self, graph: Graph, units: pd.DataFrame) -> np.ndarray:
        is_probability = isinstance(self.chance, Real) and 0 < self.chance < 1
        if not (is_probability and self.simulations >= _LEAST_SIMULATIONS):
            raise InputError(
                f"Clustered needs a chance between 0 and 1, and at least {_LEAST_SIMULATIONS} simulations."
            )
        rng = np.random.default_rng(self.seed)
        members = self._members(units)
        cluster = members.indices
        neighbours_by_cluster = graph.links @ members
        n_inside = neighbours_by_cluster[np.arange(len(cluster)), cluster]
        totals = np.zeros((2, len(graph.owner)))
        for _ in range(self.simulations):
            treated = rng.random(members.shape[1]) < self.chance
            # Each draw serves for both actions of a unit's cluster, so their probabilities are exact.
            n_treated_outside = neighbours_by_cluster @ treated - n_inside * treated[cluster]
            totals[0, graph.start + n_treated_outside.astype(int)] += 1 - self.chance
            totals[1, graph.start + (n_treated_outside + n_inside).astype(int)] += self.chance
        return totals / self.simulations

    def sources(self, graph: Graph, units: pd.DataFrame) -> sparse.csr_array:
        return graph.reach @ self._members(units)

    def _members(self, units: pd.DataFrame) -> sparse.csr_array:
        """Return the (unit, cluster) indicators."""
        values = column(units, self.by, "cluster")
        if values.isna().any():
            raise InputError(
                f"The cluster {self.by!r} is missing in {rows_at_fault(values, values.isna())}."
            )
        return sparse.csr_array(
            (np.ones(len(units)), (np.arange(len(units)), pd.factorize(values)[0]))
        )


def independent_probabilities(
    graph: Graph, *, p_treated: np.ndarray, p_exposing: np.ndarray
) -> np.ndarray:
    """Return the (2, cell) probabilities of the states, if units are treated independently.

    `p_exposing` is the probability that a unit counts as treated for its neighbours. It is less than
    `p_treated` if that is given that the unit takes part.
    """
    p_count = count_probabilities(
        graph.links.indptr.astype(np.int64),
        graph.links.indices.astype(np.int64),
        np.array(p_exposing, float),
    )
    return np.array([1 - p_treated, p_treated])[:, graph.owner] * p_count


def read_probabilities(source: Any, units: pd.DataFrame, role: str) -> np.ndarray:
    """Return a probability for each unit, from a number, a column's name or a Series."""
    if isinstance(source, Real):
        probabilities = np.full(len(units), float(source))
    else:
        probabilities = per_row(source, units, role)
    faulty = ~((probabilities >= 0) & (probabilities <= 1))
    if faulty.any():
        raise InputError(
            f"The {role} must lie from 0 to 1, but not so in "
            f"{rows_at_fault(pd.Series(probabilities, units.index), faulty)}."
        )
    return probabilities


def as_design(design: Design | float | Hashable | pd.Series) -> Design:
    """Accept a design, or the probabilities of an independent one."""
    return design if isinstance(design, Design) else Independent(design)
