"""A digest of what a piece of work depends on, which is the same in the next process.

A pickle would not do: it holds memory layout, caches and the name of a notebook's cell.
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

_PLAIN = (str, bytes, int, float, complex, np.generic, range, slice, type(None))


def fingerprint(value: Any) -> str:
    """Return a digest of data, settings, and functions with the values that they refer to."""
    digest = hashlib.sha256()
    for part in _parts(value, {}):
        digest.update(len(part).to_bytes(8) + part)
    return digest.hexdigest()[:20]


def _parts(value: Any, seen: dict[int, Any]) -> Iterator[bytes]:
    yield type(value).__name__.encode()
    if isinstance(value, _PLAIN):
        yield repr(value).encode()
    elif isinstance(value, np.ndarray) and value.dtype != object:
        yield from (str((value.shape, value.dtype)).encode(), value.tobytes())
    elif isinstance(value, type | ModuleType):
        yield value.__name__.encode()
    elif id(value) not in seen:
        seen[id(value)] = value  # objects may refer to each other
        for part in _contents(value):
            yield from _parts(part, seen)
        del seen[id(value)]


def _contents(value: Any) -> list[Any]:
    if hasattr(type(value), "identity"):
        return [value.identity()]
    if isinstance(value, pd.DataFrame | pd.Series | pd.Index):
        hashes = pd.util.hash_pandas_object(value).to_numpy()
        return [hashes, [str(name) for name in getattr(value, "columns", ())]]
    if isinstance(value, xr.DataArray):
        return [value.to_numpy(), [value.get_index(name) for name in value.dims]]
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, set | frozenset):
        return sorted(map(fingerprint, value))
    if isinstance(value, list | tuple | np.ndarray):
        return list(value)
    if isinstance(value, CodeType):
        return [value.co_code, value.co_consts, value.co_names]
    if isinstance(value, FunctionType):
        return _function(value)
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if is_dataclass(value):
        return [getattr(value, field.name) for field in fields(value)]
    held = getattr(value, "__dict__", {}).items()
    kept: list[Any] = [
        (k, v) for k, v in held if not isinstance(getattr(type(value), k, None), cached_property)
    ]
    return kept or [getattr(value, "__name__", None)]


def _function(function: FunctionType) -> list[Any]:
    codes, names = [function.__code__], dict[str, None]()
    for code in codes:
        codes += [inner for inner in code.co_consts if isinstance(inner, CodeType)]
        names |= dict.fromkeys(code.co_names)
    installed = "site-packages" in codes[0].co_filename or str(function.__module__).startswith(
        "bayesdecide"
    )
    used = {} if installed else {n: function.__globals__.get(n) for n in names}
    enclosed = [cell.cell_contents for cell in function.__closure__ or ()]
    return [codes[0], function.__defaults__, function.__kwdefaults__, enclosed, used]
