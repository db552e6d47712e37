"""Intervals for what the data do not identify, and the worst regret within them."""

from collections.abc import Callable, Hashable, Iterable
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
from bayesdecide.errors import InputError
from bayesdecide.evidence.objectives import WorstCase
from bayesdecide.messages.diagnostics import Diagnostic
from bayesdecide.messages.display import Shown
from bayesdecide.messages.text import count, listing, native


class Bounds(Shown):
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
    """

    diagnostics: tuple[Diagnostic, ...] = ()

    def __init__(self, lower: Any, upper: Any) -> None:
        lower, upper = as_frame(lower, "lower bounds"), as_frame(upper, "upper bounds")
        self.actions = sort_labels(map(native, lower.columns))
        self._units = pd.DataFrame(index=lower.index)
        if not self.actions or set(upper.columns) != set(self.actions) or len(upper) != len(lower):
            raise InputError(
                f"Both bounds need the same units and actions, but they have {len(lower):,} rows of "
                f"{listing(lower.columns)} and {len(upper):,} of {listing(upper.columns)}."
            )
        self._ends = np.array(
            [table_of("bound", own, self.actions, self._units) for own in (lower, upper)]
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
        weights: Any = None,
    ) -> Bounds:
        """Bound the outcomes from data, by letting every outcome that was not seen take any value.

        Parameters
        ----------
        data : DataFrame
        outcome, action : str
        limits : (float, float)
            The least and the greatest possible outcome.
        features : list of str
            Columns with few values. Each combination of them is bounded on its own.
        randomised : bool
            If the action was random, only missing outcomes are unknown. Otherwise so is every unit's
            outcome under the actions that it did not get.
        weights : str or Series, optional

        Returns
        -------
        Bounds
            For the table's own rows. They leave out sampling error.
        """
        table = as_frame(data, "data")
        names = [features] if isinstance(features, str) else list(features)
        y = numbers(column(table, outcome, "outcome"))
        logged = column(table, action, "action")
        (least, most) = limits
        if not -np.inf < least < most < np.inf or ((y < least) | (y > most)).any():
            raise InputError(
                f"limits must be finite and hold every outcome, which run from {np.nanmin(y):g} "
                f"to {np.nanmax(y):g}."
            )
        keys = [column(table, name, "feature").to_numpy() for name in names] or [
            np.zeros(len(table))
        ]
        cell = table.groupby(keys, dropna=False, sort=False).ngroup().to_numpy()
        if cell.max() > max(1, len(table) / 10):
            raise InputError(
                f"The features make {cell.max() + 1:,} groups of {len(table):,} "
                "rows. Use fewer, or round them."
            )
        weight, lower, upper = sampling_weights(weights, table), {}, {}
        for label in logged[~is_missing(logged)].unique():
            given = (logged == label).fillna(False).to_numpy(bool)
            seen = weight * (given & ~np.isnan(y))
            size = np.maximum(np.bincount(cell, weight * given if randomised else weight), 1e-300)
            total = np.bincount(cell, seen * np.nan_to_num(y)) / size
            unseen = 1 - np.bincount(cell, seen) / size
            lower[label], upper[label] = ((total + unseen.clip(0) * end)[cell] for end in limits)
        bounds = cls(pd.DataFrame(lower, table.index), pd.DataFrame(upper, table.index))
        message = (
            "The bounds leave out sampling error. The smallest group has "
            f"{count(int(np.bincount(cell).min()), 'row')}."
        )
        bounds._units = table.copy()
        bounds.features = list(names)
        bounds.diagnostics = (Diagnostic("sampling_error", message),)
        return bounds

    features: list[Hashable] | None = None

    @property
    def lower(self) -> pd.DataFrame:
        return pd.DataFrame(self._ends[0].T, self._units.index, list(self.actions), copy=True)

    @property
    def upper(self) -> pd.DataFrame:
        return pd.DataFrame(self._ends[1].T, self._units.index, list(self.actions), copy=True)

    def read_units(self, units: Any) -> tuple[pd.DataFrame, np.ndarray]:
        """Return the units, by default those of the bounds, and their (end, action, unit) bounds."""
        frame = self._units if units is None else as_frame(units, "units")
        if self.features is None or units is None:
            return frame, self._ends[..., align(self._units.index, frame.index, "The bounds")]
        keys = [
            pd.MultiIndex.from_arrays(
                [np.zeros(len(t)), *(column(t, n, "feature") for n in self.features)]
            )
            for t in (self._units, frame)
        ]
        first = np.flatnonzero(~keys[0].duplicated())
        return frame, self._ends[..., first[align(keys[0][first], keys[1], "The bounds' groups")]]

    def __repr__(self) -> str:
        return (
            f"Bounds for {count(len(self._units), 'unit')} and the actions {listing(self.actions)}"
        )


class IntervalRegret(WorstCase):
    """The adversary names a rival rule, puts its losses at their lowest, and the other actions' highest.

    `best` returns the class's best choice for a weighted table, and how far short it may be.
    """

    def __init__(
        self,
        low: np.ndarray,
        high: np.ndarray,
        best: Callable[[np.ndarray], tuple[np.ndarray, float]],
    ) -> None:
        self._low, self._high, self._best = low, high, best

    def exposure(self, choice: np.ndarray) -> np.ndarray:
        """Return the regret against each action, for each unit."""
        return (
            (choice * self._high).sum(axis=0) - self._low - choice * (self._high - self._low)
        ).ravel()

    def worst(self, exposure: np.ndarray) -> np.ndarray:
        choice, gap = self._best(-exposure.reshape(self._low.shape))
        self.error = max(self.error, gap)
        return choice.ravel()

    def table(self, weights: np.ndarray) -> tuple[np.ndarray, float]:
        rival = weights.reshape(self._low.shape)
        return rival.sum(axis=0) * self._high - rival * (self._high - self._low), -float(
            weights @ self._low.ravel()
        )


def unit_regrets(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Return the (action, unit) worst regret of each action, for units that are decided alone."""
    if len(low) == 1:
        return 0 * low
    lowest, second = np.sort(low, axis=0)[:2]
    return np.maximum(high - np.where(low == lowest, second, lowest), 0)


def unit_lotteries(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Return the (action, unit) probabilities of least worst regret, for units that are decided alone.

    The regret is the expected high loss less t, where each action needs a chance of (t - low) / (high -
    low), and the safest action takes the rest. That is convex in t, with kinks at the low losses.
    """
    width, safest, unit = high - low, high.argmin(axis=0), np.arange(low.shape[1])
    rate = np.divide(1, width, out=np.zeros(low.shape), where=width > 0)
    order = np.argsort(low, axis=0)
    rates, moments = (
        np.take_along_axis(own, order, 0).cumsum(axis=0) for own in (rate, rate * low)
    )
    full = np.divide(1 + moments, rates, out=np.full(low.shape, np.inf), where=rates > 0).min(
        axis=0
    )
    slopes = np.take_along_axis(rate * (high - high.min(axis=0)), order, 0).cumsum(axis=0)
    turns = np.where(slopes > 1, np.take_along_axis(low, order, 0), np.inf).min(axis=0)
    chances = rate * np.maximum(np.min([full, turns, high.min(axis=0)], axis=0) - low, 0)
    chances[safest, unit] += 1 - chances.sum(axis=0)
    return chances.clip(0, 1)
