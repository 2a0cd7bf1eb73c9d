"""Settles each agent's tick: its reward, and whether it lives."""

import math
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from ..components import Emotions, Needs, Position, Reward, Turn
from ..engine.arrays import Array, signed, unsigned, unsigned32
from ..engine.errors import TerrariumError
from ..engine.events import write_event
from ..engine.history import EVENT
from ..engine.hooks import blame
from ..engine.jit import lean_kernel
from ..engine.launch import Launch
from ..engine.schedule import System
from ..engine.settings import Changeable, Settings
from ..engine.simd import choose
from ..engine.table import ID, WORLD, Rows
from ..engine.world import World
from .rules import TOLERANCE, Cause, Event
from .turn import clamped, wellbeing

Weight = Annotated[float, Field(ge=-1e6, le=1e6)]


class RewardSettings(Settings):
    """An agent's reward is the weighted change in its needs over the tick."""

    hunger: Changeable[Weight] = 1.0
    """Weight of the change in hunger."""
    thirst: Changeable[Weight] = 1.0
    """Weight of the change in thirst."""
    energy: Changeable[Weight] = 0.25
    """Weight of the change in energy."""
    health: Changeable[Weight] = 2.0
    """Weight of the change in health."""
    death: Changeable[Weight] = -10.0
    """Added on the tick an agent dies."""


class Death(System):
    """Clamps the needs, pays the reward, and removes the agents whose health is 0."""

    def __init__(self) -> None:
        self._settle = Launch(_settle, self._arguments)
        self._dead = np.empty(
            0, np.int64
        )  # each thread lists rows in the part that matches its own

    def process(self, world: World) -> None:
        agents = world.agents
        for term in world.blueprint.hooks.get("reward", ()):
            earned = term(world)
            try:
                agents.raw[Reward]["own"] += earned
            except (TypeError, ValueError) as error:
                raise blame(term.mod, f"reward {term.name!r}", error) from error
        for start, stop, broken in self._settle(world, agents.length):
            if broken >= 0:
                raise TerrariumError(
                    f"Agent {agents.ids[broken]} has a need or a reward that is not a number "
                    f"{world.describe_moment()}. `terrarium check` names the system that wrote it."
                )
            if stop > start:
                agents.despawn_rows(self._dead[start:stop].copy())

    def _arguments(self, world: World) -> tuple[Any, ...]:
        self._dead = np.empty(world.agents.capacity, np.int64)
        columns = world.agents.stored(Needs, Emotions, Reward, Turn, WORLD)
        return *columns, world.settings("reward"), self._dead


def log_deaths(world: World, gone: Rows) -> None:
    """Every agent that leaves the world gets a "died" event, whoever removed it."""
    events = np.empty(len(gone), EVENT)
    _write_deaths(events, gone[WORLD], gone[ID], gone[Position], gone[Needs], gone[Turn])
    world.events.extend(events)


@lean_kernel
def _write_deaths(
    events: Array, worlds: Array, ids: Array, position: Array, needs: Array, turn: Array
) -> None:
    for row in range(len(events)):
        cause = Cause.REMOVED.value if needs[row].health > 0 else turn[row].cause
        write_event(events[row], worlds[row], Event.DIED.value, ids[row], 0, position[row], cause)


@lean_kernel
def _settle(
    start: int,
    stop: int,
    all_needs: Array,
    emotions: Array,
    reward: Array,
    turns: Array,
    worlds: Array,
    settings: Array,
    dead: Array,
) -> tuple[int, int, int]:
    """Returns the span of `dead` that it filled, and a row that holds NaN or -1."""
    listed = start
    for row in range(unsigned(start), unsigned(stop)):
        needs, turn, weights = all_needs[row], turns[row], settings[unsigned32(worlds[row])]
        everything = needs.hunger + needs.thirst + needs.energy + needs.health
        if not math.isfinite(everything + reward[row].own + reward[row].group):
            return start, listed, signed(row)
        needs.hunger, needs.thirst = clamped(needs.hunger), clamped(needs.thirst)
        needs.energy, needs.health = clamped(needs.energy), clamped(needs.health)
        earned = wellbeing(needs, weights) - turn.wellbeing
        hurt = (turn.total_loss > 0) | (needs.health < turn.health)
        emotions[row].pain = max(emotions[row].pain, choose(hurt, np.float32(1), np.float32(0)))
        if needs.health == 0:
            dead[listed] = row
            listed += 1
            earned += weights.death
            if turn.health - turn.total_loss > turn.largest_loss + TOLERANCE:
                turn.cause = Cause.OTHER.value
        reward[row].own += earned
    return start, listed, -1
