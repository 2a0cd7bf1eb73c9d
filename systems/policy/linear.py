"""A linear layer for kernels, whose result for a row never depends on the other rows.

A BLAS library chooses its order of summation by the size of the batch, so the same agent could
choose differently in `run` and in `eval`. Here each output is summed in the order of the inputs.
Inputs that are zero are skipped: about two thirds of an observation are, and most ReLU units.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from ...engine.arrays import Array
from ...engine.jit import kernel, lean_kernel
from ...engine.simd import LANES, address, operation

# Outputs that are summed together. A wide panel fills the time that a multiply-add takes.
NARROW, WIDE = LANES, 8 * LANES
WORD = 64  # inputs that are tested for zero together


def pack(weight: Array, bias: Array) -> Array:
    """A layer as float32 [panels, 1 + inputs, NARROW or WIDE], the bias first."""
    outputs, inputs = weight.shape
    width = NARROW if outputs <= 2 * NARROW else WIDE
    panels = -(-outputs // width)
    padded = np.zeros((panels * width, 1 + inputs), np.float32)
    padded[:outputs, 0], padded[:outputs, 1:] = bias, weight
    packed = rows_of(panels * (1 + inputs), width, width).reshape(panels, 1 + inputs, width)
    packed[:] = padded.reshape(panels, width, 1 + inputs).transpose(0, 2, 1)
    return packed


@kernel
def rows_of(count: int, length: int, multiple: int = WIDE) -> Array:
    """Zeroed rows for `linear` to read or write, padded, and aligned so that no load is split."""
    length = -(-length // multiple) * multiple
    room = np.zeros(count * length + LANES, np.float32)
    skip = np.int64(room.ctypes.data) // -4 % LANES
    return room[skip : skip + count * length].reshape(count, length)


@operation
def _sum_panel(_: Any, out: Any, inputs: Any, panel: Any, width: Any) -> Any:
    """One row times one panel, into the start of `out`. The sums stay in vector registers."""
    if not isinstance(width, types.IntegerLiteral):
        return None

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        index, number = ir.IntType(64), ir.FloatType()
        vector, word = ir.VectorType(number, width.literal_value), ir.VectorType(number, WORD)

        def load(kind: Any, array: Any, at: Any, of: Any) -> Any:
            return builder.load(address(context, builder, kind, array, at, of), align=4)

        def weights(place: Any) -> Any:
            return load(panel, values[2], builder.mul(place, index(vector.count)), vector)

        name, kind = f"llvm.fmuladd.v{vector.count}f32", ir.FunctionType(vector, [vector] * 3)
        multiply_add = cgutils.get_or_insert_function(builder.module, kind, name)
        sums = cgutils.alloca_once_value(builder, weights(index(0)))
        shape = context.make_array(panel)(context, builder, values[2]).shape
        count = builder.sub(builder.extract_value(shape, 0), index(1))
        with cgutils.for_range_slice(builder, index(0), count, index(WORD)) as (first, _):
            nonzero = builder.fcmp_unordered("!=", load(inputs, values[1], first, word), word(None))
            padding = builder.sub(builder.add(first, index(WORD)), count)
            padding = builder.select(cgutils.is_neg_int(builder, padding), index(0), padding)
            real = builder.and_(builder.bitcast(nonzero, index), builder.lshr(index(-1), padding))
            bits = cgutils.alloca_once_value(builder, real)
            with cgutils.for_range(builder, builder.ctpop(builder.load(bits))):
                left = builder.load(bits)
                builder.store(builder.and_(left, builder.sub(left, index(1))), bits)
                place = builder.add(first, builder.cttz(left, cgutils.true_bit))
                factor = load(inputs, values[1], place, number)
                spread = builder.shuffle_vector(
                    builder.insert_element(vector(None), factor, index(0)),
                    vector(None),
                    ir.VectorType(ir.IntType(32), vector.count)(None),
                )
                terms = [spread, weights(builder.add(place, index(1))), builder.load(sums)]
                builder.store(builder.call(multiply_add, terms), sums)
        target = address(context, builder, out, values[0], index(0), vector)
        builder.store(builder.load(sums), target, align=4)

    return types.void(out, inputs, panel, width), emit


@lean_kernel
def linear(out: Array, inputs: Array, layer: Array, rows: int) -> None:
    """Apply a packed layer to the first `rows` rows. Both arrays come from `rows_of`."""
    for panel in range(len(layer)):
        for row in range(rows):
            if layer.shape[2] == WIDE:
                _sum_panel(out[row, panel * WIDE :], inputs[row], layer[panel], WIDE)
            else:
                _sum_panel(out[row, panel * NARROW :], inputs[row], layer[panel], NARROW)
