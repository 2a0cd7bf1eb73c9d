"""Writes a world's ticks to a replay file as they happen."""

import os
from pathlib import Path
from typing import Any, Self

import numpy as np

from ..engine.errors import TerrariumError
from ..engine.history import Step
from ..engine.state import State
from ..scenarios.batch import Batch
from ..scenarios.simulation import Simulation
from .container import PREAMBLE, Kind, compressed_block, end_block, pack
from .encoder import Encoder
from .header import Layout, describe_run
from .reader import Entry, Replay


class Writer:
    def __init__(self, path: str | Path, header: dict[str, Any], force: bool) -> None:
        self.path = Path(path)
        schema = header["schema"]
        self.encoder = Encoder(Layout.of(schema), len(schema["groups"]), len(schema["events"]))
        self.entries: list[Entry] = []
        self.next_tick = header["first_tick"]
        if self.path.exists() and not force:
            raise TerrariumError(f"{path} already exists. Choose another name, or force it.")
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.file = self.path.open("wb")
        self.file.write(PREAMBLE + compressed_block(Kind.HEADER, pack(header)))
        self.file.flush()

    def add(self, state: State, step: Step | None) -> None:
        self.encoder.add(state, step)
        if self.encoder.full:
            self.flush()

    def flush(self) -> None:
        if frames := self.encoder.frames:
            self.entries.append(Entry(self.next_tick, frames, self.file.tell()))
            self.file.write(compressed_block(Kind.SUMMARY, self.encoder.counts()))
            self.file.write(compressed_block(Kind.CHUNK, self.encoder.content()))
            self.file.flush()
            self.next_tick += frames
            self.encoder.clear()

    def close(self, complete: bool) -> None:
        if not self.file.closed:
            with self.file as file:
                self.flush()
                if complete:
                    index = np.array([entry[1:] for entry in self.entries], "<u8").tobytes()
                    file.write(compressed_block(Kind.INDEX, index) + end_block(file.tell()))


class _Live(Replay):
    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        super().__init__(writer.path)

    def _entries(self) -> list[Entry]:
        writer = self._writer
        self._blocks.size = os.path.getsize(self.path)  # noqa: PTH202
        frames = writer.encoder.frames
        return writer.entries + [Entry(writer.next_tick, frames, -1)] * (frames > 0)

    def _content(self, entry: Entry) -> bytes:
        return self._writer.encoder.content() if entry.offset < 0 else super()._content(entry)

    def _summary(self, entry: Entry) -> bytes:
        return self._writer.encoder.counts() if entry.offset < 0 else super()._summary(entry)


class _Recording:
    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._live: Replay | None = None

    @property
    def path(self) -> Path:
        return self._writer.path

    @property
    def replay(self) -> Replay:
        """Every tick so far. It grows as the recording does."""
        if self._live is None:
            self._live = _Live(self._writer)
        return self._live

    def save(self, path: str | Path, *, force: bool = False) -> None:
        """Write a complete replay of the ticks so far, and go on recording."""
        _copy(self.replay, Writer(path, self.replay.header, force), self.replay.ticks).close(True)

    def close(self, *, complete: bool = True) -> None:
        self._writer.close(complete)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        self.close(complete=error is None)


def _copy(replay: Replay, writer: Writer, last: int) -> Writer:
    for tick in range(replay.first_tick, last + 1):
        writer.add(replay[tick], replay.step(tick - 1) if tick > replay.first_tick else None)
    return writer


class Recorder(_Recording):
    """`with Recorder(sim, "a.replay"): sim.run()`"""

    def __init__(
        self, sim: Simulation, path: str | Path, *, force: bool = False, after: Replay | None = None
    ) -> None:
        self.sim = sim
        header = describe_run(sim.batch, 0)
        if after is None:
            super().__init__(Writer(path, header, force))
            self._writer.add(sim.world.view(), None)
        else:
            super().__init__(_copy(after, Writer(path, after.header, force), sim.tick))
        sim.listeners.append(self._record)

    def _record(self, step: Step) -> None:
        self._writer.add(self.sim.world.view(), step)

    def close(self, *, complete: bool = True) -> None:
        if self._record in self.sim.listeners:
            self.sim.listeners.remove(self._record)
        super().close(complete=complete)


class WorldRecorder(_Recording):
    """Records one world of a batch. Call `before_step` and `after_step` around each of its steps."""

    def __init__(self, batch: Batch, index: int, path: str | Path, *, force: bool = False) -> None:
        super().__init__(Writer(path, describe_run(batch, index), force))
        self._batch, self._index = batch, index
        self._writer.add(batch.world.view(index), None)

    def before_step(self) -> None:
        agents = self._batch.world.agents
        self._rows = agents.span(self._index)
        self._ids = agents.ids[self._rows].copy()

    def after_step(self) -> None:
        world, index = self._batch.world, self._index
        events = world.events.all()
        events = events[events["world"] == index]
        events["world"] = 0
        actions = self._batch.schedule.actions[self._rows]
        step = Step(int(world.tick[index]) - 1, [], self._ids, actions, events)
        self._writer.add(world.view(index), step)
