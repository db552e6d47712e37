"""Running a study's jobs: here, on the local cores or on any executor, and resuming after a stop.

A job is a number, and its result is a dict of plain arrays. It depends on nothing but that number,
so neither where it runs nor in what order can change a study.
"""

import pickle
import time
import zipfile
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from rich.progress import Progress

from bayesdecide.errors import InputError
from bayesdecide.runtime.atomic_writing import replacing
from bayesdecide.runtime.fingerprint import fingerprint
from bayesdecide.runtime.parallel import cores
from bayesdecide.runtime.pickling import pickled
from bayesdecide.version import __version__

Arrays = dict[str, np.ndarray]
Work = Callable[[int], Arrays]
Outcome = Arrays | str  # a failed job leaves the reason

_WORTH_PROCESSES = 12.0  # seconds of remaining work; starting a process and its imports takes a few
_MOST_PROCESSES = 16
_interrupted: dict[str, dict[int, Outcome]] = {}


@dataclass(frozen=True)
class Runner:
    """Where a study runs, where it keeps finished jobs, and whether it shows its progress."""

    executor: Any = None
    checkpoint: str | PathLike[str] | None = None
    progress: bool = True

    def __post_init__(self) -> None:
        if self.executor is not None and not hasattr(self.executor, "submit"):
            raise InputError(
                "executor must be a concurrent.futures executor or a Dask client, not "
                f"{type(self.executor).__name__}."
            )

    def run(self, work: Work, jobs: int, label: str) -> list[Outcome]:
        """Return every job's outcome, in order. Only those not finished earlier are run."""
        if jobs == 0:
            return []
        key = fingerprint((__version__, work, jobs))
        folder = None if self.checkpoint is None else Path(self.checkpoint, key)
        done = _interrupted.pop(key, {}) | (_stored(folder, jobs) if folder else {})
        waiting = [job for job in range(jobs) if isinstance(done.get(job, ""), str)]
        _interrupted.clear()
        _interrupted[key] = done  # the same call after Ctrl-C picks up from here
        with Progress(transient=True, disable=not self.progress) as bar:
            search_problem = bar.add_task(label, total=jobs, completed=jobs - len(waiting))
            for job, outcome in self._outcomes(work, waiting):
                done[job] = outcome
                if folder and not isinstance(outcome, str):
                    with replacing(folder / f"{job}.npz") as path, path.open("wb") as file:
                        np.savez_compressed(file, allow_pickle=False, **outcome)
                bar.advance(search_problem)
        _interrupted.pop(key, None)
        return [done[job] for job in range(jobs)]

    def _outcomes(self, work: Work, waiting: list[int]) -> Iterator[tuple[int, Outcome]]:
        if self.executor is not None:
            executor = getattr(self.executor, "get_executor", lambda: self.executor)()
            yield from _spread(lambda: executor, pickled(work), waiting, len(waiting))
            return
        shortest, packed = np.inf, None
        while waiting and packed is None:
            start, job = time.perf_counter(), waiting.pop(0)
            yield job, _attempt(work, job)
            shortest = min(shortest, time.perf_counter() - start)
            if cores() > 1 and len(waiting) > 1 and shortest * len(waiting) > _WORTH_PROCESSES:
                with suppress(Exception):  # what cannot be sent to a process runs here
                    packed = pickled(work)
        if packed is not None:
            from loky import (
                get_reusable_executor,  # needs no __main__ guard, unlike the built-in pool
            )

            size = min(cores(), _MOST_PROCESSES, len(waiting))
            yield from _spread(lambda: get_reusable_executor(size), packed, waiting, size + 1)


def _spread(
    executor: Callable[[], Any], packed: bytes, waiting: list[int], ahead: int
) -> Iterator[tuple[int, Outcome]]:
    """Submit jobs. One that is lost with its process is tried again alone, to clear the innocent."""
    running: dict[Future[Outcome], int] = {}
    lost: list[int] = []
    try:
        while waiting or running:
            while waiting and len(running) < ahead:
                job = waiting.pop(0)
                try:
                    running[executor().submit(_attempt_packed, packed, job)] = job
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
            outcome = executor().submit(_attempt_packed, packed, job).result()
        except Exception as error:
            outcome = reason(error)
        yield job, outcome


def reason(error: Exception) -> str:
    """Say briefly why a job failed."""
    return str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"


def _attempt(work: Work, job: int) -> Outcome:
    try:
        return work(job)
    except Exception as error:  # one failure must not lose the other jobs
        return reason(error)


def _attempt_packed(packed: bytes, job: int) -> Outcome:
    return _attempt(_unpacked(packed), job)


@lru_cache(maxsize=1)
def _unpacked(packed: bytes) -> Work:
    return pickle.loads(packed)


def _stored(folder: Path, jobs: int) -> dict[int, Outcome]:
    found: dict[int, Outcome] = {}
    for job in range(jobs):
        # A file that is missing or damaged only means that its job runs again.
        unreadable = suppress(OSError, ValueError, EOFError, zipfile.BadZipFile)
        with unreadable, (folder / f"{job}.npz").open("rb") as file:
            found[job] = dict(np.load(file, allow_pickle=False))
    return found
