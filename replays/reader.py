"""Plays a replay file. It needs no simulation, policy or mod, and runs no code from the file."""

import bisect
import operator
import weakref
from collections import OrderedDict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from ..engine.arrays import Array
from ..engine.errors import TerrariumError, unknown
from ..engine.history import Command, Step
from ..engine.state import State
from .chunk import Chunk
from .container import (
    FORMAT,
    PREAMBLE,
    SIGNATURE,
    Blocks,
    Damage,
    Kind,
    ReplayError,
    Truncation,
    require,
    unpack,
)
from .header import check_header
from .index import MAX_FRAMES, Entry, read_index, scan
from .steps import TIMED_EVENT, Steps

Progress = Callable[[float], None]  # is told the tick that a long job has reached

CACHE_BYTES = 2**25  # of decoded chunks, besides the latest
CACHE_CHUNKS = 8


@dataclass(frozen=True)
class Summary:
    """A row per tick, or per stride of ticks."""

    ticks: Array  # [rows]
    groups: Array  # [rows, groups]: how many of each were alive at that tick
    events: Array  # [rows, kinds of event]: how many happened from that tick to the next row's
    commands: Array  # [rows]: likewise
    agent_ticks: Array  # [rows]: the population summed from that tick to just before the next row's

    @property
    def population(self) -> Array:
        population: Array = self.groups.sum(axis=1)
        return population


class Replay:
    """`Replay.open("a.replay")[1500]` is the `State` at that tick. Use it from one thread."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        try:
            file = self.path.open("rb", buffering=0)
        except OSError as error:
            raise ReplayError(f"Cannot open the replay {path}: {error.strerror}.") from error
        self._close = weakref.finalize(self, file.close)
        self._blocks = Blocks(file)
        self._cache: OrderedDict[Entry, Chunk] = OrderedDict()
        self._reporting = _Reporting(self.path, self._close)
        self._latest: Chunk | None = None
        self._last_counts: tuple[Entry, Array] | None = None
        self.complete = False  # whether the recording ran to its end
        with self._reporting:
            self._check_preamble()
            content, self._body = self._blocks.content(len(PREAMBLE), Kind.HEADER)
            self.header: dict[str, Any] = unpack(content)
            self._layout = check_header(self.header)
            self.schema: dict[str, Any] = self.header["schema"]
            self.first_tick: int = self.header["first_tick"]
            self._summary_rows = self._layout.groups + self._layout.events + 1
            if (index := self._blocks.index_offset()) is None:
                self._written = scan(self._blocks, self._body, self.first_tick, self._summary_rows)
            else:
                self.complete = self._reporting.complete = True
                self._written = read_index(self._blocks, index, self.first_tick)
        if not self._entries():
            raise ReplayError(f"{path} is incomplete: it ends before its first tick.")
        self._policy_changes: list[Command] = []  # all those before the tick `_searched`
        self._searched = self.first_tick

    @classmethod
    def open(cls, path: str | Path) -> Self:
        return cls(path)

    def close(self) -> None:
        self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        state = "" if self.complete else ", incomplete"
        return f"<Replay {self.path.name}: ticks {self.first_tick} to {self.ticks}{state}>"

    @property
    def ticks(self) -> int:
        """The last tick."""
        return self._entries()[-1].stop - 1

    def __len__(self) -> int:
        return self.ticks - self.first_tick + 1

    def __getitem__(self, tick: int) -> State:
        """The state at a tick, which is the caller's to keep. -1 is the last."""
        return self._state(tick, copy=True)

    def view(self, tick: int) -> State:
        """The same with read-only arrays, which spares copying a large map for every tick."""
        return self._state(tick, copy=False)

    def __iter__(self) -> Iterator[State]:
        return (self[tick] for tick in range(self.first_tick, self.ticks + 1))

    def step(self, tick: int) -> Step:
        """The commands, actions and events that led from `tick` to the next."""
        tick = self._valid(operator.index(tick), self.ticks - 1)
        with self._reporting:
            return self._chunk_at(tick + 1).step_to(tick + 1)

    def events(
        self,
        start: int = 0,
        stop: int | None = None,
        *,
        kind: str | None = None,
        entity: int | None = None,
    ) -> Array:
        """The events of the steps from `start` up to, but not including, `stop`.

        Each has the `tick` that its step started from, so it shows in the state at `tick + 1`.
        `entity` keeps those of which it is the subject or the target.
        """
        names = self.schema["events"]
        if kind is not None and kind not in names:
            raise unknown("event", kind, names)
        stop = self.ticks if stop is None else stop
        found = [np.zeros(0, TIMED_EVENT)]
        with self._reporting:
            for entry in self._covering(start + 1, stop + 1):
                column = self._layout.groups + names.index(kind or names[0])
                if kind is not None and not self._counts(entry)[:, column].any():
                    continue
                events = self._steps(entry).events
                keep = (events["tick"] >= start) & (events["tick"] < stop)
                if kind is not None:
                    keep &= events["kind"] == names.index(kind)
                if entity is not None:
                    keep &= (events["subject"] == entity) | (events["target"] == entity)
                found.append(events[keep])
        return np.concatenate(found)

    def commands(self, start: int = 0, stop: int | None = None) -> list[Command]:
        """The outside changes made at the ticks from `start` up to, but not including, `stop`."""
        stop = self.ticks if stop is None else stop
        with self._reporting:
            return [
                command
                for entry in self._covering(start + 1, stop + 1)
                if self._counts(entry)[:, -1].any()
                for command in self._steps(entry).commands
                if start <= command.tick < stop
            ]

    def policies_at(self, tick: int) -> dict[str, dict[str, str]]:
        """The name and hash of each group's policy for the step from `tick`."""
        if self._searched <= min(tick, self.ticks - 1):
            stop = min(tick + MAX_FRAMES, self.ticks)
            found = self.commands(self._searched, stop)
            self._policy_changes += [each for each in found if each.name == "policy"]
            self._searched = stop
        policies = dict(self.header["policies"])
        for change in self._policy_changes:
            if change.tick <= tick and change.arguments["group"] in policies:
                named = {key: change.arguments[key] for key in ("name", "hash")}
                policies[change.arguments["group"]] = named
        return policies

    def history(
        self, entity: int, start: int = 0, stop: int | None = None, *, kind: str = "agent"
    ) -> dict[str, Array]:
        """One entity's columns and "tick", with a row for each tick of the range that it lived."""
        if kind not in self._layout.tables:
            raise unknown("entity kind", kind, self._layout.tables)
        stop = self.ticks + 1 if stop is None else stop
        types = {"tick": np.int64, "id": np.int32, **self._layout.tables[kind]}
        parts = [{name: np.zeros(0, dtype) for name, dtype in types.items()}]
        with self._reporting:
            for entry in self._covering(start, stop):
                if (part := self._chunk(entry).history(kind, entity)) is not None:
                    rows = slice(*np.searchsorted(part["tick"], [start, stop]))
                    parts.append({name: column[rows] for name, column in part.items()})
                elif len(parts) > 1:
                    break  # ids are never reused
        return {name: np.concatenate([part[name] for part in parts]) for name in types}

    def rows(self, kind: str, ticks: range) -> Iterator[tuple[Array, dict[str, Array]]]:
        """Each row's tick and the read-only columns of a kind, for several ticks at a time.

        The kind "layer" has a row per cell, and "world" one row of the singletons.
        """
        if kind not in self._layout.arrays:
            raise unknown("entity kind", kind, self._layout.arrays)
        if ticks.step < 0:
            raise TerrariumError("The ticks must rise.")
        while ticks:
            self._valid(ticks[-1], self.ticks)
            with self._reporting:
                chunk = self._chunk_at(self._valid(ticks[0], self.ticks))
                count = bisect.bisect_left(ticks, chunk.first + chunk.frames)
                yield from chunk.rows(kind, ticks[:count])
            ticks = ticks[count:]

    def summary(self, stride: int = 1) -> Summary:
        """The population and the number of events over the whole replay. It decodes no chunk."""
        if stride < 1:
            raise TerrariumError(f"A summary's stride is a number of ticks from 1, not {stride}.")
        split, stride = self._layout.groups, min(stride, len(self))
        with self._reporting:
            ticks = np.arange(self.first_tick, self.ticks + 1, stride)
            groups = np.zeros((len(ticks), split), np.int32)
            events = np.zeros((len(ticks), self._layout.events + 1), np.int64)
            agent_ticks = np.zeros(len(ticks), np.int64)
            for entry in self._entries():
                counts = self._counts(entry)
                since = entry.first - self.first_tick + np.arange(entry.frames)
                shown = since % stride == 0
                groups[since[shown] // stride] = counts[shown, :split]
                _add_by_row(agent_ticks, since // stride, counts[:, :split].sum(axis=1))
                _add_by_row(events, np.maximum(since - 1, 0) // stride, counts[:, split:])
        return Summary(ticks, groups, events[:, :-1], events[:, -1], agent_ticks)

    def counts_at(self, tick: int) -> Array:
        """What the summary says of a tick: each group's size, and each kind of event and the
        commands of the step that led to it."""
        entry = self._covering(self._valid(tick, self.ticks), tick + 1)[0]
        with self._reporting:
            counts: Array = self._counts(entry)[tick - entry.first]
        return counts

    def first_difference(self, other: "Replay") -> int | None:
        """The first tick of both replays at which their states differ; None if there is none."""
        tick, last = max(self.first_tick, other.first_tick), min(self.ticks, other.ticks)
        while tick <= last:
            entry = self._covering(tick, tick + 1)[0]
            twin = other._covering(tick, tick + 1)[0]
            if entry[:2] == twin[:2] and self._layout == other._layout:
                with self._reporting:
                    mine = self._content(entry)
                with other._reporting:
                    if mine == other._content(twin):
                        tick = entry.stop
                        continue
            for each in range(tick, min(entry.stop, last + 1)):
                if self.view(each) != other.view(each):
                    return each
            tick = entry.stop
        return None

    def check(self) -> None:
        """Raise ReplayError if any byte of the file has changed. Playing checks what it reads."""
        with self._reporting:
            end = self._body
            for entry in self._written:
                require(entry.offset == end, "its index is wrong")
                end = self._checked_end(entry)
            require(not self.complete or end == self._blocks.index_offset(), "its index is wrong")

    def whole_chunks(self, last: int) -> Iterator[tuple[Entry, bytes]]:
        """For copying: the blocks, checked, of each chunk of the file that ends by tick `last`."""
        with self._reporting:
            for entry in self._entries():
                if entry.offset < 0 or entry.stop > last + 1:
                    break
                yield (
                    entry,
                    self._blocks.read(entry.offset, self._checked_end(entry) - entry.offset),
                )

    def _state(self, tick: int, copy: bool) -> State:
        tick, last = operator.index(tick), self.ticks
        tick = self._valid(last + 1 + tick if tick < 0 else tick, last)
        with self._reporting:
            return self._chunk_at(tick).state(tick, copy)

    def _checked_end(self, entry: Entry) -> int:
        chunk = self._blocks.payload(entry.offset, Kind.SUMMARY)[1]
        return self._blocks.payload(chunk, Kind.CHUNK)[1]

    # A replay that is being recorded overrides these four.

    def _entries(self) -> list[Entry]:
        return self._written

    def _content(self, entry: Entry) -> bytes:
        return self._blocks.content(self._blocks.head(entry.offset)[2], Kind.CHUNK)[0]

    def _steps(self, entry: Entry) -> Steps:
        return self._chunk(entry).steps

    def _summary(self, entry: Entry) -> bytes:
        return self._blocks.content(entry.offset, Kind.SUMMARY)[0]

    def _counts(self, entry: Entry) -> Array:
        """[frames, groups + kinds of event + 1]: the agents, the events and the commands."""
        if self._last_counts and self._last_counts[0] == entry:
            return self._last_counts[1]
        data, width = self._summary(entry), self._summary_rows
        require(len(data) == 4 * width * entry.frames, "a summary does not match its chunk")
        counts = np.frombuffer(data, "<i4").reshape(width, entry.frames).T
        require(counts.min() >= 0, "a summary has a negative count")
        self._last_counts = entry, counts
        return counts

    def _chunk(self, entry: Entry) -> Chunk:
        cache = self._cache
        if entry not in cache:
            # The last one read always stays, since a player reads on both sides of a boundary.
            while len(cache) >= CACHE_CHUNKS or (
                len(cache) > 1 and sum(each.size for each in cache.values()) > CACHE_BYTES
            ):
                cache.popitem(last=False)
            cache[entry] = Chunk(self._content(entry), self._layout, *entry[:2])
        cache.move_to_end(entry)
        return cache[entry]

    def _chunk_at(self, tick: int) -> Chunk:
        chunk = self._latest
        if chunk is None or not chunk.first <= tick < chunk.first + chunk.frames:
            self._latest = None  # so that its memory can go first
            chunk = self._latest = self._chunk(self._covering(tick, tick + 1)[0])
        return chunk

    def _covering(self, start: int, stop: int) -> list[Entry]:
        """The chunks that hold the frames of a range."""
        entries, first = self._entries(), operator.itemgetter(0)
        low = max(bisect.bisect_right(entries, start, key=first) - 1, 0)
        return entries[low : bisect.bisect_left(entries, stop, key=first)] if start < stop else []

    def _valid(self, tick: int, last: int) -> int:
        if not self.first_tick <= tick <= last:
            extent = f"{self.path} runs from tick {self.first_tick} to {self.ticks}"
            wanted = "tick" if last == self.ticks else "step from tick"
            cut = "" if self.complete else " and is incomplete"
            raise TickError(f"There is no {wanted} {tick}: {extent}{cut}.")
        return tick

    def _check_preamble(self) -> None:
        start = self._blocks.read(0, min(self._blocks.size, len(PREAMBLE)))
        if PREAMBLE.startswith(start):
            return
        if start.startswith(SIGNATURE):
            raise ReplayError(
                f"{self.path} is a replay of format {start[-1]}, and this Terrarium reads format "
                f"{FORMAT}. Upgrade Terrarium; if that does not help, the file is damaged."
            )
        raise ReplayError(
            f"{self.path} is not a Terrarium replay, or its first bytes are damaged. "
            "Record one with: terrarium run survival -o a.replay"
        )


class _Reporting:
    """Around any reading, it turns what goes wrong into a ReplayError that names the file."""

    def __init__(self, path: Path, closer: "weakref.finalize[Any, Any]") -> None:
        self._path, self._closer, self.complete = path, closer, False

    def __enter__(self) -> None:
        if not self._closer.alive:
            raise ReplayError(f"The replay {self._path} has been closed.")

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if isinstance(error, Damage):
            cut = isinstance(error, Truncation) and not self.complete
            raise ReplayError(
                f"{self._path} is {'incomplete' if cut else 'damaged'}: {error}. "
                "Copy or record it again."
            ) from None
        if isinstance(error, MemoryError):
            raise ReplayError(
                f"{self._path} needs more memory than this machine has free."
            ) from None


def _add_by_row(totals: Array, rows: Array, values: Array) -> None:
    """`np.add.at`, for `rows` that rise by 0 or 1."""
    starts = np.flatnonzero(np.diff(rows, prepend=-1))
    totals[rows[0] : rows[-1] + 1] += np.add.reduceat(values, starts, dtype=np.int64)


class TickError(TerrariumError, IndexError):
    """A replay was asked for a tick that it does not have."""
