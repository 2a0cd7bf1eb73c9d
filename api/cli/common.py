"""The options and the ways of printing that the commands share."""

import json
import os
import shlex
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from contextvars import ContextVar
from typing import TYPE_CHECKING, Annotated, Any, TextIO

import typer

from .. import __version__
from ..engine.errors import TerrariumError
from ..engine.text import printable

if TYPE_CHECKING:
    from ..engine.mod_source import ModSource
    from ..scenarios.scenario import Scenario

MAX_SEEDS = 1_000_000

_json_stream: ContextVar[TextIO | None] = ContextVar("json stream", default=None)

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)

ScenarioArgument = Annotated[
    str, typer.Argument(metavar="SCENARIO", help="A bundled scenario's name, or a .toml file.")
]
SetOption = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Override a setting. May be repeated."),
]
ModOption = Annotated[
    list[str] | None,
    typer.Option(
        "--mod", metavar="FILE", help="Load a mod file, or a mod by name. May be repeated."
    ),
]
SeedOption = Annotated[int, typer.Option(min=0, help="The world's seed.")]
TicksOption = Annotated[int | None, typer.Option(min=0, help="Instead of the scenario's length.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]
ForceOption = Annotated[bool, typer.Option("--force", help="Overwrite what is there.")]


def _show_version(asked: bool) -> None:
    if asked:
        print(f"terrarium {__version__}")
        raise typer.Exit


@app.callback()
def _terrarium(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    """Simulate, replay and train multi-agent survival worlds. Try: terrarium run survival"""


def load_scenario(
    source: str, sets: list[str] | None, mods: list[str] | None, ticks: int | None = None
) -> "Scenario":
    """The scenario that a command's arguments describe. Names the mod files it loads on stderr."""
    from ..scenarios.documents import parse_overrides
    from ..scenarios.scenario import Scenario

    announce_compiling()
    overrides = parse_overrides(sets or []) | ({} if ticks is None else {"ticks": ticks})
    scenario = Scenario.load(source, overrides=overrides, mods=mods or ())
    name_mod_files(scenario.mods)
    return scenario


def name_mod_files(mods: "Iterable[ModSource]") -> None:
    for mod in mods:
        if mod.origin == "file":
            say(f"Loaded the mod {mod.location}")


def announce_compiling() -> None:
    from ..engine.jit import on_first_compile

    on_first_compile(lambda: say("Compiling the kernels. This happens once."))


def parse_policies(given: list[str] | None) -> Any:
    """From `--policy NAME|FILE`, or `--policy GROUP=NAME|FILE` repeated, to a `PolicyChoice`."""
    if not given:
        return None
    if all("=" in each for each in given):
        return dict(each.split("=", 1) for each in given)
    if len(given) > 1:
        raise TerrariumError("Give one --policy for every group, or several as GROUP=POLICY.")
    return given[0]


def parse_seeds(text: str) -> list[int]:
    """From "501-510" or "1,2,7-9"."""
    seeds: list[int] = []
    for part in text.replace("–", "-").split(","):
        first, dash, last = (piece.strip() for piece in part.partition("-"))
        last = last if dash else first
        if not (first.isdecimal() and last.isdecimal() and int(first) <= int(last)):
            raise TerrariumError(f"--seeds {text}: expected numbers or ranges, such as 1,2,10-20.")
        if len(seeds) + int(last) - int(first) >= MAX_SEEDS:
            raise TerrariumError(f"--seeds {text}: the limit is {MAX_SEEDS:,} seeds.")
        seeds.extend(range(int(first), int(last) + 1))
    if len(set(seeds)) < len(seeds):
        raise TerrariumError(f"--seeds {text}: a seed is listed twice.")
    return seeds


def quoted(word: object) -> str:
    """As one word of a command that the user may copy into this system's shell."""
    return f'"{word}"' if os.name == "nt" else shlex.quote(str(word))


def say(message: str) -> None:
    """Tell the user something that is not the command's result."""
    print(printable(message), file=sys.stderr, flush=True)


def show(text: str) -> None:
    """Print a command's result."""
    print(printable(text))


def show_json(result: dict[str, Any]) -> None:
    print(json.dumps(result, indent=2, allow_nan=False), file=_json_stream.get())


@contextmanager
def stdout_kept_for_json() -> Iterator[None]:
    """Send anything else that is printed, such as by a mod, to stderr."""
    token = _json_stream.set(sys.stdout)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        _json_stream.reset(token)


def show_table(header: Sequence[str] | None, rows: Iterable[Sequence[object]]) -> None:
    """Print aligned columns. The cells are text, never markup."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(
        box=box.SIMPLE_HEAD if header else None,
        show_header=bool(header),
        show_edge=False,
        pad_edge=False,
    )
    for title in header or ():
        table.add_column(Text(printable(title)), overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    Console(width=None if sys.stdout.isatty() else 200).print(table)


@contextmanager
def progress(label: str, total: float) -> Iterator[Callable[[float], None]]:
    """Yields a function to call with the amount done so far, as often as is convenient.

    A terminal gets a bar, and a log a line now and then.
    """
    import time

    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    console = Console(stderr=True)
    pause = 0.1 if console.is_terminal else 10.0  # seconds between updates
    due = time.monotonic() + pause
    live = Progress(
        console=console,
        transient=True,
        auto_refresh=False,
        disable=not console.is_terminal,
        redirect_stdout=False,
    )
    task = live.add_task(escape(printable(label)), total=total)

    def update(done: float) -> None:
        nonlocal due
        if (now := time.monotonic()) >= due:
            due = now + pause
            live.update(task, completed=done, refresh=True)
            if not console.is_terminal:
                say(f"{label}: {done / max(total, 1):.0%}")

    if console.is_terminal:
        with live:
            yield update
    else:
        yield update
