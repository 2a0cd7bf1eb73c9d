"""Calls a kernel every tick without paying each time to look up and type its arguments."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numba

from .pool import Shareable, shareable

if TYPE_CHECKING:
    from .world import World


class Launch:
    """A kernel `(start, stop, *arguments)`, bound to one world's arrays.

    `gather(world)` gives the arguments, and is asked again only after `world.reallocated()`. So it
    must give arrays that outlive a birth or a death: `Table.storage`, never `Table.raw`.
    """

    def __init__(self, kernel: Callable[..., Any], gather: "Callable[[World], tuple[Any, ...]]"):
        self._kernel, self._gather = kernel, gather
        self._generation: object = None
        self._compiled, self._alone = kernel, True
        self._shareable: Shareable | None = None
        self._arguments: tuple[Any, ...] = ()

    def __call__(self, world: "World", stop: int, start: int = 0) -> list[Any]:
        """Run from `start` to before `stop`, on the world's threads; the result of each part."""
        if self._generation is not world.generation:
            self._bind(world)
        if self._alone or (parts := world.pool.parts_for(stop - start, world.agents.length)) <= 1:
            return [self._compiled(start, stop, *self._arguments)]
        self._shareable = self._shareable or shareable(self._kernel, self._arguments)
        return world.pool.split(self._shareable, parts, start, stop, self._arguments)

    def _bind(self, world: "World") -> None:
        self._arguments, self._shareable = self._gather(world), None
        kernel: Any = self._kernel
        self._compiled = kernel.compile(tuple(map(numba.typeof, (0, 0, *self._arguments))))
        self._generation, self._alone = world.generation, world.pool.threads == 1
