import base64
import re
import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib import pyplot
from simulations import LOSS, fit, one_unit

import bayesdecide as bd

HOSTILE = r"<script>alert(1)</script> $\frac{$ [bold]"


def test_the_report_states_the_decision_and_needs_no_other_file(posterior, tmp_path):
    decision = bd.decide(posterior, LOSS)
    page = bd.report(decision, tmp_path / "report.html", checks=False).read_text()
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
        page = bd.report(result, tmp_path / "report.html", checks=False).read_text()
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
    assert page.count("<tr>") < 25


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


@pytest.fixture(scope="module")
def page(posterior, tmp_path_factory):
    decision = bd.decide(
        posterior,
        LOSS,
        rule=bd.rules.Tree(2),
        constraints=bd.constraints.Capacity("treated", share=0.4),
    )
    return bd.report(
        decision, tmp_path_factory.mktemp("page") / "r.html", manipulable=["score"]
    ), decision


@pytest.mark.long
def test_the_report_runs_its_checks_and_counts_groups(page, data):
    path, decision = page
    text = path.read_text()
    titles = re.findall("<h2>(.*?)</h2>", text)
    expected = [
        "simpler rules",
        "logs say",
        "downside",
        "close call",
        "by group",
        "evidence stops",
        "another prior",
        "other costs",
        "confounding",
        "more data",
        "aims at",
        "Assumptions",
        "reproduce",
    ]
    places = [next(i for i, title in enumerate(titles) if words in title) for words in expected]
    assert places == sorted(places) and "What was not checked" not in titles
    east = (decision.actions[data["site"] == "east"] == "treated").mean()
    assert re.search(f"site: east</th>.*<td>{east:.0%}</td></tr>", text)


def test_the_report_says_what_it_did_not_check_and_lists_units_only_if_asked(
    posterior, data, tmp_path
):
    decision = bd.decide(posterior, LOSS, data.head(20).rename(index="person-{}".format))
    text = bd.report(decision, tmp_path / "r.html", checks=False, units=True).read_text()
    assert "held-out rows was not checked" in text and text.count("person-") == 20


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
@pytest.mark.long
def test_the_page_fits_a_phone_and_prints(page, tmp_path):
    # A frame gives an exact width, which a headless window does not.
    probe = """<iframe src="%s" style="width: 375px; height: 740px; border: 0" onload="
        const d = this.contentDocument, images = [...d.images];
        document.title = [d.documentElement.scrollWidth <= 375, images.every(i => i.naturalWidth > 0),
            images.length > 5,
            d.querySelector('.verdict').getBoundingClientRect().top < 740].join()"></iframe>"""
    (tmp_path / "probe.html").write_text(probe.replace("%s", page[0].as_uri()))
    flags = (
        "--headless --no-sandbox --disable-gpu --disable-background-networking "
        "--disable-component-update --allow-file-access-from-files"
    )
    command = ["chromium", *flags.split(), f"--user-data-dir={tmp_path}/profile"]
    seen = subprocess.run(
        [*command, "--dump-dom", (tmp_path / "probe.html").as_uri()],
        capture_output=True,
        text=True,
        timeout=90,
        check=True,
    )
    assert "<title>true,true,true,true</title>" in seen.stdout
    subprocess.run(
        [*command, f"--print-to-pdf={tmp_path}/r.pdf", page[0].as_uri()],
        capture_output=True,
        timeout=90,
        check=True,
    )
    assert 3 <= len(re.findall(rb"/Type\s*/Page\b", (tmp_path / "r.pdf").read_bytes())) <= 12


def test_plots_over_the_features(posterior, data):
    decision = bd.decide(posterior, LOSS)
    ax = bd.plot(decision, "map")
    assert ax.get_xlabel() == "score"
    assert [len(dots.get_offsets()) for dots in ax.collections] == decision.counts.tolist()
    risks = bd.plot(decision, "risk", by="score").collections[0].get_offsets()[:, 1]
    assert risks.tolist() == pytest.approx(decision.risk.diff("action").to_numpy().ravel().tolist())
    control, treated = bd.plot(posterior, "response", by="score").lines
    assert treated.get_ydata() - control.get_ydata() == pytest.approx(
        0.5 + control.get_xdata(), abs=0.5
    )
    assert [t.get_text() for t in bd.plot(posterior, "response", by="site").get_xticklabels()] == [
        "'east'",
        "'north'",
        "'west'",
    ]
    far = bd.decide(posterior, LOSS, data.assign(age=data["age"].mask(data.index < 7, 500)))
    assert len(bd.plot(far, "support", by=["age", "site"]).collections[1].get_offsets()) == 7
    pyplot.close("all")


def test_results_show_as_html_with_users_text_escaped(data):
    table = data.replace({"treated": HOSTILE})
    posterior = fit(table)
    decision = bd.decide(
        posterior, bd.losses.NetBenefit(1, cost={HOSTILE: 0.5}), rule=bd.rules.Tree(1)
    )
    logs = bd.Logs(table, outcome="y", action="arm", features=["score"])
    for result in (
        posterior,
        decision,
        decision.policy,
        logs,
        bd.evaluate(HOSTILE, logs, decision.loss),
        bd.studies.loss_sensitivity(decision),
    ):
        assert "<script>" not in result._repr_html_() and "&lt;script&gt;" in result._repr_html_()
    assert "<table" in decision._repr_html_()
