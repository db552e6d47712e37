"""Picking out a group of units."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayesdecide.core.errors import InputError
from bayesdecide.core.features import level_name
from bayesdecide.core.tables import column, is_missing, numbers, per_row, rows_at_fault
from bayesdecide.core.text import listing


def members(group: Any, units: pd.DataFrame, role: str = "group") -> np.ndarray:
    """Tell which units belong to a group.

    A group is a true-or-false column's name, a Series, a function of the table that returns one, or
    a dict from columns to a value, a list of values, or a slice that includes both its ends.
    """
    if isinstance(group, Mapping):
        tests = [_matches(column(units, name, role), wanted) for name, wanted in group.items()]
        return np.logical_and.reduce([np.ones(len(units), bool), *tests])
    values = per_row(group(units) if callable(group) else group, units, role)
    if (faulty := (values != 0) & (values != 1)).any():
        raise InputError(
            f"The {role} must be true or false for each unit, but is not in "
            f"{rows_at_fault(pd.Series(values, units.index), faulty)}. To pick one value of a "
            "column, pass {column: value}."
        )
    return values == 1


def group_name(group: Any) -> str:
    """Describe a group without any unit's own values."""
    if isinstance(group, Mapping):
        return " and ".join(f"{name} {_show(wanted)}" for name, wanted in group.items())
    name = group if isinstance(group, str) else getattr(group, "__name__", "<lambda>")
    return "the given group" if name == "<lambda>" else name


def _matches(values: pd.Series, wanted: Any) -> np.ndarray:
    if isinstance(wanted, slice):
        low = -np.inf if wanted.start is None else wanted.start
        high = np.inf if wanted.stop is None else wanted.stop
        return (low <= numbers(values)) & (numbers(values) <= high)
    codes, distinct = pd.factorize(values)
    names = set(map(level_name, several(wanted)))
    found = np.array([*(level_name(value) in names for value in distinct), False])
    return found[codes] & ~is_missing(values)


def several(wanted: Any) -> list[Any]:
    """Return one value, or a collection of them, as a list."""
    return list(wanted) if isinstance(wanted, list | tuple | set | frozenset) else [wanted]


def _show(wanted: Any) -> str:
    if not isinstance(wanted, slice):
        return "is " + " or ".join(listing([value]) for value in several(wanted))
    if wanted.start is None or wanted.stop is None:
        return f"≤ {wanted.stop}" if wanted.start is None else f"≥ {wanted.start}"
    return f"is from {wanted.start} to {wanted.stop}"
