"""A table of logged actions and outcomes, checked and turned into arrays."""

import re
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayesdecide.data.actions import looks_like_a_dose, read_doses, read_labels
from bayesdecide.data.attrition import check_attrition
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

# Names such as "id", "user_key", "customerId" and the "Unnamed: 0" of an index that pandas saved.
_IDENTIFIER = re.compile(r"(?i:(^|[\W_]|rec|row|user)(id|index|key)$|^row$|^unnamed)|[a-z]I[dD]$")
_WEIGHT_COLUMN = "sampling weight"  # added to the table when the weights come as a Series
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
        The labels, or for a dose the means of its bins.
    x, arm, y : numpy.ndarray
        Encoded features, the position of the logged action, and the outcome, for the complete
        rows. They are sorted by arm and then by content, so the table's order changes no result.
    weight : numpy.ndarray
        Scaled to sum to the effective number of rows, so that their scale means nothing.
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
        features = [feature.name for feature in self.features]
        names = [roles.outcome, roles.action, roles.weights, *features]
        return [name for name in dict.fromkeys(names) if name is not None]

    @property
    def covariates(self) -> tuple[Feature, ...]:
        """The user's features, which come before any cluster and number of trials."""
        return tuple(feature for feature in self.features if feature.describes)

    @property
    def counts(self) -> np.ndarray:
        """The number of complete rows under each action."""
        return np.bincount(self.arm, minlength=len(self.actions))

    @property
    def dose(self) -> np.ndarray:
        """Each row's dose as it was logged, not the mean of its bin."""
        return numbers(self.table[self.roles.action])[self.rows]

    def position(self, kind: str) -> int | None:
        """Return where the "cluster" or the "trials" stands among the features, if anywhere."""
        for position, feature in enumerate(self.features):
            if feature.kind == kind:
                return position
        return None

    def subset(self, chosen: np.ndarray, y: np.ndarray | None = None) -> Trial:
        """Return some of the complete rows, in order, perhaps with other outcomes."""
        return replace(
            self,
            x=self.x[chosen],
            arm=self.arm[chosen],
            y=self.y[chosen] if y is None else y,
            weight=self.weight[chosen],
            rows=self.rows[chosen],
        )

    def tempered(self, power: float) -> Trial:
        """Return the trial with each row counted this many times."""
        return self if power == 1 else replace(self, weight=power * self.weight)

    def sample(self, most: int) -> Trial:
        """Return at most this many of the rows, evenly spread."""
        stride = 1 + (len(self.y) - 1) // most
        return self.subset(np.arange(0, len(self.y), stride))


def read_trial(
    data: Any,
    outcome: Hashable,
    action: Hashable,
    features: Iterable[Hashable],
    *,
    weights: str | pd.Series | None = None,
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
        table[_WEIGHT_COLUMN] = sampling_weights(weights, table)
        weights = _WEIGHT_COLUMN
    if continuous is None:
        continuous = looks_like_a_dose(column(table, action, "action"))
    roles = Roles(outcome=outcome, action=action, weights=weights, continuous=continuous)
    complete = _complete(table, roles)
    used = complete & (sampling_weights(weights, table) > 0)
    diagnostics = check_attrition(table[action], complete, is_dose=continuous)

    names = [name for name in dict.fromkeys(features) if cluster is None or name != cluster]
    recognised, identifiers = _recognise_features(table, names, used)
    for name in identifiers:
        message = f"{name!r} is left out of the features: it only numbers the rows."
        diagnostics.append(Diagnostic("identifier", message))
    if cluster is not None:
        recognised.append(recognise_clusters(column(table, cluster, "cluster")[used]))
    if trials is not None:
        recognised.append(Feature(trials, "trials"))

    trial = assemble_trial(table, roles, recognised, diagnostics, for_logs=for_logs)
    if _TRUSTED.get():
        return trial
    diagnostics += _check_contents(
        trial, has_identifier=bool(identifiers), copies_within=copies_within
    )
    return replace(trial, diagnostics=tuple(diagnostics))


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
    kept = slice(None) if len(rows) == len(table) else rows  # a slice copies nothing
    logged = table[roles.action].iloc[kept]
    actions: tuple[Hashable, ...]
    if roles.continuous:
        actions, arm = read_doses(logged)
    else:
        actions, arm = read_labels(logged, allow_many=for_logs)
    y = numbers(table[roles.outcome])[kept]
    x = encode(features, table)[kept]
    if y.min() == y.max():
        raise InputError(
            f"The outcome {roles.outcome!r} is {y[0]:g} in every row: nothing can be learned."
        )
    weight = _scaled_to_effective_size(weight[kept])
    order = slice(None) if for_logs else _canonical_order(features, x=x, arm=arm, y=y)
    return Trial(
        table=table,
        roles=roles,
        features=tuple(features),
        actions=actions,
        x=np.asfortranarray(x[order]),
        arm=arm[order],
        y=y[order],
        weight=weight[order],
        rows=rows[order],
        diagnostics=tuple(diagnostics),
    )


def _recognise_features(
    table: pd.DataFrame, names: Sequence[Hashable], used: np.ndarray
) -> tuple[list[Feature], list[Hashable]]:
    """Return the features as the `used` rows show them, and the names of any that only number the rows."""
    features = []
    identifiers = []
    for name in names:
        values = column(table, name, "feature")
        if not used.all():
            values = values[used]
        if _is_identifier(values):
            identifiers.append(name)
        else:
            features.append(recognise(values))
    return features, identifiers


def _scaled_to_effective_size(weight: np.ndarray) -> np.ndarray:
    """Scale weights to sum to their effective sample size (Kish 1965)."""
    scaled = weight * weight.sum() / (weight @ weight)
    # Single precision drops the last digits, which depend on the weights' scale and order.
    return scaled.astype(np.float32).astype(float)


def _canonical_order(
    features: Sequence[Feature], *, x: np.ndarray, arm: np.ndarray, y: np.ndarray
) -> np.ndarray:
    """Sort the rows by arm, then by a hash of their features, then by outcome."""
    # A column that says nothing new must not reorder the rows either.
    varying = x[:, informative(features, x)]
    if varying.size == 0:
        return np.lexsort((y, arm))
    hashes = pd.util.hash_pandas_object(pd.DataFrame(varying), index=False)
    return np.lexsort((y, np.asarray(hashes), arm))


def _complete(table: pd.DataFrame, roles: Roles) -> np.ndarray:
    """Tell which rows have both an outcome and an action."""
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


def _check_contents(
    trial: Trial, *, has_identifier: bool, copies_within: Hashable | None
) -> list[Diagnostic]:
    """Look for rows that are copies of each other, and for features that copy the outcome or action.

    A table that has an identifier says that its rows are separate units, so repeats are only reported.
    """
    roles = trial.roles
    action = trial.dose if roles.continuous else trial.arm
    diagnostics = []
    for feature, values in zip(trial.features, trial.x.T, strict=True):
        diagnostics += check_against_outcome(
            feature, values, name=roles.outcome, y=trial.y, arm=trial.arm
        )
        diagnostics += check_against_action(
            feature, values, name=roles.action, action=action, is_dose=roles.continuous
        )
    clusters = None
    if copies_within is not None:
        clusters = column(trial.table, copies_within, "cluster").to_numpy()[trial.rows]
    return diagnostics + check_repeats(
        x=trial.x,
        action=action,
        y=trial.y,
        positions=trial.rows,
        index=trial.table.index,
        columns=[roles.outcome, roles.action, *(feature.name for feature in trial.features)],
        refuse=not has_identifier,
        clusters=clusters,
    )
