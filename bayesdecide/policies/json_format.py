"""Readable rules as JSON. A file names only the classes listed here, and never holds code."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, fields, is_dataclass
from datetime import date
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from bayesdecide.constraints import standard
from bayesdecide.constraints.base import Constraint, Population
from bayesdecide.data.features import Feature
from bayesdecide.data.training_rows import MinHashSignature, TrainingRows
from bayesdecide.errors import InputError
from bayesdecide.policies import questions
from bayesdecide.policies.base import ReadablePolicy
from bayesdecide.policies.column_types import ColumnType
from bayesdecide.policies.forms import Split, columns_of, leaves
from bayesdecide.policies.migration import from_format_1
from bayesdecide.version import __version__

FORMAT = 2


@dataclass(frozen=True)
class Unsaved(Constraint):
    """Stands for a limit that a file could not hold, so that its use is reported as unknown."""

    words: str

    def __str__(self) -> str:
        return self.words

    def limits(self, population: Population) -> NoReturn:
        raise InputError(f"The saved rule does not hold what this limit needs: {self}.")

    def read(self, choice: np.ndarray, population: Population) -> NoReturn:
        self.limits(population)


_KINDS = {
    kind.__name__: kind
    for kind in (
        ColumnType,
        Feature,
        MinHashSignature,
        Split,
        Unsaved,
        *(
            getattr(questions, name)
            for name in (
                "AllOf",
                "Compare",
                "Flag",
                "HasLabel",
                "Known",
                "Missing",
                "OneOf",
                "Score",
            )
        ),
        *(
            getattr(standard, name)
            for name in ("Budget", "Capacity", "Eligible", "Floor", "OutcomeLimit", "Parity")
        ),
    )
}


def to_json(policy: ReadablePolicy) -> str:
    """Write a rule. A limit that rests on a Series, a function or a fit keeps only its name and reading."""
    constraints, source = [], policy._learned_from
    for each in policy.constraints:
        try:
            constraints.append(_plain(each))
        except InputError:
            constraints.append(_plain(Unsaved(str(each))))
    record = {
        "bayesdecide": "rule",
        "format": FORMAT,
        "version": __version__,
        "in_words": str(policy),
        "actions": _plain(policy.labels),
        "baseline": _plain(policy.baseline),
        "rule": _plain(policy.form),
        "column_types": _plain(policy.column_types),
        "status": policy.status,
        "gap": policy.gap,
        "risk": policy.risk,
        "units": policy._units,
        "learned_from": _plain(
            source.sketch(columns_of(policy.form)) if isinstance(source, TrainingRows) else source
        ),
        "constraints": constraints,
        "limits": json.loads(
            policy.limits.reset_index().to_json(orient="records", double_precision=15)
        ),
    }
    return json.dumps(record, indent=1, ensure_ascii=False, allow_nan=False)


def from_json(text: str | bytes) -> ReadablePolicy:
    """Read a rule, or refuse text that is damaged, foreign or newer."""
    try:
        record = json.loads(text)
        if record["bayesdecide"] == "rule" and record["format"] > FORMAT:
            raise InputError(
                f"This rule was saved by a newer bayesdecide ({record['version']}). This is {__version__}: "
                "upgrade it to open the rule."
            )
        if record["format"] == 1:
            record = from_format_1(record)
        limits = pd.DataFrame(
            record["limits"], columns=["constraint", "use", "limit", "kept", "price"]
        )
        policy = ReadablePolicy(
            form=_restored(record["rule"]),
            column_types=_restored(record["column_types"]),
            labels=_restored(record["actions"]),
            baseline=record["baseline"],
            status=record["status"],
            gap=record["gap"],
            constraints=_restored(record["constraints"]),
            _limits=limits.set_index("constraint").astype(float).astype({"kept": "boolean"}),
            _risk=record["risk"],
            _units=record["units"],
            _learned_from=_restored(record["learned_from"]),
        )
        if not all(type(a) is int and 0 <= a < len(policy.labels) for _, a in leaves(policy.form)):
            raise ValueError("a leaf has no action")
        if {each.name for each in policy.column_types} != set(columns_of(policy.form)):
            raise ValueError("a column has no type")
        str(policy)
    except InputError:
        raise
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        raise InputError(
            f"This is damaged, or is not a rule saved by bayesdecide: {error!r}"
        ) from error
    return policy


def _plain(value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    if type(value).__name__ in _KINDS and is_dataclass(value):
        return {"type": type(value).__name__} | {
            f.name: _plain(getattr(value, f.name)) for f in fields(value)
        }
    if isinstance(value, Mapping):  # keys may be numbers, which JSON's own could not be
        return {"type": "dict", "items": _plain(list(value.items()))}
    if isinstance(value, slice):
        return {"type": "slice", "items": _plain(questions.finite_ends(value))}
    if isinstance(value, date):  # a group's values are matched by their spelling
        return str(value)
    if isinstance(value, list | tuple | set | frozenset | range):
        return [_plain(each) for each in value]
    if value is None or isinstance(value, str | int | float):
        return value
    raise InputError("To export this rule, give its groups as columns' names or as dicts.")


def _restored(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(map(_restored, value))
    if not isinstance(value, dict):
        return value
    parts = {name: _restored(each) for name, each in value.items() if name != "type"}
    if value["type"] in ("dict", "slice"):
        return dict(parts["items"]) if value["type"] == "dict" else slice(*parts["items"])
    return _KINDS[value["type"]](**parts)
