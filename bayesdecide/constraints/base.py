"""What a constraint is: linear limits for the solvers, and a separate measure to check them by."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesdecide.data.groups import require_matches
from bayesdecide.data.ownership import owned
from bayesdecide.data.trial import Trial
from bayesdecide.errors import InputError
from bayesdecide.evidence.objectives import Tail
from bayesdecide.messages.text import listing


@dataclass(frozen=True, eq=False)
class Population:
    """The units and actions that limits apply to.

    `expected` gives an outcome's (action, unit) means, and `draws` its weighted draws for some units, or
    with no outcome those of the loss.
    """

    units: pd.DataFrame
    actions: tuple[Any, ...]
    weight: np.ndarray
    baseline: int
    expected: Callable[[Any], np.ndarray] | None = None
    draws: Callable[[Any, pd.DataFrame, np.ndarray], Tail] | None = None

    def marks(self, action: Any) -> np.ndarray:
        """Return an (action, 1) column that is one for an action, or for each of a list."""
        named = list(action) if isinstance(action, list | tuple | set) else [action]
        unknown = [label for label in named if label not in self.actions]
        if unknown or not named:
            raise InputError(
                f"A limit is given for {listing(unknown)}, but the actions are {listing(self.actions, 30)}."
            )
        return np.array([[float(label in named)] for label in self.actions])


class Limit(NamedTuple):
    """The sum over units of what their actions use, times their weights if `weighted`, is at most `bound`.

    `usage` gives an (action, unit) table for any units, so that a price can be charged to new ones.
    That sum over `scale` is the use as the user stated it.
    """

    usage: Callable[[Population], np.ndarray]
    bound: float
    weighted: bool
    scale: float = 1.0

    def table(self, population: Population) -> np.ndarray:
        """Return the (action, unit) terms of the sum."""
        return self.usage(population) * (population.weight if self.weighted else 1)


class Reading(NamedTuple):
    """What a choice uses, the limit on that, and by how much the limit is broken if it is."""

    use: float
    limit: float
    over: float


class Constraint(ABC):
    """The base of all constraints. A new one is a frozen dataclass with these methods and a `__str__`."""

    @abstractmethod
    def limits(self, population: Population) -> list[Limit]:
        """Return the constraint as linear limits."""

    @abstractmethod
    def read(self, choice: np.ndarray, population: Population) -> Reading:
        """Measure (action, unit) probabilities from the definition, without using `limits`."""

    @property
    def columns(self) -> list[Any]:
        """The names of the columns that it reads, as far as they are known."""
        group, cost = getattr(self, "group", None), getattr(self, "cost", None)
        named = [*(group if isinstance(group, Mapping) else [group]), getattr(self, "by", None)]
        return [
            n
            for n in (*named, *(cost.values() if isinstance(cost, Mapping) else ()))
            if isinstance(n, str)
        ]

    def scaled(self, share: float) -> Constraint:
        """Return the constraint for this many times as many units."""
        return self


def constraints_for(
    given: Any, units: pd.DataFrame, trial: Trial | None = None
) -> tuple[Constraint, ...]:
    """Check a user's constraints against the units, and against the rows of any trial behind them."""
    constraints = as_constraints(given)
    tables = [units] if trial is None else [units, trial.table]
    require_matches([getattr(each, "group", None) for each in constraints], tables)
    return owned(constraints, units, trial)


def as_constraints(given: Any) -> tuple[Constraint, ...]:
    """Accept one constraint, several or none."""
    listed: Sequence[Any] = (
        () if given is None else given if isinstance(given, list | tuple) else [given]
    )
    for each in listed:
        if not isinstance(each, Constraint):
            raise InputError(
                "constraints must come from bayesdecide.constraints, as in "
                f"[Capacity('treated', share=0.3)], not {each!r}."
            )
    return tuple(listed)
