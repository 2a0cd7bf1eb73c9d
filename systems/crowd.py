"""An index of the agents on each cell, built anew whenever they move."""

from typing import Any, NamedTuple

import numpy as np

from ..engine.arrays import Array
from ..engine.jit import lean_kernel
from ..engine.random import below, purpose
from .grid import LAST_ADJACENT, LAST_ORTHOGONAL, OWN_CELL, Grid, View, bit_at, cell_at, tile_at

TARGET_DRAW = purpose("target")

# `place` is the agent's position among those on its cell, by id. For the first of them, `size`
# and `start` locate them all in `Crowd.members`.
SEAT = np.dtype([("cell", "i4"), ("place", "i4"), ("size", "i4"), ("start", "i4")], align=True)


class Crowd(NamedTuple):
    tiles: Array  # the cells that hold an agent, as bits
    firsts: Array  # per cell: 1 + the row of the first agent there; or 0
    seats: Array  # a SEAT per agent row
    members: Array  # agent rows, grouped by cell


def make_crowd(grid: Grid, worlds: int) -> Crowd:
    cells = worlds * grid.area
    empty = np.zeros(0, np.int32)
    return Crowd(
        np.zeros(cells // 64, np.int64), np.zeros(cells, np.int32), np.zeros(0, SEAT), empty
    )


@lean_kernel
def vacate(crowd: Crowd, start: int, stop: int) -> None:
    """Empty the cells on which these rows were last seated."""
    for row in range(np.uint64(start), np.uint64(stop)):
        crowd.firsts[np.uint64(crowd.seats[row].cell)] = 0


@lean_kernel
def seat_agents(
    first: int, stop: int, crowd: Crowd, grid: Grid, starts: Array, position: Array
) -> None:
    """Index the agents of the worlds from `first` to before `stop`."""
    vacate(crowd, starts[first], starts[stop])
    crowd.tiles[first * (grid.area >> 6) : stop * (grid.area >> 6)] = 0
    for world in range(first, stop):
        for row in range(np.uint64(starts[world]), np.uint64(starts[world + 1])):
            x, y = position[row].x, position[row].y
            cell = np.uint64(cell_at(grid, world, x, y))
            crowd.tiles[np.uint64(tile_at(grid, world, x, y))] |= 1 << bit_at(x, y)
            seat = crowd.seats[row]
            seat.cell, seat.size = cell, 0
            leader = np.uint64(crowd.firsts[cell] - 1) if crowd.firsts[cell] else row
            crowd.firsts[cell] = leader + np.uint64(1)
            seat.place, seat.start = crowd.seats[leader].size, leader
            crowd.seats[leader].size += 1
    cursor = starts[first]
    for row in range(np.uint64(starts[first]), np.uint64(starts[stop])):
        seat = crowd.seats[row]
        leader, seat.start = np.uint64(seat.start), cursor
        cursor += seat.size
        crowd.members[np.uint64(crowd.seats[leader].start + seat.place)] = row


@lean_kernel
def seats_are_current(crowd: Crowd, grid: Grid, worlds: Array, position: Array) -> bool:
    moved = False
    for row in range(len(position)):
        moved |= crowd.seats[row].cell != cell_at(
            grid, worlds[row], position[row].x, position[row].y
        )
    return not moved


@lean_kernel
def occupants(crowd: Crowd, cell: int) -> tuple[int, int]:
    """Where in `crowd.members` the agents on a cell start, and how many they are."""
    first = crowd.firsts[np.uint64(cell)]
    if first == 0:
        return 0, 0
    seat = crowd.seats[np.uint64(first - 1)]
    return seat.start, seat.size


@lean_kernel
def nearest_adjacent(crowd: Crowd, view: View, row: int, now: Any, entity: int) -> int:
    """The row of the nearest adjacent agent, drawn fairly among ties; -1 if there is none."""
    cell = crowd.seats[row].cell
    start, size = occupants(crowd, cell)
    if size > 1:
        pick = below(size - 1, now.seed, now.tick, entity, TARGET_DRAW)
        return int(crowd.members[start + pick + (pick >= crowd.seats[row].place)])
    for low, high in ((OWN_CELL + 1, LAST_ORTHOGONAL), (LAST_ORTHOGONAL + 1, LAST_ADJACENT)):
        tied = 0
        for rank in range(low, high + 1):
            tied += occupants(crowd, cell + view.steps[rank])[1]
        if tied:
            pick = below(tied, now.seed, now.tick, entity, TARGET_DRAW)
            for rank in range(low, high + 1):
                start, size = occupants(crowd, cell + view.steps[rank])
                if pick < size:
                    return int(crowd.members[start + pick])
                pick -= size
    return -1


@lean_kernel
def fill_nearest_adjacent(
    out: Array, rows: Array, crowd: Crowd, view: View, clock: Array, worlds: Array, ids: Array
) -> None:
    for index, row in enumerate(rows):
        out[index] = nearest_adjacent(crowd, view, row, clock[worlds[row]], ids[row])
