"""The scripted controls give what the rules should give, over 200 worlds."""

import numpy as np
import pytest

import terrarium
from helpers import drawn

EAT, DRINK, REST = 8, 9, 10


def play(scenario, policy):
    batch = terrarium.Batch(terrarium.Scenario.load(scenario), range(1, 201), policy=policy)
    world, standing = batch.world, []
    presses, events = np.zeros(15), np.zeros(len(world.events.names))
    for tick in range(3000):
        batch.step()
        presses += np.bincount(batch.schedule.actions, minlength=15)
        events += np.bincount(world.events.all()["kind"], minlength=len(events))
        if tick >= 1500:
            standing.append(world.table("food").raw[terrarium.Food]["standing"].mean())
    return {
        "survival": len(world.agents) / 6000,
        "standing food": np.mean(standing),
        "eat precision": events[world.events.code("ate")] / presses[EAT],
        "drink precision": events[world.events.code("drank")] / presses[DRINK],
    }


@pytest.mark.parametrize(
    ("scenario", "policy", "accepted"),
    [
        (
            "survival",
            "random",
            {
                "survival": (0, 0.01),
                "standing food": (0.94, 1),
                "eat precision": (0.008, 0.016),
                "drink precision": (0.043, 0.065),
            },
        ),
        ("survival", "greedy", {"survival": (0.55, 0.66), "standing food": (0.64, 0.76)}),
        ("survival", "forager", {"survival": (0.97, 1)}),
        ("drought", "greedy", {"survival": (0, 0.08)}),
        ("drought", "forager", {"survival": (0.21, 0.33)}),
    ],
)
def test_a_control_falls_in_its_accepted_range(scenario, policy, accepted):
    measured = play(scenario, policy)
    for name, (low, high) in accepted.items():
        assert low <= measured[name] <= high, measured


@pytest.mark.parametrize(
    ("policy", "text", "start", "action"),
    [
        ("greedy", "A~", {"thirst": 0.49, "energy": 0}, "DRINK"),
        ("greedy", "A~", {"thirst": 0.5, "energy": 0.09}, "REST"),
        ("greedy", "*.A#~", {"thirst": 0.4, "hunger": 0.4}, "E"),  # into the wall
        ("greedy", "*....\n..A.~", {"thirst": 0.4, "hunger": 0.3}, "NW"),
        ("forager", "A~", {"thirst": 0.69}, "DRINK"),
        ("forager", "*.A.~", {"thirst": 0.6, "hunger": 0.5}, "W"),
        ("forager", "..A.~", {"thirst": 0.6, "hunger": 0.5}, "E"),
        ("forager", ".A#~", {"thirst": 0.6}, "W"),  # the only open step
    ],
)
def test_scripts_follow_their_rules(policy, text, start, action):
    for seed in range(5):
        sim = drawn(text, policy=policy, seed=seed, needs__start=start)
        sim.step()
        assert sim.world.blueprint.actions[sim.batch.schedule.actions[0]] == action
