"""Decodes one array of the state through the frames of a chunk."""

from functools import cached_property
from typing import Any

import numpy as np

from ..engine.arrays import Array
from .container import require
from .sections import Sections, ascending, numbers, records

# The bits of a track's mode. With none, a record is predicted to stay as it is.
CUED = 1  # it is predicted to change as the first record with the same cue did
REMEMBERS = 2  # or as it last did itself; then all the cues of a family count as one
ABSOLUTE = 4  # a change is the new record, and not a difference
BY_SLOT = 8  # the entries are stored slot by slot, which compresses better but takes a sort

CUES = 256  # a cue stands for an agent's action, and whether it failed
FAMILY = 16  # cues in a row that stand for like actions, such as the moves
# These keep a small file from asking for much work. The recorder ends a chunk in time.
MAX_SURPRISE_BYTES = 2**23  # of one track's changed records, beyond one for each slot
MAX_REMEMBERED = 2**17  # slots of a track that REMEMBERS
MAX_CUES = 2**24  # frames × agent slots
MAX_CUED_WORDS = 2**27  # frames after the first × slots × the words of all cued tracks
_GATHER_WORDS = 2**21  # the most to expand at once


def order_by_slot(slots: Array, count: int) -> Array:
    return slots.astype(np.min_scalar_type(count)).argsort(
        kind="stable"
    )  # small ones sort by radix


class Slots:
    """The entities of one kind that live during a chunk, or the cells of a layer."""

    def __init__(self, frames: int, count: int) -> None:
        self.frames, self.count = frames, count
        self.ids: Array = np.zeros(0, np.int32)
        # The frames in which each arrives and is first absent; None if all are there throughout.
        self.lives: tuple[Array, Array] | None = None
        self.cues: Array | None = None  # uint8 [frames, count]

    def present(self, frame: int) -> Array | slice:
        if self.lives is None:
            return slice(None)
        return np.flatnonzero((self.lives[0] <= frame) & (frame < self.lives[1]))

    def life(self, slot: int) -> slice:
        if self.lives is None:
            return slice(0, self.frames)
        return slice(int(self.lives[0][slot]), int(self.lives[1][slot]))

    def changing(self, frames: Array, slots: Any) -> Array:
        """Whether each slot is there both in a frame and in the one before."""
        if self.lives is None:
            return frames > 0
        changing: Array = (self.lives[0][slots] < frames) & (frames < self.lives[1][slots])
        return changing

    @cached_property
    def by_family(self) -> "_ByFamily":
        assert self.cues is not None
        return _ByFamily(self.cues)


class _ByFamily:
    """The cells of a [frames, slots] table of cues, in order of family, then slot, then frame."""

    def __init__(self, cues: Array) -> None:
        families, (frames, slots) = cues // FAMILY, cues.shape
        by_slot = np.ascontiguousarray(families.T).ravel()
        order = np.argsort(by_slot, kind="stable")
        rank = np.empty(len(order), np.int32)
        rank[order] = np.arange(len(order), dtype=np.int32)
        self.rank = np.ascontiguousarray(rank.reshape(slots, frames).T)
        # Each (family, slot) that occurs is a stretch of that order.
        sizes = np.bincount((families.astype(np.int64) * slots + np.arange(slots)).ravel())
        stretches = np.flatnonzero(sizes)
        self.starts = sizes.cumsum()[stretches] - sizes[stretches]
        self.families = stretches // max(slots, 1)

    def hold(self, usual: Array, frames: Array, slots: Array, entries: Array) -> Array:
        """Each cell's entry: the latest given for its slot and family, or else the usual one."""
        marks = np.full(self.rank.size, -1, np.int32)
        marks[self.starts] = usual[self.families]
        marks[self.rank[frames, slots]] = entries
        marked = np.flatnonzero(marks >= 0)
        held: Array = marks[marked].repeat(np.diff(marked, append=len(marks))).take(self.rank)
        return held


class Track:
    """Its records are read as 64-bit words, which wrap round when added."""

    def __init__(self, sections: Sections, slots: Slots, dtype: np.dtype[Any]) -> None:
        self.slots, self.dtype, self._width = slots, dtype, dtype.itemsize
        mode, first, self._palette_bytes, self._places, self._entries = (
            sections.take() for _ in range(5)
        )
        require(len(mode) == 1 and mode[0] < 2 * BY_SLOT, "a column has no valid mode")
        self._mode, self._by_slot = mode[0] & ~BY_SLOT, mode[0] & BY_SLOT
        cued = self._mode & CUED and slots.cues is not None
        require(self._mode == 0 or cued, "a column has no valid mode")
        require(not self._mode & REMEMBERS or slots.count <= MAX_REMEMBERED, "a column is too long")
        self.cued_words = -(-self._width // 8) if cued else 0
        self._first = records(first, slots.count, self._width, "first records")
        self._constant = not (self._width and (len(self._palette_bytes) or self._mode & ABSOLUTE))
        self._frame, self._values = 0, self._first  # where it was last read

    def at(self, frame: int, rows: Array | slice) -> Array:
        """The records of some slots in a frame."""
        if self._width == 0:
            return np.zeros(len(self._first[rows]), self.dtype)
        if frame != self._frame and not self._constant:
            self._move(frame)
        chosen = self._values.copy() if isinstance(rows, slice) else self._values.take(rows, axis=0)
        return chosen.view(self.dtype).ravel()

    def of_slot(self, slot: int) -> Array:
        """One slot's record in each frame of its life."""
        life = self.slots.life(slot)
        if self._constant:
            return self.at(self._frame, np.full(life.stop - life.start, slot))
        frames, slots, entries = self._surprises
        mine = slots == slot
        codes = self._expand(slice(slot, slot + 1), frames[mine], slots[mine] - slot, entries[mine])
        words = self._palette.take(codes[life, 0], axis=0)
        words[:1] = self._words(self._first[slot : slot + 1])
        if not self._mode & ABSOLUTE:
            words = words.cumsum(axis=0)
        return self._bytes(words).view(self.dtype).ravel()

    def _move(self, frame: int) -> None:
        if self._mode & ABSOLUTE:
            changed = self.slots.changing(np.full(self.slots.count, frame), slice(None))
            latest = self._bytes(self._palette.take(self._codes[frame], axis=0))
            self._frame, self._values = frame, np.where(changed[:, None], latest, self._first)
            return
        # Differences can be taken away as well as added, so start from whichever is nearer.
        start, values = (0, self._first) if frame < self._frame / 2 else (self._frame, self._values)
        low, high = min(start, frame) + 1, max(start, frame) + 1
        rows, sums = self._sums_cued(low, high) if self._mode else self._sums_quiet(low, high)
        if len(sums):
            values = values.copy()
            words = self._words(values[rows])
            values[rows] = self._bytes(words + sums if frame > start else words - sums)
        self._frame, self._values = frame, values

    def _sums_cued(self, low: int, high: int) -> tuple[Array | slice, Array]:
        sums = np.zeros((self.slots.count, self._palette.shape[1]), np.uint64)
        stride = max(_GATHER_WORDS // max(sums.size, 1), 1)
        for start in range(low, high, stride):
            sums += self._palette.take(self._codes[start : min(start + stride, high)], 0).sum(0)
        return slice(None), sums

    def _sums_quiet(self, low: int, high: int) -> tuple[Array | slice, Array]:
        frames, slots, entries = self._surprises
        span = slice(*frames.searchsorted((low, high)))
        if span.start == span.stop:
            return slots[span], self._palette[:0]
        rows, places = np.unique(slots[span], return_inverse=True)
        words = self._palette.shape[1]
        sums, cells = np.zeros(len(rows) * words, np.uint64), places[:, None] * words + range(words)
        np.add.at(sums, cells.ravel(), self._palette.take(entries[span], axis=0).ravel())
        return rows, sums.reshape(-1, words)

    @cached_property
    def _palette(self) -> Array:
        """uint64 [entries, words], with the entry 0 that is not stored."""
        count = len(self._palette_bytes) // self._width
        require(count <= len(self._entries), "a palette is too large")
        stored = records(self._palette_bytes, count, self._width, "changes")
        return self._words(np.concatenate([np.zeros((1, self._width), np.uint8), stored]))

    @cached_property
    def _surprises(self) -> tuple[Array, Array, Array]:
        """The frame, slot and palette entry of each change that was not as predicted."""
        cells, count = self.slots.frames * self.slots.count, len(self._palette)
        most = self.slots.count + MAX_SURPRISE_BYTES // self._width
        places = ascending(self._places, cells, most, "changes")
        frames, slots = np.divmod(places, max(self.slots.count, 1))
        require(self.slots.changing(frames, slots).all(), "something changes while it is absent")
        entries = numbers(self._entries, count + 1, len(places), "changes") - 1
        require(len(entries) == len(places), "its changes do not add up")
        if self._by_slot:
            entries[order_by_slot(slots, self.slots.count)] = entries.copy()
        new = np.flatnonzero(entries < 0)
        require(len(new) < count, "its changes do not add up")
        entries[new] = np.arange(1, len(new) + 1)
        return frames, slots, entries

    @cached_property
    def _codes(self) -> Array:
        return self._expand(slice(None), *self._surprises)

    @cached_property
    def _usual(self) -> Array:
        assert self.slots.cues is not None
        frames, slots, entries = self._surprises
        keys = self.slots.cues[frames, slots] // (FAMILY if self._mode & REMEMBERS else 1)
        keys, firsts = np.unique(keys, return_index=True)
        usual = np.zeros(CUES, np.int32)
        usual[keys] = entries[firsts]
        return usual

    def _expand(self, which: slice, frames: Array, slots: Array, entries: Array) -> Array:
        """The palette entry of some slots in every frame, given their surprises."""
        all_cues = self.slots.cues
        if not self._mode or all_cues is None:
            codes = np.zeros((self.slots.frames, len(self._first[which])), np.int32)
        elif self._mode & REMEMBERS:
            by_family = (
                self.slots.by_family if which == slice(None) else _ByFamily(all_cues[:, which])
            )
            codes = by_family.hold(self._usual, frames, slots, entries)
        else:
            codes = self._usual.take(all_cues[:, which])
        codes[frames, slots] = entries
        codes *= self.slots.changing(np.arange(self.slots.frames)[:, None], which)
        return codes

    def _words(self, rows: Array) -> Array:
        padded = np.zeros((len(rows), -(-self._width // 8) * 8), np.uint8)
        padded[:, : self._width] = rows
        return padded.view("<u8")

    def _bytes(self, words: Array) -> Array:
        return np.ascontiguousarray(np.ascontiguousarray(words).view(np.uint8)[:, : self._width])
