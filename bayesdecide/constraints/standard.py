"""The built-in constraints that are linear in the actions' probabilities."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from itertools import permutations
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import pandas as pd

from bayesdecide.constraints.base import (
    ANY_NUMBER,
    Actions,
    Constraint,
    Group,
    Limit,
    Measurement,
    Population,
    require_one,
)
from bayesdecide.data.amounts import Amount, table_of
from bayesdecide.data.groups import group_name, members, several
from bayesdecide.data.tables import column, is_missing, rows_at_fault
from bayesdecide.errors import InputError
from bayesdecide.messages.text import exact

if TYPE_CHECKING:
    from bayesdecide.evidence.base import Evidence

# Parity makes a limit for each ordered pair of groups, so its cost grows with their square.
MAX_GROUPS = 10
# A limit that is met exactly must not count as broken by rounding. Both tolerances are relative
# to the size of what is summed.
_TOLERANCE = 1e-9
_BUDGET_TOLERANCE = 5e-10


@dataclass(frozen=True, eq=False)
class _Headcount(Constraint):
    """A bound on how many units get an action: an upper one if `sign` is 1, a lower one if -1."""

    sign: ClassVar[int]

    action: Actions
    _: KW_ONLY
    share: float | None = None
    count: float | None = None
    group: Group | None = None

    def __post_init__(self) -> None:
        require_one(self, share=(0, 1), count=(0, np.inf))

    def __str__(self) -> str:
        amount = exact(self.count or 0) if self.share is None else f"{100 * self.share:g}% of"
        whom = "" if self.group is None else f" ({group_name(self.group)})"
        return f"{_direction(self.sign)} {amount} units{whom} get {_names(self.action)}"

    def limits(self, population: Population) -> list[Limit]:
        group_weight = float(population.weight @ self._in_group(population))
        if group_weight == 0:
            raise InputError(f"No unit is in the group of the limit that {self}.")

        def usage(charged: Population) -> np.ndarray:
            return self.sign * charged.indicator(self.action) * self._in_group(charged)

        if self.share is None:
            bound = self.sign * (self.count or 0)
            return [Limit(usage=usage, bound=bound, weighted=False, scale=self.sign)]
        bound = self.sign * self.share * group_weight
        return [Limit(usage=usage, bound=bound, weighted=True, scale=self.sign * group_weight)]

    def read(self, choice: np.ndarray, population: Population) -> Measurement:
        in_group = self._in_group(population)
        probability = _probability_of_getting(self.action, choice, population)[in_group]
        if self.share is None:
            use = probability.sum()
            limit = self.count or 0
            tolerance = _TOLERANCE * len(probability)
        else:
            weight = population.weight[in_group]
            use = np.average(probability, weights=weight) if weight.any() else np.nan
            limit = self.share
            tolerance = _TOLERANCE
        return Measurement(use=use, limit=limit, over=self.sign * (use - limit) - tolerance)

    def scaled(self, share: float) -> Constraint:
        if self.count is None:
            return self
        return replace(self, count=round(self.count * share))

    def _in_group(self, population: Population) -> np.ndarray:
        # An empty dict sets no condition, so it holds everyone.
        return members({} if self.group is None else self.group, population.units)


class Capacity(_Headcount):
    """At most so many units get an action. Its shadow price is per place.

    Parameters
    ----------
    action : label or list of labels
        A list counts the units that get any of its actions.
    share, count : float
        The largest share of the group, from 0 to 1, or number of its units. Give one of the two.
    group : group, optional
        Whom the limit is about. By default, everyone.

    Examples
    --------
    Three units would gain from an offer, and the two places go to those that gain most.

    >>> import bayesdecide as bd
    >>> import pandas as pd
    >>> losses = pd.DataFrame({"none": 0.0, "offer": [-3.0, -1.0, -2.0, 4.0]})
    >>> policy = bd.solve(losses, constraints=bd.constraints.Capacity("offer", count=2))
    >>> policy.predict(losses).tolist()
    ['offer', 'none', 'offer', 'none']
    """

    sign = 1


class Floor(_Headcount):
    """At least so many units get an action. Its shadow price is per place.

    Parameters
    ----------
    action : label or list of labels
        A list counts the units that get any of its actions.
    share, count : float
        The smallest share of the group, from 0 to 1, or number of its units. Give one of the two.
    group : group, optional
        Whom the limit is about. By default, everyone.

    Examples
    --------
    Half of the east must get an offer, so it goes to the unit there that loses least by it.

    >>> import bayesdecide as bd
    >>> import pandas as pd
    >>> losses = pd.DataFrame({"none": 0.0, "offer": [-3.0, -1.0, 2.0, 4.0]})
    >>> people = pd.DataFrame({"site": ["west", "west", "east", "east"]})
    >>> floor = bd.constraints.Floor("offer", share=0.5, group={"site": "east"})
    >>> bd.solve(losses, people, constraints=floor).predict(people).tolist()
    ['offer', 'offer', 'offer', 'none']
    """

    sign = -1


@dataclass(frozen=True, eq=False, kw_only=True)
class Budget(Constraint):
    """The actions cost at most so much. Its shadow price is per unit of money.

    Parameters
    ----------
    total, per_unit : float
        The most that may be spent in all, or on average for a unit. Give one of the two.
    cost : amount, optional
        As in a loss: a dict from action to a number, a column's name or a Series, or a DataFrame
        with a column per action. Actions left out are free. By default, the loss's own cost.

    Examples
    --------
    Two cheap offers together gain more than the dear one.

    >>> import bayesdecide as bd
    >>> import pandas as pd
    >>> losses = pd.DataFrame({"none": 0.0, "offer": [-3.0, -2.0, -2.0]})
    >>> people = pd.DataFrame({"fee": [100, 50, 50]})
    >>> budget = bd.constraints.Budget(total=100, cost={"offer": "fee"})
    >>> bd.solve(losses, people, constraints=budget).predict(people).tolist()
    ['none', 'offer', 'offer']
    """

    total: float | None = None
    per_unit: float | None = None
    cost: Amount | None = None

    def __post_init__(self) -> None:
        require_one(self, total=ANY_NUMBER, per_unit=ANY_NUMBER)
        is_by_action = callable(self.cost) or isinstance(self.cost, Mapping | pd.DataFrame)
        if self.cost is not None and not is_by_action:
            raise InputError(
                "Say which action a budget's cost belongs to, as in cost={'treated': 100}."
            )

    def __str__(self) -> str:
        basis = "per unit" if self.total is None else "in all"
        return f"the cost is at most {exact(self._limit)} {basis}"

    def limits(self, population: Population) -> list[Limit]:
        is_per_unit = self.total is None
        scale = len(population.units) if is_per_unit else 1
        bound = self._limit * scale
        return [Limit(usage=self.costs, bound=bound, weighted=is_per_unit, scale=scale)]

    def read(self, choice: np.ndarray, population: Population) -> Measurement:
        costs = self.costs(population)
        spending = (choice * costs).sum(axis=0)
        weight = np.ones(len(spending))
        if self.total is None:
            weight = population.weight / population.weight.sum()
        use = spending @ weight
        tolerance = _BUDGET_TOLERANCE * np.abs(costs).max(axis=0) @ weight
        return Measurement(use=use, limit=self._limit, over=use - self._limit - tolerance)

    def scaled(self, share: float) -> Constraint:
        if self.total is None:
            return self
        # Twelve digits drop the product's rounding error, which the description would show.
        return replace(self, total=float(f"{self.total * share:.12g}"))

    def costs(self, population: Population) -> np.ndarray:
        """Return the (action, unit) costs."""
        if self.cost is None:
            raise InputError(
                "This Budget needs costs, as in cost={'treated': 100}, since no loss gives any."
            )
        return table_of("cost", self.cost, population.actions, population.units)

    @property
    def _limit(self) -> float:
        if self.total is None:
            return float(self.per_unit or 0)
        return float(self.total)


@dataclass(frozen=True, eq=False)
class Parity(Constraint):
    """Demographic parity: the shares of any two groups that get an action differ by at most so much.

    Its shadow price is the rate at which the mean loss falls as the allowed difference grows.

    Parameters
    ----------
    action : label or list of labels
        A list counts the units that get any of its actions.
    by : str
        The column of groups, which the rule need not use. It may have up to ten values.
    gap : float
        The largest difference between two groups' shares, from 0 to 1.

    Examples
    --------
    Without the limit, only the west would get offers.

    >>> import bayesdecide as bd
    >>> import pandas as pd
    >>> losses = pd.DataFrame({"none": 0.0, "offer": [-3.0, -1.0, 2.0, 4.0]})
    >>> people = pd.DataFrame({"site": ["west", "west", "east", "east"]})
    >>> parity = bd.constraints.Parity("offer", by="site", gap=0)
    >>> bd.solve(losses, people, constraints=parity).predict(people).tolist()
    ['offer', 'none', 'offer', 'none']
    """

    action: Actions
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
        n_units = len(population.units)
        by_group = pd.Series(population.weight).groupby(self._groups(population), sort=False)
        group_shares = by_group.sum() / n_units
        if len(group_shares) > MAX_GROUPS:
            raise InputError(
                f"Parity takes up to {MAX_GROUPS} groups, but {self.by!r} has "
                f"{len(group_shares):,}. Merge some."
            )

        def limit_on_lead(ahead: Hashable, behind: Hashable) -> Limit:
            def usage(charged: Population) -> np.ndarray:
                groups = self._groups(charged)
                in_ahead = (groups == ahead) / group_shares.loc[ahead]
                in_behind = (groups == behind) / group_shares.loc[behind]
                return charged.indicator(self.action) * (in_ahead - in_behind)

            return Limit(usage=usage, bound=self.gap * n_units, weighted=True, scale=n_units)

        present = group_shares.index[group_shares > 0]
        return [limit_on_lead(ahead, behind) for ahead, behind in permutations(present, 2)]

    def read(self, choice: np.ndarray, population: Population) -> Measurement:
        probability = _probability_of_getting(self.action, choice, population)
        weight = population.weight
        by_unit = pd.DataFrame({"recipients": probability * weight, "all": weight})
        totals = by_unit.groupby(self._groups(population), sort=False).sum()
        shares = totals["recipients"] / totals["all"]
        disparity = shares.max() - shares.min()
        return Measurement(use=disparity, limit=self.gap, over=disparity - self.gap - _TOLERANCE)

    def _groups(self, population: Population) -> np.ndarray:
        values = column(population.units, self.by, "group")
        missing = is_missing(values)
        if missing.any():
            raise InputError(
                f"The group {self.by!r} is missing in {rows_at_fault(values, missing)}. Give "
                "those units a group, if only one of their own."
            )
        return values.to_numpy(dtype=object)


@dataclass(frozen=True, eq=False)
class Eligible(Constraint):
    """Only a group may get an action.

    A readable rule gives the other units the baseline instead, and says so.

    Parameters
    ----------
    action : label or list of labels
        It cannot be the baseline, which must be open to everyone.
    group : group
        Who may get it.

    Examples
    --------
    >>> import bayesdecide as bd
    >>> import pandas as pd
    >>> losses = pd.DataFrame({"none": 0.0, "offer": [-3.0, -1.0, 2.0]})
    >>> people = pd.DataFrame({"age": [16, 30, 40]})
    >>> adults = bd.constraints.Eligible("offer", {"age": slice(18, None)})
    >>> bd.solve(losses, people, constraints=adults).predict(people).tolist()
    ['none', 'offer', 'none']
    """

    action: Actions
    group: Group

    def __str__(self) -> str:
        return f"only units ({group_name(self.group)}) get {_names(self.action)}"

    def limits(self, population: Population) -> list[Limit]:
        """Return no limits, since the solvers leave out the choices that are `barred`."""
        return []

    def barred(self, population: Population) -> np.ndarray:
        """Return the (action, unit) table of what may not be given."""
        is_restricted = population.indicator(self.action) > 0
        if is_restricted[population.baseline]:
            raise InputError(
                f"The baseline, {population.actions[population.baseline]!r}, must be open to "
                "everyone. Name another one with baseline=."
            )
        return is_restricted & ~members(self.group, population.units)

    def read(self, choice: np.ndarray, population: Population) -> Measurement:
        probability = _probability_of_getting(self.action, choice, population)
        is_ineligible = ~members(self.group, population.units)
        use = probability[is_ineligible].sum()
        return Measurement(use=use, limit=0, over=use - _TOLERANCE)


@dataclass(frozen=True, eq=False)
class OutcomeLimit(Constraint):
    """The expected mean of another outcome, such as a side effect, stays within a limit.

    Its shadow price is per unit of that outcome.

    Parameters
    ----------
    outcome : str, Posterior or DataFrame
        One of the outcomes that were fitted together, a fit of its own, or a table of its expected
        values with a column per action.
    at_most, at_least : float
        The limit on the mean over the units. Give one of the two.

    Examples
    --------
    At most a tenth of the patients may be expected to suffer nausea.

    >>> import bayesdecide as bd
    >>> import pandas as pd
    >>> losses = pd.DataFrame({"control": 0.0, "drug": [-3.0, -2.0, -2.0]})
    >>> nausea = pd.DataFrame({"control": 0.0, "drug": [0.6, 0.1, 0.1]})
    >>> limit = bd.constraints.OutcomeLimit(nausea, at_most=0.1)
    >>> bd.solve(losses, constraints=limit).predict(losses).tolist()
    ['control', 'drug', 'drug']
    """

    outcome: "Hashable | Evidence | pd.DataFrame"
    _: KW_ONLY
    at_most: float | None = None
    at_least: float | None = None

    def __post_init__(self) -> None:
        require_one(self, at_most=ANY_NUMBER, at_least=ANY_NUMBER)

    def __str__(self) -> str:
        name: object
        if isinstance(self.outcome, pd.DataFrame):
            name = "the other outcome"
        else:
            name = getattr(self.outcome, "outcome", self.outcome)
        return f"the mean of {name} is {_direction(self._sign)} {exact(self._limit)}"

    def limits(self, population: Population) -> list[Limit]:
        def usage(charged: Population) -> np.ndarray:
            return self._sign * self._expected(charged)

        scale = self._sign * len(population.units)
        return [Limit(usage=usage, bound=self._limit * scale, weighted=True, scale=scale)]

    def read(self, choice: np.ndarray, population: Population) -> Measurement:
        expected = self._expected(population)
        use = np.average((choice * expected).sum(axis=0), weights=population.weight)
        violation = self._sign * (use - self._limit)
        tolerance = _TOLERANCE * np.abs(expected).mean()
        return Measurement(use=use, limit=self._limit, over=violation - tolerance)

    @property
    def _sign(self) -> int:
        """One for an upper limit, and minus one for a lower one."""
        return -1 if self.at_most is None else 1

    @property
    def _limit(self) -> float:
        if self.at_most is None:
            return self.at_least or 0
        return self.at_most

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
    has_costs = callable(cost) or (isinstance(cost, Mapping | pd.DataFrame) and len(cost) > 0)

    def completed(constraint: Constraint) -> Constraint:
        if has_costs and isinstance(constraint, Budget) and constraint.cost is None:
            return replace(constraint, cost=cost)
        return constraint

    return [completed(constraint) for constraint in constraints]


def _probability_of_getting(
    action: Actions, choice: np.ndarray, population: Population
) -> np.ndarray:
    """Return each unit's probability of an action, or of any of a list."""
    return (population.indicator(action).T @ choice)[0]


def _direction(sign: int) -> str:
    return "at most" if sign > 0 else "at least"


def _names(action: Actions) -> str:
    return " or ".join(map(repr, several(action)))
