"""Widening or narrowing the priors in a user's model, without knowing what they are.

A change is a term added to the log density, so one expression serves both to weigh the draws in hand
and to sample the changed model.
"""

from collections.abc import Mapping
from typing import Any

import cloudpickle
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.distributions.distribution import support_point
from pymc.logprob.transforms import LogTransform
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import ancestors
from pytensor.scalar import Mul

from bayesdecide.models.base import Samples, Setting
from bayesdecide.models.custom.nodes import INTERPRETED


def settings_of(model: pm.Model) -> dict[str, Setting]:
    """Return a factor of one on each continuous variable's width. A sweep moves the top-level ones."""
    return {
        rv.name: Setting(1.0, 2.0 if _is_top_level(rv, model) else 1.0)
        for rv in model.free_RVs
        if rv.dtype.startswith("float")
    }


def with_change(model: pm.Model, settings: Mapping[str, float]) -> pm.Model:
    """Return a changed copy of the model."""
    changed = cloudpickle.loads(cloudpickle.dumps(model))  # PyMC's own copy refuses initial values
    with changed:
        pm.Potential("changed_by_study", _term(changed, settings))
    return changed


def log_change(
    model: pm.Model, settings: Mapping[str, float], samples: Samples
) -> np.ndarray | None:
    """Return the change at each draw, or None if the draws lack a variable that it needs."""
    term = _term(model, settings)
    needed = _free_parents([term], model)
    if any(rv.name not in samples for rv in needed):
        return None
    inputs = [rv.type() for rv in needed]
    term = graph_replace(term, dict(zip(needed, inputs, strict=True)))
    # A density mentions its own variable for its shape alone, so none is drawn here.
    function = pytensor.function(inputs, term, mode=INTERPRETED, on_unused_input="ignore")
    draws = range(len(next(iter(samples.values()))))
    with np.errstate(all="ignore"):
        return np.array([function(*(samples[rv.name][s] for rv in needed)) for s in draws], float)


def _term(model: pm.Model, settings: Mapping[str, float]) -> Any:
    term = pt.constant(0.0, dtype="float64")
    for name, factor in settings.items():
        if name == "likelihood":
            seen = {rv: model.rvs_to_values[rv] for rv in model.observed_RVs}
            total = pt.add(0, *(pm.logp(rv, value).sum() for rv, value in seen.items()))
            term += (factor - 1) * graph_replace(total, seen, strict=False)
            continue
        rv = model[name]
        transform, before = model.rvs_to_transforms[rv], pm.logp(rv, rv).sum()
        if transform is None or isinstance(transform, LogTransform):
            centre = support_point(rv) if transform is None else 0
            stretched = pm.logp(rv, centre + (rv - centre) / factor)
            term += stretched.sum() - before
        else:  # a bounded variable cannot be stretched, so its density is flattened instead
            term += (1 / factor - 1) * before
    return term


def _free_parents(outputs: list[Any], model: pm.Model) -> list[Any]:
    reached = set(ancestors(outputs, blockers=model.free_RVs))
    return [rv for rv in model.free_RVs if rv in reached]


def _is_top_level(rv: Any, model: pm.Model) -> bool:
    """Tell whether a prior has no learned parameter, even by way of a non-centred form."""
    if _free_parents(rv.owner.inputs, model):
        return False
    if not isinstance(rv.owner.op, pm.Normal) or rv.ndim == 0:
        return True
    positive = [v for v in model.free_RVs if model.rvs_to_transforms[v] is not None]
    for product in (v.owner for v in ancestors(model.basic_RVs) if v.owner):
        if isinstance(getattr(product.op, "scalar_op", None), Mul):
            factors = [_free_parents([factor], model) for factor in product.inputs]
            if [rv] in factors and any(own and set(own) <= set(positive) for own in factors):
                return False
    return True
