"""How treatment was assigned, and so each unit's chance of each state."""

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
from bayesdecide.networks.kernels import count_chances


class Design(ABC):
    """The base of all designs."""

    @abstractmethod
    def chances(self, graph: Graph, units: pd.DataFrame) -> np.ndarray:
        """Return the (2, cell) chances."""

    def sources(self, graph: Graph, units: pd.DataFrame) -> sparse.csr_array:
        """Return, for each unit, the random draws that decide its state."""
        return graph.reach


@dataclass(frozen=True, eq=False)
class Independent(Design):
    """Each unit was treated by its own coin. The exposures' chances are exact.

    Parameters
    ----------
    chance : float, str or Series
        One for all, or each unit's own.
    """

    chance: Any

    def chances(self, graph: Graph, units: pd.DataFrame) -> np.ndarray:
        chance = read_chances(self.chance, units, "chance of treatment")
        return independent_chances(graph, chance, chance)


@dataclass(frozen=True)
class Complete(Design):
    """A fixed number of units was drawn for treatment. The chances are exact, by the hypergeometric law.

    Parameters
    ----------
    count : int
    """

    count: int

    def chances(self, graph: Graph, units: pd.DataFrame) -> np.ndarray:
        from scipy import stats  # slow to import, and every decision loads this module

        size = len(graph)
        if not (isinstance(self.count, Integral) and 0 < self.count < size):
            raise InputError(
                f"The count treated must be a whole number from 1 to {size - 1:,}, not {self.count!r}."
            )
        # The law is slow to evaluate, and few pairs of degree and count are distinct.
        keys, which = np.unique(graph.degree[graph.owner] * size + graph.count, return_inverse=True)
        counts = stats.hypergeom.pmf(
            keys % size, size - 1, [[self.count], [self.count - 1]], keys // size
        )
        return counts[:, which] * np.array([[size - self.count], [self.count]]) / size


@dataclass(frozen=True)
class Clustered(Design):
    """Whole clusters were treated, each by its own coin. The chances are simulated.

    Parameters
    ----------
    by : str
        The column of clusters.
    chance : float
    simulations : int
    seed : int
    """

    by: Hashable
    chance: float
    simulations: int = 4000
    seed: int = 0

    def chances(self, graph: Graph, units: pd.DataFrame) -> np.ndarray:
        if not (isinstance(self.chance, Real) and 0 < self.chance < 1 and self.simulations >= 100):
            raise InputError(
                "Clustered needs a chance between 0 and 1, and at least 100 simulations."
            )
        members, rng = self._members(units), np.random.default_rng(self.seed)
        own, near, seen = members.indices, graph.links @ members, np.zeros((2, len(graph.owner)))
        inside = near[np.arange(len(own)), own]
        for _ in range(self.simulations):
            treated = rng.random(members.shape[1]) < self.chance
            # Each draw serves for both of a unit's own actions, so those chances are exact.
            others = near @ treated - inside * treated[own]
            seen[0, graph.start + others.astype(int)] += 1 - self.chance
            seen[1, graph.start + (others + inside).astype(int)] += self.chance
        return seen / self.simulations

    def sources(self, graph: Graph, units: pd.DataFrame) -> sparse.csr_array:
        return graph.reach @ self._members(units)

    def _members(self, units: pd.DataFrame) -> sparse.csr_array:
        values = column(units, self.by, "cluster")
        if values.isna().any():
            raise InputError(
                f"The cluster {self.by!r} is missing in {rows_at_fault(values, values.isna())}."
            )
        return sparse.csr_array(
            (np.ones(len(units)), (np.arange(len(units)), pd.factorize(values)[0]))
        )


def independent_chances(graph: Graph, own: np.ndarray, felt: np.ndarray) -> np.ndarray:
    """Return the (2, cell) chances from each unit's own chance, and that which its neighbours feel."""
    links = graph.links
    counts = count_chances(
        links.indptr.astype(np.int64), links.indices.astype(np.int64), np.array(felt, float)
    )
    return np.array([1 - own, own])[:, graph.owner] * counts


def read_chances(given: Any, units: pd.DataFrame, role: str) -> np.ndarray:
    """Return a probability for each unit."""
    chance = (
        np.full(len(units), float(given))
        if isinstance(given, Real)
        else per_row(given, units, role)
    )
    if (faulty := ~((chance >= 0) & (chance <= 1))).any():
        raise InputError(
            f"The {role} must lie from 0 to 1, but not so in "
            f"{rows_at_fault(pd.Series(chance, units.index), faulty)}."
        )
    return chance


def as_design(given: Any) -> Design:
    """Accept a design, or the chances of an independent one."""
    return given if isinstance(given, Design) else Independent(given)
