"""Writes a world's ticks to a replay file as they happen."""

import weakref
from pathlib import Path
from typing import Any, Self

import numpy as np

from ..engine.arrays import Array
from ..engine.errors import TerrariumError
from ..engine.history import Step
from ..scenarios.batch import Batch
from ..scenarios.simulation import Simulation
from .header import describe_run
from .index import Entry
from .reader import Replay
from .sections import Sections, framed
from .source import Source
from .steps import Steps
from .writer import Writer


class _Recording:
    """Follows one world of a batch."""

    def __init__(
        self,
        batch: Batch,
        index: int,
        path: str | Path,
        force: bool,
        past: Replay | None = None,
        header: dict[str, Any] | None = None,
    ) -> None:
        world = self._world = batch.world
        world.settle()
        self._index, self._tick = index, int(world.tick[index])
        self._source, self._generation = Source.of_world(world, index), world.generation
        self._has_mods, self._epoch = bool(batch.scenario.mods), world.epochs.item(index)
        self._live: _LiveReplay | None = None
        self._writer = Writer(path, header or describe_run(batch, index), force)
        weakref.finalize(self, self._writer.close, complete=False)  # if nobody closes it
        try:
            if past is None:
                self._writer.add(self._source, None)
            else:
                self._writer.copy(past, self._tick)
        except BaseException:
            self._writer.close(complete=False)
            raise

    @property
    def path(self) -> Path:
        """Where the ticks are. With `force`, that is beside the earlier file until all is well."""
        return self._writer.path

    @property
    def ticks_saved(self) -> int | None:
        """The last tick that is in the file, if any is."""
        entries = self._writer.entries
        return entries[-1].stop - 1 if entries else None

    @property
    def replay(self) -> Replay:
        """Every tick so far. It grows as the recording does."""
        if self._live is None:
            self._live = _LiveReplay(self._writer)
        return self._live

    def flush(self) -> None:
        """Put every tick so far into the file now. Doing so often makes it larger."""
        self._writer.flush(self._core_only())

    def save(self, path: str | Path, *, force: bool = False) -> None:
        """Write a complete replay of the ticks so far, and go on recording."""
        if self._core_only():
            self._writer.refuse_unseen_changes()
        replay, complete = self.replay, False
        writer = Writer(path, replay.header, force)
        try:
            writer.copy(replay, replay.ticks)
            complete = True
        finally:
            writer.close(complete=complete)

    def close(self, *, complete: bool = True) -> None:
        if self._writer.closed:
            return
        if self._live is not None:
            self._live.close()  # Windows cannot rename a file that is open
        try:
            self._writer.close(complete=complete, core_only=self._core_only())
        finally:
            if self._live is not None and self._writer.entries:
                self._live.reopen()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        self.close(complete=error is None)

    def _record(self, step: Step) -> None:
        world = self._world
        if self._writer.closed:
            raise TerrariumError(f"The recorder of {self.path} has been closed.")
        if step.tick != self._tick:
            raise TerrariumError(
                f"{self.path} ends at tick {self._tick}, but the world has been reset or has gone "
                f"on to tick {step.tick} without it. Close the recorder and start another."
            )
        if world.generation is not self._generation:
            self._source, self._generation = Source.of_world(world, self._index), world.generation
        self._writer.add(self._source, step, not step.commands and self._core_only())
        self._tick, self._epoch = self._tick + 1, world.epochs.item(self._index)

    def _core_only(self) -> bool:
        """Whether nothing but the core systems can have written since the last tick recorded."""
        world = self._world
        restored = world.epochs.item(self._index) != self._epoch
        return not (self._has_mods or restored or world.is_lent())


class Recorder(_Recording):
    """`with Recorder(sim, "a.replay"): sim.run()`, from whatever tick `sim` is at.

    After an exception the file holds the ticks so far, and says that it is incomplete. `past` and
    `header` are for `fork`.
    """

    def __init__(
        self,
        sim: Simulation,
        path: str | Path,
        *,
        force: bool = False,
        past: Replay | None = None,
        header: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(sim.batch, 0, path, force, past, header)
        self.sim = sim
        # A first state already shows what was done since the last tick.
        stale = 0 if past is not None else len(sim.pending_commands)
        self._stale = stale, len(sim.events) if stale else 0
        self._listener = self._record_first
        sim.listeners.append(self._listener)

    def close(self, *, complete: bool = True) -> None:
        if self._listener in self.sim.listeners:
            self.sim.listeners.remove(self._listener)
        super().close(complete=complete)

    def _core_only(self) -> bool:
        return not self.sim.pending_commands and super()._core_only()

    def _record_first(self, step: Step) -> None:
        listeners, (commands, events) = self.sim.listeners, self._stale
        listeners[listeners.index(self._listener)] = self._listener = self._record
        gone = step.gone
        if commands and gone:
            kept = np.isin(gone["id"], step.events["subject"][events:])
            gone = {name: column[kept] for name, column in gone.items()} if kept.any() else {}
        fresh = step.commands[commands:], step.ids, step.actions, step.events[events:], gone
        self._record(Step(step.tick, *fresh))


class WorldRecorder(_Recording):
    """Records one world of a batch. Call `before_step` and `after_step` around each step."""

    def __init__(self, batch: Batch, index: int, path: str | Path, *, force: bool = False) -> None:
        if not 0 <= index < batch.world.count:
            raise TerrariumError(f"World numbers go from 0 to {batch.world.count - 1}.")
        super().__init__(batch, index, path, force)
        self._schedule = batch.schedule
        self._deciders: tuple[slice, Array] | None = None  # their rows and ids

    def before_step(self) -> None:
        agents = self._world.agents
        rows = agents.span(self._index)
        self._deciders = rows, agents.ids[rows].copy()

    def after_step(self) -> None:
        if self._deciders is None:
            raise TerrariumError("Call the recorder's before_step() before each step of the batch.")
        world, index, (rows, ids) = self._world, self._index, self._deciders
        self._deciders = None
        events, actions = world.events.all(), self._schedule.actions[rows]
        own, gone = events.compress(events["world"] == index), world.agents.save_removed(index)
        self._record(Step(int(world.tick[index]) - 1, [], ids, actions, own, gone))


class _LiveReplay(Replay):
    """The file so far, and then the chunk that is still being built."""

    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self.reopen()

    def reopen(self) -> None:
        super().__init__(self._writer.path)

    def _entries(self) -> list[Entry]:
        writer = self._writer
        self._written, self._blocks.size = writer.entries, writer.size
        pending = writer.pending
        return (
            [*writer.entries, Entry(pending.first, pending.frames, -1)]
            if pending
            else self._written
        )

    def _content(self, entry: Entry) -> bytes:
        pending = self._writer.pending
        if entry.offset >= 0 or pending is None:
            return super()._content(entry)
        for stale in [each for each in self._cache if each.offset < 0]:
            del self._cache[stale]
        return b"".join(framed(pending.sections()))

    def _steps(self, entry: Entry) -> Steps:
        pending = self._writer.pending
        if entry.offset >= 0 or pending is None or entry in self._cache:
            return super()._steps(entry)
        content = b"".join(framed(pending.steps.sections(entry.frames)))
        return Steps(Sections(content), self._layout, entry.first, entry.frames)

    def _summary(self, entry: Entry) -> bytes:
        pending = self._writer.pending
        return pending.summary() if pending and entry.offset < 0 else super()._summary(entry)
