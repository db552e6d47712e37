"""Logs in partitions. A random sample in memory teaches the models, and every row is scored by them."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from bayesdecide.core.choices import Choice, read_choice
from bayesdecide.core.errors import InputError
from bayesdecide.core.features import encode, level_name
from bayesdecide.core.tables import column, is_missing, numbers, rows_at_fault
from bayesdecide.core.text import native
from bayesdecide.core.trial import Roles
from bayesdecide.offpolicy.crossfit import CrossFit
from bayesdecide.offpolicy.logs import Logs
from bayesdecide.offpolicy.sample import Sample
from bayesdecide.offpolicy.scores import Scores
from bayesdecide.offpolicy.stated import logged_chances
from bayesdecide.partitioned.tables import Partitions, computed, each, raw_weights, summed

SAMPLED = 200_000
_RARE = 30  # an action expected fewer times than this in the sample is sought out
_MOST_ACTIONS = 5000


@dataclass(frozen=True, eq=False)
class _Folded(Sample):
    """Rows whose folds were settled elsewhere."""

    settled: np.ndarray

    @cached_property
    def fold(self) -> np.ndarray:
        return self.settled


@dataclass(frozen=True, eq=False)
class SampledLogs:
    """The sample, and what it takes to read a partition in the same way.

    `assigned` and `complete` count each action's rows in the whole table, in all and with an outcome.
    """

    logs: Logs
    propensity: Any
    cluster: Any
    assigned: Counter[Any]
    complete: Counter[Any]
    folds: list[tuple[np.ndarray, np.ndarray]]  # by partition, the sampled rows and their folds

    @classmethod
    def of(cls, table: Partitions, options: Mapping[str, Any]) -> "SampledLogs":
        """Count the actions, and draw the sample. `options` are those of `Logs`."""
        roles = Roles(options["outcome"], options["action"], options.get("weights"))
        assigned, complete = summed(each(partial(_count, roles), table.units))
        share = SAMPLED / table.sizes.sum()
        rare = [action for action, size in complete.items() if size * share < _RARE]
        draw = partial(_draw, roles, share, rare, options.get("seed", 0))
        rows, tables = zip(*computed(each(draw, range(len(table.units)), table.units)), strict=True)
        logs = Logs(pd.concat(tables), **options)
        if logs.continuous:
            raise InputError(
                "Logs of a dose cannot be evaluated in partitions. Evaluate a sample in memory."
            )
        fold = np.zeros(len(logs.sample.trial.table), int)
        fold[logs.sample.trial.rows] = logs.sample.fold
        folds = list(zip(rows, np.split(fold, np.cumsum(list(map(len, rows)))[:-1]), strict=True))
        return cls(
            logs, options.get("propensity"), options.get("cluster"), assigned, complete, folds
        )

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
        return _Folded(trial, logged, None, model.folds, model.seed, fold)

    def logs_of(self, sample: Sample) -> Logs:
        """Return a partition's logs, with the sample's models of the propensities."""
        fitted, given = self.logs.propensities, self.logs.propensities.given
        if given.known:
            table, own = logged_chances(self.propensity, sample, given.actions)
            complete = np.array([self.complete[action] for action in given.actions])
            given = replace(given, table=table, own=own).among_complete(
                sample, self.assigned, complete
            )
        logs = self.logs.of(sample, given)
        logs.propensities = given.fitted(sample, getattr(fitted.chances, "models", None))
        return logs

    def clusters(self, units: pd.DataFrame) -> np.ndarray:
        """Return a key for each row's cluster, which is the same in every partition."""
        values = column(units, self.cluster, "cluster")
        if (missing := is_missing(values)).any():
            raise InputError(
                f"The cluster {self.cluster!r} is missing in {rows_at_fault(values, missing)}."
            )
        codes, distinct = pd.factorize(values)
        return pd.util.hash_array(np.array(list(map(level_name, distinct)), object))[codes]

    @cached_property
    def _folds_by_cluster(self) -> pd.Series:
        sample = self.logs.sample
        return pd.Series(sample.fold, self.clusters(sample.units)).groupby(level=0).first()


class PartScores(Scores):
    """A partition's scores, by what was learned from the sample and the whole table's mean loss."""

    def __init__(self, logs: Logs, learned: Scores, centre: float, slopes: np.ndarray) -> None:
        self.centre, self._slopes = centre, slopes
        self.predicted = learned.predicted and CrossFit(logs.sample, learned.predicted.models)
        super().__init__(logs, learned.loss.loss, learned.estimator)

    def slopes(self, choice: Choice, ratio: np.ndarray) -> np.ndarray:
        return self._slopes


def _complete(roles: Roles, part: pd.DataFrame) -> np.ndarray:
    known = ~np.isnan(numbers(column(part, roles.outcome, "outcome")))
    return (
        known
        & ~is_missing(column(part, roles.action, "action"))
        & (raw_weights(roles.weights, part) > 0)
    )


def _count(roles: Roles, part: pd.DataFrame) -> list[Counter[Any]]:
    used, logged = _complete(roles, part), part[roles.action]
    counts = [logged[rows].value_counts() for rows in (~is_missing(logged), used)]
    if len(counts[0]) > _MOST_ACTIONS:
        raise InputError(
            f"Column {roles.action!r} has {len(counts[0]):,} values in one partition, and the limit is "
            f"{_MOST_ACTIONS:,} actions. For a dose, evaluate a sample in memory."
        )
    return [Counter({native(k): n for k, n in own.items() if n}) for own in counts]


def _draw(
    roles: Roles, share: float, rare: list[Any], seed: int, index: int, part: pd.DataFrame
) -> tuple[np.ndarray, pd.DataFrame]:
    taken = np.random.default_rng([seed, index]).random(len(part)) < share
    if rare:
        sought = np.flatnonzero(_complete(roles, part) & part[roles.action].isin(rare).to_numpy())
        taken[sought[~part[roles.action].iloc[sought].duplicated().to_numpy()]] = True
    return np.flatnonzero(taken), part[taken]
