"""The manual's examples print what the manual shows, and every public name has an example that runs.

A page's ``python`` blocks run in order, in one namespace. What a block prints must be in the ``text``
block after it. `make docs-outputs` writes those blocks again.

Words must match exactly, and so must numbers, but for rounding in the last decimal. Posterior draws
differ between processors, so an output that rests on them says how far each of its numbers may move,
in a comment on the line above it: ``<!-- tolerance: 150 -->`` or ``<!-- tolerance: 10% -->``. Set
BAYESDECIDE_TEST_SEED to try a tolerance on other draws.
"""

import doctest
import importlib
import inspect
import io
import os
import pydoc
import re
from contextlib import redirect_stdout
from decimal import Decimal
from pathlib import Path

import pytest
from matplotlib import pyplot

import bayesdecide as bd

ROOT = Path(__file__).parents[1]
README = ROOT / "README.md"
PAGES = [README, *sorted(ROOT.glob("docs/*.md"))]

EXAMPLE = re.compile(
    r"```python\n(?P<code>.*?)```\n"
    r"(?:\n(?:<!-- tolerance: (?P<tolerance>[\d.]+%?) -->\n)?```text\n(?P<output>.*?)```\n)?",
    re.DOTALL,
)
NUMBER = re.compile(r"(?<![\w.])-?\d+(?:,\d{3})*(?:\.\d+)?(?:e[-+]?\d+)?")


def words_of(output):
    """Return the lines without their numbers, and without the padding that aligns those."""
    return [line.split() for line in NUMBER.sub("#", output).splitlines()]


def numbers_of(output):
    return [Decimal(number.replace(",", "")) for number in NUMBER.findall(output)]


def allowed_difference(number, tolerance):
    exponent = number.as_tuple().exponent
    rounding = Decimal(10) ** exponent if exponent < 0 else 0
    if tolerance is None:
        return rounding
    if tolerance.endswith("%"):
        return max(rounding, abs(number) * Decimal(tolerance.removesuffix("%")) / 100)
    return max(rounding, Decimal(tolerance))


def outputs_agree(shown, printed, tolerance):
    return words_of(shown) == words_of(printed) and all(
        abs(expected - actual) <= allowed_difference(expected, tolerance)
        for expected, actual in zip(numbers_of(shown), numbers_of(printed), strict=True)
    )


def line_of(example):
    """Return the line of the page on which an example's code starts."""
    return example.string.count("\n", 0, example.start("code")) + 1


def run_example(example, page, namespace):
    """Return what an example prints. A traceback gives the page's own line numbers."""
    code = "\n" * (line_of(example) - 1) + example["code"]
    with redirect_stdout(io.StringIO()) as printed:
        exec(compile(code, page, "exec"), namespace)
    lines = printed.getvalue().strip("\n").splitlines()
    return "".join(f"{line.rstrip()}\n" for line in lines)


def with_output(example, output):
    """Return an example's Markdown with another output."""
    markdown = f"```python\n{example['code']}```\n"
    if not output:
        return markdown
    comment = f"<!-- tolerance: {example['tolerance']} -->\n" if example["tolerance"] else ""
    return f"{markdown}\n{comment}```text\n{output}```\n"


def pages_with_examples():
    for page in PAGES:
        if EXAMPLE.search(page.read_text("utf-8")):
            marks = () if page == README else pytest.mark.long
            yield pytest.param(page, id=page.stem, marks=marks)


def public_names():
    for name in bd.__all__:
        member = getattr(bd, name)
        if inspect.ismodule(member):
            for inner_name in member.__all__:
                yield pytest.param(getattr(member, inner_name), id=f"{name}.{inner_name}")
        else:
            yield pytest.param(member, id=name)


def modules_with_examples():
    """Yield their names, without importing every module while tests are being collected."""
    for path in sorted((ROOT / "bayesdecide").rglob("*.py")):
        if ">>>" in path.read_text("utf-8"):
            yield ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")


@pytest.fixture
def scratch_folder(tmp_path, monkeypatch):
    """Keep an example's files and figures from outliving its test."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "100")  # pandas would fit its tables to the terminal
    yield
    pyplot.close("all")


@pytest.mark.usefixtures("scratch_folder")
@pytest.mark.parametrize("page", list(pages_with_examples()))
def test_a_pages_examples_print_what_it_shows(page):
    markdown = page.read_text("utf-8")
    namespace = {}
    outputs = {
        example: run_example(example, page, namespace) for example in EXAMPLE.finditer(markdown)
    }
    assert "posterior" not in namespace or namespace["posterior"].convergence.converged

    if os.environ.get("WRITE_DOCS"):
        for example, printed in reversed(outputs.items()):
            before, after = markdown[: example.start()], markdown[example.end() :]
            markdown = before + with_output(example, printed) + after
        page.write_text(markdown, "utf-8")
        return

    mismatches = [
        f"{page.name}:{line_of(example)} shows\n{example['output'] or ''}but prints\n{printed}"
        for example, printed in outputs.items()
        if not outputs_agree(example["output"] or "", printed, example["tolerance"])
    ]
    assert not mismatches, "\n".join([*mismatches, "If that is right, run `make docs-outputs`."])


@pytest.mark.parametrize(
    ("shown", "printed", "tolerance", "agree"),
    [
        ("gain 0.25", "gain 0.26", None, True),
        ("gain 0.25", "gain 0.27", None, False),
        ("445 rows", "444 rows", None, False),
        ("gain  -20.0", "gain 70.0", "100", True),
        ("gain 1,000", "gain 1,101", "100", False),
        ("gain 1,000", "gain 905", "10%", True),
        ("gain 1,000", "gain 895", "10%", False),
        ("gain 1", "loss 1", "100", False),
        ("x1 > 0", "x2 > 0", "100", False),
        ("gain 1", "gain nan", "100", False),
        ("", "gain 1", None, False),
    ],
)
def test_words_must_match_and_numbers_be_within_tolerance(shown, printed, tolerance, agree):
    assert outputs_agree(shown, printed, tolerance) == agree


@pytest.mark.parametrize("member", list(public_names()))
def test_a_public_names_help_has_an_example(member):
    # This is the text that help() starts with. An example in a method does not stand for its class.
    assert doctest.DocTestParser().get_examples(pydoc.getdoc(member))


@pytest.mark.long
@pytest.mark.usefixtures("scratch_folder")
@pytest.mark.parametrize("module_name", list(modules_with_examples()))
def test_docstring_examples_run(module_name):
    results = doctest.testmod(importlib.import_module(module_name), verbose=False)
    assert results.attempted > 0
    assert results.failed == 0


def anchors_of(page):
    prose = re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL)
    headings = re.findall(r"^#+ (.+)", prose, flags=re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_pages_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors_of(target)
