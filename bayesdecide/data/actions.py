"""Reading the action column: as labels, or as a dose."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesdecide.data.tables import numbers
from bayesdecide.errors import InputError
from bayesdecide.messages.text import folded, listing, native

MAX_ACTIONS = 100
_MOST_CELLS = 32


def sort_labels(labels: Iterable[Any]) -> tuple[Any, ...]:
    """Put labels in sorted order, with numbers before text where they are mixed."""
    return tuple(sorted(labels, key=lambda label: (isinstance(label, str), label)))


def baseline_among(actions: Sequence[Any], baseline: Any) -> int:
    """Return the position of a user's baseline, which by default is the first."""
    if baseline is not None and baseline not in actions:
        raise InputError(
            f"The baseline {baseline!r} is not one of the actions {listing(actions, 30)}."
        )
    return 0 if baseline is None else actions.index(baseline)


def looks_like_a_dose(logged: pd.Series) -> bool:
    """Tell whether a column holds too many different numbers to be labels."""
    if not pd.api.types.is_numeric_dtype(logged):
        return False
    distinct = logged.dropna().unique().astype(float)
    return len(distinct) > (MAX_ACTIONS if (distinct % 1 == 0).all() else 20)


def read_labels(logged: pd.Series, few: bool = True) -> tuple[tuple[Any, ...], np.ndarray]:
    """Return the sorted labels, and each row's position among them."""
    codes, distinct = pd.factorize(logged)
    labels = [native(label) for label in distinct]
    _require_several(labels, logged)
    if len(labels) > (most := MAX_ACTIONS if few else max(MAX_ACTIONS, len(logged) // 2)):
        raise InputError(
            f"Column {logged.name!r} holds {len(labels):,} different actions, and the limit is "
            f"{most:,}. Check that it is the action column, or group its values."
        )
    spellings: dict[str, Any] = {}
    for label in labels:
        if not isinstance(label, str | int | float) or label in (np.inf, -np.inf):
            raise InputError(
                f"Column {logged.name!r} holds the action {label!r}. "
                "Label actions with text, finite numbers or booleans."
            )
        twin = spellings.setdefault(folded(label), label)
        if twin is not label:
            raise InputError(
                f"Column {logged.name!r} holds both {twin!r} and {label!r}. "
                "Spell them alike if they are one action, or rename one if they are two."
            )
    actions = sort_labels(labels)
    position = {label: index for index, label in enumerate(actions)}
    return actions, np.array([position[label] for label in labels])[codes]


def read_doses(logged: pd.Series) -> tuple[tuple[float, ...], np.ndarray]:
    """Group doses into narrow cells, and return the cells' mean doses and each row's cell."""
    dose = numbers(logged)
    distinct, position, counts = np.unique(dose, return_inverse=True, return_counts=True)
    _require_several(list(distinct), logged)
    if len(distinct) > _MOST_CELLS:
        rank = (counts.cumsum() - counts / 2) / len(dose)
        warped = (rank + (distinct - distinct[0]) / np.ptp(distinct)) / 2
        position = np.unique((warped * _MOST_CELLS).astype(int)[position], return_inverse=True)[1]
        distinct = np.bincount(position, dose) / np.bincount(position)
    return tuple(distinct.tolist()), position


def _require_several(labels: list[Any], logged: pd.Series) -> None:
    if len(labels) < 2:
        raise InputError(
            f"Every row with an outcome has the same action, {listing(labels)}, in column "
            f"{logged.name!r}. Comparing actions needs at least two."
        )
