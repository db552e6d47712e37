"""A short vector of floats that numba keeps in the processor's registers.

numba does not vectorise a short loop inside a long one, which is what a sweep is. Written with these
operations a sweep is seven times quicker. LLVM maps them to whatever the processor has.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from llvmlite import ir
from numba import extending
from numba.core import cgutils, types

from bayesdecide.runtime.compiling import compilers

intrinsic: Any = extending.intrinsic
WIDTH = 32
_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)

kernel, inner = compilers(sorted(Path(__file__).parent.glob("*.py")))


class _Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


@extending.register_model(_Lanes)
class _Model(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


_LANES = _Lanes()


def _row(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    start = builder.gep(data, [builder.mul(arguments[1], arguments[1].type(WIDTH))])
    return builder.bitcast(start, _VECTOR.as_pointer())


@intrinsic
def load(typing: Any, table: Any, row: Any) -> Any:
    """Read a row of a contiguous (row, WIDTH) table."""
    return _LANES(table, types.intp), lambda *given: given[1].load(_row(*given), align=8)


@intrinsic
def store(typing: Any, table: Any, row: Any, values: Any) -> Any:
    """Write a row of one."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _row(context, builder, signature, arguments), align=8)

    return types.void(table, types.intp, _LANES), generate


@intrinsic
def every(typing: Any, value: Any) -> Any:
    """Put one number in every lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(_VECTOR(ir.Undefined), arguments[0], ir.IntType(32)(0))
        return builder.shuffle_vector(
            first, first, ir.VectorType(ir.IntType(32), WIDTH)([0] * WIDTH)
        )

    return _LANES(types.float64), generate


@intrinsic
def plus_product(typing: Any, total: Any, one: Any, other: Any) -> Any:
    """Add a product to a total, in one instruction if the processor has it."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR] * 3)
        fused = cgutils.get_or_insert_function(builder.module, kind, f"llvm.fmuladd.v{WIDTH}f64")
        return builder.call(fused, [*arguments[1:], arguments[0]])

    return _LANES(_LANES, _LANES, _LANES), generate


def _by_lane(operation: Callable[..., Any]) -> Any:
    def define(typing: Any, one: Any, other: Any) -> Any:
        return _LANES(_LANES, _LANES), lambda _, builder, __, values: operation(builder, *values)

    return intrinsic(define)


plus = _by_lane(lambda builder, a, b: builder.fadd(a, b))
minus = _by_lane(lambda builder, a, b: builder.fsub(a, b))
least = _by_lane(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
most = _by_lane(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
