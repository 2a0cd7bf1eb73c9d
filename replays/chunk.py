"""Decodes a chunk, as far as is asked, and checks everything that it hands out."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from ..engine.arrays import Array
from ..engine.history import Step
from ..engine.state import State
from .container import require
from .header import LAYERS, SINGLETONS, Layout, check_columns
from .sections import Sections, ascending, numbers, records
from .steps import MAX_ID, MAX_SLOTS, Steps
from .track import MAX_CUED_WORDS, MAX_CUES, Slots, Track

READ_AHEAD_BYTES = 2**21  # of decoded frames
_LONGEST_STRIDE = 16  # frames; a caller that skips more gets only those that it asks for


class Chunk:
    """The states of `frames` ticks from `first` on, each with the step that led to it."""

    def __init__(self, content: bytes, layout: Layout, first: int, frames: int) -> None:
        self.layout, self.first, self.frames = layout, first, frames
        sections = Sections(content)
        self.steps = Steps(sections, layout, first, frames)
        self._slots: dict[str, Slots] = {}
        self._tracks: dict[str, dict[str, Track]] = {}
        for group, types in layout.arrays.items():
            if group in layout.tables:
                slots = self._read_slots(sections, cued=group == "agent")
            else:
                slots = Slots(frames, layout.width * layout.height if group == LAYERS else 1)
            self._slots[group] = slots
            self._tracks[group] = {name: Track(sections, slots, types[name]) for name in types}
        sections.finish()
        words = sum(track.cued_words for track in self._tracks["agent"].values())
        cued = (frames - 1) * self._slots["agent"].count * words
        require(cued <= MAX_CUED_WORDS, "a chunk holds too many agents and ticks")
        cues = frames * self._slots["agent"].count
        self.size = 3 * len(content) + 12 * cues + READ_AHEAD_BYTES  # roughly, once decoded
        self._decoded, self._reads = range(0), 0  # some frames, and how often they were asked for
        self._columns: dict[str, dict[str, _Column]] = {}

    def state(self, tick: int, copy: bool) -> State:
        """Without `copy` its arrays are read-only."""
        at, shape = self._reach(tick - self.first), (self.layout.height, self.layout.width)
        take = _Column.copy_at if copy else _Column.at
        groups = {
            group: {name: take(column, at) for name, column in columns.items()}
            for group, columns in self._columns.items()
        }
        layers = {name: cells.reshape(shape) for name, cells in groups.pop(LAYERS).items()}
        singletons = groups.pop(SINGLETONS)
        return State(groups, layers, singletons)

    def step_to(self, tick: int) -> Step:
        at = self._reach(tick - self.first)
        agents = self._columns["agent"]
        actions = agents["Action"].at(at)["code"].astype(np.int64)
        return self.steps.step(tick - self.first, agents["id"].at(at).copy(), actions)

    def rows(self, group: str, ticks: range) -> Iterator[tuple[Array, dict[str, Array]]]:
        """See `Replay.rows`."""
        step = min(ticks.step, self.frames)
        frames = range(ticks[0] - self.first, ticks[-1] + 1 - self.first, step)
        frame_bytes = sum(track.frame_bytes for track in self._tracks[group].values())
        count = READ_AHEAD_BYTES // max(frame_bytes * step, 1) + 1
        for start in range(0, len(frames), count):
            some = frames[start : start + count]
            present = _Presence.of(self._slots[group], some)
            columns = self._decode(group, some, present)
            when = np.array(ticks[start : start + count]).repeat(np.diff(present.starts))
            yield when, {name: column.end_to_end(len(some)) for name, column in columns.items()}

    def history(self, kind: str, entity: int) -> dict[str, Array] | None:
        """An entity's columns in each frame of its life; None if it is not in this chunk."""
        slots = self._slots[kind]
        found = np.flatnonzero(slots.ids == entity)
        if not len(found):
            return None
        life = slots.life(found[0])
        ticks = self.first + np.arange(life.start, life.stop)
        columns = {name: track.of_slot(found[0]) for name, track in self._tracks[kind].items()}
        check_columns(self.layout, kind, columns)
        return {"tick": ticks, "id": slots.ids[found].repeat(len(ticks)), **columns}

    def _read_slots(self, sections: Sections, cued: bool) -> Slots:
        ids = ascending(sections.take(), MAX_ID + 1, MAX_SLOTS, "ids")
        slots = Slots(self.frames, len(ids))
        slots.ids = ids.astype(np.int32)
        before, after = (numbers(sections.take(), self.frames, len(ids), "lives") for _ in range(2))
        require(len(before) == len(after) == len(ids), "its lives are incomplete")
        require(ids[:1].all() and (before + after < self.frames).all(), "a life is impossible")
        if before.any() or after.any():
            slots.lives = before.astype(np.int16), (self.frames - after).astype(np.int16)
        if cued:
            require(self.frames * len(ids) <= MAX_CUES, "a chunk holds too many agents and ticks")
            slots.cues = records(sections.take(), self.frames, len(ids), "cues")
        return slots

    def _reach(self, frame: int) -> int:
        """Decode a frame, unless that has been done; returns its place among those decoded."""
        if frame not in self._decoded:
            frames, self._reads = self._worth_decoding(frame), 0
            columns = {
                group: self._decode(group, frames, _Presence.of(slots, frames))
                for group, slots in self._slots.items()
            }
            ticks = columns[SINGLETONS]["Clock"].records["tick"]
            right = np.array_equal(ticks - self.first, frames)
            require(right, f"the clock is wrong at or near tick {self.first + frame}")
            self._decoded, self._columns = frames, columns
        self._reads += 1
        return frame - self._decoded.start

    def _worth_decoding(self, frame: int) -> range:
        """More than one frame for a caller that has been reading on, forwards or backwards."""
        last = self._decoded
        forwards = frame >= last.stop
        stride = frame - last.stop + 1 if forwards else last.start - frame
        count = min(4 * self._reads * stride, self._most_frames)
        if stride > _LONGEST_STRIDE or count < 4 * stride:
            return range(frame, frame + 1)
        start = frame - 1 if forwards else frame + 2 - count  # callers often look one back
        return range(max(start, 0), min(start + count, self.frames))

    @cached_property
    def _most_frames(self) -> int:
        """To decode at once."""
        tracks = (track for tracks in self._tracks.values() for track in tracks.values())
        frame_bytes = sum(t.frame_bytes for t in tracks if not t.constant or t.slots.lives)
        return READ_AHEAD_BYTES // max(frame_bytes, 1)

    def _decode(self, group: str, frames: range, present: "_Presence") -> dict[str, "_Column"]:
        slots, tracks = self._slots[group], self._tracks[group]
        if self._columns and not slots.lives and all(each.constant for each in tracks.values()):
            return self._columns[group]
        values = {name: (track.dtype, track.during(frames)) for name, track in tracks.items()}
        if group in self.layout.tables:
            values = {"id": (slots.ids.dtype, slots.ids.view(np.uint8).reshape(1, -1, 4)), **values}
        columns = {
            name: _Column.of(dtype, records, present) for name, (dtype, records) in values.items()
        }
        if group in self.layout.tables:
            check_columns(self.layout, group, {name: columns[name].records for name in tracks})
        return columns


class _Presence(NamedTuple):
    """Which slots are there in some frames."""

    starts: list[int]  # how many rows come before each frame's, and how many there are in all
    cells: Array | None  # each row's frame × slots + slot; None if all are there
    slots: Array | None  # each row's slot, likewise

    @classmethod
    def of(cls, slots: Slots, frames: range) -> Self:
        present = slots.present(frames)
        if present is None:
            return cls([frame * slots.count for frame in range(len(frames) + 1)], None, None)
        cells, starts = np.flatnonzero(present), [0, *present.sum(axis=1).cumsum().tolist()]
        return cls(starts, cells, cells % slots.count)


class _Column(NamedTuple):
    """One array of the state in some frames."""

    rows: Array  # uint8 [rows, bytes in a record], which NumPy copies faster than records
    records: Array  # the same memory, read-only
    starts: list[int] | None  # of each frame's rows, and their end; None if each has them all

    @classmethod
    def of(cls, dtype: np.dtype[Any], records: Array, present: _Presence) -> Self:
        """From what `Track.during` gives."""
        frames, slots, width = records.shape
        rows, starts = np.ascontiguousarray(records).reshape(frames * slots, width), None
        if present.cells is not None and present.slots is not None:
            rows = rows.take(present.cells if frames > 1 else present.slots, axis=0)
        if present.cells is not None or frames > 1:
            starts = present.starts
        typed = np.ndarray(len(rows), dtype, rows)
        typed.flags.writeable = False
        return cls(rows, typed, starts)

    def at(self, frame: int) -> Array:
        _, records, starts = self
        return records if starts is None else records[starts[frame] : starts[frame + 1]]

    def copy_at(self, frame: int) -> Array:
        rows, records, starts = self
        rows = rows if starts is None else rows[starts[frame] : starts[frame + 1]]
        return np.ndarray(len(rows), records.dtype, rows.copy())

    def end_to_end(self, frames: int) -> Array:
        if self.starts is not None or frames == 1:
            return self.records
        return np.ndarray(
            frames * len(self.rows), self.records.dtype, np.tile(self.rows, (frames, 1))
        )
