"""Masked Double DQN, with a dueling head, lambda-returns and advantage learning.

The gaps between action values are tiny beside the values themselves. So the shared network gives
only each action's advantage, which is all that an argmax needs, and a second stream the value.
"""

import copy
from collections import deque

import numpy as np
import torch
from torch import Tensor, nn

from ...engine.arrays import Array
from ...scenarios.training import TrainingSettings
from ...systems.policy.forward import sample
from ...systems.policy.learned import Decision
from ...systems.policy.policy_file import Weights
from .learner import Learner, under
from .network import FORBIDDEN, ROWS_AT_ONCE, Hardware, ReturnScale, perceptron, rounded_up
from .rollout import Rollout, lambda_returns

ADVANTAGE_UNIT = 0.1  # of the network's scores, in standard deviations of the returns


class DQN(Learner):
    acting = "argmax"

    def __init__(self, weights: Weights, settings: TrainingSettings, hardware: Hardware) -> None:
        super().__init__(weights, settings, hardware)
        self.value = perceptron(weights.card.features, settings.dqn.critic_width, 1)
        self.target_network, self.target_value = copy.deepcopy((self.network, self.value))
        self.scale = ReturnScale()
        # Each rollout's features are kept beside it, in the precision that they are used in.
        self.memory: deque[tuple[Rollout, Tensor]] = deque(maxlen=settings.dqn.memory)
        self.optimise(settings.dqn.learning_rate, self.network, self.value)

    @property
    def exploration(self) -> float:
        return self.scheduled(self.settings.dqn.exploration, self.settings.dqn.final_exploration)

    def explore(self, decision: Decision, draws: Array) -> None:
        rows = np.flatnonzero(draws < self.exploration)
        choices, odds = np.empty_like(rows), decision.allowed[rows].astype(np.float32)
        sample(choices, np.empty(len(rows), np.float32), odds, draws[rows] / self.exploration)
        decision.choices[rows] = choices

    def update(self, rollout: Rollout, random: np.random.Generator) -> dict[str, float]:
        features = self.hardware.inputs(rollout.features)
        rest = Rollout(*map(np.copy, rollout._replace(features=rollout.features[:0])))
        self.memory.append((rest, features))
        replayed = random.integers(len(self.memory), size=self.settings.dqn.replays)
        figures = [self._learn(*self.memory[index], random) for index in (-1, *replayed)]
        value_loss, value = np.mean(figures, axis=0).tolist()
        return {"value_loss": value_loss, "value": value, "exploration": self.exploration}

    def targets(self, rollout: Rollout, features: Tensor) -> tuple[Array, Array]:
        """For each row: its lambda-return, and how far its action falls short of the best.

        As in Double DQN, the learning network picks the best action and the target one values it.
        """
        count, settings = len(rollout.acted), self.settings.dqn
        order = rounded_up(rollout.first_row.argsort())  # so that an agent's FiLM is computed once
        values, shortfalls = np.empty((2, count), np.float32)
        for rows in np.split(order, range(ROWS_AT_ONCE, len(order), ROWS_AT_ONCE)):
            seen = features.index_select(0, self.hardware.tensor(rows))
            best = self.scores(self.network, rollout, rows, seen).max(0, keepdim=True).indices
            advantages = _advantages(self.scores(self.target_network, rollout, rows, seen))
            value = self.target_value(seen)[:, 0] + advantages.gather(0, best)[0]
            values[rows] = self.scale.worth([value])
            shortfalls[rows] = -self.chosen(advantages, rollout, rows).cpu().numpy()
        rewards = rollout.reward + rollout.group_reward
        returns = lambda_returns(
            rollout, rewards, values, np.zeros_like(values), settings.discount, settings.trace
        )
        return returns, shortfalls

    def saved(self) -> dict[str, Tensor]:
        tensors = super().saved()
        for index, (rollout, features) in enumerate(self.memory):
            columns = {name: torch.from_numpy(each) for name, each in rollout._asdict().items()}
            tensors |= {f"memory.{index}.{name}": each for name, each in columns.items()}
            tensors[f"memory.{index}.seen"] = features
        return tensors

    def resume(self, saved: dict[str, Tensor]) -> None:
        super().resume(saved)
        while columns := under(f"memory.{len(self.memory)}", saved):
            features = columns.pop("seen").to(self.hardware.device, self.hardware.dtype)
            rollout = Rollout(**{name: each.numpy() for name, each in columns.items()})
            self.memory.append((rollout.checked(), features))
            if len(self.memory) == self.memory.maxlen:
                break

    def _learn(
        self, rollout: Rollout, features: Tensor, random: np.random.Generator
    ) -> tuple[float, float]:
        """One pass over a rollout. Returns the mean loss and the mean return."""
        settings, tensor = self.settings.dqn, self.hardware.tensor
        with torch.no_grad():
            returns, shortfalls = self.targets(rollout, features)
        targets = self.scale.standardise(returns, rollout.acted) - settings.gap * shortfalls
        losses = []
        for rows in map(rounded_up, rollout.deal_agents(settings.minibatch, random)):
            seen = features.index_select(0, tensor(rows))
            scores = self.scores(self.network, rollout, rows, seen)
            advantages = _advantages(scores.detach()) + self._centred_gradient(scores)
            estimates = self.value(seen)[:, 0] + self.chosen(advantages, rollout, rows)
            loss = nn.functional.mse_loss(estimates, tensor(targets[rows]))
            self.descend(loss)
            losses.append(loss.detach())
        with torch.no_grad():
            for target, online in (
                (self.target_network, self.network),
                (self.target_value, self.value),
            ):
                for old, new in zip(target.parameters(), online.parameters(), strict=True):
                    old.lerp_(new, 1 - settings.target_lag)
        return float(torch.stack(losses).mean()), float(returns[rollout.acted].mean())

    def _centred_gradient(self, scores: Tensor) -> Tensor:
        """Zero, but with the gradient of each score less their mean under the exploring policy.

        An error of the value stream then cancels out over the actions, instead of pushing every
        explored action the same way and drowning the gaps between them.
        """
        allowed = scores > FORBIDDEN / 2
        mean = (scores * allowed).sum(0) / allowed.sum(0)
        centred = (scores - torch.lerp(scores.amax(0), mean, self.exploration)) * ADVANTAGE_UNIT
        return centred - centred.detach()


def _advantages(scores: Tensor) -> Tensor:
    """The best allowed action's is 0, so that the other stream is the value of acting greedily."""
    return (scores - scores.amax(0)) * ADVANTAGE_UNIT
