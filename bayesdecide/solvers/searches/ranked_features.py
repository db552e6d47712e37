"""Features as the searches see them: ranks, in one or more orderings, that a split cuts in two.

A number has one ordering, and a second with its missing values first, so that they can go either way.
A category has enough orderings for every subset of its levels to start one of them.
"""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesdecide.data.dates import date_order_of, roundest_date
from bayesdecide.data.features import Feature, recognise
from bayesdecide.data.rounding import roundest
from bayesdecide.data.tables import column, is_duration, is_missing
from bayesdecide.policies.forms import Form, Split
from bayesdecide.policies.questions import Cells, Compare, Flag, Missing, OneOf, Question

_MAX_PAIRED_ACTIONS = 8  # the cheapest get a likely ordering for each pair, so this caps those

# Hashing ranks a long column more quickly than sorting if its values repeat, as a sample shows.
_MIN_ROWS_TO_HASH = 1000
_SAMPLE_ROWS = 300
_MAX_DISTINCT_IN_SAMPLE = 150


@dataclass(frozen=True, eq=False)
class RankedFeature:
    """One feature of some rows.

    Attributes
    ----------
    source, x
        The column as it was given, and encoded as floats.
    level : (row,)
        Each row's position among the distinct values in order, with missing ones last.
    levels : int
        How many positions there are.
    """

    feature: Feature
    source: pd.Series
    x: np.ndarray
    level: np.ndarray
    levels: int
    has_missing: bool

    @classmethod
    def read(
        cls,
        cells: Cells,
        name: Hashable,
        bins: int | None = None,
        fitted_date: Feature | None = None,
    ) -> RankedFeature:
        """Encode a column, perhaps keeping only some quantiles of it apart.

        `fitted_date` is how a fit read the column, if it read it as a date.
        """
        source = column(cells.units, name, "rule's")
        feature = recognise(source) if fitted_date is None else _as_fitted(fitted_date, source)
        x = cells[feature]
        level, n_levels = _dense_ranks(x)
        has_missing = bool(np.isnan(x).any())
        n_values = n_levels - has_missing
        if bins and feature.kind != "category" and n_values > bins:
            level, n_bins = _binned(level, n_values, bins)
            n_levels = n_bins + has_missing
        return cls(
            feature=feature,
            source=source,
            x=x,
            level=level,
            levels=n_levels,
            has_missing=has_missing,
        )

    @property
    def splits_by_subset(self) -> bool:
        """Whether it is a category with too many levels for one ordering to give every split."""
        return self.feature.kind == "category" and self.levels > 2

    @property
    def n_orderings(self) -> int:
        """How many orderings give every split."""
        if self.splits_by_subset:
            return math.comb(self.levels - 1, (self.levels - 1) // 2)
        return 2 if self.has_missing and self.levels > 2 else 1

    def all_orderings(self) -> list[Ordering]:
        """Return orderings that give every split."""
        if self.splits_by_subset:
            orders = _covering_orders(self.levels)
            return [Ordering(self, np.argsort(order).astype(np.int32)) for order in orders]
        if self.n_orderings == 1:
            return [Ordering(self, None)]
        missing_first = np.roll(np.arange(self.levels, dtype=np.int32), -1)
        return [Ordering(self, None), Ordering(self, missing_first)]

    def likely_orderings(self, cost: np.ndarray) -> list[Ordering]:
        """For each pair of actions, rank a category's levels by how much they favour one."""
        sums = np.array([np.bincount(self.level, by_row, self.levels) for by_row in cost])
        means = sums / np.maximum(np.bincount(self.level, minlength=self.levels), 1)
        actions = np.argsort(sums.sum(axis=1))[:_MAX_PAIRED_ACTIONS]
        return [
            Ordering(self, (means[one] - means[other]).argsort().argsort().astype(np.int32))
            for one in actions
            for other in actions
            if one < other
        ]

    def split(self, left: np.ndarray, right: np.ndarray, on_left: Form, on_right: Form) -> Form:
        """Return the rule that tells two sets of rows apart, and gives each its own rule."""
        if len(left) == 0:
            return on_right
        if len(right) == 0:
            return on_left
        left_values = self._known_values(left)
        right_values = self._known_values(right)
        if len(left_values) == 0:
            return Split(Missing(self.feature), on_left, on_right)
        if len(right_values) == 0:
            return Split(Missing(self.feature), on_right, on_left)

        if self.feature.kind == "category":
            # The question names the smaller side, so that a new level goes with the larger.
            left_is_yes = len(left) <= len(right)
        else:
            left_is_yes = left_values[0] < right_values[0]
        missing_on_left = len(left_values) < len(left)
        missing_on_right = len(right_values) < len(right)
        if_missing = None
        if missing_on_left or missing_on_right:
            if_missing = missing_on_left if left_is_yes else missing_on_right
        if left_is_yes:
            return Split(self._question(left_values, right_values, if_missing), on_left, on_right)
        return Split(self._question(right_values, left_values, if_missing), on_right, on_left)

    def flag_question(self, value: bool, if_missing: bool | None = None) -> Flag:
        """Return the question whether a true-or-false column has a value."""
        return Flag(self.feature, if_missing, value)

    @cached_property
    def is_flag(self) -> bool:
        """Whether the column holds true and false, in any spelling other than 0 and 1."""
        source = self.source
        if self.feature.kind != "number":
            return False
        if pd.api.types.is_bool_dtype(source):
            return True
        if pd.api.types.is_numeric_dtype(source) or self.levels > 3:  # true, false and missing
            return False
        is_binary = np.isin(self.x[~np.isnan(self.x)], (0, 1)).all()
        words = source[~is_missing(source)].unique()
        return bool(is_binary) and any(str(word).strip()[:1].isalpha() for word in words)

    def _known_values(self, rows: np.ndarray) -> np.ndarray:
        values = self.x[rows]
        return values[~np.isnan(values)] if self.has_missing else values

    def _question(self, yes: np.ndarray, no: np.ndarray, if_missing: bool | None) -> Question:
        """Return the simplest question that some values answer with yes, and others with no."""
        feature = self.feature
        if feature.kind == "category":
            names = tuple(feature.levels[int(code)] for code in np.unique(yes))
            return OneOf(feature, if_missing, names)
        if self.is_flag:
            return self.flag_question(False, if_missing)
        low, high = float(yes.max()), float(no.min())
        if feature.kind == "date":  # "before" also reads right where a database keeps dates as text
            return Compare(feature, if_missing, "<", roundest_date(low, high, feature.time_zone))
        threshold = low
        if not low.is_integer():
            threshold = min(low, roundest(low, high), key=lambda value: len(repr(value)))
        unit = "days" if is_duration(self.source) else ""
        return Compare(feature, if_missing, "≤", threshold, unit)


class Ordering(NamedTuple):
    """A feature's levels in one order. `level_ranks` is None if they are in that order already."""

    column: RankedFeature
    level_ranks: np.ndarray | None

    @property
    def row_ranks(self) -> np.ndarray:
        """Each row's rank."""
        level = self.column.level
        return level if self.level_ranks is None else self.level_ranks[level]


def orderings_of(
    columns: Sequence[RankedFeature], max_orderings: int, cost: np.ndarray
) -> list[Ordering]:
    """Return every ordering of each feature, or only the likely ones if it has too many."""
    orderings = []
    for ranked in columns:
        if ranked.n_orderings <= max_orderings:
            orderings += ranked.all_orderings()
        else:
            orderings += ranked.likely_orderings(cost)
    return orderings


def _as_fitted(date: Feature, source: pd.Series) -> Feature:
    """Return a fit's date feature. If it has no order of day and month, the column may settle one."""
    if date.date_order is not None:
        return date
    return replace(date, date_order=date_order_of(source[~is_missing(source)]))


def _dense_ranks(x: np.ndarray) -> tuple[np.ndarray, int]:
    """Return dense ranks with NaN last, and their number."""
    if len(x) > _MIN_ROWS_TO_HASH:
        sample = x[:: len(x) // _SAMPLE_ROWS]
        if len(np.unique(sample)) < _MAX_DISTINCT_IN_SAMPLE:
            codes, values = pd.factorize(
                x + 0.0, use_na_sentinel=False
            )  # the sum makes -0.0 into 0.0
            return values.argsort().argsort().astype(np.int32)[codes], len(values)
    order = x.argsort()
    ordered = x[order]
    is_new_value = (ordered[1:] != ordered[:-1]) & ~np.isnan(ordered[:-1])
    ranks = np.zeros(len(x), np.int32)
    ranks[order[1:]] = is_new_value.cumsum()
    return ranks, int(ranks[order[-1]]) + 1


def _binned(level: np.ndarray, n_values: int, bins: int) -> tuple[np.ndarray, int]:
    """Merge levels into quantiles, with missing values after them. Also return how many are not empty."""
    counts = np.bincount(level)[:n_values]
    mid_ranks = counts.cumsum() - counts / 2
    quantiles, bin_of_level = np.unique(mid_ranks * bins // counts.sum(), return_inverse=True)
    n_bins = len(quantiles)
    return np.append(bin_of_level, n_bins).astype(np.int32)[level], n_bins


def _covering_orders(n_levels: int) -> list[list[int]]:
    """Return orders whose starts include each subset of the levels that leaves out the last.

    They are the symmetric chains of de Bruijn, Tengbergen and Kruyswijk (1951), which are the fewest.
    A chain is its smallest set, and the levels that are then added one by one.
    """
    chains: list[tuple[list[int], list[int]]] = [([], [])]
    for level in range(n_levels - 1):
        longer = [(start, [*added, level]) for start, added in chains]
        shorter = [([*start, level], added[:-1]) for start, added in chains if added]
        chains = longer + shorter
    levels = set(range(n_levels))
    return [[*start, *added, *sorted(levels - {*start, *added})] for start, added in chains]
