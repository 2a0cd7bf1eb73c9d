"""An index of things that seldom move: food and water."""

from typing import NamedTuple

import numpy as np

from ..engine.arrays import Array, signed
from ..engine.jit import lean_kernel
from ..engine.simd import trailing_zeros
from ..engine.stencil import STRIP
from .grid import Grid, bit_at, cell_at, make_bitmap, word_at


class Landmarks(NamedTuple):
    bitmap: Array  # the cells that hold one
    holders: Array  # per cell: 1 + the row, counted from the world's first, of the one there; or 0


def make_landmarks(grid: Grid, worlds: int, *, with_holders: bool) -> Landmarks:
    cells = worlds * grid.area if with_holders else 0
    return Landmarks(make_bitmap(grid, worlds), np.zeros(cells, np.int32))


@lean_kernel
def set_holder(landmarks: Landmarks, grid: Grid, world: int, x: int, y: int, holder: int) -> None:
    """Put a landmark on an empty cell, or with a `holder` of 0 take one off."""
    landmarks.holders[cell_at(grid, world, x, y)] = holder
    landmarks.bitmap[word_at(grid, world, x, y)] ^= bit_at(grid, x)


@lean_kernel
def index_landmarks(
    landmarks: Landmarks,
    grid: Grid,
    worlds: Array,
    starts: Array,
    position: Array,
    present: Array,
    fresh: Array,
    changed: Array,
) -> bool:
    """Bring the flagged `worlds` up to date, and flag in `changed` those whose cells differ.

    An empty `present` stands for all. `fresh` is room for one world's part of the bitmap.
    Returns whether two landmarks share a cell.
    """
    stacked = False
    for world in range(len(worlds)):
        if not worlds[world]:
            continue
        fresh[:] = 0
        for row in range(starts[world + 1] - 1, starts[world] - 1, -1):  # the oldest ends on top
            if len(present) == 0 or present[row]:
                x, y = position[row].x, position[row].y
                word, bit = word_at(grid, 0, x, y), bit_at(grid, x)
                stacked |= (fresh[word] & bit) != 0
                fresh[word] |= bit
                if len(landmarks.holders):
                    landmarks.holders[cell_at(grid, world, x, y)] = row - starts[world] + 1
        changed[world] |= _adopt(landmarks, grid, world, fresh)
    return stacked


@lean_kernel
def _adopt(landmarks: Landmarks, grid: Grid, world: int, fresh: Array) -> bool:
    bitmap, differences = landmarks.bitmap[world * len(fresh) :], 0
    for word in range(len(fresh)):
        differences |= bitmap[word] ^ fresh[word]
    for word in range(len(fresh) if differences else 0):
        gone, bitmap[word] = signed(bitmap[word] & ~fresh[word]), fresh[word]
        while gone and len(landmarks.holders):
            strip, y = divmod(word, grid.rows)
            x = strip * STRIP + trailing_zeros(gone)
            landmarks.holders[world * grid.area + y * grid.pitch + x] = 0
            gone &= gone - 1
    return differences != 0
