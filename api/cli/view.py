"""`terrarium view`"""

from pathlib import Path
from typing import Annotated

import typer

from ..engine.errors import TerrariumError
from .common import (
    ForceOption,
    ModOption,
    SetOption,
    TicksOption,
    app,
    load_scenario,
    parse_policies,
    quoted,
    say,
)
from .render import ColorOption, FollowOption, ThreeDOption, open_run, parse_size
from .replay import find_mods

CHECKED_UP_TO = 2**28  # bytes; in a larger replay, damage is reported when it is reached


@app.command("view")
def view(
    source: Annotated[
        str, typer.Argument(metavar="REPLAY|SCENARIO", help="A replay, or a scenario to run live.")
    ],
    other: Annotated[
        str | None, typer.Argument(metavar="[OTHER]", help="A second one, to play beside it.")
    ] = None,
    tick: Annotated[int | None, typer.Option(min=0, help="Open paused at this tick.")] = None,
    three_d: ThreeDOption = False,
    follow: FollowOption = None,
    color_by: ColorOption = "team",
    size: Annotated[str, typer.Option(metavar="WxH", help="Of the window.")] = "1280x720",
    seed: Annotated[int | None, typer.Option(min=0, help="Of a live run; by default 0.")] = None,
    ticks: TicksOption = None,
    policy: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME|FILE", help="Drives live runs and branches. Or GROUP=POLICY."),
    ] = None,
    sets: SetOption = None,
    mods: ModOption = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="Save the live run or branch here, also on closing."),
    ] = None,
    force: ForceOption = False,
) -> None:
    """Play, scrub and branch a replay, or watch a scenario live. H lists the keys."""
    from tempfile import TemporaryDirectory

    from ..engine.files import refuse_overwrite
    from ..replays.viewer.graphics import has_display
    from ..replays.viewer.launch import show, start_run
    from ..replays.viewer.player import Player
    from ..replays.viewer.whatif import WhatIf

    sources = [source, *filter(None, [other])]
    window_size, choice = parse_size(size), parse_policies(policy)
    live = [each for each in sources if _is_scenario(each)]
    if not live and (seed is not None or ticks is not None or sets):
        raise TerrariumError(
            "--seed, --ticks and --set are for a scenario. To open a replay at a tick use --tick, "
            "and to change its settings, `terrarium fork`."
        )
    if output:
        refuse_overwrite(output, force)
    scenarios = {each: load_scenario(each, sets, mods, ticks) for each in live}
    replays = [each for each in sources if each not in live]
    named_mods = find_mods(mods) if mods and replays else []
    opened = [open_run(Path(each), named_mods, choice) for each in replays]
    for run in opened:
        if run.replay.path.stat().st_size <= CHECKED_UP_TO:
            run.replay.check()
    if not has_display():
        raise TerrariumError(
            "There is no display to open a window on. Run this on a desktop or over `ssh -X`, or "
            "make a film instead: "
            f"terrarium render {'REPLAY' if live else quoted(source)} -o run.gif"
        )
    with TemporaryDirectory(prefix="terrarium-", ignore_cleanup_errors=True) as folder:
        runs = [
            start_run(scenarios[each], seed or 0, choice, Path(folder, f"{index}.replay"))
            if each in live
            else opened.pop(0)
            for index, each in enumerate(sources)
        ]
        player = Player(runs)
        player.camera.three_d = three_d
        for run in runs:  # each must have it
            player.coloring = run.looks.coloring_named(color_by)
        player.open_at(tick, follow)
        whatif = WhatIf(player, Path(folder), output, force)
        try:
            show(player, whatif, window_size)
        finally:
            for path in whatif.saved.values():
                say(f"Saved {path}")


def _is_scenario(source: str) -> bool:
    """Anything but an existing file or a .replay is looked for among the scenarios."""
    path = Path(source)
    return path.suffix.lower() == ".toml" or not (path.is_file() or path.suffix == ".replay")
