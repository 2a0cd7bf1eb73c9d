"""The two ways in which PPO's update judges an action: an agent's own critic, and MA-POCA's."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ...engine.arrays import Array
from ...scenarios.training import PPOSettings
from ...systems.policy.policy_file import Card
from .network import FORBIDDEN, Hardware, Linear, perceptron
from .rollout import NO_ROW, Rollout, lambda_returns

SCALE_MEMORY = 0.99  # the share of the returns' running moments that outlasts an update
ROWS_AT_ONCE = 4096  # when a critic values a whole rollout
HEADS = 4


class Judgement(NamedTuple):
    """For each row of a rollout."""

    returns: Array
    advantages: Array


class Critic(nn.Module):
    """Its outputs are in standard deviations of the returns, so rewards may be of any size."""

    moments: Tensor

    def __init__(self, settings: PPOSettings, hardware: Hardware) -> None:
        super().__init__()
        self.settings, self.hardware = settings, hardware
        # Decayed sums of 1, the mean return, and the mean of its square.
        self.register_buffer("moments", torch.zeros(3, dtype=torch.float64))

    def judge(self, rollout: Rollout, features: Tensor) -> Judgement:
        raise NotImplementedError

    def shuffle(self, rollout: Rollout, random: np.random.Generator) -> list[Array]:
        """The rows that were acted on, dealt into minibatches."""
        raise NotImplementedError

    def loss(self, rollout: Rollout, rows: Array, features: Tensor, targets: Tensor) -> Tensor:
        """`features` and `targets`, from `standardise`, are those of `rows`."""
        raise NotImplementedError

    def standardise(self, returns: Array, acted: Array) -> Array:
        """Take these returns into the running scale, and express them in it."""
        seen = returns[acted].astype(float)
        self.moments *= SCALE_MEMORY
        self.moments += self.moments.new_tensor([1, seen.mean(), np.square(seen).mean()])
        mean, spread = self._scale()
        return (returns - mean) / spread

    def worth(self, outputs: list[Tensor]) -> Array:
        """The critic's outputs in the units of the reward."""
        mean, spread = self._scale()
        return torch.cat(outputs).float().cpu().numpy() * spread + mean

    def _scale(self) -> tuple[float, float]:
        weight, total, squares = self.moments.tolist()
        if not weight:
            return 0.0, 0.0  # before any update, the critic's outputs mean nothing
        mean = total / weight
        return mean, max(squares / weight - mean**2, 1e-4) ** 0.5

    def _deals(self, rows: int) -> int:
        return max(1, round(rows / self.settings.minibatch))


class OwnCritic(Critic):
    """Values an agent's observation. Its reward is its own plus the group's."""

    def __init__(self, card: Card, settings: PPOSettings, hardware: Hardware) -> None:
        super().__init__(settings, hardware)
        self.value = perceptron(card.features, settings.critic_width, 1)

    def judge(self, rollout: Rollout, features: Tensor) -> Judgement:
        values = self.worth([self.value(part)[:, 0] for part in features.split(ROWS_AT_ONCE)])
        rewards, settings = rollout.reward + rollout.group_reward, self.settings
        returns = lambda_returns(
            rollout, rewards, values, np.zeros_like(values), settings.discount, settings.trace
        )
        return Judgement(returns, returns - values)

    def shuffle(self, rollout: Rollout, random: np.random.Generator) -> list[Array]:
        rows = random.permutation(np.flatnonzero(rollout.acted))
        return np.array_split(rows, self._deals(len(rows)))

    def loss(self, rollout: Rollout, rows: Array, features: Tensor, targets: Tensor) -> Tensor:
        return nn.functional.mse_loss(self.value(features)[:, 0].float(), targets)


class GroupCritic(Critic):
    """MA-POCA. V attends over the observations of the members alive at a moment. Member j's
    baseline Q sees j's observation and the others' observations and actions."""

    def __init__(self, card: Card, settings: PPOSettings, hardware: Hardware) -> None:
        super().__init__(settings, hardware)
        width = -(-settings.critic_width // HEADS) * HEADS
        self.observe = nn.Sequential(Linear(card.features, width), nn.ReLU(), Linear(width, width))
        self.deed = nn.Embedding(len(card.actions), width)
        nn.init.normal_(self.deed.weight, std=0.1)
        self.pair = Linear(width, width)
        self.value_attention, self.baseline_attention = _Attention(width), _Attention(width)
        self.value, self.baseline = perceptron(width + 1, width, 1), perceptron(width + 1, width, 1)

    def forward(self, features: Tensor, choices: Array, moments: Array) -> tuple[Tensor, Tensor]:
        """V and Q for each row. The rows of a moment are next to each other."""
        starts, sizes = _runs(moments)
        seats = np.arange(sizes.max())
        present = self.hardware.tensor(seats < sizes[:, None])  # [moments, members]
        seating = self.hardware.tensor(starts[:, None] + np.minimum(seats, sizes[:, None] - 1))
        seen = self.observe(features)
        deeds = self.deed(self.hardware.tensor(choices)).to(seen.dtype)
        seen, paired = seen[seating], self.pair((seen + deeds).relu())[seating]
        count = present.sum(1, keepdim=True).to(seen.dtype)  # attention alone cannot count
        pooled = (self.value_attention(seen, seen, present) * present[..., None]).sum(1) / count
        values = self.value(torch.cat([pooled, count.log()], 1)).expand(present.shape)
        views = self.baseline_attention(seen, paired, present)
        counts = count.log().expand(present.shape)[..., None]
        baselines = self.baseline(torch.cat([views, counts], 2)[present])
        return values[present].float(), baselines[:, 0].float()

    def judge(self, rollout: Rollout, features: Tensor) -> Judgement:
        outputs = [
            self(features[rows], rollout.choice[rows], rollout.moment[rows])
            for rows in _whole_moments(rollout.moment)
        ]
        values, baselines = (self.worth(list(part)) for part in zip(*outputs, strict=True))
        returns = team_returns(rollout, values, self.settings.discount, self.settings.trace)
        return Judgement(returns, returns - baselines)

    def shuffle(self, rollout: Rollout, random: np.random.Generator) -> list[Array]:
        rows = np.flatnonzero(rollout.acted)
        sizes = _runs(rollout.moment[rows])[1]
        deals = min(self._deals(len(rows)), len(sizes))
        dealt = (random.permutation(len(sizes)) % deals).repeat(sizes)
        return [rows[dealt == deal] for deal in range(deals)]

    def loss(self, rollout: Rollout, rows: Array, features: Tensor, targets: Tensor) -> Tensor:
        values, baselines = self(features, rollout.choice[rows], rollout.moment[rows])
        return nn.functional.mse_loss(values, targets) + nn.functional.mse_loss(baselines, targets)


def team_returns(rollout: Rollout, values: Array, discount: float, trace: float) -> Array:
    """The lambda-return of own + groupmates' + group reward. `values` has V of each row's moment.

    A member that is terminated while others go on bootstraps from V of those who remain.
    """
    starts, sizes = _runs(rollout.moment)
    rewards = np.add.reduceat(rollout.reward, starts).repeat(sizes) + rollout.group_reward
    remaining = np.maximum.reduceat(rollout.successor, starts).repeat(sizes)
    after_end = np.where(remaining == NO_ROW, np.float32(0), values[remaining])
    return lambda_returns(rollout, rewards, values, after_end, discount, trace)


class _Attention(nn.Module):
    """Each member attends over itself as it is in `own`, and the others as they are in `others`."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.query, self.key_and_value = Linear(width, width), Linear(width, 2 * width)

    def forward(self, own: Tensor, others: Tensor, present: Tensor) -> Tensor:
        """All [moments, members, width], and `present` [moments, members]."""

        def heads(whole: Tensor) -> Tensor:  # [moments, heads, members, width / heads]
            return whole.float().unflatten(2, (HEADS, -1)).transpose(1, 2)

        keys, values = map(heads, self.key_and_value(others).chunk(2, dim=2))
        queries = heads(self.query(own))
        # A member's own entry, which would give its action away, gets a fixed score and no value:
        # what it observes joins through the sum below.
        itself = torch.eye(own.shape[1], dtype=torch.bool, device=own.device)
        scores = queries @ keys.transpose(2, 3) * queries.shape[3] ** -0.5
        scores = scores.masked_fill(~present[:, None, None], FORBIDDEN).masked_fill(itself, 0)
        heard = scores.softmax(3).masked_fill(itself, 0) @ values
        return own + heard.transpose(1, 2).flatten(2).to(own.dtype)


def _runs(labels: Array) -> tuple[Array, Array]:
    """Where each run of equal labels starts, and its length."""
    starts = np.flatnonzero(np.diff(labels, prepend=labels[0] - 1))
    return starts, np.diff(starts, append=len(labels))


def _whole_moments(moments: Array) -> Iterator[slice]:
    start = 0
    while start < len(moments):
        last = moments[min(start + ROWS_AT_ONCE, len(moments)) - 1]
        stop = int(np.searchsorted(moments, last, side="right"))
        yield slice(start, stop)
        start = stop
