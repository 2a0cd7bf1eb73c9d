"""Builds worlds at their reset: first the map, then the food and the founders."""

from dataclasses import dataclass

import numpy as np

from ..components import Position, Terrain
from ..engine.arrays import Array
from ..engine.errors import TerrariumError
from ..engine.jit import lean_kernel
from ..engine.schema import values
from ..engine.world import World
from ..systems.birth import spawn_agents
from ..systems.space import Space
from .ascii_map import FOOD, WATER, AsciiMap
from .schema import GroupSettings, Lakes, Rough, WorldSettings


@dataclass(frozen=True)
class Founding:
    settings: WorldSettings
    drawn: AsciiMap | None
    groups: list[GroupSettings]
    scattered_food: int

    def lay_map(self, world: World, worlds: Array) -> None:
        # Founders get the ids from 1, which is how measures tell them from later agents.
        world.clock["next_id"][worlds] += sum(group.founders for group in world.blueprint.groups)
        terrain = world.raw_layers["terrain"]
        if self.drawn is None:
            lakes = _discs(world, worlds, self.settings.lakes, "lakes")
            rough = _discs(world, worlds, self.settings.rough, "rough") & ~lakes
            terrain[worlds] = rough.view(np.uint8) * Terrain.ROUGH.value
            which, y, x = np.unravel_index(np.flatnonzero(lakes), lakes.shape)
            world.tables["water"].spawn(worlds[which], values(Position, x=x, y=y))
        else:
            terrain[worlds] = self.drawn.terrain()
            _spawn_alike(world, "water", worlds, self.drawn.where(WATER))

    def populate(self, world: World, worlds: Array) -> None:
        if self.drawn is not None:
            _spawn_alike(world, "food", worlds, self.drawn.where(FOOD))
        food = _scatter(world, worlds, self.scattered_food, "food items", distinct=True)
        _spawn_alike(world, "food", worlds, food)

        founders = [group.founders for group in world.blueprint.groups]
        group = np.repeat(np.arange(len(founders)), founders)
        cells = np.empty((2, len(worlds), len(group)), np.int32)
        scattered, taken = np.ones(len(group), bool), []
        for index, settings in enumerate(self.groups):
            if self.drawn is not None and settings.symbol is not None:
                taken.append(self.drawn.where(settings.symbol))
                cells[:, :, group == index] = taken[-1][:, None]
                scattered[group == index] = False
        count = int(scattered.sum())
        if self.settings.stack_agents:
            cells[:, :, scattered] = _scatter(world, worlds, count, "agents", distinct=False)
        elif not taken:
            cells = _scatter(world, worlds, count, "agents", distinct=True)
        elif count:
            # Enough distinct cells that `count` remain once the symbols' cells are left out.
            drawn = _scatter(world, worlds, len(group), "agents", distinct=True)
            place = np.array([1, world.width])
            clash = np.isin(np.tensordot(place, drawn, 1), place @ np.hstack(taken))
            keep = np.argsort(clash, axis=1, kind="stable")[None, :, :count]
            cells[:, :, scattered] = np.take_along_axis(drawn, keep, axis=2)
        x, y = cells.reshape(2, -1)
        ids = np.tile(np.arange(1, len(group) + 1), len(worlds))
        spawn_agents(world, worlds.repeat(len(group)), x, y, np.tile(group, len(worlds)), ids=ids)


def _spawn_alike(world: World, kind: str, worlds: Array, cells: Array) -> None:
    """`cells` is [2, worlds, count], or [2, count] for the same cells in every world."""
    count = cells.shape[-1]
    x, y = cells.reshape(2, -1) if cells.ndim == 3 else np.tile(cells, len(worlds))
    world.tables[kind].spawn(worlds.repeat(count), values(Position, x=x, y=y))


def _scatter(world: World, worlds: Array, count: int, what: str, *, distinct: bool) -> Array:
    cells = world.service(Space).scatter(worlds, count, what, distinct=distinct)
    if count and (cramped := cells[0, :, -1] < 0).any():
        first = cramped.argmax()
        remedy = ", or set world.stack_agents = true" if what == "agents" and distinct else ""
        seed, room = world.seed[worlds[first]], (cells[0, first] >= 0).sum()
        raise TerrariumError(
            f"With seed {seed} the map has only {room:,} "
            f"passable cells for {count:,} {what}. Use fewer {what}, a larger world.size or "
            f"fewer lakes{remedy}."
        )
    return cells


def _discs(world: World, worlds: Array, discs: Lakes | Rough, stream: str) -> Array:
    """The cells that lie in a disc: bool [worlds, height, width]."""
    covered = np.zeros((len(worlds), world.height, world.width), bool)
    draws = world.random_for(worlds, 0, stream, 3 * discs.count).reshape(
        len(worlds), discs.count, 3
    )
    _stamp(covered, draws, float(discs.radius[0]), float(discs.radius[1]))
    return covered


@lean_kernel
def _stamp(covered: Array, draws: Array, smallest: float, largest: float) -> None:
    worlds, height, width = covered.shape
    for world in range(worlds):
        for disc in range(draws.shape[1]):
            middle_x, middle_y = (
                int(draws[world, disc, 0] * width),
                int(draws[world, disc, 1] * height),
            )
            radius = smallest + draws[world, disc, 2] * (largest - smallest)
            reach = int(radius)
            for y in range(max(middle_y - reach, 0), min(middle_y + reach + 1, height)):
                for x in range(max(middle_x - reach, 0), min(middle_x + reach + 1, width)):
                    covered[world, y, x] |= (x - middle_x) ** 2 + (
                        y - middle_y
                    ) ** 2 <= radius * radius
