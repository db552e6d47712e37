"""From a user's own PyMC model to a posterior."""

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

from bayesdecide.data.tables import as_frame
from bayesdecide.errors import InputError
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
    pretreatment: Sequence[Hashable] = (),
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
    pretreatment : list of str, optional
        Columns that were known before the action was chosen. Name one only if it is refused because
        the action seems to determine it, as where a feature forced the action for some units.
    continuous, chains, draws, patience, seed, progress
        As in `fit`.

    Returns
    -------
    Posterior

    Raises
    ------
    InputError
        If the trace is not the model's, or the model cannot predict for new units and other
        actions.

    Examples
    --------
    >>> import pymc as pm
    >>> import bayesdecide as bd
    >>> trial = bd.datasets.supported_work()
    >>> with pm.Model() as model:  # doctest: +SKIP
    ...     trained = pm.Data("trained", 1.0 * (trial["arm"] == "training"))
    ...     mean = pm.Normal("level", 5000, 3000) + pm.Normal("effect", 0, 3000) * trained
    ...     pm.Normal("y", mean, pm.HalfNormal("noise", 10_000), observed=trial["earnings"])
    >>> posterior = bd.from_pymc(model, trial, outcome="earnings", action="arm")  # doctest: +SKIP
    """
    import pymc

    from bayesdecide.models.nuts import divergences
    from bayesdecide.models.pymc.model import CustomModel
    from bayesdecide.models.pymc.posterior import CustomPosterior
    from bayesdecide.models.pymc.traces import group_of

    if not isinstance(model, pymc.Model):
        raise InputError(f"from_pymc takes a pymc.Model, not {type(model).__name__}.")
    custom = CustomModel(
        model,
        as_frame(data, "data"),
        outcome=outcome,
        action=action,
        continuous=continuous,
        pretreatment=[pretreatment] if isinstance(pretreatment, str) else pretreatment,
    )
    if trace is None:
        posterior = CustomPosterior.sampled(custom, Run(chains, draws, patience, seed, progress))
    else:
        sizes = group_of(trace, "posterior").sizes
        n_draws = sizes.get("chain", 0) * sizes.get("draw", 0)
        samples = custom.samples_of(trace, thin=max(1, n_draws // _MOST_DRAWS))
        convergence = check(custom, samples, sizes["chain"], sizes["draw"])
        posterior = CustomPosterior(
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
