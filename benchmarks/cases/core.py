"""Stepping: `vector_env`, `Simulation`, large and crowded worlds, mods, and start-up."""

import itertools
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import terrarium
from terrarium.scenarios.documents import bundled_names

from ..harness import Figure, case, command_seconds, peak_megabytes, rate

UNIT = "agent-steps/s"
SEASONS = Path(__file__).parents[2] / "examples" / "mods" / "seasons.py"


def scaled_survival(side: int, agents: int) -> dict[str, Any]:
    """Overrides for a larger map with the lakes, rough ground and food per cell of `survival`."""
    scale = side * side / 64**2
    counts = {"world.lakes.count": 5, "world.rough.count": 6, "food.count": 60}
    sized = {"world.size": [side, side], "agents.settlers.count": agents}
    return sized | {key: round(count * scale) for key, count in counts.items()}


def stepper(env: Any, actions: Any = None, steps: int = 100) -> Callable[[], int]:
    """Steps with pre-drawn actions, by default random, and counts the living agents."""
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


def runner(batch: Any, steps: int = 100) -> Callable[[], int]:
    """Steps a `Simulation` or a `Batch` under its policies, starting again when time is up."""
    world = batch.world
    seeds = itertools.count(world.count)

    def chunk() -> int:
        count = 0
        for _ in range(steps):
            count += len(world.agents)
            batch.step()
        ended = np.flatnonzero(getattr(batch, "batch", batch).endings())
        if len(ended):
            getattr(batch, "batch", batch).reset(ended, itertools.islice(seeds, len(ended)))
        return count

    return chunk


def foragers_actions(worlds: int) -> Any:
    """What `forager` does in the first episode of each world, by slot."""
    batch = terrarium.Batch(terrarium.Scenario.load("survival"), range(worlds))
    actions = np.zeros((3000, worlds, 30), np.int8)
    for row in actions:
        places = batch.world.agents.world.copy(), batch.world.agents.ids - 1
        batch.step()
        row[places] = batch.schedule.actions
    return actions


@case
def vector_env() -> Iterator[Figure]:
    name = "`vector_env`, 64 worlds"
    env = terrarium.vector_env("survival", worlds=64, copy=False)
    # Under random actions everyone dies, so this takes in deaths, resets and half-empty worlds.
    yield Figure(f"{name}, random actions", rate(stepper(env, steps=2000)), UNIT, "snake", 2)
    actions = foragers_actions(64)
    thriving = rate(lambda: stepper(env, actions, len(actions))())
    yield Figure(f"{name}, a forager's actions", thriving, UNIT, "snake", 2)
    env = terrarium.vector_env("survival", worlds=64)
    yield Figure(
        f"{name}, random actions, `copy=True`", rate(stepper(env, steps=2000)), UNIT, "snake"
    )


@case
def two_threads() -> Iterator[Figure]:
    rates = []
    for threads in (1, 2):
        env = terrarium.vector_env("survival", worlds=1024, copy=False, threads=threads)
        rates.append(rate(stepper(env, steps=20), 0.5, time.perf_counter))
    yield Figure("`vector_env`, 1,024 worlds, one thread", rates[0], UNIT, "snake")
    yield Figure(
        "The same on two threads, by the wall clock", rates[1] / rates[0], "× one", goal=1.7
    )


@case
def one_world() -> Iterator[Figure]:
    yield Figure("`Simulation`, `forager`", rate(runner(terrarium.Simulation())), UNIT, goal=7e5)
    env = terrarium.vector_env("survival", copy=False, overrides=scaled_survival(1496, 16_384))
    yield Figure(
        "16,384 agents in one world", rate(stepper(env, steps=20), 0.4), UNIT, "snake-16k", 2
    )


@case
def stacked() -> Iterator[Figure]:
    heap = {"agents.settlers.count": 10_000, "world.stack_agents": True}
    dense, sparse = (
        rate(runner(terrarium.Simulation(overrides=overrides), 10), 0.25)
        for overrides in (heap, scaled_survival(1168, 10_000))
    )
    yield Figure(
        "10,000 agents stacked on 64 × 64", dense / sparse, "× the sparse rate", goal=1 / 3
    )


@case
def a_million() -> Iterator[Figure]:
    terrarium.Simulation().run(2)  # compile, if need be
    start = time.perf_counter()
    sim = terrarium.Simulation(overrides=scaled_survival(4096, 1_000_000))
    sim.step()
    name = "1,000,000 agents on 4,096 × 4,096"
    yield Figure(f"{name}: start", time.perf_counter() - start, "s", goal=15, lower_is_better=True)
    yield Figure(f"{name}: speed", rate(lambda: sim.step() or 1, 3), "ticks/s", goal=2)
    yield Figure(f"{name}: memory", peak_megabytes(), "MB", goal=2500, lower_is_better=True)


@case
def mod_cost() -> Iterator[Figure]:
    # With no harshness both batches play the same game, and the mod still does all its work.
    modded = terrarium.Scenario.load("survival", mods=[SEASONS], overrides={"seasons.harshness": 0})
    chunks = [
        runner(terrarium.Batch(s, range(64)), 20)
        for s in (terrarium.Scenario.load("survival"), modded)
    ]
    seconds = np.zeros(2)
    for turn in range(302):
        start = time.process_time()
        chunks[turn % 2]()
        seconds[turn % 2] += (time.process_time() - start) * (turn >= 2)
    lost = 100 * (1 - seconds[0] / seconds[1])
    yield Figure(
        "A NumPy mod on every agent of 64 worlds", lost, "% of speed", goal=15, lower_is_better=True
    )


@case
def every_scenario() -> Iterator[Figure]:
    for name in bundled_names():
        yield Figure(
            f"{name}: `Simulation`", rate(runner(terrarium.Simulation(name), 20), 0.3), UNIT
        )
        for worlds in (7, 300):
            env = terrarium.vector_env(name, worlds=worlds, copy=False)
            yield Figure(
                f"{name}: `vector_env`, {worlds} worlds", rate(stepper(env, steps=10), 0.3), UNIT
            )


@case
def start_up() -> Iterator[Figure]:
    run = ("run", "survival", "--policy", "greedy")
    yield Figure(
        "`terrarium --help`", command_seconds("--help"), "s", goal=0.3, lower_is_better=True
    )
    name = f"`terrarium {' '.join(run)}`"
    yield Figure(name, command_seconds(*run), "s", goal=2, lower_is_better=True)
    os.environ["TERRARIUM_CACHE"] = str(Path("empty cache").resolve())
    first = command_seconds(*run, repeats=1)
    yield Figure("The same the first time, compiling", first, "s", goal=30, lower_is_better=True)
