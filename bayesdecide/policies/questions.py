"""The questions that a rule asks of a unit. Each answers for a table, and states itself in words."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from bayesdecide.data.dates import is_repeated_hour, to_instant, wall_clock
from bayesdecide.data.features import Feature, level_name
from bayesdecide.data.groups import group_name, in_precision_of, matches, members, several
from bayesdecide.data.tables import column, label_key, require_single_values
from bayesdecide.messages.text import exact
from bayesdecide.policies.spellings import Spellings

SIGNS = {"≤": operator.le, "<": operator.lt, "≥": operator.ge}
_OPPOSITES = {"≤": ">", "<": "≥", "≥": "<"}


class Cells:
    """A table whose features are encoded when first asked for."""

    def __init__(self, units: pd.DataFrame) -> None:
        self.units, self._encoded = units, dict[Feature, np.ndarray]()

    def __getitem__(self, feature: Feature) -> np.ndarray:
        if feature not in self._encoded:
            self._encoded[feature] = feature.encode(column(self.units, feature.name, "rule's"))
        return self._encoded[feature]


class Question(ABC):
    """A yes-or-no question."""

    @abstractmethod
    def holds(self, cells: Cells) -> np.ndarray:
        """Tell for which units the answer is yes."""

    @abstractmethod
    def words(self, answer: bool) -> str:
        """Describe all the units that give an answer, those with missing values included."""

    @property
    @abstractmethod
    def features(self) -> list[Feature]:
        """The features that it reads, as far as they are known."""

    def strange(self, cells: Cells) -> np.ndarray | bool:
        """Tell which units hold what the rule never saw: a gap, or a new level."""
        return False


@dataclass(frozen=True)
class Missing(Question):
    """Whether a feature is missing."""

    feature: Feature

    @property
    def features(self) -> list[Feature]:
        return [self.feature]

    def holds(self, cells: Cells) -> np.ndarray:
        return np.isnan(cells[self.feature])

    def words(self, answer: bool) -> str:
        return f"{self.feature.name} is {'missing' if answer else 'known'}"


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
class OfOneFeature(Question):
    """`missing` is the answer of a unit with a gap; it is None, and means no, if none was seen."""

    feature: Feature
    missing: bool | None

    @property
    def features(self) -> list[Feature]:
        return [self.feature]

    @abstractmethod
    def _passes(self, values: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def words_if_known(self, answer: bool) -> str:
        """Describe the units with a value that give an answer."""

    def holds(self, cells: Cells) -> np.ndarray:
        values = cells[self.feature]
        return self._passes(values) | np.isnan(values) if self.missing else self._passes(values)

    def admits_missing(self, answer: bool) -> bool:
        """Tell whether units without a value give an answer."""
        return bool(self.missing) == answer

    def words(self, answer: bool, *, may_be_missing: bool = True) -> str:
        with_missing = may_be_missing and self.admits_missing(answer)
        return self.words_if_known(answer) + " (or missing)" * with_missing

    def strange(self, cells: Cells) -> np.ndarray | bool:
        values = cells[self.feature]
        unseen = values == len(self.feature.levels) if self.feature.levels else False
        return unseen | (np.isnan(values) & (self.missing is None))


@dataclass(frozen=True)
class Compare(OfOneFeature):
    """Whether a number or a date lies on one side of a value. A duration's `unit` is "days"."""

    sign: Literal["≤", "<", "≥"]
    value: float
    unit: str = ""

    def _passes(self, values: np.ndarray) -> np.ndarray:
        return SIGNS[self.sign](values, self.value)

    def bounds_below(self, answer: bool) -> bool:
        """Tell whether an answer says that the feature is high."""
        return (self.sign == "≥") == answer

    def words_if_known(self, answer: bool) -> str:
        if self.feature.kind == "date":
            zone = self.feature.time_zone
            value = wall_clock(self.value, zone) + f" {zone} time" * (zone != "UTC")
            if is_repeated_hour(self.value, zone):
                value += to_instant(self.value, zone).strftime(" (UTC%z)")
        else:
            value = f"{exact(self.value)} {self.unit}".strip()
        return f"{self.feature.name} {self.sign if answer else _OPPOSITES[self.sign]} {value}"


@dataclass(frozen=True)
class Flag(OfOneFeature):
    """Whether a true-or-false column has a value."""

    value: bool

    def _passes(self, values: np.ndarray) -> np.ndarray:
        return values == self.value

    def words_if_known(self, answer: bool) -> str:
        return f"{self.feature.name} is {str(self.value == answer).lower()}"


@dataclass(frozen=True)
class OneOf(OfOneFeature):
    """Whether a category has one of some levels."""

    levels: tuple[str, ...]

    def _passes(self, values: np.ndarray) -> np.ndarray:
        return np.isin(values, [self.feature.levels.index(level) for level in self.levels])

    def words_if_known(self, answer: bool) -> str:
        names = [repr(level) for level in self.levels]
        if len(names) == 1:
            test = names[0] if answer else f"not {names[0]}"
        else:
            test = f"{'one' if answer else 'none'} of {', '.join(names)}"
        return f"{self.feature.name} is {test}"

    def words(self, answer: bool, *, may_be_missing: bool = True) -> str:
        text = super().words(answer, may_be_missing=may_be_missing)
        # A reader takes "is not 'east'" to hold for a missing value, unless told otherwise.
        return text + " (nor missing)" * (not answer and not self.admits_missing(answer))


@dataclass(frozen=True)
class HasLabel(OneOf):
    """Whether a column has one of a group's values in any spelling: "East" is "east", and 1 is true."""

    def holds(self, cells: Cells) -> np.ndarray:
        values = column(cells.units, self.feature.name, "rule's")
        require_single_values(values)
        return matches(values, self.levels)

    def strange(self, cells: Cells) -> np.ndarray | bool:
        """Tell which members are spelled so unusually that the rule's SQL may miss them."""
        values = cells.units[self.feature.name]
        spellings = Spellings.of(self.levels)
        matching = values[self.holds(cells)].unique()
        unusual = [cell for cell in matching if isinstance(cell, str) and cell not in spellings]
        return values.isin(unusual).to_numpy(bool)


@dataclass(frozen=True)
class Score(Question):
    """Whether a weighted sum is above a threshold. A term is a number, or a question worth one for yes."""

    terms: tuple[Feature | Question, ...]
    weights: tuple[float, ...]
    threshold: float

    @property
    def features(self) -> list[Feature]:
        return [term if isinstance(term, Feature) else term.features[0] for term in self.terms]

    def holds(self, cells: Cells) -> np.ndarray:
        values = [cells[t] if isinstance(t, Feature) else t.holds(cells) for t in self.terms]
        return (
            np.asarray(sum(w * v for w, v in zip(self.weights, values, strict=True)))
            > self.threshold
        )

    def words(self, answer: bool) -> str:
        names = [
            str(t.name) if isinstance(t, Feature) else f"[{t.words(True)}]" for t in self.terms
        ]
        flip = -1 if self.weights[0] < 0 else 1  # a sum reads better if it starts with a plus
        parts = [
            f"{'+' if flip * w >= 0 else '−'} {'' if abs(w) == 1 else f'{exact(abs(w))} × '}{name}"
            for w, name in zip(self.weights, names, strict=True)
        ]
        sign = ("≤>" if flip > 0 else "≥<")[answer]
        text = f"{' '.join(parts).removeprefix('+ ')} {sign} {exact(flip * self.threshold)}"
        has_numbers = any(isinstance(term, Feature) for term in self.terms)
        return text + " (or missing)" * (has_numbers and not answer)

    def strange(self, cells: Cells) -> np.ndarray | bool:
        each = [
            np.isnan(cells[t]) if isinstance(t, Feature) else t.strange(cells) for t in self.terms
        ]
        return np.any(np.broadcast_arrays(*each), axis=0)


@dataclass(frozen=True)
class AllOf(Question):
    """Whether a unit passes every test of a group. Any other level is simply outside the group."""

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

    def strange(self, cells: Cells) -> np.ndarray | bool:
        flags = [test.strange(cells) for test in self.tests if isinstance(test, HasLabel)]
        return np.any(flags, axis=0)


@dataclass(frozen=True, eq=False)
class Member(Question):
    """Whether a unit is in a group that a Series or a function gives, and no column does."""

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
    spelled: dict[Any, Any] = {}
    for name, wanted in group.items():
        values = column(units, name, "group")
        if isinstance(wanted, slice):
            spelled[name] = in_precision_of(values, wanted)
            continue
        wanted_keys = set(map(label_key, several(wanted)))
        matching = values[matches(values, wanted)].unique()
        found = [value for value in matching if label_key(value) in wanted_keys]
        # A value that only other tables have is kept as it was given.
        found_keys = set(map(label_key, found))
        absent = [value for value in several(wanted) if label_key(value) not in found_keys]
        spelled[name] = [*found, *absent]
    return tests_of(spelled)


def tests_of(group: Mapping[Any, Any]) -> AllOf:
    """Return the question whether a unit has some values, or lies in some slices."""
    tests: list[Question] = []
    for name, wanted in group.items():
        if isinstance(wanted, slice):
            tests += _range_tests(Feature(name, "number"), wanted)
        else:
            levels = tuple(dict.fromkeys(map(_as_text, several(wanted))))
            tests.append(HasLabel(Feature(name, "category", levels), missing=None, levels=levels))
    return AllOf(tuple(tests))


def _range_tests(feature: Feature, interval: slice) -> list[Question]:
    """Return a test for each finite end. A missing value lies in no range, even one without ends."""
    low, high = finite_ends(interval)
    tests: list[Question] = []
    if low is not None:
        tests.append(Compare(feature, missing=None, sign="≥", value=float(low)))
    if high is not None:
        tests.append(Compare(feature, missing=None, sign="≤", value=float(high)))
    return tests or [Known(feature)]


def finite_ends(interval: slice) -> tuple[float | None, float | None]:
    """Return a slice's ends, with None for an infinite one, which neither JSON nor SQL can write."""
    low = None if interval.start == -np.inf else interval.start
    high = None if interval.stop == np.inf else interval.stop
    return low, high


def _as_text(value: Any) -> str:
    """Write a value as text that is the same label. In single precision, 0.1's level name is not."""
    name = level_name(value)
    return name if label_key(name) == label_key(value) else str(label_key(value))
