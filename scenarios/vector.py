"""A batch as fixed arrays [worlds, slots, …] that resets itself: the interface for training."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from ..components import Reward, Team, Turn
from ..engine.arrays import Array, signed, unsigned, unsigned32
from ..engine.errors import TerrariumError
from ..engine.jit import lean_kernel
from ..engine.launch import Launch
from ..engine.schema import Column, Storage
from ..engine.table import ID
from ..engine.world import UNDECIDED, Ending, World
from .batch import Batch
from .policies import EXTERNAL, PolicySpec
from .scenario import Scenario
from .simulation import ScenarioLike

SLOT = "slot"  # the column that holds world × slots + slot, or -1
MAX_OBSERVATION_BYTES = 16 * 2**30


class _Slots(NamedTuple):
    """What each slot reports, all [worlds × slots]."""

    alive: Array
    agent_id: Array
    group: Array
    reward: Array
    group_reward: Array
    terminated: Array
    truncated: Array


class _Desk(NamedTuple):
    """What the kernels here work with. Each does the whole batch, and ignores its range."""

    starts: Array
    ids: Array
    team: Array
    reward: Array
    turn: Array
    held: Array  # the SLOT column
    clock: Array
    controlled: Array  # per group
    actions: Array  # per slot
    chosen: Array  # per agent
    rows: Array  # per agent, its row of the observation buffer
    done: Array  # per world
    slots: _Slots
    width: int  # slots in a world
    action_count: int
    ticks: int


class VectorEnv:
    """Each agent keeps one slot for life. After a death the slot is empty for a step.

    World `w` plays the seeds `seed + w`, `seed + w + worlds`, and so on. It starts the next when
    its episode ends or it has none of the caller's agents left.
    """

    def __init__(
        self,
        scenario: ScenarioLike = "survival",
        worlds: int = 1,
        *,
        seed: int = 0,
        threads: int = 1,
        slots: int | None = None,
        copy: bool = True,
        policies: Mapping[str, PolicySpec] | None = None,
        mods: Iterable[Any] = (),
        overrides: Mapping[str, Any] | None = None,
    ) -> None:
        """`policies` names the groups that act by themselves, and so have no slots."""
        self.scenario = Scenario.load(scenario, overrides=overrides, mods=mods)
        blueprint = self.scenario.blueprint
        specs = {group.name: EXTERNAL for group in blueprint.groups} | dict(policies or {})
        self.batch = Batch(self.scenario, range(seed, seed + worlds), policy=specs, threads=threads)
        self._controlled = np.array([policy is None for policy in self.batch.policies.by_group])
        founders = np.array([group.founders for group in blueprint.groups])[self._controlled].sum()
        self._has_policies = not self._controlled.all()
        if not founders:
            raise TerrariumError("No agent is left for the caller to control.")
        self.worlds, self.copy = worlds, copy
        self.slots = max(int(founders), blueprint.population_limit) if slots is None else slots
        self.observation_size, self.action_names = (
            blueprint.observation_size,
            tuple(blueprint.actions),
        )
        self._total = total = worlds * self.slots
        if not 0 < total * max(self.observation_size, 1) * 4 <= MAX_OBSERVATION_BYTES:
            raise TerrariumError(
                "worlds × slots must be positive, with under 16 GiB of observations."
            )
        self._observations = np.zeros((total, self.observation_size), np.float32)
        self._masks = np.zeros((total, len(self.action_names)), bool)
        kinds = bool, np.int32, np.int16, np.float32, np.float32, bool, bool
        self._slots = _Slots(*(np.zeros(total, kind) for kind in kinds))
        self._shaped = _Slots(*(array.reshape(worlds, self.slots) for array in self._slots))
        self._done = np.zeros(worlds, bool)
        self._rows = np.zeros(0, np.int32)  # for each agent, its row of the two buffers
        self._chosen = np.zeros(0, np.int64)  # for each agent, its action
        self._actions = np.zeros((worlds, self.slots), np.int64)
        self._gather, self._assign, self._report = (
            Launch(kernel, self._desk) for kernel in (_gather, _assign, _report)
        )
        self._shaped_observations, self._shaped_masks = map(
            self._view, (self._observations, self._masks)
        )
        self._seated_version = -1
        self._final: dict[str, Array] = {}
        self._final_worlds = np.zeros(0, np.int64)
        self._played = False
        self.batch.world.agents.add_column(
            SLOT, Column(SLOT, np.full(1, -1, np.int32), Storage.PRIVATE)
        )
        self._seat()

    @property
    def single_observation_space(self) -> Any:
        from gymnasium.spaces import Box

        return Box(*self.scenario.blueprint.observation_bounds(), dtype=np.float32)

    @property
    def single_action_space(self) -> Any:
        from gymnasium.spaces import Discrete

        return Discrete(len(self.action_names))

    def reset(self, *, seed: int | None = None) -> tuple[Array, dict[str, Any]]:
        """Start every world afresh: from `seed`, or else on the next seed of each."""
        self._done[:] = True  # frees the slots that the last deaths were holding
        if seed is not None:
            self._restart(np.arange(self.worlds), range(seed, seed + self.worlds))
        elif self._played:
            self._restart(np.arange(self.worlds))
        self._played = False
        self._done[:] = False
        self._slots.group_reward[:] = self._slots.terminated[:] = 0
        self.batch.observe()
        return self._keep(self._shaped_observations), self._info()

    def step(self, actions: Any) -> tuple[Array, Array, Array, Array, dict[str, Any]]:
        """Play a tick. The actions of empty slots are ignored.

        Where `info["done"]` is set, the observations and the rest of `info` are the next episode's,
        and `info["final_observation"]` has the last ones of the episode that ended.
        """
        batch, slots = self.batch, self._slots
        agents = batch.world.agents
        self._seat()
        batch.step(self._orders(actions), consult_policies=self._has_policies)
        self._played = True
        (any_done,) = self._report(batch.world, 1)
        for gone in agents.removed:
            _report_deaths(slots, self._observations, self._masks, gone[SLOT], gone[Reward])
        self._seat()
        final = {}
        if any_done:
            done = self._done.nonzero()[0]
            final = self._last_look(done)
            self._restart(done)
        batch.observe()
        keep, shaped = self._keep, self._shaped
        outcome = keep(shaped.reward), keep(shaped.terminated), keep(shaped.truncated)
        return keep(self._shaped_observations), *outcome, self._info() | final

    def snapshot(self) -> list[Any]:
        """A `State` per world, from which `restore` continues exactly."""
        return [self.batch.world.view(index, private=True).copy() for index in range(self.worlds)]

    def restore(self, states: list[Any]) -> tuple[Array, dict[str, Any]]:
        """Returns what `reset` does."""
        if len(states) != self.worlds:
            raise TerrariumError(f"Expected {self.worlds} states, but got {len(states)}.")
        for index, state in enumerate(states):
            held = state.agents.get(SLOT, np.zeros(0, np.int32))
            held = held[held >= 0]
            if (held // self.slots != index).any() or len(np.unique(held)) < len(held):
                raise TerrariumError("The states come from an environment with other slots.")
            self.batch.restore(index, state)
        self._done[:] = True
        self._vacate(np.arange(self.worlds))
        self._played = False
        result = self.reset()
        self._played = True
        return result

    def close(self) -> None:
        """Nothing needs closing; trainers expect the method."""

    def _orders(self, actions: Any) -> Array:
        actions = np.asarray(actions)
        if actions.shape != (self.worlds, self.slots) or actions.dtype.kind not in "iu":
            raise TerrariumError(
                f"Expected whole numbers of shape {(self.worlds, self.slots)}, but got "
                f"{actions.dtype} of shape {actions.shape}."
            )
        self._actions[:] = actions
        world = self.batch.world
        (wrong,) = self._gather(world, 1)
        if wrong >= 0:
            index, slot = divmod(wrong, self.slots)
            raise TerrariumError(
                f"actions[{index}, {slot}] is {actions[index, slot]}. Actions go from 0 to "
                f"{len(self.action_names) - 1}."
            )
        return self._chosen[: len(world.agents)]

    def _last_look(self, done: Array) -> dict[str, Array]:
        """The observations and masks of the worlds that are about to reset; zero for the others."""
        if self._shaped.alive[done].any():
            self.batch.glance(self._done)
        now = {
            "final_observation": self._shaped_observations,
            "final_action_mask": self._shaped_masks,
        }
        if self.copy or not self._final:
            self._final = {name: np.zeros(last.shape, last.dtype) for name, last in now.items()}
        else:
            for kept in self._final.values():
                kept[self._final_worlds] = 0
        for name, last in now.items():
            self._final[name][done] = last[done]
        self._final_worlds = done
        return self._final

    def _restart(self, worlds: Array, seeds: Iterable[int] | None = None) -> None:
        following = self.batch.world.seed[worlds] + self.worlds
        self.batch.reset(worlds, following if seeds is None else seeds)
        self._vacate(worlds)

    def _vacate(self, worlds: Array) -> None:
        for array in (self._shaped_observations, self._shaped_masks, *self._shaped[:3]):
            array[worlds] = 0
        self._seat()

    def _seat(self) -> None:
        """Give newcomers slots, and tell perception where to write."""
        world = self.batch.world
        if self._seated_version == world.agents.version:
            return
        capacity = world.agents.capacity
        if len(self._rows) < capacity:
            self._rows, self._chosen = np.zeros(capacity, np.int32), np.zeros(capacity, np.int64)
            if self._has_policies:  # their agents observe in rows beyond the slots
                extra = (0, self._total + capacity - len(self._masks)), (0, 0)
                self._observations = np.pad(self._observations, extra)
                self._masks = np.pad(self._masks, extra)
            self._shaped_observations = self._view(self._observations)
            self._shaped_masks = self._view(self._masks)
            self.batch.senses.place(self._observations, self._masks, self._rows)
        if not self._assign(world, 1)[0]:
            raise TerrariumError(
                f"A world has more agents than the {self.slots} slots. Pass a larger `slots`."
            )
        self._seated_version = world.agents.version

    def _desk(self, world: World) -> tuple[_Desk]:
        columns = world.agents.starts, *world.agents.stored(ID, Team, Reward, Turn, SLOT)
        buffers = self._controlled, self._actions.ravel(), self._chosen, self._rows, self._done
        sizes = self.slots, len(self.action_names), self.scenario.ticks
        return (_Desk._make((*columns, world.clock, *buffers, self._slots, *sizes)),)

    def _view(self, buffer: Array) -> Array:
        return buffer[: self._total].reshape(self.worlds, self.slots, buffer.shape[1])

    def _keep(self, array: Array) -> Array:
        return array.copy() if self.copy else array

    def _info(self) -> dict[str, Any]:
        keep, shaped = self._keep, self._shaped
        return {
            "alive": keep(shaped.alive),
            "action_mask": keep(self._shaped_masks),
            "agent_id": keep(shaped.agent_id),
            "group": keep(shaped.group),
            "group_reward": keep(shaped.group_reward),
            "done": keep(self._done),
        }


@lean_kernel
def _gather(_: int, __: int, desk: _Desk) -> int:
    """From slots' actions to agents'. Returns a slot whose action is out of range, or -1."""
    for row in range(unsigned(desk.starts[-1])):
        slot = desk.held[row]
        desk.chosen[row] = action = UNDECIDED if slot < 0 else desk.actions[unsigned32(slot)]
        if slot >= 0 and not 0 <= action < desk.action_count:
            return int(slot)
    return -1


@lean_kernel
def _assign(_: int, __: int, desk: _Desk) -> bool:
    """Seat the agents. Returns False if a world has run out of slots."""
    slots, beyond = desk.slots, len(desk.actions)
    for world in range(len(desk.clock)):
        free, stop = world * desk.width, (world + 1) * desk.width
        for row in range(unsigned(desk.starts[world]), unsigned(desk.starts[world + 1])):
            group = desk.team[row].group
            if desk.held[row] < 0 and desk.controlled[group]:
                while free < stop and (
                    slots.alive[free] or (slots.terminated[free] and not desk.done[world])
                ):
                    free += 1
                if free == stop:
                    return False
                desk.held[row] = free
            if desk.held[row] < 0:
                desk.rows[row] = beyond + signed(row)
            else:
                slot = desk.rows[row] = unsigned32(desk.held[row])
                slots.alive[slot], slots.agent_id[slot] = True, desk.ids[row]
                slots.group[slot] = group
    return True


@lean_kernel
def _report(_: int, __: int, desk: _Desk) -> bool:
    """Report the living. Returns whether any world's episode is over."""
    slots, any_done = desk.slots, False
    for slot in range(unsigned(len(desk.actions))):
        slots.reward[slot] = slots.group_reward[slot] = 0
        slots.terminated[slot] = slots.truncated[slot] = False
    for world in range(len(desk.clock)):
        ending = desk.clock[world].ending
        if ending == Ending.RUNNING.value and desk.clock[world].tick >= desk.ticks:
            ending = Ending.TRUNCATED.value
        anyone = False
        for row in range(unsigned(desk.starts[world]), unsigned(desk.starts[world + 1])):
            if desk.held[row] < 0:
                anyone |= desk.controlled[desk.team[row].group]
                continue
            anyone, slot, earned = True, unsigned32(desk.held[row]), desk.reward[row]
            slots.reward[slot], slots.group_reward[slot] = earned.own, earned.group
            if own := desk.turn[row].ending or ending:
                slots.terminated[slot] = own == Ending.TERMINATED.value
                slots.truncated[slot] = own == Ending.TRUNCATED.value
        desk.done[world] = ending != Ending.RUNNING.value or not anyone
        any_done |= desk.done[world]
    return any_done


@lean_kernel
def _report_deaths(
    slots: _Slots, observations: Array, masks: Array, held: Array, reward: Array
) -> None:
    for row, slot in enumerate(held):
        if slot >= 0:
            slots.reward[slot], slots.group_reward[slot] = reward[row].own, reward[row].group
            slots.terminated[slot], slots.alive[slot] = True, False
            slots.agent_id[slot] = slots.group[slot] = 0
            observations[slot], masks[slot] = 0, False
