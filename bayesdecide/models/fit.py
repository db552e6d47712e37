"""From a table to a posterior."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any, Literal

from bayesdecide.data.trial import Trial, read_trial
from bayesdecide.errors import InputError
from bayesdecide.messages.text import count, listing, number
from bayesdecide.models.base import Model, Run
from bayesdecide.models.effect_prior import EffectPrior, settled
from bayesdecide.models.ensembles import JointPosterior
from bayesdecide.models.gp.kernels import Kernel
from bayesdecide.models.gp.model import KernelModel
from bayesdecide.models.priors import Priors
from bayesdecide.models.response.recognition import response_model
from bayesdecide.models.reweighting.beliefs import sample_with
from bayesdecide.runtime.parallel import single_threaded_blas


def fit(
    data: Any,
    *,
    outcome: Hashable | list[Hashable],
    action: Hashable,
    features: Iterable[Hashable],
    family: str | Mapping[Hashable, str] | None = None,
    trials: Hashable | None = None,
    cluster: Hashable | None = None,
    weights: Any = None,
    network: Any = None,
    continuous: bool | None = None,
    priors: Priors | None = None,
    effect_prior: EffectPrior | Sequence[EffectPrior] | None = None,
    kernel: Kernel | None = None,
    sampler: Literal["gibbs", "nuts"] = "gibbs",
    chains: int = 2,
    draws: int = 500,
    patience: int = 3,
    seed: int = 0,
    progress: bool = True,
) -> Any:
    """Learn how the outcome responds to each action, for units with any features.

    The result is causal if the action was assigned at random, or if the features hold everything
    that drove both the action and the outcome.

    Parameters
    ----------
    data : DataFrame
        A pandas, polars or Arrow table with a row per unit.
    outcome : str or list of str
        The outcome's column, or several that one loss will weigh together.
    action : str
        The column of logged actions. Rows without an outcome or an action are left out of the fit.
    features : list of str
        Columns that were known before the action: numbers, categories or dates, with gaps or not.
    family : str, or dict by outcome, optional
        The outcome's distribution, such as "normal", "bernoulli" or "hurdle". By default, one
        that keeps each action's mean right whatever the noise's shape.
    trials : str, optional
        The column with each row's number of trials, which makes the outcome binomial.
    cluster : str, optional
        The column of sites, schools or families. Each has its own baseline and effects, pooled
        with the others'.
    weights : str or Series, optional
        Sampling weights. Only their ratios matter.
    network : networks.Network, optional
        Lets each outcome depend on the neighbours' actions too.
    continuous : bool, optional
        Whether the action is a dose. By default it is if it has too many values to be labels.
    priors : Priors, optional
        By default ``Priors()``, with a wider ``effect.level`` for rare events; or
        ``Priors().additive()`` for NUTS.
    effect_prior : EffectPrior or list of them, optional
        What you believe about an action's average effect, in the outcome's own units.
    kernel : Kernel, optional
        From `bayesdecide.kernels`. Fits a Gaussian process with this kernel and normal noise in
        place of the default model: exactly, up to 6,000 distinct rows.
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
        Or a `JointPosterior` for a list of outcomes, or a `NetworkPosterior` with a network.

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
    if priors is None and sampler == "nuts":
        priors = Priors().additive()
    elif not isinstance(priors, Priors | None):
        raise InputError(f"priors must be bayesdecide.Priors, not {type(priors).__name__}.")
    outcomes = outcome if isinstance(outcome, list) else [outcome]
    families = dict(family) if isinstance(family, Mapping) else dict.fromkeys(outcomes, family)
    features = (
        features
        if isinstance(features, str) or not isinstance(features, Iterable)
        else list(features)
    )
    if not outcomes or len(set(outcomes)) < len(outcomes) or set(families) - set(outcomes):
        raise InputError(f"List each outcome once, and give families only for them: {outcomes}.")
    if network is not None:
        if not hasattr(network, "with_response") or isinstance(outcome, list):
            raise InputError(
                "network= takes bayesdecide.networks.Network(edges), with one outcome."
            )
        data, features = network.describe(data, action, features)
    design = {"weights": weights, "cluster": cluster, "trials": trials, "continuous": continuous}
    read = [read_trial(data, name, action, features, **design) for name in outcomes]
    beliefs = [effect_prior] if isinstance(effect_prior, EffectPrior) else list(effect_prior or ())
    if beliefs and isinstance(outcome, list):
        raise InputError("effect_prior is about one outcome, so fit that outcome alone.")
    beliefs = [settled(belief, read[0]) for belief in beliefs]
    fitted = []
    for index, (name, trial) in enumerate(zip(outcomes, read, strict=True)):
        run = Run(chains, draws, patience, int(seed) + index, progress, sampler == "nuts")
        model = build_model(trial, families.get(name), priors, kernel, run)
        _announce(model, families.get(name) is None and kernel is None, progress)
        fitted.append(sample_with(model, run, beliefs))
        fitted[-1].convergence.warn()
    if network is not None:
        return network.with_response(fitted[0])
    return JointPosterior(fitted) if isinstance(outcome, list) else fitted[0]


def build_model(
    trial: Trial, family: str | None, priors: Priors | None, kernel: Kernel | None, run: Run
) -> Model:
    """Return the built-in model, or the Gaussian process with a kernel."""
    if kernel is None:
        with single_threaded_blas():
            return response_model(trial, family, priors)
    if family not in (None, "normal") or run.nuts:
        raise InputError(
            "A kernel is fitted exactly, with normal noise: leave out family and sampler."
        )
    return KernelModel.build(trial, kernel, (priors or Priors()).learn_scales, run.seed)


def _announce(model: Model, recognised: bool, progress: bool) -> None:
    trial = model.trial
    actions = f"actions {listing(trial.actions)}"
    if trial.roles.continuous:
        actions = f"doses from {number(trial.dose.min())} to {number(trial.dose.max())}"
    if progress:
        print(
            f"Fitting {trial.roles.outcome!r} on {count(len(trial.y), 'row')}, with {actions}.",
            f"Family: {model.description}{' (recognised from the data)' * recognised}.",
            *trial.diagnostics,
            sep="\n",
        )


def _require_whole(**limits: tuple[Any, int]) -> None:
    for name, (value, least) in limits.items():
        if not isinstance(value, Integral) or int(value) < least:
            raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")
