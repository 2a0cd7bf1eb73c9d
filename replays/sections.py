"""The inside of a chunk: a row of byte strings, most of them lists of whole numbers."""

import struct
from collections.abc import Iterable
from typing import Any

import numpy as np

from ..engine.arrays import Array
from .container import require

_BIN32 = struct.Struct(">cI")  # msgpack's

# Bytes or flat uint8 arrays, which are stored end to end but compressed apart.
Section = list[Any]


def planes(numbers: Array) -> Section:
    """Numbers from 0 up, as their count of bytes, then all the lowest bytes, then the next…"""
    size = (int(numbers.max()).bit_length() + 7) // 8 if len(numbers) else 0
    higher = ((numbers >> 8 * byte).astype(np.uint8) for byte in range(1, size))
    return [bytes([max(size, 1)]), numbers.astype(np.uint8), *higher]


def framed(sections: Iterable[Section]) -> list[Any]:
    """The pieces of a chunk's content."""
    pieces: list[Any] = []
    for section in sections:
        pieces += _BIN32.pack(b"\xc6", sum(map(len, section))), *section
    return pieces


class Sections:
    """Takes a chunk's sections in order, without copying them."""

    def __init__(self, content: bytes) -> None:
        self._rest = memoryview(content)

    def take(self) -> memoryview:
        require(len(self._rest) >= _BIN32.size, "a chunk lacks a section")
        mark, length = _BIN32.unpack_from(self._rest)
        end = _BIN32.size + length
        require(mark == b"\xc6" and end <= len(self._rest), "a chunk has a broken section")
        section, self._rest = self._rest[_BIN32.size : end], self._rest[end:]
        return section

    def finish(self) -> None:
        require(len(self._rest) == 0, "a chunk has too many sections")


def numbers(section: memoryview, below: int, most: int, what: str) -> Array:
    """The reverse of `planes`: at most `most` int64, each less than `below`."""
    size = section[0] if len(section) else 0
    require(1 <= size <= 7 and (len(section) - 1) % size == 0, f"its {what} are broken")
    require((len(section) - 1) // size <= most, f"it has too many {what}")
    stored = np.frombuffer(section, np.uint8, offset=1).reshape(size, -1)
    found: Array = stored[0].astype(np.int64)
    for byte in range(1, size):
        found |= stored[byte].astype(np.int64) << 8 * byte
    require(not len(found) or found.max() < below, f"its {what} are out of range")
    return found


def ascending(section: memoryview, below: int, most: int, what: str) -> Array:
    """Rising numbers, stored as how many are skipped before each."""
    gaps = numbers(section, below, most, what) + 1
    require(gaps.sum(dtype=float) <= below, f"its {what} are out of range")
    found: Array = gaps.cumsum() - 1
    return found


def skips(rising: Array) -> Section:
    """The reverse of `ascending`."""
    gaps = rising.copy()
    gaps[1:] -= rising[:-1] + 1
    return planes(gaps)


def records(section: memoryview, count: int, width: int, what: str) -> Array:
    """uint8 [count, width]"""
    require(len(section) == count * width, f"its {what} have the wrong size")
    return np.frombuffer(section, np.uint8).reshape(count, width)
