"""Decides who goes first when actions get in each other's way."""

import numpy as np

from ...engine.arrays import Array
from ...engine.world import World


def in_seeded_order(world: World, rows: Array, stream: str) -> Array:
    """Agent rows in an order that favours no id, and within a world is the same in any batch."""
    agents = world.agents
    luck = world.random_for(agents.world[rows], agents.ids[rows], stream)
    return rows[np.argsort(luck, kind="stable")]
