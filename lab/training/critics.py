"""The two ways in which PPO's update judges an action: an agent's own critic, and MA-POCA's."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ...engine.arrays import Array
from ...scenarios.training import PPOSettings
from ...systems.policy.policy_file import Card
from .network import FORBIDDEN, ROWS_AT_ONCE, Hardware, Linear, ReturnScale, perceptron, rounded_up
from .rollout import NO_ROW, Rollout, lambda_returns, runs


class Judgement(NamedTuple):
    """For each row of a rollout."""

    returns: Array
    advantages: Array


class Critic(nn.Module):
    def __init__(self, settings: PPOSettings, hardware: Hardware) -> None:
        super().__init__()
        self.settings, self.hardware = settings, hardware
        self.scale = ReturnScale()

    def judge(self, rollout: Rollout, features: Tensor) -> Judgement:
        raise NotImplementedError

    def shuffle(self, rollout: Rollout, random: np.random.Generator) -> list[Array]:
        """The rows that were acted on, dealt into minibatches."""
        raise NotImplementedError

    def loss(self, rollout: Rollout, rows: Array, features: Tensor, targets: Tensor) -> Tensor:
        """`features` and `targets`, which are standardised returns, are for `rounded_up(rows)`."""
        raise NotImplementedError


class OwnCritic(Critic):
    """Values an agent's observation. Its reward is its own plus the group's."""

    def __init__(self, card: Card, settings: PPOSettings, hardware: Hardware) -> None:
        super().__init__(settings, hardware)
        self.value = perceptron(card.features, settings.critic_width, 1)

    def judge(self, rollout: Rollout, features: Tensor) -> Judgement:
        outputs = [self.value(part)[:, 0] for part in torch.split(features, ROWS_AT_ONCE)]
        values = self.scale.worth(outputs)[: len(rollout.acted)]
        rewards, settings = rollout.reward + rollout.group_reward, self.settings
        returns = lambda_returns(
            rollout, rewards, values, np.zeros_like(values), settings.discount, settings.trace
        )
        return Judgement(returns, returns - values)

    def shuffle(self, rollout: Rollout, random: np.random.Generator) -> list[Array]:
        return rollout.deal_agents(self.settings.minibatch, random)

    def loss(self, rollout: Rollout, rows: Array, features: Tensor, targets: Tensor) -> Tensor:
        return nn.functional.mse_loss(self.value(features)[:, 0].float(), targets)


class GroupCritic(Critic):
    """MA-POCA. V attends over the observations of the members alive at a moment. Member j's
    baseline Q sees j's observation and the others' observations and actions."""

    def __init__(self, card: Card, settings: PPOSettings, hardware: Hardware) -> None:
        super().__init__(settings, hardware)
        width = settings.critic_width
        self.observe = nn.Sequential(Linear(card.features, width), nn.ReLU(), Linear(width, width))
        self.deed = nn.Embedding(len(card.actions), width)
        nn.init.normal_(self.deed.weight, std=0.3)
        self.value_attention, self.baseline_attention = _Attention(width), _Attention(width)
        self.value, self.baseline = perceptron(width + 1, width, 1), perceptron(width + 1, width, 1)

    def forward(self, features: Tensor, choices: Array, moments: Array) -> tuple[Tensor, Tensor]:
        """V and Q for each row of `choices` and `moments`. A moment's rows are next to each other.

        Any further rows of `features` only make up a round number.
        """
        tensor, (starts, sizes) = self.hardware.tensor, runs(moments)

        def by_row(array: Array) -> Tensor:
            return tensor(np.resize(array, len(features)))

        seats = np.arange(sizes.max())
        present = seats < sizes[:, None]  # [moments, members]
        seating = _Seating(
            tensor((starts[:, None] + seats * present).ravel()),
            by_row(np.flatnonzero(present)),
            tensor(present),
        )
        seen = self.observe(features)
        paired = (seen + self.deed(by_row(choices)).to(seen.dtype)).relu()
        moment_of = np.arange(len(sizes)).repeat(sizes)
        counts = tensor(rounded_up(sizes)[:, None]).float()
        size = counts.log().to(seen.dtype)  # attention alone cannot count
        views = self.value_attention(seen, seen, seating)[: len(moments)].float()
        sums = views.new_zeros(len(counts), views.shape[1]).index_add(0, tensor(moment_of), views)
        values = self.value(torch.cat([(sums / counts).to(seen.dtype), size], 1))
        views = self.baseline_attention(seen, paired, seating)
        baselines = self.baseline(torch.cat([views, size[by_row(moment_of)]], 1))
        values = values[:, 0].float().index_select(0, tensor(moment_of))
        return values, baselines[: len(moments), 0].float()

    def judge(self, rollout: Rollout, features: Tensor) -> Judgement:
        outputs = []
        for rows in _whole_moments(rollout.moment):
            seen = features.index_select(0, self.hardware.tensor(rounded_up(rows)))
            outputs.append(self(seen, rollout.choice[rows], rollout.moment[rows]))
        values, baselines = (self.scale.worth(list(part)) for part in zip(*outputs, strict=True))
        returns = team_returns(rollout, values, self.settings.discount, self.settings.trace)
        return Judgement(returns, returns - baselines)

    def shuffle(self, rollout: Rollout, random: np.random.Generator) -> list[Array]:
        return rollout.deal_moments(self.settings.minibatch, random)

    def loss(self, rollout: Rollout, rows: Array, features: Tensor, targets: Tensor) -> Tensor:
        targets = targets[: len(rows)]
        values, baselines = self(features, rollout.choice[rows], rollout.moment[rows])
        return nn.functional.mse_loss(values, targets) + nn.functional.mse_loss(baselines, targets)


def team_returns(rollout: Rollout, values: Array, discount: float, trace: float) -> Array:
    """The lambda-return of own + groupmates' + group reward. `values` has V of each row's moment.

    A member that is terminated while others go on bootstraps from V of those who remain.
    """
    starts, sizes = runs(rollout.moment)
    rewards = np.add.reduceat(rollout.reward, starts).repeat(sizes) + rollout.group_reward
    remaining = np.maximum.reduceat(rollout.successor, starts).repeat(sizes)
    after_end = np.where(remaining == NO_ROW, np.float32(0), values[remaining])
    return lambda_returns(rollout, rewards, values, after_end, discount, trace)


class _Seating(NamedTuple):
    """Between rows and a table [moments, members], in which small groups leave seats empty."""

    rows: Tensor  # for each seat
    seats: Tensor  # for each row
    present: Tensor

    def table(self, by_row: Tensor) -> Tensor:
        """In float32, since the table's shape keeps changing."""
        return by_row.index_select(0, self.rows).float().view(*self.present.shape, -1)


class _Attention(nn.Module):
    """Adds to each member's row of `own` what it draws from its groupmates' rows of `others`."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.query, self.message = Linear(width, width), Linear(width, width)

    def forward(self, own: Tensor, others: Tensor, seating: _Seating) -> Tensor:
        queries, keys = seating.table(self.query(own)), seating.table(others)
        scores = queries @ keys.transpose(1, 2) * own.shape[1] ** -0.5
        # A member's own entry would give its action away. It gets a fixed score and no weight.
        mates = ~torch.eye(scores.shape[1], dtype=torch.bool, device=own.device)
        scores = (scores + ~seating.present[:, None] * FORBIDDEN) * mates
        heard = (scores.softmax(2) * mates) @ keys
        heard = heard.flatten(0, 1).index_select(0, seating.seats).to(own.dtype)
        message: Tensor = self.message(heard)
        return own + message


def _whole_moments(moments: Array) -> Iterator[Array]:
    start = 0
    while start < len(moments):
        last = moments[min(start + ROWS_AT_ONCE, len(moments)) - 1]
        stop = int(np.searchsorted(moments, last, side="right"))
        yield np.arange(start, stop)
        start = stop
