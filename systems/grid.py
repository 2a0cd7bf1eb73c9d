"""Cell numbering, sets of cells as bitmaps, and the search for the nearest cells of a set.

Maps are padded, so that looking past the edge needs no test.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ..engine.arrays import Array, unsigned
from ..engine.jit import lean_kernel
from ..engine.stencil import SLACK, STRIP, Stencil, read_stencil, take_lowest

MAX_RADIUS = 32
MAX_NEAREST = 16

# Offsets from an agent are ranked from 1: nearest first, ties by dy, then dx.
OWN_CELL, LAST_ORTHOGONAL, LAST_ADJACENT = 1, 5, 9

# Searches take this many agents at a time, which lets the compiler put one in each vector lane.
# Their results lie on the stack as [slot, SQUAD], flattened.
SQUAD = 64
SLOT_ROOM = MAX_NEAREST * SQUAD
SIGHT_ROOM = ((2 * MAX_RADIUS + 1) ** 2 // 64 + 1) * SQUAD


class Grid(NamedTuple):
    """The shape of a padded map."""

    width: int
    height: int
    pad: int  # cells on each side; a multiple of 8
    pitch: int  # cells in a padded row; a multiple of 16
    rows: int  # in a padded world
    area: int  # cells in a padded world


class View(NamedTuple):
    """Lookup tables for one radius of sight."""

    nearest: tuple[int, ...]  # as long as the things of a sort that are observed: so, a constant
    radius: float
    nothing: int  # the rank that stands for an empty slot: one past the last offset
    steps: Array  # rank -> the difference in cell number
    distances: Array  # rank -> distance, infinite for `nothing`
    slots: Array  # [rank, 4] -> the observation of something there, zero for `nothing`


def make_grid(width: int, height: int, radius: float) -> Grid:
    pad = 8 * math.ceil(radius / 8)
    pitch, rows = STRIP * math.ceil(width / STRIP) + 2 * pad, height + 2 * pad
    return Grid(width, height, pad, pitch, rows, pitch * rows)


def make_bitmap(grid: Grid, worlds: int) -> Array:
    return np.zeros(worlds * grid.area // STRIP + grid.rows + SLACK, np.uint16)


def make_view(grid: Grid, radius: float, nearest: int) -> tuple[View, Stencil]:
    """The tables, and the offsets in sight in the order of their ranks."""
    far = int(radius)
    dy, dx = (axis.ravel() for axis in np.mgrid[-far : far + 1, -far : far + 1])
    distance = np.sqrt(dx * dx + dy * dy)
    order = np.lexsort((dx, dy, distance))[: np.count_nonzero(distance <= radius)]
    dx, dy, distance = dx[order], dy[order], distance[order]
    slots = np.column_stack([dx / radius, dy / radius, distance / radius, np.ones(len(order))])
    view = View(
        nearest=(0,) * nearest,
        radius=float(radius),
        nothing=len(order) + 1,
        steps=np.pad(dy * grid.pitch + dx, 1),
        distances=np.pad(distance, 1, constant_values=np.inf).astype(np.float32),
        slots=np.pad(slots, ((1, 1), (0, 0))).astype(np.float32),
    )
    return view, Stencil(zip(dx, dy, strict=True))


@lean_kernel
def cell_at(grid: Grid, world: int, x: int, y: int) -> int:
    return world * grid.area + (y + grid.pad) * grid.pitch + x + grid.pad


@lean_kernel
def word_at(grid: Grid, world: int, x: int, y: int) -> int:
    """Which word of a bitmap holds a cell."""
    return unsigned((world * grid.pitch + x + grid.pad >> 4) * grid.rows + y + grid.pad)


@lean_kernel
def bit_at(grid: Grid, x: int) -> int:
    """A word with only that cell's bit set."""
    return 1 << (x + grid.pad & STRIP - 1)


@lean_kernel
def read_around(stencil: Stencil, bitmap: Array, grid: Grid, here: tuple[int, int, int]) -> Any:
    """The bits at a stencil's offsets from a (world, x, y). The worlds lie side by side."""
    x, y = here[0] * grid.pitch + here[1] + grid.pad, here[2] + grid.pad
    return read_stencil(stencil, bitmap, grid.rows, x, y)


@lean_kernel
def note(seen: Any, member: int, bits: Any) -> None:
    """Keep what one member of a squad read through the disc, in SIGHT_ROOM on the stack."""
    for word in range(len(bits)):
        seen[word * SQUAD + member] = bits[word]


@lean_kernel
def take_nearest(ranks: Any, slot: int, seen: Any, size: int, disc: Stencil) -> int:
    """Move each member's nearest cell from `seen` to a slot. Returns who had one, as bits."""
    members = 0
    for first in range(0, size, 8):
        members |= take_lowest(ranks, slot * SQUAD + first, seen, first, SQUAD, disc) << first
    return members & ~(-2 << size - 1)
