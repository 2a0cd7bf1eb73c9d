"""The adapters, and the scenarios with teams. Actions are random and drawn beforehand."""

from collections.abc import Iterator
from typing import Any

import numpy as np

import terrarium

from ..harness import Figure, case, rate
from ..workloads import UNIT, runner, stepper

STEPS = 300  # as many as the peer plays between its resets


def _survival(agents: int, side: int) -> dict[str, Any]:
    return {"agents.settlers.count": agents, "food.count": 2 * agents, "world.size": [side, side]}


@case
def pettingzoo() -> Iterator[Figure]:
    for agents, side, peer in ((500, 200, "gather-pettingzoo"), (30, 64, None), (5000, 640, None)):
        env = terrarium.parallel_env("survival", overrides=_survival(agents, side))
        name = f"parallel_env, survival with {agents:,} agents"
        yield Figure(name, _parallel_rate(env), UNIT, peer=peer, goal=2 if peer else None)
    births = {"births.enabled": True, "births.recovery": 100, "births.max_population": 4000}
    for slots, form in ((False, ""), (4000, ", in fixed slots")):
        env = terrarium.parallel_env(overrides=_survival(3000, 500) | births, fixed_slots=slots)
        yield Figure(f"parallel_env, 3,000 founders and births{form}", _parallel_rate(env), UNIT)


@case
def batches() -> Iterator[Figure]:
    for scenario, worlds, goal in (
        ("predator-prey", 4096, 2e6),
        ("predator-prey", 1024, None),
        ("predator-prey", 64, None),
        ("dungeon-escape", 1024, None),
        ("savanna", 64, None),
    ):
        env = terrarium.vector_env(scenario, worlds, copy=False)
        yield Figure(
            f"vector_env, {scenario}, {worlds:,} worlds", rate(stepper(env)), UNIT, goal=goal
        )


@case
def large_worlds() -> Iterator[Figure]:
    local = {"predator_prey.global_state": False, "observations": ["predators", "prey", "blocked"]}
    crowd = {"agents.predators.count": 100, "agents.prey.count": 20_000}
    stacked = {**local, **crowd, "world.size": [64, 64], "world.stack_agents": True}
    for name, scenario, overrides in (
        (
            "savanna, 512 × 512",
            "savanna",
            _survival(18_000, 512) | {"agents.predators.count": 2000},
        ),
        ("predator-prey, 512 × 512", "predator-prey", {**local, **crowd, "world.size": [512, 512]}),
        ("predator-prey, stacked on 64 × 64", "predator-prey", stacked),
    ):
        sim = terrarium.Simulation(scenario, overrides={**overrides, "ticks": 30})
        yield Figure(f"{name}, 20,000 agents under its scripts", rate(runner(sim, 30)), UNIT)


@case
def multi_agent() -> Iterator[Figure]:
    for agents, side in ((30, 64), (5000, 640)):
        world = terrarium.ScenarioEnvironment("survival", overrides=_survival(agents, side))
        name = f"MultiAgent, survival with {agents:,} agents"
        yield Figure(name, _multi_agent_rate(world, agents), UNIT)


def _multi_agent_rate(world: terrarium.ScenarioEnvironment, agents: int) -> float:
    class Walker(terrarium.Agent):
        def act(self, observation: object) -> int:
            return system.step_count % 8

    system = terrarium.MultiAgent([Walker(f"walker {index}") for index in range(agents)], world)

    def chunk() -> int:
        system.reset()
        return sum(len(system.step()["actions"]) for _ in range(STEPS))

    return rate(chunk)


def _parallel_rate(env) -> float:
    """It counts the agents of the world, and not empty slots."""
    unborn = range(len(env.possible_agents), 2 * env.simulation.world.blueprint.population_limit)
    names = env.possible_agents + [f"settlers_{index}" for index in unborn]
    rows = np.random.default_rng(0).integers(0, env.action_space(names[0]).n, (STEPS, len(names)))
    actions = [dict(zip(names, row.tolist(), strict=True)) for row in rows]

    def chunk() -> int:
        env.reset()
        steps = 0
        for row in actions:
            steps += env.simulation.alive
            env.step(row)
        return steps

    return rate(chunk)
