"""One team's experience between two updates: a row for each observation of each living agent."""

from typing import NamedTuple

import numpy as np

from ...engine.arrays import Array
from ...engine.jit import kernel, lean_kernel
from ...systems.policy.policy_file import Card

NO_ROW = -1


class Rollout(NamedTuple):
    """Rows are in order of time. Those not acted on hold an observation to bootstrap from."""

    features: Array  # float32 [rows, features]
    genes: Array  # float32 [rows, genes]
    allowed: Array  # bool [rows, actions]
    acted: Array
    choice: Array
    chance: Array  # the probability that the choice had
    reward: Array
    group_reward: Array
    successor: Array  # the row of the agent's next observation; NO_ROW if it was terminated
    # Rows that teammates observed together share a moment, and are next to each other.
    moment: Array
    first_row: Array  # the agent's first row with these genes

    @classmethod
    def empty(cls, card: Card, rows: int) -> "Rollout":
        return cls(
            np.zeros((rows, card.features), np.float32),
            np.zeros((rows, card.genes), np.float32),
            np.zeros((rows, len(card.actions)), bool),
            np.zeros(rows, bool),
            np.zeros(rows, np.int64),
            *np.zeros((3, rows), np.float32),
            *np.zeros((3, rows), np.int64),
        )

    def head(self, rows: int) -> "Rollout":
        return Rollout(*(column[:rows] for column in self))


@lean_kernel
def link(rollout: Rollout, start: int, slots: Array, latest: Array) -> None:
    """Chain the rows from `start`, one for each of `slots`, to each slot's `latest` row."""
    for at, slot in enumerate(slots):
        row, before = start + at, latest[slot]
        rollout.successor[row], rollout.first_row[row], latest[slot] = NO_ROW, row, row
        if before != NO_ROW:
            rollout.successor[before] = row
            same = True  # a mod may change a genome during a life
            for gene in range(rollout.genes.shape[1]):
                same &= rollout.genes[row, gene] == rollout.genes[before, gene]
            if same:
                rollout.first_row[row] = rollout.first_row[before]


@kernel
def lambda_returns(
    rollout: Rollout, rewards: Array, values: Array, after_end: Array, discount: float, trace: float
) -> Array:
    """The lambda-return from each row. `after_end` is the worth of what follows a termination."""
    returns = values.copy()
    for row in range(len(values) - 1, -1, -1):
        if rollout.acted[row]:
            following = rollout.successor[row]
            future = after_end[row]
            if following != NO_ROW:
                future = trace * returns[following] + (1 - trace) * values[following]
            returns[row] = rewards[row] + discount * future
    return returns


@kernel
def multistep_returns(
    rollout: Rollout, rewards: Array, discount: float, steps: int
) -> tuple[Array, Array, Array]:
    """For each row, the discounted reward of up to `steps` ticks, the row that they lead to, and
    the weight of that row's value: 0 after a termination."""
    returns, weights = np.zeros((2, len(rewards)), np.float32)
    reached = np.arange(len(rewards))
    for row in range(len(rewards)):
        at, weight = row, 1.0
        for _ in range(steps):
            if not rollout.acted[at]:
                break
            returns[row] += weight * rewards[at]
            if rollout.successor[at] == NO_ROW:
                weight = 0.0
                break
            at, weight = rollout.successor[at], weight * discount
        reached[row], weights[row] = at, weight
    return returns, reached, weights
