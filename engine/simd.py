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
def choose(typing: Any, condition: Any, yes: Any, no: Any) -> Any:
    """`yes if condition else no` without a branch, for a condition that nobody could predict."""
    kind = typing.unify_types(types.unliteral(yes), types.unliteral(no))

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        chosen = builder.select(*values)
        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return chosen

    return kind(types.boolean, kind, kind), emit


@operation
def store_bits(_: Any, out: Any, at: Any, bits: Any, count: Any) -> Any:
    """Write the low `count` (0 to LANES) bits as zeros and ones into a float32 array."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        array, offset, bits, count = values
        vector = ir.VectorType(context.get_data_type(out.dtype), LANES)
        target = address(context, builder, out, array, offset, vector)
        lanes = builder.select(_lanes_from_bits(builder, bits), vector([1] * LANES), vector(None))
        arguments = [lanes, target, _INT32(1), first_lanes(builder, count)]
        masked(builder, "store", vector, ir.VoidType(), arguments)

    return types.void(out, types.int64, types.int64, types.int64), emit


@operation
def copy_run(_: Any, out: Any, at: Any, source: Any, start: Any, count: Any) -> Any:
    """Copy a constant number of elements between two arrays of one type."""
    if not isinstance(count, types.IntegerLiteral):
        return None

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        vector = ir.VectorType(context.get_data_type(out.dtype), count.literal_value)
        origin = address(context, builder, source, values[2], values[3], vector)
        target = address(context, builder, out, values[0], values[1], vector)
        builder.store(builder.load(origin, align=1), target, align=1)

    return types.void(out, types.int64, source, types.int64, count), emit


@operation
def holds(_: Any, source: Any, start: Any, count: Any, number: Any) -> Any:
    """Whether `number` is among `count` (0 to LANES) elements of an int32 array."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        vector, mask = ir.VectorType(_INT32, LANES), first_lanes(builder, values[2])
        origin = address(context, builder, source, values[0], values[1], vector)
        lanes = masked(builder, "load", vector, vector, [origin, _INT32(1), mask, vector(None)])
        wanted = builder.insert_element(vector(None), values[3], _INT32(0))
        wanted = builder.shuffle_vector(wanted, wanted, vector(None))
        hits = builder.and_(builder.icmp_unsigned("==", lanes, wanted), mask)
        hits = builder.bitcast(hits, ir.IntType(LANES))
        return builder.icmp_unsigned("!=", hits, hits.type(0))

    return types.boolean(source, types.int64, types.int64, types.int32), emit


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
