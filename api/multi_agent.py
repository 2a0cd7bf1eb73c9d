"""Agents and environments as plain classes, and the loop that joins them. Needs no NumPy."""

import itertools
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

from .engine.errors import TerrariumError

_unnamed = itertools.count(1)


class Agent:
    """Subclass it and write `act`. Its `id` is its name until one is assigned."""

    _id: Hashable = None

    def __init__(self, name: str | None = None) -> None:
        self.name = f"{type(self).__name__}-{next(_unnamed)}" if name is None else name

    @property
    def id(self) -> Any:
        return self.name if self._id is None else self._id

    @id.setter
    def id(self, value: Hashable) -> None:
        self._id = value

    def act(self, observation: Any) -> Any:
        """The action to take."""
        raise NotImplementedError(f"{type(self).__name__} must define act(self, observation).")

    def learn(self, experience: Any) -> None:
        """Yours to call, with whatever your agents learn from."""

    def reset(self) -> None:
        """Called when an episode begins."""

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.id!r}>"


class Environment:
    """Subclass it and write `step`. Keep your data in `_state`; `_agents` has the agents by id."""

    def __init__(self) -> None:
        self._state: dict[Any, Any] = {}
        self._agents: dict[Any, Agent] = {}

    @property
    def state(self) -> dict[Any, Any]:
        """A shallow copy."""
        return dict(self._state)

    @property
    def agents(self) -> dict[Any, Agent]:
        """The registered agents by id. It is a copy, so you may unregister while looping."""
        return dict(self._agents)

    def reset(self) -> Any:
        """Begin an episode. The agents stay registered."""
        self._state = {}
        return self.state

    def observe(self, agent: Agent) -> Any:
        """What the agent sees; by default, the whole state."""
        return self.state

    def observe_all(self, agents: dict[Any, Agent]) -> dict[Any, Any]:
        """What each of `agents` sees, by id. Override it if that is quicker than one by one."""
        return {name: self.observe(agent) for name, agent in agents.items()}

    def step(self, actions: dict[Any, Any]) -> dict[str, Any]:
        """Apply the actions, by agent id, and return "rewards" by id, "done" and "info"."""
        raise NotImplementedError(f"{type(self).__name__} must define step(self, actions).")

    def register_agent(self, agent: Agent) -> None:
        """Registering the same agent again changes nothing."""
        if self._agents.setdefault(agent.id, agent) is not agent:
            raise _duplicate(agent)

    def unregister_agent(self, agent: Any) -> None:
        """Takes an agent or its id. One that is not registered changes nothing."""
        self._agents.pop(getattr(agent, "id", agent), None)


class MultiAgent:
    """Steps agents together in an environment."""

    def __init__(self, agents: Iterable[Agent], environment: Environment) -> None:
        if not isinstance(environment, Environment):
            raise TerrariumError(
                'Expected an Environment, such as ScenarioEnvironment("survival"), '
                f"but got {environment!r}."
            )
        self.environment = environment
        self.step_count = 0
        self._agents: dict[Any, Agent] = {}
        self._last_rewards: dict[Any, Any] = {}
        agents = list(agents)
        ids = set()
        for agent in agents:  # before any is registered, so that a refusal changes nothing
            if agent.id in ids:
                raise _duplicate(agent)
            ids.add(agent.id)
        for agent in agents:
            self.add_agent(agent)

    @property
    def agents(self) -> list[Agent]:
        """In the order they were added. It is a copy, so you may add and remove while looping."""
        return list(self._agents.values())

    def __len__(self) -> int:
        return len(self._agents)

    def add_agent(self, agent: Agent) -> None:
        """It acts from the next step. The last step's "rewards" gains a 0 for it."""
        if isinstance(agent, type):
            raise TerrariumError(f"Pass an instance, {agent.__name__}(name), and not the class.")
        if agent.id in self._agents:
            raise _duplicate(agent)
        self.environment.register_agent(agent)
        self._agents[agent.id] = agent
        self._last_rewards.setdefault(agent.id, 0.0)

    def remove_agent(self, agent_id: Any) -> Agent | None:
        """Returns the agent, or None if there is none with that id."""
        agent_id = getattr(agent_id, "id", agent_id)
        if agent_id in self._agents:
            self.environment.unregister_agent(agent_id)
        return self._agents.pop(agent_id, None)

    def reset(self) -> dict[Any, Any]:
        """Reset the environment, then the agents. Returns their observations by id."""
        self.environment.reset()
        for agent in self.agents:
            agent.reset()
        self.step_count, self._last_rewards = 0, {}
        return self.environment.observe_all(self._agents.copy())

    def step(self) -> dict[str, Any]:
        """Everyone observes, then everyone acts, then the environment steps once.

        Returns "observations" (those acted on), "actions" and "rewards" by id, "done" and "info".
        """
        agents = self._agents.copy()  # any of these calls may add or remove some
        observations = self.environment.observe_all(agents)
        actions = {name: agent.act(observations[name]) for name, agent in agents.items()}
        result = self.environment.step(actions.copy())
        if not (isinstance(result, dict) and isinstance(result.get("rewards", {}), Mapping)):
            raise TerrariumError(
                f'{type(self.environment).__name__}.step must return a dict with "rewards" by '
                f'agent id, "done" and "info", but gave {result!r:.80}.'
            )
        self.step_count += 1
        rewards = dict(result.get("rewards", {}))
        if not list(rewards) == list(agents) == list(self._agents):
            rewards = dict.fromkeys([*agents, *self._agents], 0.0) | rewards
        self._last_rewards = rewards
        return {
            "observations": observations,
            "actions": actions,
            "rewards": rewards,
            "done": result.get("done", False),
            "info": result.get("info", {}),
        }


def _duplicate(agent: Agent) -> TerrariumError:
    return TerrariumError(
        f"There is already an agent with the id {agent.id!r}. Give each its own name or id."
    )
