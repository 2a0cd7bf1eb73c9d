"""Masked PPO. With the group critic it is MA-POCA."""

import numpy as np
import torch

from ...scenarios.training import TrainingSettings
from ...systems.policy.policy_file import Weights
from .critics import GroupCritic, OwnCritic
from .learner import Learner
from .network import Hardware, rounded_up
from .rollout import Rollout


class PPO(Learner):
    acting = "sampled"
    critic_type: type[OwnCritic | GroupCritic] = OwnCritic

    def __init__(self, weights: Weights, settings: TrainingSettings, hardware: Hardware) -> None:
        super().__init__(weights, settings, hardware)
        self.critic = self.critic_type(weights.card, settings.ppo, hardware)
        self.optimise(settings.ppo.learning_rate, self.network, self.critic)

    def update(self, rollout: Rollout, random: np.random.Generator) -> dict[str, float]:
        settings, tensor = self.settings.ppo, self.hardware.tensor
        features = self.hardware.inputs(rollout.features)
        with torch.no_grad():
            returns, advantages = self.critic.judge(rollout, features)
        targets = self.critic.scale.standardise(returns, rollout.acted)
        taken = advantages[rollout.acted]
        advantages = (advantages - taken.mean()) / (taken.std() + 1e-8)
        bonus = self.scheduled(settings.entropy, settings.final_entropy)

        figures = []
        for _ in range(settings.epochs):
            for dealt in self.critic.shuffle(rollout, random):
                rows = rounded_up(dealt)
                seen = features.index_select(0, tensor(rows))
                scores = self.scores(self.network, rollout, rows, seen)
                chances = scores.softmax(0)
                entropy = -(chances * scores.log_softmax(0)).sum(0).mean()
                ratio = self.chosen(chances, rollout, rows) / tensor(rollout.chance[rows])
                advantage = tensor(advantages[rows])
                clipped = ratio.clamp(1 - settings.clip, 1 + settings.clip)
                policy_loss = -torch.minimum(ratio * advantage, clipped * advantage).mean()
                value_loss = self.critic.loss(rollout, dealt, seen, tensor(targets[rows]))
                self.descend(policy_loss - bonus * entropy + value_loss)
                share_clipped = (ratio != clipped).float().mean()
                figures.append(torch.stack([value_loss, entropy, share_clipped]).detach())
        means = torch.stack(figures).mean(0).tolist()
        return dict(zip(("value_loss", "entropy", "clipped"), means, strict=True))


class POCA(PPO):
    critic_type = GroupCritic
