"""Carries out every default action but the moves."""

from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import Field

from ..components import Action, Attackers, Benefactors, Food, Needs, Position, Turn
from ..engine.arrays import Array, unsigned, unsigned32
from ..engine.events import write_event
from ..engine.history import EVENT
from ..engine.jit import lean_kernel
from ..engine.launch import Launch
from ..engine.random import purpose, uniform
from ..engine.schedule import System
from ..engine.settings import Changeable, Settings
from ..engine.simd import on_stack, prefetch
from ..engine.table import ID, WORLD
from ..engine.world import World
from .crowd import Crowd, nearest_adjacent
from .grid import Grid, View, bit_at
from .landmarks import Landmarks, set_holder
from .movement import can_pay
from .repertoire import Repertoire
from .rules import ANGER, FEAR, JOY, MOVES, Cause, Event, Share, Verb
from .space import SHORE, Space
from .turn import clamped, lose_health

CONTEST_DRAW = purpose("contest")
QUEUES = 8  # one for each verb after the moves, rounded up


class EffectSettings(Settings):
    """What the actions do."""

    eat: Changeable[Share] = 0.4
    """Hunger restored by EAT."""
    drink: Changeable[Share] = 0.5
    """Thirst restored by DRINK."""
    rest: Changeable[Share] = 0.02
    """Energy restored by REST."""
    give: Changeable[Share] = 0.1
    """Hunger that GIVE moves from the giver to the other."""
    attack_cost: Changeable[Share] = 0.02
    """Energy spent on ATTACK."""
    attack_damage: Changeable[Share] = 0.05
    """Health that the attacked agent loses."""
    memory: Annotated[int, Field(ge=1, le=16)] = 4
    """How many givers, and how many attackers, an agent remembers."""


class _Agents(NamedTuple):
    starts: Array
    worlds: Array
    ids: Array
    position: Array
    needs: Array
    action: Array
    turn: Array
    benefactors: Array
    attackers: Array


class _Pantry(NamedTuple):
    starts: Array
    ids: Array
    food: Array
    settings: Array
    landmarks: Landmarks


class _Desk(NamedTuple):
    """Room to work in. Each thread uses the part that matches its rows."""

    events: Array  # at most one per agent
    queues: Array  # [verb - EAT, place]: the rows of the agents that chose it
    actors: Array  # the rows of the agents whose action goes ahead
    targets: Array  # beside each, the row of the agent or food item that it acts on
    winners: Array  # per food row, the agent row with the best claim
    blows: Array  # per agent row, the damage it is dealt


class Resolve(System):
    """Eating, drinking, resting, giving and attacking, all as if at the same instant."""

    def __init__(self) -> None:
        self._resolve = Launch(_resolve, self._arguments)
        self._desk = _make_desk(0)

    def process(self, world: World) -> None:
        for start, stop in self._resolve(world, world.count):
            if stop > start:
                world.events.extend(self._desk.events[start:stop])
        space = world.service(Space)
        if space.food_is_stacked:
            space.index_food(everywhere=True)

    def _arguments(self, world: World) -> tuple[Any, ...]:
        agents, food, space = world.agents, world.tables["food"], world.service(Space)
        self._desk = _make_desk(max(agents.capacity, food.capacity))
        ids, items = food.stored(ID, Food)
        memories = (column["ids"] for column in agents.stored(Benefactors, Attackers))
        return (
            _Agents(
                agents.starts, *agents.stored(WORLD, ID, Position, Needs, Action, Turn), *memories
            ),
            _Pantry(food.starts, ids, items, world.settings("food"), space.food),
            *(world.clock, world.settings("effects"), world.service(Repertoire).verbs),
            *(space.ground, space.crowd, space.grid, space.view, self._desk),
        )


def _make_desk(rows: int) -> _Desk:
    actors, targets, winners = np.full((3, rows), -1, np.int32)
    queues = np.empty((QUEUES, rows), np.uint32)
    return _Desk(np.empty(rows, EVENT), queues, actors, targets, winners, np.zeros(rows))


@lean_kernel
def remember(memory: Array, row: int, entity: int) -> None:
    """Put `entity` first in memory[row], forgetting the oldest if it is new."""
    carried = entity
    for slot in range(memory.shape[1]):
        memory[row, slot], carried = carried, memory[row, slot]
        if carried == entity:
            break


@lean_kernel
def _claim(agents: _Agents, desk: _Desk, now: Any, row: int, item: int) -> None:
    rival = desk.winners[item]
    if rival < 0 or uniform(now.seed, now.tick, agents.ids[row], CONTEST_DRAW) > uniform(
        now.seed, now.tick, agents.ids[rival], CONTEST_DRAW
    ):
        desk.winners[item] = row


@lean_kernel
def _resolve(
    first: int,
    stop: int,
    agents: _Agents,
    pantry: _Pantry,
    clock: Array,
    settings: Array,
    verbs: Array,
    ground: Array,
    crowd: Crowd,
    grid: Grid,
    view: View,
    desk: _Desk,
) -> tuple[int, int]:
    """Returns the span of `desk.events` that it filled."""
    start = acting = agents.starts[first]
    # Sorting the agents by verb spares a mispredicted branch for each.
    ends = on_stack(np.int64, QUEUES)
    for queue in range(QUEUES):
        ends[queue] = start
    for row in range(unsigned(start), unsigned(agents.starts[stop])):
        verb = verbs[agents.action[row].code]
        queue = unsigned(verb & 7)
        busy = (verb >= MOVES) & (not agents.turn[row].handled)
        desk.queues[queue, unsigned(ends[queue])] = row
        ends[queue] += busy

    for row in desk.queues[Verb.DRINK - MOVES, start : ends[Verb.DRINK - MOVES]]:
        prefetch(ground, crowd.seats[row].cell)

    # First everyone pays and picks a target, so nobody can spend what they are about to get.
    for verb in range(MOVES, MOVES + QUEUES):
        for row in desk.queues[verb - MOVES, start : ends[verb - MOVES]]:
            world, needs = unsigned32(agents.worlds[row]), agents.needs[row]
            now, effects, cell, target = clock[world], settings[world], crowd.seats[row].cell, -1
            if verb == Verb.NOOP:
                break
            if verb == Verb.REST:
                needs.energy = clamped(needs.energy + effects.rest)
                continue
            if verb == Verb.EAT:
                if pantry.landmarks.bitmap[crowd.seats[row].word] & bit_at(
                    grid, agents.position[row].x
                ):
                    target = pantry.starts[world] + pantry.landmarks.holders[cell] - 1
                    _claim(agents, desk, now, row, target)
            elif verb == Verb.DRINK:
                target = row if ground[cell] & SHORE else -1
            elif verb == Verb.GIVE and can_pay(needs.hunger, effects.give):
                target = nearest_adjacent(crowd, view, row, now, agents.ids[row])
                needs.hunger = clamped(needs.hunger - effects.give * (target >= 0))
            elif verb == Verb.ATTACK and can_pay(needs.energy, effects.attack_cost):
                target = nearest_adjacent(crowd, view, row, now, agents.ids[row])
                if target >= 0:
                    needs.energy = clamped(needs.energy - effects.attack_cost)
                    desk.blows[target] += effects.attack_damage
            agents.action[row].failed = target < 0
            desk.actors[acting], desk.targets[acting] = row, target
            acting += target >= 0

    for index in range(start, acting):
        row, target = desk.actors[index], desk.targets[index]
        world, verb = agents.worlds[row], verbs[agents.action[row].code]
        now, effects = clock[world], settings[world]
        if verb == Verb.EAT:
            kind, other, value = _eat(agents, pantry, desk, grid, now, effects, world, index)
        else:
            kind, other, value = _affect(agents, desk, effects, verb, row, target)
        here = agents.position[row]
        write_event(desk.events[index], world, kind, agents.ids[row], other, here, value)
    for index in range(start, acting):
        if verbs[agents.action[desk.actors[index]].code] == Verb.EAT:
            desk.winners[desk.targets[index]] = -1
    return start, acting


@lean_kernel
def _eat(
    agents: _Agents,
    pantry: _Pantry,
    desk: _Desk,
    grid: Grid,
    now: Any,
    effects: Any,
    world: int,
    index: int,
) -> tuple[int, int, float]:
    """Returns the event's kind, target and value."""
    row, item = desk.actors[index], desk.targets[index]
    if desk.winners[item] != row:
        agents.action[row].failed = True
        agents.turn[row].feelings |= ANGER
        return Event.LOST_CONTEST.value, agents.ids[desk.winners[item]], 0.0
    agents.needs[row].hunger = clamped(agents.needs[row].hunger + effects.eat)
    agents.turn[row].feelings |= JOY
    pantry.food[item].standing = False
    pantry.food[item].returns_at = now.tick + pantry.settings[world].return_ticks
    set_holder(pantry.landmarks, grid, world, agents.position[row].x, agents.position[row].y, 0)
    return Event.ATE.value, pantry.ids[item], effects.eat


@lean_kernel
def _affect(
    agents: _Agents, desk: _Desk, effects: Any, verb: int, row: int, target: int
) -> tuple[int, int, float]:
    """Drinking, giving and attacking. Returns the event's kind, target and value."""
    needs, turn = agents.needs[target], agents.turn[target]
    if verb == Verb.DRINK:
        needs.thirst = clamped(needs.thirst + effects.drink)
        return Event.DRANK.value, 0, effects.drink
    if verb == Verb.GIVE:
        needs.hunger = clamped(needs.hunger + effects.give)
        turn.feelings |= JOY
        remember(agents.benefactors, target, agents.ids[row])
        return Event.GAVE.value, agents.ids[target], effects.give
    if desk.blows[target] > 0:  # all the blows count as one loss, in the choice of a cause of death
        lose_health(needs, turn, desk.blows[target], Cause.ATTACK.value)
        desk.blows[target] = 0.0
    turn.feelings |= FEAR
    remember(agents.attackers, target, agents.ids[row])
    return Event.ATTACKED.value, agents.ids[target], effects.attack_damage
