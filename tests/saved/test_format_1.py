"""Files of format 1 give the answers that the release which wrote them gave."""

import json

import pytest
from format_1 import FOLDER, answers_of, load

import bayesdecide as bd

ANSWERS = json.loads((FOLDER / "answers.json").read_text("utf-8"))
# Parts of a prediction are in single precision, whose rounding differs between processors.
ROUNDING = {"rel": 1e-5, "abs": 1e-6}
# The one deliberate change: a chosen dose is now rounded, here to 0.01, which moves its gain a little.
DOSE_ROUNDING = {"mean actions": 0.005, "tail actions": 0.005, "mean gain": 1e-4, "tail gain": 1e-4}


def assert_answers_as_recorded(name, loaded):
    answers = answers_of(name, loaded)
    assert list(answers) == list(ANSWERS[name])
    for question, recorded in ANSWERS[name].items():
        if name == "doses.nc.xz" and question in DOSE_ROUNDING:
            expected = pytest.approx(recorded, abs=DOSE_ROUNDING[question])
        elif all(isinstance(value, float) for value in recorded):
            expected = pytest.approx(recorded, **ROUNDING)
        else:
            expected = recorded
        assert answers[question] == expected, question


@pytest.mark.parametrize("name", ANSWERS)
def test_a_file_gives_its_recorded_answers(name, tmp_path):
    assert_answers_as_recorded(name, load(name, tmp_path))


@pytest.mark.parametrize("name", ["hurdle.nc.xz", "kernel.nc.xz", "eligible_values.json"])
def test_saving_it_in_the_current_format_changes_no_answer(name, tmp_path):
    bd.save(load(name, tmp_path), tmp_path / "again")
    assert_answers_as_recorded(name, bd.load(tmp_path / "again"))
