"""Finding the rows of a table that hold totals: they are named so, and their figures add up."""

from itertools import product

import numpy as np
import pandas as pd

from bayesdecide.storage.tables.cells import read_numbers, tidy

# The wider pattern also fits a level such as "Total knee", so the narrower one is tried after it.
_NAMES = (r"(.* )?((sub-?)?totals?|sums?)([ :(].*)?", r"(grand )?(total|sum)s?( ?\(.*\))?:?")
_ROUNDING = 1e-3


def totals_rows(table: pd.DataFrame, *, is_sheet: bool) -> np.ndarray:
    """Return the positions of the rows of totals and subtotals."""
    columns = [values for _, values in table.items() if is_sheet or values.dtype != object]
    texts = [
        values.astype("string[pyarrow]").str.strip()
        for values in columns
        if values.dtype == object or isinstance(values.dtype, pd.StringDtype)
    ]
    for pattern, text in product(_NAMES, texts):
        named = text.str.fullmatch(pattern, case=False).fillna(False).to_numpy(bool)
        # Every total has rows to add up, so a name that is commoner than that is a level.
        if 0 < named.sum() <= len(table) / 2 + 1 and any(
            _adds_up(read_numbers(tidy(values), mark).to_numpy(), named)
            for values, mark in product(columns, ".,")
        ):
            return np.flatnonzero(named)
    return np.array([], int)


def _adds_up(numbers: np.ndarray, named: np.ndarray) -> bool:
    """Tell whether each named row holds the sum of all the others, or of those just above it."""
    if (np.diff(numbers) == 1).all():
        return False  # the rows' own numbers, in which 3 follows 1 and 2
    parts = np.where(named, 0, np.nan_to_num(numbers))
    stated = numbers[named]
    subtotals = np.diff(parts.cumsum()[named], prepend=0)
    is_total = np.isclose(stated, parts.sum(), rtol=_ROUNDING)
    is_subtotal = np.isclose(stated, subtotals, rtol=_ROUNDING)
    # One value that is merely repeated, such as a rare flag, is no sum.
    terms = np.where(
        is_total, np.count_nonzero(parts), np.diff((parts != 0).cumsum()[named], prepend=0)
    )
    ends_the_table = is_total.any() or named[-1]
    return bool(
        (is_total | is_subtotal).all() and ends_the_table and ((terms > 1) & (stated != 0)).any()
    )
