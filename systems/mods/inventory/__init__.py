"""Agents carry food items: HARVEST, DROP and TAKE, and EAT and GIVE with what is carried."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from ....components import Action, Benefactors, Food, Needs, Position, Turn
from ....engine.arrays import Array
from ....engine.blueprint import Look
from ....engine.history import EVENT
from ....engine.launch import Launch
from ....engine.mod import Mod
from ....engine.schema import Int8, Int32
from ....engine.settings import Settings
from ....engine.table import ID, WORLD, Rows
from ....engine.world import World
from ...space import Space
from .._order import in_seeded_order
from .deeds import CARRIED, Carriers, Deed, Items, Log, carry_out, flag_possible


class InventorySettings(Settings):
    """What an agent can carry."""

    capacity: Annotated[int, Field(ge=1, le=64)] = 4
    """The most food items at once."""


@dataclass
class Inventory:
    """The ids of the food items carried, oldest first. Past `count` they are 0."""

    count: Int8 = 0
    items: tuple[Int32, ...] = ()


class _Deeds:
    """By action code, the `Deed` that it is or -1; and by `Deed`, the event that it logs."""

    def __init__(self, world: World) -> None:
        names = [*world.blueprint.actions, "the code -1"]
        self.by_code = np.array([Deed.__members__.get(name, -1) for name in names])
        events = "ate", "gave", "harvested", "dropped", "took"
        self.events = np.array([world.events.code(name) for name in events])


class _Mask:
    """Amends the mask of one deed."""

    def __init__(self, deed: Deed) -> None:
        self._deed = deed
        self._flag = Launch(flag_possible, self._arguments)

    def __call__(self, world: World, can: Array) -> Array:
        self._flag(world, len(can))
        sufficient, necessary = self._verdicts[:, : len(can)]
        return np.asarray(sufficient | (necessary & can))

    def _arguments(self, world: World) -> tuple[Any, ...]:
        self._verdicts = np.empty((2, world.agents.capacity), bool)
        return *self._verdicts, self._deed.value, _carriers(world), _items(world)


def setup(mod: Mod) -> None:
    capacity = mod.add_settings("inventory", InventorySettings).capacity
    mod.add_component(
        Inventory(0, (0,) * capacity),
        bounds={"count": (0, capacity)},
        look=Look("#e69f00", when="count"),
    )
    for event in ("harvested", "dropped", "took", "spoiled"):
        mod.add_event(event)
    for deed in (Deed.HARVEST, Deed.DROP, Deed.TAKE):
        mod.add_action(deed.name)
    for deed in Deed:
        mod.amend_mask(deed.name, _Mask(deed))
    mod.add_observation("inventory", 2, see_loads, low=0, high=1)
    mod.add_service(_Deeds)
    mod.add_system(carrying, before="resolve")
    mod.on_despawn("agent", spoil)
    mod.on_despawn("food", forget_items)


def see_loads(world: World) -> Array:
    """How full the agent's own hands are, and those of the one that GIVE or TAKE would reach."""
    inventory = world.agents.raw[Inventory]
    load = np.append(inventory["count"] / inventory["items"].shape[1], 0)  # the row -1 is nobody
    return np.column_stack([load[:-1], load[world.service(Space).nearest_adjacent()]])


def carrying(world: World) -> None:
    """Carries out the five deeds. An EAT or GIVE that no carried item bears on is left alone."""
    agents, deeds, space = world.agents, world.service(_Deeds), world.service(Space)
    chosen = deeds.by_code[agents.raw[Action]["code"]]
    rows = np.flatnonzero((chosen >= 0) & ~agents.raw[Turn]["handled"])
    if len(rows) == 0:
        return
    log = Log(np.empty(len(rows), EVENT), deeds.events, np.zeros(1, np.int64))
    ground_changed = carry_out(
        *(in_seeded_order(world, rows, "carrying"), chosen, _carriers(world), _items(world)),
        *(agents.raw[Inventory]["count"].copy(), np.full(len(agents), -1), log),
    )
    world.events.extend(log.events[: log.length[0]])
    if ground_changed:
        space.index_food(everywhere=True)


def spoil(world: World, gone: Rows) -> None:
    """What the dead carried returns to the map later, as if it had been eaten."""
    carrier, slot = np.nonzero(gone[Inventory]["items"])
    if len(carrier) == 0:
        return
    food, worlds, here = world.table("food"), gone[WORLD][carrier], gone[Position][carrier]
    items = gone[Inventory]["items"][carrier, slot]
    rows = food.find(worlds, items)
    due = world.tick[worlds] + world.settings("food")["return_ticks"][worlds]
    food.raw[Food]["returns_at"][rows[rows >= 0]] = due[rows >= 0]
    world.events.emit(
        "spoiled", worlds, subject=gone[ID][carrier], target=items, x=here["x"], y=here["y"]
    )


def forget_items(world: World, gone: Rows) -> None:
    """An item that is deleted while it is carried leaves its carrier's hands."""
    agents, carried = world.agents, gone[Food]["returns_at"] == CARRIED
    for index in np.unique(gone[WORLD][carried]):
        inventory = agents.raw[Inventory][agents.span(index)]
        items = inventory["items"]
        items[np.isin(items, gone[ID][gone[WORLD] == index])] = 0
        items[:] = np.take_along_axis(items, np.argsort(items == 0, kind="stable"), axis=1)
        inventory["count"] = np.count_nonzero(items, axis=1)


def _carriers(world: World) -> Carriers:
    agents, space = world.agents, world.service(Space)
    benefactors, inventory = agents.stored(Benefactors, Inventory)
    return Carriers._make((
        *agents.stored(WORLD, ID, Position, Needs, Action, Turn),
        *(benefactors["ids"], inventory["count"], inventory["items"]),
        *(space.crowd, space.view, world.clock, world.settings("effects")),
    ))  # fmt: skip


def _items(world: World) -> Items:
    food, holders = world.table("food"), world.service(Space).food.holders
    columns = food.starts, *food.stored(ID, Food, Position)
    return Items._make((*columns, holders, world.settings("food")))
