"""Any scenario as an `Environment`, in which each registered agent is a real entity."""

from bisect import bisect_left
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from .cast import Cast, Members, keyed
from .components import Team
from .engine.arrays import Array
from .engine.errors import TerrariumError, unknown
from .engine.world import UNDECIDED, Ending
from .multi_agent import Agent, Environment
from .scenarios.policies import PolicyChoice
from .scenarios.simulation import ScenarioLike

_RUNNING = {  # an info, before what differs is written into it
    "action_mask": None,
    "group_reward": 0.0,
    "alive": True,
    "terminated": False,
    "truncated": False,
}


class ScenarioEnvironment(Cast, Environment):
    """When an episode begins, the registered agents take over founders; later ones are spawned.

    An agent joins the scenario's group that its `group` attribute or else its name gives, and
    otherwise `group`, by default the first. The other founders follow their group's policy.
    Record an episode with `environment.simulation.record(path)`.
    """

    def __init__(
        self,
        scenario: ScenarioLike = "survival",
        *,
        seed: int = 0,
        group: str | None = None,
        policy: PolicyChoice = None,
        mods: Iterable[Any] = (),
        overrides: Mapping[str, Any] | None = None,
    ) -> None:
        Cast.__init__(self, scenario, seed, policy, mods, overrides)
        Environment.__init__(self)
        self._groups = [each.name for each in self.simulation.world.blueprint.groups]
        self._default_group = self._known(self._groups[0] if group is None else group)
        self._codes: dict[Any, int] = {None: UNDECIDED}  # by everything that stands for an action
        for code, name in enumerate(self.action_names):
            self._codes |= {code: code, name: code}
        self._begun = False
        self._ids: Array | None = None  # `_entities` as an array, once it has been asked for
        self._seat()

    @property
    def state(self) -> dict[Any, Any]:
        """A copy of the world's arrays, by names such as "agent.Needs", and "tick"."""
        return {
            **self._state,
            "tick": self.simulation.tick,
            **dict(self.simulation.state().arrays()),
        }

    def register_agent(self, agent: Agent) -> None:
        if agent.id not in self._agents:
            self._embody(agent, take_over=not self._begun)
        super().register_agent(agent)

    def unregister_agent(self, agent: Any) -> None:
        """Its entity leaves the world."""
        name = getattr(agent, "id", agent)
        if name in self._agents:
            if self.is_alive(name):
                self.simulation.apply("remove", entity=self._entities[name])
            del self._names[self._entities.pop(name)]
            self._finished.discard(name)
            self._ids = None
        super().unregister_agent(name)

    def reset(self, *, seed: int | None = None) -> dict[Any, Any]:
        """Begin an episode: on `seed`, or else on the next one. Every agent lives again."""
        self._restart(seed)
        self._begun = True
        return self.state

    def is_alive(self, agent: Any) -> bool:
        return self._row(agent) >= 0

    def observe(self, agent: Any) -> Array:
        """float32 [observation size]; zeros once the agent is dead."""
        return _row_or_zeros(self.simulation.batch.observe().observations, self._row(agent))

    def observe_all(self, agents: dict[Any, Agent]) -> dict[Any, Any]:
        customised = getattr(self.observe, "__func__", None) is not ScenarioEnvironment.observe
        if customised or list(agents) != list(self._entities):
            return super().observe_all(agents)
        self.simulation.batch.observe()  # which may move rows, if the caller has spawned anything
        return keyed(agents, self._observations(self._members()))

    def action_mask(self, agent: Any) -> Array:
        """bool [actions]"""
        return _row_or_zeros(self.simulation.batch.observe().masks, self._row(agent))

    def step(self, actions: dict[Any, Any]) -> dict[str, Any]:
        """Play a tick. An action is a code or a name; without one, the group's policy decides.

        The actions of the dead are ignored. It is "done" when the scenario ends, or the episode
        of every registered agent has.
        """
        sim, names, before = self.simulation, list(self._entities), self._members()
        orders = before.put(self._orders(names, actions), np.full(sim.alive, UNDECIDED))
        # A policy with a memory must see every tick, even one in which it is overruled.
        remembering = any(each and each.memory_size for each in sim.batch.policies.by_group)
        sim.play(orders, consult_policies=remembering or UNDECIDED in orders)
        self._begun = True
        report = self._report(names, before.ids)
        infos = [_RUNNING.copy() for _ in names]
        for info, mask in zip(infos, report.masks, strict=False):
            info["action_mask"] = mask
        for place in report.members.dead.tolist():
            infos[place]["alive"] = False
        if np.count_nonzero(endings := report.endings):
            self._finished.update(names[place] for place in endings.nonzero()[0].tolist())
            endings[before.dead] = Ending.RUNNING.value  # a death is reported once
            for place in endings.nonzero()[0].tolist():
                infos[place][Ending(endings[place]).name.lower()] = True
        return {
            "rewards": keyed(self._entities, report.rewards.tolist()),
            "done": sim.done or 0 < len(self._finished) == len(names),
            "info": keyed(self._entities, report.complete(infos)),
        }

    def _seat(self) -> None:
        agents = self.simulation.world.agents
        self._spare: dict[str, list[int]] = {name: [] for name in self._groups}  # oldest last
        founders = agents.ids[::-1].tolist(), agents.raw[Team]["group"][::-1].tolist()
        for entity, group in zip(*founders, strict=True):
            self._spare[self._groups[group]].append(entity)
        self._finished: set[Any] = set()  # the agents whose episode has ended
        self._ids = None
        for agent in self._agents.values():
            self._embody(agent, take_over=True)

    def _embody(self, agent: Agent, *, take_over: bool) -> None:
        name = agent.id
        named = name if name in self._spare else self._default_group
        group = self._known(getattr(agent, "group", None) or named)
        spare, entity = self._spare[group], None
        while take_over and spare and entity is None:
            entity = spare.pop()
            entity = entity if self._row_of(entity) >= 0 else None  # the caller may have removed it
        self._name(entity or self.simulation.apply("add_agent", group=group), name)
        self._ids = None

    def _known(self, group: str) -> str:
        if group not in self._groups:
            raise unknown("group", group, self._groups)
        return group

    def _members(self) -> Members:
        if self._ids is None:
            self._ids = np.array(list(self._entities.values()), np.int32)
        return Members(self.simulation.world.agents, self._ids)

    def _row(self, agent: Any) -> int:
        return self._row_of(self.entity_of(agent))

    def _row_of(self, entity: int) -> int:
        """`Table.find` for one entity, at a tenth of the cost."""
        ids = self.simulation.world.agents.ids.data
        row = bisect_left(ids, entity)
        return row if row < len(ids) and ids[row] == entity else -1

    def _orders(self, names: list[Any], actions: dict[Any, Any]) -> Array:
        """A code, or UNDECIDED, for each of `names`."""
        chosen: Any = actions.values()
        if list(actions) != names:
            for name in actions.keys() - self._agents.keys():
                raise unknown("agent", name, map(str, self._agents))
            chosen = list(map(actions.get, names))
        try:
            return np.fromiter(map(self._codes.__getitem__, chosen), np.int64, len(names))
        except (KeyError, TypeError):  # such as a tensor, or a mistake
            return np.fromiter(map(self._code, names, chosen), np.int64, len(names))

    def _code(self, name: Any, action: Any) -> int:
        try:
            return self._codes[action.__index__() if hasattr(action, "__index__") else action]
        except (KeyError, TypeError):
            if not self.is_alive(name):
                return UNDECIDED
        raise TerrariumError(
            f"The agent {name!r} chose {action!r}. An action is a number from 0 to "
            f"{len(self.action_names) - 1}, or one of {', '.join(self.action_names)}."
        )


def _row_or_zeros(array: Array, row: int) -> Array:
    return array[row].copy() if row >= 0 else np.zeros(array.shape[1], array.dtype)
