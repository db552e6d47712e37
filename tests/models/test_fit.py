import os
import subprocess
import sys

import arviz
import arviz_stats
import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from simulations import FEATURES, LOSS, effects, fit, monte_carlo_error, trial, true_effect

import bayesdecide as bd
from bayesdecide.models.convergence import mixing
from bayesdecide.runtime import parallel


def test_the_default_fit_converges_and_recovers_the_effects(posterior, data):
    draws = effects(posterior)
    assert posterior.expected_outcome().dims == ("chain", "draw", "unit", "action")
    assert np.median(arviz_stats.ess(draws, chain_axis=0, draw_axis=1)) >= 400
    assert np.quantile(arviz_stats.rhat(draws, chain_axis=0, draw_axis=1), 0.95) < 1.05
    low, high = np.quantile(draws, [0.025, 0.975], axis=(0, 1))
    assert ((low < true_effect(data)) & (true_effect(data) < high)).mean() > 0.9


def test_a_seed_gives_the_same_draws_on_any_number_of_cores(posterior, data, monkeypatch):
    monkeypatch.setattr(parallel, "_MAX_THREADS", 1)
    assert np.array_equal(effects(fit(data)), effects(posterior))
    assert not np.array_equal(effects(fit(data, seed=2)), effects(posterior))


def test_the_family_is_recognised_and_printed(data, capsys):
    assert fit(data, progress=True).family == "normal"
    assert "Family: normal (recognised from the data)" in capsys.readouterr().out
    for values in ([0, 1], [False, True], [1, 2], ["no", "yes"]):
        binary = fit(data.assign(y=np.array(values)[1 * (data["y"] > 3)]))
        assert binary.family == "bernoulli"
        assert "binary" in repr(binary)


def test_each_of_three_actions_gets_its_own_effect_and_noise():
    table = trial(3000)
    rng = np.random.default_rng(5)
    arm = rng.integers(3, size=3000)
    means = np.column_stack([0 * table["score"], table["score"], 1.0 * (table["age"] > 45) - 0.5])
    outcomes = means + rng.normal(0, [0.5, 1, 2], (3000, 3))
    table = table.assign(arm=arm, y=outcomes[np.arange(3000), arm])
    posterior = fit(table)
    units = table.head(500)
    residuals = posterior.predictive(units) - posterior.expected_outcome(units)
    noise = residuals.std(["chain", "draw", "unit"])
    assert noise.values == pytest.approx([0.5, 1, 2], rel=0.08)
    chosen = bd.decide(posterior, bd.losses.NetBenefit(1)).actions
    assert np.mean(means.max(axis=1) - means[np.arange(3000), chosen]) < 0.03


@pytest.mark.parametrize(
    "effect",
    [
        lambda t: 2.0 * ((t["age"] > 40) & (t["score"] < 0.5)),
        lambda t: (t["age"] - 44) / 15 * t["score"],
        lambda t: 1.5 * np.sin(2 * t["score"]),
        lambda t: 2 * (t["site"] == "west") * t["score"],
    ],
    ids=["box", "product", "wave", "by level"],
)
def test_effects_of_many_shapes_are_learned(effect):
    table = trial(2000)
    truth = effect(table).to_numpy()
    table["y"] += (table["arm"] == "treated") * (truth - true_effect(table))
    assert np.std(effects(fit(table)).mean(axis=(0, 1)) - truth) < 0.25 * truth.std()


def test_an_outcome_without_noise_is_reproduced(data):
    exact = data.assign(y=data["age"] + (data["arm"] == "treated") * 3 * data["score"])
    assert effects(fit(exact)).mean(axis=(0, 1)) == pytest.approx(3 * data["score"], abs=0.01)


def test_no_features_gives_the_difference_in_means(data):
    draws = effects(fit(data, features=[]), data.head(1))
    groups = data.groupby("arm")["y"]
    shrinkage = 0.05 * draws.std()  # what the weak prior may take
    assert draws.mean() == pytest.approx(
        groups.mean().diff().iloc[1], abs=shrinkage + 4 * monte_carlo_error(draws)
    )
    assert draws.std() == pytest.approx(np.hypot(*groups.sem()), rel=0.1)


def test_priors_are_plain_data_that_change_the_fit(posterior, data):
    flat = posterior.priors.additive().replace(effect={"linear": 0, "curve": 0})
    assert flat.baseline.linear == bd.Priors().baseline.linear
    assert np.ptp(effects(fit(data, priors=flat)), axis=2).max() < 1e-9
    nothing = fit(data, priors=flat.replace(effect={"level": 0}))
    assert (bd.decide(nothing, LOSS).actions == "control").all()
    for change, message in (({"effect": {"slope": 1}}, "Choose from"), ({"noise": -1}, "at least")):
        with pytest.raises(bd.InputError, match=message):
            flat.replace(**change)


def test_sampling_goes_on_until_it_has_converged(data):
    rare = data.assign(y=data["y"] > 5)
    with pytest.warns(bd.ConvergenceWarning, match="not converged"):
        short = fit(rare, patience=0)
    longer = fit(rare, patience=7)
    assert "not converged" in repr(short)
    assert longer.convergence.converged
    assert longer.convergence.sweeps > short.convergence.sweeps


def test_arviz_reads_the_datatree(posterior):
    tree = posterior.to_datatree()
    summary = arviz_stats.summary(tree)
    assert len(arviz.summary(tree)) == len(summary)
    assert "mean_coefficient[effect of treated: score slope]" in summary.index
    assert summary["r_hat"].astype(float).notna().all()
    assert arviz_stats.ess(tree, var_names="average_outcome")["average_outcome"].min() > 300
    average = posterior.expected_outcome().mean("unit").values
    assert tree["posterior"]["average_outcome"].values == pytest.approx(average)


def test_a_job_past_the_memory_limit_is_refused_with_an_estimate():
    table = trial(20_000)
    rng = np.random.default_rng(0)
    towns = {f"town{i}": rng.integers(1900, size=20_000).astype(str) + "t" for i in range(8)}
    with pytest.raises(bd.InputError, match=r"about \d+ GB"):
        fit(table.assign(**towns), features=[*FEATURES, *towns])


@pytest.mark.long
def test_a_script_needs_no_main_guard_and_the_default_route_no_pymc(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import sys, bayesdecide as bd\n"
        "assert 'pandas' not in sys.modules\n"
        "from simulations import *\n"
        "print(len(bd.decide(fit(trial()), LOSS).actions), 'pymc' in sys.modules)\n"
    )
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    printed = subprocess.check_output([sys.executable, script], env=environment, text=True)
    assert printed == "600 False\n"


@pytest.mark.parametrize("memory", [0.0, 0.6, 0.95])
def test_mixing_is_measured_as_arviz_does(memory):
    noise = np.random.default_rng(0).standard_t(4, size=(6, 2, 500))
    noise[:, 1] += np.linspace(0, 0.1, 6)[:, None]  # the second chain disagrees more and more
    draws = lfilter([1], [1, -memory], noise)
    ess, rhat = mixing(draws)
    axes = {"chain_axis": 1, "draw_axis": 2}
    np.testing.assert_allclose(rhat, arviz_stats.rhat(draws, **axes), rtol=1e-4)
    np.testing.assert_allclose(ess, arviz_stats.ess(draws, **axes), rtol=0.03)


def test_the_one_averaged_draw_is_the_mean_of_all(data):
    bent = data.assign(
        y=data["y"] + 2 * (data["arm"] == "treated") * (data["score"] > 0) * (data["age"] > 40)
    )
    posterior = fit(bent, draws=50, patience=0, family="normal")
    assert (posterior.samples["mean_term_owner"] > 0).any()
    _, encoded = posterior.read_units(None)
    means = np.vstack([outcome.mean for outcome in posterior.mean_forecast(encoded)])
    np.testing.assert_allclose(
        means.T, posterior.expected_outcome().mean(("chain", "draw")), atol=1e-6
    )


@pytest.mark.long
def test_many_rows_find_a_sharp_interaction_in_every_chain():
    rng = np.random.default_rng(3)
    table = pd.DataFrame(rng.normal(size=(60_000, 3)), columns=["a", "b", "c"]).assign(
        arm=rng.integers(2, size=60_000)
    )
    truth = 0.5 * (table["a"] > 0.3) * (table["b"] > 0)
    table["y"] = table["c"] + table["arm"] * truth + rng.normal(size=len(table))
    posterior = fit(table, features=["a", "b", "c"], patience=0)
    errors = effects(posterior, table.head(1000)).mean(axis=1) - truth[:1000].to_numpy()
    assert np.abs(errors).mean(axis=1).max() < 0.025
