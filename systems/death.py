"""Settles each agent's tick: its reward, and whether it lives."""

import math
from typing import Annotated

import numpy as np
from pydantic import Field

from ..components import Emotions, Needs, Position, Reward, Turn
from ..engine.arrays import Array
from ..engine.errors import TerrariumError
from ..engine.hooks import blame
from ..engine.jit import lean_kernel
from ..engine.schedule import System
from ..engine.settings import Changeable, Settings
from ..engine.table import ID, WORLD, Rows
from ..engine.world import World
from .rules import TOLERANCE, Cause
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

    def process(self, world: World) -> None:
        agents = world.agents
        for term in world.blueprint.hooks.get("reward", ()):
            earned = term(world)
            try:
                agents.raw[Reward]["own"] += earned
            except (TypeError, ValueError) as error:
                raise blame(term.mod, f"reward {term.name!r}", error) from error
        raw = agents.raw
        columns = raw[Needs], raw[Emotions], raw[Reward], raw[Turn], agents.world
        arguments = *columns, world.settings("reward")
        for deaths, broken in world.pool.run(_settle, len(agents), len(agents), *arguments):
            if broken >= 0:
                raise TerrariumError(
                    f"Agent {agents.ids[broken]} has a need or a reward that is not a number "
                    f"{world.describe_moment()}. `terrarium check` names the system that wrote it."
                )
            if deaths:
                agents.despawn(raw[Needs]["health"] == 0)


def log_deaths(world: World, gone: Rows) -> None:
    """Every agent that leaves the world gets a "died" event, whoever removed it."""
    causes = np.where(gone[Needs]["health"] > 0, Cause.REMOVED.value, gone[Turn]["cause"])
    x, y = gone[Position]["x"], gone[Position]["y"]
    world.events.emit("died", gone[WORLD], subject=gone[ID], x=x, y=y, value=causes)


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
) -> tuple[int, int]:
    """Returns the number of deaths, and a row that holds NaN or -1."""
    deaths = 0
    for row in range(np.uint64(start), np.uint64(stop)):
        needs, turn, weights = all_needs[row], turns[row], settings[worlds[row]]
        everything = needs.hunger + needs.thirst + needs.energy + needs.health
        if not math.isfinite(everything + reward[row].own + reward[row].group):
            return deaths, np.int64(row)  # type: ignore[return-value]
        needs.hunger, needs.thirst = clamped(needs.hunger), clamped(needs.thirst)
        needs.energy, needs.health = clamped(needs.energy), clamped(needs.health)
        earned = wellbeing(needs, weights) - turn.wellbeing
        if turn.total_loss > 0 or needs.health < turn.health:
            emotions[row].pain = 1.0
        if needs.health == 0:
            deaths += 1
            earned += weights.death
            if turn.health - turn.total_loss > turn.largest_loss + TOLERANCE:
                turn.cause = Cause.OTHER.value
        reward[row].own += earned
    return deaths, -1
