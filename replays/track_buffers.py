"""The memory in which `changes.add_frame` works, and the sections that it becomes."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..engine.arrays import Array
from .changes import SPARE
from .sections import Section, planes, skips
from .source import Rows
from .track import BY_SLOT, CUED, CUES, FAMILY, MAX_SURPRISE_BYTES, REMEMBERS, order_by_slot

SMALL_WORLD = 255  # slots; up to here a chunk is made smaller at some cost in time
_FIRST_LIMIT = 256  # surprises; most tracks have next to none


def address(array: Array) -> int:
    if not array.flags.c_contiguous:
        raise ValueError("The state does not have the layout that is being recorded.")
    return array.ctypes.data


class TrackBuffers:
    """For one array of the state, with room for so many records. `control` is its TRACK."""

    def __init__(self, control: Any, width: int, room: int, mode: int) -> None:
        self._control, self._width, self._room = control, width, room
        self._mode = control["mode"] = mode
        control["width"] = width
        self._records = np.empty(2 * room * width + SPARE, np.uint8)  # the first, then the shadow
        control["first"] = first = address(self._records)
        control["shadow"] = first + room * width
        keys = CUES // FAMILY * room if mode & REMEMBERS else CUES * (mode & CUED)
        self._guesses = np.empty(keys, np.int32)
        control["guesses"] = address(self._guesses)
        self._palette = np.zeros((1, -(-width // 8)), np.int64)
        self._surprises = np.zeros((3, 0), np.int32)
        self._reserve(_FIRST_LIMIT)

    def start_chunk(self) -> None:
        self._control["entries"], self._control["count"] = 1, 0
        self._guesses.fill(-1)

    def follow(self, records: Array) -> None:
        if records.itemsize != self._width:
            raise ValueError("The state does not have the layout that is being recorded.")
        self._control["source"] = address(records)

    def is_stale(self, live: Array) -> bool:
        """Whether it was skipped as still, but is not what it was."""
        if not self._control["still"] or not live.nbytes:
            return False
        shadow = self._records[self._room * self._width :][: live.nbytes]
        return not np.array_equal(shadow, live.reshape(-1).view(np.uint8))

    def make_room(self) -> bool:
        """For another frame's surprises; False if the format allows no more."""
        count = int(self._control["count"])
        if count > self._limit:
            self._reserve(4 * count)
        return count <= self._limit

    def sections(self, frames: int, slots: int) -> Iterator[Section]:
        width, mode = self._width, self._mode
        by_slot = slots <= SMALL_WORLD and mode & REMEMBERS
        yield [bytes([mode | BY_SLOT if by_slot else mode])]
        yield [self._records[: slots * width]]
        if not (count := self._control["count"]):
            yield from ([], [b"\x01"], [b"\x01"])
            return
        count = self._surprises[0, :count].searchsorted(np.int32(frames))
        frame, slot, codes = self._surprises[:, :count]
        entries = count - np.count_nonzero(codes)
        yield [self._palette[1 : entries + 1].view(np.uint8)[:, :width].ravel()]
        yield skips((frame if frames * slots < 2**31 else frame.astype(np.int64)) * slots + slot)
        yield planes(codes[order_by_slot(slot, slots)] if by_slot else codes)

    def _reserve(self, limit: int) -> None:
        """Most of what is allocated here is never touched."""
        control, words = self._control, self._palette.shape[1]
        self._limit = control["limit"] = min(limit, MAX_SURPRISE_BYTES // (self._width + 12))
        capacity = control["capacity"] = self._limit + self._room
        if capacity == self._surprises.shape[1]:
            return
        # The kernel may read a row before entry 0, and past the last entry and a row of scratch.
        palette = np.empty((capacity + 3 + SPARE // 8, words), np.int64)[1:]
        surprises = np.empty((3, capacity), np.int32)
        entries, count = max(control["entries"], 1), control["count"]
        palette[:entries], surprises[:, :count] = (
            self._palette[:entries],
            self._surprises[:, :count],
        )
        self._palette, self._surprises = palette, surprises
        control["palette"], control["surprises"] = address(palette), address(surprises)


class GroupBuffers:
    """For the arrays that share their rows. `control` is its GROUP.

    Each entity that lives during the chunk keeps one slot, in order of id.
    """

    def __init__(
        self, control: Any, tracks: dict[str, TrackBuffers], room: int, has_ids: bool
    ) -> None:
        self._control, self.tracks, self.room, self.has_ids = control, tracks, room, has_ids
        control["room"] = room
        self._lives = np.empty((4, room * has_ids), np.int32)
        for row, name in enumerate(("slots", "slot_ids", "arrivals", "departures")):
            control[name] = address(self._lives) + 4 * room * row

    @property
    def used(self) -> int:
        return int(self._control["used"])

    def start_chunk(self) -> None:
        self._control["used"] = self._control["rows"] = 0
        self._lives[3] = np.iinfo(np.int32).max
        for track in self.tracks.values():
            track.start_chunk()

    def follow(self, rows: Rows) -> None:
        """The caller must keep `rows`, of which the kernel gets only the addresses."""
        control = self._control
        if not self.has_ids and any(each.size != self.room for each in rows.columns.values()):
            raise ValueError("The state does not have the layout that is being recorded.")
        control["span"], control["revision"] = address(rows.span), address(rows.revision)
        control["ids"] = address(rows.columns["id"]) if self.has_ids else 0
        control["seen"] = -1
        for name, track in self.tracks.items():
            track.follow(rows.columns[name])

    def stale_columns(self, rows: Rows) -> list[str]:
        if rows.revision[0] != self._control["seen"]:
            return []  # the rows have moved since the last frame
        return [name for name, track in self.tracks.items() if track.is_stale(rows.column(name))]

    def sections(self, frames: int, cues: Array | None) -> Iterator[Section]:
        """Of the first `frames`."""
        slots = self.room
        if self.has_ids:
            slots = int(self._lives[2, : self.used].searchsorted(np.int32(frames)))
            _, ids, arrivals, departures = self._lives[:, :slots]
            yield from (skips(ids), planes(arrivals), planes(np.maximum(frames - departures, 0)))
        if cues is not None:
            yield [cues[:frames, :slots].ravel()]
        for track in self.tracks.values():
            yield from track.sections(frames, slots)
