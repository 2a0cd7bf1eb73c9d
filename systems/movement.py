"""Moves agents by one cell."""

from typing import Any

import numpy as np

from ..components import Action, Needs, Position, Turn
from ..engine.arrays import Array, unsigned, unsigned32
from ..engine.jit import lean_kernel
from ..engine.launch import Launch
from ..engine.schedule import System
from ..engine.settings import Changeable, Settings
from ..engine.simd import choose
from ..engine.table import WORLD
from ..engine.world import World
from .grid import Grid, bit_at, word_at
from .repertoire import Repertoire
from .rules import MOVES, STEP_X, STEP_Y, TOLERANCE, Share
from .space import ROUGH, Space
from .turn import clamped

STEP = np.dtype([("dx", "i4"), ("dy", "i4"), ("is_move", "?")], align=True)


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
        self._move(world, world.agents.length)
        world.service(Space).index_agents()


def _arguments(world: World) -> tuple[Any, ...]:
    space, verbs = world.service(Space), np.roll(world.service(Repertoire).verbs, 1)
    steps = np.zeros(len(verbs), STEP)  # by action code + 1
    moves = steps["is_move"] = verbs < MOVES
    steps["dx"][moves], steps["dy"][moves] = np.array([STEP_X, STEP_Y])[:, verbs[moves]]
    columns = world.agents.stored(Position, Needs, Action, Turn, WORLD)
    return *columns, steps, world.settings("movement"), space.blocked, space.rough, space.grid


@lean_kernel
def can_pay(need: float, cost: float) -> bool:
    return need + TOLERANCE >= cost


@lean_kernel
def step_cost(ground: int, costs: Any) -> float:
    rough = (ground & ROUGH) // ROUGH
    return float(costs.land_cost * (1 - rough) + costs.rough_cost * rough)


@lean_kernel
def _move(
    start: int,
    stop: int,
    position: Array,
    needs: Array,
    action: Array,
    turn: Array,
    worlds: Array,
    steps: Array,
    settings: Array,
    blocked: Array,
    rough: Array,
    grid: Grid,
) -> None:
    # Written with `choose`, because a branch on the action would be mispredicted half the time.
    for row in range(unsigned(start), unsigned(stop)):
        step, world, here = steps[unsigned(action[row].code + 1)], worlds[row], position[row]
        x, y, energy = here.x + step.dx, here.y + step.dy, needs[row].energy
        word, bit = word_at(grid, world, x, y), bit_at(grid, x)
        cost = step_cost(ROUGH * (rough[word] & bit != 0), settings[unsigned32(world)])
        wants = step.is_move & (not turn[row].handled)
        goes = wants & (blocked[word] & bit == 0) & can_pay(energy, cost)
        here.x, here.y = choose(goes, x, here.x), choose(goes, y, here.y)
        needs[row].energy = clamped(energy - cost * goes)
        action[row].failed |= wants & (not goes)
