"""A rule that has been found: what it says, how good it is known to be, and applying it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesdecide.constraints.base import Constraint, Population
from bayesdecide.data.ownership import same_cells
from bayesdecide.data.tables import align, as_frame, sampling_weights
from bayesdecide.data.training_rows import MinHashSignature, TrainingRows
from bayesdecide.errors import InputError
from bayesdecide.messages.display import Shown
from bayesdecide.messages.text import count, number, percent
from bayesdecide.policies.column_types import ColumnType
from bayesdecide.policies.forms import (
    Form,
    assign,
    describe,
    features_of,
    in_words,
    leaf_of,
    leaves,
    strangers,
)
from bayesdecide.policies.limit_use import limit_lines, readings
from bayesdecide.policies.questions import Cells


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Policy(Shown, ABC):
    """A rule for choosing actions. ``str(policy)`` states it in words.

    Attributes
    ----------
    labels : tuple
        All the actions that it chose among.
    baseline : label
    status : {"optimal", "bounded", "heuristic"}
        Whether it is proven the best of its class within its limits; is within `gap` of the best; or
        was found by searching only a part of the class.
    gap : float
        The most by which the best rule's mean loss can be lower.
    constraints : tuple of Constraint
    """

    labels: tuple[Any, ...]
    baseline: Any
    status: str = "optimal"
    gap: float = 0.0
    constraints: tuple[Constraint, ...] = ()
    _limits: pd.DataFrame | None = None
    _actions: pd.Series | None = None
    _risk: float | None = None
    _units: int | None = None  # how many its counts and totals were for
    _learned_from: TrainingRows | MinHashSignature | None = None

    @abstractmethod
    def predict(self, units: Any) -> pd.Series:
        """Return the action for each row of a table."""

    @property
    def actions(self) -> pd.Series | None:
        """The actions of the units that it was found for. A saved rule does not keep them."""
        return None if self._actions is None else self._actions.copy()

    @property
    def risk(self) -> float | None:
        """The mean loss of those units."""
        return self._risk

    @property
    def limits(self) -> pd.DataFrame:
        """A row per constraint: its ``use``, its ``limit``, whether it is ``kept``, and its ``price``.

        The price is the fall in the total loss for one more place or one more unit of money, if one
        could randomise between rules.
        """
        return (
            readings((), np.empty(0), None).assign(price=0.0)
            if self._limits is None
            else self._limits.copy()
        )

    def apply(self, units: Any, weights: Any = None) -> Allocation:
        """Return the actions for new units, and what they use of each limit there.

        Parameters
        ----------
        units : DataFrame
        weights : str or Series, optional

        Returns
        -------
        Allocation
        """
        frame = as_frame(units, "units")
        actions, population = (
            self.predict(frame),
            self._scope(frame, sampling_weights(weights, frame)),
        )
        choice = 1.0 * (self._positions(actions) == np.arange(len(self.labels))[:, None])
        return Allocation(
            actions,
            ~self._strangers(frame),
            readings(self.constraints, choice, population, strict=False),
        )

    def to_sql(self, dialect: str | None = None) -> str:
        """Return a SQL expression that gives a row the action that `predict` does.

        Parameters
        ----------
        dialect : str, optional
            One of sqlglot's, such as "postgres", "mysql", "bigquery" or "snowflake". By default
            the SQL is standard, which SQLite, DuckDB and PostgreSQL all run.

        Raises
        ------
        InputError
            If databases differ on how to read one of the rule's columns.

        Examples
        --------
        >>> losses = pd.DataFrame({"none": 0.0, "offer": [-3.0, -1.0, 2.0, 4.0]})
        >>> ages = pd.DataFrame({"age": [20, 30, 40, 50]})
        >>> print(bd.solve(losses, ages, rule=bd.rules.Threshold()).to_sql("bigquery"))
        CASE WHEN `age` <= 30
          THEN 'offer'
          ELSE 'none'
        END
        """
        raise InputError(_NOT_READABLE)

    def to_json(self) -> str:
        """Return the rule as JSON, which `bayesdecide.load` and `Policy.from_json` read."""
        raise InputError(_NOT_READABLE)

    @staticmethod
    def from_json(text: str | bytes) -> Policy:
        """Read what `to_json` wrote."""
        from bayesdecide.policies.json_format import from_json

        return from_json(text)

    @property
    def standing(self) -> str:
        """The status in a sentence."""
        if self.status == "optimal":
            return (
                f"It is the best rule of its class{' within the limits' * bool(self.constraints)}."
            )
        if self.status == "bounded":
            return f"No rule of its class is better by more than {number(self.gap)} per unit."
        return "Only a part of its class was searched, so a better rule may exist."

    def __repr__(self) -> str:
        return "\n".join([str(self), self.standing, *limit_lines(self.limits)])

    def _positions(self, actions: pd.Series) -> np.ndarray:
        return pd.Index(self.labels).get_indexer(actions)

    def _scope(self, units: pd.DataFrame, weight: np.ndarray) -> Population:
        return Population(units, self.labels, weight, self.labels.index(self.baseline))

    def _strangers(self, units: pd.DataFrame) -> np.ndarray:
        return np.zeros(len(units), bool)


_NOT_READABLE = (
    "Only a readable rule can be exported, and this one is unrestricted "
    "or randomised. Search a class such as "
    "rules.Tree(depth=2), or save the fit."
)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ReadablePolicy(Policy):
    """A tree of questions. Where it was learned without gaps, a missing value answers no."""

    form: Form
    column_types: tuple[ColumnType, ...]

    def predict(self, units: Any) -> pd.Series:
        frame = as_frame(units, "units")
        return pd.Series(
            pd.Index(self.labels).take(assign(self.form, Cells(frame))), frame.index, name="action"
        )

    @property
    def categories(self) -> dict[Any, tuple[str, ...]]:
        """The levels of each category that it asks about."""
        levels: dict[Any, tuple[str, ...]] = {}
        for feature in features_of(self.form):
            if feature.kind == "category":
                levels[feature.name] = (*levels.get(feature.name, ()), *feature.levels)
        return levels

    def leaf(self, units: Any) -> pd.Series:
        """Return the description of each row's leaf."""
        frame, names = as_frame(units, "units"), [describe(path) for path, _ in leaves(self.form)]
        leaf = pd.Categorical(
            pd.Index(names).take(leaf_of(self.form, Cells(frame))), list(dict.fromkeys(names))
        )
        return pd.Series(leaf, frame.index, name="leaf")

    def to_frame(self) -> pd.DataFrame:
        """Return a row per leaf, with its action."""
        rows = {describe(path): self.labels[action] for path, action in leaves(self.form)}
        return pd.Series(rows, name="action").rename_axis("leaf").to_frame()

    def to_sql(self, dialect: str | None = None) -> str:
        from bayesdecide.policies.sql import in_sql

        return in_sql(self.form, self.labels, self.column_types, dialect)

    def to_json(self) -> str:
        from bayesdecide.policies.json_format import to_json

        return to_json(self)

    def __str__(self) -> str:
        return in_words(self.form, self.labels, self.labels.index(self.baseline))

    def _strangers(self, units: pd.DataFrame) -> np.ndarray:
        return strangers(self.form, Cells(units))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ListedPolicy(Policy):
    """An action for each of some units, which `predict` looks up by their index labels."""

    _for: pd.DataFrame

    def predict(self, units: Any) -> pd.Series:
        assert self._actions is not None
        return self._actions.iloc[positions_among(self._for, as_frame(units, "units"))].copy()

    def __str__(self) -> str:
        assert self._actions is not None
        return f"Give each unit its own action: {shares_of(self._actions)}."


@dataclass(frozen=True, eq=False, repr=False)
class Allocation(Shown):
    """A policy applied to some units.

    Attributes
    ----------
    actions : pandas.Series
    supported : numpy.ndarray
        False for units with a gap or a level of a kind that the rule never saw.
    limits : pandas.DataFrame
        As in `Policy.limits`. A use is missing if these units lack what it needs.
    """

    actions: pd.Series
    supported: np.ndarray
    limits: pd.DataFrame

    def to_frame(self) -> pd.DataFrame:
        """Return a row per unit, with its ``action`` and whether that is ``supported``."""
        return self.actions.to_frame().assign(supported=self.supported)

    def __repr__(self) -> str:
        strange = int((~self.supported).sum())
        note = [f"! Unlike any that the rule was learned from: {count(strange, 'unit')}."] * bool(
            strange
        )
        return "\n".join(
            [
                f"Of {count(len(self.actions), 'unit')}, {shares_of(self.actions)}.",
                *limit_lines(self.limits),
                *note,
            ]
        )


def positions_among(known: pd.DataFrame, units: pd.DataFrame) -> np.ndarray:
    """Find units among those that a rule lists, and refuse others that only share their labels."""
    position = align(known.index, units.index, "An unrestricted rule's actions")
    for name in known.columns.intersection(units.columns):
        if not same_cells(known[name].iloc[position], units[name]):
            raise InputError(
                f"This rule only lists actions for the units that it was found for, and these have another "
                f"{name!r}. Decide again for them, or search a readable class."
            )
    return position


def shares_of(actions: pd.Series) -> str:
    """Say what share of units gets each of the commonest actions."""
    shares = actions.value_counts(normalize=True).head(6)
    return ", ".join(
        f"{percent(s)} get {a!r}" for a, s in zip(shares.index.tolist(), shares, strict=True)
    )
