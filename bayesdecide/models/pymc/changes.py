"""Changing a user's model without knowing what is in it: its priors' widths, or its outcomes.

A change of width is a term added to the log density, so one expression serves both to weigh the draws in hand
and to sample the changed model.
"""

from collections.abc import Mapping

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.distributions.distribution import support_point
from pymc.distributions.transforms import Ordered, ZeroSumTransform
from pymc.logprob.transforms import LogTransform
from pytensor.graph.basic import Variable
from pytensor.tensor import TensorVariable

from bayesdecide.models.base import Samples, Setting
from bayesdecide.models.pymc.hierarchy import is_top_level
from bayesdecide.models.pymc.interpreter import INTERPRETED, log_density, reached, substitute
from bayesdecide.models.pymc.prior import transforms_of

_SWEEP_STEP = 2.0  # a sweep halves and doubles a width


def settings_of(model: pm.Model) -> dict[str, Setting]:
    """Return a factor of one on each continuous variable's width. A sweep moves the top-level ones."""
    return {
        rv.name: Setting(1.0, step=_SWEEP_STEP if is_top_level(rv, model) else 1.0)
        for rv in model.free_RVs
        if rv.dtype.startswith("float")
    }


def with_change(model: pm.Model, settings: Mapping[str, float]) -> pm.Model:
    """Add a change to a model, which must be a copy, and return it."""
    with model:
        pm.Potential("changed_by_study", _log_ratio(model, settings))
    return model


def with_outcomes(model: pm.Model, name: str, outcomes: np.ndarray) -> pm.Model:
    """Return a model, made from a copy that is given up, in which a variable has other observations."""
    # PyMC cannot clone initial values, so they are taken off and put back.
    initial_values = {rv.name: model.rvs_to_initial_values[rv] for rv in model.free_RVs}
    for variable in model.free_RVs:
        model.set_initval(variable, None)
    observed = pm.observe(model, {name: outcomes.astype(model[name].dtype)})
    for variable in observed.free_RVs:
        if not isinstance(initial_values[variable.name], Variable):  # that is of the old graph
            observed.set_initval(variable, initial_values[variable.name])
    return observed


def log_change(
    model: pm.Model, settings: Mapping[str, float], samples: Samples
) -> np.ndarray | None:
    """Return the change at each draw, or None if the draws lack a variable that it needs."""
    term = _log_ratio(model, settings)
    needed = reached([term], model.free_RVs)
    if any(rv.name not in samples for rv in needed):
        return None
    inputs = [rv.type() for rv in needed]
    (term,) = substitute([term], dict(zip(needed, inputs, strict=True)))
    # A density mentions its own variable for its shape alone, so none is drawn here.
    function = pytensor.function(inputs, term, mode=INTERPRETED, on_unused_input="ignore")
    n_draws = len(next(iter(samples.values())))
    draws = [samples[str(rv.name)] for rv in needed]
    with np.errstate(all="ignore"):
        changes = [function(*(values[draw] for values in draws)) for draw in range(n_draws)]
    return np.array(changes, float)


def _log_ratio(model: pm.Model, settings: Mapping[str, float]) -> TensorVariable:
    """Return the term that some changes add to the log density."""
    term = pt.constant(0.0, dtype="float64")
    for name, factor in settings.items():
        if name == "likelihood":
            term += (factor - 1) * _log_likelihood(model)
        else:
            term += _change_of_width(model[name], model, factor)
    return term


def _log_likelihood(model: pm.Model) -> TensorVariable:
    observed = {rv: model.rvs_to_values[rv] for rv in model.observed_RVs}
    densities = [log_density(rv, y, parents=model.basic_RVs).sum() for rv, y in observed.items()]
    return substitute([pt.add(0, *densities)], observed)[0]


def _change_of_width(variable: TensorVariable, model: pm.Model, factor: float) -> TensorVariable:
    """Return the log ratio of a variable's widened prior to its own, up to a constant."""
    before = log_density(variable, variable, parents=model.basic_RVs).sum()
    transforms = transforms_of(variable, model)
    if all(
        isinstance(transform, LogTransform | ZeroSumTransform | Ordered) for transform in transforms
    ):
        is_positive = any(
            isinstance(transform, LogTransform)
            or (isinstance(transform, Ordered) and transform.positive)
            for transform in transforms
        )
        centre = 0 if is_positive else support_point(variable)
        shrunk = centre + (variable - centre) / factor
        return log_density(variable, shrunk, parents=model.basic_RVs).sum() - before
    # A bounded variable cannot be stretched, so its density is flattened instead.
    is_normal = isinstance(variable.owner.op, pm.TruncatedNormal)
    power = factor**-2 if is_normal else 1 / factor
    return (power - 1) * before
