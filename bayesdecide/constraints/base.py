"""What a constraint is: linear limits for the solvers, and a separate measurement to check them by."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesdecide.data.groups import require_matches
from bayesdecide.data.ownership import mark_owners
from bayesdecide.data.trial import Trial
from bayesdecide.errors import InputError
from bayesdecide.evidence.objectives import Tail
from bayesdecide.messages.text import listing

# One action's label, or several, which stands for any of them.
type Actions = Hashable | list[Any] | set[Any]
# A true-or-false column's name or Series, a function of the units, or a dict from columns to values.
type Group = Hashable | pd.Series | Mapping[Any, Any] | Callable[[pd.DataFrame], Any]

ANY_NUMBER = (-np.inf, np.inf)


@dataclass(frozen=True, eq=False)
class Population:
    """The units and actions that limits apply to.

    Attributes
    ----------
    units : DataFrame
    actions : tuple
        The actions' labels.
    weight : array
        Each unit's sampling weight, scaled to a mean of one.
    baseline : int
        The baseline's position in `actions`.
    expected : callable, optional
        ``expected(outcome)`` gives the (action, unit) means of an outcome.
    draws : callable, optional
        ``draws(outcome, units, weight)`` gives the draws of an outcome's weighted total over some
        units, or those of the loss if the outcome is None.
    """

    units: pd.DataFrame
    actions: tuple[Any, ...]
    weight: np.ndarray
    baseline: int
    expected: Callable[[Any], np.ndarray] | None = None
    draws: Callable[[Any, pd.DataFrame, np.ndarray], Tail] | None = None

    def indicator(self, action: Actions) -> np.ndarray:
        """Return an (action, 1) column that is one for an action, or for each of a list."""
        labels = list(action) if isinstance(action, list | tuple | set) else [action]
        unknown = [label for label in labels if label not in self.actions]
        if unknown or not labels:
            raise InputError(
                f"A limit is given for {listing(unknown)}, but the actions are "
                f"{listing(self.actions, 30)}."
            )
        return np.array([[float(label in labels)] for label in self.actions])


class Limit(NamedTuple):
    """A linear inequality: the sum over units of what their actions use is at most a bound.

    Attributes
    ----------
    usage : callable
        Gives the (action, unit) use for any population, so that new units can be charged its price.
    bound : float
    weighted : bool
        Whether each unit's use is multiplied by its sampling weight.
    scale : float
        The sum divided by this is the use in the terms in which the user stated the limit.
    """

    usage: Callable[[Population], np.ndarray]
    bound: float
    weighted: bool
    scale: float = 1.0

    def table(self, population: Population) -> np.ndarray:
        """Return the (action, unit) terms of the sum."""
        weight = population.weight if self.weighted else 1
        return self.usage(population) * weight


class Measurement(NamedTuple):
    """What a choice uses, and the limit on that.

    `over` is the violation beyond the tolerance for rounding, so it is positive if the limit is broken.
    """

    use: float
    limit: float
    over: float


class Constraint(ABC):
    """The base of all constraints.

    A new one is a frozen dataclass with the methods `limits`, `read` and `__str__`.

    Examples
    --------
    >>> import bayesdecide as bd
    >>> places = bd.constraints.Capacity("training", share=0.3)
    >>> isinstance(places, bd.constraints.Constraint)
    True
    >>> print(places)
    at most 30% of units get 'training'
    """

    @abstractmethod
    def limits(self, population: Population) -> list[Limit]:
        """Return the constraint as linear limits."""

    @abstractmethod
    def read(self, choice: np.ndarray, population: Population) -> Measurement:
        """Measure (action, unit) probabilities from the definition, without using `limits`."""

    @property
    def columns(self) -> list[Any]:
        """The names of the columns that it reads, as far as they are known."""
        group = getattr(self, "group", None)
        candidates = list(group) if isinstance(group, Mapping) else [group]
        candidates.append(getattr(self, "by", None))
        cost = getattr(self, "cost", None)
        if isinstance(cost, Mapping):
            candidates.extend(cost.values())
        return [name for name in candidates if isinstance(name, str)]

    def scaled(self, share: float) -> Constraint:
        """Return the constraint for `share` times as many units."""
        return self


def constraints_for(
    constraints: Constraint | Sequence[Constraint] | None,
    units: pd.DataFrame,
    trial: Trial | None = None,
) -> tuple[Constraint, ...]:
    """Check a user's constraints against the units, and against the rows of any trial behind them."""
    constraints = as_constraints(constraints)
    groups = [getattr(constraint, "group", None) for constraint in constraints]
    tables = [units] if trial is None else [units, trial.table]
    require_matches(groups, tables)
    return mark_owners(constraints, units, trial)


def as_constraints(constraints: Constraint | Sequence[Constraint] | None) -> tuple[Constraint, ...]:
    """Accept one constraint, several or none."""
    if constraints is None:
        return ()
    listed: Sequence[Any] = constraints if isinstance(constraints, list | tuple) else [constraints]
    for constraint in listed:
        if not isinstance(constraint, Constraint):
            raise InputError(
                "constraints must come from bayesdecide.constraints, as in "
                f"[Capacity('treated', share=0.3)], not {constraint!r}."
            )
    return tuple(listed)


def require_one(constraint: Constraint, **ranges: tuple[float, float]) -> None:
    """Check that exactly one of some fields is given, and that it is within its range."""
    kind = type(constraint).__name__
    stated = [name for name in ranges if getattr(constraint, name) is not None]
    if len(stated) != 1:
        keywords = " and ".join(f"{name}=" for name in ranges)
        raise InputError(f"Give {kind} exactly one of {keywords}.")

    name = stated[0]
    value = getattr(constraint, name)
    low, high = ranges[name]
    if not (isinstance(value, Real) and low <= float(value) <= high and np.isfinite(float(value))):
        raise InputError(
            f"The {name} of {kind} must be a finite number{_range_in_words(low, high)}, "
            f"not {value!r}."
        )


def _range_in_words(low: float, high: float) -> str:
    if np.isinf(low):
        return ""
    if np.isinf(high):
        return f" from {low:g} up"
    return f" from {low:g} to {high:g}"
