"""The pieces that a page's sections are made of."""

import base64
import io
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import matplotlib
import pandas as pd
from matplotlib.figure import Figure

from bayesdecide.messages.diagnostics import Diagnostic
from bayesdecide.reporting.plots import plot
from bayesdecide.reporting.words import action_name

Columns = Mapping[str, tuple[str, Callable[[Any], str]]]  # each one's heading, and how to write it


@dataclass(frozen=True)
class Table:
    """Cells as text. The first of each row is its name."""

    headings: list[str]
    rows: list[list[str]]
    kind: str = "table"

    @classmethod
    def of(cls, frame: pd.DataFrame, heading: str, columns: Columns) -> Table:
        """Write those of some columns that have any value."""
        kept = {
            k: v
            for k, v in columns.items()
            if k in frame and (frame[k].notna() & (frame[k] != "")).any()
        }
        rows = [
            [
                ", ".join(map(action_name, name)) if isinstance(name, tuple) else action_name(name),
                *(
                    "–" if row[k] != row[k] or row[k] is None else write(row[k])
                    for k, (_, write) in kept.items()
                ),
            ]
            for name, row in zip(frame.index.tolist(), frame.to_dict("records"), strict=True)
        ]
        return cls([heading, *(title for title, _ in kept.values())], rows)


@dataclass(frozen=True)
class Image:
    """A plot as a data address. An image cannot run anything, whatever its labels say."""

    source: str
    description: str
    kind: str = "image"

    @classmethod
    def of(cls, result: Any, kind: str, description: str, height: float = 3.0) -> Image:
        """Draw one of a result's plots."""
        figure, buffer = Figure(figsize=(6.4, height), layout="constrained"), io.BytesIO()
        plot(result, kind, ax=figure.subplots())
        with matplotlib.rc_context({"svg.hashsalt": "bayesdecide", "svg.fonttype": "none"}):
            figure.savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
        return cls(
            "data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode(), description
        )


@dataclass(frozen=True)
class Text:
    """A paragraph, or with the kind "note" its small print."""

    text: str
    kind: str = "text"


@dataclass(frozen=True)
class Section:
    """A titled run of parts, which starts with its finding."""

    title: str
    headline: str
    parts: list[Table | Image | Text]
    diagnostics: tuple[Diagnostic, ...] = ()
