"""Costs, targets and other amounts that may vary by action and by unit."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from bayesdecide.data.tables import per_row
from bayesdecide.errors import InputError
from bayesdecide.messages.text import listing, number

type Units = slice | np.ndarray
type PerUnit = float | str | pd.Series
type Amount = PerUnit | Mapping[Any, PerUnit] | pd.DataFrame | Callable[[Any], float]
type Lookup = Callable[[Any, Units], np.ndarray | float]


@dataclass(frozen=True, eq=False)
class Scaled:
    """A column or a Series times a factor, which is how a study varies it."""

    amount: Any
    factor: float

    def __repr__(self) -> str:
        return f"{self.factor:g} × {show(self.amount)}"


def the_action(action: Any) -> Any:
    """Use the action's own label as the amount."""
    if isinstance(action, str):
        raise InputError(
            f"With no target, the action is the target, but {action!r} is not a number. "
            "Give the loss a target."
        )
    return action


def resolve(name: str, amount: Amount, actions: Sequence[Any], units: pd.DataFrame) -> Lookup:
    """Check an amount, and return a function from an action and a run of units to its values."""
    if callable(amount):
        return lambda action, tile: amount(action)
    if not isinstance(amount, Mapping | pd.DataFrame):
        shared = _per_unit(name, amount, units)
        return lambda action, tile: _part(shared, tile)
    unknown = [label for label in amount if label not in actions]
    if unknown:
        raise InputError(
            f"A {name} is given for {listing(unknown)}, but the actions are {listing(actions, 30)}."
        )
    absent = [label for label in actions if label not in amount]
    if absent and name != "cost":
        raise InputError(f"The {name} is not given for the actions {listing(absent)}.")
    table = {label: _per_unit(name, value, units) for label, value in amount.items()}
    return lambda action, tile: _part(table.get(action, 0.0), tile)


def table_of(name: str, amount: Amount, actions: Sequence[Any], units: pd.DataFrame) -> np.ndarray:
    """Return an amount as an (action, unit) table."""
    lookup = resolve(name, amount, actions, units)
    table = np.array(
        [np.broadcast_to(lookup(a, slice(None)), len(units)) for a in actions], dtype=float
    )
    if not np.isfinite(table).all():
        raise InputError(f"The {name} must be a finite number for every action.")
    return table


def show(amount: Any) -> str:
    """Write an amount briefly, without any unit's own values."""
    if isinstance(amount, Mapping):
        return "{" + ", ".join(f"{listing([k])}: {show(v)}" for k, v in amount.items()) + "}"
    if isinstance(amount, pd.Series | pd.DataFrame):
        return "<per unit>"
    if isinstance(amount, Real):
        return f"{float(amount):.10g}"
    return getattr(amount, "__name__", repr(amount))


def _part(values: np.ndarray | float, tile: Units) -> np.ndarray | float:
    return values[tile] if isinstance(values, np.ndarray) else values


def _per_unit(name: str, amount: Any, units: pd.DataFrame) -> np.ndarray | float:
    if isinstance(amount, Scaled):
        return amount.factor * _per_unit(name, amount.amount, units)
    if isinstance(amount, Real):
        if not np.isfinite(float(amount)):
            raise InputError(f"The {name} must be finite, not {number(float(amount))}.")
        return float(amount)
    return per_row(amount, units, name)
