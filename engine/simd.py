"""Bit counts and vector stores for kernels, which Numba does not offer or generate itself.

Each is a few lines of portable LLVM. None checks bounds; `at` counts elements from the start of
a C-contiguous array, whatever its shape.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.cpython.unsafe.numbers import trailing_zeros as _trailing_zeros
from numba.extending import intrinsic

LANES = 16

trailing_zeros: Callable[[Any], int] = _trailing_zeros

_INT32, _INT64 = ir.IntType(32), ir.IntType(64)
_LANE_MASK = ir.VectorType(ir.IntType(1), LANES)


def _operation(generate: Callable[..., Any]) -> Callable[..., Any]:
    """Make `generate(typing_context, *types) -> (signature, emitter)` callable from kernels."""
    operation: Callable[..., Any] = intrinsic(generate)
    return operation


def _address(context: Any, builder: Any, kind: Any, array: Any, at: Any, of: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [at]), of.as_pointer())


def _lanes_from_bits(builder: Any, bits: Any) -> Any:
    return builder.bitcast(builder.trunc(bits, ir.IntType(LANES)), _LANE_MASK)


def _first_lanes(builder: Any, count: Any) -> Any:
    bits = builder.sub(builder.shl(_INT64(1), count), _INT64(1))
    return _lanes_from_bits(builder, bits)


def _masked(builder: Any, verb: str, vector: Any, result: Any, arguments: list[Any]) -> Any:
    element = "f32" if vector.element == ir.FloatType() else "i8"
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    name = f"llvm.masked.{verb}.v{LANES}{element}.p0"
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


@_operation
def count_bits(_: Any, bits: Any) -> Any:
    """The number of ones in a 64-bit integer."""
    return types.int64(types.int64), lambda _, builder, __, values: builder.ctpop(values[0])


@_operation
def store_bits(_: Any, out: Any, at: Any, bits: Any, count: Any) -> Any:
    """Write the low `count` (0 to LANES) bits as zeros and ones into a float32 or bool array."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        array, offset, bits, count = values
        vector = ir.VectorType(context.get_data_type(out.dtype), LANES)
        widen = builder.uitofp if out.dtype == types.float32 else builder.zext
        target = _address(context, builder, out, array, offset, vector)
        lanes = widen(_lanes_from_bits(builder, bits), vector)
        arguments = [lanes, target, _INT32(1), _first_lanes(builder, count)]
        _masked(builder, "store", vector, ir.VoidType(), arguments)

    return types.void(out, types.int64, types.int64, types.int64), emit


@_operation
def copy_lanes(_: Any, out: Any, at: Any, source: Any, start: Any, count: Any) -> Any:
    """Copy `count` (0 to LANES) elements between two float32 arrays or two bool arrays."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        vector = ir.VectorType(context.get_data_type(out.dtype), LANES)
        target = _address(context, builder, out, values[0], values[1], vector)
        origin = _address(context, builder, source, values[2], values[3], vector)
        mask = _first_lanes(builder, values[4])
        lanes = _masked(builder, "load", vector, vector, [origin, _INT32(1), mask, vector(None)])
        _masked(builder, "store", vector, ir.VoidType(), [lanes, target, _INT32(1), mask])

    return types.void(out, types.int64, source, types.int64, types.int64), emit


@_operation
def copy_four(_: Any, out: Any, at: Any, source: Any, start: Any) -> Any:
    """Copy four elements between float32 arrays."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        vector = ir.VectorType(ir.FloatType(), 4)
        origin = _address(context, builder, source, values[2], values[3], vector)
        target = _address(context, builder, out, values[0], values[1], vector)
        builder.store(builder.load(origin, align=4), target, align=4)

    return types.void(out, types.int64, source, types.int64), emit


@_operation
def load_word(_: Any, source: Any, at: Any) -> Any:
    """Eight bytes of a uint8 array as one little-endian integer."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, source, *values, _INT64), align=1)

    return types.int64(source, types.int64), emit


@_operation
def move_bytes(_: Any, data: Any, to: Any, start: Any, count: Any) -> Any:
    """Move `count` bytes within a uint8 array; the two ranges may overlap."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        target, origin = (
            _address(context, builder, data, values[0], at, ir.IntType(8)) for at in values[1:3]
        )
        cgutils.raw_memmove(builder, target, origin, values[3], 1)

    return types.void(data, types.int64, types.int64, types.int64), emit


@_operation
def stack_words(_: Any, count: Any) -> Any:
    """A constant number of uninitialised int64 on the stack: scratch space for a lean kernel."""
    if not isinstance(count, types.IntegerLiteral):
        return None

    def emit(_: Any, builder: Any, *__: Any) -> Any:
        return cgutils.alloca_once(builder, _INT64, size=count.literal_value)

    return types.CPointer(types.int64)(count), emit
