"""Actions for a table in partitions, which stay with the workers."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from typing import Any

import dask.dataframe
import numpy as np
import pandas as pd
from dask.dataframe.utils import clear_known_categories

from bayesdecide.decision.bayes.summary import INTERVAL
from bayesdecide.errors import InputError
from bayesdecide.messages.diagnostics import Diagnostic
from bayesdecide.messages.display import Shown
from bayesdecide.messages.text import count, number, percent
from bayesdecide.partitioned.tables import Partitions
from bayesdecide.partitioned.tasks import Parts, Stored, computed, each, joined
from bayesdecide.partitioned.writing import frame_with_results, refuse_inside, write_parts
from bayesdecide.policies.limit_use import limit_lines


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PartitionedActions(Shown):
    """The result of `partitioned.apply`.

    Attributes
    ----------
    counts : pandas.Series
        How many units get each action.
    limits : pandas.DataFrame
        As in `Policy.limits`, over the whole table.
    diagnostics : tuple of Diagnostic
    """

    counts: pd.Series
    limits: pd.DataFrame
    diagnostics: tuple[Diagnostic, ...]
    _labels: tuple[Any, ...]
    _table: Partitions
    _results: Stored  # a DataFrame for each partition, with each action as its position

    def to_frame(self) -> dask.dataframe.DataFrame:
        """Return a Dask DataFrame of the table's own columns, and each unit's results after them."""
        parts = each(frame_with_results, self._table.frames, self._labelled_results())
        (like,) = computed(each(_without_rows, parts[:1]))
        return joined(parts, like=like)

    def to_parquet(self, folder: str | PathLike[str]) -> None:
        """Write that table, a file for each partition, to a new folder that all workers can reach."""
        if "://" in str(folder):
            raise InputError(f"{folder} is not a local folder. Use to_frame().to_parquet(...).")
        refuse_inside(Path(folder), source=self._table.folder)
        write_parts(self._table.originals, self._labelled_results(), Path(folder))

    def _labelled_results(self) -> Parts:
        return each(partial(_labelled, pd.Index(self._labels)), self._results)

    def __repr__(self) -> str:
        units, given = int(self.counts.sum()), self.counts[self.counts > 0].nlargest(8)
        lines = [
            f"Actions for {count(units, 'unit')} in {count(len(self._results), 'partition')}",
            *(
                f"  {a!r}: {n:,} ({percent(n / units)})"
                for a, n in zip(given.index.tolist(), given, strict=True)
            ),
            *self._findings(),
            *limit_lines(self.limits),
        ]
        return "\n".join([*lines, *(f"! {note}" for note in self.diagnostics)])

    def _findings(self) -> list[str]:
        return []


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PartitionedDecision(PartitionedActions):
    """The result of `partitioned.decide`, which also has `counts`, `limits` and `diagnostics`.

    Attributes
    ----------
    baseline : label
    gain : float
        The expected gain per unit over the baseline for everyone.
    status, gap
        As in `Policy`.
    """

    baseline: Any
    gain: float
    status: str
    gap: float
    _gain_draws: Callable[[pd.DataFrame, pd.DataFrame], np.ndarray]  # from units and results

    @cached_property
    def interval(self) -> tuple[float, float]:
        """The 95% interval of `gain`. It takes another pass over the table."""
        totals = computed(each(self._gain_draws, self._table.units, self._results))
        low, high = np.quantile(np.sum(totals, axis=0) / self._table.n_rows, INTERVAL)
        return float(low), float(high)

    def _findings(self) -> list[str]:
        gain = f"The model's estimate of the gain over {self.baseline!r} is {number(self.gain)} per unit."
        return [
            gain,
            *[f"No choice is better by more than {number(self.gap)} per unit."] * (self.gap > 0),
        ]


def _labelled(actions: pd.Index, results: pd.DataFrame) -> pd.DataFrame:
    return results.assign(action=actions.take(results["action"].to_numpy()).array)


def _without_rows(frame: pd.DataFrame) -> pd.DataFrame:
    """Other partitions may have other categories."""
    return clear_known_categories(frame.iloc[:0].copy())
