"""The examples run, and reproduce the published figures that they claim to."""

import runpy
from pathlib import Path

import nbclient
import nbformat
import numpy as np
import pandas as pd
import pytest

FOLDER = Path(__file__).parents[1] / "examples"


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda name: runpy.run_path(FOLDER / f"{name}.py")


@pytest.mark.long
def test_first_decision(run):
    assert run("first_decision")["decision"].actions.nunique() == 2
    assert Path("first_decision.html").exists()


@pytest.mark.slow
def test_thornton_incentives(run):
    doses = run("thornton_incentives")["decision"].actions
    assert 0.05 < doses.median() < 1.5


@pytest.mark.long
def test_actg175_arms(run, public_data):
    means = run("actg175_arms")["posterior"].to_frame()["mean"]
    assert means[["ZDV", "ZDV+ddI", "ZDV+ddC", "ddI"]].values == pytest.approx(
        [336.14, 403.17, 372.04, 374.32], abs=8
    )


@pytest.mark.slow
def test_kasy_insurance(run, public_data):
    choice = run("kasy_insurance")["choice"]
    published = pd.read_csv(public_data / "rand_hie" / "kasy_figure1_mhat.csv")
    curve = choice.to_frame()["outcome"]
    assert choice.level == pytest.approx(0.82, abs=0.02)
    assert choice.excess(0.5) == pytest.approx(98, abs=4)
    assert np.interp(published["t"], curve.index, curve) == pytest.approx(
        published["mhat"].values, rel=0.01
    )


@pytest.mark.slow
def test_jtpa_sensitivity(run, public_data):
    studies = run("jtpa_sensitivity")["studies"]
    assert studies["priors"].largest(1).index[0] == "sceptical"
    assert 1100 < studies["costs"].break_even.loc["cost of 'training'", "break_even"] < 1600
    assert Path("jtpa_sensitivity.html").exists()


@pytest.mark.slow
def test_jtpa_welfare(run, public_data):
    table = run("jtpa_welfare")["table"]
    assert table["in sample"].iloc[:4].round(2).tolist() == [1340.31, 1364.30, 642.56, 791.94]
    assert table["treated"].iloc[:4].tolist() == [8785, 8839, 7340, 6343]
    assert (table["held out"] < table["in sample"]).iloc[:4].all()


def test_open_bandit(run, public_data):
    table = run("open_bandit")["table"]
    assert table[["ipw", "self_normalised"]].round(5).to_numpy().tolist() == [
        [0.00301, 0.00319],
        [0.00744, 0.00237],
    ]
    assert table["effective rows"].tolist() == pytest.approx([656, 2.1], rel=0.02)
    assert table["flagged"].tolist() == [False, True]


@pytest.mark.slow
def test_uci_bandits(run, public_data):
    table = run("uci_bandits")["table"]
    assert (table["spread", "dr"] < table["spread", "ipw"]).all()
    assert (table["bias", "dr"].abs() < table["bias", "direct"].abs()).all()


@pytest.mark.slow
def test_cash_transfers(run, public_data):
    shares = run("cash_transfers")["shares"]
    assert shares["oracle"] > shares["Bayes rule"] > shares["universal"] > shares["random"]


@pytest.mark.long
def test_advertising(run):
    names = run("advertising")
    assert "sex" not in str(names["decision"].policy)
    assert names["check"].interval[0] < names["true_gain"] < names["check"].interval[1]
    assert not names["naive"].interval[0] < names["true_gain"] < names["naive"].interval[1]


@pytest.mark.long
def test_hidden_confounding(run):
    names = run("hidden_confounding")
    shares = names["contrast"].to_frame()["share training"]
    assert shares.iloc[0] > shares.iloc[-1] and names["bounds"].vanishes_at < 5


@pytest.mark.long
def test_hubs(run):
    gains = run("hubs")["gains"]
    assert gains["counting spillovers"] > 1.5 * gains["ignoring them"] > 0


@pytest.mark.slow
def test_weather_insurance(run, public_data):
    names = run("weather_insurance")
    assert (names["listed"] == names["households"]["intensive.nondelay.peers"]).all()
    assert names["regression"] == pytest.approx(0.297, abs=0.001)
    assert names["spillover"] == pytest.approx(0.291, abs=2 * 0.082)
    assert names["decision"].limits["kept"].all() and names["decision"].gain > 0


@pytest.mark.long
@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.ipynb")), ids=lambda path: path.stem)
def test_a_notebook_runs_and_is_saved_with_its_results(path, tmp_path):
    notebook = nbformat.read(path, 4)
    assert any(
        "image/png" in own.get("data", {})
        for cell in notebook.cells
        for own in cell.get("outputs", ())
    )
    nbclient.NotebookClient(
        notebook, timeout=300, resources={"metadata": {"path": tmp_path}}
    ).execute()
