"""`terrarium eval`"""

import contextlib
import re
import shutil
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from ..engine.errors import TerrariumError
from .common import (
    ForceOption,
    JsonOption,
    ModOption,
    SetOption,
    TicksOption,
    announce_compiling,
    app,
    load_scenario,
    name_mod_files,
    parse_policies,
    parse_seeds,
    progress,
    say,
    show,
    show_json,
    show_table,
)

DEFAULT_SEEDS = "501-510"
LOG_WIDTH = 160  # characters, where there is no terminal to ask

PoliciesOption = Annotated[
    list[str] | None,
    typer.Option(
        "--policy",
        metavar="POLICY",
        help="A name, a file, a training folder, or GROUP=POLICY,GROUP=POLICY. May be repeated. "
        "By default, the scenario's own.",
    ),
]
WorkersOption = Annotated[
    int | None, typer.Option(min=1, help="Local processes. By default, large jobs use every core.")
]
ClusterOption = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler instead.")
]


@app.command("eval")
def evaluate_policies(
    source: Annotated[
        str,
        typer.Argument(
            metavar="SCENARIO", help="A bundled scenario's name, a .toml file, or a .replay file."
        ),
    ],
    policies: PoliciesOption = None,
    seeds: Annotated[str, typer.Option(help="The worlds, such as 1,2,10-20.")] = DEFAULT_SEEDS,
    ticks: TicksOption = None,
    controls: Annotated[
        str,
        typer.Option(
            help="all, none, or some of these with commas between: random, untrained, greedy, "
            "forager, unmasked, drift, muted, shuffled."
        ),
    ] = "all",
    sets: SetOption = None,
    mods: ModOption = None,
    out: Annotated[
        Path | None, typer.Option("-o", "--output", metavar="DIR", help="Write a report there.")
    ] = None,
    workers: WorkersOption = None,
    cluster: ClusterOption = None,
    force: ForceOption = False,
    as_json: JsonOption = False,
) -> None:
    """Measure policies beside the controls, on the same worlds."""
    if source.lower().endswith(".replay"):
        if policies or sets or cluster or ticks is not None or seeds != DEFAULT_SEEDS:
            raise TerrariumError(
                "A replay is measured as it was recorded. Leave out --policy, --seeds, --ticks, "
                "--set and --cluster, or name a scenario."
            )
        result = _of_replay(Path(source), mods, out, force)
    else:
        from ..lab.evaluation.evaluate import evaluate

        listed = [name.strip() for name in controls.split(",")]
        with progress("Evaluating", 1) as update, prints_on_stderr():
            result = evaluate(
                load_scenario(source, sets, mods, ticks),
                labelled_policies(policies),
                seeds=parse_seeds(seeds),
                controls={"all": True, "none": False}.get(controls, listed),
                out=out,
                force=force,
                workers=workers,
                cluster=cluster,
                progress=update,
            )
    for notice in result["notices"]:
        say(notice)
    if as_json:
        show_json(result)
    else:
        _show(result)
    if out is not None:
        say(f"Wrote {out / 'report.html'}")


def labelled_policies(texts: list[str] | None) -> list[Any]:
    """Each policy, with the text that was typed for it. A path may have = in it."""

    def choice(text: str) -> Any:
        if "=" not in text or Path(text).exists():
            return text
        return parse_policies(re.split(r",(?=[^,/\\]*=)", text))

    return [(text, choice(text)) for text in texts or ()]


def prints_on_stderr() -> Any:
    """So that the prints of users' code do not mix with the result."""
    return contextlib.redirect_stdout(sys.stderr)


def _of_replay(path: Path, mods: list[str] | None, out: Path | None, force: bool) -> dict[str, Any]:
    from ..lab.evaluation.recorded import evaluate_replay
    from ..lab.outputs import check_folder
    from ..replays.reader import Replay
    from ..replays.rebuild import scenario_of

    announce_compiling()
    if out is not None:
        check_folder(out, force)
    with Replay.open(path) as replay, progress("Measuring", 1) as update, prints_on_stderr():
        scenario = scenario_of(replay, mods) if mods else None
        if scenario:
            name_mod_files(scenario.mods)
        result = evaluate_replay(replay, scenario, update)
    if out is not None:
        from ..lab.evaluation.report import write_report

        write_report(result, out)
    return result


def _show(result: dict[str, Any]) -> None:
    from ..lab.evaluation.text_tables import text_tables

    worlds = len(result["seeds"])
    played = f"{worlds:,} worlds" if worlds > 1 else f"seed {result['seeds'][0]}"
    show(f"{result['scenario']}: {played}, up to {result['ticks']:,} ticks.")
    if worlds > 1:
        show("Each cell is the mean, ± the reach of its 95% interval.")
    if worlds > 1 and {"random", "untrained"} & set(result["policies"]):
        show("Does not separate from: (r) random, (u) untrained, so it may be the mask's doing.")
    for header, *rows in text_tables(result, shutil.get_terminal_size((LOG_WIDTH, 0)).columns):
        show("")
        show_table(header, rows)
