"""A whole world as a stack of maps, which is the global state that centralised critics take."""

from dataclasses import fields

import numpy as np

from .components import Needs, Position, Team, Terrain
from .engine.arrays import Array
from .engine.blueprint import Blueprint
from .engine.world import World

_NEEDS = [field.name for field in fields(Needs)]


def plane_names(blueprint: Blueprint) -> list[str]:
    return [
        *("rough", "wall"),
        *(f"layer.{name}" for name in blueprint.layers if name != "terrain"),
        *_placed_kinds(blueprint),
        *(f"group.{group.name}" for group in blueprint.groups),
        *_NEEDS,
    ]


def planes(world: World) -> Array:
    """For a batch of one: [height, width, planes]. Entities are counted, and their needs summed."""
    blueprint, state = world.blueprint, world.view()

    def total(columns: dict[str, Array], weights: Array | None) -> Array:
        cells = columns["Position"]["y"] * world.width + columns["Position"]["x"]
        sums = np.bincount(cells, weights, world.width * world.height)
        return sums.reshape(world.height, world.width)

    terrain, agents = state.layers["terrain"], state.agents
    stack = [terrain == Terrain.ROUGH, terrain >= Terrain.WALL]
    stack += [layer for name, layer in state.layers.items() if name != "terrain"]
    for kind in _placed_kinds(blueprint):
        look, columns = blueprint.looks.get(f"kind.{kind}"), state.tables[kind]
        when = "Food.standing" if kind == "food" else look and look.when
        component, _, field = (when or "").partition(".")
        stack.append(total(columns, columns[component][field] != 0 if when else None))
    group = agents[Team.__name__]["group"]
    stack += [total(agents, group == index) for index in range(len(blueprint.groups))]
    stack += [total(agents, agents[Needs.__name__][need]) for need in _NEEDS]
    return np.stack(stack, axis=-1, dtype=np.float32)


def _placed_kinds(blueprint: Blueprint) -> list[str]:
    kinds = blueprint.kinds.items()
    return [kind for kind, columns in kinds if kind != "agent" and Position in columns]
