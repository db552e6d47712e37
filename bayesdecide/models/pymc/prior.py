"""Drawing from the prior of a user's model, as the sampler sees it.

Forward sampling ignores ``transform=``, where the sampler confines the variable to the transform's
range. So the draws that fall outside that range are rejected. For ordered values that are
exchangeable, sorting a draw has the same result and wastes none.
"""

from collections.abc import Sequence

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.transforms import Ordered, _default_transform
from pymc.initial_point import make_initial_point_expression
from pymc.logprob.transforms import ChainedTransform, Transform
from pytensor.compile import Function
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.op import RandomVariable

from bayesdecide.errors import InputError
from bayesdecide.messages.text import listing
from bayesdecide.models.base import Samples
from bayesdecide.models.pymc.interpreter import INTERPRETED, substitute

# For each draw that is kept. More would accept rarer orders, but refuse more slowly.
_MOST_TRIES = 1000
_DRAWS_IN_CREDIT = 5  # so that a run of bad luck at the start refuses nothing
_ROUNDING = 1e-8  # of a value that is transformed and transformed back


def draw_prior(
    model: pm.Model, parameters: Sequence[TensorVariable], count: int, seed: int
) -> Samples:
    """Return draws of some free variables, or refuse a prior that cannot be drawn from."""
    confined = [rv for rv in model.free_RVs if _added_transforms(rv, model)]
    ops = [source.owner.op for source in ancestors([*parameters, *confined]) if source.owner]
    if model.potentials or any(isinstance(op, pm.Flat | pm.HalfFlat) for op in ops):
        raise InputError(
            "This model's prior cannot be drawn from, because it has a flat prior or a pm.Potential, "
            "which forward sampling ignores."
        )
    draw = _proposal(model, parameters, confined, seed)
    kept: list[list[np.ndarray]] = []
    n_tries = 0
    while len(kept) < count:
        n_tries += 1
        if n_tries > _MOST_TRIES * (len(kept) + _DRAWS_IN_CREDIT):
            raise InputError(
                f"This model's prior cannot be drawn from: {listing(rv.name for rv in confined)} "
                "almost never fall where their transforms confine them. Give ordered values one "
                "common prior, or build them from positive increments."
            )
        try:
            with np.errstate(all="ignore"):
                is_kept, *values = draw()
        except NotImplementedError as error:
            raise InputError(
                "This model's prior cannot be drawn from, because one of its distributions has only "
                "a density. Give a CustomDist dist= or random=."
            ) from error
        if is_kept:
            kept.append([np.array(value) for value in values])
    return {
        str(variable.name): np.array(values)
        for variable, values in zip(parameters, zip(*kept, strict=True), strict=True)
    }


def _proposal(
    model: pm.Model,
    parameters: Sequence[TensorVariable],
    confined: Sequence[TensorVariable],
    seed: int,
) -> Function:
    """Return a function that gives whether a forward draw is in range, and then its parameters."""
    is_in_range = pt.all([np.array(True), *(_is_in_range(rv, model) for rv in confined)])
    outputs = [is_in_range, *parameters, *confined]
    # From the last to the first, since sorting one variable rebuilds those that depend on it.
    for variable in reversed(confined):
        if _is_sortable(variable, model):
            outputs = substitute(outputs, {variable: pt.sort(variable, axis=-1)})
    return pm.compile([], outputs[: 1 + len(parameters)], random_seed=seed, mode=INTERPRETED)


def starting_point(model: pm.Model) -> Samples | None:
    """Return where the sampler starts as one draw, if it is finite. A vague prior's draws overflow."""
    point = make_initial_point_expression(
        free_rvs=model.free_RVs,
        rvs_to_transforms=model.rvs_to_transforms,
        initval_strategies=model.rvs_to_initial_values,
    )
    with np.errstate(all="ignore"):
        values = pm.compile([], point, random_seed=0, mode=INTERPRETED)()
    if not all(np.isfinite(value).all() for value in values):
        return None
    return {rv.name: value[None] for rv, value in zip(model.free_RVs, values, strict=True)}


def transforms_of(variable: TensorVariable, model: pm.Model) -> list[Transform]:
    """Return the transforms under which a free variable is sampled, in order."""
    transform = model.rvs_to_transforms[variable]
    if isinstance(transform, ChainedTransform):
        return list(transform.transform_list)
    return [] if transform is None else [transform]


def _added_transforms(variable: TensorVariable, model: pm.Model) -> list[Transform]:
    """Return the transforms beyond the distribution's own, whose range is just its support."""
    transforms = transforms_of(variable, model)
    default = _default_transform(variable.owner.op, variable)
    return transforms[1:] if transforms and type(transforms[0]) is type(default) else transforms


def _is_in_range(variable: TensorVariable, model: pm.Model) -> TensorVariable:
    transform = model.rvs_to_transforms[variable]
    inputs = variable.owner.inputs
    restored = transform.backward(transform.forward(variable, *inputs), *inputs)
    return pt.all(pt.abs(restored - variable) <= _ROUNDING * pt.abs(variable).max())


def _is_sortable(variable: TensorVariable, model: pm.Model) -> bool:
    """Tell whether a variable is ordered upward along an axis on which its values share one prior."""
    added = _added_transforms(variable, model)
    op = variable.owner.op
    if len(added) != 1 or not isinstance(added[0], Ordered):
        return False
    if not added[0].ascending or not isinstance(op, RandomVariable):
        return False
    parameters = op.dist_params(variable.owner)
    return op.ndim_supp == 0 and all(
        parameter.type.shape[-1:] in ((), (1,)) for parameter in parameters
    )
