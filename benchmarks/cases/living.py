"""The living-world mods: their speed, how it scales, and memory over a long recording."""

from collections.abc import Iterator
from typing import Any

import terrarium

from ..harness import Figure, case, peak_megabytes, rate
from ..workloads import UNIT, runner, scaled

WARM_UP, LONG_RUN = 20_000, 200_000  # ticks
IMMORTAL = {"needs.hunger_rate": 0, "needs.thirst_rate": 0, "effects.attack_damage": 0}


def _stepping(scenario: str, worlds: int, ticks: int = 50, **options: Any) -> float:
    policy = options.pop("policy", None)
    batch = terrarium.Batch(
        terrarium.Scenario.load(scenario, **options), range(worlds), policy=policy
    )

    return rate(runner(batch, ticks))


@case
def stepping() -> Iterator[Figure]:
    yield Figure("evolution under breeder, 1 world", _stepping("evolution", 1), UNIT)
    yield Figure("evolution under breeder, 16 worlds", _stepping("evolution", 16), UNIT)
    large = _stepping("evolution", 1, overrides=scaled("evolution", 640))
    yield Figure("evolution under breeder, 10,000 founders in 1 world", large, UNIT)
    yield Figure("commons under grazer, 64 worlds", _stepping("commons", 64), UNIT)
    yield Figure("scouts under random, 512 worlds", _stepping("scouts", 512, policy="random"), UNIT)
    for mod in ("inventory", "signals"):
        speed = _stepping("survival", 64, mods=[mod], overrides=IMMORTAL, policy="random")
        yield Figure(f"survival with {mod} under random, 64 worlds", speed, UNIT)


@case
def large_worlds() -> Iterator[Figure]:
    crowd = {"world.size": [512, 512], "food.count": 40_000}
    for mod in ("inventory", "signals", "commons"):
        overrides = {**crowd, **IMMORTAL, "agents.settlers.count": 20_000}
        speed = _stepping("survival", 1, mods=[mod], overrides=overrides, policy="random")
        yield Figure(f"survival with {mod} under random, 20,000 agents", speed, UNIT)


@case
def long_recording() -> Iterator[Figure]:
    sim = terrarium.Simulation("evolution", seed=1, overrides={"ticks": LONG_RUN})
    with terrarium.Recorder(sim, "long.replay"):
        sim.run(WARM_UP)
        warm = peak_megabytes()
        sim.run()
        growth = 100 * (peak_megabytes() / warm - 1)
    name = f"evolution recorded: growth of peak memory from tick {WARM_UP:,} to {LONG_RUN:,}"
    yield Figure(name, growth, "%", goal=10, lower_is_better=True)
    yield Figure("evolution recorded: agents alive at the end", sim.alive, "agents")
