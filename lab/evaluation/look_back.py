"""Where entities were a fixed number of ticks ago.

For a large table, each tick in between is kept as its difference from the one before, which takes
under a byte for an entity instead of twelve.
"""

from collections import deque
from typing import NamedTuple

import numpy as np
import zstandard

from ...engine.arrays import Array
from ...engine.jit import lean_kernel

LARGE = 50_000  # rows
REACH, SPAN = 7, 15  # a step of up to 7 cells along each axis has a code
LISTED = SPAN * SPAN  # the code of a row that is given whole


class Places(NamedTuple):
    """Where some entities were, sorted by world and then id. An x of -1 is nowhere."""

    starts: Array
    ids: Array
    cells: Array


class _Change(NamedTuple):
    starts: Array
    codes: bytes  # compressed; one for each row
    ids: Array  # of the LISTED rows: newcomers, those after a gap, and those that jumped
    cells: Array


class LookBack:
    def __init__(self, ticks: int) -> None:
        self.then: Places | None = None  # what was added `ticks` calls before the last
        self._ticks = ticks
        self._since: deque[Places | _Change] = deque()
        self._now: Places | None = None

    def add(self, places: Places) -> None:
        """Its arrays must never change."""
        is_small = len(places.ids) < LARGE
        self._since.append(places if is_small or not self._now else _change(self._now, places))
        self._now = places
        if len(self._since) > self._ticks:
            step = self._since.popleft()
            if isinstance(step, _Change):
                assert self.then
                step = _changed(self.then, step)
            self.then = step


def _change(old: Places, new: Places) -> _Change:
    codes = np.empty(len(new.ids), np.uint8)
    _encode(codes, old, new)
    listed = np.flatnonzero(codes == LISTED)
    # Without the copy, the bytes would hold on to room for incompressible codes.
    packed = bytes(memoryview(zstandard.compress(codes.data, 1)))
    return _Change(new.starts, packed, new.ids[listed], new.cells[listed])


def _changed(old: Places, change: _Change) -> Places:
    codes = np.frombuffer(zstandard.decompress(change.codes), np.uint8)
    new = Places(change.starts, *(np.empty(len(codes), each.dtype) for each in old[1:]))
    _decode(new, old, codes, change.ids, change.cells)
    return new


@lean_kernel
def _encode(codes: Array, old: Places, new: Places) -> None:
    for world in range(len(new.starts) - 1):
        was, stop = old.starts[world], old.starts[world + 1]
        for row in range(new.starts[world], new.starts[world + 1]):
            codes[row] = LISTED
            if was < stop and old.ids[was] == new.ids[row]:
                dx, dy = new.cells[row].x - old.cells[was].x, new.cells[row].y - old.cells[was].y
                if max(abs(dx), abs(dy)) <= REACH:
                    codes[row] = (dx + REACH) * SPAN + dy + REACH
            while was < stop and old.ids[was] <= new.ids[row]:
                was += 1


@lean_kernel
def _decode(new: Places, old: Places, codes: Array, ids: Array, cells: Array) -> None:
    listed = 0
    for world in range(len(new.starts) - 1):
        was, stop = old.starts[world], old.starts[world + 1]
        for row in range(new.starts[world], new.starts[world + 1]):
            if codes[row] == LISTED:
                new.ids[row], new.cells[row] = ids[listed], cells[listed]
                listed += 1
            else:
                new.ids[row] = old.ids[was]
                new.cells[row].x = old.cells[was].x + codes[row] // SPAN - REACH
                new.cells[row].y = old.cells[was].y + codes[row] % SPAN - REACH
            while was < stop and old.ids[was] <= new.ids[row]:
                was += 1
