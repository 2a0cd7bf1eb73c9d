"""The kernel behind `Perception`: the twelve default blocks, and the mask."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..engine.arrays import Array
from ..engine.jit import lean_kernel
from ..engine.simd import LANES, copy_four, copy_lanes, load_word, stack_words, store_bits
from .crowd import Crowd, occupants
from .grid import LAST_ADJACENT, MAX_NEAREST, OWN_CELL, Grid, View, cell_at, find_nearest
from .landmarks import Landmarks, nearest_landmarks
from .movement import can_pay
from .rules import CAN_ATTACK, CAN_DRINK, CAN_EAT, CAN_GIVE, CAN_MATE, MOVES, STEP_X, STEP_Y
from .space import SHORE

BEST_WORDS = MAX_NEAREST + 1
LOW_BITS = 0x0101010101010101
GATHER = 0x0102040810204080  # times LOW_BITS of a word: those eight bits, side by side on top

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


class Sizes(NamedTuple):
    nearest: int
    patch_radius: int
    day: int


class Bodies(NamedTuple):
    """The agents' columns."""

    worlds: Array
    ids: Array
    position: Array
    needs: Array
    sight: Array
    action: Array
    team: Array
    parents: Array
    benefactors: Array
    attackers: Array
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
def _write_slots(out: Array, at: int, ranks: Any, count: int, view: View, sight: float) -> None:
    for slot in range(count):
        rank = ranks[slot] if view.distances[np.uint64(ranks[slot])] <= sight else view.nothing
        copy_four(out, at + 4 * slot, view.slots, 4 * rank)


@lean_kernel
def _patches(ground: Array, grid: Grid, cell: int, radius: int) -> tuple[int, int]:
    """The blocked and the rough cells around `cell` as bits, row by row from the lower left."""
    side = 2 * radius + 1
    blocked = rough = 0
    for row in range(side):
        cells = load_word(ground, cell + (row - radius) * grid.pitch - radius)
        blocked |= (((cells & LOW_BITS) * GATHER >> 56) & ((1 << side) - 1)) << (row * side)
        rough |= (((cells >> 1 & LOW_BITS) * GATHER >> 56) & ((1 << side) - 1)) << (row * side)
    return blocked, rough


@lean_kernel
def _by_move(patch: int, radius: int) -> int:
    side = 2 * radius + 1
    patch >>= (radius - 1) * (side + 1)
    square = (patch & 7) | (patch >> side & 7) << 3 | (patch >> 2 * side & 7) << 6
    return int(_BY_MOVE[np.uint64(square)])  # type: ignore[index]


@lean_kernel
def _holds(memory: Array, row: Any, entity: int) -> bool:
    found = False
    if memory[row, 0]:  # most agents remember nobody
        for slot in range(memory.shape[1]):
            found |= memory[row, slot] == entity
    return found


@lean_kernel
def are_kin(ids: Array, parents: Array, row: Any, other: Any) -> bool:
    """Whether two agent rows are parent and child, or share a parent."""
    mine, theirs = parents[row], parents[other]
    if (mine.first | mine.second | theirs.first | theirs.second) == 0:
        return False
    kin = ids[row] == theirs.first or ids[row] == theirs.second
    for parent in (mine.first, mine.second):
        kin |= parent != 0 and (parent == ids[other] or parent in (theirs.first, theirs.second))
    return bool(kin)


@lean_kernel
def _ties(bodies: Bodies, row: Any, other: Any) -> int:
    """Four bits: same team, kin, has given to me, has attacked me."""
    return int(
        (bodies.team[row].id == bodies.team[other].id)
        | are_kin(bodies.ids, bodies.parents, row, other) << 1
        | _holds(bodies.benefactors, row, bodies.ids[other]) << 2
        | _holds(bodies.attackers, row, bodies.ids[other]) << 3
    )


@lean_kernel
def _neighbours(
    ranks: Any, count: int, cells: Any, bodies: Bodies, crowd: Crowd, view: View, row: Any
) -> int:
    """From the ranks of the nearest occupied `cells`, those of the nearest other agents.

    Returns the social bits of the ones in sight.
    """
    social = found = index = 0
    cell, sight = crowd.seats[row].cell, bodies.sight[row].radius
    index = 1 if occupants(crowd, cell)[1] == 1 else 0  # alone on its cell
    while found < count and view.distances[np.uint64(cells[index])] <= sight:
        start, size = occupants(crowd, cell + view.steps[np.uint64(cells[index])])
        for member in range(start, start + size):
            other = np.uint64(crowd.members[np.uint64(member)])
            if other != row:
                ranks[found] = cells[index]
                social |= _ties(bodies, row, other) << (4 * found)
                found += 1
                if found == count:
                    break
        index += 1
    for slot in range(found, count):
        ranks[slot] = view.nothing
    return social


@lean_kernel
def perceive(
    start: int,
    stop: int,
    bodies: Bodies,
    clock: Array,
    step_costs: Array,
    effects: Array,
    ground: Array,
    food: Landmarks,
    water: Landmarks,
    crowd: Crowd,
    grid: Grid,
    view: View,
    at: Offsets,
    sizes: Sizes,
    masks: Array,
    out: Array,
    out_masks: Array,
    out_rows: Array,
) -> None:
    ranks, cells = stack_words(BEST_WORDS), stack_words(BEST_WORDS)
    nearest, patch = sizes.nearest, (2 * sizes.patch_radius + 1) ** 2
    actions, genes, floats = out_masks.shape[1], bodies.genes.shape[1], out.flat
    time_of_day, sine, cosine = -1, 0.0, 0.0
    for row in range(np.uint64(start), np.uint64(stop)):
        world, needs, sight = bodies.worlds[row], bodies.needs[row], bodies.sight[row].radius
        where = (world, bodies.position[row].x, bodies.position[row].y)
        cell, base = cell_at(grid, *where), out_rows[row] * out.shape[1]
        if at.needs >= 0:
            floats[base + at.needs], floats[base + at.needs + 1] = needs.hunger, needs.thirst
            floats[base + at.needs + 2], floats[base + at.needs + 3] = needs.energy, needs.health
        if at.time >= 0:
            if clock[world].tick != time_of_day:
                time_of_day = clock[world].tick
                angle = 2 * math.pi * (time_of_day % sizes.day) / sizes.day
                sine, cosine = math.sin(angle), math.cos(angle)
            floats[base + at.time], floats[base + at.time + 1] = sine, cosine

        nearest_landmarks(ranks, nearest, food, grid, view, where)
        on_food = ranks[0] == OWN_CELL
        if at.food >= 0:
            _write_slots(out, base + at.food, ranks, nearest, view, sight)
        if at.water >= 0:
            nearest_landmarks(ranks, nearest, water, grid, view, where)
            _write_slots(out, base + at.water, ranks, nearest, view, sight)

        find_nearest(cells, nearest + 1, crowd.tiles, crowd.firsts, grid, view, where)
        social = _neighbours(ranks, nearest, cells, bodies, crowd, view, row)
        company = (cells[1] <= LAST_ADJACENT) | (occupants(crowd, cell)[1] > 1)
        if at.agents >= 0:
            _write_slots(out, base + at.agents, ranks, nearest, view, sight)

        blocked, rough = _patches(ground, grid, cell, sizes.patch_radius)
        if at.blocked >= 0:
            _write_bits(out, base + at.blocked, blocked, patch)
        if at.rough >= 0:
            _write_bits(out, base + at.rough, rough, patch)
        if at.emotions >= 0:
            copy_lanes(out, base + at.emotions, bodies.emotions, 5 * np.int64(row), 5)
        if at.social >= 0:
            _write_bits(out, base + at.social, social, 4 * nearest)

        onto_rough = _by_move(rough, sizes.patch_radius)
        paid = (~onto_rough * can_pay(needs.energy, step_costs[world].land_cost)) | (
            onto_rough * can_pay(needs.energy, step_costs[world].rough_cost)
        )
        by_water = (ground[np.uint64(cell)] & SHORE) != 0
        can_give = company & can_pay(needs.hunger, effects[world].give)
        can_attack = company & can_pay(needs.energy, effects[world].attack_cost)
        if at.affordances >= 0:
            can = paid & ~_by_move(blocked, sizes.patch_radius) & ((1 << MOVES) - 1)
            can |= on_food << CAN_EAT | by_water << CAN_DRINK
            can |= can_give << CAN_GIVE | can_attack << CAN_ATTACK
            store_bits(out, base + at.affordances, can, CAN_MATE + 1)
        if at.previous_action >= 0:
            _write_one_hot(out, base + at.previous_action, bodies.action[row].code, actions)
        if at.genome >= 0:
            _write_copy(out, base + at.genome, bodies.genes, np.int64(row) * genes, genes)

        situation = bodies.team[row].group * masks.shape[1] + on_food + 2 * by_water + 4 * can_give
        _write_copy(out_masks, out_rows[row] * actions, masks, situation * actions, actions)
