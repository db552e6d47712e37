"""Each file in models/ recovers a known truth. Compiling them is slow, so most run with the slow tests."""

import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import special
from simulations import effects

import bayesdecide as bd
from bayesdecide.cli import main

FOLDER = Path(__file__).parents[3] / "models"
ROWS = 1500


def people(seed=0):
    rng = np.random.default_rng(seed)
    return rng, pd.DataFrame({"x": rng.normal(size=ROWS), "arm": rng.integers(2, size=ROWS)})


def fitted(name, table, features=("x",), **options):
    model = runpy.run_path(FOLDER / f"{name}.py")["build"](table, "y", "arm", list(features))
    return bd.from_pymc(model, table, outcome="y", action="arm", progress=False, **options)


def covers(draws, truth):
    low, high = np.quantile(draws, [0.005, 0.995], axis=(0, 1))
    return np.mean((low < truth) & (truth < high))


@pytest.mark.slow
def test_mediation_from_the_command_line(tmp_path):
    rng, table = people()
    table["mediator"] = 2 * table["arm"] + table["x"] + rng.normal(size=ROWS)
    table["y"] = -0.5 * table["arm"] + table["mediator"] + rng.normal(size=ROWS)
    table.to_csv(tmp_path / "trial.csv", index=False)
    command = f"decide {tmp_path}/trial.csv --outcome y --action arm --features x --value 1 --out {tmp_path}"
    result = CliRunner().invoke(main, f"{command} --model {FOLDER}/mediation.py")
    assert result.exit_code == 0, result.output
    assert pd.read_csv(tmp_path / "actions.csv")["gain"].mean() == pytest.approx(1.5, abs=0.2)
    result = CliRunner().invoke(main, f"{command} --model {FOLDER}/noncompliance.py")
    assert result.exit_code == 2
    assert "KeyError: 'took_up'" in result.output


@pytest.mark.slow
def test_dose_response():
    rng, table = people()
    table["arm"] = rng.uniform(0, 10, ROWS)
    table["y"] = (
        table["x"] + (8 + table["x"]) * table["arm"] / (2 + table["arm"]) + rng.normal(size=ROWS)
    )
    units = table.head(50)
    decision = bd.decide(
        fitted("dose_response", table), bd.losses.NetBenefit(1, cost=lambda dose: dose / 2), units
    )
    assert np.abs(decision.actions - (np.sqrt(4 * (8 + units["x"])) - 2)).max() < 0.25


@pytest.mark.slow
def test_multi_site():
    rng, table = people()
    site = rng.integers(20, size=ROWS)
    baseline, effect = rng.normal(size=20), rng.normal(0.3, 0.5, 20)
    table = table.assign(site=[f"s{i}" for i in site])
    table["y"] = table["x"] + baseline[site] + table["arm"] * effect[site] + rng.normal(size=ROWS)
    draws = effects(fitted("multi_site", table, ["site", "x"]))
    assert covers(draws, effect[site]) > 0.9
    assert np.corrcoef(draws.mean(axis=(0, 1)), effect[site])[0, 1] > 0.75


@pytest.mark.slow
def test_zero_heavy_earnings():
    rng, table = people()
    chance, amount = (f(0.3 * table[["x"]].to_numpy() + [0, 0.4]) for f in (special.expit, np.exp))
    logged = np.arange(ROWS), table["arm"]
    table["y"] = (
        (rng.random(ROWS) < chance[logged]) * 5000 * amount[logged] * rng.gamma(2, 0.5, ROWS)
    )
    posterior = fitted("zero_heavy_earnings", table)
    assert posterior.knows_parameters
    assert covers(effects(posterior), np.diff(5000 * chance * amount)[:, 0]) > 0.9
    assert posterior.check().to_frame()["fits"].all()


@pytest.mark.slow
def test_noncompliance():
    rng, table = people()
    complier = rng.random(ROWS) < 0.6
    table["took_up"] = complier * table["arm"]
    table["y"] = table["x"] + 2 * complier + 1.0 * table["took_up"] + rng.normal(size=ROWS)
    posterior = fitted("noncompliance", table)
    assert table.groupby("took_up")["y"].mean().diff().iloc[1] > 1.8
    assert covers(posterior.to_datatree()["posterior"]["effect"].values * table["y"].std(), 1.0)
    assert effects(posterior, table.head(200)).mean() == pytest.approx(0.6, abs=0.2)


@pytest.mark.slow
def test_optimal_insurance():
    """With spending 10 + 10 t², welfare has the slope 5 - 15 t², which is zero at 0.577."""
    rng, table = people()
    table["arm"] = rng.choice([0, 0.25, 0.5, 0.75, 1], ROWS)
    table["y"] = 10 + 10 * table["arm"] ** 2 + table["x"] + rng.normal(size=ROWS)
    welfare = runpy.run_path(FOLDER / "optimal_insurance.py")["welfare"](1.5)
    choice = bd.choose_level(fitted("optimal_insurance", table, continuous=True), welfare)
    assert choice.level == pytest.approx(np.sqrt(1 / 3), abs=0.03)
