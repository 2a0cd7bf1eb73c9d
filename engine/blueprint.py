"""Everything the mods of a scenario have declared."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from .arrays import Array
from .errors import TerrariumError, unknown
from .hooks import Hook
from .schema import Column, Key, Storage

SHAPES = ("circle", "square", "triangle", "star", "diamond")


@dataclass(frozen=True)
class Look:
    """How something is drawn. It is stored in replays, so the viewer needs no mod."""

    color: str = "#888888"
    shape: str = "square"  # one of SHAPES; layers ignore it
    size: float = 0.8  # in cells
    outline: bool = False  # a dark edge round the filled shape
    # For a kind: draw only the entities whose "Component.field" is not zero. For a component:
    # ring the entities whose field of this name is not zero (by default, that have the component).
    when: str | None = None

    def __post_init__(self) -> None:
        if self.shape not in SHAPES:
            raise unknown("shape", self.shape, SHAPES)
        digits = self.color.removeprefix("#")
        if len(self.color) != 7 or len(digits) != 6 or digits.strip("0123456789abcdefABCDEF"):
            raise TerrariumError(f'The colour {self.color!r} must be written like "#e69f00".')


@dataclass(frozen=True)
class Layer:
    dtype: np.dtype[Any]
    default: float
    blocks: bool  # whether a cell that is not zero stops movement and spawning


@dataclass(frozen=True)
class Block:
    """A named part of the observation."""

    size: int
    observe: Hook | None  # None for the blocks that the perception kernel fills
    low: float
    high: float
    scale: float | None  # what its values are divided by, if a setting decides that


@dataclass(frozen=True)
class Group:
    """Agents that start together, and share a team, a policy, actions and senses."""

    name: str
    team: int
    team_name: str  # as the scenario wrote it
    policy: str
    founders: int
    sight: float
    actions: tuple[str, ...]
    blocks: tuple[str, ...]


@dataclass
class Blueprint:
    """Mods fill it in through `Mod`; a `World` is built from it."""

    width: int = 0
    height: int = 0
    # The most agents a world is expected to hold, if more than its founders. Sizes adapters' slots.
    population_limit: int = 0
    kinds: dict[str, dict[Key, Column]] = field(default_factory=dict)
    layers: dict[str, Layer] = field(default_factory=dict)
    singletons: dict[Key, Column] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)  # section -> its validated model
    events: list[str] = field(default_factory=list)
    causes: list[str] = field(default_factory=list)  # of death
    # Once the scenario has chosen from them, these two hold only its choice, in its order.
    actions: list[str] = field(default_factory=list)
    blocks: dict[str, Block] = field(default_factory=dict)
    groups: list[Group] = field(default_factory=list)
    masks: list[tuple[str, Hook]] = field(default_factory=list)  # by action
    systems: list[Hook] = field(default_factory=list)
    # By moment: "map", "reset", "tick", "reward", "spawn KIND" and "despawn KIND".
    hooks: dict[str, list[Hook]] = field(default_factory=dict)
    commands: dict[str, Hook] = field(default_factory=dict)
    # By category: "policy", and whatever the layers above register.
    registry: dict[str, dict[str, Any]] = field(default_factory=dict)
    authors: dict[tuple[str, str], str] = field(default_factory=dict)  # (category, name) -> mod
    # By "kind.NAME", "layer.NAME", "component.NAME" or "group.NAME".
    looks: dict[str, Look] = field(default_factory=dict)
    # Build what is derived from a world's state. Each is called once, with the new world.
    services: dict[type, Callable[[Any], Any]] = field(default_factory=dict)

    def layout(self) -> dict[str, slice]:
        """Where each block lies in an observation."""
        spans, start = {}, 0
        for name, block in self.blocks.items():
            spans[name] = slice(start, start + block.size)
            start += block.size
        return spans

    @property
    def observation_size(self) -> int:
        return sum(block.size for block in self.blocks.values())

    def observation_bounds(self) -> tuple[Array, Array]:
        """The lowest and highest value of each float of an observation."""
        blocks = self.blocks.values()
        limits = np.array([(block.low, block.high) for block in blocks], np.float32).reshape(-1, 2)
        low, high = limits.repeat([block.size for block in blocks], axis=0).T
        return low, high

    def describe(self) -> dict[str, Any]:
        """Plain data from which a reader can name and draw everything in a `State`."""
        return {
            "width": self.width,
            "height": self.height,
            "kinds": {kind: _describe(columns) for kind, columns in self.kinds.items()},
            "layers": {
                name: {"dtype": layer.dtype.str, "blocks": layer.blocks}
                for name, layer in self.layers.items()
            },
            "singletons": _describe(self.singletons),
            "events": list(self.events),
            "causes": list(self.causes),
            "actions": list(self.actions),
            "blocks": {name: block.size for name, block in self.blocks.items()},
            "groups": [asdict(group) for group in self.groups],
            "looks": {name: asdict(look) for name, look in self.looks.items()},
        }


def _describe(columns: dict[Key, Column]) -> dict[str, list[list[Any]]]:
    """For each recorded column, its fields as [name, NumPy type string, shape]."""
    return {
        column.name: [
            [name, column.dtype[name].base.str, list(column.dtype[name].shape)]
            for name in column.dtype.names or ()
        ]
        for column in columns.values()
        if column.storage is Storage.STATE
    }
