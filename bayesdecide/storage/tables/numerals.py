"""Reading numbers as people type them: with currency signs, grouped digits and either decimal mark."""

from collections.abc import Mapping

import pandas as pd

from bayesdecide.data.features import MIN_NUMERIC_SHARE, ZERO_PADDED
from bayesdecide.data.tables import rows_at_fault
from bayesdecide.errors import InputError

DECIMAL_MARKS = (".", ",")
NO_NUMBER = {"", "na", "n/a", "nan", "null", "none", "#n/a", ".", "-", "–", "—", "?"}

# By decimal mark, the characters that may group digits.
_GROUPING = {".": "[, ']", ",": "[. ']"}


def _number_pattern(mark: str) -> str:
    grouping = _GROUPING[mark]
    # Groups of two are for the Indian style, as in 12,34,567.
    grouped_digits = rf"[1-9]\d{{0,2}}({grouping}\d{{2,3}})*{grouping}\d{{3}}"
    return rf"[+-]?({grouped_digits}|\d*)([{mark}]\d*)?([eE][+-]?\d+)?"


def tidy(cells: pd.Series) -> pd.Series:
    """Strip the signs and spaces around a number, and blank the words that stand for no number."""
    text = cells.astype("string[pyarrow]")
    text = text.str.replace("[\u00a0\u202f]", " ", regex=True)  # no-break spaces
    text = text.str.replace("[$€£¥]", "", regex=True)
    text = text.str.replace("−", "-").str.replace("’", "'").str.strip()
    text = text.str.replace(r"^\((.*)\)$", r"-\1", regex=True)  # accountants write -12 as (12)
    return text.mask(text.str.lower().isin(NO_NUMBER))


def looks_numeric(text: pd.Series) -> bool:
    """Tell whether tidy text is a column of numbers, perhaps with typos that must be reported."""
    present = text.dropna()
    if len(present) == 0:
        return True
    if present.str.match(ZERO_PADDED.pattern).any():
        return False
    either = "|".join(map(_number_pattern, DECIMAL_MARKS))
    return present.str.fullmatch(f"(?:{either})").mean() >= MIN_NUMERIC_SHARE


def read_numbers(text: pd.Series, mark: str) -> pd.Series:
    """Read tidy text by a decimal mark, with NaN for what is no number."""
    starts_with_digit = text.str.contains(r"^[+-]?[.,]?\d")
    is_number = (text.str.fullmatch(_number_pattern(mark)) & starts_with_digit).fillna(False)
    digits = text.where(is_number).str.replace(_GROUPING[mark], "", regex=True)
    digits = digits.str.replace(",", ".").str.lstrip("+")
    return digits.astype("float64[pyarrow]").astype(float)


def read_number_columns(
    texts: Mapping[str, pd.Series], *, decimal: str | None, delimiter: str | None
) -> dict[str, pd.Series]:
    """Read columns of tidy text by one decimal mark: by default, the one that they show together."""
    if decimal:
        return _read_columns(texts, decimal)
    by_point = _read_columns(texts, ".")
    by_comma = _read_columns(texts, ",")
    n_by_point = sum(numbers.count() for numbers in by_point.values())
    n_by_comma = sum(numbers.count() for numbers in by_comma.values())
    if n_by_comma > n_by_point:
        return by_comma
    if n_by_comma == n_by_point and delimiter != ",":
        # Nothing tells the marks apart, so a cell such as 1.234 is ambiguous.
        for name, text in texts.items():
            differ = (by_point[name] - by_comma[name]).abs() > 0
            if differ.any():
                raise InputError(
                    f"Column {name!r} could have a decimal mark or a thousands separator in "
                    f"{rows_at_fault(text, differ)}. Say which with --decimal . or --decimal ,"
                )
    return by_point


def _read_columns(texts: Mapping[str, pd.Series], mark: str) -> dict[str, pd.Series]:
    return {name: read_numbers(text, mark) for name, text in texts.items()}
