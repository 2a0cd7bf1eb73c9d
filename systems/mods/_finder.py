"""Finds, for each agent, the nearest of some others: those speaking, or those ready to mate."""

import numpy as np

from ...components import Position
from ...engine.arrays import Array
from ...engine.jit import lean_kernel
from ...engine.simd import on_stack
from ...engine.stencil import Stencil
from ...engine.table import row_of
from ...engine.world import World
from ..crowd import Crowd, make_crowd, seat_agents, vacate
from ..grid import (
    SIGHT_ROOM,
    SLOT_ROOM,
    SQUAD,
    Grid,
    View,
    cell_at,
    make_grid,
    make_view,
    note,
    read_around,
)
from ..neighbours import Squad, meet_others


class Finder:
    """A search for the `count` nearest within `radius`. Subclass it, to have one as a service."""

    def __init__(self, world: World, radius: float, count: int) -> None:
        self._count = count
        self._grid = make_grid(world.width, world.height, radius)
        self._crowd = make_crowd(self._grid, world.count, 0)
        self.view, self._disc = make_view(self._grid, radius, count)

    def nearest(self, world: World, seekers: Array, sought: Array) -> tuple[Array, Array]:
        """For each row in `seekers`, the nearest others among the ascending rows `sought`.

        Gives their rows or -1, and the ranks of their offsets in `view`; both [seekers, count].
        """
        agents, position = world.agents, world.agents.raw[Position]
        if len(self._crowd.seats) < len(sought):
            self._crowd = make_crowd(self._grid, world.count, agents.capacity)
        rows, ranks = np.empty((2, len(seekers), self._count), np.int64)
        theirs = sought, agents.world[sought], position.take(sought), np.array([0, len(sought)])
        index = self._crowd, self._grid, self.view, self._disc
        _search(rows, ranks, seekers, agents.world, position, *theirs, *index)
        return rows, ranks


@lean_kernel
def _search(
    rows: Array,
    ranks: Array,
    seekers: Array,
    worlds: Array,
    position: Array,
    sought: Array,
    their_worlds: Array,
    their_position: Array,
    span: Array,
    crowd: Crowd,
    grid: Grid,
    view: View,
    disc: Stencil,
) -> None:
    """`crowd` is empty before and after. Its rows are places in `sought`."""
    seat_agents(0, 1, crowd, grid, span, their_worlds, their_position)
    cells, selves = on_stack(np.int64, SQUAD), on_stack(np.int64, SQUAD)
    seen, found = on_stack(np.int64, SIGHT_ROOM), on_stack(np.int64, SLOT_ROOM)
    places, others = on_stack(np.int64, SLOT_ROOM), on_stack(np.int64, SLOT_ROOM)
    rows[:], ranks[:] = -1, view.nothing
    for first in range(0, len(seekers), SQUAD):
        size = min(SQUAD, len(seekers) - first)
        for member in range(size):
            row = seekers[first + member]
            here = worlds[row], position[row].x, position[row].y
            cells[member], selves[member] = cell_at(grid, *here), row_of(sought, span, 0, row)
            note(seen, member, read_around(disc, crowd.bitmap, grid, here))
        squad = Squad(size, cells, selves, 0, seen)
        for index in range(meet_others(found, places, others, squad, crowd, view, disc)):
            slot, member = divmod(places[index], SQUAD)
            rows[first + member, slot] = sought[others[index]]
            ranks[first + member, slot] = found[places[index]]
    vacate(0, len(sought), crowd)
