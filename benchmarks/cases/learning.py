"""Training, and running under the trained network."""

import time
from collections.abc import Iterator

import terrarium

from ..harness import Figure, case, rate

UNIT = "agent-steps/s"


def training_rate(scenario: str, algo: str, steps: int) -> float:
    """End to end with the defaults, checkpoints included, after a run that warms the kernels."""
    terrarium.train(scenario, "warm-up", algo=algo, steps=1, device="cpu", force=True)
    start = time.process_time()
    done = terrarium.train(scenario, "timed", algo=algo, steps=steps, device="cpu", force=True)
    return float(done["steps"] / (time.process_time() - start))


@case
def ppo() -> Iterator[Figure]:
    speed = training_rate("survival", "ppo", 4_000_000)
    yield Figure("train, PPO on survival", speed, UNIT, peer="ppo", goal=2)


@case
def other_algorithms() -> Iterator[Figure]:
    yield Figure("train, Double DQN on survival", training_rate("survival", "dqn", 1_000_000), UNIT)
    speed = training_rate("dungeon-escape", "poca", 500_000)
    yield Figure("train, MA-POCA on dungeon-escape", speed, UNIT)
    yield Figure("train, PPO on scouts", training_rate("scouts", "ppo", 500_000), UNIT)


@case
def acting() -> Iterator[Figure]:
    def running(worlds: int) -> float:
        batch = terrarium.Batch(
            terrarium.Scenario.load("survival"), range(worlds), policy="trained"
        )

        def chunk() -> int:
            steps = 0
            for _ in range(20):
                steps += len(batch.world.agents)
                batch.step()
            return steps

        return rate(chunk)

    yield Figure("Batch of 64 survival worlds, trained policy", running(64), UNIT, goal=700_000)
    yield Figure("One survival world, trained policy", running(1), UNIT)
