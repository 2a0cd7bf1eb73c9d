"""Shared by the tests."""

import json
import os
import subprocess
import sys
from pathlib import Path

import terrarium

ROOT = Path(__file__).parent.parent
EXAMPLES = ROOT / "examples"


def drawn(text, groups="A", *, seed=0, mods=(), policy=None, **settings):
    """A simulation of an ASCII map, with a group for each symbol in `groups`.

    Settings are dotted keys written with two underscores: `needs__thirst_rate=0`.
    """
    agents = {symbol: {"symbol": symbol, "team": team} for team, symbol in enumerate(groups)}
    overrides = {key.replace("__", "."): value for key, value in settings.items()}
    scenario = {"world": {"map": text}, "agents": agents}
    return terrarium.Simulation(scenario, seed=seed, mods=mods, policy=policy, overrides=overrides)


def events_of(sim):
    """The last tick's events as (name, subject, target)."""
    names = sim.world.events.names
    return [(names[e["kind"]], int(e["subject"]), int(e["target"])) for e in sim.events]


def cli(*arguments, cwd=None, env=None, ok=True):
    """Run `terrarium` in a new process. It must succeed, or with ok=False fail cleanly."""
    result = subprocess.run(
        [sys.executable, "-m", "terrarium", *map(str, arguments)],
        cwd=cwd,
        env={**os.environ, **(env or {})},
        capture_output=True,
        text=True,
        errors="replace",
        timeout=300,
    )
    assert (result.returncode == 0) == ok, result.stdout + result.stderr
    assert "Traceback" not in result.stderr, result.stderr
    return result


def cli_json(*arguments, **options):
    return json.loads(cli(*arguments, "--json", **options).stdout)
