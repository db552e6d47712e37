"""A rule class and limits on some units, ready to be solved for any table of losses."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesdecide.constraints.base import Constraint, Limit, Scope
from bayesdecide.constraints.standard import Eligible
from bayesdecide.core.errors import InputError
from bayesdecide.core.parallel import single_threaded_blas
from bayesdecide.core.tables import column
from bayesdecide.core.text import number
from bayesdecide.rules.classes import (
    Constant,
    FeatureRule,
    Linear,
    Quadrant,
    Rule,
    Threshold,
    Tree,
    Unrestricted,
)
from bayesdecide.rules.forms import Form, Split, pruned, with_leaves
from bayesdecide.rules.questions import Cells, Member
from bayesdecide.solvers.clock import Clock, OutOfTimeError
from bayesdecide.solvers.columns import Column
from bayesdecide.solvers.goal import Goal, Search
from bayesdecide.solvers.pricing import find_prices
from bayesdecide.solvers.unrestricted import UnrestrictedSearch

MOST_SECONDS = 3600.0


class Solution(NamedTuple):
    """A rule, its actions, how far from the best it may be in mean loss, and each limit's price."""

    form: Form | None
    chosen: np.ndarray
    status: str
    gap: float
    prices: np.ndarray
    cut_short: float | None  # the seconds after which the search was stopped, if it was


@dataclass(frozen=True, eq=False)
class Task:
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
    counted : (unit,) or None
        The rows that count toward a leaf's size, if not all do.
    """

    rule: Rule
    constraints: tuple[Constraint, ...]
    scope: Scope
    limits: tuple[Limit, ...]
    owners: np.ndarray
    usage: np.ndarray
    bounds: np.ndarray
    supported: np.ndarray
    eligible: np.ndarray
    logged: np.ndarray | None
    counted: np.ndarray | None = None

    @classmethod
    def of(
        cls,
        rule: Rule,
        constraints: Sequence[Constraint],
        scope: Scope,
        supported: np.ndarray | None = None,
        logged: np.ndarray | None = None,
    ) -> "Task":
        """Check the constraints against the units. A rule that reads features must name them."""
        if isinstance(getattr(rule, "depth", 0), tuple):
            raise InputError(
                "Only logs can choose among depths, since that needs rows to hold out. Give one depth."
            )
        shape, each = (len(scope.actions), len(scope.units)), [c.limits(scope) for c in constraints]
        limits = tuple(limit for own in each for limit in own)
        usage = np.empty((len(limits), *shape))
        for out, limit in zip(usage, limits, strict=True):
            out[:] = limit.usage(scope) * (scope.weight if limit.weighted else 1)
        owners, eligible = (
            np.repeat(np.arange(len(each)), list(map(len, each))),
            eligibility(constraints, scope),
        )
        bounds = np.array([limit.bound for limit in limits], float)
        supported = np.ones(shape, bool) if supported is None else supported
        return cls(
            rule,
            tuple(constraints),
            scope,
            limits,
            owners,
            usage,
            bounds,
            supported,
            eligible,
            logged,
        )

    def learning_from(
        self, rows: Scope, supported: np.ndarray, logged: np.ndarray | None
    ) -> "Task":
        """Put rows that carry the losses before these units, which then carry only the limits."""
        names, count = list(getattr(self.rule, "features", ())), len(rows.units)
        both = [
            {name: column(own.units, name, "rule's") for name in names}
            for own in (rows, self.scope)
        ]
        size = count + len(self.scope.units)
        units = pd.DataFrame(
            {name: pd.concat([own[name] for own in both], ignore_index=True) for name in names},
            pd.RangeIndex(size),
        )
        labels = [name for name in names if isinstance(both[0][name].dtype, pd.CategoricalDtype)]
        after = ((0, 0), (0, size - count))
        return replace(
            self,
            scope=replace(
                self.scope,
                units=units.astype(dict.fromkeys(labels, "category")),
                weight=np.pad(rows.weight * size / count, after[1]),
            ),
            usage=np.pad(self.usage, ((0, 0), (0, 0), (count, 0))),
            supported=np.pad(supported, after, constant_values=True),
            eligible=np.hstack([eligibility(self.constraints, rows), self.eligible]),
            logged=None if logged is None else np.pad(logged, after),
            counted=np.arange(size) < count,
        )

    def subset(self, units: np.ndarray) -> "Task":
        """Return the task for a sample of the units, with limits and minimums in proportion."""
        share, rule, weight = (
            len(units) / len(self.scope.units),
            self.rule,
            self.scope.weight[units],
        )
        if isinstance(rule, Tree):
            rule = replace(
                rule,
                min_leaf=max(1, int(share * rule.min_leaf)),
                min_per_action=int(share * rule.min_per_action),
            )
        return replace(
            self,
            rule=rule,
            scope=replace(self.scope, units=self.scope.units.iloc[units], weight=weight),
            usage=self.usage[..., units],
            bounds=self.bounds * share,
            supported=self.supported[:, units],
            eligible=self.eligible[:, units],
            logged=None if self.logged is None else self.logged[:, units],
        )

    @cached_property
    def seconds(self) -> float:
        """A rough time for one solve."""
        search = self._search.seconds(len(self.scope.actions)) + 3e-8 * self.supported.size + 1e-3
        return search * (15 if len(self.bounds) else 1)

    def solve(
        self,
        risk: np.ndarray,
        time_limit: float | None = None,
        progress: bool = False,
        keep_on_interrupt: bool = False,
    ) -> Solution:
        """Find the best rule for an (action, unit) table of losses."""
        if time_limit is not None and not (
            isinstance(time_limit, Real) and 0 < time_limit < np.inf
        ):
            raise InputError(
                f"time_limit must be a number of seconds above zero, not {time_limit!r}."
            )
        with single_threaded_blas():
            self._refuse_too_large(time_limit)
            goal, prices, stopped = self._goal(risk), np.zeros(len(self.bounds)), None
            with Clock(time_limit, progress) as clock:
                try:
                    self._run(goal, prices, clock)
                except OutOfTimeError:
                    stopped = clock.elapsed
                except KeyboardInterrupt:
                    stopped, clock.interrupted = clock.elapsed, True
                stopped = clock.elapsed if clock.flag[0] else stopped
        if clock.interrupted and not (keep_on_interrupt and goal.best):
            raise KeyboardInterrupt
        if goal.best is None:
            raise InputError(self._failure(goal, prices))
        exhaustive, units = self._search.exhaustive, len(self.scope.units)
        status = "heuristic" if not exhaustive else "optimal" if goal.proven else "bounded"
        gap = 0.0 if status == "optimal" else (goal.value - goal.floor * exhaustive) / units
        form, chosen = goal.best.form, goal.best.chosen
        if form is not None:
            form = with_leaves(pruned(form, self._cells), self._if_eligible)
            chosen = np.where(self.eligible[chosen, np.arange(units)], chosen, self.scope.baseline)
        return Solution(form, chosen, status, gap, prices, stopped)

    def _run(self, goal: Goal, prices: np.ndarray, clock: Clock) -> None:
        if len(goal.bounds) == 0:
            self._search.minimise(goal, clock)
            return
        free, actions = (
            isinstance(self.rule, Unrestricted),
            np.argsort(np.arange(len(goal.cost)) != self.scope.baseline),
        )
        constant = [
            goal.offer(None if free else action, np.full(len(self.scope.units), action))
            for action in actions.tolist()[: 1 if free else None]
            if action == self.scope.baseline
            or not isinstance(self.rule, Linear)  # gaps get the baseline
        ]
        pricing = find_prices(self._search, goal, constant, clock)
        prices[:] = pricing.prices
        if not goal.proven:
            clock.open_ended()
            self._search.minimise_within(goal, pricing, clock)

    def _goal(self, risk: np.ndarray) -> Goal:
        cost, usage, baseline = risk * self.scope.weight, self.usage, self.scope.baseline
        if isinstance(self.rule, Unrestricted):
            cost = np.where(open_to(self.supported, self.eligible), cost, np.inf)
        else:
            if not self.supported.all():
                cost = cost + ~self.supported * (2 * np.ptp(cost, axis=0).sum() or 1.0)
            if not self.eligible.all():
                cost, usage = (
                    np.where(self.eligible, own, own[..., [baseline], :]) for own in (cost, usage)
                )
        bounds = np.array(
            [_tightened(own, bound) for own, bound in zip(usage, self.bounds, strict=True)]
        )
        return Goal(cost, usage, bounds, getattr(self.rule, "penalty", 0.0) * len(self.scope.units))

    def _if_eligible(self, action: int) -> Form:
        form: Form = action
        for each in self.constraints:
            if isinstance(each, Eligible) and self.scope.marks(each.action)[action]:
                form = Split(Member(each.group), form, self.scope.baseline)
        return form

    def _refuse_too_large(self, time_limit: float | None) -> None:
        if (
            time_limit is None
            and (seconds := self._search.seconds(len(self.scope.actions))) > MOST_SECONDS
        ):
            raise InputError(
                f"This search would take about {number(float(f'{seconds / 3600:.1g}'))} hours, "
                "and the limit is one. "
                "Give it a time_limit, to get the best rule found by then, or use fewer "
                "features; for a tree, also less depth, or bins=."
            )

    def _failure(self, goal: Goal, prices: np.ndarray) -> str:
        proven = np.isinf(goal.floor) and self._search.exhaustive
        at_fault = (
            self.owners[prices > 0]
            if proven and self._conflict_is_priced(goal, prices)
            else self.owners
        )
        named = [self.constraints[index] for index in np.unique(at_fault)]
        named += [each for each in self.constraints if isinstance(each, Eligible)]
        limits, kind = "; ".join(map(str, named)), type(self.rule).__name__
        if not proven:
            return (
                "The search stopped before it found a rule that keeps these limits, though one "
                f"may exist: {limits}. "
                "Give it a longer time_limit, or ease them."
            )
        which = "No choice of actions" if kind == "Unrestricted" else f"No {kind} rule"
        more = (
            ""
            if self.supported.all()
            else " Actions that the data do not support are left out, unless you allow extrapolation."
        )
        return (
            f"{which} can keep {'these limits together' if len(named) > 1 else 'this limit'}: "
            f"{limits}.{more}"
        )

    def _conflict_is_priced(self, goal: Goal, prices: np.ndarray) -> bool:
        """Tell whether the limits with a price conflict by themselves, whatever the rule."""
        return bool(goal.priced(prices, own_cost=False).offset > prices @ goal.bounds)

    @cached_property
    def _cells(self) -> Cells:
        return Cells(self.scope.units)

    @cached_property
    def _search(self) -> Search:
        rule, baseline = self.rule, self.scope.baseline
        if isinstance(rule, Unrestricted):
            return UnrestrictedSearch(baseline)
        names = (rule.features or ()) if isinstance(rule, FeatureRule) else ()
        with Clock(None, False) as clock:
            seconds = 2e-8 * len(names) * len(self.scope.units)
            columns = clock.map(
                lambda n: Column.read(self._cells, n, getattr(rule, "bins", None)), names, seconds
            )
        if isinstance(rule, Quadrant):
            from bayesdecide.solvers.quadrant import QuadrantSearch

            return QuadrantSearch(columns, self._cells, baseline)
        if isinstance(rule, Linear):
            from bayesdecide.solvers.linear import LinearSearch

            return LinearSearch(columns, self._cells, baseline)
        from bayesdecide.solvers.trees.search import TreeSearch

        tree = rule if isinstance(rule, Tree) else Tree(int(isinstance(rule, Threshold)))
        return TreeSearch(
            tree, columns, self._cells, baseline, self.logged, self.counted, len(self.bounds) > 0
        )


def settled_rule(rule: Any, features: Sequence[Hashable]) -> Rule:
    """Check a user's rule class, and give it these features if it names none."""
    if rule is None:
        return Unrestricted()
    if not isinstance(rule, Unrestricted | Constant | Threshold | Quadrant | Linear | Tree):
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


def eligibility(constraints: Sequence[Constraint], scope: Scope) -> np.ndarray:
    """Return the (action, unit) table of who may get what."""
    eligible = np.ones((len(scope.actions), len(scope.units)), bool)
    for each in constraints:
        if isinstance(each, Eligible):
            eligible &= ~each.barred(scope)
    return eligible


def open_to(supported: np.ndarray, eligible: np.ndarray) -> np.ndarray:
    """Return each unit's eligible actions that are supported, or all of them if none is."""
    both = supported & eligible
    return both | (eligible & ~both.any(axis=0))


def _tightened(usage: np.ndarray, bound: float) -> float:
    """Lower a bound to the nearest total that the uses can add up to, and leave room for rounding."""
    sizes = np.abs(usage)
    step, room = sizes.max(), 1e-12 * float(sizes.max(axis=0).sum())
    if step and not ((sizes == 0) | (sizes == step)).all():
        cents = np.round(100 * sizes)
        whole = step < 1e12 and np.abs(100 * sizes - cents).max() < 1e-9 * max(1.0, step) * (
            step > 1e-3
        )
        step = np.gcd.reduce(cents.astype(np.int64), axis=None) / 100 if whole else 0
    return (np.floor((bound + room) / step) * step if step else bound) + room
