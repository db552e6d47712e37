"""A table in partitions gets the result that it would in memory."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from simulations import FEATURES, LOSS, codes, trial

import bayesdecide as bd
from bayesdecide.cli import main
from bayesdecide.constraints import Budget, Capacity, Downside, Eligible, Floor, Parity
from bayesdecide.partitioned import allocating, logs

ROLES = {"outcome": "y", "action": "arm", "features": FEATURES}
PRICE = {"treated": "price"}


@pytest.fixture(scope="module")
def units():
    """Sorted by gain, so that no partition is like the whole."""
    table, rng = trial(900, seed=5), np.random.default_rng(5)
    table = table.assign(
        price=rng.integers(1, 9, 900), w=rng.uniform(0.2, 2, 900) * (2 + (table["score"] > 0))
    )
    return table.assign(shop=rng.integers(40, size=900)).sort_values("score", ignore_index=True)


@pytest.fixture(scope="module")
def few(posterior):
    return posterior.thinned(100)


@pytest.fixture(scope="module")
def rule(few):
    return bd.decide(
        few, LOSS, rule=bd.rules.Threshold("score"), constraints=Capacity("treated", share=0.3)
    ).policy


def split(table, parts=3):
    return dd.from_pandas(table, npartitions=parts)


def assert_same(in_parts, expected):
    table = in_parts.to_frame().compute()
    assert table["action"].tolist() == expected.actions.tolist()
    np.testing.assert_allclose(table["gain"], expected.to_frame()["gain"], atol=1e-6)
    assert (in_parts.gain, *in_parts.interval) == pytest.approx(
        (expected.gain, *expected.interval), abs=1e-6
    )
    assert in_parts.counts.tolist() == expected.counts.tolist()
    pd.testing.assert_frame_equal(in_parts.limits.iloc[:, :3], expected.limits.iloc[:, :3])


@pytest.mark.parametrize(
    ("constraints", "weights"),
    [
        ((), "w"),
        ([Capacity("treated", count=101)], None),
        ([Budget(total=700, cost=PRICE), Eligible("treated", {"age": slice(20, 60)})], None),
        (
            [Capacity("treated", share=0.2), Floor("treated", share=0.3, group={"site": "east"})],
            None,
        ),
        ([Parity("treated", "old", 0.01)], None),
    ],
)
def test_the_decision_is_the_one_made_in_memory(few, units, monkeypatch, constraints, weights):
    monkeypatch.setattr(allocating, "_CORE_SIZE", 0)
    monkeypatch.setattr(allocating, "_LEAST_CORE_PER_PARTITION", 40)
    units = units.assign(old=units["age"] + 20 * units["score"] > 45)
    options = {"constraints": constraints, "weights": weights}
    assert_same(
        bd.partitioned.decide(few, LOSS, split(units), **options),
        bd.decide(few, LOSS, units, **options),
    )


def test_a_weighted_budget_is_within_its_stated_gap_of_the_best(few, units, monkeypatch):
    monkeypatch.setattr(allocating, "_CORE_SIZE", 0)
    monkeypatch.setattr(allocating, "_LEAST_CORE_PER_PARTITION", 2)
    options = {"constraints": Budget(per_unit=0.8, cost=PRICE), "weights": "w"}
    in_parts = bd.partitioned.decide(few, LOSS, split(units), **options)
    best = bd.decide(few, LOSS, units, **options)
    treated = in_parts.to_frame().compute()["action"] == "treated"
    assert in_parts.limits["use"].item() == pytest.approx(
        np.average(treated * units["price"], weights=units["w"])
    )
    assert in_parts.limits["use"].item() <= 0.8
    assert (
        in_parts.gain - 1e-7
        <= best.gain
        <= in_parts.gain + in_parts.gap + 1e-7
        < in_parts.gain + 0.005
    )
    assert in_parts.status == "bounded" and "No choice is better by more than" in str(in_parts)


def test_tied_units_share_the_places(few, units, monkeypatch):
    monkeypatch.setattr(allocating, "_CORE_SIZE", 0)
    monkeypatch.setattr(allocating, "_LEAST_CORE_PER_PARTITION", 10)
    alike = units.assign(age=40, site="east", score=1.0)
    in_parts = bd.partitioned.decide(
        few, LOSS, split(alike), constraints=Capacity("treated", count=401)
    )
    assert in_parts.counts["treated"] == 401


def test_a_baseline_among_equally_cheap_actions_is_called_a_guess(few, units):
    free, parts = bd.losses.NetBenefit(1), split(units.head(60))
    assert "guessed_baseline" in codes(bd.partitioned.decide(few, free, parts))
    named = bd.partitioned.decide(few, free, parts, baseline="control")
    assert "guessed_baseline" not in codes(named)


def test_empty_partitions_and_strangers(few, units):
    table = split(units.assign(site=units["site"].replace("west", "south")), 5)
    table = table[table["score"] > 0]
    in_parts, expected = (
        bd.partitioned.decide(few, LOSS, table),
        bd.decide(few, LOSS, table.compute()),
    )
    assert_same(in_parts, expected)
    assert f"{(~expected.to_frame()['supported']).sum()} units: site has a level" in repr(in_parts)


def test_a_rule_and_its_limits_are_measured_on_the_whole(rule, units):
    units = units.assign(score=(units["score"] + 0.5).mask(units.index == 3))
    in_parts, expected = (
        bd.partitioned.apply(rule, split(units), weights="w"),
        rule.apply(units, "w"),
    )
    assert in_parts.to_frame().compute()["action"].tolist() == expected.actions.tolist()
    pd.testing.assert_frame_equal(in_parts.limits, expected.limits)
    assert "! Broken" in repr(in_parts)
    assert codes(in_parts) == ["unsupported"]


@pytest.mark.parametrize(
    "options",
    [
        {"estimator": "ipw", "propensity": 0.5, "weights": "w"},
        {"estimator": "ipw", "propensity": {"control": 0.5, "treated": 0.5}, "cluster": "shop"},
        {"outcome_model": "posterior", "propensity": 0.5},
    ],
)
def test_the_evaluation_is_the_one_made_in_memory(few, rule, units, monkeypatch, options):
    monkeypatch.setattr(logs, "SAMPLED", 400)
    options = {name: few if value == "posterior" else value for name, value in options.items()}
    units = units.sort_values("arm", ignore_index=True)  # so most partitions have a single action
    in_parts = bd.partitioned.evaluate(rule, split(units, 6), LOSS, **ROLES, **options)
    expected = bd.evaluate(rule, bd.Logs(units, **ROLES, **options), LOSS)
    pd.testing.assert_frame_equal(
        in_parts.to_frame(), expected.to_frame(), atol=1e-5, check_like=True
    )
    assert in_parts.value_interval == pytest.approx(expected.value_interval, abs=1e-5)
    assert (in_parts.rows, in_parts.verdict) == (expected.rows, expected.verdict)
    assert "sampled" in codes(in_parts)


@pytest.mark.parametrize(
    "options",
    [
        {"estimator": "ipw", "propensity": 0.5, "weights": "w"},
        {"estimator": "ipw", "propensity": {"control": 0.5, "treated": 0.5}, "cluster": "shop"},
        {"outcome_model": "posterior", "propensity": 0.5},
        {"outcome_model": "posterior", "estimator": "direct", "cluster": "shop"},
    ],
)
def test_dropout_and_confounders_are_adjusted_for_as_in_memory(few, rule, units, options):
    options = {name: few if value == "posterior" else value for name, value in options.items()}
    # One partition has no outcome at all, and others have a single action.
    units = units.assign(y=units["y"].mask(units.index % 9 == 0)).sort_values(
        "arm", ignore_index=True
    )
    units.loc[:149, "y"] = np.nan
    in_parts = bd.partitioned.evaluate(rule, split(units, 6), LOSS, **ROLES, **options)
    expected = bd.evaluate(rule, bd.Logs(units, **ROLES, **options), LOSS)
    pd.testing.assert_frame_equal(in_parts.to_frame(), expected.to_frame(), atol=1e-5)
    assert in_parts.value_interval == pytest.approx(expected.value_interval, abs=1e-5)
    assert (in_parts.rows, in_parts.headline) == (expected.rows, expected.headline)


def test_cross_fitted_models_score_each_row_as_in_memory(rule, units):
    options = ROLES | {"cluster": "shop"}
    units = units.head(450)
    in_parts = bd.partitioned.evaluate(rule, split(units), LOSS, baseline="logged", **options)
    expected = bd.evaluate(rule, bd.Logs(units, **options), LOSS, baseline="logged")
    pd.testing.assert_frame_equal(in_parts.to_frame(), expected.to_frame())


def test_mistakes_are_named(few, rule, data, units, tmp_path):
    conflicting = [Capacity("treated", count=5), Floor("treated", count=9)]
    for call, cause in [
        (
            lambda: bd.partitioned.decide(few, LOSS, split(units), constraints=conflicting),
            "together",
        ),
        (lambda: bd.partitioned.decide(few, LOSS, split(units), constraints=Downside()), "at once"),
        (lambda: bd.partitioned.decide(few, LOSS, split(units.drop(columns="age"))), "'age'"),
        (lambda: bd.partitioned.decide(few, LOSS, units), "needs no partitions"),
        (lambda: bd.partitioned.decide(few, LOSS, tmp_path / "absent"), "no folder"),
        (lambda: bd.partitioned.apply(rule, tmp_path), "no rows|cannot be read"),
        (lambda: bd.decide(few, LOSS, split(units)), "bayesdecide.partitioned"),
        (lambda: bd.partitioned.evaluate(rule, split(data), LOSS, **ROLES), "no evidence"),
    ]:
        with pytest.raises(bd.InputError, match=cause):
            call()


@pytest.fixture(scope="module")
def decided(few, units):
    return bd.partitioned.decide(few, LOSS, split(units))


def test_a_decision_in_partitions_is_no_policy(decided, rule, units):
    parts = split(units)
    for call in (
        lambda: bd.partitioned.apply(decided, parts),
        lambda: bd.partitioned.evaluate(decided, parts, LOSS, **ROLES),
        lambda: bd.partitioned.evaluate(rule, parts, LOSS, baseline=decided, **ROLES),
    ):
        with pytest.raises(bd.InputError, match="keeps its actions with the workers"):
            call()


TAKE_A_DECISION = {
    "evaluate": bd.evaluate,
    "evaluate on logs": lambda decision: bd.evaluate(decision, bd.Logs(trial(), **ROLES), LOSS),
    "gain_curve": bd.gain_curve,
    "report": lambda decision: bd.report(decision, "report.html"),
    "plot": bd.plot,
    "loss_sensitivity": bd.studies.loss_sensitivity,
    "prior_implications": bd.studies.prior_implications,
    "prior_sensitivity": bd.studies.prior_sensitivity,
    "sampling_regret": bd.studies.sampling_regret,
    "value_of_information": bd.studies.value_of_information,
}


@pytest.mark.parametrize("name", TAKE_A_DECISION)
def test_what_takes_a_decision_says_why_one_in_partitions_will_not_do(
    name, decided, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(bd.InputError, match="keeps its actions with the workers"):
        TAKE_A_DECISION[name](decided)


@pytest.mark.long
def test_saved_files_on_a_real_cluster(posterior, rule, units, tmp_path):
    from distributed import Client

    split(units).to_parquet(tmp_path / "units", write_index=False)
    bd.save(posterior, tmp_path / "fit.nc")
    bd.save(rule, tmp_path / "rule.json")
    limit, options = Budget(total=700, cost=PRICE), ROLES | {"propensity": 0.5}
    evaluated = bd.evaluate(rule, bd.Logs(units, **options), LOSS)
    with Client(n_workers=2, threads_per_worker=1, dashboard_address=None) as client:
        in_parts = bd.partitioned.decide(
            bd.load(tmp_path / "fit.nc"), LOSS, tmp_path / "units", constraints=limit
        )
        assert_same(in_parts, bd.decide(posterior, LOSS, units, constraints=limit))
        checked = bd.partitioned.evaluate(rule, tmp_path / "units", LOSS, **options)
        pd.testing.assert_frame_equal(checked.to_frame(), evaluated.to_frame())

        def run(*arguments):
            words = [*arguments, f"--out={tmp_path}/out", f"--dask={client.scheduler.address}"]
            result = CliRunner().invoke(main, list(map(str, words)))
            assert result.exit_code == 0, result.output
            return result.output

        priced = ["--value=1", "--cost=treated=0.5"]
        run("apply", tmp_path / "fit.nc", tmp_path / "units", *priced, "--budget=50")
        written = pd.read_parquet(tmp_path / "out" / "actions")
        assert (
            written["action"].tolist()
            == bd.decide(posterior, LOSS, units, constraints=Budget(total=50)).actions.tolist()
        )
        run("apply", tmp_path / "rule.json", tmp_path / "units")
        written = pd.read_parquet(tmp_path / "out" / "actions")
        assert written["action"].tolist() == rule.predict(units).tolist()
        assert written["price"].tolist() == units["price"].tolist()
        named = ["--outcome=y", "--action=arm", "--features=age,score,site", "--propensity=0.5"]
        printed = run(
            "evaluate", tmp_path / "units", f"--policy={tmp_path}/rule.json", *named, *priced
        )
        assert evaluated.headline in printed
