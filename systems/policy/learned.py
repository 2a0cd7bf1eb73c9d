"""Policies that act with the shared network. None of them needs PyTorch."""

import logging
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...engine.arrays import Array
from ...engine.errors import TerrariumError
from ...engine.text import printable
from ...engine.world import World
from .base import Interface, Percepts, Policy
from .forward import pack_layers, pick, relative_to_best, sample, score
from .policy_file import GENOME, Card, Weights

STREAM = "network"  # of the draws that sample actions
UNTRAINED_SEED = 0
WORK_PER_AGENT = 8  # beside a rule's kernel, for the pool to judge whether threads pay


class Decision(NamedTuple):
    choices: Array  # by the network's outputs; `NetworkPolicy.codes` gives the scenario's codes
    chances: Array  # the probability that each had
    allowed: Array  # bool [agents, outputs]


class NetworkPolicy(Policy):
    """Acts with `weights`, finding its blocks and actions in a scenario by their names."""

    def __init__(self, weights: Weights, name: str) -> None:
        self._name = name
        self.columns: Array = np.zeros(0, np.int32)  # of the observation for each input, or -1
        self.codes: Array = np.zeros(0, np.int32)  # of the action for each output
        self.adopt(weights)

    @property
    def name(self) -> str:
        return self._name

    @property
    def hash(self) -> str:
        return self.weights.hash

    def adopt(self, weights: Weights) -> None:
        """Take other weights. If their card differs, `bind` must follow."""
        self.weights, self._layers = weights, pack_layers(weights)

    def bind(self, interface: Interface) -> None:
        card = self.weights.card
        if problems := _misfits(card, interface):
            raise TerrariumError(
                f"The policy {self.name} does not fit this scenario: {'; '.join(problems)}. "
                "Use the mods and settings that it was trained with, or train another."
            )
        code_of = {name: code for code, name in enumerate(interface.actions)}
        columns: list[int] = []
        for name in sorted(card.blocks, key=lambda name: name == GENOME):
            span = interface.blocks.get(name)
            if span is None:
                columns += [-1] * card.blocks[name]
            elif name == "previous_action":  # it grows with the actions
                columns += [
                    span.start + code_of[action] if action in code_of else -1
                    for action in card.previous_actions
                ]
            else:
                columns += range(span.start, span.stop)
        self.columns = np.array(columns, np.int32)
        self.codes = np.array([code_of[name] for name in card.actions], np.int32)
        permitted = [interface.actions[code] for code in interface.permitted]
        unused = [f"the block {name!r}" for name in interface.blocks if name not in card.blocks]
        unused += [f"the action {name!r}" for name in permitted if name not in card.actions]
        if unused:
            notify(f"The policy {self.name} was trained without, and ignores, {', '.join(unused)}.")

    def act(self, percepts: Percepts) -> Array:
        rows, draws = np.arange(len(percepts.ids)), percepts.random(STREAM)
        decision = self.decide(percepts.world, percepts.observations, percepts.masks, rows, draws)
        actions: Array = self.codes[decision.choices]
        return actions

    def action_values(self, percepts: Percepts) -> Array:
        """Probabilities if it samples, or else scores. Actions that it lacks get the lowest."""
        rows = np.arange(len(percepts.ids))
        scores = self._scores(percepts.world, percepts.observations, rows)
        if self.weights.card.acting == "argmax":
            values = scores.min(axis=1, keepdims=True).repeat(percepts.masks.shape[1], axis=1)
        else:
            relative_to_best(scores, self.allowed(percepts.masks, rows))
            scores = np.exp(scores)
            scores /= scores.sum(axis=1, keepdims=True)
            values = np.zeros(percepts.masks.shape, np.float32)
        values[:, self.codes] = scores
        return np.asarray(values)

    def decide(
        self, world: World, seen: Array, masks: Array, rows: Array, draws: Array
    ) -> Decision:
        """Choose for these rows of the observations and masks, with a draw in [0, 1) for each."""
        scores, allowed = self._scores(world, seen, rows), self.allowed(masks, rows)
        relative_to_best(scores, allowed)
        chances = np.ones(len(rows), np.float32)
        if self.weights.card.acting == "argmax":
            return Decision(scores.argmax(axis=1), chances, allowed)
        choices = np.empty(len(rows), np.int64)
        sample(choices, chances, np.exp(scores), draws)
        return Decision(choices, chances, allowed)

    def allowed(self, masks: Array, rows: Array) -> Array:
        """These rows of the scenario's masks, by the network's outputs."""
        allowed = np.empty((len(rows), len(self.codes)), bool)
        pick(allowed, masks, rows, self.codes)
        return allowed

    def _scores(self, world: World, seen: Array, rows: Array) -> Array:
        scores = np.empty((len(rows), len(self.codes)), np.float32)
        arguments = scores, self._layers, seen, rows, self.columns
        world.pool.run(score, len(rows), WORK_PER_AGENT * len(rows), *arguments)
        return scores


class Untrained(NetworkPolicy):
    """The control: a network of the right size at a seeded initialisation, acting by argmax."""

    def __init__(self) -> None:
        self._name = "untrained"

    def bind(self, interface: Interface) -> None:
        self.adopt(Weights.initial(Card.fitting([interface], acting="argmax"), UNTRAINED_SEED))
        super().bind(interface)


def load_policy(path: str | Path) -> NetworkPolicy:
    """The policy in a file that `terrarium train` wrote. Opening one never runs code."""
    return NetworkPolicy(Weights.load(Path(path)), Path(path).name)


@cache
def notify(message: str) -> None:
    """Tell the user once, however many batches bind the policy."""
    logging.getLogger("terrarium").warning(printable(message))


def _misfits(card: Card, interface: Interface) -> list[str]:
    problems = []
    for name, size in card.blocks.items():
        span = interface.blocks.get(name)
        if span is None:
            if name not in card.optional_blocks:
                problems.append(f"the observation block {name!r} is missing")
        elif span.stop - span.start != size and name != "previous_action":
            now = span.stop - span.start
            problems.append(f"the observation block {name!r} has {now} values instead of {size}")
        elif (then := card.scales.get(name)) and (scale := interface.scales.get(name)) != then:
            problems.append(
                f"the observation block {name!r} is scaled by {scale or 'something else'} instead "
                f"of {then} (restore the radius or range that sets it; a group's `sight` shortens "
                "sight on the same scale)"
            )
    permitted = {interface.actions[code] for code in interface.permitted}
    for name in card.actions:
        if name not in (interface.actions if name in card.optional_actions else permitted):
            problems.append(f"the action {name!r} is missing")
    return problems
