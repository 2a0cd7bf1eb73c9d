"""One world of a batch, for code that works an entity at a time through esper."""

from typing import Any

from ..engine.errors import TerrariumError
from ..engine.world import World
from .space import Space
from .turn import harm


class WorldView:
    """What a plain processor is given: the one world that esper is showing."""

    def __init__(self, world: World, index: int) -> None:
        self.batch, self.index = world, index
        self.width, self.height = world.width, world.height
        self.tick, self.seed = int(world.tick[index]), int(world.seed[index])

    def layer(self, name: str) -> Any:
        """A per-cell layer, indexed [y, x]."""
        return self.batch.layer(name)[self.index]

    def singleton(self, component: type) -> Any:
        """This world's record of a singleton: `world.singleton(Weather)["rain"] = True`."""
        return self.batch.singleton(component)[self.index]

    def settings(self, section: str) -> Any:
        return self.batch.settings(section)[self.index]

    def action_code(self, name: str) -> int:
        return self.batch.action_code(name)

    def random(self, entity: int, stream: str) -> float:
        """A number in [0, 1), the same all tick for this entity (0: the world) and stream."""
        return float(self.batch.random_for(self.index, entity, stream)[0])

    def emit(self, event: str, **fields: Any) -> None:
        """Log an event, with any of `subject`, `target`, `x`, `y` and `value`."""
        self.batch.events.emit(event, self.index, **fields)

    def end(self, *, truncated: bool = False) -> None:
        self.batch.end(self.index, truncated=truncated)

    def harm(self, agent: int, amount: float, cause: str) -> None:
        """Take health from an agent in the name of a cause of death."""
        (row,) = self.batch.agents.find(self.index, agent)
        if row < 0:
            raise TerrariumError(f"{agent} is not the id of an agent that was alive as this began.")
        harm(self.batch, row, amount, cause)

    def is_open(self, x: int, y: int) -> bool:
        """Whether a cell is on the map and passable."""
        return bool(self.batch.service(Space).is_open(self.index, x, y))
