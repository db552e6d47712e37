"""The PyMC distributions whose noise is integrated and not simulated, and our equivalent of each."""

from collections.abc import Callable
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
from pymc.distributions.censored import CensoredRV
from pymc.distributions.mixture import MixtureRV, _HurdleRV
from pymc.distributions.truncated import TruncatedRV
from pymc.pytensorf import constant_fold
from pytensor.graph.op import Op
from pytensor.tensor import TensorVariable, as_tensor, atleast_1d
from scipy import stats

from bayesdecide import distributions as ours
from bayesdecide.distributions import Distribution
from bayesdecide.distributions.continuous import Beta, Weibull
from bayesdecide.distributions.location_scale import LocationScale
from bayesdecide.distributions.mixtures import Discrete, by_composition
from bayesdecide.distributions.restricted import Censored, TruncatedCount
from bayesdecide.models.pymc.interpreter import evaluate

# Takes (draw, unit) zeros, which give the mean its full shape, and then PyMC's parameters.
type Builder = Callable[..., Distribution]


class Likelihood(NamedTuple):
    """How to build our distribution from a variable's parameters, and the plug-in's family.

    Each parameter has one value for each unit, or one for all.
    """

    build: Builder
    parameters: list[TensorVariable]
    family: str = "normal"


def _student_t(zeros: np.ndarray, nu: np.ndarray, mu: np.ndarray, sd: np.ndarray) -> Distribution:
    return ours.StudentT(mean=np.where(nu > 1, mu + zeros, np.nan), scale=sd, df=nu)


def _beta_binomial(zeros: np.ndarray, n: np.ndarray, a: np.ndarray, b: np.ndarray) -> Distribution:
    trials = np.maximum(n, np.finfo(float).tiny)  # the mean is divided by it
    return ours.BetaBinomial(mean=n * a / (a + b) + zeros, trials=trials, size=a + b)


def _truncated_normal(
    zeros: np.ndarray, mu: np.ndarray, sd: np.ndarray, lower: np.ndarray, upper: np.ndarray
) -> Distribution:
    low = (lower - mu) / sd
    high = (upper - mu) / sd
    standard = stats.truncnorm(low, high)
    standard_mean = standard.pdf(low) - standard.pdf(high)
    return LocationScale(standard, mu + zeros, sd, standard_mean=standard_mean)


def _location_scale(standard: Any) -> Builder:
    """Return the builder of a family with no shape, whose SciPy distribution is slow to freeze each time."""
    return lambda zeros, location, scale: LocationScale(standard, location + zeros, scale)


_STANDARD_UNIFORM = stats.uniform()
_BUILDERS: dict[type, Builder] = {
    pm.Normal: lambda zeros, mu, sd: ours.Normal(mu + zeros, sd),
    pm.StudentT: _student_t,
    pm.LogNormal: lambda zeros, mu, sd: ours.LogNormal(np.exp(mu + sd**2 / 2) + zeros, sd),
    pm.Gamma: lambda zeros, shape, scale: ours.Gamma(shape * scale + zeros, shape),
    pm.Exponential: lambda zeros, scale: ours.Gamma(scale + zeros, np.ones((1, 1))),
    pm.Weibull: lambda zeros, shape, scale: Weibull(scale + zeros, shape),
    pm.Beta: lambda zeros, a, b: Beta(a / (a + b) + zeros, a + b),
    pm.Bernoulli: lambda zeros, p: ours.Mixture(p + zeros, 0.0, ours.Certain(1 + zeros)),
    pm.Poisson: lambda zeros, mu: ours.Count(mu + zeros, np.zeros((1, 1))),
    pm.NegativeBinomial: lambda zeros, n, p: ours.Count(n * (1 - p) / p + zeros, 1 / n),
    pm.Binomial: lambda zeros, n, p: ours.Count(n * p + zeros, -1 / np.maximum(n, 1)),
    pm.BetaBinomial: _beta_binomial,
    pm.DiracDelta: lambda zeros, value: ours.Certain(value + zeros),
    pm.TruncatedNormal: _truncated_normal,
    pm.Laplace: _location_scale(stats.laplace()),
    pm.Logistic: _location_scale(stats.logistic()),
    pm.Gumbel: _location_scale(stats.gumbel_r()),
    pm.HalfNormal: _location_scale(stats.halfnorm()),
    pm.SkewNormal: lambda zeros, mu, sd, a: LocationScale(stats.skewnorm(a), mu + zeros, sd),
    pm.InverseGamma: lambda zeros, a, scale: LocationScale(stats.invgamma(a), zeros, scale),
    pm.Pareto: lambda zeros, a, least: LocationScale(stats.pareto(a), zeros, least),
    pm.Uniform: lambda zeros, low, high: LocationScale(_STANDARD_UNIFORM, low + zeros, high - low),
    pm.AsymmetricLaplace: lambda zeros, b, kappa, mu: LocationScale(
        stats.laplace_asymmetric(kappa), mu + zeros, 1 / b
    ),
}
# The plug-in regression is normal for all the others.
_PLUG_IN_FAMILIES: dict[type, str] = {
    pm.StudentT: "student_t",
    pm.LogNormal: "lognormal",
    pm.Gamma: "gamma",
    pm.Bernoulli: "bernoulli",
    pm.Poisson: "poisson",
    pm.NegativeBinomial: "negative_binomial",
}


def exact_likelihood(variable: TensorVariable) -> Likelihood | None:
    """Return a variable's likelihood, or None if its noise has to be simulated."""
    op = variable.owner.op
    build = builder_of(op)
    if build is not None:
        families = (name for kind, name in _PLUG_IN_FAMILIES.items() if isinstance(op, kind))
        return Likelihood(build, list(op.dist_params(variable.owner)), next(families, "normal"))
    if isinstance(op, pm.Categorical):
        return _categorical(variable)
    if isinstance(op, CensoredRV):
        return _censored(variable)
    if isinstance(op, TruncatedRV):
        return _truncated_count(variable)
    if isinstance(op, _HurdleRV):
        return _continuous_hurdle(variable) or _mixture(variable)
    if isinstance(op, MixtureRV):
        return _mixture(variable)
    return None


def builder_of(op: Op) -> Builder | None:
    """Return the builder of a known distribution that is not made of others."""
    return next((build for kind, build in _BUILDERS.items() if isinstance(op, kind)), None)


def _categorical(variable: TensorVariable) -> Likelihood:
    (probabilities,) = variable.owner.op.dist_params(variable.owner)

    def build(zeros: np.ndarray, *by_category: np.ndarray) -> Distribution:
        values = np.arange(len(by_category), dtype=float)
        return Discrete(values, np.array([probability + zeros for probability in by_category]))

    n_categories = _length_of_last_axis(probabilities)
    return Likelihood(build, [probabilities[..., index] for index in range(n_categories)])


def _censored(variable: TensorVariable) -> Likelihood | None:
    uncensored, *limits = variable.owner.inputs
    latent = exact_likelihood(uncensored)
    if latent is None:
        return None
    return Likelihood(
        lambda zeros, lower, upper, *rest: Censored(latent.build(zeros, *rest), lower, upper),
        [*limits, *latent.parameters],
    )


def _truncated_count(variable: TensorVariable) -> Likelihood | None:
    op = variable.owner.op.base_rv_op
    build = builder_of(op)
    if build is None or not isinstance(op, pm.Poisson | pm.NegativeBinomial | pm.Binomial):
        return None
    *inputs, lower, upper = variable.owner.inputs

    def build_truncated(
        zeros: np.ndarray, lower: np.ndarray, upper: np.ndarray, *rest: np.ndarray
    ) -> Distribution:
        count = build(zeros, *rest)
        assert isinstance(count, ours.Count)
        return TruncatedCount(count, lower, upper)

    return Likelihood(build_truncated, [lower, upper, *op.dist_params(op.make_node(*inputs))])


def _continuous_hurdle(variable: TensorVariable) -> Likelihood | None:
    *_, weights, _, amount = variable.owner.inputs
    positive = exact_likelihood(amount)
    if positive is None or positive.family not in ("gamma", "lognormal"):
        return None
    return Likelihood(
        build=lambda zeros, p, *rest: ours.Mixture(p + zeros, 0.0, positive.build(zeros, *rest)),
        parameters=[weights[..., 1], *positive.parameters],
        family="hurdle",
    )


def _mixture(variable: TensorVariable) -> Likelihood | None:
    """Return the likelihood of a mixture, which is also how PyMC writes zero inflation."""
    _, weights, *variables = variable.owner.inputs
    components = [known for known in map(exact_likelihood, variables) if known is not None]
    if len(components) < len(variables):
        return None
    if len(components) == 1:  # its last axis runs over the components
        components = _unstacked(components[0], _length_of_last_axis(weights))

    def build(zeros: np.ndarray, *parameters: np.ndarray) -> Distribution:
        remaining = iter(parameters)
        probabilities = np.array([weight + zeros for weight in islice(remaining, len(components))])
        parts = [part.build(zeros, *islice(remaining, len(part.parameters))) for part in components]
        return by_composition(probabilities, parts)

    by_component = [weights[..., index] for index in range(len(components))]
    return Likelihood(build, by_component + [p for part in components for p in part.parameters])


def _unstacked(stacked: Likelihood, n_components: int) -> list[Likelihood]:
    def parameters_of(index: int) -> list[TensorVariable]:
        padded = map(atleast_1d, stacked.parameters)
        return [values[..., 0 if values.broadcastable[-1] else index] for values in padded]

    return [Likelihood(stacked.build, parameters_of(index)) for index in range(n_components)]


def _length_of_last_axis(variable: TensorVariable) -> int:
    # Folding first finds the shape without drawing the random variables behind it.
    (length,) = constant_fold([variable.shape[-1]], raise_not_constant=False)
    return int(evaluate([as_tensor(length)], {})[0])
