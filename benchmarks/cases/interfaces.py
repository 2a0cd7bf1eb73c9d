"""Every bundled scenario through the interfaces that the other cases time only on `survival`."""

import time
from collections.abc import Iterator

import terrarium
from terrarium.scenarios.documents import bundled_names

from ..harness import Figure, case, command_seconds, rate

UNIT = "agent-steps/s"
TICKS = 300
SECONDS = 0.1


class Idler(terrarium.Agent):
    def act(self, observation: object) -> int:
        return 0


def in_python(name: str) -> Iterator[Figure]:
    scenario = terrarium.Scenario.load(name)
    sim, zoo = terrarium.Simulation(scenario), terrarium.parallel_env(scenario)
    agents = [Idler(f"idler {index}") for index in range(sim.alive)]
    system = terrarium.MultiAgent(agents, terrarium.ScenarioEnvironment(scenario))
    ticks = min(TICKS, scenario.ticks)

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
            scenario, ["random"], seeds=range(20), controls=False, overrides={"ticks": ticks}
        )
        return float(sum(result["policies"]["random"]["agent_steps"]["per_seed"]))

    for work in (pettingzoo, multi_agent, recording, reading, evaluating):
        yield Figure(f"{name}: {work.__name__}", rate(work, SECONDS), UNIT)
    terrarium.train(scenario, "warm-up", steps=1, force=True)
    start = time.process_time()
    steps = terrarium.train(scenario, "timed", steps=100_000, force=True)["steps"]
    yield Figure(f"{name}: training", steps / (time.process_time() - start), UNIT)


@case
def every_scenario() -> Iterator[Figure]:
    for name in bundled_names():
        yield from in_python(name)
        for line in (
            f"run {name} --ticks {TICKS} -o b.replay",
            "export b.replay -o b.csv",
            "render b.replay --tick 1 -o b.png",
        ):
            seconds = command_seconds(*line.split(), "--force", repeats=1)
            yield Figure(f"{name}: {line.split()[0]} command", seconds, "s", lower_is_better=True)
