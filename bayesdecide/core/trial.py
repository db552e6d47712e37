"""A table of logged actions and outcomes, checked and turned into arrays."""

import re
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayesdecide.core.diagnostics import Diagnostic
from bayesdecide.core.errors import InputError
from bayesdecide.core.features import Feature, encode, recognise
from bayesdecide.core.tables import as_frame, column, is_missing, numbers, parse_numbers
from bayesdecide.core.text import count, listing, native, percent

MAX_ACTIONS = 100
_IDENTIFIER = re.compile(r"(?i:(^|[\W_]|rec|row|user)(id|index|key)$|^row$|^unnamed)|[a-z]I[dD]$")


@dataclass(frozen=True, eq=False)
class Trial:
    """The rows that a model learns from.

    Attributes
    ----------
    table : pandas.DataFrame
        Every row as the user gave it, including those left out of the fit.
    x, arm, y : numpy.ndarray
        Encoded features, the position of the logged action, and the outcome, for the complete
        rows. They are sorted by arm and then by content, so the table's order changes no result.
    rows : numpy.ndarray
        The position in `table` of each of those rows.
    """

    table: pd.DataFrame
    outcome: Hashable
    action: Hashable
    features: tuple[Feature, ...]
    actions: tuple[Any, ...]
    x: np.ndarray
    arm: np.ndarray
    y: np.ndarray
    rows: np.ndarray
    diagnostics: tuple[Diagnostic, ...]

    @property
    def columns(self) -> list[Hashable]:
        """The names of the columns that are used."""
        return [self.outcome, self.action, *(feature.name for feature in self.features)]

    def subset(self, chosen: np.ndarray, y: np.ndarray) -> "Trial":
        """Return some of the complete rows, in order, with other outcomes."""
        return replace(self, x=self.x[chosen], arm=self.arm[chosen], y=y, rows=self.rows[chosen])

    @property
    def counts(self) -> np.ndarray:
        """The number of complete rows under each action."""
        return np.bincount(self.arm, minlength=len(self.actions))


def read_trial(data: Any, outcome: Hashable, action: Hashable, features: Iterable[Any]) -> Trial:
    """Check a user's table, and learn how to read its features."""
    table = as_frame(data, "data").copy()
    if isinstance(features, str) or not isinstance(features, Iterable):
        raise InputError(f"features must be a list of column names, such as [{features!r}].")
    if outcome == action:
        raise InputError(f"Column {outcome!r} cannot be both the outcome and the action.")
    complete = _complete(table, outcome, action)
    kept, notes = [], []
    for name in dict.fromkeys(features):
        values = column(table, name, "feature")[complete]
        if _is_identifier(values):
            message = f"{name!r} is left out of the features: it only numbers the rows."
            notes.append(Diagnostic("identifier", message))
        else:
            kept.append(recognise(values))
    trial = assemble_trial(table, outcome, action, kept, notes + _attrition(table, action, complete))
    for feature, values in zip(trial.features, trial.x.T, strict=True):
        _refuse_leak(trial, feature, values)
    return trial


def assemble_trial(
    table: pd.DataFrame,
    outcome: Hashable,
    action: Hashable,
    features: Sequence[Feature],
    diagnostics: Sequence[Diagnostic],
) -> Trial:
    """Build the arrays for features whose reading is already settled."""
    rows = np.flatnonzero(_complete(table, outcome, action))
    logged = table[action].iloc[rows]
    actions = _labels(logged)
    codes, distinct = pd.factorize(logged)
    arm = np.array([actions.index(native(label)) for label in distinct])[codes]
    y = numbers(table[outcome])[rows]
    if y.min() == y.max():
        raise InputError(f"The outcome {outcome!r} is {y[0]:g} in every row: nothing can be learned.")
    x = encode(features, table)[rows]
    content = pd.util.hash_pandas_object(pd.DataFrame(x), index=False) if x.size else y
    order = np.lexsort((y, np.asarray(content), arm))
    return Trial(
        table, outcome, action, tuple(features), actions,
        np.asfortranarray(x[order]), arm[order], y[order], rows[order], tuple(diagnostics),
    )  # fmt: skip


def sort_labels(labels: Iterable[Any]) -> tuple[Any, ...]:
    """Put labels in sorted order, with numbers before text where they are mixed."""
    return tuple(sorted(labels, key=lambda label: (isinstance(label, str), label)))


def _complete(table: pd.DataFrame, outcome: Hashable, action: Hashable) -> np.ndarray:
    complete = ~np.isnan(numbers(column(table, outcome, "outcome")))
    complete &= ~is_missing(column(table, action, "action"))
    if not complete.any():
        raise InputError(f"No row has both an outcome {outcome!r} and an action {action!r}.")
    return complete


def _labels(logged: pd.Series) -> tuple[Any, ...]:
    labels = [native(label) for label in logged.unique()]
    if len(labels) < 2:
        raise InputError(
            f"Every row with an outcome has the same action, {listing(labels)}, in column "
            f"{logged.name!r}. Comparing actions needs at least two."
        )
    if len(labels) > MAX_ACTIONS:
        raise InputError(
            f"Column {logged.name!r} holds {len(labels):,} different actions, and the limit is "
            f"{MAX_ACTIONS}. Check that it is the action column, or group its values."
        )
    spellings: dict[str, Any] = {}
    for label in labels:
        if not isinstance(label, str | int | float) or label in (np.inf, -np.inf):
            raise InputError(
                f"Column {logged.name!r} holds the action {label!r}. "
                "Label actions with text, finite numbers or booleans."
            )
        twin = spellings.setdefault(str(label).strip().casefold(), label)
        if twin is not label:
            raise InputError(
                f"Column {logged.name!r} holds both {twin!r} and {label!r}. "
                "Spell them alike if they are one action, or rename one if they are two."
            )
    return sort_labels(labels)


def _is_identifier(values: pd.Series) -> bool:
    if not _IDENTIFIER.search(str(values.name)) or not values.is_unique:
        return False
    return bool((parse_numbers(values) % 1 == 0).all())


def _attrition(table: pd.DataFrame, action: Hashable, complete: np.ndarray) -> list[Diagnostic]:
    if complete.all():
        return []
    from scipy.special import chdtrc

    assigned = ~is_missing(table[action])
    lost = pd.Series(~complete[assigned]).groupby(table[action].to_numpy()[assigned], sort=False)
    dropped, sizes = lost.sum(), lost.size()
    parts = [
        f"{dropped.loc[label]:,} of {sizes.loc[label]:,} under {native(label)!r}"
        for label in sort_labels(sizes.index)
    ]
    found = [
        Diagnostic(
            "missing_rows",
            f"Left out of the fit, but still given an action: {count((~complete).sum(), 'row')}. "
            f"No outcome: {', '.join(parts)}. No action: {(~assigned).sum():,}.",
        )
    ]
    rate = dropped.sum() / sizes.sum()
    if rate > 0:
        statistic = ((dropped - rate * sizes) ** 2 / (sizes * rate * (1 - rate))).sum()
        if chdtrc(len(sizes) - 1, statistic) < 0.01:
            rates = dropped / sizes
            message = (
                f"Attrition differs by arm, from {percent(rates.min())} to {percent(rates.max())} "
                "of outcomes missing. If those who left differ from those who stayed in ways the "
                "features do not show, the effects are biased."
            )
            found.append(Diagnostic("attrition", message))
    return found


def _refuse_leak(trial: Trial, feature: Feature, values: np.ndarray) -> None:
    """Refuse a feature that restates the outcome or the action, under whatever name."""
    for role, name, target in (
        ("outcome", trial.outcome, trial.y),
        ("action", trial.action, trial.arm),
    ):
        ordered = role == "outcome" and feature.kind != "category"
        if feature.name == name or _restates(values, target, ordered):
            raise InputError(
                f"Feature {feature.name!r} is the {role} {name!r} or a recoding of it. Features "
                "must be known before the action is chosen: leave it out."
            )


def _restates(values: np.ndarray, target: np.ndarray, ordered: bool) -> bool:
    """Tell whether `values` is a function of `target`: a monotone one if `ordered`."""
    seen = ~np.isnan(values)
    values, target = values[seen], target[seen]
    # Coincidence is likely in a handful of rows, and nearly every feature fails on the first few.
    if len(values) < 12 or values.min() == values.max():
        return False
    for stride in (max(1, len(values) // 200), 1):
        order = np.argsort(target[::stride])
        steps, tied = np.diff(values[::stride][order]), np.diff(target[::stride][order]) == 0
        if (steps[tied] != 0).any():
            return False
        if ordered and (steps > 0).any() and (steps < 0).any():
            return False
    return ordered or bool(tied.mean() > 0.5)
