"""Gathers what the steps of a chunk hold that its states do not show."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..engine.arrays import Array
from ..engine.history import EVENT, Command, Step
from .container import pack_checked
from .header import Layout, without_folders
from .sections import Section, planes
from .steps import EVENT_FIELDS


class StepLog:
    """Everything is kept by frame, and only for the frames that have any."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._agent_bytes = sum(dtype.itemsize for dtype in layout.tables["agent"].values())
        self.size = 0  # roughly, in bytes
        self._commands: dict[int, list[Any]] = {}
        self._events: dict[int, bytes] = {}
        self._odd_choices: dict[int, Array] = {}
        self._gone: dict[int, dict[str, Array]] = {}

    def add(self, frame: int, step: Step) -> None:
        if len(step.events):
            log = self._events[frame] = step.events.tobytes()
            self.size += len(log)
        if step.gone:
            self._gone[frame] = step.gone
            self.size += len(step.gone["id"]) * self._agent_bytes
        if step.commands:
            commands = [[frame, each.name, _arguments(each)] for each in step.commands]
            self.size += 4 * len(pack_checked(commands))  # a block holds only so many items
            self._commands[frame] = commands

    def add_odd_choices(self, frame: int, choices: Array) -> None:
        self._odd_choices[frame] = choices
        self.size += choices.nbytes

    def counts(self, frames: int) -> Array:
        """[kinds of event + 1, frames]: the events of each kind, and then the commands."""
        kinds = self._layout.events
        counts, events = self._all_events(frames)
        cells = events["kind"] * frames + np.arange(frames).repeat(counts)
        by_kind = np.bincount(cells, minlength=kinds * frames).reshape(kinds, frames)
        return np.vstack([by_kind, _lengths(before(frames, self._commands), frames)])

    def sections(self, frames: int) -> Iterator[Section]:
        yield [
            pack_checked([each for at in before(frames, self._commands).values() for each in at])
        ]
        counts, events = self._all_events(frames)
        yield planes(counts)
        yield from (planes(events[name].view(np.uint32)) for name in EVENT_FIELDS)
        odd = before(frames, self._odd_choices)
        yield planes(_lengths(odd, frames))
        yield from map(planes, np.concatenate([np.zeros((0, 2), np.int64), *odd.values()]).T)
        gone = before(frames, self._gone)
        yield planes(_lengths({frame: rows["id"] for frame, rows in gone.items()}, frames))
        for name in ("id", *self._layout.tables["agent"]):
            yield [b"".join(rows[name].tobytes() for rows in gone.values())]

    def _all_events(self, frames: int) -> tuple[Array, Array]:
        """How many each frame has, and all of them."""
        logs = before(frames, self._events)
        return _lengths(logs, frames) // EVENT.itemsize, np.frombuffer(
            b"".join(logs.values()), EVENT
        )


def before(frames: int, by_frame: dict[int, Any]) -> dict[int, Any]:
    """Without the frame that was being added when an exception came."""
    return {frame: value for frame, value in by_frame.items() if frame < frames}


def _lengths(by_frame: dict[int, Any], frames: int) -> Array:
    lengths = np.zeros(frames, np.int64)
    lengths[list(by_frame)] = list(map(len, by_frame.values()))
    return lengths


def _arguments(command: Command) -> dict[str, Any]:
    if command.name == "policy":
        return {**command.arguments, "name": without_folders(command.arguments["name"])}
    return command.arguments
