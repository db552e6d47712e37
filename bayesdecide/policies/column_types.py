"""How a rule's columns were stored when it was learned, which decides how SQL must read them."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Literal

import pandas as pd

from bayesdecide.data.features import Feature
from bayesdecide.data.tables import is_missing, is_single_precision
from bayesdecide.policies.forms import Form, features_of

Stored = Literal[
    "number",
    "single precision",
    "boolean",
    "text",
    "yes-or-no text",
    "date",
    "timestamp",
    "zoned timestamp",
    "ISO text",
    "year-first text",
    "duration",
    "other",
]

_BY_INFERRED_TYPE: dict[str, Stored] = {
    "integer": "number",
    "floating": "number",
    "mixed-integer-float": "number",
    "decimal": "number",
    "boolean": "boolean",
    "string": "text",
    "date": "date",
    "datetime": "timestamp",
    "datetime64": "timestamp",
    "timedelta": "duration",
    "timedelta64": "duration",
}
_NUMERAL = r" *[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)? *"
_TRUTH_WORD = r"(?i) *(true|false|yes|no|0|1) *"
_ISO = r" *\d{4}-\d\d-\d\d( \d\d:\d\d(:\d\d(\.\d+)?)?)? *"
_YEAR_FIRST = r" *\d{4}[-/]\d\d[-/]\d\d([ T]\d\d:\d\d(:\d\d(\.\d+)?)?Z?)? *"


@dataclass(frozen=True)
class ColumnType:
    """How one column was stored.

    Attributes
    ----------
    name : label
    stored : str
        Its type. These words are written into saved rules, so they must not change.
    spellings : tuple of (str, str)
        Other text in the column, each with the level that it was read as, or "" if as missing.
    """

    name: Hashable
    stored: Stored
    spellings: tuple[tuple[str, str], ...] = ()


def column_types(form: Form, units: pd.DataFrame) -> tuple[ColumnType, ...]:
    """Find how a table holds each column that a rule reads."""
    # A column may be read both as labels and as numbers, and the numbers ask more of its text.
    features = sorted(features_of(form), key=lambda feature: feature.kind != "category")
    by_name = {feature.name: feature for feature in features}
    return tuple(_column_type(feature, units[name]) for name, feature in by_name.items())


def _column_type(feature: Feature, values: pd.Series) -> ColumnType:
    """Return "other" where databases have no one way to read the values."""
    cells = pd.Series(values.dropna().unique())
    if isinstance(cells.dtype, pd.CategoricalDtype):
        cells = cells.astype(cells.cat.categories.dtype)
    is_blank = is_missing(cells)
    stored = _BY_INFERRED_TYPE.get(pd.api.types.infer_dtype(cells.astype(object)), "other")
    if stored == "number" and is_single_precision(cells):
        stored = "single precision"
    elif stored == "timestamp" and any(cell.tzinfo for cell in cells.head(1)):
        stored = "zoned timestamp"
    elif stored == "text" and feature.kind != "category":
        stored = _type_of_text(feature, cells[~is_blank])
    # SQL's TRIM takes only spaces, so other blanks must be listed.
    blanks = tuple((cell, "") for cell in cells[is_blank] if cell.strip(" "))
    return ColumnType(feature.name, stored, spellings=blanks)


def _type_of_text(feature: Feature, words: pd.Series) -> Stored:
    """Tell how text that is read as numbers or dates is spelled."""
    patterns: dict[Stored, str]
    if feature.kind == "date":
        patterns = {"ISO text": _ISO, "year-first text": _YEAR_FIRST}
    else:
        patterns = {"text": _NUMERAL, "yes-or-no text": _TRUTH_WORD}
    for stored, pattern in patterns.items():
        if words.str.fullmatch(pattern).all():
            return stored
    return "other"
