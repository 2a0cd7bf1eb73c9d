"""The spatial indexes of a batch, kept in step with the columns and layers they come from."""

from typing import Any

import numpy as np

from ..components import Food, Position, Terrain
from ..engine.arrays import Array, signed, unsigned
from ..engine.jit import kernel, lean_kernel
from ..engine.launch import Launch
from ..engine.random import purpose, uniform
from ..engine.stencil import STRIP
from ..engine.table import WORLD, Table
from ..engine.world import World
from .crowd import Crowd, fill_nearest_adjacent, make_crowd, seat_agents, seats_are_current, vacate
from .grid import Grid, cell_at, make_bitmap, make_grid, make_view
from .landmarks import Landmarks, index_landmarks, make_landmarks

BLOCKED, ROUGH, SHORE = 1, 2, 4  # bits of a `ground` cell; SHORE is adjacent to water

ALL = np.zeros(0, bool)  # in place of a flag per landmark: all are present


class Space:
    """Get it with `world.service(Space)`. Kernels may read its arrays; only it writes them."""

    def __init__(self, world: World) -> None:
        perception = world.blueprint.settings["perception"]
        self.grid = grid = make_grid(world.width, world.height, perception.radius)
        self.view, self.disc = make_view(grid, perception.radius, perception.nearest)
        self.ground = np.full(world.count * grid.area, BLOCKED, np.uint8)
        self.blocked, self.rough = make_bitmap(grid, world.count), make_bitmap(grid, world.count)
        self.food = make_landmarks(grid, world.count, with_holders=True)
        self.water = make_landmarks(grid, world.count, with_holders=False)
        self._crowd = make_crowd(self.grid, world.count, 0)
        self._vacate = Launch(vacate, lambda _: (self._crowd,))
        self._seat_agents = Launch(seat_agents, self._seating)
        self.food_is_stacked = False  # only a mod can do that; the top item hides the others
        self._world = world
        self._seated = 0
        self._blockers = [name for name, layer in world.blueprint.layers.items() if layer.blocks]
        self._fresh_words = np.zeros(grid.area // STRIP, np.uint16)
        self._versions = dict.fromkeys(world.tables, -1)
        self._revisions = {kind: np.full(world.count, -1) for kind in ("food", "water")}
        self._epochs = np.full(world.count, -1)
        self._layers_seen: dict[str, Array] = {}
        world.watchers.append(self._update)

    @property
    def crowd(self) -> Crowd:
        """Who is on each cell. During a reset it is built only if somebody asks."""
        if self._world.resetting:
            self._update_crowd()
        return self._crowd

    def passable(self) -> Array:
        """Where an agent can stand: bool [worlds, height, width]."""
        return np.asarray(self._unpadded(self.ground) & BLOCKED == 0)

    def is_open(self, worlds: Any, x: Any, y: Any) -> Array:
        """Whether each cell is on the map and passable."""
        return np.asarray(self.ground[self._cells(worlds, x, y)] & BLOCKED == 0)

    def is_shore(self, worlds: Any, x: Any, y: Any) -> Array:
        """Whether each cell is adjacent to water."""
        return np.asarray(self.ground[self._cells(worlds, x, y)] & SHORE != 0)

    def food_at(self, worlds: Any, x: Any, y: Any) -> Array:
        """The row of the food standing on each cell, or -1."""
        holders = self.food.holders[self._cells(worlds, x, y)]
        return np.where(holders > 0, self._world.tables["food"].starts[worlds] + holders - 1, -1)

    def nearest_adjacent(self, rows: Any = slice(None)) -> Array:
        """For these agent rows, the row of the agent that a social action would take, or -1."""
        world, agents = self._world, self._world.agents
        rows = agents.select(rows)
        out: Array = np.empty_like(rows)
        fill_nearest_adjacent(
            out, rows, self.crowd, self.view, world.clock, agents.world, agents.ids
        )
        return out

    def scatter(self, worlds: Array, count: int, stream: str, *, distinct: bool = True) -> Array:
        """Random passable cells, as (x, y) [2, worlds, count]; -1 where there is no more room."""
        cells = np.full((2, len(worlds), count), -1, np.int32)
        worlds = np.arange(self._world.count)[worlds]
        _scatter(
            cells, worlds, self.ground, self.grid, self._world.clock, purpose(stream), distinct
        )
        return cells

    def index_agents(self) -> None:
        """For a system that has moved agents through `Table.raw`."""
        self._seat_from(0)

    def index_ground(self, worlds: Array) -> None:
        """For a system that has changed the terrain of `worlds` through `World.raw_layers`."""
        layers, water = self._world.raw_layers, self._world.tables["water"]
        terrain = layers["terrain"][worlds]
        blocked = terrain >= Terrain.WALL.value
        for name in self._blockers:
            blocked |= layers[name][worlds] != 0
        rough = (terrain == Terrain.ROUGH.value).view(np.uint8)
        self._unpadded(self.ground)[worlds] = blocked.view(np.uint8) * BLOCKED + rough * ROUGH
        _flood(self.ground, self.grid, worlds, water.starts, water.raw[Position])
        _pack(self.blocked, self.rough, self.ground.view(np.uint64), self.grid, worlds)

    def index_food(self, *, everywhere: bool) -> None:
        food = self._world.tables["food"]
        stacked = self._index(food, self.food, food.raw[Food]["standing"], everywhere)[1]
        self.food_is_stacked = stacked or (self.food_is_stacked and not everywhere)

    def _update(self) -> None:
        world = self._world
        food, water = world.tables["food"], world.tables["water"]
        if not world.resetting:  # a reset changes the agents several times, and settles at its end
            self._update_crowd()
        if self._rows_moved(food) | (lent := not food.lent.isdisjoint((Position, Food))):
            self.index_food(everywhere=lent)
        stale = None
        if self._rows_moved(water) | (lent := Position in water.lent):
            stale = self._index(water, self.water, ALL, lent)[0] | (self._epochs != world.epochs)
            self._epochs[:] = world.epochs
        if world.lent_layers:
            for name in world.lent_layers.intersection(("terrain", *self._blockers)):
                changed = self._layer_changes(name)
                stale = changed if stale is None else stale | changed
        if stale is not None and stale.any():
            self.index_ground(np.flatnonzero(stale))

    def _update_crowd(self) -> None:
        agents = self._world.agents
        moved = self._rows_moved(agents)
        if Position in agents.lent and (
            moved
            or not seats_are_current(self._crowd, self.grid, agents.world, agents.raw[Position])
        ):
            self._seat_from(0)
        elif moved:
            self._seat_from(agents.unmoved_worlds)

    def _seat_from(self, first: int) -> None:
        """Index the agents anew, but for those of the worlds before `first`."""
        world, agents = self._world, self._world.agents
        if len(self._crowd.seats) != agents.capacity:
            self._crowd, first = make_crowd(self.grid, world.count, agents.capacity), 0
            self._seated = 0
            world.reallocated()
        self._vacate(world, self._seated, agents.starts[first] if first else 0)
        self._seat_agents(world, world.count, first)
        self._seated = agents.length
        self._versions[agents.kind], agents.unmoved_worlds = agents.version, world.count

    def _seating(self, world: World) -> tuple[Any, ...]:
        columns = world.agents.storage
        return self._crowd, self.grid, world.agents.starts, columns[WORLD], columns[Position]

    def _rows_moved(self, table: Table) -> bool:
        seen, self._versions[table.kind] = self._versions[table.kind], table.version
        return seen != table.version

    def _index(
        self, table: Table, landmarks: Landmarks, present: Array, everywhere: bool
    ) -> tuple[Array, bool]:
        worlds = (self._revisions[table.kind] != table.revisions) | everywhere
        self._revisions[table.kind][:] = table.revisions
        changed = np.zeros(len(worlds), bool)
        position, present = table.raw[Position], np.ascontiguousarray(present)
        stacked = index_landmarks(
            landmarks,
            self.grid,
            worlds,
            table.starts,
            position,
            present,
            self._fresh_words,
            changed,
        )
        return changed, stacked

    def _layer_changes(self, name: str) -> Array:
        layer, seen = self._world.raw_layers[name], self._layers_seen.get(name)
        if seen is None:
            self._layers_seen[name] = layer.copy()
            return np.ones(len(layer), bool)
        changed: Array = (layer != seen).reshape(len(layer), -1).any(axis=1)
        seen[changed] = layer[changed]
        return changed

    def _unpadded(self, cells: Array) -> Array:
        width, height, pad, pitch, _, _ = self.grid
        return cells.reshape(self._world.count, -1, pitch)[:, pad : pad + height, pad : pad + width]

    def _cells(self, worlds: Any, x: Any, y: Any) -> Array:
        """Cell numbers; a place off the map becomes a cell of the padding."""
        width, height, pad, pitch, _, area = self.grid
        x, y = np.minimum(np.maximum(x, -2), width + 1), np.minimum(np.maximum(y, -2), height + 1)
        return np.asarray(np.asarray(worlds, np.int64) * area + (y + pad) * pitch + x + pad)


@lean_kernel
def _flood(ground: Array, grid: Grid, worlds: Array, starts: Array, position: Array) -> None:
    for world in worlds:
        for row in range(starts[world], starts[world + 1]):
            x, y = position[row].x, position[row].y
            cell = cell_at(grid, world, x, y)
            ground[cell] = (ground[cell] | BLOCKED) & ~ROUGH
            for near_y in range(max(y - 1, 0), min(y + 2, grid.height)):
                for near_x in range(max(x - 1, 0), min(x + 2, grid.width)):
                    ground[cell_at(grid, world, near_x, near_y)] |= SHORE


@lean_kernel
def _pack(blocked: Array, rough: Array, eights: Array, grid: Grid, worlds: Array) -> None:
    """From the ground, eight cells to an element, to the two bitmaps."""
    for world in worlds:
        for strip in range(grid.pitch // STRIP):
            for y in range(grid.rows):
                at = (world * grid.area + y * grid.pitch + strip * STRIP) // 8
                word = (world * grid.pitch // STRIP + strip) * grid.rows + y
                low, high = signed(eights[at]), signed(eights[at + 1])
                blocked[word] = _flags(low, BLOCKED) | _flags(high, BLOCKED) << 8
                rough[word] = _flags(low, ROUGH) | _flags(high, ROUGH) << 8


@lean_kernel
def _flags(cells: int, flag: int) -> int:
    """A bit for each of eight bytes that has `flag` set. The product gathers them at the top."""
    lowest_bits = unsigned(cells // flag & 0x0101010101010101)  # only unsigned may overflow
    return signed(lowest_bits * unsigned(0x0102040810204080) >> unsigned(56))


@kernel
def _scatter(
    out: Array, worlds: Array, ground: Array, grid: Grid, clock: Array, key: int, distinct: bool
) -> None:
    free = np.empty(grid.width * grid.height, np.int32)
    for index, world in enumerate(worlds):
        left = 0
        for y in range(grid.height):
            for x in range(grid.width):
                free[left] = y * grid.width + x
                left += (ground[cell_at(grid, world, x, y)] & BLOCKED) == 0
        for draw in range(out.shape[2]):
            if left == 0:
                break
            pick = int(uniform(clock[world].seed, clock[world].tick, draw, key) * left)
            out[1, index, draw], out[0, index, draw] = divmod(free[pick], grid.width)
            if distinct:
                left -= 1
                free[pick] = free[left]
