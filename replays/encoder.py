"""Builds a chunk, a frame at a time. docs/replay-format.md describes the result."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..engine.arrays import Array
from ..engine.history import EVENT, Step
from ..engine.state import State
from .changes import FULL, ODD_STEP, REGROUPED, TRACK, add_frame
from .container import pack_checked
from .header import Layout, without_folders
from .sections import Section, planes, skips
from .track import ABSOLUTE, CUED, REMEMBERS
from .track_buffers import Entities, Fixed, TrackBuffers

MAX_FRAMES = 1024
TARGET_CUES = 2**18  # frames × agents: a seek decodes about this many
MIN_FRAMES, MIN_FRAMES_CUES = 64, 2**22  # a large world gets that many frames, up to so many cues
MAX_STEP_BYTES = 2**23  # of events and commands, after which a chunk ends
MAX_REMEMBERED = 2**16  # agents; with more, chunks are too short to learn habits in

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
        agents = max(len(state.agents["id"]), 1)
        frames = max(TARGET_CUES // agents, min(MIN_FRAMES, MIN_FRAMES_CUES // agents))
        self._max_frames = min(max(frames, 1), MAX_FRAMES)
        self._allocate(state, previous)
        self._cues = np.zeros((self._max_frames, self._agents.room), np.uint8)
        self._state: State | None = None
        self._unsettled = True  # whether a table must be looked at, even if the state is the same
        # Each by frame, and only for the frames that have any.
        self._commands: dict[int, list[Any]] = {}
        self._events: dict[int, bytes] = {}
        self._odd_choices: dict[int, Array] = {}
        self._gone: dict[int, dict[str, Array]] = {}
        self._census: dict[int, Array] = {}
        self._step_bytes = 0

    def add(self, state: State, step: Step | None, still: bool = False) -> bool:
        """Append a frame; False if it needs a new chunk.

        It is quickest to be given the same `state` of live views for as long as no row moves.
        `still` promises that terrain and water are as they were.
        """
        frame, step, report = self.frames, step or _NO_STEP, 0
        if state is not self._state or self._unsettled:
            agents = self._agents.columns
            if not self._follow(state):
                return False
            report = REGROUPED * (state.agents is not agents)
        report |= add_frame(
            self._control,
            frame,
            still,
            self._cues,
            self._spare,
            self._ids,
            step.ids,
            step.actions,
            self._action_track,
            self._team_track,
        )
        if len(step.events):
            self._events[frame] = step.events.tobytes()
            self._step_bytes += step.events.nbytes
        if report or step.commands or step.gone:
            self._note(state, step, report)
        self.full = bool(
            report & FULL or frame + 1 == self._max_frames or self._step_bytes > MAX_STEP_BYTES
        )
        self.frames = frame + 1
        return True

    def summary(self) -> bytes:
        """The agents of each group and the events of each kind: int32 [groups + kinds, frames]."""
        frames, kinds = self.frames, self.layout.events
        census = self._finished(self._census)
        groups = np.array(list(census.values())).repeat(np.diff([*census, frames]), axis=0)
        counts, events = self._all_events()
        cells = events["kind"] * frames + np.arange(frames).repeat(counts)
        by_kind = np.bincount(cells, minlength=kinds * frames).reshape(kinds, frames)
        return np.concatenate([groups.T, by_kind]).astype("<i4").tobytes()

    def sections(self) -> Iterator[Section]:
        frames = self.frames
        for table in self._tables.values():
            ids, arrivals, departures = table.lives(frames)
            yield from (skips(ids), planes(arrivals), planes(frames - departures))
            if table is self._agents:
                yield [self._cues[:frames, : len(ids)]]
            for track in table.tracks.values():
                yield from track.sections(frames, len(ids))
        for fixed in (*self._layers.values(), *self._singletons.values()):
            yield from fixed.track.sections(frames, fixed.size)
        yield [
            pack_checked([each for at in self._finished(self._commands).values() for each in at])
        ]
        counts, events = self._all_events()
        yield planes(counts)
        yield from (planes(events[name].view(np.uint32)) for name, _ in EVENT.descr[1:])
        odd = self._finished(self._odd_choices)
        yield planes(self._per_frame({frame: len(rows) for frame, rows in odd.items()}))
        yield from map(planes, np.concatenate([np.zeros((0, 2), np.int64), *odd.values()]).T)
        gone = self._finished(self._gone)
        yield planes(self._per_frame({frame: len(rows["id"]) for frame, rows in gone.items()}))
        for name in ("id", *self.layout.tables["agent"]):
            yield [b"".join(rows[name].tobytes() for rows in gone.values())]

    def _allocate(self, state: State, previous: "Encoder | None") -> None:
        layout = self.layout
        records = [*layout.tables.values(), layout.layers, layout.singletons]
        self._control = np.zeros(sum(map(len, records)), TRACK)
        self._tracks: list[TrackBuffers] = []
        used = previous._tracks if previous else []

        def track(dtype: np.dtype[Any], room: int, mode: int, still: bool) -> TrackBuffers:
            index = len(self._tracks)
            shape = dtype.itemsize, room, mode & ~REMEMBERS if room > 2 * MAX_REMEMBERED else mode
            old = used[index] if used else None
            new = old if old and old.shape == shape else TrackBuffers(*shape)
            new.start(self._control, index, still)
            self._tracks.append(new)
            return new

        self._tables: dict[str, Entities] = {}
        for kind, columns in layout.tables.items():
            room = Entities.room_for(len(state.tables[kind]["id"]))
            tracks = {}
            for name, dtype in columns.items():
                mode = _MODES.get(name, CUED | REMEMBERS) if kind == "agent" else 0
                tracks[name] = track(
                    dtype, room, mode, kind == "water" and name in ("Position", "Water")
                )
            self._tables[kind] = Entities(tracks, room)
        cells = layout.width * layout.height
        self._layers = {
            name: Fixed(track(dtype, cells, 0, name == "terrain"), cells)
            for name, dtype in layout.layers.items()
        }
        self._singletons = {
            name: Fixed(track(dtype, 1, 0, False), 1) for name, dtype in layout.singletons.items()
        }
        self._agents = self._tables["agent"]
        self._action_track = self._agents.tracks["Action"].index
        self._team_track = self._agents.tracks["Team"].index
        self._spare = np.zeros(self._control["width"].max() + 32, np.uint8)

    def _follow(self, state: State) -> bool:
        """Point the tracks at the state's arrays; False if its entities do not fit the chunk."""
        old, self._state, self._unsettled = self._state, None, False
        for kind, table in self._tables.items():
            if not table.follow(state.tables[kind], self.frames):
                return False
            self._unsettled |= table.has_newcomers
        if self.frames < 2 or old is None or old.layers is not state.layers:
            for name, fixed in self._layers.items():
                fixed.follow(state.layers[name], self.frames)
        if self.frames < 2 or old is None or old.singletons is not state.singletons:
            for name, fixed in self._singletons.items():
                fixed.follow(state.singletons[name], self.frames)
        self._unsettled |= self.frames == 0
        self._state, self._ids = state, state.agents["id"]
        return True

    def _note(self, state: State, step: Step, report: int) -> None:
        """What only some frames have."""
        frame, agents = self.frames, state.agents
        if report & REGROUPED:
            self._census[frame] = np.bincount(agents["Team"]["group"], minlength=self.layout.groups)
        if report & ODD_STEP and step is not _NO_STEP:
            self._odd_choices[frame] = _odd_choices(step, agents["id"], agents["Action"]["code"])
        if step.gone:
            self._gone[frame] = step.gone
            self._step_bytes += sum(column.nbytes for column in step.gone.values())
        if step.commands:
            commands = [[frame, each.name, each.arguments] for each in step.commands]
            for command, stored in zip(step.commands, commands, strict=True):
                if command.name == "policy":
                    label = without_folders(command.arguments["name"])
                    stored[2] = {**command.arguments, "name": label}
            self._step_bytes += 16 * len(pack_checked(commands))  # each byte may be an item
            self._commands[frame] = commands

    def _finished(self, by_frame: dict[int, Any]) -> dict[int, Any]:
        return {frame: value for frame, value in by_frame.items() if frame < self.frames}

    def _per_frame(self, counts: dict[int, int]) -> Array:
        dense = np.zeros(self.frames, np.int64)
        dense[list(counts)] = list(counts.values())
        return dense

    def _all_events(self) -> tuple[Array, Array]:
        """How many each frame has, and all of them."""
        logs = self._finished(self._events)
        counts = self._per_frame({frame: len(log) // EVENT.itemsize for frame, log in logs.items()})
        return counts, np.frombuffer(b"".join(logs.values()), EVENT)


def _odd_choices(step: Step, ids: Array, codes: Array) -> Array:
    """[id, action + 1] for each choice that the next state does not show, and [id, 0] for each
    agent of that state that made none."""
    rows = ids.searchsorted(step.ids)
    stays = np.append(ids, 0)[rows] == step.ids
    odd = ~stays | (np.append(codes, 0)[rows] != step.actions)
    idle = np.ones(len(ids), bool)
    idle[rows[stays]] = False
    who = np.concatenate([step.ids[odd], ids[idle]])
    return np.stack([who, np.concatenate([step.actions[odd] + 1, np.zeros(idle.sum(), int)])], 1)
