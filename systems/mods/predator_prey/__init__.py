"""Predators catch prey by sharing a cell. Agents have a type, a speed and stamina."""

import colorsys
import dataclasses
import re
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, ValidationInfo, field_validator, model_validator

from ....components import Team
from ....engine.arrays import Array
from ....engine.blueprint import SHAPES, Look
from ....engine.mod import Mod
from ....engine.settings import Changeable, Settings
from ....engine.world import World
from ...death import Weight
from ...rules import Share
from .chase import Chase
from .herd import SECTION, Captures, Runner, Species
from .pursuit import Chaser, Evader, Hunter, Paths, Wary, make_paths
from .sighting import declare_blocks
from .terrain import connect_founders, raise_obstacles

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

_TYPES = [species.name.lower() for species in Species]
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
    mod.add_service(Paths, make_paths)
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
    runner, teams = columns[Runner], [group.team_name for group in world.blueprint.groups]
    return {
        "type": [_TYPES[species] for species in runner["type"].tolist()],
        "team": [teams[index] for index in columns[Team]["group"].tolist()],
        "speed": runner["speed"].tolist(),
        "stamina": runner["stamina"].tolist(),
    }
