"""Any scenario as a PettingZoo parallel environment."""

import struct
from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import compress
from operator import itemgetter
from typing import Any, ClassVar

import numpy as np
from gymnasium.spaces import Box, Discrete
from pettingzoo import ParallelEnv

from .cast import Cast, Members, Report, keyed
from .components import Team
from .engine.arrays import Array
from .engine.errors import TerrariumError, unknown
from .engine.world import UNDECIDED, Ending
from .planes import plane_names, planes
from .scenarios.ascii_map import draw_map
from .scenarios.policies import EXTERNAL, PolicySpec, external_except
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
        blueprint, specs = scenario.blueprint, external_except(scenario, policies)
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
        if not self._playing:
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
        observations, *_, infos = self._outcome(self._report(self._playing, self._ids))
        return observations, infos

    def step(self, actions: Mapping[str, Any]) -> Outcome:
        """Play a tick. Every agent needs an action; those of any others are ignored."""
        if not self._playing:
            raise TerrariumError("The episode is over. Call reset() to begin the next.")
        self._play(self._codes(actions))
        if not self.simulation.done:
            self._admit_newcomers()
        report = self._report(self._playing, self._ids)
        outcome = self._outcome(report)
        if np.count_nonzero(report.endings):
            self._dismiss(report.endings)
        if self.render_mode == "human":
            self.render()
        return outcome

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
        self._serials: defaultdict[str, int] = defaultdict(int)
        self._next_id = 0  # every agent with a lower id has been seen
        self._playing: list[str] = []  # the names of those whose episode goes on
        self._ids = np.zeros(0, np.int32)  # theirs
        self._keys: ByAgent = {}  # False under the key that the caller knows each of them by
        self._open_roster()
        self._admit_newcomers()

    def _admit_newcomers(self) -> None:
        world = self.simulation.world
        agents, groups = world.agents, world.blueprint.groups
        if len(agents) == 0 or agents.ids[-1] < self._next_id:
            return
        group = agents.raw[Team]["group"]
        rows = np.flatnonzero((agents.ids >= self._next_id) & self._controlled[group])
        alone = {each.name for each in groups if each.founders == 1}
        names = []
        for entity, index in zip(agents.ids[rows].tolist(), group[rows].tolist(), strict=True):
            name = stem = groups[index].name
            while name in self._entities or (name in alone) != (name == stem) or not name:
                name = f"{stem}_{self._serials[stem]}"
                self._serials[stem] += 1
            self._name(entity, name)
            names.append(name)
        self._enrol(names)  # if this refuses them, they are newcomers again at the next step
        self._next_id = int(agents.ids[-1]) + 1
        self._playing, self._ids = self._playing + names, np.append(self._ids, agents.ids[rows])

    def _codes(self, actions: Mapping[str, Any]) -> Array:
        count, last = len(self._keys), len(self.action_names) - 1
        try:  # several times as quick as np.array over a list
            chosen = itemgetter(*self._keys)(actions)
            packed = struct.pack(f"{count}q", *chosen if count > 1 else [chosen])
        except KeyError as error:
            raise TerrariumError(f"There is no action for the agent {error}.") from None
        except (TypeError, IndexError, struct.error):
            raise TerrariumError(
                "Expected a dict in which each agent's action is one whole number."
            ) from None
        codes, unsigned = np.frombuffer(packed, np.int64), np.frombuffer(packed, np.uint64)
        if unsigned[worst := unsigned.argmax()] > last:  # as is any code below 0
            raise TerrariumError(
                f"The agent {list(self._keys)[worst]!r} chose {codes[worst]}. "
                f"Actions go from 0 to {last}."
            )
        return codes

    def _play(self, codes: Array) -> None:
        agents = self.simulation.world.agents
        members = Members(agents, self._ids)
        if members.are_everyone:
            return self.simulation.play(codes, consult_policies=False)
        # Some have a policy, have ended their episode, or came or went since the last step.
        otherwise = np.where(self._controlled, self._idle, UNDECIDED)[agents.raw[Team]["group"]]
        self.simulation.play(members.put(codes, otherwise))

    def _rewards(self, report: Report) -> Array:
        return report.rewards + report.group_rewards if self._add_group_reward else report.rewards

    # The fixed-slot form replaces the rest.

    def _open_roster(self) -> None:
        self.possible_agents.clear()  # in place, since wrappers keep the list
        self.agents: list[str] = []

    def _enrol(self, names: list[str]) -> None:
        self._keys.update(dict.fromkeys(names, False))
        self.possible_agents += names
        self.agents = list(self._keys)

    def _dismiss(self, endings: Array) -> None:
        for place in endings.nonzero()[0].tolist():
            del self._keys[self._playing[place]]
        self._playing, self.agents = list(self._keys), list(self._keys)
        self._ids = self._ids[endings == Ending.RUNNING.value]

    def _outcome(self, report: Report) -> Outcome:
        blank, names = self._keys, self._playing
        terminated, truncated = blank.copy(), blank.copy()
        for place in report.endings.nonzero()[0].tolist():
            ended = terminated if report.endings[place] == Ending.TERMINATED.value else truncated
            ended[names[place]] = True
        infos = [{"action_mask": mask, "group_reward": 0.0} for mask in report.masks]
        return (
            keyed(blank, self._observations(report.members)),
            keyed(blank, self._rewards(report).tolist()),
            terminated,
            truncated,
            keyed(blank, report.complete(infos)),
        )


class FixedSlotEnv(ScenarioParallelEnv):
    """The agents are "slot_0", "slot_1", …, and all of them last the whole episode.

    An agent of the world keeps one slot for life, which then stays empty for a step. An empty slot
    observes zeros and earns nothing. A slot's info has "alive", "agent_id" (its holder's, or 0) and
    "ended" (true once, on the step its holder dies or otherwise ends its episode). It has no text,
    since these libraries make tensors of it.
    """

    def __init__(self, scenario: Scenario, *arguments: Any, slots: int | None) -> None:
        if slots is not None and not (
            isinstance(slots, int | np.integer) and 0 < slots <= MAX_SLOTS
        ):
            raise TerrariumError(f"fixed_slots must be True or from 1 to {MAX_SLOTS:,}.")
        self._slot_count = slots
        super().__init__(scenario, *arguments)

    def entity_of(self, agent: Any) -> int:
        """Takes a slot that has a holder, or the holder's name."""
        return super().entity_of(self._holders.get(agent, agent))

    def _open_roster(self) -> None:
        if not self.possible_agents:
            blueprint = self.simulation.world.blueprint
            founders = sum(compress((each.founders for each in blueprint.groups), self._controlled))
            slots = self._slot_count or max(founders, blueprint.population_limit)
            self.possible_agents += (f"slot_{index}" for index in range(slots))
            self._slots: ByAgent = dict.fromkeys(self.possible_agents, False)
        self.agents = list(self._slots)
        self._holders: dict[str, str] = {}  # by slot
        self._seats = np.zeros(0, np.int64)  # beside `_playing`, the numbers of their slots

    def _enrol(self, names: list[str]) -> None:
        free = np.delete(np.arange(len(self._slots)), self._seats)[: len(names)]
        if len(free) < len(names):
            raise TerrariumError(
                f"The world has more agents than the {len(self._slots)} slots. "
                "Pass a larger `fixed_slots`."
            )
        self._seats = np.append(self._seats, free)
        for seat, name in zip(free.tolist(), names, strict=True):
            self._keys[f"slot_{seat}"], self._holders[f"slot_{seat}"] = False, name

    def _dismiss(self, endings: Array) -> None:
        for seat in self._seats[endings.nonzero()].tolist():
            del self._keys[f"slot_{seat}"], self._holders[f"slot_{seat}"]
        staying = endings == Ending.RUNNING.value
        self._playing = list(self._holders.values())
        self._ids, self._seats = self._ids[staying], self._seats[staying]
        if not self._playing:
            self.agents = []

    def _outcome(self, report: Report) -> Outcome:
        blank, endings = self._slots, report.endings
        alive = np.ones(len(endings), bool)
        alive[report.members.dead] = False
        masks = self._by_slot(report.masks)
        masks[:, self._idle] |= ~self._by_slot(alive)  # learners cannot sample from an empty mask
        columns = map(self._by_slot, (report.group_rewards, alive, self._ids, endings != 0))
        infos = [
            {
                "action_mask": mask,
                "group_reward": shared,
                "alive": lives,
                "agent_id": entity,
                "ended": ended,
            }
            for mask, shared, lives, entity, ended in zip(
                masks, *(column.tolist() for column in columns), strict=True
            )
        ]
        for key, values in report.details.items():
            if isinstance(values[0], int | float):
                for info, value in zip(
                    infos, self._by_slot(np.array(values)).tolist(), strict=True
                ):
                    info[key] = value
        terminated, truncated = blank.copy(), blank.copy()
        if endings.all():  # an empty slot is truncated if any other is
            final = np.full(len(blank), endings.max())
            final[self._seats] = endings
            terminated, truncated = (
                keyed(blank, (final == ending).tolist())
                for ending in (Ending.TERMINATED, Ending.TRUNCATED)
            )
        return (
            keyed(blank, self._by_slot(self._observations(report.members))),
            keyed(blank, self._by_slot(self._rewards(report)).tolist()),
            terminated,
            truncated,
            keyed(blank, infos),
        )

    def _by_slot(self, values: Array) -> Array:
        """From a row for each playing agent to a row for each slot, zero where it is empty."""
        spread = np.zeros((len(self._slots), *values.shape[1:]), values.dtype)
        spread[self._seats] = values
        return spread
