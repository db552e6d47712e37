"""Ordinary PyMC that must be accepted: transforms, initial values, coordinates, names and pickling."""

import pickle

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from made_up_models import (
    MEDIATED,
    PEOPLE,
    adopt,
    arm,
    data,
    model_of,
    normal,
    trace_at_one,
    unit_effects,
)
from scipy import special, stats

import bayesdecide as bd
from bayesdecide.models.pymc.changes import log_change
from bayesdecide.models.pymc.prior import draw_prior

pytestmark = pytest.mark.filterwarnings("ignore::bayesdecide.ConvergenceWarning")
ORDERED = pm.distributions.transforms.ordered
WEEKS = pd.date_range("2024-03-18", periods=4, freq="7D")
SITE = pd.factorize(PEOPLE["site"], sort=True)[0]


@pytest.mark.parametrize(
    "means",
    [0, pytest.param([0.5, -0.5], marks=pytest.mark.long)],
    ids=["exchangeable", "not exchangeable"],
)
def test_ordered_values_are_drawn_from_the_prior_that_the_sampler_sees(means):
    with pm.Model() as model:
        cuts = pm.Normal("cuts", means, 1, shape=2, transform=ORDERED)
        child = pm.Normal("child", cuts[1] - cuts[0], 0.001)
    draws = draw_prior(model, [cuts, child], count=1000, seed=0)
    gap = np.diff(draws["cuts"])[:, 0]
    centre = -np.ptp(means)
    truth = stats.truncnorm(-centre / np.sqrt(2), np.inf, centre, np.sqrt(2))
    assert stats.kstest(gap, truth.cdf).pvalue > 0.001
    assert draws["child"] == pytest.approx(gap, abs=0.01)


@pytest.mark.long
def test_a_prior_that_its_transform_all_but_excludes_is_refused():
    with pm.Model() as model:
        cuts = pm.Normal("cuts", [10, -10], 1, transform=ORDERED)
    with pytest.raises(bd.InputError, match="one common prior"):
        draw_prior(model, [cuts], count=1, seed=0)


PRIORS = {
    "zero sum": (lambda sd: pm.ZeroSumNormal("u", sigma=sd, shape=3), [-1, 0.25, 0.75]),
    "ordered": (lambda sd: pm.Normal("u", 2, sd, shape=3, transform=ORDERED), [-1, 0.25, 0.75]),
    "truncated": (lambda sd: pm.TruncatedNormal("u", 1, sd, lower=0, shape=3), [0.5, 1, 2]),
}


@pytest.mark.parametrize(("prior", "point"), PRIORS.values(), ids=PRIORS)
def test_a_change_of_width_multiplies_the_scale(prior, point):
    points = np.outer([1, 2, 3], point)
    with pm.Model() as model:
        narrow = prior(1.0)
    with pm.Model():
        wide = prior(3.0)
    truth = [
        (pm.logp(wide, x) - pm.logp(narrow, x)).sum().eval(mode="FAST_COMPILE") for x in points
    ]
    assert np.diff(log_change(model, {"u": 3}, {"u": points})) == pytest.approx(np.diff(truth))


def test_a_censored_likelihood_is_tempered_at_the_draws_in_hand():
    with pm.Model() as model:
        pm.Censored("y", pm.Normal.dist(pm.Normal("a")), lower=0, upper=None, observed=[0, 2])
    a = np.array([0.0, 1.0])
    truth = stats.norm.logcdf(0, a) + stats.norm.logpdf(2, a)
    assert log_change(model, {"likelihood": 2}, {"a": a}) == pytest.approx(truth)


def test_initial_values_survive_a_change_of_outcomes():
    posterior = adopt(lambda table: normal(pm.Normal("a", initval=0.25) * arm(table), table))
    other = adopt(
        lambda table: normal(pm.Normal("a") * arm(table), table), PEOPLE.assign(y=PEOPLE["z"])
    )
    model = posterior.model.on(other.trial).to_pymc()
    assert model.rvs_to_initial_values[model["a"]] == 0.25
    assert model.rvs_to_values[model["y"]].data == pytest.approx(PEOPLE["z"])


def by_week(table):
    normal(arm(table) * pm.Normal("u", dims="week")[data("site", SITE)], table)


COORDINATES = {
    "dates": WEEKS.date,
    "nanoseconds": WEEKS.as_unit("ns"),
    "a time zone": WEEKS.tz_localize("Europe/Paris"),
    "periods": WEEKS.to_period("W"),
}


@pytest.mark.parametrize("labels", COORDINATES.values(), ids=COORDINATES)
def test_dates_are_matched_by_label_and_saved(labels, tmp_path):
    coords = {"week": labels}
    draws = trace_at_one(model_of(by_week, PEOPLE, coords))["posterior"].to_dataset()
    draws = (draws * xr.DataArray(np.arange(4), dims="week")).isel(week=[2, 0, 3, 1])
    posterior = adopt(by_week, coords=coords, trace=xr.DataTree.from_dict({"posterior": draws}))
    bd.save(posterior, tmp_path / "fit.nc")
    with xr.open_datatree(tmp_path / "fit.nc") as saved:
        again = adopt(by_week, coords=coords, trace=saved)
    assert unit_effects(again, PEOPLE) == pytest.approx(SITE)


def test_names_like_ours_are_kept_apart_and_come_back(tmp_path):
    def build(table):
        level = pm.Normal("average_outcome", dims="action")
        normal(level[data("code", 1 - table["arm"])], table)

    coords = {"action": ["treated", "control"]}
    trace = trace_at_one(model_of(build, PEOPLE, coords))
    trace["posterior"]["average_outcome"] *= np.array([7, 2])
    posterior = adopt(build, coords=coords, trace=trace)
    shown = posterior.to_datatree()["posterior"].to_dataset().mean(["chain", "draw"])
    assert shown["average_outcome"].sel(action="1") == pytest.approx(7)
    assert shown["model_average_outcome"].sel(model_action="treated") == pytest.approx(7)
    bd.save(posterior, tmp_path / "fit.nc")
    with xr.open_datatree(tmp_path / "fit.nc") as saved:
        assert unit_effects(adopt(build, coords=coords, trace=saved), PEOPLE) == pytest.approx(5)


def test_a_posterior_survives_pickling_after_set_data():
    def build(table):
        m = pm.Normal("m", pm.Normal("g", initval=0) * arm(table), observed=table["m"])
        normal(m * (data("x", table["x"]) - 2), table)

    model = model_of(build, MEDIATED)
    posterior = bd.from_pymc(model, MEDIATED, outcome="y", action="arm", trace=trace_at_one(model))
    pm.set_data({"x": MEDIATED["z"].to_numpy()}, model=model)
    posterior = pickle.loads(pickle.dumps(posterior))
    assert unit_effects(posterior, MEDIATED) == pytest.approx(MEDIATED["x"] - 2)
    decision = bd.decide(posterior, bd.losses.NetBenefit(1), pd.DataFrame({"x": [1.0, 3.0]}))
    assert decision.actions.tolist() == [0, 1]


@pytest.mark.long
def test_a_vague_prior_does_not_fail_the_checks_before_sampling(monkeypatch):
    def build(table):
        rate = pm.math.exp(pm.Normal("a", 0, 1e6) * (arm(table) - 0.5))
        pm.ZeroInflatedPoisson("y", psi=0.5, mu=rate, observed=table["y"])

    def sampling_starts(*arguments):
        raise TimeoutError

    monkeypatch.setattr("bayesdecide.models.pymc.model.run_until_converged", sampling_starts)
    with pytest.raises(TimeoutError):
        adopt(build, PEOPLE.assign(y=PEOPLE["z"].astype(int)), trace=None)


@pytest.mark.slow
def test_an_ordinal_model_with_dates_is_sampled():
    latent = 1.5 * PEOPLE["arm"] + np.random.default_rng(0).logistic(size=len(PEOPLE))
    table = PEOPLE.assign(y=np.digitize(latent, [-1, 0, 1]))
    with pm.Model(coords={"week": WEEKS.date}) as model:
        cuts = pm.Normal("cuts", 0, 2, shape=3, transform=ORDERED, initval=[-1.0, 0, 1])
        eta = (
            pm.Normal("a", 0, 2) * arm(table) + pm.Normal("u", 0, 0.1, dims="week")[data("w", SITE)]
        )
        pm.OrderedLogistic("y", eta=eta, cutpoints=cuts, observed=table["y"], compute_p=False)
    posterior = bd.from_pymc(model, table, outcome="y", action="arm", patience=0, progress=False)
    truth = special.expit(np.subtract.outer([0, 1.5], [-1, 0, 1])).sum(axis=1)
    assert posterior.to_frame()["mean"].tolist() == pytest.approx(truth, abs=0.3)
    assert set(np.unique(posterior.check(prior=True).replicated)) == {0, 1, 2, 3}
