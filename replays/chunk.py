"""Decodes a chunk, as far as is asked, and checks everything that it hands out."""

import copy
from functools import cached_property
from typing import Any

import numpy as np

from ..engine.arrays import Array
from ..engine.history import EVENT, Command, Step
from ..engine.state import State
from .container import require, unpack
from .header import Layout
from .sections import Sections, ascending, numbers, records
from .track import CUES, Slots, Track

# An event of the step that started from `tick`.
TIMED_EVENT = np.dtype([("tick", "<i8"), *EVENT.descr[1:]])

MAX_ID = 2**31 - 1
MAX_SLOTS = 2**25  # entities of one kind in a chunk; also its events
MAX_CUES = 2**24  # frames × agents


class Chunk:
    """The states of `frames` ticks from `first` on, each with the step that led to it."""

    def __init__(self, content: bytes, layout: Layout, first: int, frames: int) -> None:
        self.layout, self.first, self.frames = layout, first, frames
        sections = Sections(content)
        self._slots: dict[str, Slots] = {}
        self._tables: dict[str, dict[str, Track]] = {}
        for kind, columns in layout.tables.items():
            slots = self._slots[kind] = self._read_slots(sections, cued=kind == "agent")
            self._tables[kind] = _tracks(sections, slots, columns)
        cells = Slots(frames, layout.width * layout.height)
        self._layers = _tracks(sections, cells, layout.layers)
        self._singletons = _tracks(sections, Slots(frames, 1), layout.singletons)
        self._commands = sections.take()
        self._events = [sections.take() for _ in EVENT.descr]
        self._choices = [sections.take() for _ in range(3)]
        self._gone = [sections.take() for _ in range(2 + len(layout.tables["agent"]))]
        sections.finish()
        self.size = 2 * len(content) + 40 * frames * self._slots["agent"].count  # once decoded

    def state(self, tick: int) -> State:
        frame, layout = tick - self.first, self.layout
        state = State(
            {kind: self._table(kind, frame) for kind in self._tables},
            {
                name: track.at(frame, slice(None)).reshape(layout.height, layout.width)
                for name, track in self._layers.items()
            },
            {name: track.at(frame, slice(None)) for name, track in self._singletons.items()},
        )
        require(state.tick == tick, f"the clock is wrong at tick {tick}")
        return state

    def step_to(self, tick: int) -> Step:
        frame, slots = tick - self.first, self._slots["agent"]
        rows = slots.present(frame)
        ids = slots.ids[rows].copy()
        actions = self._tables["agent"]["Action"].at(frame, rows)["code"].astype(np.int64)
        odd = _of_frame(frame, self._odd_choices)
        if len(odd["id"]):
            ids, latest = np.unique(np.concatenate([odd["id"], ids]), return_index=True)
            actions = np.concatenate([odd["action"], actions])[latest]
            decided = ~np.isin(ids, odd["id"][odd["action"] < 0])
            ids, actions = ids[decided], actions[decided]
        require(_within(actions, 0, self.layout.actions), "an action is out of range")
        timed = self.events[slice(*self._event_frames.searchsorted((frame, frame + 1)))]
        events = np.zeros(len(timed), EVENT)
        for name, _ in EVENT.descr[1:]:
            events[name] = timed[name]
        gone = _of_frame(frame, self._departed)
        commands = copy.deepcopy(self._commands_by_tick.get(tick - 1, []))
        return Step(tick - 1, commands, ids, actions, events, gone if len(gone["id"]) else {})

    def history(self, kind: str, entity: int) -> dict[str, Array] | None:
        """An entity's columns in each frame of its life; None if it is not in this chunk."""
        slots = self._slots[kind]
        found = np.flatnonzero(slots.ids == entity)
        if not len(found):
            return None
        life = slots.life(found[0])
        ticks = self.first + np.arange(life.start, life.stop)
        columns = {name: track.of_slot(found[0]) for name, track in self._tables[kind].items()}
        self._check(kind, columns)
        return {"tick": ticks, "id": slots.ids[found].repeat(len(ticks)), **columns}

    @cached_property
    def events(self) -> Array:
        """TIMED_EVENT records."""
        frames = self._event_frames
        events = np.empty(len(frames), TIMED_EVENT)
        events["tick"] = self.first + frames - 1
        for (name, number), section in zip(EVENT.descr[1:], self._events[1:], strict=True):
            stored = numbers(section, 2**32, len(frames), "events")
            require(len(stored) == len(frames), "its events are incomplete")
            events[name] = stored.astype(np.uint32).view(number)
        require(_within(events["kind"], 0, self.layout.events), "an event is of no known kind")
        causes = events["value"][events["kind"] == self.layout.death_event]
        require(_within(causes, 0, self.layout.causes), "a death has no known cause")
        return events

    @property
    def commands(self) -> list[Command]:
        return copy.deepcopy([each for at in self._commands_by_tick.values() for each in at])

    @cached_property
    def _commands_by_tick(self) -> dict[int, list[Command]]:
        stored = unpack(self._commands)
        require(isinstance(stored, list), "its commands are broken")
        by_tick: dict[int, list[Command]] = {}
        for each in stored:
            match each:
                case [int(frame), str(name), dict(arguments)] if 0 <= frame < self.frames and all(
                    isinstance(key, str) for key in arguments
                ):
                    tick = self.first + frame - 1
                    by_tick.setdefault(tick, []).append(Command(tick, name, arguments))
                    texts = [arguments.get(key) for key in ("group", "name", "hash")]
                    is_text = all(isinstance(text, str) for text in texts)
                    require(name != "policy" or is_text, "a change of policy is broken")
                case _:
                    require(False, "its commands are broken")
        return by_tick

    @cached_property
    def _event_frames(self) -> Array:
        return self._frame_of_each(self._events[0], "events")

    @cached_property
    def _odd_choices(self) -> dict[str, Array]:
        """The agents whose choice is not their `Action` in the next state; -1 is none."""
        frames = self._frame_of_each(self._choices[0], "choices")
        ids = numbers(self._choices[1], MAX_ID + 1, len(frames), "choices").astype(np.int32)
        actions = numbers(self._choices[2], self.layout.actions + 1, len(frames), "choices") - 1
        require(len(ids) == len(actions) == len(frames), "its choices are incomplete")
        return {"": frames, "id": ids, "action": actions}

    @cached_property
    def _departed(self) -> dict[str, Array]:
        frames = self._frame_of_each(self._gone[0], "departures")
        types = {"id": np.dtype("<i4"), **self.layout.tables["agent"]}
        columns = {}
        for (name, dtype), section in zip(types.items(), self._gone[1:], strict=True):
            stored = records(section, len(frames), dtype.itemsize, "departures")
            columns[name] = np.ndarray(len(frames), dtype, stored)
        self._check("agent", columns)
        return {"": frames, **columns}

    def _frame_of_each(self, section: memoryview, what: str) -> Array:
        """From how many there are in each frame."""
        counts = numbers(section, MAX_SLOTS, self.frames, what)
        require(len(counts) == self.frames, f"its {what} are incomplete")
        require(counts.sum() <= MAX_SLOTS, f"it has too many {what}")
        return np.arange(self.frames, dtype=np.int16).repeat(counts)

    def _read_slots(self, sections: Sections, cued: bool) -> Slots:
        ids = ascending(sections.take(), MAX_ID + 1, MAX_SLOTS, "ids")
        slots = Slots(self.frames, len(ids))
        slots.ids = ids.astype(np.int32)
        before, after = (numbers(sections.take(), self.frames, len(ids), "lives") for _ in range(2))
        require(len(before) == len(after) == len(ids), "its lives are incomplete")
        require(ids[:1].all() and (before + after < self.frames).all(), "a life is impossible")
        if before.any() or after.any():
            slots.lives = before, self.frames - after
        if cued:
            require(self.frames * len(ids) <= MAX_CUES, "a chunk holds too many agents and ticks")
            slots.cues = records(sections.take(), self.frames, len(ids), "cues")
            require(slots.cues.max(initial=0) < CUES, "a cue is out of range")
        return slots

    def _table(self, kind: str, frame: int) -> dict[str, Array]:
        rows = self._slots[kind].present(frame)
        columns = {name: track.at(frame, rows) for name, track in self._tables[kind].items()}
        self._check(kind, columns)
        return {"id": self._slots[kind].ids[rows].copy(), **columns}

    def _check(self, kind: str, columns: dict[str, Array]) -> None:
        """Whatever a program may use as an index, or draw as a bar."""
        layout, here = self.layout, columns.get("Position")
        if here is not None and here.dtype == layout.tables["agent"]["Position"]:
            on_map = _within(here["x"], 0, layout.width) and _within(here["y"], 0, layout.height)
            require(on_map, "something is off the map")
        if kind == "agent":
            require(_within(columns["Team"]["group"], 0, layout.groups), "an agent is in no group")
            require(_within(columns["Action"]["code"], -1, layout.actions), "an action is unknown")
            require(np.isfinite(columns["Needs"].view("<f8")).all(), "a need is not a number")


def _tracks(sections: Sections, slots: Slots, types: dict[str, np.dtype[Any]]) -> dict[str, Track]:
    return {name: Track(sections, slots, dtype) for name, dtype in types.items()}


def _of_frame(frame: int, columns: dict[str, Array]) -> dict[str, Array]:
    """The rows of one frame, where the column "" has each row's frame."""
    rows = slice(*columns[""].searchsorted((frame, frame + 1)))
    return {name: column[rows].copy() for name, column in columns.items() if name}


def _within(values: Array, low: int, stop: int) -> bool:
    return not len(values) or bool(low <= values.min() and values.max() < stop)
