"""Groups whose effects are exchangeable do not limit support. Groups with effects of their own do."""

import numpy as np
import pymc as pm
import pytest
from made_up_models import PEOPLE, adopt, arm, clustered, data, normal

import bayesdecide as bd

pytestmark = pytest.mark.filterwarnings("ignore::bayesdecide.ConvergenceWarning")
CLUSTERS = clustered()


def index(table):
    return data("index", table["cluster"])


def correlated(table):
    spreads = pm.Exponential.dist(1)
    factor, *_ = pm.LKJCholeskyCov("factor", n=2, eta=2, sd_dist=spreads)
    return (pm.Normal("z", shape=(12, 2)) @ factor.T)[index(table), 0]


POOLED = {
    "centred": lambda t: pm.Normal("u", 0, pm.HalfNormal("s"), shape=12)[index(t)],
    "non-centred": lambda t: pm.HalfNormal("s") * pm.Normal("u", shape=12)[index(t)],
    "correlated": correlated,
    "dummies": lambda t: (
        data("Z", np.eye(12)[t["cluster"]]) @ pm.Normal("u", 0, pm.HalfNormal("s"), shape=12)
    ),
}


def adopt_with(intercept, table):
    return adopt(lambda t: normal(intercept(t) + pm.Normal("a") * arm(t), t), table)


def treated_share(posterior):
    return bd.decide(posterior, bd.losses.NetBenefit(1), baseline=0).actions.mean()


@pytest.mark.parametrize("intercept", POOLED.values(), ids=POOLED)
def test_a_random_intercept_lets_every_cluster_change_arm(intercept):
    assert treated_share(adopt_with(intercept, CLUSTERS)) == 1


def test_a_cluster_that_never_had_an_action_may_be_given_it():
    table = CLUSTERS.assign(arm=PEOPLE["arm"] * (CLUSTERS["cluster"] > 3))
    assert treated_share(adopt_with(POOLED["centred"], table)) == 1


def test_an_intercept_with_no_pooling_keeps_each_cluster_on_its_arm():
    posterior = adopt_with(lambda t: pm.Normal("u", 0, 100, shape=12)[index(t)], CLUSTERS)
    assert treated_share(posterior) == 0.5


def test_sites_that_had_every_action_stay_a_feature():
    posterior = adopt_with(POOLED["centred"], CLUSTERS.assign(arm=PEOPLE["arm"]))
    assert [feature.name for feature in posterior.trial.covariates] == ["cluster"]


def test_a_new_or_unnamed_cluster_is_refused():
    posterior = adopt_with(POOLED["centred"], CLUSTERS)
    with pytest.raises(bd.InputError, match="new level in 'cluster'"):
        posterior.expected_outcome(CLUSTERS.assign(cluster=99))
    with pytest.raises(bd.InputError, match="'cluster' is not in the table"):
        posterior.expected_outcome(PEOPLE)
