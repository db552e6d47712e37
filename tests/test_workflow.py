"""The command line from end to end: study files, and applying what was saved."""

import gzip
import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner
from simulations import LOSS, fit, trial

import bayesdecide as bd
from bayesdecide.cli import main

SAVED = Path(__file__).parent / "saved"
STUDY = """
[data]
trial = "trial.csv"
outcome = "y"
action = "arm"
features = ["age", "score", "site"]
seed = 1
[actions]
actions = ["control", "treated"]
baseline = "control"
[utility]
value = 1
risk_aversion = 0.1
cost = { treated = 0.5 }
[rule]
rule = "tree"
depth = 1
[constraints]
capacity = { treated = "30%" }
[priors]
set_prior = { effect.linear = 0.3 }
effect_prior = { treated = [-1, 2] }
[report]
checks = false
stands_for = "health"
manipulable = ["score"]
"""


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))


@pytest.mark.long
def test_a_study_file_gives_the_result_of_python(data, tmp_path):
    data.to_csv(tmp_path / "trial.csv", index=False)
    (tmp_path / "study.toml").write_text(STUDY)
    assert run("run", tmp_path / "study.toml", "--out", tmp_path / "out").exit_code == 0
    posterior = fit(
        data,
        priors=bd.Priors().replace(effect={"linear": 0.3}),
        effect_prior=bd.EffectPrior("treated", -1, 2),
    )
    loss = bd.losses.ExponentialUtility(value=1, risk_aversion=0.1, cost={"treated": 0.5})
    decision = bd.decide(
        posterior,
        loss,
        rule=bd.rules.Tree(1),
        constraints=bd.constraints.Capacity("treated", share=0.3),
    )
    assert json.loads((tmp_path / "out" / "summary.json").read_text())["gain"] == pytest.approx(
        decision.gain
    )
    page = (tmp_path / "out" / "report.html").read_text()
    assert "stands in for health" in page and "misreport score" in page
    assert "decide trial.csv --outcome y" in page and str(tmp_path) not in page


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("depth", "dept", "has 'dept'"),
        ('"control", "treated"]', '"control"]', "stated as 'control'"),
        ("value = 1", "value =", "not valid TOML"),
        ("value = 1", "", "--value"),
        ("effect.linear", "effect.slope", "no prior named 'slope'"),
    ],
)
def test_a_faulty_study_file_is_refused(data, tmp_path, old, new, message):
    data.to_csv(tmp_path / "trial.csv", index=False)
    (tmp_path / "study.toml").write_text(STUDY.replace(old, new))
    result = run("run", tmp_path / "study.toml", "--out", tmp_path / "out")
    assert result.exit_code == 2 and message in result.output


def test_a_saved_fit_or_rule_applies_to_new_rows(posterior, tmp_path):
    units = trial(80, seed=5)[["site", "score", "age"]].assign(id=[f"{i:04}" for i in range(80)])
    limit = bd.constraints.Capacity("treated", count=20)
    units.rename(columns=str.upper).to_csv(tmp_path / "new.csv", index=False, sep=";", decimal=",")
    policy = bd.decide(posterior, LOSS, rule=bd.rules.Tree(2)).policy
    for saved, name, options, expected in (
        (policy, "rule.json", [], policy.predict(units)),
        (
            posterior,
            "fit.nc",
            ["--value", 1, "--cost", "treated=0.5", "--capacity", "treated=20"],
            bd.decide(posterior, LOSS, units, constraints=limit).actions,
        ),
    ):
        bd.save(saved, tmp_path / name)
        assert (
            run(
                "apply", tmp_path / name, tmp_path / "new.csv", *options, "--out", tmp_path
            ).exit_code
            == 0
        )
        written = pd.read_csv(tmp_path / "actions.csv", dtype=str)
        assert (written["action"].tolist(), written["ID"].tolist()) == (
            expected.tolist(),
            units["id"].tolist(),
        )
    assert (
        "applied as it is"
        in run(
            "apply", tmp_path / "rule.json", tmp_path / "new.csv", "--budget", 0, "--out", tmp_path
        ).output
    )
    assert (
        "needs --value"
        in run("apply", tmp_path / "fit.nc", tmp_path / "new.csv", "--out", tmp_path).output
    )


def test_applying_a_rule_loads_no_heavy_library(tmp_path):
    arguments = [
        "apply",
        str(SAVED / "rule-1.json"),
        str(SAVED / "units.csv"),
        "--out",
        str(tmp_path),
    ]
    code = (
        f"import sys; from bayesdecide.cli import main; main({arguments}, standalone_mode=False); "
        f"print(sorted({{'pymc', 'numba', 'scipy', 'xarray', 'matplotlib'}} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).splitlines()[-1] == "[]"


@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz", "t.xlsx", "t.parquet"])
def test_a_file_past_the_limit_is_refused(name, data, tmp_path, monkeypatch):
    monkeypatch.setattr("bayesdecide.storage.tables.files.MOST_BYTES", 12_000)
    monkeypatch.setattr("bayesdecide.storage.tables.files.MOST_CELLS", 2000)
    write = {"t.xlsx": data.to_excel, "t.parquet": data.to_parquet}.get(name, data.to_csv)
    write(tmp_path / name, index=False)
    assert name != "t.csv.gz" or len(gzip.compress(data.to_csv().encode())) < 12_000
    result = run("apply", SAVED / "rule-1.json", tmp_path / name, "--out", tmp_path)
    assert result.exit_code == 2 and "limit" in result.output


def test_every_commands_help_has_an_example():
    assert all("Example" in run(name, "--help").output for name in main.commands)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("text", ["Zürich", "é", "–0.657", "€5", "°"])
def test_text_among_numbers_keeps_its_characters(text, encoding, tmp_path):
    pd.read_csv(SAVED / "units.csv").iloc[:, :3].assign(note=text).to_csv(
        tmp_path / "u.csv", index=False, encoding=encoding
    )
    assert run("apply", SAVED / "rule-1.json", tmp_path / "u.csv", "--out", tmp_path).exit_code == 0
    assert set(pd.read_csv(tmp_path / "actions.csv")["note"]) == {text}
