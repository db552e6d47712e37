"""What a policy gives each unit, in whatever form the user states it."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesdecide.data.amounts import Units
from bayesdecide.data.tables import align
from bayesdecide.errors import InputError
from bayesdecide.messages.text import listing

_SUM_TOLERANCE = 1e-4  # probabilities may have been rounded, or held in single precision
_DOSE_TOLERANCE = 0.01  # as a share of the grid's range, since the grid's ends are rounded inward


@dataclass(frozen=True, eq=False)
class Choice:
    """The actions that a policy gives to some units: either `position` or `probabilities` is set.

    Attributes
    ----------
    actions : int
        The number of actions.
    position : numpy.ndarray, optional
        The position of each unit's action. A dose has a fractional position, and is shared between its
        two neighbours on the grid.
    probabilities : numpy.ndarray, optional
        An (action, unit) table. A table with one column holds for every unit.
    """

    actions: int
    position: np.ndarray | None = None
    probabilities: np.ndarray | None = None

    @classmethod
    def always(cls, action: int, actions: int) -> Choice:
        """Give everyone one action."""
        indicator = (np.arange(actions) == action).astype(float)
        return cls(actions, probabilities=indicator[:, None])

    def take(self, units: Units) -> Choice:
        """Return the choice of some of the units."""
        if self.position is not None:
            return Choice(self.actions, position=self.position[units])
        probabilities = self.table()
        if _is_same_for_all(probabilities):
            return self
        return Choice(self.actions, probabilities=probabilities[:, units])

    def table(self) -> np.ndarray:
        """Return the probabilities, in a shape that broadcasts to (action, unit)."""
        if self.probabilities is not None:
            return self.probabilities
        assert self.position is not None
        distance = np.abs(self.position - np.arange(self.actions)[:, None])
        return np.maximum(1.0 - distance, 0)

    def mean_of(self, table: np.ndarray) -> np.ndarray:
        """Return each unit's expected entry in an (action, unit) table, which may have one column."""
        position = self._whole_position
        if position is not None:
            unit = 0 if _is_same_for_all(table) else np.arange(len(position))
            return table[position, unit]
        probabilities = self.table()
        if _is_same_for_all(probabilities):
            return probabilities[:, 0] @ table
        return (probabilities * table).sum(axis=0)

    def probability_of(self, other: Choice) -> np.ndarray:
        """Return the probability that each unit gets the same action under both choices."""
        if other.position is None:
            other_probabilities = other.table()
            if self.probabilities is not None and _is_same_for_all(other_probabilities):
                return other_probabilities[:, 0] @ self.probabilities
            return self.mean_of(other_probabilities)
        if self._whole_position is not None and other._whole_position is not None:
            return np.equal(self._whole_position, other._whole_position).astype(float)
        return other.mean_of(self.table())

    def shares(self, weight: np.ndarray) -> np.ndarray:
        """Return the weighted share of the units that get each action."""
        position = self._whole_position
        if position is not None:
            return np.bincount(position, weight, minlength=self.actions) / weight.sum()
        probabilities = self.table()
        if _is_same_for_all(probabilities):
            return probabilities[:, 0]
        return probabilities @ weight / weight.sum()

    @property
    def _whole_position(self) -> np.ndarray | None:
        """The positions, if they are integers, which can index a table directly."""
        if self.position is not None and self.position.dtype.kind == "i":
            return self.position
        return None


def read_choice(
    policy: Any, units: pd.DataFrame, actions: Sequence[Hashable], continuous: bool = False
) -> Choice:
    """Read an action, a Series of them, probabilities by action, a policy, or a function that gives one."""
    if hasattr(policy, "predict") or callable(policy):
        return read_choice(_predictions(policy, units), units, actions, continuous)
    if isinstance(policy, pd.Series | pd.DataFrame) and not policy.index.equals(units.index):
        policy = policy.iloc[align(policy.index, units.index, "The policy's actions")]
    if isinstance(policy, Mapping):
        policy = pd.DataFrame([dict(policy)])
    if isinstance(policy, pd.DataFrame):
        return Choice(len(actions), probabilities=_read_probabilities(policy, actions))

    positions_of = _dose_positions if continuous else _label_positions
    if np.ndim(policy) == 0:
        one_unit = Choice(len(actions), position=positions_of(pd.Series([policy]), actions))
        return Choice(len(actions), probabilities=one_unit.table())
    if np.ndim(policy) > 1 or len(policy) != len(units):
        raise InputError(f"A policy must give one action for each of the {len(units):,} units.")
    return Choice(len(actions), position=positions_of(pd.Series(policy), actions))


def _is_same_for_all(table: np.ndarray) -> bool:
    return table.shape[1] == 1


def _predictions(policy: Any, units: pd.DataFrame) -> Any:
    """Call a user's policy or function, on a copy of the table, which it may then change."""
    units = units.copy(deep=False)
    if hasattr(policy, "predict_probabilities"):
        return policy.predict_probabilities(units)
    if hasattr(policy, "predict"):
        return policy.predict(units)
    return policy(units)


def _read_probabilities(table: pd.DataFrame, actions: Sequence[Hashable]) -> np.ndarray:
    """Return the (action, unit) probabilities in a table with a column for each action that is used."""
    probabilities = table.reindex(columns=pd.Index(actions), fill_value=0).to_numpy(float).T
    if (probabilities >= 0).all() and np.allclose(
        probabilities.sum(axis=0), 1, atol=_SUM_TOLERANCE
    ):
        return probabilities
    raise InputError(
        f"A policy's probabilities must sum to one over the actions {listing(actions, 30)}. It gives "
        f"them for {listing(table.columns, 30)}."
    )


def _dose_positions(values: pd.Series, actions: Sequence[Hashable]) -> np.ndarray:
    grid = pd.Index(actions)
    dose = pd.to_numeric(values, errors="coerce").to_numpy(float)
    tolerance = _DOSE_TOLERANCE * (grid[-1] - grid[0])
    is_in_range = (dose >= grid[0] - tolerance) & (dose <= grid[-1] + tolerance)
    if not is_in_range.all():
        raise _invalid_actions(values[~is_in_range], f"a dose from {grid[0]:g} to {grid[-1]:g}")
    return np.interp(dose, grid, np.arange(len(grid)))


def _label_positions(values: pd.Series, actions: Sequence[Hashable]) -> np.ndarray:
    codes, distinct = pd.factorize(values, use_na_sentinel=False)
    position_of = {label: index for index, label in enumerate(actions)}
    position = np.array([position_of.get(label, -1) for label in distinct], np.int32)[codes]
    if (position < 0).any():
        raise _invalid_actions(values[position < 0], f"one of {listing(actions, 30)}")
    return position


def _invalid_actions(invalid: pd.Series, expected: str) -> InputError:
    return InputError(
        f"A policy must return {expected}, a Series of them or probabilities by action, not "
        f"{listing(invalid.unique(), 3)}."
    )
