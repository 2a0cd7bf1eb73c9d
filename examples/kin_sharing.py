"""A script that carries food, gives it to kin and steals it from strangers.

terrarium eval examples/kin_sharing.toml --seeds 1-5 --controls none
"""

import numpy as np

from terrarium import Breeder


class Clannish(Breeder):
    def bind(self, interface):
        super().bind(interface)
        self.blocks = interface.blocks
        self.codes = [interface.actions.index(name) for name in ("GIVE", "TAKE", "HARVEST")]

    def act(self, percepts):
        seen = {name: percepts.observations[:, span] for name, span in self.blocks.items()}
        nearest_is_kin = seen["social"][:, 1] > 0
        own_load, their_load = seen["inventory"].T
        can_give, can_take, can_harvest = percepts.masks[:, self.codes].T
        wishes = [
            can_give & nearest_is_kin & (own_load > their_load) & (seen["needs"][:, 0] > 0.8),
            can_take & ~nearest_is_kin & (own_load == 0) & (seen["needs"][:, 0] < 0.5),
            can_harvest,
        ]
        return np.select(wishes, self.codes, default=super().act(percepts))


def setup(mod):
    mod.add_policy("clannish", Clannish)
