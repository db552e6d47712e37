"""Continuous actions, one level for everyone, and exact Gaussian processes."""

import numpy as np
import pandas as pd
import pytest
from simulations import codes, fit
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process import kernels as reference

import bayesdecide as bd
from bayesdecide.kernels import Constant, Linear, Matern, SquaredExponential
from bayesdecide.models.gp import solvers

GAIN = bd.losses.NetBenefit(1)


def dosing(rows=1500, noise=0.5, seed=0):
    """The response (4 + x) a - a² peaks at a dose of 2 + x / 2."""
    rng = np.random.default_rng(seed)
    x, dose = rng.uniform(-2, 2, rows), rng.uniform(0, 5, rows)
    y = (4 + x) * dose - dose**2 + np.cos(x) + noise * rng.normal(size=rows)
    return pd.DataFrame({"x": x, "z": rng.normal(size=rows), "arm": dose, "y": y})


@pytest.fixture(scope="module")
def table():
    return dosing()


@pytest.fixture(scope="module")
def curves(table):
    return fit(table, features=["x", "z"])


def test_each_unit_gets_its_own_best_dose_beyond_the_grid(curves, table):
    units = table.head(200)
    decision = bd.decide(curves, GAIN, units)
    assert np.abs(decision.actions - (2 + units["x"] / 2)).mean() < 0.05
    assert decision.actions.nunique() > 2 * len(curves.actions)
    assert (decision.regret["excess"].drop(["bayes", "plug_in_mean"]) > 0).all()
    assert decision.regret.loc["plug_in", "excess"] < 0.02
    assert decision.actions.equals(decision.policy.predict(units))
    fine = bd.decide(curves.at_doses(np.linspace(0.5, 3.5, 601)), GAIN, units.head(20))
    assert np.abs(decision.actions[:20] - fine.actions).max() < 0.02


def test_a_cost_shifts_the_dose_which_stays_among_those_tried(curves, table):
    units = table.head(50)
    priced = bd.decide(curves, bd.losses.NetBenefit(1, cost=lambda dose: dose), units)
    assert np.abs(priced.actions - (1.5 + units["x"] / 2)).mean() < 0.06
    for price, end in ((-100, table["arm"].max()), (100, table["arm"].min())):
        loss = bd.losses.NetBenefit(1, cost=lambda dose, price=price: price * dose)
        doses = bd.decide(curves, loss, units).actions
        assert doses.to_numpy() == pytest.approx(end, abs=0.01)
        assert doses.between(table["arm"].min(), table["arm"].max()).all()
    with pytest.raises(bd.InputError, match="function of it"):
        bd.decide(curves, bd.losses.NetBenefit(1, cost={2.0: 1}))


def test_a_fee_for_any_dose_is_not_smoothed_over(curves, table):
    lowest = curves.actions[0]
    decision = bd.decide(
        curves, lambda y, dose, units: (4.0 if dose > lowest else 0.0) - y, table.head(30)
    )
    clear = np.abs(table["x"][:30]) > 0.2
    assert ((decision.actions > lowest) == (table["x"][:30] > 0))[clear].all()
    assert (decision.to_frame()["gain"] >= 0).all()


def test_gains_are_measured_from_any_baseline_dose(curves, table):
    decision = bd.decide(curves, GAIN, table.head(100), baseline=2)
    assert decision.gain == pytest.approx(np.mean(table["x"][:100] ** 2 / 4), rel=0.15)
    assert bd.decide(curves, GAIN, table.head(5), baseline=table["arm"].min()).gain > 0
    with pytest.raises(bd.InputError, match="dose from"):
        bd.decide(curves, GAIN, baseline=9)


def test_doses_never_tried_on_some_units_are_not_chosen_for_them(table):
    cautious = table[(table["x"] < 1) | (table["arm"] < 1.5)]
    decision = bd.decide(fit(cautious, features=["x"]), GAIN, table[table["x"] > 1.2].head(40))
    assert decision.actions.max() < 2.2
    assert "unsupported" in codes(decision)


def test_one_level_for_everyone_under_functionals_of_the_curve(curves, table, tmp_path):
    units = table.head(300).assign(x=0.0)
    assert bd.choose_level(curves, lambda curve: curve.mean, units).level == pytest.approx(
        2, abs=0.05
    )
    assert bd.choose_level(curves, lambda c: -((c.slope - 2) ** 2), units).level == pytest.approx(
        1, abs=0.08
    )
    # The integral peaks where the curve 1 + 4a - a² returns to zero.
    choice = bd.choose_level(curves, lambda curve: curve.integral, units)
    assert choice.level == pytest.approx(2 + np.sqrt(5), abs=0.04)
    assert choice.excess(choice.level) == 0 < choice.regret
    assert f"{choice.level:.3g}" in bd.report(choice, tmp_path / "level.html").read_text()
    with pytest.raises(bd.InputError, match="shape"):
        bd.choose_level(curves, lambda curve: curve.dose)


@pytest.mark.long
def test_a_dose_fit_is_saved_and_reported(curves, table, tmp_path):
    bd.save(curves, tmp_path / "fit.nc")
    one, other = (
        bd.decide(each, GAIN, table.head(40)) for each in (curves, bd.load(tmp_path / "fit.nc"))
    )
    assert one.actions.equals(other.actions)
    assert "The best dose is typically" in bd.report(one, tmp_path / "report.html").read_text()


KERNELS = {
    "squared exponential": (SquaredExponential(["x", "arm"], 1.5, 3.0), 3 * reference.RBF(1.5)),
    "rough": (
        Matern(["x", "arm"], {"x": 1, "arm": 2}, smoothness=0.5),
        reference.Matern([1, 2], nu=0.5),
    ),
    "sum and product": (
        Constant(2)
        + Linear(["x", "arm"]) * Matern(["x", "arm"], 2)
        + Matern(["x", "arm"], 1, smoothness=1.5),
        2 + reference.DotProduct(0) * reference.Matern(2, nu=2.5) + reference.Matern(1, nu=1.5),
    ),
}


@pytest.mark.parametrize(("ours", "theirs"), KERNELS.values(), ids=KERNELS)
@pytest.mark.long
def test_an_exact_gaussian_process_matches_scikit_learn(ours, theirs, tmp_path):
    table = dosing(300, noise=2).round({"x": 0, "arm": 0})
    options = {
        "features": ["x"],
        "continuous": True,
        "priors": bd.Priors(learn_scales=False),
        "draws": 2000,
    }
    posterior = fit(table, kernel=ours, **options)
    process = GaussianProcessRegressor(theirs, alpha=1, optimizer=None, normalize_y=True)
    process.fit(table[["x", "arm"]].to_numpy(), table["y"])
    units = pd.DataFrame({"x": [-1.0, 0.4, 3.0]})
    mean, spread = process.predict(np.column_stack([units, [1.7] * 3]), return_std=True)
    noise = np.sqrt(process.y_train_ @ process.alpha_ / len(table))
    bd.save(posterior, tmp_path / "fit.nc")
    draws = (
        bd.load(tmp_path / "fit.nc").at_doses([1.7]).expected_outcome(units).values.reshape(-1, 3)
    )
    assert draws.mean(axis=0) == pytest.approx(mean, abs=1e-6)
    assert posterior.to_frame()["mean"].values == pytest.approx(
        posterior.expected_outcome().mean(["chain", "draw", "unit"]).values
    )
    assert draws.std(axis=0) == pytest.approx(noise * spread, rel=0.12)


def test_the_iterative_solver_has_the_exact_mean_and_a_close_spread(monkeypatch):
    options = {
        "features": ["x"],
        "kernel": Matern(["x", "arm"], 3, 20),
        "priors": bd.Priors(learn_scales=False),
    }
    table = dosing(900)
    exact = fit(table, **options).expected_outcome(table.head(20))
    monkeypatch.setattr(solvers, "MOST_DIRECT", 500)
    monkeypatch.setattr(solvers, "INDUCING", 200)
    close, over = fit(table, **options).expected_outcome(table.head(20)), ("chain", "draw")
    assert np.abs((close - exact).mean(over) / exact.std(over)).max() < 0.02
    assert (close.std(over) / exact.std(over)).mean() == pytest.approx(1, abs=0.1)


@pytest.mark.long
def test_an_exact_gaussian_process_learns_its_scales_and_takes_labels(data):
    table = dosing(400)
    posterior = fit(table, features=["x"], kernel=SquaredExponential(["x", "arm"]))
    assert (
        np.abs(bd.decide(posterior, GAIN, table.head(40)).actions - 2 - table["x"][:40] / 2).mean()
        < 0.06
    )
    assert np.exp(posterior.samples["log_noise"].mean()) * table["y"].std() == pytest.approx(
        0.5, rel=0.1
    )
    kernel = Matern(["age", "site"]) + Linear("score") * SquaredExponential("arm") + Linear("arm")
    treated = (
        bd.decide(fit(data, kernel=kernel), bd.losses.NetBenefit(1, cost={"treated": 0.5})).actions
        == "treated"
    )
    assert (treated == (data["score"] > 0)).mean() > 0.93


@pytest.mark.parametrize(
    ("kernel", "rows", "message"),
    [
        (Matern("x"), 100, "does not use 'arm'"),
        (Matern(["x", "arm", "w"]), 100, "names 'w'"),
        (Matern(["x", "arm"]), 25_500, "limit is 25,000"),
    ],
)
def test_a_kernel_that_does_not_suit_the_table_is_refused(kernel, rows, message):
    with pytest.raises(bd.InputError, match=message):
        fit(dosing(rows), features=["x"], kernel=kernel)
