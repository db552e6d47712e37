"""A limit's group and a Series of costs reach the units that were meant, or are refused."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from simulations import FEATURES, LOSS, trial

import bayesdecide as bd
from bayesdecide.constraints import Budget, Capacity, Eligible, Floor

UNITS = pd.DataFrame(
    {
        "site": ["East", "East", "West", "North"],
        "vip": [True, False, True, False],
        "code": [1, 2, 2, 3],
        "zip": ["01", "02", "02", "1"],
        "day": pd.to_datetime(["2024-01-01", "2024-01-02", "2024-01-02", "2024-01-03"]),
    }
)
LOSSES = pd.DataFrame({"no": 0.0, "yes": [-1.0] * 4})


@pytest.mark.parametrize(
    ("group", "treated"),
    [
        ({"site": " east"}, [0, 1]),
        ({"vip": 1}, [0, 2]),
        ({"vip": "false"}, [1, 3]),
        ({"code": "2.0"}, [1, 2]),
        ({"code": np.array([1, 3])}, [0, 3]),
        ({"zip": 1}, [3]),
        ({"day": "2024-01-02"}, [1, 2]),
    ],
    ids=str,
)
def test_a_groups_values_are_matched_as_labels(group, treated):
    policy = bd.solve(LOSSES, UNITS, constraints=[Eligible("yes", group)])
    assert np.flatnonzero(policy.actions == "yes").tolist() == treated


@pytest.mark.parametrize(
    "limit",
    [
        Eligible("yes", {"site": "Eats"}),
        Capacity("yes", count=1, group={"site": ["East", "Eats"]}),
        Floor("yes", count=1, group={"vip": True, "site": ["West", "Eats"]}),
    ],
    ids=str,
)
def test_a_value_that_matches_nobody_is_refused_with_the_levels(limit):
    with pytest.raises(bd.InputError, match=r"'Eats' in column 'site'.*'East', 'West', 'North'"):
        bd.solve(LOSSES, UNITS, constraints=[limit])


def test_a_value_that_two_levels_could_mean_is_refused():
    with pytest.raises(bd.InputError, match="holds 'a', 'A'"):
        bd.solve(
            LOSSES, UNITS.assign(site=list("aAbb")), constraints=Eligible("yes", {"site": "a"})
        )


def test_one_unit_outside_a_known_group_is_simply_not_eligible(posterior, data):
    limit, outsider = Eligible("treated", {"site": "east"}), data[data["site"] == "west"].head(1)
    assert bd.decide(posterior, LOSS, outsider, constraints=limit).actions.item() == "control"
    with pytest.raises(bd.InputError, match="No unit has 'eats'"):
        bd.decide(posterior, LOSS, constraints=Eligible("treated", {"site": "eats"}))


def test_a_group_is_checked_against_every_partition(posterior, data):
    people = dd.from_pandas(data.assign(shop=np.repeat(["A", "B", "C"], 200)), npartitions=3)
    limit = Capacity("treated", count=0, group={"shop": ["a", "c"]})
    treated = bd.partitioned.decide(posterior, LOSS, people, constraints=limit).to_frame().compute()
    assert set(treated.loc[treated["action"] == "treated", "shop"]) == {"B"}
    with pytest.raises(bd.InputError, match=r"No unit has 'd'.*'A', 'B', 'C'"):
        bd.partitioned.decide(
            posterior, LOSS, people, constraints=Eligible("treated", {"shop": "d"})
        )


@pytest.fixture(scope="module")
def price(data):
    return pd.Series(np.linspace(0, 1, len(data)), data.index)


@pytest.fixture(scope="module")
def strangers():
    return trial(seed=5)


def costing(price):
    return bd.losses.NetBenefit(1, cost={"treated": price})


def test_a_series_serves_its_own_units_in_any_order_or_number(posterior, data, price):
    decision = bd.decide(posterior, costing(price))
    for units in (data.sample(50, random_state=0), data.head(20), data[FEATURES]):
        expected = decision.actions[units.index]
        assert decision.policy.predict(units).equals(expected)
        assert bd.decide(posterior, costing(price), units).actions.equals(expected)
    assert not price.attrs


def test_a_series_serves_the_new_table_that_it_came_with(posterior, strangers):
    price = strangers["age"] * strangers["score"] / 100
    by_column = bd.decide(posterior, costing("price"), strangers.assign(price=price))
    assert bd.decide(posterior, costing(price), strangers).actions.equals(by_column.actions)


def test_a_series_serves_some_rows_of_a_new_table(posterior):
    pool = trial(rows=300, seed=6)
    price = 1.0 * pool["age"].between(30, 50)
    expected = bd.decide(posterior, costing("price"), pool.assign(price=price)).actions
    for units in (pool.sort_values("site"), pool[pool["site"] == "west"], pool.head(100)):
        assert bd.decide(posterior, costing(price), units).actions.equals(expected[units.index])


def test_a_series_is_never_charged_to_other_units(posterior, data, strangers, price):
    decision = bd.decide(posterior, costing(price))
    logs = bd.Logs(strangers, outcome="y", action="arm", features=FEATURES)
    table = pd.DataFrame({"control": 0.0, "treated": price})
    attempts = [
        lambda: decision.policy.predict(strangers),
        lambda: decision.policy.predict(data.sample(frac=1, random_state=0, ignore_index=True)),
        lambda: bd.decide(posterior, costing(price), strangers.head(100)),
        lambda: bd.decide(posterior, costing(data["age"]), strangers),
        lambda: bd.decide(posterior, decision.loss, strangers),
        lambda: bd.decide(
            posterior, LOSS, strangers.head(9), constraints=Budget(total=1, cost=table)
        ),
        lambda: bd.evaluate(decision, logs),
        lambda: bd.decide(posterior, costing(price), strangers),
        lambda: bd.decide(posterior, costing(data["age"] / 50), strangers),
        lambda: bd.decide(posterior, costing(strangers["age"]), data),
        lambda: bd.decide(posterior, costing(data["age"] / 50), strangers.head(2)),
        lambda: bd.decide(
            posterior, costing(data["site"] == "east"), strangers.assign(site="west")
        ),
    ]
    for attempt in attempts:
        with pytest.raises(bd.InputError, match="another table"):
            attempt()


def test_a_slice_includes_its_ends_in_single_precision():
    units = pd.DataFrame({"risk": np.float32([0.05, 0.1, 0.7, 0.9])})
    losses = pd.DataFrame({"no": 0.0, "yes": [-1.0] * 4})
    only = Eligible("yes", {"risk": slice(0.1, 0.7)})
    policy = bd.solve(losses, units, rule=bd.rules.Tree(1), constraints=only)
    assert policy.predict(units).tolist() == ["no", "yes", "yes", "no"]


@pytest.mark.parametrize(
    ("interval", "message"), [(slice(70, 10), "No unit's 'risk'"), (slice("a", "b"), "lowest")]
)
def test_a_slice_that_cannot_be_meant_is_refused(interval, message):
    losses = pd.DataFrame({"no": 0.0, "yes": [-1.0] * 2})
    with pytest.raises(bd.InputError, match=message):
        bd.solve(
            losses,
            pd.DataFrame({"risk": [20, 30]}),
            constraints=Eligible("yes", {"risk": interval}),
        )


def test_a_rule_with_a_series_for_its_group_refuses_other_units(data, strangers):
    losses = pd.DataFrame({"no": 0.0, "yes": data["score"]})
    limit = Eligible("yes", data["age"] > 40)
    policy = bd.solve(losses, data, rule=bd.rules.Threshold(["score"]), constraints=limit)
    assert policy.predict(data.tail(9)).equals(policy.actions.tail(9))
    with pytest.raises(bd.InputError, match="another table"):
        policy.predict(strangers)
