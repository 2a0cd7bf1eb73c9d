"""The worlds, the learners and the step count of one training: everything a checkpoint holds."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...engine.arrays import Array
from ...engine.errors import TerrariumError
from ...engine.state import State
from ...scenarios.vector import VectorEnv
from ...systems.policy.learned import NetworkPolicy
from ...systems.policy.policy_file import Card, Weights
from ...systems.policy.system import interface_of
from .collect import TALLY, Arena, Collector
from .dqn import DQN
from .learner import Learner, under
from .network import Hardware
from .plan import Plan
from .ppo import POCA, PPO
from .variety import needy_founders

LEARNERS: dict[str, type[Learner]] = {"ppo": PPO, "poca": POCA, "dqn": DQN}


class Trainer:
    def __init__(self, plan: Plan, hardware: Hardware, threads: int = 1) -> None:
        self.plan, self.steps = plan, 0
        settings = plan.settings
        self.env = VectorEnv(
            plan.scenario,
            plan.worlds,
            seed=plan.first_world,
            threads=threads,
            slots=settings.slots,
            copy=False,
            policies=plan.opponents,
            mods=[needy_founders] if plan.needy_start else [],
        )
        self.learners: dict[str, Learner] = {}
        self.collectors: dict[str, Collector] = {}
        for team, groups in plan.teams.items():
            self._enrol(team, groups, hardware)
        self.arena = Arena(self.env, list(self.collectors.values()), settings.short_episode)
        self._figures: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))

    def advance(self, progress: float) -> None:
        """Play a rollout, and let every team learn from it."""
        for learner in self.learners.values():
            learner.progress = progress
        rollouts = self.arena.play(self.plan.settings.rollout)
        # Derived afresh each time, so that a checkpoint needs no generator's state.
        random = np.random.default_rng([self.plan.seed, self.arena.ticks])
        for (team, learner), rollout in zip(self.learners.items(), rollouts, strict=True):
            steps = int(rollout.acted.sum())
            if not steps:
                continue
            figures = learner.update(rollout, random)
            figures["reward"] = float(rollout.reward.sum() + rollout.group_reward.sum()) / steps
            if not np.isfinite(list(figures.values())).all():
                raise TerrariumError(
                    f"Training broke down after {self.steps:,} steps: a loss is not a number. "
                    "Check the observations and rewards of mods, or lower the learning rate."
                )
            for name, figure in figures.items():
                self._figures[team][name].append(figure)
            self.collectors[team].policy.adopt(learner.network.weights())
            self.steps += steps

    def take_metrics(self) -> list[dict[str, Any]]:
        """For each team, the means since the last call."""
        rows = []
        for team, figures in self._figures.items():
            row: dict[str, Any] = {name: float(np.mean(each)) for name, each in figures.items()}
            sums = self.collectors[team].finished
            episodes, ticks, reward, group_reward, deaths, lives = sums.item()
            if lives:
                row["episode_ticks"], row["episode_reward"] = ticks / episodes, reward / lives
                row["episode_group_reward"] = group_reward / episodes
                row["survival"] = 1 - deaths / lives
            sums[:] = 0
            rows.append({"team": team, "episodes": int(episodes), **row})
        self._figures.clear()
        return rows

    def opponents(self) -> dict[str, dict[str, str]]:
        """The name and hash of each fixed policy, by group."""
        batch = self.env.batch
        return {
            group.name: {"name": policy.name, "hash": policy.hash}
            for group, policy in zip(
                batch.world.blueprint.groups, batch.policies.by_group, strict=True
            )
            if policy is not None
        }

    def saved(self) -> dict[str, Tensor]:
        world = self.env.batch.world
        states = [dict(world.view(index, private=True).arrays()) for index in range(world.count)]
        arrays = {"counts": np.array([self.steps, self.arena.ticks]), "cut_at": self.arena.cut_at}
        contents = {name: array.tobytes() for name, array in arrays.items()}
        tensors: dict[str, Tensor] = {}
        for name in states[0]:  # a tensor for each world would take longer to save than to play
            contents[f"worlds.{name}"] = b"".join(state[name].tobytes() for state in states)
            tensors[f"sizes.{name}"] = torch.tensor([state[name].nbytes for state in states])
        for index, (team, learner) in enumerate(self.learners.items()):
            contents[f"playing.{index}"] = self.collectors[team].playing.tobytes()
            tensors |= {f"team.{index}.{name}": each for name, each in learner.saved().items()}
        return tensors | {
            name: torch.tensor(np.frombuffer(content, np.uint8))
            for name, content in contents.items()
        }

    def resume(self, saved: dict[str, Tensor]) -> None:
        saved = dict(saved)
        for name, sizes in under("sizes", saved).items():  # format 1 has the worlds apart already
            parts = saved[f"worlds.{name}"].split(sizes.tolist())  # type: ignore[no-untyped-call]
            saved |= {f"world.{index}.{name}": part for index, part in enumerate(parts)}

        def array(name: str, dtype: np.dtype[Any]) -> Array:
            return np.frombuffer(saved[name].numpy().tobytes(), dtype).copy()

        def state(index: int, like: State) -> State:
            return like.map(
                lambda name, old: array(f"world.{index}.{name}", old.dtype).reshape(
                    -1, *old.shape[1:]
                )
            )

        whole = np.dtype(np.int64)
        self.steps, self.arena.ticks = array("counts", whole).tolist()
        self.arena.cut_at[:] = array("cut_at", whole)
        like = self.env.batch.world.view(private=True)
        states = [state(index, like) for index in range(self.env.worlds)]
        self.arena.seen, self.arena.info = self.env.restore(states)
        for index, (team, learner) in enumerate(self.learners.items()):
            learner.resume(under(f"team.{index}", saved))
            self.collectors[team].playing[:] = array(f"playing.{index}", TALLY)
            self.collectors[team].policy.adopt(learner.network.weights())

    def _enrol(self, team: str, groups: list[int], hardware: Hardware) -> None:
        plan, kind, place = self.plan, LEARNERS[self.plan.algo], len(self.learners)
        interfaces = [interface_of(self.env.batch.world, group) for group in groups]
        card = Card.fitting(interfaces, width=plan.settings.width, acting=kind.acting)
        weights = Weights.initial(card, [plan.seed, place, 1])
        with torch.random.fork_rng(devices=[]):  # the critic's layers draw from the global one
            torch.default_generator.manual_seed(plan.seed + place * 2**31)
            self.learners[team] = learner = kind(weights, plan.settings, hardware)
        policy = NetworkPolicy(weights, team)
        # Perception writes zeros for the blocks that a group goes without, and masks its actions.
        blocks = {name: span for each in interfaces for name, span in each.blocks.items()}
        permitted = tuple({code for each in interfaces for code in each.permitted})
        policy.bind(replace(interfaces[0], blocks=blocks, permitted=permitted))
        self.collectors[team] = Collector(self.env, groups, policy, learner.explore)
