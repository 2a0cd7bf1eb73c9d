"""Decodes one array of the state through the frames of a chunk."""

import itertools
from collections.abc import Sequence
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
_GATHER_WORDS = 2**15  # the most to expand at once, which then stay in the cache
_LONG_ROW = 512  # words; from here on a loop over frames beats `cumsum` along them


def order_by_slot(slots: Array, count: int) -> Array:
    small = slots.astype(np.min_scalar_type(count))  # which sort by radix
    return small.argsort(kind="stable")


def _column(low: int, high: int) -> Array:
    """Frames, to compare with each slot's life."""
    return np.arange(low, high, dtype=np.int16)[:, None]


class Slots:
    """The entities of one kind that live during a chunk, or the cells of a layer."""

    def __init__(self, frames: int, count: int) -> None:
        self.frames, self.count = frames, count
        self.ids: Array = np.zeros(0, np.int32)
        # The frames in which each arrives and is first absent; None if all are there throughout.
        self.lives: tuple[Array, Array] | None = None
        self.cues: Array | None = None  # uint8 [frames, count]

    def present(self, frames: range) -> Array | None:
        """bool [frames, count]; None if all are there throughout."""
        if self.lives is None:
            return None
        each = _column(frames.start, frames.stop)[:: frames.step]
        present: Array = (self.lives[0] <= each) & (each < self.lives[1])
        return None if present.all() else present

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


class _Entries:
    """Which palette entry some slots get in each frame, supposing that they are there."""

    def __init__(self, mode: int, cues: Array, usual: Array, surprises: Sequence[Array]) -> None:
        """`cues` is [frames, slots], and `surprises` has the frame, slot and entry of each."""
        self._mode, self._cues, self._usual, self._surprises = mode, cues, usual, surprises
        self._known = 0  # frames of `_held`
        self._stride = max(_GATHER_WORDS // max(cues.shape[1], 1), 1)

    def surprises(self, low: int, high: int) -> list[Array]:
        span = slice(*self._surprises[0].searchsorted((low, high)))
        return [column[span] for column in self._surprises]

    def between(self, low: int, high: int) -> Array:
        """int32 [frames, slots]"""
        if self._mode & REMEMBERS:
            while high > self._known:
                self._remember(min(high, self._known + self._stride))
            return self._held[low:high]
        entries: Array = self._usual.take(self._cues[low:high])
        frames, slots, given = self.surprises(low, high)
        entries[frames - low, slots] = given
        return entries

    def _remember(self, high: int) -> None:
        """Work out more frames of `_held`, from each one that has surprises to the next."""
        low, count = self._known, self._cues.shape[1]
        if low == 0:
            self._held = np.empty(self._cues.shape, np.int32)
            self._habits = self._usual[: CUES // FAMILY].repeat(count)  # by family, then slot
        keys = (self._cues[low:high] // FAMILY).astype(np.intp) * count + np.arange(count)
        frames, slots, entries = self.surprises(low, high)
        changed, habits, held = keys[frames - low, slots], self._habits, self._held[low:high]
        ends = frames.searchsorted(np.arange(low, high + 1))  # of the surprises before each frame
        starts = np.flatnonzero(np.diff(ends[1:])) + 1
        ends = ends.tolist()
        for start, stop in itertools.pairwise([0, *starts.tolist(), high - low]):
            span = slice(ends[start], ends[start + 1])
            habits[changed[span]] = entries[span]
            habits.take(keys[start:stop], None, held[start:stop], "clip")
        self._known = high


class Track:
    """Its records are read as 64-bit words, which wrap round when added."""

    def __init__(self, sections: Sections, slots: Slots, dtype: np.dtype[Any]) -> None:
        self.slots, self.dtype, self._width = slots, dtype, dtype.itemsize
        mode, first, self._palette_bytes, self._places, self._codes = (
            sections.take() for _ in range(5)
        )
        require(len(mode) == 1 and mode[0] < 2 * BY_SLOT, "a column has no valid mode")
        self._mode, self._by_slot = mode[0] & ~BY_SLOT, mode[0] & BY_SLOT
        cued = self._mode & CUED and slots.cues is not None
        require(self._mode == 0 or cued, "a column has no valid mode")
        require(not self._mode & REMEMBERS or slots.count <= MAX_REMEMBERED, "a column is too long")
        self.frame_bytes = slots.count * (self._width + 8)  # roughly, while one is decoded
        self.cued_words = -(-self._width // 8) if cued else 0
        self._first = records(first, slots.count, self._width, "first records")
        self.constant = not (self._width and (len(self._palette_bytes) or self._mode & ABSOLUTE))
        self._frame, self._values = 0, self._first  # where it was last read

    def during(self, frames: range) -> Array:
        """Every slot's record: uint8 [frames, slots, width], or one frame if all are alike."""
        if self.constant:
            return self._first[None]
        if frames.step > 1:
            return self.during(range(frames.start, frames[-1] + 1))[:: frames.step]
        if self._mode & ABSOLUTE:
            values = self._bytes(
                self._palette.take(self._entries.between(frames.start, frames.stop), 0)
            )
            each = _column(frames.start, frames.stop)
            changing = np.broadcast_to(self.slots.changing(each, slice(None)), values.shape[:2])
            rows = np.flatnonzero(~changing)
            values.reshape(-1, self._width)[rows] = self._first[rows % max(self.slots.count, 1)]
            return values
        self._move(frames.start)
        if len(frames) == 1 or not (
            self._mode or len(self._entries.surprises(frames.start + 1, frames.stop)[0])
        ):
            return self._values[None]
        words = self._changes(frames.start, frames.stop)
        words[0] = self._words(self._values)
        if words[0].size < _LONG_ROW:
            words.cumsum(axis=0, out=words)
        else:
            for before, after in itertools.pairwise(words):
                after += before
        values = self._bytes(words)
        self._frame, self._values = frames[-1], values[-1]
        return values

    def of_slot(self, slot: int) -> Array:
        """One slot's record in each frame of its life."""
        life = self.slots.life(slot)
        if self.constant:
            repeated = self._first[slot : slot + 1].repeat(life.stop - life.start, axis=0)
            return np.ndarray(len(repeated), self.dtype, repeated)
        frames, slots, entries = self._surprises
        mine = slots == slot
        surprises = frames[mine], slots[mine] - slot, entries[mine]
        own = _Entries(self._mode, self._cues[:, slot : slot + 1], self._usual, surprises)
        words = self._palette.take(own.between(life.start, life.stop)[:, 0], axis=0)
        words[:1] = self._words(self._first[slot : slot + 1])
        if not self._mode & ABSOLUTE:
            words = words.cumsum(axis=0)
        return self._bytes(words).view(self.dtype).ravel()

    def _move(self, frame: int) -> None:
        if frame == self._frame:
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
            sums += self._changes(start, min(start + stride, high)).sum(axis=0)
        return slice(None), sums

    def _changes(self, low: int, high: int) -> Array:
        """uint64 [frames, slots, words]"""
        entries = self._entries.between(low, high)
        if self._mode and self.slots.lives:
            entries = entries * self.slots.changing(_column(low, high), slice(None))
        return self._palette.take(entries, axis=0)

    def _sums_quiet(self, low: int, high: int) -> tuple[Array | slice, Array]:
        _, slots, entries = self._entries.surprises(low, high)
        if not len(slots):
            return slots, self._palette[:0]
        rows, places = np.unique(slots, return_inverse=True)
        words = self._palette.shape[1]
        sums, cells = np.zeros(len(rows) * words, np.uint64), places[:, None] * words + range(words)
        np.add.at(sums, cells.ravel(), self._palette.take(entries, axis=0).ravel())
        return rows, sums.reshape(-1, words)

    @cached_property
    def _palette(self) -> Array:
        """uint64 [entries, words], with the entry 0 that is not stored."""
        count = len(self._palette_bytes) // self._width
        require(count <= len(self._codes), "a palette is too large")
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
        entries = numbers(self._codes, count + 1, len(places), "changes") - 1
        require(len(entries) == len(places), "its changes do not add up")
        if self._by_slot:
            entries[order_by_slot(slots, self.slots.count)] = entries.copy()
        new = np.flatnonzero(entries < 0)
        require(len(new) < count, "its changes do not add up")
        entries[new] = np.arange(1, len(new) + 1)
        return frames, slots, entries

    @cached_property
    def _entries(self) -> _Entries:
        return _Entries(self._mode, self._cues, self._usual, self._surprises)

    @property
    def _cues(self) -> Array:
        """A track that is not cued is as if every cue were 0, and stood for no change."""
        if self._mode and self.slots.cues is not None:
            return self.slots.cues
        return np.broadcast_to(np.uint8(0), (self.slots.frames, self.slots.count))

    @cached_property
    def _usual(self) -> Array:
        """The entry of the first surprise with each cue, or each family if it remembers."""
        usual = np.zeros(CUES, np.int32)
        if self._mode:
            frames, slots, entries = self._surprises
            keys = self._cues[frames, slots] // (FAMILY if self._mode & REMEMBERS else 1)
            keys, firsts = np.unique(keys, return_index=True)
            usual[keys] = entries[firsts]
        return usual

    def _words(self, rows: Array) -> Array:
        padded = np.zeros((len(rows), -(-self._width // 8) * 8), np.uint8)
        padded[:, : self._width] = rows
        return padded.view("<u8")

    def _bytes(self, words: Array) -> Array:
        return np.ascontiguousarray(words.view(np.uint8)[..., : self._width])
