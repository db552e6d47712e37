"""A table of logged actions and outcomes, checked and turned into arrays."""

import re
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayesdecide.data.actions import looks_like_a_dose, read_doses, read_labels, sort_labels
from bayesdecide.data.features import Feature, encode, informative, recognise, recognise_clusters
from bayesdecide.data.leaks import check_against_action, check_against_outcome
from bayesdecide.data.repeats import check_repeats
from bayesdecide.data.tables import (
    as_frame,
    column,
    is_missing,
    numbers,
    parse_numbers,
    sampling_weights,
)
from bayesdecide.errors import InputError
from bayesdecide.messages.diagnostics import Diagnostic
from bayesdecide.messages.text import count, native, percent

_IDENTIFIER = re.compile(r"(?i:(^|[\W_]|rec|row|user)(id|index|key)$|^row$|^unnamed)|[a-z]I[dD]$")
_WEIGHT = "sampling weight"
_TRUSTED = ContextVar("trusted tables", default=False)


@dataclass(frozen=True)
class Roles:
    """Which columns are the outcome, the action and the weights, and whether the action is a dose."""

    outcome: Hashable
    action: Hashable
    weights: str | None = None
    continuous: bool = False


@dataclass(frozen=True, eq=False)
class Trial:
    """The rows that a model learns from.

    Attributes
    ----------
    table : pandas.DataFrame
        Every row as the user gave it, including those left out of the fit.
    actions : tuple
        The labels, or for a dose the means of its cells.
    x, arm, y : numpy.ndarray
        Encoded features, the position of the logged action, and the outcome, for the complete
        rows. They are sorted by arm and then by content, so the table's order changes no result.
    weight : numpy.ndarray
        Scaled to sum to the effective number of rows, so that their own scale means nothing.
    rows : numpy.ndarray
        The position in `table` of each of those rows.
    """

    table: pd.DataFrame
    roles: Roles
    features: tuple[Feature, ...]
    actions: tuple[Any, ...]
    x: np.ndarray
    arm: np.ndarray
    y: np.ndarray
    weight: np.ndarray
    rows: np.ndarray
    diagnostics: tuple[Diagnostic, ...]

    @property
    def columns(self) -> list[Hashable]:
        """The names of the columns that are used."""
        roles = self.roles
        names = [roles.outcome, roles.action, roles.weights, *(f.name for f in self.features)]
        return [name for name in dict.fromkeys(names) if name is not None]

    @property
    def described(self) -> tuple[Feature, ...]:
        """The user's features, which come before any cluster and number of trials."""
        return tuple(feature for feature in self.features if feature.describes)

    @property
    def counts(self) -> np.ndarray:
        """The number of complete rows under each action."""
        return np.bincount(self.arm, minlength=len(self.actions))

    @property
    def dose(self) -> np.ndarray:
        """Each row's own dose."""
        return numbers(self.table[self.roles.action])[self.rows]

    def position(self, kind: str) -> int | None:
        """Return where the "cluster" or the "trials" stands among the features, if anywhere."""
        return next((i for i, feature in enumerate(self.features) if feature.kind == kind), None)

    def subset(self, chosen: np.ndarray, y: np.ndarray | None = None) -> Trial:
        """Return some of the complete rows, in order, perhaps with other outcomes."""
        arrays = {name: getattr(self, name)[chosen] for name in ("x", "arm", "y", "weight", "rows")}
        return replace(self, **arrays if y is None else arrays | {"y": y})

    def tempered(self, power: float) -> Trial:
        """Return the trial with each row counted this many times."""
        return self if power == 1 else replace(self, weight=power * self.weight)

    def sample(self, most: int) -> Trial:
        """Return at most this many of the rows, evenly spread."""
        return self.subset(np.arange(0, len(self.y), 1 + (len(self.y) - 1) // most))


def read_trial(
    data: Any,
    outcome: Hashable,
    action: Hashable,
    features: Iterable[Any],
    *,
    weights: Any = None,
    cluster: Hashable | None = None,
    trials: Hashable | None = None,
    continuous: bool | None = None,
    for_logs: bool = False,
    copies_within: Hashable | None = None,
) -> Trial:
    """Check a user's table, and learn how to read its features.

    Logs may have any number of actions, and keep the table's order. Their intervals allow for
    copies of a row inside a cluster, whose column `copies_within` names.
    """
    table = as_frame(data, "data").copy()
    if isinstance(features, str) or not isinstance(features, Iterable):
        raise InputError(f"features must be a list of column names, such as [{features!r}].")
    if outcome == action:
        raise InputError(f"Column {outcome!r} cannot be both the outcome and the action.")
    if weights is not None and not isinstance(weights, str):
        table[_WEIGHT], weights = sampling_weights(weights, table), _WEIGHT
    if continuous is None:
        continuous = looks_like_a_dose(column(table, action, "action"))
    roles = Roles(outcome, action, weights, continuous)
    complete = _complete(table, roles)
    used = complete & (sampling_weights(weights, table) > 0)
    kept, notes = [], _attrition(table, roles, complete)
    for name in (name for name in dict.fromkeys(features) if cluster is None or name != cluster):
        values = column(table, name, "feature")
        values = values if used.all() else values[used]
        if _is_identifier(values):
            message = f"{name!r} is left out of the features: it only numbers the rows."
            notes.append(Diagnostic("identifier", message))
        else:
            kept.append(recognise(values))
    if cluster is not None:
        kept.append(recognise_clusters(column(table, cluster, "cluster")[used]))
    if trials is not None:
        kept.append(Feature(trials, "trials"))
    trial = assemble_trial(table, roles, kept, notes, for_logs)
    if _TRUSTED.get():
        return trial
    numbered = any(note.code == "identifier" for note in notes)
    found = _check_contents(trial, numbered=numbered, copies_within=copies_within)
    return replace(trial, diagnostics=(*notes, *found))


@contextmanager
def trusted_tables() -> Iterator[None]:
    """Read tables without looking for copies: those that the package made, or has checked before.

    A simulation or an online learner may well meet the same unit many times.
    """
    token = _TRUSTED.set(True)
    try:
        yield
    finally:
        _TRUSTED.reset(token)


def assemble_trial(
    table: pd.DataFrame,
    roles: Roles,
    features: Sequence[Feature],
    diagnostics: Sequence[Diagnostic],
    for_logs: bool = False,
) -> Trial:
    """Build the arrays for features whose reading is already settled."""
    weight = sampling_weights(roles.weights, table)
    rows = np.flatnonzero(_complete(table, roles) & (weight > 0))
    kept = slice(None) if len(rows) == len(table) else rows
    logged = table[roles.action].iloc[kept]
    actions, arm = read_doses(logged) if roles.continuous else read_labels(logged, not for_logs)
    y, x, weight = numbers(table[roles.outcome])[kept], encode(features, table)[kept], weight[kept]
    if y.min() == y.max():
        raise InputError(
            f"The outcome {roles.outcome!r} is {y[0]:g} in every row: nothing can be learned."
        )
    weight = (weight * weight.sum() / (weight @ weight)).astype(np.float32).astype(float)
    order: Any = slice(None)
    if not for_logs:
        # A column that says nothing new must not reorder the rows either.
        varying = x[:, informative(features, x)]
        content = (
            pd.util.hash_pandas_object(pd.DataFrame(varying), index=False) if varying.size else y
        )
        order = np.lexsort((y, np.asarray(content), arm))
    return Trial(
        table,
        roles,
        tuple(features),
        actions,
        np.asfortranarray(x[order]),
        arm[order],
        y[order],
        weight[order],
        rows[order],
        tuple(diagnostics),
    )


def _complete(table: pd.DataFrame, roles: Roles) -> np.ndarray:
    complete = ~np.isnan(numbers(column(table, roles.outcome, "outcome")))
    complete &= ~is_missing(column(table, roles.action, "action"))
    if not complete.any():
        raise InputError(
            f"No row has both an outcome {roles.outcome!r} and an action {roles.action!r}."
        )
    return complete


def _is_identifier(values: pd.Series) -> bool:
    if not _IDENTIFIER.search(str(values.name)) or not values.is_unique:
        return False
    return bool((parse_numbers(values) % 1 == 0).all())


def _attrition(table: pd.DataFrame, roles: Roles, complete: np.ndarray) -> list[Diagnostic]:
    if complete.all():
        return []
    from scipy.special import chdtrc

    assigned = ~is_missing(table[roles.action])
    arms = table[roles.action].to_numpy()[assigned]
    if roles.continuous:
        dose = numbers(table[roles.action])[assigned]
        arms = np.where(dose > np.median(dose), "higher doses", "lower doses")
    lost = pd.Series(~complete[assigned]).groupby(arms, sort=False)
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


def _check_contents(
    trial: Trial, *, numbered: bool, copies_within: Hashable | None
) -> list[Diagnostic]:
    """Look for rows that are copies of each other, and for features that are copies of a role."""
    roles = trial.roles
    action = trial.dose if roles.continuous else trial.arm
    found = []
    for feature, values in zip(trial.features, trial.x.T, strict=True):
        found += check_against_outcome(
            feature, values, name=roles.outcome, y=trial.y, arm=trial.arm
        )
        found += check_against_action(
            feature, values, name=roles.action, action=action, is_dose=roles.continuous
        )
    clusters = None
    if copies_within is not None:
        clusters = column(trial.table, copies_within, "cluster").to_numpy()[trial.rows]
    return found + check_repeats(
        x=trial.x,
        action=action,
        y=trial.y,
        positions=trial.rows,
        index=trial.table.index,
        columns=[roles.outcome, roles.action, *(feature.name for feature in trial.features)],
        refuse=not numbered,
        clusters=clusters,
    )
