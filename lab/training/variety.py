"""Shows the learner more maps, and more emergencies, than whole episodes would.

A learner that meets few maps learns where their lakes are. One that does well meets few
emergencies, and so never learns what to do in them. Most training worlds therefore start afresh
early, with founders already in need. The rest play the scenario exactly as it is.
"""

import numpy as np

from ...components import Needs
from ...engine.arrays import Array
from ...engine.mod import Mod
from ...engine.world import World

WHOLE_EVERY = 4  # one world in this many plays the scenario as it is


def episode_lengths(worlds: int, ticks: int, short_episode: int) -> Array:
    """For each training world."""
    return np.where(np.arange(worlds) % WHOLE_EVERY, min(short_episode or ticks, ticks), ticks)


def needy_founders(mod: Mod) -> None:
    """A mod: in the short worlds, founders keep a random share of their hunger and thirst."""

    def deprive(world: World, rows: Array) -> None:
        if world.resetting:
            agents = world.agents
            rows = rows[agents.world[rows] % WHOLE_EVERY != 0]
            shares = world.random_for(agents.world[rows], agents.ids[rows], "needy", 2)
            agents.raw[Needs]["hunger"][rows] *= shares[:, 0]
            agents.raw[Needs]["thirst"][rows] *= shares[:, 1]

    mod.on_spawn("agent", deprive)
