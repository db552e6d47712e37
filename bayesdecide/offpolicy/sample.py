"""Logged rows as a sample: their folds, and the sampling error of a mean over them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from bayesdecide.data.amounts import Units
from bayesdecide.data.choices import Choice
from bayesdecide.data.trial import Trial
from bayesdecide.offpolicy.dropout_weights import DropoutWeights
from bayesdecide.runtime.parallel import runs

_TILE_CELLS = 2**21
_MOST_TRAINED = 100_000  # a model gains little from more, and its errors are corrected anyway


class Reading(NamedTuple):
    """How far another reading of the same rows moves an estimate, and that reading's standard error."""

    shift: float
    error: float


class MeanEstimate(NamedTuple):
    """A mean, its standard error, and that error's degrees of freedom.

    `skew` and `unseen` allow for rare events, as `offpolicy.events` explains. `second` is the reading of
    `offpolicy.uncompared`.
    """

    mean: float
    error: float
    df: int
    skew: float = 0.0
    unseen: float = 0.0
    second: Reading | None = None

    def interval(self, comparisons: int = 1) -> tuple[float, float]:
        """Return the 95% interval, widened if this is the best of several.

        It covers Student's interval, the score interval for rare events, and any second reading's.
        """
        if not self.df:
            return -np.inf, np.inf
        quantile = stdtrit(self.df, 1 - 0.025 / comparisons)
        student = quantile * self.error
        score = quantile * np.sqrt(self.error**2 + quantile**2 * self.unseen / 4)
        shift = quantile**2 * self.skew / 2
        below = max(student, score - shift)
        above = max(student, score + shift)
        if self.second is not None:
            below = max(below, quantile * self.second.error - self.second.shift)
            above = max(above, quantile * self.second.error + self.second.shift)
        return float(self.mean - below), float(self.mean + above)


@dataclass(frozen=True, eq=False, kw_only=True)
class Sample:
    """The complete rows, in the table's order.

    Attributes
    ----------
    logged : Choice
        Their actions.
    within_clusters : bool
        Whether actions vary within the clusters. If not, whole clusters were assigned.
    dropout_weight : numpy.ndarray or None
        One over each row's chance of being complete, if any was not. The trial's weights include it.
    """

    trial: Trial
    logged: Choice
    folds: int
    seed: int
    clusters: np.ndarray | None = None
    within_clusters: bool = False
    dropout_weight: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.trial.y)

    @cached_property
    def units(self) -> pd.DataFrame:
        """Those rows of the user's table."""
        table, rows = self.trial.table, self.trial.rows
        return table if len(rows) == len(table) else table.iloc[rows]

    @cached_property
    def lot(self) -> np.ndarray:
        """A random place from 0 to 1 for each row or cluster, whatever the table's order and units."""
        if self.clusters is None:
            return self.row_lot
        count = int(self.clusters.max()) + 1
        return (np.random.default_rng(self.seed).permutation(count)[self.clusters] + 0.5) / count

    @cached_property
    def row_lot(self) -> np.ndarray:
        """The same for each row on its own, so that a cluster's rows are spread."""
        rng, trial = np.random.default_rng(self.seed), self.trial
        content = pd.util.hash_array(trial.arm.astype(np.int64))
        for values in trial.x.T:
            content = pd.util.hash_array(content + pd.util.hash_array(values + 0.0))
        height = (trial.y - trial.y.min()) / (np.ptp(trial.y) or 1) * (2**20 - 1)
        lot = np.empty(len(self))
        lot[
            np.argsort(content >> np.uint64(20) << np.uint64(20) | height.round().astype(np.uint64))
        ] = rng.permutation(len(self))
        return (lot + 0.5) / len(self)

    @cached_property
    def fold(self) -> np.ndarray:
        """Each row's fold. Two are enough where each leaves more rows than a model is given."""
        return (self.lot * (2 if len(self) > 2 * _MOST_TRAINED else self.folds)).astype(
            np.int8 if self.folds < 128 else int
        )

    def training(self) -> Iterator[np.ndarray]:
        """Yield, for each fold in turn, rows from outside it."""
        for fold in range(int(self.fold.max()) + 1):
            rows = np.flatnonzero(self.fold != fold)
            if len(rows) > _MOST_TRAINED:
                rows = rows[self.lot[rows] * 4099 % 1 < _MOST_TRAINED / len(rows)]
            yield rows[np.argsort(self.lot[rows], kind="stable")]

    def spread(self, most: int) -> np.ndarray:
        """Return about this many rows at random, or all of them."""
        return (
            np.arange(len(self))
            if len(self) <= most
            else np.flatnonzero(self.lot * 4099 % 1 < most / len(self))
        )

    def tiles(self) -> list[slice]:
        """Cut the rows into runs whose tables are small."""
        return runs(len(self), _TILE_CELLS // max(self.logged.actions, 8))

    def subset(self, rows: np.ndarray) -> Sample:
        """Return some of the rows."""
        clusters = (
            None
            if self.clusters is None
            else np.unique(self.clusters[rows], return_inverse=True)[1]
        )
        return replace(
            self,
            trial=self.trial.subset(rows),
            logged=self.logged.take(rows),
            clusters=clusters,
            dropout_weight=None if self.dropout_weight is None else self.dropout_weight[rows],
        )

    @cached_property
    def stands_for(self) -> np.ndarray:
        """How many assigned rows each complete one stands for, scaled to a mean of one."""
        if self.dropout_weight is None:
            return np.broadcast_to(1.0, len(self))
        return self.dropout_weight / self.dropout_weight.mean()

    @cached_property
    def is_weighted(self) -> bool:
        """Whether sampling weights or dropout make some rows count for more than others."""
        return bool(np.ptp(self.trial.weight) > 0)

    def weighted_for(self, dropout: DropoutWeights | None) -> Sample:
        """Return the sample with each row also standing for those like it that are incomplete."""
        if dropout is None:
            return self
        dropout_weight = dropout(self.trial)
        trial = replace(self.trial, weight=self.trial.weight * dropout_weight)
        return replace(self, trial=trial, dropout_weight=dropout_weight)

    def estimate(self, values: np.ndarray, rows: Units = slice(None)) -> MeanEstimate:
        """Return the weighted mean of a value for each of some rows, with its jackknife error."""
        weight = self.trial.weight[rows]
        if self.clusters is None and not self.is_weighted and len(values) > 1:
            mean = float(values.mean())
            pulls = values - mean
            return MeanEstimate(
                mean,
                float(np.sqrt(pulls @ pulls / len(values) / (len(values) - 1))),
                len(values) - 1,
            )
        weight = weight / weight.sum()
        mean = float(weight @ values)
        pulls = weight * (values - mean)
        if self.clusters is not None:
            pulls, weight = (np.bincount(self.clusters[rows], own) for own in (pulls, weight))
        count = np.count_nonzero(weight)
        if count < 2:
            return MeanEstimate(mean, np.inf, 0)
        pulls /= 1 - weight
        return MeanEstimate(
            mean, float(np.sqrt(pulls @ pulls * (count - 1) / count)), int(count) - 1
        )
