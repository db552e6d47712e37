import base64
import re
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib import pyplot
from simulations import LOSS, fit, one_unit

import bayesdecide as bd

HOSTILE = r"<script>alert(1)</script> $\frac{$ [bold]"


def test_the_report_states_the_decision_and_needs_no_other_file(posterior, tmp_path):
    decision = bd.decide(posterior, LOSS)
    page = bd.report(decision, tmp_path / "report.html").read_text()
    assert f"{decision.counts['treated']} units" in page
    assert f"{decision.gain:.3g} per unit" in page
    assert "not evidence" in page
    assert all(source.startswith("data:") for source in re.findall(r'(?:src|href)="([^"]*)', page))


def test_users_text_stays_text(data, tmp_path):
    table = data.replace({"treated": HOSTILE, "control": "_none", "east": HOSTILE})
    posterior = fit(table.rename(columns={"y": HOSTILE}), outcome=HOSTILE)
    units = table.assign(age=table["age"].mask(table.index == 0))
    decision = bd.decide(posterior, bd.losses.NetBenefit(1, cost={HOSTILE: 0.5}), units)
    for result in (posterior, decision):
        page = bd.report(result, tmp_path / "report.html").read_text()
        assert "<script>" not in page
        assert "&lt;script&gt;" in page
    assert "age is missing" in page
    image = base64.b64decode(re.search(r'base64,([^"]*)', page)[1])
    assert {HOSTILE, "_none"} <= set(ElementTree.fromstring(image).itertext())


def test_the_report_holds_no_units_labels(posterior, data, tmp_path):
    units = data.set_axis([f"person-{i}" for i in data.index])
    loss = bd.losses.NetBenefit(1, cost={"treated": units["age"] / 100})
    assert (
        "person-"
        not in bd.report(bd.decide(posterior, loss, units), tmp_path / "r.html").read_text()
    )


def test_a_report_on_bare_draws_with_many_actions_stays_short(tmp_path):
    draws = bd.Draws(one_unit(np.random.default_rng(0).normal(size=200), np.linspace(-1, 1, 1001)))
    page = bd.report(bd.decide(draws, bd.losses.Quadratic()), tmp_path / "r.html").read_text()
    assert page.count("<tr>") < 15


def test_plots_draw_on_the_given_axes(posterior):
    decision = bd.decide(posterior, LOSS)
    _, (left, middle, right) = pyplot.subplots(1, 3)
    assert bd.plot(decision, ax=left) is left
    assert [sum(bars.datavalues) for bars in left.containers] == decision.counts.tolist()
    dots = bd.plot(decision, "regret", ax=middle).collections[1].get_offsets()[:, 0]
    assert dots.tolist() == decision.regret["excess"].tolist()[1:]
    dots = bd.plot(posterior, ax=right).collections[1].get_offsets()[:, 0]
    assert dots.tolist() == posterior.to_frame()["mean"].tolist()
    with pytest.raises(bd.InputError, match="Choose from"):
        bd.plot(decision, "pie")
