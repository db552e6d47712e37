"""A user's model gives each unit the distribution that it was fitted with, in any batch, or is refused."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from made_up_models import (
    MEDIATED,
    PEOPLE,
    ROWS,
    adopt,
    arm,
    data,
    model_of,
    normal,
    trace_at_one,
    unit_effects,
)
from scipy import stats

import bayesdecide as bd

pytestmark = pytest.mark.filterwarnings("ignore::bayesdecide.ConvergenceWarning")
NEW = pd.DataFrame({"x": [-3.0, 9.0]})


def simulated(mean, table):
    pm.Moyal("y", mean, 1, observed=table["y"])


def mixture(mean, table):
    pm.NormalMixture(
        "y", [0.5, 0.5], mu=pt.stack([mean, mean + 3], 1), sigma=1, observed=table["y"]
    )


def custom(mean, table):
    pm.CustomDist(
        "y", mean, dist=lambda mu, size: pm.Normal.dist(mu, size=size), observed=table["y"]
    )


def standard(values):
    return (values - values.mean(axis=0)) / values.std(axis=0)


@pytest.mark.parametrize(
    "likelihood", [normal, simulated, pytest.param(mixture, marks=pytest.mark.long), custom]
)
def test_statistics_of_the_rows_keep_their_fitted_values(likelihood):
    def build(table):
        likelihood(pm.Normal("a") * standard(arm(table)) * standard(data("x", table["x"])), table)

    x = PEOPLE["x"].to_numpy()
    truth = (NEW["x"] - x.mean()) / x.std() / PEOPLE["arm"].to_numpy().std()
    assert unit_effects(adopt(build), NEW) == pytest.approx(truth)


@pytest.mark.parametrize(
    "likelihood", [normal, simulated, pytest.param(mixture, marks=pytest.mark.long)]
)
def test_a_mediator_centred_inside_the_model_still_carries_the_effect(likelihood):
    def build(table):
        m = pm.Normal("m", 2 * pm.Normal("g") * arm(table), observed=table["m"])
        likelihood(m - m.mean(), table)

    assert unit_effects(adopt(build, MEDIATED), NEW) == pytest.approx(2)


@pytest.mark.parametrize("likelihood", [normal, simulated])
def test_a_parameter_and_its_hyperparameter_may_both_enter_the_mean(likelihood):
    def build(table):
        overall = pm.Normal("overall")
        by_sex = pm.Normal("by_sex", overall, shape=2)[data("female", table["female"])]
        likelihood((overall + by_sex) * arm(table), table)

    assert unit_effects(adopt(build), PEOPLE.head(2)) == pytest.approx(2)


def test_priors_may_be_scaled_by_the_data():
    def build(table):
        action = arm(table)
        y = data("seen", table["y"])
        effect = pm.Normal("a", 0, y.std() / action.std())
        pm.Normal("y", y.mean() + effect * action, 1, observed=y, shape=action.shape)

    assert unit_effects(adopt(build), NEW) == pytest.approx(1)


def share_treated_at_site(action, table):
    site = data("site", pd.factorize(table["site"])[0])
    return (pt.zeros(4)[site].inc(action) / pt.zeros(4)[site].inc(1))[site]


BETWEEN_ROWS = {
    "a rank": lambda action, table: pt.argsort(pt.argsort(data("x", table["x"]))),
    "the previous row's action": lambda action, table: pt.roll(action, 1),
    "the share treated at a site": share_treated_at_site,
}


@pytest.mark.parametrize("likelihood", [normal, simulated])
@pytest.mark.parametrize("term", BETWEEN_ROWS.values(), ids=BETWEEN_ROWS)
def test_dependence_on_other_rows_is_refused(term, likelihood):
    def build(table):
        action = arm(table)
        likelihood(pm.Normal("a") * action + term(action, table), table)

    with pytest.raises(bd.InputError, match="changes with the other rows"):
        adopt(build)


def test_dependence_on_other_rows_is_refused_in_the_noise_too():
    def build(table):
        noise = pt.cumsum(data("z", table["z"]))
        pm.Normal("y", pm.Normal("a") * arm(table), noise, observed=table["y"])

    with pytest.raises(bd.InputError, match="changes with the other rows"):
        adopt(build)


def test_an_array_that_only_seems_to_be_a_column_is_refused():
    """Beside one huge value, any two columns lie on a line."""
    table = PEOPLE.assign(x=np.r_[1e9, PEOPLE["x"][1:]])

    def build(table):
        lookalike = data("lookalike", np.r_[1e9, table["z"][1:]])
        normal(pm.Normal("a") * arm(table) + pt.log(abs(lookalike)), table)

    with pytest.raises(bd.InputError, match="cannot be reproduced"):
        adopt(build, table)


def test_a_column_that_numbers_the_rows_can_be_a_trend():
    def build(table):
        normal(pm.Normal("a") * arm(table) * data("time", 1.0 * table["row_id"]), table)

    posterior = adopt(build, PEOPLE.assign(row_id=np.arange(ROWS)))
    assert unit_effects(posterior, pd.DataFrame({"row_id": [500]})) == pytest.approx(500)


def density_only(table):
    mean = pm.Normal("a") * arm(table)
    pm.CustomDist("y", mean, logp=lambda y, mu: -((y - mu) ** 2), observed=table["y"])


def joint(table):
    pm.MvNormal("y", pm.Normal("a") * arm(table), np.eye(ROWS), observed=table["y"])


def by_row(table):
    normal(pm.Normal("a") * arm(table) + pm.Normal("frailty", shape=ROWS), table)


def limit_from_outcome(table):
    limit = data("limit", table["limit"])
    latent = pm.Normal.dist(pm.Normal("a") * arm(table))
    pm.Censored("y", latent, lower=None, upper=limit, observed=table["y"])


@pytest.mark.parametrize(
    ("build", "remedy"),
    [
        (density_only, "random="),
        (joint, "gp.HSGP"),
        (by_row, "Marginalise"),
        (limit_from_outcome, "length of follow-up"),
    ],
)
def test_what_is_unsupported_is_refused_with_the_remedy(build, remedy):
    with pytest.raises(bd.InputError, match=remedy):
        adopt(build, PEOPLE.assign(limit=lambda t: np.where(t.female, t.y, 1000)))


@pytest.mark.filterwarnings("ignore:The `pymc.dims` module")
def test_a_model_in_pymc_dims_is_refused():
    import pymc.dims as pmd

    with pm.Model(coords={"row": range(ROWS)}) as model:
        action = pmd.Data("arm", PEOPLE["arm"].to_numpy(), dims="row")
        y = pmd.as_xtensor(PEOPLE["y"].to_numpy(), dims=("row",))
        pmd.Normal("y", pmd.Normal("a") * action, 1, observed=y, dims="row")
    with pytest.raises(bd.InputError, match=r"pymc\.dims"):
        bd.from_pymc(model, PEOPLE, outcome="y", action="arm")


def test_a_censored_outcome_is_the_recorded_value_and_says_so():
    def tobit(table):
        latent = pm.Normal.dist(pm.Normal("a") * arm(table))
        pm.Censored("y", latent, lower=0, upper=None, observed=table["y"])

    table = PEOPLE.assign(y=PEOPLE["y"].clip(0))
    posterior = adopt(tobit, table)
    truth = [stats.norm.pdf(0), stats.norm.cdf(1) + stats.norm.pdf(1)]
    assert posterior.to_frame()["mean"].tolist() == pytest.approx(truth, abs=1e-9)
    assert "clipped at the limits" in repr(posterior)


def test_rows_that_no_parameter_touches_are_scored_exactly():
    def build(table):
        normal(pm.Normal("a") * arm(table), table)

    trace = trace_at_one(model_of(build, PEOPLE), draws=100)
    varied = trace.copy(deep=True)
    varied["posterior"]["a"] += np.random.default_rng(0).normal(0, 0.001, (2, 100))
    table = bd.compare({"fixed": adopt(build, trace=trace), "varied": adopt(build, trace=varied)})
    truth = stats.norm.logpdf(PEOPLE["y"], PEOPLE["arm"]).sum()
    assert table.to_frame()["elpd"].tolist() == pytest.approx([truth, truth], abs=0.05)


def test_a_simulated_likelihood_is_not_scored_as_if_it_were_certain():
    posterior = adopt(lambda table: custom(pm.Normal("a") * arm(table), table))
    with pytest.raises(bd.InputError, match="cannot be scored"):
        bd.compare({"one": posterior, "other": posterior})
