"""Long sums that are quick although their order is fixed.

A processor adds quickly only if it keeps several partial sums side by side, and a compiler may not
split a sum unless it is also free to choose the order. So the kernels split theirs by hand: element
i goes to partial sum ``i % WIDTH``, the partial sums are added pairwise, and the elements left over
follow one by one. LLVM maps these vectors to whatever registers the processor has.
"""

from typing import Any

from llvmlite import ir
from numba import extending
from numba.core import types

intrinsic: Any = extending.intrinsic
WIDTH = 8


class _Vector(types.Type):
    """`WIDTH` floats of one precision."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Vector({dtype})")


@extending.register_model(_Vector)
class _Model(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, WIDTH))


def _as_type(builder: Any, vector: Any, wanted: Any) -> Any:
    return vector if vector.type == wanted else builder.fpext(vector, wanted)


@intrinsic
def zeros(typing: Any, precision: Any) -> Any:
    """Start partial sums in `numpy.float32` or `numpy.float64`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.get_constant_null(signature.return_type)

    return _Vector(precision.instance_type)(precision), generate


@intrinsic
def load(typing: Any, array: Any, first: Any) -> Any:
    """Read `WIDTH` elements of a contiguous array."""
    if array.ndim != 1 or not array.is_contig:
        return None

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        pointer = context.get_value_type(signature.return_type).as_pointer()
        start = builder.bitcast(builder.gep(data, [arguments[1]]), pointer)
        return builder.load(start, align=array.dtype.bitwidth // 8)

    return _Vector(array.dtype)(array, types.intp), generate


@intrinsic
def widened(typing: Any, vector: Any) -> Any:
    """Convert to double precision."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _as_type(builder, arguments[0], context.get_value_type(signature.return_type))

    return _Vector(types.float64)(vector), generate


def _elementwise(instruction: str) -> Any:
    """Define an operation on two vectors, in the higher of their precisions."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        result = context.get_value_type(signature.return_type)
        return getattr(builder, instruction)(*(_as_type(builder, v, result) for v in arguments))

    def define(typing: Any, left: Any, right: Any) -> Any:
        return _Vector(max(left.dtype, right.dtype))(left, right), generate

    return intrinsic(define)


plus = _elementwise("fadd")
times = _elementwise("fmul")


@intrinsic
def total_of(typing: Any, sums: Any) -> Any:
    """Add up the partial sums, by adding the upper half to the lower until one is left."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = arguments[0]
        while half := vector.type.count // 2:
            positions = ir.VectorType(ir.IntType(32), half)
            lower = builder.shuffle_vector(vector, vector, positions([*range(half)]))
            upper = builder.shuffle_vector(vector, vector, positions([*range(half, 2 * half)]))
            vector = builder.fadd(lower, upper)
        return builder.extract_element(vector, ir.IntType(32)(0))

    return sums.dtype(sums), generate
