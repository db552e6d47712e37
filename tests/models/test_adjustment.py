"""The fit adjusts for every level, cluster and cycle, and for dropout, with no test to pass first."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy.special import expit
from simulations import codes

import bayesdecide as bd


def fit(table, features, **options):
    return bd.fit(table, outcome="y", action="new", features=features, progress=False, **options)


def effect_on(posterior, units):
    return np.diff(posterior.expected_outcome(units).mean("unit")).ravel()


def assert_matches_least_squares(effect, table, controls):
    """The estimate is that of fixed effects, which the difference in means is far from."""
    adjusted = smf.ols(f"y ~ new + {controls}", table).fit()
    estimate = adjusted.params["new"]
    error = adjusted.bse["new"]
    assert abs(smf.ols("y ~ new", table).fit().params["new"] - estimate) > 1.5 * error
    assert effect.mean() == pytest.approx(estimate, abs=0.6 * error)
    assert 0.8 * error < effect.std() < 1.4 * error


def stores(selection):
    rng = np.random.default_rng(0)
    store = rng.integers(250, size=1500)
    quality = rng.normal(size=250)[store]
    new = 1 * (rng.random(1500) < expit(selection * quality))
    y = 0.5 * quality + rng.normal(size=1500)
    return pd.DataFrame({"store": pd.Categorical(store), "new": new, "y": y})


@pytest.mark.parametrize("selection", [0.35, 1.5], ids=["too weak to detect", "strong"])
@pytest.mark.parametrize(
    "design", [{"features": ["store"]}, {"features": [], "cluster": "store"}], ids=str
)
def test_every_store_is_adjusted_for(selection, design):
    table = stores(selection)
    assert_matches_least_squares(effect_on(fit(table, **design), table), table, "store")


def test_a_before_and_after_table_gives_the_difference_in_differences():
    rng = np.random.default_rng(0)
    size = np.repeat(rng.normal(size=400), 2)
    table = pd.DataFrame({"store": np.arange(800) // 2, "after": np.arange(800) % 2})
    table["new"] = table["after"] * (size > 0)
    table["y"] = size + 0.5 * table["after"] + 0.3 * table["new"] + rng.normal(size=800)
    effect = effect_on(fit(table, ["after"], cluster="store"), table[table["new"] == 1])
    assert_matches_least_squares(effect, table, "after + C(store)")


@pytest.mark.parametrize(
    ("part", "busy"), [("day_of_week", [5, 6]), ("month", [1, 7, 12]), ("hour", [8, 17, 18])]
)
def test_a_date_carries_its_cycles(part, busy):
    rng = np.random.default_rng(0)
    when = pd.Timestamp("2015-01-01") + pd.to_timedelta(rng.integers(80_000, size=1500), "h")
    table = pd.DataFrame({"when": when, "level": getattr(when, part)})
    is_busy = table["level"].isin(busy)
    table["new"] = 1 * (rng.random(1500) < np.where(is_busy, 0.85, 0.3))
    table["y"] = 0.7 * is_busy + rng.normal(size=1500)
    assert_matches_least_squares(effect_on(fit(table, ["when"]), table), table, "C(level)")


def test_the_average_is_over_everyone_and_not_over_those_who_stayed():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"young": rng.random(3000) < 0.5, "new": rng.integers(2, size=3000)})
    y = table["new"] * np.where(table["young"], -0.3, 0.1) + rng.normal(size=3000)
    table["y"] = y.mask(rng.random(3000) < np.where(table["young"], 0.9, 0.05))
    cells = table.groupby(["young", "new"])["y"]
    shares = table["young"].value_counts(normalize=True).sort_index()
    estimate = shares @ cells.mean().unstack().diff(axis=1)[1]
    error = np.sqrt(shares**2 @ (cells.sem() ** 2).unstack().sum(axis=1))
    effect = np.subtract(*fit(table, ["young"]).average_outcomes(1, 0))
    assert effect.mean() == pytest.approx(estimate, abs=0.3 * error)
    assert effect.std() == pytest.approx(error, rel=0.2)


def test_a_feature_that_fixes_the_action_is_named_as_the_cause_of_a_wide_interval():
    table = stores(0).assign(new=lambda rows: rows["store"].cat.codes % 2)
    as_feature = fit(table, ["store"])
    as_cluster = fit(table, [], cluster="store")
    assert "no_contrast" in codes(as_feature)
    assert "no_contrast" not in codes(as_cluster)
    assert effect_on(as_feature, table).std() > 4 * effect_on(as_cluster, table).std()


def test_a_number_that_describes_assigned_clusters_does_not_explain_the_action():
    rng = np.random.default_rng(0)
    school = np.arange(600) // 30
    table = pd.DataFrame({"school": school, "size": rng.normal(size=20)[school], "new": school % 2})
    table["y"] = table["new"] + 0.2 * rng.normal(size=20)[school] + rng.normal(size=600)
    with_size = effect_on(fit(table, ["size"], cluster="school"), table)
    without = effect_on(fit(table, [], cluster="school"), table)
    assert with_size.std() < 1.3 * without.std()


def test_stores_are_adjusted_for_when_their_codes_are_numbers():
    table = stores(1.5).astype({"store": int})
    assert_matches_least_squares(effect_on(fit(table, ["store"]), table), table, "C(store)")


@pytest.mark.long
def test_repeat_customers_do_not_speak_for_those_with_one_row():
    rng = np.random.default_rng(0)
    customer = np.append(np.arange(900), np.repeat(np.arange(900, 1050), 4))
    table = pd.DataFrame({"customer": customer, "new": rng.integers(2, size=1500)})
    truth = np.where(customer < 900, -0.6, 0.5)
    table["y"] = table["new"] * truth + rng.normal(size=1500)
    effect = effect_on(fit(table, [], cluster="customer"), table)
    assert abs(effect.mean() - truth.mean()) < 2.5 * effect.std()


@pytest.mark.long
def test_stores_that_seldom_treat_count_as_much_as_the_others():
    rng = np.random.default_rng(0)
    store = rng.integers(200, size=4000)
    truth = np.where(store % 2, 0.6, -0.8)
    new = 1 * (rng.random(4000) < np.where(store % 2, 0.5, 0.1))
    table = pd.DataFrame({"store": pd.Categorical(store), "new": new})
    table["y"] = new * truth + rng.normal(size=4000)
    effect = effect_on(fit(table, ["store"]), table)
    assert abs(effect.mean() - truth.mean()) < 3 * effect.std()
