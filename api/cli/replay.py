"""`terrarium info`, `verify`, `export` and `fork`: the commands that work on a replay."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..engine.errors import TerrariumError
from ..engine.files import refuse_overwrite
from .common import (
    ForceOption,
    JsonOption,
    ModOption,
    SetOption,
    TicksOption,
    announce_compiling,
    app,
    name_mod_files,
    parse_policies,
    progress,
    quoted,
    say,
    show,
    show_json,
    show_table,
)
from .run import PolicyOption, outcome_rows, salvaging

if TYPE_CHECKING:
    from ..engine.mod_source import ModSource
    from ..replays.reader import Replay

ReplayArgument = Annotated[Path, typer.Argument(metavar="REPLAY", help="A replay file.")]


@app.command("info")
def info(path: ReplayArgument, as_json: JsonOption = False) -> None:
    """Say what a replay holds, and check every byte of it."""
    from ..replays.reader import Replay

    with Replay.open(path) as replay:
        replay.check()
        result, header, schema = _describe(replay), replay.header, replay.schema
        totals = replay.summary(len(replay))
    result |= {
        "events": dict(zip(schema["events"], totals.events[0].tolist(), strict=True)),
        "commands": int(totals.commands[0]),
        "size": [schema["width"], schema["height"]],
        "kinds": {kind: _fields(columns) for kind, columns in schema["kinds"].items()},
        "layers": list(schema["layers"]),
        "singletons": _fields(schema["singletons"]),
        "actions": schema["actions"],
        "mods": [{key: mod[key] for key in ("name", "origin", "hash")} for mod in header["mods"]],
        **{key: header[key] for key in ("forks", "format", "terrarium", "settings")},
    }
    if as_json:
        return show_json(result)
    rows = [
        *_replay_rows(result),
        ("Events", ", ".join(f"{name} {n:,}" for name, n in result["events"].items() if n)),
        ("Commands", f"{result['commands']:,}" if result["commands"] else ""),
        ("Forked at", ", ".join(f"tick {tick:,}" for tick in result["forks"])),
        (
            "Mods",
            ", ".join(
                f"{m['name']} ({m['origin']} {m['hash']}".strip() + ")" for m in result["mods"]
            ),
        ),
        ("Map", f"{schema['width']} x {schema['height']}"),
        ("Layers", ", ".join(result["layers"])),
        *((f"Kind {kind}", ", ".join(columns)) for kind, columns in result["kinds"].items()),
        ("Per world", ", ".join(n for n in result["singletons"] if not n.startswith("settings."))),
        ("File", f"{result['bytes']:,} bytes, from Terrarium {result['terrarium']}"),
    ]
    show_table(None, [row for row in rows if row[1]])


@app.command("verify")
def verify(
    path: ReplayArgument,
    sets: SetOption = None,
    mods: ModOption = None,
    as_json: JsonOption = False,
) -> None:
    """Simulate a replay again from its actions, and compare every tick."""
    from dataclasses import asdict

    from ..replays.reader import Replay
    from ..replays.verify import verify as verify_replay
    from ..scenarios.documents import parse_overrides

    try:
        with Replay.open(path) as replay, progress("Verifying", replay.ticks) as update:
            overrides = parse_overrides(sets or [])
            result = verify_replay(
                replay, mods=find_mods(mods), overrides=overrides, progress=update
            )
    except TerrariumError as error:
        if as_json:
            place = {key: getattr(error, key, None) for key in ("tick", "column")}
            show_json({"verified": False, **place, "error": str(error)})
        raise
    if as_json:
        return show_json({"verified": True, **asdict(result)})
    origin = "its seed" if result.from_seed else f"its state at tick {replay.first_tick:,}"
    show(
        f"{path} is verified: from {origin}, every state and event up to tick {result.ticks:,} "
        f"comes out as recorded.\nState hash {result.state_hash}"
    )


@app.command("export")
def export(
    path: ReplayArgument,
    output: Annotated[Path, typer.Option("--output", "-o", help="A .csv or .parquet file.")],
    kind: Annotated[
        str | None, typer.Option(help="Which entities: by default agent. `world` is the rest.")
    ] = None,
    layer: Annotated[str | None, typer.Option(help="A layer's cells instead.")] = None,
    events: Annotated[bool, typer.Option("--events", help="The events instead.")] = False,
    tick: Annotated[
        str | None, typer.Option(metavar="N|A-B|last", help="Only these ticks, both ends included.")
    ] = None,
    every: Annotated[int, typer.Option(min=1, metavar="N", help="Only every Nth tick.")] = 1,
    force: ForceOption = False,
    as_json: JsonOption = False,
) -> None:
    """Write a replay's states or events as a table."""
    from ..replays.export import entity_rows, event_rows, layer_rows, write_table
    from ..replays.reader import Replay

    if (kind is not None) + (layer is not None) + events > 1:
        raise TerrariumError("A file holds one table. Give one of --kind, --layer and --events.")
    refuse_overwrite(output, force)
    with Replay.open(path) as replay:
        if output.exists() and output.samefile(path):
            raise TerrariumError(f"{output} is the replay itself. Choose another name.")
        ticks = parse_ticks("--tick", tick, replay)[:: min(every, len(replay))]
        with progress("Exporting", ticks[-1]) as update:
            if events:
                batches = event_rows(replay, ticks, update)
            elif layer is not None:
                batches = layer_rows(replay, layer, ticks, update)
            else:
                batches = entity_rows(replay, kind or "agent", ticks, update)
            rows = write_table(batches, output)
    if not replay.complete:
        say(f"{path} is incomplete: it stops at tick {replay.ticks:,}.")
    if as_json:
        return show_json({"file": str(output), "rows": rows, "complete": replay.complete})
    show(f"Wrote {rows:,} rows to {output}.")


@app.command("fork")
def fork(
    path: ReplayArgument,
    tick: Annotated[int, typer.Option(min=0, help="The tick to continue from.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The new replay.")],
    ticks: TicksOption = None,
    policy: PolicyOption = None,
    sets: SetOption = None,
    mods: ModOption = None,
    force: ForceOption = False,
    as_json: JsonOption = False,
) -> None:
    """Continue a replay from a tick, with other settings or policies if you like."""
    refuse_overwrite(output, force)

    from ..replays.fork import fork as fork_replay
    from ..replays.fork import last_tick, play_fork
    from ..replays.reader import Replay
    from ..scenarios.documents import parse_overrides

    overrides = parse_overrides(sets or []) | ({} if ticks is None else {"ticks": ticks})
    with Replay.open(path) as replay:
        until = overrides.get("ticks", last_tick(replay, replay.view(tick).tick))
        if not isinstance(until, int) or until <= tick:
            raise TerrariumError(
                f"There is nothing to play from tick {tick:,} to {until}. Give a larger --ticks."
            )
        with progress("Forking", until) as update:
            recorder = fork_replay(
                replay,
                tick,
                output,
                mods=find_mods(mods),
                policy=parse_policies(policy),
                overrides=overrides,
                force=force,
                progress=update,
            )
            with salvaging(recorder):
                left_out = play_fork(recorder.sim, replay, until, update)
                replay.close()  # it may be the file that is about to be replaced
    if left_out:
        say(f"The original's {left_out:,} later commands were not repeated in this changed world.")
    with Replay.open(output) as branch:
        result = _describe(branch) | {"replay": str(output), "forked_at": tick}
    if as_json:
        return show_json(result)
    show_table(None, _replay_rows(result))
    show(f"\nRecorded {output}. Compare them with: terrarium view {quoted(path)} {quoted(output)}")


def _describe(replay: "Replay") -> dict[str, Any]:
    from ..replays.outcome import outcome_of

    return {
        **{key: replay.header[key] for key in ("scenario", "seed", "first_tick")},
        "complete": replay.complete,
        **outcome_of(replay),
        "policies": {g: each["name"] for g, each in replay.policies_at(replay.ticks).items()},
        "bytes": replay.path.stat().st_size,
    }


def _replay_rows(result: dict[str, Any]) -> list[tuple[str, str]]:
    rows = dict(outcome_rows(result))
    if result["first_tick"]:
        rows["Ticks"] = f"{result['first_tick']:,} to {result['ticks']:,}"
    if not result["complete"]:
        rows["Ticks"] += " (incomplete: the recording was cut short)"
    return list(rows.items())


def _fields(columns: dict[str, Any]) -> dict[str, list[str]]:
    return {name: [field[0] for field in fields] for name, fields in columns.items()}


def find_mods(specs: list[str] | None) -> "list[ModSource]":
    from ..engine.mod_source import find_mod
    from ..scenarios.scenario import MODS_PACKAGE

    announce_compiling()
    mods = [find_mod(spec, Path(), MODS_PACKAGE) for spec in specs or ()]
    name_mod_files(mods)
    return mods


def parse_ticks(option: str, text: str | None, replay: "Replay") -> range:
    """From "7", "100-200" or "100-last"; by default all of the replay's."""
    if text is None:
        return range(replay.first_tick, replay.ticks + 1)
    numbers = text.replace("last", str(replay.ticks))
    match = re.fullmatch(r"\s*(\d{1,19})\s*(?:[-–:]\s*(\d{1,19})\s*)?", numbers)
    first, last = (int(match[1]), int(match[2] or match[1])) if match else (1, 0)
    if first > last:
        raise TerrariumError(f"{option} {text}: expected a tick, a range such as 100-400, or last.")
    return range(replay.view(first).tick, replay.view(last).tick + 1)
