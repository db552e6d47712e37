"""The code in the README and the manual runs."""

import doctest
import re
from pathlib import Path

import pytest

import bayesdecide as bd
from bayesdecide.datasets import worlds
from bayesdecide.evidence import draws, estimate
from bayesdecide.losses import standard
from bayesdecide.models import effect_prior, priors
from bayesdecide.networks import network
from bayesdecide.online import hedge
from bayesdecide.solvers import solve

ROOT = Path(__file__).parents[1]
PAGES = [
    "README",
    "docs/tutorial",
    "docs/fitting",
    "docs/deciding",
    "docs/doses",
    "docs/own-model",
    "docs/studies",
    "docs/rules",
    "docs/logs",
    "docs/criteria",
    "docs/networks",
    "docs/online",
    "docs/partitions",
]


@pytest.mark.parametrize(
    "page", [PAGES[0], *(pytest.param(p, marks=pytest.mark.long) for p in PAGES[1:])]
)
def test_a_pages_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / f"{page}.md").read_text("utf-8"), re.DOTALL)
    names = {}
    exec("\n".join(blocks), names)
    assert names["posterior"].convergence.converged


@pytest.mark.parametrize(
    "module", [draws, estimate, standard, priors, effect_prior, worlds, solve, network, hedge]
)
def test_docstring_examples(module):
    failed, attempted = doctest.testmod(module)
    assert attempted > failed == 0


def test_the_reference_lists_every_public_name():
    names = [
        name for own in bd.__all__ for name in (own, *getattr(getattr(bd, own), "__all__", ()))
    ]
    assert set(re.findall(r"`(\w+)`", (ROOT / "docs/reference.md").read_text("utf-8"))) == {
        "bayesdecide",
        *names,
    }


def test_links_between_pages_lead_somewhere():
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8")):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
