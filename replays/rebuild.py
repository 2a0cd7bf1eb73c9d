"""From a replay back to a running simulation. Nothing is loaded from a path that a replay gives."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ..engine.errors import ModError, TerrariumError
from ..engine.history import Command, Step
from ..engine.mod_source import ModSource, built_in_mods, find_mod
from ..scenarios.policies import EXTERNAL, PolicyChoice, PolicySpec, choose_policies, policy_names
from ..scenarios.scenario import MODS_PACKAGE, Scenario
from ..scenarios.simulation import Simulation
from ..systems.policy.language.agents import PlannedTeam, SingleAgent
from ..systems.policy.learned import notify
from .header import Layout, describe_policies
from .reader import Progress, Replay

# These ask a server, which costs money and gives other answers each time.
ONLY_ON_REQUEST = (SingleAgent.name, PlannedTeam.name)


class MismatchError(TerrariumError):
    """Simulating again did not give what was recorded."""

    def __init__(self, replay: Replay, tick: int, column: str, detail: str = "") -> None:
        self.tick, self.column = tick, column
        self.args = (
            f"{replay.path} differs from its re-simulation at tick {tick}, first in {column}"
            f"{detail}. Either the recorded world was written to outside `with sim.edit():`, or a "
            "mod is not deterministic (try `terrarium check`), or the file was altered, or the "
            f"rules have changed since Terrarium {replay.header['terrarium']}.",
        )


def scenario_of(
    replay: Replay, mods: Iterable[Any] = (), overrides: Mapping[str, Any] | None = None
) -> Scenario:
    """The recorded scenario. Built-in mods are found; any other must be among `mods`, unchanged."""
    header = replay.header
    mods = [mods] if isinstance(mods, str | Path) or callable(mods) else mods
    needed, extra = _match_mods(replay, [find_mod(spec, Path(), MODS_PACKAGE) for spec in mods])
    scenario = Scenario.from_settings(
        header["scenario"], header["settings"], [*needed, *extra], header["lineage"]
    )
    scenario = Scenario.load(scenario, overrides=overrides)
    blueprint = scenario.blueprint
    schema = blueprint.describe()
    same = Layout.of(schema) == Layout.of(replay.schema) and all(
        schema[key] == replay.schema[key] for key in ("events", "causes")
    )
    groups = [group.name for group in blueprint.groups]
    hooks = [*blueprint.systems, *(hook for each in blueprint.hooks.values() for hook in each)]
    names = {mod.name for mod in extra} - {mod.name for mod in needed}
    if names and (not same or any(hook.mod in names for hook in hooks)):
        raise TerrariumError(
            f"{replay.path} was recorded without the mod {', '.join(sorted(names))}, and its rules "
            "cannot change now. Only a mod that just offers policies can be added."
        )
    if not same or groups != list(header["policies"]):
        raise TerrariumError(
            f"{replay.path} has other groups, components or actions than its scenario gives here. "
            f"It was recorded with Terrarium {header['terrarium']}."
        )
    return scenario


def simulation_at(
    replay: Replay,
    tick: int,
    *,
    mods: Iterable[Any] = (),
    policy: PolicyChoice = None,
    ticks: int | None = None,
    progress: Progress | None = None,
) -> Simulation:
    """The world at a tick, with the policies that were in force there unless others are given.

    A policy that has memory gets it back by watching the run again. `ticks` is a new length.
    """
    state = replay[tick]
    scenario = scenario_of(replay, mods, None if ticks is None else {"ticks": ticks})
    sim = Simulation(scenario, seed=replay.header["seed"], policy=EXTERNAL)
    recorded = replay.policies_at(state.tick)
    given = choose_policies(scenario, policy)
    specs, remembering = {}, []
    for index, group in enumerate(recorded):
        if policy is None or (isinstance(policy, Mapping) and group not in policy):
            specs[group] = take_up(sim, replay, group, recorded[group])
        else:
            sim.batch.set_policy(group, specs.setdefault(group, given[group]))
        chosen = sim.batch.policies.by_group[index]
        if chosen and chosen.memory_size and chosen.name not in ONLY_ON_REQUEST:
            remembering += [group] * is_same(describe_policies(sim.batch)[group], recorded[group])
    if remembering:
        _remember(sim, replay, state.tick, specs, remembering, progress)
    else:
        sim.restore(state)
    return sim


def is_same(policy: Mapping[str, str], other: Mapping[str, str]) -> bool:
    """Weights go by their hash, and scripts by their name."""
    key = "hash" if policy["hash"] or other["hash"] else "name"
    return policy[key] == other[key]


def take_up(sim: Simulation, replay: Replay, group: str, policy: Mapping[str, str]) -> PolicySpec:
    """Give a group a recorded policy, if its name is enough to find it."""
    name = policy["name"]
    if name in policy_names(sim.world.blueprint) and name not in ONLY_ON_REQUEST:
        sim.batch.set_policy(group, name)
        if is_same(describe_policies(sim.batch)[group], policy):
            return name
    raise TerrariumError(
        f"In {replay.path}, {group!r} follows the policy {name!r}"
        + (f" (hash {policy['hash']})" if policy["hash"] else "")
        + ", which is not loaded on a replay's word. Name it, or another, with --policy."
    )


def apply_recorded(sim: Simulation, replay: Replay, command: Command) -> None:
    try:
        sim.apply(command.name, **command.arguments)
    except ModError:
        raise
    except (TerrariumError, TypeError) as error:
        detail = f", where {command.name!r} fails: {str(error).rstrip('.')}"
        raise MismatchError(replay, command.tick, "the commands", detail) from error


def replay_actions(sim: Simulation, replay: Replay, step: Step, consult_policies: bool) -> None:
    if sim.world.agents.ids.tobytes() != step.ids.tobytes():
        raise MismatchError(replay, step.tick, "the agents that chose")
    sim.play(step.actions, consult_policies=consult_policies)


def _remember(
    sim: Simulation,
    replay: Replay,
    tick: int,
    specs: dict[str, PolicySpec],
    groups: list[str],
    progress: Progress | None,
) -> None:
    """Bring `sim` to `tick`, each group's policy looking on from when it took over."""
    since = dict.fromkeys(groups, replay.first_tick)
    for command in replay.commands(replay.first_tick, tick + 1):
        if command.name == "policy" and command.arguments["group"] in since:
            since[command.arguments["group"]] = command.tick
    start = min(since.values())
    if start == replay.first_tick > 0:
        notify(
            f"{replay.path} starts at tick {start}, so what a policy remembered by then is lost."
        )
    for group in specs:
        sim.batch.set_policy(group, EXTERNAL)
    sim.restore(replay[start])
    for now in range(start, tick):
        for group in groups:
            if since[group] == now:
                sim.batch.set_policy(group, specs[group])
        step = replay.step(now)
        for command in step.commands:
            apply_recorded(sim, replay, command)
        replay_actions(sim, replay, step, consult_policies=True)
        if progress:
            progress(now)
    if column := replay[tick].difference(sim.world.view()):
        raise MismatchError(replay, tick, column)
    for group in specs:
        if since.get(group, tick) == tick:
            sim.batch.set_policy(group, specs[group])


def _match_mods(replay: Replay, given: list[ModSource]) -> tuple[list[ModSource], list[ModSource]]:
    """The recorded mods in their order, and the rest of those given."""
    needed, problems = [], []
    for mod in replay.header["mods"]:
        name, origin, wanted = mod["name"], mod["origin"], mod["hash"]
        same = [m for m in given if m.hash == wanted and (wanted or m.name == name)]
        changed = [m for m in given if m.name == name]
        if origin == "built-in" and name in built_in_mods(MODS_PACKAGE):
            needed.append(find_mod(name, Path(), MODS_PACKAGE))
        elif same:
            needed.append(next((m for m in same if m not in needed), same[0]))
        elif changed:
            problems.append(
                f"The mod {name!r} has changed: its hash was {wanted or 'empty'}, and is now "
                f"{changed[0].hash or 'empty'}. Pass the version that was recorded."
            )
        else:
            remedy = {
                "built-in": "It is not part of this version of Terrarium.",
                "installed": f"If you trust it, install it and pass --mod {name}.",
                "file": f"If you trust it, pass --mod {name}.py.",
                "python": "It was given as a Python object, so pass that in `mods`.",
            }
            problems.append(f"The mod {name!r} is missing. {remedy[origin]}")
    if problems:
        raise TerrariumError("\n  ".join([f"{replay.path} cannot be simulated again.", *problems]))
    return needed, [mod for mod in given if mod not in needed]
