"""What lies around a squad of agents: the first half of perception."""

from typing import Any, NamedTuple

import numpy as np

from ..engine.arrays import Array, signed, unsigned
from ..engine.jit import lean_kernel
from ..engine.simd import on_stack
from ..engine.stencil import Stencil
from .crowd import Crowd
from .grid import SIGHT_ROOM, SLOT_ROOM, SQUAD, Grid, View, note, read_around, take_nearest
from .neighbours import People, Squad, expect, meet_others, ties_to
from .rules import STEP_X, STEP_Y


class Maps(NamedTuple):
    """From `Space`. The first four are bitmaps."""

    blocked: Array
    rough: Array
    food: Array
    water: Array
    crowd: Crowd
    grid: Grid
    sight: View  # Numba reserves the attribute "view"
    disc: Stencil
    patch: Stencil  # see `make_patch`


class Survey(NamedTuple):
    """On the stack."""

    # [slot, SQUAD]: the ranks of the nearest ones
    food: Any
    water: Any
    agents: Any
    # [SQUAD]
    ties: Any  # four bits for each slot of `agents`
    blocked: Any  # a bit for each cell of the patch
    rough: Any


def make_patch(side: int) -> Stencil:
    """The square around an agent row by row, and then the cells that its moves lead to."""
    span = range(-(side // 2), side // 2 + 1)
    return Stencil([*((dx, dy) for dy in span for dx in span), *zip(STEP_X, STEP_Y, strict=True)])


@lean_kernel
def look_around(
    survey: Survey,
    first: int,
    size: int,
    worlds: Array,
    position: Array,
    people: People,
    peers: bool,
    maps: Maps,
) -> None:
    """Fill `survey` for `size` agent rows from `first`, as if each had the longest sight."""
    food, water = on_stack(np.int64, SIGHT_ROOM), on_stack(np.int64, SIGHT_ROOM)
    crowd, cells = on_stack(np.int64, SIGHT_ROOM), on_stack(np.int64, SQUAD)
    rows, alone = on_stack(np.int64, SQUAD), 0
    for member in range(size):
        row = unsigned(first + member)
        here, seat = (worlds[row], position[row].x, position[row].y), maps.crowd.seats[row]
        cells[member], rows[member], survey.ties[member] = seat.cell, row, 0
        alone |= signed(seat.size == 1) << member
        note(food, member, read_around(maps.disc, maps.food, maps.grid, here))
        note(water, member, read_around(maps.disc, maps.water, maps.grid, here))
        note(crowd, member, read_around(maps.disc, maps.crowd.bitmap, maps.grid, here))
        survey.blocked[member] = read_around(maps.patch, maps.blocked, maps.grid, here)[0]
        survey.rough[member] = read_around(maps.patch, maps.rough, maps.grid, here)[0]
    for slot in range(len(maps.sight.nearest)):
        take_nearest(survey.food, slot, food, size, maps.disc)
        take_nearest(survey.water, slot, water, size, maps.disc)

    places, others = on_stack(np.int64, SLOT_ROOM), on_stack(np.int64, SLOT_ROOM)
    squad = Squad(size, cells, rows, alone, crowd)
    met = meet_others(survey.agents, places, others, squad, maps.crowd, maps.sight, maps.disc)
    for index in range(met):
        expect(people, others[index], peers)
    for index in range(met):
        slot, member = divmod(places[index], SQUAD)
        ties = ties_to(people, unsigned(first + member), unsigned(others[index]), peers)
        survey.ties[member] |= ties << 4 * slot


@lean_kernel
def shorten(survey: Survey, member: int, sight: float, view: View) -> None:
    """Forget what lies beyond one member's own sight."""
    for slot in range(len(view.nearest)):
        place = slot * SQUAD + member
        for ranks in (survey.food, survey.water, survey.agents):
            if view.distances[ranks[place]] > sight:
                ranks[place] = view.nothing
        if survey.agents[place] == view.nothing:
            survey.ties[member] &= ~(15 << 4 * slot)
