"""A column of the table or of a model's array, in the form in which the two are compared."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from bayesdecide.data.tables import parse_numbers

_FIRST_ROWS = 500  # a quick screen before all the rows are compared
_LINE_TOLERANCE = 1e-5  # of the range, so that single precision passes
# The share of distinct values beyond which a column names rows, and not groups.
_MOSTLY_DISTINCT = 0.9


@dataclass(frozen=True, eq=False)
class Column:
    """One value for each fitted row.

    Attributes
    ----------
    name : hashable
    cells : pandas.Series
    position : float
        Its place in the table. An array that the table lacks comes after every column.
    """

    name: Hashable
    cells: pd.Series
    position: float = np.inf

    @cached_property
    def codes(self) -> np.ndarray:
        """Each row's level, counted from zero. Missing cells share a level."""
        try:
            return pd.factorize(self.cells, use_na_sentinel=False)[0]
        except TypeError:  # such as lists, which cannot be hashed
            return np.arange(len(self.cells))

    @cached_property
    def n_levels(self) -> int:
        """The number of different values."""
        return int(self.codes.max()) + 1

    @cached_property
    def numbers(self) -> np.ndarray:
        """The cells as floats, with NaN wherever there is no number."""
        try:
            return parse_numbers(self.cells)
        except TypeError:
            return np.full(len(self.cells), np.nan)

    @cached_property
    def is_numeric(self) -> bool:
        """Whether every cell is a finite number."""
        return bool(np.isfinite(self.numbers).all())

    @cached_property
    def is_label(self) -> bool:
        """Whether the values may name groups: they repeat, and are words or whole numbers."""
        repeats = 2 * self.n_levels <= len(self.cells)
        return repeats and (not self.is_numeric or bool((self.numbers % 1 == 0).all()))

    @property
    def is_mostly_distinct(self) -> bool:
        """Whether so few values repeat that the column determines nearly any other."""
        return self.n_levels > _MOSTLY_DISTINCT * len(self.cells)

    def determines(self, other: Column) -> bool:
        """Tell whether rows that agree in this column always agree in the other."""
        return self.n_levels >= other.n_levels and is_function(other.codes, of=self.codes)

    def recodes(self, other: Column) -> bool:
        """Tell whether the two hold the same thing, under other labels or on another scale."""
        if self.n_levels != other.n_levels:
            return False
        if self.is_mostly_distinct:
            return line_through(other, self) is not None
        return self.determines(other)


def columns_of(table: pd.DataFrame) -> dict[Hashable, Column]:
    """Return a table's columns by name, in order."""
    return {
        name: Column(name, cells, position) for position, (name, cells) in enumerate(table.items())
    }


def is_function(values: np.ndarray, *, of: np.ndarray) -> bool:
    """Tell whether rows with the same code always have the same value."""
    # Nearly every pair of columns fails on the first few rows.
    for rows in (slice(_FIRST_ROWS), slice(None)):
        by_code = np.empty(of[rows].max() + 1, values.dtype)
        by_code[of[rows]] = values[rows]
        if (by_code[of[rows]] != values[rows]).any():
            return False
    return True


def line_through(values: Column, source: Column) -> tuple[float, float] | None:
    """Return the intercept and slope that turn `source` into `values`, if there are any."""
    if not (source.is_numeric and values.is_numeric) or source.n_levels == 1:
        return None
    x = source.numbers
    y = values.numbers
    low = x.argmin()
    high = x.argmax()
    if x[high] == x[low] or y[high] == y[low]:
        return None
    slope = (y[high] - y[low]) / (x[high] - x[low])
    intercept = y[low] - slope * x[low]
    tolerance = _LINE_TOLERANCE * abs(y[high] - y[low])
    for rows in (slice(_FIRST_ROWS), slice(None)):
        if np.abs(intercept + slope * x[rows] - y[rows]).max() > tolerance:
            return None
    return float(intercept), float(slope)
