"""A task for a team: food appears at one cache at a time, and each meal pays the whole team."""

import numpy as np

from ...components import Food, Position, Reward, Team
from ...engine.arrays import Array
from ...engine.blueprint import Look
from ...engine.jit import lean_kernel
from ...engine.mod import Mod
from ...engine.random import below, purpose
from ...engine.world import World
from ..space import Space

CACHE_DRAW = purpose("cache")
HIDDEN = -1  # as Food.returns_at, so that the default rules leave the item away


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
    _stock(world, worlds, np.full(len(worlds), -1))


def restock(world: World) -> None:
    """Pays the team of an agent that ate, and moves the food to another cache."""
    agents, meals = world.agents, world.events.named("ate")
    if len(meals):
        eaters = agents.find(meals["world"], meals["subject"])
        _pay(agents.raw[Reward], agents.raw[Team], agents.starts, agents.world, eaters[eaters >= 0])
        _stock(world, meals["world"], world.table("food").find(meals["world"], meals["target"]))


def _stock(world: World, worlds: Array, emptied: Array) -> None:
    food = world.table("food")
    _choose_caches(food.raw[Food], food.starts, world.clock, worlds.astype(np.int64), emptied)
    world.service(Space).index_food(everywhere=True)


@lean_kernel
def _choose_caches(food: Array, starts: Array, clock: Array, worlds: Array, emptied: Array) -> None:
    """Leave one item standing in each of `worlds`: not the row `emptied`, if there is another."""
    for index, world in enumerate(worlds):
        start, stop, now = starts[world], starts[world + 1], clock[world]
        skips = emptied[index] >= 0 and stop - start > 1
        chosen = start + below(stop - start - skips, now.seed, now.tick, skips, CACHE_DRAW)
        chosen += skips and chosen >= emptied[index]
        for row in range(start, stop):
            food[row].standing, food[row].returns_at = row == chosen, HIDDEN


@lean_kernel
def _pay(reward: Array, team: Array, starts: Array, worlds: Array, eaters: Array) -> None:
    for eater in eaters:
        for row in range(starts[worlds[eater]], starts[worlds[eater] + 1]):
            reward[row].group += team[row].id == team[eater].id
