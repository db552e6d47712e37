"""A table in partitions, and running a function on each."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayesdecide.core.errors import InputError
from bayesdecide.core.tables import per_row, sampling_weights

try:
    import dask
    import dask.dataframe
except ImportError:
    raise InputError("Tables in partitions need Dask: pip install 'bayesdecide[dask]'.") from None

Parts = Sequence[Any]  # a delayed value for each partition


@dataclass(frozen=True, eq=False)
class Partitions:
    """The partitions that have rows: as they were given, and as they are read."""

    cells: Parts
    units: Parts
    sizes: np.ndarray

    @classmethod
    def of(
        cls, table: Any, read: Callable[[pd.DataFrame], pd.DataFrame] | None = None
    ) -> "Partitions":
        """Open a user's table."""
        if isinstance(table, Partitions):
            return table
        if isinstance(table, str | PathLike):
            table = _opened(table)
        if not isinstance(table, dask.dataframe.DataFrame):
            raise InputError(
                "The table must be a Dask DataFrame or a folder of Parquet files, not "
                f"{type(table).__name__}. A table in memory needs no partitions."
            )
        sizes = np.array(table.map_partitions(len).compute())
        cells = [part for part, size in zip(table.to_delayed(), sizes, strict=True) if size]
        if not cells:
            raise InputError("The table has no rows.")
        return cls(cells, each(read, cells) if read else cells, sizes[sizes > 0])

    def first_row(self) -> pd.DataFrame:
        """Return one unit, on which a request can be checked before the work starts."""
        return computed(each(lambda part: part.head(1), self.units[:1]))[0]


def _opened(path: str | PathLike[str]) -> Any:
    if "://" not in str(path) and not Path(path).exists():
        raise InputError(f"There is no folder {path}.")
    try:
        return dask.dataframe.read_parquet(path)
    except ValueError as error:
        raise InputError(f"{path} cannot be read as Parquet files: {error}") from error


def each(work: Callable[..., Any], *parts: Parts) -> Parts:
    """Plan a call for each partition. The function, with all that it holds, is sent once."""
    shared = dask.delayed([work], traverse=False)
    return [dask.delayed(_call)(shared, *own) for own in zip(*parts, strict=True)]


def computed(parts: Parts) -> list[Any]:
    """Run the calls, and fetch their results."""
    with _sending():
        return list(dask.compute(*parts))


def summed(parts: Parts) -> list[Any]:
    """Run calls that return tuples, and add them up in the partitions' order."""
    return [sum(own[1:], own[0]) for own in zip(*computed(parts), strict=True)]


def kept(parts: Parts) -> Parts:
    """Run the calls, and leave their results with the workers."""
    with _sending():
        return dask.persist(*parts)


def joined(parts: Parts) -> Any:
    """Return calls that give tables as one Dask DataFrame."""
    with _sending():
        return dask.dataframe.from_delayed(list(parts), verify_meta=False)


def raw_weights(weights: str | None, units: pd.DataFrame) -> np.ndarray:
    """Return a partition's weights as given, since only the whole table can scale them."""
    if weights is None:
        return np.ones(len(units))
    if (given := per_row(weights, units, "weight")).any():
        sampling_weights(weights, units)  # refuses negative ones
    return given


def _call(shared: list[Callable[..., Any]], *arguments: Any) -> Any:
    return shared[0](*arguments)


@contextmanager
def _sending() -> Iterator[None]:
    """A fit travels in the graph, from where a lost worker's share can be rebuilt. Dask finds that large."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        yield
