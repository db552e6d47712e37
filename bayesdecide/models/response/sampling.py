"""Running the fast sampler's chains side by side until they have converged."""

import math
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from rich.progress import Progress

from bayesdecide.messages.progress import progress_bar
from bayesdecide.models.base import Run, Samples
from bayesdecide.models.convergence import LEAST_ESS, Convergence, check
from bayesdecide.models.response.model import ResponseModel
from bayesdecide.models.response.runner import Chain, Draw
from bayesdecide.models.response.term_draws import TermDraws
from bayesdecide.runtime.parallel import in_parallel

_WARM_UP = 200  # sweeps; too few shows in R-hat, and the oldest draws are then dropped
_LATER_WARM_UP = _WARM_UP // 3  # a later stage starts near the posterior
_FIRST_STAGE_ROWS = 4000  # at least; fewer are quicker, and show less of the interactions
_STAGE_GROWTH = 3  # in rows, from one stage to the next
_NON_CONJUGATE_THIN = 4  # such a sweep moves about a quarter as far as a conjugate one

# Only moves on product terms touch the rows, and with many rows a few such moves often suffice.
_MOST_ROWS_FOR_FULL_SEARCH = 20_000
_LEAST_SEARCH_SHARE = 0.25

# A run is extended to aim above the ESS that it needs, since the ESS is itself a noisy estimate. The
# limits, as multiples of its length, trade the cost of more checks against that of overshooting.
_ESS_AIM = 1.3
_LEAST_EXTENSION = 0.5
_MOST_EXTENSION = 2
_STILL_WARMING = 1.1  # an R-hat above which the oldest third of the draws are dropped as warm-up


class _Stage(NamedTuple):
    """A part of the warm-up, on so many of the rows."""

    rows: int
    sweeps: int


class _StoppedError(Exception):
    """Unwinds a chain's thread after an interrupt."""


class _ParallelChains:
    """Chains that advance in step, each on a thread, under one progress bar."""

    def __init__(self, run: Run, bar: Progress, planned_sweeps: int) -> None:
        self.sweeps = 0  # of each chain, so far
        self._seeds = np.random.SeedSequence(run.seed).spawn(run.chains)
        self._chains: list[Chain] = []
        self._stop = threading.Event()
        self._shows_progress = run.progress
        self._planned_sweeps = planned_sweeps
        self._bar = bar
        self._task = bar.add_task("Sampling")

    def warm_up(self, model: ResponseModel, stage: _Stage) -> None:
        """Start each chain on a stage's rows, from where it stopped on fewer, and tune it."""
        seeds = self._seeds
        if stage.rows < len(model.trial.y):
            model = replace(model, trial=model.trial.sample(stage.rows))
            seeds = [seed.spawn(1)[0] for seed in seeds]
        designs = model.designs()

        def start(index: int) -> Chain:
            earlier = self._chains[index] if self._chains else None
            return Chain(model, designs, seeds[index], earlier)

        self._chains = list(in_parallel(start, range(len(seeds))))
        self._advance(partial(Chain.warm_up, sweeps=stage.sweeps, tick=self._tick), stage.sweeps)

    def sample(self, draws: int, thin: int, search_share: float = 1.0) -> list[list[Draw]]:
        """Return each chain's next draws."""
        work = partial(
            Chain.sample, draws=draws, thin=thin, tick=self._tick, search_share=search_share
        )
        return self._advance(work, draws * thin)

    def describe(self, description: str) -> None:
        self._bar.update(self._task, description=description)

    def _advance[T](self, work: Callable[[Chain], T], sweeps: int) -> list[T]:
        self.sweeps += sweeps
        total = len(self._chains) * max(self.sweeps, self._planned_sweeps)
        self._bar.update(self._task, total=total)
        return list(in_parallel(work, self._chains, on_failure=self._stop.set))

    def _tick(self) -> None:
        if self._stop.is_set():
            raise _StoppedError
        if self._shows_progress:
            self._bar.advance(self._task)


def sample_gibbs(model: ResponseModel, run: Run) -> tuple[Samples, Convergence]:
    """Sample, and go on while that has not converged, to at most ``2 ** patience`` times as long."""
    n_rows = len(model.trial.y)
    if all(part.likelihood.conjugate for part in model.parts):
        stages = _stages(n_rows)
        thin = 1
        search_share = float(np.clip(_MOST_ROWS_FOR_FULL_SEARCH / n_rows, _LEAST_SEARCH_SHARE, 1))
    else:
        stages = [_Stage(rows=n_rows, sweeps=_WARM_UP)]
        thin = _NON_CONJUGATE_THIN
        search_share = 1.0
    warm_up_sweeps = sum(stage.sweeps for stage in stages)
    most_sweeps = warm_up_sweeps + thin * run.draws * 2**run.patience

    with progress_bar(shown=run.progress) as bar:
        chains = _ParallelChains(run, bar, planned_sweeps=warm_up_sweeps + thin * run.draws)
        for stage in stages:
            chains.warm_up(model, stage)
        kept = chains.sample(run.draws, thin, search_share)
        while True:
            samples = _evenly_spaced(kept, run.draws)
            convergence = check(model, samples, run.chains, chains.sweeps)
            sweeps_left = most_sweeps - chains.sweeps
            if convergence.enough(run.chains * run.draws) or sweeps_left < 2 * thin:
                return samples, convergence

            chains.describe(f"Sampling longer ({convergence})")
            more_sweeps = min(len(kept[0]) * thin * _extension(convergence), sweeps_left)
            if convergence.rhat > _STILL_WARMING:
                kept = [draws[len(draws) // 3 :] for draws in kept]
            # At most twice the draws that are wanted are held. Halving keeps the latest.
            while len(kept[0]) + more_sweeps / thin > 2 * run.draws:
                kept = [draws[::-2][::-1] for draws in kept]
                thin *= 2
            more_draws = max(int(more_sweeps / thin), run.draws - len(kept[0]), 1)
            kept = [
                old + new for old, new in zip(kept, chains.sample(more_draws, thin), strict=True)
            ]


def stacked(draws: Sequence[Draw]) -> Samples:
    """Stack the draws, without the slots for product terms that none of them fills."""
    samples = {name: np.array([draw[name] for draw in draws]) for name in draws[0]}
    for name in draws[0]:
        response = name.removesuffix("_coefficient")  # other names have no terms
        terms = TermDraws.of(samples, response)
        if terms is not None:
            samples |= terms.trimmed().as_samples(response)
    return samples


def _stages(n_rows: int) -> list[_Stage]:
    """Return the stages of the warm-up, which starts on a sample of the rows.

    With many rows a chain keeps the first shape that it finds for an interaction, and patches its
    errors with more terms. With few it moves freely between shapes, and cheaply.
    """
    sizes = [n_rows]
    while sizes[0] >= _STAGE_GROWTH * _FIRST_STAGE_ROWS:
        sizes.insert(0, math.ceil(sizes[0] / _STAGE_GROWTH))
    first, *later = sizes
    return [_Stage(first, _WARM_UP), *(_Stage(size, _LATER_WARM_UP) for size in later)]


def _evenly_spaced(kept: list[list[Draw]], n_draws: int) -> Samples:
    """Stack this many of each chain's draws."""
    positions = np.linspace(0, len(kept[0]) - 1, n_draws).round().astype(int)
    return stacked([draws[position] for draws in kept for position in positions])


def _extension(convergence: Convergence) -> float:
    """Return how much longer to sample, as a multiple of the sweeps that the kept draws span."""
    needed = _ESS_AIM * LEAST_ESS / convergence.ess - 1
    return float(np.clip(needed, _LEAST_EXTENSION, _MOST_EXTENSION))
