"""Hands parts of a kernel's range to waiting threads.

Waking a thread through Python takes about as long as a system needs for a thousand worlds. So the
helpers wait in compiled code, and call the kernel by its address without ever taking the GIL.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from .arrays import Array
from .jit import lean_kernel
from .simd import address, operation

# A board is int64 [threads, SEAT]: a row for each part, on cache lines of its own.
SEAT = 32
STATE, FUNCTION, JOB, START, STOP, FAILED, RESULT = range(7)  # RESULT takes a place per number
IDLE, POSTED, TAKEN = range(3)
PATIENCE = 60_000  # looks at the board before a helper gives up: a millisecond or two

_INT64 = ir.IntType(64)
_PART = ir.FunctionType(ir.VoidType(), [_INT64.as_pointer()])  # is given its row of the board


def make_board(threads: int) -> Array:
    return np.zeros((threads, SEAT), np.int64)


@operation
def _state(_: Any, board: Any, part: Any) -> Any:
    """Read afresh, and at a pace that leaves the core to a thread that shares it."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        if builder.module.triple.startswith("x86"):
            nothing = ir.FunctionType(ir.VoidType(), [])
            pause = cgutils.get_or_insert_function(builder.module, nothing, "llvm.x86.sse2.pause")
            builder.call(pause, [])
        return builder.load_atomic(_seat(context, builder, board, values), "acquire", 8)

    return types.int64(board, types.int64), emit


@operation
def _swap_state(_: Any, board: Any, part: Any, old: Any, new: Any) -> Any:
    """Returns whether it was `old`. Who sees `new` also sees all that was written before it."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        seat = _seat(context, builder, board, values)
        return builder.extract_value(builder.cmpxchg(seat, *values[2:], "seq_cst"), 1)

    return types.boolean(board, types.int64, types.int64, types.int64), emit


@operation
def _do_part(_: Any, board: Any, part: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        seat = _seat(context, builder, board, values)
        function = builder.load(_field(builder, seat, FUNCTION))
        builder.call(builder.inttoptr(function, _PART.as_pointer()), [seat])

    return types.void(board, types.int64), emit


@operation
def _package(_: Any, kernel: Any, returns: Any, arguments: Any) -> Any:
    """The FUNCTION and JOB of a call. The job lies on the caller's stack."""
    pair = types.UniTuple(types.int64, 2)

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        job = cgutils.alloca_once_value(builder, cgutils.pack_struct(builder, values[::2]))
        function = ir.Function(builder.module, _PART, builder.module.get_unique_name("part"))
        function.linkage = "internal"
        _define_part(context, function, job.type, returns.instance_type, list(arguments))
        addresses = [builder.ptrtoint(each, _INT64) for each in (function, job)]
        return context.make_tuple(builder, pair, addresses)

    return pair(types.int64, returns, arguments), emit


def _define_part(context: Any, function: Any, job: Any, returns: Any, kinds: list[Any]) -> None:
    """`seat[RESULT:] = kernel(seat[START], seat[STOP], *arguments)`"""
    builder, (seat,) = ir.IRBuilder(function.append_basic_block()), function.args
    where, *span = (builder.load(_field(builder, seat, each)) for each in (JOB, START, STOP))
    kernel, arguments = cgutils.unpack_tuple(builder, builder.load(builder.inttoptr(where, job)))
    kinds, calls = [types.int64, types.int64, *kinds], context.call_conv
    kernel = builder.inttoptr(kernel, calls.get_function_type(returns, kinds).as_pointer())
    arguments = span + cgutils.unpack_tuple(builder, arguments)
    status, result = calls.call_function(builder, kernel, returns, kinds, arguments)
    builder.store(builder.zext(status.is_error, _INT64), _field(builder, seat, FAILED))
    numbers = [] if returns == types.none else [(result, returns)]
    if isinstance(returns, types.BaseTuple):
        numbers = list(zip(cgutils.unpack_tuple(builder, result), returns, strict=True))
    for place, number in enumerate(numbers, RESULT):
        builder.store(context.cast(builder, *number, types.int64), _field(builder, seat, place))
    builder.ret_void()


def _seat(context: Any, builder: Any, kind: Any, values: Any) -> Any:
    return address(context, builder, kind, values[0], builder.mul(values[1], _INT64(SEAT)), _INT64)


def _field(builder: Any, seat: Any, place: int) -> Any:
    return builder.gep(seat, [_INT64(place)])


@lean_kernel
def _attempt(board: Array, part: int) -> bool:
    """Do a part, unless another thread has taken it."""
    if _state(board, part) != POSTED or not _swap_state(board, part, POSTED, TAKEN):
        return False
    _do_part(board, part)
    return bool(_swap_state(board, part, TAKEN, IDLE))


@lean_kernel
def serve(board: Array, part: int) -> None:
    """For a helper: do this part of every call, until none has come for a while."""
    waited = 0
    while waited < PATIENCE:
        waited = 0 if _attempt(board, part) else waited + 1


@lean_kernel
def share(
    board: Array, parts: int, start: int, stop: int, kernel: int, returns: Any, arguments: Any
) -> bool:
    """Call the kernel at an address, whose result has the type `returns`; False if it raised.

    The caller does any part that its helper has not begun, so it never waits for one to wake.
    """
    function, job = _package(kernel, returns, arguments)
    for part in range(parts):
        board[part, FUNCTION], board[part, JOB] = function, job
        board[part, START] = start + (stop - start) * part // parts
        board[part, STOP] = start + (stop - start) * (part + 1) // parts
        _swap_state(board, part, IDLE, POSTED)
    for part in range(parts):
        _attempt(board, part)
    failures = 0
    for part in range(parts):
        while _state(board, part) != IDLE:
            pass
        failures += board[part, FAILED]
    return failures == 0
