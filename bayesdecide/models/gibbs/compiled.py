"""How the kernels are compiled: once per installation, never per model."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba

# numba's cache notices edits to a kernel's own file but not to the kernels and constants that it
# uses. Naming each cache entry after all the sources keeps an updated checkout from running old code.
_HERE = Path(__file__).parent
_FILES = [*sorted(_HERE.glob("*.py")), *(_HERE.parent / f"{n}.py" for n in ("factors", "response"))]
_SOURCES = hashlib.sha256(b"".join(path.read_bytes() for path in _FILES)).hexdigest()[:8]
# Kernels allocate nothing, so they can do without numba's reference counting (_nrt), which would
# take most of the time of the short ones.
_OPTIONS: dict[str, Any] = {
    "_nrt": False,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "nsz"},
    "no_cfunc_wrapper": True,
}


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that Python calls, without the interpreter lock."""
    function.__qualname__ += f"_{_SOURCES}"
    return numba.njit(cache=True, nogil=True, **_OPTIONS)(function)


def inner(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that only kernels call, which is quicker than compiling a kernel."""
    options: dict[str, Any] = {**_OPTIONS, "no_cpython_wrapper": True}
    return numba.njit(**options)(function)
