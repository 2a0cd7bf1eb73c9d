"""`terrarium bench`: agent systems and policies against a benchmark."""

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
    progress,
    say,
    show,
    show_json,
    show_table,
)
from .eval import prints_on_stderr

ERRORS_SHOWN = 3  # for each system

Names = list[str] | None


@app.command("bench")
def bench(
    system: Annotated[
        Names,
        typer.Option(metavar="NAME", help="An agent system or a policy. Repeat it to compare."),
    ] = None,
    benchmark: Annotated[
        str, typer.Option(metavar="NAME", help="survival, exact, or one from a mod.")
    ] = "survival",
    problems: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="JSON Lines, instead of the benchmark's own."),
    ] = None,
    replay: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="Score a recording instead. May be repeated."),
    ] = None,
    limit: Annotated[int | None, typer.Option(min=1, help="Sample this many problems.")] = None,
    seed: Annotated[int, typer.Option(min=0, help="The seed of that sample.")] = 0,
    ticks: TicksOption = None,
    sets: SetOption = None,
    mods: ModOption = None,
    config: Annotated[
        Names,
        typer.Option(metavar="KEY=VALUE", help="For systems and the evaluator. May be repeated."),
    ] = None,
    endpoint: Annotated[
        str | None,
        typer.Option(metavar="URL", help="A language-model server, instead of OPENAI_BASE_URL."),
    ] = None,
    api_key: Annotated[
        str | None, typer.Option(metavar="KEY", help="Its key, instead of TERRARIUM_API_KEY.")
    ] = None,
    model: Annotated[
        str | None, typer.Option(metavar="NAME", help="Short for --set llm.model=NAME.")
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="DIR", help="Keep the scores and transcripts."),
    ] = None,
    replays: Annotated[bool, typer.Option("--replays", help="Record each world there.")] = False,
    force: ForceOption = False,
    as_json: JsonOption = False,
) -> None:
    """Compare agent systems or policies on a benchmark's worlds or questions."""
    from ..lab.experiments.bench import Bench
    from ..lab.experiments.scoring import without_transcripts
    from ..scenarios.documents import parse_overrides
    from ..systems.policy.language.endpoint import Endpoint

    announce_compiling()
    for assignment in config or ():
        if "=" not in assignment:
            raise TerrariumError(f"--config {assignment}: expected KEY=VALUE, such as rounds=3.")
    options = parse_overrides(config or [])
    if replay:
        if any((system, problems, limit, sets, output, endpoint, model, ticks is not None)):
            raise TerrariumError("--replay goes only with --benchmark, --mod, --config and --json.")
        _score_replays(replay, benchmark, mods or [], options, as_json)
        return
    shorthands = {"ticks": ticks, "llm.model": model}
    overrides = parse_overrides(sets or []) | {k: v for k, v in shorthands.items() if v is not None}
    with prints_on_stderr():
        job = Bench(benchmark, problems, limit, seed, mods or [], overrides, options)
        for scenario in {task.scenario.mods: task.scenario for task in job.tasks}.values():
            name_mod_files(scenario.mods)
        with progress(benchmark, len(job.problems) * len(system or ())) as update:
            server = Endpoint.find(endpoint, api_key)
            result = job.run(system or [], server, output, replays, force, update)
    if as_json:
        show_json(without_transcripts(result))
    else:
        _show_comparison(result)
    if output:
        say(f"Wrote {output / 'summary.json'} and {output / 'results.jsonl'}")
    _report_errors(result)


def _score_replays(
    paths: list[Path], benchmark: str, mods: list[str], config: dict[str, Any], as_json: bool
) -> None:
    from ..lab.experiments.evaluators import make_evaluator, numbers_in
    from ..lab.experiments.scoring import plain, score_replay
    from ..lab.runner import Runner
    from ..systems.policy.language.endpoint import Endpoint

    endpoint = Endpoint.find()
    verdicts: dict[str, Any] = {}
    with prints_on_stderr():
        blueprint = load_scenario("survival", [], mods).blueprint
        evaluator = make_evaluator(blueprint, benchmark, config)
        with progress(benchmark, len(paths)) as update, Runner(progress=update) as runner:
            for path in paths:
                runner.submit(score_replay, path, evaluator, tag=str(path))
            for outcome in runner.outcomes():
                if outcome.error is not None:
                    cause = endpoint.hide_key(outcome.error)
                    raise TerrariumError(f"{benchmark} cannot score {outcome.tag}: {cause}")
                verdicts[outcome.tag] = outcome.value
    if as_json:
        show_json({"benchmark": benchmark, "replays": plain(verdicts, endpoint)})
        return
    figures = {path: numbers_in(verdict) for path, verdict in verdicts.items()}
    names = list(dict.fromkeys(["score", *(name for each in figures.values() for name in each)]))
    rows = ([path, *(_figure(each.get(name)) for name in names)] for path, each in figures.items())
    show_table(["replay", *names], rows)


def _show_comparison(result: dict[str, Any]) -> None:
    summaries = result["systems"]
    figures = list(
        dict.fromkeys(name for each in summaries.values() for name in each["evaluation"])
    )
    rows = {name: _cells(summary, figures) for name, summary in summaries.items()}
    titles = list(dict.fromkeys(title for cells in rows.values() for title in cells))
    show(f"{result['benchmark']}: {result['problems']:,} problem{'s' * (result['problems'] > 1)}")
    # A column for each system, because a terminal has more lines to spare than characters.
    show_table(
        ["", *rows],
        ([title, *(cells.get(title, "") for cells in rows.values())] for title in titles),
    )


def _cells(summary: dict[str, Any], figures: list[str]) -> dict[str, str]:
    spread = "" if summary["sd"] is None else f" ± {_figure(summary['sd'])}"
    cells = {"score": "error" if summary["score"] is None else _figure(summary["score"]) + spread}
    cells |= {name: _figure(summary["evaluation"].get(name)) for name in figures}
    cells |= {"errors": f"{summary['errors']:,}", "seconds": f"{summary['seconds']:,.1f}"}
    if usage := summary["usage"]:
        cells |= {
            "requests": f"{usage['llm_requests']:,}",
            "invalid replies": f"{usage['llm_invalid']:,}",
            "prompt tokens": f"{usage['llm_prompt_tokens']:,}",
            "reply tokens": f"{usage['llm_completion_tokens']:,}",
            "mean latency": f"{usage['llm_latency']:.2f} s" if usage["llm_replies"] else "",
        }
    return cells


def _figure(number: float | None) -> str:
    return "" if number is None else f"{number:,.3f}"


def _report_errors(result: dict[str, Any]) -> None:
    failed = False
    for name, summary in result["systems"].items():
        by_cause: dict[str, list[Any]] = {}
        for record in summary["results"]:
            if record["error"] is not None:
                by_cause.setdefault(record["error"], []).append(record["id"])
                failed = True
        for cause, (first, *others) in list(by_cause.items())[:ERRORS_SHOWN]:
            more = f" and {len(others):,} more" if others else ""
            say(f"Error: {name}, on problem {first}{more}: {cause}")
        if len(by_cause) > ERRORS_SHOWN:
            say(f"{name} had other errors too. --json lists them all.")
    if failed:
        raise typer.Exit(1)
