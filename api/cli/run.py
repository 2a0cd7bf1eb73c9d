"""`terrarium run`"""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..engine.files import refuse_overwrite
from .common import (
    ForceOption,
    JsonOption,
    ModOption,
    ScenarioArgument,
    SeedOption,
    SetOption,
    TicksOption,
    app,
    load_scenario,
    parse_policies,
    progress,
    quoted,
    say,
    show,
    show_json,
    show_table,
)

if TYPE_CHECKING:
    from ..replays.recorder import Recorder
    from ..scenarios.simulation import Simulation

PolicyOption = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME|FILE", help="For every group. Or GROUP=POLICY, repeated."),
]


@app.command("run")
def run(
    source: ScenarioArgument,
    seed: SeedOption = 0,
    ticks: TicksOption = None,
    policy: PolicyOption = None,
    sets: SetOption = None,
    mods: ModOption = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Record a replay to this file.")
    ] = None,
    force: ForceOption = False,
    threads: Annotated[int, typer.Option(min=1, help="They help only in large worlds.")] = 1,
    profile: Annotated[bool, typer.Option("--profile", help="Show the time per system.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Simulate a scenario and say how it went."""
    if output:
        refuse_overwrite(output, force)
    scenario = load_scenario(source, sets, mods, ticks)

    from ..replays.header import describe_policies
    from ..scenarios.simulation import Simulation

    sim = Simulation(scenario, seed=seed, policy=parse_policies(policy), threads=threads)
    spent = _time_systems(sim) if profile else None
    with _recording(sim, output, force):
        result = _play(sim)
    result = {"scenario": scenario.name, "seed": seed, **result}
    result["policies"] = {g: each["name"] for g, each in describe_policies(sim.batch).items()}
    usage: Counter[str] = Counter()
    for each in filter(None, sim.batch.policies.by_group):
        usage.update(each.usage(sim.world, 0))
    result |= {"usage": usage, "replay": output and str(output), "profile": spent}
    if as_json:
        return show_json(result)
    show_table(None, [*outcome_rows(result), *((name, f"{n:,.10g}") for name, n in usage.items())])
    if spent is not None:
        _show_profile(spent, result["ticks"])
    if output:
        show(f"\nRecorded {output}. Watch it with: terrarium view {quoted(output)}")


def outcome_rows(result: dict[str, Any]) -> list[tuple[str, str]]:
    """The lines that `run`, `info` and `fork` share."""
    groups, policies = result["alive_by_group"], result["policies"]
    alive, survival = f"{result['alive']:,}", result["survival"]
    causes = {cause: count for cause, count in result["deaths_by_cause"].items() if count}
    one_policy = len(set(policies.values())) == 1
    by_group = ", ".join(f"{group}: {name}" for group, name in policies.items())
    return [
        ("Scenario", f"{result['scenario']}, seed {result['seed']}"),
        ("Policy", next(iter(policies.values())) if one_policy else by_group),
        ("Ticks", f"{result['ticks']:,}"),
        ("Alive", alive + _breakdown(groups if len(groups) > 1 else {})),
        (
            "Survival",
            f"{survival:.1%} of {result['founders']:,} founders"
            if survival is not None
            else "no founders",
        ),
        ("Births", f"{result['births']:,}"),
        ("Deaths", f"{result['deaths']:,}{_breakdown(causes)}"),
        ("Agent-steps", f"{result['agent_steps']:,}"),
        ("State hash", result["state_hash"]),
    ]


@contextmanager
def salvaging(recorder: "Recorder") -> Iterator[None]:
    """Close the recorder, and if the run fails, say what is left of it."""
    try:
        with recorder:
            yield
    except BaseException:
        if recorder.ticks_saved is not None:
            say(f"{recorder.path} holds the run up to tick {recorder.ticks_saved:,}.")
        raise


def _recording(sim: "Simulation", output: Path | None, force: bool) -> Any:
    if output is None:
        return nullcontext()
    from ..replays.recorder import Recorder

    return salvaging(Recorder(sim, output, force=force))


def _play(sim: "Simulation") -> dict[str, Any]:
    from ..replays.outcome import count_causes, outcome

    world, schema = sim.world, sim.world.blueprint.describe()
    founders, agent_steps = sim.agent_ids, 0
    causes = count_causes(world.events.named("died")[:0], schema)
    with progress("Simulating", sim.scenario.ticks) as update:
        while not sim.done:
            agent_steps += sim.alive
            sim.step()
            if world.agents.removed:
                causes += count_causes(world.events.named("died"), schema)
            update(sim.tick)
    return outcome(schema, founders, world.view(), causes, agent_steps)


def _time_systems(sim: "Simulation") -> dict[str, float]:
    """Seconds by system, filled in as `sim` runs, but for the first tick, which loads kernels."""
    spent: dict[str, float] = {}
    call = sim.batch.schedule.call

    def timed(system: Any, world: Any) -> Any:
        start = time.perf_counter()
        result = call(system, world)
        seconds = time.perf_counter() - start
        spent[system.name] = spent.get(system.name, 0.0) + seconds * (sim.tick > 0)
        return result

    sim.batch.schedule.call = timed
    return spent


def _show_profile(spent: dict[str, float], ticks: int) -> None:
    total, ticks = sum(spent.values()) or 1, max(ticks - 1, 1)
    show("")
    show_table(
        ("System", "Microseconds a tick", "Share"),
        [(name, f"{1e6 * s / ticks:,.1f}", f"{s / total:.0%}") for name, s in spent.items()],
    )


def _breakdown(counts: dict[str, int]) -> str:
    return f" ({', '.join(f'{name} {n:,}' for name, n in counts.items())})" if counts else ""
