"""Food lies in one cache at a time and a search gets one guess, so knowing where is worth much."""

from typing import Any

import numpy as np

from ...components import Food, Position
from ...engine.arrays import Array
from ...engine.blueprint import Look
from ...engine.jit import lean_kernel
from ...engine.mod import Mod
from ...engine.random import below, purpose
from ...engine.world import World
from ..grid import Grid, cell_at
from ..space import Space
from .inventory.deeds import CARRIED

FIRST_DRAW, NEXT_DRAW = purpose("first cache"), purpose("next cache")
HIDDEN = -2  # as Food.returns_at, so that the default rules leave the item away


def setup(mod: Mod) -> None:
    mod.add_layer("cache", "bool", look=Look("#e6c88a"))
    mod.on_reset(hide_food)
    mod.add_system(restock, after="resolve")


def hide_food(world: World, worlds: Array) -> None:
    """Every cell that starts with food is a cache. One of them keeps its item."""
    food = world.table("food")
    rows = np.flatnonzero(np.isin(food.world, worlds))
    cells = food.raw[Position][rows]
    world.raw_layers["cache"][food.world[rows], cells["y"], cells["x"]] = True
    _stock_first(food.raw[Food], food.starts, world.clock, worlds)
    world.service(Space).index_food(everywhere=True)


def restock(world: World) -> None:
    """While an agent is at an empty cache, even one it has just emptied, the food moves on."""
    food, space = world.table("food"), world.service(Space)
    columns = food.raw[Food], food.raw[Position], food.starts
    if _stock_next(*columns, world.clock, space.crowd.firsts, space.grid):
        space.index_food(everywhere=True)


@lean_kernel
def _stock_first(food: Array, starts: Array, clock: Array, worlds: Array) -> None:
    for world in worlds:
        start, stop = starts[world], starts[world + 1]
        chosen = start + below(stop - start, clock[world].seed, 0, 0, FIRST_DRAW)
        for row in range(start, stop):
            food[row].standing, food[row].returns_at = row == chosen, HIDDEN


@lean_kernel
def _stock_next(
    food: Array, position: Array, starts: Array, clock: Array, occupied: Array, grid: Grid
) -> bool:
    """Moves food to a random cache with nobody at it. Returns whether it did so in any world."""
    moved = False
    for world in range(len(clock)):
        now, rows = clock[world], range(starts[world], starts[world + 1])
        vacant, searched, stocked = 0, False, False
        for row in rows:
            if food[row].returns_at != CARRIED:
                visited = _is_visited(occupied, grid, world, position[row])
                vacant += not visited
                searched |= visited and not food[row].standing
                stocked |= food[row].standing
        if stocked and not searched:
            continue
        moved, pick = True, below(vacant, now.seed, now.tick, 0, NEXT_DRAW)
        for row in rows:
            if food[row].returns_at != CARRIED:
                unvisited = not _is_visited(occupied, grid, world, position[row])
                food[row].standing, food[row].returns_at = unvisited and pick == 0, HIDDEN
                pick -= unvisited
    return moved


@lean_kernel
def _is_visited(occupied: Array, grid: Grid, world: int, cache: Any) -> bool:
    return bool(occupied[cell_at(grid, world, cache.x, cache.y)])
