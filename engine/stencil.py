"""Reads the cells at a fixed list of offsets from a bitmap, in a handful of vector instructions.

A bitmap is uint16 [strips, rows]: each word holds 16 cells that lie side by side, and the next word
those just above them. The offsets are part of a stencil's type, so the compiler turns the list into
byte shuffles, and a kernel is compiled once for each list.
"""

import hashlib
from collections.abc import Iterable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import NativeValue, models, register_model, unbox

from .simd import address, operation

STRIP = 16  # cells in a word
SLACK = 128  # words that may be read, and ignored, past the end of a strip


class Stencil:
    """A list of (dx, dy), for `read_stencil`."""

    def __init__(self, offsets: Iterable[tuple[int, int]]) -> None:
        self._numba_type_ = _StencilType(tuple((int(dx), int(dy)) for dx, dy in offsets))


class _StencilType(types.Dummy):  # type: ignore[misc]
    def __init__(self, offsets: tuple[tuple[int, int], ...]) -> None:
        self.offsets = offsets
        super().__init__(f"Stencil({hashlib.sha256(repr(offsets).encode()).hexdigest()[:16]})")


register_model(_StencilType)(models.OpaqueModel)
unbox(_StencilType)(lambda _, __, boxer: NativeValue(boxer.context.get_dummy_value()))


@operation
def read_stencil(_: Any, stencil: Any, bitmap: Any, rows: Any, x: Any, y: Any) -> Any:
    """A bit for each offset from the cell (x, y), as a tuple of int64; the first is the lowest.

    Every offset must lie on the bitmap, which must end in one more strip and SLACK more words.
    """
    reach = max(max(abs(dx), abs(dy)) for dx, dy in stencil.offsets)
    words = [stencil.offsets[first : first + 64] for first in range(0, len(stencil.offsets), 64)]
    height = max(8, 1 << (2 * reach).bit_length())
    result = types.UniTuple(types.int64, len(words))

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        _, array, pitch, x, y = values
        left, bottom = (builder.sub(each, each.type(reach)) for each in (x, y))
        corner = builder.add(builder.mul(builder.ashr(left, left.type(4)), pitch), bottom)
        column = ir.VectorType(ir.IntType(STRIP), height)
        strips = []
        for strip in range((2 * reach + STRIP - 1) // STRIP + 1):
            start = builder.add(corner, builder.mul(pitch, pitch.type(strip)))
            strips.append(
                builder.load(address(context, builder, bitmap, array, start, column), align=2)
            )
        square = _shifted(builder, strips, builder.trunc(left, column.element))
        places = [[(dx + reach, dy + reach) for dx, dy in word] for word in words]
        return context.make_tuple(
            builder, result, [_bits(builder, square, height, word) for word in places]
        )

    return result(stencil, bitmap, types.int64, types.int64, types.int64), emit


@operation
def take_lowest(
    _: Any, out: Any, at: Any, words: Any, start: Any, stride: Any, stencil: Any
) -> Any:
    """For eight readings side by side, clear the lowest bit of each and write 1 + its number.

    Their n-th words lie from `start + n * stride`. An empty one gives 1 + the number of offsets.
    Returns a bit for each that was not empty.
    """
    count = len(stencil.offsets)

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        eight = ir.VectorType(ir.IntType(64), 8)
        number, looking = eight([1] * 8), eight([-1] * 8)
        for word in range(-(-count // 64)):
            place = builder.add(values[3], builder.mul(values[4], values[4].type(word)))
            where = address(context, builder, words, values[2], place, eight)
            bits = builder.load(where, align=8)
            lowered = builder.add(bits, looking)
            builder.store(builder.and_(bits, lowered), where, align=8)
            below = builder.and_(builder.not_(bits), lowered)
            number = builder.add(number, _intrinsic(builder, "ctpop", below))
            looking = builder.ashr(below, eight([63] * 8))
        number = _intrinsic(builder, "umin", number, eight([count + 1] * 8))
        builder.store(number, address(context, builder, out, values[0], values[1], eight), align=8)
        found = builder.icmp_signed("==", looking, eight(None))
        return builder.zext(builder.bitcast(found, ir.IntType(8)), ir.IntType(64))

    return types.int64(out, types.int64, words, types.int64, types.int64, stencil), emit


def _intrinsic(builder: Any, name: str, *arguments: Any) -> Any:
    kind = arguments[0].type
    function = ir.FunctionType(kind, [kind] * len(arguments))
    name = f"llvm.{name}.v{kind.count}{kind.element}"
    return builder.call(cgutils.get_or_insert_function(builder.module, function, name), arguments)


def _shifted(builder: Any, strips: list[Any], cells: Any) -> Any:
    """The strips end to end as bytes, with every row moved left by `cells` modulo STRIP."""
    column = strips[0].type
    first = builder.insert_element(column(None), cells, ir.IntType(32)(0))
    amount = _shuffle(builder, first, first, [0] * column.count)
    parts = [
        _intrinsic(builder, "fshr", right, left, amount)
        for left, right in zip(strips, [*strips[1:], strips[-1]], strict=True)
    ]
    while len(parts) > 1:
        parts += parts[-1:] * (len(parts) % 2)
        both = list(range(2 * parts[0].type.count))
        parts = [
            _shuffle(builder, *pair, both) for pair in zip(parts[::2], parts[1::2], strict=True)
        ]
    return builder.bitcast(parts[0], ir.VectorType(ir.IntType(8), 2 * parts[0].type.count))


def _bits(builder: Any, square: Any, height: int, places: list[tuple[int, int]]) -> Any:
    """Fetch the byte that holds each (x, y), and test its bit."""
    spare = 64 - len(places)
    at = [2 * (x // STRIP * height + y) + x % STRIP // 8 for x, y in places]
    fetched = _shuffle(builder, square, square, at + at[-1:] * spare)
    flags = fetched.type([1 << x % 8 for x, _ in places] + [0] * spare)
    hits = builder.icmp_unsigned("!=", builder.and_(fetched, flags), fetched.type(None))
    return builder.bitcast(hits, ir.IntType(64))


def _shuffle(builder: Any, first: Any, second: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(ir.IntType(32), len(order))(order))
