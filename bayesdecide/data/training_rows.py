"""Recognising the rows that a rule was learned from, since its score on them is no evidence.

Rows are matched by what they hold. Fresh rows match by chance about as often as the learned rows repeat
among themselves, so only matches well beyond that count.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayesdecide.data.features import level_name
from bayesdecide.data.tables import parse_numbers
from bayesdecide.data.trial import Trial

_BUCKETS, _SYMBOLS = 512, 16
_STANDARD_ERRORS = 4


@dataclass(frozen=True, eq=False)
class TrainingRows:
    """The rows themselves. `losses` is the (action, row) table of a rule that saw no outcomes."""

    table: pd.DataFrame
    columns: tuple[Hashable, ...]
    losses: np.ndarray | None = None

    @classmethod
    def of(cls, trial: Trial) -> TrainingRows:
        """Take a trial's complete rows. The outcome and the action come first."""
        names = (trial.roles.outcome, trial.roles.action, *(f.name for f in trial.described))
        whole = len(trial.rows) == len(trial.table)
        return cls(trial.table if whole else trial.table.iloc[np.sort(trial.rows)], names)

    def seen(self, table: pd.DataFrame, roles: Sequence[Hashable]) -> np.ndarray:
        """Tell which rows of a table were among these. `roles` are its outcome and action."""
        if self.losses is not None:
            return self.positions(table) >= 0
        shared = [name for name in self.columns[2:] if name in table.columns]
        theirs = [
            own if own in table.columns else role
            for own, role in zip(self.columns, roles, strict=False)
        ]
        ours = _hashes(self.table, [*self.columns[:2], *shared])
        new = _hashes(table, [*theirs, *shared])
        labelled = self._same_label(table, ours, new) >= 0
        paired = pd.Series(_numbered(new)).isin(_numbered(ours)).to_numpy()
        if paired.all() and len(new) == len(ours):
            return paired
        # Rows may have been shuffled and relabelled. Matching labels are the sharper tool if they survive.
        chance = _repeats(ours)
        beyond = _beyond(pd.Series(new).isin(ours).mean(), chance, min(len(new), len(ours)))
        return labelled if labelled.any() or not beyond else paired

    def positions(self, table: pd.DataFrame) -> np.ndarray:
        """Return where each row of a table stood among these, by its label and features, or -1."""
        shared = [name for name in self.columns if name in table.columns]
        return self._same_label(table, _hashes(self.table, shared), _hashes(table, shared))

    def _same_label(self, table: pd.DataFrame, ours: np.ndarray, new: np.ndarray) -> np.ndarray:
        labels = [
            _numbered(pd.util.hash_pandas_object(own.index).to_numpy())
            for own in (self.table, table)
        ]
        position = pd.Index(labels[0]).get_indexer(labels[1])
        same = (position >= 0) & (ours[position] == new)
        sizes = pd.Series(ours).value_counts(normalize=True)
        shared = int((position >= 0).sum())
        real = shared and (
            same.sum() == shared or _beyond(same.sum() / shared, float(sizes @ sizes), shared)
        )
        return np.where(same & bool(real), position, -1)

    def sketch(self, features: Sequence[Hashable]) -> MinHashSignature | None:
        """Return what a saved rule keeps, from the columns that any evaluation of it will have."""
        if self.losses is not None:
            return None
        names = tuple(name for name in features if name in self.table.columns)
        hashes = _hashes(self.table, [*self.columns[:2], *names])
        return MinHashSignature(
            names, len(hashes), _repeats(hashes), f"{int(hashes.sum()):x}", _signature(hashes)
        )


@dataclass(frozen=True)
class MinHashSignature:
    """A checksum and four bits for each of 512 samples. No row can be read from it, or told to be in it."""

    features: tuple[Hashable, ...]
    rows: int
    repeats: float
    checksum: str
    signature: str

    def seen(self, table: pd.DataFrame, roles: Sequence[Hashable]) -> np.ndarray:
        """Count every row as seen if the table overlaps the sketch's, since which rows do is not known."""
        hashes = _hashes(table, [*roles, *self.features])
        pairs = [
            (a, b) for a, b in zip(self.signature, _signature(hashes), strict=True) if a + b != "--"
        ]
        agree = float(np.mean([a == b for a, b in pairs]))
        # By chance the share of distinct rows in common is under the share of rows that repeat.
        overlaps = self.repeats < 0.5 and _beyond(agree, self.repeats + 1 / _SYMBOLS, len(pairs))
        return np.full(len(table), overlaps or f"{int(hashes.sum()):x}" == self.checksum)


def _hashes(table: pd.DataFrame, columns: Sequence[Hashable]) -> np.ndarray:
    """Hash rows alike whether their numbers came as text, as integers or in single precision."""
    total = np.zeros(len(table), np.uint64)
    for name in columns:
        values = table[name]
        own = pd.util.hash_array(parse_numbers(values).astype(np.float32) + np.float32(0))
        if not pd.api.types.is_numeric_dtype(values):
            codes, distinct = pd.factorize(values)
            words = np.array([*map(level_name, distinct), ""], object)
            own = np.where(
                np.isnan(parse_numbers(values)) & (codes >= 0),
                pd.util.hash_array(words)[codes],
                own,
            )
        total = pd.util.hash_array(total + own)
    return total


def _numbered(hashes: np.ndarray) -> np.ndarray:
    """Tell repeats apart by their order."""
    series = pd.Series(hashes)
    return (
        hashes
        if series.is_unique
        else hashes + series.groupby(hashes, sort=False).cumcount().to_numpy(np.uint64)
    )


def _repeats(hashes: np.ndarray) -> float:
    return float(pd.Series(hashes).duplicated(keep=False).mean())


def _beyond(share: float, chance: float, count: int) -> bool:
    return bool(
        share
        > chance + _STANDARD_ERRORS * np.sqrt((2 * chance * (1 - chance) + 0.2 / count) / count)
    )


def _signature(hashes: np.ndarray) -> str:
    least = pd.Series(hashes).groupby(hashes // np.uint64(_SYMBOLS) % np.uint64(_BUCKETS)).min()
    return "".join(
        f"{int(least[b]) % _SYMBOLS:x}" if b in least.index else "-" for b in range(_BUCKETS)
    )
