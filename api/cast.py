"""What the adapters share: one simulation whose agents the caller knows by name."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from .components import Reward, Turn
from .engine.arrays import Array
from .engine.errors import unknown
from .engine.table import ID, Table
from .engine.world import Ending
from .front import Simulation
from .scenarios.policies import PolicyChoice
from .scenarios.scenario import Scenario
from .scenarios.simulation import ScenarioLike
from .systems.mods.groups import AgentGroup


class Report(NamedTuple):
    """How some agents stand after a tick, in the order they were asked about."""

    observations: Array  # zero for the dead
    alive: Array
    rewards: Array
    group_rewards: Array
    endings: Array  # an `Ending` each
    infos: list[dict[str, Any]]


class Cast:
    """A subclass gives entities names in `_seat`, and later by calling `_name`."""

    def __init__(
        self,
        scenario: ScenarioLike,
        seed: int,
        policy: PolicyChoice,
        mods: Iterable[Any] = (),
        overrides: Mapping[str, Any] | None = None,
    ) -> None:
        scenario = Scenario.load(scenario, overrides=overrides, mods=mods)
        self.simulation = Simulation(scenario, seed=seed, policy=policy)
        self.action_names = tuple(scenario.blueprint.actions)
        self.kept_groups: list[AgentGroup] = []  # made by the caller, so they outlast a reset
        self._entities: dict[Any, int] = {}  # by name, the dead of this episode included
        self._names: dict[int, Any] = {}

    def entity_of(self, agent: Any) -> int:
        """The id in the world, and in replays, of an agent that has appeared in this episode."""
        name = getattr(agent, "id", agent)
        if name not in self._entities:
            raise unknown("agent", name, map(str, self._entities))
        return self._entities[name]

    def agent_of(self, entity: int) -> Any:
        """The name of an entity; None if the caller does not control it."""
        return self._names.get(entity)

    def _name(self, entity: int, name: Hashable) -> None:
        self._entities[name], self._names[entity] = entity, name

    def _seat(self) -> None:
        raise NotImplementedError

    def _restart(self, seed: int | None) -> None:
        """Begin an episode: on `seed`, or else on the next one if this one has been played."""
        sim = self.simulation
        seed = sim.seed + (sim.tick > 0) if seed is None else seed
        if sim.listeners and sim.tick == 0 and seed == sim.seed:
            return  # a recording has just begun on this very world
        memberships = [(group, group.registered_agents) for group in self.kept_groups]
        sim.reset(seed)
        self.kept_groups, self._entities, self._names = [], {}, {}
        self._seat()
        for group, members in memberships:
            for name in filter(self._entities.__contains__, members):
                if team := AgentGroup.of(self, name):
                    team.unregister_agent(name)
                group.register_agent(name)

    def _report(self, names: list[Any], ids: Array) -> Report:
        batch = self.simulation.batch
        senses, world = batch.observe(), batch.world
        columns = _Columns(world.agents, ids)
        alive = columns.rows < len(world.agents)
        endings = columns[Turn]["ending"]
        endings = np.where(endings == Ending.RUNNING.value, batch.endings()[0], endings)
        if alive.all():
            observations = senses.observations.take(columns.rows, axis=0)
            masks = senses.masks.take(columns.rows, axis=0)
        else:
            observations, masks = (
                _spread(seen, columns.rows, alive) for seen in (senses.observations, senses.masks)
            )
            endings[~alive] = Ending.TERMINATED.value
        reward = columns[Reward]
        infos = [{"action_mask": mask, "group_reward": 0.0} for mask in masks.view(np.int8)]
        for index in reward["group"].nonzero()[0].tolist():
            infos[index]["group_reward"] = float(reward["group"][index])
        for describe in world.blueprint.registry.get("info", {}).values():
            for key, values in {"name": names, **describe(world, columns)}.items():
                for info, value in zip(infos, values, strict=True):
                    info[key] = value
        return Report(observations, alive, reward["own"], reward["group"], endings, infos)


class _Columns:
    """The columns of some agents: the last values of the just dead, and defaults for the rest."""

    def __init__(self, agents: Table, ids: Array) -> None:
        self._agents = agents
        # For the dead, the rows lie past the end of the table.
        everyone = len(ids) == len(agents) and (ids == agents.ids).all()
        self.rows = np.arange(len(ids)) if everyone else agents.find(0, ids)
        self._some_dead = len(ids) and self.rows.min() < 0
        if self._some_dead:
            gone = [entity for part in agents.removed for entity in part[ID].tolist()]
            places = {entity: place for place, entity in enumerate(gone)}
            dead = self.rows < 0
            self.rows[dead] = [len(agents) + places.get(each, len(gone)) for each in ids[dead]]

    def __getitem__(self, component: type | str) -> Array:
        agents = self._agents
        column = agents.raw[component]
        if self._some_dead:
            parts = (part[component] for part in agents.removed)
            column = np.concatenate([column, *parts, agents.columns[component].default])
        return column.take(self.rows)


def _spread(seen: Array, rows: Array, alive: Array) -> Array:
    out = np.zeros((len(rows), seen.shape[1]), seen.dtype)
    out[alive] = seen[rows[alive]]
    return out
