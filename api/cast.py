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

_NOBODY = np.zeros(0, np.int64)


class Members:
    """Where some agents are in the table, until it next changes. `members[Needs]` is a column."""

    def __init__(self, agents: Table, ids: Array) -> None:
        self._agents, self.ids = agents, ids
        self.are_everyone = ids.tobytes() == agents.ids.tobytes()
        self.dead = _NOBODY  # places among `ids`
        if not self.are_everyone:
            self._rows = agents.find(0, ids)
            self.dead = (self._rows < 0).nonzero()[0]

    def take(self, per_agent: Array, blank: Any = 0) -> Array:
        """A copy of their rows of an array, with `blank` for the dead."""
        if self.are_everyone:
            return per_agent.copy()
        if len(per_agent) == 0:
            per_agent = np.empty((1, *per_agent.shape[1:]), per_agent.dtype)
        taken = per_agent.take(self._rows, axis=0)
        if len(self.dead):
            taken[self.dead] = blank
        return taken

    def put(self, values: Array, otherwise: Array) -> Array:
        """A value per agent row: the living members' own, and those of `otherwise` for the rest."""
        if self.are_everyone:
            return values
        living = self._rows >= 0
        otherwise[self._rows[living]] = values[living]
        return otherwise

    def __getitem__(self, component: type | str) -> Array:
        """Those who died in this tick have their last values, and the long dead the defaults."""
        agents = self._agents
        if self.are_everyone:
            return agents.raw[component]
        column = self.take(agents.raw[component], agents.columns[component].default)
        for gone in agents.removed if len(self.dead) else ():
            ids = self.ids[self.dead]
            rows = gone[ID].searchsorted(ids)
            found = gone[ID].take(rows, mode="clip") == ids
            column[self.dead[found]] = gone[component][rows[found]]
        return column


class Report(NamedTuple):
    """How some agents stand after a tick, in the order they were asked about."""

    members: Members
    masks: Array  # int8, as PettingZoo wants them; zero for the dead
    rewards: Array
    group_rewards: Array
    endings: Array  # an `Ending` each
    details: dict[str, list[Any]]  # what mods add to the info

    def complete(self, infos: list[dict[str, Any]]) -> list[dict[str, Any]]:
        """Write the mods' details, and the group rewards that are not 0, into an info for each."""
        for place in self.group_rewards.nonzero()[0].tolist():
            infos[place]["group_reward"] = self.group_rewards.item(place)
        for key, values in self.details.items():
            for info, value in zip(infos, values, strict=True):
                info[key] = value
        return infos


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
        # An ordered set of those that the caller made, which outlast a reset.
        self.kept_groups: dict[AgentGroup, None] = {}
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
        self.kept_groups, self._entities, self._names = {}, {}, {}
        self._seat()
        for group, members in memberships:
            for name in filter(self._entities.__contains__, members):
                if team := AgentGroup.of(self, name):
                    team.unregister_agent(name)
                group.register_agent(name)

    def _observations(self, members: Members) -> Array:
        return members.take(self.simulation.batch.observe().observations)

    def _report(self, names: list[Any], ids: Array) -> Report:
        sim = self.simulation
        masks, members = sim.batch.observe().masks, Members(sim.world.agents, ids)
        endings, reward = members[Turn]["ending"].copy(), members[Reward]
        if sim.done:
            endings[endings == Ending.RUNNING.value] = sim.batch.endings()[0]
        if len(members.dead):
            endings[members.dead] = Ending.TERMINATED.value
        details: dict[str, list[Any]] = {}
        for describe in sim.world.blueprint.registry.get("info", {}).values():
            details |= {"name": names, **describe(sim.world, members)}
        masks = members.take(masks).view(np.int8)
        return Report(members, masks, reward["own"], reward["group"], endings, details)


def keyed(keys: dict[Any, Any], values: Iterable[Any]) -> dict[Any, Any]:
    """`values` under the keys of a dict, in its order. A copy is quicker to fill than a new one."""
    filled = keys.copy()
    filled.update(zip(keys, values, strict=False))
    return filled
