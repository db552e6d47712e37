"""Statistics of the fitted rows that a model computes for itself, such as ``x.mean()``.

The parameters were learned with these at their fitted values, so they keep those values for new
units and other actions. A statistic is recognised by a property and not by its name: it depends on
per-row data and on no parameter, and its shape stays the same when every row is given twice.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pytensor
from pytensor.graph.basic import Variable
from pytensor.graph.replace import vectorize_graph
from pytensor.graph.traversal import ancestors, toposort
from pytensor.tensor import TensorVariable
from pytensor.tensor.basic import Join
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.random.type import RandomType
from pytensor.tensor.shape import Shape, Shape_i

from bayesdecide.models.pymc.interpreter import (
    INTERPRETED,
    SHAPE_ERRORS,
    Values,
    placeholder,
    reached,
)


def fitted_summaries(
    outputs: Sequence[Variable],
    *,
    arrays: Values,
    parameters: Sequence[TensorVariable],
    is_moved: Callable[[TensorVariable], bool],
) -> dict[TensorVariable, np.ndarray]:
    """Return the statistics that some outputs use, with their values in the fitted rows.

    Parameters
    ----------
    outputs : list of variables
    arrays : dict
        The per-row data.
    parameters : list of variables
    is_moved : callable
        Tells whether an array changes with the action.
    """
    candidates = _candidates(outputs, arrays, parameters)
    if not candidates:
        return {}
    inputs: dict[Any, Any] = {array: placeholder(array) for array in reached(candidates, arrays)}
    try:
        function = pytensor.function(
            list(inputs.values()),
            vectorize_graph(candidates, inputs),
            mode=INTERPRETED,
            on_unused_input="ignore",
        )
        once = function(*(arrays[array] for array in inputs))
        twice = function(*(np.concatenate([arrays[array]] * 2) for array in inputs))
    except SHAPE_ERRORS:  # the model holds for this number of rows alone, and will be refused
        return {}
    summaries = {}
    for candidate, value, doubled in zip(candidates, once, twice, strict=True):
        if value.shape != doubled.shape:
            continue
        # The share treated in each group is a path for the effect, and no constant to centre by.
        is_plain = value.size == 1 or _is_by_column(candidate, arrays)
        if is_plain or not any(map(is_moved, reached([candidate], arrays))):
            summaries[candidate] = np.array(value)
    needed = set(ancestors(outputs, blockers=[*summaries, *arrays, *parameters]))
    return {summary: value for summary, value in summaries.items() if summary in needed}


def _is_by_column(summary: TensorVariable, arrays: Values) -> bool:
    """Tell whether a statistic never combines different arrays, except to set them side by side."""
    for step in toposort([summary], blockers=list(arrays)):
        used = {frozenset(reached([source], arrays)) for source in step.inputs} - {frozenset()}
        if len(used) > 1 and not isinstance(step.op, Join):
            return False
    return True


def _candidates(
    outputs: Sequence[Variable], arrays: Values, parameters: Sequence[TensorVariable]
) -> list[TensorVariable]:
    """Return the variables that come from the values of data alone, by steps that may combine rows."""
    from_data: set[Variable] = set(arrays)
    random: set[Variable] = set(parameters)
    combined: dict[Variable, None] = {}
    for step in toposort(outputs, blockers=[*arrays, *parameters]):
        if any(source in random or isinstance(source.type, RandomType) for source in step.inputs):
            random.update(step.outputs)
        elif not isinstance(step.op, Shape | Shape_i) and from_data.intersection(step.inputs):
            from_data.update(step.outputs)
            is_row_by_row = isinstance(step.op, Elemwise | DimShuffle)
            if not is_row_by_row or any(source in combined for source in step.inputs):
                combined.update(dict.fromkeys(step.outputs))
    return [
        variable
        for variable in combined
        if isinstance(variable, TensorVariable) and variable not in arrays
    ]
