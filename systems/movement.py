"""Moves agents by one cell."""

from typing import Any

import numpy as np

from ..components import Action, Needs, Position, Turn
from ..engine.arrays import Array
from ..engine.jit import lean_kernel
from ..engine.schedule import System
from ..engine.settings import Changeable, Settings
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

    def process(self, world: World) -> None:
        agents, space = world.agents, world.service(Space)
        raw = agents.raw
        world.pool.run(
            _move,
            len(agents),
            len(agents),
            *(raw[Position], raw[Needs], raw[Action], raw[Turn], agents.world),
            *(
                world.service(Repertoire).verbs,
                world.settings("movement"),
                space.ground,
                space.grid,
            ),
        )
        space.index_agents()


@lean_kernel
def can_pay(need: float, cost: float) -> bool:
    return need + TOLERANCE >= cost


@lean_kernel
def step_cost(ground: int, costs: Any) -> float:
    cost: float = costs.rough_cost if ground & ROUGH else costs.land_cost
    return cost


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
    for row in range(np.uint64(start), np.uint64(stop)):
        here, verb = position[row], verbs[action[row].code]
        wants = (verb < MOVES) & (not turn[row].handled)
        dx, dy = _STEPS[0, verb & 7], _STEPS[1, verb & 7]
        there = ground[np.uint64(cell_at(grid, worlds[row], here.x + dx, here.y + dy))]
        cost = step_cost(there, settings[worlds[row]])
        goes = wants & ((there & BLOCKED) == 0) & can_pay(needs[row].energy, cost)
        here.x += dx * goes
        here.y += dy * goes
        needs[row].energy = clamped(needs[row].energy - cost * goes)
        action[row].failed |= wants & (not goes)
