"""A shared pasture: eaten food regrows only from the food that stands near it."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
from pydantic import Field

from ...components import Food, Position, Team
from ...engine.arrays import Array
from ...engine.errors import TerrariumError
from ...engine.events import write_event
from ...engine.history import EVENT
from ...engine.jit import lean_kernel
from ...engine.mod import Mod
from ...engine.random import purpose, uniform
from ...engine.schema import Float32
from ...engine.settings import Changeable, Settings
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
    square = np.mgrid[-int(radius) : int(radius) + 1, -int(radius) : int(radius) + 1].reshape(2, -1)
    offsets = np.ascontiguousarray(square.T[(square**2).sum(axis=0) <= radius**2])

    def take_appetite(world: World, rows: Array) -> None:
        raw = world.agents.raw
        raw[Appetite]["level"][rows] = levels[raw[Team]["group"][rows]]

    mod.add_component(Appetite)
    mod.on_spawn("agent", take_appetite)
    mod.add_observation(
        "appetite", 1, lambda world: world.agents.raw[Appetite]["level"], low=0, high=1
    )
    mod.replace_system("birth", lambda world: regrow(world, offsets))
    mod.add_policy(Grazer.name, Grazer)


def regrow(world: World, offsets: Array) -> None:
    """Stands in for the default return of food. `offsets` has the (dx, dy) within reach."""
    food, space = world.table("food"), world.service(Space)
    events = np.empty(len(food), EVENT)
    regrown = _regrow(
        *(food.world, food.ids, food.starts, food.raw[Food], food.raw[Position], world.clock),
        *(world.settings("commons"), offsets, space.food, space.ground, space.grid),
        *(np.empty(len(food), np.int64), events),
    )
    world.events.extend(events[:regrown])


class Grazer(Forager):
    """A `forager` that looks for food whenever its hunger is under its appetite."""

    name = "grazer"

    def bind(self, interface: Interface) -> None:
        super().bind(interface)
        if "appetite" not in interface.blocks:
            raise TerrariumError("The policy 'grazer' needs the block appetite. Add it back.")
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
    worlds: Array,
    ids: Array,
    starts: Array,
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
) -> int:
    # All draw before any stands, so that nothing seeds in the tick in which it regrew.
    sprouting = 0
    for row in range(len(food)):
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
    regrown = 0
    for row in sprouts[:sprouting]:
        world, here = worlds[row], position[row]
        cell = cell_at(grid, world, here.x, here.y)
        if index.holders[cell] == 0 and not ground[cell] & BLOCKED:
            food[row].standing = True
            set_holder(index, grid, world, here.x, here.y, row - starts[world] + 1)
            write_event(events[regrown], world, Event.FOOD_RETURNED.value, ids[row], 0, here, 0.0)
            regrown += 1
    return regrown
