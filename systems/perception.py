"""Builds each agent's observation and action mask."""

from typing import Annotated, Any

import numpy as np
from pydantic import Field

from ..components import (
    Action,
    Attackers,
    Benefactors,
    Emotions,
    Genome,
    Needs,
    Parents,
    Position,
    Sight,
    Team,
)
from ..engine.arrays import Array
from ..engine.errors import TerrariumError
from ..engine.hooks import Hook, blame
from ..engine.launch import Launch
from ..engine.mod import Mod
from ..engine.schedule import System
from ..engine.settings import Settings
from ..engine.table import ID, WORLD
from ..engine.world import World
from .blocks import Bodies, Laws, Offsets, Pages, perceive
from .daylight import make_daylight
from .grid import MAX_NEAREST, MAX_RADIUS
from .neighbours import People
from .repertoire import Repertoire
from .rules import AFFORDED
from .senses import Senses
from .space import Space
from .survey import Maps, make_patch

_AFFORDED_NAMES = [verb.name for verb in AFFORDED]


class PerceptionSettings(Settings):
    """What agents observe."""

    radius: Annotated[float, Field(ge=1.5, le=MAX_RADIUS)] = 8.0
    """The furthest any agent sees, in cells, inclusive. Offsets are divided by it."""
    nearest: Annotated[int, Field(ge=1, le=MAX_NEAREST)] = 4
    """How many of the nearest food items, water cells and agents are observed."""
    patch_radius: Annotated[int, Field(ge=1, le=3)] = 2
    """The reach of the blocked and rough patches: 2 gives 5 × 5."""
    genes: Annotated[int, Field(ge=1, le=256)] = 8
    """The length of a genome."""


def declare_blocks(mod: Mod, settings: PerceptionSettings) -> None:
    """The default observation. `previous_action` gets its size once the actions are chosen."""
    slots, patch = 4 * settings.nearest, (2 * settings.patch_radius + 1) ** 2
    sizes = Offsets(
        4, 2, slots, slots, slots, patch, patch, 5, slots, len(AFFORDED), 0, settings.genes
    )
    for name, size in sizes._asdict().items():
        scale = settings.radius if name in ("food", "water", "agents") else None
        low = -1 if scale or name == "time" else 0
        mod.add_observation(name, size, None, low=low, high=1, scale=scale)


class Perception(System):
    """Fills `Senses`. It changes no state."""

    def __init__(self) -> None:
        self._perceive = Launch(perceive, self._arguments)
        self._layout: dict[str, slice] = {}
        self._mod_blocks: list[Hook] = []

    def process(self, world: World) -> None:
        self._perceive(world, world.agents.length)
        senses = world.service(Senses)
        for observe in self._mod_blocks:
            span = self._layout[observe.name]
            block = _per_agent(world, observe, observe(world), span.stop - span.start)
            senses.observation_buffer[senses.selection, span] = block
        for action, amend in world.blueprint.masks:
            _amend_mask(world, action, amend, self._layout.get("affordances"))
        senses.blank_blind_spots()

    def _arguments(self, world: World) -> tuple[Any, ...]:
        blueprint, agents = world.blueprint, world.agents
        space, senses = world.service(Space), world.service(Senses)
        senses.fit()
        layout = self._layout = blueprint.layout()
        self._mod_blocks = [block.observe for block in blueprint.blocks.values() if block.observe]
        emotions, genome = agents.stored(Emotions, Genome)
        columns = agents.stored(WORLD, Position, Needs, Sight, Action, Team)
        memories = (column["ids"] for column in agents.stored(Benefactors, Attackers))
        side = 2 * blueprint.settings["perception"].patch_radius + 1
        bitmaps = space.blocked, space.rough, space.food.bitmap, space.water.bitmap
        return (
            senses.wanted,
            Bodies._make((agents.starts, *columns, emotions.view(np.float32), genome["genes"])),
            People(*agents.stored(ID, Team, Parents), *memories),
            Maps(*bitmaps, space.crowd, space.grid, space.view, space.disc, make_patch(side)),
            Laws(
                world.clock,
                world.settings("movement"),
                world.settings("effects"),
                world.service(Repertoire).masks,
                (0,) * side,
                make_daylight(blueprint.settings["world"].day, world.count),
            ),
            Offsets(*(layout[name].start if name in layout else -1 for name in Offsets._fields)),
            Pages(senses.observation_buffer, senses.mask_buffer, senses.row_buffer),
        )


def _amend_mask(world: World, action: str, amend: Hook, affordances: slice | None) -> None:
    code, senses = world.action_code(action), world.service(Senses)
    if code < 0:
        return
    rows = senses.selection
    can = (
        _per_agent(world, amend, amend(world, senses.mask_buffer[rows, code].copy()), 1)[:, 0] != 0
    )
    permitted = world.service(Repertoire).permitted[:, code]
    senses.mask_buffer[rows, code] = can & permitted.take(world.agents.raw[Team]["group"])
    if affordances and action in _AFFORDED_NAMES:
        senses.observation_buffer[rows, affordances.start + _AFFORDED_NAMES.index(action)] = can


def _per_agent(world: World, hook: Hook, given: Any, size: int) -> Array:
    """What a mod returned, as [agents, size]."""
    numbers, agents = np.asarray(given), len(world.agents)
    shapes = [(agents, size), (agents,)] if size == 1 else [(agents, size)]
    if numbers.shape not in shapes or numbers.dtype.kind not in "biuf":
        got = f"shape {numbers.shape}" if numbers.dtype.kind in "biuf" else repr(given)[:60]
        problem = TerrariumError(f"It must return numbers of shape {shapes[-1]}, but gave {got}.")
        raise blame(hook.mod, f"{hook.role} {hook.name!r} {world.describe_moment()}", problem)
    return numbers.reshape(agents, size)
