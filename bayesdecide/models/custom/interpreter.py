"""Evaluating parts of a PyTensor graph without compiling them, and without touching the model."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.compile import Mode, SharedVariable
from pytensor.graph.basic import Variable
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable

# Interpreting the graph starts at once, where compiling it would take longer than the whole job.
INTERPRETED = Mode(linker="py", optimizer="fast_compile").excluding(
    "local_mul_canonizer", "local_add_canonizer"
)
# What PyTensor and NumPy raise when arrays do not fit together.
SHAPE_ERRORS = (ValueError, IndexError, AssertionError, TypeError)

Values = Mapping[TensorVariable, np.ndarray]


def evaluate(outputs: Sequence[TensorVariable], given: Values) -> list[np.ndarray]:
    """Return the values of some variables, when others have values of their usual shapes."""
    inputs = {variable: variable.type() for variable in reached(outputs, given)}
    replaced = graph_replace(list(outputs), inputs, strict=False) if inputs else list(outputs)
    function = pytensor.function(
        list(inputs.values()), replaced, mode=INTERPRETED, on_unused_input="ignore"
    )
    with np.errstate(all="ignore"):
        return function(*(np.asarray(given[variable], variable.dtype) for variable in inputs))


def log_density(
    variable: TensorVariable, point: TensorVariable, *, parents: Iterable[TensorVariable]
) -> TensorVariable:
    """Return a variable's log density, as a function of the model's other random variables.

    For some distributions ``pm.logp`` copies the graph, and would then draw those afresh.
    """
    others = [each for each in parents if each is not variable]
    stand_ins = {each: each.type() for each in reached([variable], others)}
    detached = graph_replace(variable, stand_ins) if stand_ins else variable
    value = point.type()
    density = pm.logp(detached, value, warn_rvs=False)
    originals = {stand_in: each for each, stand_in in stand_ins.items()} | {value: point}
    return graph_replace(density, {each: originals[each] for each in reached([density], originals)})


def placeholder(variable: TensorVariable, *, by_draw: bool = False) -> TensorVariable:
    """Return an input that holds any number of units. Lengths of one stay, since they broadcast."""
    shape = tuple(1 if length == 1 else None for length in variable.type.shape)
    return pt.tensor(dtype=variable.dtype, shape=(None, *shape) if by_draw else shape)


def reached(outputs: Iterable[Variable], stops: Iterable[TensorVariable]) -> list[TensorVariable]:
    """Return those of `stops` that the outputs depend on other than by way of another, in order."""
    stops = list(stops)
    found = set(ancestors(outputs, blockers=stops))
    return [stop for stop in stops if stop in found]


def stored_value(variable: Variable) -> np.ndarray | None:
    """Return the array in a constant or a data container, or None for any other variable."""
    if isinstance(variable, pt.TensorConstant):
        return variable.data
    if isinstance(variable, SharedVariable) and isinstance(variable, TensorVariable):
        return variable.get_value(borrow=True)
    return None
