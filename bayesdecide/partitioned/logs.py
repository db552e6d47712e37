"""Logs in partitions. A random sample in memory teaches the models, and every row is scored by them."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesdecide.core.choices import Choice, read_choice
from bayesdecide.core.errors import InputError
from bayesdecide.core.features import encode, level_name
from bayesdecide.core.tables import column, is_missing, numbers, rows_at_fault
from bayesdecide.core.text import native
from bayesdecide.core.trial import Roles
from bayesdecide.offpolicy.crossfit import CrossFit
from bayesdecide.offpolicy.level_shares import Factor, LevelTotals
from bayesdecide.offpolicy.logs import Logs
from bayesdecide.offpolicy.sample import Sample
from bayesdecide.offpolicy.scores import Corrections, Scores
from bayesdecide.offpolicy.stated import logged_chances
from bayesdecide.partitioned.tables import Partitions, computed, each, raw_weights

SAMPLED = 200_000
_RARE = 30  # an action expected fewer times than this in the sample is sought out
_MOST_ACTIONS = 5000
_SMALL_CLUSTER = 200  # rows
_LEAST_CLUSTERS = 50


@dataclass(frozen=True, eq=False, kw_only=True)
class _Folded(Sample):
    """Rows whose folds were settled elsewhere."""

    settled: np.ndarray

    @cached_property
    def fold(self) -> np.ndarray:
        return self.settled


@dataclass(frozen=True, eq=False)
class SampledLogs:
    """The sample, and what it takes to read a partition in the same way."""

    logs: Logs
    propensity: Any
    cluster: Any
    complete_rows: int  # in the whole table
    folds: list[tuple[np.ndarray, np.ndarray]]  # by partition, the sampled rows and their folds
    cluster_multipliers: pd.DataFrame | None = None  # of the importance weights, by key and action

    @classmethod
    def of(cls, table: Partitions, options: Mapping[str, Any]) -> "SampledLogs":
        """Count the actions, and draw the sample. `options` are those of `Logs`."""
        roles = Roles(options["outcome"], options["action"], options.get("weights"))
        lottery = _Lottery(
            SAMPLED / table.sizes.sum(), options.get("seed", 0), options.get("cluster")
        )
        surveys = computed(each(partial(_survey, roles, lottery), table.units))
        complete = sum((counts for counts, _ in surveys), Counter[Any]())
        drawn_clusters = np.unique(np.concatenate([keys for _, keys in surveys]))
        # A sample of rows would break up small clusters, and leave nothing to compare within them.
        if len(drawn_clusters) < max(_LEAST_CLUSTERS, SAMPLED / _SMALL_CLUSTER):
            lottery = lottery._replace(cluster=None)
        rare = [action for action, size in complete.items() if size * lottery.share < _RARE]
        draw = partial(_draw, roles, lottery, rare)
        rows, tables = zip(*computed(each(draw, range(len(table.units)), table.units)), strict=True)
        logs = Logs(pd.concat(tables), **options)
        if logs.continuous:
            raise InputError(
                "Logs of a dose cannot be evaluated in partitions. Evaluate a sample in memory."
            )
        fold = np.zeros(len(logs.sample.trial.table), int)
        fold[logs.sample.trial.rows] = logs.sample.fold
        folds = list(zip(rows, np.split(fold, np.cumsum(list(map(len, rows)))[:-1]), strict=True))
        sampled = cls(
            logs=logs,
            propensity=options.get("propensity"),
            cluster=options.get("cluster"),
            complete_rows=complete.total(),
            folds=folds,
        )
        return sampled._with_cluster_shares(table)

    def _with_cluster_shares(self, table: Partitions) -> "SampledLogs":
        """Count each cluster's actions over the whole table, if the sample shows that they differ."""
        shares = self.logs.propensities.level_shares
        if shares is None or not shares.cluster_strength:
            return self
        parts = computed(each(self._cluster_totals, range(len(table.units)), table.units))
        summed = pd.concat([part for part in parts if part is not None]).groupby(level=0).sum()
        totals = LevelTotals(*np.hsplit(summed.to_numpy(), len(LevelTotals._fields)))
        multipliers = pd.DataFrame(totals.multipliers(shares.cluster_strength), summed.index)
        return replace(self, cluster_multipliers=multipliers)

    def _cluster_totals(self, index: int, part: pd.DataFrame) -> pd.DataFrame | None:
        """Return a partition's `LevelTotals` side by side, with a row for each cluster's key."""
        if (sample := self.sample_of(index, part)) is None:
            return None
        propensities = self.logs_of(sample).propensities
        inverse = propensities.modelled_inverse * propensities.multiplier
        codes, keys = pd.factorize(self.clusters(sample.units))
        totals = LevelTotals.of(Factor(codes, len(keys)), sample.trial, inverse)
        return pd.DataFrame(np.hstack(totals), keys)

    def sample_of(self, index: int, part: pd.DataFrame) -> Sample | None:
        """Read a partition's complete rows, if it has any. Their weights are left as given."""
        model, actions = self.logs.sample, self.logs.actions
        roles, fold = model.trial.roles, np.zeros(len(part), int)
        # No model saw a row outside the sample, unless it saw the row's cluster.
        fold[self.folds[index][0]] = self.folds[index][1]
        if not (used := _complete(roles, part)).any():
            return None
        units, fold = part[used], fold[used]
        if self.cluster is not None:
            fold = self._folds_by_cluster.reindex(self.clusters(units), fill_value=0).to_numpy()
        logged = read_choice(units[roles.action], units, actions)
        assert logged.position is not None
        trial = replace(
            model.trial,
            table=units,
            x=encode(model.trial.features, units),
            arm=logged.position,
            y=numbers(units[roles.outcome]),
            weight=raw_weights(roles.weights, units),
            rows=np.arange(len(units)),
        )
        sample = _Folded(
            trial=trial, logged=logged, folds=model.folds, seed=model.seed, settled=fold
        )
        return sample.weighted_for(self.logs.dropout)

    def logs_of(self, sample: Sample) -> Logs:
        """Return a partition's logs, with the sample's models of the propensities."""
        given = self.logs.propensities.given
        if given.known:
            table, logged_chance = logged_chances(self.propensity, sample, given.actions)
            given = replace(given, table=table, logged_chance=logged_chance)
        logs = self.logs.of(sample, given)
        propensities = given.fitted(sample, learned=self.logs.propensities)
        logs.propensities = replace(propensities, multiplier=self._multiplier(sample))
        return logs

    def _multiplier(self, sample: Sample) -> np.ndarray | None:
        """Return what rescales a partition's estimated weights to its levels' and clusters' shares."""
        if (shares := self.logs.propensities.level_shares) is None:
            return None
        multiplier = shares.multiplier(sample.trial)
        if (by_cluster := self.cluster_multipliers) is None:
            return multiplier
        clusters = by_cluster.index.get_indexer(self.clusters(sample.units))
        return multiplier * by_cluster.to_numpy()[clusters, sample.trial.arm]

    def clusters(self, units: pd.DataFrame) -> np.ndarray:
        """Return a key for each row's cluster, which is the same in every partition."""
        return _cluster_keys(units, self.cluster)

    @cached_property
    def _folds_by_cluster(self) -> pd.Series:
        sample = self.logs.sample
        return pd.Series(sample.fold, self.clusters(sample.units)).groupby(level=0).first()


class PartScores(Scores):
    """A partition's scores, by what was learned from the sample and the whole table's mean loss."""

    def __init__(
        self,
        logs: Logs,
        learned: Scores,
        centre: float,
        slopes: np.ndarray,
        corrections: Corrections | None,
    ) -> None:
        self.centre = centre
        self._slopes = slopes
        self._corrections = corrections
        self.predicted = learned.predicted and CrossFit(logs.sample, learned.predicted.models)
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


class _Lottery(NamedTuple):
    """Draws a share of the rows: one by one, or by whole clusters if their column is given."""

    share: float
    seed: int
    cluster: Any

    def wins(self, keys: np.ndarray) -> np.ndarray:
        """Tell which clusters are drawn, whatever partitions they lie in."""
        return pd.util.hash_array(keys + np.uint64(self.seed)) / 2.0**64 < self.share

    def draw(self, index: int, part: pd.DataFrame) -> np.ndarray:
        if self.cluster is None:
            return np.random.default_rng([self.seed, index]).random(len(part)) < self.share
        # Only an incomplete row may lack a cluster, and those all count as one.
        return self.wins(_keys_of(part[self.cluster]))


def _cluster_keys(units: pd.DataFrame, cluster: Any) -> np.ndarray:
    values = column(units, cluster, "cluster")
    if (missing := is_missing(values)).any():
        raise InputError(f"The cluster {cluster!r} is missing in {rows_at_fault(values, missing)}.")
    return _keys_of(values)


def _keys_of(values: pd.Series) -> np.ndarray:
    codes, distinct = pd.factorize(values, use_na_sentinel=False)
    return pd.util.hash_array(np.array(list(map(level_name, distinct)), object))[codes]


def _complete(roles: Roles, part: pd.DataFrame) -> np.ndarray:
    known = ~np.isnan(numbers(column(part, roles.outcome, "outcome")))
    return (
        known
        & ~is_missing(column(part, roles.action, "action"))
        & (raw_weights(roles.weights, part) > 0)
    )


def _survey(roles: Roles, lottery: _Lottery, part: pd.DataFrame) -> tuple[Counter[Any], np.ndarray]:
    """Count each action's complete rows, and list the clusters that the lottery would draw."""
    used = _complete(roles, part)
    counts = part[roles.action][used].value_counts()
    if len(counts) > _MOST_ACTIONS:
        raise InputError(
            f"Column {roles.action!r} has {len(counts):,} values in one partition, and the limit is "
            f"{_MOST_ACTIONS:,} actions. For a dose, evaluate a sample in memory."
        )
    keys = np.empty(0, np.uint64)
    if lottery.cluster is not None:
        keys = np.unique(_cluster_keys(part[used], lottery.cluster))
    return Counter({native(k): n for k, n in counts.items() if n}), keys[lottery.wins(keys)]


def _draw(
    roles: Roles, lottery: _Lottery, rare: list[Any], index: int, part: pd.DataFrame
) -> tuple[np.ndarray, pd.DataFrame]:
    taken = lottery.draw(index, part)
    if rare:
        sought = np.flatnonzero(_complete(roles, part) & part[roles.action].isin(rare).to_numpy())
        taken[sought[~part[roles.action].iloc[sought].duplicated().to_numpy()]] = True
    return np.flatnonzero(taken), part[taken]
