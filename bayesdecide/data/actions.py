"""Reading the action column: as labels, or as a dose."""

from collections.abc import Hashable, Iterable, Sequence

import numpy as np
import pandas as pd

from bayesdecide.data.tables import numbers
from bayesdecide.errors import InputError
from bayesdecide.messages.text import folded, listing, native

MAX_ACTIONS = 100  # a model has a function for each action; more values suggest the wrong column
# Numbers with fractions are seldom labels, so fewer of them make a dose.
_MAX_FRACTIONAL_LABELS = 20
_MAX_DOSE_BINS = 32  # more bins follow the doses more closely, with fewer rows in each


def sort_labels[Label](labels: Iterable[Label]) -> tuple[Label, ...]:
    """Put labels in sorted order, with numbers before text where they are mixed."""
    return tuple(sorted(labels, key=lambda label: (isinstance(label, str), label)))


def baseline_among(actions: Sequence[Hashable], baseline: Hashable | None) -> int:
    """Return the position of a user's baseline, which by default is the first."""
    if baseline is None:
        return 0
    if baseline not in actions:
        raise InputError(
            f"The baseline {baseline!r} is not one of the actions {listing(actions, 30)}."
        )
    return actions.index(baseline)


def looks_like_a_dose(logged: pd.Series) -> bool:
    """Tell whether a column holds too many different numbers to be labels."""
    if not pd.api.types.is_numeric_dtype(logged):
        return False
    distinct = logged.dropna().unique().astype(float)
    are_whole = (distinct % 1 == 0).all()
    max_labels = MAX_ACTIONS if are_whole else _MAX_FRACTIONAL_LABELS
    return len(distinct) > max_labels


def read_labels(logged: pd.Series, *, allow_many: bool) -> tuple[tuple[Hashable, ...], np.ndarray]:
    """Return the sorted labels, and each row's position among them.

    With `allow_many`, there may be as many labels as half the rows.
    """
    codes, distinct = pd.factorize(logged)
    labels = [native(label) for label in distinct]
    _require_several(labels, logged)
    limit = max(MAX_ACTIONS, len(logged) // 2) if allow_many else MAX_ACTIONS
    if len(labels) > limit:
        raise InputError(
            f"Column {logged.name!r} holds {len(labels):,} different actions, and the limit is "
            f"{limit:,}. Check that it is the action column, or group its values."
        )
    _require_valid_labels(labels, logged)
    actions = sort_labels(labels)
    position = {label: index for index, label in enumerate(actions)}
    return actions, np.array([position[label] for label in labels])[codes]


def read_doses(logged: pd.Series) -> tuple[tuple[float, ...], np.ndarray]:
    """Group doses into narrow bins, and return the bins' mean doses and each row's bin."""
    dose = numbers(logged)
    distinct, position, counts = np.unique(dose, return_inverse=True, return_counts=True)
    _require_several(list(distinct), logged)
    if len(distinct) <= _MAX_DOSE_BINS:
        return tuple(distinct.tolist()), position

    # The bins are a compromise between equal counts and equal widths.
    midrank = (counts.cumsum() - counts / 2) / len(dose)
    share_of_range = (distinct - distinct[0]) / np.ptp(distinct)
    bin_of_distinct = ((midrank + share_of_range) / 2 * _MAX_DOSE_BINS).astype(int)
    _, bin_of_row = np.unique(bin_of_distinct[position], return_inverse=True)  # skips empty bins
    mean_doses = np.bincount(bin_of_row, dose) / np.bincount(bin_of_row)
    return tuple(mean_doses.tolist()), bin_of_row


def _require_valid_labels(labels: Sequence[Hashable], logged: pd.Series) -> None:
    """Refuse a label of an unusual type, and two labels that differ only in spelling."""
    first_spellings: dict[str, Hashable] = {}
    for label in labels:
        if not isinstance(label, str | int | float) or label in (np.inf, -np.inf):
            raise InputError(
                f"Column {logged.name!r} holds the action {label!r}. "
                "Label actions with text, finite numbers or booleans."
            )
        first_spelling = first_spellings.setdefault(folded(label), label)
        if first_spelling is not label:
            raise InputError(
                f"Column {logged.name!r} holds both {first_spelling!r} and {label!r}. "
                "Spell them alike if they are one action, or rename one if they are two."
            )


def _require_several(labels: Sequence[Hashable], logged: pd.Series) -> None:
    if len(labels) < 2:
        raise InputError(
            f"Every row with an outcome has the same action, {listing(labels)}, in column "
            f"{logged.name!r}. Comparing actions needs at least two."
        )
