"""`terrarium render`, and the options that it shares with `view`."""

import math
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..engine.errors import TerrariumError
from .common import ForceOption, app, progress, say
from .replay import ReplayArgument, parse_ticks

if TYPE_CHECKING:
    from ..replays.viewer.run import Run

ThreeDOption = Annotated[bool, typer.Option("--3d", help="In relief, by day and night.")]
FollowOption = Annotated[
    int | None, typer.Option(min=1, max=2**31 - 1, metavar="ID", help="Follow this agent.")
]
ColorOption = Annotated[
    str, typer.Option(help="Colour agents by team, lineage, gene0, gene1, ..., or a need.")
]


@app.command("render")
def render(
    replay: ReplayArgument,
    output: Annotated[Path, typer.Option("--output", "-o", help="A .png, .gif or .mp4 file.")],
    tick: Annotated[
        int | None, typer.Option(min=0, help="One tick. A PNG is by default of the last.")
    ] = None,
    ticks: Annotated[
        str | None,
        typer.Option(metavar="FIRST-LAST", help="A range. A film is by default of all of them."),
    ] = None,
    three_d: ThreeDOption = False,
    follow: FollowOption = None,
    zoom: Annotated[float | None, typer.Option(min=0.5, max=1000, help="1 fits the map.")] = None,
    orbit: Annotated[float, typer.Option(help="Degrees that the 3D camera turns in all.")] = 0,
    color_by: ColorOption = "team",
    size: Annotated[str | None, typer.Option(metavar="WxH", help="In pixels.")] = None,
    speed: Annotated[
        float | None,
        typer.Option(min=0.1, help="Ticks a second. By default 20, or more to fit in 15 seconds."),
    ] = None,
    fps: Annotated[int, typer.Option(min=1, max=120, help="Frames a second.")] = 20,
    caption: Annotated[bool, typer.Option(help="Show the tick and the population.")] = True,
    force: ForceOption = False,
) -> None:
    """Draw a replay as a picture or a film. On Linux it needs no display."""
    from ..replays.viewer.film import FORMATS, Film, Shot, frame_times, write_film

    suffix = output.suffix.lower()
    if suffix not in FORMATS:
        raise TerrariumError(f"-o {output}: the name must end in one of {', '.join(FORMATS)}.")
    if tick is not None and ticks is not None:
        raise TerrariumError("Give --tick or --ticks, not both.")
    if not all(math.isfinite(number or 0) for number in (zoom, orbit, speed)):
        raise TerrariumError("--zoom, --orbit and --speed must be finite numbers.")
    if orbit and not three_d:
        raise TerrariumError("--orbit turns the 3D camera. Add --3d.")
    shot = Shot(parse_size(size) if size else None, three_d, follow, zoom, orbit, color_by, caption)
    run = open_run(replay)
    default = "last" if suffix == ".png" else None
    given = str(tick) if tick is not None else default if ticks is None else ticks
    chosen = parse_ticks("--ticks", given, run.replay)
    film = Film(run, frame_times(chosen[0], chosen[-1], suffix, fps, speed), shot)
    with progress("Drawing", len(film)) as update:
        paths = write_film(film, output, fps, force, update)
    run.close()
    say(f"Wrote {paths[0]}" + (f" to {paths[-1].name}" if len(paths) > 1 else ""))


def open_run(path: Path, mods: Any = (), policy: Any = None) -> "Run":
    from ..replays.reader import Replay
    from ..replays.viewer.run import Run

    replay = Replay.open(path)
    if not replay.complete:
        say(f"{path} is incomplete. It plays up to tick {replay.ticks:,}.")
    return Run(path.stem, replay, mods, policy)


def parse_size(text: str) -> tuple[int, int]:
    from ..replays.viewer.picture import checked_size

    if not (match := re.fullmatch(r"\s*(\d{1,9})\s*[xX×,]\s*(\d{1,9})\s*", text)):
        raise TerrariumError(f"--size {text}: expected a width and a height, such as 1280x720.")
    return checked_size((int(match[1]), int(match[2])))
