"""Checking that a trace belongs to a user's model, and taking the draws from it."""

from collections.abc import Mapping, Sequence

import numpy as np
import pymc as pm
import xarray as xr
from pytensor.compile import SharedVariable
from pytensor.tensor import TensorVariable

from bayesdecide.errors import InputError
from bayesdecide.messages.text import listing
from bayesdecide.models.pymc.graph import observed_values
from bayesdecide.models.pymc.labels import spellings, storable, without_aliases
from bayesdecide.models.pymc.traces import group_of


def checked_draws(
    trace: xr.DataTree,
    model: pm.Model,
    *,
    outcome: str,
    needed: Sequence[TensorVariable],
    shapes: Mapping[TensorVariable, tuple[int, ...]],
) -> xr.Dataset:
    """Return the (chain, draw, ...) draws of the free variables, in the model's own order of labels."""
    posterior = without_aliases(group_of(trace, "posterior"))
    absent = [variable.name for variable in needed if variable.name not in posterior]
    if absent:
        raise InputError(
            f"The trace has no posterior draws of {listing(absent)}, which the outcome depends on. "
            "Pass the whole result of pm.sample: drawing them from the prior would be wrong."
        )
    _require_same_data(trace, model, outcome)
    by_name = {}
    for variable in model.free_RVs:
        if variable.name not in posterior:
            continue
        draws = posterior[variable.name].transpose("chain", "draw", ...)
        dims = [dim for dim in model.named_vars_to_dims.get(variable.name, ()) if dim in draws.dims]
        for dim in dims:
            labels = model.coords[dim]
            if labels is not None:
                draws = _in_order(draws, dim, labels)
        if len(dims) == draws.ndim - 2:
            draws = draws.transpose("chain", "draw", *dims)
        if draws.shape[2:] != shapes[variable] or not np.isfinite(draws).all():
            raise InputError(
                f"The trace's {variable.name!r} has shape {draws.shape[2:]} or gaps, where the "
                f"model's has shape {shapes[variable]}. Pass the model as it was sampled."
            )
        by_name[variable.name] = draws
    return xr.Dataset(by_name)


def _in_order(draws: xr.DataArray, dim: str, labels: Sequence[object]) -> xr.DataArray:
    """Arrange draws along one dimension as the model's labels are."""
    in_model = spellings(labels)
    in_trace = spellings(draws[dim].to_numpy())
    if sorted(in_model) != sorted(in_trace):
        raise InputError(
            f"The coordinate {dim!r} is {listing(in_model, 6)} in the model but "
            f"{listing(in_trace, 6)} in the trace. Pass the model as it was sampled."
        )
    if in_model != in_trace:
        position = {label: index for index, label in enumerate(in_trace)}
        draws = draws.isel({dim: [position[label] for label in in_model]})
    return draws.drop_vars(list(draws[dim].coords)).assign_coords({dim: storable(labels)})


def _require_same_data(trace: xr.DataTree, model: pm.Model, outcome: str) -> None:
    current = {
        name: variable.get_value()
        for name, variable in model.named_vars.items()
        if isinstance(variable, SharedVariable)
    }
    current |= {variable.name: values for variable, values in observed_values(model).items()}
    for group in ("constant_data", "observed_data"):
        for name, recorded in group_of(trace, group).data_vars.items():
            if (group, name, recorded.dims) == ("observed_data", "outcome", ("row",)):
                name = outcome  # as a saved fit calls it, whatever the model does
            before = recorded.to_numpy().ravel()
            now = np.ravel(current.get(name, before))
            if now.size != before.size or not np.allclose(now, before, equal_nan=True):
                raise InputError(
                    f"The model's {name!r} is not what the trace was sampled with. Undo any set_data, "
                    "and pass new units to decide instead."
                )
