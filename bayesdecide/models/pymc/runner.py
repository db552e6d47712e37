"""Sampling any model's PyMC form until it has converged."""

from collections.abc import Callable

import xarray as xr

from bayesdecide.messages.diagnostics import Diagnostic
from bayesdecide.models.base import Model, Run, Samples
from bayesdecide.models.convergence import Convergence, check
from bayesdecide.models.pymc.traces import Sampler, group_of


def run_until_converged(
    model: Model,
    samples_of: Callable[[xr.DataTree, int], Samples],
    target_accept: float,
    run: Run,
) -> tuple[Samples, Convergence, list[Diagnostic]]:
    """Sample, and start again with twice the run up to `patience` times if it has not converged.

    ``samples_of(trace, thin)`` keeps one draw in every `thin`, so that ``run.draws`` are left.
    """
    sampler = Sampler(model.to_pymc())
    for doubling in range(run.patience + 1):
        thin = 2**doubling
        iterations = run.draws * thin
        trace = sampler(run.chains, iterations, run.seed, run.progress, target_accept)
        samples = samples_of(trace, thin)
        convergence = check(model, samples, run.chains, iterations)
        if convergence.enough(run.chains * run.draws):
            break
    return samples, convergence, divergences(trace)


def divergences(trace: xr.DataTree) -> list[Diagnostic]:
    """Report a trace's divergent draws."""
    diverging = group_of(trace, "sample_stats").get("diverging")
    if diverging is None or not diverging.any():
        return []
    message = (
        f"{int(diverging.sum()):,} of NUTS's {diverging.size:,} draws diverged, so a part of the "
        "posterior may be missed."
    )
    return [Diagnostic("divergences", message)]
