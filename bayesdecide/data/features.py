"""How each feature column is read, learned once so that new units are read the same way."""

import hashlib
import re
import zlib
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from bayesdecide.data import dates
from bayesdecide.data.tables import (
    column,
    is_duration,
    is_missing,
    numbers,
    parse_numbers,
    require_single_values,
    rows_at_fault,
)
from bayesdecide.errors import InputError
from bayesdecide.messages.text import native, number

# Each level and each cluster has parameters, so these two limits bound a fit's time and memory.
MAX_LEVELS = 2000
MAX_CLUSTERS = 6000
# Where nearly every row has a level to itself, the column names the rows. In a few rows, any column may.
_IDENTIFIER_SHARE = 0.9
_IDENTIFIER_MIN_ROWS = 10
# With this share of numbers, a column's other cells are reported as typos instead of becoming levels.
MIN_NUMERIC_SHARE = 0.2
_NEW_CLUSTER = -1.0  # the code of a new cluster that has no label
_COPY_DECIMALS = 6  # standardised columns that agree so far differ only by rounding error
_AS_CATEGORIES = (
    " If the values are labels, give the column the category type"
    " (--categorical on the command line)."
)
_FORMATTED_NUMBER = r"[\s$€£¥(+−-]*\d[\d\s.,']*([eE][+-]?\d+)?[\s%)€kKM]*"  # "$1,200" or "12%"
ZERO_PADDED = re.compile(r"0\d+$")  # "007" is a code, and not 7


@dataclass(frozen=True)
class Feature:
    """One feature, and how its cells become floats.

    Numbers stay as they are, dates become days, and a category becomes the position of its level.
    A missing cell is NaN and a level that the fit never saw is ``len(levels)``. A new cluster is a
    negative number made from its label, so that each has separate draws. A binomial outcome's
    number of trials travels with the features, since every unit needs one. A date's `time_zone` is
    the clock by which its weekday and hour are told, and `date_order` how its text was read.
    """

    name: Hashable
    kind: Literal["number", "date", "category", "cluster", "trials"]
    levels: tuple[str, ...] = ()
    time_zone: str = "UTC"
    date_order: dates.DateOrder | None = None

    def encode(self, values: pd.Series) -> np.ndarray:
        """Return the column as floats."""
        require_single_values(values)
        if self.kind == "number":
            return numbers(values, _AS_CATEGORIES)
        if self.kind == "date":
            return dates.to_days(values, self.time_zone, self.date_order)
        if self.kind == "trials":
            return _trials(values)
        codes, distinct = pd.factorize(
            values
        )  # an empty cell has the code -1, so takes the last entry
        position = {level: index for index, level in enumerate(self.levels)}
        names = [level_name(value) for value in distinct]
        if self.kind == "cluster":
            encoded = [
                position.get(name, _NEW_CLUSTER - zlib.crc32(name.encode())) for name in names
            ]
            return np.array([*encoded, _NEW_CLUSTER])[codes]
        encoded = [position.get(name, len(self.levels)) for name in names]
        return np.where(is_missing(values), np.nan, np.array([*encoded, np.nan])[codes])

    @property
    def describes(self) -> bool:
        """Whether this is one of the user's features, and not a part of the design."""
        return self.kind not in ("cluster", "trials")

    def show(self, value: float) -> str:
        """Write an encoded value as the user knows it."""
        if self.kind == "category":
            return repr(self.levels[int(value)])
        if self.kind == "date":
            return str(dates.to_instant(value, self.time_zone).date())
        return f"{value:g}" if value == round(value) else number(value)


def recognise(values: pd.Series) -> Feature:
    """Decide whether a column holds numbers, dates or categories."""
    require_single_values(values)
    if pd.api.types.is_numeric_dtype(values) or is_duration(values):
        return Feature(values.name, "number")
    present = values[~is_missing(values)]
    distinct = present.unique()
    if not isinstance(values.dtype, pd.CategoricalDtype):
        words = [str(value) for value in distinct]
        if dates.looks_like_dates(words):
            return Feature(
                values.name,
                "date",
                time_zone=dates.time_zone_of(distinct[0]),
                date_order=dates.date_order_of(present),
            )
        if _holds_numbers(present, words):
            return Feature(values.name, "number")
    seldom_repeats = len(present) >= _IDENTIFIER_MIN_ROWS and len(
        distinct
    ) > _IDENTIFIER_SHARE * len(present)
    if len(distinct) > MAX_LEVELS or seldom_repeats:
        raise InputError(
            f"Feature {values.name!r} has {len(distinct):,} levels in {len(present):,} rows, so it "
            f"looks like an identifier or free text (the limit is {MAX_LEVELS:,} levels, with some "
            "repeated). Leave it out of the features, group its levels, or name it as the cluster."
        )
    return Feature(values.name, "category", _sorted_levels(distinct))


def recognise_clusters(values: pd.Series) -> Feature:
    """List the clusters of the fitted rows."""
    missing = is_missing(values)
    if missing.any():
        raise InputError(
            f"The cluster {values.name!r} is missing in {rows_at_fault(values, missing)}. "
            "Give those rows a cluster, or leave them out."
        )
    levels = _sorted_levels(values.unique())
    if not 2 <= len(levels) <= MAX_CLUSTERS:
        raise InputError(
            f"Column {values.name!r} has {len(levels):,} clusters, and from 2 to {MAX_CLUSTERS:,} "
            "are needed. Use a coarser grouping, or fit a sample of the clusters."
        )
    return Feature(values.name, "cluster", levels)


def encode(features: Sequence[Feature], frame: pd.DataFrame) -> np.ndarray:
    """Return the (unit, feature) floats of a table, matching columns by name."""
    encoded = np.empty((len(frame), len(features)), order="F")
    for index, feature in enumerate(features):
        if feature.kind == "cluster" and feature.name not in frame.columns:
            encoded[:, index] = _NEW_CLUSTER
        else:
            role = "feature" if feature.describes else feature.kind
            encoded[:, index] = feature.encode(column(frame, feature.name, role))
    return encoded


def informative(features: Sequence[Feature], x: np.ndarray) -> list[int]:
    """Return the positions of the features that vary, and are no rescaled copy of an earlier one."""
    first_position: dict[tuple[bool, bool, bytes], int] = {}
    for position, (feature, values) in enumerate(zip(features, x.T, strict=True)):
        if _varies(values):
            content = (feature.describes, feature.kind == "category", _standardised_hash(values))
            first_position.setdefault(content, position)
    return list(first_position.values())


def _varies(values: np.ndarray) -> bool:
    """Tell whether a column has two different values, counting a missing one as a value."""
    present = values[~np.isnan(values)]
    return bool(len(present) > 0 and (len(present) < len(values) or np.ptp(present) > 0))


def _standardised_hash(values: np.ndarray) -> bytes:
    present = values[~np.isnan(values)]
    scale = present.std() if np.ptp(present) else 1
    standardised = (values - present.mean()) / scale
    # Adding zero turns -0.0 into 0.0, whose bytes differ.
    return hashlib.sha256(standardised.round(_COPY_DECIMALS) + 0.0).digest()


def _holds_numbers(present: pd.Series, words: list[str]) -> bool:
    """Tell a column of numbers, perhaps with typos that must be reported, from one of labels."""
    if any(ZERO_PADDED.match(word) for word in words):
        return False
    if not np.isnan(parse_numbers(pd.Series(words, dtype=object))).any():
        return True
    shares = present.value_counts(normalize=True)
    is_number = shares.index.astype(str).str.fullmatch(_FORMATTED_NUMBER)
    return bool(shares[is_number].sum() >= MIN_NUMERIC_SHARE)


def _sorted_levels(distinct: Iterable[object]) -> tuple[str, ...]:
    return tuple(sorted({level_name(value) for value in distinct}))


def level_name(value: object) -> str:
    """Name a level so that 3, 3.0 and "3" agree: a missing value turns a column's integers into floats."""
    value = native(value)
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value)


def _trials(values: pd.Series) -> np.ndarray:
    trials = numbers(values)
    faulty = ~((trials >= 1) & (trials % 1 == 0))
    if faulty.any():
        raise InputError(
            f"The trials {values.name!r} must be whole numbers from 1 up, but are not in "
            f"{rows_at_fault(values, faulty)}. Correct those rows, or leave them out."
        )
    return trials
