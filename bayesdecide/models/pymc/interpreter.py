"""Evaluating parts of a PyTensor graph without compiling them, and without touching the model."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.compile import Mode, SharedVariable
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import ancestors, toposort
from pytensor.tensor import TensorVariable

# Interpreting the graph starts at once, where compiling it would take longer than the whole job.
INTERPRETED = Mode(linker="py", optimizer="fast_compile").excluding(
    "local_mul_canonizer", "local_add_canonizer"
)
# What PyTensor and NumPy raise when arrays do not fit together.
SHAPE_ERRORS = (ValueError, IndexError, AssertionError, TypeError)

type Values = Mapping[TensorVariable, np.ndarray]


def evaluate(outputs: Sequence[TensorVariable], known: Values) -> list[np.ndarray]:
    """Return the values of some variables, when others have values of their usual shapes."""
    inputs = {variable: variable.type() for variable in reached(outputs, known)}
    function = pytensor.function(
        list(inputs.values()),
        substitute(outputs, inputs),
        mode=INTERPRETED,
        on_unused_input="ignore",
    )
    with np.errstate(all="ignore"):
        return function(*(np.asarray(known[variable], variable.dtype) for variable in inputs))


def substitute(
    outputs: Sequence[TensorVariable], replacements: Mapping[TensorVariable, TensorVariable]
) -> list[TensorVariable]:
    """Return the outputs with some ancestors replaced by variables of the same type.

    PyTensor's ``graph_replace`` fails where one of those depends on another, as in a hierarchy.
    """
    new: dict[Any, Any] = dict(replacements)
    for step in toposort(outputs, blockers=list(replacements)):
        inputs = [new.get(source, source) for source in step.inputs]
        if inputs != step.inputs:
            copied = step.clone_with_new_inputs(inputs)
            for old, output in zip(step.outputs, copied.outputs, strict=True):
                new.setdefault(old, output)
    return [new.get(output, output) for output in outputs]


def log_density(
    variable: TensorVariable, point: TensorVariable, *, parents: Iterable[TensorVariable]
) -> TensorVariable:
    """Return a variable's log density, as a function of the model's other random variables.

    For some distributions ``pm.logp`` copies the graph, and would then draw those afresh.
    """
    others = [parent for parent in parents if parent is not variable]
    stand_ins = {parent: parent.type() for parent in reached([variable], others)}
    (detached,) = substitute([variable], stand_ins)
    value = point.type()
    density = pm.logp(detached, value, warn_rvs=False)
    originals = {stand_in: parent for parent, stand_in in stand_ins.items()} | {value: point}
    return substitute([density], originals)[0]


def placeholder(variable: TensorVariable, *, by_draw: bool = False) -> TensorVariable:
    """Return an input that holds any number of units. Lengths of one stay, since they broadcast."""
    shape = tuple(1 if length == 1 else None for length in variable.type.shape)
    return pt.tensor(dtype=variable.dtype, shape=(None, *shape) if by_draw else shape)


def reached(outputs: Iterable[Variable], stops: Iterable[TensorVariable]) -> list[TensorVariable]:
    """Return those of `stops` that the outputs depend on other than by way of another, in order."""
    stops = list(stops)
    visited = set(ancestors(outputs, blockers=stops))
    return [stop for stop in stops if stop in visited]


def stored_value(variable: Variable) -> np.ndarray | None:
    """Return the array in a constant or a data container, or None for any other variable."""
    if isinstance(variable, pt.TensorConstant):
        return variable.data
    if isinstance(variable, SharedVariable) and isinstance(variable, TensorVariable):
        return variable.get_value(borrow=True)
    return None
