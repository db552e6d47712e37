"""Logs in partitions. A random sample in memory teaches the models, and every row is scored by them."""

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesdecide.data.choices import Choice, read_choice
from bayesdecide.data.features import encode
from bayesdecide.data.tables import numbers
from bayesdecide.data.trial import Roles
from bayesdecide.errors import InputError
from bayesdecide.offpolicy.crossfit import CrossFit
from bayesdecide.offpolicy.level_shares import Factor, LevelTotals
from bayesdecide.offpolicy.logs import Logs
from bayesdecide.offpolicy.sample import Sample
from bayesdecide.offpolicy.scores import Corrections, Scores
from bayesdecide.offpolicy.stated import stated_propensities
from bayesdecide.partitioned.sampling import cluster_keys, draw_sample, is_complete
from bayesdecide.partitioned.tables import Partitions, raw_weights
from bayesdecide.partitioned.tasks import computed, for_each_partition

SAMPLED = 200_000  # rows; more would teach the models better, at a cost in memory and time


@dataclass(frozen=True, eq=False, kw_only=True)
class _SampleWithFolds(Sample):
    """Rows whose folds were assigned with those of the whole sample."""

    assigned_fold: np.ndarray

    @cached_property
    def fold(self) -> np.ndarray:
        return self.assigned_fold


@dataclass(frozen=True, eq=False)
class SampledLogs:
    """The sample, and what it takes to read a partition in the same way."""

    logs: Logs
    propensity: Any
    cluster: Hashable
    complete_rows: int  # in the whole table
    folds: list[tuple[np.ndarray, np.ndarray]]  # by partition, the sampled rows and their folds
    cluster_multipliers: pd.DataFrame | None = None  # of the importance weights, by key and action

    @classmethod
    def of(
        cls, table: Partitions, options: Mapping[str, Any], other_columns: Sequence[Any]
    ) -> SampledLogs:
        """Draw the sample. `options` are those of `Logs`, and the policy reads `other_columns`."""
        roles = Roles(options["outcome"], options["action"], options.get("weights"))
        drawn = draw_sample(
            table,
            size=SAMPLED,
            roles=roles,
            cluster=options.get("cluster"),
            columns=[*_named_columns(options), *other_columns],
            seed=options.get("seed", 0),
        )
        logs = Logs(drawn.table, **options)
        if logs.continuous:
            raise InputError(
                "Logs of a dose cannot be evaluated in partitions. Evaluate a sample in memory."
            )
        fold = np.zeros(len(logs.sample.trial.table), int)
        fold[logs.sample.trial.rows] = logs.sample.fold
        folds = [
            (rows, fold[places]) for rows, places in zip(drawn.rows, drawn.places, strict=True)
        ]
        sampled = cls(
            logs=logs,
            propensity=options.get("propensity"),
            cluster=options.get("cluster"),
            complete_rows=drawn.complete_rows,
            folds=folds,
        )
        return sampled._with_cluster_shares(table)

    def _with_cluster_shares(self, table: Partitions) -> SampledLogs:
        """Count each cluster's actions over the whole table, if the sample shows that they differ."""
        shares = self.logs.propensities.level_shares
        if shares is None or not shares.cluster_strength:
            return self
        parts = computed(
            for_each_partition(self._cluster_totals, range(len(table.sizes)), table.units)
        )
        summed = pd.concat([part for part in parts if part is not None]).groupby(level=0).sum()
        totals = LevelTotals(*np.hsplit(summed.to_numpy(), len(LevelTotals._fields)))
        multipliers = pd.DataFrame(totals.multipliers(shares.cluster_strength), summed.index)
        return replace(self, cluster_multipliers=multipliers)

    def _cluster_totals(self, index: int, part: pd.DataFrame) -> pd.DataFrame | None:
        """Return a partition's `LevelTotals` side by side, with a row for each cluster's key."""
        sample = self.sample_of(index, part)
        if sample is None:
            return None
        propensities = self.logs_of(sample).propensities
        inverse = propensities.modelled_inverse * propensities.multiplier
        codes, keys = pd.factorize(self.clusters(sample.units))
        totals = LevelTotals.of(Factor(codes, len(keys)), sample.trial, inverse)
        return pd.DataFrame(np.hstack(totals), keys)

    def sample_of(self, index: int, part: pd.DataFrame) -> Sample | None:
        """Read a partition's complete rows, if it has any. Their weights are left as given."""
        training = self.logs.sample
        roles = training.trial.roles
        complete = is_complete(roles, part)
        if not complete.any():
            return None
        units = part[complete]

        # No model saw a row outside the sample, unless it saw the row's cluster. Any fold's will do.
        sampled_rows, their_folds = self.folds[index]
        fold = np.zeros(len(part), int)
        fold[sampled_rows] = their_folds
        fold = fold[complete]
        if self.cluster is not None:
            fold = self._folds_by_cluster.reindex(self.clusters(units), fill_value=0).to_numpy()

        logged = read_choice(units[roles.action], units, self.logs.actions)
        assert logged.position is not None
        trial = replace(
            training.trial,
            table=units,
            x=encode(training.trial.features, units),
            arm=logged.position,
            y=numbers(units[roles.outcome]),
            weight=raw_weights(roles.weights, units),
            rows=np.arange(len(units)),
        )
        sample = _SampleWithFolds(
            trial=trial, logged=logged, folds=training.folds, seed=training.seed, assigned_fold=fold
        )
        return sample.weighted_for(self.logs.dropout)

    def logs_of(self, sample: Sample) -> Logs:
        """Return a partition's logs, with the sample's models of the propensities."""
        stated = self.logs.propensities.given
        if stated.known:
            table, logged_propensity = stated_propensities(self.propensity, sample, stated.actions)
            stated = replace(stated, table=table, logged_propensity=logged_propensity)
        logs = self.logs.of(sample, stated)
        propensities = stated.fitted(sample, learned=self.logs.propensities)
        logs.propensities = replace(propensities, multiplier=self._multiplier(sample))
        return logs

    def _multiplier(self, sample: Sample) -> np.ndarray | None:
        """Return what rescales a partition's estimated weights to its levels' and clusters' shares."""
        shares = self.logs.propensities.level_shares
        if shares is None:
            return None
        multiplier = shares.multiplier(sample.trial)
        by_cluster = self.cluster_multipliers
        if by_cluster is None:
            return multiplier
        clusters = by_cluster.index.get_indexer(self.clusters(sample.units))
        return multiplier * by_cluster.to_numpy()[clusters, sample.trial.arm]

    def clusters(self, units: pd.DataFrame) -> np.ndarray:
        """Return a key for each row's cluster, which is the same in every partition."""
        return cluster_keys(units, self.cluster)

    @cached_property
    def _folds_by_cluster(self) -> pd.Series:
        sample = self.logs.sample
        return pd.Series(sample.fold, self.clusters(sample.units)).groupby(level=0).first()


class PartitionScores(Scores):
    """A partition's scores, by what was learned from the sample and the whole table's mean loss."""

    def __init__(
        self,
        logs: Logs,
        *,
        learned: Scores,
        centre: float,
        slopes: np.ndarray,
        corrections: Corrections | None,
    ) -> None:
        self.centre = centre
        self._slopes = slopes
        self._corrections = corrections
        self.predicted = None
        if learned.predicted is not None:
            self.predicted = CrossFit(logs.sample, learned.predicted.models)
        super().__init__(logs, learned.loss.loss, learned.estimator)

    @property
    def adjustment(self) -> None:
        return None

    def corrections(
        self, choices: list[Choice], ratios: Iterable[np.ndarray]
    ) -> Corrections | None:
        return self._corrections

    def slopes(self, choice: Choice, ratio: np.ndarray) -> np.ndarray:
        return self._slopes


def _named_columns(options: Mapping[str, Any]) -> list[Any]:
    """List what the options may name besides the roles. `Logs` refuses what is no column."""
    features = options["features"]
    propensity = options.get("propensity")
    by_action = propensity.values() if isinstance(propensity, Mapping) else [propensity]
    return [
        *(features if isinstance(features, Collection) else ()),
        *(name for name in by_action if isinstance(name, str)),
    ]
