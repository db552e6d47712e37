"""Each array follows the column that it was made from. Where that is in doubt, the units are refused."""

import pickle

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from made_up_models import DOSED, PEOPLE, ROWS, adopt, arm, data, normal, unit_effects

import bayesdecide as bd

pytestmark = pytest.mark.filterwarnings("ignore::bayesdecide.ConvergenceWarning")
FOLLOWED = PEOPLE.assign(days=365.0)
AGED = PEOPLE.assign(born=lambda t: 2020 - (20 * t.x).round(), age=lambda t: 2020 - t.born)


def effect_of(name, values):
    """Return the builder of a model in which each unit's effect is its value of one array."""
    return lambda table: normal(pm.Normal("a") * arm(table) * data(name, values(table)), table)


def test_a_constant_array_follows_the_column_of_its_name():
    posterior = adopt(effect_of("days", lambda t: t.days), FOLLOWED)
    units = pd.DataFrame({"days": [90.0, 1825.0]})
    assert unit_effects(posterior, units) == pytest.approx([90, 1825])
    decision = bd.decide(posterior, bd.losses.NetBenefit(1, cost={1: 100}), units)
    assert decision.actions.tolist() == [0, 1]


@pytest.mark.parametrize(("name", "scale"), [("horizon", 1), ("horizon", 365), ("days", 365)])
def test_any_other_constant_array_is_refused_once_a_constant_column_changes(name, scale):
    posterior = adopt(effect_of(name, lambda t: t.days / scale), FOLLOWED)
    for units in (FOLLOWED.head(2), PEOPLE.head(2)):
        assert unit_effects(posterior, units) == pytest.approx(365 / scale)
    with pytest.raises(bd.InputError, match=r"'days' were both constant.*name the pm.Data"):
        posterior.expected_outcome(FOLLOWED.assign(days=90))


def test_an_intercept_is_not_taken_for_a_constant_column():
    def build(table):
        normal(data("design", np.c_[np.ones(ROWS), table.arm]) @ pm.Normal("b", shape=2), table)

    assert unit_effects(adopt(build, FOLLOWED), FOLLOWED.assign(days=90)) == pytest.approx(1)


def test_columns_that_agree_in_the_fit_must_agree_for_the_units():
    posterior = pickle.loads(pickle.dumps(adopt(effect_of("f", lambda t: t.age / 10), AGED)))
    assert unit_effects(posterior, AGED) == pytest.approx(AGED.age / 10)
    with pytest.raises(bd.InputError, match=r"from 'born' or from 'age'.*after its column"):
        bd.decide(posterior, bd.losses.NetBenefit(1), AGED.assign(age=AGED.age + 6))


def test_a_dummy_of_either_of_two_columns_is_refused_where_they_part():
    table = PEOPLE.assign(urban=lambda t: 1 * (t.site == "a"))
    posterior = adopt(effect_of("f", lambda t: 1.0 * (t.site == "a")), table)
    with pytest.raises(bd.InputError, match="from 'urban' or from 'site'"):
        posterior.expected_outcome(table.assign(urban=1))


@pytest.mark.parametrize("people", [PEOPLE, DOSED], ids=["labels", "doses"])
def test_the_partner_in_a_product_with_the_action_is_checked_too(people):
    def build(table):
        normal(pm.Normal("a") * data("product", table.arm * table.twin), table)

    table = people.assign(twin=people.x)
    posterior = adopt(build, table)
    posterior.expected_outcome(table)
    with pytest.raises(bd.InputError, match="from 'x' or from 'twin'"):
        posterior.expected_outcome(table.assign(twin=table.x + 1))


def test_a_name_or_a_coordinate_settles_the_column():
    def labelled(table):
        matrix = pm.Data("X", table[["age", "x"]].to_numpy() / 10, dims=("row", "feature"))
        normal(pm.Normal("a") * arm(table) * matrix[:, 0], table)

    older = AGED.assign(age=AGED.age + 6)
    for build in (effect_of("age", lambda t: t.age / 10), labelled):
        posterior = adopt(build, AGED, coords={"feature": ["age", "x"], "row": range(ROWS)})
        assert unit_effects(posterior, older) == pytest.approx(older.age / 10)


def test_a_feature_of_the_sites_may_change():
    table = PEOPLE.assign(staff=lambda t: t.site.map({"a": 1, "b": 2.5, "c": 3, "d": 7}))
    posterior = adopt(effect_of("f", lambda t: t.staff), table)
    assert unit_effects(posterior, table.assign(staff=4.0)) == pytest.approx(4)


DERIVED = {
    "a logarithm": (PEOPLE.assign(source=np.arange(ROWS) % 9 + 1), np.log, 10),
    "a count of days": (
        PEOPLE.assign(source=pd.to_datetime(np.arange(ROWS) % 9, unit="D")),
        lambda dates: (dates - pd.Timestamp(0)).dt.days / 7,
        pd.Timedelta(days=30),
    ),
}


@pytest.mark.parametrize(("table", "derive", "shift"), DERIVED.values(), ids=DERIVED)
def test_a_function_of_a_column_needs_a_column_of_its_own_for_new_values(table, derive, shift):
    build = effect_of("f", lambda t: derive(t.source))
    units = table.assign(source=table.source + shift)
    with pytest.raises(bd.InputError, match="add the derived column"):
        adopt(build, table).expected_outcome(units)
    posterior = adopt(build, table.assign(derived=derive(table.source)))
    units["derived"] = derive(units.source)
    assert unit_effects(posterior, units) == pytest.approx(units.derived)


@pytest.mark.parametrize(
    ("levels", "cause"), [("abcd", "never had some action"), ("d", "zero in every fitted row")]
)
def test_a_product_with_a_level_that_never_had_the_action_is_refused(levels, cause):
    def build(table):
        products = [table.arm * (table.site == level) for level in levels]
        design = data("design", np.column_stack([table.arm, *products]))
        normal(design @ pm.Normal("b", shape=1 + len(levels)), table)

    with pytest.raises(bd.InputError, match=f"{cause}.*inside the model"):
        adopt(build, PEOPLE.assign(arm=lambda t: t.arm * (t.site != "d")))


@pytest.mark.filterwarnings("ignore::pymc.exceptions.ImputationWarning")
def test_rows_with_no_outcome_are_to_be_dropped():
    with pytest.raises(bd.InputError, match=r"missing in 3 rows\. Drop those rows"):
        adopt(effect_of("x", lambda t: t.x), PEOPLE.assign(y=lambda t: t.y.mask(t.index < 3)))


def test_a_decision_can_be_pickled():
    decision = bd.decide(adopt(effect_of("x", lambda t: t.x - 2)), bd.losses.NetBenefit(1))
    copy = pickle.loads(pickle.dumps(decision))
    assert copy.to_frame().equals(decision.to_frame())
    assert copy.policy.predict(pd.DataFrame({"x": [1.0, 3.0]})).tolist() == [0, 1]
