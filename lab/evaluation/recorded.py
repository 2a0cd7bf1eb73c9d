"""The measures of a run that was recorded. Nothing is simulated, and no mod is needed."""

from collections.abc import Callable, Mapping
from typing import Any

from ...replays.reader import Replay
from ...scenarios.scenario import Scenario
from ..experiments.evaluators import evaluator_measures
from .frame import RecordedFrame
from .meter import Meter, Run, measures_of_mods, sample_ticks
from .summary import FORMAT, stamp, summarise


def measure_replay(
    replay: Replay,
    measures: Mapping[str, Any] | None = None,
    authors: Mapping[str, str] | None = None,
    progress: Callable[[float], None] | None = None,
) -> Run:
    """The built-in measures and `measures`, with the values that the live run would give."""
    first = replay.first_tick
    frame = RecordedFrame(replay[first], replay.ticks, replay.schema, replay.header["settings"])
    meter = Meter(frame, measures or {}, authors or {})
    for tick in range(first, replay.ticks):
        frame.advance(replay.step(tick), replay[tick + 1])
        meter.update()
        if progress:
            progress((tick - first) / len(replay))
    return meter.finish(0)


def evaluate_replay(
    replay: Replay, scenario: Scenario | None, progress: Callable[[float], None] | None = None
) -> dict[str, Any]:
    """Shaped like the result of `evaluate`. `scenario` brings the measures of its mods."""
    measures, authors = measures_of_mods(scenario.blueprint) if scenario else ({}, {})
    measures |= evaluator_measures(scenario) if scenario else {}
    header, name = replay.header, replay.path.name
    run = measure_replay(replay, measures, authors, progress)
    cut_short = f"{name} is incomplete: it is measured up to tick {replay.ticks:,}."
    return {
        "format": FORMAT,
        "scenario": header["scenario"],
        "ticks": replay.ticks,
        "seeds": [run.seed],
        "actions": replay.schema["actions"],
        "controls": [],
        "notices": [] if replay.complete else [cut_short],
        **summarise({name: [run]}, lambda _: [], sample_ticks(replay.ticks, replay.first_tick)),
        "training": {},
        "training_seeds": [],
        "stamp": stamp(header["settings"], header["mods"], {name: header["policies"]}),
    }
