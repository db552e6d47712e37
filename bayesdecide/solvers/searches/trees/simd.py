"""SIMD vectors for numba: `WIDTH` floats, called lanes, that stay in the processor's registers.

numba does not vectorise a short loop inside a long one, which is what a sweep is. Written with these
operations a sweep is seven times quicker. LLVM maps them to whatever the processor has.

Each operation is a numba intrinsic. It is called with its arguments' types, and returns its signature
and a function that generates its code. Those objects of numba and LLVM have no static types.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending
from numba.core import cgutils, types

from bayesdecide.solvers.searches.trees.compiled import inner

intrinsic: Any = extending.intrinsic

WIDTH = 32  # more lanes share the work of reading a row, but need more registers
_FLOAT_BYTES = 8
_CACHE_LINE_BYTES = 64
_LLVM_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__("Vector")


@extending.register_model(_VectorType)
class _VectorModel(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: _VectorType) -> None:
        super().__init__(manager, numba_type, _LLVM_VECTOR)


_VECTOR = _VectorType()


@inner
def aligned_zeros(n_rows: int) -> np.ndarray:
    """Return a (row, WIDTH) table of zeros whose rows start on cache lines."""
    flat = np.zeros(n_rows * WIDTH + _CACHE_LINE_BYTES // _FLOAT_BYTES)
    past_line = flat.ctypes.data % _CACHE_LINE_BYTES
    start = np.intp((_CACHE_LINE_BYTES - past_line) % _CACHE_LINE_BYTES // _FLOAT_BYTES)
    return flat[start : start + n_rows * WIDTH].reshape((n_rows, WIDTH))


def _row_pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    table, row = arguments[:2]
    data = context.make_array(signature.args[0])(context, builder, table).data
    start = builder.gep(data, [builder.mul(row, row.type(WIDTH))])
    return builder.bitcast(start, _LLVM_VECTOR.as_pointer())


@intrinsic
def load(typing_context: Any, table: Any, row: Any) -> Any:
    """Read a row of a contiguous (row, WIDTH) table."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = _row_pointer(context, builder, signature, arguments)
        return builder.load(pointer, align=_FLOAT_BYTES)

    return _VECTOR(table, types.intp), generate


@intrinsic
def store(typing_context: Any, table: Any, row: Any, values: Any) -> Any:
    """Write a row of a contiguous (row, WIDTH) table."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = _row_pointer(context, builder, signature, arguments)
        builder.store(arguments[2], pointer, align=_FLOAT_BYTES)

    return types.void(table, types.intp, _VECTOR), generate


@intrinsic
def broadcast(typing_context: Any, value: Any) -> Any:
    """Put one number in every lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        index_type = ir.IntType(32)
        vector = builder.insert_element(_LLVM_VECTOR(ir.Undefined), arguments[0], index_type(0))
        from_first_lane = ir.VectorType(index_type, WIDTH)([0] * WIDTH)
        return builder.shuffle_vector(vector, vector, from_first_lane)

    return _VECTOR(types.float64), generate


@intrinsic
def add_product(typing_context: Any, total: Any, one: Any, other: Any) -> Any:
    """Add a product to a total, in one instruction if the processor has it."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        function_type = ir.FunctionType(_LLVM_VECTOR, [_LLVM_VECTOR] * 3)
        name = f"llvm.fmuladd.v{WIDTH}f64"
        multiply_add = cgutils.get_or_insert_function(builder.module, function_type, name)
        addend, *factors = arguments
        return builder.call(multiply_add, [*factors, addend])

    return _VECTOR(_VECTOR, _VECTOR, _VECTOR), generate


def _elementwise(operation: Callable[[Any, Any, Any], Any]) -> Any:
    """Make an intrinsic of two vectors, from a function of an LLVM builder and their values."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return operation(builder, *arguments)

    def define(typing_context: Any, one: Any, other: Any) -> Any:
        return _VECTOR(_VECTOR, _VECTOR), generate

    return intrinsic(define)


add = _elementwise(lambda builder, a, b: builder.fadd(a, b))
subtract = _elementwise(lambda builder, a, b: builder.fsub(a, b))
minimum = _elementwise(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
maximum = _elementwise(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
