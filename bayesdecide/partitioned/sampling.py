"""A random sample of logs in partitions, which is the same however the rows are ordered and cut.

A row's lot is a hash of its contents and the seed. Rows with equal contents would share a lot, so of n
such rows a binomial number is drawn, with the lot as its quantile. Each row is thus drawn independently
with the same chance, and only the choice among equal rows depends on where they lie.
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
from bayesdecide.partitioned.tasks import Parts, computed, each, joined, kept, opaque

_RARE = 30  # an action expected fewer times than this in the sample is sought out
_MOST_ACTIONS = 5000
_SMALL_CLUSTER = 200  # rows
_LEAST_CLUSTERS = 50
_KEYS_EACH = 2_000_000  # in each partition of the shuffled keys


class Drawn(NamedTuple):
    """A sample. For each partition, `rows` are the positions drawn, and `places` theirs in `table`."""

    table: pd.DataFrame
    rows: list[np.ndarray]
    places: list[np.ndarray]
    complete_rows: int


def draw_sample(
    table: Partitions, *, size: int, roles: Roles, cluster: Any, columns: Sequence[Any], seed: int
) -> Drawn:
    """Draw about `size` rows, or all. A row's contents are its roles, its cluster and some `columns`."""
    named = [roles.outcome, roles.action, roles.weights, cluster, *columns]
    lottery = _Lottery(
        share=size / table.n_rows,
        seed=seed,
        roles=roles,
        cluster=cluster,
        columns=sorted({name for name in named if isinstance(name, Hashable)}, key=str),
    )
    surveyed = kept(each(lottery.survey, table.units))
    censuses: list[_Census] = computed(each(lambda part: part.census, surveyed))
    counts = sum((census.counts for census in censuses), Counter[Any]())
    keys = each(lambda part: part.keys, surveyed)
    drawn_clusters = np.unique(np.concatenate([census.drawn_clusters for census in censuses]))
    if lottery.share >= 1:
        chosen = each(lambda part_keys: np.ones(len(part_keys), bool), keys)
    elif len(drawn_clusters) >= max(_LEAST_CLUSTERS, size / _SMALL_CLUSTER):
        # A sample of rows would break up small clusters, and leave nothing to compare within them.
        chosen = each(lottery.in_drawn_clusters, table.units)
    else:
        chosen = lottery.drawn_rows(keys, n_rows=table.n_rows)
    rare = [action for action, n_rows in counts.items() if n_rows * lottery.share < _RARE]
    sought = opaque(_one_row_of_each(rare, censuses))
    rows, row_keys, frames = zip(
        *computed(each(_taken, table.units, keys, chosen, sought)), strict=True
    )
    # Dask's concat keeps a column categorical when the partitions have other categories.
    sample = concat([frame for frame in frames if len(frame)], ignore_order=True)
    # A whole table keeps its order, as it would in memory.
    order = np.arange(len(sample))
    if lottery.share < 1:
        order = np.argsort(np.concatenate(row_keys), kind="stable")
    places = np.split(np.argsort(order), np.cumsum(list(map(len, rows)))[:-1])
    return Drawn(sample.iloc[order], rows=list(rows), places=places, complete_rows=counts.total())


def is_complete(roles: Roles, part: pd.DataFrame) -> np.ndarray:
    """Tell which rows have an outcome, an action and some weight."""
    return (
        ~np.isnan(numbers(column(part, roles.outcome, "outcome")))
        & ~is_missing(column(part, roles.action, "action"))
        & (raw_weights(roles.weights, part) > 0)
    )


def cluster_keys(units: pd.DataFrame, cluster: Any) -> np.ndarray:
    """Return a key for each row's cluster, which is the same in every partition."""
    values = column(units, cluster, "cluster")
    if (missing := is_missing(values)).any():
        raise InputError(f"The cluster {cluster!r} is missing in {rows_at_fault(values, missing)}.")
    return _label_keys(values)


class _Census(NamedTuple):
    """A partition's complete rows by action, each action's least key and its row, and drawn clusters."""

    counts: Counter[Any]
    least: dict[Any, tuple[int, int]]
    drawn_clusters: np.ndarray


class _Surveyed(NamedTuple):
    keys: np.ndarray
    census: _Census


@dataclass(frozen=True, kw_only=True)
class _Lottery:
    """Draws a share of the rows, one by one or by whole clusters."""

    share: float
    seed: int
    roles: Roles
    cluster: Any
    columns: Sequence[Hashable]

    def survey(self, part: pd.DataFrame) -> _Surveyed:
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
            drawn_clusters=clusters[self._lots(clusters) < self.share],
        )
        return _Surveyed(keys, census)

    def in_drawn_clusters(self, part: pd.DataFrame) -> np.ndarray:
        # Only an incomplete row may lack a cluster, and those all count as one.
        return self._lots(_label_keys(part[self.cluster])) < self.share

    def drawn_rows(self, keys: Parts, *, n_rows: int) -> Parts:
        """Tell for each partition which rows are drawn. Equal keys are brought together to be counted."""
        indices = range(len(keys))
        copies = joined(each(_copies, indices, keys), like=_copies(0, np.empty(0, np.uint64)))
        if (n_buckets := 1 + n_rows // _KEYS_EACH) > 1:
            buckets = copies.shuffle("key", npartitions=n_buckets)
        else:
            buckets = copies.repartition(npartitions=1)
        quotas = pd.concat(computed(each(self._quotas, buckets.to_delayed())))
        by_partition = dict(list(quotas.groupby("partition")))
        part_quotas = opaque(by_partition.get(number, quotas.iloc[:0]) for number in indices)
        return each(self._fill, indices, keys, part_quotas)

    def _quotas(self, copies: pd.DataFrame) -> pd.DataFrame:
        """Settle how many rows with each key are drawn, and share them among the partitions."""
        keys = copies["key"].to_numpy()
        in_order = np.sort(keys)
        in_several = in_order[1:][in_order[1:] == in_order[:-1]]
        repeated = copies["key"].isin(in_several) | (copies["copies"] > 1)
        singles = copies[~repeated & (self._lots(keys) < self.share)].assign(quota=1)
        copies = copies[repeated].sort_values(["key", "partition"])
        codes, distinct = pd.factorize(copies["key"].to_numpy())
        totals = np.bincount(codes, copies["copies"])
        n_drawn = binom.isf(self._lots(distinct), totals, self.share)
        # Systematic sampling along the partitions gives each its share, to the nearest row.
        rate = (n_drawn / totals)[codes]
        start = self._lots(~distinct)[codes]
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

    def _lots(self, keys: np.ndarray) -> np.ndarray:
        return pd.util.hash_array(keys + np.uint64(self.seed)) / 2.0**64

    def _row_keys(self, part: pd.DataFrame) -> np.ndarray:
        keys = np.zeros(len(part), np.uint64)
        for name in self.columns if self.share < 1 else ():
            if name in part.columns:  # Logs names those that are absent
                keys = pd.util.hash_array(keys + _cell_keys(column(part, name, "named")))
        return keys


def _copies(number: int, keys: np.ndarray) -> pd.DataFrame:
    distinct, copies = np.unique(keys, return_counts=True)
    return pd.DataFrame({"key": distinct, "copies": copies, "partition": number})


def _one_row_of_each(actions: Sequence[Any], censuses: Sequence[_Census]) -> list[list[int]]:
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
