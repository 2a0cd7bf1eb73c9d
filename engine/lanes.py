"""Sixteen uint32 side by side, as a value in kernels: for work that LLVM will not vectorise.

`+`, `-`, `*`, `|`, `<<`, `min` and `max` work lane by lane. `==` and `<` give all ones where they
hold. On a processor without such wide registers LLVM splits them up.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, overload, register_model

from .simd import LANES, address, first_lanes, masked, operation

_VECTOR = ir.VectorType(ir.IntType(32), LANES)


class LanesType(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__("Lanes")


_LANES = LanesType()


@register_model(LanesType)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


@operation
def splat(_: Any, number: Any) -> Any:
    """The same number in every lane."""

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        first = builder.insert_element(_VECTOR(None), values[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, _VECTOR(None))

    return _LANES(types.uint32), emit


@operation
def load_lanes(_: Any, source: Any, at: Any, count: Any) -> Any:
    """`count` (0 to LANES) 32-bit integers from an array or the stack; zero in other lanes."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        origin = address(context, builder, source, values[0], values[1], _VECTOR)
        arguments = [origin, ir.IntType(32)(1), first_lanes(builder, values[2]), _VECTOR(None)]
        return masked(builder, "load", _VECTOR, _VECTOR, arguments)

    return _LANES(source, types.int64, types.int64), emit


@operation
def store_lanes(_: Any, out: Any, at: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        target = address(context, builder, out, values[0], values[1], _VECTOR)
        builder.store(values[2], target, align=4)

    return types.void(out, types.int64, _LANES), emit


@operation
def lane_bits(_: Any, lanes: Any) -> Any:
    """A bit for each lane that is not zero."""

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        flags = builder.icmp_unsigned("!=", values[0], _VECTOR(None))
        return builder.zext(builder.bitcast(flags, ir.IntType(LANES)), ir.IntType(64))

    return types.int64(_LANES), emit


def _define(function: Callable[..., Any], build: Callable[[Any, Any, Any], Any]) -> None:
    def lanewise(_: Any, left: Any, right: Any) -> Any:
        return _LANES(_LANES, _LANES), lambda _, builder, __, values: build(builder, *values)

    apply = intrinsic(lanewise)

    def implement(left: Any, right: Any) -> Any:
        if left == _LANES and right == _LANES:
            return lambda left, right: apply(left, right)
        return None

    overload(function, strict=False)(implement)


_define(operator.add, lambda b, x, y: b.add(x, y))
_define(operator.sub, lambda b, x, y: b.sub(x, y))
_define(operator.mul, lambda b, x, y: b.mul(x, y))
_define(operator.or_, lambda b, x, y: b.or_(x, y))
_define(operator.lshift, lambda b, x, y: b.shl(x, y))
_define(operator.eq, lambda b, x, y: b.sext(b.icmp_unsigned("==", x, y), _VECTOR))
_define(operator.lt, lambda b, x, y: b.sext(b.icmp_unsigned("<", x, y), _VECTOR))
_define(min, lambda b, x, y: b.select(b.icmp_unsigned("<", x, y), x, y))
_define(max, lambda b, x, y: b.select(b.icmp_unsigned("<", x, y), y, x))
