"""A shared pasture: eaten food regrows only from the food that stands near it."""

from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from ...components import Food, Position, Team
from ...engine.arrays import Array
from ...engine.events import write_event
from ...engine.history import EVENT
from ...engine.jit import lean_kernel
from ...engine.launch import Launch
from ...engine.mod import Mod
from ...engine.random import purpose, uniform
from ...engine.schedule import System
from ...engine.schema import Float32
from ...engine.settings import Changeable, Settings
from ...engine.table import ID, WORLD
from ...engine.world import World
from ..grid import Grid, cell_at
from ..landmarks import Landmarks, set_holder
from ..policy.base import Interface, Percepts
from ..policy.scripted import Forager
from ..rules import Event, Share
from ..space import BLOCKED, Space

REGROWTH_DRAW = purpose("regrowth")
FORAGER_APPETITE = 0.7  # the level of hunger under which `forager` looks for food


class CommonsSettings(Settings):
    """How food regrows. It stays away for at least `food.return_ticks`, and returns in place."""

    regrowth: Changeable[Share] = 0.0002
    """The chance per tick that an eaten item regrows, for each item standing within `radius`."""
    radius: Annotated[float, Field(ge=1, le=8)] = 6.0
    """How far a standing item seeds, in cells, inclusive."""


class AppetiteSettings(Settings):
    """A group's restraint."""

    appetite: Annotated[float, Field(gt=0, le=1)] = 0.5
    """A `grazer` eats while its hunger is under this. At 1 it eats whatever it finds."""


@dataclass
class Appetite:
    """The level of hunger under which the agent wants to eat."""

    level: Float32 = 0.5


def setup(mod: Mod) -> None:
    radius = mod.add_settings("commons", CommonsSettings).radius
    groups = mod.add_group_settings(AppetiteSettings)
    levels = np.array([group.appetite for group in groups.values()])

    def take_appetite(world: World, rows: Array) -> None:
        raw = world.agents.raw
        raw[Appetite]["level"][rows] = levels[raw[Team]["group"][rows]]

    mod.add_component(Appetite)
    mod.on_spawn("agent", take_appetite)
    mod.add_observation(
        "appetite", 1, lambda world: world.agents.raw[Appetite]["level"], low=0, high=1
    )
    mod.replace_system("birth", Regrowth(radius))
    mod.add_policy(Grazer.name, Grazer)


class Regrowth(System):
    """Stands in for the default return of food."""

    def __init__(self, radius: float) -> None:
        span = range(-int(radius), int(radius) + 1)
        self._offsets = np.array([(x, y) for x in span for y in span if x * x + y * y <= radius**2])
        self._regrow = Launch(_regrow, self._arguments)

    def process(self, world: World) -> None:
        for start, stop in self._regrow(world, world.count):
            if stop > start:
                world.events.extend(self._events[start:stop])

    def _arguments(self, world: World) -> tuple[Any, ...]:
        food, space = world.table("food"), world.service(Space)
        self._events = np.empty(food.capacity, EVENT)
        return (
            *(food.starts, *food.stored(WORLD, ID, Food, Position), world.clock),
            *(world.settings("commons"), self._offsets, space.food, space.ground, space.grid),
            *(np.empty(food.capacity, np.int64), self._events),
        )


class Grazer(Forager):
    """A `forager` that looks for food whenever its hunger is under its appetite."""

    name = "grazer"

    def bind(self, interface: Interface) -> None:
        super().bind(interface)
        interface.require(self.name, ["appetite"])
        self._hunger = interface.blocks["needs"].start
        self._appetite = interface.blocks["appetite"].start

    def act(self, percepts: Percepts) -> Array:
        felt = percepts.observations.copy()
        wanting = felt[:, self._hunger] < felt[:, self._appetite]
        # Shown to the script as a hunger on the right side of its own fixed threshold.
        felt[:, self._hunger] = np.where(wanting, felt[:, self._hunger] * FORAGER_APPETITE, 1)
        return super().act(replace(percepts, observations=felt))


@lean_kernel
def _regrow(
    first: int,
    last: int,
    starts: Array,
    worlds: Array,
    ids: Array,
    food: Array,
    position: Array,
    clock: Array,
    rules: Array,
    offsets: Array,
    index: Landmarks,
    ground: Array,
    grid: Grid,
    sprouts: Array,
    events: Array,
) -> tuple[int, int]:
    """Returns the span of `events` that it filled. `offsets` has the (dx, dy) within reach."""
    # All draw before any stands, so that nothing seeds in the tick in which it regrew.
    start = sprouting = regrown = starts[first]
    for row in range(start, starts[last]):
        world = worlds[row]
        now, rate = clock[world], rules[world].regrowth
        if food[row].standing or not 0 <= food[row].returns_at <= now.tick:
            continue
        luck = uniform(now.seed, now.tick, ids[row], REGROWTH_DRAW)
        if luck >= rate * len(offsets):  # no stock could help it, so there is no need to count
            continue
        stock, x, y = 0, position[row].x, position[row].y
        for near in range(len(offsets)):
            cell = cell_at(grid, world, x + offsets[near, 0], y + offsets[near, 1])
            stock += index.holders[cell] != 0
        sprouts[sprouting] = row
        sprouting += luck < rate * stock
    for row in sprouts[start:sprouting]:
        world, here = worlds[row], position[row]
        cell = cell_at(grid, world, here.x, here.y)
        if index.holders[cell] == 0 and not ground[cell] & BLOCKED:
            food[row].standing = True
            set_holder(index, grid, world, here.x, here.y, row - starts[world] + 1)
            write_event(events[regrown], world, Event.FOOD_RETURNED.value, ids[row], 0, here, 0.0)
            regrown += 1
    return start, regrown
