"""Simulating a distribution with common random numbers, so that noise never tells two units apart.

PyMC gives each unit noise of its own. Here each elementary random variable in the distribution's
graph becomes a function of its parameters and of one standard normal value z, which all units and
actions share.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.compile.builders import OpFromGraph
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.op import Op
from pytensor.graph.traversal import ancestors, toposort
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.random.type import RandomType
from scipy import special

from bayesdecide.errors import InputError
from bayesdecide.models.pymc.likelihoods import builder_of


class CommonNoise:
    """A random variable, rewritten as a function of standard normal values.

    Attributes
    ----------
    outcome : TensorVariable
    normals : list of TensorVariable
        A scalar input for each elementary random variable.
    """

    def __init__(self, variable: TensorVariable, n_units: TensorVariable, name: str) -> None:
        self._n_units = n_units
        self.normals: list[TensorVariable] = []
        (self.outcome,) = self._rewritten([variable], {})
        if any(isinstance(source.type, RandomType) for source in ancestors([self.outcome])):
            raise InputError(
                f"PyMC draws {name!r} in a loop, so its units cannot share random numbers, and "
                "noise would choose their actions. Write it as a CustomDist with logp= and random=."
            )

    def stratified_normals(self, n_draws: int, seed: int) -> np.ndarray:
        """Return (draw, input) values from a Latin hypercube (McKay, Beckman and Conover 1979)."""
        midpoints = special.ndtri((np.arange(n_draws) + 0.5) / n_draws)
        ordered = np.tile(midpoints[:, None], len(self.normals))
        return np.random.default_rng(seed).permuted(ordered, axis=0)

    def _rewritten(self, outputs: Sequence[Variable], replacements: Mapping[Any, Any]) -> list[Any]:
        new = dict(replacements)
        for step in toposort(outputs, blockers=list(replacements)):
            inputs = [new.get(source, source) for source in step.inputs]
            if isinstance(step.op, OpFromGraph):
                inner = step.op.fgraph.unfreeze()
                results = self._rewritten(
                    inner.outputs, dict(zip(inner.inputs, inputs, strict=True))
                )
            elif isinstance(step.op, RandomVariable):
                results = [inputs[0], self._common_draw(step.op.make_node(*inputs))]
            else:
                results = step.op.make_node(*inputs).outputs
            new.update(zip(step.outputs, results, strict=True))
        return [new.get(output, output) for output in outputs]

    def _common_draw(self, step: Apply) -> Variable:
        op: Any = step.op
        z = pt.dscalar()
        self.normals.append(z)
        size = op.size_param(step)
        shape = size if isinstance(size, TensorVariable) else pt.zeros(0, dtype="int64")
        draw = _CommonDraw(op, step.outputs[-1])
        return draw(z, self._n_units, shape, *op.dist_params(step))  # type: ignore[return-value]


class _CommonDraw(Op):
    """An elementary random variable, whose units all get the same random numbers."""

    def __init__(self, random: RandomVariable, output: Any) -> None:
        self._random = random
        self._build = builder_of(random)
        self._output_type = output.type

    def make_node(self, *inputs: Variable) -> Apply:
        return Apply(self, inputs, [self._output_type()])

    def perform(self, node: Apply, inputs: Sequence[Any], output_storage: Any) -> None:
        z, n_units, size, *parameters = inputs
        core_ndims = self._random.ndims_params
        batch_shapes = [
            p.shape[: p.ndim - core] for p, core in zip(parameters, core_ndims, strict=True)
        ]
        shape = np.broadcast_shapes(tuple(size), *batch_shapes)
        if self._build is not None and shape == (n_units,):
            by_unit = [np.atleast_2d(values).astype(float) for values in parameters]
            distribution = self._build(np.zeros((1, *shape)), *by_unit)
            draws = distribution.from_normal(np.full((1, 1), z))[0]
        else:
            broadcast = [
                np.broadcast_to(values, shape + values.shape[len(batch) :])
                for values, batch in zip(parameters, batch_shapes, strict=True)
            ]
            draws = self._by_reseeding(broadcast, shape, n_units=int(n_units), z=z)
        output_storage[0][0] = np.array(draws, dtype=self._output_type.dtype)

    def _by_reseeding(
        self, parameters: list[np.ndarray], shape: tuple[int, ...], *, n_units: int, z: float
    ) -> np.ndarray:
        """Draw for one unit at a time, each from the same state of the generator."""
        rng = np.random.default_rng(int(np.float64(z).view(np.uint64)))
        axes = [axis for axis, length in enumerate(shape) if length == n_units]
        if not axes:
            return np.asarray(self._random.rng_fn(rng, *parameters, shape or None))
        # An axis of fixed length can match the number of units only by chance.
        axis = min(axes, key=lambda axis: self._output_type.shape[axis] is not None)
        one_unit = (*shape[:axis], 1, *shape[axis + 1 :])
        state = rng.bit_generator.state
        drawn: dict[bytes, np.ndarray] = {}
        by_unit = []
        for unit in range(n_units):
            position = (slice(None),) * axis + (slice(unit, unit + 1),)
            arguments = [values[position] for values in parameters]
            key = b"".join(values.tobytes() for values in arguments)
            if key not in drawn:
                rng.bit_generator.state = state
                drawn[key] = np.asarray(self._random.rng_fn(rng, *arguments, one_unit))
            by_unit.append(drawn[key])
        return np.concatenate(by_unit, axis=axis)
