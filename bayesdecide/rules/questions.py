"""The questions that a rule asks of a unit. Each answers for a table, in words, and in SQL."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from bayesdecide.core.errors import InputError
from bayesdecide.core.features import Feature, moment
from bayesdecide.core.groups import group_name, members, several
from bayesdecide.core.tables import column
from bayesdecide.core.text import exact

_SIGNS = {
    "≤": (operator.le, "<=", ">"),
    "<": (operator.lt, "<", "≥"),
    "≥": (operator.ge, ">=", "<"),
}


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
        """Describe the units that give an answer."""

    @abstractmethod
    def sql(self) -> str:
        """Return a condition that is true for yes. It may be null for no."""

    @property
    @abstractmethod
    def columns(self) -> list[Any]:
        """The names of the columns that it reads, as far as they are known."""

    def strange(self, cells: Cells) -> np.ndarray | bool:
        """Tell which units hold what the rule never saw: a gap, or a new level."""
        return False


@dataclass(frozen=True)
class Missing(Question):
    """Whether a feature is missing."""

    feature: Feature

    @property
    def columns(self) -> list[Any]:
        return [self.feature.name]

    def holds(self, cells: Cells) -> np.ndarray:
        return np.isnan(cells[self.feature])

    def words(self, answer: bool) -> str:
        return f"{self.feature.name} is {'missing' if answer else 'known'}"

    def sql(self) -> str:
        name = _name(self.feature.name)
        if self.feature.kind == "category":
            return f"({name} IS NULL OR TRIM(CAST({name} AS VARCHAR)) = '')"
        return f"{name} IS NULL"


@dataclass(frozen=True)
class _OfOne(Question):
    """`missing` is the answer of a unit with a gap; it is None, and means no, if none was seen."""

    feature: Feature
    missing: bool | None

    @property
    def columns(self) -> list[Any]:
        return [self.feature.name]

    @abstractmethod
    def _passes(self, values: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def _words(self, answer: bool) -> str: ...

    @abstractmethod
    def _sql(self) -> str: ...

    def holds(self, cells: Cells) -> np.ndarray:
        values = cells[self.feature]
        return self._passes(values) | np.isnan(values) if self.missing else self._passes(values)

    def words(self, answer: bool) -> str:
        text = f"{self.feature.name} {self._words(answer)}"
        return f"({text}, or is missing)" if self.missing is answer else text

    def sql(self) -> str:
        return f"({self._sql()} OR {Missing(self.feature).sql()})" if self.missing else self._sql()

    def strange(self, cells: Cells) -> np.ndarray | bool:
        values = cells[self.feature]
        unseen = values == len(self.feature.levels) if self.feature.levels else False
        return unseen | (np.isnan(values) & (self.missing is None))


@dataclass(frozen=True)
class Compare(_OfOne):
    """Whether a number or a date lies on one side of a value. `as_text` numbers need a cast in SQL."""

    sign: Literal["≤", "<", "≥"]
    value: float
    as_text: bool = False

    def _passes(self, values: np.ndarray) -> np.ndarray:
        return _SIGNS[self.sign][0](values, self.value)

    def _words(self, answer: bool) -> str:
        value = moment(self.value) if self.feature.kind == "date" else exact(self.value)
        return f"{self.sign if answer else _SIGNS[self.sign][2]} {value}"

    def _sql(self) -> str:
        name = _name(self.feature.name)
        value = literal(moment(self.value) if self.feature.kind == "date" else self.value)
        return (
            f"{f'CAST({name} AS DOUBLE PRECISION)' if self.as_text else name} "
            f"{_SIGNS[self.sign][1]} {value}"
        )


@dataclass(frozen=True)
class Flag(_OfOne):
    """Whether a true-or-false column has a value. `spellings` are how the table wrote that value."""

    value: bool
    spellings: tuple[Any, ...]

    def _passes(self, values: np.ndarray) -> np.ndarray:
        return values == self.value

    def _words(self, answer: bool) -> str:
        return f"is {str(self.value == answer).lower()}"

    def _sql(self) -> str:
        return _among(self.feature.name, self.spellings)


@dataclass(frozen=True)
class OneOf(_OfOne):
    """Whether a category has one of some levels."""

    levels: tuple[str, ...]

    def _passes(self, values: np.ndarray) -> np.ndarray:
        return np.isin(values, [self.feature.levels.index(level) for level in self.levels])

    def _words(self, answer: bool) -> str:
        names = [repr(level) for level in self.levels]
        if len(names) == 1:
            return f"is {'' if answer else 'not '}{names[0]}"
        return f"is {'one' if answer else 'none'} of {', '.join(names)}"

    def _sql(self) -> str:
        return _among(self.feature.name, self.levels)


@dataclass(frozen=True)
class Score(Question):
    """Whether a weighted sum is above a threshold. A term is a number, or a question worth one for yes."""

    terms: tuple[Feature | Question, ...]
    weights: tuple[float, ...]
    threshold: float

    @property
    def columns(self) -> list[Any]:
        return [term.name if isinstance(term, Feature) else term.columns[0] for term in self.terms]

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
        return f"{' '.join(parts).removeprefix('+ ')} {sign} {exact(flip * self.threshold)}"

    def sql(self) -> str:
        values = [
            f"CAST({_name(t.name)} AS DOUBLE PRECISION)"
            if isinstance(t, Feature)
            else f"CASE WHEN {t.sql()} THEN 1 ELSE 0 END"
            for t in self.terms
        ]
        total = " + ".join(
            f"({weight!r}) * {value}" for weight, value in zip(self.weights, values, strict=True)
        )
        return f"{total} > {self.threshold!r}"

    def strange(self, cells: Cells) -> np.ndarray | bool:
        each = [
            np.isnan(cells[t]) if isinstance(t, Feature) else t.strange(cells) for t in self.terms
        ]
        return np.any(np.broadcast_arrays(*each), axis=0)


@dataclass(frozen=True, eq=False)
class Member(Question):
    """Whether a unit is in a user's group."""

    group: Any

    @property
    def columns(self) -> list[Any]:
        return (
            [self.group]
            if isinstance(self.group, str)
            else list(self.group)
            if isinstance(self.group, Mapping)
            else []
        )

    def holds(self, cells: Cells) -> np.ndarray:
        return members(self.group, cells.units)

    def words(self, answer: bool) -> str:
        text = group_name(self.group)
        text = text if isinstance(self.group, Mapping) else f"the unit is in {text}"
        return text if answer else f"not ({text})"

    def sql(self) -> str:
        if isinstance(self.group, str):
            return f"LOWER(CAST({_name(self.group)} AS VARCHAR)) IN ('1', '1.0', 'true', 'yes')"
        if not isinstance(self.group, Mapping):
            raise InputError("To export this rule, give its group as a column's name or as a dict.")
        tests = []
        for name, wanted in self.group.items():
            if isinstance(wanted, slice):
                ends = ((">=", wanted.start), ("<=", wanted.stop))
                tests += [
                    f"{_name(name)} {sign} {literal(end)}" for sign, end in ends if end is not None
                ]
            else:
                tests.append(_among(name, several(wanted)))
        return f"({' AND '.join(tests) or 'TRUE'})"


def literal(value: Any) -> str:
    """Write a label or a number in standard SQL."""
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, bool):
        return str(value).upper()
    return (
        repr(value) if isinstance(value, int | float) else "'" + str(value).replace("'", "''") + "'"
    )


def _name(name: Any) -> str:
    return '"' + str(name).replace('"', '""') + '"'


def _among(name: Any, values: Any) -> str:
    return f"{_name(name)} IN ({', '.join(map(literal, values))})"
