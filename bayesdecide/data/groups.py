"""Picking out a group of units."""

from collections.abc import Hashable, Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from bayesdecide.data.features import level_name
from bayesdecide.data.rounding import roundest
from bayesdecide.data.tables import (
    column,
    is_missing,
    is_single_precision,
    label_key,
    numbers,
    per_row,
    rows_at_fault,
)
from bayesdecide.errors import InputError
from bayesdecide.messages.text import listing

_LEVELS_LISTED = 30  # in a message, which more would make hard to read


def members(group: Any, units: pd.DataFrame, role: str = "group") -> np.ndarray:
    """Tell which units belong to a group.

    A group is a true-or-false column's name, a Series, a function of the table that returns one, or
    a dict from columns to a value, a list of values, or a slice that includes both its ends.
    """
    if isinstance(group, Mapping):
        tests = [matches(column(units, name, role), wanted) for name, wanted in group.items()]
        return np.logical_and.reduce([np.ones(len(units), bool), *tests])
    if callable(group):
        group = group(units)
    values = per_row(group, units, role)
    faulty = (values != 0) & (values != 1)
    if faulty.any():
        raise InputError(
            f"The {role} must be true or false for each unit, but is not in "
            f"{rows_at_fault(pd.Series(values, units.index), faulty)}. To pick one value of a "
            "column, pass {column: value}."
        )
    return values == 1


def matches(values: pd.Series, wanted: Any) -> np.ndarray:
    """Tell which cells are in a slice, or are the same label as one of some values."""
    if isinstance(wanted, slice):
        wanted = in_precision_of(values, wanted)
        low = -np.inf if wanted.start is None else wanted.start
        high = np.inf if wanted.stop is None else wanted.stop
        return (low <= numbers(values)) & (numbers(values) <= high)
    codes, distinct = pd.factorize(values)
    keys = set(map(label_key, several(wanted)))
    is_wanted = [label_key(value) in keys for value in distinct.to_numpy()]
    return np.array([*is_wanted, False])[codes] & ~is_missing(
        values
    )  # an empty cell has the code -1


def in_precision_of(values: pd.Series, interval: slice) -> slice:
    """Return a slice that includes its ends as a column stores them.

    In single precision 0.1 is a little over 0.1, and would fall outside a slice that ends there.
    """
    ends = (interval.start, interval.stop)
    if interval.step is not None or not all(end is None or isinstance(end, Real) for end in ends):
        raise InputError(
            f"A slice of column {values.name!r} takes a lowest and a highest number. For any other "
            "range, make a true-or-false column and give its name as the group."
        )
    if not is_single_precision(values):
        return interval
    return slice(_just_outside(interval.start, -np.inf), _just_outside(interval.stop, np.inf))


def _just_outside(end: float | None, outward: float) -> float | None:
    """Return a short number between an end as single precision stores it and the next one outward."""
    if end is None:
        return None
    stored = float(np.float32(end))
    if stored == end:
        return end
    neighbour = float(np.nextafter(np.float32(end), np.float32(outward)))
    return roundest(min(stored, neighbour), max(stored, neighbour))


def representative_rows(groups: Iterable[Any], units: pd.DataFrame) -> pd.DataFrame:
    """Return the few rows of a partition that `require_matches` needs to see."""
    keep = np.zeros(len(units), bool)
    for name, wanted in _conditions(groups):
        values = column(units, name, "group")
        is_first_of_level = ~values.duplicated().to_numpy()
        is_match = is_first_of_level & matches(values, wanted)
        if isinstance(wanted, slice):
            is_match &= is_match.cumsum() == 1  # one row in the range is enough
        is_listed = is_first_of_level & (is_first_of_level.cumsum() <= _LEVELS_LISTED + 1)
        keep |= is_match | is_listed
    return units[keep]


def require_matches(groups: Iterable[Any], tables: Iterable[pd.DataFrame]) -> None:
    """Refuse a group's value that no row of these tables has, or that several levels could mean.

    Such a value is nearly always a slip, and would quietly let its units escape a limit.
    """
    tables = list(tables)
    for name, wanted in _conditions(groups):
        columns = [column(table, name, "group") for table in tables if name in table.columns]
        if not columns:
            continue  # `members` reports it
        if not isinstance(wanted, slice):
            _require_levels(name, wanted, columns)
        elif not any(matches(values, wanted).any() for values in columns):
            raise InputError(f"No unit's {name!r} {_show(wanted)}, which a group asks for.")


def _require_levels(name: Hashable, wanted: list[Hashable], columns: list[pd.Series]) -> None:
    levels = [level for values in columns for level in values.dropna().unique()]
    spellings_by_key: dict[Hashable, dict[str, Hashable]] = {}
    for level in levels:
        spellings_by_key.setdefault(label_key(level), {})[level_name(level)] = level
    for value in wanted:
        spellings = spellings_by_key.get(label_key(value), {})
        if not spellings:
            raise InputError(
                f"No unit has {listing([value])} in column {name!r}, which a group asks for. "
                f"Its values are {listing(dict.fromkeys(levels), _LEVELS_LISTED)}."
            )
        as_text = [level for level in spellings.values() if isinstance(level, str)]
        if len(as_text) > 1 and not set(as_text) <= set(wanted):
            raise InputError(
                f"A group asks for {listing([value])} in column {name!r}, which holds "
                f"{listing(as_text)}. List them all if they are one level, or rename one if "
                "they are not."
            )


def group_name(group: Any) -> str:
    """Describe a group without any unit's values."""
    if isinstance(group, Mapping):
        return " and ".join(f"{name} {_show(wanted)}" for name, wanted in group.items())
    name = group if isinstance(group, str) else getattr(group, "__name__", "<lambda>")
    return "the given group" if name == "<lambda>" else name


def several(wanted: Any) -> list[Any]:
    """Return one value, or a collection of them, as a list."""
    return list(wanted) if pd.api.types.is_list_like(wanted) else [wanted]


def _conditions(groups: Iterable[Any]) -> list[tuple[Hashable, slice | list[Any]]]:
    """Return each column that a dict among the groups names, with what is wanted of it."""
    return [
        (name, wanted if isinstance(wanted, slice) else several(wanted))
        for group in groups
        if isinstance(group, Mapping)
        for name, wanted in group.items()
    ]


def _show(wanted: Any) -> str:
    if not isinstance(wanted, slice):
        return "is " + " or ".join(listing([value]) for value in several(wanted))
    if wanted.start is None:
        return f"≤ {wanted.stop}"
    if wanted.stop is None:
        return f"≥ {wanted.start}"
    return f"is from {wanted.start} to {wanted.stop}"
