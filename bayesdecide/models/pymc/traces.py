"""Sampling a PyMC model, and opening the trace that results."""

from numbers import Real

import nutpie
import pymc as pm
import xarray as xr

from bayesdecide.models.pymc.labels import spellings

_TUNING_STEPS = 600  # more would adapt the sampler better, at the cost of time


class Sampler:
    """Samples with nutpie's NUTS (Hoffman and Gelman 2014), or with PyMC if a variable is discrete.

    The model must be a copy: labels that nutpie cannot hold, such as dates, are changed to text.
    """

    def __init__(self, model: pm.Model) -> None:
        for dim, labels in dict(model.coords).items():
            if labels is not None and not all(isinstance(label, str | Real) for label in labels):
                model.set_dim(dim, len(labels), coord_values=spellings(labels))
        self._model = model
        self._compiled = None if model.discrete_value_vars else nutpie.compile_pymc_model(model)

    def __call__(
        self, chains: int, draws: int, seed: int, progress: bool, target_accept: float
    ) -> xr.DataTree:
        """Return a trace."""
        if self._compiled is None:
            return self._sample_with_pymc(chains=chains, draws=draws, seed=seed, progress=progress)
        # A blocking call swallows Ctrl-C, and the run would then start again for lack of convergence.
        running = nutpie.sample(
            self._compiled,
            draws=draws,
            tune=_TUNING_STEPS,
            chains=chains,
            seed=seed,
            progress_bar=progress,
            target_accept=target_accept,
            save_warmup=False,
            blocking=False,
        )
        try:
            return running.wait()
        except KeyboardInterrupt:
            running.cancel()
            raise

    def _sample_with_pymc(
        self, *, chains: int, draws: int, seed: int, progress: bool
    ) -> xr.DataTree:
        trace = pm.sample(
            draws,
            chains=chains,
            cores=1,
            random_seed=seed,
            progressbar=progress,
            model=self._model,
            nuts_sampler="pymc",
            compute_convergence_checks=False,
        )
        # PyMC swallows Ctrl-C, and returns the draws that it has.
        sizes = group_of(trace, "posterior").sizes
        if (sizes["chain"], sizes["draw"]) != (chains, draws):
            raise KeyboardInterrupt
        return trace


def group_of(trace: xr.DataTree, name: str) -> xr.Dataset:
    """Return one group of a trace, which is empty if there is none."""
    group = getattr(trace, name, None)
    return group.to_dataset() if isinstance(group, xr.DataTree) else xr.Dataset()
