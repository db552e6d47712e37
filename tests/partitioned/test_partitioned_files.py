"""A folder's files are all read or refused, and its columns come out as they went in."""

import datetime
import pickle
from decimal import Decimal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

import bayesdecide as bd
from bayesdecide.cli import main
from bayesdecide.constraints import Parity
from bayesdecide.partitioned import parquet_files, writing

LARGE = 2**60 + 1


def rule_on(values, wanted, name="x", **options):
    """Return the rule that says "yes" to the wanted values."""
    units = pd.DataFrame({name: list(values) * 20, "area": ["East", "West"] * 10 * len(values)})
    losses = pd.DataFrame({"no": 0.0, "yes": np.where(units[name].isin(wanted), -1.0, 1.0)})
    return bd.solve(losses, units, rule=bd.rules.Tree(1, features=[name]), **options)


@pytest.fixture(scope="module")
def rule():
    return rule_on([1, 2, 8, 9], wanted=[8, 9])


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "table"


def write(path, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path, row_group_size=2)


def written(result, folder):
    result.to_parquet(folder)
    return pa.concat_tables([pq.read_table(path) for path in sorted(folder.iterdir())])


def run(*words):
    return CliRunner().invoke(main, list(map(str, words)))


def test_files_are_read_whatever_their_names_column_orders_and_widths(rule, folder, tmp_path):
    write(folder / "part.2", x=pa.array([1], pa.int8()), note=[None])
    write(folder / "part.10.SNAPPY", note=["b"], x=[8000])
    write(folder / "sub" / "[1].pq", x=[2], note=pa.array(["c"]).dictionary_encode())
    write(folder / "empty.parquet", other=pa.array([], pa.int8()))
    write(tmp_path / "elsewhere" / "more", x=[9], note=["d"])
    (folder / "via link").symlink_to(tmp_path / "elsewhere")
    for marker in ("_SUCCESS", ".part.2.crc", "_metadata", "sub/.DS_Store"):
        (folder / marker).write_text("no rows")
    assert written(bd.partitioned.apply(rule, folder), tmp_path / "out").to_pydict() == {
        "x": [1, 8000, 2, 9],
        "note": [None, "b", "c", "d"],
        "action": ["no", "yes", "no", "yes"],
        "supported": [True] * 4,
    }


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("more.csv", b"x,id\n1,2\n"),
        ("cut.parquet", b""),
        ("_hidden.parquet", {"x": [1], "id": [1]}),
        ("_temporary/0/part.parquet", {"x": [1], "id": [1]}),
        ("narrow.parquet", {"x": [1]}),
        ("wide.parquet", {"x": [1], "id": [1], "more": [1]}),
        ("text.parquet", {"x": [1], "id": ["a"]}),
        ("site=1/keyed.parquet", {"x": [1], "id": [1]}),
    ],
)
def test_a_file_that_does_not_belong_is_refused_by_name(rule, folder, name, content):
    write(folder / "a.parquet", x=[1], id=[1])
    if isinstance(content, bytes):
        (folder / name).write_bytes(content)
    else:
        write(folder / name, **content)
    with pytest.raises(bd.InputError, match=name.split("/")[0]):
        bd.partitioned.apply(rule, folder)


def test_a_whole_number_is_never_rounded_to_fit_another_file(rule, folder):
    write(folder / "a.parquet", x=[1], id=[LARGE])
    write(folder / "b.parquet", x=[1], id=[0.5])
    with pytest.raises(bd.InputError, match=r"'id' of .*a\.parquet"):
        bd.partitioned.apply(rule, folder)


def test_a_file_that_changes_between_passes_is_refused(rule, folder, tmp_path):
    write(folder / "a.parquet", x=[1, 9])
    result = pickle.loads(pickle.dumps(bd.partitioned.apply(rule, folder)))
    assert result.to_frame().compute()["action"].tolist() == ["no", "yes"]
    write(folder / "a.parquet", x=[9, 1])
    with pytest.raises(bd.InputError, match="has changed"):
        result.to_parquet(tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("spelled", "values"),
    [
        (["007", "10", "__HIVE_DEFAULT_PARTITION__"], ["007", "10", None]),
        (["a%2Fb%3Dc", "caf%C3%A9", "x%20y"], ["a/b=c", "café", "x y"]),
        (["1.10", "1.2"], ["1.10", "1.2"]),
        (["9", "10", "100"], [9, 10, 100]),
        (["0.5", "1", "2.0"], [0.5, 1.0, 2.0]),
        (["false", "true"], [False, True]),
        (["2023-12-31", "2024-02-01"], [datetime.date(2023, 12, 31), datetime.date(2024, 2, 1)]),
    ],
)
def test_hive_keys_are_columns_that_a_rule_can_read(spelled, values, folder, tmp_path):
    for position, text in enumerate(spelled):
        write(folder / f"batch={position}" / f"key={text}" / "part.parquet", id=[position])
    rule = rule_on(values, wanted=values[:1], name="key")
    table = written(bd.partitioned.apply(rule, folder), tmp_path / "out")
    assert table["key"].equals(pa.chunked_array([values]))
    assert table["action"].to_pylist() == ["yes"] + ["no"] * (len(values) - 1)


def test_hive_keys_get_back_the_types_that_pandas_recorded(rule, folder):
    days = pd.to_datetime(["2024-01-01 00:00", "2024-01-02 12:30"])
    table = pd.DataFrame({"x": [1, 9], "code": ["1", "2"], "day": days, "dose": [1.0, 2.0]})
    table.to_parquet(folder, partition_cols=["code", "day", "dose"])
    frame = bd.partitioned.apply(rule, folder).to_frame().compute()
    assert frame[table.columns].to_dict("list") == table.to_dict("list")
    assert frame["dose"].dtype == float


def test_columns_pass_through_a_folder_unchanged(rule, folder, tmp_path, monkeypatch):
    monkeypatch.setattr(parquet_files, "_PARTITION_BYTES", 1)  # a partition for each row group
    write(
        folder / "a.parquet",
        x=[Decimal("1.50"), Decimal("8.25"), Decimal("9.00")],
        id=[LARGE, LARGE + 1, None],
        unsigned=pa.array([2**64 - 1, 1, None], pa.uint64()),
        flag=[True, False, None],
        ratio=[float("inf"), None, 0.5],
        moment=pa.array([1, 2, None], pa.timestamp("ms", "Asia/Tokyo")),
        day=[datetime.date(9999, 12, 31), None, None],
        tags=[[LARGE, None], [], None],
        record=[{"n": LARGE}, {"n": None}, None],
        level=pa.array(["b", "a", None]).dictionary_encode(),
    )
    original = pq.read_table(folder / "a.parquet")
    result = bd.partitioned.apply(rule, folder)
    table = written(result, tmp_path / "out")
    assert table.select(original.column_names).schema.equals(original.schema)
    assert table.select(original.column_names).to_pylist() == original.to_pylist()
    assert table["action"].to_pylist() == ["no", "yes", "yes"]
    frame = result.to_frame().compute()
    assert frame.index.tolist() == [0, 1, 2]
    assert frame["id"].tolist() == [LARGE, LARGE + 1, pd.NA]
    assert frame.loc[0, ["x", "tags"]].tolist() == [Decimal("1.50"), [LARGE, None]]


def test_a_named_index_and_columns_called_like_the_results_survive(rule, folder, tmp_path):
    table = pd.DataFrame({"x": [1, 9], "action": pd.array([1, None], "Int8"), "action_input": 0.5})
    folder.mkdir()
    table.set_axis(pd.RangeIndex(100, 102, name="id")).to_parquet(folder / "a.parquet")
    table.set_axis(pd.Index([7, 3], name="id")).to_parquet(folder / "b.parquet")
    result = bd.partitioned.apply(rule, folder)
    result.to_parquet(tmp_path / "out")
    for frame in (pd.read_parquet(tmp_path / "out"), result.to_frame().compute()):
        assert frame.index.name == "id"
        assert frame["action"].to_dict() == {100: "no", 101: "yes", 7: "no", 3: "yes"}
        assert frame["action_input_input"].dtype == "Int8"
        assert (frame["action_input"] == 0.5).all()


def test_partitions_of_objects_are_written_with_one_schema(rule, tmp_path):
    amounts = [None, Decimal("1.5"), Decimal("1000.125")]
    table = pd.DataFrame({"x": [1, 8, 9], "amount": amounts})
    parts = dd.from_pandas(table[["x"]], npartitions=3)
    parts = parts.map_partitions(lambda part: table.loc[part.index], meta=table.iloc[:0])
    result = bd.partitioned.apply(rule, parts)
    assert written(result, tmp_path / "out")["amount"].to_pylist() == amounts
    assert result.to_frame().compute()["amount"].tolist() == amounts


def test_some_columns_of_many_files_are_all_read(rule, folder):
    for number in range(6):
        write(folder / f"{number}.parquet", x=[1, 9], **{name: [0.0, 0.0] for name in "abcdefg"})
    result = bd.partitioned.apply(rule, dd.read_parquet(folder)[["x"]])
    assert result.to_frame().compute()["action"].tolist() == ["no", "yes"] * 6


def test_results_never_join_the_input_or_other_files(rule, folder, tmp_path):
    write(folder / "a.parquet", x=[1])
    write(tmp_path / "out" / "actions" / "mine.parquet", x=[1])
    bd.save(rule, tmp_path / "rule.json")
    result = bd.partitioned.apply(rule, folder)
    with pytest.raises(bd.InputError, match="would join"):
        result.to_parquet(folder / "deep" / "out")
    with pytest.raises(bd.InputError, match="not empty"):
        result.to_parquet(tmp_path / "out")
    apply = ["apply", tmp_path / "rule.json", folder]
    evaluate = ["evaluate", folder, "--policy", tmp_path / "rule.json", "--value=1"]
    evaluate += ["--outcome=y", "--action=arm", "--features=x"]
    assert "would join" in run(*apply, "--out", folder / "out").output
    assert "would join" in run(*evaluate, "--out", folder / "out").output
    assert "other files" in run(*apply, "--out", tmp_path / "out").output
    assert [path.name for path in folder.iterdir()] == ["a.parquet"]


def test_a_failed_write_leaves_the_earlier_results(rule, folder, tmp_path, monkeypatch):
    bd.save(rule, tmp_path / "rule.json")
    words = ["apply", tmp_path / "rule.json", folder, "--out", tmp_path / "out"]
    write(folder / "a.parquet", x=[1])
    assert run(*words).exit_code == 0
    write(folder / "b.parquet", x=[9])
    write_table = pq.write_table

    def full_disk(table, path):
        write_table(table, path)
        if path.name == "part.1.parquet":
            raise OSError("No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(writing.pq, "write_table", full_disk)
        assert "No space" in run(*words).output
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["actions"]
    assert pd.read_parquet(tmp_path / "out" / "actions")["action"].tolist() == ["no"]
    assert run(*words).exit_code == 0
    assert pd.read_parquet(tmp_path / "out" / "actions")["action"].tolist() == ["no", "yes"]


def test_a_command_reads_a_folder_as_it_reads_one_file(folder, tmp_path):
    rule = rule_on([1, 2, 8, 9, 10], wanted=[8, 9, 10], constraints=Parity("yes", "area", 0.1))
    bd.save(rule, tmp_path / "rule.json")
    table = pd.DataFrame({"x": [9, 1, 9, 1], "area": ["East", "East", "east", "west"]})
    table = table.set_index("x")
    folder.mkdir()
    table.to_parquet(tmp_path / "one.parquet")
    table.iloc[:2].to_parquet(folder / "a.parquet")
    table.iloc[2:].to_parquet(folder / "b.parquet")
    for units in (tmp_path / "one.parquet", folder):
        printed = run("apply", tmp_path / "rule.json", units, "--out", tmp_path / "out").output
        assert "(0.667 used)" in printed


def test_bands_and_an_unnamed_index_of_ids_are_written(rule, tmp_path):
    units = pd.DataFrame({"x": [1, 9], "band": pd.cut([1, 9], [0, 5, 10])}, index=["c1", "c2"])
    bd.partitioned.apply(rule, dd.from_pandas(units, 2)).to_parquet(tmp_path / "out")
    assert pd.read_parquet(tmp_path / "out")["band"].to_dict() == {"c1": "(0, 5]", "c2": "(5, 10]"}


def test_times_of_day_keep_their_nanoseconds(rule, folder, tmp_path):
    times = pa.array([1, 2], pa.time64("ns"))
    write(folder / "a.parquet", x=[1, 9], at=times)
    applied = bd.partitioned.apply(rule, folder)
    applied.to_parquet(tmp_path / "out")
    assert pq.read_table(tmp_path / "out")["at"].combine_chunks() == times
    assert len(applied.to_frame().compute()) == 2
