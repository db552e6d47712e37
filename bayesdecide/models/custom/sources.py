"""Working out how a model's data come from the table, so that new units can be coded alike.

The model holds plain arrays: a standardised age, a site's index, a dummy. Each is matched to the
column that determines it, by content, and the coding is learned from the fitted rows.
"""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesdecide.core.errors import InputError
from bayesdecide.core.features import level_name
from bayesdecide.core.tables import parse_numbers


@dataclass(frozen=True, eq=False)
class Source:
    """An array as a column's levels looked up in a table, or as a line in its numbers."""

    column: Hashable | None
    lookup: dict[str, float] | None = None
    slope: float = 0.0
    intercept: float = 0.0

    def of_value(self, value: Any) -> Any:
        """Return the array's value for one label, or for numbers."""
        return (
            self.intercept + self.slope * value
            if self.lookup is None
            else self.lookup[level_name(value)]
        )


def find_source(
    name: str, values: np.ndarray, table: pd.DataFrame, action: Hashable, dose: bool
) -> Source:
    """Match an array to the action if that determines it, and otherwise to the likeliest column."""
    if values.min() == values.max():
        return Source(None, intercept=float(values[0]))
    # Consecutive whole numbers may be used as positions, where a line would run off the end.
    positions = (
        values.dtype.kind in "iub"
        and len(np.unique(values)) == values.max() + 1
        and values.min() == 0
    )
    found = _line(action, table[action], values) if dose else _lookup(action, table[action], values)
    for column in sorted(table.columns.drop(action), key=lambda column: column != name):
        cells = table[column]
        line = _line(column, cells, values)
        labels = (
            not pd.api.types.is_numeric_dtype(cells)
            or column == name
            or cells.nunique() == len(np.unique(values))
        )
        lookup = _lookup(column, cells, values) if labels and (positions or line is None) else None
        found = found or lookup or line
    if found is None:
        raise InputError(
            f"The model's data {name!r} is not a column of the table, nor a rescaling or a coding of "
            "one. Add it to the table; or, if it involves the action, compute it inside the model."
        )
    return found


def _line(column: Hashable, cells: pd.Series, values: np.ndarray) -> Source | None:
    numbers = parse_numbers(cells)
    if not np.isfinite(numbers).all() or np.ptp(numbers) == 0:
        return None
    low, high = numbers.argmin(), numbers.argmax()
    slope = (float(values[high]) - float(values[low])) / (numbers[high] - numbers[low])
    source = Source(column, None, slope, float(values[low]) - slope * numbers[low])
    return (
        source
        if np.abs(source.of_value(numbers) - values).max() < 1e-5 * np.ptp(values * 1.0)
        else None
    )


def _lookup(column: Hashable, cells: pd.Series, values: np.ndarray) -> Source | None:
    codes, distinct = pd.factorize(cells)
    if codes.min() < 0 or len(distinct) > 0.9 * len(cells):
        return None
    table = np.zeros(len(distinct))
    table[codes] = values
    names = map(level_name, distinct)
    return (
        Source(column, dict(zip(names, table, strict=True)))
        if (table[codes] == values).all()
        else None
    )
