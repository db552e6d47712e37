"""From a table to a posterior."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from numbers import Integral
from typing import TYPE_CHECKING, Any, Literal, Required, TypedDict, Unpack, overload

from bayesdecide.data.trial import Trial, read_trial
from bayesdecide.errors import InputError
from bayesdecide.messages.text import count, listing, number
from bayesdecide.models.base import Model, Run
from bayesdecide.models.effect_prior import EffectPrior, resolved_effect_prior
from bayesdecide.models.ensembles import JointPosterior
from bayesdecide.models.gp.kernels import Kernel
from bayesdecide.models.gp.model import KernelModel
from bayesdecide.models.posterior import Posterior
from bayesdecide.models.priors import Priors
from bayesdecide.models.response.model import ResponseModel
from bayesdecide.models.response.recognition import response_model
from bayesdecide.models.sampling import Sampler, SamplerOutput
from bayesdecide.runtime.parallel import single_threaded_blas

if TYPE_CHECKING:
    from bayesdecide.networks.network import Network
    from bayesdecide.networks.posterior import NetworkPosterior

_KERNEL_IS_EXACT = "A kernel is fitted exactly, with normal noise: leave out family and sampler."


class _Options(TypedDict, total=False):
    """The keywords of `fit` that have no bearing on the type of its result."""

    action: Required[Hashable]
    features: Required[Iterable[Hashable]]
    family: str | Mapping[Any, str] | None
    trials: Hashable | None
    cluster: Hashable | None
    weights: Any
    continuous: bool | None
    priors: Priors | None
    effect_prior: EffectPrior | Sequence[EffectPrior] | None
    kernel: Kernel | None
    sampler: Literal["gibbs", "nuts"]
    chains: int
    draws: int
    patience: int
    seed: int
    progress: bool


@overload
def fit(
    data: Any,
    *,
    outcome: list[Any],
    network: None = None,
    **options: Unpack[_Options],
) -> JointPosterior: ...
@overload
def fit(
    data: Any,
    *,
    outcome: Hashable,
    network: None = None,
    **options: Unpack[_Options],
) -> Posterior: ...
@overload
def fit(
    data: Any,
    *,
    outcome: Hashable,
    network: "Network",
    **options: Unpack[_Options],
) -> "NetworkPosterior": ...
def fit(
    data: Any,
    *,
    outcome: Hashable | list[Any],
    action: Hashable,
    features: Iterable[Hashable],
    family: str | Mapping[Any, str] | None = None,
    trials: Hashable | None = None,
    cluster: Hashable | None = None,
    weights: Any = None,
    network: "Network | None" = None,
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
) -> "Posterior | JointPosterior | NetworkPosterior":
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
        Columns that were known before the action: numbers, categories or dates, which may have
        missing values.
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

    References
    ----------
    Carvalho, Polson and Scott (2010). The horseshoe estimator for sparse signals. *Biometrika* 97.

    Hahn, Murray and Carvalho (2020). Bayesian regression tree models for causal inference.
    *Bayesian Analysis* 15.

    Examples
    --------
    >>> import bayesdecide as bd
    >>> trial = bd.datasets.supported_work()
    >>> posterior = bd.fit(
    ...     trial, outcome="earnings", action="arm", features=["age", "school"], progress=False
    ... )
    >>> earnings = posterior.to_frame()["mean"]
    >>> print(earnings["training"] > earnings["none"])
    True
    """
    _require_whole("chains", chains, least=2)
    _require_whole("draws", draws, least=20)
    _require_whole("patience", patience, least=0)
    _require_whole("seed", seed, least=0)
    chosen_sampler = _read_sampler(sampler)
    priors = _read_priors(priors, sampler)
    is_joint = isinstance(outcome, list)
    outcomes = outcome if isinstance(outcome, list) else [outcome]
    families = _read_families(family, outcomes)
    if isinstance(features, Iterable) and not isinstance(features, str):
        features = list(features)  # an iterator would be used up by the first outcome

    if network is not None:
        if not hasattr(network, "with_response") or is_joint:
            raise InputError(
                "network= takes bayesdecide.networks.Network(edges), with one outcome."
            )
        data, features = network.describe(data, action, features)
    trial_by_outcome = {
        name: read_trial(
            data,
            name,
            action,
            features,
            weights=weights,
            cluster=cluster,
            trials=trials,
            continuous=continuous,
        )
        for name in outcomes
    }
    effect_priors = _read_effect_priors(effect_prior, trial_by_outcome[outcomes[0]], is_joint)
    if kernel is not None and sampler == "nuts":
        raise InputError(_KERNEL_IS_EXACT)

    posteriors = []
    for index, (name, trial) in enumerate(trial_by_outcome.items()):
        run = Run(
            chains=chains,
            draws=draws,
            patience=patience,
            seed=int(seed) + index,
            progress=progress,
        )
        model = build_model(trial, family=families[name], priors=priors, kernel=kernel, run=run)
        if progress:
            _announce(model, is_recognised=families[name] is None and kernel is None)
        posterior = Posterior.sampled(model, run, effect_priors, chosen_sampler)
        posterior.convergence.warn()
        posteriors.append(posterior)

    if network is not None:
        return network.with_response(posteriors[0])
    return JointPosterior(posteriors) if is_joint else posteriors[0]


def build_model(
    trial: Trial, family: str | None, priors: Priors | None, kernel: Kernel | None, run: Run
) -> Model:
    """Return the built-in model, or the Gaussian process with a kernel."""
    if kernel is None:
        with single_threaded_blas():
            return response_model(trial, family, priors)
    if family not in (None, "normal"):
        raise InputError(_KERNEL_IS_EXACT)
    return KernelModel.build(trial, kernel, (priors or Priors()).learn_scales, run.seed)


def _read_sampler(name: str) -> Sampler | None:
    """Return the sampler that takes the place of the model's usual one, if any does."""
    if name not in ("gibbs", "nuts"):
        raise InputError(f"sampler must be 'gibbs' or 'nuts', not {name!r}.")
    return Sampler(name="nuts", sample=_sample_nuts) if name == "nuts" else None


def _sample_nuts(model: ResponseModel, run: Run) -> SamplerOutput:
    from bayesdecide.models.nuts import sample_nuts  # PyMC is slow to import

    return sample_nuts(model, run)


def _read_priors(priors: object, sampler: str) -> Priors | None:
    if priors is None and sampler == "nuts":
        return Priors().additive()
    if not isinstance(priors, Priors | None):
        raise InputError(f"priors must be bayesdecide.Priors, not {type(priors).__name__}.")
    return priors


def _read_families(
    family: str | Mapping[Hashable, str] | None, outcomes: list[Hashable]
) -> dict[Hashable, str | None]:
    """Return each outcome's family, which is None where it is to be recognised from the data."""
    named = dict(family) if isinstance(family, Mapping) else dict.fromkeys(outcomes, family)
    has_repeats = len(set(outcomes)) < len(outcomes)
    if not outcomes or has_repeats or set(named) - set(outcomes):
        raise InputError(f"List each outcome once, and give families only for them: {outcomes}.")
    return {outcome: named.get(outcome) for outcome in outcomes}


def _read_effect_priors(
    effect_prior: EffectPrior | Sequence[EffectPrior] | None, trial: Trial, is_joint: bool
) -> list[EffectPrior]:
    listed = [effect_prior] if isinstance(effect_prior, EffectPrior) else list(effect_prior or ())
    if listed and is_joint:
        raise InputError("effect_prior is about one outcome, so fit that outcome alone.")
    return [resolved_effect_prior(prior, trial) for prior in listed]


def _announce(model: Model, is_recognised: bool) -> None:
    trial = model.trial
    if trial.roles.continuous:
        actions = f"doses from {number(trial.dose.min())} to {number(trial.dose.max())}"
    else:
        actions = f"actions {listing(trial.actions)}"
    origin = " (recognised from the data)" if is_recognised else ""
    print(
        f"Fitting {trial.roles.outcome!r} on {count(len(trial.y), 'row')}, with {actions}.",
        f"Family: {model.description}{origin}.",
        *trial.diagnostics,
        sep="\n",
    )


def _require_whole(name: str, value: object, least: int) -> None:
    if not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")
