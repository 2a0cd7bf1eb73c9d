"""Continues a replay from one of its ticks, as a new replay that has the same past."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ..engine.errors import TerrariumError
from ..engine.history import Command
from ..engine.world import Ending
from ..scenarios.documents import flatten, merge, override_document
from ..scenarios.policies import PolicyChoice
from ..scenarios.simulation import Simulation
from .header import describe_policies
from .reader import Progress, Replay
from .rebuild import apply_recorded, is_same, simulation_at, take_up
from .recorder import Recorder


def fork(
    replay: Replay,
    tick: int,
    path: str | Path,
    *,
    mods: Iterable[Any] = (),
    policy: PolicyChoice = None,
    overrides: Mapping[str, Any] | None = None,
    force: bool = False,
    progress: Progress | None = None,
) -> Recorder:
    """An open recorder that holds the ticks up to `tick`. Step its `sim` to go on.

    `overrides` may name changeable settings, `ticks`, and a group's policy.
    """
    changes = dict(flatten(merge([override_document(*each) for each in (overrides or {}).items()])))
    ticks = changes.pop("ticks", None)
    groups = list(replay.header["policies"])
    keys = {group: key for group in groups if (key := f"agents.{group}.policy") in changes}
    if keys:
        others = policy if isinstance(policy, Mapping) else policy and dict.fromkeys(groups, policy)
        policy = {**(others or {}), **{group: changes.pop(key) for group, key in keys.items()}}
    sim = simulation_at(replay, tick, mods=mods, policy=policy, ticks=ticks, progress=progress)
    tick = sim.tick
    before = replay.policies_at(tick - 1)
    afresh = [c.arguments["group"] for c in replay.commands(tick, tick + 1) if c.name == "policy"]
    for group, chosen in describe_policies(sim.batch).items():
        if group in afresh or not is_same(chosen, before[group]):
            sim.apply("policy", group=group, **chosen)
    for key, value in changes.items():
        sim.apply("change", key=key, value=value)
    header = {
        **replay.header,
        "settings": {**replay.header["settings"], "ticks": sim.scenario.ticks},
        "forks": [*(each for each in replay.header["forks"] if each < tick), tick],
    }
    return Recorder(sim, path, force=force, past=replay, header=header)


def last_tick(replay: Replay, tick: int) -> int:
    """Where a fork from `tick` ends: with the original, unless that was cut short or is over."""
    ended = replay[-1].singletons["Clock"]["ending"][0] != Ending.RUNNING
    if replay.complete and tick < replay.ticks and not ended:
        return replay.ticks
    planned = replay.header["settings"].get("ticks")
    return max(replay.ticks, planned if isinstance(planned, int) else 0)


def play_fork(sim: Simulation, replay: Replay, until: int, progress: Progress | None = None) -> int:
    """Play a fork on, and return how many of the original's later commands were left out.

    They are repeated if the fork changed nothing. In another world they might make no sense.
    """
    start, recorded = sim.tick, replay.policies_at(sim.tick)
    own = {
        group: (sim.batch.policy_specs[group], each)
        for group, each in describe_policies(sim.batch).items()
    }
    unchanged = all(command.name == "policy" for command in sim.pending_commands) and all(
        is_same(each, recorded[group]) for group, (_, each) in own.items()
    )
    later = [c for c in replay.commands(start, until) if (c.tick, c.name) != (start, "policy")]
    due = later[::-1] if unchanged else []
    while sim.tick < until and sim.world.clock["ending"][0] == Ending.RUNNING.value:
        while due and due[-1].tick == sim.tick:
            _repeat(sim, replay, due.pop(), own)
        sim.step()
        if progress:
            progress(sim.tick)
    return 0 if unchanged else len(later)


def _repeat(sim: Simulation, replay: Replay, command: Command, own: dict[str, Any]) -> None:
    if command.name == "policy":
        group = command.arguments["group"]
        if group not in own:
            raise TerrariumError(f"{replay.path} changes the policy of no known group.")
        spec, first = own[group]
        if is_same(first, command.arguments):
            sim.batch.set_policy(group, spec)
        else:
            take_up(sim, replay, group, command.arguments)
    apply_recorded(sim, replay, command)
