"""`terrarium train`."""

import time
from pathlib import Path
from typing import Annotated, Any

import typer

from .common import (
    ForceOption,
    JsonOption,
    ModOption,
    ScenarioArgument,
    SetOption,
    app,
    load_scenario,
    parse_policies,
    progress,
    quoted,
    say,
    show,
    show_json,
)

SECONDS_BETWEEN_LINES = 10


@app.command("train")
def train_command(
    scenario: ScenarioArgument,
    out: Annotated[
        Path,
        typer.Option(
            "-o", "--output", "--out", metavar="DIR", help="For the policy and the metrics."
        ),
    ],
    algo: Annotated[
        str | None,
        typer.Option(metavar="ppo|poca|dqn", help="By default the scenario's choice, or ppo."),
    ] = None,
    minutes: Annotated[float | None, typer.Option(help="The budget in time. By default 5.")] = None,
    steps: Annotated[
        int | None, typer.Option(help="The budget in agent-steps, which makes it repeatable.")
    ] = None,
    seed: Annotated[
        int | None, typer.Option(help="Of the first weights and the worlds. By default 0.")
    ] = None,
    team: Annotated[
        list[str] | None,
        typer.Option(help="A team that learns; the others keep their policies. May be repeated."),
    ] = None,
    policy: Annotated[
        list[str] | None,
        typer.Option(metavar="GROUP=NAME|FILE", help="A group's fixed policy. May be repeated."),
    ] = None,
    device: Annotated[
        str, typer.Option(metavar="auto|cpu|cuda", help="Where the updates run.")
    ] = "auto",
    threads: Annotated[int, typer.Option(help="CPU threads.")] = 1,
    tensorboard: Annotated[
        bool, typer.Option("--tensorboard", help="Also write the metrics for TensorBoard.")
    ] = False,
    resume: Annotated[bool, typer.Option("--resume", help="Continue the training in DIR.")] = False,
    sets: SetOption = None,
    mods: ModOption = None,
    force: ForceOption = False,
    as_json: JsonOption = False,
) -> None:
    """Train a policy for each team. Ctrl-C saves, and --resume continues."""
    loaded = load_scenario(scenario, sets, mods)

    from ..lab.training.train import train

    due = time.monotonic() + SECONDS_BETWEEN_LINES
    latest: dict[str, dict[str, Any]] = {}  # by team; episodes may end less often than rows come

    def report(share: float, rows: list[dict[str, Any]]) -> None:
        nonlocal due
        for row in rows:
            latest.setdefault(row["team"], {}).update(row)
        if time.monotonic() >= due or share >= 1:
            due = time.monotonic() + SECONDS_BETWEEN_LINES
            for row in latest.values():
                say(_line(row, named=len(latest) > 1))
        advance(share)

    try:
        with progress("Training", 1) as advance:
            summary = train(
                loaded,
                out,
                algo=algo,
                minutes=minutes,
                steps=steps,
                seed=seed,
                teams=team,
                opponents=parse_policies(policy),
                device=device,
                threads=threads,
                tensorboard=tensorboard,
                resume=resume,
                force=force,
                on_progress=report,
            )
    except KeyboardInterrupt:
        if latest:
            say(f"Stopped. To continue from the checkpoint in {out}, add --resume.")
        raise
    if as_json:
        show_json(summary)
    else:
        show(f"Trained for {summary['steps']:,} steps in {summary['seconds']:.0f} s.")
        show(f"To use the result, give `run`, `view` or `eval` the option --policy {quoted(out)}")


def _line(row: dict[str, Any], *, named: bool) -> str:
    parts = [f"{row['steps']:,} steps", f"reward {row['reward']:+.4f} a step"]
    if "survival" in row:
        parts += [
            f"survival {row['survival']:.0%}",
            f"episodes of {row['episode_ticks']:.0f} ticks",
        ]
        if row["episode_group_reward"]:
            parts.append(f"group reward {row['episode_group_reward']:.2f}")
    return (f"Team {row['team']}: " if named else "") + ", ".join(parts)
