"""Plays the training worlds, and keeps what each learning team went through."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ...engine.arrays import Array
from ...engine.jit import lean_kernel
from ...scenarios.vector import SLOT, VectorEnv
from ...systems.policy.forward import pick
from ...systems.policy.learned import STREAM, Decision, NetworkPolicy
from .rollout import NO_ROW, Rollout, link
from .variety import episode_lengths

Info = dict[str, Any]
# Changes a decision's choices in place, given the draws behind it.
Exploration = Callable[[Decision, Array], None]

# Sums over a team's episode in one world, or over the episodes that have finished.
TALLY = np.dtype(
    [(name, float) for name in ("episodes", "ticks", "reward", "group_reward", "deaths", "lives")]
)


class Collector:
    """Acts for one team, exactly as its policy would in `run`, and records the outcomes."""

    def __init__(
        self, env: VectorEnv, groups: list[int], policy: NetworkPolicy, explore: Exploration
    ) -> None:
        self.policy = policy
        self.playing = np.zeros(env.worlds, TALLY)
        self.finished = np.zeros(1, TALLY)
        self._env, self._explore = env, explore
        self._is_member = np.isin(np.arange(len(env.scenario.blueprint.groups)), groups)
        self._rollout, self._rows = Rollout.empty(policy.weights.card, 0), 0
        self._latest = np.full(env.worlds * env.slots, NO_ROW)  # each slot's row, awaiting the next
        self._acting, self._acted = np.zeros(0, np.int64), slice(0)  # slots, and their rows
        self._moments = 0
        self._survivors = np.zeros(env.worlds, np.int64)  # of those that last acted

    def open(self, ticks: int, info: Info) -> None:
        """Before a rollout of this length."""
        self._make_room(len(self._members(info)) * (ticks + 1))

    def act(self, seen: Array, info: Info, actions: Array) -> None:
        """Write the team's choices into `actions`."""
        world, slots = self._env.batch.world, self._members(info)
        draws = world.random_for(slots // self._env.slots, info["agent_id"].ravel()[slots], STREAM)
        decision = self.policy.decide(world, _flat(seen), _flat(info["action_mask"]), slots, draws)
        self._explore(decision, draws)
        rows = self._record(seen, decision.allowed, slots, acted=True)
        self._rollout.choice[rows], self._rollout.chance[rows] = decision.choices, decision.chances
        self._acting, self._acted = slots, rows
        actions.ravel()[slots] = self.policy.codes[decision.choices]

    def note(
        self, seen: Array, reward: Array, terminated: Array, truncated: Array, info: Info
    ) -> None:
        """Take in what `VectorEnv.step` returned."""
        slots, rows, rollout = self._acting, self._acted, self._rollout
        rollout.reward[rows] = reward.ravel()[slots]
        rollout.group_reward[rows] = info["group_reward"].ravel()[slots]
        worlds = slots // self._env.slots
        _tally(self.playing, worlds, rollout.reward[rows], rollout.group_reward[rows])
        self._survivors = np.bincount(worlds, None, self._env.worlds)
        for gone in self._env.batch.world.agents.removed:
            dead = gone[SLOT][gone[SLOT] >= 0]
            ours = dead[self._latest[dead] != NO_ROW]
            deaths = np.bincount(ours // self._env.slots, None, self._env.worlds)
            self.playing["deaths"] += deaths
            self._survivors -= deaths
        cut = slots[truncated.ravel()[slots]]
        if len(cut):
            masks = info["action_mask"]
            if "final_observation" in info:
                done = info["done"][:, None, None]
                seen = np.where(done, info["final_observation"], seen)
                masks = np.where(done, info["final_action_mask"], masks)
            self._record(seen, self.policy.allowed(_flat(masks), cut), cut, acted=False)
        self._latest[(terminated | truncated).ravel()] = NO_ROW

    def count_episodes(self, done: Array, whole: Array) -> None:
        """After `note`: close the tallies of the worlds that are `done`; keep the `whole` ones."""
        playing = self.playing
        playing["episodes"], playing["lives"] = 1, playing["deaths"] + self._survivors
        self.finished.view(float)[:] += (
            playing.view(float).reshape(len(done), -1)[done & whole].sum(0)
        )
        playing[done] = 0

    def close(self, seen: Array, info: Info) -> Rollout:
        """The rollout so far, valid until the next `open`."""
        slots = np.flatnonzero(self._latest != NO_ROW)
        allowed = self.policy.allowed(_flat(info["action_mask"]), slots)
        rows = self._record(seen, allowed, slots, acted=False)
        self._rows, self._moments, self._latest[:] = 0, 0, NO_ROW
        return self._rollout.head(rows.stop)

    def _make_room(self, rows: int) -> None:
        if rows > len(self._rollout.acted):
            kept = self._rollout.head(self._rows)
            self._rollout = Rollout.empty(self.policy.weights.card, rows * 3 // 2)
            for column, old in zip(self._rollout, kept, strict=True):
                column[: len(old)] = old

    def _members(self, info: Info) -> Array:
        return np.flatnonzero(info["alive"] & self._is_member[info["group"]])

    def _record(self, seen: Array, allowed: Array, slots: Array, *, acted: bool) -> slice:
        rows = slice(self._rows, self._rows + len(slots))
        self._make_room(rows.stop)
        rollout, columns = self._rollout, self.policy.columns
        features = rollout.features.shape[1]
        pick(rollout.features[rows], _flat(seen), slots, columns[:features])
        pick(rollout.genes[rows], _flat(seen), slots, columns[features:])
        rollout.allowed[rows], rollout.acted[rows] = allowed, acted
        rollout.choice[rows] = rollout.chance[rows] = 0
        rollout.reward[rows] = rollout.group_reward[rows] = 0
        rollout.moment[rows] = self._moments + slots // self._env.slots
        link(rollout, rows.start, slots, self._latest)
        self._rows, self._moments = rows.stop, self._moments + self._env.worlds
        return rows


class Arena:
    """The training worlds, and a collector for each team that learns in them."""

    def __init__(self, env: VectorEnv, collectors: list[Collector], short_episode: int) -> None:
        self.env, self.collectors = env, collectors
        self.seen, self.info = env.reset()
        self.ticks = 0
        self._lengths = episode_lengths(env.worlds, env.scenario.ticks, short_episode)
        # The first episodes are cut shorter still, each by another amount. Worlds that stayed in
        # step would show the learner the same part of an episode for many updates on end.
        self.cut_at = self._lengths * np.arange(env.worlds, 0, -1) // env.worlds

    def play(self, ticks: int) -> list[Rollout]:
        env = self.env
        for collector in self.collectors:
            collector.open(ticks, self.info)
        for _ in range(ticks):
            self.ticks += 1
            actions = np.zeros((env.worlds, env.slots), np.int64)
            for collector in self.collectors:
                collector.act(self.seen, self.info, actions)
            whole = self.cut_at >= env.scenario.ticks
            cut = ~whole & (self.cut_at <= env.batch.world.tick + 1)
            if cut.any():
                env.batch.world.end(np.flatnonzero(cut), truncated=True)
            outcome = env.step(actions)
            self.seen, self.info = outcome[0], outcome[-1]
            for collector in self.collectors:
                collector.note(*outcome)
                if "final_observation" in self.info:
                    collector.count_episodes(self.info["done"], whole)
            np.copyto(self.cut_at, self._lengths, where=self.info["done"])
        return [collector.close(self.seen, self.info) for collector in self.collectors]


def _flat(by_slot: Array) -> Array:
    return by_slot.reshape(by_slot.shape[0] * by_slot.shape[1], by_slot.shape[2])


@lean_kernel
def _tally(playing: Array, worlds: Array, rewards: Array, group_rewards: Array) -> None:
    for at, world in enumerate(worlds):
        playing[world].reward += rewards[at]
        if at == 0 or world != worlds[at - 1]:  # every member gets the same
            playing[world].group_reward += group_rewards[at]
            playing[world].ticks += 1
