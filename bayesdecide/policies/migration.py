"""Bringing a rule of format 1 up to date, as plain JSON.

Format 1 did not record its columns' types, and asked about a group as the user had stated it. Here
each type is worked out from the questions, and a group becomes tests of its exact values.
"""

from collections.abc import Hashable
from typing import Any

from bayesdecide.data.features import level_name
from bayesdecide.policies.column_types import Stored

type Record = dict[str, Any]
type StoredTypes = dict[Hashable, Stored]  # by column

_DROPPED_PARTS = ("as_text", "spellings")  # what they said is now in the columns' types


def from_format_1(record: Record) -> Record:
    """Return the record of the same rule in format 2."""
    types: StoredTypes = {}
    rule = _upgraded(record["rule"], types)
    column_types = [
        {"type": "ColumnType", "name": name, "stored": stored} for name, stored in types.items()
    ]
    return record | {"rule": rule, "column_types": column_types}


def _upgraded(node: Any, types: StoredTypes) -> Any:
    """Return a part of the rule in format 2, and note in `types` what it shows of its columns."""
    if isinstance(node, list):
        return [_upgraded(part, types) for part in node]
    if not isinstance(node, dict):
        return node
    if node["type"] == "Member":
        return _group_tests(node["group"], types)
    if node["type"] == "Feature":
        types.setdefault(node["name"], _usual_type(node))
    if node.get("as_text"):
        types[node["feature"]["name"]] = "text"
    if node["type"] == "Flag":
        types[node["feature"]["name"]] = "yes-or-no text"  # as text, booleans agree too
    return {
        name: _upgraded(part, types) for name, part in node.items() if name not in _DROPPED_PARTS
    }


def _usual_type(feature: Record) -> Stored:
    if feature["kind"] == "category":
        # These levels could have been booleans or text, and SQL must know which.
        return "other" if set(feature["levels"]) <= {"True", "False"} else "text"
    return "year-first text" if feature["kind"] == "date" else "number"


def _type_of_values(values: list[Hashable]) -> Stored:
    if all(isinstance(value, bool) for value in values):
        return "boolean"
    return "text" if any(isinstance(value, str) for value in values) else "number"


def _group_tests(group: str | Record, types: StoredTypes) -> Record:
    if isinstance(group, str):
        types.setdefault(group, "yes-or-no text")
        return _question("Flag", group, "number", value=True)
    tests = []
    for name, wanted in group["items"]:
        if isinstance(wanted, dict):  # a slice
            types.setdefault(name, "number")
            tests += [
                _question("Compare", name, "number", sign=sign, value=end)
                for sign, end in zip("≥≤", wanted["items"], strict=True)
                if end is not None
            ]
        else:
            values = wanted if isinstance(wanted, list) else [wanted]
            types.setdefault(name, _type_of_values(values))
            tests.append(_question("OneOf", name, "category", levels=list(map(level_name, values))))
    return {"type": "AllOf", "tests": tests}


def _question(question: str, name: Hashable, kind: str, **details: Any) -> Record:
    feature = {"type": "Feature", "name": name, "kind": kind, "levels": details.get("levels", [])}
    return {"type": question, "feature": feature, "missing": None, **details}
