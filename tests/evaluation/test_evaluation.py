"""The held-out check answers the question that was asked, and deploys nothing that does nothing."""

import json
from types import SimpleNamespace

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import stats
from scipy.special import expit
from simulations import codes
from sklearn.dummy import DummyClassifier, DummyRegressor

import bayesdecide as bd
from bayesdecide.cli import main
from bayesdecide.constraints import Capacity
from bayesdecide.evaluation import folds as validation
from bayesdecide.evaluation.verdict import EstimatedGain, judge
from bayesdecide.rules import Constant, Threshold

GAIN, HARM = bd.losses.NetBenefit(1), bd.losses.NetBenefit(-1)
ROLES = {"outcome": "y", "action": "arm"}
# Models that learn nothing are quick, and leave all the work to the adjustment.
BLIND = {"outcome_model": DummyRegressor(), "propensity_model": DummyClassifier()}


def table_of(rng, new, y, **columns):
    arm = np.where(new, "new", "old")
    return pd.DataFrame({"x": rng.normal(size=len(new)), "arm": arm, "y": y} | columns)


def logs_of(table, features=("x",), **options):
    return bd.Logs(table, **ROLES, features=list(features), **options)


def check(table, features=("x",), loss=GAIN, policy="new", **options):
    return bd.evaluate(policy, logs_of(table, features, **options), loss, baseline="old")


def errors_from(result, truth):
    """Return how many standard errors a gain is from the truth."""
    return abs(result.gain - truth) / (np.ptp(result.interval) / 3.92)


def by_sign(units):
    return np.where(units["x"] > 0, "new", "old")


def randomised(rows, effect=0.0, slope=0.0, seed=0, share=0.5):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=rows)
    new = rng.random(rows) < share
    return table_of(rng, new, new * (effect + slope * x) + rng.normal(size=rows), x=x)


def confounded(rng, quality, **columns):
    """Better rows are likelier to get the new action, which does nothing."""
    new = rng.random(len(quality)) < expit(quality)
    return table_of(rng, new, quality + rng.normal(size=len(new)), **columns)


def sites(count, rows, seed=0):
    rng = np.random.default_rng(seed)
    site = rng.integers(count, size=rows)
    return confounded(rng, rng.normal(size=count)[site], site=[f"s{i}" for i in site])


def pairs(count, slope=0.0, seed=0):
    """Two rows a store, of which the better stores switch in the second."""
    rng = np.random.default_rng(seed)
    store = np.repeat(np.arange(count), 2)
    quality = rng.normal(size=count)[store]
    new = (np.arange(2 * count) % 2 == 1) & (rng.random(count)[store] < expit(2 * quality))
    x = rng.normal(size=2 * count)
    y = 2 * quality + slope * new * x + rng.normal(size=2 * count)
    return table_of(rng, new, y, x=x, store=store)


def unequal_shares(stores, rows, seed=0):
    """The effects average to zero, but the stores that are harmed seldom take the new action."""
    rng = np.random.default_rng(seed)
    store = np.arange(rows) % stores
    helped = store % 2 == 1
    new = rng.random(rows) < np.where(helped, 0.5, 0.1)
    y = new * np.where(helped, 0.7, -0.7) + rng.normal(size=rows)
    return table_of(rng, new, y, store=[f"s{i}" for i in store])


def repeat_customers(seed=0):
    """A randomised trial whose action harms 900 customers of one row, and helps 100 of four."""
    rng = np.random.default_rng(seed)
    customer = np.r_[np.arange(900), 900 + np.arange(400) // 4]
    new = rng.random(1300) < 0.5
    y = new * np.where(customer < 900, -0.6, 0.5) + 0.5 * rng.normal(size=1300)
    return table_of(rng, new, y, id=pd.Categorical(customer))


def with_dropout(rows, seed=0):
    """The effects average to zero, but those whom the new action harms mostly leave."""
    rng = np.random.default_rng(seed)
    young, new = rng.random((2, rows)) < 0.5
    y = new * np.where(young, -2, 2) + rng.normal(size=rows)
    leaves = rng.random(rows) < np.where(young & new, 0.8, 0.1)
    return table_of(rng, new, np.where(leaves, np.nan, y), young=young)


def events(rows_by_arm, events_by_arm):
    arms = [
        pd.DataFrame({"arm": arm, "y": 1 * (np.arange(rows) < count)})
        for arm, rows, count in zip(("new", "old"), rows_by_arm, events_by_arm, strict=True)
    ]
    return pd.concat(arms, ignore_index=True)


# Two questions, two answers


@pytest.mark.parametrize(
    ("interval", "objections", "advice"),
    [
        ((0.1, 0.9), {}, "deploy"),
        ((-0.1, 0.9), {}, "experiment"),
        ((-0.9, -0.1), {}, "reject"),
        ((0.1, 0.9), {"doubts": ["the logs are thin."]}, "experiment"),
        ((0.1, 0.9), {"broken": ["at most 5 get it"]}, "reject"),
    ],
)
def test_the_verdict_follows_the_printed_interval_or_says_why_not(interval, objections, advice):
    gain = float(np.mean(interval))
    verdict = judge(
        EstimatedGain(subject="it", against="'a'", gain=gain, interval=interval, **objections)
    )
    assert verdict.advice == advice
    assert f"{interval[0]} to {interval[1]}" in verdict.reason
    assert all(texts[0] in verdict.reason for texts in objections.values())


def test_a_rule_can_beat_the_status_quo_and_lose_to_a_simple_rule():
    logs = logs_of(randomised(390, effect=2), propensity=0.5)
    result = bd.evaluate(by_sign, logs, bd.losses.NetBenefit(1, cost={"new": 0.2}))
    second = result.over_simple_rule
    assert (result.baseline, result.verdict, result.recommended) == ("old", "deploy", by_sign)
    assert errors_from(result, 0.9) < 4 and errors_from(second, -0.9) < 4
    assert (second.simple_rule, second.verdict) == ("new", "reject")
    assert second.headline in str(result) and "guessed_baseline" not in codes(result)
    assert "guessed_baseline" in codes(bd.evaluate(by_sign, logs, GAIN))


@pytest.mark.parametrize(
    "policy", [1.0, lambda units: np.ones(len(units))], ids=["dose", "function"]
)
def test_a_rule_that_ignores_the_features_adds_nothing_by_targeting(policy):
    rng = np.random.default_rng(0)
    dose = rng.normal(size=1200)
    table = pd.DataFrame({"arm": dose, "y": dose + rng.normal(size=1200)})
    logs = logs_of(table, [], outcome_model=DummyRegressor())
    result = bd.evaluate(policy, logs, GAIN, baseline=0.0)
    assert result.verdict == "deploy" and result.over_simple_rule.verdict != "deploy"
    assert result.over_simple_rule.simple_rule >= 1 - 1e-9


def test_a_recommended_action_brings_its_own_figures_from_all_rows():
    table = randomised(390, effect=1, slope=0.5).assign(half=np.arange(390) % 2)
    logs = logs_of(table, propensity=0.5)
    decision = bd.decide(logs, GAIN, baseline="old", rule=Threshold("x"))
    result = bd.evaluate(decision, progress=False)
    groups = result.by_group("half")
    assert (result.recommended, result.rows) == ("new", 390)
    assert result.gain == pytest.approx(check(table, propensity=0.5).gain, abs=0.01)
    assert result.interval == tuple(result.to_frame().loc["new", ["gain_low", "gain_high"]])
    assert groups["share"] @ groups["gain"] == pytest.approx(result.gain)
    assert result.over_simple_rule.verdict != "deploy"


def test_a_budget_worth_spending_is_deployed_while_its_targeting_is_unproven():
    logs = logs_of(randomised(390, effect=2), propensity=0.5)
    limit = Capacity("new", share=0.4)
    decision = bd.decide(logs, GAIN, baseline="old", rule=Threshold("x"), constraints=limit)
    result = bd.evaluate(decision, progress=False)
    assert result.recommended is decision.policy and errors_from(result, 0.8) < 4
    assert result.over_simple_rule.simple_rule == "random"
    assert result.over_simple_rule.verdict == "experiment"


def test_a_rule_that_no_fold_found_is_untested_and_not_said_to_change_nothing():
    roles = {"outcome": "earnings", "action": "arm", "features": ["age", "school", "married"]}
    decision = bd.decide(
        bd.fit(bd.datasets.supported_work(), **roles, seed=3, progress=False),
        bd.losses.NetBenefit(1, cost={"training": 1500}),
        rule=bd.rules.Tree(2, features=["school", "married"], min_leaf=30),
        constraints=bd.constraints.Budget(per_unit=500),
    )
    result = bd.evaluate(decision, progress=False)
    assert decision.counts["training"] > 0
    assert result.verdict == result.over_simple_rule.verdict == "experiment"
    assert "changes nothing" not in result.headline and "itself" not in result.headline


def rerun_as(action, monkeypatch):
    """Make the rule of every fold give one action to everyone."""
    decision = SimpleNamespace(policy=lambda units: np.full(len(units), action))
    rerun = SimpleNamespace(decide=lambda: decision)
    monkeypatch.setattr(validation, "LogsProblem", lambda spec: rerun)


@pytest.mark.parametrize("action", ["old", "new"])
def test_folds_that_never_target_leave_targeting_untested(action, monkeypatch):
    logs = logs_of(randomised(390, slope=2), propensity=0.5, outcome_model=DummyRegressor())
    decision = bd.decide(logs, GAIN, baseline="old", rule=Threshold("x"))
    rerun_as(action, monkeypatch)
    result = bd.evaluate(decision, progress=False)
    assert result.verdict == result.over_simple_rule.verdict == "experiment"
    assert "no evidence on the final rule" in result.over_simple_rule.headline
    assert result.headline.startswith("Experiment: rerun on fewer rows") == (action == "old")


def test_a_decision_that_gives_everyone_the_baseline_changes_nothing(monkeypatch):
    logs = logs_of(randomised(390, effect=-9), propensity=0.5)
    decision = bd.decide(logs, GAIN, baseline="old", rule=Threshold("x"))
    rerun_as("old", monkeypatch)
    result = bd.evaluate(decision, progress=False)
    assert result.verdict == result.over_simple_rule.verdict == "reject"
    assert "changes nothing" in result.headline and "itself the best" in result.headline


@pytest.mark.parametrize("is_terminal", [False, True])
def test_progress_goes_to_standard_error_and_only_on_a_terminal(is_terminal, monkeypatch, capsys):
    logs = logs_of(randomised(390, slope=2), propensity=0.5, outcome_model=DummyRegressor())
    decision = bd.decide(logs, GAIN, rule=Threshold("x"))
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("TTY_COMPATIBLE", "1" if is_terminal else "0")
    capsys.readouterr()
    bd.evaluate(decision)
    printed = capsys.readouterr()
    assert printed.out == ""
    assert "Holding out" in printed.err if is_terminal else printed.err == ""


def test_a_test_without_features_uses_all_rows_and_allows_for_the_choice_of_arm():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"arm": np.tile(["old", "a", "b", "c"], 500), "y": rng.normal(size=2000)})
    table["y"] += 0.4 * (table["arm"] == "b")
    logs = logs_of(table, features=[])
    result = bd.evaluate(bd.decide(logs, GAIN, baseline="old", rule=Constant()))
    arms = table.groupby("arm")["y"]
    welch = stats.ttest_ind(arms.get_group("b"), arms.get_group("old"), equal_var=False)
    assert (result.basis, result.rows, result.recommended) == ("all rows", 2000, "b")
    assert result.interval == pytest.approx(welch.confidence_interval(1 - 0.05 / 3), abs=0.005)


def test_the_check_speaks_for_the_clusters_that_the_decision_is_about(monkeypatch):
    table = randomised(360, slope=1).assign(site=np.arange(360) % 12)
    logs = logs_of(table, cluster="site", propensity=0.5)
    sites_learned_from, learn = [], validation.LogsProblem

    def recording(spec):
        sites_learned_from.append(spec.evidence.sample.units["site"].nunique())
        return learn(spec)

    def spoken_for(units, **options):
        sites_learned_from.clear()
        decision = bd.decide(logs, GAIN, units, rule=Threshold("x"))
        result = bd.evaluate(decision, progress=False, **options)
        assert f"{result.clusters} clusters" in result.note
        return result.clusters, sites_learned_from[0]

    monkeypatch.setattr(validation, "LogsProblem", recording)
    assert spoken_for(None) == ("known", 12)
    assert spoken_for(None, clusters="new") == ("new", 4)
    assert spoken_for(table.assign(site=table["site"] + 100)) == ("new", 4)
    assigned = table.assign(arm=np.where(table["site"] % 2, "new", "old"))
    with pytest.raises(bd.InputError, match="Whole clusters were assigned"):
        bd.evaluate("new", logs_of(assigned, cluster="site"), GAIN, clusters="known")


def test_the_command_line_gives_both_answers(tmp_path):
    randomised(390, effect=0.5, slope=2).to_csv(tmp_path / "trial.csv", index=False)
    options = "--outcome y --action arm --features x --value 1 --baseline old --empirical --depth 1"
    run = CliRunner().invoke(main, f"evaluate {tmp_path}/trial.csv {options} --out {tmp_path}")
    found = json.loads((tmp_path / "summary.json").read_text())["evaluation"]
    second = found["over_simple_rule"]
    assert (found["baseline"], found["verdict"]) == ("old", "deploy")
    assert (second["simple_rule"], second["verdict"]) == ("new", "deploy")
    for text in (run.output, (tmp_path / "report.html").read_text()):
        assert "Deploy the rule" in text and "Targeting adds value" in text


# Few events


@pytest.mark.parametrize("count", [0, 1, 5])
def test_a_small_arms_rate_is_as_uncertain_as_an_exact_interval_says(count):
    result = check(events((150, 30_000), (count, 600)), [], HARM)
    highest_rate = stats.binomtest(count, 150).proportion_ci().high
    assert result.verdict == "experiment"
    assert 0.02 - result.interval[0] == pytest.approx(highest_rate, rel=0.3)


def test_a_group_without_events_has_an_unknown_gain():
    table = events((2000, 2000), (20, 20)).assign(late=lambda t: t.index % 2000 >= 1800)
    late = check(table, [], HARM, propensity=0.5).by_group("late").loc[True]
    assert late["gain_low"] < -2 / 200 and late["gain_high"] > 2 / 200


def test_events_that_strike_whole_clusters_count_once():
    table = events((100, 2000), (0, 40)).assign(person=lambda t: t.index)
    once = check(table, [], HARM)
    copied = check(pd.concat([table] * 8), [], HARM, cluster="person")
    assert copied.interval == pytest.approx(once.interval, rel=0.1)


def test_ordinary_noise_in_one_arm_keeps_welchs_interval():
    table = randomised(390).assign(y=lambda t: t["y"] * np.where(t["arm"] == "new", 1, 0.01))
    welch = stats.ttest_ind(*(arm for _, arm in table.groupby("arm")["y"]), equal_var=False)
    assert np.ptp(check(table, []).interval) == pytest.approx(
        np.ptp(welch.confidence_interval()), rel=0.1
    )


@pytest.mark.parametrize(
    "options",
    [
        {"propensity": {"old": 0.004, "new": 0.996}},
        {"propensity": {"old": 0.004, "new": 0.996}, "clip": 0.02},
        {},
    ],
    ids=["known", "clipped", "estimated"],
)
def test_a_small_holdout_counts_for_its_rows(options):
    table = randomised(20_000, effect=1, share=0.996)
    result = check(table, outcome_model=DummyRegressor(), **options)
    holdout = table.loc[table["arm"] == "old", "y"]
    assert result.verdict == "deploy"
    assert np.ptp(result.interval) == pytest.approx(3.92 * holdout.sem(), rel=0.25)


# Confounding and dropout


@pytest.mark.parametrize("estimator", ["dr", "ipw", "self_normalised", "switch"])
@pytest.mark.parametrize("design", [{"features": ["site"]}, {"features": [], "cluster": "site"}])
def test_every_level_and_cluster_is_adjusted_for(design, estimator):
    result = check(sites(200, 1400), estimator=estimator, **design, **BLIND)
    assert errors_from(result, 0) < 4 and np.ptp(result.interval) < 0.35


def test_with_equal_shares_the_gain_and_its_error_are_those_of_a_regression_with_fixed_effects():
    import statsmodels.formula.api as smf

    rng = np.random.default_rng(0)
    site, place = np.divmod(np.arange(1400), 7)
    y = rng.normal(size=200)[site] + rng.normal(size=1400)
    table = table_of(rng, place < 3, y, site=[f"s{i}" for i in site])
    fitted = smf.ols("y ~ new + C(site)", table.assign(new=1 * (place < 3))).fit(cov_type="HC1")
    result = check(table, ["site"], **BLIND)
    assert result.gain == pytest.approx(fitted.params["new"], abs=0.05 * fitted.bse["new"])
    assert np.ptp(result.interval) == pytest.approx(3.92 * fitted.bse["new"], rel=0.03)


@pytest.mark.parametrize("design", [{"features": ["store"]}, {"features": [], "cluster": "store"}])
def test_levels_count_by_their_size_and_not_by_the_variance_of_their_action(design):
    table = unequal_shares(stores=40, rows=6000)
    means = table.pivot_table("y", index="store", columns="arm")
    stratified = (means["new"] - means["old"]).mean()
    result = check(table, **design, **BLIND)
    assert errors_from(result, stratified) < 0.05  # the folds' estimated shares differ slightly


@pytest.mark.parametrize("design", [{"features": ["store"]}, {"features": [], "cluster": "store"}])
def test_small_levels_that_lack_an_action_are_stood_for_by_those_that_have_it_once(design):
    result = check(unequal_shares(stores=1000, rows=10_000), **design, **BLIND)
    assert errors_from(result, 0) < 3 and np.ptp(result.interval) < 0.2


def test_shares_that_differ_by_chance_leave_the_weights_alone():
    table = randomised(2000, share=0.2).assign(site=[f"s{i % 200}" for i in range(2000)])
    assert np.ptp(logs_of(table, ["site"], **BLIND).propensities.multiplier) < 0.5


@pytest.mark.parametrize("kind", ["categories", "numbers"])
def test_the_cells_of_two_features_are_adjusted_for(kind):
    rng = np.random.default_rng(0)
    if kind == "categories":
        first, second = rng.integers(20, size=2000), rng.integers(7, size=2000)
        quality = rng.normal(size=(20, 7))[first, second]
        first, second = pd.Categorical(first), pd.Categorical(second)
    else:
        first, second = rng.uniform(-2, 2, size=(2, 2000))
        quality = first * second
    table = confounded(rng, quality, first=first, second=second)
    result = check(table, ["first", "second"], **BLIND)
    means = table.groupby("arm")["y"].mean()
    assert errors_from(result, 0) < 4 and result.interval[1] < (means["new"] - means["old"]) / 2


@pytest.mark.parametrize("design", [{"features": ["id"]}, {"features": [], "cluster": "id"}])
@pytest.mark.parametrize("clip", [None, 0.55])
def test_one_missing_outcome_or_a_clip_changes_next_to_nothing_in_a_known_design(design, clip):
    table = repeat_customers()
    options = {"propensity": 0.5, "outcome_model": DummyRegressor(), **design}
    whole = check(table, **options)
    result = check(table.assign(y=table["y"].mask(table.index == 0)), clip=clip, **options)
    assert result.verdict == whole.verdict == "reject"
    assert result.gain == pytest.approx(whole.gain, abs=0.01)


@pytest.mark.parametrize("design", [{"features": ["id"]}, {"features": ["x"], "cluster": "id"}])
def test_the_interval_allows_for_rows_that_have_no_comparison_in_their_level(design):
    result = check(repeat_customers(), propensity_model=DummyClassifier(), **design)
    low, high = result.interval
    assert result.verdict == "experiment" and low < (0.5 * 400 - 0.6 * 900) / 1300 < high


@pytest.mark.parametrize("sign", [1, -1])
def test_small_confounded_levels_keep_their_power_whichever_way_the_confounding_runs(sign):
    table = sites(200, 1400)
    table["y"] = sign * table["y"] + 0.4 * (table["arm"] == "new")
    assert check(table, [], cluster="site", **BLIND).verdict == "deploy"


def test_two_rows_a_cluster_are_adjusted_for_and_keep_a_rules_whole_gain():
    assert errors_from(check(pairs(400), cluster="store", **BLIND), 0) < 4
    targeted = check(pairs(3000, slope=2), policy=by_sign, cluster="store", **BLIND)
    assert errors_from(targeted, 2 / np.sqrt(2 * np.pi)) < 4


@pytest.mark.parametrize("part", ["day_of_week", "month", "hour"])
def test_a_date_carries_its_calendar(part):
    rng = np.random.default_rng(0)
    when = pd.Timestamp("2015-01-01") + pd.to_timedelta(rng.integers(80_000, size=2000), unit="h")
    table = confounded(rng, np.resize([-1.0, 1.0], 24)[getattr(when, part)], when=when)
    assert errors_from(check(table, ["when"], **BLIND), 0) < 4


def test_a_rule_is_not_learned_from_confounding():
    decision = bd.decide(logs_of(sites(200, 1400), ["x", "site"], **BLIND), GAIN, rule=Constant())
    risks = decision.regret["risk"]
    assert abs(risks["new"] - risks["old"]) < 4 * 2.5 / np.sqrt(1400)


def test_a_dose_is_adjusted_for_through_the_dose_itself():
    rng = np.random.default_rng(0)
    site = rng.integers(150, size=1200)
    quality = rng.normal(size=150)[site]
    table = pd.DataFrame({"site": site, "arm": quality + rng.normal(size=1200)})
    table["y"] = 2 * quality + 0.5 * table["arm"] + rng.normal(size=1200)
    result = bd.evaluate(1.0, logs_of(table, [], cluster="site"), GAIN, baseline=-1.0)
    assert errors_from(result, 1.0) < 4 and np.ptp(result.interval) < 1


@pytest.mark.parametrize("exceptions", [0, 1])
def test_an_action_that_the_levels_determine_is_in_doubt(exceptions):
    table = sites(150, 1500)
    new = table.groupby("site")["y"].transform("mean") > 0
    new.iloc[:exceptions] = ~new.iloc[:exceptions]
    result = check(table.assign(arm=np.where(new, "new", "old")), ["site"], **BLIND)
    assert result.verdict == "experiment" and result.interval == (-np.inf, np.inf)


@pytest.mark.parametrize("design", [{"features": ["site"]}, {"features": [], "cluster": "site"}])
def test_small_levels_with_one_action_by_chance_do_not_block_a_trial(design):
    table = randomised(900, effect=0.6).assign(site=[f"s{i % 300}" for i in range(900)])
    assert check(table, outcome_model=DummyRegressor(), **design).verdict == "deploy"


def test_randomised_clusters_are_not_absorbed_even_as_features():
    rng = np.random.default_rng(0)
    school = np.arange(1200) % 30
    size, wealth = rng.normal(size=(2, 30))[:, school]
    new = school % 2 == 1
    y = new + size + rng.normal(size=1200)
    table = table_of(rng, new, y, school=pd.Categorical(school), size=size, wealth=wealth)
    result = check(table, ["school", "size", "wealth"], cluster="school", **BLIND)
    assert result.verdict == "deploy" and errors_from(result, 1) < 4


@pytest.mark.parametrize("propensity", [0.5, None])
def test_dropout_is_weighted_for_by_arm_and_features(propensity):
    table = with_dropout(3000)
    result = check(table, ["young"], propensity=propensity, outcome_model=DummyRegressor())
    assert errors_from(result, 0) < 4 and np.ptp(result.interval) < 0.6
    assert "propensity_mismatch" not in codes(result)


def test_the_complete_rows_are_weighted_to_the_mix_of_all_rows():
    table = with_dropout(1500)
    sample = logs_of(table, ["x", "young"]).sample
    young = np.average(sample.units["young"], weights=sample.trial.weight)
    assert young == pytest.approx(table["young"].mean(), abs=5e-4)


@pytest.mark.parametrize(
    ("table", "design"),
    [
        (sites(150, 6000), {"features": ["site"]}),
        (pairs(3000), {"features": [], "cluster": "store"}),
        (with_dropout(6000), {"features": ["young"]}),
        (unequal_shares(60, 6000), {"features": ["store"]}),
        (unequal_shares(600, 6000), {"features": [], "cluster": "store"}),
    ],
    ids=["levels", "pairs", "dropout", "levels' shares", "clusters' shares"],
)
def test_partitions_are_adjusted_from_a_sample_of_their_rows(table, design, monkeypatch):
    monkeypatch.setattr("bayesdecide.partitioned.logs.SAMPLED", 2000)
    parts = dd.from_pandas(table.sample(frac=1, random_state=0, ignore_index=True), npartitions=3)
    result = bd.partitioned.evaluate("new", parts, GAIN, baseline="old", **ROLES, **design, **BLIND)
    in_memory = check(table, **design, **BLIND)
    assert "sampled" in codes(result) and errors_from(result, 0) < 4
    assert 0.9 < np.ptp(result.interval) / np.ptp(in_memory.interval) < 1.6


@pytest.mark.parametrize(
    ("table", "design"),
    [
        (repeat_customers(), {"cluster": "id"}),
        (repeat_customers(), {"cluster": "id", "propensity": 0.5, "clip": 0.55}),
        (unequal_shares(100, 1000), {"cluster": "store"}),
    ],
    ids=["uncompared rows", "clipped", "unequal shares"],
)
def test_partitions_treat_clusters_as_memory_does(table, design):
    options = {"features": ["x"], "outcome_model": DummyRegressor(), **design}
    parts = dd.from_pandas(table, npartitions=3)
    result = bd.partitioned.evaluate("new", parts, GAIN, baseline="old", **ROLES, **options)
    assert result.interval == pytest.approx(check(table, **options).interval, abs=1e-5)


def rare_harm(seed):
    rng = np.random.default_rng(seed)
    y = (rng.random(2000) < 0.02) * rng.exponential(1000, 2000) + rng.normal(size=2000)
    return table_of(rng, rng.random(2000) < 0.05, y)


@pytest.mark.long
@pytest.mark.parametrize(
    "run",
    [
        lambda seed: check(sites(200, 1400, seed), ["site"], **BLIND),
        lambda seed: check(pairs(300, seed=seed), cluster="store", **BLIND),
        lambda seed: check(with_dropout(1000, seed), ["young"], **BLIND),
        lambda seed: check(rare_harm(seed), loss=HARM, **BLIND),
    ],
    ids=["levels", "pairs", "dropout", "rare amounts"],
)
def test_nothing_is_seldom_deployed(run):
    results = [run(seed) for seed in range(200)]
    deployed = sum(result.verdict == "deploy" for result in results)
    missed = sum(not result.interval[0] <= 0 <= result.interval[1] for result in results)
    assert deployed <= stats.binom.ppf(0.999, 200, 0.025)
    assert missed <= stats.binom.ppf(0.999, 200, 0.05)
