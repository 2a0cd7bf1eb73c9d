"""Decodes the steps of a chunk: commands, events, choices and the agents that left."""

import copy
from functools import cached_property

import numpy as np

from ..engine.arrays import Array
from ..engine.history import EVENT, Command, Step
from .container import require, unpack
from .header import Layout, check_columns, within
from .sections import Sections, numbers, records

EVENT_FIELDS = ("kind", "subject", "target", "x", "y", "value")  # all but the world
# An event of the step that started from `tick`.
TIMED_EVENT = np.dtype([("tick", "<i8"), *EVENT.descr[1:]])

MAX_ID = 2**31 - 1
MAX_SLOTS = 2**25  # entities of one kind in a chunk; also its events


class Steps:
    """Frame f holds the step that led to the tick `first + f`."""

    def __init__(self, sections: Sections, layout: Layout, first: int, frames: int) -> None:
        self.layout, self.first, self.frames = layout, first, frames
        self._commands = sections.take()
        self._events = [sections.take() for _ in range(1 + len(EVENT_FIELDS))]
        self._choices = [sections.take() for _ in range(3)]
        self._gone = [sections.take() for _ in range(2 + len(layout.tables["agent"]))]

    def step(self, frame: int, ids: Array, actions: Array) -> Step:
        """`ids` and `actions` are what the frame's state shows."""
        tick, odd = self.first + frame - 1, _of_frame(frame, self._odd_choices)
        if len(odd["id"]):
            ids, firsts = np.unique(np.concatenate([odd["id"], ids]), return_index=True)
            actions = np.concatenate([odd["action"], actions])[firsts]
            decided = ~np.isin(ids, odd["id"][odd["action"] < 0])
            ids, actions = ids[decided], actions[decided]
        require(within(actions, 0, len(self.layout.actions)), "an action is out of range")
        timed = self.events[slice(*self._event_frames.searchsorted((frame, frame + 1)))]
        events = np.zeros(len(timed), EVENT)
        for name in EVENT_FIELDS:
            events[name] = timed[name]
        gone = _of_frame(frame, self._departed)
        commands = copy.deepcopy(self._commands_by_tick.get(tick, []))
        return Step(tick, commands, ids, actions, events, gone if len(gone["id"]) else {})

    @cached_property
    def events(self) -> Array:
        """TIMED_EVENT records."""
        frames = self._event_frames
        events = np.empty(len(frames), TIMED_EVENT)
        events["tick"] = self.first + frames - 1
        for name, section in zip(EVENT_FIELDS, self._events[1:], strict=True):
            stored = numbers(section, 2**32, len(frames), "events")
            require(len(stored) == len(frames), "its events are incomplete")
            events[name] = stored.astype(np.uint32).view(EVENT[name])
        require(within(events["kind"], 0, self.layout.events), "an event is of no known kind")
        causes = events["value"][events["kind"] == self.layout.death_event]
        require(within(causes, 0, self.layout.causes), "a death has no known cause")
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
        actions = (
            numbers(self._choices[2], len(self.layout.actions) + 1, len(frames), "choices") - 1
        )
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
        check_columns(self.layout, "agent", columns)
        return {"": frames, **columns}

    def _frame_of_each(self, section: memoryview, what: str) -> Array:
        """From how many there are in each frame."""
        counts = numbers(section, MAX_SLOTS, self.frames, what)
        require(len(counts) == self.frames, f"its {what} are incomplete")
        require(counts.sum() <= MAX_SLOTS, f"it has too many {what}")
        return np.arange(self.frames).repeat(counts)


def _of_frame(frame: int, columns: dict[str, Array]) -> dict[str, Array]:
    """The rows of one frame, where the column "" has each row's frame."""
    rows = slice(*columns[""].searchsorted((frame, frame + 1)))
    return {name: column[rows].copy() for name, column in columns.items() if name}
