"""Fixed-length float vectors for kernels. LLVM maps them to whatever registers the CPU has.

Indices count scalars from the start of a contiguous array, whatever its shape, and are not
checked. Lane counts must be compile-time constants.
"""

import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

TILE = 8  # Complex numbers along each side of a transposed tile.
_FLAGS = ["contract", "nsz"]


class Vector(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(name=f"Vector({dtype}, {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        scalar = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(scalar, vector.lanes))


def _shuffle(builder: Any, first: Any, second: Any, lanes: Sequence[int]) -> Any:
    mask = ir.Constant(ir.VectorType(ir.IntType(32), len(lanes)), list(lanes))
    return builder.shuffle_vector(first, second, mask)


def _address(
    context: Any, builder: Any, array_type: Any, array: Any, index: Any, lanes: int
) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    vector = context.get_value_type(Vector(array_type.dtype, lanes))
    return builder.bitcast(builder.gep(data, [index]), vector.as_pointer())


def _broadcast(context: Any, builder: Any, value: Any, value_type: Any, vector: Vector) -> Any:
    if isinstance(value_type, Vector):
        return (
            value if value_type == vector else _shuffle(builder, value, value, [0] * vector.lanes)
        )
    scalar = context.cast(builder, value, value_type, vector.dtype)
    empty = ir.Constant(context.get_value_type(vector), ir.Undefined)
    single = builder.insert_element(empty, scalar, ir.Constant(ir.IntType(32), 0))
    return _shuffle(builder, single, single, [0] * vector.lanes)


def _widest(*kinds: Any) -> Vector:
    """Return the type to which scalars, and vectors of one lane, are broadcast."""
    return max((kind for kind in kinds if isinstance(kind, Vector)), key=lambda kind: kind.lanes)


def _intrinsic(function: Callable[..., Any]) -> Any:
    return intrinsic(prefer_literal=True)(function)


@_intrinsic
def load(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    """Return `lanes` adjacent scalars."""
    count = lanes.literal_value

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, array, args[0], args[1], count), align=4)

    return Vector(array.dtype, count)(array, types.intp, lanes), emit


@_intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write a vector to adjacent scalars."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        target = _address(context, builder, array, args[0], args[1], vector.lanes)
        builder.store(args[2], target, align=4)

    return types.void(array, types.intp, vector), emit


@_intrinsic
def every(_: Any, vector: Any, step: Any) -> Any:
    """Return the elements 0, step, 2 step, ..."""
    picked = range(0, vector.lanes, step.literal_value)

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return _shuffle(builder, args[0], args[0], picked)

    return Vector(vector.dtype, len(picked))(vector, step), emit


@_intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start to bring an element into the cache. The index may be out of bounds."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        pointer, flag = ir.IntType(8).as_pointer(), ir.IntType(32)
        address = builder.bitcast(_address(context, builder, array, args[0], args[1], 1), pointer)
        kind = ir.FunctionType(ir.VoidType(), [pointer, flag, flag, flag])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, flag(0), flag(3), flag(1)])  # Read, keep, data.

    return types.void(array, types.intp), emit


@_intrinsic
def zeros(_: Any, array: Any, lanes: Any) -> Any:
    """Return a vector of zeros with the array's precision."""
    vector = Vector(array.dtype, lanes.literal_value)

    def emit(context: Any, *_: Any) -> Any:
        return ir.Constant(context.get_value_type(vector), None)

    return vector(array, lanes), emit


@_intrinsic
def hold(_: Any, array: Any, index: Any, stride: Any, count: Any, lanes: Any) -> Any:
    """Return a tuple of `count` vectors, `stride` apart.

    They stay in registers, whereas reads from an array are repeated after every store.
    """
    width = lanes.literal_value
    result = types.UniTuple(Vector(array.dtype, width), count.literal_value)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        items = []
        for item in range(result.count):
            at = builder.add(args[1], builder.mul(args[2], args[2].type(item)))
            items.append(
                builder.load(_address(context, builder, array, args[0], at, width), align=4)
            )
        return context.make_tuple(builder, result, items)

    return result(array, types.intp, types.intp, count, lanes), emit


@_intrinsic
def horner(_: Any, coefficients: Any, variable: Any) -> Any:
    """Evaluate a polynomial from a tuple of coefficients, highest power first."""
    vector = coefficients.dtype

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        t = _broadcast(context, builder, args[1], variable, vector)
        value, *rest = cgutils.unpack_tuple(builder, args[0])
        for coefficient in rest:
            value = builder.fadd(builder.fmul(value, t, flags=_FLAGS), coefficient, flags=_FLAGS)
        return value

    return vector(coefficients, variable), emit


@_intrinsic
def fold(_: Any, vectors: Any, lanes: Any) -> Any:
    """Cut each of a tuple of vectors into pieces of `lanes` elements, add its pieces, and join.

    The tuple's length is a power of 2. Folding vectors in pairs keeps the registers full.
    """
    count = lanes.literal_value

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        values, length = cgutils.unpack_tuple(builder, args[0]), vectors.dtype.lanes
        while length > count or len(values) > 1:
            pieces = 2 if length // count % 2 == 0 else length // count
            span = values[0].type.count * min(len(values), 2)
            masks = [
                [i for i in range(span) if i % length * pieces // length == piece]
                for piece in range(pieces)
            ]
            values = [
                reduce(builder.fadd, (_shuffle(builder, left, right, mask) for mask in masks))
                for left, right in zip(values[::2], values[1::2] or values, strict=True)
            ]
            length //= pieces
        return values[0]

    return Vector(vectors.dtype.dtype, count * vectors.count)(vectors, lanes), emit


@_intrinsic
def unzip(_: Any, vectors: Any, target: Any, start: Any, stride: Any) -> Any:
    """Take n vectors that hold records of n numbers, and write each column to a row of `target`.

    n is a power of 2.
    """
    lanes = vectors.dtype.lanes

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        rows = cgutils.unpack_tuple(builder, args[0])
        for _ in range(len(rows).bit_length() - 1):
            rows = [
                _shuffle(builder, left, right, range(odd, 2 * lanes, 2))
                for odd in (0, 1)
                for left, right in zip(rows[::2], rows[1::2], strict=True)
            ]
        for row, value in enumerate(rows):
            at = builder.add(args[2], builder.mul(args[3], args[3].type(row)))
            builder.store(value, _address(context, builder, target, args[1], at, lanes), align=4)

    return types.void(vectors, target, types.intp, types.intp), emit


@_intrinsic
def swap_pairs(_: Any, vector: Any) -> Any:
    """Exchange the real and imaginary parts of interleaved complex numbers."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return _shuffle(builder, args[0], args[0], [i ^ 1 for i in range(vector.lanes)])

    return vector(vector), emit


@_intrinsic
def interleave(_: Any, even: Any, odd: Any) -> Any:
    """Return (even[0], odd[0], even[1], odd[1], ...)."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        mask = [i // 2 + i % 2 * even.lanes for i in range(2 * even.lanes)]
        return _shuffle(builder, args[0], args[1], mask)

    return Vector(even.dtype, 2 * even.lanes)(even, odd), emit


@_intrinsic
def pairs(_: Any, even: Any, odd: Any, lanes: Any) -> Any:
    """Return (even, odd, even, odd, ...)."""
    vector = Vector(even, lanes.literal_value)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        first, second = (_broadcast(context, builder, arg, even, vector) for arg in args[:2])
        return _shuffle(builder, first, second, [i % 2 * vector.lanes for i in range(vector.lanes)])

    return vector(even, even, lanes), emit


@_intrinsic
def transpose_tile(
    _: Any, source: Any, start: Any, stride: Any, target: Any, target_start: Any, target_stride: Any
) -> Any:
    """Transpose TILE x TILE interleaved complex numbers in registers."""
    lanes = 2 * TILE

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        def address(array_type: Any, place: Any, row: int) -> Any:
            array, first, step = place
            index = builder.add(first, builder.mul(step, step.type(row)))
            return _address(context, builder, array_type, array, index, lanes)

        def zipped(upper: Any, lower: Any, first: int) -> Any:
            columns = range(first, first + TILE // 2)
            mask = [2 * i + row + part for i in columns for row in (0, lanes) for part in (0, 1)]
            return _shuffle(builder, upper, lower, mask)

        rows = [builder.load(address(source, args[:3], row), align=4) for row in range(TILE)]
        for _ in range(TILE.bit_length() - 1):  # Repeated perfect shuffles make a transpose.
            rows = [
                zipped(rows[row], rows[row + TILE // 2], first)
                for row in range(TILE // 2)
                for first in (0, TILE // 2)
            ]
        for row, value in enumerate(rows):
            builder.store(value, address(target, args[3:], row), align=4)

    return types.void(source, types.intp, types.intp, target, types.intp, types.intp), emit


def _define(python_operator: Any, instruction: str) -> None:
    """Let an operator combine a vector with a vector or a scalar."""

    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        vector = _widest(left, right)

        def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
            operands = [
                _broadcast(context, builder, arg, kind, vector)
                for arg, kind in zip(args, (left, right), strict=True)
            ]
            return getattr(builder, instruction)(*operands, flags=_FLAGS)

        return vector(left, right), emit

    @overload(python_operator, jit_options={"forceinline": True})
    def _(left, right):  # type: ignore[no-untyped-def]
        if isinstance(left, Vector) or isinstance(right, Vector):
            return lambda left, right: apply(left, right)
        return None


_define(operator.add, "fadd")
_define(operator.mul, "fmul")
