"""How a result shows itself in a notebook. Users' text is escaped, and kept from the maths renderer."""

from html import escape

import pandas as pd

from bayesdecide.messages.text import number
from bayesdecide.runtime.pickling import Picklable

_MOST_ROWS = 14


class Shown(Picklable):
    """A result with an HTML form: its words, its main table and its diagnostics.

    The words are those that its text form starts with, up to the first blank line.
    """

    def _repr_html_(self) -> str:
        text = repr(self)
        words, _, rest = text.partition("\n\n")
        lines = [line for line in words.splitlines() if not line.startswith("! ")]
        parts = [f'<p style="white-space: pre-wrap">{escape(chr(10).join(lines))}</p>']
        if rest and (table := self._main_table()) is not None:
            parts.append(
                table.to_html(float_format=number, na_rep="–", max_rows=_MOST_ROWS, border=0)
            )
            parts += [
                f"<p><small>{escape(getattr(self, n))}</small></p>"
                for n in ("regret_note", "note")
                if hasattr(self, n)
            ]
        elif rest:
            parts.append(f"<pre>{escape(rest.partition(chr(10) + '! ')[0])}</pre>")
        style = "border-left: 4px solid #e69f00; padding-left: .6em"
        parts += [
            f'<p style="{style}">{escape(line[2:])}</p>'
            for line in text.splitlines()
            if line.startswith("! ")
        ]
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'

    def _main_table(self) -> pd.DataFrame | None:
        # A decision's own frame has a row per unit, which is no summary.
        if isinstance(regret := getattr(self, "regret", None), pd.DataFrame):
            return regret
        return (
            self.to_frame() if hasattr(self, "to_frame") and not hasattr(self, "policy") else None
        )
