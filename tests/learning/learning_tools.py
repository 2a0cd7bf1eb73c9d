"""Small tasks and hand-made rollouts for the learning tests."""

import numpy as np

import terrarium
from terrarium.lab.training.network import Hardware
from terrarium.lab.training.rollout import Rollout
from terrarium.systems.policy.policy_file import Card, Weights
from terrarium.systems.policy.system import interface_of

CPU = Hardware.choose("cpu", "float32")
QUICK = {"minibatch": 256, "critic_width": 32, "discount": 0.9, "learning_rate": 0.03}
# An agent has nine ticks to reach the water, which may be to its east or its west.
CORRIDOR = {
    "ticks": 24,
    "actions": ["E", "W", "DRINK", "NOOP"],
    "observations": ["needs", "water", "genome"],
    "world": {"map": "......~......"},
    "agents": {"settlers": {"count": 8, "policy": "random"}},
    "needs": {"thirst_rate": 0.125, "thirst_damage": 0.5},
    "training": {
        "worlds": 16,
        "rollout": 12,
        "width": 32,
        "ppo": QUICK | {"entropy": 0.6, "final_entropy": 0.03},
        "dqn": QUICK | {"memory": 2},
    },
}
TWO_TEAMS = CORRIDOR | {
    "agents": {
        "reds": {"count": 2, "team": "red", "policy": "random"},
        "blues": {"count": 2, "team": "blue", "policy": "random"},
    }
}


def survival(policy, scenario=CORRIDOR, worlds=20):
    batch = terrarium.Batch(terrarium.Scenario.load(scenario), range(worlds), policy=policy)
    founders = len(batch.world.agents)
    for _ in range(batch.scenario.ticks):
        batch.step()
    return len(batch.world.agents) / founders


def lively_weights(scenario="survival", seed=1, **fields):
    """Random weights in which every bias, the genome and the head matter."""
    card = Card.fitting([interface_of(terrarium.Simulation(scenario).world, 0)], **fields)
    random = np.random.default_rng(seed)
    shapes = card.shapes().items()
    return Weights(card, {n: random.normal(0, 0.2, s).astype(np.float32) for n, s in shapes})


def rollout_of(**columns):
    rows = len(columns["acted"])
    card = Card(blocks={"needs": 4}, actions=["E", "W"], previous_actions=[])
    rollout = Rollout.empty(card, rows)
    for name, values in columns.items():
        getattr(rollout, name)[:] = values
    return rollout
