"""Tables that are not what they seem: rows repeated by a join, and features that copy a role."""

import numpy as np
import pandas as pd
import pytest
from simulations import codes

import bayesdecide as bd
from bayesdecide.data.trial import read_trial, trusted_tables

FINE = ["x", "z"]
COARSE = ["age", "site"]


def customers(rows=600, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "x": rng.normal(size=rows),
            "z": rng.uniform(-1, 1, rows),
            "age": rng.integers(18, 70, rows),
            "site": rng.integers(3, size=rows),
            "store": rng.integers(rows // 4, size=rows),
            "arm": rng.integers(2, size=rows),
            "noise": rng.normal(size=rows),
        }
    )
    return table.assign(y=table["x"] + table["arm"] * (table["z"] + 1) + rng.normal(size=rows))


def read(table, features, **options):
    return read_trial(table, "y", "arm", features, **options)


def joined(table, copies):
    """Repeat each row so many times, beside a column that differs between the copies."""
    table = table.loc[table.index.repeat(copies)].reset_index(drop=True)
    return table.assign(order_id=table.index)


def changed(values, rows, to=0):
    return values.mask(values.index < rows, to)


OUTCOMES = {
    "continuous": lambda t: t["y"],
    "rounded": lambda t: t["y"].round(1),
    "binary": lambda t: t["y"] > 0.5,
    "rare": lambda t: t["y"] > 3,
    "mostly zero": lambda t: np.exp(t["y"]).round(2) * (t["y"] > 2),
    "little noise": lambda t: (t["age"] + 10 * t["arm"] + 0.3 * t["noise"]).round(),
}


@pytest.mark.parametrize("features", [FINE, COARSE, ["store"], ["site"], []], ids=str)
@pytest.mark.parametrize("outcome", OUTCOMES.values(), ids=OUTCOMES)
def test_rows_that_repeat_by_nature_pass(outcome, features):
    for seed in range(3):
        assert codes(read(customers(seed=seed).assign(y=outcome), features)) == []


@pytest.mark.parametrize("outcome", OUTCOMES.values(), ids=OUTCOMES)
def test_members_of_a_store_that_was_assigned_whole_are_no_copies(outcome):
    table = customers().assign(arm=lambda t: t["store"] % 2, size=lambda t: np.sqrt(t["store"]))
    assert codes(read(table.assign(y=outcome), ["size"])) == []


def test_revenue_that_a_products_price_fixes_is_not_refused():
    table = customers(3000)
    price = np.sqrt(table["store"] + 1) * (1 - 0.1 * table["arm"])
    table["y"] = price * (table["y"] > 0)
    assert codes(read(table, ["store"])) == []
    assert codes(read(table, [])) == ["repeated_rows"]


def test_the_supported_work_trial_passes():
    table = bd.datasets.supported_work()
    features = table.columns.drop(["earnings", "arm"])
    assert codes(read_trial(table, "earnings", "arm", features)) == []


@pytest.mark.parametrize("copies", [3, np.resize([2, 1, 1], 600)], ids=["all", "a third"])
@pytest.mark.parametrize(
    ("outcome", "features"),
    [*((name, FINE) for name in OUTCOMES), ("continuous", COARSE), ("continuous", [])],
    ids=str,
)
def test_a_join_is_refused(outcome, features, copies):
    with pytest.raises(bd.InputError, match=r"after a join.*drop_duplicates"):
        read(joined(customers().assign(y=OUTCOMES[outcome]), copies), features)


def test_a_table_of_discrete_columns_is_refused_if_multiplied_whole():
    with pytest.raises(bd.InputError, match="after a join"):
        read(joined(customers().assign(y=OUTCOMES["binary"]), 2), COARSE)


@pytest.mark.parametrize("reader", [bd.fit, bd.Logs])
def test_the_refusal_names_the_columns_and_the_first_rows(reader):
    words = "1,200 of 1,800 rows duplicate another in all of 'y', 'arm', 'x', 'z' .rows 0, 1, 2; "
    with pytest.raises(bd.InputError, match=words):
        reader(joined(customers(), 3), outcome="y", action="arm", features=FINE)


@pytest.mark.parametrize("outcome", ["continuous", "binary"])
def test_a_few_repeats_are_reported(outcome):
    table = customers().assign(y=OUTCOMES[outcome])
    (note,) = read(pd.concat([table, table.head(6)], ignore_index=True), FINE).diagnostics
    assert note.code == "repeated_rows"
    assert "6 of 606 rows" in note.message
    assert "rows 0, 600" in note.message


def test_logs_accept_copies_inside_a_cluster_and_a_fit_does_not():
    table = joined(customers(), 10)
    roles = {"outcome": "y", "action": "arm", "features": FINE, "cluster": "store"}
    assert "repeated_rows" not in codes(bd.Logs(table, **roles).sample.trial)
    with pytest.raises(bd.InputError, match="after a join"):
        bd.fit(table, **roles)
    with pytest.raises(bd.InputError, match="after a join"):
        bd.Logs(table.assign(store=table.index % 50), **roles)


def test_rows_that_the_user_numbers_as_separate_units_are_only_reported():
    table = joined(customers(), 2)
    assert codes(read(table, [*FINE, "order_id"])) == ["identifier", "repeated_rows"]


def test_tables_are_trusted_only_inside_the_block():
    table = joined(customers(), 2)
    with trusted_tables():
        assert codes(read(table, FINE)) == []
    with pytest.raises(bd.InputError, match="after a join"):
        read(table, FINE)


NEAR_COPIES = {
    "a few cells changed": lambda t: changed(t["y"], 10),
    "a wild cell": lambda t: changed(t["y"], 1, to=1e9),
    "gaps": lambda t: changed(t["y"], 3).mask(t["z"] > 0.5),
    "rounded": lambda t: changed(t["y"].round(), 3, to=4),
    "rescaled": lambda t: 5 - 1000 * changed(t["y"], 3),
    "a trace of noise": lambda t: t["y"] + 0.02 * t["noise"],
}


@pytest.mark.parametrize("copy", NEAR_COPIES.values(), ids=NEAR_COPIES)
def test_a_near_copy_of_the_outcome_is_refused(copy):
    with pytest.raises(bd.InputError, match="'leak' is a near copy of the outcome"):
        read(customers().assign(leak=copy), ["x", "leak"])


@pytest.mark.parametrize("outcome", ["binary", "mostly zero"])
def test_a_near_copy_of_an_outcome_with_many_ties_is_refused(outcome):
    table = customers(3000).assign(y=OUTCOMES[outcome]).astype({"y": float})
    with pytest.raises(bd.InputError, match="near copy"):
        read(table.assign(leak=changed(table["y"], 3, to=table["y"] == 0).astype(float)), ["leak"])


def test_many_changed_cells_leave_a_suspicion_that_is_reported():
    table = customers()
    assert codes(read(table.assign(leak=changed(table["y"], 40)), ["leak"])) == ["near_copy"]


HONEST = {
    "correlation 0.99": lambda t: (t["x"], t["x"] + 0.14 * t["noise"]),
    "money": lambda t: (np.exp(2 * t["x"]), np.exp(2 * t["x"] + 0.1 * t["noise"])),
    "same zeros": lambda t: (t["x"] * (t["x"] > 1), (t["x"] + 0.2 * t["noise"]) * (t["x"] > 1)),
    "small effect": lambda t: (t["x"], t["x"] + 0.01 * t["arm"] + 0.005 * t["noise"]),
    "effect of mean zero": lambda t: (t["x"], t["x"] + 0.03 * t["arm"] * t["z"]),
    "rare event": lambda t: (t["x"], t["x"] + 0.2 * t["noise"] > 1.5),
}


@pytest.mark.parametrize("pair", HONEST.values(), ids=HONEST)
def test_a_strong_predictor_passes(pair):
    table = customers()
    table["before"], table["y"] = pair(table)
    assert codes(read(table, ["before", "z"])) == []


def test_a_status_that_seldom_changes_is_not_refused():
    table = customers(2000).assign(before=lambda t: t["x"] > 0)
    table["y"] = table["before"] ^ (table.index < 25)
    assert codes(read(table, ["before", "z"])) == ["near_copy"]


def test_a_near_copy_of_the_action_is_reported():
    table = customers()
    for overridden, expected in ((6, ["near_copy"]), (60, [])):
        table["received"] = changed(table["arm"], overridden, to=1 - table["arm"])
        assert codes(read(table, ["received"])) == expected
    table["arm"] = table["z"]
    assert codes(read(table.assign(taken=changed(table["z"], 6)), ["taken"])) == ["near_copy"]
