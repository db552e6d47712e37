"""A network laid over a table's rows, and the states that each unit can be in."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy import sparse

from bayesdecide.errors import InputError

# The names of the two features that a fit on a network adds to the table.
EXPOSURE = "network exposure"
DEGREE = "network degree"

# An exposure mapping (Aronow and Samii 2017), from the numbers of treated neighbours and of all neighbours.
type Exposure = Callable[[np.ndarray, np.ndarray], np.ndarray]


class Graph:
    """Row i of `links` marks the units whose actions reach unit i.

    A unit's state is its own action and its count of treated neighbours. Tables over states have the
    shape (2, cell), where unit i owns the cells from ``start[i]`` on, one for each count up to its degree.
    So they grow with the edges, however large the largest degree is.
    """

    def __init__(self, links: sparse.csr_array, exposure: Exposure) -> None:
        self.links = links
        self._exposure = exposure
        self.degree = np.diff(links.indptr).astype(np.int64)
        self.start = links.indptr[:-1].astype(np.int64) + np.arange(len(self.degree))

    def __len__(self) -> int:
        return len(self.degree)

    @cached_property
    def owner(self) -> np.ndarray:
        """Each cell's unit."""
        return np.repeat(np.arange(len(self)), self.degree + 1)

    @cached_property
    def count(self) -> np.ndarray:
        """Each cell's number of treated neighbours."""
        return np.arange(len(self.owner)) - self.start[self.owner]

    @cached_property
    def exposure(self) -> np.ndarray:
        """Each cell's exposure."""
        with np.errstate(all="ignore"):
            values = np.asarray(self._exposure(self.count.copy(), self.degree[self.owner]), float)
        if values.shape != self.count.shape or not np.isfinite(values).all():
            raise InputError(
                "An exposure takes arrays of the treated neighbours and of all neighbours, and must return a "
                "finite number for each pair, also where there are no neighbours."
            )
        return values

    @cached_property
    def reach(self) -> sparse.csr_array:
        """The units whose actions decide each unit's state: itself and its neighbours."""
        return sparse.csr_array(self.links + sparse.eye_array(len(self)))

    def cells(self, treated: np.ndarray) -> np.ndarray:
        """Return each unit's cell when these units are treated."""
        return self.start + (self.links @ treated.astype(float)).astype(np.int64)

    def total(self, values: np.ndarray) -> np.ndarray:
        """Add up each unit's cells."""
        return np.add.reduceat(values, self.start, axis=-1)

    def same_exposure(self, cells: np.ndarray) -> np.ndarray:
        """Tell which cells have the same exposure as their unit's given cell."""
        return self.exposure == self.exposure[cells][self.owner]
