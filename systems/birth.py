"""What enters the world: returning food, and new agents."""

from typing import Annotated, Any

import numpy as np
from pydantic import Field

from ..components import Food, Genome, Parents, Position, Sight, Team
from ..engine.arrays import Array, signed, unsigned, unsigned32
from ..engine.events import write_event
from ..engine.history import EVENT
from ..engine.jit import lean_kernel
from ..engine.launch import Launch
from ..engine.random import below, purpose
from ..engine.schedule import System
from ..engine.schema import values
from ..engine.settings import Changeable, Settings
from ..engine.table import ID
from ..engine.world import World
from .grid import Grid, cell_at
from .landmarks import Landmarks, set_holder
from .rules import Event
from .space import BLOCKED, Space

RETURN_DRAW = purpose("food return")
GUESSES = 64  # at a free cell, before counting them
MAX_FOOD = 10_000_000


class FoodSettings(Settings):
    """The food items. No two stand on one cell."""

    count: Annotated[int, Field(ge=0, le=MAX_FOOD)] = 60
    """How many start on random passable cells. A map with `*` in it places them instead."""
    return_ticks: Changeable[Annotated[int, Field(ge=0, le=10**9)]] = 350
    """Ticks until an eaten item returns, on a random passable cell that has none."""


class Birth(System):
    """Brings eaten food back. The `births` mod adds children just after it."""

    def __init__(self) -> None:
        self._return_food = Launch(_return_food, self._arguments)
        self._events = np.empty(0, EVENT)

    def process(self, world: World) -> None:
        for start, stop in self._return_food(world, world.count):
            if stop > start:
                world.events.extend(self._events[start:stop])

    def _arguments(self, world: World) -> tuple[Any, ...]:
        food, space = world.tables["food"], world.service(Space)
        self._events = np.empty(food.capacity, EVENT)
        columns = food.starts, *food.stored(ID, Food, Position)
        return *columns, world.clock, space.food, space.ground, space.grid, self._events


def spawn_agents(
    world: World, worlds: Any, x: Any, y: Any, group: Any, *components: object, ids: Any = None
) -> Array:
    """Add an agent of a group (by index) to each of `worlds`, and return their ids.

    Each gets its group's team and sight, and a random genome, unless `components` say otherwise.
    """
    groups = world.blueprint.groups
    worlds = np.atleast_1d(worlds)
    if ids is None:
        ids = world.agents.take_ids(worlds)
    genes = world.agents.columns[Genome].dtype["genes"].shape[0]
    return world.agents.spawn(
        worlds,
        values(Position, x=x, y=y),
        values(Team, id=np.array([each.team for each in groups])[group], group=group),
        values(Sight, radius=np.array([each.sight for each in groups])[group]),
        values(Genome, genes=world.random_for(worlds, ids, "genome", genes)),
        *components,
        ids=ids,
    )


def log_births(world: World, rows: Array) -> None:
    """Every agent that appears after the start gets a "born" event, whoever added it."""
    if not world.resetting:
        agents = world.agents
        here, parent = agents.raw[Position][rows], agents.raw[Parents]["first"][rows]
        world.events.emit(
            "born",
            agents.world[rows],
            subject=agents.ids[rows],
            target=parent,
            x=here["x"],
            y=here["y"],
        )


@lean_kernel
def _is_free(index: Landmarks, ground: Array, grid: Grid, world: int, place: int) -> bool:
    cell = cell_at(grid, world, place % grid.width, place // grid.width)
    return bool((ground[cell] & BLOCKED) == 0 and index.holders[cell] == 0)


@lean_kernel
def _free_place(
    index: Landmarks, ground: Array, grid: Grid, world: int, now: Any, entity: int
) -> int:
    """y · width + x of a random passable cell with no food; -1 if there is none."""
    places = grid.width * grid.height
    for guess in range(GUESSES):
        place = below(places, now.seed, now.tick, entity, RETURN_DRAW + guess)
        if _is_free(index, ground, grid, world, place):
            return place
    chosen, free = -1, 0
    for place in range(places):
        if _is_free(index, ground, grid, world, place):
            free += 1
            if below(free, now.seed, now.tick, entity, RETURN_DRAW + GUESSES + free) == 0:
                chosen = place
    return chosen


@lean_kernel
def _return_food(
    first: int,
    stop: int,
    starts: Array,
    ids: Array,
    food: Array,
    position: Array,
    clock: Array,
    index: Landmarks,
    ground: Array,
    grid: Grid,
    events: Array,
) -> tuple[int, int]:
    """Returns the span of `events` that it filled."""
    returned = starts[first]
    for world in range(first, stop):
        now = clock[world]
        for row in range(unsigned(starts[world]), unsigned(starts[world + 1])):
            item = food[row]
            # As unsigned, a negative tick is never reached.
            if item.standing | (unsigned32(item.returns_at) > unsigned32(now.tick)):
                continue
            place = _free_place(index, ground, grid, world, now, ids[row])
            if place < 0:
                break  # the rest wait for room too
            here = position[row]
            here.y, here.x = divmod(place, grid.width)
            item.standing = True
            set_holder(index, grid, world, here.x, here.y, signed(row) - starts[world] + 1)
            write_event(events[returned], world, Event.FOOD_RETURNED.value, ids[row], 0, here, 0)
            returned += 1
    return starts[first], returned
