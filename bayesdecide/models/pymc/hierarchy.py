"""Recognising hierarchical effects: groups' values that share a prior whose parameters are learned."""

from collections.abc import Hashable, Iterator, Sequence

import pymc as pm
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.traversal import toposort
from pytensor.scalar import Mul
from pytensor.tensor import TensorVariable
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.math import Dot
from pytensor.tensor.shape import Shape, Shape_i
from pytensor.tensor.subtensor import AdvancedSubtensor

from bayesdecide.models.pymc.arrays.codings import Lookup
from bayesdecide.models.pymc.graph import CausalGraph
from bayesdecide.models.pymc.interpreter import reached


def is_top_level(variable: TensorVariable, model: pm.Model) -> bool:
    """Tell whether a prior has no learned parameter, even by way of a non-centred form."""
    if reached(variable.owner.inputs, model.free_RVs):
        return False
    if not isinstance(variable.owner.op, pm.Normal) or variable.ndim == 0:
        return True
    products = [step for step in toposort(model.basic_RVs) if _is_elementwise_product(step)]
    return not _has_learned_scale(variable, products, model)


def grouping_columns(graph: CausalGraph, model: pm.Model) -> list[Hashable]:
    """Return the columns that the model uses only to pick each group's hierarchical effects."""
    steps = list(toposort([node.variable for node in graph.nodes]))
    names = dict.fromkeys(factor.column for factor in graph.features)
    return [name for name in names if _only_picks_effects(name, steps, graph, model)]


def _only_picks_effects(
    name: Hashable, steps: Sequence[Apply], graph: CausalGraph, model: pm.Model
) -> bool:
    for array, codings in graph.codings.items():
        if not any(name in coding.columns for coding in codings):
            continue
        factors = [factor for coding in codings for factor in coding.factors]
        lookups = [factor for factor in factors if isinstance(factor, Lookup)]
        if len(lookups) < len(factors) or any(lookup.column != name for lookup in lookups):
            return False
        n_groups = len(lookups[0].by_level)
        for step, others in _uses(array, steps):
            if not (isinstance(step.op, AdvancedSubtensor) or _is_matrix_product(step)):
                return False
            parameters = reached(others, [*model.free_RVs, *graph.arrays])
            effects = [
                variable
                for variable in parameters
                if max(graph.shapes.get(variable, ()), default=0) >= n_groups
            ]
            if not effects or not all(_is_pooled(effect, steps, model) for effect in effects):
                return False
    return True


def _uses(array: Variable, steps: Sequence[Apply]) -> Iterator[tuple[Apply, list[Variable]]]:
    """Yield each step that combines an array's values with something else, and its other inputs."""
    forms = {array}  # such as the array cast to integers
    for step in steps:
        if forms.isdisjoint(step.inputs) or isinstance(step.op, Shape | Shape_i):
            continue
        others = [variable for variable in step.inputs if variable not in forms]
        if isinstance(step.op, Elemwise | DimShuffle) and not others:
            forms.update(step.outputs)
        else:
            yield step, others


def _is_pooled(variable: TensorVariable, steps: Sequence[Apply], model: pm.Model) -> bool:
    """Tell whether the groups' values share learned parameters, in the centred or the non-centred form."""
    if reached(variable.owner.inputs, model.free_RVs):
        return True
    products = [step for step in steps if _is_elementwise_product(step) or _is_matrix_product(step)]
    return _has_learned_scale(variable, products, model)


def _has_learned_scale(
    variable: TensorVariable, products: Sequence[Apply], model: pm.Model
) -> bool:
    """Tell whether one of some products multiplies a variable by constrained ones, such as a spread."""
    constrained = {free for free in model.free_RVs if model.rvs_to_transforms[free] is not None}
    constrained.discard(variable)
    for product in products:
        factors = [set(reached([factor], model.free_RVs)) for factor in product.inputs]
        if {variable} in factors and any(free and free <= constrained for free in factors):
            return True
    return False


def _is_elementwise_product(step: Apply) -> bool:
    return isinstance(getattr(step.op, "scalar_op", None), Mul)


def _is_matrix_product(step: Apply) -> bool:
    return isinstance(getattr(step.op, "core_op", step.op), Dot)
