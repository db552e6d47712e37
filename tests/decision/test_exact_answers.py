"""Textbook decisions with known answers. Draws are evenly spaced quantiles, so errors are small."""

import numpy as np
import pytest
from scipy import stats
from simulations import one_unit

import bayesdecide as bd

NORMAL = stats.norm.ppf((np.arange(20_000) + 0.5) / 20_000)


def test_brainard_holds_back_when_the_multiplier_is_uncertain():
    actions = np.linspace(0, 1.5, 151).round(2)
    outcomes = one_unit(np.outer(1 + 0.5 * NORMAL, actions), actions)
    decision = bd.decide(bd.Draws(outcomes), bd.losses.Quadratic(target=1))
    assert decision.actions.item() == 0.8
    assert decision.regret.loc["bayes", "risk"] == pytest.approx(0.2, abs=1e-4)
    assert decision.regret.loc["plug_in_mean", "excess"] == pytest.approx(0.05, abs=1e-4)


def test_newsvendor_stocks_the_predictive_quantile():
    actions = np.linspace(100, 125, 501).round(2)
    demand = bd.Draws(one_unit(100 + np.hypot(15, 20) * NORMAL, actions))
    known_mean = bd.Draws(one_unit(100 + 20 * NORMAL, actions))
    loss = bd.losses.AsymmetricLinear(shortage=4, surplus=1)
    decision = bd.decide(demand, loss, plug_in=known_mean)
    assert decision.actions.item() == pytest.approx(121.040531, abs=0.03)
    assert decision.regret.loc["bayes", "risk"] == pytest.approx(34.995240, abs=2e-3)
    assert decision.regret.loc["plug_in", "excess"] == pytest.approx(0.518754, abs=6e-3)
    assert decision.regret.loc["plug_in_mean", "excess"] == pytest.approx(14.872545, abs=2e-3)


@pytest.mark.parametrize(
    "loss", [bd.losses.Linex(), lambda y, a, units: np.exp(a - y) - (a - y) - 1]
)
def test_linex_aims_below_the_mean(loss):
    decision = bd.decide(bd.Draws(one_unit(NORMAL, np.linspace(-1, 1, 201).round(2))), loss)
    assert decision.actions.item() == -0.5
    assert decision.regret.loc["bayes", "risk"] == pytest.approx(0.5, abs=1e-3)
    assert decision.regret.loc["plug_in_mean", "excess"] == pytest.approx(0.148721, abs=1e-3)


def test_risk_aversion_declines_a_positive_mean():
    outcomes = one_unit(np.outer(0.3 + NORMAL, [0, 1]), ["none", "treat"])
    decision = bd.decide(bd.Draws(outcomes), bd.losses.ExponentialUtility(value=1, risk_aversion=1))
    assert decision.actions.item() == "none"
    assert decision.regret.loc[["treat", "plug_in_mean"], "excess"].tolist() == pytest.approx(
        [0.221403] * 2, abs=1e-3
    )


def test_log_link_treats_where_the_plugged_in_parameter_does_not():
    def means(theta):
        return bd.Draws(expected=one_unit(np.exp(np.outer(theta, [0, 1])), ["none", "treat"]))

    decision = bd.decide(means(-0.1 + 0.5 * NORMAL), bd.losses.NetBenefit(1), plug_in=means([-0.1]))
    assert decision.actions.item() == "treat"
    assert decision.regret.loc["plug_in", "excess"] == pytest.approx(0.025315, abs=1e-4)
    assert decision.regret.loc["plug_in_mean", "excess"] == 0


def test_the_bayes_rules_regret_is_the_value_of_perfect_information():
    draws = bd.Draws(expected=one_unit(np.outer(0.2 + NORMAL, [0, 1]), ["none", "treat"]))
    decision = bd.decide(draws, bd.losses.NetBenefit(1))
    assert decision.regret.loc["bayes", "regret"] == pytest.approx(0.306895, abs=1e-4)
    assert decision.to_frame()["chance_best"].item() == pytest.approx(stats.norm.cdf(0.2), abs=1e-4)
    assert decision.interval == pytest.approx((0.2 - 1.96, 0.2 + 1.96), abs=1e-3)
