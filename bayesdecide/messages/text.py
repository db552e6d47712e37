"""Numbers, shares and lists as they appear in messages and reports."""

import unicodedata
from collections.abc import Iterable
from itertools import islice
from typing import Any

import numpy as np

_MAX_IN_FULL = 1e12  # a larger number is easier to read with an exponent
_MAX_EXACT_INTEGER = 1e15  # a float holds 15 digits exactly


def number(value: float) -> str:
    """Write a value with three significant digits, or as a whole number if it has more."""
    size = abs(value)
    if size == 0:
        return "0"
    if 100 <= size < _MAX_IN_FULL:
        return f"{value:,.0f}"
    return f"{value:.3g}"


def exact(value: float) -> str:
    """Write a value with every digit that it has, as a rule's thresholds must be."""
    value = float(value)
    if value.is_integer() and abs(value) < _MAX_EXACT_INTEGER:
        return f"{int(value):,}"
    return f"{value:,}"


def percent(share: float) -> str:
    """Write a share, never rounding it to 0% or 100% when it is neither."""
    if 0 < share < 0.005:
        return "<1%"
    if 0.995 <= share < 1:
        return ">99%"
    return f"{share:.0%}"


def count(amount: int, noun: str) -> str:
    """Write "1 unit" or "1,200 units"."""
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"


def listing(items: Iterable[object], most: int = 12) -> str:
    """Write the first few items as Python would, so that 1 and '1' can be told apart."""
    shown = [repr(native(item)) for item in islice(items, most + 1)]
    text = ", ".join(shown[:most])
    return f"{text}, …" if len(shown) > most else text


def native(value: Any) -> Any:
    """Turn a NumPy scalar into its Python equivalent, and leave anything else alone."""
    return value.item() if isinstance(value, np.generic) else value


def folded(label: object) -> str:
    """Return a label without the spaces, letter case, Unicode forms and full stop that people vary."""
    text = " ".join(unicodedata.normalize("NFKC", str(label)).split()).casefold()
    return text.removesuffix(".") or text
