"""The adapters, and the scenarios with teams. Actions are random and drawn beforehand."""

from collections.abc import Iterator

import numpy as np

import terrarium

from ..harness import Figure, case, rate

UNIT = "agent-steps/s"
STEPS = 300  # as many as the peer plays between its resets


@case
def pettingzoo() -> Iterator[Figure]:
    for agents, side, peer in ((500, 200, "gather-pettingzoo"), (30, 64, None)):
        sizes = {"agents.settlers.count": agents, "food.count": 2 * agents}
        env = terrarium.parallel_env("survival", overrides={**sizes, "world.size": [side, side]})
        name = f"parallel_env, survival with {agents} agents"
        yield Figure(name, _parallel_rate(env), UNIT, peer=peer, goal=2 if peer else None)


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
            f"vector_env, {scenario}, {worlds:,} worlds", _batch_rate(env), UNIT, goal=goal
        )


@case
def multi_agent() -> Iterator[Figure]:
    class Walker(terrarium.Agent):
        def act(self, observation: object) -> int:
            return system.step_count % 8

    walkers = [Walker(f"walker {index}") for index in range(30)]
    system = terrarium.MultiAgent(walkers, terrarium.ScenarioEnvironment("survival"))

    def chunk() -> int:
        system.reset()
        return sum(len(system.step()["actions"]) for _ in range(STEPS))

    yield Figure("MultiAgent, survival", rate(chunk), UNIT)


def _parallel_rate(env) -> float:
    names = env.possible_agents
    rows = np.random.default_rng(0).integers(0, env.action_space(names[0]).n, (STEPS, len(names)))
    actions = [dict(zip(names, row.tolist(), strict=True)) for row in rows]

    def chunk() -> int:
        env.reset()
        steps = 0
        for row in actions:
            steps += len(env.agents)
            env.step(row)
        return steps

    return rate(chunk)


def _batch_rate(env: terrarium.VectorEnv) -> float:
    shape = (STEPS // 3, env.worlds, env.slots)
    actions = np.random.default_rng(0).integers(0, len(env.action_names), shape)
    env.reset()
    return rate(lambda: sum(np.count_nonzero(env.step(row)[4]["alive"]) for row in actions))
