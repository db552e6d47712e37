"""How Sphinx builds the manual as a site (`make docs`).

The source folder is the repository's root, so the same links work in the site and in a clone. The
README's table of pages gives the navigation, and the package's ``__all__`` gives the reference.
"""

import inspect
import re
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType

from sphinx.application import Sphinx

import bayesdecide

DOCS_FOLDER = Path(__file__).parent

project = "bayesdecide"
release = bayesdecide.__version__

extensions = ["myst_parser", "numpydoc", "sphinx.ext.autodoc", "sphinx.ext.autosummary"]
root_doc = "README"
include_patterns = [
    "README.md",
    "CHANGELOG.md",
    "docs/**",
    "models/README.md",
    "bayesdecide/datasets/SOURCES.md",
]
exclude_patterns = [".*", "build", "docs/templates"]
templates_path = [str(DOCS_FOLDER / "templates")]

myst_heading_anchors = 3
smartquotes = False  # they would turn the `--` of an option into a dash
default_role = "py:obj"  # a name between backticks in a docstring links to its page

autodoc_typehints = "none"  # the docstrings give the types in words
autodoc_member_order = "bysource"
numpydoc_show_class_members = False  # the class template lists them

html_theme = "furo"
html_title = f"{project} {release}"
html_static_path = ["static"]
html_css_files = ["manual.css"]
html_show_copyright = False
html_copy_source = False

API_FOLDER = DOCS_FOLDER / "api"
PUBLIC_MODULES = [
    bayesdecide,
    *filter(inspect.ismodule, (getattr(bayesdecide, name) for name in bayesdecide.__all__)),
]
# Other pages link to these, and the navigation leaves them out.
LINKED_ONLY = {"models/README", "bayesdecide/datasets/SOURCES"}


def module_page(module: ModuleType) -> str:
    """Return a page that lists a module's public names. Sphinx then writes a page for each name."""
    names = [name for name in module.__all__ if not inspect.ismodule(getattr(module, name))]
    lines = [
        module.__name__,
        "=" * len(module.__name__),
        "",
        f".. automodule:: {module.__name__}",
        "",
        ".. autosummary::",
        "   :toctree:",
        "   :signatures: none",
        "",
        *(f"   {name}" for name in names),
    ]
    return "\n".join(lines) + "\n"


def toctree(pages: Iterable[str], option: str) -> str:
    """Return the MyST directive that puts pages in the navigation."""
    return "\n".join(["", "```{toctree}", option, "", *pages, "```", ""])


def write_module_pages(app: Sphinx, config: object) -> None:
    """Write them before Sphinx looks for its sources."""
    API_FOLDER.mkdir(exist_ok=True)
    for module in PUBLIC_MODULES:
        (API_FOLDER / f"{module.__name__}.rst").write_text(module_page(module), "utf-8")


def add_navigation(app: Sphinx, page: str, source: list[str]) -> None:
    """Add the directives that would be clutter in the Markdown files themselves."""
    if page == root_doc:
        listed_pages = re.findall(r"^\| \[.+?\]\((.+?)\.md\)", source[0], flags=re.MULTILINE)
        source[0] += toctree(listed_pages, ":hidden:")
    elif page == "docs/reference":
        module_pages = (f"api/{module.__name__}" for module in PUBLIC_MODULES)
        source[0] += toctree(module_pages, ":maxdepth: 1")
    elif page in LINKED_ONLY:
        source[0] = f"---\norphan: true\n---\n{source[0]}"


def setup(app: Sphinx) -> None:
    """Connect the steps above to the build."""
    app.connect("config-inited", write_module_pages)
    app.connect("source-read", add_navigation)
