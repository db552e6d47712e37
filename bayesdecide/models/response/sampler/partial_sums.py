"""Long sums in SIMD registers, added in a fixed order.

A processor adds quickly only if it keeps several partial sums side by side, and a compiler may not
split a sum unless it is also free to choose the order. So the kernels split theirs by hand: element
i goes to partial sum ``i % WIDTH``, the partial sums are added pairwise, and the elements left over
follow one by one. LLVM maps these vectors to whatever registers the processor has.

Each operation is a numba intrinsic. It is called at compile time with its arguments' types, and
returns its signature and a function that generates its code. A kernel omits the first argument.
"""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import extending
from numba.core import types
from numba.core.base import BaseContext
from numba.core.datamodel import DataModelManager
from numba.core.typing import Context, Signature

WIDTH = 8  # more partial sums fill wider registers, but leave more elements over

type _Values = Sequence[ir.Value]
type _Definition = tuple[
    Signature, Callable[[BaseContext, ir.IRBuilder, Signature, _Values], ir.Value]
]

# What it returns takes values in a kernel, and not the types that the definitions below take.
intrinsic: Callable[..., Callable[..., Any]] = extending.intrinsic


class _Vector(types.Type):
    """The type of `WIDTH` floats of one precision."""

    def __init__(self, dtype: types.Float) -> None:
        self.dtype = dtype
        super().__init__(f"Vector({dtype})")


@extending.register_model(_Vector)
class _VectorModel(extending.models.PrimitiveModel):
    def __init__(self, manager: DataModelManager, vector: _Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, WIDTH))


def _extended(builder: ir.IRBuilder, vector: ir.Value, wanted: ir.Type) -> ir.Value:
    return vector if vector.type == wanted else builder.fpext(vector, wanted)


@intrinsic
def zeros(typing: Context, precision: types.NumberClass) -> _Definition:
    """Start partial sums in `numpy.float32` or `numpy.float64`."""

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: _Values
    ) -> ir.Value:
        return context.get_constant_null(signature.return_type)

    return _Vector(precision.instance_type)(precision), generate


@intrinsic
def load(typing: Context, array: types.Array, first: types.Integer) -> _Definition | None:
    """Read `WIDTH` elements of a contiguous array."""
    precision = array.dtype
    if array.ndim != 1 or not array.is_contig or not isinstance(precision, types.Float):
        return None

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: _Values
    ) -> ir.Value:
        data = context.make_array(array)(context, builder, arguments[0]).data
        pointer = context.get_value_type(signature.return_type).as_pointer()
        start = builder.bitcast(builder.gep(data, [arguments[1]]), pointer)
        return builder.load(start, align=precision.bitwidth // 8)

    return _Vector(precision)(array, types.intp), generate


@intrinsic
def widened(typing: Context, vector: _Vector) -> _Definition:
    """Convert to double precision."""

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: _Values
    ) -> ir.Value:
        return _extended(builder, arguments[0], context.get_value_type(signature.return_type))

    return _Vector(types.float64)(vector), generate


def _elementwise(instruction: str) -> Callable[..., Any]:
    """Define an operation on two vectors, in the higher of their precisions."""

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: _Values
    ) -> ir.Value:
        result_type = context.get_value_type(signature.return_type)
        left, right = (_extended(builder, vector, result_type) for vector in arguments)
        return getattr(builder, instruction)(left, right)

    def define(typing: Context, left: _Vector, right: _Vector) -> _Definition:
        return _Vector(max(left.dtype, right.dtype))(left, right), generate

    return intrinsic(define)


plus = _elementwise("fadd")
times = _elementwise("fmul")


@intrinsic
def total_of(typing: Context, sums: _Vector) -> _Definition:
    """Add up the partial sums, by adding the upper half to the lower until one is left."""

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: _Values
    ) -> ir.Value:
        vector = arguments[0]
        while vector.type.count > 1:
            half = vector.type.count // 2
            positions = ir.VectorType(ir.IntType(32), half)
            lower = builder.shuffle_vector(vector, vector, positions([*range(half)]))
            upper = builder.shuffle_vector(vector, vector, positions([*range(half, 2 * half)]))
            vector = builder.fadd(lower, upper)
        return builder.extract_element(vector, ir.IntType(32)(0))

    return sums.dtype(sums), generate
