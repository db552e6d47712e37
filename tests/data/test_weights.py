"""A whole-number weight gives the result of repeating the row."""

import numpy as np
import pandas as pd
import pytest
from simulations import FEATURES, LOSS, fit, trial

import bayesdecide as bd
from bayesdecide.data.trial import trusted_tables

ROLES = {
    "outcome": "y",
    "action": "arm",
    "features": FEATURES,
    "propensity": 0.5,
    "estimator": "ipw",
}


@pytest.fixture(scope="module")
def weighted():
    table = trial(150, seed=8)
    return table.assign(
        w=np.where(table["score"].abs() < 0.4, 6, 1) + 3 * (table["site"] == "east")
    )


@pytest.fixture(scope="module")
def repeated(weighted):
    return weighted.loc[weighted.index.repeat(weighted["w"])].reset_index(drop=True)


@pytest.fixture(scope="module")
def decisions(posterior, weighted, repeated):
    few = posterior.thinned(200)
    return bd.decide(few, LOSS, weighted, weights="w"), bd.decide(few, LOSS, repeated)


def test_the_regret_table(decisions):
    pd.testing.assert_frame_equal(*(decision.regret for decision in decisions), atol=1e-6)


def test_the_stability(decisions):
    one, other = (decision.stability for decision in decisions)
    assert (one.share, one.regret) == pytest.approx((other.share, other.regret))


def test_the_gain_curve(decisions):
    one, other = (bd.gain_curve(decision).at([0.02, 0.1, 0.2]) for decision in decisions)
    np.testing.assert_allclose(one, other, rtol=1e-6)


def test_the_value_of_information(decisions):
    one, other = (
        bd.studies.value_of_information(decision, sizes=[])
        .to_frame()
        .iloc[:, :4]
        .select_dtypes(float)
        for decision in decisions
    )
    pd.testing.assert_frame_equal(one, other, rtol=1e-3)


def test_one_level_for_everyone(weighted, repeated):
    dosed = weighted.assign(arm=np.linspace(0, 1, len(weighted)))
    posterior = fit(dosed, family="normal", draws=20, patience=0)
    one = bd.choose_level(posterior, lambda curve: curve.mean, weighted, weights="w")
    other = bd.choose_level(posterior, lambda curve: curve.mean, repeated)
    pd.testing.assert_frame_equal(one.to_frame(), other.to_frame())


@pytest.mark.long
def test_the_targeting_curve_and_the_rule_from_logs(weighted, repeated):
    with trusted_tables():  # the rows are repeated on purpose
        both = bd.Logs(weighted, **ROLES, weights="w"), bd.Logs(repeated, **ROLES)
    one, other = (bd.targeting_curve("age", logs, LOSS).to_frame()["gain"] for logs in both)
    pd.testing.assert_series_equal(one, other, atol=1e-6)
    one, other = (bd.decide(logs, LOSS, rule=bd.rules.Tree(2), extrapolate=True) for logs in both)
    assert (one.gain, one.policy.risk) == pytest.approx((other.gain, other.policy.risk), abs=1e-6)


def test_the_error_is_the_jackknifes_over_clusters(weighted):
    table = weighted.assign(shop=np.arange(len(weighted)) ** 2 // 3000)
    sample, y, w = (
        bd.Logs(table, **ROLES, weights="w", cluster="shop").sample,
        table["y"],
        table["w"],
    )
    shops = table["shop"].unique()
    left_out = np.array([np.average(y, weights=w * (table["shop"] != shop)) for shop in shops])
    variance = (len(shops) - 1) * np.mean((left_out - np.average(y, weights=w)) ** 2)
    assert sample.estimate(y.to_numpy()).error == pytest.approx(variance**0.5, rel=1e-5)
