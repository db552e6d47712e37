"""The pieces that a page's sections are made of. templates/parts.html tells them apart by `kind`."""

import base64
import io
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import matplotlib
import pandas as pd
from matplotlib.figure import Figure

from bayesdecide.messages.diagnostics import Diagnostic
from bayesdecide.reporting.plots import plot
from bayesdecide.reporting.words import action_name

# Sizes of plots, in inches.
_WIDTH = 6.4
_HEIGHT = 3.0
_ROW_HEIGHT = 0.3
_AXIS_HEIGHT = 0.9

# By a frame's column: its heading, and the function that writes its cells.
type Columns = Mapping[str, tuple[str, Callable[[Any], str]]]
type Part = Table | Image | Text


@dataclass(frozen=True)
class Table:
    """Cells as text. The first of each row is its name."""

    headings: list[str]
    rows: list[list[str]]
    kind: ClassVar[str] = "table"

    @classmethod
    def of(cls, frame: pd.DataFrame, index_heading: str, columns: Columns) -> Table:
        """Write some of a frame's columns, leaving out those that are absent or empty."""
        kept = {name: column for name, column in columns.items() if _has_values(frame, name)}
        rows = []
        for label, record in zip(frame.index.tolist(), frame.to_dict("records"), strict=True):
            cells = [_cell(record[name], write) for name, (_, write) in kept.items()]
            rows.append([_row_name(label), *cells])
        return cls(headings=[index_heading, *(heading for heading, _ in kept.values())], rows=rows)


@dataclass(frozen=True)
class Image:
    """A plot as a data URL. An image cannot run anything, whatever its labels say."""

    source: str
    description: str
    kind: ClassVar[str] = "image"

    @classmethod
    def of(cls, result: object, plot_kind: str, description: str, height: float = _HEIGHT) -> Image:
        """Draw one of a result's plots."""
        return cls(source=plot_url(result, plot_kind, height), description=description)


@dataclass(frozen=True)
class Text:
    """A paragraph, a note in small print, or a rule with its line breaks kept."""

    text: str
    kind: Literal["text", "note", "rule"] = "text"


@dataclass(frozen=True, kw_only=True)
class Section:
    """A titled run of parts, which starts with its finding."""

    title: str
    headline: str
    parts: list[Part]
    diagnostics: tuple[Diagnostic, ...] = ()


def plot_url(result: object, kind: str, height: float = _HEIGHT) -> str:
    """Return one of a result's plots as a data URL, which is the same in every run."""
    figure = Figure(figsize=(_WIDTH, height), layout="constrained")
    plot(result, kind, ax=figure.subplots())
    svg = io.BytesIO()
    with matplotlib.rc_context({"svg.hashsalt": "bayesdecide", "svg.fonttype": "none"}):
        figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()


def height_for(n_rows: int, *, row: float = _ROW_HEIGHT, margin: float = _AXIS_HEIGHT) -> float:
    """Return the height in inches of a plot with so many named rows."""
    return margin + row * n_rows


def _has_values(frame: pd.DataFrame, name: str) -> bool:
    return name in frame and (frame[name].notna() & (frame[name] != "")).any()


def _row_name(label: Hashable) -> str:
    return ", ".join(map(action_name, label)) if isinstance(label, tuple) else action_name(label)


def _cell(value: object, write: Callable[[Any], str]) -> str:
    is_missing = value is None or value != value  # only NaN differs from itself
    return "–" if is_missing else write(value)
