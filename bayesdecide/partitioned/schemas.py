"""One Arrow schema for all partitions, with pandas' notes on its columns kept true."""

import json
from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from bayesdecide.errors import InputError
from bayesdecide.messages.text import listing


def common_schema(schemas: Mapping[str, pa.Schema]) -> pa.Schema:
    """Return the schema that holds those of some named partitions, or name two that disagree.

    Columns match by name, in the first partition's order. Types are widened as Arrow promotes them.
    """
    first_name, first = next(iter(schemas.items()))
    fields = {field.name: field for field in first}
    widened = set()
    for name, schema in schemas.items():
        if len(set(schema.names)) < len(schema.names):
            raise InputError(
                f"{name} has several columns with one name. Rename or drop the extras."
            )
        if unshared := sorted(set(schema.names) ^ set(fields)):
            raise InputError(
                f"Only one of {first_name} and {name} has the column {listing(unshared)}. Give all "
                "files the same columns, or move the odd ones out of the folder."
            )
        for field in schema:
            so_far = fields[field.name]
            if field.equals(so_far):
                continue
            try:
                fields[field.name] = _promoted(so_far, field)
            except pa.ArrowException:
                raise InputError(
                    f"Column {field.name!r} holds {field.type} in {name}, but {so_far.type} before "
                    f"it, from {first_name} on. Give the column one type throughout."
                ) from None
            if fields[field.name].type != so_far.type:
                widened.add(field.name)
    notes = pandas_notes(first)
    for note in notes["columns"]:
        # The note would turn a widened column back into the first partition's type.
        if _field_of(note) in widened:
            note.update(pandas_type="object", numpy_type="object", metadata=None)
    return with_notes(pa.schema(fields.values(), first.metadata), notes)


def conformed(table: pa.Table, schema: pa.Schema, name: str) -> pa.Table:
    """Return a named partition in the common schema. No value may change on the way."""
    columns = []
    for field in schema:
        try:
            values = table[field.name]
            columns.append(values if values.type == field.type else values.cast(field.type))
        except pa.ArrowException as error:
            raise InputError(
                f"Column {field.name!r} of {name} does not fit {field.type}, which other partitions "
                f"need: {error}. Give the column one type throughout."
            ) from None
    return pa.Table.from_arrays(columns, schema=schema)


def renamed(table: pa.Table, names: Mapping[str, str]) -> pa.Table:
    """Rename some columns, and pandas' notes on them."""
    notes = pandas_notes(table.schema)
    for note in notes["columns"]:
        new_name = names.get(_field_of(note))
        if new_name:
            note.update(name=new_name, field_name=new_name)
    notes["index_columns"] = [names.get(name, name) for name in index_columns(table.schema)]
    fields = [field.with_name(names.get(field.name, field.name)) for field in table.schema]
    schema = with_notes(pa.schema(fields, table.schema.metadata), notes)
    return pa.Table.from_arrays(table.columns, schema=schema)


def pandas_notes(schema: pa.Schema) -> dict[str, Any]:
    """Return what pandas recorded of a table's types and index, which is nothing if it was not used."""
    return {"columns": [], "index_columns": [], "column_indexes": []} | (
        schema.pandas_metadata or {}
    )


def with_notes(schema: pa.Schema, notes: Mapping[str, Any]) -> pa.Schema:
    """Replace pandas' notes, and drop those on columns that are absent."""
    others = {key: value for key, value in (schema.metadata or {}).items() if key != b"pandas"}
    columns = [note for note in notes["columns"] if _field_of(note) in schema.names]
    noted = set(map(_field_of, columns))
    index = [name for name in notes["index_columns"] if isinstance(name, str) and name in noted]
    if not columns:
        return schema.with_metadata(others)
    notes = {**notes, "columns": columns, "index_columns": index}
    return schema.with_metadata(others | {b"pandas": json.dumps(notes)})


def index_columns(schema: pa.Schema) -> list[str]:
    """Name the columns that pandas reads as the index."""
    return [name for name in pandas_notes(schema)["index_columns"] if isinstance(name, str)]


def _field_of(note: Mapping[str, Any]) -> str:
    return note.get("field_name", note["name"])


def _promoted(one: pa.Field, other: pa.Field) -> pa.Field:
    fields = [one, other]
    if pa.types.is_dictionary(one.type) != pa.types.is_dictionary(other.type):
        fields = [field.with_type(_decoded(field.type)) for field in fields]
    schemas = [pa.schema([field]) for field in fields]
    return pa.unify_schemas(schemas, promote_options="permissive").field(0)


def _decoded(kind: pa.DataType) -> pa.DataType:
    return kind.value_type if pa.types.is_dictionary(kind) else kind
