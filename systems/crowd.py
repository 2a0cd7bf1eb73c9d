"""An index of the agents on each cell, built anew whenever they move."""

from typing import Any, NamedTuple

import numpy as np

from ..engine.arrays import Array, unsigned, unsigned32
from ..engine.jit import lean_kernel
from ..engine.random import below, purpose
from ..engine.stencil import STRIP
from .grid import (
    LAST_ADJACENT,
    LAST_ORTHOGONAL,
    OWN_CELL,
    Grid,
    View,
    bit_at,
    cell_at,
    make_bitmap,
    word_at,
)

TARGET_DRAW = purpose("target")
STRIP_EDGES = 1 | 1 << STRIP - 1  # the cells of a word that have neighbours in another strip

# `place` is the agent's position among those on its cell, by id. For the first of them, `size` is
# their number, and `start` locates the others in `Crowd.members`. `word` is of a bitmap.
SEAT = np.dtype([(name, "i4") for name in ("cell", "word", "place", "size", "start")], align=True)


class Crowd(NamedTuple):
    bitmap: Array  # the cells that have an agent
    firsts: Array  # per cell: 1 + the row of the first agent there; or 0
    seats: Array  # a SEAT per agent row
    members: Array  # the rows of the agents that are not first, at their first's start + place
    latecomers: Array  # room for the same rows, in order


def make_crowd(grid: Grid, worlds: int, rows: int) -> Crowd:
    cells = make_bitmap(grid, worlds), np.zeros(worlds * grid.area, np.int32)
    return Crowd(*cells, np.zeros(rows, SEAT), *np.zeros((2, rows), np.int32))


@lean_kernel
def vacate(start: int, stop: int, crowd: Crowd) -> None:
    """Empty the cells on which these rows were last seated."""
    for row in range(unsigned(start), unsigned(stop)):
        seat = crowd.seats[row]
        crowd.firsts[unsigned32(seat.cell)] = crowd.bitmap[unsigned32(seat.word)] = 0


@lean_kernel
def seat_agents(
    first: int, stop: int, crowd: Crowd, grid: Grid, starts: Array, worlds: Array, position: Array
) -> None:
    """Index the agents of the worlds from `first` to before `stop`, whose cells are empty."""
    late = cursor = starts[first]
    for row in range(unsigned(starts[first]), unsigned(starts[stop])):
        world, x, y = worlds[row], position[row].x, position[row].y
        cell, word = unsigned(cell_at(grid, world, x, y)), word_at(grid, world, x, y)
        seat, marks = crowd.seats[row], crowd.bitmap[word]
        seat.cell, seat.word, seat.place, seat.size = cell, word, 0, 1
        if marks & bit_at(grid, x):
            leader = crowd.seats[crowd.firsts[cell] - 1]
            seat.place, seat.size = leader.size, 0
            leader.size += 1
            crowd.latecomers[late] = row
            late += 1
        else:
            crowd.firsts[cell], crowd.bitmap[word] = row + unsigned(1), marks | bit_at(grid, x)
    for row in crowd.latecomers[starts[first] : late]:
        seat = crowd.seats[row]
        leader = crowd.seats[crowd.firsts[seat.cell] - 1]
        if seat.place == 1:
            leader.start = cursor - 1
            cursor += leader.size - 1
        crowd.members[leader.start + seat.place] = row


@lean_kernel
def seats_are_current(crowd: Crowd, grid: Grid, worlds: Array, position: Array) -> bool:
    moved = False
    for row in range(len(position)):
        moved |= crowd.seats[row].cell != cell_at(
            grid, worlds[row], position[row].x, position[row].y
        )
    return not moved


@lean_kernel
def headcount(crowd: Crowd, cell: int) -> int:
    first = crowd.firsts[unsigned(cell)]
    return int(crowd.seats[unsigned(first - 1)].size) if first else 0


@lean_kernel
def occupant(crowd: Crowd, cell: int, place: int) -> int:
    """The row of one of the agents on a cell, which are in the order of their ids."""
    first = crowd.firsts[unsigned(cell)] - 1
    return int(crowd.members[crowd.seats[first].start + place] if place else first)


@lean_kernel
def nearest_adjacent(crowd: Crowd, view: View, row: int, now: Any, entity: int) -> int:
    """The row of the nearest adjacent agent, drawn fairly among ties; -1 if there is none."""
    seat = crowd.seats[row]
    cell, word, own = seat.cell, unsigned32(seat.word), 1 << (seat.cell & STRIP - 1)
    around = crowd.bitmap[word - 1] | crowd.bitmap[word] & ~own | crowd.bitmap[word + 1]
    if (around & own * 7 >> 1 | own & STRIP_EDGES | seat.size - 1) == 0:  # the usual case
        return -1
    size = headcount(crowd, cell)
    if size > 1:
        pick = below(size - 1, now.seed, now.tick, entity, TARGET_DRAW)
        return occupant(crowd, cell, pick + (pick >= crowd.seats[row].place))
    for low, high in ((OWN_CELL + 1, LAST_ORTHOGONAL), (LAST_ORTHOGONAL + 1, LAST_ADJACENT)):
        tied = 0
        for rank in range(low, high + 1):
            tied += headcount(crowd, cell + view.steps[rank])
        if tied:
            pick = below(tied, now.seed, now.tick, entity, TARGET_DRAW)
            for rank in range(low, high + 1):
                size = headcount(crowd, cell + view.steps[rank])
                if pick < size:
                    return occupant(crowd, cell + view.steps[rank], pick)
                pick -= size
    return -1


@lean_kernel
def fill_nearest_adjacent(
    out: Array, rows: Array, crowd: Crowd, view: View, clock: Array, worlds: Array, ids: Array
) -> None:
    for index, row in enumerate(rows):
        out[index] = nearest_adjacent(crowd, view, row, clock[worlds[row]], ids[row])
