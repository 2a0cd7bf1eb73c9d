"""What the `predator-prey` mod lets agents observe."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ....components import Position, Sight
from ....engine.arrays import Array
from ....engine.blueprint import Blueprint
from ....engine.jit import kernel, lean_kernel
from ....engine.launch import Launch
from ....engine.mod import Mod
from ....engine.schedule import System
from ....engine.world import World
from ...senses import Senses
from ...space import Space
from .chase import SECTION, Runner, Species
from .herd import Herd, Sheet, start_of
from .trail import TRAIL_SIZE, write_trails

BLOCKS = {Species.PREDATOR: "predators", Species.PREY: "prey", Species.OTHER: "others"}
# Floats for each agent seen: (dx, dy) over the scale, then over CLOSE and over 1, each kept within
# ±1; its share of stamina; 1. The finer offsets let a small network tell one cell from the next.
SLOT, CLOSE = 8, 3
FEW = 16  # with no more than this many to look for, sorting them into buckets does not pay


def declare_blocks(mod: Mod, founders: dict[Species, int]) -> None:
    blueprint = mod.blueprint
    everything = blueprint.settings[SECTION].global_state
    mod.add_observation("position", 2, None, low=0, high=1)
    mod.add_observation("stamina", 1, None, low=0, high=1)
    for species, name in BLOCKS.items():
        slots = (
            max(founders[species], 1) if everything else blueprint.settings["perception"].nearest
        )
        mod.add_observation(name, SLOT * slots, None, low=-1, high=1)
    mod.add_system(Sighting(), after="perception", observes=True)
    if everything:
        mod.add_observation("trail", TRAIL_SIZE, None, low=0, high=1)
        mod.add_observation("obstacles", blueprint.width * blueprint.height, _map, low=0, high=1)


def offset_scale(blueprint: Blueprint) -> float:
    """What the offsets to other agents are divided by."""
    if blueprint.settings[SECTION].global_state:
        return float(max(blueprint.width, blueprint.height))
    return float(blueprint.settings["perception"].radius)


def _map(world: World) -> Array:
    blocked = ~world.service(Space).passable()
    return blocked.reshape(world.count, -1)[world.agents.world]


class Sighting(System):
    """Writes the chosen blocks straight into the `Senses`, which saves copying each of them."""

    def __init__(self) -> None:
        self._writers: list[Launch] | None = None

    def process(self, world: World) -> None:
        if self._writers is None:
            self._writers = [
                Launch(_WRITERS[name], partial(_arguments, name))
                for name in world.blueprint.blocks
                if name in _WRITERS
            ]
        for write in self._writers:
            write(world, world.count)
        senses = world.service(Senses)
        senses.blank_blind_spots()


def _arguments(name: str, world: World) -> tuple[Any, ...]:
    agents, blueprint = world.agents, world.blueprint
    senses, space, span = world.service(Senses), world.service(Space), blueprint.layout()[name]
    sheet = Sheet(
        *(senses.wanted, senses.observation_buffer.reshape(-1), senses.row_buffer),
        *(blueprint.observation_size, span.start, span.stop - span.start),
    )
    common = sheet, Herd(agents.starts, *agents.stored(Position, Runner, Sight))
    if name == "trail":
        return *common, space.ground.view(np.int64), space.grid
    if name in ("position", "stamina"):
        return *common, name == "position", world.width, world.height
    species = next(species.value for species in BLOCKS if BLOCKS[species] == name)
    everything = blueprint.settings[SECTION].global_state
    return *common, species, offset_scale(blueprint), everything, world.width, world.height


@lean_kernel
def _stamina(runner: Any) -> float:
    return float(min(runner.stamina / max(runner.max_stamina, 1), 1.0))


@lean_kernel
def _write_own(
    first: int, last: int, sheet: Sheet, herd: Herd, position: bool, width: int, height: int
) -> None:
    """The "position" block, or else "stamina"."""
    for world in range(first, last):
        if sheet.wanted[world]:
            for row in range(herd.starts[world], herd.starts[world + 1]):
                at = start_of(sheet, row)
                if position:
                    sheet.floats[at] = herd.position[row].x / max(width - 1, 1)
                    sheet.floats[at + 1] = herd.position[row].y / max(height - 1, 1)
                else:
                    sheet.floats[at] = _stamina(herd.runner[row])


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
def _describe(out: Array, row: int, at: int, herd: Herd, other: Any, scale: float) -> None:
    dx = herd.position[other].x - herd.position[row].x
    dy = herd.position[other].y - herd.position[row].y
    for unit in (scale, float(CLOSE), 1.0):
        out[at] = min(max(dx / unit, -1.0), 1.0)
        out[at + 1] = min(max(dy / unit, -1.0), 1.0)
        at += 2
    out[at] = _stamina(herd.runner[other])
    out[at + 1] = 1.0


@kernel
def _write_nearest(
    first: int,
    last: int,
    sheet: Sheet,
    herd: Herd,
    species: int,
    scale: float,
    everything: bool,
    width: int,
    height: int,
) -> None:
    """Fill each row with the nearest other agents of a species; ties go to the lower id."""
    out = sheet.floats
    best = np.empty(sheet.size // SLOT, np.int64)  # each is distance² above a row's 32 bits
    following = np.empty(len(herd.runner), np.int32)  # the next row in the same bucket, or -1
    # Buckets as wide as the furthest sight, so that nine of them hold all that an agent sees.
    fine = int(np.ceil(np.log2(np.float64(scale))))
    firsts = np.empty(((width >> fine) + 1) * ((height >> fine) + 1), np.int32)
    for world in range(first, last):
        if not sheet.wanted[world]:
            continue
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
            block = start_of(sheet, row)
            for at in range(block + found * SLOT, block + sheet.size):
                out[at] = 0.0
            for slot in range(found):
                _describe(out, row, block + slot * SLOT, herd, best[slot] & 0xFFFFFFFF, scale)


_WRITERS: dict[str, Callable[..., None]] = {
    "position": _write_own,
    "stamina": _write_own,
    "trail": write_trails,
    **dict.fromkeys(BLOCKS.values(), _write_nearest),
}
