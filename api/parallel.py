"""Any scenario as a PettingZoo parallel environment."""

import array
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar

import numpy as np
from gymnasium.spaces import Box, Discrete
from pettingzoo import ParallelEnv

from .cast import Cast
from .components import Team
from .engine.arrays import Array
from .engine.errors import TerrariumError, unknown
from .engine.world import Ending
from .planes import plane_names, planes
from .scenarios.ascii_map import draw_map
from .scenarios.policies import EXTERNAL, PolicySpec
from .scenarios.scenario import Scenario
from .scenarios.simulation import ScenarioLike

ByAgent = dict[str, Any]
Outcome = tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]

RENDER_MODES = ["human", "rgb_array", "ansi"]
MAX_SLOTS = 5_000_000


def parallel_env(
    scenario: ScenarioLike = "survival",
    *,
    seed: int = 0,
    policies: Mapping[str, PolicySpec] | None = None,
    fixed_slots: bool | int = False,
    add_group_reward: bool = False,
    render_mode: str | None = None,
    mods: Iterable[Any] = (),
    overrides: Mapping[str, Any] | None = None,
) -> "ScenarioParallelEnv":
    """`policies` names the groups that act by themselves, and so are not among the agents.

    `fixed_slots`, True or a number, is for libraries that cannot take births and deaths.
    Group reward is in each agent's info; `add_group_reward` adds it to the reward as well.
    """
    scenario = Scenario.load(scenario, overrides=overrides, mods=mods)
    arguments = scenario, seed, policies or {}, add_group_reward, render_mode
    if fixed_slots is False:
        return ScenarioParallelEnv(*arguments)
    return FixedSlotEnv(*arguments, slots=None if fixed_slots is True else fixed_slots)


class ScenarioParallelEnv(Cast, ParallelEnv):  # type: ignore[misc]
    """Agents are named "GROUP_N", or "GROUP" alone if it has one founder.

    A newborn gets a new name, which joins `agents` and `possible_agents`.
    """

    metadata: ClassVar = {"name": "terrarium_v1", "render_modes": RENDER_MODES, "render_fps": 20}

    def __init__(
        self,
        scenario: Scenario,
        seed: int,
        policies: Mapping[str, PolicySpec],
        add_group_reward: bool,
        render_mode: str | None,
    ) -> None:
        if render_mode is not None and render_mode not in RENDER_MODES:
            raise unknown("render mode", render_mode, RENDER_MODES)
        blueprint = scenario.blueprint
        specs = {group.name: EXTERNAL for group in blueprint.groups} | dict(policies)
        super().__init__(scenario, seed, specs)
        self.render_mode = render_mode
        self._add_group_reward = add_group_reward
        self._controlled = np.array([specs[group.name] == EXTERNAL for group in blueprint.groups])
        self._idle = max(self.simulation.world.action_code("NOOP"), 0)
        low, high = blueprint.observation_bounds()  # the dead, and the blind, observe zeros
        self._observation_space = Box(np.minimum(low, 0), np.maximum(high, 0), dtype=np.float32)
        self._action_space = Discrete(len(self.action_names))
        self.state_planes = plane_names(blueprint)
        self._screen: Any = None
        self.possible_agents: list[str] = []
        self._seat()
        if not self.agents:
            raise TerrariumError("No agent is left for the caller to control.")

    def observation_space(self, agent: str) -> Box:
        return self._observation_space

    def action_space(self, agent: str) -> Any:
        return self._action_space

    @property
    def state_space(self) -> Box:
        world = self.simulation.world
        shape = world.height, world.width, len(self.state_planes)
        return Box(-np.inf, np.inf, shape, np.float32)

    def state(self) -> Array:
        """The whole map, float32 [height, width, planes] with y up; `state_planes` names them."""
        return planes(self.simulation.world)

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[ByAgent, ByAgent]:
        """Begin an episode: on `seed`, or else on the next one."""
        self._restart(seed)
        names, report = self._playing, self._report(self._playing, self._ids)
        return _by_name(names, report.observations), _by_name(names, report.infos)

    def step(self, actions: Mapping[str, Any]) -> Outcome:
        """Play a tick. Every agent needs an action; those of any others are ignored."""
        sim = self.simulation
        if not self._playing:
            raise TerrariumError("The episode is over. Call reset() to begin the next.")
        self._play(self._codes(actions))
        if not sim.done:
            self._admit_newcomers()
        names, report = self._playing, self._report(self._playing, self._ids)
        rewards = (
            report.rewards + report.group_rewards if self._add_group_reward else report.rewards
        )
        blank = self._nobody  # filling a copy is quicker than growing a new dict
        observations, earned, terminated, truncated, infos = (blank.copy() for _ in range(5))
        observations.update(zip(names, report.observations, strict=True))
        earned.update(zip(names, rewards.tolist(), strict=True))
        infos.update(zip(names, report.infos, strict=True))
        if report.endings.any():
            for index in report.endings.nonzero()[0].tolist():
                ended = terminated if report.endings[index] == Ending.TERMINATED else truncated
                ended[names[index]] = True
            staying = np.flatnonzero(report.endings == Ending.RUNNING.value)
            self._set_playing([names[index] for index in staying.tolist()], self._ids[staying])
        if self.render_mode == "human":
            self.render()
        return observations, earned, terminated, truncated, infos

    def render(self) -> Any:
        """uint8 [height, width, 3] for "rgb_array", text for "ansi"; "human" shows a window."""
        world = self.simulation.world
        if self.render_mode is None:
            raise TerrariumError(f"Pass a render_mode to parallel_env: {', '.join(RENDER_MODES)}.")
        if self.render_mode == "ansi":
            symbols = [chr(ord("A") + index % 26) for index in range(len(self._controlled))]
            return draw_map(world.view(), symbols)
        frame = self.simulation.render()
        return frame if self.render_mode == "rgb_array" else self._show(frame)

    def close(self) -> None:
        if self._screen is not None:
            from matplotlib import pyplot

            pyplot.close(self._screen.figure)
            self._screen = None

    def _show(self, frame: Array) -> None:
        from matplotlib import pyplot

        if self._screen is None:
            figure = pyplot.figure(f"Terrarium: {self.simulation.scenario.name}")
            self._screen = figure.add_axes((0, 0, 1, 1), xticks=[], yticks=[]).imshow(frame)
        self._screen.set_data(frame)
        pyplot.pause(1 / self.metadata["render_fps"])  # type: ignore[operator]

    def _seat(self) -> None:
        self._serials: Counter[str] = Counter()
        self._next_id = 0  # every agent with a lower id has been seen
        self.possible_agents.clear()  # in place, since wrappers keep the list
        self._set_playing([], np.zeros(0, np.int32))
        self._admit_newcomers()

    def _set_playing(self, names: list[str], ids: Array) -> None:
        self._playing, self._ids = names, ids
        self._nobody: ByAgent = dict.fromkeys(names, False)
        self.agents = list(names)

    def _admit_newcomers(self) -> None:
        world = self.simulation.world
        agents, groups = world.agents, world.blueprint.groups
        if len(agents) == 0 or agents.ids[-1] < self._next_id:
            return
        group = agents.raw[Team]["group"]
        rows = np.flatnonzero((agents.ids >= self._next_id) & self._controlled[group])
        self._next_id = int(agents.ids[-1]) + 1
        alone = {each.name for each in groups if each.founders == 1}
        names = []
        for entity, index in zip(agents.ids[rows].tolist(), group[rows].tolist(), strict=True):
            name = stem = groups[index].name
            while name in self._entities or (name in alone) != (name == stem) or not name:
                name = f"{stem}_{self._serials[stem]}"
                self._serials[stem] += 1
            self._name(entity, name)
            names.append(name)
        self._announce(names)
        self._set_playing(self._playing + names, np.concatenate([self._ids, agents.ids[rows]]))

    def _announce(self, names: list[str]) -> None:
        self.possible_agents += names

    def _codes(self, actions: Mapping[str, Any]) -> Array:
        try:
            codes = list(map(actions.__getitem__, self._playing))
        except KeyError as error:
            raise TerrariumError(f"There is no action for the agent {error}.") from None
        try:
            return np.frombuffer(array.array("q", codes), np.int64)  # quicker than np.array
        except (TypeError, OverflowError):
            raise TerrariumError("Each agent's action must be one whole number.") from None

    def _play(self, codes: Array) -> None:
        sim = self.simulation
        agents = sim.world.agents
        if len(agents) == len(self._ids) and (agents.ids == self._ids).all():
            return sim.step(codes, consult_policies=False)
        # Some have a policy, have ended their episode, or came or went since the last step.
        ours = agents.ids[self._controlled[agents.raw[Team]["group"]]].tolist()
        chosen = dict(zip(self._ids.tolist(), codes.tolist(), strict=True))
        sim.step({entity: chosen.get(entity, self._idle) for entity in ours})


class FixedSlotEnv(ScenarioParallelEnv):
    """The agents are "slot_0", "slot_1", …, and all of them last the whole episode.

    An agent of the world keeps one slot for life, which then stays empty for a step. An empty slot
    observes zeros and earns nothing. A slot's info has "alive", "agent_id" (its holder's, or 0) and
    "ended" (true once, on the step its holder dies or otherwise ends its episode). It has no text,
    since these libraries make tensors of it.
    """

    def __init__(self, scenario: Scenario, *arguments: Any, slots: int | None) -> None:
        super().__init__(scenario, *arguments)
        if slots is None:
            slots = max(len(self._playing), scenario.blueprint.population_limit)
        if not isinstance(slots, int | np.integer) or not 0 < slots <= MAX_SLOTS:
            raise TerrariumError(f"fixed_slots must be True or from 1 to {MAX_SLOTS:,}.")
        self._slots = [f"slot_{index}" for index in range(slots)]
        self.possible_agents = list(self._slots)
        self.reset()

    def entity_of(self, agent: Any) -> int:
        """Takes a slot that has a holder, or the holder's name."""
        return super().entity_of(self._holders.get(agent) or agent)

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[ByAgent, ByAgent]:
        self._holders: dict[str, str] = {}  # by slot
        observations, infos = super().reset(seed)
        self.possible_agents[:] = self.agents = list(self._slots)
        return self._by_slot(observations, infos)

    def step(self, actions: Mapping[str, Any]) -> Outcome:
        for slot in self._holders.keys() - actions.keys():
            raise TerrariumError(f"There is no action for the agent {slot!r}.")
        observations, rewards, terminated, truncated, infos = super().step(
            {name: actions[slot] for slot, name in self._holders.items()}
        )
        observations, infos = self._by_slot(observations, infos)
        rewards = {slot: rewards.get(self._holders.get(slot, ""), 0.0) for slot in self._slots}
        over = not self._playing
        cut_off = over and any(truncated.values())
        slot_terminated = dict.fromkeys(self._slots, over and not cut_off)
        for slot, name in list(self._holders.items()):
            if terminated[name] or truncated[name]:
                del self._holders[slot]
                alive = self.simulation.world.agents.find(0, infos[slot]["agent_id"])[0] >= 0
                infos[slot].update(ended=True, alive=bool(alive))
                infos[slot]["action_mask"][self._idle] |= not alive
                slot_terminated[slot] = over and terminated[name]
        slot_truncated = {slot: over and not ended for slot, ended in slot_terminated.items()}
        self.agents = [] if over else list(self._slots)
        return observations, rewards, slot_terminated, slot_truncated, infos

    def _announce(self, names: list[str]) -> None:
        """The slots are the only possible agents."""

    def _by_slot(self, observations: ByAgent, infos: ByAgent) -> tuple[ByAgent, ByAgent]:
        """Seat the newcomers, and then give every slot an observation and an info."""
        holders, seated = self._holders, set(self._holders.values())
        newcomers = [name for name in observations if name not in seated]
        free = [slot for slot in self._slots if slot not in holders]
        if len(newcomers) > len(free):
            raise TerrariumError(
                f"The world has more agents than the {len(self._slots)} slots. "
                "Pass a larger `fixed_slots`."
            )
        holders.update(zip(free, newcomers, strict=False))
        seen = np.zeros((len(self._slots), *self._observation_space.shape), np.float32)
        # Learners cannot sample from an empty mask, so an empty slot may idle.
        idle = (np.arange(len(self.action_names)) == self._idle).astype(np.int8)
        sample = next(iter(infos.values()))
        blank = {key: type(v)() for key, v in sample.items() if isinstance(v, int | float)}
        told = {}
        for index, slot in enumerate(self._slots):
            if name := holders.get(slot):
                seen[index] = observations[name]
                info = {key: infos[name][key] for key in (*blank, "action_mask")}
            else:
                info = {**blank, "action_mask": idle.copy()}
            entity = self._entities.get(name, 0)
            told[slot] = {**info, "alive": entity > 0, "agent_id": entity, "ended": False}
        return _by_name(self._slots, seen), told


def _by_name(names: list[str], values: Any) -> ByAgent:
    return dict(zip(names, values, strict=True))
