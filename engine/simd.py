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
LOOK_AHEAD = 8  # rows to `prefetch` ahead of a loop: about as long as main memory takes to answer

trailing_zeros: Callable[[Any], int] = _trailing_zeros

_INT32, _INT64 = ir.IntType(32), ir.IntType(64)
_LANE_MASK = ir.VectorType(ir.IntType(1), LANES)


def operation(generate: Callable[..., Any]) -> Callable[..., Any]:
    """Make `generate(typing_context, *types) -> (signature, emitter)` callable from kernels."""
    usable: Callable[..., Any] = intrinsic(generate)
    return usable


def address(context: Any, builder: Any, kind: Any, array: Any, at: Any, of: Any) -> Any:
    is_pointer = isinstance(kind, types.CPointer)
    data = array if is_pointer else context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [at]), of.as_pointer())


def _lanes_from_bits(builder: Any, bits: Any) -> Any:
    return builder.bitcast(builder.trunc(bits, ir.IntType(LANES)), _LANE_MASK)


def first_lanes(builder: Any, count: Any) -> Any:
    bits = builder.sub(builder.shl(_INT64(1), count), _INT64(1))
    return _lanes_from_bits(builder, bits)


def masked(builder: Any, verb: str, vector: Any, result: Any, arguments: list[Any]) -> Any:
    element = vector.element.intrinsic_name
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    name = f"llvm.masked.{verb}.v{LANES}{element}.p0"
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


@operation
def count_bits(_: Any, bits: Any) -> Any:
    """The number of ones in a 64-bit integer."""
    return types.int64(types.int64), lambda _, builder, __, values: builder.ctpop(values[0])


@operation
def store_bits(_: Any, out: Any, at: Any, bits: Any, count: Any) -> Any:
    """Write the low `count` (0 to LANES) bits as zeros and ones into a float32 or bool array."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        array, offset, bits, count = values
        vector = ir.VectorType(context.get_data_type(out.dtype), LANES)
        widen = builder.uitofp if out.dtype == types.float32 else builder.zext
        target = address(context, builder, out, array, offset, vector)
        lanes = widen(_lanes_from_bits(builder, bits), vector)
        arguments = [lanes, target, _INT32(1), first_lanes(builder, count)]
        masked(builder, "store", vector, ir.VoidType(), arguments)

    return types.void(out, types.int64, types.int64, types.int64), emit


@operation
def copy_lanes(_: Any, out: Any, at: Any, source: Any, start: Any, count: Any) -> Any:
    """Copy `count` (0 to LANES) elements between two float32 arrays or two bool arrays."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        vector = ir.VectorType(context.get_data_type(out.dtype), LANES)
        target = address(context, builder, out, values[0], values[1], vector)
        origin = address(context, builder, source, values[2], values[3], vector)
        mask = first_lanes(builder, values[4])
        lanes = masked(builder, "load", vector, vector, [origin, _INT32(1), mask, vector(None)])
        masked(builder, "store", vector, ir.VoidType(), [lanes, target, _INT32(1), mask])

    return types.void(out, types.int64, source, types.int64, types.int64), emit


@operation
def copy_four(_: Any, out: Any, at: Any, source: Any, start: Any) -> Any:
    """Copy four elements between float32 arrays."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        vector = ir.VectorType(ir.FloatType(), 4)
        origin = address(context, builder, source, values[2], values[3], vector)
        target = address(context, builder, out, values[0], values[1], vector)
        builder.store(builder.load(origin, align=4), target, align=4)

    return types.void(out, types.int64, source, types.int64), emit


@operation
def square_flags(_: Any, cells: Any, at: Any, pitch: Any, side: Any, flag: Any) -> Any:
    """A bit for each byte of a square that has `flag` set, row by row from the corner `at`.

    `side` is a tuple whose length, at most 7, is the side. Eight bytes of each row are read.
    """

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        array, corner, step, _, wanted = values
        rows = ir.VectorType(_INT64, 8)(None)
        for row in range(len(side)):
            start = builder.add(corner, builder.mul(step, _INT64(row)))
            word = builder.load(address(context, builder, cells, array, start, _INT64), align=1)
            rows = builder.insert_element(rows, word, _INT32(row))
        places = [8 * row + column for row in range(len(side)) for column in range(len(side))]
        order = ir.VectorType(_INT32, 64)(places + [63] * (64 - len(places)))
        kind = ir.VectorType(ir.IntType(8), 64)
        square = builder.shuffle_vector(builder.bitcast(rows, kind), kind(None), order)
        flags = builder.insert_element(kind(None), wanted, _INT32(0))
        flags = builder.shuffle_vector(flags, flags, ir.VectorType(_INT32, 64)(None))
        hits = builder.icmp_unsigned("!=", builder.and_(square, flags), kind(None))
        return builder.bitcast(hits, _INT64)

    return types.int64(cells, types.int64, types.int64, side, types.uint8), emit


@operation
def move_bytes(_: Any, to: Any, origin: Any, count: Any) -> Any:
    """Move `count` bytes from one address to another; the two ranges may overlap."""

    def emit(_: Any, builder: Any, __: Any, values: Any) -> None:
        target, source = (builder.inttoptr(at, cgutils.voidptr_t) for at in values[:2])
        cgutils.raw_memmove(builder, target, source, values[2], 1)

    return types.void(types.int64, types.int64, types.int64), emit


@operation
def prefetch(_: Any, array: Any, at: Any) -> Any:
    """Start fetching an element into the cache. Any `at` is harmless."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT32, _INT32, _INT32])
        fetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        where = address(context, builder, array, values[0], values[1], ir.IntType(8))
        builder.call(fetch, [where, _INT32(0), _INT32(3), _INT32(1)])

    return types.void(array, types.int64), emit


@operation
def on_stack(_: Any, dtype: Any, count: Any) -> Any:
    """Room for a constant number of elements, uninitialised: scratch space for a lean kernel."""
    if not isinstance(count, types.IntegerLiteral):
        return None
    element = dtype.instance_type

    def emit(context: Any, builder: Any, *_: Any) -> Any:
        room = ir.ArrayType(context.get_data_type(element), count.literal_value)
        with builder.goto_entry_block():
            space = builder.alloca(room)
        return builder.bitcast(space, room.element.as_pointer())

    return types.CPointer(element)(dtype, count), emit
