"""The simulators as users get them: able to draw and record, which lower layers cannot."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from .engine.arrays import Array
from .engine.errors import unknown
from .engine.world import World
from .scenarios import simulation, vector

if TYPE_CHECKING:
    from .replays.recorder import Recorder

RENDER_MODES = ["rgb_array"]


def world_picture(world: World, index: int = 0, **options: Any) -> Array:
    """One world as uint8 [height, width, 3]. Options: `size`, `three_d`, `color_by`."""
    from .replays.viewer.picture import picture

    day = world.blueprint.settings["world"].day
    return picture(world.view(index), world.blueprint.describe(), day=day, **options)


class Simulation(simulation.Simulation):
    """One world, a tick at a time: `Simulation("survival", seed=1).run()`."""

    def record(self, path: str | Path, *, force: bool = False) -> "Recorder":
        """Record a replay from this tick on: `with sim.record("a.replay"): sim.run()`."""
        from .replays.recorder import Recorder

        return Recorder(self, path, force=force)

    def render(self, **options: Any) -> Array:
        """A picture, uint8 [height, width, 3]. Options: `size`, `three_d`, `color_by`."""
        return world_picture(self.world, **options)

    def _repr_png_(self) -> bytes | None:
        from PIL import Image

        return Image.fromarray(self.render())._repr_png_()


class VectorEnv(vector.VectorEnv):
    """Many worlds as arrays [worlds, slots, …], which reset themselves."""

    def __init__(self, *arguments: Any, render_mode: str | None = None, **options: Any) -> None:
        if render_mode not in (None, *RENDER_MODES):
            raise unknown("render_mode", render_mode, RENDER_MODES)
        super().__init__(*arguments, **options)
        self.render_mode = render_mode

    def render(self, world: int = 0, **options: Any) -> Array:
        """A picture of one world, as `Simulation.render` gives."""
        return world_picture(self.batch.world, world, **options)


vector_env = VectorEnv
