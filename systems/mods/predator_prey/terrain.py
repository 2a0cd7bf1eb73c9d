"""The `predator-prey` mod's obstacles, and a start from which every agent can reach the others."""

import numpy as np

from ....components import Position, Team, Terrain
from ....engine.arrays import Array
from ....engine.errors import TerrariumError
from ....engine.jit import kernel, lean_kernel
from ....engine.random import below, purpose
from ....engine.world import World
from ...grid import Grid, cell_at
from ...space import BLOCKED, Space
from .herd import SECTION

START_DRAW = purpose("connected start")


def raise_obstacles(world: World, worlds: Array) -> None:
    space, share = world.service(Space), world.blueprint.settings[SECTION].obstacles
    x, y = space.scatter(worlds, round(share * world.width * world.height), "obstacles")
    water = world.tables["water"].counts()[worlds]
    wanted = np.round(share * (world.width * world.height - water))
    which, draw = np.nonzero((np.arange(x.shape[1]) < wanted[:, None]) & (x >= 0))
    world.raw_layers["terrain"][worlds[which], y[which, draw], x[which, draw]] = Terrain.WALL.value
    space.index_ground(worlds)


def connect_founders(world: World, worlds: Array, drawn: Array) -> None:
    """Move the founders that landed outside the map's largest region to free cells within it."""
    agents, space = world.agents, world.service(Space)
    moved, cramped = _connect(
        *(worlds, agents.starts, agents.ids, agents.raw[Position], agents.raw[Team], drawn),
        *(world.clock, space.ground, space.grid, world.blueprint.settings["world"].stack_agents),
    )
    if cramped >= 0:
        raise TerrariumError(
            f"With seed {world.seed[cramped]} no connected part of the map has a cell for every "
            f"agent. Use fewer agents, a larger world.size or fewer {SECTION}.obstacles."
        )
    if moved:
        space.index_agents()


@lean_kernel
def _flood(marks: Array, queue: Array, start: int, ground: Array, pitch: int, label: int) -> int:
    """Label the region of the cell queue[start], listing its cells after it. Returns their end."""
    marks[queue[start]], stop = label, start + 1
    while start < stop:
        for stride in (1, -1, pitch, -pitch):
            cell = queue[start] + stride
            fresh = (marks[cell] == 0) & ((ground[cell] & BLOCKED) == 0)
            marks[cell] |= label * fresh
            queue[stop] = cell
            stop += fresh
        start += 1
    return stop


@kernel
def _connect(
    worlds: Array,
    starts: Array,
    ids: Array,
    position: Array,
    team: Array,
    drawn: Array,
    clock: Array,
    all_ground: Array,
    grid: Grid,
    may_stack: bool,
) -> tuple[int, int]:
    """Returns how many it moved, and a world without room or -1."""
    marks, queue = np.zeros(grid.area, np.int32), np.empty(grid.area, np.int32)
    moved = 0
    for world in worlds:
        ground, now = all_ground[world * grid.area : (world + 1) * grid.area], clock[world]
        listed = first = size = 0  # the largest region is queue[first : first + size]
        for y in range(grid.height):
            for cell in range(cell_at(grid, 0, 0, y), cell_at(grid, 0, grid.width, y)):
                if marks[cell] == 0 and (ground[cell] & BLOCKED) == 0:
                    queue[listed] = cell
                    start = listed
                    listed = _flood(marks, queue, start, ground, grid.pitch, start + 1)
                    if listed - start > size:
                        first, size = start, listed - start
        label = first + 1
        for row in range(starts[world], starts[world + 1]):
            cell = cell_at(grid, 0, position[row].x, position[row].y)
            if marks[cell] == label and not may_stack:
                marks[cell] = -label  # taken
        for row in range(starts[world], starts[world + 1]):
            here, draw = position[row], 0
            while (
                not drawn[team[row].group] and abs(marks[cell_at(grid, 0, here.x, here.y)]) != label
            ):
                if size == 0:
                    return moved, world
                pick = first + below(size, now.seed, 0, ids[row], START_DRAW + draw)
                cell, draw = queue[pick], draw + 1
                if marks[cell] == label:
                    here.y, here.x = cell // grid.pitch - grid.pad, cell % grid.pitch - grid.pad
                    moved += 1
                if not may_stack:
                    marks[cell], size = -label, size - 1
                    queue[pick], queue[first + size] = queue[first + size], cell
        for cell in queue[:listed]:
            marks[cell] = 0
    return moved, -1
