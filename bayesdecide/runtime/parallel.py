"""Running independent jobs on the machine's cores."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

_MAX_THREADS = 8  # each holds a tile of draws, and past this the interpreter lock is the limit
_REUSED_BYTES = 30 * 2**20  # just under 32 MiB, the most to which glibc raises its mmap threshold
# Jobs submitted ahead. More keep the threads busier, and hold more results in memory.
_JOBS_PER_THREAD = 2
_LOCK = threading.Lock()
_blas_limiters: list[Any] = []  # threadpoolctl's one limiter, once for each caller that is inside


def in_parallel[Job, Result](
    work: Callable[[Job], Result],
    jobs: Iterable[Job],
    on_failure: Callable[[], None] = lambda: None,
) -> Iterator[Result]:
    """Yield ``work(job)`` in order, running only a few jobs ahead so that memory stays bounded.

    Threads suffice because NumPy and the compiled kernels release the interpreter lock. Unlike
    processes they need no ``__main__`` guard and copy no data. They cannot be killed, so after an
    error or an interrupt `on_failure` is called to ask long jobs to stop.
    """
    threads = min(cores(), _MAX_THREADS)
    # Once glibc has freed a block this large it reuses smaller ones. Until then it maps each tile's
    # arrays afresh, which takes longer than the arithmetic on them.
    np.empty(_REUSED_BYTES, np.uint8)
    with single_threaded_blas(), ThreadPoolExecutor(threads) as pool:
        running: deque[Future[Result]] = deque()
        try:
            for job in jobs:
                running.append(pool.submit(work, job))
                if len(running) > _JOBS_PER_THREAD * threads:
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()
        except BaseException:
            on_failure()
            raise


def runs(count: int, width: int) -> list[slice]:
    """Cut ``range(count)`` into slices of `width` positions, or of one if that is less than one."""
    width = max(1, width)
    return [slice(start, min(start + width, count)) for start in range(0, count, width)]


def cores() -> int:
    """Return how many cores this process may use."""
    return os.process_cpu_count() or 1


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Keep BLAS to one thread: its sums, and so the chains, then do not depend on the cores.

    The setting belongs to the process, so only the last thread to leave restores it.
    """
    with _LOCK:
        if _blas_limiters:
            _blas_limiters.append(_blas_limiters[0])
        else:
            _blas_limiters.append(_controller().limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        with _LOCK:
            limiter = _blas_limiters.pop()
            if not _blas_limiters:
                limiter.restore_original_limits()


@cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController()
