"""The PyMC distributions whose noise is integrated exactly, and our equivalent of each."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
from pytensor.tensor import TensorVariable

from bayesdecide import distributions as ours
from bayesdecide.distributions import Distribution

# For each PyMC distribution: the plug-in's family, and ours from its (draw, unit) mean parameters.
_KNOWN: list[tuple[Any, str, Callable[..., Distribution]]] = [
    (pm.Normal, "normal", lambda full, mu, sd: ours.Normal(mu + full, sd)),
    (
        pm.StudentT,
        "student_t",
        lambda full, nu, mu, sd: ours.StudentT(np.where(nu > 1, mu + full, np.nan), sd, nu),
    ),
    (
        pm.LogNormal,
        "lognormal",
        lambda full, mu, sd: ours.LogNormal(np.exp(mu + sd**2 / 2) + full, sd),
    ),
    (pm.Gamma, "gamma", lambda full, shape, scale: ours.Gamma(shape * scale + full, shape)),
    (
        pm.Bernoulli,
        "bernoulli",
        lambda full, p: ours.Mixture(p + full, 0.0, ours.Certain(1 + full)),
    ),
    (pm.Poisson, "poisson", lambda full, mu: ours.Count(mu + full, np.zeros((1, 1)))),
    (
        pm.NegativeBinomial,
        "negative_binomial",
        lambda full, n, p: ours.Count(n * (1 - p) / p + full, 1 / n),
    ),
    (pm.Binomial, "normal", lambda full, n, p: ours.Count(n * p + full, -1 / np.maximum(n, 1))),
]


class Likelihood(NamedTuple):
    """The plug-in's family, and how to build our distribution from a variable's parameters."""

    family: str
    build: Callable[..., Distribution]
    parameters: list[TensorVariable]


def exact_likelihood(variable: TensorVariable) -> Likelihood | None:
    """Return a variable's likelihood, or None if its noise has to be simulated."""
    op = variable.owner.op
    for kind, family, build in _KNOWN:
        if isinstance(op, kind):
            return Likelihood(family, build, list(op.dist_params(variable.owner)))
    if "hurdle" not in type(op).__name__.lower():
        return None
    *_, weights, _, amount = variable.owner.inputs
    positive = exact_likelihood(amount)
    if positive is None or positive.family not in ("gamma", "lognormal"):
        return None
    return Likelihood(
        family="hurdle",
        build=lambda full, p, *rest: ours.Mixture(p + full, 0.0, positive.build(full, *rest)),
        parameters=[weights[..., 1], *positive.parameters],
    )
