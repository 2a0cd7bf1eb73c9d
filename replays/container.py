"""The outside of a replay file: checksummed, compressed blocks. See docs/replay-format.md."""

import struct
import zlib
from collections.abc import Sequence
from enum import IntEnum
from typing import Any, BinaryIO

import msgpack
import numpy as np
import zstandard

from ..engine.errors import TerrariumError

FORMAT = 1
SIGNATURE = msgpack.packb("terrarium replay")
PREAMBLE = SIGNATURE + msgpack.packb(FORMAT)

# A msgpack array of a uint8, a uint32 and a bin32, so its start always has the same length.
_HEAD = struct.Struct(">2sBcIcI")
_MARKS = b"\x93\xcc", b"\xce", b"\xc6"
_OFFSET = struct.Struct("<Q")
END_SIZE = _HEAD.size + _OFFSET.size


class Kind(IntEnum):
    HEADER = 1
    SUMMARY = 2
    CHUNK = 3
    INDEX = 4
    END = 5


# The most that a block may hold once decompressed. A chunk has room for 5,000,000 agents.
MAX_BYTES = {Kind.HEADER: 2**26, Kind.SUMMARY: 2**25, Kind.CHUNK: 2**30, Kind.INDEX: 2**26}
_MAX_ITEMS, _MAX_ITEMS_IN_ALL = 2**17, 2**22  # in one msgpack array or map, and in a block
_OWN_TABLES = 1024  # bytes; a shorter piece is not worth entropy tables of its own
# Higher levels gain next to nothing. With the small hash table zstd finds only the long repeats.
_THOROUGH = zstandard.ZstdCompressionParameters.from_level(1, source_size=2**18)
_QUICK = zstandard.ZstdCompressionParameters.from_level(1, hash_log=8, min_match=7)
_QUICK_FROM = 2**19  # bytes


class ReplayError(TerrariumError):
    """A file is not a replay that can be played."""


class Damage(Exception):
    """What is wrong with some bytes. The reader turns it into a ReplayError that names the file."""


class Truncation(Damage):
    pass


def require(condition: object, problem: str) -> None:
    if not condition:
        raise Damage(problem)


def pack_checked(value: Any) -> bytes:
    """As msgpack, provided that `unpack` will take it back."""
    try:
        packed: bytes = msgpack.packb(value, default=_plain_number)
        unpack(packed)
    except (TypeError, ValueError, OverflowError, Damage) as error:
        raise TerrariumError(
            f"This cannot be recorded: {error.__cause__ or error}. Commands and settings may hold "
            f"numbers, text, bytes, and lists or dicts (with text keys) of up to {_MAX_ITEMS:,}."
        ) from error
    return packed


def _plain_number(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise TypeError(f"{type(value).__name__} is not plain data")


def unpack(data: bytes | memoryview) -> Any:
    room = _MAX_ITEMS_IN_ALL  # a byte can stand for a list, which takes sixty in memory

    def counted(items: Any) -> Any:
        nonlocal room
        room -= len(items) + 1
        require(room >= 0, "there are too many items in a block")
        return items

    try:
        return msgpack.unpackb(
            data,
            list_hook=counted,
            object_hook=counted,
            max_array_len=_MAX_ITEMS,
            max_map_len=_MAX_ITEMS,
            max_ext_len=0,
        )
    except (ValueError, TypeError, msgpack.UnpackException) as error:
        raise Damage("a block is not valid msgpack") from error


def block(kind: Kind, payload: bytes) -> bytes:
    checksum = zlib.crc32(payload, zlib.crc32(bytes([kind])))
    return _HEAD.pack(_MARKS[0], kind, _MARKS[1], checksum, _MARKS[2], len(payload)) + payload


def compressed_block(kind: Kind, pieces: Sequence[Any]) -> bytes:
    """One zstd frame of the pieces of bytes, end to end."""
    size = sum(map(len, pieces))
    if size > MAX_BYTES[kind]:
        raise TerrariumError(
            f"This world is too large to record: a {kind.name.lower()} would take "
            f"{size:,} bytes, and the limit is {MAX_BYTES[kind]:,}."
        )
    effort = _QUICK if size >= _QUICK_FROM else _THOROUGH
    stream = zstandard.ZstdCompressor(compression_params=effort).compressobj(size)
    parts = []
    for piece in filter(len, pieces):
        parts.append(stream.compress(piece))
        if len(piece) >= _OWN_TABLES:
            parts.append(stream.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK))
    return block(kind, b"".join([*parts, stream.flush()]))


def end_block(index_offset: int) -> bytes:
    return block(Kind.END, _OFFSET.pack(index_offset))


class Blocks:
    """Reads the blocks of an open file, and believes nothing that it says."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.size = file.seek(0, 2)

    def read(self, offset: int, count: int) -> bytes:
        if offset + count > self.size:
            raise Truncation("it ends too soon")
        self._file.seek(offset)
        return self._file.read(count)

    def head(self, offset: int) -> tuple[int, int, int]:
        """A block's kind and checksum, and where the next block starts."""
        data = self.read(offset, _HEAD.size)
        if not any(data):  # what a power cut leaves of data that was not yet on the disk
            raise Truncation("it ends in zeros")
        require(len(data) == _HEAD.size, "it has changed since it was opened")
        first, kind, second, checksum, third, length = _HEAD.unpack(data)
        require((first, second, third) == _MARKS, f"no block starts at byte {offset:,}")
        end = offset + _HEAD.size + length
        if end > self.size:
            raise Truncation("it ends too soon")
        return kind, checksum, end

    def payload(self, offset: int, expected: Kind) -> tuple[bytes, int]:
        """A block's checked bytes, and where the next block starts."""
        kind, checksum, end = self.head(offset)
        start, name = offset + _HEAD.size, expected.name.lower()
        require(kind == expected, f"the block at byte {offset:,} is no {name}")
        require(end - start <= 1.01 * MAX_BYTES.get(expected, 8), f"its {name} is too large")
        payload = self.read(start, end - start)
        require(
            zlib.crc32(payload, zlib.crc32(bytes([kind]))) == checksum,
            f"the {name} at byte {offset:,} fails its checksum",
        )
        return payload, end

    def content(self, offset: int, kind: Kind) -> tuple[bytes, int]:
        """As `payload`, decompressed."""
        payload, end = self.payload(offset, kind)
        try:
            size = zstandard.frame_content_size(payload)
            require(0 <= size <= MAX_BYTES[kind], f"its {kind.name.lower()} is too large")
            return zstandard.ZstdDecompressor().decompress(payload, allow_extra_data=False), end
        except zstandard.ZstdError as error:
            raise Damage(f"the block at byte {offset:,} cannot be decompressed") from error

    def index_offset(self) -> int | None:
        """Where the index is, according to the file's last block; None if that is no end block."""
        try:
            payload, end = self.payload(max(self.size - END_SIZE, 0), Kind.END)
        except Damage:
            return None
        return int(_OFFSET.unpack(payload)[0]) if end == self.size else None
