"""`terrarium eval`"""

from typing import Annotated, Any

import typer

from .common import (
    JsonOption,
    ModOption,
    ScenarioArgument,
    SetOption,
    TicksOption,
    app,
    load_scenario,
    parse_policies,
    parse_seeds,
    progress,
    say,
    show_json,
    show_table,
)

WorkersOption = Annotated[
    int | None, typer.Option(min=1, help="Local processes. By default, large jobs use every core.")
]
ClusterOption = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler instead.")
]


@app.command("eval")
def evaluate_policies(
    scenario: ScenarioArgument,
    policy: Annotated[list[str] | None, typer.Option()] = None,
    seeds: Annotated[str, typer.Option(help="The worlds, such as 1,2,10-20.")] = "501-510",
    ticks: TicksOption = None,
    controls: Annotated[str, typer.Option()] = "all",
    sets: SetOption = None,
    mods: ModOption = None,
    workers: WorkersOption = None,
    cluster: ClusterOption = None,
    as_json: JsonOption = False,
) -> None:
    """Measure policies beside the controls, on the same worlds."""
    from ..lab.evaluation.evaluate import evaluate

    worlds = parse_seeds(seeds)
    with progress("Evaluating", 1) as update:
        result = evaluate(
            load_scenario(scenario, sets, mods, ticks),
            [(text, _choice(text)) for text in policy or ()],
            seeds=worlds,
            controls={"all": True, "none": False}.get(controls, controls.split(",")),
            workers=workers,
            cluster=cluster,
            progress=update,
        )
    for notice in result["notices"]:
        say(notice)
    if as_json:
        show_json(result)
    else:
        rows = result["policies"]
        names = next(iter(rows.values()))
        show_table(
            ["", *rows], [[m, *(rows[p].get(m, {}).get("mean") for p in rows)] for m in names]
        )


def _choice(text: str) -> Any:
    return parse_policies(text.split(",")) if "=" in text else text
