"""`new`, `check`, `list` and `schema`: the commands for writing scenarios and mods."""

import inspect
import string
from enum import StrEnum
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..engine.errors import TerrariumError
from ..engine.files import refuse_overwrite, replacing
from .common import (
    ForceOption,
    JsonOption,
    ModOption,
    SeedOption,
    SetOption,
    app,
    load_scenario,
    progress,
    quoted,
    show,
    show_json,
    show_table,
)

if TYPE_CHECKING:
    from ..scenarios.scenario import Scenario

SUFFIXES = {"scenario": ".toml", "mod": ".py"}
MAX_DRAWN_SIDE = 512

ContextOption = Annotated[
    str, typer.Option("--scenario", metavar="SCENARIO", help="The scenario to load mods into.")
]


class Listing(StrEnum):
    SCENARIOS = "scenarios"
    MODS = "mods"
    POLICIES = "policies"
    SYSTEMS = "systems"
    COMPONENTS = "components"
    ACTIONS = "actions"
    OBSERVATIONS = "observations"


@app.command("new")
def new(
    words: Annotated[
        list[str],
        typer.Argument(metavar="[scenario|mod] FILE", help="island.toml, frost.py, or: mod frost"),
    ],
    force: ForceOption = False,
) -> None:
    """Write a commented starter scenario or mod."""
    path, kinds = Path(words[-1]), words[:-1]
    if kinds not in ([], ["scenario"], ["mod"]) or words[-1] in SUFFIXES or not path.name:
        raise TerrariumError(
            "Name one file: `terrarium new island.toml` or `terrarium new frost.py`."
        )
    suffix = SUFFIXES[kinds[0]] if kinds else path.suffix or ".toml"
    if path.suffix not in ("", suffix) or suffix not in SUFFIXES.values():
        raise TerrariumError(f"{path}: a scenario's name ends in .toml, and a mod's in .py.")
    path = path.with_suffix(suffix)
    refuse_overwrite(path, force)
    starter = files("terrarium.scenarios") / f"starter{suffix}.template"
    with replacing(path) as draft:
        draft.write_bytes(starter.read_bytes())
    command = "terrarium run survival --mod" if suffix == ".py" else "terrarium run"
    show(f"Wrote {path}. Run it with: {command} {quoted(path)}")


@app.command("check")
def check(
    target: Annotated[
        str, typer.Argument(metavar="SCENARIO|MOD", help="A scenario, or a .py file.")
    ],
    draw: Annotated[bool, typer.Option("--map", help="Draw the map that --seed gives.")] = False,
    scenario: ContextOption = "survival",
    seed: SeedOption = 0,
    ticks: Annotated[int, typer.Option(min=0, help="How long to test mods for.")] = 500,
    sets: SetOption = None,
    mods: ModOption = None,
    as_json: JsonOption = False,
) -> None:
    """Find the mistakes in a scenario, and test that its mods are sound."""
    from ..scenarios.batch import Batch
    from ..scenarios.conformance import PROMISES, check_conformance

    if target.lower().endswith(".py"):
        loaded = load_scenario(scenario, sets, [*(mods or ()), target])
    else:
        loaded = load_scenario(target, sets, mods)
    state = Batch(loaded, [seed]).world.view()
    height, width = state.layers["terrain"].shape
    report: dict[str, Any] = {"scenario": loaded.name, "width": width, "height": height}
    report |= {kind: len(columns["id"]) for kind, columns in state.tables.items()}
    report["passed"] = list(PROMISES) if loaded.mods and ticks else []
    if draw:
        report["map"] = _map_of(loaded, state)
    if report["passed"]:
        with progress("Testing the mods", ticks) as update:
            check_conformance(loaded, ticks, seed, update)
    if as_json:
        return show_json(report)
    if draw:
        show(report["map"])
    counts = f"{report['agent']:,} agents, {report['food']:,} food, {report['water']:,} water"
    show(f"{target} is valid: {width} x {height} cells, {counts} (seed {seed}).")
    for promise in report["passed"]:
        show(f"Passed over {ticks:,} ticks: {promise}.")


def _map_of(scenario: "Scenario", state: Any) -> str:
    from ..scenarios.ascii_map import draw_map

    if max(state.layers["terrain"].shape) > MAX_DRAWN_SIDE:
        raise TerrariumError(f"--map draws up to {MAX_DRAWN_SIDE} cells a side. Use `view`.")
    groups = scenario.settings["agents"].values()
    letters = string.ascii_uppercase
    return draw_map(
        state, [g.get("symbol", letters[i % len(letters)]) for i, g in enumerate(groups)]
    )


@app.command("list")
def list_(
    what: Annotated[Listing | None, typer.Argument(help="Only this.")] = None,
    scenario: ContextOption = "survival",
    mods: ModOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show the scenarios, mods, policies, systems, components, actions and observations."""
    loaded = load_scenario(scenario, None, mods)
    found = {kind.value: _entries(kind, loaded) for kind in ([what] if what else Listing)}
    if as_json:
        return show_json(found)
    for title, entries in found.items():
        show_table([title.capitalize(), ""], entries.items())
        show("")


def _entries(kind: Listing, scenario: "Scenario") -> dict[str, str]:
    """A line about each thing of a kind, by name."""
    import pkgutil

    from ..engine.mod_source import built_in_mods, installed_mods
    from ..engine.schema import Storage
    from ..scenarios.documents import bundled_names, read_chain
    from ..scenarios.policies import TRAINED, UNTRAINED, policy_names
    from ..scenarios.scenario import MODS_PACKAGE

    blueprint = scenario.blueprint
    match kind:
        case Listing.SCENARIOS:
            return {n: read_chain(n)[-1].data.get("description", "") for n in bundled_names()}
        case Listing.MODS:
            modules = built_in_mods(MODS_PACKAGE).items()
            built_in = {name: _summary(pkgutil.resolve_name(module)) for name, module in modules}
            return built_in | {name: f"Installed: {at}" for name, at in installed_mods().items()}
        case Listing.POLICIES:
            makers = blueprint.registry["policy"]
            learned = {
                TRAINED: "The network that ships for the scenario.",
                UNTRAINED: "The network at a seeded random start.",
            }
            return {n: learned.get(n) or _summary(makers.get(n)) for n in policy_names(blueprint)}
        case Listing.SYSTEMS:
            return {each.name: _summary(each.owner or each.function) for each in blueprint.systems}
        case Listing.COMPONENTS:
            return {
                f"{owner}.{column.name}": f"({', '.join(column.fields)}) {_summary(component)}"
                for owner, columns in blueprint.kinds.items()
                for component, column in columns.items()
                if column.storage is Storage.STATE
            }
        case Listing.ACTIONS:
            return {name: f"code {code}" for code, name in enumerate(blueprint.actions)}
        case Listing.OBSERVATIONS:
            spans = blueprint.layout().items()
            return {name: f"floats {span.start} to {span.stop - 1}" for name, span in spans}


def _summary(thing: object) -> str:
    return inspect.cleandoc(thing.__doc__ or "").partition("\n")[0] if thing else ""


@app.command("schema")
def schema(
    scenario: ContextOption = "survival",
    mods: ModOption = None,
    markdown: Annotated[bool, typer.Option("--markdown", help="As a page to read.")] = False,
    as_json: Annotated[bool, typer.Option("--json", hidden=True)] = True,
) -> None:
    """Print the JSON Schema of scenario files, for an editor."""
    from ..scenarios.reference import Catalogue

    catalogue = Catalogue.of_everything_built_in(load_scenario(scenario, None, mods))
    if markdown:
        show(catalogue.markdown().rstrip())
    else:
        show_json(catalogue.json_schema())
