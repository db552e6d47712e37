"""Partial identification: bounds on expected outcomes (Manski 1990)."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesdecide.data.actions import sort_labels
from bayesdecide.data.amounts import table_of
from bayesdecide.data.tables import (
    align,
    as_frame,
    column,
    is_missing,
    numbers,
    rows_at_fault,
    sampling_weights,
)
from bayesdecide.data.training_rows import TrainingRows
from bayesdecide.errors import InputError
from bayesdecide.messages.diagnostics import Diagnostic
from bayesdecide.messages.display import NotebookDisplay
from bayesdecide.messages.text import count, listing, native

# Manski's bounds leave out sampling error, which is large in small groups. Features that leave
# about this few rows to a group, on average, are refused.
_MIN_ROWS_PER_GROUP = 10
_TINY = 1e-300  # keeps a group with no rows of an action from dividing by zero


class Bounds(NotebookDisplay):
    """Each unit's expected outcome under each action is known only to lie in an interval.

    Any combination of points in the intervals is taken to be possible.

    Parameters
    ----------
    lower, upper : DataFrame
        A row per unit and a column per action, matched by label.

    Attributes
    ----------
    lower, upper : pandas.DataFrame
    actions : tuple
    features : list or None
        For bounds made by `manski`, the columns by which new units are matched to its groups.

    References
    ----------
    Manski (1990). Nonparametric bounds on treatment effects. *American Economic Review*.

    Examples
    --------
    >>> import bayesdecide as bd
    >>> import pandas as pd
    >>> lower = pd.DataFrame({"none": [0, 0], "treat": [1, -1]})
    >>> upper = pd.DataFrame({"none": [0, 0], "treat": [2, 3]})
    >>> bounds = bd.Bounds(lower, upper)
    >>> loss = bd.losses.NetBenefit(value=1)
    >>> bd.decide(bounds, loss, baseline="none", criterion=bd.criteria.Minimax()).actions.tolist()
    ['treat', 'none']
    """

    diagnostics: tuple[Diagnostic, ...] = ()
    features: list[Hashable] | None = None

    def __init__(self, lower: Any, upper: Any) -> None:
        lower = as_frame(lower, "lower bounds")
        upper = as_frame(upper, "upper bounds")
        self.actions = sort_labels(map(native, lower.columns))
        self._units = pd.DataFrame(index=lower.index)
        self.training_rows: TrainingRows | None = None
        if not self.actions or set(upper.columns) != set(self.actions) or len(upper) != len(lower):
            raise InputError(
                f"Both bounds need the same units and actions, but they have {len(lower):,} rows of "
                f"{listing(lower.columns)} and {len(upper):,} of {listing(upper.columns)}."
            )
        self._ends = np.array(
            [table_of("bound", end, self.actions, self._units) for end in (lower, upper)]
        )
        for action, low, high in zip(self.actions, *self._ends, strict=True):
            if (low > high).any():
                raise InputError(
                    f"The lower bound of {action!r} is above its upper bound in "
                    f"{rows_at_fault(pd.Series(low, lower.index), low > high)}. Pass the lower table first; "
                    "bounds that truly cross mean that their assumptions are refuted."
                )

    @classmethod
    def manski(
        cls,
        data: Any,
        *,
        outcome: Hashable,
        action: Hashable,
        limits: tuple[float, float],
        features: Iterable[Hashable] = (),
        randomised: bool = False,
        weights: Hashable | pd.Series | None = None,
    ) -> Bounds:
        """Bound the outcomes from data, by letting every outcome that was not seen take any value.

        Parameters
        ----------
        data : DataFrame
        outcome, action : str
            The names of their columns.
        limits : (float, float)
            The least and the greatest possible outcome.
        features : list of str
            Columns with few values. Each combination of them is bounded on its own.
        randomised : bool
            If the action was random, only missing outcomes are unknown. Otherwise so is every unit's
            outcome under the actions that it did not get.
        weights : str or Series, optional
            How many people each row stands for.

        Returns
        -------
        Bounds
            For the table's own rows. They leave out sampling error.

        References
        ----------
        Manski (1990). Nonparametric bounds on treatment effects. *American Economic Review*.

        Examples
        --------
        Half of the treated succeeded, and a quarter of their outcomes are missing.

        >>> import bayesdecide as bd
        >>> import pandas as pd
        >>> arms = ["control"] * 4 + ["treated"] * 4
        >>> trial = pd.DataFrame({"arm": arms, "y": [0, 0, 0, 1, 1, 1, 0, None]})
        >>> bounds = bd.Bounds.manski(
        ...     trial, outcome="y", action="arm", limits=(0, 1), randomised=True
        ... )
        >>> print(bounds.lower.loc[0, "treated"], bounds.upper.loc[0, "treated"])
        0.5 0.75
        """
        table = as_frame(data, "data")
        feature_names = [features] if isinstance(features, str) else list(features)
        y = numbers(column(table, outcome, "outcome"))
        logged = column(table, action, "action")
        least, most = limits
        if not -np.inf < least < most < np.inf or ((y < least) | (y > most)).any():
            raise InputError(
                f"limits must be finite and hold every outcome, which run from {np.nanmin(y):g} "
                f"to {np.nanmax(y):g}."
            )
        group = _group_codes(table, feature_names)
        weight = sampling_weights(weights, table)

        # A group's mean is the part from its observed outcomes, plus the share that is unobserved
        # times an unknown mean between the limits.
        lower = {}
        upper = {}
        for label in logged[~is_missing(logged)].unique():
            got_action = (logged == label).fillna(False).to_numpy(bool)
            observed_weight = weight * (got_action & ~np.isnan(y))
            counted_weight = weight * got_action if randomised else weight
            group_weight = np.maximum(np.bincount(group, counted_weight), _TINY)
            observed_part = np.bincount(group, observed_weight * np.nan_to_num(y)) / group_weight
            unobserved_share = (1 - np.bincount(group, observed_weight) / group_weight).clip(0)
            lower[label] = (observed_part + unobserved_share * least)[group]
            upper[label] = (observed_part + unobserved_share * most)[group]

        bounds = cls(pd.DataFrame(lower, table.index), pd.DataFrame(upper, table.index))
        bounds._units = table.copy()
        bounds.training_rows = TrainingRows(bounds._units, (outcome, action, *feature_names))
        bounds.features = list(feature_names)
        bounds.diagnostics = (_sampling_error_diagnostic(group),)
        return bounds

    @property
    def lower(self) -> pd.DataFrame:
        """The lower bounds, with a row per unit and a column per action."""
        return self._labelled(self._ends[0])

    @property
    def upper(self) -> pd.DataFrame:
        """The upper bounds, with a row per unit and a column per action."""
        return self._labelled(self._ends[1])

    def read_units(self, units: Any) -> tuple[pd.DataFrame, np.ndarray]:
        """Return the units, by default those of the bounds, and their (end, action, unit) bounds."""
        frame = self._units if units is None else as_frame(units, "units")
        if self.features is None or units is None:
            rows = align(self._units.index, frame.index, "The bounds")
        else:
            rows = _rows_of_same_group(self._units, frame, self.features)
        return frame, self._ends[..., rows]

    def _labelled(self, end: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame(end.T, index=self._units.index, columns=list(self.actions), copy=True)

    def __repr__(self) -> str:
        return (
            f"Bounds for {count(len(self._units), 'unit')} and the actions {listing(self.actions)}"
        )


def _group_codes(table: pd.DataFrame, features: Sequence[Hashable]) -> np.ndarray:
    """Return a code from zero for each row's combination of the features."""
    keys = [column(table, name, "feature").to_numpy() for name in features]
    if not keys:
        keys = [np.zeros(len(table))]
    group = table.groupby(keys, dropna=False, sort=False).ngroup().to_numpy()
    if group.max() > max(1, len(table) / _MIN_ROWS_PER_GROUP):
        raise InputError(
            f"The features make {group.max() + 1:,} groups of {len(table):,} rows. Use fewer, or "
            "round them."
        )
    return group


def _sampling_error_diagnostic(group: np.ndarray) -> Diagnostic:
    fewest_rows = int(np.bincount(group).min())
    message = (
        f"The bounds leave out sampling error. The smallest group has {count(fewest_rows, 'row')}."
    )
    return Diagnostic("sampling_error", message)


def _rows_of_same_group(
    known: pd.DataFrame, new: pd.DataFrame, features: list[Hashable]
) -> np.ndarray:
    """Return, for each new unit, the position of the first known one with the same features."""

    def group_keys(table: pd.DataFrame) -> pd.MultiIndex:
        # The constant level makes one group where there are no features.
        levels = [column(table, name, "feature") for name in features]
        return pd.MultiIndex.from_arrays([np.zeros(len(table)), *levels])

    known_keys = group_keys(known)
    first_rows = np.flatnonzero(~known_keys.duplicated())
    return first_rows[align(known_keys[first_rows], group_keys(new), "The bounds' groups")]
