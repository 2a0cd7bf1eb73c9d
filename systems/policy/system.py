"""Asks each group's policy for its agents' actions."""

import copy

import numpy as np

from ...components import Team
from ...engine.arrays import Array
from ...engine.errors import TerrariumError
from ...engine.hooks import blame
from ...engine.schedule import System
from ...engine.schema import Column, Storage
from ...engine.world import World
from ..senses import Senses
from .base import Interface, Percepts, Policy


class Policies:
    """Which policy drives each group; None where actions come from outside."""

    def __init__(self, world: World) -> None:
        self._world = world
        self.by_group: list[Policy | None] = [None] * len(world.blueprint.groups)
        self.mods = [""] * len(self.by_group)  # the mod behind each, where there is one
        self._rows: list[Array] = []  # of each group, at the table's `_version`
        self._version = -1

    def assign(self, group: int, policy: Policy | None, mod: str = "") -> None:
        """Give a group a policy, with its memory cleared."""
        world = self._world
        if policy is not None:
            # Groups may differ in what they see, so each binds a copy. Weights stay shared.
            shared = any(
                policy is other for other in self.by_group[:group] + self.by_group[group + 1 :]
            )
            policy = copy.copy(policy) if shared else policy
            policy.bind(interface_of(world, group))
            if policy.memory_size:
                empty = np.zeros(1, [("values", np.float32, (policy.memory_size,))])
                key = _memory_key(group)
                world.agents.add_column(key, Column(key, empty, Storage.PRIVATE))
        self.by_group[group], self.mods[group] = policy, mod

    def rows_of(self, group: int) -> Array | slice:
        """A group's agent rows: a slice where they lie together, so that indexing does not copy."""
        if len(self.by_group) == 1:
            return slice(None)
        agents = self._world.agents
        if self._version != agents.version or Team in agents.lent:
            groups = agents.raw[Team]["group"]
            self._rows = [(groups == each).nonzero()[0] for each in range(len(self.by_group))]
            self._version = agents.version
        rows = self._rows[group]
        if len(rows) and rows[-1] - rows[0] == len(rows) - 1:
            return slice(rows[0], rows[-1] + 1)
        return rows

    def percepts(self, group: int, rows: Array | slice) -> Percepts:
        """The input of a group's policy for these agent rows. Its memory is a copy."""
        world, policy = self._world, self.by_group[group]
        agents, senses = world.agents, world.service(Senses)
        ids = agents.ids[rows]
        if policy is not None and policy.memory_size:
            memory = agents.raw[_memory_key(group)]["values"][rows].copy()
        else:
            memory = np.empty((len(ids), 0), np.float32)
        observations, masks = senses.of(rows)
        return Percepts(observations, masks, memory, ids, agents.world[rows], world)


class Deciding(System):
    """Fills `world.choices` for the groups that have a policy."""

    def process(self, world: World) -> None:
        policies = world.service(Policies)
        for group, policy in enumerate(policies.by_group):
            if policy is None:
                continue
            rows = policies.rows_of(group)
            if len(world.agents.ids[rows]) == 0:
                continue
            percepts = policies.percepts(group, rows)
            try:
                world.choices[rows] = _actions(policy, percepts)
            except Exception as error:
                if not policies.mods[group]:
                    raise
                where = f"policy {policy.name!r} {world.describe_moment()}"
                raise blame(policies.mods[group], where, error) from error
            if policy.memory_size:
                world.agents.raw[_memory_key(group)]["values"][rows] = percepts.memory


def interface_of(world: World, group: int) -> Interface:
    blueprint = world.blueprint
    chosen = blueprint.groups[group]
    return Interface(
        blocks={name: span for name, span in blueprint.layout().items() if name in chosen.blocks},
        actions=tuple(blueprint.actions),
        permitted=tuple(i for i, name in enumerate(blueprint.actions) if name in chosen.actions),
        observation_size=blueprint.observation_size,
        scales={name: block.scale for name, block in blueprint.blocks.items() if block.scale},
    )


def _actions(policy: Policy, percepts: Percepts) -> Array:
    actions = np.asarray(policy.act(percepts))
    if actions.shape != percepts.ids.shape or actions.dtype.kind not in "iu":
        raise TerrariumError(
            f"The policy {policy.name} must return one whole number per agent, shape "
            f"{percepts.ids.shape}, but gave {actions.dtype} of shape {actions.shape}."
        )
    return actions


def _memory_key(group: int) -> str:
    return f"memory of group {group}"
