"""Builds chunks, a frame at a time. docs/replay-format.md describes the result."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, cast

import numba
import numpy as np

from ..engine.arrays import Array
from ..engine.history import EVENT, Step
from ..systems.rules import MOVES, Verb
from . import changes
from .changes import CROWDED, NO_FIT, ODD_STEP, REGROUPED, odd_choices
from .header import LAYERS, SINGLETONS, Layout
from .sections import Section
from .source import Source
from .step_log import StepLog, before
from .track import ABSOLUTE, CUED, CUES, FAMILY, MAX_CUED_WORDS, MAX_CUES, MAX_REMEMBERED, REMEMBERS
from .track_buffers import GroupBuffers, TrackBuffers, address

MAX_FRAMES = 2048
TARGET_CUES = 2**20  # frames × agents: a seek decodes about this many
MIN_FRAMES, MIN_FRAMES_CUES = 64, 2**22  # a large world gets that many frames, up to so many cues
MAX_STEP_BYTES = 2**23  # of events and commands, after which a chunk ends

# No core system writes to these, and together they are most of a world.
_STILL = {
    *((LAYERS, "terrain"), ("water", "Position"), ("water", "Water")),
    *(("agent", name) for name in ("Sight", "Genome", "Team", "Parents")),
}
# How the agents' components behave. A mod's are taken to be like Needs.
_MODES = {
    "Position": CUED,
    "Action": CUED | ABSOLUTE,
    "Reward": CUED | REMEMBERS | ABSOLUTE,
    **dict.fromkeys(("Sight", "Genome", "Team", "Parents", "Benefactors", "Attackers"), 0),
}
_NO_STEP = Step(0, [], np.zeros(0, np.int32), np.zeros(0, np.int64), np.zeros(0, EVENT))


class Encoder:
    """Holds one chunk, from a keyframe on. A frame that `add` did not finish is left out of it."""

    def __init__(self, layout: Layout) -> None:
        self.layout, self.first, self.frames, self.full = layout, 0, 0, True
        self._rooms: dict[str, int] = {}
        self._source: Source | None = None

    def start_chunk(self, first: int, source: Source) -> None:
        """Begin again at the tick `first`, which `source` shows."""
        written, self.frames = self.frames + 1, 0
        self.first, self.steps = first, StepLog(self.layout)
        counts = {kind: len(source[kind].column("id")) for kind in self.layout.tables}
        rooms = {kind: _room_for(n, self._rooms.get(kind, 0)) for kind, n in counts.items()}
        if rooms != self._rooms:
            self._allocate(rooms)
        else:
            self._cues[:written, : self._groups["agent"].used] = 0  # the cue of an absent agent
        for group in self._groups.values():
            group.start_chunk()
        self._max_frames = min(_frames_for(counts["agent"]), len(self._cues))
        self._lookup[:] = 0
        self._source = None
        self._census: dict[int, Array] = {}  # each group's size, in the frames that may change it
        self.full = False

    def add(self, source: Source, step: Step | None, core_only: bool = False) -> bool:
        """Append a frame; False if it needs a new chunk.

        It is quickest to be given the same `source` each time. `core_only` promises that nothing
        but the core systems has written to it since the last frame; `stale_arrays` checks that.
        """
        frame, step = self.frames, step or _NO_STEP
        if source is not self._source:
            self._follow(source)
        report = self._add_frame(*self._controls, frame, core_only, step.ids, step.actions)
        if report & NO_FIT:
            self.full = True
            return False
        self.steps.add(frame, step)
        if report:
            self._attend(report, source, step)
        self.frames = frame + 1
        if self.frames == self._max_frames or self.steps.size > MAX_STEP_BYTES:
            self.full = True
        return True

    def stale_arrays(self) -> list[str]:
        """Those that have changed although `core_only` was promised, up to this moment."""
        return [
            f"{kind}.{name}"
            for kind, rows in (self._source or {}).items()
            for name in self._groups[kind].stale_columns(rows)
        ]

    def summary(self) -> bytes:
        """int32 [groups + kinds of event + 1, frames]: the agents, the events and the commands."""
        frames, census = self.frames, before(self.frames, self._census)
        groups = np.array(list(census.values())).repeat(np.diff([*census, frames]), axis=0)
        return np.vstack([groups.T, self.steps.counts(frames)]).astype("<i4").tobytes()

    def sections(self) -> Iterator[Section]:
        yield from self.steps.sections(self.frames)
        for name, group in self._groups.items():
            yield from group.sections(self.frames, self._cues if name == "agent" else None)

    def _attend(self, report: int, source: Source, step: Step) -> None:
        """Do for a frame what the kernel has left over."""
        rows = slice(*source["agent"].span.tolist())
        if report & ODD_STEP and step is not _NO_STEP:
            shown = self._ids[rows].copy(), self._codes[rows].copy()  # so of one type, for Numba
            self.steps.add_odd_choices(self.frames, odd_choices(*shown, step.ids, step.actions))
        if report & REGROUPED:
            groups = self._group_of[rows]
            self._census[self.frames] = np.bincount(groups, minlength=self.layout.groups)
        if report & CROWDED:
            tracks = (track for group in self._groups.values() for track in group.tracks.values())
            self.full = not all(track.make_room() for track in tracks)

    def _follow(self, source: Source) -> None:
        for name, group in self._groups.items():
            group.follow(source[name])
        agents = source["agent"].columns
        self._ids, self._codes = agents["id"], agents["Action"]["code"]
        self._group_of, self._source = agents["Team"]["group"], source

    def _allocate(self, rooms: dict[str, int]) -> None:
        layout, types = self.layout, self.layout.arrays
        names = [(group, name) for group, columns in types.items() for name in columns]
        self._controls = chunks, groups, tracks = (
            np.zeros(1, changes.CHUNK),
            np.zeros(len(types), changes.GROUP),
            np.zeros(len(names), changes.TRACK),
        )
        tracks["still"] = [name in _STILL for name in names]
        groups["stop_track"] = np.cumsum([len(columns) for columns in types.values()])
        groups["first_track"][1:] = groups["stop_track"][:-1]
        sizes = {**rooms, LAYERS: layout.width * layout.height, SINGLETONS: 1}
        controls = iter(tracks)
        self._groups: dict[str, GroupBuffers] = {}
        for control, (group, columns) in zip(groups, types.items(), strict=True):
            room = sizes[group]
            buffers = {
                name: TrackBuffers(next(controls), dtype.itemsize, room, _mode(group, name, room))
                for name, dtype in columns.items()
            }
            self._groups[group] = GroupBuffers(control, buffers, room, has_ids=group in rooms)
        cued = tracks["width"][tracks["mode"] > 0]
        most_frames = 1 + MAX_CUED_WORDS // (rooms["agent"] * int(((cued + 7) // 8).sum()))
        fewest = rooms["agent"] // 3  # about the fewest agents for which the buffers are kept
        frames = min(_frames_for(fewest), most_frames, MAX_CUES // rooms["agent"])
        self._cues = np.zeros((max(frames, 1), rooms["agent"]), np.uint8)
        self._lookup = np.empty(2**changes.LOOKUP_BITS, np.int32)
        self._shared = {  # the kernel has only their addresses
            "cues": self._cues,
            "lookup": self._lookup,
            "cue_of": _cues_for(layout.actions),
            "cue_keys": np.empty(rooms["agent"], np.int32),
            "habit_keys": np.empty(rooms["agent"], np.int32),
            "copy": np.empty(changes.copy_bytes(cued.max(), tracks["width"].max()), np.uint8),
        }
        for name, array in self._shared.items():
            chunks[name] = address(array)
        chunks["agents"] = list(types).index("agent")
        chunks["action"], chunks["team"] = (names.index(("agent", n)) for n in ("Action", "Team"))
        self._add_frame, self._rooms = _bound_add_frame(), rooms


def _frames_for(agents: int) -> int:
    agents = max(agents, 1)
    frames = max(TARGET_CUES // agents, min(MIN_FRAMES, MIN_FRAMES_CUES // agents), 1)
    return min(frames, MAX_FRAMES)


def _room_for(count: int, before: int) -> int:
    """Enough for some newcomers; if it is the same as `before`, the buffers are used again."""
    spare = min(count, 2**16) + 256
    return before if spare // 2 <= before - count <= 2 * spare else count + spare


def _mode(group: str, name: str, room: int) -> int:
    mode = _MODES.get(name, CUED | REMEMBERS) if group == "agent" else 0
    return mode & ~REMEMBERS if room > MAX_REMEMBERED else mode


@cache
def _bound_add_frame() -> Callable[..., int]:
    """It is spared typing its arguments, so they must be exactly these."""
    records = (np.zeros(1, each) for each in (changes.CHUNK, changes.GROUP, changes.TRACK))
    example = *records, 0, False, _NO_STEP.ids, _NO_STEP.actions
    kernel: Any = changes.add_frame
    return cast(Callable[..., int], kernel.compile(tuple(map(numba.typeof, example))))


@cache
def _cues_for(actions: tuple[str, ...]) -> Array:
    """uint8 [low byte of the code, failed]. The moves are one family, and the failures another."""
    moves, cues = [verb.name for verb in Verb][:MOVES], np.zeros((256, 2), np.uint8)
    others = [name for name in actions[:256] if name not in moves]
    for code, name in enumerate(actions[:256]):
        if name in others:
            member, family = divmod(others.index(name), CUES // FAMILY - 2)
            cues[code, 0] = FAMILY * (2 + family) + member % FAMILY
        else:
            cues[code, 0] = moves.index(name)
        cues[code, 1] = FAMILY + code % FAMILY
    return cues
