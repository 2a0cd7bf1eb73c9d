"""Needs fall, health follows them, and emotions fade."""

import numpy as np

from ..components import Action, Emotions, Needs, Turn
from ..engine.arrays import Array
from ..engine.jit import lean_kernel
from ..engine.schedule import System
from ..engine.settings import Changeable, Settings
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

    def process(self, world: World) -> None:
        agents = world.agents
        raw = agents.raw
        columns = raw[Needs], raw[Emotions], raw[Action], raw[Turn], agents.world
        world.pool.run(_live, len(agents), len(agents), *columns, world.settings("needs"))


@lean_kernel
def _felt(emotion: float, fade: float, stirred: bool) -> np.float32:
    faded = np.float32(emotion) - np.float32(fade)
    return max(faded * np.float32(faded > np.float32(FADED)), np.float32(0), np.float32(stirred))


@lean_kernel
def _live(
    start: int,
    stop: int,
    all_needs: Array,
    emotions: Array,
    action: Array,
    turns: Array,
    worlds: Array,
    settings: Array,
) -> None:
    for row in range(np.uint64(start), np.uint64(stop)):
        needs, turn, rates = all_needs[row], turns[row], settings[worlds[row]]
        needs.hunger = clamped(needs.hunger - rates.hunger_rate)
        needs.thirst = clamped(needs.thirst - rates.thirst_rate)
        if needs.thirst == 0 and rates.thirst_damage > 0:
            lose_health(needs, turn, rates.thirst_damage, Cause.THIRST.value)
        if needs.hunger == 0 and rates.hunger_damage > 0:
            lose_health(needs, turn, rates.hunger_damage, Cause.HUNGER.value)
        thriving = min(needs.hunger, needs.thirst) > rates.healing_above + TOLERANCE
        heals = thriving & (needs.health > TOLERANCE)
        needs.health = clamped(needs.health + rates.healing * heals)

        mood, fade = emotions[row], rates.emotion_fade
        mood.fear = _felt(mood.fear, fade, turn.feelings & FEAR != 0)
        mood.anger = _felt(mood.anger, fade, turn.feelings & ANGER != 0)
        mood.joy = _felt(mood.joy, fade, turn.feelings & JOY != 0)
        mood.pain = _felt(mood.pain, fade, False)  # `death` sets it, once every loss is known
        mood.frustration = _felt(mood.frustration, fade, action[row].failed)
