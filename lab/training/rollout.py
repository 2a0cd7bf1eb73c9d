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

    def checked(self) -> "Rollout":
        """For one read from a file, since kernels follow its rows without checking them."""
        rows = len(self.acted)
        links = np.concatenate([self.successor, self.first_row])
        if any(len(column) != rows for column in self[1:]) or not (
            NO_ROW <= links.min() <= links.max() < rows and self.first_row.min() >= 0
        ):
            raise ValueError("the rollout's rows do not fit together")
        return self

    def deal_agents(self, size: int, random: np.random.Generator) -> list[Array]:
        """The rows that were acted on, in minibatches of about `size`.

        An agent's rows stay together, so that its FiLM is computed once.
        """
        rows = np.flatnonzero(self.acted)
        turns = random.integers(2**16, size=len(self.acted), dtype=np.uint16)
        rows = rows[np.argsort(turns[self.first_row[rows]], kind="stable")]
        return np.array_split(rows, max(1, round(len(rows) / size)))

    def deal_moments(self, size: int, random: np.random.Generator) -> list[Array]:
        """The same, but that the rows of a moment stay together."""
        rows = np.flatnonzero(self.acted)
        lengths = runs(self.moment[rows])[1]
        deals = min(max(1, round(len(rows) / size)), len(lengths))
        dealt = (random.permutation(len(lengths)) % deals).repeat(lengths)
        return [rows[dealt == deal] for deal in range(deals)]


def runs(labels: Array) -> tuple[Array, Array]:
    """Where each run of equal labels starts, and its length."""
    starts = np.flatnonzero(np.diff(labels, prepend=labels[0] - 1))
    return starts, np.diff(starts, append=len(labels))


@kernel
def agents_of(rollout: Rollout, rows: Array) -> tuple[Array, Array]:
    """The different `first_row`s of these rows, and for each row the place of its own in them."""
    places = np.full(len(rollout.first_row), NO_ROW, np.int32)
    first_rows, agents, count = np.empty_like(rows), np.empty_like(rows), 0
    for at, row in enumerate(rows):
        first = rollout.first_row[row]
        if places[first] == NO_ROW:
            places[first], first_rows[count] = count, first
            count += 1
        agents[at] = places[first]
    return first_rows[:count], agents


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
