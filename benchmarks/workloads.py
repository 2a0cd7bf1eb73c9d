"""Worlds and loops that several cases share."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

import terrarium

UNIT = "agent-steps/s"


def scaled(name: str, side: int, agents: int | None = None) -> dict[str, Any]:
    """Overrides for a larger map with as much of everything per cell as a bundled scenario has.

    `agents` is for a scenario of one group.
    """
    settings = terrarium.Scenario.load(name).settings
    world = settings["world"]
    scale = side * side / np.prod(world["size"])
    counts = {
        "world.lakes.count": world["lakes"]["count"],
        "world.rough.count": world["rough"]["count"],
        "food.count": settings["food"]["count"],
    }
    if settings["births"]["enabled"]:
        counts["births.max_population"] = settings["births"]["max_population"]
    overrides = {key: round(count * scale) for key, count in counts.items()}
    for group, table in settings["agents"].items():
        overrides[f"agents.{group}.count"] = agents or round(table["count"] * scale)
    return overrides | {"world.size": [side, side]}


def stepper(env: Any, actions: Any = None, steps: int = 100) -> Callable[[], int]:
    """Steps a `vector_env` with pre-drawn actions, by default random, and counts the living."""
    if actions is None:
        shape = (min(256, 10**7 // (env.worlds * env.slots)), env.worlds, env.slots)
        actions = np.random.default_rng(0).integers(0, len(env.action_names), shape)
    rows, agents = itertools.cycle(actions), env.batch.world.agents
    env.reset(seed=0)

    def chunk() -> int:
        count = 0
        for row in itertools.islice(rows, steps):
            count += len(agents)
            env.step(row)
        return count

    return chunk


def runner(stepped: Any, steps: int = 100) -> Callable[[], int]:
    """Steps a `Simulation` or a `Batch` under its policies, starting again when time is up."""
    world, batch = stepped.world, getattr(stepped, "batch", stepped)
    seeds = itertools.count(world.count)

    def chunk() -> int:
        count = 0
        for _ in range(steps):
            count += len(world.agents)
            stepped.step()
        ended = np.flatnonzero(batch.endings())
        if len(ended):
            batch.reset(ended, itertools.islice(seeds, len(ended)))
        return count

    return chunk
