"""The measures of a run that was recorded. Nothing is simulated, and no mod is needed."""

from collections.abc import Mapping
from typing import Any

from ...replays.reader import Replay
from ..runner import report_progress
from .frame import RecordedFrame
from .meter import Meter, Run


def measure_replay(
    replay: Replay,
    measures: Mapping[str, Any] | None = None,
    authors: Mapping[str, str] | None = None,
) -> Run:
    """The built-in measures and `measures`, with the values that the live run would give."""
    frame = RecordedFrame(
        replay[replay.first_tick], replay.ticks, replay.schema, replay.header["settings"]
    )
    meter = Meter(frame, measures or {}, authors or {})
    for tick in range(replay.first_tick, replay.ticks):
        frame.advance(replay.step(tick), replay[tick + 1])
        meter.update()
        report_progress((tick - replay.first_tick) / len(replay))
    return meter.finish(0)
