"""Stepping: `vector_env`, `Simulation`, large and crowded worlds, mods, and start-up."""

import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import terrarium

from ..harness import Figure, case, command_seconds, peak_megabytes, rate, rates_by_turns
from ..workloads import UNIT, runner, scaled, stepper

SEASONS = Path(__file__).parents[2] / "examples" / "mods" / "seasons.py"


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
    """3,000 steps, so that every world dies out and starts again."""
    envs = (terrarium.vector_env(worlds=1024, copy=False, threads=count) for count in (1, 2))
    one, two = rates_by_turns([stepper(env, steps=50) for env in envs], 60, time.perf_counter)
    yield Figure("`vector_env`, 1,024 worlds, one thread", one, UNIT, "snake")
    yield Figure("The same on two threads, by the wall clock", two / one, "× one", goal=1.7)


@case
def one_world() -> Iterator[Figure]:
    yield Figure("`Simulation`, `forager`", rate(runner(terrarium.Simulation())), UNIT, goal=7e5)
    env = terrarium.vector_env("survival", copy=False, overrides=scaled("survival", 1496, 16_384))
    (whole_episode,) = rates_by_turns([stepper(env, steps=30)], env.scenario.ticks // 30)
    yield Figure("16,384 agents in one world", whole_episode, UNIT, "snake-16k", 2)


@case
def stacked() -> Iterator[Figure]:
    heap = {"agents.settlers.count": 10_000, "world.stack_agents": True}
    sims = (terrarium.Simulation(overrides=one) for one in (heap, scaled("survival", 1168, 10_000)))
    dense, sparse = rates_by_turns([runner(sim, 10) for sim in sims], 50)
    yield Figure(
        "10,000 agents stacked on 64 × 64", dense / sparse, "× the sparse rate", goal=1 / 3
    )


@case
def a_million() -> Iterator[Figure]:
    terrarium.Simulation().run(2)  # compile, if need be
    start = time.perf_counter()
    sim = terrarium.Simulation(overrides=scaled("survival", 4096, 1_000_000))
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
    plain, with_mod = rates_by_turns(chunks, 150)
    lost = 100 * (1 - with_mod / plain)
    yield Figure(
        "A NumPy mod on every agent of 64 worlds", lost, "% of speed", goal=15, lower_is_better=True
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
