"""Rebuilding a PyMC distribution for any number of units.

A model's graph has the number of fitted rows written into its types and its inner graphs, so that
replacing its inputs is not enough.
"""

from collections.abc import Mapping
from typing import Any

import pytensor.tensor as pt
from pymc.distributions.custom import CustomSymbolicDistRV
from pymc.distributions.distribution import SymbolicRandomVariable
from pymc.distributions.shape_utils import change_dist_size, rv_size_is_none
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.traversal import toposort
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.shape import Shape


def resized(variable: TensorVariable, size: TensorVariable) -> TensorVariable:
    """Return a variable with `size` values."""
    op = variable.owner.op
    if isinstance(op, CustomSymbolicDistRV):
        # PyMC would go back to the parameters that it was first given, even in a copy of the model.
        return op(pt.stack([size]), *variable.owner.inputs[1:])
    return change_dist_size(variable, (size,))


def rebuilt(
    variable: TensorVariable,
    replacements: Mapping[TensorVariable, TensorVariable],
    size: TensorVariable,
) -> TensorVariable:
    """Return a variable with `size` values, and with some ancestors replaced by ones of any length."""
    return _replaced(resized(_replaced(variable, replacements), size), {})


def _replaced(
    variable: TensorVariable, replacements: Mapping[TensorVariable, TensorVariable]
) -> TensorVariable:
    new: dict[Any, Any] = dict(replacements)
    for step in toposort([variable], blockers=list(replacements)):
        inputs = [new.get(source, source) for source in step.inputs]
        size = _stated_size(inputs[0]) if isinstance(step.op, Shape) else None
        if size is not None:
            # Otherwise a mixture's old component would be drawn, only for its shape.
            outputs: list[Variable] = [size]
        elif inputs == step.inputs:
            continue
        elif isinstance(step.op, SymbolicRandomVariable):
            # Its own checks would insist on the old length. Resizing builds it afresh.
            outputs = Apply(step.op, inputs, [old.type() for old in step.outputs]).outputs
        else:
            outputs = step.op.make_node(*inputs).outputs
        for old, output in zip(step.outputs, outputs, strict=True):
            new.setdefault(old, output)
    return new.get(variable, variable)


def _stated_size(variable: Variable) -> Variable | None:
    step = variable.owner
    if step is None or not isinstance(step.op, RandomVariable) or step.op.ndim_supp:
        return None
    size = step.op.size_param(step)
    return None if rv_size_is_none(size) else size
