"""Reading dates as people and programs spell them, and writing them back.

Inside, a date is a number of days since 1970 in UTC. Text is read by first putting each calendar
date in ISO order, and the whole column settles whether its day or its month comes first.
"""

import re
from collections.abc import Iterable
from typing import Literal

import numpy as np
import pandas as pd

from bayesdecide.data.tables import is_missing, rows_at_fault
from bayesdecide.errors import InputError

DateOrder = Literal["day first", "month first"]

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_YEAR = r"(?:\d{4}|\d\d)"
_SPELLING = re.compile(
    r"^\s*(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?(?P<date>"  # after any weekday
    rf"\d{{4}}[-/. ]+(?:\d\d?|{_MONTH})[-/. ]+\d\d?"  # 2024-12-31
    rf"|\d\d?[-/. ] ?\d\d?[-/. ] ?{_YEAR}"  # 31/12/2024 or 12/31/24
    rf"|{_DAY}(?: of)?[-/. ]*(?:{_MONTH}|[^\W\d]{{3,9}}(?=[-/. ]))[-/., ]*{_YEAR}"  # 31st Dec 2024
    rf"|{_MONTH}[-/. ]+{_DAY}[-/., ]+{_YEAR}"  # December 31, 2024
    r")(?:$|[T,:\s]\s*(?P<time>.*))",
    re.IGNORECASE,
)
_UTC_OFFSET = re.compile(r":\d\d[.\d]*\s*([+-]\d\d):?(\d\d)?\s*$")
_ZONED = r"(?i):\d\d[.\d]*\s*(?:[ap]m\s*)?(?:[+-]\d\d(?::?\d\d)?|z|utc|gmt)\s*$"
# People mean "GMT+2" as two hours ahead. Readers of POSIX zones take it for two hours behind.
_NAMED_OFFSET = re.compile(
    r"\s*(?:utc|gmt)(?=[+-]\d)([+-])(\d\d?)(?::?(\d\d))?(?: \(.*\))?\s*$", re.IGNORECASE
)
# Formats for the three parts of a date, with spaces between them.
_PLAIN_FORMATS = ("%Y %m %d", "%Y %b %d", "%d %b %Y", "%b %d %Y", "%d %b %y", "%b %d %y")
_FORMATS_BY_ORDER: dict[DateOrder, tuple[str, ...]] = {
    "day first": ("%d %m %Y", "%d %m %y"),
    "month first": ("%m %d %Y", "%m %d %y"),
}
_LAST_SHORT_YEAR = 2039  # "55" is likelier a year of birth than 2055, so it is not guessed
_EPOCH = pd.Timestamp(0, tz="UTC").as_unit("us")
_MICROSECONDS_IN_A_DAY = 86_400_000_000


def looks_like_dates(words: Iterable[str]) -> bool:
    """Tell whether most of a column's distinct values are spelled as dates."""
    spelled = [bool(_SPELLING.match(word)) for word in words]
    return 2 * sum(spelled) > len(spelled)


def time_zone_of(value: object) -> str:
    """Name a date's zone, or failing that its offset. Dates with neither are read as UTC."""
    zone = getattr(value, "tzinfo", None)
    name = getattr(zone, "key", None) or getattr(zone, "zone", None)  # in zoneinfo, and in pytz
    if name:
        return str(name)
    offset = _UTC_OFFSET.search(_with_plain_offset(value))
    if offset is None:
        return "UTC"
    hours, minutes = offset.groups(default="00")
    return f"{hours}:{minutes}"


def date_order_of(values: pd.Series) -> DateOrder | None:
    """Return the order of day and month, if the column needs one and settles it."""
    if pd.api.types.is_datetime64_any_dtype(values):
        return None
    parts = _date_and_time(pd.Series(values.dropna().unique()))
    spellings = pd.Series(parts["date"].dropna().unique(), dtype=object)
    orders = _orders_that_fit(spellings)
    if len(orders) > 1 or _could_start_with_the_year(spellings, orders[0]).any():
        return None
    return orders[0]


def to_days(
    values: pd.Series, time_zone: str = "UTC", order: DateOrder | None = None
) -> np.ndarray:
    """Return dates as days since 1970, with NaN for empty cells.

    Dates without a zone are on the clock of `time_zone`. Given an `order`, every date must be
    in it, so that a row is read alike in any batch.
    """
    if pd.api.types.is_datetime64_any_dtype(values):
        return _days_since_epoch(values, time_zone)
    codes, distinct = pd.factorize(values)
    parts = _date_and_time(pd.Series(distinct))
    text = _iso_dates(parts["date"], values, order) + " " + parts["time"].fillna("")
    instants = _instants(text.str.strip())
    has_zone = text.str.contains(_ZONED, na=False).to_numpy(bool)
    days = np.where(
        has_zone,
        _days_since_epoch(instants, time_zone),
        _days_since_epoch(instants.dt.tz_localize(None), time_zone),
    )
    days = np.append(days, np.nan)[codes]  # an empty cell has the code -1
    faulty = np.isnan(days) & ~is_missing(values)
    if faulty.any():
        raise InputError(
            f"Column {values.name!r} should hold dates but does not in "
            f"{rows_at_fault(values, faulty)}. Write them as 2024-12-31, or if the values are "
            "labels, give the column the category type (--categorical on the command line)."
        )
    return days


def to_instant(days: float, time_zone: str = "UTC") -> pd.Timestamp:
    """Undo `to_days`, to the microsecond."""
    whole, fraction = divmod(days, 1)
    microseconds = int(whole) * _MICROSECONDS_IN_A_DAY + round(fraction * _MICROSECONDS_IN_A_DAY)
    return pd.Timestamp(np.datetime64(microseconds, "us"), tz="UTC").tz_convert(time_zone)


def wall_clock(days: float, time_zone: str = "UTC") -> str:
    """Write a date in ISO order on a zone's clock, with only as much of its time as is not zero."""
    local = to_instant(days, time_zone).tz_localize(None)
    if local.microsecond:
        return str(local).rstrip("0")
    return str(local).removesuffix(":00").removesuffix(" 00:00")


def is_repeated_hour(days: float, time_zone: str) -> bool:
    """Tell whether a zone's clock shows this time twice, as it does when summer time ends."""
    local = to_instant(days, time_zone).tz_localize(None)
    return bool(pd.isna(local.tz_localize(time_zone, ambiguous="NaT")))


def roundest_date(low: float, high: float, time_zone: str) -> float:
    """Return the roundest time on a zone's clock that is after `low`, and not after `high`."""
    latest = to_instant(high, time_zone).tz_localize(None)
    rounded_down = pd.Series([latest.floor(unit) for unit in ("D", "h", "min", "s", "ms")])
    for days in to_days(rounded_down, time_zone):
        if low < days <= high:
            return float(days)
    return high


def _date_and_time(cells: pd.Series) -> pd.DataFrame:
    """Split each cell's text into the columns "date" and "time"."""
    text = cells.astype(object).map(_with_plain_offset).astype(object)
    return text.str.extract(_SPELLING)


def _with_plain_offset(cell: object) -> str:
    """Write "GMT+2" at the end of a time as "+02:00"."""

    def in_digits(offset: re.Match[str]) -> str:
        sign, hours, minutes = offset.groups(default="00")
        return f"{sign}{hours:0>2}:{minutes}"

    return _NAMED_OFFSET.sub(in_digits, str(cell))


def _iso_dates(dates: pd.Series, values: pd.Series, learned_order: DateOrder | None) -> pd.Series:
    """Respell calendar dates as 2024-12-31, or refuse a column that can be read in two ways."""
    spellings = pd.Series(dates.dropna().unique(), dtype=object)
    orders = _orders_that_fit(spellings)
    if learned_order is not None and learned_order not in orders:
        raise InputError(
            f"Column {values.name!r} was learned with the {learned_order}, but these dates have the "
            f"{orders[0]}. Write them as 2024-12-31."
        )
    order = learned_order or orders[0]
    parsed = _calendar_dates(spellings, order)
    has_short_year = ~spellings.str.contains(r"\d{4}").astype(bool)
    doubtful = has_short_year & (parsed.dt.year > _LAST_SHORT_YEAR)
    if learned_order is None:
        doubtful |= _could_start_with_the_year(spellings, order)
        if len(orders) > 1:
            doubtful |= parsed.notna() & (parsed != _calendar_dates(spellings, orders[1]))
    if doubtful.any():
        raise InputError(
            f"Column {values.name!r} has dates such as {spellings[doubtful].iloc[0]!r}, and none "
            "that settles which of the numbers are the day, the month and the year. Write them as "
            "2024-12-31."
        )
    iso_of_spelling = dict(zip(spellings, parsed.dt.strftime("%Y-%m-%d"), strict=True))
    return dates.map(iso_of_spelling).astype(object)


def _orders_that_fit(spellings: pd.Series) -> list[DateOrder]:
    """Return the orders under which the most dates exist."""
    n_valid = {order: _calendar_dates(spellings, order).count() for order in _FORMATS_BY_ORDER}
    return [order for order, count in n_valid.items() if count == max(n_valid.values())]


def _calendar_dates(spellings: pd.Series, order: DateOrder) -> pd.Series:
    # Three letters name a month, and they leave out the "th" of "7th".
    words = spellings.astype(object).str.findall(r"\d+|(?<![^\W\d])[^\W\d]{3}").map(" ".join)
    dates = pd.Series(pd.NaT, spellings.index, dtype="datetime64[us]")
    for pattern in (*_PLAIN_FORMATS, *_FORMATS_BY_ORDER[order]):
        dates = dates.fillna(pd.to_datetime(words, format=pattern, errors="coerce"))
    return dates


def _could_start_with_the_year(spellings: pd.Series, order: DateOrder) -> pd.Series:
    """Tell which dates such as 24/01/15 make as much sense with the year first.

    Days that are misread as years scatter over decades, so the shorter span is the likelier.
    """
    is_three_pairs = spellings.str.fullmatch(r"\d\d\D\d\d\D\d\d").astype(bool)
    digits = spellings[is_three_pairs].str.replace(r"\D", " ", regex=True)
    year_first = pd.to_datetime(digits, format="%y %m %d", errors="coerce")
    year_last = _calendar_dates(spellings[is_three_pairs], order)
    if year_first.empty or year_first.isna().any():
        return pd.Series(False, spellings.index)
    if year_first.max() - year_first.min() > year_last.max() - year_last.min():
        return pd.Series(False, spellings.index)
    return is_three_pairs


def _instants(text: pd.Series) -> pd.Series:
    instants = pd.to_datetime(text, format="ISO8601", utc=True, errors="coerce").dt.as_unit("us")
    # Times such as "3:05 PM" need the slower reader, which would take a bare number for an hour.
    has_time = text.str.contains(r"(?i)\d:\d\d|\d ?[ap]m", na=False).astype(bool)
    unread = instants.isna() & has_time
    if unread.any():
        reparsed = pd.to_datetime(text[unread], format="mixed", utc=True, errors="coerce")
        instants[unread] = reparsed.dt.as_unit("us")
    return instants


def _days_since_epoch(dates: pd.Series, time_zone: str) -> np.ndarray:
    index = pd.DatetimeIndex(dates).as_unit("us")
    if index.tz is None:  # an hour that the clocks repeat is read as its first passing
        first = np.ones(len(index), bool)
        index = index.tz_localize(time_zone, ambiguous=first, nonexistent="shift_forward")
    return np.asarray((index - _EPOCH) / pd.Timedelta(days=1).as_unit("us"), dtype=float)
