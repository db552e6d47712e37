"""Actions for a table in partitions, which stay with the workers."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property, partial
from os import PathLike
from pathlib import Path

import dask.dataframe
import numpy as np
import pandas as pd
from dask.dataframe.utils import clear_known_categories

from bayesdecide.decision.bayes.summary import INTERVAL
from bayesdecide.decision.results.in_partitions import KeptByWorkers
from bayesdecide.errors import InputError
from bayesdecide.messages.diagnostics import Diagnostic
from bayesdecide.messages.display import NotebookDisplay
from bayesdecide.messages.text import count, number, percent
from bayesdecide.partitioned.tables import Partitions
from bayesdecide.partitioned.tasks import Parts, Stored, computed, for_each_partition, joined
from bayesdecide.partitioned.writing import frame_with_results, refuse_inside, write_parts
from bayesdecide.policies.limit_use import limit_lines

_SHOWN_ACTIONS = 8  # the commonest; a grid of doses would otherwise fill the screen


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PartitionedActions(NotebookDisplay, KeptByWorkers):
    """The result of `partitioned.apply`.

    Attributes
    ----------
    counts : pandas.Series
        How many units get each action.
    limits : pandas.DataFrame
        As in `Policy.limits`, over the whole table.
    diagnostics : tuple of Diagnostic
        Reasons for caution, such as units unlike any that were learned from.
    """

    counts: pd.Series
    limits: pd.DataFrame
    diagnostics: tuple[Diagnostic, ...]
    _labels: tuple[Hashable, ...]
    _table: Partitions
    _results: Stored  # a DataFrame for each partition, with each action as its position

    def to_frame(self) -> dask.dataframe.DataFrame:
        """Return a Dask DataFrame of the table's own columns, and each unit's results after them."""
        parts = for_each_partition(frame_with_results, self._table.frames, self._labelled_results())
        (template,) = computed(for_each_partition(_template_of, parts[:1]))
        return joined(parts, like=template)

    def to_parquet(self, folder: str | PathLike[str]) -> None:
        """Write that table, a file for each partition, to a new folder that all workers can reach."""
        if "://" in str(folder):
            raise InputError(f"{folder} is not a local folder. Use to_frame().to_parquet(...).")
        refuse_inside(Path(folder), source=self._table.folder)
        write_parts(self._table.originals, self._labelled_results(), Path(folder))

    def _labelled_results(self) -> Parts:
        return for_each_partition(partial(_labelled, pd.Index(self._labels)), self._results)

    def __repr__(self) -> str:
        n_units = int(self.counts.sum())
        commonest = self.counts[self.counts > 0].nlargest(_SHOWN_ACTIONS)
        lines = [
            f"Actions for {count(n_units, 'unit')} in {count(len(self._results), 'partition')}"
        ]
        for action, n_chosen in zip(commonest.index.tolist(), commonest, strict=True):
            lines.append(f"  {action!r}: {n_chosen:,} ({percent(n_chosen / n_units)})")
        lines += self._gain_lines()
        lines += limit_lines(self.limits)
        lines += [f"! {diagnostic}" for diagnostic in self.diagnostics]
        return "\n".join(lines)

    def _gain_lines(self) -> list[str]:
        """A rule alone has no model from which to estimate a gain."""
        return []


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PartitionedDecision(PartitionedActions):
    """The result of `partitioned.decide`, which also has `counts`, `limits` and `diagnostics`.

    It is not a `Decision`, which holds every unit's action in memory. To evaluate, report or study a
    decision, make it with `bayesdecide.decide` on a sample of the table.

    Attributes
    ----------
    baseline : label
        The action that gains are measured against.
    gain : float
        The expected gain per unit over the baseline for everyone.
    status, gap
        As in `Policy`.
    """

    baseline: Hashable
    gain: float
    status: str
    gap: float
    _gain_draws: Callable[[pd.DataFrame, pd.DataFrame], np.ndarray]  # from units and results

    @cached_property
    def interval(self) -> tuple[float, float]:
        """The 95% interval of `gain`. It takes another pass over the table."""
        totals = computed(for_each_partition(self._gain_draws, self._table.units, self._results))
        low, high = np.quantile(np.sum(totals, axis=0) / self._table.n_rows, INTERVAL)
        return float(low), float(high)

    def _gain_lines(self) -> list[str]:
        gain = number(self.gain)
        lines = [f"The model's estimate of the gain over {self.baseline!r} is {gain} per unit."]
        if self.gap > 0:
            lines.append(f"No choice is better by more than {number(self.gap)} per unit.")
        return lines


def _labelled(actions: pd.Index, results: pd.DataFrame) -> pd.DataFrame:
    """Replace each action's position by its label."""
    return results.assign(action=actions.take(results["action"].to_numpy()).array)


def _template_of(frame: pd.DataFrame) -> pd.DataFrame:
    """Return a partition's columns without rows, or categories, which may differ in other partitions."""
    return clear_known_categories(frame.iloc[:0].copy())
