"""Cell numbering, and the search for the nearest marked cells.

Maps are padded, so that looking past the edge needs no test. A set of cells is a bitmap of 8 × 8
tiles, an int64 each, so the 197 cells within 8 of an agent are found in 9 loads.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ..engine.arrays import Array, signed, unsigned
from ..engine.jit import lean_kernel
from ..engine.simd import count_bits, on_stack, trailing_zeros

MAX_RADIUS = 32
MAX_NEAREST = 16
PENDING_WORDS = 2 * (2 * MAX_RADIUS // 8 + 1) ** 2 + 2

# Offsets from an agent are ranked from 1: nearest first, ties by dy, then dx.
OWN_CELL, LAST_ORTHOGONAL, LAST_ADJACENT = 1, 5, 9


class Grid(NamedTuple):
    """The shape of a padded map."""

    width: int
    height: int
    pad: int  # cells on each side; a multiple of 8
    pitch: int  # cells in a padded row; a multiple of 8
    area: int  # cells in a padded world


class View(NamedTuple):
    """Lookup tables for one radius of sight."""

    # Two sizes given as the lengths of tuples, which makes them constants to the compiler.
    nearest: tuple[int, ...]  # how many things of a sort are observed
    tiles: tuple[int, ...]  # how many tiles an agent's sight can span
    radius: float
    nothing: int  # the rank that stands for an empty slot: one past the last offset
    by_offset: Array  # [dy + pad, dx + pad] -> rank
    discs: Array  # [place within a tile, tile nearby] -> the cells in sight, flattened
    ranks: Array  # [x within a tile, column of tiles, dy + pad + 7, bit's x] -> rank, flattened
    steps: Array  # rank -> the difference in cell number
    distances: Array  # rank -> distance, infinite for `nothing`
    slots: Array  # [rank, 4] -> the observation of something there, zero for `nothing`


def make_grid(width: int, height: int, radius: float) -> Grid:
    pad = 8 * math.ceil(radius / 8)
    pitch, rows = (8 * math.ceil(side / 8) + 2 * pad for side in (width, height))
    return Grid(width, height, pad, pitch, pitch * rows)


def make_view(grid: Grid, radius: float, nearest: int) -> View:
    far = grid.pad + 7
    dy, dx = (axis.ravel() for axis in np.mgrid[-far : far + 1, -far : far + 1])
    distance = np.sqrt(dx * dx + dy * dy)
    order = np.lexsort((dx, dy, distance))[: np.count_nonzero(distance <= radius)]
    rank_at = np.zeros(len(dx), np.uint16)
    rank_at[order] = np.arange(1, len(order) + 1)

    tile, bit = np.arange(-grid.pad, grid.pad + 1, 8), np.arange(8)
    own_y, own_x, tile_y, tile_x, bit_y, bit_x = np.ix_(bit, bit, tile, tile, bit, bit)
    offset_y, offset_x = tile_y + bit_y - own_y + far, tile_x + bit_x - own_x + far
    in_sight = rank_at[offset_y * (2 * far + 1) + offset_x] > 0
    discs = np.packbits(in_sight, bitorder="little").view("<i8")
    own_x, tile_x, offset_y, bit_x = np.ix_(bit, tile, np.arange(2 * far + 1), bit)
    ranks = rank_at[offset_y * (2 * far + 1) + tile_x + bit_x - own_x + far].ravel()

    dx, dy, distance = dx[order], dy[order], distance[order]
    slots = np.column_stack([dx / radius, dy / radius, distance / radius, np.ones(len(order))])
    return View(
        nearest=(0,) * nearest,
        tiles=(0,) * len(tile),
        radius=float(radius),
        nothing=len(order) + 1,
        by_offset=rank_at.reshape(2 * far + 1, -1)[7:-7, 7:-7].copy(),
        discs=discs,
        ranks=ranks,
        steps=np.pad(dy * grid.pitch + dx, 1),
        distances=np.pad(distance, 1, constant_values=np.inf).astype(np.float32),
        slots=np.pad(slots, ((1, 1), (0, 0))).astype(np.float32),
    )


@lean_kernel
def cell_at(grid: Grid, world: int, x: int, y: int) -> int:
    return world * grid.area + (y + grid.pad) * grid.pitch + x + grid.pad


@lean_kernel
def tile_at(grid: Grid, world: int, x: int, y: int) -> int:
    rows, columns = (y + grid.pad) >> 3, (x + grid.pad) >> 3
    return world * (grid.area >> 6) + rows * (grid.pitch >> 3) + columns


@lean_kernel
def bit_at(x: int, y: int) -> int:
    """Which bit of its tile a cell is."""
    return (y & 7) * 8 + (x & 7)


@lean_kernel
def find_nearest(best: Any, tiles: Array, marks: Array, grid: Grid, view: View, where: Any) -> None:
    """Fill `best` with the ranks of the marked cells nearest to `where`, a (world, x, y).

    `tiles` and `marks` hold the same set of cells: as bits, and as a non-zero value per cell.
    """
    world, x, y = where
    count, side = len(view.nearest), len(view.tiles)
    reach = side // 2
    corner = tile_at(grid, world, x, y) - reach * (grid.pitch >> 3) - reach
    disc = bit_at(x, y) * side * side
    # Gather the tiles with something in sight without branching: which they are is unpredictable.
    pending = on_stack(np.int64, PENDING_WORDS)
    top = total = 0
    for row in range(side):
        for column in range(side):
            tile = unsigned(corner + row * (grid.pitch >> 3) + column)
            bits = tiles[tile] & view.discs[unsigned(disc)]
            strip = ((x & 7) * side + column) * (8 * side + 7) + 8 * row + 7 - (y & 7)
            pending[top], pending[top + 1] = bits, 8 * strip
            top += 2 * (bits != 0)
            total += count_bits(bits)
            disc += 1
    for slot in range(count):
        best[slot] = view.nothing
    if total > 6 * count:  # in a crowd, looking outwards from the middle ends sooner
        cell, found, rank = cell_at(grid, world, x, y), 0, OWN_CELL
        while found < count:
            best[found] = rank
            found += marks[unsigned(cell + view.steps[unsigned(rank)])] != 0
            rank += 1
        return
    top = 0
    for _ in range(total):
        bits = pending[top]
        rank = signed(view.ranks[unsigned(pending[top + 1] + trailing_zeros(bits))])
        bits &= bits - 1
        pending[top] = bits
        top += 2 * (bits == 0)
        for slot in range(count):
            best[slot], rank = min(best[slot], rank), max(best[slot], rank)
