"""Recognising the rows that a rule was learned from, since its performance on them is no evidence.

Rows are matched by a hash of what they hold. New rows match by chance about as often as the training rows
repeat among themselves, so only matches well beyond that rate count.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayesdecide.data.features import level_name
from bayesdecide.data.tables import parse_numbers
from bayesdecide.data.trial import Trial

# Saved rules hold signatures of this shape, so neither number can change.
_BUCKETS = 512
_SYMBOLS = 16  # a bucket keeps four bits, as one hexadecimal digit
_EMPTY_BUCKET = "-"
_MAX_REPEATED_SHARE = 0.5  # where most rows repeat, new rows overlap them anyway
_STANDARD_ERRORS = 4  # beyond the chance rate, which new rows then almost never reach
# The least variance of the number of matches, so that one match proves nothing at a rate of zero.
_VARIANCE_FLOOR = 0.2


@dataclass(frozen=True, eq=False)
class TrainingRows:
    """The rows that a rule was learned from.

    Attributes
    ----------
    table : pandas.DataFrame
    columns : tuple
        The columns that identify a row. The outcome and the action come first, unless there are `losses`.
    losses : numpy.ndarray, optional
        The (action, row) table from which a rule was learned, if it saw no outcomes.
    """

    table: pd.DataFrame
    columns: tuple[Hashable, ...]
    losses: np.ndarray | None = None

    @classmethod
    def of(cls, trial: Trial) -> TrainingRows:
        """Take a trial's complete rows."""
        features = [feature.name for feature in trial.covariates]
        table = trial.table
        if len(trial.rows) != len(table):
            table = table.iloc[np.sort(trial.rows)]
        return cls(table=table, columns=(trial.roles.outcome, trial.roles.action, *features))

    def seen(self, table: pd.DataFrame, roles: Sequence[Hashable]) -> np.ndarray:
        """Tell which rows of a table were among these. `roles` are its outcome and action."""
        if self.losses is not None:
            return self.positions(table) >= 0
        training_roles = self.columns[:2]
        new_roles = [
            name if name in table.columns else role
            for name, role in zip(training_roles, roles, strict=True)
        ]
        features = [name for name in self.columns[2:] if name in table.columns]
        training_hashes = _row_hashes(self.table, [*training_roles, *features])
        new_hashes = _row_hashes(table, [*new_roles, *features])

        same_content = (
            pd.Series(_made_unique(new_hashes)).isin(_made_unique(training_hashes)).to_numpy()
        )
        if same_content.all() and len(new_hashes) == len(training_hashes):
            return same_content
        # Matching labels are the sharper test, but the rows may have been shuffled and relabelled.
        same_label = self._positions_by_label(table, training_hashes, new_hashes) >= 0
        if same_label.any():
            return same_label
        overlaps = _exceeds_chance(
            pd.Series(new_hashes).isin(training_hashes).mean(),
            chance_rate=_repeated_share(training_hashes),
            size=min(len(new_hashes), len(training_hashes)),
        )
        return same_content if overlaps else np.zeros(len(table), bool)

    def positions(self, table: pd.DataFrame) -> np.ndarray:
        """Return where each row of a table stood among these, by its label and features, or -1."""
        shared = [name for name in self.columns if name in table.columns]
        training_hashes = _row_hashes(self.table, shared)
        new_hashes = _row_hashes(table, shared)
        return self._positions_by_label(table, training_hashes, new_hashes)

    def minhash_signature(self, features: Sequence[Hashable]) -> MinHashSignature | None:
        """Return what a saved rule keeps, from the columns that any evaluation of it will have."""
        if self.losses is not None:
            return None
        names = tuple(name for name in features if name in self.table.columns)
        hashes = _row_hashes(self.table, [*self.columns[:2], *names])
        return MinHashSignature(
            features=names,
            rows=len(hashes),
            repeats=_repeated_share(hashes),
            checksum=_checksum(hashes),
            signature=_signature(hashes),
        )

    def _positions_by_label(
        self, table: pd.DataFrame, training_hashes: np.ndarray, new_hashes: np.ndarray
    ) -> np.ndarray:
        """Pair the rows that agree in label and in content, unless chance explains them all."""
        position = pd.Index(_label_hashes(self.table)).get_indexer(_label_hashes(table))
        is_match = (position >= 0) & (training_hashes[position] == new_hashes)
        n_shared_labels = int((position >= 0).sum())
        if is_match.sum() < n_shared_labels:
            frequencies = pd.Series(training_hashes).value_counts(normalize=True)
            if not _exceeds_chance(
                is_match.sum() / n_shared_labels,
                chance_rate=float(frequencies @ frequencies),
                size=n_shared_labels,
            ):
                return np.full(len(table), -1)
        return np.where(is_match, position, -1)


@dataclass(frozen=True)
class MinHashSignature:
    """What a saved rule keeps of its training rows. No row can be read from it, or told to be in it.

    This is MinHash (Broder 1997) with one permutation (Li, Owen and Zhang 2012), keeping only the lowest
    bits of each minimum (Li and König 2010). Two tables agree in a bucket about as often as they share a
    row, and otherwise one time in 16.

    Attributes
    ----------
    features : tuple
        The columns that were hashed, after the outcome and the action.
    rows : int
    repeats : float
        The share of rows that equal another.
    checksum : str
        The sum of the rows' hashes, which recognises the same rows in any order.
    signature : str
        A hexadecimal digit for each of 512 buckets, or "-" for an empty one.
    """

    features: tuple[Hashable, ...]
    rows: int
    repeats: float
    checksum: str
    signature: str

    def seen(self, table: pd.DataFrame, roles: Sequence[Hashable]) -> np.ndarray:
        """Count every row as seen if the table overlaps the training rows, as which rows do is not known."""
        hashes = _row_hashes(table, [*roles, *self.features])
        agrees = [
            saved == new
            for saved, new in zip(self.signature, _signature(hashes), strict=True)
            if saved != _EMPTY_BUCKET or new != _EMPTY_BUCKET
        ]
        # By chance the share of distinct rows in common is under the share of rows that repeat.
        overlaps = self.repeats < _MAX_REPEATED_SHARE and _exceeds_chance(
            float(np.mean(agrees)), chance_rate=self.repeats + 1 / _SYMBOLS, size=len(agrees)
        )
        return np.full(len(table), overlaps or _checksum(hashes) == self.checksum)


def _row_hashes(table: pd.DataFrame, columns: Sequence[Hashable]) -> np.ndarray:
    hashes = np.zeros(len(table), np.uint64)
    for name in columns:
        hashes = pd.util.hash_array(hashes + _cell_hashes(table[name]))
    return hashes


def _cell_hashes(values: pd.Series) -> np.ndarray:
    """Hash cells alike whether their numbers came as text, as integers or in single precision."""
    parsed = parse_numbers(values)
    # Adding zero turns -0.0 into 0.0, whose bytes differ.
    number_hashes = pd.util.hash_array(parsed.astype(np.float32) + np.float32(0))
    if pd.api.types.is_numeric_dtype(values):
        return number_hashes
    codes, distinct = pd.factorize(values)
    words = np.array([*map(level_name, distinct), ""], object)
    is_word = np.isnan(parsed) & (codes >= 0)
    return np.where(is_word, pd.util.hash_array(words)[codes], number_hashes)


def _label_hashes(table: pd.DataFrame) -> np.ndarray:
    return _made_unique(pd.util.hash_pandas_object(table.index).to_numpy())


def _made_unique(hashes: np.ndarray) -> np.ndarray:
    """Tell repeats apart by their order."""
    series = pd.Series(hashes)
    if series.is_unique:
        return hashes
    return hashes + series.groupby(hashes, sort=False).cumcount().to_numpy(np.uint64)


def _repeated_share(hashes: np.ndarray) -> float:
    return float(pd.Series(hashes).duplicated(keep=False).mean())


def _exceeds_chance(share: float, *, chance_rate: float, size: int) -> bool:
    """Tell whether a share of matches among `size` comparisons is well above their rate by chance."""
    variance = (2 * chance_rate * (1 - chance_rate) + _VARIANCE_FLOOR / size) / size
    return bool(share > chance_rate + _STANDARD_ERRORS * np.sqrt(variance))


def _checksum(hashes: np.ndarray) -> str:
    return f"{int(hashes.sum()):x}"


def _signature(hashes: np.ndarray) -> str:
    buckets = hashes // np.uint64(_SYMBOLS) % np.uint64(_BUCKETS)
    minima = pd.Series(hashes).groupby(buckets).min()
    symbols = [_EMPTY_BUCKET] * _BUCKETS
    for bucket, minimum in minima.items():
        symbols[int(bucket)] = f"{int(minimum) % _SYMBOLS:x}"
    return "".join(symbols)
