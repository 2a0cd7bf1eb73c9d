"""The scripted policy under which a population renews itself, and the sense it needs."""

import numpy as np

from ....components import Sight
from ....engine.arrays import Array
from ....engine.jit import lean_kernel
from ....engine.mod import Mod
from ....engine.world import World
from ...policy.base import Interface, Percepts
from ...policy.scripted import TIRED, Forager
from ...rules import CAN_MATE, MOVES, STEP_X, STEP_Y, Verb
from .._finder import Finder
from ..births import fertile

THIRSTY = 0.5  # under this, water comes before courting
_HEADINGS = np.array([STEP_X, STEP_Y]) / np.sqrt(np.square([STEP_X, STEP_Y]).sum(axis=0))


class _Matchmaker(Finder):
    def __init__(self, world: World) -> None:
        super().__init__(world, world.blueprint.settings["perception"].radius, 1)


def add_breeder(mod: Mod) -> None:
    mod.add_service(_Matchmaker)
    radius = mod.blueprint.settings["perception"].radius
    mod.add_observation("mates", 5, see_mates, low=-1, high=1, scale=radius)
    mod.add_policy(Breeder.name, Breeder)


def see_mates(world: World) -> Array:
    """For a fertile agent, 1 and then the slot of the nearest fertile one in sight; else zeros."""
    seen, ready = np.zeros((len(world.agents), 5), np.float32), fertile(world).nonzero()[0]
    seen[ready, 0] = 1
    if len(ready) > 1:
        matchmaker = world.service(_Matchmaker)
        ranks, view = matchmaker.nearest(world, ready, ready)[1][:, 0], matchmaker.view
        in_sight = view.distances[ranks] <= world.agents.raw[Sight]["radius"][ready]
        seen[ready, 1:] = view.slots[np.where(in_sight, ranks, view.nothing)]
    return seen


class Breeder(Forager):
    """A `forager` that mates when it can, and while fertile walks up to another that is."""

    name = "breeder"

    def bind(self, interface: Interface) -> None:
        super().bind(interface)
        interface.require(self.name, ["mates"], ["MATE"])
        self._starts = [interface.blocks[name].start for name in ("needs", "affordances", "mates")]
        verbs = [*list(Verb)[:MOVES], Verb.MATE]
        self._courting = np.array([interface.actions.index(verb.name) for verb in verbs])

    def act(self, percepts: Percepts) -> Array:
        actions = super().act(percepts)
        _court(actions, percepts.observations, self._courting, *self._starts)
        return actions


@lean_kernel
def _court(
    actions: Array, observations: Array, codes: Array, needs: int, affordances: int, mates: int
) -> None:
    """Overrules the forager's `actions`. `codes` has those of the eight moves, and then MATE."""
    for row in range(len(actions)):
        seen = observations[row]
        if seen[affordances + CAN_MATE] > 0:
            actions[row] = codes[MOVES]
        elif seen[mates + 4] > 0 and seen[needs + 1] >= THIRSTY and seen[needs + 2] >= TIRED:
            best = 0.0
            for move in range(MOVES):
                gain = _HEADINGS[0, move] * seen[mates + 1] + _HEADINGS[1, move] * seen[mates + 2]
                if gain > best and seen[affordances + move] > 0:
                    actions[row], best = codes[move], gain
