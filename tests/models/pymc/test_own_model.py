"""Users' PyMC models. The traces are made by hand, so that the right answers are known exactly."""

from importlib import import_module
from types import SimpleNamespace

import loky
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from scipy import special
from simulations import LOSS, effects, monte_carlo_error, normal_draws, trial

import bayesdecide as bd
from bayesdecide.models.pymc.changes import settings_of

TABLE = trial(120)
Y, TREATED = TABLE["y"].to_numpy(), (TABLE["arm"] == "treated").to_numpy(float)
SITES = ["west", "east", "north"]
RNG = np.random.default_rng(0)
DRAWN = {name: RNG.normal(1, 0.2, (2, 400)) for name in ("a", "b", "c", "s")}
A, B, C, S = (values[..., None] for values in DRAWN.values())
BY_SITE = RNG.normal(size=(2, 400, 3))


def trace(sites=SITES, without=(), **groups):
    posterior = xr.Dataset({k: (("chain", "draw"), v) for k, v in DRAWN.items()}, {"sites": SITES})
    posterior["u"] = ("chain", "draw", "sites"), BY_SITE
    posterior["mu"] = ("chain", "draw", "row"), np.full((2, 400, 120), 99.0)
    posterior = posterior.sel(sites=sites).drop_vars(without)
    return xr.DataTree.from_dict({"posterior": posterior, **groups})


def model_of(finish):
    with pm.Model(coords={"sites": SITES}) as model:
        a, b, c = (pm.Normal(name) for name in "abc")
        treated = pm.Data("treated", TREATED)
        age = pm.Data("standard_age", ((TABLE["age"] - 40) / 10).to_numpy())
        finish(a, b, c, pm.HalfNormal("s"), treated, age)
    return model


def linear(a, b, c, s, treated, age):
    site = pm.Data("site_index", np.array([SITES.index(name) for name in TABLE["site"]]))
    mu = pm.Deterministic(
        "mu", pm.Normal("u", dims="sites")[site] + a * age + treated * (b + c * age)
    )
    pm.Normal("obs", mu, s, observed=Y)


def wrap(finish, table=TABLE, **options):
    return bd.from_pymc(model_of(finish), table, outcome="y", action="arm", trace=trace(**options))


def test_new_units_are_coded_as_the_fitted_ones_were():
    posterior = wrap(linear)
    units = pd.DataFrame({"site": ["north", "west"], "age": [60, 25]})
    age = np.array([2, -1.5])
    means = posterior.expected_outcome(units)
    assert means.sel(action="control").values == pytest.approx(BY_SITE[..., [2, 0]] + A * age)
    assert effects(posterior, units) == pytest.approx(B + C * age)
    risk = bd.decide(posterior, bd.losses.Quadratic(0), units).risk.values
    assert risk == pytest.approx((means.values**2 + S[..., None] ** 2).mean(axis=(0, 1)))
    assert {"plug_in", "significance_test"} <= set(bd.decide(posterior, LOSS).regret.index)
    with pytest.raises(bd.InputError, match="new level in 'site'"):
        posterior.expected_outcome(units.assign(site="south"))


def test_reordered_coordinates_are_matched_by_label_and_changed_ones_refused():
    assert (
        wrap(linear, sites=sorted(SITES)).expected_outcome().equals(wrap(linear).expected_outcome())
    )
    with pytest.raises(bd.InputError, match="coordinate 'sites'"):
        wrap(linear, sites=SITES[:2])


def test_a_variable_missing_from_the_trace_is_never_drawn_from_the_prior():
    with pytest.raises(bd.InputError, match="no posterior draws of 'c'"):
        wrap(linear, without=["c"])


def test_set_data_before_is_refused_and_after_changes_nothing():
    model = model_of(linear)
    recorded = trace(
        constant_data=xr.Dataset({"standard_age": ("row", model["standard_age"].get_value())})
    )
    posterior = bd.from_pymc(model, TABLE, outcome="y", action="arm", trace=recorded)
    before = effects(posterior)
    pm.set_data({"standard_age": TABLE["age"].to_numpy(float)}, model=model)
    assert np.array_equal(effects(posterior), before)
    with pytest.raises(bd.InputError, match="set_data"):
        bd.from_pymc(model, TABLE, outcome="y", action="arm", trace=recorded)


@pytest.mark.parametrize("through_data", [False, True])
def test_an_action_passes_through_its_mediators(through_data):
    def mediated(a, b, c, s, treated, age):
        seen = pm.Data("seen", TABLE["score"].to_numpy())
        score = pm.Normal("score", a * treated, s, observed=seen)
        happy = pm.Bernoulli("happy", logit_p=c * treated, observed=Y > 3)
        pm.Normal(
            "obs", b * (seen if through_data else score) ** 2 + 2 * happy + age, 1, observed=Y
        )

    found, exact = effects(wrap(mediated), TABLE.head(3)), B * A**2 + 2 * special.expit(C) - 1
    assert found.mean() == pytest.approx(exact.mean(), abs=0.01)
    assert np.std(found - exact) < 0.1


def test_a_distribution_without_closed_forms_is_simulated_with_shared_noise():
    def laplace(a, b, c, s, treated, age):
        def dist(mu, scale, size):
            return pm.Laplace.dist(mu, scale, size=size)

        pm.CustomDist("obs", a * age + b * treated, s, dist=dist, observed=Y)

    posterior = wrap(laplace)
    assert effects(posterior, TABLE.head(4)) == pytest.approx(B + np.zeros(4))
    decision = bd.decide(posterior, bd.losses.Quadratic(0), TABLE.head(50).assign(age=40))
    assert decision.risk.sel(action="control").mean() == pytest.approx(2 * np.mean(S**2), rel=0.1)
    assert decision.chance_best is None


def latent_process(a, b, c, s, treated, age):
    process = pm.gp.Latent(cov_func=pm.gp.cov.ExpQuad(2, 1.0))
    pm.Normal("obs", process.prior("f", pm.math.stack([treated, age], axis=1)), s, observed=Y)


UNUSABLE = {
    "action as a plain array": (
        lambda a, b, c, s, t, age: pm.Normal("obs", a * TREATED + age, s, observed=Y),
        "pm.Data",
    ),
    "feature as a plain array": (
        lambda a, b, c, s, t, age: pm.Normal("obs", a * t + Y[::-1], s, observed=Y),
        "new units",
    ),
    "a running total": (
        lambda a, b, c, s, t, age: pm.Normal("obs", a * t + age.cumsum(), s, observed=Y),
        "other rows",
    ),
    "a transformation made outside": (
        lambda a, b, c, s, t, age: pm.Normal(
            "obs", a * t + pm.Data("cube", TABLE["score"].to_numpy() ** 3), s, observed=Y
        ),
        "Add it to the table",
    ),
    "standardised outcome": (
        lambda a, b, c, s, t, age: pm.Normal("obs", a * t, s, observed=Y / 2),
        "its own units",
    ),
    "a value per row": (latent_process, "HSGP"),
}


@pytest.mark.parametrize(("finish", "message"), UNUSABLE.values(), ids=UNUSABLE)
def test_a_model_that_would_be_misread_is_refused(finish, message):
    with pytest.raises(bd.InputError, match=message):
        bd.from_pymc(model_of(finish), TABLE, outcome="y", action="arm")


def test_a_table_in_another_order_is_refused():
    with pytest.raises(bd.InputError, match="row for row"):
        wrap(linear, TABLE[::-1])


def test_saved_draws_return_as_a_trace(tmp_path):
    posterior = wrap(linear)
    bd.save(posterior, tmp_path / "fit.nc")
    with pytest.raises(bd.InputError, match="from_pymc"):
        bd.load(tmp_path / "fit.nc")
    with xr.open_datatree(tmp_path / "fit.nc") as tree:
        again = bd.from_pymc(model_of(linear), TABLE, outcome="y", action="arm", trace=tree)
    assert np.array_equal(effects(again), effects(posterior))


def shrunk_effect(a, b, c, s, treated, age):
    """Only b is left open, so its posterior is normal and known."""
    pm.Normal("obs", 2.0 + b * treated + 0 * (a + c + s), 4.0, observed=Y)


def exact_posterior(width=1.0, power=1.0):
    precision = width**-2 + power * TREATED.sum() / 16
    return power * TREATED @ (Y - 2) / 16 / precision, precision**-0.5


@pytest.fixture(scope="module")
def conjugate():
    drawn = {name: normal_draws(0, 1, 2000, seed) for seed, name in enumerate("ac")}
    drawn |= {"b": normal_draws(*exact_posterior(), 2000, 5), "s": np.abs(drawn["a"][::-1])}
    draws = xr.Dataset({k: (("chain", "draw"), v.reshape(2, -1)) for k, v in drawn.items()})
    options = {
        "outcome": "y",
        "action": "arm",
        "trace": xr.DataTree.from_dict({"posterior": draws}),
    }
    posterior = bd.from_pymc(model_of(shrunk_effect), TABLE, **options)
    return bd.decide(posterior, bd.losses.NetBenefit(1))


def test_an_own_models_priors_are_reweighted_exactly(conjugate):
    study = bd.studies.prior_sensitivity(conjugate, ["b", "likelihood"], progress=False).to_frame()
    exact = [
        exact_posterior(0.5),
        exact_posterior(2),
        exact_posterior(1, 1 / 1.15),
        exact_posterior(1, 1.15),
    ]
    assert (study["method"] == "reweighted").all()
    assert study["gain"].to_numpy() == pytest.approx([mean for mean, _ in exact], abs=0.01)
    with pytest.raises(bd.InputError, match=r"no prior named 'tau'.*'a', 'b', 'c', 's'"):
        bd.studies.prior_sensitivity(conjugate, ["tau"])
    implied = bd.studies.prior_implications(conjugate).to_frame().loc["treated"]
    assert implied["effect_high"] == pytest.approx(1.645, abs=0.2)


@pytest.mark.slow
def test_an_own_model_is_refitted_in_another_process_where_reweighting_fails(conjugate):
    with loky.ProcessPoolExecutor(1) as pool:
        study = bd.studies.prior_sensitivity(conjugate, {"b": 0.02}, executor=pool, progress=False)
    row = study.to_frame().iloc[0]
    assert row["method"] == "refitted"
    assert row["gain"] == pytest.approx(exact_posterior(0.02)[0], abs=0.003)
    simulated = bd.studies.sampling_regret(
        ["bayes"],
        bd.studies.fitted_worlds.worlds_of(conjugate)["no effect"],
        decision=conjugate,
        repeats=1,
    )
    assert simulated.to_frame()[["regret", "failed"]].iloc[0].tolist() == [0, 0]


def test_a_sweep_skips_the_standard_parts_of_a_hierarchy():
    with pm.Model() as model:
        spread, centre = pm.HalfNormal("spread"), pm.Normal("centre")
        pooled = centre + spread * pm.Normal("standard", shape=3)
        pm.Normal(
            "obs",
            pooled + pm.Normal("centred", centre, shape=3) + pm.Normal("slope", shape=3),
            observed=[1, 2, 3],
        )
    swept = [name for name, setting in settings_of(model).items() if setting.step != 1]
    assert swept == ["spread", "centre", "slope"]


def test_a_sweep_does_not_take_ordered_values_for_their_own_scale():
    with pm.Model() as model:
        steps = pm.Normal("steps", shape=3, transform=pm.distributions.transforms.ordered)
        pm.Normal("obs", 2 * steps, observed=[1, 2, 3])
    assert settings_of(model)["steps"].step == 2


def flat_model(table, potential=False):
    with pm.Model() as model:
        treated = pm.Data("treated", (table["arm"] == "treated").to_numpy(float))
        effect = pm.Normal("effect", 0, 10) if potential else pm.Flat("effect")
        if potential:
            pm.Potential("sceptic", -(effect**2))
        pm.Normal("y", 2.5 + effect * treated, 1.5, observed=table["y"])
    return model


@pytest.mark.long
def test_a_flat_prior_is_sampled_and_a_potential_is_never_dropped_from_the_prior(data):
    roles = {"outcome": "y", "action": "arm", "progress": False}
    flat = bd.from_pymc(flat_model(data), data, **roles)
    draws = flat.samples["effect"].reshape(flat.chains, -1)
    assert draws.mean() == pytest.approx(
        data.query("arm == 'treated'")["y"].mean() - 2.5, abs=4 * monte_carlo_error(draws)
    )
    tilted = bd.from_pymc(
        flat_model(data, True),
        data,
        trace=SimpleNamespace(posterior=flat.to_datatree()["posterior"]),
        **roles,
    )
    with pytest.raises(bd.InputError, match="Potential"):
        tilted.check(prior=True)


@pytest.mark.long
def test_ctrl_c_stops_nuts_instead_of_restarting_it(data, monkeypatch):
    background = import_module("nutpie.sample")._BackgroundSampler

    def interrupted(self, **options):
        raise KeyboardInterrupt

    monkeypatch.setattr(background, "wait", interrupted)
    with pytest.raises(KeyboardInterrupt):
        bd.from_pymc(flat_model(data), data, outcome="y", action="arm", progress=False)
