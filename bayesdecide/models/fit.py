"""From a table to a posterior."""

import warnings
from collections.abc import Hashable, Iterable
from numbers import Integral
from typing import Any, Literal

from bayesdecide.core.diagnostics import Diagnostic
from bayesdecide.core.errors import ConvergenceWarning, InputError
from bayesdecide.core.parallel import single_threaded_blas
from bayesdecide.core.text import count, listing
from bayesdecide.core.trial import read_trial
from bayesdecide.models.convergence import LEAST_ESS, MOST_RHAT
from bayesdecide.models.model import ResponseModel
from bayesdecide.models.posterior import Posterior
from bayesdecide.models.priors import Priors
from bayesdecide.models.recognition import choose_family


def fit(
    data: Any,
    *,
    outcome: Hashable,
    action: Hashable,
    features: Iterable[Hashable],
    family: str | None = None,
    priors: Priors | None = None,
    sampler: Literal["gibbs", "nuts"] = "gibbs",
    chains: int = 2,
    draws: int = 500,
    patience: int = 3,
    seed: int = 0,
    progress: bool = True,
) -> Posterior:
    """Learn how the outcome responds to each action, for units with any features.

    The result is causal if the action was assigned at random, or if the features hold everything
    that drove both the action and the outcome.

    Parameters
    ----------
    data : DataFrame
        A pandas, polars or Arrow table with a row per unit.
    outcome, action : str
        Column names. Rows that lack either are left out of the fit.
    features : list of str
        Columns that were known before the action: numbers, categories or dates, with gaps or not.
    family : str, optional
        The outcome's distribution, such as "normal", "bernoulli" or "hurdle". By default it is
        recognised from the data.
    priors : Priors, optional
        By default ``Priors()``, or ``Priors().additive()`` for NUTS.
    sampler : {"gibbs", "nuts"}
        The fast exact sampler, or NUTS on the PyMC model, which has no product terms.
    chains, draws : int
        How many chains run, and how many draws each keeps.
    patience : int
        How many times the run may double in length while the units' effects have not converged.
    seed : int
        The same seed gives the same draws, on any number of cores.
    progress : bool
        Whether to print the family and show a progress bar.

    Returns
    -------
    Posterior

    Raises
    ------
    InputError
        If the table cannot be used as it is.

    Warns
    -----
    ConvergenceWarning
        If patience runs out. The posterior and its decisions carry the same diagnostic.
    """
    _require_whole(chains=(chains, 2), draws=(draws, 20), patience=(patience, 0), seed=(seed, 0))
    if sampler not in ("gibbs", "nuts"):
        raise InputError(f"sampler must be 'gibbs' or 'nuts', not {sampler!r}.")
    if priors is None:
        priors = Priors().additive() if sampler == "nuts" else Priors()
    elif not isinstance(priors, Priors):
        raise InputError(f"priors must be bayesdecide.Priors, not {type(priors).__name__}.")
    trial = read_trial(data, outcome, action, features)
    with single_threaded_blas():
        model = ResponseModel.build(trial, choose_family(trial, family), priors)
        if progress:
            source = "" if family else " (recognised from the data)"
            print(
                f"Fitting {outcome!r} on {count(len(trial.y), 'row')}, with actions "
                f"{listing(trial.actions)}.\nFamily: {model.family.description}{source}.",
                *trial.diagnostics, sep="\n",
            )  # fmt: skip
        settings: dict[str, Any] = {
            "chains": chains, "draws": draws, "patience": patience, "seed": int(seed),
            "progress": progress,
        }  # fmt: skip
        if sampler == "nuts":
            from bayesdecide.models.nuts import sample_nuts

            samples, convergence, notes = sample_nuts(model, **settings)
        else:
            from bayesdecide.models.sampling import sample_gibbs

            (samples, convergence), notes = sample_gibbs(model, **settings), []
    if not convergence.converged:
        message = (
            f"The units' effects have not converged after {convergence.sweeps:,} iterations: "
            f"{convergence}, where {LEAST_ESS} and {MOST_RHAT} are wanted. Raise patience or draws."
        )
        notes.append(Diagnostic("not_converged", message))
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return Posterior(
        model, samples, chains=chains, convergence=convergence, sampler=sampler, seed=int(seed),
        diagnostics=[*trial.diagnostics, *notes],
    )  # fmt: skip


def _require_whole(**limits: tuple[Any, int]) -> None:
    for name, (value, least) in limits.items():
        if not isinstance(value, Integral) or int(value) < least:
            raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")
