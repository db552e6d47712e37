"""What a choice uses of each limit, as a table and in words."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from pandas.api.typing import NAType

from bayesdecide.constraints.base import Constraint, Population
from bayesdecide.errors import InputError
from bayesdecide.messages.text import number

type LimitRow = tuple[float, float, bool | NAType]  # the use, the limit, and whether it is kept


def readings(
    constraints: tuple[Constraint, ...],
    choice: np.ndarray,
    population: Population,
    strict: bool = True,
) -> pd.DataFrame:
    """Measure (action, unit) probabilities by each constraint's own definition.

    If the units lack what a constraint needs, that is an error if `strict`, and else an empty row.
    """
    rows: list[LimitRow] = []
    for constraint in constraints:
        try:
            use, limit, excess = constraint.read(choice, population)
        except InputError:
            if strict:
                raise
            rows.append((np.nan, np.nan, pd.NA))
        else:
            rows.append((use, limit, not excess > 0))
    return limit_table(constraints, rows)


def limit_table(constraints: tuple[Constraint, ...], rows: Sequence[LimitRow]) -> pd.DataFrame:
    """Label each constraint's use, its limit and whether it is kept."""
    names = pd.Index(list(map(str, constraints)), name="constraint", dtype=object)
    table = pd.DataFrame(rows, index=names, columns=["use", "limit", "kept"])
    return table.astype({"use": float, "limit": float, "kept": "boolean"})


def limit_lines(limits: pd.DataFrame) -> list[str]:
    """Write each limit with its use."""
    lines = []
    for name, row in zip(limits.index, limits.to_dict("records"), strict=True):
        heading = "! Broken" if row["kept"] is False else "Limit"
        lines.append(f"{heading}: {name} ({_use_in_words(row['use'], row.get('price', 0))}).")
    return lines


def _use_in_words(use: float, price: float) -> str:
    if np.isnan(use):
        return "not measurable here"
    if price > 0:
        return f"{number(use)} used, at a price of {number(price)}"
    return f"{number(use)} used"
