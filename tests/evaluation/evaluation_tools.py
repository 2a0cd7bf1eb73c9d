"""Shared by the tests of eval and sweep."""

import csv
import importlib
import shlex
import sys
from contextlib import contextmanager

import numpy as np
import pytest
from typer.testing import CliRunner

import terrarium
from terrarium.cli.common import app
from terrarium.lab.evaluation.trials import Trial, play

# Agents starve, die of thirst and eat within a few hundred ticks.
HARSH = {"ticks": 260, "needs.thirst_rate": 0.01, "needs.hunger_rate": 0.01}
HARSH |= {"needs.start.health": 0.3, "food.return_ticks": 40, "world.size": [40, 40]}


class Script(terrarium.Policy):
    """Each agent, by id, plays its list of actions and then NOOP."""

    def __init__(self, *lines):
        self.lines = [line.split() for line in lines]

    def bind(self, interface):
        self.actions = interface.actions

    def act(self, percepts):
        tick = percepts.world.tick[0]
        lines = (self.lines[id - 1] if id <= len(self.lines) else [] for id in percepts.ids)
        names = [line[tick] if tick < len(line) else "NOOP" for line in lines]
        return np.array([self.actions.index(name) for name in names])


def measured(sim, *lines):
    """The run of a drawn simulation's scenario under a `Script`."""
    (run,) = play(Trial.of(sim.scenario, Script(*lines)), [0])
    return run


def command(line):
    """Run a command in this process. An error that the user would be shown is raised."""
    for module in ("eval", "sweep", "run", "train"):
        importlib.import_module(f"terrarium.cli.{module}")
    result = CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


@contextmanager
def without_plot():
    """Drawing takes most of a small sweep's time."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys.modules[terrarium.sweep.__module__], "plot", lambda _: "")
        yield


def read_csv(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
