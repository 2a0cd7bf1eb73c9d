"""Turns a scenario's documents and mods into a blueprint, checking everything on the way."""

import contextlib
import dataclasses
from collections.abc import Collection, Sequence
from typing import Any

from ..components import Action, Team
from ..engine.blueprint import Blueprint, Group
from ..engine.errors import suggest
from ..engine.hooks import CORE, Hook, blame
from ..engine.mod import Mod
from ..engine.mod_source import ModSource
from ..engine.offers import EVERYWHERE
from ..systems import core
from ..systems.mods import births
from .ascii_map import FOOD, SYMBOLS, AsciiMap, read_map
from .commands import declare_commands
from .documents import Key, flatten
from .founding import Founding
from .policies import check_policies
from .reading import Reader, Unreadable, dump
from .schema import MAX_AGENTS, MAX_GROUPS, EndSettings, GroupSettings, TopSettings, WorldSettings
from .timeline import check_change, end_conditions, timed_changes
from .training import TrainingSettings

DEFAULT_GROUPS = {"settlers": {"count": 30}}
MAX_DISC_CELLS = 10**9  # summed over the discs of a map, which bounds the time to draw them


def assemble(reader: Reader, mods: Sequence[ModSource]) -> Blueprint:
    """Raises ScenarioError with every mistake found."""
    blueprint = Blueprint()
    rules = Mod(CORE, blueprint, reader)
    reader.sections[""] = TopSettings
    given = {key: value for key, value in reader.data.items() if key in TopSettings.model_fields}
    top = reader.validate(TopSettings, given, ())
    reader.resolved.update(dump(top))
    world = rules.add_settings("world", WorldSettings)
    end = rules.add_settings("end", EndSettings)
    groups = _read_groups(reader)
    drawn = _read_map(reader, world, groups)
    blueprint.width, blueprint.height = drawn.characters.shape[::-1] if drawn else world.size

    core.setup(rules)
    declare_commands(rules)
    rules.add_settings("training", TrainingSettings)
    EVERYWHERE.pass_to(rules.register)
    blueprint.groups = _groups(reader, groups, drawn, blueprint.settings["perception"].radius)
    founding = Founding(
        world, drawn, list(groups.values()), _scattered_food(reader, blueprint, drawn)
    )
    rules.on_map(founding.lay_map)
    rules.on_reset(founding.populate)
    if top.changes:
        apply_due = timed_changes(top.changes)
        rules.on_map(lambda world, worlds: apply_due(world, worlds, lead=0))
    _check_room(reader, blueprint, founding)

    births.setup(Mod("births", blueprint, reader))
    for source in mods:
        setup = source.load()
        try:
            with contextlib.suppress(Unreadable):
                setup(Mod(source.name, blueprint, reader))
        except Exception as error:
            reader.raise_problems()  # a wrong setting is the likelier cause
            raise blame(source.name, "setup()", error) from error

    _choose_repertoire(reader, blueprint, top, groups)
    for index, change in enumerate(top.changes):
        if not dict(flatten(change.set)):
            reader.note(("changes", index, "set"), "this changes nothing. Name a setting in it.")
        for key, value in flatten(change.set):
            check_change(blueprint, reader, ("changes", index, "set"), key, value)
    _check_names(reader, ("end", "extinct"), end.extinct, groups, "group")
    check_policies(reader, blueprint)
    _check_leftovers(reader)
    reader.raise_problems()
    if end.fewer_than or end.extinct:
        blueprint.systems.append(Hook(CORE, "system", "ending", end_conditions(end, list(groups))))
    if top.changes:
        blueprint.systems.append(Hook(CORE, "system", "changes", apply_due))
    return blueprint


def _read_groups(reader: Reader) -> dict[str, GroupSettings]:
    tables = reader.data.get("agents", DEFAULT_GROUPS)
    if not isinstance(tables, dict) or not 0 < len(tables) <= MAX_GROUPS:
        problem = f"expected from 1 to {MAX_GROUPS:,} groups, such as [agents.settlers]."
        reader.note(("agents",), problem)
        tables = DEFAULT_GROUPS
    for name, table in tables.items():
        if isinstance(table, dict):
            reader.groups[name] = table
        else:
            others = [other for other in tables if isinstance(tables[other], dict)]
            home = f"agents.{next(iter(others), 'settlers')}"
            reader.note(("agents", name), f"this belongs to a group. Put it under [{home}].")
    reader.groups = reader.groups or dict(DEFAULT_GROUPS)
    groups = reader.per_group(GroupSettings)
    for name, table in reader.groups.items():
        if ("count" in table) == ("symbol" in table):
            hint = suggest(name, groups.keys() - {name})
            hint = hint if hint.startswith("Did") else ""
            reader.note(
                ("agents", name), f"a group needs one of `count` and `symbol`. {hint}".strip()
            )
    _check_overridden_groups(reader)
    return groups


def _check_overridden_groups(reader: Reader) -> None:
    """A misspelt group in an override would otherwise found a second one."""
    files = [document for document in reader.documents if document.text]
    written = [name for name in reader.groups if any(file.has("agents", name) for file in files)]
    for name in reader.groups.keys() - written:
        hint = suggest(name, written)
        if hint.startswith("Did") and not reader.groups[name].keys() >= {"count", "team"}:
            problem = f"there is no such group. {hint} To add one, set its `count` and `team`."
            reader.note(("agents", name), problem)


def _read_map(
    reader: Reader, world: WorldSettings, groups: dict[str, GroupSettings]
) -> AsciiMap | None:
    symbols = ""
    for name, group in groups.items():
        key = ("agents", name, "symbol")
        if group.symbol is None:
            continue
        if group.symbol in SYMBOLS + symbols or group.symbol.isspace():
            reader.note(key, "that character has another meaning on the map. Choose a letter.")
        elif world.map is None:
            reader.note(key, "there is no world.map to place it on. Add one, or use `count`.")
        elif group.symbol not in world.map:
            reader.note(key, "the map does not have that character. Add it, or use `count`.")
        symbols += group.symbol
    if world.map is None:
        return None
    for name in ("size", "rough", "lakes"):
        reader.resolved["world"].pop(name)
        if name in world.model_fields_set:
            reader.note(("world", name), "world.map decides this. Remove one of the two.")
    return read_map(world.map, symbols, reader)


def _groups(
    reader: Reader, groups: dict[str, GroupSettings], drawn: AsciiMap | None, radius: float
) -> list[Group]:
    labels = [str(group.team) for group in groups.values()]
    teams = {label: int(label) for label in labels if label.isdecimal() and len(label) < 8}
    for label in labels:
        teams.setdefault(label, max(teams.values(), default=-1) + 1)
    built = []
    for (name, group), label in zip(groups.items(), labels, strict=True):
        sight = radius if group.sight is None else group.sight
        if sight > radius:
            reader.note(
                ("agents", name, "sight"), f"expected at most perception.radius, {radius:g}."
            )
        founders = drawn.where(group.symbol).shape[1] if drawn and group.symbol else group.count
        built.append(Group(name, teams[label], label, group.policy, founders or 0, sight, (), ()))
    return built


def _scattered_food(reader: Reader, blueprint: Blueprint, drawn: AsciiMap | None) -> int:
    food = blueprint.settings["food"]
    stated = "count" in food.model_fields_set
    if blueprint.settings["world"].map is None:
        return int(food.count)
    if stated and drawn and drawn.where(FOOD).size:
        reader.note(("food", "count"), "the map's * cells decide this. Remove one of the two.")
    if not stated:
        del reader.resolved["food"]["count"]
    return int(food.count) if stated else 0


def _check_room(reader: Reader, blueprint: Blueprint, founding: Founding) -> None:
    if not (reader.is_sound("world", "size") and reader.is_sound("world", "map")):
        return
    world, drawn = founding.settings, founding.drawn
    cells = drawn.passable_cells() if drawn else blueprint.width * blueprint.height
    room = f"the map has room for {cells:,}"
    if founding.scattered_food > cells:
        items = f"{founding.scattered_food:,} food items"
        reader.note(("food", "count"), f"{items} need a cell each, but {room}. Lower it.")
    largest = max(blueprint.groups, key=lambda group: group.founders)
    key = ("agents", largest.name, "count")
    founders = sum(group.founders for group in blueprint.groups)
    if founders > MAX_AGENTS:
        reader.note(key, f"that makes {founders:,} agents in all; the limit is {MAX_AGENTS:,}.")
    elif founders > cells and not world.stack_agents:
        remedy = "Use fewer, a larger map, or world.stack_agents = true."
        reader.note(key, f"{founders:,} agents need a cell each, but {room}. {remedy}")
    for name, discs in (("rough", world.rough), ("lakes", world.lakes)):
        if not drawn and discs.count * min(cells, (2 * discs.radius[1] + 1) ** 2) > MAX_DISC_CELLS:
            reader.note(
                ("world", name), f"the discs cover over {MAX_DISC_CELLS:,} cells. Use fewer."
            )


def _check_names(
    reader: Reader, key: Key, names: list[str], known: Collection[str], what: str
) -> list[str]:
    """The valid ones of `names`."""
    valid: dict[str, None] = {}
    for index, name in enumerate(names):
        if name not in known:
            reader.note((*key, index), f"there is no such {what}. {suggest(name, known)}")
        elif name in valid:
            reader.note((*key, index), "this is listed twice.")
        else:
            valid[name] = None
    return list(valid)


def _choose_repertoire(
    reader: Reader, blueprint: Blueprint, top: TopSettings, groups: dict[str, GroupSettings]
) -> None:
    def choose(key: Key, names: list[str] | None, known: Collection[str]) -> list[str]:
        what = "action" if key[-1] == "actions" else "observation block"
        return list(known) if names is None else _check_names(reader, key, names, known, what)

    actions = blueprint.actions = choose(("actions",), top.actions, blueprint.actions)
    blocks = blueprint.blocks
    blocks["previous_action"] = dataclasses.replace(blocks["previous_action"], size=len(actions))
    blueprint.blocks = {
        name: blocks[name] for name in choose(("observations",), top.observations, blocks)
    }
    for index, (name, group) in enumerate(groups.items()):
        blueprint.groups[index] = dataclasses.replace(
            blueprint.groups[index],
            actions=tuple(choose(("agents", name, "actions"), group.actions, actions)),
            blocks=tuple(
                choose(("agents", name, "observations"), group.observations, blueprint.blocks)
            ),
        )
    columns: dict[Any, Any] = blueprint.kinds["agent"]
    columns[Action].default["code"] = actions.index("NOOP") if "NOOP" in actions else -1
    for component, name, limits in (
        (Action, "code", (-1, len(actions) - 1)),
        (Team, "group", (0, len(groups) - 1)),
    ):
        columns[component] = dataclasses.replace(columns[component], bounds={name: limits})


def _check_leftovers(reader: Reader) -> None:
    known = [*TopSettings.model_fields, "agents", *filter(None, reader.sections)]
    for name in reader.data.keys() - known:
        reader.unknown_key((name,), known)
    known = [name for model in reader.group_models for name in model.model_fields]
    for group, table in reader.groups.items():
        for name in table.keys() - known:
            reader.unknown_key(("agents", group, name), known)
