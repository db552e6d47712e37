"""The spellings of a group's labels that SQL looks for.

`predict` matches a group's values by `label_key`, which no portable SQL can compute. So the SQL
trims a cell, lowers its case, and looks it up in a list. The list has every spelling that the rule
was learned from, and those that differ from one in letter case, in a final full stop, or in how a
whole number or a truth value is written.
"""

import string
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from typing import Self

from bayesdecide.data.tables import label_key
from bayesdecide.messages.text import folded

_TRUTH_WORDS = ("true", "yes", "false", "no")
_ASCII_TO_LOWER_CASE = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)


@dataclass(frozen=True)
class Spellings:
    """What a trimmed cell is compared with.

    Attributes
    ----------
    lower_case : frozenset of str
        Compared with the cell in lower case.
    exact : frozenset of str
        Compared with the cell as it is. These are not ASCII, where databases differ on case.
    """

    lower_case: frozenset[str]
    exact: frozenset[str]

    @classmethod
    def of(cls, labels: Iterable[str]) -> Self:
        """List the usual ways to write some labels."""
        lower_case: set[str] = set()
        exact: set[str] = set()
        for label in labels:
            key = label_key(label)
            for text in _variants(label.strip(" ")):
                if label_key(text.lower()) == key:
                    lower_case.add(text.lower())
                if not text.isascii() and text != text.lower() and label_key(text) == key:
                    exact.add(text)
        return cls(lower_case=frozenset(lower_case), exact=frozenset(exact))

    def __contains__(self, cell: str) -> bool:
        """Tell whether every database finds a cell. SQLite lowers only the letters of ASCII."""
        text = cell.strip(" ")
        return text.translate(_ASCII_TO_LOWER_CASE) in self.lower_case or text in self.exact


def _variants(label: str) -> list[str]:
    """Return text that may mean the same as a label, for the caller to check."""
    plain = folded(label)
    variants = [label, plain]
    key = label_key(label)
    if isinstance(key, Decimal | float):
        number = f"{Decimal(key).normalize():f}"
        variants += [number, f"{number}.0", *_TRUTH_WORDS]
    if not label.isascii():
        variants += [label.upper(), label.title(), label.capitalize()]
    return [*variants, *(f"{text}." for text in variants)]
