"""How each feature column is read, learned once so that new units are read the same way."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from bayesdecide.core.errors import InputError
from bayesdecide.core.tables import column, is_missing, numbers, parse_numbers, rows_at_fault
from bayesdecide.core.text import native, number

MAX_LEVELS = 2000
_AS_CATEGORIES = (
    " If the values are labels, give the column the category type"
    " (--categorical on the command line)."
)
_DATE = re.compile(r"\s*(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/. ](\d\d?|[A-Za-z]{3,9})[-/. ]\d{2,4})\b")
_DRESSED_NUMBER = r"[\s$€£¥(+−-]*\d[\d\s.,']*([eE][+-]?\d+)?[\s%)€kKM]*"
ZERO_PADDED = re.compile(r"0\d+$")
_EPOCH = pd.Timestamp(0, tz="UTC")


@dataclass(frozen=True)
class Feature:
    """One feature, and how its cells become floats.

    Numbers stay as they are, dates become days, and a category becomes the position of its level.
    A missing cell is NaN and a level that the fit never saw is ``len(levels)``.
    """

    name: Hashable
    kind: Literal["number", "date", "category"]
    levels: tuple[str, ...] = ()

    def encode(self, values: pd.Series) -> np.ndarray:
        """Return the column as floats."""
        if self.kind == "number":
            return numbers(values, _AS_CATEGORIES)
        if self.kind == "date":
            return _days(values)
        codes, distinct = pd.factorize(values)
        position = {level: index for index, level in enumerate(self.levels)}
        known = [position.get(_level(value), len(self.levels)) for value in distinct]
        return np.where(is_missing(values), np.nan, np.array([*known, np.nan])[codes])

    def show(self, value: float) -> str:
        """Write an encoded value as the user knows it."""
        if self.kind == "category":
            return repr(self.levels[int(value)])
        if self.kind == "date":
            return str((_EPOCH + pd.Timedelta(days=value)).date())
        return f"{value:g}" if value == round(value) else number(value)


def recognise(values: pd.Series) -> Feature:
    """Decide whether a column holds numbers, dates or categories."""
    if pd.api.types.is_numeric_dtype(values):
        return Feature(values.name, "number")
    present = values[~is_missing(values)]
    distinct = present.unique()
    if not isinstance(values.dtype, pd.CategoricalDtype):
        words = [str(value) for value in distinct]
        if 2 * sum(bool(_DATE.match(word)) for word in words) > len(words):
            return Feature(values.name, "date")
        if _mostly_numbers(present, words):
            return Feature(values.name, "number")
    if len(distinct) > MAX_LEVELS or (len(present) >= 10 and len(distinct) > 0.9 * len(present)):
        raise InputError(
            f"Feature {values.name!r} has {len(distinct):,} levels in {len(present):,} rows, so it "
            f"looks like an identifier or free text (the limit is {MAX_LEVELS:,} levels, with some "
            "repeated). Leave it out of the features, or group its levels."
        )
    return Feature(values.name, "category", tuple(sorted({_level(value) for value in distinct})))


def encode(features: Sequence[Feature], frame: pd.DataFrame) -> np.ndarray:
    """Return the (unit, feature) floats of a table, matching columns by name."""
    encoded = np.empty((len(frame), len(features)), order="F")
    for index, feature in enumerate(features):
        encoded[:, index] = feature.encode(column(frame, feature.name, "feature"))
    return encoded


def _mostly_numbers(present: pd.Series, words: list[str]) -> bool:
    """Tell a column of numbers, perhaps with typos that must be reported, from one of labels."""
    if any(ZERO_PADDED.match(word) for word in words):
        return False
    if not np.isnan(parse_numbers(pd.Series(words, dtype=object))).any():
        return True
    return bool(present.astype(str).str.fullmatch(_DRESSED_NUMBER).mean() >= 0.2)


def _level(value: Any) -> str:
    """Name a level so that 3, 3.0 and "3" agree: a gap in a column turns integers into floats."""
    value = native(value)
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


def _days(values: pd.Series) -> np.ndarray:
    dates = pd.to_datetime(values, errors="coerce", utc=True, format="ISO8601")
    present = ~is_missing(values)
    faulty = present & (dates.isna().to_numpy() | pd.api.types.is_numeric_dtype(values))
    if faulty.any():
        raise InputError(
            f"Column {values.name!r} should hold dates but does not in "
            f"{rows_at_fault(values, faulty)}. Write them as 2024-12-31."
        )
    return ((dates - _EPOCH) / pd.Timedelta(days=1)).to_numpy(dtype=float, na_value=np.nan)
