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
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:8]
    options |= {"error_model": "numpy", "no_cfunc_wrapper": True}

    def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
        function.__qualname__ += f"_{digest}"
        compiled = numba.njit(nogil=True, **options)(function)
        # numba tries the package's folder and then the user's. With neither, each process compiles.
        with suppress(RuntimeError):
            compiled.enable_caching()
        return compiled

    hidden: dict[str, Any] = options | {"no_cpython_wrapper": True}
    return kernel, numba.njit(**hidden)
