"""Moves agents by one cell."""

from typing import Any

import numpy as np

from ..components import Action, Needs, Position, Turn
from ..engine.arrays import Array, unsigned, unsigned32
from ..engine.jit import lean_kernel
from ..engine.launch import Launch
from ..engine.schedule import System
from ..engine.settings import Changeable, Settings
from ..engine.table import WORLD
from ..engine.world import World
from .grid import Grid, cell_at
from .repertoire import Repertoire
from .rules import MOVES, STEP_X, STEP_Y, TOLERANCE, Share
from .space import BLOCKED, ROUGH, Space
from .turn import clamped

_STEPS = np.array([STEP_X, STEP_Y])  # kernels index an array faster than a tuple


class MovementSettings(Settings):
    """What a step costs. Only its destination matters, and an agent needs that much energy."""

    land_cost: Changeable[Share] = 0.002
    """Energy for a step onto land."""
    rough_cost: Changeable[Share] = 0.004
    """Energy for a step onto rough ground."""


class Movement(System):
    """Carries out the eight moves."""

    def __init__(self) -> None:
        self._move = Launch(_move, _arguments)

    def process(self, world: World) -> None:
        self._move(world, len(world.agents))
        world.service(Space).index_agents()


def _arguments(world: World) -> tuple[Any, ...]:
    space, verbs = world.service(Space), world.service(Repertoire).verbs
    columns = world.agents.stored(Position, Needs, Action, Turn, WORLD)
    return *columns, verbs, world.settings("movement"), space.ground, space.grid


@lean_kernel
def can_pay(need: float, cost: float) -> bool:
    return need + TOLERANCE >= cost


@lean_kernel
def step_cost(ground: int, costs: Any) -> float:
    return float((costs.land_cost, costs.rough_cost)[(ground & ROUGH) // ROUGH])


@lean_kernel
def _move(
    start: int,
    stop: int,
    position: Array,
    needs: Array,
    action: Array,
    turn: Array,
    worlds: Array,
    verbs: Array,
    settings: Array,
    ground: Array,
    grid: Grid,
) -> None:
    # Written as arithmetic, because a branch on the action would be mispredicted half the time.
    for row in range(unsigned(start), unsigned(stop)):
        world, x, y = unsigned32(worlds[row]), position[row].x, position[row].y
        verb, energy = verbs[action[row].code], needs[row].energy
        wants = (verb < MOVES) & (not turn[row].handled)
        dx, dy = _STEPS[0, verb & 7], _STEPS[1, verb & 7]
        there = ground[unsigned(cell_at(grid, world, x + dx, y + dy))]
        cost = step_cost(there, settings[world])
        goes = wants & ((there & BLOCKED) == 0) & can_pay(energy, cost)
        position[row].x, position[row].y = x + dx * goes, y + dy * goes
        needs[row].energy = clamped(energy - cost * goes)
        action[row].failed |= wants & (not goes)
