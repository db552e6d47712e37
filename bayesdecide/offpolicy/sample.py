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

_TILE_CELLS = 2**21  # of an (action, row) table: larger tiles take more memory, and fewer calls
_MIN_TILE_ACTIONS = 8  # tiles are cut as if for so many actions, since rows have features too
_MAX_TRAINING_ROWS = 100_000  # a model gains little from more, and its errors are corrected anyway
_OUTCOME_BITS = 20  # of a row's sorting key: few enough that a change of units leaves them the same
_SCRAMBLE = 4099  # a large multiplier, so that a subsample is spread over all the folds
_TAIL = 0.025  # on each side of a 95% interval


class AlternativeEstimate(NamedTuple):
    """How far another assumption about the same rows moves an estimate, and its standard error then."""

    shift: float
    error: float


class MeanEstimate(NamedTuple):
    """A mean, its standard error, and that error's degrees of freedom.

    `skew` and `pseudo_event_variance` allow for rare events, as `offpolicy.events` explains. The
    `alternative` is that of `offpolicy.uncompared`.
    """

    mean: float
    error: float
    df: int
    skew: float = 0.0
    pseudo_event_variance: float = 0.0
    alternative: AlternativeEstimate | None = None

    def interval(self, comparisons: int = 1) -> tuple[float, float]:
        """Return the 95% interval, with Bonferroni's correction if this is the best of several.

        It covers Student's interval, Wilson's interval for rare events, and any alternative's.
        """
        if not self.df:
            return -np.inf, np.inf
        quantile = stdtrit(self.df, 1 - _TAIL / comparisons)
        student = quantile * self.error
        wilson = quantile * np.sqrt(self.error**2 + quantile**2 * self.pseudo_event_variance / 4)
        wilson_shift = quantile**2 * self.skew / 2
        below = max(student, wilson - wilson_shift)
        above = max(student, wilson + wilson_shift)
        if self.alternative is not None:
            below = max(below, quantile * self.alternative.error - self.alternative.shift)
            above = max(above, quantile * self.alternative.error + self.alternative.shift)
        return float(self.mean - below), float(self.mean + above)


@dataclass(frozen=True, eq=False, kw_only=True)
class Sample:
    """The complete rows, in the table's order.

    Attributes
    ----------
    logged : Choice
        Their actions.
    clusters : numpy.ndarray or None
        Each row's cluster, numbered from zero.
    within_clusters : bool
        Whether actions vary within the clusters. If not, whole clusters were assigned.
    dropout_weight : numpy.ndarray or None
        One over each row's probability of being complete, if any was not. The trial's weights include it.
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
        table = self.trial.table
        return table if len(self) == len(table) else table.iloc[self.trial.rows]

    @cached_property
    def random_rank(self) -> np.ndarray:
        """Each row's place in a random order, scaled from 0 to 1. A cluster's rows share theirs."""
        if self.clusters is None:
            return self.row_random_rank
        n_clusters = int(self.clusters.max()) + 1
        places = np.random.default_rng(self.seed).permutation(n_clusters)
        return (places[self.clusters] + 0.5) / n_clusters

    @cached_property
    def row_random_rank(self) -> np.ndarray:
        """The same for each row on its own, so that a cluster's rows are spread."""
        places = np.empty(len(self))
        places[_content_order(self.trial)] = np.random.default_rng(self.seed).permutation(len(self))
        return (places + 0.5) / len(self)

    @cached_property
    def fold(self) -> np.ndarray:
        """Each row's fold. Two are enough where each leaves more rows than a model is given."""
        n_folds = 2 if len(self) > 2 * _MAX_TRAINING_ROWS else self.folds
        dtype = np.int8 if self.folds <= np.iinfo(np.int8).max else int
        return (self.random_rank * n_folds).astype(dtype)

    def training_rows(self) -> Iterator[np.ndarray]:
        """Yield, for each fold in turn, rows from outside it in random order."""
        for fold in range(int(self.fold.max()) + 1):
            rows = self._thinned(np.flatnonzero(self.fold != fold), _MAX_TRAINING_ROWS)
            yield rows[np.argsort(self.random_rank[rows], kind="stable")]

    def random_rows(self, size: int) -> np.ndarray:
        """Return about this many rows at random, or all of them."""
        return self._thinned(np.arange(len(self)), size)

    def _thinned(self, rows: np.ndarray, size: int) -> np.ndarray:
        if len(rows) <= size:
            return rows
        return rows[self.random_rank[rows] * _SCRAMBLE % 1 < size / len(rows)]

    def tiles(self) -> list[slice]:
        """Cut the rows into runs whose tables are small."""
        return runs(len(self), _TILE_CELLS // max(self.logged.actions, _MIN_TILE_ACTIONS))

    def subset(self, rows: np.ndarray) -> Sample:
        """Return some of the rows."""
        clusters = None
        if self.clusters is not None:
            clusters = np.unique(self.clusters[rows], return_inverse=True)[1]
        return replace(
            self,
            trial=self.trial.subset(rows),
            logged=self.logged.take(rows),
            clusters=clusters,
            dropout_weight=None if self.dropout_weight is None else self.dropout_weight[rows],
        )

    @cached_property
    def relative_dropout_weight(self) -> np.ndarray:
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
        """Return the weighted mean of a value for each of some rows, with its jackknife error.

        The jackknife leaves out each row, or each cluster, in turn (Efron and Tibshirani 1993).
        """
        if self.clusters is None and not self.is_weighted and len(values) > 1:
            return _unweighted_estimate(values)
        weight = self.trial.weight[rows]
        share = weight / weight.sum()
        mean = float(share @ values)
        influence = share * (values - mean)
        if self.clusters is not None:
            influence = np.bincount(self.clusters[rows], influence)
            share = np.bincount(self.clusters[rows], share)
        n_independent = int(np.count_nonzero(share))
        if n_independent < 2:
            return MeanEstimate(mean=mean, error=np.inf, df=0)
        influence /= 1 - share  # now the change in the mean when each is left out
        variance = influence @ influence * (n_independent - 1) / n_independent
        return MeanEstimate(mean=mean, error=float(np.sqrt(variance)), df=n_independent - 1)


def _unweighted_estimate(values: np.ndarray) -> MeanEstimate:
    n_rows = len(values)
    mean = float(values.mean())
    deviations = values - mean
    variance = deviations @ deviations / n_rows / (n_rows - 1)
    return MeanEstimate(mean=mean, error=float(np.sqrt(variance)), df=n_rows - 1)


def _content_order(trial: Trial) -> np.ndarray:
    """Sort rows by what they hold, so that neither the table's order nor the outcome's units matter.

    The key is a hash of the action and the features, with the scaled outcome in its lowest bits.
    """
    hashed = pd.util.hash_array(trial.arm.astype(np.int64))
    for values in trial.x.T:
        hashed = pd.util.hash_array(hashed + pd.util.hash_array(values + 0.0))  # turns -0.0 to 0.0
    outcome = (trial.y - trial.y.min()) / (np.ptp(trial.y) or 1) * (2**_OUTCOME_BITS - 1)
    bits = np.uint64(_OUTCOME_BITS)
    high_bits = hashed >> bits << bits
    return np.argsort(high_bits | outcome.round().astype(np.uint64))
