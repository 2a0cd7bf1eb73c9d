"""What a replay says about its run, and the checks that make it safe to believe."""

import math
from dataclasses import dataclass
from pathlib import PureWindowsPath
from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from .. import __version__
from ..engine.arrays import Array
from ..engine.blueprint import Look
from ..engine.errors import TerrariumError
from .container import FORMAT, Damage, require

if TYPE_CHECKING:
    from ..scenarios.batch import Batch

LAYERS, SINGLETONS = "layer", "world"  # beside the kinds of entity, as in `State.arrays`

MAX_SIDE, MAX_CELLS = 8192, 4096 * 4096
MAX_RECORD_BYTES = 2**20
MAX_ARRAYS = 4096

# Every reader may count on these columns and their fields.
_REQUIRED = {
    "agent.Position": {"x": "<i4", "y": "<i4"},
    "agent.Needs": dict.fromkeys(("hunger", "thirst", "energy", "health"), "<f8"),
    "agent.Action": {"code": "<i2", "failed": "|b1"},
    "agent.Reward": {"own": "<f4", "group": "<f4"},
    "agent.Sight": {"radius": "<f4"},
    "agent.Team": {"id": "<i4", "group": "<i2"},
    "agent.Parents": {"first": "<i4", "second": "<i4"},
    "food.Position": {"x": "<i4", "y": "<i4"},
    "food.Food": {"standing": "|b1", "returns_at": "<i4"},
    "water.Position": {"x": "<i4", "y": "<i4"},
    "world.Clock": {"tick": "<i8", "seed": "<i8", "next_id": "<i8", "ending": "|i1"},
}
# And on these being the first kinds of event.
_CORE_EVENTS = [
    *("born", "died", "ate", "drank", "gave", "attacked", "mated", "lost_contest", "food_returned")
]

Count = Annotated[int, Field(ge=0, lt=2**63)]
Name = Annotated[str, Field(min_length=1)]
Names = Annotated[list[str], Field(max_length=2**15)]
NumberType = Annotated[str, Field(pattern=r"^(\|(b1|[iu]1)|<[iuf][248])$")]
Shape = Annotated[list[Annotated[int, Field(ge=0, le=MAX_RECORD_BYTES)]], Field(max_length=4)]
Fields = Annotated[
    list[Annotated[tuple[Name, NumberType, Shape], Field(strict=False)]], Field(min_length=1)
]


class _Part(BaseModel):
    """Keys that a later release adds are ignored."""

    model_config = ConfigDict(strict=True, allow_inf_nan=False, defer_build=True)


class _Layer(_Part):
    dtype: NumberType
    blocks: bool


class _Group(_Part):
    name: str
    team: Count
    team_name: str
    policy: str
    founders: Count
    sight: Annotated[float, Field(ge=0)]
    actions: Names
    blocks: Names


class _Look(_Part):
    color: str
    shape: str
    size: float
    outline: bool
    when: str | None


class _Schema(_Part):
    width: Annotated[int, Field(ge=1, le=MAX_SIDE)]
    height: Annotated[int, Field(ge=1, le=MAX_SIDE)]
    kinds: dict[Name, dict[Name, Fields]]
    layers: dict[Name, _Layer]
    singletons: dict[Name, Fields]
    events: Annotated[Names, Field(max_length=1000)]
    causes: Names
    actions: Names
    blocks: dict[str, Count]
    groups: Annotated[list[_Group], Field(min_length=1, max_length=1000)]
    looks: dict[str, _Look]


class _Mod(_Part):
    name: str
    origin: Literal["built-in", "installed", "file", "python"]
    hash: str


class _Policy(_Part):
    name: str
    hash: str


class _Header(_Part):
    format: Literal[1]
    terrarium: str
    scenario: str
    lineage: Names
    settings: dict[str, Any]
    seed: Count
    first_tick: Annotated[Count, Field(lt=2**62)]
    described: _Schema = Field(alias="schema")
    mods: list[_Mod]
    policies: dict[str, _Policy]
    forks: list[Count]


def describe_run(batch: "Batch", index: int) -> dict[str, Any]:
    """The header for recording one world of a batch from its present tick."""
    scenario, world = batch.scenario, batch.world
    schema = world.blueprint.describe()
    settings = {**scenario.settings, "agents": dict(scenario.settings["agents"])}
    for group in schema["groups"]:
        name, group["policy"] = group["name"], without_folders(group["policy"])
        settings["agents"][name] = {**settings["agents"][name], "policy": group["policy"]}
    return {
        "format": FORMAT,
        "terrarium": __version__,
        "scenario": scenario.name,
        "lineage": scenario.lineage,
        "settings": settings,
        "seed": int(world.seed[index]),
        "first_tick": int(world.tick[index]),
        "schema": schema,
        "mods": [{"name": m.name, "origin": m.origin, "hash": m.hash} for m in scenario.mods],
        "policies": describe_policies(batch),
        "forks": [],
    }


def describe_policies(batch: "Batch") -> dict[str, dict[str, str]]:
    """The name and hash of each group's policy."""
    described = {}
    for group, policy in zip(batch.world.blueprint.groups, batch.policies.by_group, strict=True):
        spec = batch.policy_specs[group.name]
        name = without_folders(policy.name if policy and not isinstance(spec, str) else str(spec))
        described[group.name] = {"name": name, "hash": policy.hash if policy else ""}
    return described


def without_folders(policy: str) -> str:
    """A replay gets passed around, so it does not say where its author keeps files."""
    return PureWindowsPath(policy).name if "/" in policy or "\\" in policy else policy


@dataclass(frozen=True)
class Layout:
    """The arrays of a state, in the order in which chunks store them."""

    width: int
    height: int
    tables: dict[str, dict[str, np.dtype[Any]]]  # without the ids
    layers: dict[str, np.dtype[Any]]
    singletons: dict[str, np.dtype[Any]]
    actions: tuple[str, ...]
    # How many there are of each.
    groups: int
    events: int
    causes: int
    death_event: int  # the code of "died", whose value is a cause

    @property
    def arrays(self) -> dict[str, dict[str, np.dtype[Any]]]:
        """Those of each kind, then of LAYERS, then of SINGLETONS."""
        return {**self.tables, LAYERS: self.layers, SINGLETONS: self.singletons}

    @classmethod
    def of(cls, schema: dict[str, Any]) -> "Layout":
        return cls(
            schema["width"],
            schema["height"],
            {kind: _record_types(columns) for kind, columns in schema["kinds"].items()},
            {name: np.dtype(layer["dtype"]) for name, layer in schema["layers"].items()},
            _record_types(schema["singletons"]),
            tuple(schema["actions"]),
            len(schema["groups"]),
            len(schema["events"]),
            len(schema["causes"]),
            schema["events"].index("died"),
        )


def check_header(header: Any) -> Layout:
    """Raises Damage unless a program can use `header` with no checks of its own."""
    try:
        _Header.model_validate(header)
    except ValidationError as error:
        place = ".".join(map(str, error.errors()[0]["loc"]))
        raise Damage(f"its header is wrong at {place[:100]!r}") from None
    schema = header["schema"]
    require(schema["width"] * schema["height"] <= MAX_CELLS, "its map is too large")
    require(_is_plain(header["settings"]), "its settings are not plain data")
    try:
        for look in schema["looks"].values():
            Look(**{name: look[name] for name in _Look.model_fields})
    except TerrariumError as error:
        raise Damage("its header has a look that cannot be drawn") from error
    require(
        [group["name"] for group in schema["groups"]] == list(header["policies"]),
        "its policies do not match its groups",
    )
    require(schema["events"][: len(_CORE_EVENTS)] == _CORE_EVENTS, "it lacks the core's events")
    layout = Layout.of(schema)
    require(not layout.tables.keys() & {LAYERS, SINGLETONS}, "it has a kind with a reserved name")
    require(layout.layers.get("terrain") == np.uint8, "it has no terrain")
    records = layout.arrays
    arrays = len(layout.tables) + sum(map(len, records.values()))
    require(arrays <= MAX_ARRAYS, "it declares too many components")
    require(not any("id" in columns for columns in layout.tables.values()), "`id` is a component")
    for name, fields in _REQUIRED.items():
        kind, column = name.split(".")
        found = records.get(kind, {}).get(column, np.dtype([]))
        require(found == np.dtype(list(fields.items())), f"it lacks {name}")
    return layout


def check_columns(layout: Layout, kind: str, columns: dict[str, Array]) -> None:
    """Whatever a program may use as an index, or draw to scale."""
    here = columns.get("Position")
    if here is not None and here.dtype == layout.tables["agent"]["Position"]:
        on_map = within(here["x"], 0, layout.width) and within(here["y"], 0, layout.height)
        require(on_map, "something is off the map")
    if kind == "agent":
        require(within(columns["Team"]["group"], 0, layout.groups), "an agent is in no group")
        require(within(columns["Action"]["code"], -1, len(layout.actions)), "an action is unknown")
        require(np.isfinite(columns["Needs"].view("<f8")).all(), "a need is not a number")


def within(values: Array, low: int, stop: int) -> bool:
    return not len(values) or bool(low <= values.min() and values.max() < stop)


def _record_types(columns: dict[str, Any]) -> dict[str, np.dtype[Any]]:
    types = {}
    for name, fields in columns.items():
        require(len({field for field, _, _ in fields}) == len(fields), "a field is named twice")
        size = sum(int(number[2]) * math.prod(n or 1 for n in shape) for _, number, shape in fields)
        require(size <= MAX_RECORD_BYTES, "a component is too large")
        types[name] = np.dtype([(field, number, tuple(shape)) for field, number, shape in fields])
    return types


def _is_plain(value: Any, depth: int = 0) -> bool:
    """Whether JSON could hold it."""
    if isinstance(value, dict) and not all(isinstance(key, str) for key in value):
        return False
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return depth < 20 and all(_is_plain(item, depth + 1) for item in items)
    if isinstance(value, float):
        return math.isfinite(value)
    return value is None or isinstance(value, str | int)
