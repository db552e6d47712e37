"""The names that a rule's parts have in JSON. A file can name only these classes, and holds no code.

Every saved name is a string in this table, so renaming a class or a field changes no file. Never
change a string: add a format and a migration instead.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import date
from typing import Any, NoReturn

import numpy as np

from bayesdecide.constraints.base import Constraint, Population
from bayesdecide.constraints.standard import Budget, Capacity, Eligible, Floor, OutcomeLimit, Parity
from bayesdecide.data.features import Feature
from bayesdecide.data.training_rows import MinHashSignature
from bayesdecide.errors import InputError
from bayesdecide.policies.column_types import ColumnType
from bayesdecide.policies.forms import Split
from bayesdecide.policies.questions import (
    AllOf,
    Compare,
    Flag,
    HasLabel,
    Known,
    LinearIndex,
    Missing,
    OneOf,
    finite_ends,
)

type Parts = dict[str, Any]


@dataclass(frozen=True)
class UnsavedConstraint(Constraint):
    """Stands for a limit that a file could not hold, so that its use is reported as unknown."""

    words: str

    def __str__(self) -> str:
        return self.words

    def limits(self, population: Population) -> NoReturn:
        raise InputError(f"The saved rule does not hold what this limit needs: {self}.")

    def read(self, choice: np.ndarray, population: Population) -> NoReturn:
        self.limits(population)


@dataclass(frozen=True)
class _Entry[T]:
    """A class's name in files, how to take an instance apart, and how to put it together again."""

    name: str
    cls: type[T]
    take_apart: Callable[[T], Parts]
    put_together: Callable[[Parts], T]


def _levels_entry[T: OneOf](name: str, cls: type[T]) -> _Entry[T]:
    return _Entry(
        name,
        cls,
        lambda question: {
            "feature": question.feature,
            "missing": question.missing,
            "levels": question.levels,
        },
        lambda saved: cls(
            feature=saved["feature"], missing=saved["missing"], levels=saved["levels"]
        ),
    )


def _headcount_entry(name: str, cls: type[Capacity | Floor]) -> _Entry[Capacity | Floor]:
    return _Entry(
        name,
        cls,
        lambda constraint: {
            "action": constraint.action,
            "share": constraint.share,
            "count": constraint.count,
            "group": constraint.group,
        },
        lambda saved: cls(
            action=saved["action"], share=saved["share"], count=saved["count"], group=saved["group"]
        ),
    )


# A part that is read with a default is one that earlier files leave out.
_QUESTIONS = (
    _Entry(
        "Missing",
        Missing,
        lambda question: {"feature": question.feature},
        lambda saved: Missing(feature=saved["feature"]),
    ),
    _Entry(
        "Known",
        Known,
        lambda question: {"feature": question.feature},
        lambda saved: Known(feature=saved["feature"]),
    ),
    _Entry(
        "Compare",
        Compare,
        lambda question: {
            "feature": question.feature,
            "missing": question.missing,
            "sign": question.sign,
            "value": question.value,
            "unit": question.unit,
        },
        lambda saved: Compare(
            feature=saved["feature"],
            missing=saved["missing"],
            sign=saved["sign"],
            value=saved["value"],
            unit=saved.get("unit", ""),
        ),
    ),
    _Entry(
        "Flag",
        Flag,
        lambda question: {
            "feature": question.feature,
            "missing": question.missing,
            "value": question.value,
        },
        lambda saved: Flag(
            feature=saved["feature"], missing=saved["missing"], value=saved["value"]
        ),
    ),
    _levels_entry("OneOf", OneOf),
    _levels_entry("HasLabel", HasLabel),
    _Entry(
        "Score",
        LinearIndex,
        lambda question: {
            "terms": question.terms,
            "weights": question.weights,
            "threshold": question.threshold,
        },
        lambda saved: LinearIndex(
            terms=saved["terms"], weights=saved["weights"], threshold=saved["threshold"]
        ),
    ),
    _Entry(
        "AllOf",
        AllOf,
        lambda question: {"tests": question.tests},
        lambda saved: AllOf(tests=saved["tests"]),
    ),
)

_CONSTRAINTS = (
    _headcount_entry("Capacity", Capacity),
    _headcount_entry("Floor", Floor),
    _Entry(
        "Budget",
        Budget,
        lambda budget: {"total": budget.total, "per_unit": budget.per_unit, "cost": budget.cost},
        lambda saved: Budget(total=saved["total"], per_unit=saved["per_unit"], cost=saved["cost"]),
    ),
    _Entry(
        "Parity",
        Parity,
        lambda parity: {"action": parity.action, "by": parity.by, "gap": parity.gap},
        lambda saved: Parity(action=saved["action"], by=saved["by"], gap=saved["gap"]),
    ),
    _Entry(
        "Eligible",
        Eligible,
        lambda eligible: {"action": eligible.action, "group": eligible.group},
        lambda saved: Eligible(action=saved["action"], group=saved["group"]),
    ),
    _Entry(
        "OutcomeLimit",
        OutcomeLimit,
        lambda limit: {
            "outcome": limit.outcome,
            "at_most": limit.at_most,
            "at_least": limit.at_least,
        },
        lambda saved: OutcomeLimit(
            outcome=saved["outcome"], at_most=saved["at_most"], at_least=saved["at_least"]
        ),
    ),
    _Entry(
        "Unsaved",
        UnsavedConstraint,
        lambda constraint: {"words": constraint.words},
        lambda saved: UnsavedConstraint(words=saved["words"]),
    ),
)

_OTHER_PARTS = (
    _Entry(
        "Split",
        Split,
        lambda split: {"question": split.question, "yes": split.yes, "no": split.no},
        lambda saved: Split(question=saved["question"], yes=saved["yes"], no=saved["no"]),
    ),
    _Entry(
        "Feature",
        Feature,
        lambda feature: {
            "name": feature.name,
            "kind": feature.kind,
            "levels": feature.levels,
            "time_zone": feature.time_zone,
            "date_order": feature.date_order,
        },
        lambda saved: Feature(
            name=saved["name"],
            kind=saved["kind"],
            levels=saved["levels"],
            time_zone=saved.get("time_zone", "UTC"),
            date_order=saved.get("date_order"),
        ),
    ),
    _Entry(
        "ColumnType",
        ColumnType,
        lambda column: {
            "name": column.name,
            "stored": column.stored,
            "spellings": column.spellings,
        },
        lambda saved: ColumnType(
            name=saved["name"], stored=saved["stored"], spellings=saved.get("spellings", ())
        ),
    ),
    _Entry(
        "Sketch",
        MinHashSignature,
        lambda minhash: {
            "features": minhash.features,
            "rows": minhash.rows,
            "repeats": minhash.repeats,
            "checksum": minhash.checksum,
            "signature": minhash.signature,
        },
        lambda saved: MinHashSignature(
            features=saved["features"],
            rows=saved["rows"],
            repeats=saved["repeats"],
            checksum=saved["checksum"],
            signature=saved["signature"],
        ),
    ),
)

_ENTRIES: tuple[_Entry[Any], ...] = (*_QUESTIONS, *_CONSTRAINTS, *_OTHER_PARTS)
_BY_CLASS = {entry.cls: entry for entry in _ENTRIES}
_BY_NAME = {entry.name: entry for entry in _ENTRIES}


def to_plain(value: Any) -> Any:
    """Return a part of a rule as data that JSON can hold, or refuse it."""
    if isinstance(value, np.generic):
        value = value.item()
    if type(value) in _BY_CLASS:
        entry = _BY_CLASS[type(value)]
        parts = entry.take_apart(value)
        return {"type": entry.name} | {name: to_plain(part) for name, part in parts.items()}
    if isinstance(value, Mapping):  # keys may be numbers, which JSON's own could not be
        return {"type": "dict", "items": to_plain(list(value.items()))}
    if isinstance(value, slice):
        return {"type": "slice", "items": to_plain(finite_ends(value))}
    if isinstance(value, date):  # a group's values are matched by their spelling
        return str(value)
    if isinstance(value, list | tuple | set | frozenset | range):
        return [to_plain(item) for item in value]
    if value is None or isinstance(value, str | int | float):
        return value
    raise InputError("To export this rule, give its groups as columns' names or as dicts.")


def from_plain(value: Any) -> Any:
    """Undo `to_plain`. Every collection comes back as a tuple."""
    if isinstance(value, list):
        return tuple(map(from_plain, value))
    if not isinstance(value, dict):
        return value
    parts = {name: from_plain(part) for name, part in value.items() if name != "type"}
    match value["type"]:
        case "dict":
            return dict(parts["items"])
        case "slice":
            return slice(*parts["items"])
        case name:
            return _BY_NAME[name].put_together(parts)
