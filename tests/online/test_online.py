"""Learners that decide in sequence."""

import numpy as np
import pandas as pd
import pytest

import bayesdecide as bd
from bayesdecide.online import Exp4, Hedge, Thompson

GAIN, ACTIONS = bd.losses.NetBenefit(1), ["a", "b"]
POLICIES = {
    "a": "a",
    "b": "b",
    "right": lambda u: np.where(u["x"] > 0, "b", "a"),
    "wrong": lambda u: np.where(u["x"] > 0, "a", "b"),
}


def success_probability(units, actions, effect=0.4):
    return 0.5 + effect * (actions == "b") * np.sign(units["x"])


def run(learner, rounds, batch, seed=0, start=0, effect=0.4):
    """Play some rounds, and return each one's true regret."""
    regrets = []
    for first in range(start, start + rounds, batch):
        rng = np.random.default_rng([seed, first])
        units = pd.DataFrame({"x": rng.normal(size=batch)}, range(first, first + batch))
        actions = learner.choose(units)
        mean = success_probability(units, actions, effect)
        learner.learn(units, actions, 1.0 * (rng.random(batch) < mean))
        regrets.append(0.5 + effect * (units["x"] > 0) - mean)
    return np.concatenate(regrets)


def exp4(rounds, **options):
    return Exp4(
        POLICIES, ACTIONS, GAIN, rounds=rounds, loss_range=(-1, 0), features=["x"], **options
    )


def thompson(rounds, **options):
    return Thompson(ACTIONS, GAIN, features=["x"], rounds=rounds, policies=POLICIES, **options)


def test_hedges_figures_round_by_round_and_after_a_pause(tmp_path):
    hedge = Hedge(ACTIONS, rounds=1000)
    whole = Hedge(ACTIONS, rounds=1000)
    chosen = []
    losses = pd.DataFrame({"b": [1, 0] * 500, "a": [0, 1] * 500})
    for index, row in enumerate(losses.to_dict("records")):
        if index == 301:
            hedge.save(tmp_path / "h")
            hedge = Hedge(ACTIONS, rounds=1000, seed=5).resume(tmp_path / "h")
        chosen.append(hedge.choose())
        hedge.update(row)
    whole.update(losses)
    assert (hedge.regret, hedge.bound) == pytest.approx((9.303945, 18.616487), abs=1e-6)
    assert chosen == hedge.to_frame()["action"].tolist() == whole.to_frame()["action"].tolist()
    assert bd.evaluate("a", hedge.to_logs(), bd.losses.NetBenefit(-1)).value == pytest.approx(
        -0.5, abs=0.06
    )


def test_hedge_keeps_its_bound_against_an_adversary():
    hedge = Hedge(range(5), rounds=300, loss_range=(-2, 3))
    for _ in range(300):
        hedge.update(5.0 * (hedge.probabilities.rank(method="first") > 3) - 2)
    assert 0.3 * hedge.bound < hedge.regret < hedge.bound


@pytest.mark.parametrize("make", [exp4, thompson])
@pytest.mark.long
def test_regret_is_sublinear(make, tmp_path):
    learner = make(4000)
    regrets = run(learner, 4000, 50)
    assert regrets[2000:].sum() < 0.4 * regrets[:2000].sum()
    assert learner.regret == pytest.approx(regrets.sum(), abs=50)
    assert not regrets.sum() > learner.bound
    bd.report(learner, tmp_path / "r.html")


@pytest.mark.parametrize("make", [exp4, thompson])
def test_a_resumed_learner_goes_on_as_the_first_would(make, tmp_path):
    first = make(300)
    late = pd.DataFrame({"x": [0.5]}, [-1])
    run(first, 100, 50)
    late_action = first.choose(late)
    first.save(tmp_path / "saved")
    second = make(300).resume(tmp_path / "saved")
    for learner in (first, second):
        learner.learn(late, late_action, pd.Series([1.0], [-1]))
        run(learner, 100, 50, start=100)
    pd.testing.assert_frame_equal(first.to_frame(), second.to_frame())
    with pytest.raises(bd.InputError, match=r"for 300 rounds.*but this is"):
        make(400).resume(tmp_path / "saved")


@pytest.mark.parametrize("make", [exp4, thompson])
@pytest.mark.long
def test_a_budget_is_paced_and_never_overspent(make):
    learner = make(3000, budget=bd.constraints.Budget(total=1800, cost={"b": 2}))
    run(learner, 3000, 100)
    table = learner.to_frame()
    assert 1650 < table["spent"].sum() == learner.spent <= 1800
    assert table["spent"].iloc[:1500].sum() == pytest.approx(900, rel=0.25)
    assert (table.iloc[1500:].query("action == 'b'")["x"] > 0).mean() > 0.85


def test_replay_agrees_with_a_live_run():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=16000), "arm": rng.choice(ACTIONS, 16000)})
    table["y"] = 1.0 * (rng.random(16000) < success_probability(table, table["arm"]))
    logs = bd.Logs(table, outcome="y", action="arm", features=["x"], propensity=0.5)
    live = exp4(8000)
    replayed = bd.replay(exp4(8000), logs, GAIN, batch=200)
    run(live, 8000, 100)
    assert replayed.value == pytest.approx(live.to_frame()["outcome"].mean(), abs=0.02)
    assert replayed.learner.probabilities.idxmax() == live.probabilities.idxmax() == "right"


@pytest.mark.slow
@pytest.mark.parametrize("effect", [0, 0.3])
def test_intervals_from_adaptive_logs_cover(effect):
    covered = []
    for seed in range(200):
        learner = exp4(360, rate=0.5, seed=seed)  # a hasty rate, which soon starves an action
        run(learner, 360, 60, seed, effect=effect)
        low, high = bd.evaluate(POLICIES["wrong"], learner.to_logs(), GAIN, baseline="a").interval
        covered.append(low < -effect / 2 < high)
    assert 0.91 <= np.mean(covered) <= 0.99


def test_mistaken_feedback_is_refused_and_changes_nothing():
    learner = exp4(10)
    units = pd.DataFrame({"x": [1.0, -1.0]})
    actions = learner.choose(units)
    outcomes = pd.Series([0.0, 1.0])
    for call, message in (
        (lambda: learner.choose(units), "still await"),
        (lambda: learner.learn(units, actions, 3 * outcomes), "must lie in loss_range"),
        (
            lambda: learner.learn(units, actions.map({"a": "b", "b": "a"}), outcomes),
            "another action",
        ),
        (lambda: learner.learn(units.set_axis([7, 8]), actions, outcomes), "No choice awaits"),
        (lambda: Hedge(ACTIONS, rounds=5).update({"a": 0}), "each of the experts"),
    ):
        with pytest.raises(bd.InputError, match=message):
            call()
    learner.learn(units, actions[::-1], outcomes[::-1])
    assert learner.to_frame()["outcome"].tolist() == [0, 1]
