"""Needs fall, health follows them, and emotions fade."""

from typing import Any

import numpy as np

from ..components import Action, Emotions, Needs, Turn
from ..engine.arrays import Array, unsigned, unsigned32
from ..engine.jit import lean_kernel
from ..engine.launch import Launch
from ..engine.schedule import System
from ..engine.settings import Changeable, Settings
from ..engine.simd import choose
from ..engine.table import WORLD
from ..engine.world import World
from .rules import ANGER, FEAR, JOY, TOLERANCE, Cause, Share
from .turn import clamped, lose_health

FADED = 1e-5  # an emotion is a float32, so a hundred steps of 0.01 leave about this much


class StartingNeeds(Settings):
    """The needs of a new agent."""

    hunger: Share = 1.0
    """1 is fully fed."""
    thirst: Share = 1.0
    """1 is fully watered."""
    energy: Share = 1.0
    """1 is fully rested."""
    health: Share = 1.0
    """An agent dies at 0."""


class NeedSettings(Settings):
    """How needs change each tick. Each runs from 0 to 1, and 1 is fully satisfied."""

    hunger_rate: Changeable[Share] = 0.001
    """Hunger lost each tick."""
    thirst_rate: Changeable[Share] = 0.0015
    """Thirst lost each tick."""
    hunger_damage: Changeable[Share] = 0.003
    """Health lost each tick while hunger is 0."""
    thirst_damage: Changeable[Share] = 0.003
    """Health lost each tick while thirst is 0."""
    healing: Changeable[Share] = 0.001
    """Health regained each tick while hunger and thirst are both above `healing_above`."""
    healing_above: Changeable[Share] = 0.5
    """The level of hunger and thirst above which an agent heals."""
    emotion_fade: Changeable[Share] = 0.01
    """How much each emotion falls each tick."""
    start: StartingNeeds = StartingNeeds()


class Physiology(System):
    """Lowers hunger and thirst, changes health, and sets and fades emotions."""

    def __init__(self) -> None:
        self._live = Launch(_live, _arguments)

    def process(self, world: World) -> None:
        self._live(world, world.agents.length)


def _arguments(world: World) -> tuple[Any, ...]:
    columns = world.agents.stored(Needs, Emotions, Action, Turn, WORLD)
    every_emotion = world.agents.storage[Emotions].view(np.float32)
    return *columns, world.agents.starts, every_emotion, world.settings("needs")


@lean_kernel
def _live(
    start: int,
    stop: int,
    all_needs: Array,
    emotions: Array,
    action: Array,
    turns: Array,
    worlds: Array,
    starts: Array,
    every_emotion: Array,
    settings: Array,
) -> None:
    if start == stop:
        return
    world, last = worlds[start], worlds[stop - 1]
    while world <= last:  # one vectorised loop for each run of worlds that fade alike
        first, fade = world, np.float32(settings[world].emotion_fade)
        while world <= last and np.float32(settings[world].emotion_fade) == fade:
            world += 1
        world = max(world, first + 1)  # NaN equals nothing
        rows = max(start, starts[first]), min(stop, starts[world])
        for index in range(unsigned(5 * rows[0]), unsigned(5 * rows[1])):
            faded = every_emotion[index] - fade
            every_emotion[index] = faded if faded > np.float32(FADED) else np.float32(0)

    for row in range(unsigned(start), unsigned(stop)):
        needs, turn, rates = all_needs[row], turns[row], settings[unsigned32(worlds[row])]
        needs.hunger = hunger = clamped(needs.hunger - rates.hunger_rate)
        needs.thirst = thirst = clamped(needs.thirst - rates.thirst_rate)
        if min(hunger, thirst) == 0:
            lose_health(
                needs, turn, choose(thirst == 0, rates.thirst_damage, 0.0), Cause.THIRST.value
            )
            lose_health(
                needs, turn, choose(hunger == 0, rates.hunger_damage, 0.0), Cause.HUNGER.value
            )
        thriving = min(hunger, thirst) > rates.healing_above + TOLERANCE
        health, heals = needs.health, thriving & (needs.health > TOLERANCE)
        needs.health = clamped(choose(heals, health + rates.healing, health))

        mood = emotions[row]  # `death` sets pain, once every loss is known
        mood.frustration = max(mood.frustration, np.float32(action[row].failed))
        if turn.feelings:
            mood.fear = 1.0 if turn.feelings & FEAR else mood.fear
            mood.anger = 1.0 if turn.feelings & ANGER else mood.anger
            mood.joy = 1.0 if turn.feelings & JOY else mood.joy
