"""Where things are, and what lies on the map."""

from dataclasses import dataclass
from enum import IntEnum

from ..engine.schema import Int32


class Terrain(IntEnum):
    """The values of the "terrain" layer. Water is an entity that lies on top."""

    LAND = 0
    ROUGH = 1
    WALL = 2


@dataclass
class Position:
    """A cell: x to the right and y up, from 0."""

    x: Int32 = 0
    y: Int32 = 0


@dataclass
class Food:
    """A food item. Once eaten it stops standing, and returns elsewhere as the same entity."""

    standing: bool = True
    returns_at: Int32 = 0  # the tick; negative for "not until a mod brings it back"


@dataclass
class Water:
    """Marks a cell of water, which blocks the way and can be drunk from next to it."""
