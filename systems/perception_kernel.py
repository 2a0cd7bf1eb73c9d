"""The kernel behind `Perception`: the twelve default blocks, and the mask."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..engine.arrays import Array, signed, unsigned, unsigned32
from ..engine.jit import lean_kernel
from ..engine.simd import (
    LANES,
    LOOK_AHEAD,
    copy_four,
    copy_lanes,
    on_stack,
    prefetch,
    square_flags,
    store_bits,
)
from .grid import LAST_ADJACENT, MAX_NEAREST, OWN_CELL, Grid, View, cell_at, tile_at
from .landmarks import Landmarks, nearest_landmarks
from .movement import can_pay
from .neighbours import Neighbours
from .rules import CAN_ATTACK, CAN_DRINK, CAN_EAT, CAN_GIVE, CAN_MATE, MOVES, STEP_X, STEP_Y
from .space import BLOCKED, ROUGH, SHORE

LARGE_AREA = 2**18  # cells, beyond which a world's tiles are seldom in the cache

# From a 3 × 3 patch as bits, row by row from (-1, -1), to the same cells in the order of the moves.
_BY_MOVE = sum(
    (np.arange(512) >> (3 * (dy + 1) + dx + 1) & 1) << move
    for move, (dx, dy) in enumerate(zip(STEP_X, STEP_Y, strict=True))
)


class Offsets(NamedTuple):
    """Where each default block starts, or -1 if the scenario leaves it out."""

    needs: int
    time: int
    food: int
    water: int
    agents: int
    blocked: int
    rough: int
    emotions: int
    social: int
    affordances: int
    previous_action: int
    genome: int


class Bodies(NamedTuple):
    """The agents' columns."""

    worlds: Array
    position: Array
    needs: Array
    sight: Array
    action: Array
    team: Array
    emotions: Array  # float32, five per agent
    genes: Array


@lean_kernel
def _write_bits(out: Array, at: int, bits: int, count: int) -> None:
    """Up to 64 bits, as zeros and ones."""
    while count > LANES:
        store_bits(out, at, bits, LANES)
        at, bits, count = at + LANES, bits >> LANES, count - LANES
    store_bits(out, at, bits, count)


@lean_kernel
def _write_one_hot(out: Array, at: int, hot: int, count: int) -> None:
    while count > LANES:
        store_bits(out, at, (0 <= hot < LANES) << (hot & 15), LANES)
        at, hot, count = at + LANES, hot - LANES, count - LANES
    store_bits(out, at, (hot >= 0) << (hot & 15), count)


@lean_kernel
def _write_copy(out: Array, at: int, source: Array, start: int, count: int) -> None:
    while count > LANES:
        copy_lanes(out, at, source, start, LANES)
        at, start, count = at + LANES, start + LANES, count - LANES
    copy_lanes(out, at, source, start, count)


@lean_kernel
def _write_slots(out: Array, at: int, ranks: Any, view: View, sight: float) -> None:
    if sight < view.radius:
        for slot in range(len(view.nearest)):
            ranks[slot] = ranks[slot] if view.distances[ranks[slot]] <= sight else view.nothing
    for slot in range(len(view.nearest)):
        copy_four(out, at + 4 * slot, view.slots, 4 * ranks[slot])


@lean_kernel
def _by_move(patch: int, side: int) -> int:
    patch >>= (side // 2 - 1) * (side + 1)
    square = (patch & 7) | (patch >> side & 7) << 3 | (patch >> 2 * side & 7) << 6
    return int(_BY_MOVE[unsigned(square)])  # type: ignore[index]


@lean_kernel
def _open_moves(blocked: int, rough: int, side: int, energy: float, costs: Any) -> int:
    """A bit for each move that would succeed."""
    closed = blocked | rough * (not can_pay(energy, costs.rough_cost))
    closed |= ~rough * (not can_pay(energy, costs.land_cost))
    return _by_move(closed, side) ^ ((1 << MOVES) - 1)


@lean_kernel
def perceive(
    start: int,
    stop: int,
    wanted: Array,
    bodies: Bodies,
    neighbours: Neighbours,
    clock: Array,
    step_costs: Array,
    effects: Array,
    ground: Array,
    food: Landmarks,
    water: Landmarks,
    grid: Grid,
    view: View,
    at: Offsets,
    patch: tuple[int, ...],  # its length is the side of a patch
    day: int,
    masks: Array,
    out: Array,
    out_masks: Array,
    out_rows: Array,
) -> None:
    ranks, nearest, side = on_stack(np.int64, MAX_NEAREST), len(view.nearest), len(patch)
    actions, genes, floats = out_masks.shape[1], bodies.genes.shape[1], out.flat
    time_of_day, sine, cosine = -1, np.float32(0), np.float32(0)
    for row in range(unsigned(start), unsigned(stop)):
        world, needs = unsigned32(bodies.worlds[row]), bodies.needs[row]
        if not wanted[world]:
            continue
        where = (world, bodies.position[row].x, bodies.position[row].y)
        cell, base = cell_at(grid, *where), out_rows[row] * out.shape[1]
        sight, hunger, energy = bodies.sight[row].radius, needs.hunger, needs.energy
        soon = min(row + unsigned(LOOK_AHEAD), unsigned(stop - 1))
        there = cell_at(grid, bodies.worlds[soon], bodies.position[soon].x, bodies.position[soon].y)
        prefetch(water.memo, there * nearest)
        prefetch(food.memo, there * nearest)
        if grid.area > LARGE_AREA:
            x, y = bodies.position[soon].x, bodies.position[soon].y
            for dy in (-8, 0, 8):
                prefetch(food.tiles, tile_at(grid, bodies.worlds[soon], x, y + dy))
                prefetch(water.tiles, tile_at(grid, bodies.worlds[soon], x, y + dy))
        for line in range(side):
            prefetch(ground, there + (line - side // 2) * grid.pitch)
        if at.needs >= 0:
            floats[base + at.needs], floats[base + at.needs + 1] = hunger, needs.thirst
            floats[base + at.needs + 2], floats[base + at.needs + 3] = energy, needs.health
        if at.time >= 0:
            if clock[world].tick != time_of_day:
                time_of_day = clock[world].tick
                angle = 2 * math.pi * (time_of_day % day) / day
                sine, cosine = np.float32(math.sin(angle)), np.float32(math.cos(angle))
            floats[base + at.time], floats[base + at.time + 1] = sine, cosine

        if at.food >= 0:
            nearest_landmarks(ranks, food, grid, view, where)
            on_food = ranks[0] == OWN_CELL
            _write_slots(out, base + at.food, ranks, view, sight)
        else:
            on_food = food.holders[cell] != 0
        if at.water >= 0:
            nearest_landmarks(ranks, water, grid, view, where)
            _write_slots(out, base + at.water, ranks, view, sight)
        for slot in range(nearest):
            ranks[slot] = neighbours.ranks.flat[signed(row) * nearest + slot]
        company, ties = ranks[0] <= LAST_ADJACENT, neighbours.ties[row]
        if sight < view.radius:
            for slot in range(nearest):
                ties &= ~(15 * (view.distances[ranks[slot]] > sight) << 4 * slot)
        if at.agents >= 0:
            _write_slots(out, base + at.agents, ranks, view, sight)

        corner = cell - side // 2 * (grid.pitch + 1)
        blocked = square_flags(ground, corner, grid.pitch, patch, BLOCKED)
        rough = square_flags(ground, corner, grid.pitch, patch, ROUGH)
        by_water = (ground[unsigned(cell)] & SHORE) != 0
        if at.blocked >= 0:
            _write_bits(out, base + at.blocked, blocked, side * side)
        if at.rough >= 0:
            _write_bits(out, base + at.rough, rough, side * side)
        if at.emotions >= 0:
            copy_lanes(out, base + at.emotions, bodies.emotions, 5 * signed(row), 5)
        if at.social >= 0:
            _write_bits(out, base + at.social, ties, 4 * nearest)

        can_give = company & can_pay(hunger, effects[world].give)
        can_attack = company & can_pay(energy, effects[world].attack_cost)
        if at.affordances >= 0:
            can = _open_moves(blocked, rough, side, energy, step_costs[world])
            can |= on_food << CAN_EAT | by_water << CAN_DRINK
            can |= can_give << CAN_GIVE | can_attack << CAN_ATTACK
            store_bits(out, base + at.affordances, can, CAN_MATE + 1)
        if at.previous_action >= 0:
            _write_one_hot(out, base + at.previous_action, bodies.action[row].code, actions)
        if at.genome >= 0:
            _write_copy(out, base + at.genome, bodies.genes, signed(row) * genes, genes)

        situation = bodies.team[row].group * masks.shape[1] + on_food + 2 * by_water + 4 * can_give
        _write_copy(out_masks, out_rows[row] * actions, masks, situation * actions, actions)
