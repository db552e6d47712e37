"""Running a function on each partition, and keeping what it returns."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import dask
import dask.dataframe
import pandas as pd
from dask.delayed import Delayed

type Parts = Sequence[Any]  # a delayed or plain value for each partition


class Stored(tuple[Delayed, ...]):
    """Delayed values that are held by workers or in temporary files.

    Those end with the session, so a pickle fetches the values themselves.
    """

    def __reduce__(self) -> tuple[Any, ...]:
        return opaque, (computed(self),)


def for_each_partition(work: Callable[..., Any], *parts: Parts) -> Parts:
    """Plan a call for each partition. The function, with all that it holds, is sent once."""
    shared = dask.delayed([work], traverse=False, pure=False)
    call = dask.delayed(_call, pure=False)
    return [call(shared, *arguments) for arguments in zip(*parts, strict=True)]


def opaque(values: Iterable[Any]) -> Stored:
    """Wrap a value for each partition, so that Dask passes it on without looking inside."""
    return Stored(dask.delayed(value, traverse=False, pure=False) for value in values)


def computed(parts: Parts) -> list[Any]:
    """Run the calls, and fetch their results."""
    with _sending():
        return list(dask.compute(*parts))


def summed(parts: Parts) -> list[Any]:
    """Run calls that return tuples, and add them up in the partitions' order."""
    return [sum(terms[1:], terms[0]) for terms in zip(*computed(parts), strict=True)]


def persisted(parts: Parts) -> Stored:
    """Run the calls, and leave their results with the workers."""
    with _sending():
        return Stored(dask.persist(*parts))


def joined(parts: Parts, like: pd.DataFrame | None = None) -> dask.dataframe.DataFrame:
    """Return calls that give tables as one Dask DataFrame."""
    # By default Dask turns every column of objects into text, decimals and lists included.
    with _sending(), dask.config.set({"dataframe.convert-string": False}):
        return dask.dataframe.from_delayed(list(parts), meta=like, verify_meta=False)


def _call(shared: list[Callable[..., Any]], *arguments: Any) -> Any:
    return shared[0](*arguments)


@contextmanager
def _sending() -> Iterator[None]:
    """A fit travels in the graph, from where a lost worker's share can be rebuilt. Dask finds that large."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        yield
