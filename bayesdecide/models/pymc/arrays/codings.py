"""How one column of a model's array is worked out for new units."""

import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayesdecide.data.features import level_name
from bayesdecide.data.tables import is_missing, parse_numbers
from bayesdecide.models.pymc.arrays.columns import Column, line_through


@dataclass(frozen=True, eq=False)
class Cells:
    """Units' values in one column: numbers, or else positions among `levels`."""

    values: np.ndarray
    levels: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Line:
    """A rescaling of the numbers in a column or of a mediator."""

    column: Hashable
    intercept: float
    slope: float

    @classmethod
    def matching(cls, array: Column, column: Column) -> Line | None:
        """Return the rescaling of a column that gives an array, if there is one."""
        line = line_through(array, column)
        return None if line is None else cls(column.name, *line)

    def __call__(self, cells: Cells) -> np.ndarray:
        numbers = cells.values
        if cells.levels:
            numbers = parse_numbers(pd.Series(cells.levels))[cells.values.astype(int)]
        return self.intercept + self.slope * numbers

    def read(self, cells: pd.Series) -> np.ndarray:
        """Return the values for a table's cells, with NaN wherever there is no number."""
        return self.intercept + self.slope * parse_numbers(cells)


@dataclass(frozen=True, eq=False)
class Lookup:
    """A value for each level of a column, such as an index or a dummy."""

    column: Hashable
    by_level: dict[str, float]

    @classmethod
    def matching(cls, array: Column, column: Column) -> Lookup | None:
        """Return the value of an array for each of a column's levels, if it has just one."""
        if column.is_mostly_distinct or not column.determines(array):
            return None
        if is_missing(column.cells).any():
            return None
        return cls.learned(column.name, column.cells, array.numbers)

    @classmethod
    def learned(cls, column: Hashable, cells: pd.Series, values: np.ndarray) -> Lookup:
        """Return the value that goes with each level in the fitted rows."""
        is_first = ~cells.duplicated().to_numpy()
        levels = map(level_name, cells[is_first])
        return cls(column, dict(zip(levels, values[is_first].tolist(), strict=True)))

    def __call__(self, cells: Cells) -> np.ndarray:
        return np.array([self.by_level[level] for level in cells.levels])[cells.values.astype(int)]

    def read(self, cells: pd.Series) -> np.ndarray:
        """Return the values for a table's cells, with NaN for a level that the fit never saw."""
        codes, levels = pd.factorize(cells, use_na_sentinel=False)
        return np.array([self.by_level.get(level_name(level), np.nan) for level in levels])[codes]


@dataclass(frozen=True, eq=False)
class Coding:
    """A constant plus a sum of products. Only an interaction has more than one factor in a term.

    Attributes
    ----------
    terms : tuple of tuples of Line or Lookup
    constant : float
    alternatives : tuple of Coding
        Codings from other columns that give the same values in the fitted rows.
    constant_columns : tuple of Lookup
        For a constant array, the constant columns that it may have been made from.
    spread : float
        The range of the fitted values, by which a disagreement with an alternative is judged.
    """

    terms: tuple[tuple[Line | Lookup, ...], ...] = ()
    constant: float = 0.0
    alternatives: tuple[Coding, ...] = ()
    constant_columns: tuple[Lookup, ...] = ()
    spread: float = 0.0

    @classmethod
    def of(cls, factor: Line | Lookup) -> Coding:
        """Return the coding that is one factor alone."""
        return cls(((factor,),))

    @property
    def factors(self) -> list[Line | Lookup]:
        """The factors of all the terms."""
        return [factor for term in self.terms for factor in term]

    @property
    def columns(self) -> list[Hashable]:
        """The columns and mediators that the factors read, each once."""
        return list(dict.fromkeys(factor.column for factor in self.factors))

    def read(self, table: Mapping[Hashable, pd.Series]) -> np.ndarray:
        """Return the values for a table's columns, with NaN wherever a factor has none."""
        products = (
            math.prod(factor.read(table[factor.column]) for factor in term) for term in self.terms
        )
        return np.asarray(self.constant + sum(products))

    def __call__(self, units: Mapping[Hashable, Cells], n_units: int) -> np.ndarray:
        """Return the (unit,) values, or (draw, unit) ones if they come from a mediator's draws."""
        total = np.full(n_units, self.constant)
        for term in self.terms:
            product = np.ones(n_units)
            for factor in term:
                product = product * factor(units[factor.column])
            total = total + product
        return total
