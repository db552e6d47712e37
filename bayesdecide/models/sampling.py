"""Running the fast sampler's chains side by side until they have converged."""

import threading
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from rich.progress import Progress

from bayesdecide.core.parallel import in_parallel
from bayesdecide.models.base import Run, Samples
from bayesdecide.models.convergence import LEAST_ESS, Convergence, check
from bayesdecide.models.gibbs.runner import Chain, Draw
from bayesdecide.models.model import ResponseModel

WARM_UP = 200
_STILL_WARMING = 1.1  # an R-hat above which the oldest draws are dropped as more warm-up


class _StoppedError(Exception):
    """Unwinds a chain's thread after an interrupt."""


def sample_gibbs(model: ResponseModel, run: Run) -> tuple[Samples, Convergence]:
    """Sample, and go on while that has not converged, to at most ``2 ** patience`` times as long."""
    chains, draws, patience, seed, progress, _ = run
    seeds = np.random.SeedSequence(seed).spawn(chains)
    running = list(in_parallel(partial(Chain, model, model.designs()), seeds))
    kept: list[list[Draw]] = [[] for _ in running]
    sweeps, stop = 0, threading.Event()
    # A tethered sweep moves about a quarter as far as a conjugate one.
    spacing = 1 if all(part.likelihood.conjugate for part in model.parts) else 4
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
            bar.update(task, total=chains * max(sweeps, WARM_UP + spacing * draws))
            return list(in_parallel(work, running, on_failure=stop.set))

        advance(partial(Chain.warm_up, sweeps=WARM_UP, tick=tick), WARM_UP)
        fresh, thin, longest = draws, spacing, WARM_UP + spacing * draws * 2**patience
        while True:
            new = advance(partial(Chain.sample, draws=fresh, thin=thin, tick=tick), fresh * thin)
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


def stacked(draws: list[Draw]) -> Samples:
    """Stack the draws, without the slots for product terms that none of them fills."""
    samples = {name: np.array([draw[name] for draw in draws]) for name in draws[0]}
    for name in [name for name in samples if name.endswith("_term_owner")]:
        used = max(1, int((samples[name] >= 0).sum(axis=1).max()))
        for key in ("owner", "factors", "coefficient"):
            full = name.removesuffix("owner") + key
            samples[full] = np.ascontiguousarray(samples[full][:, :used])
    return samples
