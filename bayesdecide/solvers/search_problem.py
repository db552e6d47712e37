"""A rule class and limits on some units, ready to be solved for any table of losses."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesdecide.constraints.base import Constraint, Limit, Population
from bayesdecide.constraints.standard import Eligible
from bayesdecide.constraints.tails import TailLimit
from bayesdecide.data.tables import column
from bayesdecide.errors import InputError
from bayesdecide.policies.questions import Cells
from bayesdecide.rules.classes import FeatureRule, Rule, Tree, Unrestricted
from bayesdecide.solvers.clock import Clock
from bayesdecide.solvers.search_state import Search
from bayesdecide.solvers.searches.ranked_features import RankedFeature
from bayesdecide.solvers.searches.registry import search_of


@dataclass(frozen=True, eq=False)
class SearchProblem:
    """What to search.

    Attributes
    ----------
    limits, owners
        The constraints as linear limits, and the position of each one's constraint.
    usage : (limit, action, unit)
    supported : (action, unit)
        The choices that the data allow. A readable rule makes as few others as its class can.
    eligible : (action, unit)
    logged : (action, unit) or None
    contested : bool
        Whether it will be solved against an adversary.
    counted : (unit,) or None
        The rows that count toward a leaf's size, if not all do.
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
    contested: bool = False

    @classmethod
    def of(
        cls,
        rule: Rule,
        constraints: Sequence[Constraint],
        population: Population,
        supported: np.ndarray | None = None,
        logged: np.ndarray | None = None,
    ) -> SearchProblem:
        """Check the constraints against the units. A rule that reads features must name them."""
        if isinstance(getattr(rule, "depth", 0), tuple):
            raise InputError(
                "Only logs can choose among depths, since that needs rows to hold out. Give one depth."
            )
        shape, each = (
            (len(population.actions), len(population.units)),
            [c.limits(population) for c in constraints],
        )
        limits = tuple(limit for own in each for limit in own)
        usage = np.empty((len(limits), *shape))
        for out, limit in zip(usage, limits, strict=True):
            out[:] = limit.table(population)
        owners = np.repeat(np.arange(len(each)), list(map(len, each)))
        eligible = eligibility(constraints, population)
        bounds = np.array([limit.bound for limit in limits], float)
        supported = np.ones(shape, bool) if supported is None else supported
        return cls(
            rule,
            tuple(constraints),
            population,
            limits,
            owners,
            usage,
            bounds,
            supported,
            eligible,
            logged,
        )

    def learning_from(
        self, rows: Population, supported: np.ndarray, logged: np.ndarray | None
    ) -> SearchProblem:
        """Put rows that carry the losses before these units, which then carry only the limits."""
        names, count = list(getattr(self.rule, "features", ())), len(rows.units)
        both = [
            {name: column(own.units, name, "rule's") for name in names}
            for own in (rows, self.population)
        ]
        size = count + len(self.population.units)
        units = pd.DataFrame(
            {name: pd.concat([own[name] for own in both], ignore_index=True) for name in names},
            pd.RangeIndex(size),
        )
        labels = [name for name in names if isinstance(both[0][name].dtype, pd.CategoricalDtype)]
        after = ((0, 0), (0, size - count))
        return replace(
            self,
            population=replace(
                self.population,
                units=units.astype(dict.fromkeys(labels, "category")),
                weight=np.pad(rows.weight * size / count, after[1]),
            ),
            usage=np.pad(self.usage, ((0, 0), (0, 0), (count, 0))),
            supported=np.pad(supported, after, constant_values=True),
            eligible=np.hstack([eligibility(self.constraints, rows), self.eligible]),
            logged=None if logged is None else np.pad(logged, after),
            counted=np.arange(size) < count,
        )

    def subset(self, units: np.ndarray) -> SearchProblem:
        """Return the task for a sample of the units, with limits and minimums in proportion."""
        share = len(units) / len(self.population.units)
        rule = self.rule
        weight = self.population.weight[units]
        if isinstance(rule, Tree):
            rule = replace(
                rule,
                min_leaf=max(1, int(share * rule.min_leaf)),
                min_per_action=int(share * rule.min_per_action),
            )
        return replace(
            self,
            rule=rule,
            population=replace(
                self.population, units=self.population.units.iloc[units], weight=weight
            ),
            usage=self.usage[..., units],
            bounds=self.bounds * share,
            constraints=tuple(each.scaled(share) for each in self.constraints),
            supported=self.supported[:, units],
            eligible=self.eligible[:, units],
            logged=None if self.logged is None else self.logged[:, units],
        )

    @property
    def limited(self) -> bool:
        """Whether anything ties the units together."""
        return (
            self.contested
            or len(self.bounds) > 0
            or any(isinstance(c, TailLimit) for c in self.constraints)
        )

    def for_tables(self) -> SearchProblem:
        """Return the task without its limits on tails, which mean nothing once the truth is known."""
        if not any(isinstance(each, TailLimit) for each in self.constraints):
            return self
        kept = tuple(each for each in self.constraints if not isinstance(each, TailLimit))
        return replace(
            self,
            constraints=kept,
            owners=np.array([kept.index(self.constraints[i]) for i in self.owners], int),
        )

    @cached_property
    def seconds(self) -> float:
        """A rough time for one solve."""
        search = (
            self.search.seconds(len(self.population.actions)) + 3e-8 * self.supported.size + 1e-3
        )
        return search * (15 if len(self.bounds) else 1)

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
        names, bins = getattr(self.rule, "features", ()), getattr(self.rule, "bins", None)
        with Clock(None, False) as clock:
            seconds = 2e-8 * len(names) * len(self.population.units)
            return clock.map(
                lambda name: RankedFeature.read(self.cells, name, bins), names, seconds
            )


def settled_rule(rule: Any, features: Sequence[Hashable]) -> Rule:
    """Check a user's rule class, and give it these features if it names none."""
    if rule is None:
        return Unrestricted()
    if search_of.dispatch(type(rule)) is search_of.dispatch(object):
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
    for each in constraints:
        if isinstance(each, Eligible):
            eligible &= ~each.barred(population)
    return eligible


def open_to(supported: np.ndarray, eligible: np.ndarray) -> np.ndarray:
    """Return each unit's eligible actions that are supported, or all of them if none is."""
    both = supported & eligible
    return both | (eligible & ~both.any(axis=0))
