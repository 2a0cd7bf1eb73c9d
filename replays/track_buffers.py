"""The memory in which `changes.add_frame` works, and how entities map to its slots."""

import bisect
from collections.abc import Iterator

import numpy as np

from ..engine.arrays import Array
from .changes import LOOKUP_BITS
from .sections import Section, planes, skips
from .track import BY_SLOT, CUES, FAMILY, MAX_SURPRISE_BYTES, REMEMBERS, order_by_slot

SMALL_WORLD = 255  # slots; up to here a chunk is made smaller at some cost in time
_NEVER = 2**15 - 1  # the frame in which an entity that is still there departs


class TrackBuffers:
    """For one array of the state, with room for so many records. Most of it is never touched."""

    def __init__(self, width: int, room: int, mode: int) -> None:
        self.shape = width, room, mode
        self._limit = MAX_SURPRISE_BYTES // (width + 12)
        self._first = np.empty((room, width), np.uint8)
        self._shadow = np.empty(room * width + 8, np.uint8)
        self._palette = np.empty((self._limit + room + 1, -(-width // 8)), np.int64)
        self._surprises = np.empty((self._limit + room, 3), np.int32)
        self._lookup = np.empty(2**LOOKUP_BITS, np.int32)
        self._usual = np.empty(CUES, np.int32)
        self._habits = np.empty((CUES // FAMILY, room if mode & REMEMBERS else 0), np.int32)
        buffers: dict[str, Array] = {
            **{"shadow": self._shadow, "palette": self._palette, "surprises": self._surprises},
            **{"lookup": self._lookup, "usual": self._usual, "habits": self._habits},
        }
        self._fields = {name: buffer.ctypes.data for name, buffer in buffers.items()}
        self._fields.update(width=width, slots=room, mode=mode, limit=self._limit, entries=1)

    def start(self, control: Array, index: int, still: bool) -> None:
        """Begin a chunk, as `control[index]`."""
        self.index, self._control = index, control[index]
        fields = {**self._fields, "still": still}
        control[index] = tuple(fields.get(name, 0) for name in control.dtype.names or ())
        self._palette[0], self._lookup[:], self._usual[:] = 0, 0, -1

    def follow(self, records: Array, runs: Array, runs_address: int) -> None:
        if not records.flags.c_contiguous or records.itemsize != self.shape[0]:
            raise ValueError("The state does not have the layout that is being recorded.")
        self._followed = records, runs  # the kernel has only their addresses
        control = self._control
        control["source"], control["runs"] = records.ctypes.data, runs_address
        control["run_count"] = len(runs)

    def admit(self, slot: int, records: Array) -> None:
        """Give new slots their first records."""
        if width := self.shape[0]:
            data = records.reshape(-1).view(np.uint8)
            span = slice(slot * width, slot * width + len(data))
            self._first.reshape(-1)[span] = self._shadow[span] = data

    def sections(self, frames: int, slots: int) -> Iterator[Section]:
        width, _, mode = self.shape
        by_slot = slots <= SMALL_WORLD and mode & REMEMBERS
        yield from ([bytes([mode | BY_SLOT if by_slot else mode])], [self._first[:slots]])
        surprises = self._surprises[: self._control["count"]]
        if not len(surprises):
            yield from ([], [b"\x01"], [b"\x01"])
            return
        frame, slot, entry = surprises[: bisect.bisect_left(surprises[:, 0], frames)].T.copy()
        # Entries come into use in order, so "the next new one" is by far the commonest.
        highest = np.maximum.accumulate(np.append(np.int32(0), entry))
        yield [self._palette[1 : highest[-1] + 1].view(np.uint8)[:, :width]]
        yield skips(frame.astype(np.int32 if frames * slots < 2**31 else np.int64) * slots + slot)
        codes = (entry + 1) * (entry <= highest[:-1])
        yield planes(codes[order_by_slot(slot, slots)] if by_slot else codes)


class Fixed:
    """A layer or a singleton: its records are there throughout."""

    def __init__(self, track: TrackBuffers, size: int) -> None:
        self.track, self.size = track, size
        self._runs = np.array([[0, 0, size]], np.int64)

    def follow(self, records: Array, frame: int) -> None:
        if records.size != self.size:
            raise ValueError("The state does not have the layout that is being recorded.")
        if frame == 0:
            self.track.admit(0, records)
        self.track.follow(records, self._runs[: min(frame, 1)], self._runs.ctypes.data)


class Entities:
    """One kind. Each entity that lives during the chunk keeps one slot, in order of id."""

    def __init__(self, tracks: dict[str, TrackBuffers], room: int) -> None:
        self.tracks, self.room = tracks, room
        self.columns: dict[str, Array] | None = None
        self.has_newcomers = False  # they are compared only from their second frame
        self._count = 0
        self._ids = np.empty(room, np.int32)
        self._arrivals, self._departures = np.empty((2, room), np.int16)
        self._occupied = np.zeros(0, np.int64)

    @staticmethod
    def room_for(count: int, before: int) -> int:
        """Enough for some newcomers; if it is the same as `before`, the buffers are used again."""
        spare = min(count, 2**16) + 256
        return before if spare // 2 <= before - count <= 2 * spare else count + spare

    def follow(self, columns: dict[str, Array], frame: int) -> bool:
        """False if there is no room, or an entity has come back or has an id that was skipped."""
        if columns is self.columns and not self.has_newcomers:
            return True
        ids, count, slots = columns["id"], self._count, self._occupied
        if len(ids) < len(slots) or (ids[: len(slots)] != self._ids.take(slots)).any():
            slots = self._ids[:count].searchsorted(ids[ids <= self._ids[count - 1]])
            returned = self._departures.take(slots) < frame
            if (returned | (self._ids.take(slots) != ids[: len(slots)])).any():
                return False
            self._departures[self._occupied] = frame
            self._departures[slots] = _NEVER
        kept, end = len(slots), count + len(ids) - len(slots)
        self._occupied = slots
        if end > count:
            if end > self.room or (count and ids[kept] <= self._ids[count - 1]):
                return False
            self._ids[count:end], self._arrivals[count:end] = ids[kept:], frame
            self._departures[count:end] = _NEVER
            self._occupied = np.concatenate([slots, np.arange(count, end)])
        runs = _runs(slots)
        address = runs.ctypes.data
        for name, track in self.tracks.items():
            track.follow(columns[name], runs, address)
            if end > count:
                track.admit(count, columns[name][kept:])
        self.columns, self.has_newcomers, self._count = columns, end > count, end
        return True

    def lives(self, frames: int) -> tuple[Array, Array, Array]:
        """The id, first frame and first absent frame of each entity of the first `frames`."""
        count = self._arrivals[: self._count].searchsorted(frames)
        return self._ids[:count], self._arrivals[:count], self._departures[:count].clip(max=frames)


def _runs(slots: Array) -> Array:
    """[first row, first slot, length] of each stretch of rows whose slots follow one another."""
    starts = np.flatnonzero(slots[1:] - slots[:-1] != 1) + 1
    runs = np.empty((len(starts) + 1 if len(slots) else 0, 3), np.int64)
    if len(slots):
        runs[0, 0], runs[1:, 0] = 0, starts
        runs[:, 1] = slots[runs[:, 0]]
        runs[:-1, 2], runs[-1, 2] = starts, len(slots)
        runs[:, 2] -= runs[:, 0]
    return runs
