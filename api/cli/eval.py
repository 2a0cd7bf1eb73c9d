"""`terrarium eval`"""

import contextlib
import re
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
    parse_policies,
    parse_seeds,
    progress,
    say,
    show,
    show_json,
    show_table,
)

DEFAULT_SEEDS = "501-510"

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

        worlds, scenario = parse_seeds(seeds), load_scenario(source, sets, mods, ticks)
        listed = [name.strip() for name in controls.split(",")]
        with progress("Evaluating", 1) as update, prints_on_stderr():
            result = evaluate(
                scenario,
                labelled_policies(policies),
                seeds=worlds,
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
    """So that a mod's prints do not mix with the result."""
    return contextlib.redirect_stdout(sys.stderr)


def _of_replay(path: Path, mods: list[str] | None, out: Path | None, force: bool) -> dict[str, Any]:
    from ..lab.evaluation.recorded import evaluate_replay
    from ..lab.outputs import check_folder

    announce_compiling()
    if out is not None:
        check_folder(out, force)
    with progress("Measuring", 1) as update, prints_on_stderr():
        result = evaluate_replay(
            path, load_scenario("survival", None, mods) if mods else None, update
        )
    if out is not None:
        from ..lab.evaluation.report import write_report

        write_report(result, out)
    return result


def _show(result: dict[str, Any]) -> None:
    from ..lab.evaluation.catalogue import (
        differences,
        entry,
        estimate_text,
        marks,
        outcomes,
        parts,
        worth_showing,
    )

    def cell(measure: str, summary: dict[str, Any] | None) -> str:
        text = estimate_text(measure, summary) + f" ({marks(summary)})" * bool(marks(summary))
        is_pooled = summary is not None and "tries" in summary
        return (
            text + f"\n{summary['hits']:,}/{summary['tries']:,}" if summary and is_pooled else text
        )

    worlds = len(result["seeds"])
    heading = f"{result['scenario']}: {worlds:,} world{'s' * (worlds != 1)}"
    show(
        f"{heading}, up to {result['ticks']:,} ticks."
        + " Mean ± half the 95% interval." * (worlds > 1)
    )
    is_marked = False
    for title, policies in [("", result["policies"]), *parts(result)]:
        shown = worth_showing(policies, result["actions"])
        leading = outcomes(shown)
        shown = leading if title else shown
        rows = [
            [entry(m).title, *(cell(m, each.get(m)) for each in policies.values())] for m in shown
        ]
        is_marked |= any(marks(each.get(m)) for each in policies.values() for m in shown)
        show("")
        show_table([title, *policies], rows)
        if pairs := differences(policies):
            gaps = [
                [
                    f"{name} - {other}",
                    *(
                        estimate_text(
                            m, policies[name].get(m, {}).get("versus", {}).get(other), "+"
                        )
                        for m in leading
                    ),
                ]
                for name, other in pairs
            ]
            show("")
            show_table(["Paired difference", *(entry(m).title for m in leading)], gaps)
    for repeats in result["training_seeds"]:
        leading = outcomes(worth_showing(result["policies"], result["actions"]))
        show("")
        show_table(
            ["Across training seeds", *(entry(m).title for m in leading)],
            [
                [
                    ", ".join(repeats["policies"]),
                    *(estimate_text(m, repeats["measures"].get(m)) for m in leading),
                ]
            ],
        )
    if is_marked:
        show("\nDoes not separate from: (r) random, (u) untrained, so it may be the mask's doing.")
