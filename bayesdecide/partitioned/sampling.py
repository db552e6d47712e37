"""A random sample of logs in partitions, which is the same however the rows are ordered and cut.

This is Bernoulli sampling by hashing. A row's *key* is a hash of its contents. The key and the seed are
hashed to a uniform number, and the row is drawn if that is below the sampling fraction. Equal rows would
share that number, so of n such rows a binomial count is drawn, with the number as its quantile. Each row
is thus drawn independently with the same probability, and only the choice among equal rows depends on
where they lie.
"""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from dask.dataframe.dispatch import concat
from scipy.stats import binom

from bayesdecide.data.features import level_name
from bayesdecide.data.tables import column, is_missing, numbers, rows_at_fault
from bayesdecide.data.trial import Roles
from bayesdecide.errors import InputError
from bayesdecide.messages.text import native
from bayesdecide.partitioned.tables import Partitions, raw_weights
from bayesdecide.partitioned.tasks import (
    Parts,
    computed,
    for_each_partition,
    joined,
    opaque,
    persisted,
)

_RARE = 30  # an action expected fewer times than this in the sample is sought out
_MOST_ACTIONS = 5000  # a column with more values is more likely a dose or an identifier

# Whole clusters are drawn if they are small, and if the sample then has enough to compare.
_SMALL_CLUSTER = 200  # rows, on average
_LEAST_CLUSTERS = 50

_KEYS_PER_BUCKET = (
    2_000_000  # of the shuffled keys: fewer buckets are quicker, and need more memory
)


class DrawnSample(NamedTuple):
    """A sample. For each partition, `rows` are the positions drawn, and `places` theirs in `table`."""

    table: pd.DataFrame
    rows: list[np.ndarray]
    places: list[np.ndarray]
    complete_rows: int


def draw_sample(
    table: Partitions,
    *,
    size: int,
    roles: Roles,
    cluster: Hashable,
    columns: Sequence[Any],
    seed: int,
) -> DrawnSample:
    """Draw about `size` rows, or all. A row's contents are its roles, its cluster and some `columns`."""
    named = [roles.outcome, roles.action, roles.weights, cluster, *columns]
    sampler = _Sampler(
        fraction=size / table.n_rows,
        seed=seed,
        roles=roles,
        cluster=cluster,
        columns=sorted({name for name in named if isinstance(name, Hashable)}, key=str),
    )
    surveyed = persisted(for_each_partition(sampler.survey, table.units))
    censuses: list[_Census] = computed(for_each_partition(lambda part: part.census, surveyed))
    counts = sum((census.counts for census in censuses), Counter[Hashable]())
    keys = for_each_partition(lambda part: part.keys, surveyed)
    drawn_clusters = np.unique(np.concatenate([census.drawn_clusters for census in censuses]))
    if sampler.fraction >= 1:
        chosen = for_each_partition(lambda part_keys: np.ones(len(part_keys), bool), keys)
    elif len(drawn_clusters) >= max(_LEAST_CLUSTERS, size / _SMALL_CLUSTER):
        # A sample of rows would break up small clusters, and leave nothing to compare within them.
        chosen = for_each_partition(sampler.in_drawn_clusters, table.units)
    else:
        chosen = sampler.drawn_rows(keys, n_rows=table.n_rows)
    rare = [action for action, n_rows in counts.items() if n_rows * sampler.fraction < _RARE]
    sought = opaque(_one_row_of_each(rare, censuses))
    rows, row_keys, frames = zip(
        *computed(for_each_partition(_taken, table.units, keys, chosen, sought)), strict=True
    )
    # Dask's concat keeps a column categorical when the partitions have other categories.
    sample = concat([frame for frame in frames if len(frame)], ignore_order=True)
    # A whole table keeps its order, as it would in memory.
    order = np.arange(len(sample))
    if sampler.fraction < 1:
        order = np.argsort(np.concatenate(row_keys), kind="stable")
    places = np.split(np.argsort(order), np.cumsum(list(map(len, rows)))[:-1])
    return DrawnSample(
        sample.iloc[order], rows=list(rows), places=places, complete_rows=counts.total()
    )


def is_complete(roles: Roles, part: pd.DataFrame) -> np.ndarray:
    """Tell which rows have an outcome, an action and some weight."""
    return (
        ~np.isnan(numbers(column(part, roles.outcome, "outcome")))
        & ~is_missing(column(part, roles.action, "action"))
        & (raw_weights(roles.weights, part) > 0)
    )


def cluster_keys(units: pd.DataFrame, cluster: Hashable) -> np.ndarray:
    """Return a key for each row's cluster, which is the same in every partition."""
    values = column(units, cluster, "cluster")
    missing = is_missing(values)
    if missing.any():
        raise InputError(f"The cluster {cluster!r} is missing in {rows_at_fault(values, missing)}.")
    return _label_keys(values)


class _Census(NamedTuple):
    """A partition's complete rows by action, each action's least key and its row, and drawn clusters."""

    counts: Counter[Hashable]
    least: dict[Hashable, tuple[int, int]]
    drawn_clusters: np.ndarray


class _Surveyed(NamedTuple):
    keys: np.ndarray
    census: _Census


@dataclass(frozen=True, kw_only=True)
class _Sampler:
    """Draws a fraction of the rows, one by one or by whole clusters."""

    fraction: float
    seed: int
    roles: Roles
    cluster: Hashable
    columns: Sequence[Hashable]

    def survey(self, part: pd.DataFrame) -> _Surveyed:
        """Hash a partition's rows, and count its actions."""
        complete = np.flatnonzero(is_complete(self.roles, part))
        codes, actions = pd.factorize(part[self.roles.action].iloc[complete])
        if len(actions) > _MOST_ACTIONS:
            raise InputError(
                f"Column {self.roles.action!r} has {len(actions):,} values in one partition, and the "
                f"limit is {_MOST_ACTIONS:,} actions. For a dose, evaluate a sample in memory."
            )
        labels = list(map(native, actions))
        keys = self._row_keys(part)
        least_rows = pd.Series(keys[complete], complete).groupby(codes).idxmin()
        clusters = np.empty(0, np.uint64)
        if self.cluster is not None:
            clusters = np.unique(cluster_keys(part.iloc[complete], self.cluster))
        census = _Census(
            counts=Counter(dict(zip(labels, np.bincount(codes).tolist(), strict=True))),
            least={labels[code]: (int(keys[row]), row) for code, row in least_rows.items()},
            drawn_clusters=clusters[self._uniforms(clusters) < self.fraction],
        )
        return _Surveyed(keys, census)

    def in_drawn_clusters(self, part: pd.DataFrame) -> np.ndarray:
        # Only an incomplete row may lack a cluster, and those all count as one.
        return self._uniforms(_label_keys(part[self.cluster])) < self.fraction

    def drawn_rows(self, keys: Parts, *, n_rows: int) -> Parts:
        """Tell for each partition which rows are drawn. Equal keys are brought together to be counted."""
        indices = range(len(keys))
        copies = joined(
            for_each_partition(_copies, indices, keys), like=_copies(0, np.empty(0, np.uint64))
        )
        n_buckets = 1 + n_rows // _KEYS_PER_BUCKET
        if n_buckets > 1:
            buckets = copies.shuffle("key", npartitions=n_buckets)
        else:
            buckets = copies.repartition(npartitions=1)
        quotas = pd.concat(computed(for_each_partition(self._quotas, buckets.to_delayed())))
        by_partition = dict(list(quotas.groupby("partition")))
        part_quotas = opaque(by_partition.get(number, quotas.iloc[:0]) for number in indices)
        return for_each_partition(self._fill, indices, keys, part_quotas)

    def _quotas(self, copies: pd.DataFrame) -> pd.DataFrame:
        """Settle how many rows with each key are drawn, and share them among the partitions."""
        keys = copies["key"].to_numpy()
        in_order = np.sort(keys)
        in_several = in_order[1:][in_order[1:] == in_order[:-1]]
        repeated = copies["key"].isin(in_several) | (copies["copies"] > 1)
        singles = copies[~repeated & (self._uniforms(keys) < self.fraction)].assign(quota=1)
        copies = copies[repeated].sort_values(["key", "partition"])
        codes, distinct = pd.factorize(copies["key"].to_numpy())
        totals = np.bincount(codes, copies["copies"])
        n_drawn = binom.isf(self._uniforms(distinct), totals, self.fraction)
        # Systematic sampling along the partitions gives each its share, to the nearest row.
        rate = (n_drawn / totals)[codes]
        start = self._uniforms(~distinct)[codes]  # flipping the bits gives a second random number
        ends = copies.groupby("key")["copies"].cumsum().to_numpy()
        begins = ends - copies["copies"].to_numpy()
        quota = np.floor(start + rate * ends) - np.floor(start + rate * begins)
        return pd.concat([singles, copies.assign(quota=quota.astype(int))[quota > 0]])

    def _fill(self, number: int, keys: np.ndarray, quotas: pd.DataFrame) -> np.ndarray:
        """Pick each key's quota at random, since equal rows may differ in columns that are not named."""
        position = pd.Index(quotas["key"]).get_indexer(keys)
        rng = np.random.default_rng([self.seed, number])
        candidates = rng.permutation(np.flatnonzero(position >= 0))
        of_key = position[candidates]
        rank = pd.Series(of_key).groupby(of_key, sort=False).cumcount().to_numpy()
        chosen = np.zeros(len(keys), bool)
        chosen[candidates[rank < quotas["quota"].to_numpy()[of_key]]] = True
        return chosen

    def _uniforms(self, keys: np.ndarray) -> np.ndarray:
        """Return a number between zero and one for each key, which the key and the seed fix."""
        return pd.util.hash_array(keys + np.uint64(self.seed)) / 2.0**64

    def _row_keys(self, part: pd.DataFrame) -> np.ndarray:
        keys = np.zeros(len(part), np.uint64)
        if self.fraction >= 1:  # every row is taken, so none need be told apart
            return keys
        for name in self.columns:
            if name in part.columns:  # Logs names those that are absent
                keys = pd.util.hash_array(keys + _cell_keys(column(part, name, "named")))
        return keys


def _copies(number: int, keys: np.ndarray) -> pd.DataFrame:
    """Count the rows with each key in a partition."""
    distinct, copies = np.unique(keys, return_counts=True)
    return pd.DataFrame({"key": distinct, "copies": copies, "partition": number})


def _one_row_of_each(actions: Sequence[Hashable], censuses: Sequence[_Census]) -> list[list[int]]:
    """Return, by partition, the row with the least key of each action, so that the sample has them all."""
    rows: list[list[int]] = [[] for _ in censuses]
    for action in actions:
        (_, row), number = min(
            (census.least[action], number)
            for number, census in enumerate(censuses)
            if action in census.least
        )
        rows[number].append(row)
    return rows


def _taken(
    part: pd.DataFrame, keys: np.ndarray, chosen: np.ndarray, sought: list[int]
) -> tuple[np.ndarray, np.ndarray, pd.DataFrame]:
    """Return the positions, the keys and the contents of the rows that were drawn or sought out."""
    chosen = chosen.copy()
    chosen[sought] = True
    return np.flatnonzero(chosen), keys[chosen], part[chosen]


def _cell_keys(values: pd.Series) -> np.ndarray:
    """Hash a column alike in every partition, though a missing value may change its type in some."""
    if pd.api.types.is_numeric_dtype(values):
        floats = values.to_numpy(dtype=float, na_value=np.nan)
        return pd.util.hash_array(np.where(np.isnan(floats), np.inf, floats + 0.0))
    if pd.api.types.is_datetime64_any_dtype(values) or pd.api.types.is_timedelta64_dtype(values):
        return pd.util.hash_pandas_object(values, index=False).to_numpy()
    return _label_keys(values)


def _label_keys(values: pd.Series) -> np.ndarray:
    codes, distinct = pd.factorize(values)
    return pd.util.hash_array(np.array([*map(level_name, distinct), ""], object))[codes]
