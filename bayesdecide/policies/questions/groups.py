"""The question whether a unit is in a user's group, which an `Eligible` constraint adds to a rule.

It must answer as `data.groups.members` does, on any table. A group that is stated by columns becomes
a test of each column, which words, JSON and SQL can all state.
"""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesdecide.data.features import Feature, level_name
from bayesdecide.data.groups import group_name, in_precision_of, matches, members, several
from bayesdecide.data.tables import column, label_key, require_single_values
from bayesdecide.policies.questions.basic import Cells, Compare, Flag, Missing, OneOf, Question
from bayesdecide.policies.spellings import Spellings


@dataclass(frozen=True)
class Known(Question):
    """Whether a feature has a value."""

    feature: Feature

    @property
    def features(self) -> list[Feature]:
        return [self.feature]

    def holds(self, cells: Cells) -> np.ndarray:
        return ~Missing(self.feature).holds(cells)

    def words(self, answer: bool) -> str:
        return Missing(self.feature).words(not answer)


@dataclass(frozen=True)
class HasLabel(OneOf):
    """Whether a column has one of a group's values in any spelling: "East" is "east", and 1 is true."""

    def holds(self, cells: Cells) -> np.ndarray:
        values = column(cells.units, self.feature.name, "rule's")
        require_single_values(values)
        return matches(values, self.levels)

    def unsupported(self, cells: Cells) -> np.ndarray | bool:
        """Tell which members are spelled so unusually that the rule's SQL may miss them."""
        is_member = self.holds(cells)
        values = cells.units[self.feature.name]
        spellings = Spellings.of(self.levels)
        texts = [cell for cell in values[is_member].unique() if isinstance(cell, str)]
        unusual = [text for text in texts if text not in spellings]
        return values.isin(unusual).to_numpy(bool)


@dataclass(frozen=True)
class AllOf(Question):
    """Whether a unit passes every test of a group. A missing value or a new level is simply outside it."""

    tests: tuple[Question, ...]

    @property
    def features(self) -> list[Feature]:
        return [feature for test in self.tests for feature in test.features]

    def holds(self, cells: Cells) -> np.ndarray:
        everyone = np.ones(len(cells.units), bool)
        return np.logical_and.reduce([everyone, *(test.holds(cells) for test in self.tests)])

    def words(self, answer: bool) -> str:
        text = " and ".join(test.words(True) for test in self.tests)
        return text if answer else f"not ({text})"

    def unsupported(self, cells: Cells) -> np.ndarray | bool:
        is_unusual = np.zeros(len(cells.units), bool)
        for test in self.tests:
            if isinstance(test, HasLabel):
                is_unusual |= test.unsupported(cells)
        return is_unusual


@dataclass(frozen=True, eq=False)
class Member(Question):
    """Whether a unit is in a group that a Series or a function gives. It cannot be exported."""

    group: Any

    @property
    def features(self) -> list[Feature]:
        return []

    def holds(self, cells: Cells) -> np.ndarray:
        return members(self.group, cells.units)

    def words(self, answer: bool) -> str:
        return f"the unit is {'in' if answer else 'not in'} {group_name(self.group)}"


def membership(group: Any, units: pd.DataFrame) -> Question:
    """Return the question whether a unit is in a group, with its values spelled as the table does."""
    if isinstance(group, str):
        return Flag(Feature(group, "number"), missing=None, value=True)
    if not isinstance(group, Mapping):
        return Member(group)
    tests: list[Question] = []
    for name, wanted in group.items():
        values = column(units, name, "group")
        if isinstance(wanted, slice):
            tests += _range_tests(name, in_precision_of(values, wanted))
        else:
            tests.append(_label_test(name, values, several(wanted)))
    return AllOf(tuple(tests))


def finite_ends(interval: slice) -> tuple[float | None, float | None]:
    """Return a slice's ends, with None for an infinite one, which neither JSON nor SQL can write."""
    low = None if interval.start == -np.inf else interval.start
    high = None if interval.stop == np.inf else interval.stop
    return low, high


def _range_tests(name: Hashable, interval: slice) -> list[Question]:
    """Return a test for each finite end. A missing value lies in no range, even one without ends."""
    feature = Feature(name, "number")
    low, high = finite_ends(interval)
    tests: list[Question] = []
    if low is not None:
        tests.append(Compare(feature, missing=None, sign="≥", value=float(low)))
    if high is not None:
        tests.append(Compare(feature, missing=None, sign="≤", value=float(high)))
    return tests or [Known(feature)]


def _label_test(name: Hashable, values: pd.Series, wanted: list[Hashable]) -> HasLabel:
    wanted_keys = set(map(label_key, wanted))
    matching = values[matches(values, wanted)].unique()
    present = [value for value in matching if label_key(value) in wanted_keys]
    present_keys = set(map(label_key, present))
    # A value that only other tables have is kept as the user wrote it.
    absent = [value for value in wanted if label_key(value) not in present_keys]
    levels = tuple(dict.fromkeys(map(_as_text, [*present, *absent])))
    return HasLabel(Feature(name, "category", levels), missing=None, levels=levels)


def _as_text(value: Hashable) -> str:
    """Write a value as text that is the same label. In single precision, 0.1's level name is not."""
    name = level_name(value)
    return name if label_key(name) == label_key(value) else str(label_key(value))
