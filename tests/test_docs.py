"""The code in the README and the manual runs."""

import doctest
import re
from pathlib import Path

import pytest

from bayesdecide.core import draws, estimate
from bayesdecide.datasets import worlds
from bayesdecide.losses import standard
from bayesdecide.models import effect_prior, priors
from bayesdecide.networks import network
from bayesdecide.online import hedge
from bayesdecide.solvers import solve

ROOT = Path(__file__).parents[1]
PAGES = [
    "README",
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
