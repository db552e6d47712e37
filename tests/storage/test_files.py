"""No row of a file is lost silently, and columns that are passed through come out as they went in."""

import os
import subprocess
import sys
from datetime import date
from decimal import Decimal

import duckdb
import numpy as np
import openpyxl
import pandas as pd
import pyarrow
import pyarrow.parquet
import pytest
from click.testing import CliRunner

import bayesdecide as bd
from bayesdecide.cli import main


def saved_rule(folder, values=(10, 20)):
    """Save the rule that says yes to the first of two values."""
    losses = pd.DataFrame({"no": 0.0, "yes": [-1.0, 1.0]})
    units = pd.DataFrame({"age": values})
    bd.save(bd.solve(losses, units, rule=bd.rules.Threshold()), folder / "rule.json")
    return str(folder / "rule.json")


def apply(path, values=(10, 20)):
    out = path.parent / "out"
    result = CliRunner().invoke(
        main, ["apply", saved_rule(path.parent, values), str(path), "--out", str(out)]
    )
    if result.exit_code:
        assert result.exit_code == 2, result.exception
        return result.output, None
    return result.output, pd.read_csv(out / "actions.csv", dtype=str, keep_default_na=False)


def apply_to_text(folder, text):
    (folder / "people.csv").write_text(text, encoding="utf-8")
    return apply(folder / "people.csv")


def workbook(folder, rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(folder / "people.xlsx")
    return folder / "people.xlsx"


@pytest.mark.parametrize("rows", [30, 60_000])
@pytest.mark.parametrize("later_note", ["fine", '"another', 'a pipe of 5"', '"quoted, rightly"'])
def test_a_stray_quote_is_refused_by_its_row(tmp_path, rows, later_note):
    notes = {3: '"never closed', 20: later_note}
    lines = [f"{row % 40},{notes.get(row, 'nothing to report')},1" for row in range(rows)]
    output, actions = apply_to_text(tmp_path, "\n".join(["age,note,n", *lines]))
    assert actions is None and "A quote opens in row 5" in output


def test_a_stray_quote_is_refused_though_its_note_has_a_comma(tmp_path):
    notes = {3: '"late, called twice', 7: "", 20: 'screen 15"'}
    lines = [f"{row},{notes.get(row, 'fine')}" for row in range(30)]
    output, actions = apply_to_text(tmp_path, "\n".join(["age,note", *lines]))
    assert actions is None and "A quote opens in row 5" in output


def test_an_address_with_as_many_commas_as_a_row_is_one_cell(tmp_path):
    address = "12 Main St, Apt 4\nSpringfield, IL, 62704"
    table = pd.DataFrame({"id": [1, 2], "age": [5, 30], "address": ["Elm St", address], "x": "a"})
    assert apply_to_text(tmp_path, table.to_csv(index=False))[1]["address"][1] == address


def test_a_cell_of_several_lines_is_one_row(tmp_path):
    address = "1 High Street\nFlat 2, rear\nLeeds"
    _, actions = apply_to_text(tmp_path, f'age,address\n5,"{address}"\n30,"Here\nThere, too"\n')
    assert actions["address"].tolist() == [address, "Here\nThere, too"]


@pytest.mark.parametrize(
    ("rows", "note"),
    [
        ("---,---,---", "Row 2 holds only dashes"),
        (",years,kg/m2", "Row 2 holds units"),
        ("(text),,[kg]", "Row 2 holds units"),
        ("Name,Age in years,Weight", "Row 2 holds units"),
        (",years,kg\n=,=,=", "Row 3 holds only dashes"),
        ("name,age,mass", "Row 2 holds the header again"),
        (",,", "blank: 1 row (2)"),
    ],
)
def test_a_row_that_lays_out_the_table_is_reported_and_is_no_person(tmp_path, rows, note):
    output, actions = apply_to_text(tmp_path, f"name,age,mass\n{rows}\nAnn,5,20\nBo,30,70\n")
    assert actions["name"].tolist() == ["Ann", "Bo"] and note in output


@pytest.mark.parametrize(
    "row",
    ["Cy,,", "Cy,NA,-", "Cy,,unknown", "Cy,7,heavy", "Cy,,heavy", ",,70kg", "Cy,7,>89", "A17,,"],
)
def test_a_first_person_with_gaps_is_kept(tmp_path, row):
    _, actions = apply_to_text(tmp_path, f"name,age,mass\n{row}\nAnn,5,20\nBo,30,70\n")
    assert len(actions) == 3


def test_censored_numbers_are_a_persons_and_unknown_words_are_asked_about(tmp_path):
    rows = "age,name,mass,height\n{}\n5,Ann,20,110\n30,Bo,70,180\n"
    assert len(apply_to_text(tmp_path, rows.format(",Cy,>89,<5"))[1]) == 3
    output, actions = apply_to_text(tmp_path, rows.format(",Cy,stone,cubits"))
    assert actions is None and "Row 2 has the words" in output


@pytest.mark.parametrize(
    "rows",
    [
        "Ann,5|Bo,30|Cy,7|Total (n=3),42",
        "TOTAL,42|Ann,5|Bo,30|Cy,7",
        "Ann,5|Bo,30|East total,35|Cy,7|West total,7|Grand total,42",
        "Ann,5|Bo,30|Cy,7|Total,42|Source: a survey,",
        "Ann,5|Bo,30|Cy,7|Total,42|Average,14",
    ],
)
def test_totals_are_left_out_wherever_they_stand(tmp_path, rows):
    output, actions = apply_to_text(tmp_path, "name,age\n" + rows.replace("|", "\n"))
    assert actions["name"].tolist() == ["Ann", "Bo", "Cy"] and "totals" in output


@pytest.mark.parametrize(
    "rows", ["Ann,1,5|Bo,2,30|Sum,3,7", "Hip,1,5|Hip,4,30|Total knee,5,7|Hip,9,8|Total knee,2,9"]
)
def test_a_unit_that_is_only_named_like_a_total_is_kept(tmp_path, rows):
    _, actions = apply_to_text(tmp_path, "name,id,age\n" + rows.replace("|", "\n"))
    assert len(actions) == rows.count("|") + 1


@pytest.mark.parametrize("rows", ['"Al,20\nBo",30', 'Al,"\n\nBo,30\nCy,"'])
def test_two_stray_quotes_that_pair_up_are_refused(tmp_path, rows):
    output, actions = apply_to_text(tmp_path, f"name,age\nAnn,5\n{rows}\n")
    assert actions is None and "A quote opens in row 3" in output


@pytest.mark.parametrize(
    ("values", "cells"),
    [
        (("a", "A"), ["a", "A"]),
        (("east", "west"), [' "east"', ' "west"']),
        ((True, False), ["TRUE", "FALSE", "NA"]),
        (pd.to_datetime(["2024-01-01", "2024-03-01"]), ["2024-01-01", "2024-03-01", "#N/A"]),
    ],
)
def test_a_cell_means_the_level_that_the_rule_knows(tmp_path, values, cells):
    (tmp_path / "people.csv").write_text("id,age\n" + "".join(f"1,{cell}\n" for cell in cells))
    assert apply(tmp_path / "people.csv", values)[1]["action"][:2].tolist() == ["yes", "no"]


def test_nested_and_binary_cells_and_a_stored_index_come_out_whole(tmp_path):
    table = pd.DataFrame({"age": [5, 30], "visits": [list(range(2000)), []]}, index=[1007, 42])
    table = table.assign(key=[b"\xff\x00", None], tiny=Decimal("1E-8"), action=1, action_input=2)
    table.to_parquet(tmp_path / "people.parquet")
    first = apply(tmp_path / "people.parquet")[1].iloc[0]
    assert first["visits"] == str(list(range(2000)))
    assert first[["index", "key", "tiny"]].tolist() == ["1007", "ff00", "0.00000001"]
    assert first[["action_input_input", "action_input", "action"]].tolist() == ["1", "2", "yes"]


def test_a_totals_row_is_reported(tmp_path):
    output, actions = apply_to_text(tmp_path, "name,age\nAnn,5\nBo,30\nTotal,35\n")
    assert len(actions) == 2 and "Row 4 holds totals" in output


def test_text_comes_out_as_it_went_in(tmp_path):
    text = " ID ,AGE,note\n007,5.0,NA\n1e3,30, None \n"
    _, actions = apply_to_text(tmp_path, text)
    assert actions.columns[:3].tolist() == ["ID", "AGE", "note"]
    assert actions.iloc[:, :3].to_numpy().tolist() == [
        ["007", "5.0", "NA"],
        ["1e3", "30", " None "],
    ]


def test_parquet_columns_keep_their_types_and_an_empty_row_is_a_unit(tmp_path):
    columns = {
        "age": [Decimal("1.500"), Decimal("12.500"), None],
        "id": pyarrow.array([2**63 + 1, 7, None], pyarrow.uint64()),
        "single": pyarrow.array([0.1, 2.5, None], pyarrow.float32()),
        "day": [date(2024, 2, 29), date(9999, 12, 31), None],
        "member": [True, False, None],
    }
    pyarrow.parquet.write_table(pyarrow.table(columns), tmp_path / "people.parquet")
    _, actions = apply(tmp_path / "people.parquet")
    assert actions.iloc[:, :6].to_numpy().tolist() == [
        ["1.500", str(2**63 + 1), "0.1", "2024-02-29", "True", "yes"],
        ["12.500", "7", "2.5", "9999-12-31", "False", "no"],
        ["", "", "", "", "", "no"],
    ]


@pytest.mark.parametrize(
    ("labels", "rule_values"),
    [
        ({5: "five or less"}, (10, 20)),
        ({5: "child", 30: "adult"}, (10, 20)),
        ({5: "child", 30: "adult"}, ("child", "adult")),
    ],
)
def test_a_labelled_stata_column_is_read_as_the_rule_needs(tmp_path, labels, rule_values):
    table = pd.DataFrame({"age": np.int16([5, 30]), "id": pd.array([10001, None], "Int32")})
    table.to_stata(tmp_path / "people.dta", write_index=False, value_labels={"age": labels})
    _, actions = apply(tmp_path / "people.dta", rule_values)
    assert actions[["id", "action"]].to_numpy().tolist() == [["10001", "yes"], ["", "no"]]


def test_a_workbooks_cells_keep_their_types_and_errors(tmp_path):
    rows = [["age", "id", "share"], [5, 10001, "#REF!"], [1.234, None, 0.5], ["30", 3, 1]]
    _, actions = apply(workbook(tmp_path, rows))
    assert actions.iloc[:, :4].to_numpy().tolist() == [
        ["5", "10001", "#REF!", "yes"],
        ["1.234", "", "0.5", "yes"],
        ["30", "3", "1", "no"],
    ]


def test_a_merged_cell_holds_for_each_of_its_rows(tmp_path):
    book = openpyxl.load_workbook(workbook(tmp_path, [["age", "id"], [5, 1], [None, 2], [30, 3]]))
    book.active.merge_cells("A2:A3")
    book.save(tmp_path / "people.xlsx")
    assert apply(tmp_path / "people.xlsx")[1]["action"].tolist() == ["yes", "yes", "no"]


@pytest.mark.parametrize("values", [(10, 20), ("young", "old")])
def test_a_spreadsheets_error_in_a_column_that_is_read_is_refused(tmp_path, values):
    rows = [["age"], [values[0]], ["#VALUE!"], [values[1]]]
    output, actions = apply(workbook(tmp_path, rows), values)
    assert actions is None and "row 3: '#VALUE!'" in output


def test_output_survives_a_console_without_our_signs(tmp_path):
    (tmp_path / "人.csv").write_text("age\n5\n\n30\n")
    done = subprocess.run(
        [
            sys.executable,
            "-m",
            "bayesdecide",
            "apply",
            saved_rule(tmp_path),
            tmp_path / "人.csv",
            "--out",
            tmp_path / "out",
        ],
        capture_output=True,
        env=os.environ | {"PYTHONIOENCODING": "cp1252:strict"},
    )
    assert done.returncode == 0 and b"age <= 10" in done.stdout and b"\\u4eba" in done.stdout


@pytest.mark.parametrize("feature", ["site", "day"])
def test_the_commands_sql_agrees_with_its_actions_on_the_raw_file_or_is_left_out(tmp_path, feature):
    rng = np.random.default_rng(0)
    late, treated = rng.random((2, 300)) < 0.5
    table = pd.DataFrame({"arm": np.where(treated, "new", "old")})
    table["site"] = np.where(
        late, rng.choice(["East", "east ", "EAST"], 300), rng.choice(["West", "west"], 300)
    )
    table["day"] = np.where(late, "15/08/2024", "01/02/2024")
    table["y"] = treated * (late - 0.5) * 4 + rng.normal(size=300)
    table.to_csv(tmp_path / "trial.csv", index=False)
    result = CliRunner().invoke(
        main,
        f"decide {tmp_path}/trial.csv --outcome y --action arm --features {feature} --value 1 "
        f"--rule threshold --no-checks --out {tmp_path}",
    )
    assert result.exit_code == 0, result.output
    actions = pd.read_csv(tmp_path / "actions.csv")["action"].tolist()
    assert actions == np.where(late, "new", "old").tolist()
    if feature == "day":
        assert "no rule.sql" in result.output and not (tmp_path / "rule.sql").exists()
    else:
        query = f"SELECT {(tmp_path / 'rule.sql').read_text()} FROM raw"
        assert [
            row[0] for row in duckdb.connect().from_df(table).query("raw", query).fetchall()
        ] == actions
