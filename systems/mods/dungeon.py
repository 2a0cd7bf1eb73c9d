"""Dungeon Escape: one agent dies slaying the dragon, and another carries its key to the door."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ...components import Needs, Position, Turn
from ...engine.arrays import Array
from ...engine.blueprint import Look
from ...engine.errors import TerrariumError
from ...engine.events import write_event
from ...engine.history import EVENT
from ...engine.jit import lean_kernel
from ...engine.launch import Launch
from ...engine.mod import Mod
from ...engine.random import purpose, uniform
from ...engine.schedule import System
from ...engine.schema import values
from ...engine.table import ID
from ...engine.world import Ending, World
from ..policy.base import Interface, Percepts, Policy
from ..rules import Verb
from ..space import Space
from ..turn import lose_health

LOOKS = {
    "dragon": ("#7b2fbe", "star", 1.0),
    "key": ("#f0e442", "diamond", 0.6),
    "door": ("#7b4a21", "square", 0.95),
}
FIXTURES = tuple(LOOKS)
EVENTS = ("slew_dragon", "took_key", "escaped")
# The observation: (dx, dy, 1) or zeros for each fixture; then "I have the key", "another has it".
BLOCK_SIZE = 3 * len(FIXTURES) + 2
FIRST_DRAW = purpose("first in the dungeon")


@dataclass
class Fixture:
    """The dragon, the key or the door. The key is in play only while it lies on the floor."""

    in_play: bool = True


@dataclass
class KeyBearer:
    """Whether the agent carries the key."""

    has_key: bool = False


class _Fixtures(NamedTuple):
    starts: Array
    ids: Array
    position: Array
    state: Array


class _Party(NamedTuple):
    starts: Array
    ids: Array
    position: Array
    needs: Array
    turn: Array
    bearer: Array


def setup(mod: Mod) -> None:
    for kind, look in LOOKS.items():
        mod.add_kind(
            kind, Position, Fixture, look=Look(*look, outline=True, when="Fixture.in_play")
        )
    mod.add_component(KeyBearer, look=Look("#f0e442", when="has_key"))
    for event in EVENTS:
        mod.add_event(event)
    mod.add_cause("dragon")
    mod.add_observation("dungeon", BLOCK_SIZE, _Bearings(), low=-1, high=1)
    mod.on_reset(furnish)
    mod.add_system(Dungeon(), after="movement")
    mod.add_policy(Raider.name, Raider)


def furnish(world: World, worlds: Array) -> None:
    """Put the dragon, which has the key, and the door on cells of their own."""
    agents = world.agents
    crowd = int(agents.counts()[worlds].max())
    x, y = world.service(Space).scatter(worlds, crowd + 2, "dungeon")
    taken = np.zeros((world.height, world.width), bool)
    if not _put_free_first(x, y, worlds, agents.starts, agents.raw[Position], taken):
        raise TerrariumError("The dragon and the door need a free cell each. Use a larger map.")
    for kind, place in zip(FIXTURES, (0, 0, 1), strict=True):
        here = values(Position, x=x[:, place], y=y[:, place])
        world.tables[kind].spawn(worlds, here, Fixture(in_play=kind != "key"))


class Dungeon(System):
    """The fight, the key and the door, in that order."""

    def __init__(self) -> None:
        self._play = Launch(_adventure, self._arguments)

    def process(self, world: World) -> None:
        for start, stop in self._play(world, world.count):
            if stop > start:
                world.events.extend(self._events[start:stop])

    def _arguments(self, world: World) -> tuple[Any, ...]:
        self._events = np.empty(len(EVENTS) * world.count, EVENT)
        codes = world.events.code(EVENTS[0]), world.blueprint.causes.index("dragon")
        return self._events, _party(world), *_fixtures(world), world.clock, *codes


class _Bearings:
    """The "dungeon" block."""

    def __init__(self) -> None:
        self._observe = Launch(_observe, self._arguments)

    def __call__(self, world: World) -> Array:
        self._observe(world, world.count)
        return self._out[: len(world.agents)]

    def _arguments(self, world: World) -> tuple[Any, ...]:
        self._out = np.empty((world.agents.capacity, BLOCK_SIZE), np.float32)
        return self._out, _party(world), _fixtures(world), max(world.width, world.height)


class Raider(Policy):
    """Walks straight to the dragon, then to the key, then to the door."""

    name = "raider"

    def bind(self, interface: Interface) -> None:
        moves = [verb.name for verb in (Verb.W, Verb.E, Verb.S, Verb.N, Verb.NOOP)]
        interface.require(self.name, ["dungeon"], moves)
        self._block = interface.blocks["dungeon"].start
        self._codes = np.array([interface.actions.index(name) for name in moves])

    def act(self, percepts: Percepts) -> Array:
        actions = np.empty(len(percepts.ids), np.int64)
        _raid(actions, percepts.observations, self._block, self._codes)
        return actions


def _party(world: World) -> _Party:
    agents = world.agents
    return _Party(agents.starts, *agents.stored(ID, Position, Needs, Turn, KeyBearer))


def _fixtures(world: World) -> tuple[_Fixtures, ...]:
    tables = (world.tables[kind] for kind in FIXTURES)
    return tuple(_Fixtures(table.starts, *table.stored(ID, Position, Fixture)) for table in tables)


@lean_kernel
def _put_free_first(
    x: Array, y: Array, worlds: Array, starts: Array, position: Array, taken: Array
) -> bool:
    """Move each world's first two draws with no agent to the front. False if one lacks them."""
    for index, world in enumerate(worlds):
        party, found = position[starts[world] : starts[world + 1]], 0
        for agent in party:
            taken[agent.y, agent.x] = True
        for draw in range(x.shape[1]):
            if found < 2 and x[index, draw] >= 0 and not taken[y[index, draw], x[index, draw]]:
                x[index, found], y[index, found] = x[index, draw], y[index, draw]
                found += 1
        for agent in party:
            taken[agent.y, agent.x] = False
        if found < 2:
            return False
    return True


@lean_kernel
def _raid(actions: Array, observations: Array, block: int, codes: Array) -> None:
    """`codes` has those of W, E, S, N and NOOP."""
    for row in range(len(actions)):
        dx = dy = 0.0
        for at in range(block, block + 3 * len(FIXTURES), 3):
            if observations[row, at + 2]:  # the first that is in play
                dx, dy = observations[row, at], observations[row, at + 1]
                break
        actions[row] = codes[int(dx > 0) if dx else 2 + int(dy > 0) if dy else 4]


@lean_kernel
def _first_at(party: _Party, things: _Fixtures, now: Any, world: int, with_key: bool) -> int:
    """The row of a living agent on the fixture's cell, drawn fairly; -1 if there is none."""
    thing = things.starts[world]
    if thing == things.starts[world + 1] or not things.state[thing].in_play:
        return -1
    first, best, there = -1, -1.0, things.position[thing]
    for row in range(party.starts[world], party.starts[world + 1]):
        arrived = party.position[row].x == there.x and party.position[row].y == there.y
        if arrived and party.needs[row].health > 0 and party.bearer[row].has_key >= with_key:
            luck = uniform(now.seed, now.tick, party.ids[row], FIRST_DRAW)
            if luck > best:
                first, best = row, luck
    return first


@lean_kernel
def _log(event: Any, world: int, kind: int, party: _Party, row: int, things: _Fixtures) -> None:
    target = things.ids[things.starts[world]]
    write_event(event, world, kind, party.ids[row], target, party.position[row], 0.0)


@lean_kernel
def _adventure(
    first: int,
    last: int,
    events: Array,
    party: _Party,
    dragons: _Fixtures,
    keys: _Fixtures,
    doors: _Fixtures,
    clock: Array,
    first_event: int,
    cause: int,
) -> tuple[int, int]:
    """Returns the span of `events` that it filled."""
    logged = first * len(EVENTS)
    for world in range(first, last):
        now = clock[world]
        row = _first_at(party, dragons, now, world, False)
        if row >= 0:
            lose_health(party.needs[row], party.turn[row], 1.0, cause)
            dragons.state[dragons.starts[world]].in_play = False
            for key in range(keys.starts[world], keys.starts[world + 1]):
                keys.state[key].in_play = True
                keys.position[key].x = party.position[row].x
                keys.position[key].y = party.position[row].y
            _log(events[logged], world, first_event, party, row, dragons)
            logged += 1
        row = _first_at(party, keys, now, world, False)
        if row >= 0:
            keys.state[keys.starts[world]].in_play = False
            party.bearer[row].has_key = True
            _log(events[logged], world, first_event + 1, party, row, keys)
            logged += 1
        row = _first_at(party, doors, now, world, True)
        if row >= 0:
            party.bearer[row].has_key = False
            now.ending = now.ending or Ending.TERMINATED.value
            _log(events[logged], world, first_event + 2, party, row, doors)
            logged += 1
    return first * len(EVENTS), logged


@lean_kernel
def _observe(
    first: int, last: int, out: Array, party: _Party, fixtures: tuple[_Fixtures, ...], side: int
) -> None:
    for world in range(first, last):
        start, stop, bearers = party.starts[world], party.starts[world + 1], 0
        for row in range(start, stop):
            bearers += party.bearer[row].has_key
        for row in range(start, stop):
            for at in range(BLOCK_SIZE - 2):
                out[row, at] = 0.0
            out[row, -2] = party.bearer[row].has_key
            out[row, -1] = bearers > party.bearer[row].has_key
        for slot in range(len(fixtures)):
            things, at = fixtures[slot], 3 * slot
            thing = things.starts[world]
            if thing < things.starts[world + 1] and things.state[thing].in_play:
                for row in range(start, stop):
                    here, there = party.position[row], things.position[thing]
                    out[row, at] = (there.x - here.x) / side
                    out[row, at + 1] = (there.y - here.y) / side
                    out[row, at + 2] = 1.0
