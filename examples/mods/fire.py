"""Lightning starts fires, which spread, block the way and leave rough ground. A Numba kernel."""

import numpy as np

import terrarium
from terrarium import Changeable, Look, Position, Space, Terrain, purpose, uniform

SPARK = purpose("spark")
BURN_TICKS = 40


class FireSettings(terrarium.Settings):
    lightning: Changeable[float] = 2e-6
    """The chance that a cell of land is struck in a tick."""
    spread: Changeable[float] = 0.01
    """The chance, each tick, that it catches from each burning cell beside it."""


@terrarium.kernel
def burn(fire, terrain, passable, clock, settings):
    """`fire` holds the ticks that each cell has left to burn: [world, y, x]."""
    worlds, height, width = fire.shape
    for world in range(worlds):
        now, burning = clock[world], fire[world] > 0
        for y in range(height):
            for x in range(width):
                if burning[y, x]:
                    fire[world, y, x] -= 1
                    terrain[world, y, x] = Terrain.ROUGH.value
                elif passable[world, y, x] and terrain[world, y, x] == Terrain.LAND.value:
                    beside = burning[max(y - 1, 0), x] + burning[min(y + 1, height - 1), x]
                    beside += burning[y, max(x - 1, 0)] + burning[y, min(x + 1, width - 1)]
                    chance = settings[world].lightning + beside * settings[world].spread
                    if uniform(now.seed, now.tick, y * width + x, SPARK) < chance:
                        fire[world, y, x] = BURN_TICKS


class Wildfire(terrarium.System):
    def process(self, world):
        fire, passable = world.layer("fire"), world.service(Space).passable()
        burn(fire, world.layer("terrain"), passable, world.clock, world.settings("fire"))
        here = world.agents[Position]
        terrarium.harm(world, fire[world.agents.world, here["y"], here["x"]] > 0, 0.1, "fire")


def setup(mod):
    mod.add_settings("fire", FireSettings)
    mod.add_layer("fire", np.uint8, blocks=True, look=Look("#d55e00"))
    mod.add_cause("fire")
    mod.add_system(Wildfire(), after="resolve")
