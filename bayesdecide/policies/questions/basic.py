"""The base of all questions, and those that a search proposes: on one feature, or on a weighted sum."""

import operator
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from bayesdecide.data.dates import is_repeated_hour, to_instant, wall_clock
from bayesdecide.data.features import Feature
from bayesdecide.data.tables import column
from bayesdecide.messages.text import exact

_COMPARISONS = {"≤": operator.le, "<": operator.lt, "≥": operator.ge}
_NEGATED_SIGNS = {"≤": ">", "<": "≥", "≥": "<"}


class Cells:
    """A table of units. ``cells[feature]`` is that column as floats, encoded when first asked for."""

    def __init__(self, units: pd.DataFrame) -> None:
        self.units = units
        self._encoded: dict[Feature, np.ndarray] = {}

    def __getitem__(self, feature: Feature) -> np.ndarray:
        if feature not in self._encoded:
            self._encoded[feature] = feature.encode(column(self.units, feature.name, "rule's"))
        return self._encoded[feature]


class Question(ABC):
    """A yes-or-no question. A new kind also needs an entry in `json_names` and a condition in `sql`."""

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

    def unsupported(self, cells: Cells) -> np.ndarray | bool:
        """Tell which units hold what the rule never saw: a missing value, or a new level."""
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
class OfOneFeature(Question):
    """A question about the value of one feature.

    Attributes
    ----------
    feature : Feature
    missing : bool or None
        The answer of a unit whose value is missing. It is None if the rule was learned without
        such units, and they then answer no.
    """

    feature: Feature
    missing: bool | None

    @property
    def features(self) -> list[Feature]:
        return [self.feature]

    @abstractmethod
    def _passes(self, values: np.ndarray) -> np.ndarray:
        """Answer for encoded values, with no for NaN."""

    @abstractmethod
    def words_if_known(self, answer: bool) -> str:
        """Describe the units with a value that give an answer."""

    def holds(self, cells: Cells) -> np.ndarray:
        values = cells[self.feature]
        if self.missing:
            return self._passes(values) | np.isnan(values)
        return self._passes(values)

    def admits_missing(self, answer: bool) -> bool:
        """Tell whether units without a value give an answer."""
        return bool(self.missing) == answer

    def words(self, answer: bool, *, may_be_missing: bool = True) -> str:
        text = self.words_if_known(answer)
        if may_be_missing and self.admits_missing(answer):
            text += " (or missing)"
        return text

    def unsupported(self, cells: Cells) -> np.ndarray | bool:
        values = cells[self.feature]
        is_new = np.isnan(values) & (self.missing is None)
        if self.feature.levels:
            is_new |= values == len(self.feature.levels)  # the code of every unseen level
        return is_new


@dataclass(frozen=True)
class Compare(OfOneFeature):
    """Whether a number or a date lies on one side of a value. A duration's `unit` is "days"."""

    sign: Literal["≤", "<", "≥"]
    value: float
    unit: str = ""

    def _passes(self, values: np.ndarray) -> np.ndarray:
        return _COMPARISONS[self.sign](values, self.value)

    def bounds_below(self, answer: bool) -> bool:
        """Tell whether an answer says that the feature is high."""
        return (self.sign == "≥") == answer

    def words_if_known(self, answer: bool) -> str:
        sign = self.sign if answer else _NEGATED_SIGNS[self.sign]
        return f"{self.feature.name} {sign} {self._value_in_words()}"

    def _value_in_words(self) -> str:
        if self.feature.kind != "date":
            return f"{exact(self.value)} {self.unit}".strip()
        zone = self.feature.time_zone
        text = wall_clock(self.value, zone)
        if zone not in ("UTC", "+00:00"):
            text += f" {zone} time"
        if is_repeated_hour(self.value, zone):
            text += to_instant(self.value, zone).strftime(" (UTC%z)")
        return text


@dataclass(frozen=True)
class Flag(OfOneFeature):
    """Whether a true-or-false column has a value."""

    value: bool

    def _passes(self, values: np.ndarray) -> np.ndarray:
        return values == self.value

    def words_if_known(self, answer: bool) -> str:
        return f"{self.feature.name} is {'true' if self.value == answer else 'false'}"


@dataclass(frozen=True)
class OneOf(OfOneFeature):
    """Whether a category has one of some levels, spelled exactly so."""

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
        if not answer and not self.admits_missing(answer):
            text += " (nor missing)"
        return text


@dataclass(frozen=True)
class LinearIndex(Question):
    """Whether a weighted sum is above a threshold. A term is a number, or a question worth one for yes."""

    terms: tuple[Feature | Question, ...]
    weights: tuple[float, ...]
    threshold: float

    @property
    def features(self) -> list[Feature]:
        return [term if isinstance(term, Feature) else term.features[0] for term in self.terms]

    def holds(self, cells: Cells) -> np.ndarray:
        term_values = [
            cells[term] if isinstance(term, Feature) else term.holds(cells) for term in self.terms
        ]
        total = sum(
            weight * values for weight, values in zip(self.weights, term_values, strict=True)
        )
        return np.asarray(total) > self.threshold

    def words(self, answer: bool) -> str:
        # A sum reads better if it starts with a plus, so both sides may be negated.
        if self.weights[0] < 0:
            orientation = -1
            sign = "<" if answer else "≥"
        else:
            orientation = 1
            sign = ">" if answer else "≤"
        summands = [
            _summand_in_words(orientation * weight, term)
            for weight, term in zip(self.weights, self.terms, strict=True)
        ]
        total = " ".join(summands).removeprefix("+ ")
        text = f"{total} {sign} {exact(orientation * self.threshold)}"
        if not answer and any(isinstance(term, Feature) for term in self.terms):
            text += " (or missing)"
        return text

    def unsupported(self, cells: Cells) -> np.ndarray | bool:
        by_term = [
            np.isnan(cells[term]) if isinstance(term, Feature) else term.unsupported(cells)
            for term in self.terms
        ]
        return np.any(np.broadcast_arrays(*by_term), axis=0)


def _summand_in_words(weight: float, term: Feature | Question) -> str:
    name = str(term.name) if isinstance(term, Feature) else f"[{term.words(True)}]"
    sign = "+" if weight >= 0 else "−"
    if abs(weight) == 1:
        return f"{sign} {name}"
    return f"{sign} {exact(abs(weight))} × {name}"
