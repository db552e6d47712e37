"""The built-in constraints."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from itertools import permutations
from numbers import Real
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from bayesdecide.constraints.base import Constraint, Limit, Population, Reading
from bayesdecide.data.amounts import Amount, table_of
from bayesdecide.data.groups import group_name, members, several
from bayesdecide.data.tables import column, is_missing, rows_at_fault
from bayesdecide.errors import InputError
from bayesdecide.messages.text import exact

MAX_GROUPS = 10


@dataclass(frozen=True, eq=False)
class _Headcount(Constraint):
    sign: ClassVar[int]

    action: Any
    _: KW_ONLY
    share: float | None = None
    count: float | None = None
    group: Any = None

    def __post_init__(self) -> None:
        require_one(self, share=(0, 1), count=(0, np.inf))

    def __str__(self) -> str:
        amount = exact(self.count or 0) if self.share is None else f"{100 * self.share:g}% of"
        whom = "" if self.group is None else f" ({group_name(self.group)})"
        return f"at {'most' if self.sign > 0 else 'least'} {amount} units{whom} get {_names(self.action)}"

    def limits(self, population: Population) -> list[Limit]:
        def usage(own: Population) -> np.ndarray:
            return self.sign * own.marks(self.action) * self._inside(own)

        people = float(population.weight @ self._inside(population))
        if people == 0:
            raise InputError(f"No unit is in the group of the limit that {self}.")
        if self.share is None:
            return [Limit(usage, self.sign * (self.count or 0), False, self.sign)]
        return [Limit(usage, self.sign * self.share * people, True, self.sign * people)]

    def read(self, choice: np.ndarray, population: Population) -> Reading:
        inside = self._inside(population)
        given, weight = (
            (population.marks(self.action).T @ choice)[0, inside],
            population.weight[inside],
        )
        if self.share is None:
            use, limit = given.sum(), self.count or 0
        else:
            use, limit = (np.average(given, weights=weight) if weight.any() else np.nan), self.share
        return Reading(
            use, limit, self.sign * (use - limit) - 1e-9 * (len(given) if self.share is None else 1)
        )

    def scaled(self, share: float) -> Constraint:
        return self if self.count is None else replace(self, count=round(self.count * share))

    def _inside(self, population: Population) -> np.ndarray:
        return members({} if self.group is None else self.group, population.units)


class Capacity(_Headcount):
    """At most so many units get an action. Its price is per place.

    Parameters
    ----------
    action : label
    share, count : float
        One of the two.
    group : group, optional
        Whom the limit is about. By default, everyone.
    """

    sign = 1


class Floor(_Headcount):
    """At least so many units get an action. Its price is per place.

    Parameters
    ----------
    action : label
    share, count : float
        One of the two.
    group : group, optional
        Whom the limit is about. By default, everyone.
    """

    sign = -1


@dataclass(frozen=True, eq=False, kw_only=True)
class Budget(Constraint):
    """The actions cost at most so much. Its price is per unit of money.

    Parameters
    ----------
    total, per_unit : float
        One of the two.
    cost : amount, optional
        As in a loss: a dict from action to a number, a column's name or a Series, or a DataFrame
        with a column per action. Actions left out are free. By default, the loss's own cost.
    """

    total: float | None = None
    per_unit: float | None = None
    cost: Amount | None = None

    def __post_init__(self) -> None:
        require_one(self, total=(-np.inf, np.inf), per_unit=(-np.inf, np.inf))
        if not (
            self.cost is None
            or callable(self.cost)
            or isinstance(self.cost, Mapping | pd.DataFrame)
        ):
            raise InputError(
                "Say which action a budget's cost belongs to, as in cost={'treated': 100}."
            )

    def __str__(self) -> str:
        return f"the cost is at most {exact(self._limit)} {'per unit' if self.total is None else 'in all'}"

    def limits(self, population: Population) -> list[Limit]:
        scale = len(population.units) if self.total is None else 1
        return [Limit(self.costs, self._limit * scale, self.total is None, scale)]

    def read(self, choice: np.ndarray, population: Population) -> Reading:
        costs = self.costs(population)
        spent = (choice * costs).sum(axis=0)
        weight = (
            population.weight / population.weight.sum()
            if self.total is None
            else np.ones(len(spent))
        )
        return Reading(
            spent @ weight,
            self._limit,
            spent @ weight - self._limit - 5e-10 * np.abs(costs).max(axis=0) @ weight,
        )

    def scaled(self, share: float) -> Constraint:
        return (
            self if self.total is None else replace(self, total=float(f"{self.total * share:.12g}"))
        )

    def costs(self, population: Population) -> np.ndarray:
        """Return the (action, unit) costs."""
        if self.cost is None:
            raise InputError(
                "This Budget needs costs, as in cost={'treated': 100}, since no loss gives any."
            )
        return table_of("cost", self.cost, population.actions, population.units)

    @property
    def _limit(self) -> float:
        return float(self.total if self.total is not None else self.per_unit or 0)


@dataclass(frozen=True, eq=False)
class Parity(Constraint):
    """The shares of any two groups that get an action differ by at most a gap.

    Its price is the fall in the mean loss for a whole unit more of gap.

    Parameters
    ----------
    action : label
    by : str
        The column of groups, which the rule need not use. It may have up to ten values.
    gap : float
        From 0 to 1.
    """

    action: Any
    by: Hashable
    gap: float

    def __post_init__(self) -> None:
        require_one(self, gap=(0, 1))

    def __str__(self) -> str:
        return (
            f"the share that gets {_names(self.action)} differs by {self.by} by at most "
            f"{100 * self.gap:g} points"
        )

    def limits(self, population: Population) -> list[Limit]:
        sizes = pd.Series(population.weight).groupby(
            self._groups(population), sort=False
        ).sum() / len(population.units)
        if len(sizes) > MAX_GROUPS:
            raise InputError(
                f"Parity takes up to {MAX_GROUPS} groups, but {self.by!r} has {len(sizes):,}. Merge some."
            )

        def between(more: Any, fewer: Any) -> Limit:
            def usage(own: Population) -> np.ndarray:
                groups = self._groups(own)
                signed = (groups == more) / sizes.loc[more] - (groups == fewer) / sizes.loc[fewer]
                return own.marks(self.action) * signed

            return Limit(usage, self.gap * len(population.units), True, len(population.units))

        return [between(*pair) for pair in permutations(sizes.index[sizes > 0], 2)]

    def read(self, choice: np.ndarray, population: Population) -> Reading:
        given = (population.marks(self.action).T @ choice)[0]
        totals = (
            pd.DataFrame({"given": given * population.weight, "all": population.weight})
            .groupby(self._groups(population), sort=False)
            .sum()
        )
        shares = totals["given"] / totals["all"]
        return Reading(
            shares.max() - shares.min(), self.gap, shares.max() - shares.min() - self.gap - 1e-9
        )

    def _groups(self, population: Population) -> np.ndarray:
        values = column(population.units, self.by, "group")
        if is_missing(values).any():
            raise InputError(
                f"The group {self.by!r} is missing in {rows_at_fault(values, is_missing(values))}. Give "
                "those units a group, if only one of their own."
            )
        return values.to_numpy(dtype=object)


@dataclass(frozen=True, eq=False)
class Eligible(Constraint):
    """Only a group may get an action. A readable rule gives the others the baseline instead, and says so.

    Parameters
    ----------
    action : label
    group : group
    """

    action: Any
    group: Any

    def __str__(self) -> str:
        return f"only units ({group_name(self.group)}) get {_names(self.action)}"

    def limits(self, population: Population) -> list[Limit]:
        return []

    def barred(self, population: Population) -> np.ndarray:
        """Return the (action, unit) table of what may not be given."""
        if population.marks(self.action)[population.baseline]:
            raise InputError(
                f"The baseline, {population.actions[population.baseline]!r}, must be open "
                "to everyone. Name another "
                "one with baseline=."
            )
        return (population.marks(self.action) > 0) & ~members(self.group, population.units)

    def read(self, choice: np.ndarray, population: Population) -> Reading:
        use = (population.marks(self.action).T @ choice)[
            0, ~members(self.group, population.units)
        ].sum()
        return Reading(use, 0, use - 1e-9)


@dataclass(frozen=True, eq=False)
class OutcomeLimit(Constraint):
    """The expected mean of another outcome, such as a side effect, stays within a limit.

    Its price is per unit of that outcome.

    Parameters
    ----------
    outcome : str, Posterior or DataFrame
        One of the outcomes that were fitted together, a fit of its own, or a table of its expected
        values with a column per action.
    at_most, at_least : float
        One of the two.
    """

    outcome: Any
    _: KW_ONLY
    at_most: float | None = None
    at_least: float | None = None

    def __post_init__(self) -> None:
        require_one(self, at_most=(-np.inf, np.inf), at_least=(-np.inf, np.inf))

    def __str__(self) -> str:
        name = (
            "the other outcome"
            if isinstance(self.outcome, pd.DataFrame)
            else getattr(self.outcome, "outcome", self.outcome)
        )
        sign, limit = self._signed
        return f"the mean of {name} is at {'most' if sign > 0 else 'least'} {exact(limit)}"

    def limits(self, population: Population) -> list[Limit]:
        sign, limit = self._signed
        scale = sign * len(population.units)
        return [Limit(lambda own: sign * self._expected(own), limit * scale, True, scale)]

    def read(self, choice: np.ndarray, population: Population) -> Reading:
        values, (sign, limit) = self._expected(population), self._signed
        use = np.average((choice * values).sum(axis=0), weights=population.weight)
        return Reading(use, limit, sign * (use - limit) - 1e-9 * np.abs(values).mean())

    @property
    def _signed(self) -> tuple[int, float]:
        return (1, self.at_most) if self.at_most is not None else (-1, self.at_least or 0)

    def _expected(self, population: Population) -> np.ndarray:
        if isinstance(self.outcome, pd.DataFrame):
            return table_of("limited outcome", self.outcome, population.actions, population.units)
        if population.expected is None:
            raise InputError(
                "Here OutcomeLimit takes a table of expected values, with a column per action."
            )
        return population.expected(self.outcome)


def with_costs(constraints: Sequence[Constraint], cost: Amount) -> list[Constraint]:
    """Give a loss's costs, if it has any, to the budgets that have none."""
    has_any = callable(cost) or (isinstance(cost, Mapping | pd.DataFrame) and len(cost) > 0)
    return [
        replace(each, cost=cost)
        if isinstance(each, Budget) and each.cost is None and has_any
        else each
        for each in constraints
    ]


def _names(action: Any) -> str:
    return " or ".join(map(repr, several(action)))


def require_one(constraint: Any, **ranges: tuple[float, float]) -> None:
    """Check that exactly one of some fields is given, and that it is within its range."""
    given = {
        name: getattr(constraint, name) for name in ranges if getattr(constraint, name) is not None
    }
    kind = type(constraint).__name__
    if len(given) != 1:
        raise InputError(
            f"Give {kind} exactly one of {' and '.join(f'{name}=' for name in ranges)}."
        )
    ((name, value),) = given.items()
    low, high = ranges[name]
    if not (isinstance(value, Real) and low <= float(value) <= high and np.isfinite(float(value))):
        within = (
            "" if np.isinf(low) else f" from {low:g} {'up' if np.isinf(high) else f'to {high:g}'}"
        )
        raise InputError(f"The {name} of {kind} must be a finite number{within}, not {value!r}.")
