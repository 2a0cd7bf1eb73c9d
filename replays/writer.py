"""Puts frames into chunks, and chunks into a file that is readable at every moment."""

import contextlib
import itertools
import os
import time
from pathlib import Path
from typing import Any, BinaryIO

import msgpack

from ..engine.errors import TerrariumError
from ..engine.history import Step
from .container import PREAMBLE, Damage, Kind, compressed_block, pack_checked
from .encoder import Encoder
from .header import check_header
from .index import Entry, ending
from .reader import Replay
from .sections import framed
from .source import Source

CHUNK_SECONDS = 10.0  # however slow the run, a kill loses no more than this


class Writer:
    """An earlier file of the same name is replaced only by a complete replay."""

    def __init__(self, path: str | Path, header: dict[str, Any], force: bool) -> None:
        packed = pack_checked(header)
        try:
            self.layout = check_header(msgpack.unpackb(packed))  # as a reader will get it
        except Damage as error:
            raise TerrariumError(f"This world cannot be recorded: {error}.") from None
        self.entries: list[Entry] = []
        self._encoder = Encoder(self.layout)
        self._first_tick: int = header["first_tick"]
        self._due = 0.0
        start = PREAMBLE + compressed_block(Kind.HEADER, [packed])
        self._target = Path(path)
        self.path, self._file = _create(self._target, force)
        self.size = 0
        try:
            self._append(start)
        except BaseException:
            self.close(complete=False)
            raise

    @property
    def closed(self) -> bool:
        return self._file.closed

    @property
    def pending(self) -> Encoder | None:
        """The chunk that is not yet in the file, if it has any frames."""
        encoder = self._encoder
        return encoder if encoder.frames and encoder.first == self._unwritten else None

    def add(self, source: Source, step: Step | None, core_only: bool = False) -> None:
        """Append the next tick's state and the step that led to it. See `Encoder.add`."""
        encoder = self._encoder
        if encoder.full or not encoder.add(source, step, core_only):
            self.flush(core_only)
            encoder.start_chunk(self._unwritten, source)
            encoder.add(source, step, core_only=True)  # a keyframe is copied whole anyway
            self._due = time.monotonic() + CHUNK_SECONDS
        if encoder.full or time.monotonic() > self._due:
            self.flush(core_only=True)  # nothing has happened since the frame

    def copy(self, replay: Replay, last: int) -> None:
        """Start with another replay's ticks, up to `last`."""
        for entry, blocks in replay.whole_chunks(last):
            self._append(blocks, entry.frames)
        for tick in range(self._unwritten, last + 1):
            step = replay.step(tick - 1) if tick > replay.first_tick else None
            self.add(Source.of_state(replay.view(tick)), step)

    def refuse_unseen_changes(self) -> None:
        """Call when `core_only` holds since the last frame. A wrong chunk is dropped."""
        if (encoder := self.pending) and (stale := encoder.stale_arrays()):
            encoder.frames = 0
            self.close(complete=False)
            raise TerrariumError(
                f"The recording of {self._target} has stopped, and lacks the ticks from "
                f"{encoder.first} on: during them {stale[0]} was written to through `raw`, "
                "`raw_layers` or `view()`, unseen. Make such changes in `with sim.edit():`."
            )

    def flush(self, core_only: bool = False) -> None:
        """End the chunk here. `core_only` is as for `add`."""
        if core_only:
            self.refuse_unseen_changes()
        if encoder := self.pending:
            encoder.full = True
            summary = compressed_block(Kind.SUMMARY, [encoder.summary()])
            chunk = compressed_block(Kind.CHUNK, framed(encoder.sections()))
            self._append(summary + chunk, encoder.frames)

    def close(self, *, complete: bool, core_only: bool = False) -> None:
        """Without `complete`, save what can be saved: the caller is handling an error already."""
        if self.closed:
            return
        try:
            with contextlib.suppress(*() if complete else (TerrariumError, MemoryError)):
                self.flush(core_only)
            if complete:
                self._append(ending(self.entries, self.size))
                if self.path != self._target:
                    os.fsync(self._file.fileno())
        finally:
            self._file.close()
            self._encoder = Encoder(self.layout)  # which frees the buffers
            if not self.entries:
                self.path.unlink(missing_ok=True)
        if complete and self.path != self._target:
            self.path.replace(self._target.resolve())
            self.path = self._target

    @property
    def _unwritten(self) -> int:
        """The first tick that is not in the file."""
        return self.entries[-1].stop if self.entries else self._first_tick

    def _append(self, blocks: bytes, frames: int = 0) -> None:
        """An attempt that failed or was interrupted is written over by the next."""
        try:
            if self._file.tell() != self.size:
                self._file.truncate(self._file.seek(self.size))
            rest = memoryview(blocks)
            while len(rest):
                rest = rest[self._file.write(rest) :]
        except OSError as error:
            raise TerrariumError(f"Cannot write {self.path}: {error.strerror}.") from error
        # One statement, so that Ctrl-C cannot come between the two.
        entry = [Entry(self._unwritten, frames, self.size)] if frames else []
        self.entries[len(self.entries) :], self.size = entry, self.size + len(blocks)


def _create(target: Path, force: bool) -> tuple[Path, BinaryIO]:
    """The file to write: `target` if there is nothing to lose there, or else one beside it."""
    try:
        if not target.exists():
            target.parent.mkdir(parents=True, exist_ok=True)
            return target, target.open("xb", buffering=0)
        if not target.is_file():
            raise TerrariumError(f"{target} is not a file. Give a name such as a.replay.")
        if not force:
            raise TerrariumError(
                f"{target} already exists. Choose another name, or pass force=True."
            )
        real = target.resolve() if target.is_symlink() else target
        names = (f"{real.stem}.unfinished{n or ''}{real.suffix}" for n in itertools.count())
        draft = next(path for path in map(real.with_name, names) if not path.exists())
        return draft, draft.open("xb", buffering=0)
    except OSError as error:
        raise TerrariumError(f"Cannot write {target}: {error.strerror}.") from error
