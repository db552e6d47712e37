"""What a choice uses of each limit, as a table and in words."""

from typing import Any

import numpy as np
import pandas as pd

from bayesdecide.constraints.base import Constraint
from bayesdecide.errors import InputError
from bayesdecide.messages.text import number


def readings(
    constraints: tuple[Constraint, ...], choice: np.ndarray, population: Any, strict: bool = True
) -> pd.DataFrame:
    """Measure (action, unit) probabilities by each constraint's own definition."""
    rows = []
    for constraint in constraints:
        try:
            use, limit, over = constraint.read(choice, population)
            rows.append((use, limit, not over > 0))
        except InputError:
            if strict:
                raise
            rows.append((np.nan, np.nan, pd.NA))
    return limit_table(constraints, rows)


def limit_table(constraints: tuple[Constraint, ...], rows: list[Any]) -> pd.DataFrame:
    """Label each constraint's use, its limit and whether it is kept."""
    names = pd.Index(list(map(str, constraints)), name="constraint", dtype=object)
    return pd.DataFrame(rows, names, ["use", "limit", "kept"]).astype(
        {"use": float, "limit": float, "kept": "boolean"}
    )


def limit_lines(limits: pd.DataFrame) -> list[str]:
    """Write each limit with its use."""
    lines = []
    for name, row in zip(limits.index, limits.to_dict("records"), strict=True):
        price = f", at a price of {number(row['price'])}" if row.get("price", 0) > 0 else ""
        use = "not measurable here" if np.isnan(row["use"]) else f"{number(row['use'])} used{price}"
        lines.append(f"{'! Broken' if row['kept'] is False else 'Limit'}: {name} ({use}).")
    return lines
