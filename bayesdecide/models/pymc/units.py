"""Coding units for a user's model: from their features, an action and mediators to its arrays."""

from collections.abc import Hashable, Mapping, Sequence

import numpy as np
from pytensor.tensor import TensorVariable

from bayesdecide.data.features import Feature, level_name
from bayesdecide.data.trial import Trial
from bayesdecide.errors import InputError
from bayesdecide.models.pymc.arrays.codings import Cells
from bayesdecide.models.pymc.graph import CausalGraph

_ROUNDING = 1e-6  # the most by which floating-point error moves a coded whole number


def cells_of(trial: Trial, x: np.ndarray, actions: np.ndarray) -> dict[Hashable, Cells]:
    """Return encoded units by column. `actions` holds doses, or positions among the labels."""
    labels = () if trial.roles.continuous else tuple(map(level_name, trial.actions))
    by_column: dict[Hashable, Cells] = {trial.roles.action: Cells(actions, labels)}
    for feature, values in zip(trial.features, x.T, strict=True):
        _require_seen_values(feature, values)
        by_column[feature.name] = Cells(values, feature.levels)
    return by_column


def _require_seen_values(feature: Feature, values: np.ndarray) -> None:
    if np.isnan(values).any():
        raise InputError(
            f"Some units have a missing value in {feature.name!r}, for which your PyMC model has "
            "no parameter. Leave them out, or use the built-in model."
        )
    # A new cluster's code is negative, and a new category's comes after the last level.
    if feature.levels and ((values < 0) | (values == len(feature.levels))).any():
        raise InputError(
            f"Some units have a new level in {feature.name!r}, and your PyMC model's data are known "
            "only for the fitted levels. If the data were computed from that column, as a logarithm "
            "or a count of days is, add the derived column to the table and to the units. Otherwise "
            "leave those units out, or use the built-in model."
        )


def coded_arrays(
    graph: CausalGraph,
    arrays: Sequence[TensorVariable],
    units: Mapping[Hashable, Cells],
    n_units: int,
) -> dict[TensorVariable, np.ndarray]:
    """Return some of a model's per-row arrays. Those from a mediator have a leading draw axis."""
    by_array = {}
    for array in arrays:
        columns = [coding(units, n_units) for coding in graph.codings[array]]
        values = np.stack(np.broadcast_arrays(*columns), axis=-1)
        if array.dtype.startswith(("int", "uint", "bool")):
            if np.abs(values - values.round()).max() > _ROUNDING:
                raise InputError(
                    f"The model holds {array.name!r} as whole numbers. Make it a float."
                )
            values = values.round()
        by_array[array] = values.reshape(*values.shape[:-1], *graph.arrays[array].shape[1:])
    return by_array
