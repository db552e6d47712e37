"""The general route: PyMC's model, sampled by nutpie's NUTS."""

import numpy as np
import nutpie

from bayesdecide.core.diagnostics import Diagnostic
from bayesdecide.core.errors import InputError
from bayesdecide.models.convergence import Convergence, check
from bayesdecide.models.model import ResponseModel, Samples
from bayesdecide.models.variables import variables_of

_TUNE = 600
_TERM_PARTS = ("factors", "coefficient", "scale")


def sample_nuts(
    model: ResponseModel, *, chains: int, draws: int, patience: int, seed: int, progress: bool
) -> tuple[Samples, Convergence, list[Diagnostic]]:
    """Sample, and start again with a longer run up to `patience` times if it has not converged."""
    if any(layout.term_chance.any() for layout in model.layouts.values()):
        raise InputError(
            "NUTS cannot sample the discrete product terms. Pass priors.additive() for the smooth "
            "model, or use the default sampler."
        )
    compiled = nutpie.compile_pymc_model(model.to_pymc())
    for doubling in range(patience + 1):
        thin = 2**doubling
        trace = nutpie.sample(
            compiled, draws=draws * thin, tune=_TUNE, chains=chains, seed=seed, target_accept=0.95,
            progress_bar=progress, save_warmup=False,
        )  # fmt: skip
        found = {
            str(name): values.to_numpy()[:, ::thin].reshape(chains * draws, *values.shape[2:])
            for name, values in trace["posterior"].data_vars.items()
        }
        samples = samples_from_pymc(model, found)
        convergence = check(model, samples, chains, _TUNE + draws * thin)
        if convergence.enough(chains * draws):
            break
    divergent = int(trace["sample_stats"]["diverging"].sum())
    message = (
        f"{divergent:,} of NUTS's {chains * draws * thin:,} draws diverged, so the posterior's tails "
        "may be missed. The default sampler has no such trouble with this model."
    )
    return samples, convergence, [Diagnostic("divergences", message)] if divergent else []


def samples_from_pymc(model: ResponseModel, found: dict[str, np.ndarray]) -> Samples:
    """Put PyMC's flat variables back into the arrays that the fast sampler keeps."""
    count = len(next(iter(found.values())))
    extras = [extra.name for part in model.parts for extra in part.likelihood.extras]
    samples = {name: found[name] for name in (*extras, "typical_noise") if name in found}
    for response in model.layouts:
        for variable, fixed in zip(variables_of(model, response), (0.0, 1.0, 0.0), strict=True):
            samples[variable.name] = np.full((count, *variable.sampled.shape), fixed)
            if variable.labels:
                samples[variable.name][:, variable.sampled] = found[variable.name]
        if f"{response}_term_owner" in found:
            owner = found[f"{response}_term_owner"]
            samples |= {f"{response}_term_{k}": found[f"{response}_term_{k}"] for k in _TERM_PARTS}
            samples[f"{response}_term_owner"] = np.where(owner < len(model.layouts[response].pool), owner, -1)
    return samples
