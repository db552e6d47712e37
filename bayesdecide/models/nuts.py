"""The built-in model sampled by the No-U-Turn sampler (Hoffman and Gelman 2014), through PyMC."""

import xarray as xr

from bayesdecide.errors import InputError
from bayesdecide.models.base import Run, Samples
from bayesdecide.models.pymc.runner import run_until_converged
from bayesdecide.models.pymc.traces import group_of
from bayesdecide.models.response.model import ResponseModel
from bayesdecide.models.response.prior.pymc_model import samples_from_pymc
from bayesdecide.models.sampling import SamplerOutput

# Higher means shorter steps: slower, with fewer divergences where the horseshoe's scales are small.
_TARGET_ACCEPT = 0.95


def sample_nuts(model: ResponseModel, run: Run) -> SamplerOutput:
    """Sample the built-in model, which must have no product terms."""
    if any(layout.term_probability.any() for layout in model.layouts.values()):
        raise InputError(
            "NUTS cannot sample the discrete product terms. Pass priors.additive() for the smooth "
            "model, or use the default sampler."
        )

    def samples_of(trace: xr.DataTree, thin: int) -> Samples:
        thinned = group_of(trace, "posterior").isel(draw=slice(None, None, thin))
        variables = {
            str(name): draws.to_numpy().reshape(-1, *draws.shape[2:])
            for name, draws in thinned.items()
            if draws.size
        }
        return samples_from_pymc(model, variables)

    return run_until_converged(model, samples_of, _TARGET_ACCEPT, run)
