"""The `predator-prey` mod's data, and what its observation kernels are given."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple

from ....components import Position, Sight
from ....engine.arrays import Array
from ....engine.jit import lean_kernel
from ....engine.schema import Int8, Int16, Int32
from ....engine.world import World
from ...senses import Senses

SECTION = "predator_prey"


class Species(IntEnum):
    """An agent's type. Scenarios write it in lower case."""

    PREDATOR = 0
    PREY = 1
    OTHER = 2


@dataclass
class Runner:
    """An agent's type (a `Species`), and how far it can go in a tick."""

    type: Int8 = Species.OTHER
    speed: Int16 = 1
    stamina: Int16 = 10
    max_stamina: Int16 = 10


@dataclass
class Captures:
    """How many prey have been caught in this episode."""

    count: Int32 = 0


class Herd(NamedTuple):
    starts: Array
    position: Array
    runner: Array
    sight: Array


class Sheet(NamedTuple):
    """The `Senses`, for a kernel to write."""

    wanted: Array  # by world: whether to observe it now
    floats: Array  # the observation buffer, flattened
    rows: Array  # by agent row
    width: int  # floats in an observation


def observers(world: World) -> tuple[Sheet, Herd]:
    """The first arguments of an observation kernel's `Launch`."""
    agents, senses = world.agents, world.service(Senses)
    floats, width = senses.observation_buffer.reshape(-1), world.blueprint.observation_size
    sheet = Sheet(senses.wanted, floats, senses.row_buffer, width)
    return sheet, Herd(agents.starts, *agents.stored(Position, Runner, Sight))


@lean_kernel
def start_of(sheet: Sheet, row: int) -> int:
    """Where in `sheet.floats` an agent's observation starts."""
    return int(sheet.rows[row] * sheet.width)


@lean_kernel
def reach(runner: Any) -> int:
    """The most cells that an agent can go this tick."""
    return int(min(runner.speed, 1 + max(runner.stamina, 0)))
