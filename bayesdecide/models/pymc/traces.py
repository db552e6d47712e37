"""Sampling a user's model, or checking that a trace belongs to it."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import nutpie
import pymc as pm
import xarray as xr
from pytensor.compile import SharedVariable
from pytensor.tensor import TensorVariable

from bayesdecide.errors import InputError
from bayesdecide.messages.text import listing
from bayesdecide.models.pymc.graph import observed_values
from bayesdecide.models.pymc.labels import spellings, storable, without_aliases


class Sampler:
    """Samples with nutpie, or with PyMC's own step methods if a variable is discrete.

    The model must be a copy: labels that nutpie cannot hold, such as dates, are changed to text.
    """

    def __init__(self, model: pm.Model) -> None:
        for dim, labels in dict(model.coords).items():
            if labels is not None and not all(isinstance(each, str | Real) for each in labels):
                model.set_dim(dim, len(labels), coord_values=spellings(labels))
        self._model = model
        self._compiled = None if model.discrete_value_vars else nutpie.compile_pymc_model(model)

    def __call__(
        self, chains: int, draws: int, seed: int, progress: bool, target_accept: float
    ) -> Any:
        """Return a trace."""
        if self._compiled is None:
            trace = pm.sample(
                draws,
                chains=chains,
                cores=1,
                random_seed=seed,
                progressbar=progress,
                model=self._model,
                nuts_sampler="pymc",
                compute_convergence_checks=False,
            )
            # PyMC swallows Ctrl-C, and returns the draws that it has.
            sizes = group_of(trace, "posterior").sizes
            if (sizes["chain"], sizes["draw"]) != (chains, draws):
                raise KeyboardInterrupt
            return trace
        # So does a blocking call of nutpie, and the run would then start again for lack of convergence.
        running = nutpie.sample(
            self._compiled,
            draws=draws,
            tune=600,
            chains=chains,
            seed=seed,
            progress_bar=progress,
            target_accept=target_accept,
            save_warmup=False,
            blocking=False,
        )
        try:
            return running.wait()
        except KeyboardInterrupt:
            running.cancel()
            raise


def group_of(trace: Any, name: str) -> xr.Dataset:
    """Return one group of a DataTree or an InferenceData, which is empty if there is none."""
    group = getattr(trace, name, None)
    return (
        group.to_dataset()
        if isinstance(group, xr.DataTree)
        else xr.Dataset()
        if group is None
        else group
    )


def checked_draws(
    trace: Any,
    model: pm.Model,
    *,
    outcome: str,
    needed: Sequence[TensorVariable],
    shapes: Mapping[TensorVariable, tuple[int, ...]],
) -> xr.Dataset:
    """Return the (chain, draw, ...) draws of the free variables, in the model's own order of labels."""
    posterior = without_aliases(group_of(trace, "posterior"))
    if absent := [each.name for each in needed if each.name not in posterior]:
        raise InputError(
            f"The trace has no posterior draws of {listing(absent)}, which the outcome depends on. "
            "Pass the whole result of pm.sample: drawing them from the prior would be wrong."
        )
    _require_same_data(trace, model, outcome)
    found = {}
    for variable in (each for each in model.free_RVs if each.name in posterior):
        draws = posterior[variable.name].transpose("chain", "draw", ...)
        dims = [dim for dim in model.named_vars_to_dims.get(variable.name, ()) if dim in draws.dims]
        for dim in dims:
            if (labels := model.coords[dim]) is not None:
                draws = _in_order(draws, dim, labels)
        if len(dims) == draws.ndim - 2:
            draws = draws.transpose("chain", "draw", *dims)
        if draws.shape[2:] != shapes[variable] or not np.isfinite(draws).all():
            raise InputError(
                f"The trace's {variable.name!r} has shape {draws.shape[2:]} or gaps, where the "
                f"model's has shape {shapes[variable]}. Pass the model as it was sampled."
            )
        found[variable.name] = draws
    return xr.Dataset(found)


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


def _require_same_data(trace: Any, model: pm.Model, outcome: str) -> None:
    current = {
        name: v.get_value() for name, v in model.named_vars.items() if isinstance(v, SharedVariable)
    }
    current |= {variable.name: values for variable, values in observed_values(model).items()}
    for group in ("constant_data", "observed_data"):
        for name, then in group_of(trace, group).data_vars.items():
            if (group, name, then.dims) == ("observed_data", "outcome", ("row",)):
                name = outcome  # as a saved fit calls it, whatever the model does
            now = np.atleast_1d(current.get(name, then))
            if now.size != then.size or not np.allclose(
                now.ravel(), then.to_numpy().ravel(), equal_nan=True
            ):
                raise InputError(
                    f"The model's {name!r} is not what the trace was sampled with. Undo any set_data, "
                    "and pass new units to decide instead."
                )
