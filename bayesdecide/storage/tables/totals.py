"""Finding the rows of a table that hold totals: they are named so, and their figures add up."""

from functools import cache
from itertools import product

import numpy as np
import pandas as pd

from bayesdecide.storage.tables.numerals import DECIMAL_MARKS, read_numbers, tidy

# The wider pattern also fits a level such as "Total knee", so the narrower one is tried after it.
_NAMES = (r"(.* )?((sub-?)?totals?|sums?)([ :(].*)?", r"(grand )?(total|sum)s?( ?\(.*\))?:?")
_SUMMARIES = r"(average|avg|mean|median|min(imum)?|max(imum)?|count|sd):?"
_ROUNDING = 1e-3  # the relative error allowed in a sum, since its terms may be shown rounded


def totals_rows(table: pd.DataFrame, *, is_sheet: bool) -> np.ndarray:
    """Return the positions of the rows of totals and subtotals, and of other summaries under them."""
    columns = [values for _, values in table.items() if is_sheet or values.dtype != object]
    texts = [
        values.astype("string[pyarrow]").str.strip()
        for values in columns
        if values.dtype == object or isinstance(values.dtype, pd.StringDtype)
    ]

    @cache
    def numbers_in(position: int, decimal_mark: str) -> np.ndarray:
        values = columns[position]
        if pd.api.types.is_numeric_dtype(values):
            return values.to_numpy(dtype=float, na_value=np.nan)
        return read_numbers(tidy(values), decimal_mark).to_numpy()

    for pattern, text in product(_NAMES, texts):
        is_total = _is_named(text, pattern)
        # Only a grand total follows another total. A name that often does so is a level.
        n_successive = (is_total[1:] & is_total[:-1]).sum()
        if not is_total.any() or n_successive > 1:
            continue
        is_summary = _is_named(text, _SUMMARIES)
        is_summary[: np.flatnonzero(is_total)[-1]] = False  # only those under the last total
        if any(
            _adds_up(numbers_in(position, mark)[~is_summary], is_total[~is_summary])
            for position, mark in product(range(len(columns)), DECIMAL_MARKS)
        ):
            return np.flatnonzero(is_total | is_summary)
    return np.array([], int)


def _is_named(text: pd.Series, pattern: str) -> np.ndarray:
    return text.str.fullmatch(pattern, case=False).fillna(False).to_numpy(bool, copy=True)


def _adds_up(numbers: np.ndarray, named: np.ndarray) -> bool:
    """Tell whether each named row holds the sum of all the others, or of those just above it."""
    if (np.diff(numbers) == 1).all():
        return False  # the row numbers, in which 3 follows 1 and 2
    terms = np.where(named, 0, np.nan_to_num(numbers))
    stated = numbers[named]
    subtotals = np.diff(terms.cumsum()[named], prepend=0)
    is_total = np.isclose(stated, terms.sum(), rtol=_ROUNDING)
    is_subtotal = np.isclose(stated, subtotals, rtol=_ROUNDING)
    ends_the_table = is_total.any() or named[-1]
    if not ((is_total | is_subtotal).all() and ends_the_table):
        return False

    # One value that is merely repeated, such as a rare flag, is no sum.
    n_terms_just_above = np.diff((terms != 0).cumsum()[named], prepend=0)
    n_terms = np.where(is_total, np.count_nonzero(terms), n_terms_just_above)
    return bool(((n_terms > 1) & (stated != 0)).any())
