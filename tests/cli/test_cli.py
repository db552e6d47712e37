import csv
import html
import json
import shutil

import pandas as pd
import pytest
from click.testing import CliRunner
from simulations import LOSS, fit, trial

import bayesdecide as bd
from bayesdecide.cli import main
from bayesdecide.storage.tables.files import read_table

OPTIONS = [
    "--outcome",
    "y",
    "--action",
    "arm",
    "--features",
    "age,score,site",
    "--value",
    "1",
    "--seed",
    "1",
    "--no-checks",
]


def run(path, *more, cost="treated=0.5", command="decide"):
    arguments = [command, path, *OPTIONS, "--cost", cost, "--out", path.parent / "out", *more]
    return CliRunner().invoke(main, list(map(str, arguments)))


def written(path):
    return pd.read_csv(path.parent / "out" / "actions.csv")


def text(table, **options):
    return table.to_csv(index=False, **options)


@pytest.fixture
def path(tmp_path, data):
    data.to_csv(tmp_path / "trial.csv", index=False)
    return tmp_path / "trial.csv"


def test_the_demo_writes_four_files_that_agree(tmp_path):
    result = CliRunner().invoke(main, ["demo", "--out", str(tmp_path)])
    assert result.exit_code == 0
    assert "LaLonde" in result.output
    actions = pd.read_csv(tmp_path / "actions.csv")
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert summary["actions"] == actions["action"].value_counts().to_dict()
    again = bd.decide(
        bd.load(tmp_path / "fit.nc"), bd.losses.NetBenefit(1, cost={"training": 1500})
    )
    assert again.gain == summary["gain"]
    assert "Decision report" in (tmp_path / "report.html").read_text()


@pytest.mark.slow
def test_jtpa(public_data, tmp_path):
    result = CliRunner().invoke(
        main,
        f"decide {public_data}/jtpa/jtpa_kt.tab --outcome earnings --action D --features prevearn,edu "
        f"--value 1 --cost 1=774 --out {tmp_path}",
    )
    assert result.exit_code == 0, result.output
    regret = json.loads((tmp_path / "summary.json").read_text())["regret"]
    assert len(pd.read_csv(tmp_path / "actions.csv")) == 9223
    # The difference in means is 1,180 with a standard error of 360.
    assert regret["0"]["risk"] - regret["1"]["risk"] + 774 == pytest.approx(1180, abs=250)
    assert regret["plug_in"]["excess"] > 0


def varied(table):
    labels = table["arm"].where(
        table.index % 5 > 0, " " + table["arm"].str.upper().replace("TREATED", "ｔｒｅａｔｅｄ.")
    )
    return table.assign(
        arm=labels, site=table["site"].where(table.index % 7 > 0, table["site"].str.title())
    )


FILES = {
    "tabs.tsv": lambda t: text(t, sep="\t").encode(),
    "semicolons.csv": lambda t: text(t, sep=";", decimal=",").encode(),
    "windows.csv": lambda t: text(t.assign(note="café"), lineterminator="\r\n").encode("cp1252"),
    "bom.csv": lambda t: text(t).encode("utf-8-sig"),
    "unicode.txt": lambda t: text(t, sep="\t").encode("utf-16"),
    "title.csv": lambda t: ("Results of y by arm, age, score and site\n\n" + text(t)).encode(),
    "blank rows.csv": lambda t: (text(t).replace("\n", "\n\n,,,,\n  \n", 3) + "\n\n").encode(),
    "totals.csv": lambda t: text(
        pd.concat([t, pd.DataFrame({"site": ["Total"], "age": t["age"].sum()})])
    ).encode(),
    "spelling.csv": lambda t: text(varied(t).rename(columns={"age": " Age ", "y": "Y"})).encode(),
    "thousands.csv": lambda t: text(t.assign(age=[f"{1000 * a:,}" for a in t["age"]])).encode(),
    "quoted.csv": lambda t: text(t.assign(note='a, "b"\nc'), quoting=csv.QUOTE_ALL).encode(),
    "table.parquet": lambda t: t.to_parquet(),
    "nested.parquet": lambda t: t.assign(
        tags=[["a", "b"]] * len(t), record=[{"a": 1}] * len(t), firm="Total"
    ).to_parquet(),
    "table.xlsx": lambda t: lambda path: t.to_excel(path, index=False, startrow=2),
    "table.dta": lambda t: lambda path: t.to_stata(path, write_index=False),
}


@pytest.mark.long
@pytest.mark.parametrize("name", FILES)
def test_a_file_as_people_save_it_gives_the_result_of_python(name, data, posterior, tmp_path):
    path, content = tmp_path / name, FILES[name](data)
    content(path) if callable(content) else path.write_bytes(content)
    result = run(path)
    assert result.exit_code == 0, result.output
    expected = bd.decide(posterior, LOSS).to_frame()
    assert (written(path)["action"] == expected["action"]).mean() > 0.99
    # Another scale for a feature changes the order of the rows, and so the random numbers.
    assert written(path)["gain"].values == pytest.approx(
        expected["gain"].values, abs=0.05 if "thousands" in name else 1e-9
    )


def test_a_last_unit_that_is_only_called_total_is_kept(data, tmp_path):
    path = tmp_path / "firms.csv"
    rare = 1 * data.index.isin(data.index[[0, -1]])
    data.assign(firm=[*["Other"] * (len(data) - 1), "Total"], rare=rare).to_csv(path, index=False)
    assert len(read_table(path, ["age"])[0]) == len(data)


def test_units_keep_their_order_ids_and_own_costs(path, data, posterior):
    units = (
        data.head(40)
        .iloc[::-1]
        .assign(id=[f"{i:05}" for i in range(40)], price=[0, 9] * 20, action="old")
    )
    units.assign(site=units["site"].str.upper()).to_csv(path.parent / "units.csv", index=False)
    assert run(path, "--units", path.parent / "units.csv", cost="Treated=price").exit_code == 0
    actions = pd.read_csv(path.parent / "out" / "actions.csv", dtype={"id": str})
    expected = bd.decide(posterior, bd.losses.NetBenefit(1, cost={"treated": "price"}), units)
    assert actions["id"].tolist() == units["id"].tolist()
    assert actions["action"].tolist() == expected.actions.tolist()
    assert actions["supported"].all()
    assert (actions["action_input"] == "old").all()


def test_none_and_na_are_labels_in_the_action_column_and_gaps_among_numbers(path, data):
    table = data.replace({"control": "None", "treated": "NA"}).assign(
        age=data["age"].mask(data.index < 30)
    )
    path.write_text(text(table, na_rep="NA"))
    assert "'None' (baseline)" in run(path, cost="NA=0.5").output
    expected = bd.decide(fit(table), bd.losses.NetBenefit(1, cost={"NA": 0.5}))
    assert written(path)["gain"].values == pytest.approx(expected.to_frame()["gain"].values)


def test_labels_are_not_run_as_formulas_or_read_as_markup(path, data):
    path.write_text(text(data.replace({"treated": "=SUM(A1)[/red]"}).assign(**{"@note": "+cmd"})))
    assert "=SUM(A1)[/red]" in run(path, cost="=SUM(A1)[/red]=0.5").output
    actions = written(path)
    assert set(actions["action"]) == {"control", "'=SUM(A1)[/red]"}
    assert set(actions["'@note"]) == {"'+cmd"}
    assert actions["score"].equals(data["score"])


MISTAKES = {
    "stray text": (
        lambda t: text(t.assign(age=t["age"].astype(object).mask(t.index == 4, "12k"))),
        "row 6: '12k'",
    ),
    "absent column": (lambda t: text(t.drop(columns="age")), "no column 'age'"),
    "ambiguous mark": (
        lambda t: text(
            t.assign(score=[f"{1 + i / 1000:.3f}" for i in t.index], y=t["y"].round().astype(int)),
            sep=";",
        ),
        "--decimal",
    ),
    "cut off": (lambda t: text(t)[:-20], "Row 601"),
    "unknown action": (lambda t: text(t.replace({"treated": "new"})), "'control', 'new'"),
    "empty": (lambda t: "", "empty"),
    "header alone": (lambda t: text(t.head(0)), "no rows"),
}


@pytest.mark.parametrize(("content", "message"), MISTAKES.values(), ids=MISTAKES)
def test_a_mistake_exits_with_one_message_and_writes_nothing(path, data, content, message):
    path.write_text(content(data))
    result = run(path)
    assert result.exit_code == 2
    assert message in result.output
    assert len(result.output.splitlines()) == 1
    assert not (path.parent / "out").exists()


def test_a_failure_while_writing_keeps_every_earlier_file(path, monkeypatch):
    def disk_full(*arguments):
        raise OSError("No space left on device")

    assert run(path).exit_code == 0
    before = {file: file.read_bytes() for file in (path.parent / "out").iterdir()}
    monkeypatch.setattr(bd, "save", disk_full, raising=False)
    assert run(path, cost="treated=3").exit_code == 2
    assert {file: file.read_bytes() for file in (path.parent / "out").iterdir()} == before
    assert "would overwrite" in run(path, "--units", path.parent / "out" / "actions.csv").output


def test_a_dose_with_clusters_and_weights(path, data):
    dose = (data.index % 60) / 20
    table = data.assign(
        arm=dose, y=data["y"] / 10 + 4 * dose - dose**2, school=data.index % 7, w=1 + data.index % 2
    )
    path.write_text(text(table, sep=";", decimal=","))
    result = run(
        path,
        "--cluster",
        "school",
        "--weights",
        "w",
        "--units",
        path,
        "--baseline",
        "1",
        cost="arm=1",
    )
    assert result.exit_code == 0, result.output
    assert written(path)["action"].values == pytest.approx(1.5, abs=0.1)
    assert "--cost arm=NUMBER" in run(path, cost="1=3").output


@pytest.mark.parametrize(
    ("command", "options", "table", "row"),
    [
        (
            "sensitivity",
            "--prior effect.level=0.3 --belief Treated=-1,1",
            "prior_sensitivity",
            "Treated=-1,1",
        ),
        (
            "information",
            "--sizes 50 --population 1e4 --enrol age=:30",
            "value_of_information",
            "trial of 50 units from age=:30",
        ),
        ("simulate", "--sizes 60 --repeats 1", "sampling_regret", "plug_in"),
    ],
)
def test_a_study_adds_its_table_and_its_section(path, command, options, table, row):
    result, out = run(path, *options.split(), command=command), path.parent / "out"
    assert result.exit_code == 0, result.output
    assert row in pd.read_csv(out / f"{table}.csv").iloc[:, 0].tolist()
    headline = json.loads((out / "summary.json").read_text())[table]
    assert headline in result.output
    assert headline in html.unescape((out / "report.html").read_text())
    assert not list(out.glob(".*"))


def test_an_unknown_prior_on_the_command_line_lists_the_known_ones(path):
    result = run(path, "--prior", "effect.size=1", command="sensitivity")
    assert result.exit_code == 2
    assert "'effect.level'" in result.output


def test_a_rule_under_limits_is_written_as_json_and_sql(path, data):
    limits = (
        "--capacity treated=40% --parity treated=10%@site --eligible treated@age=20: --budget 100"
    )
    result = run(path, "--rule", "tree", "--rule-features", "score,age", *limits.split())
    assert result.exit_code == 0, result.output
    actions, out = written(path)["action"], path.parent / "out"
    assert bd.load(out / "rule.json").predict(data).tolist() == actions.tolist()
    assert (out / "rule.sql").read_text().startswith("CASE WHEN")
    treated = data[actions == "treated"]
    assert 150 < len(treated) <= 200 and treated["age"].min() >= 20
    assert json.loads((out / "summary.json").read_text())["status"] == "optimal"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--capacity treated=10% --floor treated=200", "these limits together"),
        ("--capacity treated=0.3", "a share with %"),
        ("--capacity nobody=3", "the actions are"),
        ("--rule linear --depth 2", "go with --rule tree"),
    ],
)
def test_faulty_limits_are_refused_before_the_fit(path, options, message):
    result = run(path, *options.split())
    assert (result.exit_code, "Fitting" in result.output) == (2, False)
    assert message in result.output


def test_a_rule_is_learned_checked_and_recognised_by_its_file(path, tmp_path):
    known = ["--propensity", "Control=0.5", "--propensity", "treated=0.5"]
    result = run(path, "--empirical", "--depth", "1", *known, command="evaluate")
    assert result.exit_code == 0, result.output
    rule = shutil.copy(tmp_path / "out" / "rule.json", tmp_path)
    summary = tmp_path / "out" / "summary.json"
    assert json.loads(summary.read_text())["evaluation"]["basis"] == "successive folds"
    for table, basis, verdict in (
        (trial()[::-1], "in sample", "experiment"),
        (trial(1500, seed=5), "held out", "deploy"),
    ):
        table.to_csv(path, index=False)
        result = run(path, "--policy", rule, *known, command="evaluate")
        evaluation = json.loads(summary.read_text())["evaluation"]
        assert (evaluation["basis"], evaluation["verdict"]) == (basis, verdict), result.output
        assert evaluation["headline"] in html.unescape(
            (tmp_path / "out" / "report.html").read_text()
        )


def test_propensities_that_do_not_add_up_are_refused(path):
    result = run(
        path, "--propensity", "control=0.5", "--propensity", "treated=0.6", command="evaluate"
    )
    assert (result.exit_code, "sum to 1.1" in result.output, "Fitting" in result.output) == (
        2,
        True,
        False,
    )


def test_tail_risk_from_the_command_line(path, posterior):
    assert run(path, "--cvar", "0.9").exit_code == 0
    expected = bd.decide(posterior, LOSS, criterion=bd.criteria.CVaR(0.9))
    assert written(path)["action"].tolist() == expected.actions.tolist()
