"""The `predator-prey` mod's "trail" block: the way to the nearest rival, round the obstacles.

A set of cells is a string of bits, row by row with a blank after each row, so one step of a
breadth-first search is four shifts.
"""

from typing import Any

import numpy as np

from ....engine.arrays import Array, signed, unsigned
from ....engine.jit import kernel, lean_kernel
from ....engine.world import World
from ...grid import Grid, cell_at
from ...space import BLOCKED, Space
from .herd import Herd, Sheet, Species, observers, start_of

TRAIL_SIZE = 5  # whether E, N, W and S each lead towards the nearest rival; the path's length
LOW_BITS = 0x0101010101010101
GATHER = 0x0102040810204080  # times LOW_BITS of a word: those eight bits, side by side on top


def trail_arguments(world: World) -> tuple[Any, ...]:
    space, block = world.service(Space), world.blueprint.layout()["trail"].start
    return *observers(world), block, space.ground.view(np.int64), space.grid


@lean_kernel
def _has(cells: Array, bit: int) -> int:
    return int(cells[np.uint64(bit >> 6)] >> (bit & 63) & 1)


@lean_kernel
def _word_from(cells: Array, bit: int) -> int:
    """The 64 bits that start at `bit`."""
    word, shift = np.uint64(bit >> 6), np.uint64(bit & 63)
    low, high = np.uint64(cells[word]), np.uint64(cells[word + np.uint64(1)])
    return int(np.int64(low >> shift | high << np.uint64(1) << (np.uint64(63) - shift)))


@lean_kernel
def _widen(wider: Array, cells: Array, passable: Array, margin: int, pitch: int) -> bool:
    """Fill `wider` with `cells` and their passable neighbours. Returns whether any is new."""
    grown = 0
    for word in range(margin, len(cells) - margin):
        bit = word * 64
        near = _word_from(cells, bit - 1) | _word_from(cells, bit + 1)
        near |= _word_from(cells, bit - pitch) | _word_from(cells, bit + pitch)
        wider[word] = cells[word] | near & passable[word]
        grown |= wider[word] ^ cells[word]
    return grown != 0


@lean_kernel
def _search(out: Array, sets: Array, seekers: Array, count: int, margin: int, grid: Grid) -> None:
    """Spread from the rivals in sets[0] over sets[2] until it meets `seekers`: (float, bit)."""
    pitch, steps = grid.width + 1, 0
    while count and _widen(sets[~steps & 1], sets[steps & 1], sets[2], margin, pitch):
        nearer, reached = sets[steps & 1], sets[~steps & 1]
        steps, waiting = steps + 1, 0
        for index in range(count):
            at, bit = seekers[index, 0], seekers[index, 1]
            if not _has(reached, bit):
                seekers[waiting, 0], seekers[waiting, 1] = at, bit
                waiting += 1
            elif not _has(nearer, bit):
                for move, stride in enumerate((1, pitch, -1, -pitch)):
                    out[at + move] = _has(nearer, bit + stride)
                out[at + 4] = min(steps / (grid.width + grid.height), 1.0)
        count = waiting


@lean_kernel
def _survey(passable: Array, ground: Array, world: int, margin: int, grid: Grid) -> None:
    """`ground` has eight cells to a word. Those beyond the map are blocked, so they add no bit."""
    for word in range(len(passable)):
        passable[word] = 0
    for y in range(grid.height):
        for x in range(0, grid.width, 8):
            cells = ground[np.uint64(cell_at(grid, world, x, y) >> 3)]
            flags = unsigned((~cells & LOW_BITS * BLOCKED) // BLOCKED)
            eight = signed(flags * unsigned(GATHER) >> unsigned(56))  # signed overflow is undefined
            bit = 64 * margin + y * (grid.width + 1) + x
            passable[np.uint64(bit >> 6)] |= eight << (bit & 63)
            passable[np.uint64((bit >> 6) + 1)] |= eight >> 1 >> (63 - (bit & 63))


@lean_kernel
def _write_world(
    sheet: Sheet,
    herd: Herd,
    block: int,
    sets: Array,
    seekers: Array,
    world: int,
    margin: int,
    grid: Grid,
) -> None:
    rows = range(unsigned(herd.starts[world]), unsigned(herd.starts[world + 1]))
    for row in rows:
        for offset in range(TRAIL_SIZE):
            sheet.floats[unsigned(start_of(sheet, row) + block + offset)] = 0.0
    for seeker in (Species.PREDATOR.value, Species.PREY.value):
        count = 0
        for word in range(margin, sets.shape[1] - margin):
            sets[0, word] = 0
        for row in rows:
            bit = 64 * margin + herd.position[row].y * (grid.width + 1) + herd.position[row].x
            sets[0, unsigned(bit >> 6)] |= (herd.runner[row].type == 1 - seeker) << (bit & 63)
            seekers[count, 0], seekers[count, 1] = start_of(sheet, row) + block, bit
            count += herd.runner[row].type == seeker
        _search(sheet.floats, sets, seekers, count, margin, grid)


@kernel
def write_trails(
    first: int, last: int, sheet: Sheet, herd: Herd, block: int, ground: Array, grid: Grid
) -> None:
    pitch = grid.width + 1
    margin = pitch // 64 + 2  # empty words at each end, for the shifts to read
    words = 2 * margin + (pitch * grid.height + 63) // 64
    sets, seekers = np.zeros((3, words), np.int64), np.empty((len(herd.runner), 2), np.int64)
    for world in range(first, last):
        if sheet.wanted[world]:
            _survey(sets[2], ground, world, margin, grid)
            _write_world(sheet, herd, block, sets, seekers, world, margin, grid)
