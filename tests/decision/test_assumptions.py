"""A decision says what it assumed: a guessed baseline, a prior against the data, and caution."""

import numpy as np
import pandas as pd
import pytest
from simulations import LOSS, codes, effects, fit, trial

import bayesdecide as bd
from bayesdecide.constraints import Budget
from bayesdecide.decision.problems import draws as carry_out

FREE = bd.losses.NetBenefit(1)
BRIEF = {"draws": 100, "patience": 0}
pytestmark = pytest.mark.filterwarnings("ignore::bayesdecide.ConvergenceWarning")


def message(result, code):
    (note,) = (note for note in result.diagnostics if note.code == code)
    return note.message


def report_of(decision, folder):
    bd.report(decision, folder / "report.html", checks=False)
    return (folder / "report.html").read_text()


@pytest.mark.parametrize("kind", ["posterior", "rule", "draws", "bounds"])
def test_a_baseline_among_equally_cheap_actions_is_reported_as_a_guess(posterior, data, kind):
    units = data.head(30)
    means = pd.DataFrame({"control": 0.0, "treated": units["score"]})
    evidence = {
        "draws": bd.Draws(expected=posterior.expected_outcome(units)),
        "bounds": bd.Bounds(means - 1, means + 1),
    }.get(kind, posterior)
    options = {
        "rule": {"rule": bd.rules.Tree(depth=1)},
        "bounds": {"criterion": bd.criteria.Minimax()},
    }.get(kind, {})
    guessed = bd.decide(evidence, FREE, units, **options)
    assert guessed.baseline == "control"
    assert "baseline=" in message(guessed, "guessed_baseline")
    assert "The baseline 'control' is a guess" in str(guessed)
    named = bd.decide(evidence, FREE, units, baseline="control", **options)
    cheapest = bd.decide(evidence, LOSS, units, **options)
    assert "guessed_baseline" not in codes(named) + codes(cheapest)


def test_a_prior_that_the_data_contradict_is_honoured_and_reported(posterior, data, tmp_path):
    alone = effects(posterior).mean(axis=-1)
    belief = bd.EffectPrior("treated", -0.55, -0.45)
    believed = fit(data, effect_prior=belief, **BRIEF)
    conjugate = np.average([alone.mean(), -0.5], weights=[1 / alone.var(), belief.deviation**-2])
    assert effects(believed).mean() == pytest.approx(conjugate, abs=belief.deviation)
    assert "prior_approximated" in codes(believed)
    text = message(believed, "prior_conflict")
    assert "between -0.55 and -0.45" in text
    stated = float(text.split("put the effect at ")[1].split()[0])
    assert stated == pytest.approx(alone.mean(), abs=alone.std() / 2)
    bd.save(believed, tmp_path / "fit.nc")
    decision = bd.decide(bd.load(tmp_path / "fit.nc"), FREE, data.head(30))
    assert text in str(decision)
    page = report_of(decision, tmp_path)
    assert "The data contradict the prior" in page
    assert "is a guess" in page


def test_a_prior_that_the_data_bear_out_is_not_reported(data):
    believed = fit(data, effect_prior=bd.EffectPrior("treated", 0.3, 0.5), **BRIEF)
    assert not {"prior_conflict", "prior_approximated"} & set(codes(believed))


@pytest.fixture(scope="module")
def never_treated_when_old():
    table = trial(1000)
    return fit(table[(table["arm"] == "control") | (table["age"] <= 50)], **BRIEF)


SEARCHES = {
    "unit by unit": {},
    "tree": {"rule": bd.rules.Tree(depth=1)},
    "budget": {"constraints": [Budget(per_unit=0.1)]},
    "weights": {"weights": "age"},
}


@pytest.mark.parametrize("options", SEARCHES.values(), ids=SEARCHES)
def test_the_cost_of_caution_is_what_extrapolating_would_gain(never_treated_when_old, options):
    units = trial(150, seed=1)
    careful = bd.decide(never_treated_when_old, LOSS, units, **options)
    bold = bd.decide(never_treated_when_old, LOSS, units, extrapolate=True, **options)
    assert careful.cost_of_caution > 0
    assert careful.cost_of_caution == pytest.approx(bold.gain - careful.gain, rel=1e-3)
    assert f"{careful.cost_of_caution:.3g} per unit" in message(careful, "cost_of_caution")
    assert bold.cost_of_caution == 0
    assert "cost_of_caution" not in codes(bold)


def test_the_report_says_what_caution_costs(never_treated_when_old, tmp_path):
    decision = bd.decide(never_treated_when_old, LOSS, trial(50, seed=1))
    assert "gives up an expected gain" in report_of(decision, tmp_path)


def test_nothing_more_is_searched_where_support_closes_no_action(posterior, data, monkeypatch):
    monkeypatch.delattr(carry_out, "gain_given_up")
    units = data.head(30).assign(age=np.resize([30, 200], 30))  # for some, none is supported
    for rule in (None, bd.rules.Tree(depth=1)):
        assert bd.decide(posterior, LOSS, units, rule=rule).cost_of_caution == 0
