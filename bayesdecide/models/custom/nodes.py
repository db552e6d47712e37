"""One observed variable of a PyMC model, as a function from its parents to its distribution."""

import threading
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.distributions.shape_utils import change_dist_size
from pytensor.compile import Mode, SharedVariable
from pytensor.graph.replace import graph_replace, vectorize_graph
from pytensor.graph.traversal import ancestors
from pytensor.tensor.elemwise import Elemwise

from bayesdecide.core import distributions as ours
from bayesdecide.core.distributions import Distribution

# Interpreting the graph starts at once, where compiling it would take longer than the whole job.
INTERPRETED = Mode(linker="py", optimizer="fast_compile").excluding(
    "local_mul_canonizer", "local_add_canonizer"
)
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


def parents_of(variable: Any, stops: Sequence[Any]) -> list[Any]:
    """Return those of `stops` that a variable's distribution depends on directly."""
    known = _recipe(variable)
    reached = set(ancestors(known[2] if known else variable.owner.inputs, blockers=stops))
    return [stop for stop in stops if stop in reached]


def _recipe(variable: Any) -> tuple[str, Callable[..., Distribution], list[Any]] | None:
    """Return a family, a builder and its parameters, if the noise can be integrated exactly."""
    op = variable.owner.op
    for kind, family, build in _KNOWN:
        if isinstance(op, kind):
            return family, build, list(op.dist_params(variable.owner))
    if "hurdle" in type(op).__name__.lower():
        *_, weights, _, amount = variable.owner.inputs
        if (inner := _recipe(amount)) and inner[0] in ("gamma", "lognormal"):
            return (
                "hurdle",
                lambda full, p, *rest: ours.Mixture(p + full, 0.0, inner[1](full, *rest)),
                [weights[..., 1], *inner[2]],
            )
    return None


def _loops_in_python(node: Any) -> bool:
    """Tell whether interpreting a step would visit elements one by one, for want of a NumPy function."""
    if not isinstance(node.op, Elemwise):
        return False
    spec = getattr(node.op.scalar_op, "nfunc_spec", None)
    return spec is None or spec[1] != len(node.inputs)


def _loose(variable: Any) -> tuple[int | None, ...]:
    """Return a shape that holds any number of units. Lengths of one stay, since they broadcast."""
    return tuple(1 if length == 1 else None for length in variable.type.shape)


class Node:
    """Evaluates a variable given `drawn` parents, which have a leading draw axis, and `fixed` ones.

    A distribution that we cannot integrate is simulated by PyMC, draw by draw.
    """

    def __init__(self, variable: Any, drawn: Sequence[Any], fixed: Sequence[Any]) -> None:
        self._variable = variable
        self._drawn = drawn
        self._fixed = fixed
        self._lock = threading.Lock()
        recipe, size = _recipe(variable), pt.scalar(dtype="int64")
        self._build: Callable[..., Distribution] | None
        self.family, self._build, outputs = recipe or (
            "normal",
            None,
            [change_dist_size(variable, (size,))],
        )
        self.exact = recipe is not None
        # The model's other data are copied, so that a later set_data changes nothing here.
        stops = [*drawn, *fixed]
        shared = (v for v in ancestors(outputs, blockers=stops) if isinstance(v, SharedVariable))
        frozen: dict[Any, Any] = {
            v: pt.constant(v.get_value()) for v in shared if v not in stops and hasattr(v, "ndim")
        }
        inputs: dict[Any, Any] = {
            v: pt.tensor(dtype=v.dtype, shape=(None,) * (self.exact and v in drawn) + _loose(v))
            for v in stops
        }
        if self.exact:
            outputs = vectorize_graph(
                [pt.atleast_1d(each) for each in outputs], {**frozen, **inputs}
            )
            make = partial(
                pytensor.function, list(inputs.values()), outputs, on_unused_input="ignore"
            )
            self._function = make(mode=INTERPRETED)
            if any(map(_loops_in_python, self._function.maker.fgraph.apply_nodes)):
                self._function = make(mode="NUMBA")
        else:
            outputs = graph_replace(outputs, {**frozen, **inputs}, strict=False)
            self._function = pm.compile(
                [*inputs.values(), size], outputs[0], mode=INTERPRETED, on_unused_input="ignore"
            )

    def __call__(
        self, values: Mapping[Any, np.ndarray], shape: tuple[int, int], seed: int
    ) -> Distribution:
        """Return the (draw, unit) distribution."""
        drawn, fixed = (
            [np.asarray(values[v], v.dtype) for v in each] for each in (self._drawn, self._fixed)
        )
        with self._lock:  # a PyTensor function keeps its own working storage
            if self._build is not None:
                parameters = [
                    np.atleast_2d(each).astype(float) for each in self._function(*drawn, *fixed)
                ]
                if any(np.broadcast_shapes(each.shape, shape) != shape for each in parameters):
                    raise ValueError("a parameter does not have one value for each unit")
                return self._build(np.zeros(shape), *parameters)
            generators = [v for v in self._function.get_shared() if not hasattr(v, "ndim")]
            for index, generator in enumerate(generators):
                generator.set_value(np.random.default_rng([seed, index]))
            runs = (
                self._function(*(each[draw] for each in drawn), *fixed, shape[1])
                for draw in range(shape[0])
            )
            return ours.Certain(np.array([np.array(run, dtype=float) for run in runs]))

    def fingerprint(self, values: Mapping[Any, np.ndarray], units: int) -> np.ndarray:
        """Return a (1, unit) function of the parameters under one draw: the log density of a point."""
        inputs: dict[Any, Any] = {
            v: pt.constant(np.asarray(values[v], v.dtype)) for v in (*self._drawn, *self._fixed)
        }
        density = pm.logp(
            change_dist_size(self._variable, (units,)), np.ones(units), warn_rvs=False
        )
        return np.atleast_2d(graph_replace(density, inputs, strict=False).eval(mode=INTERPRETED))
