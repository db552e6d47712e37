"""The account of confounding that the fit and the check share."""

import numpy as np
import pandas as pd
import pytest

from bayesdecide.data.calendar import Calendar
from bayesdecide.data.trial import read_trial
from bayesdecide.identification.confounders import Confounders, Projection, varies_within
from bayesdecide.identification.dropout import Dropout


def logs(rows=900, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "x": np.where(rng.random(rows) < 0.1, np.nan, rng.lognormal(size=rows)),
            "store": rng.integers(150, size=rows).astype(str).astype(object) + "s",
            "when": pd.Timestamp("2024-01-01")
            + pd.to_timedelta(rng.integers(3000, size=rows), "h"),
            "site": rng.integers(40, size=rows),
            "arm": rng.choice(["new", "old"], rows),
            "y": rng.normal(size=rows),
        }
    )


@pytest.mark.parametrize("clustered", [False, True])
def test_the_projection_equals_dense_least_squares(clustered):
    table = logs()
    trial = read_trial(table, "y", "arm", ["x", "store", "when"], for_logs=True)
    weight = np.random.default_rng(1).uniform(0.5, 2, len(table))
    matrix = Confounders.of(trial)(trial.x)
    clusters = table["site"].to_numpy() if clustered else None
    dense = np.hstack([matrix.toarray(), clustered * pd.get_dummies(table["site"]).to_numpy()])
    root = np.sqrt(weight)
    solution = np.linalg.lstsq(dense * root[:, None], trial.y * root)[0]
    residuals = Projection(matrix, weight, clusters).residuals(trial.y)
    assert residuals == pytest.approx(trial.y - dense @ solution, abs=1e-5)


def test_nothing_is_left_of_any_level_cycle_or_line():
    table = logs()
    trial = read_trial(table, "y", "arm", ["x", "store", "when"], for_logs=True)
    residuals = pd.Series(
        Projection(Confounders.of(trial)(trial.x), trial.weight).residuals(trial.y)
    )
    clock = table["when"].dt
    for groups in (table["store"], table["x"].isna(), clock.day_of_week, clock.month, clock.hour):
        assert residuals.groupby(groups).sum().abs().max() < 1e-5
    assert abs(residuals @ table["x"].fillna(0)) < 1e-4


@pytest.mark.parametrize("as_text", [False, True])
def test_the_calendar_follows_the_local_clock(as_text):
    table = logs().query("when < '2024-03-01'")
    local = table["when"].dt.tz_localize("America/Los_Angeles")
    trial = read_trial(
        table.assign(when=local.astype(str) if as_text else local),
        "y",
        "arm",
        ["when"],
        for_logs=True,
    )
    weekday, month, hour = Calendar.of(trial.features, trial.x).columns(trial.x)
    assert weekday.tolist() == local.dt.day_of_week.tolist()
    assert (month + 1).tolist() == local.dt.month.tolist()
    assert hour.tolist() == local.dt.hour.tolist()


def test_clusters_that_were_assigned_whole_are_told_from_mixed_ones():
    table = logs()
    whole = table.assign(arm=np.where(table["site"] % 2, "new", "old"))
    one_slip = whole.assign(
        arm=whole["arm"].mask(whole.index == 0, "new").mask(whole.index == 1, "old")
    )
    is_mixed = [
        varies_within(read_trial(design, "y", "arm", [], for_logs=True), table["site"].to_numpy())
        for design in (table, whole, one_slip)
    ]
    assert is_mixed == [True, False, False]


def test_dropout_is_learned_by_arm_and_features():
    rng = np.random.default_rng(0)
    table = logs(20_000).assign(young=rng.random(20_000) < 0.5)
    stays = np.where(table["young"] & (table["arm"] == "new"), 0.3, 0.9)
    trial = read_trial(
        table.assign(y=table["y"].where(rng.random(20_000) < stays)), "y", "arm", ["young"]
    )
    assert Dropout.of(trial).probability_of(trial) == pytest.approx(stays[trial.rows], abs=0.03)
    assert Dropout.of(read_trial(table, "y", "arm", ["young"])) is None
