"""Columns that are stored in the names of folders, as in ``site=01/year=2024/part.parquet``.

A name holds only text. It becomes a number, a date or a truth value if pandas recorded that type, or
if every value is spelled just as that type would spell it. So "01" and "1.10" stay text.
"""

import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import PurePosixPath
from urllib.parse import unquote

import pyarrow as pa

_NULL = "__HIVE_DEFAULT_PARTITION__"
_WHOLE = r"0|-?[1-9]\d*"
_SPELLINGS = {
    _WHOLE: pa.int64(),
    r"-?(0|[1-9]\d{0,8})(\.(0|\d{0,5}[1-9]))?": pa.float64(),  # few enough digits to be kept
    r"true|false|True|False": pa.bool_(),
    r"\d{4}-\d\d-\d\d": pa.date32(),
}


def keys_of(relative_path: str) -> dict[str, str | None]:
    """Return the values that the folders above a file give to its rows."""
    pairs = (folder.partition("=") for folder in PurePosixPath(relative_path).parent.parts)
    return {
        unquote(name): None if text == _NULL else unquote(text)
        for name, equals, text in pairs
        if equals
    }


def key_type(texts: Iterable[str | None], recorded: pa.DataType | None) -> pa.DataType:
    """Return the type of a key, from its values in all the folders."""
    present = sorted({text for text in texts if text is not None})
    spelled = [
        kind
        for pattern, kind in _SPELLINGS.items()
        if all(re.fullmatch(pattern, text) for text in present)
    ]
    for kind in spelled if recorded is None else [recorded]:
        with suppress(pa.ArrowException):
            pa.array(present, pa.string()).cast(kind)
            return kind
    return pa.string()


def recorded_type(schema: pa.Schema, name: str) -> pa.DataType | None:
    """Return the type that a key had in pandas, which notes it in the files that it writes."""
    notes = (schema.pandas_metadata or {}).get("columns", [])
    note = next((note for note in notes if note["name"] == name), None)
    if note is None:
        return None
    if note["numpy_type"] in ("str", "string") or note["pandas_type"] == "unicode":
        return pa.string()
    if note["pandas_type"] == "date":
        return pa.date32()
    if unit := re.match(r"datetime64\[(\w+)", note["numpy_type"]):
        return pa.timestamp(unit[1], (note["metadata"] or {}).get("timezone"))
    if re.fullmatch(r"bool|u?int\d+|float\d+", note["pandas_type"]):
        return pa.type_for_alias(note["pandas_type"])
    return None


def key_column(text: str | None, kind: pa.DataType, n_rows: int) -> pa.Array:
    """Return a key's value for each row of a file."""
    return pa.repeat(pa.array([text], pa.string()).cast(kind)[0], n_rows)
