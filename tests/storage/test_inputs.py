"""Untidy tables through every way in. Each gives the clean result, a diagnostic or a clear error."""

import json
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
import polars
import pyarrow
import pytest
from click.testing import CliRunner
from simulations import trial

import bayesdecide as bd
from bayesdecide.cli import main

pytestmark = pytest.mark.long
CLEAN = trial(240)
FEATURES = ["age", "score", "site"]
TABLES = {
    "pandas": lambda table: table,
    "polars": polars.from_pandas,
    "arrow": lambda table: pyarrow.Table.from_pandas(table, preserve_index=False),
}


class Result(NamedTuple):
    units: pd.DataFrame
    text: str


@pytest.fixture(params=[*TABLES, "command line"])
def decide(request, tmp_path):
    """Return a function that decides through one of the ways in."""

    def by_command(table, units=None, features=FEATURES, cost=("treated", 0.5), **more):
        table.to_csv(tmp_path / "t.csv", index=False)
        options = {
            "outcome": "y",
            "action": "arm",
            "features": ",".join(features),
            "value": 1,
            "cost": f"{cost[0]}={cost[1]}",
            "out": tmp_path,
        } | more
        if units is not None:
            units.to_csv(options.setdefault("units", tmp_path / "u.csv"), index=False)
        words = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
        result = CliRunner().invoke(
            main, ["decide", str(tmp_path / "t.csv"), "--no-checks", *words], catch_exceptions=False
        )
        if result.exit_code:
            raise bd.InputError(result.output)
        return Result(pd.read_csv(tmp_path / "actions.csv"), result.output)

    def by_call(
        table,
        units=None,
        features=FEATURES,
        cost=("treated", 0.5),
        budget=None,
        risk_aversion=None,
        **more,
    ):
        convert = TABLES[request.param]
        posterior = bd.fit(
            convert(table), outcome="y", action="arm", features=features, progress=False, **more
        )
        amounts = {"value": 1, "cost": dict([cost])}
        loss = (
            bd.losses.ExponentialUtility(risk_aversion=risk_aversion, **amounts)
            if risk_aversion
            else bd.losses.NetBenefit(**amounts)
        )
        decision = bd.decide(
            posterior,
            loss,
            None if units is None else convert(units),
            constraints=budget and bd.constraints.Budget(total=budget),
        )
        return Result(decision.to_frame(), repr(decision))

    return by_call if request.param in TABLES else by_command


@cache
def clean():
    posterior = bd.fit(CLEAN, outcome="y", action="arm", features=FEATURES, progress=False)
    return bd.decide(posterior, bd.losses.NetBenefit(1, cost={"treated": 0.5})).to_frame()


def changed(name, value, where=None):
    where = CLEAN.index == 3 if where is None else where
    return CLEAN.assign(
        **{
            name: CLEAN[name]
            .astype(str if isinstance(value, str) else object)
            .mask(where, value)
            .infer_objects()
        }
    )


ALIKE = {
    "nullable and category columns": {"table": CLEAN.convert_dtypes().astype({"site": "category"})},
    "reordered and added columns": {
        "table": CLEAN,
        "units": CLEAN[CLEAN.columns[::-1]].assign(note="x"),
    },
    "constant, repeated and ID columns": {
        "table": CLEAN.assign(one=1, again=CLEAN["age"], id=CLEAN.index),
        "features": [*FEATURES, "one", "again", "id"],
    },
    "a repeated index": {"table": CLEAN.set_axis([0] * 240)},
    "large amounts": {"table": CLEAN.assign(y=CLEAN["y"] * 1e9), "cost": ("treated", 0.5e9)},
    "small amounts": {"table": CLEAN.assign(y=CLEAN["y"] * 1e-9), "cost": ("treated", 0.5e-9)},
    "a shifted outcome": {"table": CLEAN.assign(y=CLEAN["y"] + 1e6)},
    "large weights": {"table": CLEAN.assign(w=1000), "weights": "w"},
}


@pytest.mark.parametrize("case", ALIKE)
def test_an_equivalent_table_gives_the_same_actions(decide, case):
    clear = ~clean()["close_call"].to_numpy()
    assert (
        decide(**ALIKE[case]).units["action"][clear].tolist() == clean()["action"][clear].tolist()
    )


@pytest.mark.parametrize("labels", [(False, True), (1, 2), (0, 1000)])
def test_actions_keep_their_labels(decide, labels):
    coded = dict(zip(("control", "treated"), labels, strict=True))
    result = decide(CLEAN.assign(arm=CLEAN["arm"].map(coded)), cost=(labels[1], 0.5))
    assert (
        result.units["action"].tolist() == clean()["action"].map(coded).tolist()
        and "(baseline)" in result.text
    )


def test_a_unit_beside_an_outlier_gets_its_own_result(decide):
    result = decide(CLEAN, changed("age", 1e6).iloc[[0, 3]])
    assert result.units["gain"].iloc[0] == pytest.approx(clean()["gain"].iloc[0], abs=1e-5)
    assert result.units["supported"].tolist() == [True, False]


FLAGGED = {
    "age is missing": {"table": CLEAN, "units": changed("age", np.nan)},
    "a level that the fit never saw": {"table": CLEAN, "units": changed("site", "south")},
    "Attrition differs by arm": {
        "table": changed("y", np.nan, CLEAN.eval("arm == 'treated' and age > 40"))
    },
    "'third' has only 2 rows": {"table": changed("arm", "third", CLEAN.index < 2)},
    "'treated' was never taken where age": {"table": changed("arm", "control", CLEAN["age"] > 50)},
    "No gain is established|No unit is expected": {
        "table": CLEAN.assign(y=np.random.default_rng(0).normal(size=240)),
        "cost": ("treated", 0.01),
    },
}


@pytest.mark.parametrize("message", FLAGGED)
def test_what_the_data_cannot_show_is_said(decide, message):
    result = decide(**FLAGGED[message])
    assert (
        any(part in result.text for part in message.split("|"))
        and result.units["action"].notna().sum() == 240
    )


REFUSED = {
    "'age'.*inf": {"table": changed("age", np.inf)},
    "'age'.*12k": {"table": changed("age", "12k")},
    "'control', 'treated'": {"table": CLEAN, "cost": ("treat", 1)},
    "'score'": {"table": CLEAN, "units": CLEAN.drop(columns="score")},
    "'name'": {
        "table": CLEAN.assign(name=[f"{chr(97 + i % 26)}{i}x" for i in CLEAN.index]),
        "features": ["age", "name"],
    },
    "'later'.*outcome": {"table": CLEAN.assign(later=CLEAN["y"]), "features": ["age", "later"]},
    "'arm'": {"table": CLEAN.assign(arm="treated")},
    "no rows": {"table": CLEAN.head(0)},
    "in every row": {"table": CLEAN.assign(y=1)},
    "cost is at most -1": {"table": CLEAN, "budget": -1},
    "ExponentialUtility.*(Student|student)": {
        "table": CLEAN,
        "family": "student_t",
        "risk_aversion": 1,
    },
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_faulty_table_is_refused_with_its_cause(decide, message):
    with pytest.raises(bd.InputError, match=message):
        decide(**REFUSED[message])


def test_copies_within_a_cluster_and_its_labels_leave_the_interval_alone(tmp_path):
    bd.save(
        bd.solve(pd.DataFrame({"control": [0.0], "treated": -1.0}), rule=bd.rules.Constant()),
        tmp_path / "saved.json",
    )
    widths = []
    for copies, step in ((1, 1), (10, 15)):
        CLEAN.assign(home=CLEAN.index * step).loc[CLEAN.index.repeat(copies)].to_csv(
            tmp_path / "t.csv", index=False
        )
        options = (
            "--outcome y --action arm --features age --value 1 --cluster home --propensity 0.5 "
            f"--baseline control --policy {tmp_path}/saved.json --out {tmp_path}"
        )
        assert CliRunner().invoke(main, f"evaluate {tmp_path}/t.csv {options}").exit_code == 0
        widths.append(
            np.ptp(json.loads((tmp_path / "summary.json").read_text())["evaluation"]["interval"])
        )
    assert widths[1] == pytest.approx(widths[0], rel=0.2)
