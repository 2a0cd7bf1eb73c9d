"""`eval` and `sweep`, with every measure taken."""

import time
from collections.abc import Iterator
from typing import Any

import terrarium
from terrarium.lab.evaluation.recorded import measure_replay

from ..harness import Figure, case, command_seconds, peak_megabytes, rate
from ..workloads import scaled

LARGE = scaled("survival", 640, 3000) | {"ticks": 200}


@case
def measuring() -> Iterator[Figure]:
    def evaluating(scenario: str, worlds: int, overrides: dict[str, Any]) -> float:
        def chunk() -> float:
            seeds = range(worlds)
            result = terrarium.evaluate(scenario, seeds=seeds, controls=False, overrides=overrides)
            (measures,) = result["policies"].values()
            return float(sum(measures["agent_steps"]["per_seed"]))

        return rate(chunk)

    for label, *arguments in (
        ("survival, 10 worlds", "survival", 10, {}),
        ("survival, 100 worlds", "survival", 100, {}),
        ("3,000 agents in one world", "survival", 1, LARGE),
        ("evolution, 10 worlds", "evolution", 10, {"ticks": 2000}),
        ("dungeon-escape, 1,000 short episodes", "dungeon-escape", 1000, {}),
    ):
        yield Figure(f"eval, {label}", evaluating(*arguments), "agent-steps/s")

    sim = terrarium.Simulation("survival")
    with terrarium.Recorder(sim, "a.replay"):
        sim.run()

    def replayed() -> float:
        with terrarium.Replay.open("a.replay") as replay:
            return measure_replay(replay).numbers()["agent_steps"] or 0

    yield Figure("eval, a survival replay", rate(replayed), "agent-steps/s")


@case
def large_world() -> Iterator[Figure]:
    """For longer than the 100 ticks that the measures of meals look back."""
    terrarium.evaluate(seeds=[1], controls=False, overrides={"ticks": 150})  # loads the kernels
    overrides, start = scaled("survival", 1296, 100_000) | {"ticks": 120}, time.process_time()
    result = terrarium.evaluate(seeds=[1], controls=False, overrides=overrides)
    speed = result["policies"]["forager"]["agent_steps"]["mean"] / (time.process_time() - start)
    name = "eval, 100,000 agents in one world"
    yield Figure(name, speed, "agent-steps/s")
    yield Figure(f"{name}: peak memory", peak_megabytes(), "MB", lower_is_better=True)


@case
def commands() -> Iterator[Figure]:
    line = "eval survival --policy trained --force"
    for label, more in (("with its controls", ""), ("with its controls and a report", "-o report")):
        seconds = command_seconds(*f"{line} {more}".split())
        yield Figure(f"terrarium eval, {label}", seconds, "s", lower_is_better=True)
    line = "sweep survival --policy forager --seeds 1-1000 --workers 2 -o sweep"
    seconds = command_seconds(*line.split(), repeats=1)
    yield Figure(
        "terrarium sweep, 1,000 runs, 2 workers", seconds, "s", goal=40, lower_is_better=True
    )
