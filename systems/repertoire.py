"""The scenario's actions and blocks, and each group's share of them, as lookup tables."""

import numpy as np

from ..engine.world import World
from .rules import Verb

# Bits of the second index of `Repertoire.masks`, in the order of AFFORDED. MATE stays masked unless
# a mod allows it.
MASKABLE = (Verb.EAT, Verb.DRINK, Verb.GIVE)


class Repertoire:
    def __init__(self, world: World) -> None:
        blueprint = world.blueprint
        actions, groups = blueprint.actions, blueprint.groups
        # By action code. A mod's action is a NOOP to the built-in systems, as is the code -1.
        verbs = [Verb.__members__.get(name, Verb.NOOP) for name in actions]
        self.verbs = np.array([*verbs, Verb.NOOP], np.int8)
        # [group, action]
        self.permitted = np.array([[name in group.actions for name in actions] for group in groups])
        # [group, which of MASKABLE can happen, action]
        self.masks = np.repeat(self.permitted[:, None], 2 ** len(MASKABLE), axis=1)
        for situation in range(2 ** len(MASKABLE)):
            impossible = [verb for bit, verb in enumerate(MASKABLE) if not situation >> bit & 1]
            self.masks[:, situation] &= ~np.isin(verbs, [*impossible, Verb.MATE])
        # [group, start, stop] of each block that a group goes without
        spots = [
            (index, span.start, span.stop)
            for index, group in enumerate(groups)
            for name, span in blueprint.layout().items()
            if name not in group.blocks
        ]
        self.blind_spots = np.array(spots, np.int64).reshape(-1, 3)
