"""Settings that change during a run, and the conditions that end it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..components import Team
from ..engine.blueprint import Blueprint
from ..engine.errors import suggest
from ..engine.world import World
from .documents import Key, flatten
from .reading import Reader
from .schema import Change, EndSettings


def changeable_keys(blueprint: Blueprint) -> list[str]:
    settings = blueprint.settings
    return [f"{section}.{name}" for section in settings for name in settings[section].changeable()]


def check_change(blueprint: Blueprint, reader: Reader, place: Key, key: str, value: Any) -> None:
    """Note what is wrong with giving `key` this value during a run; `place` is where it is said."""
    section, _, name = key.partition(".")
    if key in changeable_keys(blueprint):
        settings = blueprint.settings[section]
        reader.validate(type(settings), {**dict(settings), name: value}, (*place, section))
    elif key in dict(flatten(reader.resolved)):
        reader.note((*place, section, name), "this setting is fixed once a run has started.", value)
    else:
        hint = suggest(key, changeable_keys(blueprint))
        reader.note((*place, *key.split(".")), f"no such setting can change. {hint}", value)


def set_setting(world: World, worlds: Any, key: str, value: float) -> None:
    section, _, name = key.partition(".")
    world.settings(section)[name][worlds] = value


def timed_changes(changes: list[Change]) -> Callable[..., None]:
    by_tick: dict[int, dict[str, Any]] = {}
    for change in changes:
        by_tick.setdefault(change.at, {}).update(flatten(change.set))

    def apply_due(world: World, worlds: Any = slice(None), lead: int = 1) -> None:
        """Changes take hold as the tick before theirs ends, so that agents observe under them."""
        indexes = np.arange(world.count)[worlds]
        ticks = world.tick[indexes] + lead
        for tick in by_tick.keys() & ticks.tolist():
            for key, value in by_tick[tick].items():
                set_setting(world, indexes[ticks == tick], key, value)

    return apply_due


def end_conditions(settings: EndSettings, groups: list[str]) -> Callable[[World], None]:
    watched = [groups.index(name) for name in settings.extinct]

    def ending(world: World) -> None:
        agents = world.agents
        over = agents.counts() < settings.fewer_than
        for group in watched:
            members = agents.world[agents.raw[Team]["group"] == group]
            over |= np.bincount(members, minlength=world.count) == 0
        if over.any():
            world.end(over)

    return ending
