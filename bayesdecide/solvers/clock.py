"""A search's time: its limit, its progress bar, its threads, and stopping it."""

import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING, Self

import numpy as np

from bayesdecide.runtime.parallel import cores

if TYPE_CHECKING:
    from rich.progress import Progress

# Unless the user sets a limit, a phase whose length cannot be foreseen gets these seconds, plus a
# multiple of the time spent before it, so that a larger problem gets longer.
OPEN_ENDED_SECONDS = 30.0
_OPEN_ENDED_MULTIPLE = 3

_QUIET_SECONDS = 2.0  # before a progress bar appears, so that quick searches show none
_NOTICEABLE_SECONDS = 0.2  # the longest that the bar or Ctrl-C should be kept waiting
_MIN_THREADED_SECONDS = 5e-4  # less work does not repay handing it to threads
# Less work is dealt out in one batch a core; more is balanced job by job.
_MAX_BATCHED_SECONDS = 0.02


class OutOfTimeError(Exception):
    """Unwinds a search. The best rule so far is in its `SearchState`."""


class Clock:
    """Compiled code cannot be interrupted, so it watches `flag`, which a timer or Ctrl-C raises."""

    def __init__(self, limit: float | None, progress: bool) -> None:
        self.limit = limit
        self.flag = np.zeros(1, np.uint8)
        self.interrupted = False
        self._shows_progress = progress
        self._start = time.perf_counter()
        self._deadline = np.inf
        self._resources = ExitStack()
        self._calling_thread = threading.get_ident()
        self._bar: "Progress | None" = None
        self._pool: ThreadPoolExecutor | None = None
        self._pool_is_busy = False

    def __enter__(self) -> Self:
        if self.limit is not None:
            self._stop_after(self.limit)
        return self

    def __exit__(self, *error: object) -> None:
        self.flag[0] = 1
        self._resources.close()

    @property
    def elapsed(self) -> float:
        """Seconds since the start."""
        return time.perf_counter() - self._start

    @property
    def remaining(self) -> float:
        """Seconds until the limit."""
        return max(0.0, self._deadline - self.elapsed)

    def open_ended(self, seconds: float = OPEN_ENDED_SECONDS) -> None:
        """Begin a phase that may never finish, and so gets a limit if there is none."""
        allowed = seconds + _OPEN_ENDED_MULTIPLE * self.elapsed
        if self.limit is None and allowed < self.remaining:
            self._stop_after(allowed)

    def check(self) -> None:
        """Stop the search if its time is up."""
        if self.flag[0]:
            raise OutOfTimeError

    def show(self, doing: str, done: float) -> None:
        """Report the share of a phase that is done, and stop the search if its time is up."""
        self.check()
        is_due = self._shows_progress and self.elapsed > _QUIET_SECONDS
        if not is_due or threading.get_ident() != self._calling_thread:
            return
        if self._bar is None:
            from bayesdecide.messages.progress import progress_bar

            self._bar = self._resources.enter_context(progress_bar())
            self._bar.add_task("", total=1)
        description = f"{doing} (Ctrl-C keeps the best so far)"
        self._bar.update(self._bar.task_ids[0], description=description, completed=done)

    def map[Job, Result](
        self, work: Callable[[Job], Result], jobs: Iterable[Job], seconds: float
    ) -> list[Result]:
        """Do jobs that take about this long in all, in threads if that pays and they are free."""
        jobs = list(jobs)
        if self._threads_pay(len(jobs), seconds):
            batch_size = max(1, len(jobs) // cores()) if seconds < _MAX_BATCHED_SECONDS else 1
            results = self._map_in_threads(work, jobs, batch_size)
        else:
            results = [work(job) for job in jobs]
        self.check()
        return results

    def wait_for(self, work: Callable[[], object], doing: str) -> None:
        """Run one job that watches the flag, and let it finish even after Ctrl-C, to keep its result."""
        with ThreadPoolExecutor(1) as pool, suppress(OutOfTimeError):
            running = pool.submit(work)
            try:
                while wait([running], _NOTICEABLE_SECONDS).not_done:
                    self.show(doing, self.elapsed / self._deadline)
            except KeyboardInterrupt:
                self.flag[0] = 1
                self.interrupted = True
        running.result()

    def _threads_pay(self, n_jobs: int, seconds: float) -> bool:
        if self._pool_is_busy or seconds < _MIN_THREADED_SECONDS:
            return False
        # Even one long job goes to a thread, which leaves this one free to hear Ctrl-C.
        return seconds >= _NOTICEABLE_SECONDS or (cores() != 1 and n_jobs != 1)

    def _map_in_threads[Job, Result](
        self, work: Callable[[Job], Result], jobs: list[Job], batch_size: int
    ) -> list[Result]:
        if self._pool is None:
            self._pool = self._resources.enter_context(ThreadPoolExecutor(cores()))
        batches = [jobs[start : start + batch_size] for start in range(0, len(jobs), batch_size)]
        self._pool_is_busy = True
        try:
            by_batch = self._pool.map(lambda batch: [work(job) for job in batch], batches)
            return [result for results in by_batch for result in results]
        except BaseException:
            self.flag[0] = 1
            raise
        finally:
            self._pool_is_busy = False

    def _stop_after(self, seconds: float) -> None:
        self._deadline = self.elapsed + seconds
        timer = threading.Timer(seconds, self.flag.fill, [1])
        timer.daemon = True
        timer.start()
        self._resources.callback(timer.cancel)
