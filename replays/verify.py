"""Simulates a replay again from its actions and commands, and compares everything."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..engine.errors import TerrariumError
from ..engine.history import Step
from ..engine.state import State
from ..scenarios.policies import EXTERNAL
from ..scenarios.simulation import Simulation
from .container import ReplayError
from .reader import Progress, Replay
from .rebuild import MismatchError, apply_recorded, replay_actions, scenario_of


@dataclass(frozen=True)
class Verified:
    ticks: int  # the last one
    state_hash: str  # of that tick
    # False if the first state had to be believed: the recording began later, or after an edit.
    from_seed: bool


def verify(
    replay: Replay,
    *,
    mods: Iterable[Any] = (),
    overrides: Mapping[str, Any] | None = None,
    progress: Progress | None = None,
) -> Verified:
    """Raises MismatchError at the first difference, or ReplayError for a file that is not whole.

    With `overrides`, it asks whether other settings give the very same run.
    """
    replay.check()
    if not replay.complete:
        raise ReplayError(
            f"{replay.path} is incomplete: its recording stopped after tick {replay.ticks}. "
            "It can still be viewed, exported and forked."
        )
    if overrides and replay.first_tick:
        raise TerrariumError(
            f"{replay.path} starts after tick 0, so its settings cannot be changed."
        )
    scenario = scenario_of(replay, mods, overrides)
    sim = Simulation(scenario, seed=replay.header["seed"], policy=EXTERNAL)
    first = replay[replay.first_tick]
    from_seed = bool(overrides) or first == sim.world.view()
    if not from_seed:
        sim.restore(first)
    if first.seed != replay.header["seed"]:
        raise MismatchError(replay, first.tick, "the seed")
    _compare(replay, first, sim, None)
    played: list[Step] = []
    sim.listeners.append(played.append)
    for tick in range(replay.first_tick, replay.ticks):
        step = replay.step(tick)
        for command in step.commands:
            apply_recorded(sim, replay, command)
        replay_actions(sim, replay, step, consult_policies=False)
        _compare(replay, replay.view(tick + 1), sim, (step, played.pop()))
        if progress:
            progress(tick)
    return Verified(sim.tick, sim.state_hash(), from_seed)


def _compare(
    replay: Replay, state: State, sim: Simulation, steps: tuple[Step, Step] | None
) -> None:
    if column := state.difference(sim.world.view()):
        raise MismatchError(replay, state.tick, column)
    groups, kinds = len(replay.schema["groups"]), len(replay.schema["events"])
    counts = np.bincount(state.agents["Team"]["group"], minlength=groups).tolist()
    if steps:
        recorded, played = steps
        if recorded.events.tobytes() != played.events.tobytes():
            raise MismatchError(replay, state.tick, "the events")
        if _bytes_of(recorded.gone) != _bytes_of(played.gone):
            raise MismatchError(replay, state.tick, "the agents that left")
        counts += np.bincount(played.events["kind"], minlength=kinds).tolist()
        counts.append(len(recorded.commands))
    else:
        counts += [0] * (kinds + 1)
    if counts != replay.counts_at(state.tick).tolist():
        raise MismatchError(replay, state.tick, "the summary")


def _bytes_of(columns: dict[str, Any]) -> dict[str, bytes]:
    return {name: column.tobytes() for name, column in columns.items()}
