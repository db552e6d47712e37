"""Refusing units for which the fitted rows do not settle what a model's array should hold.

Several columns may determine an array in the fitted rows, as age and year of birth do in a trial that
ran for one year. And an array that was constant may have come from any column that was constant too.
Neither matters until some units arrive for which those readings differ.
"""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from bayesdecide.data.tables import column, is_missing, rows_at_fault
from bayesdecide.errors import InputError
from bayesdecide.messages.text import count, listing
from bayesdecide.models.pymc.arrays.codings import Coding

# A share of an array's values. Looser than the match to a column, whose error extrapolation enlarges.
_TOLERANCE = 1e-4


def require_one_reading(
    name: str, coding: Coding, units: pd.DataFrame, *, action: Hashable, actions: Sequence[Hashable]
) -> None:
    """Refuse units whose value of the array `name` depends on which column it was made from."""
    _require_constants_unchanged(name, coding, units)
    for alternative in coding.alternatives:
        if set(alternative.columns) <= {action, *units.columns}:
            differs = _disagreement(coding, alternative, units, action=action, actions=actions)
            if differs.any():
                first = listing(source for source in coding.columns if source != action)
                second = listing(source for source in alternative.columns if source != action)
                raise InputError(
                    f"The model's data {name!r} may have been made from {first} or from {second}. "
                    f"They agree in the fitted rows, but not for {count(differs.sum(), 'unit')} "
                    "here. Name the pm.Data container after its column, or leave the other column "
                    "out of the table that from_pymc is given."
                )


def _require_constants_unchanged(name: str, coding: Coding, units: pd.DataFrame) -> None:
    for lookup in coding.constant_columns:
        if lookup.column not in units.columns:
            continue
        cells = column(units, lookup.column, "feature")
        has_changed = np.isnan(lookup.read(cells)) & ~is_missing(cells)
        if has_changed.any():
            raise InputError(
                f"The model's data {name!r} and the column {lookup.column!r} were both constant in "
                f"the fit, but the column differs in {rows_at_fault(cells, has_changed)} of the "
                "units. If the data came from that column, name the pm.Data container after it and "
                "give it the column's own values, with any rescaling done inside the model. If not, "
                "leave the column out of the table that from_pymc is given."
            )


def _disagreement(
    coding: Coding,
    alternative: Coding,
    units: pd.DataFrame,
    *,
    action: Hashable,
    actions: Sequence[Hashable],
) -> np.ndarray:
    """Tell for which units two codings both give a value, and not the same one under every action."""
    names = {*coding.columns, *alternative.columns} - {action}
    cells = {name: column(units, name, "feature") for name in names}
    differs = np.zeros(len(units), dtype=bool)
    for label in actions if action in coding.columns else actions[:1]:
        cells[action] = pd.Series([label])
        chosen = coding.read(cells)
        other = alternative.read(cells)
        differs |= np.abs(chosen - other) > _TOLERANCE * (coding.spread + np.abs(chosen))
    return differs
