"""Running a study's jobs: here, on the local cores or on any executor, and resuming after a stop.

A job is a number, and its result is a dict of plain arrays. It depends on nothing but that number,
so neither where it runs nor in what order can change a study.
"""

import pickle
import time
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, wait
from dataclasses import dataclass
from functools import lru_cache
from os import PathLike
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from bayesdecide.errors import InputError
from bayesdecide.messages.progress import progress_bar
from bayesdecide.runtime.atomic_writing import replacing
from bayesdecide.runtime.fingerprint import fingerprint
from bayesdecide.runtime.parallel import cores
from bayesdecide.runtime.pickling import pickled
from bayesdecide.version import __version__

Arrays = dict[str, np.ndarray]
Work = Callable[[int], Arrays]
JobResult = Arrays | str  # a failed job leaves the reason

_WORTH_PROCESSES = 12.0  # seconds of remaining work; starting a process and its imports takes a few
_MOST_PROCESSES = 16  # each holds its own copy of the work and the libraries
# The finished jobs of a study that was stopped, so that the same call after Ctrl-C goes on from there.
_interrupted: dict[str, dict[int, JobResult]] = {}


@dataclass(frozen=True)
class Runner:
    """Where a study runs, where it keeps finished jobs, and whether it shows its progress.

    Attributes
    ----------
    executor : concurrent.futures.Executor or Dask client, optional
    checkpoint : path, optional
        A folder. Each study has a folder inside it, with a file of arrays for each finished job.
    progress : bool
    """

    executor: Any = None
    checkpoint: str | PathLike[str] | None = None
    progress: bool = True

    def __post_init__(self) -> None:
        if self.executor is not None and not hasattr(self.executor, "submit"):
            raise InputError(
                "executor must be a concurrent.futures executor or a Dask client, not "
                f"{type(self.executor).__name__}."
            )

    def run(self, work: Work, jobs: int, label: str) -> list[JobResult]:
        """Return every job's result, in order. Only those not finished earlier are run."""
        if jobs == 0:
            return []
        # Other code may give other results, so jobs are reused only by the code that ran them.
        key = fingerprint((__version__, work, jobs))
        folder = None if self.checkpoint is None else Path(self.checkpoint, key)
        results = _interrupted.get(key, {})
        if folder is not None:
            results |= _read_checkpoint(folder, jobs)
        _interrupted.clear()
        _interrupted[key] = results
        waiting = [job for job in range(jobs) if not isinstance(results.get(job), dict)]
        with progress_bar(shown=self.progress) as progress:
            bar = progress.add_task(label, total=jobs, completed=jobs - len(waiting))
            for job, result in self._run_jobs(work, waiting):
                results[job] = result
                if folder is not None and not isinstance(result, str):
                    _write_checkpoint(folder, job, result)
                progress.advance(bar)
        _interrupted.pop(key, None)
        return [results[job] for job in range(jobs)]

    def _run_jobs(self, work: Work, waiting: list[int]) -> Iterator[tuple[int, JobResult]]:
        if self.executor is None:
            return _run_locally(work, waiting)
        is_dask_client = hasattr(self.executor, "get_executor")
        executor = self.executor.get_executor() if is_dask_client else self.executor
        return _submit(lambda: executor, pickled(work), waiting, most_running=len(waiting))


def _run_locally(work: Work, waiting: list[int]) -> Iterator[tuple[int, JobResult]]:
    """Run jobs in this process, until their time shows that starting other processes would pay."""
    shortest_seconds = np.inf
    while waiting:
        job = waiting.pop(0)
        start = time.perf_counter()
        yield job, _attempt(work, job)
        shortest_seconds = min(shortest_seconds, time.perf_counter() - start)
        seconds_left = shortest_seconds * len(waiting)
        if cores() > 1 and len(waiting) > 1 and seconds_left > _WORTH_PROCESSES:
            try:
                pickled_work = pickled(work)
            except Exception:  # what cannot be sent to a process runs here
                continue
            yield from _run_in_processes(pickled_work, waiting)
            return


def _run_in_processes(pickled_work: bytes, waiting: list[int]) -> Iterator[tuple[int, JobResult]]:
    from loky import get_reusable_executor  # needs no __main__ guard, unlike the built-in pool

    n_processes = min(cores(), _MOST_PROCESSES, len(waiting))
    return _submit(
        lambda: get_reusable_executor(n_processes),
        pickled_work,
        waiting,
        most_running=n_processes + 1,
    )


def _submit(
    get_executor: Callable[[], Executor], pickled_work: bytes, waiting: list[int], most_running: int
) -> Iterator[tuple[int, JobResult]]:
    """Yield results as they finish. `get_executor` may replace a pool that has broken.

    A job that kills its process takes others with it, so each lost job is tried again alone.
    """
    running: dict[Future[JobResult], int] = {}
    lost: list[int] = []
    try:
        while waiting or running:
            while waiting and len(running) < most_running:
                job = waiting.pop(0)
                try:
                    running[get_executor().submit(_attempt_pickled, pickled_work, job)] = job
                except BrokenExecutor:
                    lost.append(job)
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                job = running.pop(future)
                if future.cancelled() or future.exception():
                    lost.append(job)
                else:
                    yield job, future.result()
    finally:
        for future in running:
            future.cancel()
    for job in sorted(lost):
        try:
            result = get_executor().submit(_attempt_pickled, pickled_work, job).result()
        except Exception as error:
            result = reason(error)
        yield job, result


def reason(error: Exception) -> str:
    """Say briefly why a job failed."""
    return str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"


def _attempt(work: Work, job: int) -> JobResult:
    try:
        return work(job)
    except Exception as error:  # one failure must not lose the other jobs
        return reason(error)


def _attempt_pickled(pickled_work: bytes, job: int) -> JobResult:
    return _attempt(_unpickled(pickled_work), job)


@lru_cache(maxsize=1)
def _unpickled(pickled_work: bytes) -> Work:
    return pickle.loads(pickled_work)


def _write_checkpoint(folder: Path, job: int, arrays: Arrays) -> None:
    with replacing(folder / f"{job}.npz") as path, path.open("wb") as file:
        np.savez_compressed(file, allow_pickle=False, **arrays)


def _read_checkpoint(folder: Path, n_jobs: int) -> dict[int, JobResult]:
    results: dict[int, JobResult] = {}
    for job in range(n_jobs):
        try:
            with (folder / f"{job}.npz").open("rb") as file:
                results[job] = dict(np.load(file, allow_pickle=False))
        except OSError, ValueError, EOFError, BadZipFile:
            continue  # a file that is missing or damaged only means that its job runs again
    return results
