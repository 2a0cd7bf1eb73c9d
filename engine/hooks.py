"""Calls into mods, so that a failure is laid at the right door."""

import traceback
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .errors import ModError, TerrariumError

if TYPE_CHECKING:
    from .world import World

CORE = "core"  # the name of the mod that holds the default rules
_ENGINE = Path(__file__).parent


@dataclass
class Hook:
    """A function that a mod registered, whose first argument is the world."""

    mod: str
    role: str  # "system", "observation", …
    name: str
    function: Callable[..., Any]
    owner: object = None  # for a system, its processor

    def run(self, world: "World") -> None:
        """The same as calling it with no more arguments, but quicker: it happens all the time."""
        if self.mod != CORE:
            self(world)
            return
        self.function(world)
        if world.unsettled:
            world.settle()

    def __call__(self, world: "World", *arguments: Any, **keywords: Any) -> Any:
        """Call it, then apply its spawns and despawns and check what it wrote."""
        if self.mod == CORE:
            result = self.function(world, *arguments, **keywords)
            if world.unsettled:
                world.settle()
            return result
        try:
            result = self.function(world, *arguments, **keywords)
            if world.unsettled or world.is_lent():
                world.settle()
        except ModError:
            raise
        except Exception as error:
            where = f"{self.role} {self.name!r} {world.describe_moment()}"
            raise blame(self.mod, where, error) from error
        return result


def blame(mod: str, where: str, error: Exception) -> ModError:
    """The error to show when `mod` raised, with the engine's own frames left out."""
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if Path(frame.filename).parent != _ENGINE
    ]
    ours = isinstance(error, TerrariumError)
    what = str(error) if ours else "".join(traceback.format_exception_only(error)).rstrip()
    return ModError(
        f"Mod {mod!r} failed in {where}:\n{''.join(traceback.format_list(frames))}{what}"
    )
