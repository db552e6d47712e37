"""Dates as people spell them give the days of the clean column, or an error that names the cause."""

import numpy as np
import pandas as pd
import pytest

import bayesdecide as bd
from bayesdecide.data.features import recognise

DAYS = pd.Series(pd.date_range("2023-12-20", periods=60, freq="5D"), name="day")
TIMES = DAYS + pd.to_timedelta(np.arange(60) * 23, "min")


def read(values):
    values = pd.Series(values, name="day")
    return recognise(values).encode(values)


@pytest.mark.parametrize(
    "pattern",
    [
        *("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y", "%-d/%-m/%y", "%-m/%-d/%y", "%Y/%m/%d"),
        *("%Y.%m.%d", "%-d %b %Y", "%d %B %Y", "%B %-d, %Y", "%d-%b-%y", "%d%b%Y", "%a, %d %b %Y"),
        *("%-d. %-m. %Y", "%b. %-dth %Y", " %Y-%m-%d ", "%-dth of %B %Y", "%d/%m/%y", "%d-%m-%y"),
    ],
)
def test_a_spelled_day_is_the_same_day(pattern):
    assert np.array_equal(read(DAYS.dt.strftime(pattern)), read(DAYS))


@pytest.mark.parametrize(
    "pattern",
    [
        "%Y-%m-%dT%H:%M:%S",
        "%Y-%m-%dT%H:%MZ",
        "%d/%m/%Y %H:%M",
        "%m/%d/%Y %-I:%M %p",
        "%d %b %Y, %H:%M",
        "%d%b%Y:%H:%M:%S",
    ],
)
def test_a_spelled_time_is_the_same_time(pattern):
    assert np.array_equal(read(TIMES.dt.strftime(pattern)), read(TIMES))


def test_offsets_are_honoured_and_a_bare_time_is_on_the_learned_clock():
    zoned = TIMES.dt.tz_localize("UTC").dt.tz_convert("Europe/Paris")
    assert np.array_equal(read(zoned.astype(str)), read(zoned))
    assert np.array_equal(recognise(zoned).encode(zoned.dt.tz_localize(None)), read(zoned))


@pytest.mark.parametrize(
    "offset", ["GMT+0200", "UTC+02:00", "GMT+2", "GMT+0200 (Eastern European Time)"]
)
def test_a_named_offset_is_ahead_of_utc(offset):
    ahead = (TIMES + pd.Timedelta(hours=2)).dt.strftime(f"%a %b %d %Y %H:%M:%S {offset}")
    assert np.array_equal(read(ahead), read(TIMES))


def test_one_row_alone_is_read_in_the_order_that_the_column_settled():
    for pattern in ("%d/%m/%Y", "%m/%d/%Y"):
        text = DAYS.dt.strftime(pattern)
        losses = pd.DataFrame({"no": 0.0, "yes": np.where(DAYS < "2024-03-01", -1.0, 1.0)})
        rule = bd.Policy.from_json(
            bd.solve(losses, text.to_frame(), rule=bd.rules.Tree(1)).to_json()
        )
        alone = pd.DataFrame({"day": [pd.Timestamp("2024-02-11").strftime(pattern)]})
        assert rule.predict(alone).item() == "yes"
    with pytest.raises(bd.InputError, match="learned with the month first"):
        rule.predict(DAYS.dt.strftime("%d/%m/%Y").to_frame())


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["01/02/2024", "03/02/2024"], "'01/02/2024', and none that settles"),
        (["15/02/2024", "16/02/2024", "02/17/2024"], "row 2: '02/17/2024'"),
        (["15/02/55", "16/02/85"], "'15/02/55', and none that settles"),
        (["24-02-15", "24-02-16"], "none that settles"),
        (["24/01/15", "24/03/02"], "none that settles"),
        (["2024-02-30", "2024-02-03"], "row 0: '2024-02-30'"),
        (["2024-02-01", "2024-02-03", "soon"], "row 2: 'soon'"),
        (["2024-02-01", "2024-02-03", "2024-02-04 or later"], "row 2"),
    ],
)
def test_dates_that_could_be_misread_are_refused(values, message):
    with pytest.raises(bd.InputError, match=message):
        read(values)
