"""Any scenario as an `Environment`, in which each registered agent is a real entity."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from .cast import Cast
from .components import Team
from .engine.arrays import Array
from .engine.errors import TerrariumError, unknown
from .engine.world import Ending
from .multi_agent import Agent, Environment
from .scenarios.policies import PolicyChoice
from .scenarios.simulation import ScenarioLike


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
        self._begun = False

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

    def action_mask(self, agent: Any) -> Array:
        """bool [actions]"""
        return _row_or_zeros(self.simulation.batch.observe().masks, self._row(agent))

    def step(self, actions: dict[Any, Any]) -> dict[str, Any]:
        """Play a tick. An action is a code or a name; without one, the group's policy decides.

        The actions of the dead are ignored. It is "done" when the scenario ends, or the episode
        of every registered agent has.
        """
        for name in actions.keys() - self._agents.keys():
            raise unknown("agent", name, map(str, self._agents))
        sim, names = self.simulation, list(self._agents)
        ids = np.array([self._entities[name] for name in names], np.int64)
        lived = sim.world.agents.find(0, ids) >= 0
        sim.step(
            {
                entity: self._code(name, actions[name])
                for name, entity, lives in zip(names, ids.tolist(), lived, strict=True)
                if lives and actions.get(name) is not None
            }
        )
        self._begun = True
        report = self._report(names, ids)
        for info, alive, ending in zip(
            report.infos, report.alive, report.endings * lived, strict=True
        ):
            info["alive"] = bool(alive)
            info["terminated"] = bool(ending == Ending.TERMINATED)
            info["truncated"] = bool(ending == Ending.TRUNCATED)
        return {
            "rewards": dict(zip(names, report.rewards.tolist(), strict=True)),
            "done": sim.done or bool(names and report.endings.all()),
            "info": dict(zip(names, report.infos, strict=True)),
        }

    def _seat(self) -> None:
        for agent in self._agents.values():
            self._embody(agent, take_over=True)

    def _embody(self, agent: Agent, *, take_over: bool) -> None:
        named = agent.id if agent.id in self._groups else self._default_group
        group = self._known(getattr(agent, "group", None) or named)
        agents, entity = self.simulation.world.agents, None
        if take_over:
            members = agents.ids[agents.raw[Team]["group"] == self._groups.index(group)]
            entity = next((each for each in members.tolist() if each not in self._names), None)
        self._name(entity or self.simulation.apply("add_agent", group=group), agent.id)

    def _known(self, group: str) -> str:
        if group not in self._groups:
            raise unknown("group", group, self._groups)
        return group

    def _row(self, agent: Any) -> int:
        return int(self.simulation.world.agents.find(0, self.entity_of(agent))[0])

    def _code(self, name: Any, action: Any) -> int:
        names = self.action_names
        if isinstance(action, str) and action in names:
            return names.index(action)
        if hasattr(action, "__index__") and np.ndim(action) == 0 and 0 <= action < len(names):
            return int(action)
        raise TerrariumError(
            f"The agent {name!r} chose {action!r}. An action is a number from 0 to "
            f"{len(names) - 1}, or one of {', '.join(names)}."
        )


def _row_or_zeros(array: Array, row: int) -> Array:
    return array[row].copy() if row >= 0 else np.zeros(array.shape[1], array.dtype)
