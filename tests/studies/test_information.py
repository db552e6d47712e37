"""The value of information, against closed forms."""

import numpy as np
import pytest
import xarray as xr
from scipy import special, stats
from simulations import LOSS, normal_draws, one_unit

import bayesdecide as bd
from bayesdecide.studies import value_of_information

GAIN = bd.losses.NetBenefit(1)


def decision_on(benefit):
    return bd.decide(bd.Draws(expected=one_unit(np.outer(benefit, [0, 1]), ["a", "b"])), GAIN)


def expected_gain(mean, spread):
    """The value of learning a normal benefit whose estimate will have this spread."""
    z = -np.abs(mean) / spread
    return spread * (stats.norm.pdf(z) + z * stats.norm.cdf(z))


def test_perfect_information_and_that_of_a_study():
    study = value_of_information(decision_on(normal_draws(0.2, 1, 40_000)), noise=5)
    assert study.perfect == pytest.approx(0.306895, abs=1e-4)
    assert study.partial() == pytest.approx(0.306895, abs=1e-3)
    assert study.partial(standard_error=1) == pytest.approx(0.193304, abs=2e-3)


def test_partial_information():
    a, b = normal_draws(0, 1, 40_000), normal_draws(0, 1, 40_000, seed=1)
    study = value_of_information(decision_on(a + b), parameters={"a": a, "square": a**2})
    assert study.perfect == pytest.approx(0.564, abs=0.004)
    assert study.to_frame().loc["a", "value"] == pytest.approx(0.399, abs=0.004)
    assert study.partial([a, b]) == pytest.approx(0.564, abs=0.004)
    assert study.to_frame().loc["square", "value"] < 0.01


@pytest.fixture(scope="module")
def two_groups():
    """Independent effects: north's is in doubt and south's is not. Both arms' levels are unknown."""
    level, north, south = (
        normal_draws(*args, 4000, seed) for seed, args in enumerate([(0, 30), (0.2, 1), (4, 1)])
    )
    effects = np.column_stack([north, north, south, south])
    means = level[:, None, None] + effects[..., None] * [-0.5, 0.5]
    coords = {"action": ["a", "b"], "region": ("unit", ["north", "north", "south", "south"])}
    return bd.decide(
        bd.Draws(expected=xr.DataArray(means, coords, ("draw", "unit", "action"))), GAIN
    )


def test_a_subgroup_and_a_trial_by_whom_it_enrols(two_groups):
    study = value_of_information(two_groups, noise=5)
    north = {"region": "north"}
    south = {"region": "south"}
    assert study.subgroup(north) == pytest.approx(0.306895 / 2, abs=0.004)
    assert study.subgroup(south) < 0.003
    # 100 participants in two arms measure an effect with a standard error of 2 × 5 / 10.
    assert study.trial(100, north) == pytest.approx(0.193304 / 2, abs=0.005)
    assert study.trial(200) == pytest.approx(0.193304 / 2, abs=0.005)
    assert study.trial(100, south) < 0.003
    sizes = np.array([10, 1000, 100_000])
    exact = expected_gain(0.2, (1 + 100 / sizes) ** -0.5) / 2
    assert study.trial(sizes, north).to_numpy() == pytest.approx(exact, abs=0.005)


def test_the_advice_weighs_value_against_cost(two_groups):
    options = {"noise": 5, "sizes": [100, 1000], "cost_per_participant": 2, "fixed_cost": 50}
    small = value_of_information(two_groups, population=1000, **options)
    large = value_of_information(
        two_groups, population=20_000, enrol={"north": {"region": "north"}}, **options
    )
    assert (small.advice, large.advice) == ("decide now", "experiment")
    best = large.best_trial
    assert (best["size"], best["enrols"]) == (100, "north")
    assert best["cost"] == pytest.approx(50 + 100 * (2 + 0.2 / 2), rel=1e-3)
    assert best["net"] == pytest.approx(20_000 * best["value"] - best["cost"])


def test_a_posterior_is_valued_by_its_own_parameters(posterior):
    decision = bd.decide(posterior, LOSS)
    study = value_of_information(decision, parameters=["log_noise"])
    table = study.to_frame()
    assert study.perfect == decision.regret.loc["bayes", "regret"]
    assert table.loc["log_noise", "value"] < 0.04 * study.perfect
    trials = table.loc[table["kind"] == "trial", "value"]
    assert trials.is_monotonic_increasing
    assert 0.85 * study.perfect < study.trial(10**7) <= study.perfect


def test_a_trials_value_agrees_with_nested_simulation(posterior, data):
    """Simulate a trial from each of some draws, and update by weighing all the other draws."""
    rng = np.random.default_rng(0)
    size = 150
    means = posterior.expected_outcome().to_numpy().reshape(1000, 600, 2)
    noise = posterior.trial.y.std() * np.exp(posterior.samples["log_noise"].mean())
    benefit = means[..., 1] - means[..., 0] - 0.5
    gains = []
    for truth in range(0, 1000, 2):
        enrolled = means[:, rng.integers(600, size=size), np.arange(size) % 2]
        outcomes = enrolled[truth] + noise * rng.normal(size=size)
        log_likelihood = -(((outcomes - enrolled) / noise) ** 2).sum(axis=1) / 2
        log_likelihood[truth] = -np.inf
        later = special.softmax(log_likelihood) @ benefit
        gains.append(np.mean(later * ((later > 0) * 1.0 - (benefit.mean(axis=0) > 0))))
    value = value_of_information(bd.decide(posterior, LOSS), sizes=[]).trial(size)
    assert value == pytest.approx(np.mean(gains), rel=0.25)


def test_what_cannot_be_valued_is_refused(posterior, data, two_groups):
    with pytest.raises(bd.InputError, match=r"Draws\(expected"):
        value_of_information(bd.decide(bd.Draws(posterior.predictive(data.head())), LOSS))
    with pytest.raises(bd.InputError, match="noise="):
        value_of_information(two_groups).trial(100)
    with pytest.raises(bd.InputError, match=r"no parameter 'slope'.*mean_coefficient"):
        value_of_information(
            bd.decide(posterior, LOSS, data.head()), parameters=["slope"], sizes=[]
        )
    with pytest.raises(bd.InputError, match="give the population"):
        value_of_information(two_groups, fixed_cost=5)
    with pytest.raises(bd.InputError, match="No unit has 'west' in column 'region'"):
        value_of_information(two_groups, subgroups={"x": {"region": "west"}})
