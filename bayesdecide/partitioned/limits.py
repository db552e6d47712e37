"""Limits on a whole table, of which each partition sees only its own rows.

A limit's bound depends only on how much weight its groups have. So each partition is reduced to one row
for each combination of groups, and the constraints are stated on those rows.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from bayesdecide.constraints.base import Constraint, Limit, Scope
from bayesdecide.core.errors import InputError
from bayesdecide.core.groups import members
from bayesdecide.core.tables import column
from bayesdecide.partitioned.tables import Partitions, computed, each, raw_weights
from bayesdecide.solvers.readings import limit_table


@dataclass(frozen=True, eq=False)
class WholeLimits:
    """Each constraint's linear limits, for weights that are divided by `mean_weight`."""

    constraints: tuple[Constraint, ...]
    limits: tuple[Limit, ...]
    owners: np.ndarray
    weights: str | None
    mean_weight: float

    @classmethod
    def of(
        cls,
        constraints: Sequence[Constraint],
        table: Partitions,
        weights: str | None,
        scope_of: Callable[[pd.DataFrame, np.ndarray], Scope],
    ) -> "WholeLimits":
        """Take a census of the groups."""
        rows, sizes = zip(
            *computed(each(partial(_census, constraints, weights), table.units)), strict=True
        )
        weight, units = np.concatenate(sizes), int(table.sizes.sum())
        if not weight.any():
            raise InputError(f"The weights {weights!r} are zero in every row.")
        scope, limits, owners = scope_of(pd.concat(rows), weight / weight.mean()), [], []
        for index, constraint in enumerate(constraints):
            for limit in constraint.limits(scope):
                factor = units / len(weight) if limit.weighted else 1
                limits.append(
                    limit._replace(bound=limit.bound * factor, scale=limit.scale * factor)
                )
                owners.append(index)
        return cls(
            tuple(constraints), tuple(limits), np.array(owners, int), weights, weight.sum() / units
        )

    @property
    def bounds(self) -> np.ndarray:
        """The limits' bounds."""
        return np.array([limit.bound for limit in self.limits], float)

    def weight(self, units: pd.DataFrame) -> np.ndarray:
        """Return a partition's weights, which have a mean of one over the whole table."""
        return raw_weights(self.weights, units) / self.mean_weight

    def measure(self, choice: np.ndarray, scope: Scope) -> np.ndarray:
        """Return a partition's (2, limit) uses and their sizes; and after them, breaches of other rules."""
        uses = [(choice * limit.table(scope)).sum(axis=0) for limit in self.limits]
        others = [c for index, c in enumerate(self.constraints) if index not in self.owners]
        breaches = [[c.read(choice, scope).use, 0] for c in others]
        return (
            np.array([[use.sum(), np.abs(use).sum()] for use in uses] + breaches).reshape(-1, 2).T
        )

    def readings(self, measured: np.ndarray) -> pd.DataFrame:
        """Return `Policy.limits` from the sum of the partitions' measures."""
        (uses, sizes), rows = measured, []
        breaches = iter(uses[len(self.limits) :])
        over = uses[: len(self.limits)] - self.bounds - 1e-9 * sizes[: len(self.limits)]
        for index in range(len(self.constraints)):
            if len(own := np.flatnonzero(self.owners == index)):
                worst = own[over[own].argmax()]
                limit = self.limits[worst]
                rows.append(
                    (uses[worst] / limit.scale + 0.0, limit.bound / limit.scale, over[worst] <= 0)
                )
            else:
                rows.append((use := next(breaches), 0, use == 0))
        return limit_table(self.constraints, rows)


def _census(
    constraints: Sequence[Constraint], weights: str | None, units: pd.DataFrame
) -> tuple[pd.DataFrame, np.ndarray]:
    kind = np.zeros(len(units), np.int64)
    for constraint in constraints:
        if (group := getattr(constraint, "group", None)) is not None:
            kind = pd.factorize(2 * kind + members(group, units))[0]
        if (by := getattr(constraint, "by", None)) is not None:
            codes, distinct = pd.factorize(column(units, by, "group"), use_na_sentinel=False)
            kind = pd.factorize(len(distinct) * kind + codes)[0]
    first = pd.Series(kind).drop_duplicates().index
    return units.iloc[first].copy(), np.bincount(kind, raw_weights(weights, units))
