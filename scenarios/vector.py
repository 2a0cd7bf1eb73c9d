"""A batch as fixed arrays [worlds, slots, …] that resets itself: the interface for training."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ..components import Reward, Team, Turn
from ..engine.arrays import Array
from ..engine.errors import TerrariumError
from ..engine.launch import Launch
from ..engine.schema import Column, Storage
from ..engine.table import ID
from ..engine.world import World
from .batch import Batch
from .policies import PolicySpec, external_except
from .scenario import Scenario
from .simulation import ScenarioLike
from .slots import Desk, Slots, assign_slots, gather_actions, report_deaths, report_living

SLOT = "slot"  # the column that holds world × slots + slot, or -1
MAX_OBSERVATION_BYTES = 16 * 2**30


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
        specs = external_except(self.scenario, policies or {})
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
        self._slots = Slots(*(np.zeros(total, kind) for kind in kinds))
        self._shaped = Slots(*(array.reshape(worlds, self.slots) for array in self._slots))
        self._done = np.zeros(worlds, bool)
        self._rows = np.zeros(0, np.int32)  # for each agent, its row of the two buffers
        self._chosen = np.zeros(0, np.int64)  # for each agent, its action
        self._actions = np.zeros((worlds, self.slots), np.int64)
        self._gather, self._assign, self._report = (
            Launch(kernel, self._desk) for kernel in (gather_actions, assign_slots, report_living)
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
        observations = self._shaped_observations
        return observations.copy() if self.copy else observations, self._info()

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
        any_done = any(self._report(batch.world, self.worlds))
        for gone in agents.removed:
            report_deaths(slots, self._observations, self._masks, gone[SLOT], gone[Reward])
        self._seat()
        final = {}
        if any_done:
            done = self._done.nonzero()[0]
            final = self._last_look(done)
            self._restart(done)
        batch.observe()
        shaped, info = self._shaped, self._info() | final
        results = self._shaped_observations, shaped.reward, shaped.terminated, shaped.truncated
        if self.copy:
            return results[0].copy(), results[1].copy(), results[2].copy(), results[3].copy(), info
        return *results, info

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
        for wrong in self._gather(world, self.worlds):
            if wrong >= 0:
                index, slot = divmod(wrong, self.slots)
                raise TerrariumError(
                    f"actions[{index}, {slot}] is {actions[index, slot]}. Actions go from 0 to "
                    f"{len(self.action_names) - 1}."
                )
        return self._chosen[: world.agents.length]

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
        if not all(self._assign(world, self.worlds)):
            raise TerrariumError(
                f"A world has more agents than the {self.slots} slots. Pass a larger `slots`."
            )
        self._seated_version = world.agents.version

    def _desk(self, world: World) -> tuple[Desk]:
        columns = world.agents.starts, *world.agents.stored(ID, Team, Reward, Turn, SLOT)
        buffers = self._controlled, self._actions.ravel(), self._chosen, self._rows, self._done
        sizes = self.slots, len(self.action_names), self.scenario.ticks
        return (Desk._make((*columns, world.clock, *buffers, self._slots, *sizes)),)

    def _view(self, buffer: Array) -> Array:
        return buffer[: self._total].reshape(self.worlds, self.slots, buffer.shape[1])

    def _info(self) -> dict[str, Any]:
        shaped = self._shaped
        info = {
            "alive": shaped.alive,
            "action_mask": self._shaped_masks,
            "agent_id": shaped.agent_id,
            "group": shaped.group,
            "group_reward": shaped.group_reward,
            "done": self._done,
        }
        return {name: array.copy() for name, array in info.items()} if self.copy else info
