"""Every format reopens, and the current one still uses the names that it was first written with."""

import json
from dataclasses import dataclass, fields
from pathlib import Path

import h5py
import pandas as pd
import pytest
from simulations import LOSS

import bayesdecide as bd
from bayesdecide.models.families import FAMILIES
from bayesdecide.models.families.symmetric import Normal
from bayesdecide.online.learner import FORMAT as LEARNER_FORMAT
from bayesdecide.policies import json_names
from bayesdecide.policies.json_format import FORMAT as RULE_FORMAT
from bayesdecide.storage.families import added_constants, family_from_record, family_to_record
from bayesdecide.storage.fits import FORMAT as FIT_FORMAT

SAVED = Path(__file__).parent


def test_a_first_format_fit_with_dates_scores_clusters_and_dropout_gives_its_old_answers(tmp_path):
    """The expected figures are those that the release which wrote the file gave."""
    first = bd.load(SAVED / "dated-1.nc")
    bd.save(first, tmp_path / "again.nc")
    for posterior in (first, bd.load(tmp_path / "again.nc")):
        assert posterior.to_frame()["mean"].tolist() == pytest.approx([1.24965604, 1.62207005])
        risk = bd.decide(posterior, bd.losses.MissThreshold(1), posterior.trial.table.head(2)).risk
        assert risk.values.ravel() == pytest.approx([0.66442147, 0.57283405, 0.67997898, 0.6222987])


def test_every_format_reopens_with_the_same_actions():
    """The files in saved/ were written by each format's own version. Never write them again."""
    units = pd.read_csv(SAVED / "units.csv")
    for version in range(1, FIT_FORMAT + 1):
        for name in (f"fit-{version}", f"kernel-{version}"):
            decision = bd.decide(bd.load(SAVED / f"{name}.nc"), LOSS, units)
            assert decision.actions.tolist() == units[name].tolist()
            assert decision.to_frame()["gain"].tolist() == pytest.approx(
                units[f"{name} gain"].tolist(), abs=1e-4
            )
    for version in range(1, RULE_FORMAT + 1):
        assert (
            bd.load(SAVED / f"rule-{version}.json").predict(units).tolist()
            == units[f"rule-{version}"].tolist()
        )
    for version in range(1, LEARNER_FORMAT + 1):
        learner = bd.online.Exp4(
            {"none": "control", "all": "treated"},
            ["control", "treated"],
            LOSS,
            rounds=100,
            loss_range=(-9, 9),
        )
        assert (
            learner.resume(SAVED / f"learner-{version}.parquet").choose(units).tolist()
            == units[f"learner-{version}"].tolist()
        )


def description_and_array_names(path):
    with h5py.File(path) as file:
        names = []
        file["bayesdecide"].visit(names.append)
        (record,) = json.loads(file.attrs["bayesdecide"])["fits"]
    for feature in record["features"]:
        feature.setdefault("date_order", None)  # the first files of format 2 leave it out
    return record, sorted(names)


@pytest.mark.parametrize("model", ["fit", "kernel"])
def test_a_fit_is_written_as_its_format_first_wrote_it(model, tmp_path):
    original = SAVED / f"{model}-{FIT_FORMAT}.nc"
    bd.save(bd.load(original), tmp_path / "again.nc")
    assert description_and_array_names(tmp_path / "again.nc") == description_and_array_names(
        original
    )


def test_a_rule_is_written_as_its_format_first_wrote_it():
    text = (SAVED / f"rule-{RULE_FORMAT}.json").read_text("utf-8")
    original = json.loads(text)
    again = json.loads(bd.Policy.from_json(text).to_json())
    assert again | {"version": original["version"]} == original


def test_a_rule_names_its_training_rows_as_format_1_did():
    policy = bd.load(SAVED / "rule-1.json")
    original = json.loads((SAVED / "rule-1.json").read_text("utf-8"))
    assert json.loads(policy.to_json())["learned_from"] == original["learned_from"]


class AttributeNames:
    """Stands for any object, and answers each attribute with its name."""

    def __getattr__(self, name):
        return name


@pytest.mark.parametrize("entry", json_names._ENTRIES, ids=lambda entry: entry.name)
def test_every_field_of_a_rules_part_has_a_saved_name(entry):
    saved_fields = entry.take_apart(AttributeNames()).values()
    assert sorted(saved_fields) == sorted(field.name for field in fields(entry.cls))


def test_every_constant_of_a_built_in_family_has_a_saved_name():
    assert {
        name: added_constants(cls) for name, cls in FAMILIES.items() if added_constants(cls)
    } == {}


def test_a_users_family_keeps_the_constants_that_it_adds():
    try:

        @dataclass(frozen=True)
        class Shifted(Normal):
            name = "shifted"
            shift: float = 0.0

        family = Shifted(1.0, 2.0, shift=3.0)
        record = {"name": "shifted", "centre": 1.0, "spread": 2.0, "shift": 3.0}
        assert family_to_record(family) == record
        assert family_from_record(record) == family
    finally:
        del FAMILIES["shifted"]
