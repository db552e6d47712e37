"""How the kernels are compiled: once per installation, never per model."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba

# numba's cache notices edits to a kernel's own file but not to the kernels that it calls. Naming
# each cache entry after all the sources keeps an updated checkout from running old code.
_SOURCES = hashlib.sha256(
    b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
).hexdigest()[:8]
_OPTIONS = {"error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz"}}


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that Python calls, without the interpreter lock."""
    function.__qualname__ += f"_{_SOURCES}"
    return numba.njit(cache=True, nogil=True, no_cfunc_wrapper=True, **_OPTIONS)(function)


def inner(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that only kernels call, which is quicker than compiling a kernel."""
    return numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)(function)
