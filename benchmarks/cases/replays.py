"""Recording, reading, verifying and exporting."""

import random
import statistics
import time
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path

import terrarium
from terrarium.replays.export import entity_rows, write_table

from ..harness import Figure, case, command_seconds, peak_megabytes, rate
from ..workloads import scaled

PATH = Path("a.replay")


def record(sim: terrarium.Simulation, ticks: int | None = None) -> terrarium.Replay:
    with terrarium.Recorder(sim, PATH, force=True):
        sim.run(ticks)
    return terrarium.Replay.open(PATH)


def seek_milliseconds(replay: terrarium.Replay, seeks: int) -> float:
    """The 95th percentile."""
    times = []
    for tick in random.Random(0).choices(range(replay.ticks), k=seeks):
        start = time.process_time()
        replay[tick]
        times.append(1e3 * (time.process_time() - start))
    return statistics.quantiles(times, n=20)[-1]


def export(replay: terrarium.Replay) -> None:
    write_table(entity_rows(replay, "agent", range(len(replay)), float), Path("a.parquet"))


def at_most(name: str, value: float, unit: str, goal: float | None = None) -> Figure:
    return Figure(name, value, unit, goal=goal, lower_is_better=True)


@case
def size() -> Iterator[Figure]:
    for policy in ("forager", "greedy", "random", "trained"):
        sizes = []
        for seed in range(10):
            with record(terrarium.Simulation("survival", seed=seed, policy=policy)) as replay:
                sizes.append(PATH.stat().st_size / replay.summary().population[:-1].sum())
        name = f"Replay of survival, {policy}, the largest of 10 seeds"
        yield at_most(name, max(sizes), "bytes per agent-tick", 2.6)


@case
def recording() -> Iterator[Figure]:
    """The same ticks with and without a recorder, by turns; the median of seven pairs."""
    for agents, side, policy, ticks, goal in (
        (30, 64, "forager", 3000, None),
        (1000, 370, "forager", 3000, 30),
        (1000, 370, "greedy", 3000, 30),
        (1000, 370, "random", 600, 30),
        (1000, 370, "trained", 600, 30),
        (16_384, 1496, "forager", 200, None),
    ):
        sim = terrarium.Simulation(policy=policy, overrides=scaled("survival", side, agents))
        record(sim, 2).close()
        ratios = []
        for _ in range(7):
            seconds = []
            for recorded in (False, True):
                sim.reset(0)
                PATH.unlink(missing_ok=True)
                start = time.process_time()
                with terrarium.Recorder(sim, PATH) if recorded else nullcontext():
                    sim.run(ticks)
                seconds.append(time.process_time() - start)
            ratios.append(seconds[1] / seconds[0])
        slower = 100 * (statistics.median(ratios) - 1)
        yield at_most(f"Recording {agents:,} agents, {policy}", slower, "% more CPU time", goal)


@case
def long_replay() -> Iterator[Figure]:
    sim = terrarium.Simulation("survival")
    with terrarium.Recorder(sim, PATH):
        sim.run(20_000)
        warm = peak_megabytes()
        sim.run(180_000)
    growth = 100 * (peak_megabytes() / warm - 1)
    yield at_most("Memory from 20,000 to 200,000 recorded ticks", growth, "% more", 10)
    start = time.process_time()
    replay = terrarium.Replay.open(PATH)
    replay.summary(), replay[0]
    yield at_most("Opening 200,000 ticks, with the timeline", time.process_time() - start, "s", 1)
    yield at_most("Random seek in them, 95th percentile", seek_milliseconds(replay, 300), "ms", 50)


@case
def reading() -> Iterator[Figure]:
    for agents, side, ticks in ((30, 64, 3000), (1000, 370, 3000), (10_000, 1168, 600)):
        sim = terrarium.Simulation(overrides=scaled("survival", side, agents))
        with record(sim, ticks) as replay:
            played = rate(lambda: sum(len(state.agents["id"]) for state in replay))
            yield Figure(f"Reading {agents:,} agents in order", played, "agent-ticks/s")
            seek = seek_milliseconds(replay, 60)
            yield at_most(f"Random seek, {agents:,} agents, 95th percentile", seek, "ms")


@case
def whole_replays() -> Iterator[Figure]:
    """Long and thin, short and wide, and a few agents on a large map."""
    with record(terrarium.Simulation(), 2) as replay:  # loads the kernels and pyarrow
        terrarium.verify(replay), export(replay)
    for agents, side, ticks in ((30, 64, 10_000), (5000, 826, 200), (30, 1024, 500)):
        sim = terrarium.Simulation(overrides=scaled("survival", side, agents))
        with record(sim, ticks) as replay:
            size = f"{agents:,} agents on {side:,} × {side:,}"
            for name, work in (("Verifying", terrarium.verify), ("Exporting to Parquet", export)):
                start = time.process_time()
                work(replay)
                speed = replay.summary().population.sum() / (time.process_time() - start)
                yield Figure(f"{name}, {size}", speed, "agent-ticks/s")


@case
def a_million() -> Iterator[Figure]:
    sim = terrarium.Simulation(overrides=scaled("survival", 4096, 1_000_000))
    sim.step()
    start = time.process_time()
    replay = record(sim, 12)
    yield Figure("Recording 1,000,000 agents", 12 / (time.process_time() - start), "ticks/s")
    yield at_most("Recording 1,000,000 agents, peak memory", peak_megabytes(), "MB")
    if replay[-1].hash() != sim.state_hash():
        raise RuntimeError("The replay differs from the run.")


@case
def commands() -> Iterator[Figure]:
    for arguments in (
        "run survival -o a.replay --force",
        "info a.replay",
        "verify a.replay",
        "fork a.replay --tick 1200 -o b.replay --force",
        "export a.replay -o a.csv --force",
        "export a.replay -o a.parquet --force",
    ):
        name = f"terrarium {arguments.removesuffix(' --force')}"
        yield at_most(name, command_seconds(*arguments.split()), "s")
