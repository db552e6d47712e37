"""Running the fast sampler's chains side by side until they have converged."""

import threading
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from rich.progress import Progress

from bayesdecide.models.base import Run, Samples
from bayesdecide.models.convergence import LEAST_ESS, Convergence, check
from bayesdecide.models.response.model import ResponseModel
from bayesdecide.models.response.sampler.runner import Chain, Draw
from bayesdecide.runtime.parallel import in_parallel

WARM_UP = 200
_FIRST_STAGE = 4000  # rows
_HURRIED_FROM, _LEAST_SEARCHING = 20_000, 0.25
_STILL_WARMING = 1.1  # an R-hat above which the oldest draws are dropped as more warm-up


class _StoppedError(Exception):
    """Unwinds a chain's thread after an interrupt."""


def sample_gibbs(model: ResponseModel, run: Run) -> tuple[Samples, Convergence]:
    """Sample, and go on while that has not converged, to at most ``2 ** patience`` times as long."""
    chains, draws, patience, seed, progress, _ = run
    seeds = np.random.SeedSequence(seed).spawn(chains)
    kept: list[list[Draw]] = [[] for _ in seeds]
    sweeps, stop = 0, threading.Event()
    # A tethered sweep moves about a quarter as far as a conjugate one.
    conjugate = all(part.likelihood.conjugate for part in model.parts)
    spacing, rows = 1 if conjugate else 4, len(model.trial.y)
    stages = _stages(rows) if conjugate else [(rows, WARM_UP)]
    planned = sum(warm_up for _, warm_up in stages) + spacing * draws
    with Progress(transient=True, disable=not progress) as bar:
        task = bar.add_task("Sampling")

        def tick() -> None:
            if stop.is_set():
                raise _StoppedError
            if progress:
                bar.advance(task)

        def advance(work: Callable[[Chain], Any], more: int) -> list[Any]:
            nonlocal sweeps
            sweeps += more
            bar.update(task, total=chains * max(sweeps, planned))
            return list(in_parallel(work, running, on_failure=stop.set))

        running: list[Any] = [None] * chains
        for size, warm_up in stages:
            running = _started(model, size, seeds, running)
            advance(partial(Chain.warm_up, sweeps=warm_up, tick=tick), warm_up)
        # Only moves on product terms touch the rows, and with many rows a few such moves often suffice.
        searching = float(np.clip(_HURRIED_FROM / rows, _LEAST_SEARCHING, 1)) if conjugate else 1.0
        fresh, thin, longest = draws, spacing, sweeps + spacing * draws * 2**patience
        while True:
            more_draws = partial(
                Chain.sample, draws=fresh, thin=thin, tick=tick, searching=searching
            )
            new, searching = advance(more_draws, fresh * thin), 1.0
            kept = [old + more for old, more in zip(kept, new, strict=True)]
            spread = np.linspace(0, len(kept[0]) - 1, draws).round().astype(int)
            samples = stacked([chain[index] for chain in kept for index in spread])
            convergence = check(model, samples, chains, sweeps)
            if convergence.enough(chains * draws) or sweeps + 2 * thin > longest:
                return samples, convergence
            bar.update(task, description=f"Sampling longer ({convergence})")
            span = len(kept[0]) * thin
            more = min(
                span * float(np.clip(1.3 * LEAST_ESS / convergence.ess - 1, 0.5, 2)),
                longest - sweeps,
            )
            if convergence.rhat > _STILL_WARMING:
                kept = [chain[len(chain) // 3 :] for chain in kept]
            while len(kept[0]) + more / thin > 2 * draws:
                kept, thin = [chain[::-2][::-1] for chain in kept], 2 * thin
            fresh = max(int(more / thin), draws - len(kept[0]), 1)


def _started(model: ResponseModel, rows: int, seeds: list[Any], earlier: list[Any]) -> list[Chain]:
    """Start each chain on so many of the rows, from where it stopped on fewer."""
    if rows < len(model.trial.y):
        model = replace(model, trial=model.trial.sample(rows))
        seeds = [own.spawn(1)[0] for own in seeds]
    designs = model.designs()
    return list(
        in_parallel(lambda pair: Chain(model, designs, *pair), zip(seeds, earlier, strict=True))
    )


def _stages(rows: int) -> list[tuple[int, int]]:
    """Return the rows and the sweeps of each stage of the warm-up, which starts on a sample.

    With many rows a chain keeps the first shape that it finds for an interaction, and patches its
    errors with more terms. With few it moves freely between shapes, and cheaply.
    """
    sizes = [rows]
    while sizes[0] >= 3 * _FIRST_STAGE:
        sizes.insert(0, -(-sizes[0] // 3))
    return [(size, WARM_UP if size == sizes[0] else WARM_UP // 3) for size in sizes]


def stacked(draws: list[Draw]) -> Samples:
    """Stack the draws, without the slots for product terms that none of them fills."""
    samples = {name: np.array([draw[name] for draw in draws]) for name in draws[0]}
    for name in [name for name in samples if name.endswith("_term_owner")]:
        used = max(1, int((samples[name] >= 0).sum(axis=1).max()))
        for key in ("owner", "factors", "coefficient"):
            full = name.removesuffix("owner") + key
            samples[full] = np.ascontiguousarray(samples[full][:, :used])
    return samples
