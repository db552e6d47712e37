"""How numba kernels are compiled: once per installation, never per problem."""

import hashlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def compilers(sources: Iterable[Path], **options: Any) -> tuple[Decorator, Decorator]:
    """Return decorators for the functions that Python calls, and for those that only kernels call.

    numba's cache notices edits to a kernel's own file but not to the kernels and constants that it
    uses. Naming each entry after all the `sources` keeps an updated checkout from running old code.
    """
    text = b"".join(path.read_bytes() for path in (Path(__file__), *sources))
    digest = hashlib.sha256(text).hexdigest()[:8]
    options |= {"error_model": "numpy", "no_cfunc_wrapper": True}

    def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
        function.__qualname__ += f"_{digest}"
        compiled = numba.njit(nogil=True, **options)(function)
        # numba tries the package's folder and then the user's. With neither, each process compiles.
        with suppress(RuntimeError):
            compiled.enable_caching()
        return compiled

    # Left as calls, these resolve to one copy when just compiled and to another when read from the
    # cache. The second is slower and rounds differently, so a seed's first run would be unlike the rest.
    hidden: dict[str, Any] = options | {"no_cpython_wrapper": True, "forceinline": True}
    return kernel, numba.njit(**hidden)
