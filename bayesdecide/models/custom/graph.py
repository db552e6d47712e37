"""Reading a PyMC model as a causal graph: what the outcome depends on, and what follows the action."""

from collections.abc import Hashable
from graphlib import TopologicalSorter
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
from pytensor.compile import SharedVariable
from pytensor.graph.traversal import ancestors

from bayesdecide.core.errors import InputError
from bayesdecide.core.tables import column, numbers
from bayesdecide.core.text import listing
from bayesdecide.models.custom.nodes import Node, parents_of
from bayesdecide.models.custom.sources import Source, find_source


class CausalGraph:
    """The part of a model that leads to the outcome.

    Attributes
    ----------
    nodes : dict
        The mediators in causal order, and last the outcome.
    parameters : list
        The free variables that they depend on.
    inputs : dict
        The per-row arrays that they depend on, each with the source of each of its columns.
    aliases : dict
        Data containers that hold a mediator's observed values. Models often feed those into the
        outcome, instead of the mediator itself.
    """

    def __init__(
        self, model: pm.Model, table: pd.DataFrame, outcome: Hashable, action: Hashable, dose: bool
    ) -> None:
        self._free, self._action, self._dose = model.free_RVs, action, dose
        observed = {
            rv: np.asarray(model.rvs_to_values[rv].eval(mode="FAST_COMPILE"))
            for rv in model.observed_RVs
        }
        target = _outcome_variable(observed, numbers(column(table, outcome, "outcome")), outcome)
        containers = (v for v in model.named_vars.values() if isinstance(v, SharedVariable))
        self._data = {
            v: v.get_value() for v in containers if v.get_value().shape[:1] == (len(table),)
        }
        others = {rv: values for rv, values in observed.items() if rv is not target}
        self._table, self.values = table.drop(columns=outcome), self._data | others
        self.aliases = {
            v: rv
            for v, held in self._data.items()
            for rv, own in others.items()
            if np.array_equal(held, own)
        }
        stops = [*self._free, *self.values]
        self._parents = {rv: parents_of(rv, [s for s in stops if s is not rv]) for rv in observed}
        self._sources: dict[Any, list[Source]] = {}
        if not self._follows_action(target):
            raise InputError(
                f"The outcome does not depend on {action!r} in this model. Put the action in a "
                "pm.Data container: a plain array cannot be intervened on."
            )
        self.parameters: list[Any] = []
        self.inputs: dict[Any, list[Source]] = {}
        self.nodes = self._trace_back(target)

    def _trace_back(self, target: Any) -> dict[Any, Node]:
        nodes, causes, waiting = {}, {}, [target]
        while waiting:
            rv = waiting.pop()
            parents = self._parents[rv]
            free = [parent for parent in parents if parent in self._free]
            if moved := [parent.name for parent in free if self._follows_action(parent)]:
                raise InputError(
                    f"The free variables {listing(moved)} depend on the action, so their draws hold "
                    "only for the logged actions. Marginalise them, or use a basis such as gp.HSGP."
                )
            mediators = [
                p
                for p in parents
                if self.aliases.get(p, p) in self._parents and self._follows_action(p)
            ]
            fixed = [parent for parent in parents if parent not in (*free, *mediators)]
            nodes[rv] = Node(rv, [*free, *mediators], fixed)
            causes[rv] = [self.aliases.get(mediator, mediator) for mediator in mediators]
            waiting += [cause for cause in causes[rv] if cause not in nodes]
            self.parameters += [parent for parent in free if parent not in self.parameters]
            self.inputs |= {parent: self._sources_of(parent) for parent in fixed}
        return {rv: nodes[rv] for rv in TopologicalSorter(causes).static_order()}

    def _follows_action(self, variable: Any, path: tuple[Any, ...] = ()) -> bool:
        rv = self.aliases.get(variable, variable)
        if rv in self._parents:
            return rv not in path and any(
                self._follows_action(p, (*path, rv)) for p in self._parents[rv]
            )
        if variable in self._data:
            return any(source.column == self._action for source in self._sources_of(variable))
        return any(self._follows_action(v, path) for v in ancestors([variable]) if v in self._data)

    def _sources_of(self, variable: Any) -> list[Source]:
        if variable not in self._sources:
            columns = self.values[variable].reshape(len(self._table), -1).T
            self._sources[variable] = [
                find_source(variable.name, each, self._table, self._action, self._dose)
                for each in columns
            ]
        return self._sources[variable]


def _outcome_variable(observed: dict[Any, np.ndarray], y: np.ndarray, name: Hashable) -> Any:
    for rv, values in observed.items():
        if values.shape == y.shape and np.allclose(values, y, rtol=1e-6, atol=0):
            return rv
    raise InputError(
        f"None of the model's observed variables ({listing(rv.name for rv in observed)}) holds the "
        f"column {name!r}, row for row. Pass the table that the model was built from, without gaps, "
        "and keep the outcome in its own units: rescale the parameters instead."
    )
