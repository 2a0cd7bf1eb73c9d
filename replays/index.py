"""Where a replay's chunks are: from its index, or by scanning a file that was never finished."""

from typing import NamedTuple

import numpy as np

from .container import END_SIZE, Blocks, Kind, Truncation, compressed_block, end_block, require

MAX_FRAMES = 4096  # in a chunk


class Entry(NamedTuple):
    first: int  # the tick of the chunk's first frame
    frames: int
    offset: int  # of its summary block, which the chunk block follows

    @property
    def stop(self) -> int:
        """The tick after its last."""
        return self.first + self.frames


def ending(entries: list[Entry], offset: int) -> bytes:
    """The two blocks that make a file of `offset` bytes complete."""
    index = np.array([(entry.frames, entry.offset) for entry in entries], "<u8").tobytes()
    return compressed_block(Kind.INDEX, [index]) + end_block(offset)


def read_index(blocks: Blocks, offset: int, first_tick: int) -> list[Entry]:
    content, end = blocks.content(offset, Kind.INDEX)
    # A line takes 16 bytes, and the pair of blocks that it stands for takes more.
    fits = 0 < len(content) < offset and len(content) % 16 == 0
    require(fits and end + END_SIZE == blocks.size, "its index is wrong")
    entries: list[Entry] = []
    for frames, start in np.frombuffer(content, "<u8").reshape(-1, 2).tolist():
        require(not entries or start > entries[-1].offset, "its index is wrong")
        _append(entries, first_tick, frames, start)
    return entries


def scan(blocks: Blocks, offset: int, first_tick: int, summary_rows: int) -> list[Entry]:
    """The whole chunks from `offset` on."""
    entries: list[Entry] = []
    try:
        while blocks.head(offset)[0] != Kind.INDEX:
            summary, chunk = blocks.content(offset, Kind.SUMMARY)
            end = blocks.head(chunk)[2]
            _append(entries, first_tick, len(summary) // (4 * summary_rows), offset)
            offset = end
        end = blocks.payload(offset, Kind.INDEX)[1]
        require(blocks.size < end + END_SIZE, "its last bytes are wrong")
    except Truncation:
        pass
    return entries


def _append(entries: list[Entry], first_tick: int, frames: int, offset: int) -> None:
    require(0 < frames <= MAX_FRAMES, "a chunk has too many ticks, or none")
    entries.append(Entry(entries[-1].stop if entries else first_tick, frames, offset))
