"""Estimates from logs, against formulas and simulations with a known truth."""

import numpy as np
import pandas as pd
import pytest
from scipy import special
from simulations import codes
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression

import bayesdecide as bd
from bayesdecide.constraints import Budget, Capacity
from bayesdecide.offpolicy.scores import Scores
from bayesdecide.rules import Constant, Threshold, Tree

GAIN, HALF = bd.losses.NetBenefit(1), {"a": 0.5, "b": 0.5}
TRUE_GAIN = 1 / np.sqrt(2 * np.pi)  # of `by_sign` over "a", where the effect is x


def by_sign(units):
    return (units["x"] > 0).map({True: "b", False: "a"})


def world(rows, seed=0, effect=1.0, constant=0.0, confounding=0.0):
    rng = np.random.default_rng(seed)
    x, z = rng.normal(size=(2, rows))
    propensity = special.expit(confounding * z)
    treated = rng.random(rows) < propensity
    y = 2 * z + treated * (effect * x + constant) + rng.normal(size=rows)
    return pd.DataFrame(
        {
            "x": x,
            "z": z,
            "arm": np.where(treated, "b", "a"),
            "y": y,
            "e": np.where(treated, propensity, 1 - propensity),
        }
    )


def logs_of(table, **options):
    return bd.Logs(
        table,
        **{"outcome": "y", "action": "arm", "features": ["x", "z"], "propensity": HALF} | options,
    )


def evaluate(policy, logs, **options):
    return bd.evaluate(policy, logs, GAIN, **{"baseline": "a", "progress": False} | options)


def test_the_three_arm_score():
    table = pd.DataFrame({"arm": list("abc"), "y": [0.5, 0.5, -1.0]})
    logs = logs_of(table, features=[], propensity={"a": 0.2, "b": 0.3, "c": 0.5})
    assert Scores(logs, GAIN, "ipw").table()[:, 2] == pytest.approx([0, 0, 2])


def test_each_estimator_follows_its_formula():
    table = world(300, confounding=1).assign(w=np.linspace(1, 3, 300))
    policy = pd.DataFrame({"b": special.expit(table["x"]), "a": special.expit(-table["x"])})
    logs = logs_of(
        table,
        propensity="e",
        weights="w",
        outcome_model=DummyRegressor(strategy="constant", constant=0),
    )
    ratio = np.where(table["arm"] == "b", policy["b"], policy["a"]) / table["e"]
    loss, y = bd.losses.NetBenefit(2, cost={"b": 0.3}), 2 * table["y"] - 0.3 * (table["arm"] == "b")
    values = {
        name: bd.evaluate(policy[::-1], logs, loss, baseline="a", estimator=name)
        for name in ("ipw", "self_normalised", "direct")
    }
    assert values["ipw"].value == pytest.approx(np.average(ratio * y, weights=table["w"]))
    assert values["self_normalised"].value == pytest.approx(
        np.average(y, weights=ratio * table["w"])
    )
    assert values["direct"].value == pytest.approx(
        np.average(-0.3 * policy["b"], weights=table["w"]), abs=1e-3
    )
    centred = (ratio - (table["arm"] == "a") / table["e"]) * (y - np.average(y, weights=table["w"]))
    assert values["ipw"].gain == pytest.approx(np.average(centred, weights=table["w"]))
    assert values["ipw"].support.effective_rows == pytest.approx(
        (ratio @ table["w"]) ** 2 / (ratio**2 @ table["w"] ** 2)
    )


@pytest.mark.parametrize(
    ("options", "unbiased"),
    [
        ({"propensity": "e", "outcome_model": DummyRegressor()}, True),
        ({"propensity": None, "outcome_model": DummyRegressor()}, True),
        ({"propensity": None, "propensity_model": DummyClassifier()}, True),
        (
            {
                "propensity": None,
                "propensity_model": LogisticRegression(),
                "outcome_model": LinearRegression(),
            },
            True,
        ),
        ({"propensity": None, "features": ["x"]}, False),
    ],
)
def test_one_right_model_is_enough(options, unbiased):
    result = evaluate(by_sign, logs_of(world(20_000, confounding=0.8), **options))
    assert (abs(result.gain - TRUE_GAIN) < 0.75 * np.ptp(result.interval)) == unbiased
    assert np.ptp(result.interval) < 0.15


@pytest.mark.parametrize(
    ("blind", "unbiased"),
    [
        ({"outcome_model": DummyRegressor()}, True),
        ({"propensity_model": DummyClassifier()}, True),
        ({"outcome_model": DummyRegressor(), "propensity_model": DummyClassifier()}, False),
    ],
)
def test_either_model_finds_a_confounder_that_no_additive_adjustment_can(
    blind, unbiased, monkeypatch
):
    # The shares within pairs of features would find it too, and hide a failure of the models.
    monkeypatch.setattr("bayesdecide.offpolicy.level_shares._MAX_PAIRED", 0)
    rng = np.random.default_rng(0)
    u, v = rng.choice([-1, 1], size=(2, 4000))
    treated = rng.random(4000) < special.expit(u * v)
    y = 0.5 * u * v + rng.normal(size=4000)
    table = pd.DataFrame({"u": u, "v": v, "arm": np.where(treated, "b", "a"), "y": y})
    result = evaluate("b", logs_of(table, features=["u", "v"], propensity=None, folds=2, **blind))
    assert (abs(result.gain) < np.ptp(result.interval)) == unbiased


def clustered(seed):
    """Whole clusters are assigned, are of unequal sizes, and share noise and effects."""
    rng = np.random.default_rng(seed)
    site = np.repeat(np.arange(60), rng.integers(2, 9, 60))
    x = (rng.normal(size=60)[site] + rng.normal(size=len(site))) / 2**0.5
    treated = (rng.random(60) < 0.5)[site]
    y = rng.normal(size=60)[site] + treated * x + rng.normal(size=len(site))
    return pd.DataFrame(
        {
            "x": x,
            "z": rng.normal(size=len(site)),
            "arm": np.where(treated, "b", "a"),
            "y": y,
            "site": site,
        }
    )


@pytest.mark.parametrize(
    "kind",
    [
        pytest.param("rows", marks=pytest.mark.long),
        pytest.param("clusters", marks=pytest.mark.slow),
    ],
)
def test_intervals_cover(kind):
    covered = []
    for seed in range(1000):
        logs = (
            logs_of(world(350, seed, confounding=0.5), propensity="e")
            if kind == "rows"
            else logs_of(clustered(seed), cluster="site")
        )
        low, high = evaluate(by_sign, logs).interval
        covered.append(low < TRUE_GAIN < high)
    print(kind, np.mean(covered))
    assert 0.93 <= np.mean(covered) <= 0.97


@pytest.mark.slow
def test_noise_is_seldom_deployed():
    verdicts = []
    for seed in range(200):
        decision = bd.decide(logs_of(world(300, seed, effect=0)), GAIN)
        verdicts.append(
            bd.evaluate(decision, baseline="a" if seed % 2 else None, progress=False).verdict
        )
    print(pd.Series(verdicts).value_counts())
    assert verdicts.count("deploy") <= 10


def test_copies_within_a_cluster_do_not_shrink_the_interval():
    table = world(300).assign(person=range(300))
    once, copied = (
        evaluate(by_sign, logs_of(rows, cluster="person"), estimator="dr")
        for rows in (table, pd.concat([table] * 10))
    )
    assert np.ptp(copied.interval) == pytest.approx(np.ptp(once.interval), rel=0.1)


def test_order_scale_and_labels_change_nothing():
    table = world(600).assign(site=np.arange(600) % 40)
    for cluster in (None, "site"):
        one = evaluate(by_sign, logs_of(table, cluster=cluster))
        moved = table.assign(y=1e9 * (table["y"] + 100), site=10 * table["site"] + 5).sample(
            frac=1, random_state=0
        )
        other = evaluate(by_sign, logs_of(moved.reset_index(drop=True), cluster=cluster))
        assert np.array(other.interval) / 1e9 == pytest.approx(one.interval, rel=1e-4)


def test_the_loss_is_applied_before_any_weighting():
    table = world(20_000, effect=0).assign(
        y=lambda t: (t["y"] - 2 * t["z"]) * np.where(t["arm"] == "b", 0.5, 1)
    )
    result = bd.evaluate("b", logs_of(table), bd.losses.Quadratic(0), baseline="a")
    assert (result.value, result.gain) == pytest.approx((-0.25, 0.75), abs=0.04)


def test_reducing_heavy_weights_is_reported():
    logs = logs_of(world(2000, 1, confounding=4), propensity="e")
    plain = evaluate("b", logs, baseline="logged")
    for estimator in ("switch", "shrinkage"):
        reduced = evaluate("b", logs, baseline="logged", estimator=estimator)
        assert np.ptp(reduced.value_interval) < np.ptp(plain.value_interval)
        assert "clipped" in codes(reduced)
    assert "clipped" in codes(logs_of(world(2000, 1, confounding=4), propensity="e", clip=0.05))


@pytest.mark.parametrize("known", [True, False])
def test_a_dose_is_scored_through_a_kernel(known):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.uniform(1, 3, 4000), "z": 0, "arm": rng.uniform(0, 5, 4000)})
    table["y"] = 2 * table["x"] * table["arm"] - table["arm"] ** 2 + rng.normal(size=4000)
    logs = logs_of(table, propensity=0.2 if known else None)
    loss = bd.losses.NetBenefit(1, cost=lambda dose: dose / 2)
    for estimator, slack in (("dr", 0.1), ("self_normalised", 0.25)):
        result = bd.evaluate(
            lambda units: units["x"], logs, loss, baseline=1.0, estimator=estimator
        )
        assert result.value == pytest.approx(13 / 3 - 1, abs=slack)
    assert result.gain == pytest.approx(13 / 3 - 1 - 2.5, abs=0.25)
    assert bd.decide(logs, GAIN, rule=Constant()).actions.iloc[0] == pytest.approx(2, abs=0.3)


def test_a_posterior_serves_as_the_outcome_model_without_seeing_its_own_rows():
    table = world(300)
    posterior = bd.fit(
        table, outcome="y", action="arm", features=["x", "z"], family="normal", progress=False
    )
    logs = logs_of(table, outcome_model=posterior, folds=2)
    result = evaluate(by_sign, logs)
    assert np.ptp(result.interval) < 0.6 * np.ptp(evaluate(by_sign, logs, estimator="ipw").interval)
    assert [len(fit.trial.y) for fit in logs.fitted_models.values()] == [150, 150]


@pytest.fixture(scope="module")
def learned():
    table = world(1500)
    return table, bd.decide(logs_of(table), GAIN, rule=Tree(2, min_leaf=30))


def test_rows_that_chose_a_rule_are_recognised(learned):
    table, decision = learned
    fresh = world(1000, seed=1)
    alone = evaluate(decision.policy, logs_of(fresh))
    assert (alone.basis, alone.verdict) == ("held out", "deploy")
    assert alone.recommended is decision.policy
    for policy in (decision.policy, bd.Policy.from_json(decision.policy.to_json())):
        assert evaluate(policy, logs_of(fresh)).gain == alone.gain
        for rows in (table, table.sample(900, random_state=0).reset_index(drop=True)):
            result = evaluate(policy, logs_of(rows))
            assert (result.basis, result.verdict, result.interval[0]) == (
                "in sample",
                "experiment",
                -np.inf,
            )
    mixed = evaluate(decision.policy, logs_of(pd.concat([fresh, table], ignore_index=True)))
    assert (mixed.gain, codes(mixed)) == (pytest.approx(alone.gain), ["rows_left_out"])


def test_fresh_rows_that_repeat_by_chance_are_kept():
    def coarse(seed):
        return world(1000, seed).assign(x=lambda t: np.sign(t["x"]), z=0, y=lambda t: t["y"] > 0)

    policy = bd.decide(logs_of(coarse(0)), GAIN).policy
    assert codes(evaluate(policy, logs_of(coarse(1)))) == []
    assert (
        evaluate(policy, logs_of(coarse(0).sample(frac=1).reset_index(drop=True))).basis
        == "in sample"
    )


def test_a_table_of_scores_is_recognised_and_one_of_true_risks_is_not(learned):
    table, decision = learned
    for losses, basis in (
        (decision.risk.to_pandas(), "in sample"),
        (pd.DataFrame({"a": 0, "b": -table["x"]}), "held out"),
    ):
        assert (
            evaluate(bd.solve(losses, table[["x"]], rule=Threshold()), logs_of(table)).basis
            == basis
        )


def test_a_decision_is_validated_on_successive_folds(learned):
    result = bd.evaluate(learned[1], progress=False)
    table = result.to_frame()
    assert (result.basis, result.verdict) == ("successive folds", "deploy")
    assert result.baseline == "a"
    assert result.over_simple_rule.simple_rule == table.loc[["a", "b"], "value"].idxmax()
    assert result.over_simple_rule.verdict == "deploy"
    assert result.interval[0] < TRUE_GAIN < result.interval[1] + 0.05
    assert table.loc["rule", "claimed"] > result.gain - 0.1


@pytest.mark.long
def test_a_bayes_decision_is_set_beside_its_claim_and_its_comparators(tmp_path):
    posterior = bd.fit(
        world(900), outcome="y", action="arm", features=["x", "z"], family="normal", progress=False
    )
    decision = bd.decide(posterior, GAIN, constraints=Capacity("b", count=180))
    result = bd.evaluate(decision, progress=False)
    table = result.to_frame()
    assert table.index[:3].tolist() == ["bayes", "plug_in", "random"]
    assert result.over_simple_rule.simple_rule in ("a", "random") and result.limits["kept"].all()
    assert (
        table.loc["bayes", "gain_low"]
        < table.loc["bayes", "claimed"]
        < table.loc["bayes", "gain_high"]
    )
    assert result.targeting.summary.loc["qini", "low"] > 0
    page = bd.report(decision, tmp_path / "r.html", studies=[result]).read_text()
    assert "not been checked" not in page and 'class="verdict deploy"' in page
    assert bd.evaluate(decision, logs_of(world(500, seed=2)), progress=False).basis == "held out"


def test_the_verdicts():
    helps = logs_of(world(3000, effect=0, constant=0.5))
    constant = bd.evaluate(bd.decide(helps, GAIN), progress=False)
    assert (constant.verdict, constant.recommended) == ("deploy", "b")
    assert evaluate(by_sign, logs_of(world(2000, effect=-1))).verdict == "reject"
    assert evaluate(by_sign, logs_of(world(2000)), estimator="direct").verdict == "experiment"
    unsure = evaluate(by_sign, logs_of(world(300, effect=0.1)))
    target = max(abs(unsure.gain), unsure.interval[1] / 2)
    assert (unsure.verdict, unsure.recommended) == ("experiment", None)
    assert unsure.trial_size == pytest.approx((2.8 / target) ** 2 * 4 * 0.5, rel=0.25)


def test_a_rule_that_breaks_its_limit_on_new_rows_is_rejected():
    policy = bd.decide(
        logs_of(world(1500)), GAIN, rule=Threshold("x"), constraints=Capacity("b", count=300)
    ).policy
    assert evaluate(policy, logs_of(world(6000, 1))).verdict == "deploy"
    assert (
        evaluate(policy, logs_of(world(1500, 1).assign(x=lambda t: t["x"] + 0.7))).verdict
        == "reject"
    )


def test_leaves_and_groups_add_up(learned):
    result = evaluate(learned[1].policy, logs_of(world(1000, 1).assign(kind=np.arange(1000) % 3)))
    for table in (
        result.by_leaf(),
        result.by_group("kind"),
        result.by_group({"low": lambda t: t.x < 0, "high": lambda t: t.x >= 0}),
    ):
        assert table["share"] @ table["gain"] == pytest.approx(result.gain)


def test_limits_hold_for_the_units_decided_for():
    table, units = world(1000), world(100, 3).assign(x=lambda t: t["x"] + 1)[["x", "z"]]
    table.loc[:49, "y"] = np.nan
    decision = bd.decide(
        logs_of(table),
        GAIN,
        units,
        rule=Tree(1, min_leaf=20),
        constraints=Budget(total=40, cost={"b": 2}),
    )
    assert decision.actions.index.equals(units.index) and 17 <= decision.counts["b"] <= 20
    assert len(bd.decide(logs_of(table), GAIN).to_frame()) == 1000


def test_cross_validation_finds_the_depth():
    def depth(**options):
        decision = bd.decide(logs_of(world(390, **options)), GAIN, rule=Tree([0, 1, 2]))
        return decision.depths["chosen"].idxmax()

    assert (depth(effect=0, constant=1), depth(effect=3)) == (0, 1)


@pytest.mark.parametrize("propensity", [None, "e", "both"])
def test_a_region_that_was_never_tried_is_mapped_and_kept_out_of(propensity):
    table = world(3000, effect=0, constant=1)
    table.loc[table["x"] > 1, ["arm", "e"]] = "a", 1.0
    stated = (
        pd.DataFrame({"b": 0.5 * (table["x"] <= 1)}).eval("a = 1 - b")
        if propensity == "both"
        else propensity
    )
    logs = logs_of(table, propensity=stated)
    result = evaluate("b", logs)
    assert (result.verdict, "unsupported" in codes(result)) == ("experiment", True)
    assert result.support.extrapolated == pytest.approx(0.16, abs=0.02)
    assert "'b' was never taken where x > " in str(result.support)
    assert table["x"][bd.decide(logs, GAIN).actions == "b"].max() <= 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"propensity": {"a": 0.5, "b": 0.6}}, "sum to 1.1"),
        ({"propensity": {"a": -0.5, "b": 1.5}}, "from 0 to 1"),
        ({"propensity": {"a": 1, "b": 0}}, "must be above 0.*had some chance"),
        ({"propensity": {"a": 1.0}}, "the logs also hold 'b'"),
        ({"propensity": "x"}, r"must be above 0 and at most 1.*row \d"),
        ({"propensity": "of_b"}, "looks like the chance of 'b' in every row"),
        ({"propensity": np.full(2000, 0.5)}, "a column's name or a Series"),
        ({"estimator": "aipw"}, "one of 'dr', 'ipw'"),
        ({"outcome_model": LinearRegression}, "scikit-learn estimator"),
        ({"features": ["x", "y"]}, "is the outcome"),
    ],
)
def test_faulty_logs_are_refused(options, message):
    table = world(2000, confounding=1).assign(of_b=lambda t: special.expit(t["z"]))
    with pytest.raises(bd.InputError, match=message):
        logs_of(table, **options)


def test_faulty_requests_are_refused(learned):
    logs = logs_of(learned[0])
    for call, message in (
        (lambda: evaluate("c", logs), "one of 'a', 'b'"),
        (lambda: evaluate({"a": 0.3, "b": 0.3}, logs), "sum to one"),
        (lambda: bd.evaluate("a", learned[0], GAIN), "bayesdecide.Logs"),
        (lambda: bd.decide(logs, GAIN, rule=bd.rules.Unrestricted()), "need a rule class"),
        (lambda: bd.decide(logs, GAIN, estimator="switch"), "one of 'dr', 'ipw', 'direct'"),
        (lambda: bd.studies.value_of_information(learned[1]), "checked by evaluate"),
    ):
        with pytest.raises(bd.InputError, match=message):
            call()


def test_wrong_propensities_show_in_the_balance_and_bar_deployment():
    table = world(4000, confounding=1)
    assert logs_of(table, propensity="e").balance().to_frame()["balanced"].all()
    assert logs_of(table).balance().to_frame()["balanced"].to_dict() == {"x": True, "z": False}
    result = evaluate(by_sign, logs_of(table, propensity={"a": 0.8, "b": 0.2}))
    assert (result.verdict, codes(result)) == ("experiment", ["propensity_mismatch"])


def test_missing_outcomes_are_weighted_for():
    table = world(20_000, effect=0, constant=1)
    table.loc[(table["arm"] == "b") & (table.index % 2 == 0), "y"] = np.nan
    result = evaluate("b", logs_of(table), estimator="ipw")
    assert (result.value, codes(result)) == (
        pytest.approx(1, abs=0.08),
        ["missing_rows", "attrition"],
    )


def test_the_targeting_curve_has_its_known_area_and_ignores_ties_and_order():
    table = world(8000).assign(coarse=lambda t: t["x"].round())
    summary = bd.targeting_curve("x", logs_of(table), GAIN).summary
    for name, exact in (("qini", 1 / (2 * np.sqrt(np.pi))), ("autoc", 0.903197)):
        assert summary.loc[name, "low"] - 0.01 < exact < summary.loc[name, "high"] + 0.01
    one, other = (
        bd.targeting_curve("coarse", logs_of(rows), GAIN)
        for rows in (table, table.sort_values("y"))
    )
    pd.testing.assert_frame_equal(one.to_frame(), other.to_frame(), atol=1e-6)
    tied = bd.targeting_curve(lambda units: 0 * units["x"], logs_of(table), GAIN)
    assert tied.summary.to_numpy() == pytest.approx(0, abs=1e-12)


class SwitchesAfter:
    def __init__(self, rounds):
        self.left = rounds

    def choose(self, units):
        assert "y" not in units
        return "a" if self.left > 0 else "b"

    def learn(self, units, actions, outcomes):
        self.left -= len(units)


def test_replay_plays_only_the_matching_rows():
    table, learner = world(400), SwitchesAfter(50)
    result = bd.replay(learner, logs_of(table), GAIN)
    first = table[table["arm"] == "a"].head(50)
    played = pd.concat([first, table.loc[first.index[-1] + 1 :].query("arm == 'b'")])
    assert (result.value, learner.left) == (pytest.approx(played["y"].mean()), 50)
    with pytest.raises(bd.InputError, match="equal for all actions"):
        bd.replay(learner, logs_of(world(400, confounding=1), propensity="e"), GAIN)
