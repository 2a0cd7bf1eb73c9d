"""Writes the twelve default blocks and the mask: the second half of perception."""

from typing import Any, NamedTuple

import numpy as np

from ..engine.arrays import Array, signed, unsigned, unsigned32
from ..engine.jit import lean_kernel
from ..engine.simd import LANES, LOOK_AHEAD, choose, copy_run, on_stack, prefetch, store_bits
from .daylight import Daylight, tell_time
from .grid import LAST_ADJACENT, OWN_CELL, SLOT_ROOM, SQUAD, View
from .movement import can_pay
from .neighbours import People, are_peers
from .rules import CAN_ATTACK, CAN_DRINK, CAN_EAT, CAN_GIVE, CAN_MATE, MOVES
from .survey import Maps, Survey, look_around, shorten

CACHED_FLOATS = 2**20  # observations beyond this many are seldom still in the cache a tick later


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

    starts: Array
    worlds: Array
    position: Array
    needs: Array
    sight: Array
    action: Array
    team: Array
    emotions: Array  # float32, five per agent
    genes: Array


class Laws(NamedTuple):
    clock: Array
    movement: Array  # settings, per world
    effects: Array
    masks: Array  # see `Repertoire`
    side: tuple[int, ...]  # as long as the side of a patch: so, a constant
    daylight: Daylight


class Pages(NamedTuple):
    """The buffers of `Senses`."""

    observations: Array
    masks: Array
    rows: Array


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
    if count < 8:
        for index in range(count):
            copy_run(out, at + index, source, start + index, 1)
        return
    while count > 16:
        copy_run(out, at, source, start, 8)
        at, start, count = at + 8, start + 8, count - 8
    copy_run(out, at, source, start, 8)
    copy_run(out, at + count - 8, source, start + count - 8, 8)  # the two may overlap


@lean_kernel
def _write_slots(out: Array, at: int, ranks: Any, member: int, view: View) -> None:
    for slot in range(len(view.nearest)):
        copy_run(out, at + 4 * slot, view.slots, 4 * ranks[slot * SQUAD + member], 4)


@lean_kernel
def _affordances(survey: Survey, member: int, needs: Any, laws: Laws, world: int) -> int:
    """A bit for each action that would succeed, in the order of AFFORDED."""
    costs, effects, rough = laws.movement[world], laws.effects[world], survey.rough[member]
    affordable = choose(can_pay(needs.energy, costs.rough_cost), rough, 0)
    affordable |= choose(can_pay(needs.energy, costs.land_cost), ~rough, 0)
    moves = (affordable & ~survey.blocked[member]) >> len(laws.side) ** 2 & (1 << MOVES) - 1
    social = choose(can_pay(needs.hunger, effects.give), 1 << CAN_GIVE, 0)
    social |= choose(can_pay(needs.energy, effects.attack_cost), 1 << CAN_ATTACK, 0)
    return int(
        moves
        | (survey.food[member] == OWN_CELL) << CAN_EAT
        | (survey.water[member] <= LAST_ADJACENT) << CAN_DRINK
        | choose(survey.agents[member] <= LAST_ADJACENT, social, 0)
    )


@lean_kernel
def _write_agent(
    pages: Pages,
    at: Offsets,
    survey: Survey,
    member: int,
    row: Any,
    bodies: Bodies,
    laws: Laws,
    view: View,
) -> None:
    world, needs, page = unsigned32(bodies.worlds[row]), bodies.needs[row], pages.rows[row]
    out, floats = pages.observations, pages.observations.flat
    base, actions, genes = page * out.shape[1], pages.masks.shape[1], bodies.genes.shape[1]
    can = _affordances(survey, member, needs, laws, world)  # short sight hides none of these
    if bodies.sight[row].radius < np.float32(view.radius):
        shorten(survey, member, bodies.sight[row].radius, view)

    if at.needs >= 0:
        for index, need in enumerate((needs.hunger, needs.thirst, needs.energy, needs.health)):
            floats[base + at.needs + index] = need
    if at.time >= 0:
        now = laws.daylight.now[world]
        floats[base + at.time], floats[base + at.time + 1] = now.imag, now.real
    if at.food >= 0:
        _write_slots(out, base + at.food, survey.food, member, view)
    if at.water >= 0:
        _write_slots(out, base + at.water, survey.water, member, view)
    if at.agents >= 0:
        _write_slots(out, base + at.agents, survey.agents, member, view)
    if at.blocked >= 0:
        _write_bits(out, base + at.blocked, survey.blocked[member], len(laws.side) ** 2)
    if at.rough >= 0:
        _write_bits(out, base + at.rough, survey.rough[member], len(laws.side) ** 2)
    if at.emotions >= 0:
        copy_run(out, base + at.emotions, bodies.emotions, 5 * signed(row), 5)
    if at.social >= 0:
        _write_bits(out, base + at.social, survey.ties[member], 4 * len(view.nearest))
    if at.affordances >= 0:
        store_bits(out, base + at.affordances, can, CAN_MATE + 1)
    if at.previous_action >= 0:
        _write_one_hot(out, base + at.previous_action, bodies.action[row].code, actions)
    if at.genome >= 0:
        _write_copy(out, base + at.genome, bodies.genes, signed(row) * genes, genes)

    situations = laws.masks.shape[1]
    situation = bodies.team[row].group * situations + (can >> CAN_EAT & situations - 1)
    _write_copy(pages.masks, page * actions, laws.masks, situation * actions, actions)


@lean_kernel
def _expect_page(pages: Pages, row: int) -> None:
    floats = pages.observations.shape[1]
    for index in range(0, floats, LANES):
        prefetch(pages.observations, pages.rows[row] * floats + index)


@lean_kernel
def perceive(
    first: int,
    stop: int,
    wanted: Array,
    bodies: Bodies,
    people: People,
    maps: Maps,
    laws: Laws,
    at: Offsets,
    pages: Pages,
) -> None:
    """Observe for the agent rows from `first` to before `stop`, if their worlds are `wanted`."""
    if first == stop:
        return
    first_world, stop_world = bodies.worlds[first], bodies.worlds[stop - 1] + 1
    tell_time(laws.daylight, laws.clock, first_world, stop_world)
    peers = are_peers(people, bodies.starts[first_world], bodies.starts[stop_world])
    survey = Survey(
        on_stack(np.int64, SLOT_ROOM),
        on_stack(np.int64, SLOT_ROOM),
        on_stack(np.int64, SLOT_ROOM),
        on_stack(np.int64, SQUAD),
        on_stack(np.int64, SQUAD),
        on_stack(np.int64, SQUAD),
    )
    while first < stop:
        world, end = bodies.worlds[first], min(first + SQUAD, stop)
        if not wanted[world]:
            first = bodies.starts[world + 1]
            continue
        while bodies.starts[world + 1] < end and wanted[world + 1]:
            world += 1
        size = min(end, bodies.starts[world + 1]) - first
        look_around(survey, first, size, bodies.worlds, bodies.position, people, peers, maps)
        for member in range(size):
            row = unsigned(first + member)
            if pages.observations.size > CACHED_FLOATS:
                _expect_page(pages, min(first + member + LOOK_AHEAD, stop - 1))
            _write_agent(pages, at, survey, member, row, bodies, laws, maps.sight)
        first += size
