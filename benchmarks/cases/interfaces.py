"""Every bundled scenario through every interface, as it ships and on a much larger map."""

import json
import time
from collections.abc import Iterator
from typing import Any

import terrarium
from terrarium.scenarios.documents import bundled_names

from ..harness import Figure, case, command_seconds, rate
from ..workloads import UNIT, runner, scaled, stepper

SECONDS = 0.1
WIDER = 9  # times the side of the scenario's own map


class Idler(terrarium.Agent):
    def __init__(self, name: str, group: str) -> None:
        super().__init__(name)
        self.group = group

    def act(self, observation: object) -> int:
        return 0


@case
def small() -> Iterator[Figure]:
    for name in bundled_names():
        yield from every_interface(name, {}, ticks=300, worlds=(7, 300), seeds=20)


@case
def large() -> Iterator[Figure]:
    for name in bundled_names():
        size = terrarium.Scenario.load(name).settings["world"].get("size")
        if size:  # a drawn map has no larger form
            overrides = scaled(name, WIDER * size[0])
            yield from every_interface(name, overrides, ticks=60, worlds=(1, 7), seeds=3)


def every_interface(
    name: str, overrides: dict[str, Any], ticks: int, worlds: tuple[int, ...], seeds: int
) -> Iterator[Figure]:
    scenario = terrarium.Scenario.load(name, overrides=overrides)
    sim = terrarium.Simulation(scenario)
    label, ticks = f"{name}, {sim.alive:,} agents", min(ticks, scenario.ticks)
    yield Figure(f"{label}: Simulation", rate(runner(sim, 20), 3 * SECONDS), UNIT)
    for count in worlds:
        env = terrarium.vector_env(scenario, worlds=count, copy=False)
        yield Figure(
            f"{label}: vector_env of {count}", rate(stepper(env, steps=10), 3 * SECONDS), UNIT
        )
    for interface, speed in short_jobs(scenario, ticks, seeds):
        yield Figure(f"{label}: {interface}", speed, UNIT)
    sets = [f"--set={key}={json.dumps(value)}" for key, value in overrides.items()]
    for line in (
        ["run", name, "--ticks", ticks, *sets, "-o", "b.replay"],
        ["export", "b.replay", "-o", "b.csv"],
        ["render", "b.replay", "--tick", 1, "-o", "b.png"],
    ):
        seconds = command_seconds(*line, "--force", repeats=1)
        yield Figure(f"{label}: {line[0]} command", seconds, "s", lower_is_better=True)


def short_jobs(scenario: Any, ticks: int, seeds: int) -> Iterator[tuple[str, float]]:
    """Rates that count each job's set-up."""
    sim, zoo = terrarium.Simulation(scenario), terrarium.parallel_env(scenario)
    groups = [group.name for group in scenario.blueprint.groups for _ in range(group.founders)]
    agents = [Idler(f"idler {index}", group) for index, group in enumerate(groups)]
    system = terrarium.MultiAgent(agents, terrarium.ScenarioEnvironment(scenario))

    def pettingzoo() -> int:
        zoo.reset()
        return sum(
            len(zoo.step(dict.fromkeys(zoo.agents, 0))[1]) for _ in range(ticks) if zoo.agents
        )

    def multi_agent() -> int:
        system.reset()
        steps = 0
        for _ in range(ticks):
            result = system.step()
            steps += len(result["actions"])
            if result["done"]:
                break
        return steps

    def recording() -> int:
        sim.reset(0)
        with sim.record("a.replay", force=True) as recorder:
            sim.run(ticks)
            return int(recorder.replay.summary().population[:-1].sum())

    def reading() -> int:
        with terrarium.Replay.open("a.replay") as replay:
            return sum(len(state.agents["id"]) for state in replay)

    def evaluating() -> float:
        result = terrarium.evaluate(
            scenario, ["random"], seeds=range(seeds), controls=False, overrides={"ticks": ticks}
        )
        return float(sum(result["policies"]["random"]["agent_steps"]["per_seed"]))

    for work in (pettingzoo, multi_agent, recording, reading, evaluating):
        yield work.__name__, rate(work, SECONDS)
    terrarium.train(scenario, "warm-up", steps=1, force=True)
    start = time.process_time()
    steps = terrarium.train(scenario, "timed", steps=100_000, force=True)["steps"]
    yield "training", steps / (time.process_time() - start)
