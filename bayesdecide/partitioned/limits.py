"""Limits on a whole table, of which each partition sees only its own rows.

A limit's bound depends only on how much weight its groups have. So each partition is reduced to one row
for each combination of groups, and the constraints are stated on those rows. Its use is a sum over rows.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesdecide.constraints.base import Constraint, Limit, Population
from bayesdecide.constraints.tails import TailLimit
from bayesdecide.data.groups import members
from bayesdecide.data.tables import column
from bayesdecide.errors import InputError
from bayesdecide.evaluation.limit_checks import Use, judge_uses
from bayesdecide.partitioned.row_wise import lists_values, require_row_wise
from bayesdecide.partitioned.tables import Partitions, raw_weights
from bayesdecide.partitioned.tasks import computed, for_each_partition
from bayesdecide.policies.limit_use import limit_table

type PopulationOf = Callable[[pd.DataFrame, np.ndarray], Population]  # from units and their weights


class Weights(NamedTuple):
    """The column of sampling weights, if there is one, and its mean over the whole table."""

    name: str | None
    mean: float

    def of(self, units: pd.DataFrame) -> np.ndarray:
        """Return a partition's weights, which have a mean of one over the whole table."""
        return raw_weights(self.name, units) / self.mean


@dataclass(frozen=True, eq=False, kw_only=True)
class WholeLimits:
    """Some constraints, as linear limits on all the rows.

    Attributes
    ----------
    linear : tuple
        For each constraint, its limits, or None if the table cannot measure it.
    is_strict : bool
        Whether a constraint that cannot be measured is an error.
    """

    constraints: tuple[Constraint, ...]
    linear: tuple[list[Limit] | None, ...]
    weights: Weights
    n_units: int
    is_strict: bool

    @classmethod
    def of(
        cls,
        constraints: Sequence[Constraint],
        table: Partitions,
        *,
        weights: str | None,
        population_of: PopulationOf,
        is_strict: bool,
    ) -> WholeLimits:
        """Take a census of the groups, and state the constraints on it."""
        census = _census(constraints, table, weights=weights, is_strict=is_strict)
        if not census.weight.any():
            raise InputError(f"The weights {weights!r} are zero in every row.")
        population = population_of(census.rows, census.weight / census.weight.mean())
        linear: list[list[Limit] | None] = []
        for index, constraint in enumerate(constraints):
            if index in census.unreadable:
                linear.append(None)
                continue
            try:
                linear.append(_limits(constraint, population, table.n_rows))
            except InputError:
                if is_strict:
                    raise
                linear.append(None)
        return cls(
            constraints=tuple(constraints),
            linear=tuple(linear),
            weights=Weights(weights, mean=census.weight.sum() / table.n_rows),
            n_units=table.n_rows,
            is_strict=is_strict,
        )

    @property
    def limits(self) -> list[Limit]:
        """All the constraints' linear limits."""
        return [limit for limits in self.linear for limit in limits or ()]

    @property
    def owners(self) -> np.ndarray:
        """The position of each limit's constraint."""
        counts = np.array([len(limits or ()) for limits in self.linear], int)
        return np.repeat(np.arange(len(counts)), counts)

    @property
    def bounds(self) -> np.ndarray:
        """The limits' bounds."""
        return np.array([limit.bound for limit in self.limits], float)

    def measure(self, choices: Sequence[np.ndarray], population: Population) -> np.ndarray:
        """Return a partition's `Use` for each of some (action, unit) probabilities.

        The result is (choice, limit, sum), and adds up over partitions. A constraint with no linear
        limits takes one row, for the units that breach it. What cannot be measured is NaN.
        """
        blocks = [np.empty((len(choices), 0, len(Use._fields)))]
        for constraint, limits in zip(self.constraints, self.linear, strict=True):
            block = np.full((len(choices), _n_measures(limits), len(Use._fields)), np.nan)
            try:
                if limits is not None:
                    block[:] = _uses(constraint, limits, choices, population)
            except InputError:
                if self.is_strict:
                    raise
            blocks.append(block)
        return np.concatenate(blocks, axis=1)

    def readings(self, measured: np.ndarray, *, as_sample: bool = False) -> pd.DataFrame:
        """Return `Policy.limits` from one choice's measures, summed over the partitions.

        If the table is a sample of the units to come, ``kept`` is judged as in `check_limits`.
        """
        remaining = (Use(*sums) for sums in measured)
        rows: list[tuple[Any, ...]] = []
        for constraint, limits in zip(self.constraints, self.linear, strict=True):
            uses = [next(remaining) for _ in range(_n_measures(limits))]
            if np.isnan(uses).any():
                rows.append((np.nan, np.nan, pd.NA))
            elif not limits:
                (breaches,) = uses
                rows.append(
                    (breaches.total, getattr(constraint, "gap", 0), breaches.excess(0) <= 0)
                )
            else:
                bounds = [limit.bound for limit in limits]
                excess = np.array(list(map(Use.excess, uses, bounds, strict=True)))
                worst = int(excess.argmax())
                scale = limits[worst].scale
                kept = excess[worst] <= 0
                if as_sample:
                    kept = judge_uses(uses, bounds=bounds, n_units=self.n_units)
                use = uses[worst].total / scale + 0.0  # adding zero turns -0.0 into 0.0
                rows.append((use, bounds[worst] / scale, kept))
        return limit_table(self.constraints, rows)


class _Census(NamedTuple):
    """A row for each combination of groups, its weight, and the constraints that could not be read."""

    rows: pd.DataFrame
    weight: np.ndarray
    unreadable: set[int]


def _census(
    constraints: Sequence[Constraint], table: Partitions, *, weights: str | None, is_strict: bool
) -> _Census:
    """Make the one pass over all rows that looks at the constraints' groups."""
    # A Series belongs to another table, and the worst draws are no sum over partitions.
    unreadable = {
        index
        for index, constraint in enumerate(constraints)
        if lists_values(constraint) or isinstance(constraint, TailLimit)
    }
    grouped = {
        index: constraint
        for index, constraint in enumerate(constraints)
        if index not in unreadable
        and any(getattr(constraint, name, None) is not None for name in ("group", "by"))
    }
    if not grouped and weights is None:
        rows = table.first_row() if constraints else pd.DataFrame(index=[0])
        return _Census(rows, weight=np.array([float(table.n_rows)]), unreadable=unreadable)
    count = partial(_partition_census, grouped, weights=weights, is_strict=is_strict)
    parts: list[_Census] = computed(for_each_partition(count, table.units))
    return _Census(
        rows=pd.concat([part.rows for part in parts]),
        weight=np.concatenate([part.weight for part in parts]),
        unreadable=unreadable.union(*(part.unreadable for part in parts)),
    )


def _partition_census(
    constraints: dict[int, Constraint], units: pd.DataFrame, *, weights: str | None, is_strict: bool
) -> _Census:
    combination = np.zeros(len(units), np.int64)
    unreadable = set()
    for index, constraint in constraints.items():
        try:
            codes = _group_codes(constraint, units)
        except InputError:
            if is_strict:
                raise
            unreadable.add(index)
        else:
            combination = pd.factorize((codes.max() + 1) * combination + codes)[0]
    first = pd.Series(combination).drop_duplicates().index
    weight = np.bincount(combination, raw_weights(weights, units))
    return _Census(units.iloc[first].copy(), weight=weight, unreadable=unreadable)


def _group_codes(constraint: Constraint, units: pd.DataFrame) -> np.ndarray:
    """Number the units so that those which a constraint treats alike share a number."""
    codes = np.zeros(len(units), np.int64)
    by = getattr(constraint, "by", None)
    if by is not None:
        codes = pd.factorize(column(units, by, "group"), use_na_sentinel=False)[0]
    group = getattr(constraint, "group", None)
    if group is not None:
        if callable(group):
            require_row_wise(partial(members, group), units, role="group of a limit")
        codes = 2 * codes + members(group, units)
    return codes


def _limits(constraint: Constraint, census: Population, n_units: int) -> list[Limit]:
    """Rescale a constraint's limits from the census's rows to the table's."""
    limits = []
    for limit in constraint.limits(census):
        factor = n_units / len(census.units) if limit.weighted else 1
        limits.append(limit._replace(bound=limit.bound * factor, scale=limit.scale * factor))
    return limits


def _n_measures(limits: Sequence[Limit] | None) -> int:
    return len(limits) if limits else 1


def _uses(
    constraint: Constraint,
    limits: Sequence[Limit],
    choices: Sequence[np.ndarray],
    population: Population,
) -> np.ndarray:
    """Return one constraint's (choice, limit, sum) measures."""
    if not limits:
        breaches = [constraint.read(choice, population).use for choice in choices]
        return np.array([[Use(total=n, squares=0.0, magnitude=1.0)] for n in breaches])
    usages = (limit.table(population) for limit in limits)
    by_limit = np.array([[Use.of(choice, usage) for choice in choices] for usage in usages])
    return by_limit.swapaxes(0, 1)
