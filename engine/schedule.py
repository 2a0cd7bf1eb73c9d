"""Runs the systems of a tick in order."""

from collections.abc import Callable
from typing import Any

import esper
import numpy as np

from .arrays import Array
from .hooks import Hook
from .world import UNDECIDED, World

DECIDING_SYSTEM = "policy"  # the systems before it only observe


class System(esper.Processor):
    """A processor that works on whole columns: `process` is called once for the whole batch.

    Any other `esper.Processor` is called once per world, with that world mirrored into esper.
    """

    def process(self, world: World) -> None:
        raise NotImplementedError


class Schedule:
    """The two phases of a tick: observe, which changes no state, and act."""

    def __init__(self, world: World) -> None:
        self.world = world
        systems = world.blueprint.systems
        split = [system.name for system in systems].index(DECIDING_SYSTEM)
        self._observers, self._decider = systems[:split], systems[split]
        self._actors = [*world.blueprint.hooks["tick"], *systems[split + 1 :]]
        # Calls one system. Profilers and checkers put their own function here.
        self.call: Callable[[Hook, World], Any] = Hook.run
        self.actions: Array = world.choices.copy()  # what each agent chose in the last tick

    def observe(self) -> None:
        for system in self._observers:
            self.call(system, self.world)

    def act(self, orders: Array | None = None, *, consult_policies: bool = True) -> None:
        """Decide and play one tick. `orders` has an action per agent row, or UNDECIDED."""
        world = self.world
        choices = world.choices
        choices[:] = UNDECIDED if orders is None else orders
        if consult_policies:
            self.call(self._decider, world)
            if orders is not None:
                np.copyto(choices, orders, where=orders != UNDECIDED)
        self.actions = choices.copy()
        for system in self._actors:
            self.call(system, world)
        world.tick += 1
