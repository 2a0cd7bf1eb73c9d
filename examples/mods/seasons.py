"""Summers are thirsty and winters are hungry. NumPy over columns."""

import numpy as np

from terrarium import Needs, Settings


class Seasons(Settings):
    length: int = 400
    """Ticks in a summer, and in a winter."""
    harshness: float = 0.001
    """The extra thirst or hunger of each tick."""


def setup(mod):
    settings = mod.add_settings("seasons", Seasons)

    def seasons(world):
        winter = world.tick // max(settings.length, 1) % 2  # 0 or 1, for each world
        chill = np.repeat(winter * settings.harshness, world.agents.counts())  # for each agent
        needs = world.agents[Needs]
        needs["hunger"] -= chill
        needs["thirst"] -= settings.harshness - chill

    mod.add_system(seasons, before="physiology")
