"""What a policy gives each unit, in whatever form the user states it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesdecide.data.amounts import Units
from bayesdecide.data.tables import align
from bayesdecide.errors import InputError
from bayesdecide.messages.text import listing


@dataclass(frozen=True, eq=False)
class Choice:
    """Each unit's action by position, or a table of probabilities with a column for each unit or for all.

    A dose has a fractional position, and is shared between its neighbours on the grid.
    """

    actions: int
    position: np.ndarray | None = None
    probabilities: np.ndarray | None = None

    @classmethod
    def always(cls, action: int, actions: int) -> Choice:
        """Give everyone one action."""
        return cls(actions, probabilities=1.0 * (np.arange(actions) == action)[:, None])

    def take(self, units: Units) -> Choice:
        """Return the choice of some of the units."""
        if self.position is not None:
            return Choice(self.actions, self.position[units])
        assert self.probabilities is not None
        return (
            self
            if self.probabilities.shape[1] == 1
            else Choice(self.actions, None, self.probabilities[:, units])
        )

    def table(self) -> np.ndarray:
        """Return the probabilities, in a shape that broadcasts to (action, unit)."""
        if self.probabilities is not None:
            return self.probabilities
        assert self.position is not None
        return np.maximum(1.0 - np.abs(self.position - np.arange(self.actions)[:, None]), 0)

    def mean_of(self, table: np.ndarray) -> np.ndarray:
        """Return each unit's expected entry in an (action, unit) table, which may have one column."""
        if self.position is not None and self.position.dtype.kind == "i":
            return table[self.position, 0 if table.shape[1] == 1 else np.arange(len(self.position))]
        chances = self.table()
        return chances[:, 0] @ table if chances.shape[1] == 1 else (chances * table).sum(axis=0)

    def chance_of(self, other: Choice) -> np.ndarray:
        """Return the chance that each unit gets the same action under both."""
        if other.position is None:
            own, theirs = self.probabilities, other.table()
            return (
                theirs[:, 0] @ own
                if own is not None and theirs.shape[1] == 1
                else self.mean_of(theirs)
            )
        if (
            self.position is not None
            and self.position.dtype.kind == other.position.dtype.kind == "i"
        ):
            return 1.0 * (self.position == other.position)
        return other.mean_of(self.table())

    def shares(self, weight: np.ndarray) -> np.ndarray:
        """Return the weighted share of the units that get each action."""
        if self.position is not None and self.position.dtype.kind == "i":
            return np.bincount(self.position, weight, self.actions) / weight.sum()
        chances = self.table()
        return chances[:, 0] if chances.shape[1] == 1 else chances @ weight / weight.sum()


def read_choice(
    policy: Any, units: pd.DataFrame, actions: Sequence[Any], continuous: bool = False
) -> Choice:
    """Read an action, a Series of them, probabilities by action, a policy, or a function that gives one."""
    labels = pd.Index(actions)
    if hasattr(policy, "predict") or callable(policy):
        own = units.copy(deep=False)
        given = getattr(policy, "predict_probabilities", getattr(policy, "predict", policy))(own)
        return read_choice(given, units, actions, continuous)
    if isinstance(policy, pd.Series | pd.DataFrame):
        policy = (
            policy
            if policy.index.equals(units.index)
            else policy.iloc[align(policy.index, units.index, "The policy's actions")]
        )
    if isinstance(policy, Mapping | pd.DataFrame):
        table = policy if isinstance(policy, pd.DataFrame) else pd.DataFrame([dict(policy)])
        chances = table.reindex(columns=labels, fill_value=0).to_numpy(float).T
        if not ((chances >= 0).all() and np.allclose(chances.sum(axis=0), 1, atol=1e-4)):
            raise InputError(
                f"A policy's probabilities must sum to one over the actions {listing(actions, 30)}. It gives "
                f"them for {listing(table.columns, 30)}."
            )
        return Choice(len(labels), probabilities=chances)
    values = pd.Series(policy if np.ndim(policy) == 1 else [policy])
    if np.ndim(policy) > 1 or (np.ndim(policy) == 1 and len(values) != len(units)):
        raise InputError(f"A policy must give one action for each of the {len(units):,} units.")
    if continuous:
        dose = pd.to_numeric(values, errors="coerce").to_numpy(float)
        slack = 0.01 * (labels[-1] - labels[0])
        known = (dose >= labels[0] - slack) & (dose <= labels[-1] + slack)
        position = np.interp(dose, labels, np.arange(len(labels)))
    else:
        codes, distinct = pd.factorize(values, use_na_sentinel=False)
        where = {label: index for index, label in enumerate(actions)}
        position = np.array([where.get(label, -1) for label in distinct], np.int32)[codes]
        known = position >= 0
    if not known.all():
        among = (
            f"a dose from {labels[0]:g} to {labels[-1]:g}"
            if continuous
            else f"one of {listing(actions, 30)}"
        )
        raise InputError(
            f"A policy must return {among}, a Series of them or probabilities by action, not "
            f"{listing(values[~known].unique(), 3)}."
        )
    choice = Choice(len(labels), position)
    return choice if np.ndim(policy) else Choice(len(labels), probabilities=choice.table())
