"""Tying values by unit to the table that they describe.

A Series is matched to units by its labels, but most tables are labelled 0, 1, 2 and so on, so labels
alone would charge one table's costs to another's units. On its way in, a Series is therefore marked
with the table that it came from. It then serves any table in which its labels still name the same units.
"""

import operator
from collections.abc import Callable, Hashable, Mapping
from copy import copy
from dataclasses import dataclass, fields, is_dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from bayesdecide.errors import InputError

if TYPE_CHECKING:
    from bayesdecide.data.trial import Trial


_MARK = "bayesdecide owner"
_ROWS_COMPARED = 1000  # two tables of different units differ in nearly every row
_STANDARD_ERRORS = 4  # of an autocorrelation, which unrelated values then almost never reach
_SINGLE_PRECISION = 1e-7  # a value that was stored in 32 bits is still the same value


@dataclass(frozen=True, eq=False)
class _Owner:
    """The mark in a Series' ``attrs``. pandas deep-copies those at each step, but not this table."""

    table: pd.DataFrame

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        return self


def mark_owners[Specification](
    specification: Specification, units: pd.DataFrame, trial: "Trial | None" = None
) -> Specification:
    """Mark every Series and DataFrame inside a loss or some limits with the table that it describes.

    That is `units`, unless it is plainly from the trial's table.
    """
    fitted = None
    redrawn = []
    if trial is not None:
        fitted = trial.table
        # The outcome and the action do not identify a unit, and studies redraw them.
        redrawn = [trial.roles.outcome, trial.roles.action]

    def marked(part: Any) -> Any:
        if isinstance(part, pd.Series | pd.DataFrame) and _MARK not in part.attrs:
            table = _owning_table(part, units, fitted)
            part = part.copy()
            part.attrs[_MARK] = _Owner(table.drop(columns=redrawn, errors="ignore"))
            return part
        return _map_parts(part, marked)

    return marked(specification)


def require_owner(values: pd.Series, units: pd.DataFrame, role: str) -> None:
    """Refuse a marked Series for a table in which its labels name other units."""
    owner = values.attrs.get(_MARK)
    if owner is None:
        return
    name = _differing_column(owner.table, units)
    if name is not None:
        raise InputError(
            f"The {role} is a Series that belongs to another table: these units share its labels, "
            f"but have another {name!r}. Put the {role} in a column of each table, and give that "
            "column's name."
        )


def _map_parts(whole: Any, change: Callable[[Any], Any]) -> Any:
    """Apply a change inside a sequence, a dict or a dataclass, which is kept if nothing changes."""
    if type(whole) in (list, tuple):
        changed_items = type(whole)(map(change, whole))
        return whole if all(map(operator.is_, changed_items, whole, strict=True)) else changed_items
    if isinstance(whole, Mapping):
        parts = dict(whole)
    elif is_dataclass(whole) and not isinstance(whole, type):
        parts = {field.name: getattr(whole, field.name) for field in fields(whole)}
    else:
        return whole
    changed = {name: change(part) for name, part in parts.items()}
    if all(changed[name] is part for name, part in parts.items()):
        return whole
    if isinstance(whole, Mapping):
        return changed
    whole = copy(whole)
    for name, part in changed.items():
        object.__setattr__(whole, name, part)
    return whole


def _owning_table(
    values: pd.Series | pd.DataFrame, units: pd.DataFrame, fitted: pd.DataFrame | None
) -> pd.DataFrame:
    """Find the table that some values came from, or refuse them if that is in doubt."""
    if fitted is not None and values.index.equals(fitted.index) and not _same_units(fitted, units):
        # The labels suit both tables, so the values must point to just one.
        for points_to in (_shares_index, _follows_its_column):
            candidates = [table for table in (units, fitted) if points_to(values, table)]
            if len(candidates) == 1:
                return candidates[0]
        raise _doubtful_owner(values)

    for table in (units, fitted):
        if table is not None and (
            _shares_index(values, table) or _follows_its_column(values, table)
        ):
            return table
    if _suggests_another_table(values, units, fitted):
        raise _doubtful_owner(values)
    return units


def _doubtful_owner(values: pd.Series | pd.DataFrame) -> InputError:
    return InputError(
        f"Values are given for {len(values):,} units by their labels, but may belong to another "
        "table with the same labels. Put them in a column of this table, and give that column's name."
    )


def _suggests_another_table(
    values: pd.Series | pd.DataFrame, units: pd.DataFrame, fitted: pd.DataFrame | None
) -> bool:
    """Tell whether values that show no tie to the units show a sign of some other table."""
    if isinstance(values, pd.Series) and values.name in units.columns:
        return True
    is_for_fitted_rows = fitted is not None and values.index.equals(fitted.index)
    has_row_numbers_only = units.index.equals(pd.RangeIndex(len(units)))
    return len(values) > len(units) and has_row_numbers_only and not is_for_fitted_rows


def _same_units(known: pd.DataFrame, units: pd.DataFrame) -> bool:
    return _differing_column(known, units) is None


def _shares_index(values: pd.Series | pd.DataFrame, table: pd.DataFrame) -> bool:
    """Tell whether the values have the table's very index, which pandas hands on to what is made of it."""
    return bool(values.index.is_(table.index))


def _follows_its_column(values: pd.Series | pd.DataFrame, table: pd.DataFrame) -> bool:
    """Tell whether a Series is the table's column of its name, or was worked out from that.

    In the order of that column, such values resemble their neighbours. Another table's do not.
    """
    if not (isinstance(values, pd.Series) and values.name in table.columns):
        return False
    if not table.index.isin(values.index).all():
        return False
    derived_rows, source_rows = _paired(values.to_frame(), table[[values.name]])
    derived = derived_rows.squeeze(axis=1)
    source = source_rows.squeeze(axis=1)
    if same_cells(derived, source):
        return True
    # Ties are shuffled, or a table that is sorted by something else would pass.
    shuffled = np.random.default_rng(0).permutation(len(source))
    order = shuffled[np.argsort(_dense_ranks(source.iloc[shuffled]), kind="stable")]
    return _is_autocorrelated(_dense_ranks(derived.iloc[order]))


def _dense_ranks(values: pd.Series) -> np.ndarray:
    return pd.factorize(values, sort=True)[0]


def _is_autocorrelated(values: np.ndarray) -> bool:
    centred = values - values.mean()
    lagged_products = centred[1:] @ centred[:-1]
    standard_error = (centred @ centred) / np.sqrt(len(values))
    return bool(lagged_products > _STANDARD_ERRORS * standard_error)


def _paired(known: pd.DataFrame, units: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return an even sample of the rows that have the same label in two tables."""
    if known.index.equals(units.index):
        unit_rows = known_rows = np.arange(len(units))
    else:
        known = known[~known.index.duplicated()]
        position = known.index.get_indexer(units.index)
        unit_rows = np.flatnonzero(position >= 0)
        known_rows = position[unit_rows]
    stride = max(1, len(unit_rows) // _ROWS_COMPARED)
    return known.iloc[known_rows[::stride]], units.iloc[unit_rows[::stride]]


def _differing_column(known: pd.DataFrame, units: pd.DataFrame) -> Hashable | None:
    """Name a column in which rows of the same label differ between two tables."""
    known, units = _paired(known, units)
    for name in known.columns.intersection(units.columns):
        if not same_cells(known[name], units[name]):
            return name
    return None


def same_cells(first: pd.Series, second: pd.Series) -> bool:
    """Tell whether two columns hold the same values in the same order, whatever their types."""
    if pd.api.types.is_float_dtype(first) and pd.api.types.is_float_dtype(second):
        return np.allclose(
            first.to_numpy(dtype=float, na_value=np.nan),
            second.to_numpy(dtype=float, na_value=np.nan),
            rtol=_SINGLE_PRECISION,
            atol=0,
            equal_nan=True,
        )
    first_cells = pd.DataFrame(first.to_numpy(dtype=object, na_value=None))
    second_cells = pd.DataFrame(second.to_numpy(dtype=object, na_value=None))
    return bool(first_cells.equals(second_cells))
