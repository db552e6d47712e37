"""A rule's words, picture, JSON, SQL and `predict` agree on every row, for every type of column."""

import json
import operator
import re
import sqlite3
import time
from ast import literal_eval
from contextlib import closing
from dataclasses import replace
from decimal import Decimal
from pathlib import Path

import duckdb
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import sqlglot
from simulations import fit

import bayesdecide as bd
from bayesdecide.constraints import Eligible
from bayesdecide.policies.questions import Cells, membership
from bayesdecide.rules import Linear, Threshold, Tree

ROWS = 120
DUCKDB = duckdb.connect()
START = pd.Timestamp("2024-01-13")
AWKWARD = np.array(["O'Hare", 'a"b', "back\\slash", "<b>", "é", "É", " x", "x", "01", "%", "a\nb"])
SIGNS = {"≤": operator.le, "<": operator.lt, "≥": operator.ge, ">": operator.gt}


def days(k):
    return START + pd.to_timedelta(k, "D")


def moments(k):
    return START + pd.to_timedelta(k * 7_654_321_987, "us")


def spelled(pattern, make=days):
    return lambda k: make(k).dt.strftime(pattern)


def truth(yes, no):
    return lambda k: k.map(lambda value: yes if value % 4 > 1 else no)


# Each type makes a column from whole numbers, which are more varied among the new rows.
NUMBERS = {
    "integers": lambda k: k - 5,
    "nullable integers": lambda k: k.astype("Int64"),
    "huge integers": lambda k: (2**60 + 100 * k).astype("Int64"),
    "floats": lambda k: k * 0.1,
    "tiny floats": lambda k: k * 1e-9 / 3,
    "neighbouring floats": lambda k: 1 + k * 2.0**-52,
    "single precision": lambda k: (k * 0.05).astype("float32"),
    "decimals": lambda k: k.map(lambda value: Decimal(value) / 8),
    "numbers as text": lambda k: (k * 2.5).astype(str),
    "durations": lambda k: pd.to_timedelta(k * 5, "h"),
}
FLAGS = {
    "booleans": lambda k: (k % 4 > 1).astype("boolean"),
    "boolean objects": lambda k: truth(True, False)(k).astype(object),
    "yes and no": lambda k: truth("Yes", "no ")(k).where(k % 3 > 0, truth("TRUE", "false")(k)),
}
DATES = {
    "days": days,
    "date objects": lambda k: days(k).dt.date,
    "timestamps": moments,
    "zoned timestamps": lambda k: moments(k).dt.tz_localize("Asia/Kolkata"),
    "ISO days": spelled("%Y-%m-%d"),
    "ISO minutes": spelled("%Y-%m-%d %H:%M", moments),
    "ISO with T and Z": spelled("%Y-%m-%dT%H:%M:%S.%fZ", moments),
    "slashes": spelled("%Y/%m/%d"),
    "day first": spelled("%d.%m.%Y"),
    "month names": spelled("%b %d, %Y"),
}
CATEGORIES = {
    "text": lambda k: pd.Series(AWKWARD[k // 4], dtype=object),
    "categorical text": lambda k: pd.Series(AWKWARD[k // 4], dtype="category"),
    "categorical integers": lambda k: (k // 4).astype("category"),
    "categorical floats": lambda k: (k // 4 / 10).astype("category"),
    "categorical thirds": lambda k: (k // 4 / 3).astype("category"),
    "categorical booleans": lambda k: (k % 4 > 1).astype("category"),
    "intervals": lambda k: pd.cut(k, range(-1, 50, 6)),
}
TYPES = NUMBERS | FLAGS | DATES | CATEGORIES
NO_SQL = {"durations", "day first", "month names", "intervals", "categorical thirds"}


def table_of(kind, rng, *, most, missing_share):
    codes = pd.Series(rng.integers(most, size=ROWS)) * (2 if most == 14 else 1)
    values = TYPES[kind](codes)
    blank = rng.random(ROWS) < missing_share
    is_text = isinstance(values[0], str) and values.dtype != "category"
    values = values.mask(blank, rng.choice(["", "  ", None]) if is_text else None)
    return pd.DataFrame({'x "1"': values, "z": rng.integers(4, size=ROWS)}), codes.mask(blank, 99)


def learned(kind, seed):
    """Return a rule, and its own rows followed by some with missing and other values that it never saw."""
    rng = np.random.default_rng([seed, list(TYPES).index(kind)])
    units, codes = table_of(kind, rng, most=14, missing_share=0.15 * (seed % 2))
    level = (
        codes.mask(codes < 99, codes % 4) // 2 if "bool" in kind or kind in FLAGS else codes // 4
    )
    effects = (
        rng.normal(size=(50, 4, 3))[level, units["z"]]
        - 3 * np.eye(3)[rng.permutation(3)][level % 3]
    )
    linear = seed == 2 and kind in NUMBERS | FLAGS
    policy = bd.solve(
        pd.DataFrame(effects, columns=["it's", "b", "c"]),
        units,
        rule=Linear() if linear else Tree(2),
        progress=False,
    )
    return policy, [units, table_of(kind, rng, most=40, missing_share=0.2)[0]]


def in_sqlite(expression, units):
    decimals = [name for name in units if pd.api.types.infer_dtype(units[name]) == "decimal"]
    stored = units.astype(dict.fromkeys(decimals, float))  # SQLite has no decimals
    with closing(sqlite3.connect(":memory:")) as database:
        stored.to_sql("units", database, index=False)
        return [row[0] for row in database.execute(f"SELECT {expression} FROM units")]


def in_duckdb(expression, units):
    DUCKDB.register("units", units)
    return [row[0] for row in DUCKDB.execute(f"SELECT {expression} FROM units").fetchall()]


def reader_agrees(condition, row, kind):
    """Answer one printed condition for a row, as a person would."""
    name, test = re.fullmatch(r'(x "1"|z) (.*)', condition, re.DOTALL).groups()
    cell, kind = row[name], kind if name != "z" else "integers"
    if pd.isna(cell) or not str(cell).strip():
        negative = test.startswith(("is not", "is none")) and "(nor missing)" not in test
        return test == "is missing" or "(or missing)" in test or negative
    test = re.sub(r" \(n?or missing\)", "", test)
    if test in ("is known", "is missing"):
        return test == "is known"
    if kind in FLAGS:
        return (str(cell).strip().lower() in ("true", "yes")) == (test == "is true")
    if kind in CATEGORIES:
        verb, levels = re.fullmatch(r"is (not |none of |one of |)(.*)", test).groups()
        named = str(cell).removesuffix(".0") in literal_eval(f"[{levels}]")
        return named != verb.startswith("no")
    sign, value = test.split(" ", 1)
    if kind in DATES:
        cell = pd.to_datetime(cell, dayfirst=kind == "day first").tz_localize(None)
        return SIGNS[sign](cell, pd.Timestamp(value.removesuffix(" Asia/Kolkata time")))
    cell = cell / pd.Timedelta(days=1) if kind == "durations" else float(cell)
    return SIGNS[sign](cell, float(value.replace(",", "").removesuffix(" days")))


def by_words(policy, row, kind):
    *sentences, otherwise = re.split(r"\.\n(?=Give|Otherwise)", str(policy))
    chosen = []
    for sentence in sentences:
        action, leaves = re.fullmatch(r"Give (\S+) if (.*)", sentence, re.DOTALL).groups()
        for leaf in leaves.split(",\n  or if "):
            if all(reader_agrees(condition, row, kind) for condition in leaf.split(" and ")):
                chosen.append(literal_eval(action))
    assert len(chosen) < 2
    return chosen[0] if chosen else literal_eval(otherwise.split()[-1].removesuffix("."))


@pytest.mark.parametrize("seed", [0, 1, *(pytest.param(s, marks=pytest.mark.long) for s in (2, 3))])
@pytest.mark.parametrize("kind", TYPES)
def test_every_form_of_a_rule_gives_each_row_one_action(kind, seed):
    policy, tables = learned(kind, seed)
    loaded = bd.Policy.from_json(policy.to_json())
    assert str(loaded) == str(policy)
    for units in tables:
        actions = policy.predict(units).tolist()
        assert loaded.predict(units).tolist() == actions
        if seed != 2:
            assert 'x "1"' in str(policy)
            rows = [dict(zip(units, row, strict=True)) for row in units.astype(object).to_numpy()]
            assert [by_words(policy, row, kind) for row in rows] == actions
        if kind in NO_SQL and 'x "1"' in str(policy):
            with pytest.raises(bd.InputError, match="column 'x \"1\"'"):
                loaded.to_sql()
            continue
        for dialect in (None, "sqlite"):
            assert in_sqlite(loaded.to_sql(dialect), units) == actions
        for dialect in (None, "duckdb"):
            assert in_duckdb(loaded.to_sql(dialect), units) == actions


def test_durations_export_to_a_database_that_has_them():
    policy, tables = learned("durations", 1)
    for units in tables:
        assert in_duckdb(policy.to_sql("duckdb"), units) == policy.predict(units).tolist()


def stump(values, treated, **options):
    losses = pd.DataFrame({"no": 0.0, "yes": np.where(treated, -1.0, 1.0)})
    return bd.solve(losses, pd.DataFrame({"x": values}), rule=Threshold(), **options)


@pytest.mark.parametrize(
    ("treated", "branches"),
    [([1, 0, 0], ["no or missing", "yes"]), ([1, 0, 1], ["no", "yes or missing"])],
)
def test_the_picture_sends_missing_values_where_predict_does(treated, branches):
    figure = bd.plot(stump([1, 2, np.nan], treated)).figure
    (ax,) = figure.axes
    labels = [text.get_text() for text in ax.texts if hasattr(text, "xyann")]
    plt.close(figure)
    assert sorted(labels) == branches


@pytest.mark.parametrize("dialect", ["mysql", "bigquery", "postgres", "snowflake", "spark", "tsql"])
def test_a_dialect_reads_names_as_columns_and_labels_as_text(dialect):
    policy = stump(["it's \\", "b", "b"], [1, 0, 0])
    parsed = sqlglot.parse_one(policy.to_sql(dialect), read=dialect)
    assert [column.name for column in parsed.find_all(sqlglot.exp.Column)][:1] == ["x"]
    texts = parsed.find_all(sqlglot.exp.Literal, sqlglot.exp.National)
    assert {text.name for text in texts} == {"it's \\", "yes", "no"}


def test_what_sql_cannot_state_is_refused():
    with pytest.raises(bd.InputError, match="Unknown dialect"):
        stump([1, 2], [1, 0]).to_sql("sequel")
    repeated_hour = pd.date_range("2024-11-03 05:00", periods=4, freq="30min", tz="UTC")
    policy = stump(repeated_hour.tz_convert("America/New_York"), [1, 1, 1, 0])
    with pytest.raises(bd.InputError, match="column 'x'"):
        policy.to_sql()
    assert "-05:00" in policy.to_sql("postgres")


@pytest.mark.parametrize(
    "group",
    [
        {"site": "EAST"},
        {"vip": 1},
        {"vip": "yes", "age": slice(30, 60)},
        {"code": ["1", 2.0]},
        "vip",
        "said",
    ],
    ids=str,
)
def test_an_eligible_group_means_the_same_in_sql(group):
    rng = np.random.default_rng(0)
    units = pd.DataFrame(
        {
            "x": rng.normal(size=ROWS),
            "site": rng.choice(np.array(["East", "West", None]), ROWS),
            "vip": rng.random(ROWS) < 0.5,
            "said": rng.choice([" Yes", "no"], ROWS),
            "age": np.where(rng.random(ROWS) < 0.2, np.nan, rng.integers(20, 80, ROWS)),
            "code": rng.integers(4, size=ROWS),
        }
    )
    losses = pd.DataFrame({"no": 0.0, "yes": units["x"]})
    policy = bd.solve(losses, units, rule=Threshold(["x"]), constraints=[Eligible("yes", group)])
    actions = policy.actions.tolist()
    assert 0 < actions.count("yes") < (units["x"] < 0).sum()
    loaded = bd.Policy.from_json(policy.to_json())
    assert loaded.predict(units).tolist() == actions
    assert in_sqlite(loaded.to_sql(), units) == in_duckdb(loaded.to_sql(), units) == actions


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ([0.2681, 0.3407], "x ≤ 0.3"),
        ([0.25, 0.26], "x ≤ 0.25"),
        (
            pd.to_datetime(["2024-03-01 10:41:07.5", "2024-03-01 11:02:59.0"]),
            "x < 2024-03-01 11:00",
        ),
        (pd.to_timedelta([30, 55], "h"), "x ≤ 2 days"),
    ],
)
def test_a_threshold_has_no_more_digits_than_it_needs(values, words):
    assert str(stump(values, [1, 0])).startswith(f"Give 'yes' if {words}.")


def test_doses_have_no_more_digits_than_they_need():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=300), "arm": rng.uniform(0, 3, 300)})
    table["y"] = -((table["arm"] - 1.5 - table["x"] / 2) ** 2) + rng.normal(0, 0.3, 300)
    posterior = fit(table, features=["x"]).thinned(50)
    assert table["arm"].min() <= posterior.actions[0] < posterior.actions[-1] <= table["arm"].max()
    for rule, decimals in ((Threshold(), 3), (None, 4)):
        doses = bd.decide(posterior, bd.losses.NetBenefit(1), rule=rule).actions
        assert doses.nunique() > 1 and doses.equals(doses.round(decimals))


def test_a_rule_of_format_1_with_groups_flags_and_dates_gives_the_actions_that_it_did():
    saved = Path(__file__).parents[1] / "saved"
    units = pd.read_csv(saved / "mixed-units.csv", dtype={"digits": str})
    policy = bd.load(saved / "mixed-rule-1.json")
    actions = units.pop("action").tolist()
    assert policy.predict(units).tolist() == actions
    assert in_sqlite(policy.to_sql(), units) == in_duckdb(policy.to_sql(), units) == actions
    assert bd.Policy.from_json(policy.to_json()).predict(units).tolist() == actions


@pytest.mark.parametrize("dtype", [float, int, bool])
def test_a_format_1_group_named_by_its_column_exports_for_any_type_of_flag(dtype):
    record = json.loads((Path(__file__).parents[1] / "saved" / "rule-1.json").read_text("utf-8"))
    question = {"type": "Member", "group": "ok"}
    record["rule"] = {"type": "Split", "question": question, "yes": 1, "no": 0}
    record["learned_from"] = None
    policy = bd.Policy.from_json(json.dumps(record))
    units = pd.DataFrame({"ok": [1, 0]}, dtype=dtype)
    actions = ["treated", "control"]
    assert policy.predict(units).tolist() == actions
    assert in_sqlite(policy.to_sql(), units) == in_duckdb(policy.to_sql(), units) == actions


def test_a_group_of_many_listed_values_takes_linear_time():
    units = pd.DataFrame({"id": np.arange(8000)})
    start = time.process_time()
    question = membership({"id": list(range(4000))}, units)
    assert time.process_time() - start < 2  # comparing every pair takes over half a minute
    assert question.holds(Cells(units)).tolist() == (units["id"] < 4000).tolist()


def only_for(group, values):
    """Return a rule that gives "yes" to every member of a group on column x, and to nobody else."""
    units = pd.DataFrame({"x": values, "z": 0})
    losses = pd.DataFrame({"no": 0.0, "yes": -1.0}, units.index)
    return bd.solve(losses, units, rule=Threshold("z"), constraints=[Eligible("yes", {"x": group})])


def assert_all_forms_give(policy, values, is_member):
    units = pd.DataFrame({"x": values})
    actions = ["yes" if member else "no" for member in is_member]
    loaded = bd.Policy.from_json(policy.to_json())
    assert str(loaded) == str(policy)
    assert policy.predict(units).tolist() == loaded.predict(units).tolist() == actions
    assert in_sqlite(loaded.to_sql(), units) == in_duckdb(loaded.to_sql(), units) == actions
    assert loaded.apply(units).supported.all()


@pytest.mark.parametrize(
    ("group", "learned_from", "members", "others"),
    [
        (1, [True, False], [1], [0]),
        ("yes", [1, 0], [True], [False]),
        ([1, "n/a"], [True, False], [True], [False]),
        ([2, "n/a"], [2.0, 3.0], [2.0], [2.5, np.nan]),
        (0.5, np.float32([0.5, 0.25]), np.float32([0.5]), np.float32([0.25])),
        ("east", ["East", "West"], ["east", " EAST ", "East."], ["eastern", "west", "", None]),
        ("East", ["east", "west"], ["East"], ["West"]),
        (True, ["Yes", "No"], ["yes", "TRUE", "1", "1.0"], ["no", "0", "01"]),
        (7, ["7.00", "007"], ["7", "7.0", "7.00"], ["007", "70"]),
        ("île", ["Île", "Ile"], ["île", "ÎLE", "Île "], ["ile"]),
        ("new york", ["New\xa0 York", "York"], ["New\xa0 York", "NEW YORK"], ["newyork"]),
    ],
    ids=str,
)
def test_a_groups_values_are_matched_as_labels_in_every_form(group, learned_from, members, others):
    if isinstance(group, list):  # a value that no unit has is allowed only beside fitted rows
        policy = only_for(group[0], learned_from)
        question = membership({"x": group}, pd.DataFrame({"x": learned_from}))
        policy = replace(policy, form=replace(policy.form, question=question))
    else:
        policy = only_for(group, learned_from)
    assert_all_forms_give(policy, learned_from, [True, False])
    assert_all_forms_give(
        policy, [*members, *others], [True] * len(members) + [False] * len(others)
    )


def test_a_member_whom_sql_would_miss_is_flagged():
    policy = only_for("new york", ["New York", "York"])
    applied = policy.apply(pd.DataFrame({"x": ["new york", "New  York", "Boston"]}))
    assert applied.actions.tolist() == ["yes", "yes", "no"]
    assert applied.supported.tolist() == [True, False, True]


def test_a_group_finds_a_fraction_in_either_precision():
    policy = only_for(0.1, np.float32([0.1, 0.2]))
    assert str(policy).startswith("Give 'yes' if x is '0.1'.")
    assert policy.predict(pd.DataFrame({"x": [0.1, 0.2]})).tolist() == ["yes", "no"]


@pytest.mark.parametrize(
    ("group", "is_member"),
    [
        (slice(30, np.inf), [False, True, False]),
        (slice(-np.inf, 30), [True, False, False]),
        (slice(-np.inf, np.inf), [True, True, False]),
        (slice(None, None), [True, True, False]),
    ],
    ids=str,
)
def test_an_infinite_end_of_a_slice_is_no_end(group, is_member):
    values = [20, 40, np.nan]
    assert_all_forms_give(only_for(group, values), values, is_member)
