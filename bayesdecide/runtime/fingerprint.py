"""A digest of what a piece of work depends on, which is the same in the next process.

A pickle would not do: it holds memory layout, caches and the name of a notebook's cell.

The digest is a key to a cache, and no format. It covers code and the names of classes, since two
losses with the same fields may differ in nothing else. After an edit or a rename the work therefore
runs again, and never takes the results of other code.
"""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass
from functools import cached_property, partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

_KNOWN_BY_REPR = (str, bytes, int, float, complex, np.generic, range, slice, type(None))
_HEX_DIGITS = 20  # 80 bits: short enough for a folder's name, and too many to collide by chance
_LENGTH_BYTES = 8


def fingerprint(value: object) -> str:
    """Return a digest of data, settings, and functions with the values that they refer to."""
    digest = hashlib.sha256()
    for chunk in _chunks(value, ancestors=set()):
        # With its length in front, no chunk can run into the next.
        digest.update(len(chunk).to_bytes(_LENGTH_BYTES) + chunk)
    return digest.hexdigest()[:_HEX_DIGITS]


def _chunks(value: object, ancestors: set[int]) -> Iterator[bytes]:
    """Yield bytes that tell a value from others. `ancestors` has the ids of those that contain it."""
    yield type(value).__name__.encode()
    if isinstance(value, _KNOWN_BY_REPR):
        yield repr(value).encode()
    elif isinstance(value, np.ndarray) and value.dtype != object:
        yield str((value.shape, value.dtype)).encode()
        yield value.tobytes()
    elif isinstance(value, type | ModuleType):
        yield value.__name__.encode()
    elif id(value) not in ancestors:  # objects may refer to each other
        ancestors.add(id(value))
        for part in _contents(value):
            yield from _chunks(part, ancestors)
        ancestors.remove(id(value))


def _contents(value: Any) -> list[object]:
    """Return what a value consists of. A class can say that for itself, in a method `identity`."""
    if hasattr(type(value), "identity"):
        return [value.identity()]
    if isinstance(value, pd.DataFrame | pd.Series | pd.Index):
        row_hashes = pd.util.hash_pandas_object(value).to_numpy()
        return [row_hashes, [str(name) for name in getattr(value, "columns", ())]]
    if isinstance(value, xr.DataArray):
        return [value.to_numpy(), [value.get_index(name) for name in value.dims]]
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, set | frozenset):
        return [*sorted(map(fingerprint, value))]
    if isinstance(value, list | tuple | np.ndarray):
        return list(value)
    if isinstance(value, CodeType):
        return [value.co_code, value.co_consts, value.co_names]
    if isinstance(value, FunctionType):
        return _function_contents(value)
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if is_dataclass(value):
        return [getattr(value, field.name) for field in fields(value)]
    return _attributes(value) or [getattr(value, "__name__", None)]


def _attributes(value: object) -> list[object]:
    """Return an object's attributes with their names, apart from its caches."""
    return [
        (name, attribute)
        for name, attribute in getattr(value, "__dict__", {}).items()
        if not isinstance(getattr(type(value), name, None), cached_property)
    ]


def _function_contents(function: FunctionType) -> list[object]:
    """Return a function's code, defaults and closure, and for a user's own, the globals that it reads."""
    code = function.__code__
    is_installed = "site-packages" in code.co_filename
    is_ours = str(function.__module__).startswith("bayesdecide")
    globals_read = {}
    if not (is_installed or is_ours):
        globals_read = {name: function.__globals__.get(name) for name in _names_in(code)}
    closure = [cell.cell_contents for cell in function.__closure__ or ()]
    return [code, function.__defaults__, function.__kwdefaults__, closure, globals_read]


def _names_in(code: CodeType) -> Iterator[str]:
    """Yield the names that some code uses, and those of the functions defined inside it."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)
