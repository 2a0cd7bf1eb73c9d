"""An index of the agents on each cell, built anew whenever they move."""

from typing import Any, NamedTuple

import numpy as np

from ..engine.arrays import Array, unsigned, unsigned32
from ..engine.jit import lean_kernel
from ..engine.random import below, purpose
from .grid import LAST_ADJACENT, LAST_ORTHOGONAL, OWN_CELL, Grid, View, cell_at

TARGET_DRAW = purpose("target")

# `place` is the agent's position among those on its cell, by id. For the first of them, `size`
# and `start` locate them all in `Crowd.members`.
SEAT = np.dtype([("cell", "i4"), ("place", "i4"), ("size", "i4"), ("start", "i4")], align=True)


class Crowd(NamedTuple):
    firsts: Array  # per cell: 1 + the row of the first agent there; or 0
    seats: Array  # a SEAT per agent row
    members: Array  # agent rows, grouped by cell


def make_crowd(cells: int, rows: int) -> Crowd:
    return Crowd(np.zeros(cells, np.int32), np.zeros(rows, SEAT), np.zeros(rows, np.int32))


@lean_kernel
def vacate(crowd: Crowd, start: int, stop: int) -> None:
    """Empty the cells on which these rows were last seated."""
    for row in range(unsigned(start), unsigned(stop)):
        crowd.firsts[unsigned32(crowd.seats[row].cell)] = 0
        crowd.seats[row].cell = 0  # in the padding


@lean_kernel
def seat_agents(
    first: int, stop: int, crowd: Crowd, grid: Grid, starts: Array, worlds: Array, position: Array
) -> None:
    """Index the agents of the worlds from `first` to before `stop`."""
    vacate(crowd, starts[first], starts[stop])
    rows = range(unsigned(starts[first]), unsigned(starts[stop]))
    for row in rows:
        cell = unsigned(cell_at(grid, worlds[row], position[row].x, position[row].y))
        seat, leader = crowd.seats[row], crowd.firsts[cell]
        seat.cell, seat.place, seat.size = cell, 0, 1
        if leader:
            seat.place, seat.size = crowd.seats[leader - 1].size, 0
            crowd.seats[leader - 1].size += 1
        else:
            crowd.firsts[cell] = row + unsigned(1)
    cursor = starts[first]
    for row in rows:
        seat = crowd.seats[row]
        seat.start = place = cursor
        cursor += seat.size
        if seat.place:
            place = crowd.seats[crowd.firsts[seat.cell] - 1].start + seat.place
        crowd.members[unsigned(place)] = row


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
    first = crowd.firsts[unsigned(cell)]
    if first == 0:
        return 0, 0
    seat = crowd.seats[unsigned(first - 1)]
    return seat.start, seat.size


@lean_kernel
def nearest_adjacent(crowd: Crowd, view: View, row: int, now: Any, entity: int) -> int:
    """The row of the nearest adjacent agent, drawn fairly among ties; -1 if there is none."""
    cell, anyone = crowd.seats[row].cell, 0
    for rank in range(OWN_CELL + 1, LAST_ADJACENT + 1):
        anyone |= crowd.firsts[unsigned(cell + view.steps[rank])]
    if (anyone == 0) & (crowd.seats[row].size == 1):
        return -1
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
