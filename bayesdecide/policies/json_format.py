"""A readable rule's JSON file: what it holds, its version, and the checks on reading it."""

import json
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import pandas as pd

from bayesdecide.constraints.base import Constraint
from bayesdecide.data.training_rows import MinHashSignature
from bayesdecide.errors import InputError
from bayesdecide.policies.column_types import ColumnType
from bayesdecide.policies.forms import Form, columns_of, leaves
from bayesdecide.policies.json_names import UnsavedConstraint, from_plain, to_plain
from bayesdecide.policies.migration import from_format_1
from bayesdecide.policies.words import in_words
from bayesdecide.version import __version__

FORMAT = 2
_LIMIT_COLUMNS = ["constraint", "use", "limit", "kept", "price"]
_LIMIT_DECIMALS = 15  # the most that pandas writes


@dataclass(frozen=True, eq=False, kw_only=True)
class SavedRule:
    """What a file keeps of a readable policy. It holds no unit's row and no unit's action."""

    form: Form
    column_types: tuple[ColumnType, ...]
    labels: tuple[Hashable, ...]
    baseline: Hashable
    status: str
    gap: float
    constraints: tuple[Constraint, ...]
    limits: pd.DataFrame
    risk: float | None
    n_units: int | None
    learned_from: MinHashSignature | None

    def __str__(self) -> str:
        return in_words(self.form, self.labels, self.labels.index(self.baseline))


def write_rule(rule: SavedRule) -> str:
    """Return a rule as JSON."""
    limits = rule.limits.reset_index().to_json(orient="records", double_precision=_LIMIT_DECIMALS)
    record = {
        "bayesdecide": "rule",
        "format": FORMAT,
        "version": __version__,
        "in_words": str(rule),
        "actions": to_plain(rule.labels),
        "baseline": to_plain(rule.baseline),
        "rule": to_plain(rule.form),
        "column_types": to_plain(rule.column_types),
        "status": rule.status,
        "gap": rule.gap,
        "risk": rule.risk,
        "units": rule.n_units,
        "learned_from": to_plain(rule.learned_from),
        "constraints": [_plain_constraint(constraint) for constraint in rule.constraints],
        "limits": json.loads(limits),
    }
    return json.dumps(record, indent=1, ensure_ascii=False, allow_nan=False)


def _plain_constraint(constraint: Constraint) -> Any:
    """Keep only the words of a constraint that rests on a Series, a function or a fit."""
    try:
        return to_plain(constraint)
    except InputError:
        return to_plain(UnsavedConstraint(str(constraint)))


def read_rule(text: str | bytes) -> SavedRule:
    """Read a rule, or refuse text that is damaged, foreign or newer."""
    with _refusing_damage():
        record = _in_current_format(json.loads(text))
        limits = pd.DataFrame(record["limits"], columns=_LIMIT_COLUMNS).set_index("constraint")
        rule = SavedRule(
            form=from_plain(record["rule"]),
            column_types=from_plain(record["column_types"]),
            labels=from_plain(record["actions"]),
            baseline=record["baseline"],
            status=record["status"],
            gap=record["gap"],
            constraints=from_plain(record["constraints"]),
            limits=limits.astype(float).astype({"kept": "boolean"}),
            risk=record["risk"],
            n_units=record["units"],
            learned_from=from_plain(record["learned_from"]),
        )
        _require_complete(rule)
    return rule


def _in_current_format(record: dict[str, Any]) -> dict[str, Any]:
    if record["bayesdecide"] == "rule" and record["format"] > FORMAT:
        raise InputError(
            f"This rule was saved by a newer bayesdecide ({record['version']}). "
            f"This is {__version__}: upgrade it to open the rule."
        )
    return from_format_1(record) if record["format"] == 1 else record


def _require_complete(rule: SavedRule) -> None:
    for _, position in leaves(rule.form):
        if type(position) is not int or not 0 <= position < len(rule.labels):
            raise ValueError("a leaf has no action")
    if {column.name for column in rule.column_types} != set(columns_of(rule.form)):
        raise ValueError("a column has no type")
    str(rule)  # putting it in words touches every part of every question


@contextmanager
def _refusing_damage() -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        raise InputError(
            f"This is damaged, or is not a rule saved by bayesdecide: {error!r}"
        ) from error
