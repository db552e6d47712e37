"""Refusing what does not follow from each row's own columns, and so would depend on the partitions."""

from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd

from bayesdecide.constraints.base import Constraint
from bayesdecide.data.amounts import Scaled
from bayesdecide.errors import InputError
from bayesdecide.losses.base import Loss

_PREDICTION_ROUNDING = 1e-5  # a model in single precision may round differently in another batch


def require_columns(**arguments: object) -> None:
    """Refuse values that are listed unit by unit. Index labels may repeat in every partition."""
    for name, argument in arguments.items():
        if lists_values(argument):
            raise InputError(
                f"Values in a Series or a table, as in the {name}, cannot be matched to rows in "
                "partitions. Put them in a column of the table, and give that column's name."
            )


def lists_values(argument: object) -> bool:
    """Tell whether an argument holds a value for each unit, at any depth."""
    if isinstance(argument, Loss | Constraint | Scaled):
        # A group's mapping holds the values to look for, which may come in any collection.
        values = dict(vars(argument))
        if isinstance(values.get("group"), Mapping):
            del values["group"]
        return lists_values(values)
    if isinstance(argument, Mapping):
        return any(map(lists_values, argument.values()))
    if isinstance(argument, list | tuple):
        return any(map(lists_values, argument))
    return isinstance(argument, pd.Series | pd.DataFrame) or hasattr(argument, "npartitions")


def require_row_wise(
    function: Callable[[pd.DataFrame], np.ndarray], units: pd.DataFrame, role: str
) -> None:
    """Refuse a function, such as a comparison with the median, whose answers change with the batch.

    It returns an array whose last axis is the units.
    """
    cut = len(units) // 3
    if cut == 0:
        return
    apart = np.concatenate([function(units.iloc[:cut]), function(units.iloc[cut:])], axis=-1)
    if not np.allclose(function(units), apart, atol=_PREDICTION_ROUNDING):
        raise InputError(
            f"The {role} gives a row another answer beside other rows, so the result would depend "
            "on the partitions. Work out any mean or rank beforehand, and state a lottery as "
            "probabilities."
        )
