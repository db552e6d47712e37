"""Actions for a table in partitions, which stay with the workers."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayesdecide.core.diagnostics import Diagnostic
from bayesdecide.core.display import Shown
from bayesdecide.core.errors import InputError
from bayesdecide.core.text import count, number, percent
from bayesdecide.decision.tally import INTERVAL
from bayesdecide.partitioned.tables import Partitions, Parts, computed, each, joined
from bayesdecide.solvers.readings import limit_lines
from bayesdecide.storage.spreadsheets import beside


@dataclass(frozen=True, eq=False, repr=False)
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
    _table: Partitions
    _results: Parts

    def to_frame(self) -> Any:
        """Return a Dask DataFrame of the table's own columns, and each unit's results after them."""
        return joined(each(beside, self._table.cells, self._results))

    def to_parquet(self, folder: str | PathLike[str]) -> None:
        """Write that table, a file for each partition, to a new folder that all workers can reach."""
        if Path(folder).exists() and any(Path(folder).iterdir()):
            raise InputError(f"{folder} is not empty, and its files would mix with these.")
        Path(folder).mkdir(parents=True, exist_ok=True)
        digits = len(str(len(self._results) - 1))  # so that the names sort in the rows' order
        paths = [
            Path(folder, f"part.{i:0{digits}}.parquet").absolute()
            for i in range(len(self._results))
        ]
        computed(each(_write, self._table.cells, self._results, paths))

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


@dataclass(frozen=True, eq=False, repr=False)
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
    _gain_draws: Callable[[], np.ndarray]

    @cached_property
    def interval(self) -> tuple[float, float]:
        """The 95% interval of `gain`. It takes another pass over the table."""
        low, high = np.quantile(self._gain_draws(), INTERVAL)
        return float(low), float(high)

    def _findings(self) -> list[str]:
        gain = f"The model's estimate of the gain over {self.baseline!r} is {number(self.gain)} per unit."
        return [
            gain,
            *[f"No choice is better by more than {number(self.gap)} per unit."] * (self.gap > 0),
        ]


def _write(cells: pd.DataFrame, results: pd.DataFrame, path: Path) -> None:
    beside(cells, results).to_parquet(
        path, index=any(name is not None for name in cells.index.names)
    )
