"""Costs, targets and other amounts that may vary by action and by unit."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from bayesdecide.data.tables import per_row
from bayesdecide.errors import InputError
from bayesdecide.messages.text import listing, number

type Units = slice | np.ndarray  # the positions of some units
type PerUnit = float | str | pd.Series  # one number for all, a column's name, or a number for each
type Amount = PerUnit | Mapping[Any, PerUnit] | pd.DataFrame | Callable[[Any], float]
type Lookup = Callable[[Any, Units], np.ndarray | float]  # from an action and some units


@dataclass(frozen=True, eq=False)
class Scaled:
    """A column or a Series times a factor, which is how a study varies it."""

    amount: Any
    factor: float

    def __repr__(self) -> str:
        return f"{self.factor:g} × {show(self.amount)}"


def the_action(action: Any) -> Any:
    """Use the action's label as the amount."""
    if isinstance(action, str):
        raise InputError(
            f"With no target, the action is the target, but {action!r} is not a number. "
            "Give the loss a target."
        )
    return action


def resolve(name: str, amount: Amount, actions: Sequence[Hashable], units: pd.DataFrame) -> Lookup:
    """Check an amount, and return a function from an action and some units to its values.

    `name` is what messages call the amount. Only a "cost" may leave actions out, which are then free.
    """
    if callable(amount):
        return lambda action, tile: amount(action)
    if not isinstance(amount, Mapping | pd.DataFrame):
        shared = _per_unit(name, amount, units)
        return lambda action, tile: _at_units(shared, tile)
    unknown = [label for label in amount if label not in actions]
    if unknown:
        raise InputError(
            f"A {name} is given for {listing(unknown)}, but the actions are {listing(actions, 30)}."
        )
    absent = [label for label in actions if label not in amount]
    if absent and name != "cost":
        raise InputError(f"The {name} is not given for the actions {listing(absent)}.")
    by_action = {label: _per_unit(name, value, units) for label, value in amount.items()}
    return lambda action, tile: _at_units(by_action.get(action, 0.0), tile)


def table_of(
    name: str, amount: Amount, actions: Sequence[Hashable], units: pd.DataFrame
) -> np.ndarray:
    """Return an amount as an (action, unit) table."""
    lookup = resolve(name, amount, actions, units)
    rows = [np.broadcast_to(lookup(action, slice(None)), len(units)) for action in actions]
    table = np.array(rows, dtype=float)
    if not np.isfinite(table).all():
        raise InputError(f"The {name} must be a finite number for every action.")
    return table


def show(amount: object) -> str:
    """Write an amount briefly, without any unit's values."""
    if isinstance(amount, Mapping):
        entries = (f"{listing([action])}: {show(value)}" for action, value in amount.items())
        return "{" + ", ".join(entries) + "}"
    if isinstance(amount, pd.Series | pd.DataFrame):
        return "<per unit>"
    if isinstance(amount, Real):
        return f"{float(amount):.10g}"
    return getattr(amount, "__name__", repr(amount))


def _at_units(values: np.ndarray | float, tile: Units) -> np.ndarray | float:
    return values[tile] if isinstance(values, np.ndarray) else values


def _per_unit(name: str, amount: PerUnit | Scaled, units: pd.DataFrame) -> np.ndarray | float:
    if isinstance(amount, Scaled):
        return amount.factor * _per_unit(name, amount.amount, units)
    if isinstance(amount, Real):
        if not np.isfinite(float(amount)):
            raise InputError(f"The {name} must be finite, not {number(float(amount))}.")
        return float(amount)
    return per_row(amount, units, name)
