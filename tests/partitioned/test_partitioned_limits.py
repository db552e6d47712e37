"""A limit is counted on every row, and judged alike in memory, in partitions and on a network."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import bayesdecide as bd
from bayesdecide.constraints import Budget, Capacity, Eligible, Floor, Parity
from bayesdecide.partitioned import logs

GAIN = bd.losses.NetBenefit(1)
OPTIONS = {
    "outcome": "y",
    "action": "arm",
    "features": ["x"],
    "propensity": 0.5,
    "estimator": "ipw",
}


def experiment(n_rows, share=0.3, seed=0):
    """The action helps everyone, and exactly this share of the rows has x over zero."""
    rng = np.random.default_rng(seed)
    arm = rng.permutation(n_rows) % 2
    x = np.where(np.arange(n_rows) < round(share * n_rows), 1.0, -1.0)
    table = pd.DataFrame({"x": x, "arm": arm, "y": 5 * arm + rng.normal(size=n_rows)})
    return table.assign(
        price=rng.uniform(0.5, 1.5, n_rows),
        w=rng.uniform(1, 3, n_rows),
        area=np.where(np.arange(n_rows) % 2, "east", "west"),
    )


def rule_within(*constraints):
    units = experiment(100, seed=1)
    losses = pd.DataFrame({0: 0.0, 1: -units["x"]})
    return bd.solve(losses, units, rule=bd.rules.Threshold("x"), constraints=constraints)


def both_ways(rule, table, **options):
    parts = dd.from_pandas(table, npartitions=3)
    in_memory = bd.evaluate(rule, bd.Logs(table, **OPTIONS, **options), GAIN)
    in_parts = bd.partitioned.evaluate(rule, parts, GAIN, **OPTIONS, **options)
    pd.testing.assert_frame_equal(in_parts.limits, in_memory.limits)
    assert in_parts.verdict == in_memory.verdict
    return in_parts


@pytest.mark.parametrize(
    ("n_rows", "share", "verdict", "words"),
    [
        (300, 0.31, "deploy", "Deploy"),
        (300, 0.38, "experiment", "too few to tell"),
        (3000, 0.38, "reject", "breaks the limit"),
    ],
)
def test_few_rows_never_excuse_a_large_excess(n_rows, share, verdict, words, monkeypatch):
    monkeypatch.setattr(logs, "SAMPLED", 200)
    result = both_ways(rule_within(Capacity(1, share=0.3)), experiment(n_rows, share))
    assert result.limits["use"].item() == pytest.approx(share)
    assert result.verdict == verdict and words in result.headline


def test_rows_without_an_outcome_use_the_limit_too():
    table = experiment(1000, share=0.5)
    table.loc[:299, "y"] = np.nan
    result = both_ways(rule_within(Capacity(1, count=30)), table)
    assert result.limits.iloc[0].tolist() == [500, 300, False]


def test_every_kind_of_limit_is_counted_as_in_memory(monkeypatch):
    monkeypatch.setattr(logs, "SAMPLED", 200)
    rule = rule_within(
        Budget(per_unit=0.35, cost={1: "price"}),
        Floor(1, share=0.2, group={"area": "east"}),
        Parity(1, "area", 0.1),
        Eligible(1, {"price": slice(0, 2)}),
    )
    result = both_ways(rule, experiment(900, share=0.6), weights="w")
    assert result.limits["kept"].tolist() == [False, True, True, True]


def test_a_limit_that_the_logs_cannot_measure_is_not_taken_as_kept():
    rule, table = rule_within(Budget(per_unit=0.35, cost={1: "price"})), experiment(300)
    assert both_ways(rule, table).verdict == "deploy"
    table.loc[299, "price"] = np.nan
    result = both_ways(rule, table)
    assert result.verdict == "experiment" and "needs 'price'" in result.headline


def test_few_units_never_excuse_a_large_excess_on_a_network():
    pairs = pd.DataFrame({"source": np.arange(0, 400, 2), "target": np.arange(1, 400, 2)})
    network = bd.networks.Network(pairs)
    roles = {"outcome": "y", "action": "arm", "features": ["x"], "design": 0.5}
    rule = rule_within(Capacity(1, share=0.3))
    for share, verdict in [(0.3, "deploy"), (0.38, "experiment")]:
        on_network = bd.networks.NetworkLogs(experiment(400, share), network, **roles)
        assert bd.evaluate(rule, on_network, GAIN).verdict == verdict
