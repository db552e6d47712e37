import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
import xarray as xr
from simulations import LOSS, codes, effects, fit, one_unit, trial, true_effect
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression

import bayesdecide as bd
from bayesdecide.evidence import base as evidence


@pytest.fixture(scope="module")
def decision(posterior):
    return bd.decide(posterior, LOSS)


def random_draws(shape=(2, 150, 37, 3), seed=0):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=shape) + 0.5 * rng.normal(size=shape[2:])
    coords = {"unit": [f"u{i}" for i in range(shape[2])], "action": ["b", "a", "c"]}
    return xr.DataArray(values, coords, ("chain", "draw", "unit", "action"))


def test_the_bayes_rule_is_close_to_the_oracle(decision, data):
    net = true_effect(data) - 0.5
    assert np.mean(np.maximum(net, 0) - net * (decision.actions == "treated")) < 0.02


def test_streamed_results_equal_the_whole_array(monkeypatch):
    monkeypatch.setattr(evidence, "_TILE_CELLS", 5000)
    means = random_draws()
    decision = bd.decide(bd.Draws(expected=means), bd.losses.NetBenefit(2, cost={"b": 0.4}))
    losses = ([0.4, 0, 0] - 2 * means.values).reshape(300, 37, 3)
    chosen, unit = losses.mean(axis=0).argmin(axis=1), np.arange(37)
    own = losses[:, unit, chosen]
    gains, frame = losses[..., 1] - own, decision.to_frame()
    assert decision.baseline == "a"
    assert frame["action"].tolist() == list(np.array(["b", "a", "c"])[chosen])
    assert decision.risk.values == pytest.approx(losses.mean(axis=0))
    assert frame["gain"].values == pytest.approx(gains.mean(axis=0))
    assert (
        pytest.approx(np.quantile(gains, [0.025, 0.975], axis=0))
        == frame[["gain_low", "gain_high"]].values.T
    )
    assert decision.chance_best.values == pytest.approx(
        np.eye(3)[losses.argmin(axis=2)].mean(axis=0)
    )
    assert decision.interval == pytest.approx(np.quantile(gains.mean(axis=1), [0.025, 0.975]))
    shares = np.bincount(chosen) / 37
    rules = {"bayes": own, "random": losses @ shares, "c": losses[..., 2]}
    for rule, lost in rules.items():
        row, excess = decision.regret.loc[rule], (lost - own).mean(axis=1)
        assert row["risk"] == pytest.approx(lost.mean())
        assert row["regret"] == pytest.approx((lost - losses.min(axis=2)).mean())
        assert [row["excess_low"], row["excess_high"]] == pytest.approx(
            np.quantile(excess, [0.025, 0.975])
        )
        assert row["chance_better"] == pytest.approx((excess < 0).mean())
    assert decision.regret.loc["c", "share_differs"] == pytest.approx(1 - shares[2])


def test_the_regret_table_has_every_rule_and_says_what_it_is(decision):
    table = decision.regret
    rules = [
        "bayes",
        "plug_in",
        "plug_in_mean",
        "significance_test",
        "random",
        "control",
        "treated",
    ]
    assert table.index.tolist() == rules
    assert table.loc["plug_in_mean", "excess"] == 0
    assert (table["excess"] >= 0).all()
    assert "not evidence" in str(decision)
    assert "exactly zero" in decision.regret_note


@pytest.mark.parametrize("binary", [False, True])
def test_the_plug_in_rules_match_statsmodels(data, binary):
    table = data.assign(y=1 * (data["y"] > 3)) if binary else data
    cost = 0.1 if binary else 0.5
    decision = bd.decide(fit(table), bd.losses.NetBenefit(1, cost={"treated": cost}))
    model = smf.logit if binary else smf.ols
    fits = [model("y ~ age + score + site", rows).fit(disp=0) for _, rows in table.groupby("arm")]
    control, treated = (fitted.get_prediction(table) for fitted in fits)
    net = treated.predicted - control.predicted - cost
    rules = {
        "plug_in": net > 0,
        "significance_test": net > 1.645 * np.hypot(treated.se, control.se),
    }
    for rule, treat in rules.items():
        risk = decision.risk.values[np.arange(len(table)), 1 * treat].mean()
        differs = np.mean(treat != (decision.actions == "treated"))
        slack = 0.01 if binary and rule != "plug_in" else 1e-9
        assert decision.regret.loc[rule, "risk"] == pytest.approx(risk, abs=slack / 10)
        assert decision.regret.loc[rule, "share_differs"] == pytest.approx(differs, abs=slack)


def test_an_ill_posed_plug_in_is_regularised_and_says_so():
    table = trial(120)
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(120, 70))).add_prefix("z")
    wide = fit(table.join(noise), features=["score", *noise], priors=bd.Priors().additive())
    decision, straw = bd.decide(wide, LOSS), bd.decide(wide, LOSS, plug_in=LinearRegression())
    assert "cross-validation" in decision.regret_note
    assert decision.regret.loc["plug_in", "excess"] < straw.regret.loc["plug_in", "excess"]


def test_a_users_estimator_replaces_the_plug_in(posterior, decision, data):
    same = bd.decide(posterior, LOSS, plug_in=LinearRegression())
    assert same.regret.loc["plug_in"].equals(decision.regret.loc["plug_in"])
    flat = bd.decide(posterior, LOSS, plug_in=DummyRegressor()).regret
    everyone = "treated" if data.groupby("arm")["y"].mean().diff().iloc[1] > 0.5 else "control"
    assert flat.loc["plug_in", "excess"] == pytest.approx(flat.loc[everyone, "excess"])


def test_any_loss_on_a_binary_outcome_makes_the_mean_plug_in_exact(data):
    decision = bd.decide(fit(data.assign(y=data["y"] > 3)), bd.losses.Linex(3, target=0.8))
    assert decision.regret.loc["plug_in_mean", "excess"] == 0
    assert decision.actions.nunique() == 2


def test_the_risk_is_the_mean_loss_of_predictive_draws(posterior, data):
    loss, units = bd.losses.Quadratic(3), data.head(50)
    exact, drawn = (
        bd.decide(e, loss, units) for e in (posterior, bd.Draws(posterior.predictive(units)))
    )
    assert (drawn.risk / exact.risk).mean() == pytest.approx(1, abs=0.02)
    assert drawn.chance_best is None
    assert drawn.interval is None
    assert "regret" not in drawn.regret
    assert "plug_in" not in drawn.regret.index
    assert "chance_best" not in drawn.to_frame()


@pytest.mark.parametrize("loss", [LOSS, lambda y, a, u: np.abs(y - 3)], ids=["exact", "quadrature"])
def test_a_unit_gets_the_same_result_in_any_batch(posterior, data, loss):
    together = bd.decide(posterior, loss, data.head(300))
    outlier = pd.concat([data.iloc[[7]], data.iloc[[0]].assign(score=1e9)])
    for units in (data.iloc[[7]], outlier):
        alone = bd.decide(posterior, loss, units)
        assert alone.actions[7] == together.actions[7]
        assert alone.risk.sel(unit=7).values == pytest.approx(
            together.risk.sel(unit=7).values, rel=1e-12
        )
    assert posterior.predictive(outlier).sel(unit=7).values == pytest.approx(
        posterior.predictive(data.head(300)).sel(unit=7).values
    )


def test_columns_match_by_name_and_results_keep_the_index(posterior, decision, data):
    units = data.iloc[::-1, ::-1].assign(extra="x")
    units.index = pd.MultiIndex.from_arrays([units.index % 7, units["site"]])
    found = bd.decide(posterior, LOSS, units)
    assert found.to_frame().index.equals(units.index)
    assert found.actions.tolist() == decision.actions.tolist()[::-1]
    assert found.actions.equals(decision.policy.predict(units))
    assert found.risk.shape == (600, 2)
    with pytest.raises(bd.InputError, match="'age' is not in the table"):
        bd.decide(posterior, LOSS, data.drop(columns="age"))


def test_the_baseline_is_the_cheapest_action_and_takes_ties():
    draws = bd.Draws(expected=one_unit(np.arange(50.0), ["z", "m", "a"]))
    assert bd.decide(draws, bd.losses.NetBenefit(1)).actions.item() == "a"
    assert bd.decide(draws, bd.losses.NetBenefit(1, cost={"a": 1})).baseline == "m"
    tied = bd.decide(draws, bd.losses.NetBenefit(1), baseline="z")
    assert tied.to_frame().iloc[0][["action", "chance_best", "close_call"]].tolist() == [
        "z",
        1,
        True,
    ]
    assert "'z' (baseline)" in str(tied)
    with pytest.raises(bd.InputError, match="'z', 'm', 'a'"):
        bd.decide(draws, bd.losses.NetBenefit(1), baseline="y")


def test_close_calls_cover_the_units_that_another_seed_would_flip(decision, data):
    frame = decision.to_frame()
    units = data.assign(score=np.linspace(-0.2, 0.2, len(data)))
    one, other = (bd.decide(fit(data, seed=seed), LOSS, units).to_frame() for seed in (1, 2))
    flipped = one["action"] != other["action"]
    assert 0 < one["close_call"].mean() < 0.15
    assert (flipped & ~one["close_call"] & ~other["close_call"]).sum() <= 1
    assert frame["close_call"].mean() < 0.03


@pytest.mark.long
def test_pure_noise_brings_no_claim_of_a_gain(data):
    claims = 0
    for seed in range(10):
        noise = data.assign(y=np.random.default_rng(seed).normal(size=len(data)))
        claims += "expects a gain" in bd.decide(fit(noise), bd.losses.NetBenefit(1)).headline
    assert claims <= 1


def test_unconverged_chains_say_which_decisions_they_affect(data):
    with pytest.warns(bd.ConvergenceWarning):
        short = fit(data, draws=20, patience=0)
    units = data.assign(score=np.linspace(-0.3, 0.3, len(data)))
    decision = bd.decide(short, LOSS, units)
    by_chain = effects(short, units).mean(axis=1) > 0.5
    differ = by_chain[0] != by_chain[1]
    assert {"not_converged", "chains_differ"} <= set(codes(decision))
    assert f"for {differ.sum()} units" in str(decision)
    assert decision.to_frame()["close_call"][differ].all()


def test_draws_take_any_order_of_dimensions_and_pick_units_by_label():
    means = random_draws()
    whole = bd.decide(bd.Draws(expected=means), bd.losses.NetBenefit(1))
    units = pd.DataFrame(index=["u5", "u2"], data={"unused": 1})
    some = bd.decide(bd.Draws(expected=means.transpose()), bd.losses.NetBenefit(1), units)
    assert some.risk.values == pytest.approx(whole.risk.sel(unit=["u5", "u2"]).values)
    assert some.policy.status == "optimal"


def test_an_action_named_like_a_rule_keeps_its_own_row():
    draws = bd.Draws(expected=one_unit(np.outer(np.arange(9.0), [0, 1]), ["fixed", "random"]))
    assert bd.decide(draws, bd.losses.NetBenefit(1)).regret.index.is_unique


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda a: bd.Draws(expected=a), "only a linear loss"),
        (lambda a: bd.Draws(a.values), "must be an xarray.DataArray"),
        (lambda a: bd.Draws(a.rename(action="arm")), "dimensions"),
        (lambda a: bd.Draws(a.where(a.unit != "u3")), "'u3'"),
        (lambda a: bd.Draws(a.assign_coords(action=["a", "a", "b"])), "repeats"),
        (lambda a: bd.Draws(), "Give Draws"),
        (lambda a: a, "Wrap draws"),
    ],
)
def test_unusable_draws_are_refused(make, message):
    with pytest.raises(bd.InputError, match=message):
        bd.decide(make(random_draws()), bd.losses.Quadratic(0))
