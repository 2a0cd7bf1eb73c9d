"""What the `predator-prey` mod lets agents observe."""

from typing import Any, NamedTuple

import numpy as np

from ....engine.arrays import Array, signed, unsigned
from ....engine.blueprint import Blueprint
from ....engine.jit import kernel, lean_kernel
from ....engine.launch import Launch
from ....engine.mod import MAX_BLOCK_SIZE, Mod
from ....engine.schedule import System
from ....engine.world import World
from ...senses import Senses
from ...space import Space
from .herd import SECTION, Herd, Sheet, Species, observers, start_of
from .trail import TRAIL_SIZE, trail_arguments, write_trails

BLOCKS = {Species.PREDATOR: "predators", Species.PREY: "prey", Species.OTHER: "others"}
# Floats for each agent seen: (dx, dy) over the scale, then over CLOSE and over 1, each kept within
# ±1; its share of stamina; 1. The finer offsets let a small network tell one cell from the next.
SLOT, CLOSE = 8, 3
FEW = 16  # with no more than this many to look for, sorting them into buckets does not pay
SPARSEST = 16  # the most buckets for each agent in them, so that an empty map costs nothing


class _Lens(NamedTuple):
    """What is the same for every observer."""

    width: int
    height: int
    scale: float
    everything: bool  # whether sight has no limit
    offsets: Array  # [dx or dy + the map's longer side, 3]: its floats in a slot
    position: int  # where that block starts, or -1 if the scenario leaves it out
    stamina: int
    blocks: Array  # [species, (start, slots)]; no slots if the scenario leaves it out


class _Buckets(NamedTuple):
    """One world's agents of one species, sorted by squares of the map, row by row."""

    starts: Array  # by square, and one more
    members: Array  # [place, (x, y, row)]


def declare_blocks(mod: Mod, founders: dict[Species, int]) -> None:
    blueprint = mod.blueprint
    everything = blueprint.settings[SECTION].global_state
    mod.add_observation("position", 2, None, low=0, high=1)
    mod.add_observation("stamina", 1, None, low=0, high=1)
    for species, name in BLOCKS.items():
        slots = (
            max(founders[species], 1) if everything else blueprint.settings["perception"].nearest
        )
        scale = None if everything else offset_scale(blueprint)  # shares of a map suit any map
        mod.add_observation(name, SLOT * slots, None, low=-1, high=1, scale=scale)
    mod.add_system(Sighting(), after="perception", observes=True)
    if everything:
        mod.add_observation("trail", TRAIL_SIZE, None, low=0, high=1)
        if (cells := blueprint.width * blueprint.height) <= MAX_BLOCK_SIZE:
            mod.add_observation("obstacles", cells, _map, low=0, high=1)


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
        self._write_blocks = Launch(_write_blocks, _arguments)
        self._write_trails = Launch(write_trails, trail_arguments)

    def process(self, world: World) -> None:
        self._write_blocks(world, world.count)
        if "trail" in world.blueprint.blocks:
            self._write_trails(world, world.count)
        world.service(Senses).blank_blind_spots()


def _arguments(world: World) -> tuple[Any, ...]:
    blueprint, side = world.blueprint, max(world.width, world.height)
    layout, scale = blueprint.layout(), offset_scale(blueprint)
    offsets = (np.arange(-side, side)[:, None] / [scale, CLOSE, 1]).clip(-1, 1).astype(np.float32)
    own = (layout[name].start if name in layout else -1 for name in ("position", "stamina"))
    spans = (layout.get(name, slice(0, 0)) for name in BLOCKS.values())
    blocks = np.array([(span.start, (span.stop - span.start) // SLOT) for span in spans])
    everything = blueprint.settings[SECTION].global_state
    lens = _Lens._make((world.width, world.height, scale, everything, offsets, *own, blocks))
    return *observers(world), lens


@kernel
def _write_blocks(first: int, last: int, sheet: Sheet, herd: Herd, lens: _Lens) -> None:
    most = 0
    for world in range(first, last):
        most = max(most, herd.starts[world + 1] - herd.starts[world])
    buckets = _Buckets(np.empty(SPARSEST * most + 3, np.int32), np.empty((most, 3), np.int32))
    keys = np.empty(3 * most + 1, np.int64)  # a distance² above a row's 32 bits; and room to sort
    for world in range(first, last):
        if sheet.wanted[world]:
            _write_world(sheet, herd, lens, buckets, keys, world)


@lean_kernel
def _write_world(
    sheet: Sheet, herd: Herd, lens: _Lens, buckets: _Buckets, keys: Array, world: int
) -> None:
    start, stop = herd.starts[world], herd.starts[world + 1]
    for row in range(unsigned(start), unsigned(stop)):
        _write_own(sheet, herd, lens, row)
    for species in range(len(lens.blocks)):
        block, slots = lens.blocks[species, 0], lens.blocks[species, 1]
        if slots == 0:
            continue
        guess, shift = _sort_into(buckets, herd, lens, start, stop, species)
        for row in range(unsigned(start), unsigned(stop)):
            found = _nearest(keys, slots, buckets, shift, guess, herd, lens, row)
            at = start_of(sheet, row) + block
            for slot in range(found):
                _describe(sheet.floats, at + slot * SLOT, herd, lens, row, keys[slot] & 0xFFFFFFFF)
            for slot in range(found, slots):
                for offset in range(SLOT):
                    sheet.floats[unsigned(at + slot * SLOT + offset)] = 0.0


@lean_kernel
def _stamina(runner: Any) -> float:
    return float(min(runner.stamina / max(runner.max_stamina, 1), 1.0))


@lean_kernel
def _write_own(sheet: Sheet, herd: Herd, lens: _Lens, row: int) -> None:
    at = start_of(sheet, row)
    if lens.position >= 0:
        sheet.floats[at + lens.position] = herd.position[row].x / max(lens.width - 1, 1)
        sheet.floats[at + lens.position + 1] = herd.position[row].y / max(lens.height - 1, 1)
    if lens.stamina >= 0:
        sheet.floats[at + lens.stamina] = _stamina(herd.runner[row])


@lean_kernel
def _describe(out: Array, at: int, herd: Herd, lens: _Lens, row: int, other: int) -> None:
    here, there, side = herd.position[row], herd.position[unsigned(other)], len(lens.offsets) >> 1
    for unit in range(3):
        out[unsigned(at + 2 * unit)] = lens.offsets[unsigned(there.x - here.x + side), unit]
        out[unsigned(at + 2 * unit + 1)] = lens.offsets[unsigned(there.y - here.y + side), unit]
    out[unsigned(at + 6)] = _stamina(herd.runner[unsigned(other)])
    out[unsigned(at + 7)] = 1.0


@lean_kernel
def _squares(cells: int, shift: int) -> int:
    """How many squares with a side of 2 ** `shift` cover a length."""
    return ((cells - 1) >> shift) + 1


@lean_kernel
def _enter(buckets: _Buckets, place: int, herd: Herd, row: int) -> None:
    members, at = buckets.members, unsigned(place)
    members[at, 0], members[at, 1], members[at, 2] = herd.position[row].x, herd.position[row].y, row


@lean_kernel
def _sort_into(
    buckets: _Buckets, herd: Herd, lens: _Lens, start: int, stop: int, species: int
) -> tuple[int, int]:
    """Returns a radius that should hold enough to fill the slots, and the squares' `shift`."""
    count = 0
    for row in range(start, stop):
        _enter(buckets, count, herd, row)
        count += herd.runner[row].type == species
    if count <= FEW or lens.everything:
        buckets.starts[0], buckets.starts[1] = 0, count
        return lens.width + lens.height, 30
    # At an even density, a disc this wide holds twice as many as there are slots.
    radius = int(np.sqrt(0.6 * lens.blocks[species, 1] * lens.width * lens.height / count)) + 1
    shift = 0
    while 1 << shift < min(radius, lens.scale) or (
        _squares(lens.width, shift) * _squares(lens.height, shift) > SPARSEST * count
    ):
        shift += 1
    columns, starts = _squares(lens.width, shift), buckets.starts
    squares = columns * _squares(lens.height, shift)
    starts[: squares + 2] = 0
    for place in range(count):
        x, y = buckets.members[place, 0], buckets.members[place, 1]
        starts[(y >> shift) * columns + (x >> shift) + 2] += 1
    for square in range(squares):
        starts[square + 2] += starts[square + 1]
    for row in range(start, stop):  # each square's cursor ends where the next square starts
        if herd.runner[row].type == species:
            x, y = herd.position[row].x, herd.position[row].y
            cursor = (y >> shift) * columns + (x >> shift) + 1
            _enter(buckets, starts[cursor], herd, row)
            starts[cursor] += 1
    return radius, shift


@lean_kernel
def _nearly_sort(keys: Array, count: int) -> None:
    """A counting sort of keys[:count] into as many ranges, after which insertion is quick."""
    given, ends, largest = keys[count : 2 * count], keys[2 * count : 3 * count + 1], 0
    for index in range(unsigned(count)):
        given[index], ends[index], largest = keys[index], 0, max(largest, keys[index])
    ends[count], scale = 0, (count - 1) / largest
    for key in given:
        ends[unsigned(key * scale + 1)] += 1
    for index in range(unsigned(count)):
        ends[index + unsigned(1)] += ends[index]
    for key in given:
        part = unsigned(key * scale + 1) - unsigned(1)
        keys[unsigned(ends[part])] = key
        ends[part] += 1


@lean_kernel
def _nearest(
    keys: Array,
    slots: int,
    buckets: _Buckets,
    shift: int,
    radius: int,
    herd: Herd,
    lens: _Lens,
    row: int,
) -> int:
    """Put the nearest others in sight first in `keys`, ties by id, and return how many they are."""
    x, y, columns = herd.position[row].x, herd.position[row].y, _squares(lens.width, shift)
    sight = min(herd.sight[row].radius, lens.scale) if herd.sight[row].radius > 0 else 0.0
    sight = float(radius) if lens.everything else sight
    while True:
        furthest, radius = min(radius, sight) ** 2, min(radius, int(sight) + 1)
        left, right = max(x - radius, 0) >> shift, min(x + radius, lens.width - 1) >> shift
        low, high = max(y - radius, 0) >> shift, min(y + radius, lens.height - 1) >> shift
        count = 0
        for strip in range(low, high + 1):
            begin = buckets.starts[unsigned(strip * columns + left)]
            end = buckets.starts[unsigned(strip * columns + right + 1)]
            for place in range(unsigned(begin), unsigned(end)):
                dx, dy = buckets.members[place, 0] - x, buckets.members[place, 1] - y
                apart, other = dx * dx + dy * dy, buckets.members[place, 2]
                keys[unsigned(count)] = apart << 32 | other
                count += (apart <= furthest) & (other != signed(row))
        if count >= slots or radius >= sight:
            break
        radius *= 2
    if min(count, slots) > FEW:
        _nearly_sort(keys, count)
    for index in range(1, count):  # an insertion sort that keeps only the first `slots`
        key, place = keys[unsigned(index)], min(index, slots)
        while place > 0 and keys[unsigned(place - 1)] > key:
            keys[unsigned(place)] = keys[unsigned(place - 1)]
            place -= 1
        keys[unsigned(place)] = key
    return min(count, slots)
