"""From a user's own PyMC model to a posterior."""

from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

from bayesdecide.core.errors import InputError
from bayesdecide.core.tables import as_frame
from bayesdecide.models.base import Run
from bayesdecide.models.convergence import check
from bayesdecide.models.posterior import Posterior

if TYPE_CHECKING:
    import pymc

_MOST_DRAWS = 2000


def from_pymc(
    model: "pymc.Model",
    data: Any,
    *,
    outcome: Hashable,
    action: Hashable,
    trace: Any = None,
    continuous: bool | None = None,
    chains: int = 2,
    draws: int = 500,
    patience: int = 3,
    seed: int = 0,
    progress: bool = True,
) -> Posterior:
    """Turn a PyMC model into a posterior that `decide` takes.

    The action and the features must be in ``pm.Data`` containers. Each container is matched to
    the table's column that determines it, so units are given in the table's terms, and any
    standardising, indexing or dummy coding is repeated for them. Observed variables between the
    action and the outcome are mediators: setting the action changes them too.

    Parameters
    ----------
    model : pymc.Model
    data : DataFrame
        The table that the model was built from, in the same order.
    outcome, action : str
        Columns of that table. One of the model's observed variables must hold the outcome.
    trace : DataTree or InferenceData, optional
        The result of ``pm.sample``. By default the model is sampled here.
    continuous, chains, draws, patience, seed, progress
        As in `fit`.

    Returns
    -------
    Posterior

    Raises
    ------
    InputError
        If the trace is not the model's, or the model cannot predict for new units.
    """
    import pymc

    from bayesdecide.models.custom.model import CustomModel
    from bayesdecide.models.custom.traces import checked_draws
    from bayesdecide.models.nuts import divergences

    if not isinstance(model, pymc.Model):
        raise InputError(f"from_pymc takes a pymc.Model, not {type(model).__name__}.")
    custom = CustomModel(model, as_frame(data, "data"), outcome, action, continuous)
    if trace is None:
        if custom.draws_its_prior:  # otherwise this is checked once there are draws
            custom.require_separable(custom.prior_samples(3, seed))
        posterior = Posterior.sampled(custom, Run(chains, draws, patience, seed, progress))
    else:
        sizes = checked_draws(trace, model, custom.parameters).sizes
        samples = custom.samples_of(trace, max(1, sizes["chain"] * sizes["draw"] // _MOST_DRAWS))
        convergence = check(custom, samples, sizes["chain"], sizes["draw"])
        posterior = Posterior(
            custom,
            samples,
            chains=sizes["chain"],
            convergence=convergence,
            sampler=custom.sampler,
            seed=seed,
            diagnostics=[
                *custom.trial.diagnostics,
                *divergences(trace),
                *convergence.diagnostics(),
            ],
        )
    posterior.convergence.warn()
    return posterior
