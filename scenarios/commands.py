"""Changes made from outside a run. Replays store them, so their arguments are never trusted."""

from typing import Any

import numpy as np
from pydantic import ConfigDict, validate_call

from ..components import Food, Position
from ..engine.errors import TerrariumError, unknown
from ..engine.history import EVENT
from ..engine.mod import Mod
from ..engine.state import State
from ..engine.world import World
from ..systems.birth import spawn_agents
from ..systems.space import Space
from .documents import Document
from .reading import Reader
from .timeline import check_change, set_setting

_checked = validate_call(
    config=ConfigDict(strict=True, arbitrary_types_allowed=True, defer_build=True)
)


def declare_commands(mod: Mod) -> None:
    for command in (add_agent, add_food, remove, change, policy, patch):
        mod.add_command(command.__name__, command)


@_checked
def add_agent(
    world: World, index: int, x: int | None = None, y: int | None = None, group: str | None = None
) -> int:
    """Add an agent of a group (by default the first) and return its id."""
    names = [each.name for each in world.blueprint.groups]
    if group is not None and group not in names:
        raise unknown("group", group, names)
    x, y = _open_cell(world, index, x, y)
    return int(spawn_agents(world, index, x, y, names.index(group or names[0]))[0])


@_checked
def add_food(world: World, index: int, x: int, y: int) -> int:
    """Add a food item and return its id."""
    if world.service(Space).food_at(index, *_open_cell(world, index, x, y)) >= 0:
        raise TerrariumError(f"There is already food on ({x}, {y}).")
    return int(world.tables["food"].spawn(index, Position(x, y), Food())[0])


@_checked
def remove(world: World, index: int, entity: int) -> None:
    """Delete any entity. Deleted food does not return."""
    for table in world.tables.values():
        if (
            0 < entity < world.clock["next_id"][index]
            and (row := table.find(index, entity)[0]) >= 0
        ):
            return table.despawn(row)
    raise TerrariumError(f"There is no entity with the id {entity}.")


@_checked
def change(world: World, index: int, key: str, value: Any) -> None:
    """Give a changeable setting a new value."""
    reader = Reader([Document(f"At tick {world.tick[index]}", {})])
    reader.resolved = {name: model.model_dump() for name, model in world.blueprint.settings.items()}
    check_change(world.blueprint, reader, (), key, value)
    reader.raise_problems()
    set_setting(world, index, key, value)


@_checked
def policy(world: World, index: int, group: str, name: str, hash: str) -> None:
    """Marks that a group changed its policy. Replays store actions, so it changes nothing."""


@_checked
def patch(world: World, index: int, arrays: dict[str, bytes], events: bytes) -> None:
    """Replace whole arrays of the state, and log events: the record of a free-form edit."""
    before = world.view(index, private=True).copy()
    known = dict(world.view(index).arrays())
    sizes = [(events, EVENT.itemsize)]
    for name, data in arrays.items():
        if name not in known:
            raise unknown("array", name, known)
        sizes.append((data, known[name].itemsize))
    if any(len(data) % size for data, size in sizes):
        raise TerrariumError("A recorded edit is damaged: it does not hold whole records.")

    def patched(name: str, array: Any) -> Any:
        if name not in arrays:
            return array
        new = np.frombuffer(arrays[name], array.dtype)
        return new.reshape(array.shape) if new.size == array.size else new

    after = before.map(patched)
    _carry_private(before, after, known)
    world.restore(index, after)
    logged = np.frombuffer(bytearray(events), EVENT)
    logged["world"] = index
    world.events.extend(logged)


def describe_edit(before: State, after: State, events: Any) -> dict[str, Any]:
    """The arguments with which `patch` repeats an edit."""
    old = {name: array.tobytes() for name, array in before.arrays()}
    new = {name: array.tobytes() for name, array in after.arrays()}
    return {"arrays": {n: new[n] for n in new if new[n] != old[n]}, "events": events.tobytes()}


def _carry_private(before: State, after: State, recorded: dict[str, Any]) -> None:
    """Policy memory follows the agents that remain."""
    _, old_rows, new_rows = np.intersect1d(
        before.agents["id"], after.agents["id"], return_indices=True
    )
    for name, column in before.agents.items():
        if f"agent.{name}" not in recorded:
            after.agents[name] = np.zeros(len(after.agents["id"]), column.dtype)
            after.agents[name][new_rows] = column[old_rows]


def _open_cell(world: World, index: int, x: int | None, y: int | None) -> tuple[int, int]:
    space = world.service(Space)
    if x is None and y is None:
        stream = f"newcomer {world.clock['next_id'][index]}"
        x, y = space.scatter(np.array([index]), 1, stream)[:, 0, 0].tolist()
    if x is None or y is None:
        raise TerrariumError("Give both x and y, or neither.")
    if not (0 <= x < world.width and 0 <= y < world.height and space.is_open(index, x, y)):
        raise TerrariumError(f"({x}, {y}) is not a passable cell of the map.")
    return x, y
