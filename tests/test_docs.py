"""The code in the README and the manual runs."""

import doctest
import re
from pathlib import Path

import pytest

from bayesdecide.core import draws
from bayesdecide.losses import standard
from bayesdecide.models import priors

ROOT = Path(__file__).parents[1]
PAGES = ["README", "docs/fitting", "docs/deciding", "docs/doses", "docs/own-model"]


@pytest.mark.parametrize("page", PAGES)
def test_a_pages_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / f"{page}.md").read_text("utf-8"), re.DOTALL)
    names = {}
    exec("\n".join(blocks), names)
    assert names["posterior"].convergence.converged


@pytest.mark.parametrize("module", [draws, standard, priors])
def test_docstring_examples(module):
    failed, attempted = doctest.testmod(module)
    assert attempted > failed == 0
