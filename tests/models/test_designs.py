"""Clusters, sampling weights, confounding and several outcomes."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from simulations import LOSS, codes, effects, fit, monte_carlo_error, trial

import bayesdecide as bd


def multi_site(sites=60, size=30, seed=0):
    table = trial(sites * size, seed)
    rng = np.random.default_rng(seed + 100)
    table["school"] = np.arange(len(table)) // size
    school_baseline, school_effect = rng.normal(0, [1, 0.6], (sites, 2))[table["school"]].T
    table["y"] += school_baseline + (table["arm"] == "treated") * school_effect
    return table, 0.5 + table["score"].to_numpy() + school_effect


@pytest.fixture(scope="module")
def schools():
    table, truth = multi_site()
    return table, truth, fit(table, cluster="school")


def test_sites_effects_are_partly_pooled_and_calibrated(schools):
    table, truth, posterior = schools
    draws = effects(posterior)
    low, high = np.quantile(draws, [0.05, 0.95], axis=(0, 1))
    assert 0.8 < np.mean((low < truth) & (truth < high)) < 0.98
    error = draws.mean(axis=(0, 1)) - truth
    error_without_schools = effects(fit(table)).mean(axis=(0, 1)) - truth
    assert error.std() < 0.7 * error_without_schools.std()


def test_each_new_cluster_gets_its_own_pooled_draws(schools, tmp_path):
    table, _, posterior = schools
    units = table.iloc[[0] * 4].assign(school=[0, 900, 900, 901], score=0.0)
    known, new, same, other = effects(posterior, units).reshape(-1, 4).T
    assert new.mean() == pytest.approx(0.5, abs=0.4 * new.std())
    assert new.std() == pytest.approx(0.6, rel=0.25)
    assert known.std() < 0.7 * new.std()
    assert same == pytest.approx(new)
    assert abs(np.corrcoef(new, other)[0, 1]) < 0.15
    assert bd.decide(posterior, LOSS, units.drop(columns="school")).to_frame()["supported"].all()
    bd.save(posterior, tmp_path / "fit.nc")
    assert effects(bd.load(tmp_path / "fit.nc"), units) == pytest.approx(effects(posterior, units))


@pytest.mark.parametrize("clusters", [30, 600])
@pytest.mark.long
def test_a_cluster_randomised_trial_has_the_clusters_precision(clusters):
    table = trial(3000)
    rng = np.random.default_rng(7)
    village = np.arange(3000) % clusters
    table = table.assign(village=village, arm=village % 2, age=rng.normal(size=clusters)[village])
    table["y"] = rng.normal(size=clusters)[village] + rng.normal(size=3000)
    posterior = fit(table, cluster="village")
    means = table.groupby(["arm", "village"])["y"].mean()
    assert effects(posterior).mean(axis=2).std() == pytest.approx(
        np.hypot(*means.groupby("arm").sem()), rel=0.25
    )
    assert codes(bd.decide(posterior, bd.losses.NetBenefit(1))) == ["guessed_baseline"]


def test_clusters_that_confound_are_not_mistaken_for_an_effect():
    rng = np.random.default_rng(0)
    family = np.arange(3000) // 5
    wealth = rng.normal(size=600)[family]
    table = pd.DataFrame(
        {"family": family, "arm": 1 * (rng.random(3000) < special.expit(2 * wealth))}
    )
    table["y"] = wealth + rng.normal(size=3000)
    assert abs(effects(fit(table, features=[], cluster="family"), table.head(500)).mean()) < 0.12


def test_many_weak_confounders_are_not_mistaken_for_an_effect():
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.normal(size=(800, 30))).add_prefix("x")
    table = x.assign(arm=rng.random(800) < special.expit(0.3 * x.sum(axis=1)))
    table["y"] = 0.07 * x.sum(axis=1) + rng.normal(size=800)
    average = effects(fit(table, features=list(x))).mean(axis=2)
    assert table.groupby("arm")["y"].mean().diff().iloc[1] > 0.35
    assert abs(average.mean()) < 2 * average.std()


@pytest.fixture(scope="module")
def survey():
    """The young are oversampled, age is not a feature, and only the young benefit."""
    table = trial(2000)
    young = table["age"] < 45
    noise = np.random.default_rng(9).normal(size=2000)
    return table.assign(
        y=noise + 2.0 * young * (table["arm"] == "treated"), w=np.where(young, 1, 4)
    )


def test_weights_give_the_populations_effect_and_its_effective_precision(survey):
    draws = effects(fit(survey, features=[], weights="w"), survey.head(1))
    arms = [rows for _, rows in survey.groupby("arm")]
    means = [np.average(rows["y"], weights=rows["w"]) for rows in arms]
    errors = [
        np.linalg.norm(rows["w"] * (rows["y"] - mean)) / rows["w"].sum()
        for rows, mean in zip(arms, means, strict=True)
    ]
    shrinkage = 0.05 * draws.std()  # what the weak prior may take
    assert draws.mean() == pytest.approx(
        means[1] - means[0], abs=shrinkage + 4 * monte_carlo_error(draws)
    )
    assert draws.std() == pytest.approx(np.hypot(*errors), rel=0.15)


def test_only_the_weights_ratios_matter_and_they_align_by_label(survey):
    plain = bd.decide(fit(survey, weights="w"), LOSS)
    scaled = bd.decide(fit(survey, weights=1000 * survey["w"][::-1]), LOSS)
    assert scaled.actions.equals(plain.actions)
    assert scaled.interval == pytest.approx(plain.interval)
    assert plain.gain == pytest.approx(np.average(plain.to_frame()["gain"], weights=survey["w"]))
    with pytest.raises(bd.InputError, match="row 0: -1"):
        fit(survey.assign(w=survey["w"].mask(survey.index == 0, -1)), weights="w")


@pytest.fixture(scope="module")
def several():
    table = trial(1500)
    rng = np.random.default_rng(2)
    treated = table["arm"] == "treated"
    shared = rng.normal(size=1500)
    table["y"] = treated * (1 + table["score"]) + shared
    table["spend"] = 0.4 * treated + 0.8 * shared + 0.6 * rng.normal(size=1500)
    table["rash"] = rng.random(1500) < 0.1 + 0.4 * treated * (table["site"] == "east")
    return table, fit(table, outcome=["y", "spend", "rash"])


def test_several_outcomes_feed_one_loss(several, tmp_path):
    table, joint = several
    loss = bd.losses.NetBenefit(value={"y": 1, "spend": -1, "rash": -3}, cost={"treated": 0.1})
    decision = bd.decide(joint, loss)
    net = 0.5 + table["score"] - 1.2 * (table["site"] == "east")
    assert np.mean(np.maximum(net, 0) - net * (decision.actions == "treated")) < 0.02
    assert joint["rash"].family == "bernoulli"
    assert decision.regret.loc["plug_in", "share_differs"] < 0.15

    def function(outcome, action, units):
        return 0.1 * (action == "treated") - outcome["y"] + outcome["spend"] + 3 * outcome["rash"]

    # A function of several outcomes is averaged over evenly spread noise, which must beat random noise.
    simulation_error = (table["y"] - table["spend"] - 3 * table["rash"]).std() / np.sqrt(
        joint.chains * joint.draws
    )
    assert bd.decide(joint, function, table.head(30)).risk.values == pytest.approx(
        decision.risk.values[:30], abs=0.1 * simulation_error
    )
    bd.save(joint, tmp_path / "fit.nc")
    assert bd.decide(bd.load(tmp_path / "fit.nc"), loss).regret.equals(decision.regret)
    with pytest.raises(bd.InputError, match="'y': …, 'spend': …"):
        bd.decide(joint, LOSS)


def test_correlated_noise_reaches_the_risk_and_the_interval(several):
    table, joint = several
    assert joint.correlation.loc["y", "spend"] == pytest.approx(0.8, abs=0.04)
    units = table.head(1).assign(score=0.0)

    def spends_more(outcome, action, units):
        return outcome["y"] < outcome["spend"]

    below = bd.decide(joint, spends_more, units).risk.sel(action="treated").item()
    y, spend = (
        joint[name].expected_outcome(units).sel(action="treated").mean() for name in ("y", "spend")
    )
    assert below == pytest.approx(stats.norm.cdf((spend - y) / np.sqrt(0.4)), abs=0.02)
    everyone = bd.decide(
        joint,
        bd.losses.NetBenefit({"y": 1, "spend": -1, "rash": 0}, cost={"control": 50}),
        baseline="control",
    )
    assert np.ptp(everyone.interval) / 3.92 == pytest.approx(np.sqrt(0.4 * 4 / 1500), rel=0.3)
