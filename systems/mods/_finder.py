"""Finds, for each agent, the nearest of some others: those speaking, or those ready to mate."""

import numpy as np

from ...components import Position
from ...engine.arrays import Array
from ...engine.jit import lean_kernel
from ...engine.simd import on_stack
from ...engine.world import World
from ..crowd import Crowd, make_crowd, occupants, seat_agents, vacate
from ..grid import (
    MAX_NEAREST,
    Grid,
    View,
    bit_at,
    cell_at,
    find_nearest,
    make_grid,
    make_view,
    tile_at,
)

CELL_ROOM = MAX_NEAREST + 1


class Finder:
    """A search for the `count` nearest within `radius`. Subclass it, to have one as a service."""

    def __init__(self, world: World, radius: float, count: int) -> None:
        self._count = count
        self._grid = make_grid(world.width, world.height, radius)
        self._crowd = make_crowd(world.count * self._grid.area, 0)
        self._tiles = np.zeros(world.count * self._grid.area // 64, np.int64)
        # One cell more than asked for, as the seeker may be alone on its own.
        self.view = make_view(self._grid, radius, count + 1)

    def nearest(self, world: World, seekers: Array, sought: Array) -> tuple[Array, Array]:
        """For each row in `seekers`, the nearest others among the ascending rows `sought`.

        Gives their rows or -1, and the ranks of their offsets in `view`; both [seekers, count].
        """
        agents, position = world.agents, world.agents.raw[Position]
        if len(self._crowd.seats) < len(sought):
            self._crowd = make_crowd(len(self._crowd.firsts), agents.capacity)
        rows, ranks = np.empty((2, len(seekers), self._count), np.int64)
        theirs = sought, agents.world[sought], position.take(sought), np.array([0, len(sought)])
        index = self._crowd, self._tiles, self._grid, self.view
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
    tiles: Array,
    grid: Grid,
    view: View,
) -> None:
    """`crowd` and `tiles` are empty before and after."""
    seat_agents(0, 1, crowd, grid, span, their_worlds, their_position)
    for row in sought:
        x, y = position[row].x, position[row].y
        tiles[tile_at(grid, worlds[row], x, y)] |= 1 << bit_at(x, y)
    cells, count = on_stack(np.int64, CELL_ROOM), len(view.nearest) - 1
    for index, row in enumerate(seekers):
        where = (worlds[row], position[row].x, position[row].y)
        find_nearest(cells, tiles, crowd.firsts, grid, view, where)
        found, own_cell = 0, cell_at(grid, where[0], where[1], where[2])
        for slot in range(count + 1):
            if found == count or cells[slot] == view.nothing:
                break
            first, size = occupants(crowd, own_cell + view.steps[cells[slot]])
            for member in range(first, first + min(size, count + 1)):
                other = sought[crowd.members[member]]
                if other != row and found < count:
                    rows[index, found], ranks[index, found] = other, cells[slot]
                    found += 1
        for slot in range(found, count):
            rows[index, slot], ranks[index, slot] = -1, view.nothing
    for row in sought:
        tiles[tile_at(grid, worlds[row], position[row].x, position[row].y)] = 0
    vacate(crowd, 0, len(sought))
