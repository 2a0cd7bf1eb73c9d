"""Continues a replay from one of its ticks."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ..scenarios.policies import PolicyChoice
from ..scenarios.scenario import Scenario
from ..scenarios.simulation import Simulation
from .reader import Replay
from .recorder import Recorder


def simulation_at(
    replay: Replay, tick: int, *, mods: Iterable[Any] = (), policy: PolicyChoice = None
) -> Simulation:
    header = replay.header
    built_in = [mod["name"] for mod in header["mods"] if mod["origin"] == "built-in"]
    scenario = Scenario.from_settings(header["scenario"], header["settings"], [*built_in, *mods])
    recorded = {group: each["name"] for group, each in header["policies"].items()}
    sim = Simulation(scenario, seed=header["seed"], policy=policy or recorded)
    sim.restore(replay[tick])
    return sim


def fork(
    replay: Replay,
    tick: int,
    path: str | Path,
    *,
    mods: Iterable[Any] = (),
    policy: PolicyChoice = None,
    overrides: Mapping[str, Any] | None = None,
    force: bool = False,
) -> Recorder:
    sim = simulation_at(replay, tick, mods=mods, policy=policy)
    recorder = Recorder(sim, path, force=force, past=replay, header=replay.header)
    for key, value in (overrides or {}).items():
        sim.apply("change", key=key, value=value)
    return recorder
