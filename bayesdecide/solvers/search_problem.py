"""A rule class and limits on some units, ready to be solved for any table of losses."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from bayesdecide.constraints.base import Constraint, Limit, Population
from bayesdecide.constraints.standard import Eligible
from bayesdecide.constraints.tails import TailLimit
from bayesdecide.data.features import Feature
from bayesdecide.data.tables import column
from bayesdecide.errors import InputError
from bayesdecide.policies.questions import Cells
from bayesdecide.rules.classes import FeatureRule, Rule, Tree, Unrestricted
from bayesdecide.solvers.clock import Clock
from bayesdecide.solvers.search_state import Search
from bayesdecide.solvers.searches.ranked_features import RankedFeature
from bayesdecide.solvers.searches.registry import search_of

# Rough costs, from which callers judge how many solves they can afford, and whether threads pay.
_SECONDS_PER_SOLVE = 1e-3
_SECONDS_PER_LOSS = 3e-8
_SECONDS_TO_RANK_A_VALUE = 2e-8
_SEARCHES_UNDER_LIMITS = 15


@dataclass(frozen=True, eq=False)
class SearchProblem:
    """What to search.

    Attributes
    ----------
    limits, owners
        The constraints as linear limits, and the position of each one's constraint.
    usage : (limit, action, unit)
    bounds : (limit,)
    supported : (action, unit)
        The choices that the data allow. A readable rule makes as few others as its class can.
    eligible : (action, unit)
    logged : (action, unit) or None
        One for the action that each unit had.
    counted : (unit,) or None
        The rows that count toward a leaf's size, if not all do.
    has_adversary : bool
        Whether it will be solved against an adversary.
    fitted_dates
        How a fit read its dates, which the rule must read in the same way.
    """

    rule: Rule
    constraints: tuple[Constraint, ...]
    population: Population
    limits: tuple[Limit, ...]
    owners: np.ndarray
    usage: np.ndarray
    bounds: np.ndarray
    supported: np.ndarray
    eligible: np.ndarray
    logged: np.ndarray | None
    counted: np.ndarray | None = None
    has_adversary: bool = False
    fitted_dates: tuple[Feature, ...] = ()

    @classmethod
    def of(
        cls,
        rule: Rule,
        constraints: Sequence[Constraint],
        population: Population,
        supported: np.ndarray | None = None,
        logged: np.ndarray | None = None,
        *,
        features: Sequence[Feature] = (),
    ) -> SearchProblem:
        """Check the constraints against the units. A rule that reads features must name them.

        The dates among `features`, which are those of a fit, lend their time zone and their order of
        day and month to the columns of the same names. The units alone may not settle those.
        """
        if isinstance(getattr(rule, "depth", 0), tuple):
            raise InputError(
                "Only logs can choose among depths, since that needs rows to hold out. Give one depth."
            )
        shape = (len(population.actions), len(population.units))
        by_constraint = [constraint.limits(population) for constraint in constraints]
        limits = tuple(limit for group in by_constraint for limit in group)
        usage = np.empty((len(limits), *shape))
        for position, limit in enumerate(limits):
            usage[position] = limit.table(population)
        return cls(
            rule=rule,
            constraints=tuple(constraints),
            population=population,
            limits=limits,
            owners=np.repeat(np.arange(len(constraints)), [len(group) for group in by_constraint]),
            usage=usage,
            bounds=np.array([limit.bound for limit in limits], float),
            supported=np.ones(shape, bool) if supported is None else supported,
            eligible=eligibility(constraints, population),
            logged=logged,
            fitted_dates=tuple(feature for feature in features if feature.kind == "date"),
        )

    def learning_from(
        self, rows: Population, supported: np.ndarray, logged: np.ndarray | None
    ) -> SearchProblem:
        """Put rows that carry the losses before these units, which then carry only the limits."""
        n_rows = len(rows.units)
        n_units = len(self.population.units)
        n_both = n_rows + n_units
        for_units = ((0, 0), (0, n_units))
        population = replace(
            self.population,
            units=_stacked(rows.units, self.population.units, getattr(self.rule, "features", ())),
            weight=np.pad(rows.weight * n_both / n_rows, (0, n_units)),
        )
        return replace(
            self,
            population=population,
            usage=np.pad(self.usage, ((0, 0), (0, 0), (n_rows, 0))),
            supported=np.pad(supported, for_units, constant_values=True),
            eligible=np.hstack([eligibility(self.constraints, rows), self.eligible]),
            logged=None if logged is None else np.pad(logged, for_units),
            counted=np.arange(n_both) < n_rows,
        )

    def subset(self, units: np.ndarray) -> SearchProblem:
        """Return the problem for a sample of the units, with limits and minimums in proportion."""
        share = len(units) / len(self.population.units)
        rule = self.rule
        if isinstance(rule, Tree):
            rule = replace(
                rule,
                min_leaf=max(1, int(share * rule.min_leaf)),
                min_per_action=int(share * rule.min_per_action),
            )
        population = replace(
            self.population,
            units=self.population.units.iloc[units],
            weight=self.population.weight[units],
        )
        return replace(
            self,
            rule=rule,
            population=population,
            usage=self.usage[..., units],
            bounds=self.bounds * share,
            constraints=tuple(constraint.scaled(share) for constraint in self.constraints),
            supported=self.supported[:, units],
            eligible=self.eligible[:, units],
            logged=None if self.logged is None else self.logged[:, units],
        )

    def for_tables(self) -> SearchProblem:
        """Return the problem without its limits on tails, which mean nothing once the truth is known."""
        if not self._has_tail_limits:
            return self
        kept = tuple(
            constraint for constraint in self.constraints if not isinstance(constraint, TailLimit)
        )
        owners = np.array([kept.index(self.constraints[owner]) for owner in self.owners], int)
        return replace(self, constraints=kept, owners=owners)

    @property
    def limited(self) -> bool:
        """Whether anything ties the units together."""
        return self.has_adversary or len(self.bounds) > 0 or self._has_tail_limits

    @property
    def _has_tail_limits(self) -> bool:
        return any(isinstance(constraint, TailLimit) for constraint in self.constraints)

    @cached_property
    def seconds(self) -> float:
        """A rough time for one solve."""
        searching = self.search.seconds(len(self.population.actions))
        once = searching + _SECONDS_PER_LOSS * self.supported.size + _SECONDS_PER_SOLVE
        return once * _SEARCHES_UNDER_LIMITS if len(self.bounds) else once

    @cached_property
    def cells(self) -> Cells:
        """The units' encoded features."""
        return Cells(self.population.units)

    @cached_property
    def search(self) -> Search:
        """The search of the rule's class."""
        return search_of(self.rule, self)

    def columns(self) -> list[RankedFeature]:
        """Read the features that the rule names."""
        names = getattr(self.rule, "features", ())
        bins = getattr(self.rule, "bins", None)
        fitted_dates = {feature.name: feature for feature in self.fitted_dates}

        def read(name: Hashable) -> RankedFeature:
            return RankedFeature.read(self.cells, name, bins, fitted_dates.get(name))

        seconds = _SECONDS_TO_RANK_A_VALUE * len(names) * len(self.population.units)
        with Clock(limit=None, progress=False) as clock:
            return clock.map(read, names, seconds)


def checked_rule(rule: Rule | None, features: Sequence[Hashable]) -> Rule:
    """Check a user's rule class, and give it these features if it names none."""
    if rule is None:
        return Unrestricted()
    has_search = search_of.dispatch(type(rule)) is not search_of.dispatch(object)
    if not has_search:
        raise InputError(
            f"rule must come from bayesdecide.rules, as in Tree(depth=2), not {rule!r}."
        )
    if isinstance(rule, FeatureRule) and not rule.features:
        if rule.features is not None or not len(features):
            raise InputError(
                f"A {type(rule).__name__} rule needs features, and there are none to use."
            )
        return replace(rule, features=features)
    return rule


def eligibility(constraints: Sequence[Constraint], population: Population) -> np.ndarray:
    """Return the (action, unit) table of who may get what."""
    eligible = np.ones((len(population.actions), len(population.units)), bool)
    for constraint in constraints:
        if isinstance(constraint, Eligible):
            eligible &= ~constraint.barred(population)
    return eligible


def open_to(supported: np.ndarray, eligible: np.ndarray) -> np.ndarray:
    """Return each unit's eligible actions that are supported, or all of them if none is."""
    both = supported & eligible
    return both | (eligible & ~both.any(axis=0))


def _stacked(upper: pd.DataFrame, lower: pd.DataFrame, names: Sequence[Hashable]) -> pd.DataFrame:
    """Put some columns of one table above those of another. The upper one's categories stay categories."""
    upper_columns = {name: column(upper, name, "rule's") for name in names}
    stacked = {
        name: pd.concat([values, column(lower, name, "rule's")], ignore_index=True)
        for name, values in upper_columns.items()
    }
    categories = {
        name: "category"
        for name, values in upper_columns.items()
        if isinstance(values.dtype, pd.CategoricalDtype)
    }
    return pd.DataFrame(stacked, pd.RangeIndex(len(upper) + len(lower))).astype(categories)
