"""A matrix product for kernels, whose result for a row never depends on the other rows.

A BLAS library chooses its order of summation by the size of the batch, so the same agent could
choose differently in `run` and in `eval`. Here each output is summed in the order of the inputs.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from ...engine.arrays import Array
from ...engine.jit import lean_kernel
from ...engine.simd import LANES

TILE_ROWS = 8  # enough independent sums to hide the latency of a multiply-add


def pack(weight: Array, bias: Array) -> Array:
    """A linear layer as float32 [panels, 1 + inputs, LANES], the bias first, padded with zeros."""
    outputs, inputs = weight.shape
    padded = np.zeros((-(-outputs // LANES) * LANES, 1 + inputs), np.float32)
    padded[:outputs, 0], padded[:outputs, 1:] = bias, weight
    return np.ascontiguousarray(padded.reshape(-1, LANES, 1 + inputs).transpose(0, 2, 1))


@intrinsic  # type: ignore[untyped-decorator]
def _tile(_: Any, out: Any, inputs: Any, layer: Any, row: Any, panel: Any) -> Any:
    """TILE_ROWS rows of `inputs` times one panel, with the sums held in vector registers."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        vector, index = ir.VectorType(ir.FloatType(), LANES), ir.IntType(64)
        kinds, (row, panel) = signature.args, values[3:]
        arrays = [context.make_array(kinds[n])(context, builder, values[n]) for n in range(3)]

        def address(array: int, *at: Any) -> Any:
            return cgutils.get_item_pointer(context, builder, kinds[array], arrays[array], at)

        def weights(place: Any) -> Any:
            start = builder.bitcast(address(2, panel, place, index(0)), vector.as_pointer())
            return builder.load(start, align=4)

        multiply_add = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(vector, [vector] * 3), f"llvm.fmuladd.v{LANES}f32"
        )
        rows = [builder.add(row, index(n)) for n in range(TILE_ROWS)]
        sums = [cgutils.alloca_once_value(builder, weights(index(0))) for _ in rows]
        count = builder.sub(builder.extract_value(arrays[2].shape, 1), index(1))
        with cgutils.for_range(builder, count) as loop:
            factors = weights(builder.add(loop.index, index(1)))
            for each, total in zip(rows, sums, strict=True):
                number = builder.load(address(1, each, loop.index))
                lane = builder.insert_element(vector(None), number, index(0))
                spread = builder.shuffle_vector(
                    lane, lane, ir.VectorType(ir.IntType(32), LANES)(None)
                )
                terms = [spread, factors, builder.load(total)]
                builder.store(builder.call(multiply_add, terms), total)
        for each, total in zip(rows, sums, strict=True):
            target = address(0, each, builder.mul(panel, index(LANES)))
            builder.store(
                builder.load(total), builder.bitcast(target, vector.as_pointer()), align=4
            )

    return types.void(out, inputs, layer, types.int64, types.int64), emit


@lean_kernel
def linear(out: Array, inputs: Array, layer: Array, rows: int) -> None:
    """Apply a packed layer to the first `rows` rows, rounded up to a multiple of TILE_ROWS."""
    for panel in range(len(layer)):
        for row in range(0, rows, TILE_ROWS):
            _tile(out, inputs, layer, row, panel)
