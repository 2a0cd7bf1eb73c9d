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
        tick = self.first + frame - 1
        if odd := self._odd_choices.at(frame):
            ids, firsts = np.unique(np.concatenate([odd["id"], ids]), return_index=True)
            actions = np.concatenate([odd["action"], actions])[firsts]
            decided = ~np.isin(ids, odd["id"][odd["action"] < 0])
            ids, actions = ids[decided], actions[decided]
        # A state's own codes are known to be below the number of actions, but may be -1.
        require(not len(actions) or actions[actions.argmin()] >= 0, "an action is out of range")
        events = self._logged.at(frame) or {"": np.zeros(0, EVENT)}
        commands = [copy.deepcopy(each) for each in self._commands_by_tick.get(tick, ())]
        return Step(tick, commands, ids, actions, events[""], self._departed.at(frame))

    @cached_property
    def events(self) -> Array:
        """TIMED_EVENT records."""
        logged, counts = self._logged.columns[""], self._logged.counts
        events = np.empty(len(logged), TIMED_EVENT)
        events["tick"] = np.arange(self.first - 1, self.first - 1 + self.frames).repeat(counts)
        for name in EVENT_FIELDS:
            events[name] = logged[name]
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
    def _logged(self) -> "_ByFrame":
        """One column, of EVENT records."""
        counts, total = self._counts(self._events[0], "events")
        events = np.zeros(total, EVENT)
        for name, section in zip(EVENT_FIELDS, self._events[1:], strict=True):
            stored = numbers(section, 2**32, total, "events")
            require(len(stored) == total, "its events are incomplete")
            events[name] = stored.astype(np.uint32).view(EVENT[name])
        require(within(events["kind"], 0, self.layout.events), "an event is of no known kind")
        causes = events["value"][events["kind"] == self.layout.death_event]
        require(within(causes, 0, self.layout.causes), "a death has no known cause")
        return _ByFrame(counts, {"": events})

    @cached_property
    def _odd_choices(self) -> "_ByFrame":
        """The agents whose choice is not their `Action` in the next state; -1 is none."""
        counts, total = self._counts(self._choices[0], "choices")
        ids = numbers(self._choices[1], MAX_ID + 1, total, "choices").astype(np.int32)
        actions = numbers(self._choices[2], len(self.layout.actions) + 1, total, "choices") - 1
        require(len(ids) == len(actions) == total, "its choices are incomplete")
        return _ByFrame(counts, {"id": ids, "action": actions})

    @cached_property
    def _departed(self) -> "_ByFrame":
        counts, total = self._counts(self._gone[0], "departures")
        types = {"id": np.dtype("<i4"), **self.layout.tables["agent"]}
        columns = {
            name: np.ndarray(total, dtype, records(section, total, dtype.itemsize, "departures"))
            for (name, dtype), section in zip(types.items(), self._gone[1:], strict=True)
        }
        check_columns(self.layout, "agent", columns)
        return _ByFrame(counts, columns)

    def _counts(self, section: memoryview, what: str) -> tuple[Array, int]:
        """How many there are in each frame, and in all."""
        counts = numbers(section, MAX_SLOTS, self.frames, what)
        require(len(counts) == self.frames, f"its {what} are incomplete")
        require((total := int(counts.sum())) <= MAX_SLOTS, f"it has too many {what}")
        return counts, total


class _ByFrame:
    """Columns that hold so many rows for each frame."""

    def __init__(self, counts: Array, columns: dict[str, Array]) -> None:
        self.counts, self.columns = counts, columns
        self._starts: list[int] = [0, *counts.cumsum().tolist()]

    def at(self, frame: int) -> dict[str, Array]:
        """Copies of a frame's rows; empty if it has none."""
        start, stop = self._starts[frame : frame + 2]
        if start == stop:
            return {}
        return {  # NumPy would copy records field by field
            name: np.ndarray(stop - start, column.dtype, bytearray(column[start:stop].tobytes()))
            for name, column in self.columns.items()
        }
