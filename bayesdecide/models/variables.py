"""The model's variables as ArviZ and PyMC see them: flat, labelled, and free of constants."""

from typing import NamedTuple

import numpy as np

from bayesdecide.models.model import ResponseModel
from bayesdecide.models.response import POOLS


class Variable(NamedTuple):
    """The entries of one of a response's arrays that are sampled, and their labels."""

    name: str
    sampled: np.ndarray
    labels: list[str]

    @property
    def dimension(self) -> str:
        """The name of the variable's dimension."""
        return f"{self.name}_of"


def variables_of(model: ResponseModel, response: str) -> tuple[Variable, Variable, Variable]:
    """Return a response's coefficients, its blocks' scales and its pools' scales."""
    layout, trial = model.layouts[response], model.trial
    effects = trial.actions[len(trial.actions) + 1 - len(layout.pool) :]
    functions = ["baseline", *(f"effect of {action}" for action in effects)]
    blocks, columns = [], []
    for block in model.basis.blocks:
        feature = model.features[block.feature] if block.feature >= 0 else None
        blocks.append(f"{feature.name} {block.name}" if feature else block.name)
        if feature and feature.kind == "category":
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
        Variable(f"{response}_pool_scale", used, [' '.join(POOLS[pool]) for pool in np.flatnonzero(used)]),
    )
