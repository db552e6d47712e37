"""Sweeps of priors and losses: against refits, closed forms and brute force."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from simulations import LOSS, codes, fit, monte_carlo_error, normal_draws, one_unit, trial

import bayesdecide as bd
from bayesdecide.models.response.prior.density import log_prior
from bayesdecide.models.variants import Variant, variant_of
from bayesdecide.studies import loss_sensitivity, prior_implications, prior_sensitivity

QUIET = {"progress": False}


@pytest.fixture(scope="module")
def decision(posterior):
    return bd.decide(posterior, LOSS)


@pytest.fixture(scope="module")
def weak():
    """Few rows, so that the prior matters."""
    return bd.decide(fit(trial(80, seed=3), draws=6000, family="normal"), LOSS)


def average_effect(posterior):
    return np.subtract(*posterior.average_outcomes("treated", "control"))


def test_the_default_sweep_covers_the_priors_and_the_likelihood(decision):
    table = prior_sensitivity(decision, **QUIET).to_frame()
    assert {"effect.level", "baseline.curve", "noise", "likelihood"} <= set(table["setting"])
    assert {"sceptical", "enthusiastic"} <= set(table.index)
    assert (table["method"] == "reweighted").mean() > 0.9
    assert (table["excess"] >= 0).all()
    assert (table["beyond_noise"] <= table["changed"]).all()


@pytest.mark.slow
@pytest.mark.parametrize(
    "change",
    [
        {"effect.level": 0.15},
        {"effect.linear": 0.02, "effect.interactions": 1.0},
        {"likelihood": 0.75},
        bd.EffectPrior("treated", -0.4, 0.3),
    ],
    ids=str,
)
def test_reweighting_agrees_with_refitting(weak, change):
    quick, slow = (
        prior_sensitivity(weak, {"other": change}, refit=refit, **QUIET).to_frame().iloc[0]
        for refit in (False, True)
    )
    assert (quick["method"], slow["method"]) == ("reweighted", "refitted")
    assert not quick["pareto_k"] > 0.7
    assert quick["gain"] == pytest.approx(slow["gain"], abs=0.015)
    assert quick["changed"] == pytest.approx(slow["changed"], abs=0.065)
    assert abs(quick["gain"] - weak.gain) > 0.01


@pytest.mark.slow
@pytest.mark.parametrize("family", ["normal", "student_t"])
def test_prior_ratios_turn_one_priors_draws_into_anothers(posterior, family):
    """Any part of the density that was wrong would show in the moments of its variable."""
    one = variant_of(posterior, {"family": family}).models[0]
    few = replace(one, trial=one.trial.sample(30))
    changes = {
        "effect.level": (0.7, lambda s: np.diff(s["mean_coefficient"][:, 1:, 0])[:, 0] ** 2),
        "effect.linear": (0.05, lambda s: np.log(s["mean_pool_scale"][:, 6])),
        "effect.interactions": (1.0, lambda s: (s["mean_term_owner"] > 0).sum(axis=1)),
        "effect.interaction_size": (0.4, lambda s: np.abs(s["mean_term_coefficient"]).sum(axis=1)),
        "noise" if family == "normal" else "dispersion": (0.6, lambda s: s["log_noise"][:, 0] ** 2),
    }
    draws = few.prior_samples(1500, seed=0)
    for name, (value, statistic) in changes.items():
        other = few.changed({name: value})
        weights = np.exp(log_prior(other, draws) - log_prior(few, draws))
        wanted = statistic(other.prior_samples(1500, seed=1))
        error = wanted.std() * np.sqrt(1 / 1500 + (weights**2).sum() / weights.sum() ** 2)
        assert np.average(statistic(draws), weights=weights) == pytest.approx(
            wanted.mean(), abs=4 * error
        ), name


@pytest.mark.long
def test_a_high_pareto_k_triggers_a_refit(weak):
    row = prior_sensitivity(weak, {"likelihood": 0.1}, **QUIET).to_frame().iloc[0]
    assert row["pareto_k"] > 0.7
    assert row["method"] == "refitted"


@pytest.mark.long
def test_a_far_prior_is_refitted_and_one_failure_loses_no_other(weak, monkeypatch):
    fitted = Variant.fitted

    def failing(self, evidence):
        if self.models[0].family.name == "student_t":
            raise MemoryError("no room")
        return fitted(self, evidence)

    monkeypatch.setattr(Variant, "fitted", failing)
    flat = {"effect": {"level": 0.01, "linear": 0.0, "curve": 0.0, "interactions": 0.0}}
    # One wide scale alone leaves the Pareto shape near its limit, on either side by chance.
    wide = {
        "effect.curve": 300,
        "effect.linear": 300,
        "baseline.curve": 300,
        "baseline.linear": 300,
    }
    others = {"broken": {"family": "student_t"}, "flat": flat, "wide": wide}
    study = prior_sensitivity(weak, others, **QUIET)
    table = study.to_frame()
    assert table["method"].tolist() == ["failed", "refitted", "refitted"]
    assert "MemoryError: no room" in str(study) and "failed" in codes(study)
    treated = weak.actions.index[weak.actions == "treated"]
    assert study.switches("flat").index.equals(treated)
    assert table.loc["flat", "excess"] == pytest.approx(0.5 * len(treated) / 80, abs=0.005)
    assert table.loc["flat", "gain"] < 0


def test_switches_between_two_runs_of_one_model_are_called_noise(posterior, data):
    units = trial(4000, seed=9)
    decision = bd.decide(posterior, LOSS, units)
    others = {
        "again": fit(data, seed=2),
        "shifted": fit(data.assign(y=data.y + 0.4 * (data.arm == "treated"))),
    }
    table = prior_sensitivity(decision, others, **QUIET).to_frame()
    assert table.loc["again", "changed"] > 0
    assert table.loc["again", "beyond_noise"] < 0.2 * table.loc["again", "changed"]
    assert table.loc["shifted", "beyond_noise"] == table.loc["shifted", "changed"] > 0.1
    assert "score" in table.loc["shifted", "who"]


def test_the_tipping_point_and_the_excess_of_one_unit():
    def evidence(mean):
        return bd.Draws(
            expected=one_unit(np.outer(normal_draws(mean, 0.1, 2000), [0, 1]), ["a", "b"])
        )

    decision = bd.decide(evidence(1.0), bd.losses.NetBenefit(1))
    row = prior_sensitivity(decision, {"gloomy": evidence(-3.0)}, **QUIET).to_frame().iloc[0]
    assert (row["changed"], row["excess"]) == (1, pytest.approx(3))
    assert row["tipping_point"] == pytest.approx(0.25, abs=0.005)


@pytest.mark.long
def test_a_kernels_priors_are_reweighted_or_refitted_alike():
    kernel = bd.kernels.SquaredExponential(["arm", "score"])
    decision = bd.decide(fit(trial(60), features=["score"], kernel=kernel, draws=1500), LOSS)
    others = {"small": {"variance": 0.1}, "weak": {"likelihood": 0.7}}
    quick, slow = (
        prior_sensitivity(decision, others, refit=r, **QUIET).to_frame() for r in (False, True)
    )
    assert (quick["method"] == "reweighted").all()
    assert quick["gain"].to_numpy() == pytest.approx(slow["gain"].to_numpy(), abs=0.012)
    assert (quick["gain"] < decision.gain - 0.01).all()
    other = prior_sensitivity(decision, [bd.Priors(), bd.kernels.Matern(["arm", "score"])], **QUIET)
    assert (other.to_frame()["method"] == "refitted").all()


@pytest.mark.parametrize(
    ("alternatives", "message"),
    [
        (["efect.level"], "no prior named 'efect.level'.*'effect.level'"),
        ({"x": {"effect": {"size": 1}}}, "no prior named 'effect.size'.*'effect.linear'"),
        ({"x": {"effect.level": -1}}, "at least 0"),
        ({"x": {"likelihood": 0}}, "above zero"),
        ({"x": "gloomy"}, "must be Priors, an EffectPrior"),
        ({"x": bd.EffectPrior("trained", 0, 1)}, "the actions are 'control', 'treated'"),
        ({}, "at least one"),
    ],
)
def test_an_unknown_alternative_is_refused(decision, alternatives, message):
    with pytest.raises(bd.InputError, match=message):
        prior_sensitivity(decision, alternatives)


@pytest.mark.parametrize(
    "study", [prior_sensitivity, prior_implications, bd.studies.sampling_regret]
)
def test_bare_draws_have_no_prior(posterior, data, study):
    decision = bd.decide(bd.Draws(expected=posterior.expected_outcome(data.head())), LOSS)
    with pytest.raises(bd.InputError, match=r"fit or from_pymc.*loss_sensitivity"):
        study(decision)


def test_a_study_needs_a_decision(posterior):
    with pytest.raises(bd.InputError, match="result of decide, not Posterior"):
        prior_sensitivity(posterior)


@pytest.mark.parametrize(
    "study",
    [
        prior_sensitivity,
        prior_implications,
        loss_sensitivity,
        bd.studies.value_of_information,
        bd.studies.sampling_regret,
        lambda decision: bd.studies.sampling_regret(["bayes"], decision=decision),
    ],
)
def test_a_decision_without_draws_is_refused_by_its_evidence(study):
    lower = pd.DataFrame({"control": 0.0, "treated": [0.2, 0.9]})
    decision = bd.decide(bd.Bounds(lower, lower + 1), LOSS, criterion=bd.criteria.Minimax())
    with pytest.raises(bd.InputError, match=r"needs draws.*from Bounds.*decide\(posterior"):
        study(decision)


@pytest.mark.parametrize(("low", "high"), [(-0.5, 0.5), (1.99, 2.01)])
def test_a_stated_belief_gives_the_conjugate_posterior(low, high, tmp_path):
    table = trial(300).assign(
        y=lambda t: t.y - t.score * (t.arm == "treated") + 1.3 * (t.arm == "treated") * (low > 0)
    )
    belief = bd.EffectPrior("treated", low, high)
    flat = average_effect(fit(table, priors=bd.Priors().replace(effect={"level": 30}), draws=1500))
    posterior = fit(table, effect_prior=belief)
    precision = 1 / flat.var() + belief.deviation**-2
    mean = (flat.mean() / flat.var() + belief.mean / belief.deviation**2) / precision
    # The belief's draws, and the share of the reference's error that its weight lets through.
    error = np.hypot(
        monte_carlo_error(average_effect(posterior).reshape(posterior.chains, -1)),
        monte_carlo_error(flat.reshape(posterior.chains, -1)) / (flat.var() * precision),
    )
    assert average_effect(posterior).mean() == pytest.approx(mean, abs=4 * error)
    assert average_effect(posterior).std() == pytest.approx(precision**-0.5, rel=0.12)
    bd.save(posterior, tmp_path / "fit.nc")
    assert bd.load(tmp_path / "fit.nc").effect_priors == (replace(belief, against="control"),)


@pytest.mark.parametrize(("low", "high", "action"), [(-0.5, 1.3, "control"), (0.2, 1.0, "treated")])
def test_the_prior_implies_what_was_stated(decision, low, high, action):
    study = prior_implications(decision, bd.EffectPrior("treated", low, high))
    row = study.to_frame().loc["treated"]
    assert (row.effect_low, row.effect_high) == pytest.approx((low, high), abs=0.02)
    assert (study.actions == action).all()
    assert study.changed == pytest.approx((decision.actions != action).mean())


@pytest.mark.long
def test_a_belief_about_a_chance_is_in_percentage_points(data):
    posterior = fit(data.assign(y=data.y > 2.5), effect_prior=bd.EffectPrior("treated", 0.01, 0.03))
    assert np.quantile(average_effect(posterior), [0.05, 0.95]) == pytest.approx(
        [0.013, 0.033], abs=0.005
    )


def test_the_default_prior_favours_no_action(posterior):
    study = prior_implications(bd.decide(posterior, bd.losses.NetBenefit(1), baseline="treated"))
    assert (study.actions == "treated").all()


def test_break_even_points_match_their_closed_forms(decision):
    study = loss_sensitivity(decision)
    treated = decision.actions == "treated"
    effect = (
        decision.risk.sel(action="control") - decision.risk.sel(action="treated")
    ).to_numpy() + 0.5
    points = study.break_even
    assert points.loc["cost of 'treated'", "break_even"] == pytest.approx(effect[treated].mean())
    assert points.loc["value", "break_even"] == pytest.approx(0.5 / effect[treated].mean())
    tips = points.loc["cost of 'treated'", "tips_above"]
    assert ((effect > 0.5) & (effect < tips)).mean() == pytest.approx(0.05, abs=0.004)
    dearer = bd.decide(decision.evidence, bd.losses.NetBenefit(1, cost={"treated": 1.0}))
    row = study.to_frame().loc["cost of 'treated' = 1"]
    assert row["changed"] == pytest.approx((dearer.actions != decision.actions).mean())
    assert row["excess"] == pytest.approx(np.maximum(1 - effect[treated], 0).sum() / len(effect))


def test_risk_aversion_breaks_even_at_twice_the_mean_over_the_variance():
    outcomes = one_unit(np.outer(normal_draws(0.3, 1, 20_000), [0, 1]), ["none", "treat"])
    decision = bd.decide(bd.Draws(outcomes), bd.losses.NetBenefit(1))
    study = loss_sensitivity(decision, risk_aversion=[0.2, 1.0, 1e4])
    assert study.break_even.loc["risk_aversion", "break_even"] == pytest.approx(0.6, abs=0.002)
    assert study.changed.tolist()[:2] == [0, 1]
    assert study.excess.iloc[1] == pytest.approx(0.221403, abs=0.002)
    assert codes(study) == ["failed"]


def test_a_cost_by_unit_is_varied_by_a_factor(posterior, data):
    units = data.assign(price=np.linspace(0, 1, len(data)))
    study = loss_sensitivity(
        bd.decide(posterior, bd.losses.NetBenefit(1, cost={"treated": "price"}), units), cost=[2]
    )
    doubled = bd.decide(
        posterior, bd.losses.NetBenefit(1, cost={"treated": 2 * units.price}), units
    )
    switches = study.switches("cost of 'treated' × 2")
    assert len(switches) > 10
    pd.testing.assert_series_equal(
        switches["alternative"], doubled.actions[switches.index], check_names=False
    )


def test_a_loss_without_that_number_names_those_that_it_has(decision, posterior):
    with pytest.raises(bd.InputError, match=r"Choose from 'value'|Choose from .*'value'"):
        loss_sensitivity(decision, price=[1])
    plain = bd.decide(posterior.thinned(20), lambda outcome, action, units: -outcome)
    with pytest.raises(bd.InputError, match="other losses by name"):
        loss_sensitivity(plain)
    assert (
        loss_sensitivity(plain, {"dear": bd.losses.NetBenefit(1, cost={"treated": 99})}).changed[
            "dear"
        ]
        > 0.5
    )


@pytest.mark.long
def test_studies_of_a_dose_and_of_two_outcomes(data):
    dose = data.assign(arm=np.random.default_rng(0).uniform(0, 4, len(data)))
    dose["y"] = dose.y * 0.2 + dose.arm * (4 - dose.arm)
    decision = bd.decide(
        fit(dose, family="normal"), bd.losses.NetBenefit(1, cost=lambda dose: dose), data.head(40)
    )
    assert loss_sensitivity(decision, cost=[3]).changed.iloc[0] == 1
    assert prior_sensitivity(decision, ["sceptical", "effect.level"], **QUIET).changed.max() < 0.2
    both = fit(data.assign(z=data.y + data.age), outcome=["y", "z"], family="normal")
    decision = bd.decide(both, bd.losses.NetBenefit({"y": 1, "z": 0.1}, cost={"treated": 0.5}))
    assert prior_sensitivity(decision, ["effect.level"], **QUIET).changed.max() < 0.05
    assert "value of 'z'" in loss_sensitivity(decision).break_even.index
