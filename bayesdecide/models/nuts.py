"""The general route: a PyMC model, sampled by nutpie's NUTS."""

from collections.abc import Callable
from typing import Any

from bayesdecide.errors import InputError
from bayesdecide.messages.diagnostics import Diagnostic
from bayesdecide.models.base import Model, Run, Samples
from bayesdecide.models.convergence import Convergence, check
from bayesdecide.models.pymc.traces import Sampler, group_of
from bayesdecide.models.response.model import ResponseModel
from bayesdecide.models.response.prior.pymc_model import samples_from_pymc

Result = tuple[Samples, Convergence, list[Diagnostic]]


def sample_nuts(model: ResponseModel, run: Run) -> Result:
    """Sample the built-in model's smooth form."""
    if any(layout.term_chance.any() for layout in model.layouts.values()):
        raise InputError(
            "NUTS cannot sample the discrete product terms. Pass priors.additive() for the smooth "
            "model, or use the default sampler."
        )

    def samples_of(trace: Any, thin: int) -> Samples:
        thinned = group_of(trace, "posterior").isel(draw=slice(None, None, thin))
        flat = {
            str(k): v.to_numpy().reshape(-1, *v.shape[2:]) for k, v in thinned.items() if v.size
        }
        return samples_from_pymc(model, flat)

    return run_until_converged(model, samples_of, 0.95, run)


def run_until_converged(
    model: Model, samples_of: Callable[[Any, int], Samples], target_accept: float, run: Run
) -> Result:
    """Sample, and start again with twice the run up to `patience` times if it has not converged."""
    chains, draws, patience, seed, progress, _ = run
    sampler = Sampler(model.to_pymc())
    for doubling in range(patience + 1):
        trace = sampler(chains, draws * 2**doubling, seed, progress, target_accept)
        samples = samples_of(trace, 2**doubling)
        convergence = check(model, samples, chains, draws * 2**doubling)
        if convergence.enough(chains * draws):
            break
    return samples, convergence, divergences(trace)


def divergences(trace: Any) -> list[Diagnostic]:
    """Report a trace's divergent draws."""
    diverging = group_of(trace, "sample_stats").get("diverging")
    if diverging is None or not diverging.any():
        return []
    message = (
        f"{int(diverging.sum()):,} of NUTS's {diverging.size:,} draws diverged, so a part of the "
        "posterior may be missed."
    )
    return [Diagnostic("divergences", message)]
