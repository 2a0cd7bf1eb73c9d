"""What the `predator-prey` mod lets agents observe."""

from typing import Any, NamedTuple

import numpy as np

from ...components import Position, Sight
from ...engine.arrays import Array
from ...engine.blueprint import Blueprint
from ...engine.jit import kernel, lean_kernel
from ...engine.launch import Launch
from ...engine.mod import Mod
from ...engine.world import World
from ..space import Space
from ._chase import SECTION, Runner, Species
from ._trail import TRAIL_SIZE, Trail

BLOCKS = {Species.PREDATOR: "predators", Species.PREY: "prey", Species.OTHER: "others"}
# Floats for each agent seen: (dx, dy) over the scale, then over CLOSE and over 1, each kept within
# ±1; its share of stamina; 1. The finer offsets let a small network tell one cell from the next.
SLOT, CLOSE = 8, 3
FEW = 16  # with no more than this many to look for, sorting them into buckets does not pay


class _Herd(NamedTuple):
    starts: Array
    position: Array
    runner: Array
    sight: Array


def declare_blocks(mod: Mod, founders: dict[Species, int]) -> None:
    blueprint = mod.blueprint
    everything = blueprint.settings[SECTION].global_state
    mod.add_observation("position", 2, _position, low=0, high=1)
    mod.add_observation("stamina", 1, _stamina, low=0, high=1)
    for species, name in BLOCKS.items():
        slots = (
            max(founders[species], 1) if everything else blueprint.settings["perception"].nearest
        )
        mod.add_observation(name, SLOT * slots, _Sightings(species, slots), low=-1, high=1)
    if everything:
        mod.add_observation("trail", TRAIL_SIZE, Trail(), low=0, high=1)
        mod.add_observation("obstacles", blueprint.width * blueprint.height, _map, low=0, high=1)


def offset_scale(blueprint: Blueprint) -> float:
    """What the offsets to other agents are divided by."""
    if blueprint.settings[SECTION].global_state:
        return float(max(blueprint.width, blueprint.height))
    return float(blueprint.settings["perception"].radius)


def _position(world: World) -> Array:
    here = world.agents.raw[Position]
    out = np.empty((len(here), 2), np.float32)
    out[:, 0], out[:, 1] = here["x"] / max(world.width - 1, 1), here["y"] / max(world.height - 1, 1)
    return out


def _stamina(world: World) -> Array:
    runner = world.agents.raw[Runner]
    share: Array = runner["stamina"] / np.maximum(runner["max_stamina"], 1)
    return share.clip(max=1)


def _map(world: World) -> Array:
    blocked = ~world.service(Space).passable()
    return blocked.reshape(world.count, -1)[world.agents.world]


class _Sightings:
    """The block of the nearest agents of one species."""

    def __init__(self, species: Species, slots: int) -> None:
        self._species, self._slots = species, slots
        self._sight = Launch(_sight, self._arguments)

    def __call__(self, world: World) -> Array:
        self._sight(world, world.count)
        return self._out[: len(world.agents)]

    def _arguments(self, world: World) -> tuple[Any, ...]:
        agents, blueprint = world.agents, world.blueprint
        self._out = np.empty((agents.capacity, self._slots * SLOT), np.float32)
        return (
            *(self._out, _Herd(agents.starts, *agents.stored(Position, Runner, Sight))),
            *(
                self._species.value,
                offset_scale(blueprint),
                blueprint.settings[SECTION].global_state,
            ),
            *(world.width, world.height),
        )


@lean_kernel
def _rank(best: Array, found: int, key: int) -> int:
    """Insert `key` among the `found` smallest so far. Returns how many there now are."""
    place = min(found, len(best) - 1)
    if found < len(best) or key < best[place]:
        while place > 0 and best[place - 1] > key:
            best[place] = best[place - 1]
            place -= 1
        best[place] = key
    return min(found + 1, len(best))


@lean_kernel
def _describe(out: Array, row: int, at: int, herd: _Herd, other: Any, scale: float) -> None:
    dx = herd.position[other].x - herd.position[row].x
    dy = herd.position[other].y - herd.position[row].y
    for unit in (scale, float(CLOSE), 1.0):
        out[row, at] = min(max(dx / unit, -1.0), 1.0)
        out[row, at + 1] = min(max(dy / unit, -1.0), 1.0)
        at += 2
    out[row, at] = min(herd.runner[other].stamina / max(herd.runner[other].max_stamina, 1), 1)
    out[row, at + 1] = 1.0


@kernel
def _sight(
    first: int,
    last: int,
    out: Array,
    herd: _Herd,
    species: int,
    scale: float,
    everything: bool,
    width: int,
    height: int,
) -> None:
    """Fill each row with the nearest other agents of a species; ties go to the lower id."""
    best = np.empty(out.shape[1] // SLOT, np.int64)  # each is distance² above a row's 32 bits
    following = np.empty(len(out), np.int32)  # the next row in the same bucket, or -1
    # Buckets as wide as the furthest sight, so that nine of them hold all that an agent sees.
    fine = int(np.ceil(np.log2(np.float64(scale))))
    firsts = np.empty(((width >> fine) + 1) * ((height >> fine) + 1), np.int32)
    for world in range(first, last):
        start, stop = herd.starts[world], herd.starts[world + 1]
        shift = fine if stop - start > FEW else 30
        columns, rows = ((width - 1) >> shift) + 1, ((height - 1) >> shift) + 1
        for bucket in range(columns * rows):
            firsts[bucket] = -1
        for row in range(start, stop):
            if herd.runner[row].type == species:
                bucket = (herd.position[row].y >> shift) * columns + (herd.position[row].x >> shift)
                following[row], firsts[bucket] = firsts[bucket], row
        for row in range(start, stop):
            x, y, found = herd.position[row].x, herd.position[row].y, 0
            furthest = np.inf if everything else min(herd.sight[row].radius, scale) ** 2
            for near_y in range(max((y >> shift) - 1, 0), min((y >> shift) + 2, rows)):
                for near_x in range(max((x >> shift) - 1, 0), min((x >> shift) + 2, columns)):
                    other = firsts[near_y * columns + near_x]
                    while other >= 0:
                        apart = (herd.position[other].x - x) ** 2 + (
                            herd.position[other].y - y
                        ) ** 2
                        if other != row and apart <= furthest:
                            found = _rank(best, found, apart << 32 | other)
                        other = following[other]
            for at in range(found * SLOT, out.shape[1]):
                out[row, at] = 0.0
            for slot in range(found):
                _describe(out, row, slot * SLOT, herd, best[slot] & 0xFFFFFFFF, scale)
