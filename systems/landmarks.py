"""An index of things that seldom move: food and water."""

from typing import Any, NamedTuple

import numpy as np

from ..engine.arrays import Array, unsigned
from ..engine.jit import lean_kernel
from ..engine.simd import count_bits, trailing_zeros
from .grid import Grid, View, bit_at, cell_at, find_nearest, tile_at


class Landmarks(NamedTuple):
    tiles: Array  # the cells that hold one, as bits
    holders: Array  # per cell: 1 + the row, counted from the world's first, of the one there; or 0
    memo: Array  # [cell, slot]: the ranks of the nearest ones, or 0 until someone looks from there


def make_landmarks(grid: Grid, worlds: int, nearest: int) -> Landmarks:
    cells = worlds * grid.area
    return Landmarks(
        np.zeros(cells // 64, np.int64),
        np.zeros(cells, np.int32),
        np.zeros((cells, nearest), np.uint16),
    )


@lean_kernel
def nearest_landmarks(best: Any, landmarks: Landmarks, grid: Grid, view: View, where: Any) -> None:
    """Fill `best` with the ranks of the landmarks nearest to `where`, a (world, x, y)."""
    count, memo = len(view.nearest), landmarks.memo.flat
    first = cell_at(grid, where[0], where[1], where[2]) * count
    # Every slot is tested, because another thread may be halfway through writing this cell's.
    lowest = view.nothing
    for slot in range(count):
        best[slot] = memo[first + slot]
        lowest = min(lowest, best[slot])
    if lowest == 0:
        find_nearest(best, landmarks.tiles, landmarks.holders, grid, view, where)
        for slot in range(count):
            memo[first + slot] = best[slot]


@lean_kernel
def set_holder(landmarks: Landmarks, grid: Grid, world: int, x: int, y: int, holder: int) -> None:
    """Put a landmark on an empty cell, or with a `holder` of 0 take one off."""
    landmarks.holders[cell_at(grid, world, x, y)] = holder
    landmarks.tiles[tile_at(grid, world, x, y)] ^= 1 << bit_at(x, y)
    _forget_around(landmarks, grid, cell_at(grid, world, x, y))


@lean_kernel
def _forget_around(landmarks: Landmarks, grid: Grid, cell: int) -> None:
    for dy in range(-grid.pad, grid.pad + 1):
        middle = cell + dy * grid.pitch
        _forget(landmarks, middle - grid.pad, middle + grid.pad + 1)


@lean_kernel
def _forget(landmarks: Landmarks, first_cell: int, stop_cell: int) -> None:
    slots = landmarks.memo.shape[1]
    flat = landmarks.memo.flat
    for index in range(unsigned(first_cell * slots), unsigned(stop_cell * slots)):
        flat[index] = 0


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

    An empty `present` stands for all. `fresh` is room for one world's tiles.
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
                tile, bit = tile_at(grid, 0, x, y), 1 << bit_at(x, y)
                stacked |= (fresh[tile] & bit) != 0
                fresh[tile] |= bit
                landmarks.holders[cell_at(grid, world, x, y)] = row - starts[world] + 1
        changed[world] |= _adopt(landmarks, grid, world, fresh)
    return stacked


@lean_kernel
def _adopt(landmarks: Landmarks, grid: Grid, world: int, fresh: Array) -> bool:
    tiles = landmarks.tiles[world * len(fresh) : (world + 1) * len(fresh)]
    differences = 0
    for tile in range(len(fresh)):
        differences += count_bits(tiles[tile] ^ fresh[tile])
    if differences == 0:
        return False
    wholesale = differences * (2 * grid.pad + 1) ** 2 > grid.area
    if wholesale:
        _forget(landmarks, world * grid.area, (world + 1) * grid.area)
    for tile in range(len(fresh)):
        tile_y, tile_x = divmod(tile, grid.pitch >> 3)
        flipped = tiles[tile] ^ fresh[tile]
        tiles[tile] = fresh[tile]
        while flipped:
            bit = trailing_zeros(flipped)
            flipped &= flipped - 1
            cell = (
                world * grid.area + (tile_y * 8 + (bit >> 3)) * grid.pitch + tile_x * 8 + (bit & 7)
            )
            if not (fresh[tile] >> bit) & 1:
                landmarks.holders[cell] = 0
            if not wholesale:
                _forget_around(landmarks, grid, cell)
    return True
