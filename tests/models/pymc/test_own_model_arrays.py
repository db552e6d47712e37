"""No array that the action or a mediator determines is held fixed, and no feature is taken for one."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from made_up_models import (
    DOSED,
    MEDIATED,
    PEOPLE,
    ROWS,
    adopt,
    arm,
    clustered,
    data,
    normal,
    unit_effects,
)
from scipy.interpolate import BSpline

import bayesdecide as bd
from bayesdecide.data.rounding import dose_grid

pytestmark = pytest.mark.filterwarnings("ignore::bayesdecide.ConvergenceWarning")
NOISE = np.random.default_rng(3).normal(size=ROWS)
CLUSTERS = clustered()
NEW = pd.DataFrame(
    {"x": [-3.0, 9.0], "female": [1, 0], "site": ["b", "c"], "area": [4.0, 0.5], "w": [1.0, 0.0]}
)
DOSE_RANGE = np.ptp(dose_grid(DOSED["arm"].min(), DOSED["arm"].max(), points=33))


def with_w(table):
    design = data("design", table[["arm", "w"]].astype(float))
    normal(design @ pm.Normal("b", shape=2), table)


def spline(dose):
    knots = [1, 1, 1, 1, 2, 3, 4, 5, 5, 5, 5]
    return BSpline.design_matrix(dose, knots, 3).toarray()[:, 2]


INTERACTIONS = {
    "with a number": (PEOPLE, lambda t: t.arm * t.x, 1 + NEW.x),
    "with a dummy": (PEOPLE, lambda t: t.arm * t.female, 1 + NEW.female),
    "with a level": (PEOPLE, lambda t: t.arm * (t.site == "b"), [2, 1]),
    "with a cluster's feature": (CLUSTERS, lambda t: t.arm * t.area, 1 + NEW.area),
    "of a dose": (DOSED, lambda t: t.arm * t.x, DOSE_RANGE * (1 + NEW.x)),
    "of a dose and a level": (
        DOSED,
        lambda t: t.arm * (t.site == "b"),
        [2 * DOSE_RANGE, DOSE_RANGE],
    ),
}


@pytest.mark.parametrize(("table", "product", "truth"), INTERACTIONS.values(), ids=INTERACTIONS)
def test_an_interaction_in_a_design_matrix_follows_the_action(table, product, truth):
    posterior = adopt(with_w, table.assign(w=product))
    assert unit_effects(posterior, NEW.drop(columns="w")) == pytest.approx(np.asarray(truth))


DERIVED = {
    "a product whose factor is not in the table": (PEOPLE, lambda t: t.arm * NOISE),
    "a rounded product": (PEOPLE, lambda t: (t.arm * t.x).round(2)),
    "a product with the centred action": (PEOPLE, lambda t: (t.arm - 0.5) * t.x),
    "a product with a band": (PEOPLE, lambda t: t.arm * t.x.round().clip(0, 4)),
    "a signed logarithm": (PEOPLE, lambda t: (2 * t.arm - 1) * np.log(t.z)),
    "a price less a discount": (PEOPLE, lambda t: t.x - t.arm * t.z),
    "an index of site by arm": (PEOPLE, lambda t: (5 * pd.factorize(t.site)[0] + 3 * t.arm) % 8),
    "take-up of an offer": (PEOPLE, lambda t: t.arm * (NOISE > 0)),
    "a spline of the dose": (DOSED, lambda t: spline(t.arm)),
    "a band of doses": (DOSED, lambda t: 1.0 * t.arm.between(2, 3)),
    "a dose for each kilogram": (DOSED, lambda t: t.arm / t.z),
    "a high dose times a feature": (DOSED, lambda t: (t.arm > 3) * t.x),
    "a dose times two features": (DOSED, lambda t: t.arm * t.x * t.z),
    "any curve times a feature": (DOSED, lambda t: np.sin(2 * t.arm) * t.x),
}


@pytest.mark.parametrize(("table", "derived"), DERIVED.values(), ids=DERIVED)
def test_what_else_the_action_determines_is_refused(table, derived):
    with pytest.raises(bd.InputError, match=r"determined by the action 'arm'.*inside the model"):
        adopt(with_w, table.assign(w=derived))


FEATURES = {
    "closely correlated": PEOPLE.assign(w=lambda t: t.arm + NOISE / 10),
    "a running variable": PEOPLE.assign(arm=lambda t: 1 * (t.x > 2), w=lambda t: np.exp(t.x)),
    "eligibility": PEOPLE.assign(w=lambda t: t.arm | (NOISE > 0)),
    "beside its own products": PEOPLE.assign(w=NOISE, product=lambda t: (t.arm - 0.5) * t.w),
    "close to the dose": DOSED.assign(w=lambda t: t.arm + NOISE / 10),
    "rare": DOSED.assign(w=1.0 * (NOISE > 2)),
    "of a cluster with its own dose": CLUSTERS.assign(
        arm=lambda t: 1 + 4 * t.cluster / 11, w=lambda t: t.area
    ).drop(columns="area"),
}


@pytest.mark.parametrize("table", FEATURES.values(), ids=FEATURES)
def test_a_feature_that_only_goes_with_the_action_is_held_fixed(table):
    posterior = adopt(with_w, table, continuous=table["arm"].nunique() > 2)
    assert unit_effects(posterior, NEW) == pytest.approx(np.ptp(posterior.actions))


def test_a_feature_that_forced_the_action_can_be_declared():
    table = PEOPLE.assign(w=lambda t: t.arm * (NOISE > 0))
    with pytest.raises(bd.InputError, match=r"pretreatment=\['w'\]"):
        adopt(with_w, table)
    assert unit_effects(adopt(with_w, table, pretreatment=["w"]), NEW) == pytest.approx(1)


def test_clusters_pairs_and_their_features_are_held_fixed():
    def hierarchy(table):
        by_cluster = pm.Normal("u", pm.Normal("c") * table["area"][:12].to_numpy())
        mean = pm.Normal("a") * arm(table) + by_cluster[data("cluster", table["cluster"])]
        mean += data("pairs", np.eye(6)[table["pair"]]) @ pm.Normal("v", shape=6)
        normal(mean + data("X", table[["area", "urban"]]) @ pm.Normal("b", shape=2), table)

    assert unit_effects(adopt(hierarchy, CLUSTERS), CLUSTERS) == pytest.approx(1)


def test_an_action_held_by_cluster_is_refused():
    def hierarchy(table):
        by_cluster = pm.Normal("u", pm.Normal("c") * table["arm"][:12].to_numpy())
        normal(pm.Normal("a") * arm(table) + by_cluster[data("cluster", table["cluster"])], table)

    with pytest.raises(bd.InputError, match="a value for each group"):
        adopt(hierarchy, CLUSTERS)


def through_w(table):
    pm.Normal("m", 2 * pm.Normal("g") * arm(table), 1, observed=table["m"])
    normal(data("design", table[["x", "w"]]) @ pm.Normal("b", shape=2), table)


def test_a_rescaled_mediator_in_a_matrix_follows_the_action():
    posterior = adopt(through_w, MEDIATED.assign(w=lambda t: (t.m - 1) / 4))
    assert unit_effects(posterior, NEW) == pytest.approx(0.5)


@pytest.mark.parametrize(
    "derived",
    [lambda t: t.m**2, lambda t: t.m * t.x, lambda t: t.m * t.arm, lambda t: 1 * (t.m > 1)],
)
def test_what_else_a_mediator_determines_is_refused(derived):
    with pytest.raises(bd.InputError, match="determined by the mediator 'm'"):
        adopt(through_w, MEDIATED.assign(w=derived))


def test_a_mediator_that_takes_the_action_as_a_plain_array_is_not_read_as_a_feature():
    def build(table):
        m = pm.Normal("m", pm.Normal("g") * table["arm"].to_numpy(), observed=table["m"])
        normal(pm.Normal("a") * arm(table) + m, table)

    with pytest.raises(bd.InputError, match=r"'m' does not depend on 'arm'.*pm.Data"):
        adopt(build, MEDIATED)


def test_models_of_a_feature_and_of_the_propensity_are_not_mediators():
    def build(table):
        x = pm.Normal("x", pm.Normal("centre"), observed=table["x"])
        treated = pm.Bernoulli("treated", logit_p=pm.Normal("g") * x, observed=table["arm"])
        normal(pm.Normal("a") * treated * x, table)

    assert unit_effects(adopt(build), NEW) == pytest.approx(NEW["x"])
