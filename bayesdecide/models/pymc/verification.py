"""Checking by evaluation that a model has been read rightly, whatever its likelihood.

Two properties are tested for the outcome and for each mediator. The fitted rows, coded as new units
would be, get the distributions that the model itself gives them. And a row gets the same
distribution in any batch, in any position, whatever the other rows' actions are.
"""

from collections.abc import Iterator

import numpy as np

from bayesdecide.data.trial import Trial
from bayesdecide.errors import InputError
from bayesdecide.models.base import Samples
from bayesdecide.models.pymc.arrays.codings import Cells
from bayesdecide.models.pymc.graph import CausalGraph
from bayesdecide.models.pymc.interpreter import Values
from bayesdecide.models.pymc.nodes import Node
from bayesdecide.models.pymc.units import cells_of, coded_arrays
from bayesdecide.models.pymc.unsupported import predicting

_CHECKED_DRAWS = 3  # more than one, since a coefficient that is zero in one draw would hide a fault
_LONE_ROWS = 4  # evaluated one at a time, which costs a call each
_FITTED_TOLERANCE = 1e-4  # allows for arrays that were stored in single precision
_BATCH_TOLERANCE = 1e-6  # batches get the same inputs, and differ only by rounding


def verify(graph: CausalGraph, trial: Trial, samples: Samples) -> None:
    """Refuse a model that fails either property under a few of the draws."""
    n_draws = len(next(iter(samples.values())))
    for node in graph.nodes:
        with predicting(node.variable), np.errstate(all="ignore"):
            for draw in np.unique(np.linspace(0, n_draws - 1, _CHECKED_DRAWS).astype(int)):
                parameters = {rv: samples[rv.name][[draw]] for rv in graph.parameters}
                probe = _Probe(graph, trial, node, parameters)
                probe.require_separable(seed=draw)
            probe.require_fitted_values()
            probe.require_draws()


class _Probe:
    """One variable under one draw of the parameters, evaluated for any of the fitted rows."""

    def __init__(self, graph: CausalGraph, trial: Trial, node: Node, parameters: Values) -> None:
        self._graph = graph
        self._trial = trial
        self._node = node
        self._parameters = parameters
        self._rows = np.arange(len(trial.y))
        self._logged = trial.dose if trial.roles.continuous else trial.arm
        self._observed = graph.observed[node.variable][trial.rows]

    def require_fitted_values(self) -> None:
        """Refuse unless the table gives each row the distribution that the model's own data give it."""
        graph = self._graph
        known = graph.observed | {rv: values[0] for rv, values in self._parameters.items()}
        del known[self._node.variable]
        expected = self._node.fitted_signature(known, graph.observed[self._node.variable])
        in_table_order = np.argsort(self._trial.rows)
        reproduced = self._signature(in_table_order, donors=self._rows)
        if not _agree(
            reproduced, expected[:, np.sort(self._trial.rows)], tolerance=_FITTED_TOLERANCE
        ):
            raise InputError(
                f"The model's fitted values of {self._node.name!r} cannot be reproduced from the table. "
                "Add each of its per-row arrays to the table as a column, exactly as the model has it."
            )

    def require_separable(self, seed: int) -> None:
        """Refuse if a row's distribution changes with its batch, under logged or shuffled actions."""
        rng = np.random.default_rng(seed)
        for donors in (self._rows, rng.permutation(self._rows)):
            together = self._signature(self._rows, donors)
            apart = np.empty_like(together)
            for batch in _batches(self._trial.arm[donors], rng):
                apart[:, batch] = self._signature(batch, donors)
            if not _agree(apart, together, tolerance=_BATCH_TOLERANCE):
                raise InputError(
                    f"This model cannot predict for new units: a row's {self._node.name!r} changes with "
                    "the other rows or their order. Add ranks, lags and running totals of features "
                    "to the table as columns, and centre by statistics of the data alone. If units "
                    "do affect each other, use bayesdecide.networks."
                )

    def require_draws(self) -> None:
        """Refuse a distribution that cannot be simulated."""
        rows = self._rows[:_LONE_ROWS]
        self._node(self._values(rows, donors=self._rows), shape=(1, len(rows)), seed=0)

    def _signature(self, rows: np.ndarray, donors: np.ndarray) -> np.ndarray:
        return self._node.signature(self._values(rows, donors), self._observed[rows])

    def _values(self, rows: np.ndarray, donors: np.ndarray) -> Values:
        """Return the parents of some rows, each with the action and the mediators of its donor."""
        units = cells_of(self._trial, self._trial.x[rows], self._logged[donors[rows]])
        for mediator in self._graph.mediators:
            seen = self._graph.observed[mediator.variable][self._trial.rows[donors[rows]]]
            units[mediator.variable] = Cells(seen[None])
        arrays = coded_arrays(self._graph, self._node.parents.arrays, units, len(rows))
        return {**self._parameters, **arrays}


def _batches(arms: np.ndarray, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Deal out the rows in random order: a few alone, and the rest in batches of like actions."""
    shuffled = rng.permutation(len(arms))
    yield from shuffled[:_LONE_ROWS, None]
    rest = shuffled[_LONE_ROWS:]
    for arm in np.unique(arms[rest]):
        alike = rest[arms[rest] == arm]
        yield from (batch for batch in np.split(alike, [len(alike) // 3]) if len(batch))


def _agree(actual: np.ndarray, expected: np.ndarray, *, tolerance: float) -> bool:
    """Compare (quantity, row) arrays, each quantity on the scale of its own variation."""
    for ours, theirs in zip(actual, expected, strict=True):
        finite = theirs[np.isfinite(theirs)]
        margin = tolerance * finite.std() if len(finite) else 0
        if not np.allclose(ours, theirs, rtol=tolerance / 10, atol=margin, equal_nan=True):
            return False
    return True
