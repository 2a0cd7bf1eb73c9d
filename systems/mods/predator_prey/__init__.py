"""Predators catch prey by sharing a cell. Agents have a type, a speed and stamina."""

import colorsys
import dataclasses
import re
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, ValidationInfo, field_validator, model_validator

from ....components import Position, Team, Terrain
from ....engine.arrays import Array
from ....engine.blueprint import SHAPES, Look
from ....engine.errors import TerrariumError
from ....engine.jit import kernel, lean_kernel
from ....engine.mod import Mod
from ....engine.random import below, purpose
from ....engine.settings import Changeable, Settings
from ....engine.world import World
from ...death import Weight
from ...grid import Grid, cell_at
from ...rules import Share
from ...space import BLOCKED, Space
from .chase import SECTION, Captures, Chase, Runner, Species
from .pursuit import Chaser, Evader, Hunter, Wary
from .sighting import declare_blocks

DEFAULTS = {
    "predator": {"speed": 1, "policy": "chaser"},
    "prey": {"speed": 3, "policy": "evader"},
    "other": {"speed": 1, "policy": "random"},
}
HUES = {"predator": 0, "prey": 120, "other": 240}  # degrees
# (saturation, brightness) by subteam. Seven against five shapes: 35 subteams look different.
SHADES = ((1.0, 0.9), (0.55, 1.0), (1.0, 0.55), (0.4, 0.65), (0.7, 0.75), (0.8, 1.0), (0.45, 0.5))
MAX_SPEED, MAX_STAMINA = 1_000, 30_000
MAX_OBSERVED = 1_000  # founders under `global_state`, where each observes all the others
START_DRAW = purpose("connected start")

_TEAM = re.compile(r"(?:(predator|prey|other)_)?([0-9]{1,7})")


class HuntSettings(Settings):
    """The rules of the hunt."""

    captures: Changeable[Annotated[int, Field(ge=0, le=10**9)]] = 1
    """The episode ends when this many prey have been caught; 0 for never."""
    capture_reward: Changeable[Weight] = 100.0
    """What each predator on the cell gets for a capture, and the prey loses."""
    step_cost: Changeable[Weight] = 5.0
    """What every predator pays each tick."""
    meal: Changeable[Share] = 0.0
    """Hunger that a prey restores, shared among the predators on its cell."""
    obstacles: Annotated[float, Field(ge=0, le=0.9)] = 0.0
    """The share of a generated map's passable cells that become walls. A drawn map gets none."""
    global_state: bool = False
    """Whether agents observe every other agent however far, and can observe the whole map."""


class RunnerSettings(Settings):
    """A group's part in the hunt."""

    type: Literal["predator", "prey", "other"] = "other"
    """By default, the type that `team` names, or else "other"."""
    team: int | str = 0
    """The subteam within the type: `3`, `"3"` or `"predator_3"`. 0 stands for 1."""
    speed: Annotated[int, Field(ge=1, le=MAX_SPEED)] = 1
    """The most cells that one move covers. By default, 3 for prey and otherwise 1."""
    stamina: Annotated[int, Field(ge=0, le=MAX_STAMINA)] = 10
    """The starting and greatest stamina. Each cell after a move's first costs 1."""
    policy: str = "random"
    """By default, "chaser" for predators, "evader" for prey and "random" for others."""
    symbol: str | None = None
    """Agents that the map places stay where they are drawn, connected or not."""

    @model_validator(mode="before")
    @classmethod
    def _fill_in_by_type(cls, given: dict[str, Any]) -> dict[str, Any]:
        named = _TEAM.fullmatch(str(given.get("team", 0)))
        kind = given.get("type", (named and named[1]) or "other")
        return {"type": kind, **DEFAULTS.get(str(kind), {}), **given}

    @field_validator("team")
    @classmethod
    def _check_team(cls, team: int | str, info: ValidationInfo) -> int | str:
        named, kind = _TEAM.fullmatch(str(team)), info.data.get("type")
        if named is None or (kind and named[1] not in (None, kind)):
            example = kind if kind in ("predator", "prey") or named else "predator"
            raise ValueError(f'a team written like 3, "3" or "{example}_3"')
        return team

    @property
    def species(self) -> Species:
        return Species[self.type.upper()]

    @property
    def subteam(self) -> int:
        return max(int(str(self.team).rpartition("_")[2]), 1)


def setup(mod: Mod) -> None:
    blueprint = mod.blueprint
    settings = mod.add_settings(SECTION, HuntSettings)
    runners = list(mod.add_group_settings(RunnerSettings).values())
    founders = dict.fromkeys(Species, 0)
    teams: dict[str, int] = {}
    for index, (group, runner) in enumerate(zip(blueprint.groups, runners, strict=True)):
        # Predators' team 1 and prey's team 1 are different teams.
        team = f"{runner.type}_{runner.subteam}"
        blueprint.groups[index] = dataclasses.replace(
            group, team=teams.setdefault(team, len(teams)), team_name=team, policy=runner.policy
        )
        founders[runner.species] += group.founders
        mod.set_look(f"group.{group.name}", look_of(runner.type, runner.subteam))
    if settings.global_state and sum(founders.values()) > MAX_OBSERVED:
        problem = f"this is for at most {MAX_OBSERVED:,} agents. Turn it off, or use fewer."
        mod.refuse(f"{SECTION}.global_state", problem)
        founders = dict.fromkeys(Species, 0)

    limits = {"type": (0, max(Species)), "speed": (0, MAX_SPEED), "stamina": (0, MAX_STAMINA)}
    mod.add_component(Runner, bounds=limits)
    mod.add_singleton(Captures)
    mod.add_event("caught")
    mod.add_cause("caught")
    mod.replace_system("movement", Chase())
    declare_blocks(mod, founders)
    for policy in (Chaser, Evader, Hunter, Wary):
        mod.add_policy(policy.name, policy)
    mod.register("info", "predator-prey", runner_info)

    newborn = np.array(
        [(each.species, each.speed, each.stamina, each.stamina) for each in runners],
        blueprint.kinds["agent"][Runner].dtype,
    )
    drawn = np.array([each.symbol is not None for each in runners])

    def equip(world: World, rows: Array) -> None:
        raw = world.agents.raw
        raw[Runner][rows] = newborn[raw[Team]["group"][rows]]

    def connect(world: World, worlds: Array) -> None:
        connect_founders(world, worlds, drawn)

    mod.on_spawn("agent", equip)
    mod.on_reset(connect)
    if settings.obstacles and blueprint.settings["world"].map is None:
        mod.on_map(raise_obstacles)


def look_of(kind: str, subteam: int) -> Look:
    """Predators are outlined too, so that red against green is not the only cue."""
    rgb = colorsys.hsv_to_rgb(HUES[kind] / 360, *SHADES[(subteam - 1) % len(SHADES)])
    color = "#" + "".join(f"{round(255 * part):02x}" for part in rgb)
    return Look(color, SHAPES[(subteam - 1) % len(SHAPES)], outline=kind == "predator")


def runner_info(world: World, columns: Any) -> dict[str, list[Any]]:
    """What the adapters add to the info of the agents with these columns."""
    runner, types = columns[Runner], np.array([species.name.lower() for species in Species])
    groups = world.blueprint.groups
    return {
        "type": types[runner["type"]].tolist(),
        "team": [groups[index].team_name for index in columns[Team]["group"].tolist()],
        "speed": runner["speed"].tolist(),
        "stamina": runner["stamina"].tolist(),
    }


def raise_obstacles(world: World, worlds: Array) -> None:
    space, share = world.service(Space), world.blueprint.settings[SECTION].obstacles
    x, y = space.scatter(worlds, round(share * world.width * world.height), "obstacles")
    water = world.tables["water"].counts()[worlds]
    wanted = np.round(share * (world.width * world.height - water))
    which, draw = np.nonzero((np.arange(x.shape[1]) < wanted[:, None]) & (x >= 0))
    world.raw_layers["terrain"][worlds[which], y[which, draw], x[which, draw]] = Terrain.WALL.value
    space.index_ground(worlds)


def connect_founders(world: World, worlds: Array, drawn: Array) -> None:
    """Move the founders that landed outside the map's largest region to free cells within it."""
    agents, space = world.agents, world.service(Space)
    moved, cramped = _connect(
        *(worlds, agents.starts, agents.ids, agents.raw[Position], agents.raw[Team], drawn),
        *(world.clock, space.ground, space.grid, world.blueprint.settings["world"].stack_agents),
    )
    if cramped >= 0:
        raise TerrariumError(
            f"With seed {world.seed[cramped]} no connected part of the map has a cell for every "
            f"agent. Use fewer agents, a larger world.size or fewer {SECTION}.obstacles."
        )
    if moved:
        space.index_agents()


@lean_kernel
def _flood(marks: Array, queue: Array, start: int, ground: Array, pitch: int, label: int) -> int:
    """Label the region of the cell queue[start], listing its cells after it. Returns their end."""
    marks[queue[start]], stop = label, start + 1
    while start < stop:
        for cell in (
            queue[start] + 1,
            queue[start] - 1,
            queue[start] + pitch,
            queue[start] - pitch,
        ):
            fresh = (marks[cell] == 0) & ((ground[cell] & BLOCKED) == 0)
            marks[cell] |= label * fresh
            queue[stop] = cell
            stop += fresh
        start += 1
    return stop


@kernel
def _connect(
    worlds: Array,
    starts: Array,
    ids: Array,
    position: Array,
    team: Array,
    drawn: Array,
    clock: Array,
    all_ground: Array,
    grid: Grid,
    may_stack: bool,
) -> tuple[int, int]:
    """Returns how many it moved, and a world without room or -1."""
    marks, queue = np.zeros(grid.area, np.int32), np.empty(grid.area, np.int32)
    moved = 0
    for world in worlds:
        ground, now = all_ground[world * grid.area : (world + 1) * grid.area], clock[world]
        listed = first = size = 0  # the largest region is queue[first : first + size]
        for y in range(grid.height):
            for cell in range(cell_at(grid, 0, 0, y), cell_at(grid, 0, grid.width, y)):
                if marks[cell] == 0 and (ground[cell] & BLOCKED) == 0:
                    queue[listed] = cell
                    start, listed = (
                        listed,
                        _flood(marks, queue, listed, ground, grid.pitch, listed + 1),
                    )
                    if listed - start > size:
                        first, size = start, listed - start
        label = first + 1
        for row in range(starts[world], starts[world + 1]):
            cell = cell_at(grid, 0, position[row].x, position[row].y)
            if marks[cell] == label and not may_stack:
                marks[cell] = -label  # taken
        for row in range(starts[world], starts[world + 1]):
            here, draw = position[row], 0
            while (
                not drawn[team[row].group] and abs(marks[cell_at(grid, 0, here.x, here.y)]) != label
            ):
                if size == 0:
                    return moved, world
                pick = first + below(size, now.seed, 0, ids[row], START_DRAW + draw)
                cell, draw = queue[pick], draw + 1
                if marks[cell] == label:
                    here.y, here.x = cell // grid.pitch - grid.pad, cell % grid.pitch - grid.pad
                    moved += 1
                if not may_stack:
                    marks[cell], size = -label, size - 1
                    queue[pick], queue[first + size] = queue[first + size], cell
        for cell in queue[:listed]:
            marks[cell] = 0
    return moved, -1
