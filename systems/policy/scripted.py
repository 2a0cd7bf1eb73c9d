"""The scripted controls. They are part of the benchmark, so their rules never change."""

from typing import Any, NamedTuple

import numpy as np

from ...engine.arrays import Array
from ...engine.jit import lean_kernel
from ...engine.random import below, purpose, uniform
from ...engine.simd import LOOK_AHEAD, prefetch
from ..rules import CAN_DRINK, CAN_EAT, MOVES, STEP_X, STEP_Y, Verb
from .base import Interface, Percepts, Policy

ACTION_DRAW, PERSIST_DRAW, DETOUR_DRAW = map(purpose, ("action", "persist", "detour"))
TIRED = 0.1
PERSISTENCE = 0.97

_TOWARDS = np.full((3, 3), -1)  # [sign of dx + 1, sign of dy + 1] -> move
_TOWARDS[np.add(STEP_X, 1), np.add(STEP_Y, 1)] = range(MOVES)


class _Blocks(NamedTuple):
    needs: int
    food: int
    water: int
    affordances: int
    previous_action: int


class Random(Policy):
    """Uniform over the group's actions, ignoring the mask."""

    name = "random"

    def bind(self, interface: Interface) -> None:
        self._codes = np.array(interface.permitted)

    def act(self, percepts: Percepts) -> Array:
        actions = np.empty(len(percepts.ids), np.int64)
        _pick(actions, self._codes, percepts.world.clock, percepts.worlds, percepts.ids)
        return actions


class Greedy(Policy):
    """Heads straight for what it lacks once a need is under 0.5, and otherwise wanders."""

    name = "greedy"
    _foraging = False

    def bind(self, interface: Interface) -> None:
        verbs = [verb.name for verb in Verb if verb <= Verb.REST]
        interface.require(self.name, _Blocks._fields, verbs)
        self._blocks = _Blocks(*(interface.blocks[name].start for name in _Blocks._fields))
        self._codes = np.array([interface.actions.index(name) for name in verbs])

    def act(self, percepts: Percepts) -> Array:
        count, world = len(percepts.ids), percepts.world
        actions = np.empty(count, np.int64)
        keys = world.clock, percepts.worlds, percepts.ids
        arguments = percepts.observations, self._blocks, self._codes, self._foraging, *keys
        world.pool.run(_follow_script, count, count, actions, *arguments)
        return actions


class Forager(Greedy):
    """The strong script: tops up at 0.7, explores in straight lines, and steps round obstacles."""

    name = "forager"
    _foraging = True


@lean_kernel
def _pick(actions: Array, codes: Array, clock: Array, worlds: Array, ids: Array) -> None:
    for row in range(len(actions)):
        now = clock[worlds[row]]
        actions[row] = codes[below(len(codes), now.seed, now.tick, ids[row], ACTION_DRAW)]


@lean_kernel
def _towards(seen: Array, slot: int) -> int:
    """The move by the signs of the nearest thing's offset; -1 if there is none to make."""
    return int(_TOWARDS[int(np.sign(seen[slot])) + 1, int(np.sign(seen[slot + 1])) + 1])


@lean_kernel
def _greedy_move(seen: Array, at: _Blocks, now: Any, entity: int) -> int:
    hunger, thirst = seen[at.needs], seen[at.needs + 1]
    move = -1
    if min(hunger, thirst) < np.float32(0.5):
        move = _towards(seen, at.water if thirst <= hunger else at.food)
    return move if move >= 0 else below(MOVES, now.seed, now.tick, entity, ACTION_DRAW)


@lean_kernel
def _forager_move(seen: Array, at: _Blocks, codes: Array, now: Any, entity: int) -> int:
    hunger, thirst, low = seen[at.needs], seen[at.needs + 1], np.float32(0.7)
    sees_food, sees_water = seen[at.food + 3] > 0, seen[at.water + 3] > 0
    move = -1
    if thirst < low and sees_water and (thirst <= hunger or not sees_food):
        move = _towards(seen, at.water)
    elif hunger < low and sees_food:
        move = _towards(seen, at.food)
    elif uniform(now.seed, now.tick, entity, PERSIST_DRAW) < PERSISTENCE:
        for previous in range(MOVES):
            move = previous if seen[at.previous_action + codes[previous]] > 0 else move
    if move < 0:
        move = below(MOVES, now.seed, now.tick, entity, ACTION_DRAW)
    if seen[at.affordances + move] > 0:
        return move
    open_moves = 0
    for other in range(MOVES):
        open_moves += seen[at.affordances + other] > 0
    pick = below(open_moves, now.seed, now.tick, entity, DETOUR_DRAW)
    for other in range(MOVES):
        pick -= seen[at.affordances + other] > 0
        if pick < 0:
            return other
    return move


@lean_kernel
def _follow_script(
    start: int,
    stop: int,
    actions: Array,
    observations: Array,
    at: _Blocks,
    codes: Array,
    foraging: bool,
    clock: Array,
    worlds: Array,
    ids: Array,
) -> None:
    low = np.float32(0.7 if foraging else 0.5)
    for row in range(start, stop):
        for block in at:
            prefetch(observations, (row + LOOK_AHEAD) * observations.shape[1] + block)
        seen, now = observations[row], clock[worlds[row]]
        if seen[at.needs + 1] < low and seen[at.affordances + CAN_DRINK] > 0:
            verb = Verb.DRINK.value
        elif seen[at.needs] < low and seen[at.affordances + CAN_EAT] > 0:
            verb = Verb.EAT.value
        elif seen[at.needs + 2] < np.float32(TIRED):
            verb = Verb.REST.value
        elif foraging:
            verb = _forager_move(seen, at, codes, now, ids[row])
        else:
            verb = _greedy_move(seen, at, now, ids[row])
        actions[row] = codes[verb]
