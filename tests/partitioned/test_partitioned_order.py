"""Results do not depend on how Dask orders the rows and cuts them into partitions."""

import gc
import pickle

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from simulations import FEATURES, LOSS, trial

import bayesdecide as bd
from bayesdecide.constraints import Budget, Capacity
from bayesdecide.data.trial import Roles
from bayesdecide.partitioned import logs, sampling
from bayesdecide.partitioned.tables import Partitions

ROLES = {"outcome": "y", "action": "arm", "features": FEATURES}
DESIGN = {"estimator": "ipw", "propensity": 0.5}
BUDGET = Budget(total=300, cost={"treated": "price"})


@pytest.fixture(scope="module")
def people():
    prices = np.random.default_rng(7).uniform(1, 4, 600).round(3)
    return trial(600, seed=7).assign(id=np.arange(600), price=prices)


@pytest.fixture(scope="module")
def few(posterior):
    return posterior.thinned(100)


@pytest.fixture(scope="module")
def rule():
    units = pd.DataFrame({"score": np.linspace(-1, 1, 100)})
    losses = pd.DataFrame({"control": 0.0, "treated": -units["score"]})
    limit = Capacity("treated", share=0.3)
    return bd.solve(losses, units, rule=bd.rules.Threshold("score"), constraints=limit)


def unstable(table):
    """What a shuffle and a repartition may do: each computation deals the rows out afresh."""

    def reordered(part):
        return part.sample(frac=1, random_state=np.random.default_rng())

    whole = dd.from_pandas(table, npartitions=1)
    return whole.map_partitions(reordered, meta=whole._meta).repartition(npartitions=3)


def merged(table):
    prices = table[["id", "price"]].sample(frac=1, random_state=0, ignore_index=True)
    others = dd.from_pandas(table.drop(columns="price"), npartitions=3)
    return others.merge(dd.from_pandas(prices, npartitions=3), on="id")


def shuffled(table):
    return dd.from_pandas(table, npartitions=3).shuffle("site").repartition(npartitions=5)


def filtered(table):
    extra = pd.concat([table.assign(id=-1), table], ignore_index=True)
    parts = dd.from_pandas(extra, npartitions=4)
    return parts[parts["id"] >= 0].reset_index(drop=True)  # so the labels repeat


def by_id(result):
    return result.to_frame().compute().sort_values("id")


def assert_as_in_memory(table, people, few, rule, folder):
    applied = bd.partitioned.apply(rule, table)
    applied.to_parquet(folder)
    written = pd.read_parquet(folder).sort_values("id")
    assert written["action"].tolist() == rule.predict(people).tolist()
    pd.testing.assert_frame_equal(applied.limits, rule.apply(people).limits)
    for constraints in ((), BUDGET):
        in_parts = bd.partitioned.decide(few, LOSS, table, constraints=constraints)
        expected = bd.decide(few, LOSS, people, constraints=constraints)
        assert by_id(in_parts)["action"].tolist() == expected.actions.tolist()
        assert in_parts.interval == pytest.approx(expected.interval, abs=1e-6)
    in_parts = bd.partitioned.evaluate(rule, table, LOSS, **ROLES, **DESIGN)
    expected = bd.evaluate(rule, bd.Logs(people, **ROLES, **DESIGN), LOSS)
    pd.testing.assert_frame_equal(in_parts.to_frame(), expected.to_frame(), atol=1e-6)
    pd.testing.assert_frame_equal(in_parts.limits, expected.limits)


@pytest.mark.parametrize(
    "arranged",
    [unstable, *(pytest.param(f, marks=pytest.mark.long) for f in (merged, shuffled, filtered))],
)
def test_each_row_gets_its_result_in_memory(arranged, people, few, rule, tmp_path):
    assert_as_in_memory(arranged(people), people, few, rule, tmp_path)


@pytest.mark.slow
def test_each_row_gets_its_result_in_memory_on_a_cluster(people, few, rule, tmp_path):
    from distributed import Client

    with Client(n_workers=2, threads_per_worker=2, dashboard_address=None):
        for arranged in (unstable, merged, shuffled, filtered):
            assert_as_in_memory(arranged(people), people, few, rule, tmp_path / arranged.__name__)


@pytest.mark.long
def test_a_lost_worker_never_mismatches_rows_and_a_pickle_outlives_the_cluster(people, rule):
    from distributed import Client

    with Client(processes=False, n_workers=1, dashboard_address=None) as client:
        steady = bd.partitioned.apply(rule, dd.from_pandas(people, npartitions=3))
        shifting = bd.partitioned.apply(rule, unstable(people))
        saved = pickle.dumps(shifting)
        for n_workers in (0, 1):
            client.cluster.scale(n_workers)
            client.sync(client.cluster._correct_state)
        assert by_id(steady)["action"].tolist() == rule.predict(people).tolist()
        with pytest.raises(bd.InputError, match="worker was lost"):
            by_id(shifting)
    assert by_id(pickle.loads(saved))["action"].tolist() == rule.predict(people).tolist()


@pytest.mark.parametrize("limit", [Capacity("treated", count=101), Budget(total=50)], ids=str)
def test_ties_at_the_margin_are_broken_as_in_memory(few, people, limit):
    alike = people.assign(age=40, site="east", score=people["score"].round())
    uneven = dd.from_pandas(alike, npartitions=1).repartition(divisions=[0, 7, 500, 599])
    in_parts = bd.partitioned.decide(few, LOSS, uneven, constraints=limit)
    expected = bd.decide(few, LOSS, alike, constraints=limit).actions
    assert expected[alike["score"] == 1].nunique() == 2
    assert by_id(in_parts)["action"].tolist() == expected.tolist()


@pytest.mark.long
def test_ties_in_rows_of_no_fixed_order_change_only_who_is_served(few, people):
    alike = people.assign(age=40, site="east", score=people["score"].round())
    limit = Budget(total=50)
    in_parts = bd.partitioned.decide(few, LOSS, unstable(alike), constraints=limit)
    assert in_parts.gain == pytest.approx(bd.decide(few, LOSS, alike, constraints=limit).gain)
    rows = in_parts.to_frame().compute()
    in_that_order = bd.decide(few, LOSS, rows[alike.columns], constraints=limit)
    assert rows["action"].tolist() == in_that_order.actions.tolist()


def drawn(table, size, columns=("x",)):
    options = {"roles": Roles("y", "arm"), "cluster": None, "columns": columns, "seed": 0}
    return sampling.draw_sample(Partitions.of(table), size=size, **options).table


def test_the_sample_is_the_same_however_the_rows_lie(monkeypatch):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.integers(900, size=3000), "arm": "a", "y": 1.0})
    table.loc[[5, 2900], "arm"] = "rare"
    in_order = drawn(dd.from_pandas(table, npartitions=2), size=300)
    monkeypatch.setattr(sampling, "_KEYS_PER_BUCKET", 1000)
    assert in_order.to_dict("list") == drawn(unstable(table), size=300).to_dict("list")
    assert "rare" in in_order["arm"].tolist()
    assert abs(len(in_order) - 300) < 4 * np.sqrt(300)


def test_equal_rows_are_sampled_one_by_one_from_all_over_the_table():
    place = np.arange(8000)
    table = pd.DataFrame({"arm": np.where(place % 2, "a", "b"), "y": 1.0, "place": place})
    sample = drawn(dd.from_pandas(table, npartitions=2), size=2000, columns=())
    by_eighth = np.bincount(sample["place"] // 1000, minlength=8)
    assert np.abs(by_eighth - 250).max() < 4 * np.sqrt(250 * 0.75)


@pytest.mark.long
def test_an_evaluation_from_a_sample_is_the_same_however_the_rows_lie(people, rule, monkeypatch):
    monkeypatch.setattr(logs, "SAMPLED", 300)
    one, other = (
        bd.partitioned.evaluate(rule, arranged(people), LOSS, **ROLES)
        for arranged in (merged, unstable)
    )
    pd.testing.assert_frame_equal(one.to_frame(), other.to_frame(), atol=1e-8)


def test_a_pickle_outlives_the_temporary_files(few, people, tmp_path):
    with dask.config.set({"temporary-directory": str(tmp_path)}):
        decision = bd.partitioned.decide(few, LOSS, unstable(people), constraints=BUDGET)
    saved, interval, frame = pickle.dumps(decision), decision.interval, decision.to_frame()
    del decision
    gc.collect()
    expected = frame.compute()
    assert any(tmp_path.iterdir())
    del frame
    gc.collect()
    assert not any(tmp_path.iterdir())
    restored = pickle.loads(saved)
    assert restored.interval == interval
    pd.testing.assert_frame_equal(restored.to_frame().compute(), expected)


def test_what_is_not_a_function_of_the_row_is_refused(few, rule, people):
    table, price = filtered(people), people["price"]
    priced = bd.losses.NetBenefit(1, cost={"treated": price})

    def above_median(units):
        return units["score"] > units["score"].median()

    def treat_above_median(units):
        return np.where(above_median(units), "treated", "control")

    def decide(loss=LOSS, **options):
        return bd.partitioned.decide(few, loss, table, **options)

    def evaluate(policy):
        return bd.partitioned.evaluate(policy, table, LOSS, **ROLES, **DESIGN)

    for call, cause in [
        (lambda: bd.partitioned.apply(rule, table, weights=price), "column's name"),
        (lambda: decide(priced), "column's name"),
        (lambda: decide(constraints=Capacity("treated", count=9, group=price > 2)), "column's"),
        (lambda: decide(constraints=Capacity("treated", count=9, group=above_median)), "beside"),
        (lambda: evaluate(people["arm"]), "column's name"),
        (lambda: evaluate(people["arm"].tolist()), "lists an action"),
        (lambda: evaluate(treat_above_median), "beside other rows"),
    ]:
        with pytest.raises(bd.InputError, match=cause):
            call()
