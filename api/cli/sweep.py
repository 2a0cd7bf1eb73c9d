"""`terrarium sweep`"""

import tomllib
from pathlib import Path
from typing import Annotated, Any

import typer

from ..engine.errors import TerrariumError
from .common import (
    JsonOption,
    ModOption,
    ScenarioArgument,
    SetOption,
    TicksOption,
    app,
    load_scenario,
    parse_seeds,
    progress,
    say,
    show_json,
    show_table,
)
from .eval import (
    DEFAULT_SEEDS,
    ClusterOption,
    PoliciesOption,
    WorkersOption,
    labelled_policies,
    prints_on_stderr,
)

SHOWN_ROWS = 60
SHOWN_FAILURES = 3


def _training(help: str, *names: str) -> Any:
    return typer.Option(*names, help=help, rich_help_panel="Training")


@app.command("sweep")
def sweep_settings(
    scenario: ScenarioArgument,
    out: Annotated[
        Path, typer.Option("-o", "--output", metavar="DIR", help="The folder for the results.")
    ],
    vary: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=A,B,C", help="A setting's values. Repeat for every combination."),
    ] = None,
    seeds: Annotated[str, typer.Option(help="Such as 1,2,10-20.")] = "1-10",
    policies: PoliciesOption = None,
    ticks: TicksOption = None,
    sets: SetOption = None,
    mods: ModOption = None,
    plot: Annotated[
        list[str] | None, typer.Option(metavar="MEASURE", help="What to plot. May be repeated.")
    ] = None,
    replays: Annotated[bool, typer.Option("--replays", help="Record every run.")] = False,
    workers: WorkersOption = None,
    cluster: ClusterOption = None,
    force: Annotated[bool, typer.Option("--force", help="Discard the sweep in DIR.")] = False,
    as_json: JsonOption = False,
    train: Annotated[
        bool, _training("Train with each seed, and measure the result.", "--train")
    ] = False,
    algo: Annotated[str | None, _training("As for train.")] = None,
    minutes: Annotated[float | None, _training("The budget of each training.")] = None,
    steps: Annotated[
        int | None, _training("The same in agent-steps, which repeats exactly.")
    ] = None,
    teams: Annotated[list[str] | None, _training("A team that learns.", "--team")] = None,
    device: Annotated[str | None, _training("auto, cpu or cuda.")] = None,
    eval_seeds: Annotated[
        str, _training("The worlds on which results are measured.")
    ] = DEFAULT_SEEDS,
) -> None:
    """Run or train every combination of settings and seeds. Repeat the command to resume."""
    from ..lab.experiments.sweep import sweep

    training = {"algo": algo, "minutes": minutes, "steps": steps, "teams": teams, "device": device}
    asked = any(value not in (None, []) for value in training.values())
    if not train and (asked or eval_seeds != DEFAULT_SEEDS):
        raise TerrariumError("The training options need --train.")
    axes = parse_axes(vary or [], [*(sets or ()), *["ticks="] * (ticks is not None)])
    with progress("Sweeping", 1) as update, prints_on_stderr():
        result = sweep(
            load_scenario(scenario, sets, mods, ticks),
            axes,
            out,
            seeds=parse_seeds(seeds),
            policies=labelled_policies(policies) or None,
            train=training if train else None,
            eval_seeds=parse_seeds(eval_seeds),
            plotted=plot or (),
            replays=replays,
            force=force,
            workers=workers,
            cluster=cluster,
            progress=update,
        )
    if as_json:
        show_json(result)
    else:
        _show(result["summary"])
    resumed = f", of which {result['resumed']:,} were done before" * bool(result["resumed"])
    say(f"Wrote {result['results']}: {result['runs']:,} runs{resumed}.")
    if result["failures"]:
        raise TerrariumError(_failures_text(result["failures"]))


def parse_axes(texts: list[str], sets: list[str]) -> dict[str, list[Any]]:
    """From `KEY=A,B,C` strings. Values are TOML, or else taken as text."""
    axes: dict[str, list[Any]] = {}
    fixed = {text.partition("=")[0].strip() for text in sets}
    for text in texts:
        key, _, listed = (part.strip() for part in text.partition("="))
        if not (key and listed):
            raise TerrariumError(
                f"--vary {text}: expected KEY=A,B,C, such as food.count=30,60,120."
            )
        if key in axes or key in fixed:
            raise TerrariumError(f"--vary {text}: {key} is given twice. List all its values once.")
        try:
            (axes[key],) = tomllib.loads(f"values = [{listed}]").values()
        except (ValueError, RecursionError):
            axes[key] = [_value(each.strip()) for each in listed.removesuffix(",").split(",")]
    return axes


def _value(text: str) -> Any:
    from ..scenarios.documents import parse_overrides

    return parse_overrides([f"value={text}"])["value"]


def _show(summaries: list[dict[str, Any]]) -> None:
    from ..lab.evaluation.catalogue import entry, estimate_text
    from ..lab.experiments.sweep_results import value_text

    first = summaries[0]
    rows = [
        [
            *map(value_text, each["settings"].values()),
            len(each["seeds"]),
            *(estimate_text(name, found) for name, found in each["measures"].items()),
        ]
        for each in summaries[:SHOWN_ROWS]
    ]
    show_table(
        [*first["settings"], "Runs", *(entry(name).title for name in first["measures"])], rows
    )
    if len(summaries) > SHOWN_ROWS:
        say(f"And {len(summaries) - SHOWN_ROWS:,} more combinations.")


def _failures_text(failures: list[dict[str, Any]]) -> str:
    from ..lab.experiments.sweep_results import value_text

    lines = [f"{len(failures):,} of the runs failed. Repeating the command tries them again."]
    for failure in failures[:SHOWN_FAILURES]:
        settings = ", ".join(f"{k}={value_text(v)}" for k, v in failure["settings"].items())
        lines.append(f"\n{settings}, seed {failure['seed']}: {failure['error']}")
    if len(failures) > SHOWN_FAILURES:
        lines.append("\nThe column `error` of results.csv has the others.")
    return "\n".join(lines)
