"""A policy is a rule that has been found: what it says, how good it is known to be, and applying it."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesdecide.constraints.base import Constraint, Population
from bayesdecide.data.ownership import same_cells
from bayesdecide.data.tables import align, as_frame, sampling_weights
from bayesdecide.data.training_rows import MinHashSignature, TrainingRows
from bayesdecide.errors import InputError
from bayesdecide.messages.display import NotebookDisplay
from bayesdecide.messages.text import number
from bayesdecide.policies.allocation import Allocation, shares_in_words
from bayesdecide.policies.column_types import ColumnType
from bayesdecide.policies.forms import (
    Form,
    assign,
    columns_of,
    features_of,
    leaf_of,
    leaves,
    unsupported,
)
from bayesdecide.policies.json_format import SavedRule, read_rule, write_rule
from bayesdecide.policies.limit_use import limit_lines, limit_table, readings
from bayesdecide.policies.questions import Cells
from bayesdecide.policies.words import describe_leaf, in_words

_NOT_READABLE = (
    "Only a readable rule can be exported, and this one is unrestricted or randomised. "
    "Search a class such as rules.Tree(depth=2), or save the fit."
)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Policy(NotebookDisplay, ABC):
    """A rule for choosing actions. ``str(policy)`` states it in words.

    `solve` and `load` return one, and every decision has one as ``decision.policy``.

    Attributes
    ----------
    labels : tuple
        All the actions that it chose among.
    baseline : label
        The action of the status quo.
    status : {"optimal", "bounded", "heuristic"}
        Whether it is proven the best of its class within its limits; is within `gap` of the best; or
        was found by searching only a part of the class.
    gap : float
        The optimality gap: the most by which the best rule's mean loss can be lower.
    constraints : tuple of Constraint

    Examples
    --------
    >>> import bayesdecide as bd
    >>> import pandas as pd
    >>> losses = pd.DataFrame({"none": 0.0, "offer": [-3.0, -1.0, 2.0, 4.0]})
    >>> ages = pd.DataFrame({"age": [20, 30, 40, 50]})
    >>> policy = bd.solve(losses, ages, rule=bd.rules.Threshold())
    >>> print(policy)
    Give 'offer' if age ≤ 30.
    Otherwise give 'none'.
    >>> policy.predict(pd.DataFrame({"age": [25, 60]})).tolist()
    ['offer', 'none']
    """

    labels: tuple[Hashable, ...]
    baseline: Hashable
    status: str = "optimal"
    gap: float = 0.0
    constraints: tuple[Constraint, ...] = ()
    _limits: pd.DataFrame | None = None
    _actions: pd.Series | None = None
    _risk: float | None = None
    _units: int | None = None  # how many units its constraints' counts and totals were for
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

        The price is the shadow price: the fall in the total loss for one more place or one more
        unit of money, if one could randomise between rules.
        """
        if self._limits is None:
            return limit_table((), []).assign(price=0.0)
        return self._limits.copy()

    def apply(self, units: Any, weights: str | pd.Series | None = None) -> Allocation:
        """Return the actions for new units, and what they use of each limit there.

        Parameters
        ----------
        units : DataFrame
            A pandas, polars or Arrow table with the columns that the rule reads.
        weights : str or Series, optional
            Sampling weights, for the limits on shares and on amounts per unit.

        Returns
        -------
        Allocation
        """
        frame = as_frame(units, "units")
        actions = self.predict(frame)
        population = self._population_of(frame, sampling_weights(weights, frame))
        is_chosen = self._positions(actions) == np.arange(len(self.labels))[:, None]
        return Allocation(
            actions=actions,
            supported=~self._unsupported_units(frame),
            limits=readings(self.constraints, is_chosen.astype(float), population, strict=False),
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
        >>> import bayesdecide as bd
        >>> import pandas as pd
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
    def from_json(text: str | bytes) -> ReadablePolicy:
        """Read what `to_json` wrote."""
        saved = read_rule(text)
        return ReadablePolicy(
            form=saved.form,
            column_types=saved.column_types,
            labels=saved.labels,
            baseline=saved.baseline,
            status=saved.status,
            gap=saved.gap,
            constraints=saved.constraints,
            _limits=saved.limits,
            _risk=saved.risk,
            _units=saved.n_units,
            _learned_from=saved.learned_from,
        )

    @property
    def status_in_words(self) -> str:
        """The status in a sentence."""
        if self.status == "optimal":
            within = " within the limits" if self.constraints else ""
            return f"It is the best rule of its class{within}."
        if self.status == "bounded":
            return f"No rule of its class is better by more than {number(self.gap)} per unit."
        return "Only a part of its class was searched, so a better rule may exist."

    def __repr__(self) -> str:
        return "\n".join([str(self), self.status_in_words, *limit_lines(self.limits)])

    def _positions(self, actions: pd.Series) -> np.ndarray:
        """Return each action's position among the labels."""
        return pd.Index(self.labels).get_indexer(actions)

    def _population_of(self, units: pd.DataFrame, weight: np.ndarray) -> Population:
        """Return the population on which its constraints are measured."""
        return Population(units, self.labels, weight, self.labels.index(self.baseline))

    def _unsupported_units(self, units: pd.DataFrame) -> np.ndarray:
        """Tell which units are unlike any that it was learned from."""
        return np.zeros(len(units), bool)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ReadablePolicy(Policy):
    """A tree of questions. Where it was learned without missing values, a missing value answers no."""

    form: Form
    column_types: tuple[ColumnType, ...]

    def predict(self, units: Any) -> pd.Series:
        frame = as_frame(units, "units")
        chosen = assign(self.form, Cells(frame))
        return pd.Series(pd.Index(self.labels).take(chosen), frame.index, name="action")

    @property
    def categories(self) -> dict[Any, tuple[str, ...]]:
        """The levels of each category that it asks about."""
        levels: dict[Hashable, tuple[str, ...]] = {}
        for feature in features_of(self.form):
            if feature.kind == "category":
                levels[feature.name] = (*levels.get(feature.name, ()), *feature.levels)
        return levels

    def leaf(self, units: Any) -> pd.Series:
        """Return the description of each row's leaf."""
        frame = as_frame(units, "units")
        descriptions = pd.Index([describe_leaf(path) for path, _ in leaves(self.form)])
        by_unit = descriptions.take(leaf_of(self.form, Cells(frame)))
        return pd.Series(pd.Categorical(by_unit, descriptions.unique()), frame.index, name="leaf")

    def to_frame(self) -> pd.DataFrame:
        """Return a row per leaf, with its action."""
        actions = {describe_leaf(path): self.labels[action] for path, action in leaves(self.form)}
        return pd.Series(actions, name="action").rename_axis("leaf").to_frame()

    def to_sql(self, dialect: str | None = None) -> str:
        from bayesdecide.policies.sql import in_sql  # sqlglot is slow to import

        return in_sql(self.form, self.labels, self.column_types, dialect)

    def to_json(self) -> str:
        learned_from = self._learned_from
        if isinstance(learned_from, TrainingRows):
            learned_from = learned_from.minhash_signature(columns_of(self.form))
        saved = SavedRule(
            form=self.form,
            column_types=self.column_types,
            labels=self.labels,
            baseline=self.baseline,
            status=self.status,
            gap=self.gap,
            constraints=self.constraints,
            limits=self.limits,
            risk=self.risk,
            n_units=self._units,
            learned_from=learned_from,
        )
        return write_rule(saved)

    def __str__(self) -> str:
        return in_words(self.form, self.labels, self.labels.index(self.baseline))

    def _unsupported_units(self, units: pd.DataFrame) -> np.ndarray:
        return unsupported(self.form, Cells(units))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ListedPolicy(Policy):
    """An action for each of some units, which `predict` looks up by their index labels."""

    _for: pd.DataFrame  # those units

    def predict(self, units: Any) -> pd.Series:
        assert self._actions is not None
        positions = positions_among(self._for, as_frame(units, "units"))
        return self._actions.iloc[positions].copy()

    def __str__(self) -> str:
        assert self._actions is not None
        return f"Give each unit its own action: {shares_in_words(self._actions)}."


def positions_among(listed: pd.DataFrame, units: pd.DataFrame) -> np.ndarray:
    """Find units among those that a rule lists, and refuse others that only share their labels."""
    positions = align(listed.index, units.index, "An unrestricted rule's actions")
    for name in listed.columns.intersection(units.columns):
        if not same_cells(listed[name].iloc[positions], units[name]):
            raise InputError(
                "This rule only lists actions for the units that it was found for, and these have "
                f"another {name!r}. Decide again for them, or search a readable class."
            )
    return positions
