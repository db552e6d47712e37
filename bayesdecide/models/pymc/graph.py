"""Reading a PyMC model as a causal graph: what the outcome depends on, and what follows the action."""

from collections.abc import Hashable, Iterable, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pytensor.compile import SharedVariable
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable

from bayesdecide.data import tables
from bayesdecide.errors import InputError
from bayesdecide.messages.text import count, listing
from bayesdecide.models.pymc.arrays.codings import Coding, Line, Lookup
from bayesdecide.models.pymc.arrays.columns import Column
from bayesdecide.models.pymc.arrays.dependence import Cause
from bayesdecide.models.pymc.arrays.sources import Sources
from bayesdecide.models.pymc.interpreter import evaluate, reached, stored_value
from bayesdecide.models.pymc.likelihoods import exact_likelihood
from bayesdecide.models.pymc.nodes import ExactNode, Node, Parents, SimulatedNode
from bayesdecide.models.pymc.resizing import resized
from bayesdecide.models.pymc.summaries import fitted_summaries
from bayesdecide.models.pymc.unsupported import predicting, require_univariate

_FEWEST_GROUPS = 4  # a pair or a triple may be anything, such as a mixture's weights


class CausalGraph:
    """The part of a model that leads to the outcome.

    Attributes
    ----------
    mediators : list of Node
        In causal order.
    outcome : Node
    parameters : list
        The free variables that they depend on.
    codings : dict
        The per-row arrays that they depend on, each with a coding for each of its columns.
    observed : dict
        The values of each observed variable.
    arrays : dict
        The fitted values of the per-row containers and observed variables.
    shapes : dict
        The shape of each free variable.
    """

    def __init__(
        self, model: pm.Model, table: pd.DataFrame, outcome: Hashable, sources: Sources
    ) -> None:
        self._free = model.free_RVs
        self._sources = sources
        self._labels = _column_labels(model)
        self._n_rows = len(table)
        self.observed = observed_values(model)
        shapes = evaluate([rv.shape for rv in self._free], {})
        self.shapes = dict(zip(self._free, map(tuple, shapes), strict=True))
        target = _outcome_variable(self.observed, table, outcome)
        self._other_observed: dict[Any, np.ndarray] = {
            rv: values for rv, values in self.observed.items() if rv is not target
        }
        self.arrays = self._per_row_arrays(model)
        self._causes: dict[TensorVariable, Cause] = self._find_mediators()
        self.codings: dict[TensorVariable, list[Coding]] = {}
        *self.mediators, self.outcome = self._trace_back(target)
        used = {parameter for node in self.nodes for parameter in node.parents.parameters}
        self.parameters = [rv for rv in self._free if rv in used]
        self._require_path_from_action()

    @property
    def nodes(self) -> list[Node]:
        """The mediators, and last the outcome."""
        return [*self.mediators, self.outcome]

    @property
    def features(self) -> list[Line | Lookup]:
        """The factors of the codings that are read from the units' columns."""
        moved = [self._sources.action.column.name, *self._causes]
        return [factor for factor in self._factors(self.codings) if factor.column not in moved]

    def _per_row_arrays(self, model: pm.Model) -> dict[TensorVariable, np.ndarray]:
        stored: dict[Any, np.ndarray | None] = {
            variable: stored_value(variable)
            for variable in ancestors(model.basic_RVs)
            if isinstance(variable, SharedVariable)
        }
        stored.update(self._other_observed)
        return {
            variable: values
            for variable, values in stored.items()
            if values is not None and values.shape[:1] == (self._n_rows,)
        }

    def _trace_back(self, target: TensorVariable) -> list[Node]:
        """Return the outcome and the mediators behind it, in causal order."""
        nodes: dict[TensorVariable, Node] = {}
        causes: dict[TensorVariable, list[TensorVariable]] = {}
        waiting = [target]
        while waiting:
            variable = waiting.pop()
            if variable not in nodes:
                nodes[variable] = self._node(variable)
                causes[variable] = self._mediators_behind(nodes[variable].parents.mediated)
                waiting += causes[variable]
        try:
            return [nodes[variable] for variable in TopologicalSorter(causes).static_order()]
        except CycleError as error:
            raise InputError(
                f"The observed variables {listing(rv.name for rv in error.args[1][1:])} depend "
                "on their own values. Write each as a function of what came before it."
            ) from error

    def _node(self, variable: TensorVariable) -> Node:
        require_univariate(variable)
        likelihood = exact_likelihood(variable)
        with predicting(variable):
            parents = self._parents(variable)
            if likelihood is None:
                return SimulatedNode(variable, parents)
            return ExactNode(variable, parents, likelihood)

    def _parents(self, variable: TensorVariable) -> Parents:
        """Return what a variable depends on directly, and learn the codings of those arrays."""
        outputs = _distribution_of(variable)
        summaries = self._summaries(outputs)
        parents = reached(outputs, [*self._free, *self._other_observed, *self.arrays, *summaries])
        parameters = [rv for rv in self._free if rv in parents]
        self._require_population_parameters(parameters)
        arrays = [array for array in self.arrays if array in parents]
        for array in arrays:
            self._learn_codings(array)
            self._require_no_empty_product(array)
        self._require_no_action_by_group(variable, arrays)
        mediated = [array for array in arrays if self._mediators_behind([array])]
        not_per_row = {
            rv: values
            for rv, values in self._other_observed.items()
            if rv in parents and rv not in arrays
        }
        return Parents(
            parameters=parameters,
            mediated=mediated,
            fixed=[array for array in arrays if array not in mediated],
            constants=summaries | not_per_row,
        )

    def _learn_codings(self, array: TensorVariable) -> None:
        if array in self._causes:
            self.codings[array] = [Coding.of(Line(array, intercept=0, slope=1))]
        elif array not in self.codings:
            mediators = list(self._causes.values())
            columns = _columns(array, self.arrays[array])
            # A matrix's coordinates name its columns, as a container's name does a single one.
            for index, label in enumerate(self._labels.get(array.name, ())):
                if any(label == source.name for source in self._sources.columns):
                    columns[index] = Column(label, columns[index].cells)
            self.codings[array] = [
                self._sources.coding(column, mediators, in_matrix=len(columns) > 1)
                for column in columns
            ]

    def _require_no_empty_product(self, array: TensorVariable) -> None:
        """Refuse a column of zeros beside the action's, which may be its product with an untreated level."""
        has_action = any(
            self._sources.action.column.name in coding.columns for coding in self.codings[array]
        )
        if has_action and not self.arrays[array].any(axis=0).all():
            raise InputError(
                f"The model's data {array.name!r} holds the action, and a column that is zero in "
                "every fitted row, so nothing shows what that column is under another action. Drop "
                "it, or compute the products with the action inside the model."
            )

    def _factors(self, arrays: Iterable[TensorVariable]) -> list[Line | Lookup]:
        return [
            factor
            for array in arrays
            for coding in self.codings[array]
            for factor in coding.factors
        ]

    def _mediators_behind(self, arrays: Iterable[TensorVariable]) -> list[TensorVariable]:
        columns = [factor.column for factor in self._factors(arrays)]
        return [mediator for mediator in self._causes if mediator in columns]

    def _summaries(self, outputs: Sequence[Variable]) -> dict[TensorVariable, np.ndarray]:
        return fitted_summaries(
            outputs, arrays=self.arrays, parameters=self._free, is_moved=self._is_moved
        )

    def _is_moved(self, array: TensorVariable) -> bool:
        causes = [self._sources.action, *self._causes.values()]
        columns = _columns(array, self.arrays[array])
        return any(self._sources.is_moved(column, causes) for column in columns)

    def _find_mediators(self) -> dict[TensorVariable, Cause]:
        """Return the observed variables whose distributions depend on the action or on each other's.

        Plain arrays count here, so that a mediator is refused for one, and never taken for a feature.
        """
        shared_by_rows = [rv for rv in self._free if self._n_rows not in self.shapes[rv]]
        inputs = {}
        for variable, values in self._other_observed.items():
            if values.shape != (self._n_rows,):
                continue
            if self._sources.is_action(*_columns(variable, values)):
                continue  # a model of the propensity
            stops = [*shared_by_rows, *(rv for rv in self._other_observed if rv is not variable)]
            inputs[variable] = self._row_columns(_distribution_of(variable), stops)
        mediators: dict[TensorVariable, Cause] = {}
        waiting = [self._sources.action]
        while waiting:
            cause = waiting.pop()
            for variable in [rv for rv in inputs if rv not in mediators]:
                if any(self._sources.is_moved(column, [cause]) for column in inputs[variable]):
                    mediators[variable] = self._sources.mediator(
                        variable, self._other_observed[variable]
                    )
                    waiting.append(mediators[variable])
        return mediators

    def _row_columns(
        self, outputs: Sequence[Variable], stops: Sequence[TensorVariable]
    ) -> list[Column]:
        """Return the columns of every array behind some outputs, with those by group spread over rows."""
        by_row = []
        for variable, values in self._stored(outputs, stops).items():
            if self._n_rows in values.shape:
                by_row += _columns(
                    variable, np.moveaxis(values, values.shape.index(self._n_rows), 0)
                )
        return by_row + self._group_columns(outputs, by_row)

    def _group_columns(self, outputs: Sequence[Variable], by_row: Sequence[Column]) -> list[Column]:
        """Return the arrays that have a value for each group, as each row's index would pick them."""
        indexes = [
            column.numbers.astype(int)
            for column in by_row
            if column.is_numeric
            and column.is_label
            and column.numbers.min() >= 0
            and not self._sources.is_action(column)
        ]
        return [
            picked
            for variable, values in self._stored(outputs, stops=()).items()
            for index in indexes
            if values.shape[:1] == (index.max() + 1,) and len(values) >= _FEWEST_GROUPS
            for picked in _columns(variable, values[index])
        ]

    def _stored(
        self, outputs: Sequence[Variable], stops: Sequence[TensorVariable]
    ) -> dict[Variable, np.ndarray]:
        stored = {
            variable: self._other_observed.get(variable, stored_value(variable))
            for variable in ancestors(outputs, blockers=stops)
        }
        return {variable: values for variable, values in stored.items() if values is not None}

    def _require_no_action_by_group(
        self, variable: TensorVariable, arrays: Sequence[TensorVariable]
    ) -> None:
        by_row = [column for array in arrays for column in _columns(array, self.arrays[array])]
        for picked in self._group_columns(_distribution_of(variable), by_row):
            if self._sources.is_moved(picked, [self._sources.action]):
                raise InputError(
                    f"The model's data {picked.name!r} has a value for each group, and the action "
                    "determines it, so it cannot be set for one unit. Put the action in pm.Data with "
                    "a value for each row, and compute from that inside the model."
                )

    def _require_population_parameters(self, parameters: Sequence[TensorVariable]) -> None:
        """Refuse free variables whose draws hold only for the fitted rows or the logged actions."""
        for variable in parameters:
            priors = [
                argument
                for rv in ancestors([variable])
                if rv in self.shapes
                for argument in rv.owner.inputs
            ]
            arrays = reached(priors, [*self.arrays, *self._summaries(priors)])
            is_moved = any(self._is_moved(array) for array in arrays if array in self.arrays)
            if is_moved or self.shapes[variable][:1] == (self._n_rows,):
                raise InputError(
                    f"The free variable {variable.name!r} has a value for each row or depends on the "
                    "action, so its draws do not hold for new units or other actions. Marginalise "
                    "it, or use a basis such as gp.HSGP."
                )

    def _require_path_from_action(self) -> None:
        action = self._sources.action.column.name
        for node in self.nodes:
            columns = [factor.column for factor in self._factors(node.parents.arrays)]
            if action not in columns and not node.parents.mediated:
                raise InputError(
                    f"The model's {node.name!r} does not depend on {action!r} in a way that "
                    "can be set. Put the action in a pm.Data container, with a value for each row: "
                    "a plain array cannot be intervened on."
                )


def observed_values(model: pm.Model) -> dict[TensorVariable, np.ndarray]:
    """Return what each observed variable was observed to be."""
    values = evaluate([model.rvs_to_values[rv] for rv in model.observed_RVs], {})
    return dict(zip(model.observed_RVs, values, strict=True))


def _column_labels(model: pm.Model) -> dict[str | None, Sequence[Hashable]]:
    """Return the coordinates along the second axis of each matrix that has them, by its name."""
    return {
        name: model.coords.get(dims[1]) or ()
        for name, dims in model.named_vars_to_dims.items()
        if len(dims) == 2
    }


def _distribution_of(variable: TensorVariable) -> list[Variable]:
    """Return what a variable's distribution is made from, without the number of fitted rows."""
    likelihood = exact_likelihood(variable)
    if likelihood is not None:
        return list(likelihood.parameters)
    return list(resized(variable, pt.scalar(dtype="int64")).owner.inputs)


def _columns(variable: Variable, values: np.ndarray) -> list[Column]:
    name = variable.name or "unnamed"
    return [Column(name, pd.Series(cells)) for cells in values.reshape(len(values), -1).T]


def _outcome_variable(
    observed: dict[TensorVariable, np.ndarray], table: pd.DataFrame, name: Hashable
) -> TensorVariable:
    y = tables.numbers(tables.column(table, name, "outcome"))
    if np.isnan(y).any():
        raise InputError(
            f"The outcome {name!r} is missing in {count(np.isnan(y).sum(), 'row')}. Drop those rows "
            "from the table before building the model. They can still be passed to decide as units."
        )
    for variable, values in observed.items():
        if values.shape == y.shape and np.allclose(values, y, rtol=1e-6, atol=0):
            return variable
    raise InputError(
        f"None of the model's observed variables ({listing(rv.name for rv in observed)}) holds the "
        f"column {name!r}, row for row. Pass the table that the model was built from, without gaps, "
        "and keep the outcome in its own units: rescale the parameters instead."
    )
