"""The shared network's forward pass and the choice of an action, as kernels.

Everything that acts with a network, the trainer included, goes through these. The same network in
PyTorch, for its gradients, is in `lab/training/network.py`.
"""

from typing import NamedTuple

import numpy as np

from ...engine.arrays import Array
from ...engine.jit import kernel, lean_kernel
from .linear import NARROW, linear, pack, rows_of
from .policy_file import FILM_WIDTH, Weights

CHUNK = 32  # agents whose activations stay in the fastest cache together
ZERO, ONE = np.float32(0), np.float32(1)  # Numba would widen the sums for plain numbers


class Layers(NamedTuple):
    """Packed for `linear`. Without a genome, `genome` and `film` have no panels."""

    first: Array
    second: Array
    head: Array
    genome: Array
    film: Array


def pack_layers(weights: Weights) -> Layers:
    tensors, absent = weights.tensors, np.zeros((0, 1, NARROW), np.float32)
    return Layers(
        *(
            pack(tensors[f"{name}.weight"], tensors[f"{name}.bias"])
            if f"{name}.weight" in tensors
            else absent
            for name in Layers._fields
        )
    )


@lean_kernel
def pick(out: Array, source: Array, rows: Array, columns: Array) -> None:
    """`out[:len(rows)] = source[rows][:, columns]`, with zero where a column is -1."""
    for at in range(len(rows)):
        given, picked = source[rows[at]], out[at]
        for place in range(len(columns)):
            picked[place] = given[np.uint32(columns[place])] if columns[place] >= 0 else 0


@lean_kernel
def _activate(hidden: Array, film: Array, start: int, width: int, rows: int) -> None:
    for row in range(rows):
        units = hidden[row]
        scale, shift = film[row, start:], film[row, start + width :]
        for unit in range(width):
            units[unit] = max(units[unit] * (ONE + scale[unit]) + shift[unit], ZERO)


@kernel
def score(
    start: int, stop: int, out: Array, layers: Layers, seen: Array, rows: Array, columns: Array
) -> None:
    """The network's outputs for `seen[rows[start:stop]][:, columns]`, into `out[start:stop]`."""
    features, width = layers.first.shape[1] - 1, layers.second.shape[1] - 1
    chunk = min(CHUNK, stop - start)
    inputs, genes = rows_of(chunk, features), rows_of(chunk, len(columns) - features)
    code, film = rows_of(chunk, FILM_WIDTH), rows_of(chunk, 4 * width)
    first, second = rows_of(chunk, width), rows_of(chunk, width)
    scores = rows_of(chunk, out.shape[1])
    for at in range(start, stop, CHUNK):
        count = min(CHUNK, stop - at)
        pick(inputs, seen, rows[at : at + count], columns[:features])
        pick(genes, seen, rows[at : at + count], columns[features:])
        linear(code, genes, layers.genome, count)
        for row in range(count):
            for unit in range(FILM_WIDTH):
                code[row, unit] = max(code[row, unit], ZERO)
        linear(film, code, layers.film, count)
        linear(first, inputs, layers.first, count)
        _activate(first, film, 0, width, count)
        linear(second, first, layers.second, count)
        _activate(second, film, 2 * width, width, count)
        linear(scores, second, layers.head, count)
        for row in range(count):
            for action in range(out.shape[1]):
                out[at + row, action] = scores[row, action]


@lean_kernel
def relative_to_best(scores: Array, allowed: Array) -> None:
    """Subtract each row's best allowed score, and put minus infinity where it is not allowed.

    A row that allows nothing is made to allow everything: whatever is chosen will fail.
    """
    lowest = np.float32(-np.inf)
    for row in range(len(scores)):
        some = False
        for action in range(scores.shape[1]):
            some |= allowed[row, action]
        best = lowest
        for action in range(scores.shape[1]):
            allowed[row, action] |= not some
            best = max(best, scores[row, action] if allowed[row, action] else lowest)
        for action in range(scores.shape[1]):
            scores[row, action] = scores[row, action] - best if allowed[row, action] else lowest


@lean_kernel
def sample(chosen: Array, chances: Array, odds: Array, draws: Array) -> None:
    """Choose in proportion to `odds` with draws in [0, 1), and note each choice's probability."""
    for row in range(len(odds)):
        total = 0.0
        for action in range(odds.shape[1]):
            total += odds[row, action]
        mark, reached, passed = draws[row] * total, 0.0, 0
        for action in range(odds.shape[1] - 1):
            reached += odds[row, action]
            passed += reached <= mark
        chosen[row], chances[row] = passed, odds[row, passed] / total
