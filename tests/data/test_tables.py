"""Tables as users bring them: the clean table's result, or an error that names the cause."""

import numpy as np
import pandas as pd
import polars
import pyarrow
import pytest
from simulations import FEATURES, LOSS, codes, effects, fit, trial

import bayesdecide as bd


def with_cell(table, name, value, row=3):
    table = table.astype({name: object if isinstance(value, str) else float})
    table.loc[row, name] = value
    return table


SAME = {
    "category": lambda t: t.astype({"site": pd.CategoricalDtype(["west", "x", "north", "east"])}),
    "category action": lambda t: t.astype({"arm": "category"}),
    "nullable": lambda t: t.convert_dtypes(),
    "arrow types": lambda t: t.convert_dtypes(dtype_backend="pyarrow"),
    "float32": lambda t: t.astype({"age": "float32"}),
    "numbers as text": lambda t: t.astype({"age": str, "y": str}),
    "polars": polars.from_pandas,
    "arrow": pyarrow.Table.from_pandas,
    "repeated index": lambda t: t.set_axis([0] * len(t)),
    "shuffled": lambda t: t.sample(frac=1, random_state=0),
}


@pytest.mark.long
@pytest.mark.parametrize("change", SAME.values(), ids=SAME)
def test_an_equivalent_table_gives_the_same_draws(data, posterior, change):
    assert effects(fit(change(data)), data) == pytest.approx(effects(posterior), abs=1e-9)


@pytest.mark.parametrize(
    "extra",
    [
        {"flat": 3},
        {"flat": "x"},
        {"copy": lambda t: t["age"]},
        {"months": lambda t: 12 * t["age"]},
        {"twin": lambda t: t["site"]},
        {"person_id": np.arange(600) + 1000},
        {"blank": np.nan},
    ],
    ids=lambda extra: next(iter(extra)),
)
def test_a_constant_repeated_or_id_column_changes_nothing(data, posterior, extra):
    widened = fit(data.assign(**extra), features=[*FEATURES, *extra])
    assert bd.decide(widened, LOSS).actions.equals(bd.decide(posterior, LOSS).actions)


def test_durations_and_booleans_act_as_their_numbers(data):
    numbers = data.assign(site=1 * (data["site"] == "east"))
    dressed = numbers.assign(age=pd.to_timedelta(data["age"], unit="D"), site=numbers["site"] == 1)
    expected = effects(fit(numbers))
    for table in (dressed, dressed.assign(site=np.where(dressed["site"], "yes", "no"))):
        assert np.allclose(effects(fit(table)), expected)


def test_dates_as_text_act_as_dates(data):
    dated = data.assign(age=pd.to_datetime(data["age"], unit="D"))
    assert np.allclose(effects(fit(dated.astype({"age": str}))), effects(fit(dated)))


@pytest.mark.parametrize(("factor", "shift"), [(1e9, 0), (1e-9, 0), (1, 1e6)])
def test_the_outcomes_units_change_nothing(data, posterior, factor, shift):
    loss = bd.losses.NetBenefit(1, cost={"treated": 0.5 * factor})
    rescaled = bd.decide(fit(data.assign(y=data["y"] * factor + shift)), loss)
    clean = bd.decide(posterior, LOSS)
    assert rescaled.actions.equals(clean.actions)
    assert np.array(rescaled.interval) / factor == pytest.approx(clean.interval, rel=1e-6)


@pytest.mark.parametrize(
    "labels", [(False, True), (1, 2), ("1000", "2000"), ("NA", "None"), (0.5, 1.5)]
)
def test_actions_keep_the_users_labels(data, posterior, labels):
    names = dict(zip(("control", "treated"), labels, strict=True))
    relabelled = fit(data.assign(arm=data["arm"].map(names)))
    decision = bd.decide(relabelled, bd.losses.NetBenefit(1, cost={labels[1]: 0.5}))
    assert decision.actions.tolist() == bd.decide(posterior, LOSS).actions.map(names).tolist()
    assert type(decision.baseline) is type(labels[0])


def test_missingness_is_information():
    table, rng = trial(1500), np.random.default_rng(0)
    gap = rng.random(len(table)) < 0.3
    table = table.assign(
        age=table["age"].mask(gap), y=table["y"] - 3 * gap * (table["arm"] == "treated")
    )
    table["site"] = table["site"].mask(rng.random(len(table)) < 0.1)
    posterior = fit(table)
    mean = effects(posterior).mean(axis=(0, 1))
    assert mean[gap].mean() - mean[~gap].mean() == pytest.approx(-3, abs=0.4)
    assert bd.decide(posterior, LOSS).to_frame()["supported"].all()


def test_incomplete_rows_are_counted_by_arm_and_still_get_an_action(data):
    treated = data.index[data["arm"] == "treated"]
    table = data.assign(y=data["y"].mask(data.index.isin(treated[:80])))
    table.loc[treated[-2:], "arm"] = None
    decision = bd.decide(fit(table), LOSS)
    assert len(decision.actions) == 600
    assert codes(decision) == ["missing_rows", "attrition"]
    assert f"80 of {len(treated) - 2} under 'treated'. No action: 2" in str(decision)
    assert codes(fit(data.assign(y=data["y"].mask(data.index % 10 == 0)))) == ["missing_rows"]


REFUSED = {
    "infinite feature": (lambda t: with_cell(t, "age", np.inf), "'age' is infinite.*row 3"),
    "infinite outcome": (lambda t: with_cell(t, "y", -np.inf), "'y' is infinite.*row 3"),
    "text in numbers": (lambda t: with_cell(t, "age", "12k"), "'age'.*row 3: '12k'"),
    "text in outcome": (lambda t: with_cell(t, "y", "high"), "'y'.*row 3: 'high'"),
    "dressed numbers": (lambda t: t.assign(age=(t["age"] // 10).astype(str) + "%"), "'age'.*text"),
    "ambiguous dates": (lambda t: t.assign(age=["01/02/2024", "03/02/2024"] * 300), "'age'.*dates"),
    "a level per row": (lambda t: t.assign(site=[f"p{i}" for i in t.index]), "identifier"),
    "renamed outcome": (lambda t: t.assign(score=t["y"]), "'score' is the outcome"),
    "recoded outcome": (lambda t: t.assign(score=-np.exp(t["y"])), "'score' is the outcome"),
    "renamed action": (lambda t: t.assign(site=t["arm"]), "'site' is the action"),
    "recoded action": (lambda t: t.assign(age=t["arm"] == "control"), "'age' is the action"),
    "one arm": (lambda t: t[t["arm"] == "control"], "at least two"),
    "no rows": (lambda t: t.head(0), "no rows"),
    "no outcomes": (lambda t: t.assign(y=np.nan), "No row has both"),
    "constant outcome": (lambda t: t.assign(y=2), "every row"),
    "absent column": (lambda t: t.drop(columns="site"), "'site' is not in the table"),
    "repeated column": (lambda t: pd.concat([t, t["age"]], axis=1), "several columns named 'age'"),
    "two spellings": (lambda t: with_cell(t, "arm", "Treated "), "'Treated '"),
    "too many actions": (lambda t: t.assign(arm=t.index.astype(str)), "limit is 100"),
    "not a table": (lambda t: t.to_numpy(), "must be a pandas"),
}


@pytest.mark.parametrize(("change", "message"), REFUSED.values(), ids=REFUSED)
def test_a_faulty_table_is_refused(data, change, message):
    with pytest.raises(bd.InputError, match=message):
        fit(change(data))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"features": "age"}, "list of column names"),
        ({"features": ["age", "y"]}, "is the outcome"),
        ({"features": ["arm"]}, "is the action"),
        ({"family": "cauchy"}, "Choose from bernoulli"),
        ({"sampler": "hmc"}, "'gibbs' or 'nuts'"),
        ({"chains": 1}, "at least 2"),
        ({"priors": {"noise": 1}}, "must be bayesdecide.Priors"),
    ],
)
def test_faulty_options_are_refused(data, options, message):
    with pytest.raises(bd.InputError, match=message):
        fit(data, **options)


def test_faulty_units_are_refused(posterior, data):
    for value, message in (("12k", "row 3: '12k'"), (np.inf, "infinite")):
        with pytest.raises(bd.InputError, match=message):
            bd.decide(posterior, LOSS, with_cell(data, "age", value))


def test_the_users_table_is_left_alone_and_later_edits_do_not_reach_the_fit(data, posterior):
    table = data.copy()
    fitted = fit(table)
    assert table.equals(data)
    table.loc[:, "score"] = 0.0
    assert effects(fitted) == pytest.approx(effects(posterior))
