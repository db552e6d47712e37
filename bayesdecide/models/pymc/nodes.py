"""One observed variable of a PyMC model, as a function from its parents to its distribution."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.compile import Function
from pytensor.graph.basic import Apply
from pytensor.graph.replace import vectorize_graph
from pytensor.tensor import TensorVariable
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.random.type import RandomType

from bayesdecide.distributions import Certain, Distribution
from bayesdecide.errors import InputError
from bayesdecide.models.pymc.common_noise import CommonNoise
from bayesdecide.models.pymc.interpreter import (
    INTERPRETED,
    Values,
    evaluate,
    log_density,
    placeholder,
)
from bayesdecide.models.pymc.likelihoods import Likelihood
from bayesdecide.models.pymc.resizing import rebuilt


@dataclass(frozen=True, eq=False)
class Parents:
    """What a variable's distribution depends on directly.

    Attributes
    ----------
    parameters : list
        Free variables. Their values have a leading draw axis.
    mediated : list
        Per-row arrays that come from a mediator. Their values have a leading draw axis too.
    fixed : list
        The other per-row arrays.
    constants : dict
        What keeps its fitted value: statistics of the rows, and observations that are not per row.
    """

    parameters: list[TensorVariable]
    mediated: list[TensorVariable]
    fixed: list[TensorVariable]
    constants: Values

    @property
    def drawn(self) -> list[TensorVariable]:
        """Those whose values differ by draw."""
        return [*self.parameters, *self.mediated]

    @property
    def arrays(self) -> list[TensorVariable]:
        """Those that have a value for each row."""
        return [*self.mediated, *self.fixed]

    def as_constants(self) -> dict[Any, TensorVariable]:
        """Return a replacement for each of the constants."""
        return {
            variable: pt.constant(value, dtype=variable.dtype)
            for variable, value in self.constants.items()
        }


class Node(ABC):
    """An observed variable, which can be evaluated for any units.

    A *signature* is a (quantity, unit) array that pins down each unit's distribution under one draw,
    with no simulation. It lets every likelihood be checked in the same way.
    """

    family = "normal"  # of the plug-in regression

    def __init__(self, variable: TensorVariable, parents: Parents) -> None:
        self.variable = variable
        self.name = str(variable.name)
        self.parents = parents
        self._lock = threading.Lock()  # a PyTensor function keeps its own working storage

    @abstractmethod
    def __call__(self, values: Values, shape: tuple[int, int], seed: int) -> Distribution:
        """Return the (draw, unit) distribution."""

    @abstractmethod
    def signature(self, values: Values, observed: np.ndarray) -> np.ndarray:
        """Return the signature of some units, from values whose draw axis has length one."""

    @abstractmethod
    def fitted_signature(self, known: Values, observed: np.ndarray) -> np.ndarray:
        """Return the signature of the fitted rows by the model's own graph and data."""

    def _arguments(self, values: Values) -> tuple[list[np.ndarray], list[np.ndarray]]:
        drawn = [np.asarray(values[parent], parent.dtype) for parent in self.parents.drawn]
        fixed = [np.asarray(values[parent], parent.dtype) for parent in self.parents.fixed]
        return drawn, fixed


class ExactNode(Node):
    """A variable whose noise we can integrate. Its signature is its parameters."""

    def __init__(self, variable: TensorVariable, parents: Parents, likelihood: Likelihood) -> None:
        super().__init__(variable, parents)
        self.family = likelihood.family
        self._likelihood = likelihood
        inputs: dict[Any, Any] = {
            parent: placeholder(parent, by_draw=True) for parent in parents.drawn
        }
        inputs |= {parent: placeholder(parent) for parent in parents.fixed}
        outputs = vectorize_graph(
            [pt.atleast_1d(parameter) for parameter in likelihood.parameters],
            parents.as_constants() | inputs,
        )
        make = partial(pytensor.function, list(inputs.values()), outputs, on_unused_input="ignore")
        # Left as they are, the fills in an ordered likelihood would loop in Python and force compiling.
        self._function = make(mode=INTERPRETED.including("local_fill_to_alloc"))
        if any(map(_loops_in_python, self._function.maker.fgraph.apply_nodes)):
            self._function = make(mode="NUMBA")

    def __call__(self, values: Values, shape: tuple[int, int], seed: int) -> Distribution:
        return self._likelihood.build(np.zeros(shape), *self._parameters(values, shape))

    def signature(self, values: Values, observed: np.ndarray) -> np.ndarray:
        parameters = self._parameters(values, (1, len(observed)))
        return _by_unit([parameter[0] for parameter in parameters], len(observed))

    def fitted_signature(self, known: Values, observed: np.ndarray) -> np.ndarray:
        return _by_unit(evaluate(self._likelihood.parameters, known), len(observed))

    def _parameters(self, values: Values, shape: tuple[int, int]) -> list[np.ndarray]:
        drawn, fixed = self._arguments(values)
        with self._lock:
            outputs = self._function(*drawn, *fixed)
            parameters = [np.atleast_2d(output).astype(float) for output in outputs]
        if any(np.broadcast_shapes(parameter.shape, shape) != shape for parameter in parameters):
            raise ValueError("a parameter does not have one value for each unit")
        return parameters


class SimulatedNode(Node):
    """A variable that is simulated once for each draw. Its signature is its log density."""

    def __init__(self, variable: TensorVariable, parents: Parents) -> None:
        super().__init__(variable, parents)
        size = pt.scalar(dtype="int64")
        inputs = {parent: placeholder(parent) for parent in (*parents.drawn, *parents.fixed)}
        self._inputs = [*inputs.values(), size]
        self._resized = rebuilt(variable, parents.as_constants() | inputs, size)
        self._noise = CommonNoise(self._resized, n_units=size, name=self.name)
        self._common = pytensor.function(
            [*self._inputs, *self._noise.normals],
            self._noise.outcome,
            mode=INTERPRETED,
            on_unused_input="ignore",
        )

    def __call__(self, values: Values, shape: tuple[int, int], seed: int) -> Distribution:
        drawn, fixed = self._arguments(values)
        n_draws, n_units = shape
        by_draw = [
            [*(parent[draw] for parent in drawn), *fixed, n_units] for draw in range(n_draws)
        ]
        normals = self._noise.stratified_normals(n_draws, seed)
        with self._lock:
            outcomes = [self._common(*by_draw[draw], *normals[draw]) for draw in range(n_draws)]
        return _Simulated(
            mean=np.array(outcomes, dtype=float),
            replicate=partial(self._replicate, by_draw, seed),
        )

    def _replicate(self, by_draw: Sequence[Sequence[Any]], seed: int) -> np.ndarray:
        """Return (draw, unit) outcomes in which each unit has noise of its own."""
        with self._lock:
            for index, shared in enumerate(self._independent.get_shared()):
                if isinstance(shared.type, RandomType):
                    shared.set_value(np.random.default_rng([seed, index]))
            return np.array([self._independent(*arguments) for arguments in by_draw], dtype=float)

    @cached_property
    def _independent(self) -> Function:
        return pm.compile(self._inputs, self._resized, mode=INTERPRETED, on_unused_input="ignore")

    def signature(self, values: Values, observed: np.ndarray) -> np.ndarray:
        drawn, fixed = self._arguments(values)
        point = np.asarray(observed, self.variable.dtype)
        density = self._log_density(*(parent[0] for parent in drawn), *fixed, len(point), point)
        return _by_unit([density], len(point))

    def fitted_signature(self, known: Values, observed: np.ndarray) -> np.ndarray:
        point = pt.constant(np.asarray(observed, self.variable.dtype))
        density = log_density(self.variable, point, parents=known)
        return _by_unit(evaluate([density], known), len(observed))

    @cached_property
    def _log_density(self) -> Function:
        point = pt.vector(dtype=self.variable.dtype)
        density = pm.logp(self._resized, point, warn_rvs=False)
        return pytensor.function(
            [*self._inputs, point], density, mode=INTERPRETED, on_unused_input="ignore"
        )


@dataclass(frozen=True, eq=False)
class _Simulated(Certain):
    """One simulated outcome for each draw, with noise that all units share."""

    replicate: Callable[[], np.ndarray]

    def from_normal(self, z: np.ndarray) -> np.ndarray:
        """Return draws with common noise if the units share z, and otherwise with independent noise."""
        return self.mean if z.shape[-1] == 1 else self.replicate()

    def log_density(self, outcome: np.ndarray) -> np.ndarray:
        raise InputError(
            "This model's likelihood is simulated here, so its rows cannot be scored. Compare "
            "predictive checks instead, or use pm.compute_log_likelihood and ArviZ on its trace."
        )


def _by_unit(quantities: Sequence[np.ndarray], n_units: int) -> np.ndarray:
    return np.array([np.broadcast_to(quantity, n_units) for quantity in quantities], float)


def _loops_in_python(step: Apply) -> bool:
    """Tell whether interpreting a step would visit elements one by one, for want of a NumPy function."""
    if not isinstance(step.op, Elemwise):
        return False
    spec = getattr(step.op.scalar_op, "nfunc_spec", None)
    return spec is None or spec[1] != len(step.inputs)
