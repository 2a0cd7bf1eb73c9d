"""The `predator-prey` mod's "trail" block: the way to the nearest rival, round the obstacles.

A set of cells is a string of bits, row by row with a blank after each row, so one step of a
breadth-first search is four shifts.
"""

from typing import Any

import numpy as np

from ...components import Position
from ...engine.arrays import Array
from ...engine.jit import kernel, lean_kernel
from ...engine.launch import Launch
from ...engine.world import World
from ..grid import Grid, cell_at
from ..space import BLOCKED, Space
from ._chase import Runner, Species

TRAIL_SIZE = 5


class Trail:
    """Whether E, N, W and S each lead towards the nearest rival, and how far that is by path."""

    def __init__(self) -> None:
        self._follow = Launch(_follow, self._arguments)

    def __call__(self, world: World) -> Array:
        self._follow(world, world.count)
        return self._out[: len(world.agents)]

    def _arguments(self, world: World) -> tuple[Any, ...]:
        agents, space = world.agents, world.service(Space)
        self._out = np.empty((agents.capacity, TRAIL_SIZE), np.float32)
        return self._out, agents.starts, *agents.stored(Position, Runner), space.ground, space.grid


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
    """Spread from the rivals in sets[0] over sets[2] until it meets the (row, bit) `seekers`."""
    pitch, steps = grid.width + 1, 0
    while count and _widen(sets[~steps & 1], sets[steps & 1], sets[2], margin, pitch):
        nearer, reached = sets[steps & 1], sets[~steps & 1]
        steps, waiting = steps + 1, 0
        for index in range(count):
            row, bit = seekers[index, 0], seekers[index, 1]
            if not _has(reached, bit):
                seekers[waiting, 0], seekers[waiting, 1] = row, bit
                waiting += 1
            elif not _has(nearer, bit):
                for move, stride in enumerate((1, pitch, -1, -pitch)):
                    out[row, move] = _has(nearer, bit + stride)
                out[row, 4] = min(steps / (grid.width + grid.height), 1.0)
        count = waiting


@kernel
def _follow(
    first: int,
    last: int,
    out: Array,
    starts: Array,
    position: Array,
    runner: Array,
    ground: Array,
    grid: Grid,
) -> None:
    pitch = grid.width + 1
    margin = pitch // 64 + 2  # empty words at each end, for the shifts to read
    words = 2 * margin + (pitch * grid.height + 63) // 64
    sets, seekers = np.zeros((3, words), np.int64), np.empty((len(out), 2), np.int64)
    out[starts[first] : starts[last]] = 0.0
    for world in range(first, last):
        word, bits, filled = margin, 0, 0
        for y in range(grid.height):
            cell = cell_at(grid, world, 0, y)
            for x in range(pitch):  # the blank is a cell of the padding, which is blocked
                bits |= ((ground[np.uint64(cell + x)] & BLOCKED) == 0) << filled
                filled += 1
                if filled == 64:
                    sets[2, word], word, bits, filled = bits, word + 1, 0, 0
        sets[2, word] = bits
        for seeker in (Species.PREDATOR.value, Species.PREY.value):
            count = 0
            for word in range(margin, words - margin):
                sets[0, word] = 0
            for row in range(starts[world], starts[world + 1]):
                bit = 64 * margin + position[row].y * pitch + position[row].x
                sets[0, bit >> 6] |= (runner[row].type == 1 - seeker) << (bit & 63)
                seekers[count, 0], seekers[count, 1] = row, bit
                count += runner[row].type == seeker
            _search(out, sets, seekers, count, margin, grid)
