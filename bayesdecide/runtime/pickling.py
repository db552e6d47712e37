"""Letting results be pickled, for joblib and for caches.

A result holds local functions, and often a user's, which the standard pickler refuses. So it
hands that pickler its contents as cloudpickle writes them.
"""

import io
import pickle
from typing import Any, Self, SupportsIndex

import cloudpickle


class Picklable:
    """An object that any pickler can write, whatever functions it holds."""

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        return pickle.loads, (pickled(self),)

    def __copy__(self) -> Self:
        # The default would go through `__reduce_ex__`, and so copy everything inside too.
        duplicate = object.__new__(type(self))
        state: Any = self.__getstate__()
        vars(duplicate).update(state or {})
        return duplicate


class _Pickler(cloudpickle.Pickler):
    """Writes results inside others plainly, so that what they share is written once."""

    def reducer_override(self, value: object) -> Any:
        if isinstance(value, Picklable):
            return object.__reduce_ex__(value, pickle.HIGHEST_PROTOCOL)
        return super().reducer_override(value)


def pickled(value: object) -> bytes:
    """Return bytes that `pickle.loads` reads."""
    file = io.BytesIO()
    _Pickler(file).dump(value)
    return file.getvalue()
