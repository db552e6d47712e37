"""How numba kernels are compiled: once per installation, never per problem."""

import hashlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from numba.core import callconv

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


class _StrictErrorModel(callconv.NumpyErrorModel):
    """NumPy's handling of division by zero, under a name that no other library uses.

    numba compiles helpers such as ``x**2`` once per process and error model, with the `fastmath`
    of whoever needs them first. Under a shared model, importing another library could change how
    these kernels round, and the cache would keep that change.
    """


callconv.error_models["bayesdecide"] = _StrictErrorModel


def compilers(sources: Iterable[Path], **options: Any) -> tuple[Decorator, Decorator]:
    """Return decorators for the functions that Python calls, and for those that only kernels call.

    numba's cache notices edits to a kernel's own file but not to the kernels and constants that it
    uses. Naming each entry after all the `sources` keeps an updated checkout from running old code.

    Arithmetic is strict, so every operation rounds where the source says. A chain magnifies any
    change in the last digit, so only then does a seed fix the draws, whichever process compiled.
    """
    text = b"".join(path.read_bytes() for path in (Path(__file__), *sources))
    digest = hashlib.sha256(text).hexdigest()[:8]
    options |= {"error_model": "bayesdecide", "no_cfunc_wrapper": True, "fastmath": False}

    def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
        function.__qualname__ += f"_{digest}"
        compiled = numba.njit(nogil=True, **options)(function)
        # numba tries the package's folder and then the user's. With neither, each process compiles.
        with suppress(RuntimeError):
            compiled.enable_caching()
        return compiled

    # Left as calls, these resolve to a slower copy when read from the cache.
    hidden: dict[str, Any] = options | {"no_cpython_wrapper": True, "forceinline": True}
    return kernel, numba.njit(**hidden)
