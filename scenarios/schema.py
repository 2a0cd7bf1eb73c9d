"""The parts of a scenario that no system owns."""

from typing import Annotated, Any

from pydantic import AfterValidator, Field

from ..engine.settings import Settings

MAX_SIDE = 8192
MAX_CELLS = 4096 * 4096
MAX_AGENTS = 5_000_000
MAX_GROUPS = 1_000
MAX_TICKS = 10**9


def _ascending(pair: list[float]) -> list[float]:
    if pair[0] > pair[1]:
        raise ValueError("the smaller number first")
    return pair


def _not_too_large(size: list[int]) -> list[int]:
    if size[0] * size[1] > MAX_CELLS:
        raise ValueError(f"at most {MAX_CELLS:,} cells (4,096 by 4,096)")
    return size


Pair = Field(min_length=2, max_length=2)
Radii = Annotated[
    list[Annotated[float, Field(ge=0, le=MAX_SIDE)]], Pair, AfterValidator(_ascending)
]
Size = Annotated[
    list[Annotated[int, Field(ge=1, le=MAX_SIDE)]], Pair, AfterValidator(_not_too_large)
]
DiscCount = Annotated[int, Field(ge=0, le=1_000_000)]
Tick = Annotated[int, Field(ge=0, le=MAX_TICKS)]


class Rough(Settings):
    """Discs of rough ground, centred on random cells."""

    count: DiscCount = 6
    """How many."""
    radius: Radii = Field(default=[4, 8])
    """Each radius is drawn uniformly from this range."""


class Lakes(Settings):
    """Discs of water, centred on random cells and laid over the rough ground."""

    count: DiscCount = 5
    """How many."""
    radius: Radii = Field(default=[2, 8])
    """Each radius is drawn uniformly from this range."""


class WorldSettings(Settings):
    """The map: generated from `size`, `rough` and `lakes`, or drawn in `map`."""

    size: Size = Field(default=[64, 64])
    """Width and height, in cells."""
    map: str | None = None
    """Rows of `.` land, `^` rough, `~` water, `#` wall, `*` food and groups' symbols, top first."""
    rough: Rough = Rough()
    lakes: Lakes = Lakes()
    stack_agents: bool = False
    """Whether founders may start on the same cell."""
    day: Annotated[int, Field(ge=1, le=MAX_TICKS)] = 500
    """Ticks in a day. Agents observe the time of day; it has no other effect."""


class GroupSettings(Settings):
    """A group of agents. Its name is yours to choose."""

    count: Annotated[int, Field(ge=0, le=MAX_AGENTS)] | None = None
    """How many start on random passable cells. Give this or `symbol`."""
    symbol: Annotated[str, Field(min_length=1, max_length=1)] | None = None
    """The character that places one of them on `world.map`."""
    team: Annotated[int, Field(ge=0, le=10**6)] | Annotated[str, Field(min_length=1)] = 0
    """A number or a name. Groups with the same one are one team."""
    policy: str = "forager"
    """A policy's name, or a policy file relative to this file."""
    sight: Annotated[float, Field(ge=0)] | None = None
    """How far they see. By default, and at most, `perception.radius`."""
    actions: Annotated[list[str], Field(min_length=1)] | None = None
    """The actions they may take, from the scenario's. By default, all."""
    observations: list[str] | None = None
    """The blocks they observe, from the scenario's; the others read zero. By default, all."""


class EndSettings(Settings):
    """What ends a run before `ticks`. By default nothing does, not even extinction."""

    fewer_than: Annotated[int, Field(ge=0)] = 0
    """End when fewer agents than this are alive; 1 ends at extinction."""
    extinct: list[str] = Field(default=[])
    """End when any of these groups has no agent left."""


class Change(Settings):
    """Settings that take new values during the run."""

    at: Tick
    """The first tick that is played with the new values."""
    set: dict[str, Any]
    """The new values, such as `{ food.return_ticks = 700 }`. Each must be changeable."""


class TopSettings(Settings):
    """The keys before the first section."""

    extends: str | None = None
    """A bundled scenario's name, or a path relative to this file, to take other settings from."""
    description: str = ""
    """One line about the scenario."""
    ticks: Tick = 3000
    """The length of a run."""
    mods: list[str] = Field(default=[])
    """Mods by name, or `.py` files relative to this file. They join those inherited."""
    actions: Annotated[list[str], Field(min_length=1)] | None = None
    """The actions, in the order of their codes. By default, the fifteen and then any of mods."""
    observations: list[str] | None = None
    """The observation's blocks, in order. By default, the twelve and then any of mods."""
    changes: list[Change] = Field(default=[])
