"""A search's time: its limit, its progress bar, its threads, and stopping it."""

import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, suppress
from typing import Any, Self

import numpy as np

from bayesdecide.runtime.parallel import cores

OPEN_ENDED = (
    30.0  # seconds for a phase whose length cannot be foreseen, unless the user sets a limit
)
_QUIET = 2.0  # seconds before a progress bar appears
_WORTH_THREADS = 5e-4


class OutOfTimeError(Exception):
    """Unwinds a search. The best rule so far is in its goal."""


class Clock:
    """Compiled code cannot be interrupted, so it watches `flag`, which a timer or Ctrl-C raises."""

    def __init__(self, limit: float | None, progress: bool) -> None:
        self.limit, self.flag, self._progress = limit, np.zeros(1, np.uint8), progress
        self._start = time.perf_counter()
        self._exit = ExitStack()
        self._owner = threading.get_ident()
        self._deadline = np.inf
        self._bar: Any = None
        self._pool: ThreadPoolExecutor | None = None
        self._busy = self.interrupted = False

    def __enter__(self) -> Self:
        if self.limit is not None:
            self._stop_after(self.limit)
        return self

    def __exit__(self, *error: object) -> None:
        self.flag[0] = 1
        self._exit.close()

    @property
    def elapsed(self) -> float:
        """Seconds since the start."""
        return time.perf_counter() - self._start

    @property
    def remaining(self) -> float:
        """Seconds until the limit."""
        return max(0.0, self._deadline - self.elapsed)

    def open_ended(self, seconds: float = OPEN_ENDED) -> None:
        """Begin a phase that may never finish, and so gets a limit if there is none."""
        if self.limit is None and seconds + 3 * self.elapsed < self.remaining:
            self._stop_after(seconds + 3 * self.elapsed)

    def check(self) -> None:
        """Stop the search if its time is up."""
        if self.flag[0]:
            raise OutOfTimeError

    def show(self, doing: str, done: float) -> None:
        """Report the share of a phase that is done."""
        self.check()
        if self._progress and self.elapsed > _QUIET and threading.get_ident() == self._owner:
            if self._bar is None:
                from rich.progress import Progress

                self._bar = self._exit.enter_context(Progress(transient=True))
                self._bar.add_task("", total=1)
            self._bar.update(
                0, description=f"{doing} (Ctrl-C keeps the best so far)", completed=done
            )

    def map[Job, Result](
        self, work: Callable[[Job], Result], jobs: Iterable[Job], seconds: float
    ) -> list[Result]:
        """Do jobs that take about this long in all, in threads if that pays and they are free."""
        jobs = list(jobs)
        if (
            seconds < _WORTH_THREADS
            or self._busy
            or (seconds < 0.2 and (cores() == 1 or len(jobs) == 1))
        ):
            results = list(map(work, jobs))
        else:  # even one long job goes to a thread, which leaves this one free to hear Ctrl-C
            self._pool = self._pool or self._exit.enter_context(ThreadPoolExecutor(cores()))
            step = max(1, len(jobs) // cores()) if seconds < 0.02 else 1
            runs = [jobs[start : start + step] for start in range(0, len(jobs), step)]
            self._busy = True
            try:
                results = [
                    r for run in self._pool.map(lambda run: list(map(work, run)), runs) for r in run
                ]
            except BaseException:
                self.flag[0] = 1
                raise
            finally:
                self._busy = False
        self.check()
        return results

    def wait_for(self, work: Callable[[], object], doing: str) -> None:
        """Run one job that watches the flag, and let it finish even after Ctrl-C, to keep its result."""
        with ThreadPoolExecutor(1) as pool, suppress(OutOfTimeError):
            running = pool.submit(work)
            try:
                while wait([running], 0.2).not_done:
                    self.show(doing, self.elapsed / self._deadline)
            except KeyboardInterrupt:
                self.flag[0] = self.interrupted = True
        running.result()

    def _stop_after(self, seconds: float) -> None:
        self._deadline = self.elapsed + seconds
        timer = threading.Timer(seconds, self.flag.fill, [1])
        timer.daemon = True
        timer.start()
        self._exit.callback(timer.cancel)
