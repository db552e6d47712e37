"""The model's variables as ArviZ and PyMC see them: flat, labelled, and free of constants."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bayesdecide.models.base import Samples, Variables
from bayesdecide.models.response.function import POOLS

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
    layout, trial = model.layouts[response], model.trial
    curves = [f"dose curve {index}" for index in range(1, len(layout.pool) - 1)]
    effects = ["dose line", *curves] if trial.roles.continuous else trial.actions
    functions = ["baseline", *(f"effect of {action}" for action in effects)]
    blocks, columns = [], []
    for block in model.basis.blocks:
        feature = model.features[block.feature] if block.feature >= 0 else None
        blocks.append(f"{feature.name} {block.name}" if feature else block.name)
        if feature and feature.levels:
            levels = (*map(repr, feature.levels), "unseen", "missing")
            columns += [f"{feature.name} {level}" for level in levels]
        else:
            numbers = [f" {index + 1}" for index in range(block.size)] if block.size > 1 else [""]
            columns += [blocks[-1] + number for number in numbers]

    def variable(key: str, sampled: np.ndarray, names: list[str]) -> Variable:
        labels = [f"{functions[row]}: {names[column]}" for row, column in np.argwhere(sampled)]
        return Variable(f"{response}_{key}", sampled, labels)

    used = np.isin(np.arange(len(POOLS)), layout.pool)
    return (
        variable("coefficient", layout.shape > 0, columns),
        variable("scale", layout.pool >= 0, blocks),
        Variable(
            f"{response}_pool_scale", used, [" ".join(POOLS[pool]) for pool in np.flatnonzero(used)]
        ),
    )


def shown_variables(model: "ResponseModel", samples: Samples) -> tuple[Variables, dict[str, Any]]:
    """Return the coefficients, scales and extras that vary, with their labels."""
    found: Variables = {}
    labels: dict[str, Any] = {}
    for response in model.layouts:
        for variable in variables_of(model, response):
            if variable.labels:
                found[variable.name] = (
                    (variable.dimension,),
                    samples[variable.name][:, variable.sampled],
                )
                labels[variable.dimension] = variable.labels
    for extra in (extra for part in model.parts for extra in part.likelihood.extras):
        values = samples[extra.name]
        if np.ptp(values) > 0:
            found[extra.name] = (
                ((), values[:, 0]) if values.shape[1] == 1 else (("action",), values)
            )
    return found, labels
