"""Refusing what does not follow from each row's own columns, and so would depend on the partitions."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayesdecide.constraints.base import Constraint
from bayesdecide.data.amounts import Scaled
from bayesdecide.errors import InputError
from bayesdecide.losses.base import Loss


def require_columns(**arguments: Any) -> None:
    """Refuse values that are listed unit by unit. Index labels may repeat in every partition."""
    for name, given in arguments.items():
        if lists_values(given):
            raise InputError(
                f"Values in a Series or a table, as in the {name}, cannot be matched to rows in "
                "partitions. Put them in a column of the table, and give that column's name."
            )


def lists_values(given: Any) -> bool:
    """Tell whether an argument holds a value for each unit, at any depth."""
    if isinstance(given, Loss | Constraint | Scaled):
        # A group's mapping holds the values to look for, which may come in any collection.
        values = dict(vars(given))
        if isinstance(values.get("group"), Mapping):
            del values["group"]
        return lists_values(values)
    if isinstance(given, Mapping):
        return any(map(lists_values, given.values()))
    if isinstance(given, list | tuple):
        return any(map(lists_values, given))
    return isinstance(given, pd.Series | pd.DataFrame) or hasattr(given, "npartitions")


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
    if not np.allclose(function(units), apart, atol=1e-5):
        raise InputError(
            f"The {role} gives a row another answer beside other rows, so the result would depend "
            "on the partitions. Work out any mean or rank beforehand, and state a lottery as "
            "probabilities."
        )
