"""Feeds a run's frames to its measures, and reads off each world's result.

A measure is a function of a world's last `State`, or a class. The class is built with the first
`Frame`, and has any of these methods:

    update(frame)                       after each tick
    world_values(frame, world)          {name: value} for a world that has just ended
    agent_values(frame, world, groups)  the same for the agents of some groups, given by index
    sample(frame)                       {name: a number per world}, plotted over time
    tables(frame, world)                {title: {row: {column: count}}}, summed over the worlds

A value is a number, None where there is none, or (hits, tries) for a share pooled over worlds.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...engine.arrays import Array
from ...engine.blueprint import Blueprint
from ...engine.errors import TerrariumError
from ...engine.hooks import blame
from ...engine.world import Ending
from .foraging import Foraging
from .frame import Frame
from .generations import Generations
from .social import Dealings, Speech
from .tally import Tally

CATEGORY = "measure"  # in a blueprint's registry
METHODS = ("update", "world_values", "agent_values", "sample", "tables")
SAMPLES = 100  # points on a curve, besides the first

Value = float | tuple[float, float] | None
Values = dict[str, Value]
Tables = dict[str, dict[str, dict[str, float]]]


@dataclass
class Run:
    """What was measured in one world."""

    seed: int
    state_hash: str
    values: Values
    # Each is empty unless it says more than what comes before it.
    teams: dict[str, Values] = field(default_factory=dict)
    groups: dict[str, Values] = field(default_factory=dict)
    curves: dict[str, Array] = field(default_factory=dict)  # at `sample_ticks`, until its end
    tables: Tables = field(default_factory=dict)
    replay: bytes = b""

    def flat_values(self) -> Values:
        """With those of teams and groups, under names such as "team.prey.survival"."""
        flat = dict(self.values)
        for kind, parts in (("team", self.teams), ("group", self.groups)):
            for part, values in parts.items():
                flat |= {f"{kind}.{part}.{name}": value for name, value in values.items()}
        return flat

    def numbers(self) -> dict[str, float | None]:
        """The overall measures as plain numbers."""
        return {name: as_number(value) for name, value in self.values.items()}


def as_number(value: Value) -> float | None:
    if isinstance(value, tuple):
        return value[0] / value[1] if value[1] else None
    return value


def sample_ticks(ticks: int, first: int = 0) -> list[int]:
    """The ticks at which curves have a point."""
    return sorted({first + (ticks - first) * point // SAMPLES for point in range(SAMPLES + 1)})


def measures_of_mods(blueprint: Blueprint) -> tuple[dict[str, Any], dict[str, str]]:
    """The registered measures by name, and the mod behind each."""
    authors = {name: mod for (kind, name), mod in blueprint.authors.items() if kind == CATEGORY}
    return dict(blueprint.registry.get(CATEGORY, {})), authors


class Meter:
    """The built-in measures and `extra` ones, over one batch. `authors` names each one's mod."""

    def __init__(self, frame: Frame, extra: Mapping[str, Any], authors: Mapping[str, str]) -> None:
        self._frame, self._authors = frame, authors
        measures: dict[Any, Any] = {kind: kind(frame) for kind in _built_in(frame)}
        for name, thing in extra.items():
            if not callable(thing):
                raise TerrariumError(f"The measure {name!r} must be a function or a class.")
            is_class = isinstance(thing, type)
            measures[name] = (
                self._call(name, thing, frame) if is_class else _OfLastState(name, thing)
            )
        self._methods = {
            method: [
                (owner, getattr(measure, method))
                for owner, measure in measures.items()
                if hasattr(measure, method)
            ]
            for method in METHODS
        }
        self._points = {tick: n for n, tick in enumerate(sample_ticks(frame.ticks, frame.tick))}
        self._curves: dict[str, Array] = {}  # [worlds, points]
        self._sample()

    def update(self) -> None:
        """Call after each tick."""
        for name, update in self._methods["update"]:
            self._call(name, update, self._frame)
        if self._frame.tick in self._points:
            self._sample()

    def finish(self, world: int) -> Run:
        """The result of a world that ends at this tick."""
        frame = self._frame
        state = frame.state(world)
        terminated = state.singletons["Clock"]["ending"][0] == Ending.TERMINATED.value
        values = self._values("agent_values", world, list(range(len(frame.groups))))
        values |= {"episode_ticks": frame.tick, "terminated": (int(terminated), 1)}
        frame.measured = values
        run = Run(state.seed, state.hash(), self._values("world_values", world, into=values))
        if len(frame.teams) > 1:
            run.teams = self._by_part(world, frame.teams)
        if len(frame.groups) > len(frame.teams):
            run.groups = self._by_part(world, frame.groups)
        run.curves = {name: points[world, : self._sampled] for name, points in self._curves.items()}
        for name, tables in self._methods["tables"]:
            run.tables |= self._call(name, tables, frame, world)
        return run

    def _by_part(self, world: int, parts: dict[str, list[int]]) -> dict[str, Values]:
        return {name: self._values("agent_values", world, groups) for name, groups in parts.items()}

    def _values(self, method: str, *arguments: Any, into: Values | None = None) -> Values:
        values = {} if into is None else into
        for owner, function in self._methods[method]:
            given = self._call(owner, lambda f=function: dict(f(self._frame, *arguments)))
            for name, value in given.items():
                if name in values:
                    raise TerrariumError(f"The measure name {name!r} is taken. Choose another.")
                values[str(name)] = value if type(value) is int else _plain(name, value)
        return values

    def _sample(self) -> None:
        self._sampled = self._points[self._frame.tick] + 1
        for owner, sample in self._methods["sample"]:
            self._call(owner, self._add_points, sample)

    def _add_points(self, sample: Any) -> None:
        for name, numbers in sample(self._frame).items():
            if name not in self._curves:
                self._curves[name] = np.full((self._frame.worlds, len(self._points)), np.nan)
            self._curves[name][:, self._sampled - 1] = numbers

    def _call(self, name: str, function: Any, *arguments: Any) -> Any:
        try:
            return function(*arguments)
        except Exception as error:
            if name not in self._authors:
                raise
            where = f"measure {name!r} at tick {self._frame.tick}"
            raise blame(self._authors[name], where, error) from error


def _built_in(frame: Frame) -> list[Any]:
    """A user's mod may have a component or a section of the same name as a built-in mod's."""
    components = frame.schema["kinds"]["agent"].items()
    fields = {(name, field[0]) for name, described in components for field in described}
    has_generations = {("Lineage", "generation"), ("Genome", "genes")} <= fields
    has_speech = ("Signal", "word") in fields and "vocabulary" in frame.settings.get("signals", ())
    return [Tally, Foraging, Dealings, *[Generations] * has_generations, *[Speech] * has_speech]


class _OfLastState:
    def __init__(self, name: str, function: Any) -> None:
        self._name, self._function = name, function

    def world_values(self, frame: Frame, world: int) -> Mapping[str, Any]:
        result = self._function(frame.state(world))
        return result if isinstance(result, Mapping) else {self._name: result}


def _plain(name: str, value: Any) -> Value:
    if isinstance(value, tuple) and len(value) == 2:
        hits, tries = (as_number(_plain(name, part)) for part in value)
        return None if hits is None or tries is None else (hits, tries)
    if isinstance(value, int | np.integer | np.bool_):
        return int(value)
    if isinstance(value, float | np.floating):
        return float(value) if math.isfinite(value) else None
    if value is not None:
        raise TerrariumError(f"The measure {name!r} gave {value!r:.60}. It must give a number.")
    return None
