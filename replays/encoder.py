"""Builds a chunk, a frame at a time. docs/replay-format.md describes the result."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np

from ..engine.arrays import Array
from ..engine.history import EVENT, Step
from ..engine.state import State
from ..systems.rules import MOVES, Verb
from .changes import FULL, ODD_STEP, REGROUPED, TRACK, add_frame
from .header import Layout
from .sections import Section, planes, skips
from .step_log import StepLog, before
from .track import ABSOLUTE, CUED, CUES, FAMILY, MAX_CUED_WORDS, MAX_REMEMBERED, REMEMBERS
from .track_buffers import Entities, Fixed, TrackBuffers

MAX_FRAMES = 2048
TARGET_CUES = 2**19  # frames × agents: a seek decodes about this many
MIN_FRAMES, MIN_FRAMES_CUES = 64, 2**22  # a large world gets that many frames, up to so many cues
MAX_STEP_BYTES = 2**23  # of events and commands, after which a chunk ends

# No core system writes to these, and together they are most of a world.
_STILL = {
    *("layer.terrain", "water.Position", "water.Water"),
    *("agent.Sight", "agent.Genome", "agent.Team", "agent.Parents"),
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
    """One chunk, from a keyframe on. A frame that `add` did not finish is left out of it."""

    def __init__(self, layout: Layout, state: State, previous: "Encoder | None" = None) -> None:
        """`previous` gives up its buffers, which saves faulting in new ones."""
        self.layout, self.first, self.frames, self.full = layout, state.tick, 0, False
        self.steps = StepLog(layout)
        agents = max(len(state.agents["id"]), 1)
        frames = max(TARGET_CUES // agents, min(MIN_FRAMES, MIN_FRAMES_CUES // agents))
        self._allocate(state, previous)
        words = int(((self._control["width"] + 7) // 8)[self._control["mode"] > 0].sum())
        most = min(MAX_FRAMES, 1 + MAX_CUED_WORDS // (self._agents.room * words))
        self._max_frames = min(max(frames, 1), most)
        self._cue_of = _cues_for(layout.actions)
        self._cues = np.zeros((self._max_frames, self._agents.room), np.uint8)
        self._state: State | None = None
        self._unsettled = True  # whether a table must be looked at, even if the state is the same
        self._census: dict[int, Array] = {}  # each group's size, in the frames that may change it

    def add(self, state: State, step: Step | None, core_only: bool = False) -> bool:
        """Append a frame; False if it needs a new chunk.

        It is quickest to be given the same `state` of live views for as long as no row moves.
        `core_only` promises that nothing but the core systems has written to it.
        """
        frame, step, report = self.frames, step or _NO_STEP, 0
        if state is not self._state or self._unsettled:
            report = REGROUPED * (state.agents is not self._agents.columns)
            if not self._follow(state):
                return False
        report |= add_frame(
            self._control,
            frame,
            core_only,
            self._cue_of,
            self._cues,
            self._spare,
            self._ids,
            step.ids,
            step.actions,
            self._action_track,
            self._team_track,
        )
        self.steps.add(frame, step)
        if report & ODD_STEP and step is not _NO_STEP:
            self.steps.add_odd_choices(frame, step, state.agents)
        if report & REGROUPED:
            groups = state.agents["Team"]["group"]
            self._census[frame] = np.bincount(groups, minlength=self.layout.groups)
        if report & FULL or frame + 1 == self._max_frames or self.steps.size > MAX_STEP_BYTES:
            self.full = True
        self.frames = frame + 1
        return True

    def summary(self) -> bytes:
        """int32 [groups + kinds of event + 1, frames]: the agents, the events and the commands."""
        frames, census = self.frames, before(self.frames, self._census)
        groups = np.array(list(census.values())).repeat(np.diff([*census, frames]), axis=0)
        return np.vstack([groups.T, self.steps.counts(frames)]).astype("<i4").tobytes()

    def sections(self) -> Iterator[Section]:
        frames = self.frames
        yield from self.steps.sections(frames)
        for table in self._tables.values():
            ids, arrivals, departures = table.lives(frames)
            yield from (skips(ids), planes(arrivals), planes(frames - departures))
            if table is self._agents:
                yield [self._cues[:frames, : len(ids)]]
            for track in table.tracks.values():
                yield from track.sections(frames, len(ids))
        for fixed in (*self._layers.values(), *self._singletons.values()):
            yield from fixed.track.sections(frames, fixed.size)

    def _allocate(self, state: State, previous: "Encoder | None") -> None:
        layout, used = self.layout, previous._tracks if previous else []
        records = [*layout.tables.values(), layout.layers, layout.singletons]
        self._control = np.zeros(sum(map(len, records)), TRACK)
        self._tracks: list[TrackBuffers] = []

        def track(group: str, name: str, dtype: np.dtype[Any], room: int) -> TrackBuffers:
            mode = _MODES.get(name, CUED | REMEMBERS) if group == "agent" else 0
            shape = dtype.itemsize, room, mode & ~REMEMBERS if room > MAX_REMEMBERED else mode
            index = len(self._tracks)
            buffers = used[index] if used and used[index].shape == shape else TrackBuffers(*shape)
            buffers.start(self._control, index, f"{group}.{name}" in _STILL)
            self._tracks.append(buffers)
            return buffers

        def fixed(group: str, types: dict[str, np.dtype[Any]], size: int) -> dict[str, Fixed]:
            return {name: Fixed(track(group, name, types[name], size), size) for name in types}

        self._tables: dict[str, Entities] = {}
        for kind, types in layout.tables.items():
            room = previous._tables[kind].room if previous else 0
            room = Entities.room_for(len(state.tables[kind]["id"]), room)
            tracks = {name: track(kind, name, types[name], room) for name in types}
            self._tables[kind] = Entities(tracks, room)
        self._layers = fixed("layer", layout.layers, layout.width * layout.height)
        self._singletons = fixed("world", layout.singletons, 1)
        self._agents = self._tables["agent"]
        self._action_track = self._agents.tracks["Action"].index
        self._team_track = self._agents.tracks["Team"].index
        self._spare = np.zeros(self._control["width"].max() + 32, np.uint8)

    def _follow(self, state: State) -> bool:
        """Point the tracks at the state's arrays; False if its entities do not fit the chunk."""
        old, frame = self._state, self.frames
        self._state, self._unsettled = None, frame == 0
        for kind, table in self._tables.items():
            if not table.follow(state.tables[kind], frame):
                return False
            self._unsettled |= table.has_newcomers
        if frame < 2 or old is None or old.layers is not state.layers:
            for name, fixed in self._layers.items():
                fixed.follow(state.layers[name], frame)
        if frame < 2 or old is None or old.singletons is not state.singletons:
            for name, fixed in self._singletons.items():
                fixed.follow(state.singletons[name], frame)
        self._state, self._ids = state, state.agents["id"]
        return True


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
