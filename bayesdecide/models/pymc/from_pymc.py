"""From a user's own PyMC model to a posterior."""

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

from bayesdecide.data.tables import as_frame
from bayesdecide.errors import InputError
from bayesdecide.models.base import Run
from bayesdecide.models.posterior import Posterior

if TYPE_CHECKING:
    import pymc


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
    standardising, indexing or dummy coding is repeated for them. Name a container after its column
    to settle any doubt. Observed variables between the action and the outcome are mediators: setting
    the action changes them too, as in the g-formula [1]_.

    Parameters
    ----------
    model : pymc.Model
    data : DataFrame
        The table that the model was built from, in the same order.
    outcome, action : str
        Columns of that table. One of the model's observed variables must hold the outcome.
    trace : xarray.DataTree, optional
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

    References
    ----------
    .. [1] Robins, J. (1986). A new approach to causal inference in mortality studies with a sustained
       exposure period. Mathematical Modelling, 7, 1393-1512.

    Examples
    --------
    This model's posterior is normal, so its trace is drawn directly. Leave `trace` out to sample.

    >>> import bayesdecide as bd
    >>> import numpy as np
    >>> import pandas as pd
    >>> import pymc as pm
    >>> import xarray as xr
    >>> rng = np.random.default_rng(0)
    >>> trial = pd.DataFrame({"treated": np.tile([0, 1], 100)})
    >>> trial["y"] = 2 * trial["treated"] + rng.normal(size=200)
    >>> with pm.Model() as model:
    ...     mean = pm.Flat("effect") * pm.Data("treated", trial["treated"])
    ...     y = pm.Normal("y", mean, 1, observed=trial["y"])
    >>> effect = rng.normal(trial.query("treated == 1")["y"].mean(), 0.1, size=(2, 500))
    >>> trace = xr.DataTree.from_dict({"posterior": xr.Dataset({"effect": (("chain", "draw"), effect)})})
    >>> posterior = bd.from_pymc(model, trial, outcome="y", action="treated", trace=trace)
    >>> posterior.to_frame()["mean"].round().tolist()
    [0.0, 2.0]
    """
    import pymc

    from bayesdecide.models.pymc.model import CustomModel
    from bayesdecide.models.pymc.posterior import CustomPosterior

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
        run = Run(chains=chains, draws=draws, patience=patience, seed=seed, progress=progress)
        posterior = CustomPosterior.sampled(custom, run)
    else:
        posterior = CustomPosterior.of_trace(custom, trace, seed=seed)
    posterior.convergence.warn()
    return posterior
