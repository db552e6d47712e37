"""The model's variables as ArviZ and PyMC see them: flat, labelled, and free of constants."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bayesdecide.models.base import Samples, Variables
from bayesdecide.models.response.function import POOLS, used_pools

if TYPE_CHECKING:
    from bayesdecide.models.response.model import ResponseModel


class Variable(NamedTuple):
    """The entries of one of a response's arrays that are sampled, and their labels."""

    name: str
    sampled: np.ndarray
    labels: list[str]

    @property
    def dimension(self) -> str:
        """The name of the variable's dimension."""
        return f"{self.name}_of"


def variables_of(model: "ResponseModel", response: str) -> tuple[Variable, Variable, Variable]:
    """Return a response's coefficients, its blocks' scales and its pools' scales."""
    layout = model.layouts[response]
    functions = _function_names(model, n_functions=len(layout.pool))
    blocks, columns = _block_and_column_names(model)

    def by_function(key: str, sampled: np.ndarray, names: list[str]) -> Variable:
        labels = [f"{functions[row]}: {names[column]}" for row, column in np.argwhere(sampled)]
        return Variable(f"{response}_{key}", sampled, labels)

    is_used = used_pools(layout)
    pools = [" ".join(POOLS[pool]) for pool in np.flatnonzero(is_used)]
    return (
        by_function("coefficient", layout.shape > 0, columns),
        by_function("scale", layout.pool >= 0, blocks),
        Variable(f"{response}_pool_scale", is_used, pools),
    )


def shown_variables(model: "ResponseModel", samples: Samples) -> tuple[Variables, dict[str, Any]]:
    """Return the coefficients, scales and noise parameters that vary, with their labels."""
    variables: Variables = {}
    labels = {}
    for response in model.layouts:
        for variable in variables_of(model, response):
            if variable.labels:
                draws = samples[variable.name][:, variable.sampled]
                variables[variable.name] = ((variable.dimension,), draws)
                labels[variable.dimension] = variable.labels
    for name in model.extra_names:
        draws = samples[name]
        if np.ptp(draws) > 0:
            is_shared = draws.shape[1] == 1
            variables[name] = ((), draws[:, 0]) if is_shared else (("action",), draws)
    return variables, labels


def _function_names(model: "ResponseModel", n_functions: int) -> list[str]:
    effects = model.trial.actions
    if model.trial.roles.continuous:
        effects = ("dose line", *(f"dose curve {index}" for index in range(1, n_functions - 1)))
    return ["baseline", *(f"effect of {effect}" for effect in effects)]


def _block_and_column_names(model: "ResponseModel") -> tuple[list[str], list[str]]:
    features = model.features
    blocks = []
    columns: list[str] = []
    for block in model.basis.blocks:
        feature = features[block.feature] if block.feature >= 0 else None
        name = f"{feature.name} {block.name}" if feature else block.name
        blocks.append(name)
        if feature and feature.levels:
            levels = (*map(repr, feature.levels), "unseen", "missing")
            columns += [f"{feature.name} {level}" for level in levels]
        elif block.size > 1:
            columns += [f"{name} {index + 1}" for index in range(block.size)]
        else:
            columns.append(name)
    return blocks, columns
