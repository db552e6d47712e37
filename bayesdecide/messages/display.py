"""How a result shows itself in a notebook. Users' text is escaped, and kept from the maths renderer."""

from html import escape

import pandas as pd

from bayesdecide.messages.text import number
from bayesdecide.runtime.pickling import Picklable

_MAX_ROWS = 14  # a longer table shows its first and last rows, so that the cell stays short
_DIAGNOSTIC_PREFIX = "! "
_DIAGNOSTIC_STYLE = "border-left: 4px solid #e69f00; padding-left: .6em"


class NotebookDisplay(Picklable):
    """A result with an HTML form: its summary, its main table and its diagnostics.

    All three follow its text form. The summary is that up to the first blank line, and a diagnostic is
    any line that starts with "! ".
    """

    def _repr_html_(self) -> str:
        text = repr(self)
        summary, _, details = text.partition("\n\n")
        html = _summary_html(summary) + self._details_html(details) + _diagnostics_html(text)
        return f'<div class="tex2jax_ignore mathjax_ignore">{html}</div>'

    def _details_html(self, details: str) -> str:
        """Show the main table and its notes, or failing that the rest of the text."""
        if not details:
            return ""
        table = self._main_table()
        if table is None:
            before_diagnostics, _, _ = details.partition(f"\n{_DIAGNOSTIC_PREFIX}")
            return f"<pre>{escape(before_diagnostics)}</pre>"
        html = table.to_html(float_format=number, na_rep="–", max_rows=_MAX_ROWS, border=0)
        notes = [getattr(self, name) for name in ("regret_note", "note") if hasattr(self, name)]
        return html + "".join(f"<p><small>{escape(note)}</small></p>" for note in notes)

    def _main_table(self) -> pd.DataFrame | None:
        regret = getattr(self, "regret", None)
        if isinstance(regret, pd.DataFrame):
            return regret
        # The frame of a result with a policy has a row per unit, which is no summary.
        if hasattr(self, "to_frame") and not hasattr(self, "policy"):
            return self.to_frame()
        return None


def _summary_html(summary: str) -> str:
    lines = [line for line in summary.splitlines() if not line.startswith(_DIAGNOSTIC_PREFIX)]
    text = "\n".join(lines)
    return f'<p style="white-space: pre-wrap">{escape(text)}</p>'


def _diagnostics_html(text: str) -> str:
    return "".join(
        f'<p style="{_DIAGNOSTIC_STYLE}">{escape(line.removeprefix(_DIAGNOSTIC_PREFIX))}</p>'
        for line in text.splitlines()
        if line.startswith(_DIAGNOSTIC_PREFIX)
    )
