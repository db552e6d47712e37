"""Features as the searches see them: ranks, in one or more orders, that a split cuts in two.

A number has one order, and a second with its missing values first, so that they can go either way. A
category has enough orders for every subset of its levels to start one of them.
"""

import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesdecide.data.dates import roundest_date
from bayesdecide.data.features import Feature, recognise
from bayesdecide.data.rounding import roundest
from bayesdecide.data.tables import column, is_duration, is_missing
from bayesdecide.policies.forms import Form, Split
from bayesdecide.policies.questions import Cells, Compare, Flag, Missing, OneOf, Question


@dataclass(frozen=True, eq=False)
class RankedFeature:
    """One feature. `level` is each row's position among the sorted `values`, with missing ones last."""

    feature: Feature
    source: pd.Series
    x: np.ndarray
    level: np.ndarray
    levels: int
    has_missing: bool

    @classmethod
    def read(cls, cells: Cells, name: Hashable, bins: int | None = None) -> RankedFeature:
        """Encode a column, perhaps keeping only some quantiles of it apart."""
        source = column(cells.units, name, "rule's")
        feature = recognise(source)
        x = cells[feature]
        level, levels = _ranked(x)
        missing = bool(np.isnan(x).any())
        if bins and feature.kind != "category" and levels - missing > bins:
            counts = np.bincount(level)[: levels - missing]
            coarse = np.unique(
                (counts.cumsum() - counts / 2) * bins // counts.sum(), return_inverse=True
            )[1]
            level = np.append(coarse, coarse[-1] + 1).astype(np.int32)[level]
            levels = coarse[-1] + 1 + missing
        return cls(feature, source, x, level, int(levels), missing)

    @property
    def is_category(self) -> bool:
        """Whether it is split by subsets."""
        return self.feature.kind == "category" and self.levels > 2

    @property
    def order_count(self) -> int:
        """How many orders `orders` yields."""
        if self.is_category:
            return math.comb(self.levels - 1, (self.levels - 1) // 2)
        return 1 + (self.has_missing and self.levels > 2)

    def orders(self) -> Iterator[np.ndarray | None]:
        """Yield each level's rank in each order, or None for the levels' own."""
        if self.is_category:
            yield from (
                np.argsort(order).astype(np.int32) for order in _covering_orders(self.levels)
            )
            return
        yield None
        if self.order_count > 1:
            yield np.roll(np.arange(self.levels, dtype=np.int32), -1)

    def likely_orders(self, cost: np.ndarray, rows: np.ndarray | slice) -> list[np.ndarray]:
        """For each pair of actions, rank a category's levels by how much they favour one."""
        level = self.level[rows]
        sums = np.array([np.bincount(level, own[rows], self.levels) for own in cost])
        means = sums / np.maximum(np.bincount(level, minlength=self.levels), 1)
        used = np.argsort(sums.sum(axis=1))[:8]
        return [
            (means[a] - means[b]).argsort().argsort().astype(np.int32)
            for a in used
            for b in used
            if a < b
        ]

    def split(self, left: np.ndarray, right: np.ndarray, on_left: Form, on_right: Form) -> Form:
        """Return the rule that tells two sets of rows apart, and gives each its own rule."""
        if not (len(left) and len(right)):
            return on_left if len(left) else on_right
        sides = [self.x[left], self.x[right]]
        gaps = [bool(np.isnan(side).any()) for side in sides]
        known = [
            side[~np.isnan(side)] if gap else side for side, gap in zip(sides, gaps, strict=True)
        ]
        if not (len(known[0]) and len(known[1])):
            first = len(known[0]) == 0
            question: Question = Missing(self.feature)
        else:
            # A category's question names the smaller side, so a new level goes with the larger.
            first = (
                len(left) <= len(right)
                if self.feature.kind == "category"
                else known[0][0] < known[1][0]
            )
            yes, no = known if first else known[::-1]
            question = self._question(yes, no, gaps[not first] if any(gaps) else None)
        return Split(question, *((on_left, on_right) if first else (on_right, on_left)))

    def is_true(self, value: bool = True, missing: bool | None = None) -> Flag:
        """Return the question whether a true-or-false column has a value."""
        return Flag(self.feature, missing, value)

    @cached_property
    def is_flag(self) -> bool:
        """Whether the column holds true and false, in any spelling other than 0 and 1."""
        source = self.source
        if self.feature.kind != "number" or pd.api.types.is_bool_dtype(source):
            return self.feature.kind == "number"
        if pd.api.types.is_numeric_dtype(source) or self.levels > 3:
            return False
        is_binary = np.isin(self.x[~np.isnan(self.x)], (0, 1)).all()
        words = source[~is_missing(source)].unique()
        return bool(is_binary) and any(str(word).strip()[:1].isalpha() for word in words)

    def _question(self, yes: np.ndarray, no: np.ndarray, missing: bool | None) -> Question:
        feature = self.feature
        if feature.kind == "category":
            return OneOf(
                feature, missing, tuple(feature.levels[int(code)] for code in np.unique(yes))
            )
        if self.is_flag:
            return self.is_true(False, missing)
        low, high = float(yes.max()), float(no.min())
        if feature.kind == "date":  # "before" also reads right where a database keeps dates as text
            return Compare(feature, missing, "<", roundest_date(low, high, feature.time_zone))
        shortest = min(low, roundest(low, high), key=lambda value: len(repr(value)))
        unit = "days" if is_duration(self.source) else ""
        return Compare(feature, missing, "≤", low if low.is_integer() else shortest, unit)


class View(NamedTuple):
    """A column in one order. `ranks` is by level, or None if the levels are in order already."""

    column: RankedFeature
    ranks: np.ndarray | None

    @property
    def rank(self) -> np.ndarray:
        """Each row's rank."""
        return self.column.level if self.ranks is None else self.ranks[self.column.level]


def views_of(columns: Sequence[RankedFeature], most: int, cost: np.ndarray) -> list[View]:
    """Return every order of each column, or only the likely ones if it has more than `most`."""
    return [
        View(own, ranks)
        for own in columns
        for ranks in (
            own.orders() if own.order_count <= most else own.likely_orders(cost, slice(None))
        )
    ]


def _ranked(x: np.ndarray) -> tuple[np.ndarray, int]:
    """Return dense ranks with NaN last, and their number. Hashing beats sorting if values repeat."""
    if len(x) > 1000 and len(np.unique(x[:: len(x) // 300])) < 150:
        codes, values = pd.factorize(x + 0.0, use_na_sentinel=False)
        return values.argsort().argsort().astype(np.int32)[codes], len(values)
    order = x.argsort()
    ordered, level = x[order], np.zeros(len(x), np.int32)
    level[order[1:]] = ((ordered[1:] != ordered[:-1]) & ~np.isnan(ordered[:-1])).cumsum()
    return level, int(level[order[-1]]) + 1


def _covering_orders(levels: int) -> list[list[int]]:
    """Return orders whose starts include each subset of the levels that leaves out the last.

    They are the symmetric chains of de Bruijn, Tengbergen and Kruyswijk (1951), which are the fewest.
    A chain is its smallest set, and the levels that are then added one by one.
    """
    chains: list[tuple[list[int], list[int]]] = [([], [])]
    for level in range(levels - 1):
        longer = [(start, [*added, level]) for start, added in chains]
        chains = longer + [([*start, level], added[:-1]) for start, added in chains if added]
    return [
        [*start, *added, *sorted(set(range(levels)) - {*start, *added})] for start, added in chains
    ]
