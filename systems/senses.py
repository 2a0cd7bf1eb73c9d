"""Where observations and masks are kept."""

import numpy as np

from ..components import Team
from ..engine.arrays import Array
from ..engine.jit import lean_kernel
from ..engine.launch import Launch
from ..engine.world import World
from .repertoire import Repertoire


class Senses:
    """Get it with `world.service(Senses)`. The arrays are overwritten at the next observation."""

    def __init__(self, world: World) -> None:
        self._world = world
        self.observation_buffer: Array = np.empty((0, world.blueprint.observation_size), np.float32)
        self.mask_buffer: Array = np.empty((0, len(world.blueprint.actions)), bool)
        self.row_buffer: Array = np.zeros(0, np.int32)  # for each agent, its row of those two
        self.wanted = np.ones(world.count, bool)  # the worlds that are to be observed
        self._placed = False
        self._blind_spots = world.service(Repertoire).blind_spots
        self._blank = Launch(_blank, self._blanking)

    @property
    def observations(self) -> Array:
        """float32 [agents, observation size]"""
        return self.observation_buffer[self.selection]

    @property
    def masks(self) -> Array:
        """bool [agents, actions]"""
        return self.mask_buffer[self.selection]

    @property
    def rows(self) -> Array:
        """Each agent's row of the buffers."""
        return self.row_buffer[: self._world.agents.length]

    @property
    def selection(self) -> Array | slice:
        """`rows`, as a slice where it can be one, so that indexing with it does not copy."""
        return self.rows if self._placed else slice(self._world.agents.length)

    def of(self, rows: Array | slice) -> tuple[Array, Array]:
        """The observations and masks of some agent rows; not copied, where that can be avoided."""
        if isinstance(rows, slice) and not self._placed:
            length = self._world.agents.length
            return self.observation_buffer[:length][rows], self.mask_buffer[:length][rows]
        pages = self.rows[rows]
        return self.observation_buffer.take(pages, axis=0), self.mask_buffer.take(pages, axis=0)

    def blank_blind_spots(self) -> None:
        """Zero the blocks that each group goes without. Call it after writing any block."""
        if len(self._blind_spots):
            self._blank(self._world, self._world.agents.length)

    def place(self, observations: Array, masks: Array, rows: Array) -> None:
        """Write into a caller's buffers from now on; it must keep `rows` within them."""
        self.observation_buffer, self.mask_buffer, self.row_buffer = observations, masks, rows
        self._placed = True
        self._world.reallocated()

    def fit(self) -> None:
        """Make room for as many agents as the table can hold."""
        capacity = self._world.agents.capacity
        if len(self.row_buffer) < capacity:
            self.observation_buffer, self.mask_buffer = (
                np.empty((capacity, buffer.shape[1]), buffer.dtype)
                for buffer in (self.observation_buffer, self.mask_buffer)
            )
            self.row_buffer, self._placed = np.arange(capacity, dtype=np.int32), False

    def _blanking(self, world: World) -> tuple[Array, ...]:
        team = world.agents.storage[Team]
        return self.observation_buffer, self.row_buffer, team, self._blind_spots


@lean_kernel
def _blank(start: int, stop: int, out: Array, pages: Array, team: Array, spots: Array) -> None:
    for spot in range(len(spots)):
        group, first, end = spots[spot, 0], spots[spot, 1], spots[spot, 2]
        for row in range(start, stop):
            if team[row].group == group:
                out[pages[row], first:end] = 0
