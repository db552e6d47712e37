"""How each feature column is read, learned once so that new units are read the same way."""

import hashlib
import re
import zlib
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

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

MAX_LEVELS, MAX_CLUSTERS = 2000, 6000
_AS_CATEGORIES = (
    " If the values are labels, give the column the category type"
    " (--categorical on the command line)."
)
_DRESSED_NUMBER = r"[\s$€£¥(+−-]*\d[\d\s.,']*([eE][+-]?\d+)?[\s%)€kKM]*"
ZERO_PADDED = re.compile(r"0\d+$")


@dataclass(frozen=True)
class Feature:
    """One feature, and how its cells become floats.

    Numbers stay as they are, dates become days, and a category becomes the position of its level.
    A missing cell is NaN and a level that the fit never saw is ``len(levels)``. A new cluster is a
    negative number made from its label, so that each has its own draws. A binomial outcome's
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
        codes, distinct = pd.factorize(values)
        position = {level: index for index, level in enumerate(self.levels)}
        names = [level_name(value) for value in distinct]
        if self.kind == "cluster":
            known = [position.get(name, -1.0 - zlib.crc32(name.encode())) for name in names]
            return np.array([*known, -1.0])[codes]
        known = [position.get(name, len(self.levels)) for name in names]
        return np.where(is_missing(values), np.nan, np.array([*known, np.nan])[codes])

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
            zone, order = dates.time_zone_of(distinct[0]), dates.date_order_of(present)
            return Feature(values.name, "date", time_zone=zone, date_order=order)
        if _mostly_numbers(present, words):
            return Feature(values.name, "number")
    if len(distinct) > MAX_LEVELS or (len(present) >= 10 and len(distinct) > 0.9 * len(present)):
        raise InputError(
            f"Feature {values.name!r} has {len(distinct):,} levels in {len(present):,} rows, so it "
            f"looks like an identifier or free text (the limit is {MAX_LEVELS:,} levels, with some "
            "repeated). Leave it out of the features, group its levels, or name it as the cluster."
        )
    return Feature(
        values.name, "category", tuple(sorted({level_name(value) for value in distinct}))
    )


def recognise_clusters(values: pd.Series) -> Feature:
    """List the clusters of the fitted rows."""
    if is_missing(values).any():
        raise InputError(
            f"The cluster {values.name!r} is missing in {rows_at_fault(values, is_missing(values))}. "
            "Give those rows a cluster, or leave them out."
        )
    levels = tuple(sorted({level_name(value) for value in values.unique()}))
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
            encoded[:, index] = -1.0  # all in one new cluster
        else:
            role = "feature" if feature.describes else feature.kind
            encoded[:, index] = feature.encode(column(frame, feature.name, role))
    return encoded


def informative(features: Sequence[Feature], x: np.ndarray) -> list[int]:
    """Return the positions of the features that vary, and are no rescaled copy of an earlier one."""
    first: dict[tuple[Any, ...], int] = {}
    for position, (feature, values) in enumerate(zip(features, x.T, strict=True)):
        present = values[~np.isnan(values)]
        if len(present) and (len(present) < len(values) or np.ptp(present) > 0):
            standard = (values - present.mean()) / (present.std() if np.ptp(present) else 1)
            content = hashlib.sha256(standard.round(6) + 0.0).digest()
            first.setdefault((feature.describes, feature.kind == "category", content), position)
    return list(first.values())


def _mostly_numbers(present: pd.Series, words: list[str]) -> bool:
    """Tell a column of numbers, perhaps with typos that must be reported, from one of labels."""
    if any(ZERO_PADDED.match(word) for word in words):
        return False
    if not np.isnan(parse_numbers(pd.Series(words, dtype=object))).any():
        return True
    shares = present.value_counts(normalize=True)
    return bool(shares[shares.index.astype(str).str.fullmatch(_DRESSED_NUMBER)].sum() >= 0.2)


def level_name(value: Any) -> str:
    """Name a level so that 3, 3.0 and "3" agree: a gap in a column turns integers into floats."""
    value = native(value)
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


def _trials(values: pd.Series) -> np.ndarray:
    trials = numbers(values)
    faulty = ~((trials >= 1) & (trials % 1 == 0))
    if faulty.any():
        raise InputError(
            f"The trials {values.name!r} must be whole numbers from 1 up, but are not in "
            f"{rows_at_fault(values, faulty)}. Correct those rows, or leave them out."
        )
    return trials
